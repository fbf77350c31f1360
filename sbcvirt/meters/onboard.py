"""Meters that are read on the board. A separate job reads them, so a lost connection loses no readings."""

import re
from abc import abstractmethod
from collections.abc import Callable

from pydantic import Field

from sbcvirt.board.board import Board
from sbcvirt.board.fields import Number
from sbcvirt.board.link import Overdue
from sbcvirt.meters import energy
from sbcvirt.meters.base import Bench, Counters, Meter, NoReading, Reading, Recorder, Window
from sbcvirt.support import shell

Run = Callable[[str], str]
_READING = re.compile(r"^sbcvirt-reading ([\d.]+)\n(.*?)\nsbcvirt-status (\d+)\n", re.MULTILINE | re.DOTALL)
_CHECK_SECONDS = 20


class BoardMeter(Meter):
    settle_seconds: Number = Field(default=1, ge=0, le=3600)

    @abstractmethod
    def script(self, run: Run) -> str:
        """The shell command that prints one reading. `run` is for looking at the board first."""

    @abstractmethod
    def parse(self, text: str) -> float | Counters: ...

    @property
    def identity(self) -> str:
        return ""

    def failure(self, status: int) -> str:
        return "The meter's sensor cannot be read. Check its wiring and its driver."

    def record(self, bench: Bench) -> Recorder:
        return Sampler(self, bench)

    def check(self, board: Board) -> str:
        once = shell.call("read_meter", self.script(board.run))
        try:
            # Read twice, because an energy counter gives watts only from the difference.
            text = board.run(f"{_library()}{once}pause 0.3\n{once}", seconds=_CHECK_SECONDS)
        except Overdue:
            raise NoReading(
                f"Reading the meter did not finish within {_CHECK_SECONDS} s. Its command must print one "
                "reading and exit."
            ) from None
        readings = self.readings(text)
        if spans := energy.spans(readings):
            return f"answers, {spans[-1].watts:.2f} W"
        raise NoReading(energy.why_silent(readings))

    def readings(self, text: str) -> list[Reading]:
        """Parse the sampler's output. Times are by the board's clock, and incomplete readings are skipped."""
        return [
            Reading(float(time), self._value(out, int(status)))
            for time, out, status in _READING.findall(text)
        ]

    def _value(self, text: str, status: int) -> float | Counters | str:
        try:
            return self.failure(status) if status else self.parse(text)
        except NoReading as problem:
            return str(problem)


class Sampler(Recorder):
    def __init__(self, meter: BoardMeter, bench: Bench) -> None:
        self._meter, self._bench = meter, bench
        loop = shell.call("sample_meter", f"{meter.interval:g}", meter.script(bench.session.run))
        self._job, _ = bench.session.launch(shell.library("meters/sampler") + loop, bench.seconds)

    def stop(self, run: Window | None) -> list[Reading]:
        bench = self._bench
        outcome = bench.session.collect(self._job, bench.seconds, 'end_processes "SBCVIRT_JOB=$job/"\n')
        readings = self._meter.readings(outcome.text("out"))
        return [Reading(bench.clock.ours(time), value) for time, value in readings]


def list_sensors(run: Run, pattern: str, *files: str) -> list[list[str]]:
    """For each folder that matches: its path, its device's name, and what each of `files` contains."""
    lines = run(_library() + shell.call("list_sensors", pattern, *files)).splitlines()
    return [cells for line in lines if len(cells := line.split("\t")) == len(files) + 2]


def whole_numbers(text: str) -> list[int]:
    if not re.fullmatch(r"\s*(-?[0-9]{1,20}\s+)+", text + "\n"):
        raise NoReading("The meter's sensor gave no number. Check its driver.")
    return [int(word) for word in text.split()]


def _library() -> str:
    return shell.library("board/basics", "meters/sampler")
