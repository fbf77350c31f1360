"""Show a progress line for each board, in JupyterLab or in the terminal."""

import os
import re
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, TextIO

from rich.console import Console
from rich.live_render import LiveRender
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

from sbcvirt.support import jupyter
from sbcvirt.support.text import strip_terminal_codes

# `sbcvirt run` sets this for its kernel, whose real stderr is the terminal.
TERMINAL_VARIABLE = "SBCVIRT_TERMINAL"
OWN, SHARED = "own", "shared"  # its values; SHARED means that other kernels write there too
_LOG_SECONDS = 30  # the time between a board's lines, if they cannot be redrawn
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Line(NamedTuple):
    done: int
    total: int
    text: str


def _terminal() -> TextIO | None:
    """The stream of the user's terminal, or None in a notebook that someone has open."""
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


def printable(text: str) -> str:
    return _CONTROL.sub("", strip_terminal_codes(text))


def _bars(lines: list[Line], wrap: bool) -> Table:
    columns = Column(width=16), Column(width=4, justify="right"), Column(ratio=1)
    table = Table.grid(*columns, padding=(0, 1), expand=True)
    for done, total, text in lines:
        words = Text(printable(text).replace("\n", " "), no_wrap=not wrap)  # a str would be read as markup
        table.add_row(ProgressBar(total, done), f"{done / total if total else 1:.0%}", words)
    return table


class ProgressDisplay:
    def __init__(self) -> None:
        self._terminal = _terminal()
        # Without these options, rich would see a kernel and draw in its notebook.
        self._console = Console(file=self._terminal, force_terminal=True, force_jupyter=False)
        self._redraws = bool(
            self._terminal
            and self._terminal.isatty()
            and self._console.is_interactive
            and os.environ.get(TERMINAL_VARIABLE) != SHARED
        )
        self._lines: dict[str, Line] = {}
        self._logged: dict[str, float] = {}
        self._said: set[str] = set()
        self._live = LiveRender("")  # the bars on the terminal
        self._output: Any = None  # the bars in the notebook
        self._lock = threading.RLock()  # `alert` comes from a timer's thread
        self._asking = False

    @property
    def is_open_notebook(self) -> bool:
        return self._terminal is None

    def show(self, board: str, line: Line) -> None:
        with self._lock:
            self._lines[board] = line
            lines = [self._lines[name] for name in sorted(self._lines)]
            if self._terminal is None:
                self._draw_in_notebook(lines)
            elif self._redraws:
                self._draw_on_terminal(lines, *_size(self._terminal))
            elif line.done == line.total or time.monotonic() > self._logged.get(board, 0):
                self._logged[board] = time.monotonic() + _LOG_SECONDS
                self._write(line.text + "\n")

    def alert(self, board: str, line: Line) -> None:
        """Change a board's line at once, from any thread."""
        with self._lock:
            if board in self._lines:
                self._lines[board] = line
                self._logged.pop(board, None)
                if not self._asking:
                    self.show(board, line)

    def say(self, message: str) -> None:
        """Show a message, unless it was shown before."""
        if message in self._said:
            return
        self._said.add(message)
        with self._lock:
            self._erase()
            if self._terminal is not sys.stderr:
                self._write(message + "\n")
            print(printable(message), file=sys.stderr)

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
                return input(printable(question))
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
                if self._output:
                    self._output.update({"text/plain": ""}, raw=True)
                    self._output = None

    def _draw_in_notebook(self, lines: list[Line]) -> None:
        from IPython.display import display  # rich's Live would need ipywidgets here

        if self._output:
            self._output.update(_bars(lines, wrap=True))
        else:
            self._output = display(_bars(lines, wrap=True), display_id=True)

    def _draw_on_terminal(self, lines: list[Line], columns: int, rows: int) -> None:
        self._console.size = columns, rows  # rich asks the standard streams, which a kernel has replaced
        # The cursor cannot go back to a line that has scrolled away.
        room = max(rows - 1, 2)
        shown = lines if len(lines) <= room else lines[: room - 1]
        bars = _bars(shown, wrap=False)
        if len(shown) < len(lines):
            bars.add_row("", "", f"and {len(lines) - len(shown)} more boards")
        self._redraw(bars)

    def _erase(self) -> None:
        if self._redraws:
            self._redraw("")

    def _redraw(self, bars: Table | str) -> None:
        # rich's Live would hide the cursor, which a kernel that is killed could not bring back.
        self._live.set_renderable(bars)
        try:
            self._console.print(self._live.position_cursor(), self._live, end="")
        except OSError:  # the terminal was closed
            self._redraws = False

    def _write(self, text: str) -> None:
        # A closed terminal must not end a campaign.
        with suppress(OSError):
            if self._terminal:
                print(printable(text), end="", file=self._terminal, flush=True)
