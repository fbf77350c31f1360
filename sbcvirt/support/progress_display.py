"""Where a person watches: a progress line for each board, in JupyterLab or in the terminal."""

import html
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, TextIO

from tqdm import tqdm

from sbcvirt.support import jupyter

# `sbcvirt run` sets this for its kernel, whose real stderr is the terminal.
TERMINAL_VARIABLE = "SBCVIRT_TERMINAL"
OWN, SHARED = "own", "shared"  # its values: other kernels may write there too
_LOG_SECONDS = 30  # between a board's lines, where they cannot be redrawn


class Line(NamedTuple):
    done: int
    total: int
    text: str


def _terminal() -> TextIO | None:
    """None in a notebook that someone has open."""
    if (kernel := jupyter.kernel()) is None:
        return sys.stderr
    # A kernel that may not prompt is papermill's, and has inherited its terminal.
    if os.environ.get(TERMINAL_VARIABLE) or not getattr(kernel, "_allow_stdin", True):
        inherited = getattr(sys.stderr, "_original_stdstream_copy", None) or 2
        return open(inherited, "w", encoding="utf-8", errors="replace", closefd=False)
    return None


def _size(terminal: TextIO) -> tuple[int, int]:
    with suppress(OSError):  # Windows calls NUL a terminal
        columns, rows = os.get_terminal_size(terminal.fileno())
        return columns or 80, rows or 24
    return 80, 24


class Screen:
    def __init__(self) -> None:
        self._terminal = _terminal()
        self._redraws = bool(
            self._terminal and self._terminal.isatty() and os.environ.get(TERMINAL_VARIABLE) != SHARED
        )
        self._lines: dict[str, Line] = {}
        self._logged: dict[str, float] = {}
        self._drawn = 0  # lines on the terminal
        self._said: set[str] = set()
        self._display: Any = None
        self._lock = threading.RLock()  # `alert` comes from a timer's thread
        self._asking = False

    @property
    def is_open_notebook(self) -> bool:
        return self._terminal is None

    def show(self, board: str, line: Line) -> None:
        with self._lock:
            self._show(board, line)

    def alert(self, board: str, line: Line) -> None:
        """Change a board's line at once, from any thread."""
        with self._lock:
            if board in self._lines:
                self._lines[board] = line
                self._logged.pop(board, None)
                if not self._asking:
                    self._show(board, line)

    def _show(self, board: str, line: Line) -> None:
        self._lines[board] = line
        lines = [self._lines[name] for name in sorted(self._lines)]
        if self._terminal is None:
            bars = (f'<progress value="{n}" max="{of}"></progress> {html.escape(t)}' for n, of, t in lines)
            self._publish({"text/html": "<br>".join(bars), "text/plain": "\n".join(t for *_, t in lines)})
        elif self._redraws:
            self._draw(lines, *_size(self._terminal))
        elif line.done == line.total or time.monotonic() > self._logged.get(board, 0):
            self._logged[board] = time.monotonic() + _LOG_SECONDS
            self._write(line.text + "\n")

    def say(self, message: str) -> None:
        """Tell the user, once."""
        if message in self._said:
            return
        self._said.add(message)
        with self._lock:
            self._erase()
            if self._terminal is not sys.stderr:
                self._write(message + "\n")
            print(message, file=sys.stderr)

    def ask(self, question: str) -> str | None:
        """A line that the user types. None if nobody is there."""
        with self._lock:
            self._erase()
            self._asking = True
        try:
            return self._read(question)
        finally:
            self._asking = False

    def _read(self, question: str) -> str | None:
        with suppress(OSError, EOFError, NotImplementedError):
            if self._terminal is None:
                return input(question)
            if self._terminal is sys.stderr and sys.stdin and sys.stdin.isatty():
                self._write(question)
                return input()
            if self._terminal is not sys.stderr and self._terminal.isatty():
                # A kernel has no stdin, but its stderr leads to the terminal.
                name = "CONIN$" if sys.platform == "win32" else os.ttyname(self._terminal.fileno())
                descriptor = os.open(name, os.O_RDONLY | getattr(os, "O_NOCTTY", 0))
                with os.fdopen(descriptor, encoding="utf-8", errors="replace") as keyboard:
                    self._write(question)
                    return keyboard.readline()
        return None

    @contextmanager
    def visible(self) -> Iterator[None]:
        """The lines move to whichever cell is measuring, and leave nothing in the saved notebook."""
        try:
            yield
        finally:
            with self._lock:
                self._erase()
                self._lines = {}
                if self._display:
                    self._publish({"text/plain": ""})
                    self._display = None

    def _draw(self, lines: list[Line], columns: int, rows: int) -> None:
        texts = [
            f"{tqdm.format_meter(done, total, 0, bar_format='{percentage:3.0f}%|{bar:16}|')} {text}"
            for done, total, text in lines
        ]
        # The cursor cannot go back to a line that has scrolled away.
        if len(texts) > (room := max(rows - 1, 2)):
            texts[room - 1 :] = [f"and {len(texts) - room + 1} more boards"]
        self._write(self._way_up() + "\n".join(text[: columns - 1].ljust(columns - 1) for text in texts))
        self._drawn = len(texts)

    def _way_up(self) -> str:
        return f"\x1b[{self._drawn - 1}A\r" if self._drawn > 1 else "\r"

    def _publish(self, bundle: dict[str, str]) -> None:
        from IPython.display import display

        if self._display:
            self._display.update(bundle, raw=True)
        else:
            self._display = display(bundle, raw=True, display_id=True)

    def _erase(self) -> None:
        if self._drawn:
            self._write(self._way_up() + "\x1b[J")
            self._drawn = 0

    def _write(self, text: str) -> None:
        # A closed terminal must not end a campaign.
        with suppress(OSError):
            if self._terminal:
                print(text, end="", file=self._terminal, flush=True)
