"""Meters that the user's computer reads, which puts no load on the board."""

import threading
import time
from abc import abstractmethod
from collections.abc import Callable

from sbcvirt.board.board import Board
from sbcvirt.meters.base import Bench, Meter, NoReading, Reading, Recorder, Window

_STOP_SECONDS = 15  # longer than any one reading may take


class PolledMeter(Meter):
    @abstractmethod
    def reader(self, board: str) -> Callable[[], float]:
        """A function that gives the watts now, or raises NoReading."""

    def record(self, bench: Bench) -> Recorder:
        return Poller(self.reader(bench.session.board.name), self.interval)

    def check(self, board: Board) -> str:
        self.log_in(board.name)
        return f"answers, {self.reader(board.name)():.2f} W"


class Poller(Recorder):
    def __init__(self, read: Callable[[], float], interval: float) -> None:
        self._readings: list[Reading] = []
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._poll, args=(read, interval), daemon=True)
        self._thread.start()

    def stop(self, run: Window | None) -> list[Reading]:
        self._done.set()
        # Wait for the last reading, or it could collide with the next run's first on a serial port.
        self._thread.join(_STOP_SECONDS)
        return list(self._readings)

    def abandon(self) -> None:
        self._done.set()

    def _poll(self, read: Callable[[], float], interval: float) -> None:
        while not self._done.is_set():
            asked = time.time()
            try:
                value: float | str = read()
            except NoReading as problem:
                value = str(problem)
            took = time.time() - asked
            self._readings.append(Reading(asked + took / 2, value))
            self._done.wait(min(interval - took, interval))
