"""The time that a study may take, and each board's clock on its part of it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

# For starting the notebook, and for its figures and the report: these seconds and this share, up to a limit.
_RESERVE_SECONDS, _RESERVE_SHARE, _MOST_RESERVE = 8, 0.015, 0.2
_GRACE = 0.05  # of the time: a run that goes on for longer than this is stopped


class Budget:
    """Only planning and measuring use it up, so a person can pause between a notebook's cells."""

    def __init__(self, minutes: float) -> None:
        self.minutes, seconds = minutes, 60 * minutes
        reserve = min(_RESERVE_SECONDS + _RESERVE_SHARE * seconds, _MOST_RESERVE * seconds)
        self.left = self.whole = seconds - reserve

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
