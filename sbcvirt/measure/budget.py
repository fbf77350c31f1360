"""The time that a study may take, and each board's clock on its part of it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

# For starting the notebook, and for its figures and the report.
_RESERVE_SECONDS, _MOST_RESERVE = 10, 0.2
_GRACE = 0.05  # of the time: a run that goes on for longer than this is stopped


class Budget:
    """Only planning and measuring use it up, so a person can pause between a notebook's cells."""

    def __init__(self, minutes: float) -> None:
        self.minutes = minutes
        self.left = self.whole = 60 * minutes - min(_RESERVE_SECONDS, _MOST_RESERVE * 60 * minutes)

    @contextmanager
    def spending(self) -> Iterator[None]:
        began = time.monotonic()
        try:
            yield
        finally:
            self.left -= time.monotonic() - began


class Clock:
    def __init__(self, seconds: float) -> None:
        self.seconds, self._began = max(seconds, 0), time.monotonic()
        self.rounds = 0
        self.in_benchmarks = 0.0  # seconds

    @property
    def spent(self) -> float:
        return time.monotonic() - self._began

    @property
    def left(self) -> float:
        return self.seconds - self.spent

    @property
    def longest_run(self) -> float:
        return max(self.left + _GRACE * self.seconds, 1)
