"""A meter whose own software writes a CSV file. The file is read after the runs, and on each resume."""

import time
from bisect import bisect_left, bisect_right
from itertools import pairwise
from statistics import median

from sbcvirt.board.board import Board
from sbcvirt.board.fields import LocalPath, Number
from sbcvirt.meters.base import Bench, Meter, NoReading, Reading, Recorder, Window
from sbcvirt.meters.log_table import read_log
from sbcvirt.support.errors import SbcvirtError
from sbcvirt.support.text import read_text

NOT_LOGGED = (
    "The meter's log has too few readings from this run. Bring the file up to date, and check the meter's "
    "`clock_offset` in boards.toml. Then run the same command again."
)


class Logged(Meter):
    file: LocalPath
    column: str | None = None
    time_format: str | None = None
    clock_offset: Number = 0

    def record(self, bench: Bench) -> Recorder:
        return Recorder()

    def check(self, board: Board) -> str:
        log = self.log()
        last, age = log.readings[-1], time.time() - log.readings[-1].time
        if isinstance(last.value, str):
            raise NoReading(last.value)
        when = "ago" if age >= 0 else "ahead of your computer's clock. Set the meter's `clock_offset`"
        return (
            f"{len(log.readings)} readings, {log.interval:g} s apart; the last is {last.value:.2f} W, "
            f"{abs(age):.0f} s {when}"
        )

    def log(self) -> "Log":
        try:
            text = read_text(self.file)
        except SbcvirtError as error:
            raise NoReading(str(error).replace(str(self.file), self.file.name)) from None
        try:
            readings = read_log(text, self.column, self.time_format)
        except NoReading as problem:
            raise NoReading(f"{self.file.name}, {problem}") from None
        return Log([Reading(time - self.clock_offset, value) for time, value in readings])


class Log:
    def __init__(self, readings: list[Reading]) -> None:
        self.readings = sorted(readings, key=lambda reading: reading.time)
        self._times = [reading.time for reading in self.readings]
        self.interval = round(median([b - a for a, b in pairwise(self._times) if b > a] or [0]), 3)

    def during(self, window: Window) -> list[Reading]:
        return self.readings[bisect_left(self._times, window[0]) : bisect_right(self._times, window[1])]
