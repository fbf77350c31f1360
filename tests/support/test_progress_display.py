"""What reaches a terminal, a log and a notebook. tests/measure/test_progress.py has whole studies."""

import contextlib
import os
import pty
import termios

import pytest

from sbcvirt.support import progress_display
from sbcvirt.support.progress_display import Line, ProgressDisplay
from sbcvirt.support.text import strip_terminal_codes

ODD, PLAIN = "[red]pi[/] :smile: <b>\x1b[2J\x07\x9b", "[red]pi[/] :smile: <b>"
ERASE_LINE, HIDE_CURSOR = "\x1b[2K", "\x1b[?25l"


@pytest.fixture
def on_terminal(monkeypatch):
    """Call a function with a display on a terminal of 4 rows and 60 columns. Returns what was written."""
    monkeypatch.setenv("TERM", "xterm")

    def watch(use):
        reader, device = pty.openpty()
        termios.tcsetwinsize(device, (4, 60))
        with os.fdopen(device, "w", encoding="utf-8") as terminal:
            monkeypatch.setattr(progress_display, "_terminal", lambda: terminal)
            use(ProgressDisplay())
        shown = b""
        with contextlib.suppress(OSError):
            while chunk := os.read(reader, 4096):
                shown += chunk
        os.close(reader)
        return shown.decode()

    return watch


def last_drawn(shown):
    return strip_terminal_codes(shown.rpartition(ERASE_LINE)[2]).splitlines()


def test_each_board_has_its_line_while_the_terminal_has_room(on_terminal):
    shown = on_terminal(lambda display: [display.show(name, Line(1, 2, f"board {name}")) for name in "badc"])
    words = [line.rpartition("50%")[2].strip() for line in last_drawn(shown)]
    assert words == ["board a", "board b", "and 2 more boards"]
    assert HIDE_CURSOR not in shown


def test_a_line_stays_text_and_is_cut_at_the_terminals_edge(on_terminal):
    shown = on_terminal(lambda display: display.show("pi", Line(0, 0, ODD + "\nlong" * 40)))
    (line,) = last_drawn(shown)
    assert f"100% {PLAIN} long long" in line
    assert len(line) == 60
    assert "\x1b[2J" not in shown


def test_the_bars_are_erased_once_and_what_was_above_them_stays(on_terminal):
    def use(display):
        with display.visible():
            display.show("a", Line(1, 2, "a"))
            display.show("b", Line(1, 2, "b"))
        display.show("a", Line(1, 2, "again"))

    shown = on_terminal(use)
    assert shown.count("\x1b[1A") == shown.count("\n") == 1
    assert [line.split()[-1] for line in last_drawn(shown)] == ["again"]


def test_a_dumb_terminal_gets_plain_lines(on_terminal, monkeypatch):
    monkeypatch.setenv("TERM", "dumb")
    assert on_terminal(lambda display: display.show("pi", Line(1, 2, "pi"))) == "pi\r\n"


def test_a_log_gets_plain_lines(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    display = ProgressDisplay()
    with display.visible():
        for done in range(3):
            display.show("pi", Line(done, 2, f"{done} {ODD}"))
        display.say(ODD)
    assert capsys.readouterr().err == f"0 {PLAIN}\n2 {PLAIN}\n{PLAIN}\n"


def test_a_closed_terminal_ends_nothing(monkeypatch, capsys):
    reader, device = pty.openpty()
    terminal = os.fdopen(device, "w", encoding="utf-8")
    monkeypatch.setattr(progress_display, "_terminal", lambda: terminal)
    display = ProgressDisplay()
    with display.visible():
        display.show("pi", Line(0, 2, "pi"))
        os.close(reader)
        display.show("pi", Line(1, 2, "pi"))
        display.show("pi", Line(2, 2, "pi"))
        display.say("Still measuring.")
    with contextlib.suppress(OSError):
        terminal.close()
    assert capsys.readouterr().err == "Still measuring.\n"


def test_in_a_notebook_a_line_stays_text(monkeypatch):
    shown = []
    monkeypatch.setattr(progress_display, "_terminal", lambda: None)
    monkeypatch.setattr("IPython.display.display", lambda bars, display_id: shown.append(bars))
    ProgressDisplay().show("pi", Line(1, 2, ODD))
    assert "50% [red]pi[/] :smile: &lt;b&gt; " in shown[0]._repr_mimebundle_([], [])["text/html"]
