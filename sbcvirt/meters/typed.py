"""A meter with only a display. The user reads it and types the watts."""

from sbcvirt.board.board import Board
from sbcvirt.meters.base import Bench, Meter, NoReading, Reading, Recorder, Window
from sbcvirt.meters.command import watts_in

_NOBODY = "sbcvirt could not ask you for the meter's reading. Run it in a terminal or in JupyterLab."
_SKIPPED = "No reading was typed."
_TRIES = 3


class Typed(Meter):
    def record(self, bench: Bench) -> Recorder:
        return Questions(bench)

    def check(self, board: Board) -> str:
        return "you are asked for its reading after each run"


class Questions(Recorder):
    def __init__(self, bench: Bench) -> None:
        self._progress, self._board = bench.progress, bench.session.board.name
        self._readings: list[Reading] = []
        self._progress.say(
            f"Watch the meter of {self._board} during each run. You are asked for the watts when the run "
            "ends."
        )

    def idled(self, window: Window) -> None:
        self._ask(f"{self._board} is idle, and the run starts when you answer. Watts now", window)

    def stop(self, run: Window | None) -> list[Reading]:
        if run:
            self._ask(f"Watts of {self._board} during that run", run)
        return self._readings

    def _ask(self, question: str, window: Window) -> None:
        # The exact times of the readings are unknown, so use the middle of the window.
        self._readings += [Reading(sum(window) / 2, value) for value in self._answer(question)]

    def _answer(self, question: str) -> list[float] | list[str]:
        for _ in range(_TRIES):
            if (answer := self._progress.ask(f"{question} (press Enter to skip): ")) is None:
                return [_NOBODY]
            try:
                words = [word.rstrip(",;") for word in answer.split() if word.upper() != "W"]
                return [watts_in(word.replace("w", "W")) for word in words] or [_SKIPPED]
            except NoReading:
                question = "Type one or more numbers above 0, such as 6.3 or 6.3 6.4 6.3"
        return [_SKIPPED]
