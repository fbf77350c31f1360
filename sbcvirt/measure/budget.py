"""The time budget of a study, and the clock with which each board counts its part of it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

# Time is reserved for starting the notebook and for writing its figures and the report: these seconds plus
# this share of the budget, but no more than the last share.
_RESERVE_SECONDS, _RESERVE_SHARE, _MOST_RESERVE = 8, 0.015, 0.2
_GRACE = 0.05  # share of the budget by which a run may pass the end before it is stopped


class Budget:
    """Only planning and measuring count as spent time, so the user can pause between a notebook's cells."""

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
