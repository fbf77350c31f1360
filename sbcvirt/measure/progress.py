"""One board's progress through a whole study. Any thread may use it."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import partial

from sbcvirt.measure.budget import Clock
from sbcvirt.support import threads
from sbcvirt.support.progress_display import Line, ProgressDisplay

_PLAN_WEIGHT = 10  # seconds
_LONGEST_WAIT = 1e9  # seconds; a longer timeout would overflow the date
_LATE_FACTOR, _LATE_SECONDS = 2, 10  # a run is overdue after twice its estimate, and this much more


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def _clock_time(began: datetime, seconds: float) -> str:
    end = (began + timedelta(seconds=min(seconds, _LONGEST_WAIT))).astimezone()
    return f"{end:%H:%M:%S}" if end.date() == began.date() else f"{end:%Y-%m-%d %H:%M}"


class Progress:
    def __init__(self, board: str, display: ProgressDisplay) -> None:
        self.board, self._display = board, display
        self._left: dict[str, tuple[int, float]] = {}  # each experiment's runs, and their planned seconds
        self._current = ""
        self._runs_done = 0
        self._planned_done = self._spent = self._clock = 0.0
        self.doing = ""
        self._overdue = ""  # says until when sbcvirt waits for the current run
        self._reasons_said: set[str] = set()
        self.budget: Clock | None = None  # with a time budget, the line counts time instead of runs

    def begin(self, experiment: str) -> None:
        """An unplanned experiment starts a new count, so that the total on the screen never grows."""
        if experiment not in self._left or not any(runs for runs, _ in self._left.values()):
            self._left, self._runs_done = {}, 0

    def expect(self, experiment: str, runs: int, seconds: float) -> None:
        """Set what is left of an experiment, which becomes the current one."""
        self._current, self._clock = experiment, time.monotonic()
        self._left[experiment] = (runs, seconds)

    def drop(self, runs: int, seconds_each: float) -> None:
        """Take runs that will not happen out of the total."""
        runs_left, seconds_left = self._left[self._current]
        self._left[self._current] = (runs_left - runs, seconds_left - runs * seconds_each)

    def advance(self, planned_seconds: float) -> None:
        self.drop(1, planned_seconds)
        self._runs_done += 1
        self._planned_done += planned_seconds
        self._spent += time.monotonic() - self._clock
        self._clock = time.monotonic()
        self.show(self.doing)

    def line(self) -> Line:
        """The time left is the plan's, scaled by the pace so far."""
        if clock := self.budget:
            left = self._overdue or f"at most {duration(max(0, clock.left))} left"
            total = max(round(clock.seconds), 1)
            return Line(min(int(clock.spent), total - 1), total, f"{left}: {self.board} {self.doing}")
        runs, seconds = (sum(column) for column in zip((0, 0), *self._left.values(), strict=True))
        done, total = self._runs_done, self._runs_done + int(runs)
        left = self._overdue or f"{duration(max(0, seconds * self._pace()))} left"
        return Line(done, total, f"{done}/{total} runs, {left}: {self.board} {self.doing}".strip())

    @contextmanager
    def running(self, estimate: float, limit: float) -> Iterator[None]:
        """Wrap one run. If it takes much longer than its `estimate`, show when its `limit` will end it."""
        began, lock, ended = datetime.now().astimezone(), threading.Lock(), False

        def overdue() -> None:
            with lock:
                if not ended:
                    self._overdue = f"overdue, waiting until {_clock_time(began, limit)}"
                    self._display.alert(self.board, self.line())

        # The thread that measures is blocked until the run ends.
        timer = threading.Timer(_LATE_FACTOR * estimate * max(1, self._pace()) + _LATE_SECONDS, overdue)
        timer.daemon = True
        try:
            timer.start()
            yield
        finally:
            timer.cancel()
            with lock:
                ended, self._overdue = True, ""

    def _pace(self) -> float:
        # The plan's own estimate has some weight, or one slow first run would predict days.
        return (self._spent + _PLAN_WEIGHT) / (self._planned_done + _PLAN_WEIGHT)

    def show(self, doing: str) -> None:
        self.doing = doing
        threads.show_on_main(partial(self._display.show, self.board, self.line()))

    def say(self, message: str) -> None:
        threads.show_on_main(partial(self._display.say, message))

    def say_skipped(self, experiment: str, platform: str, reason: str) -> None:
        """Each reason is shown once, since it usually applies to every experiment on the board."""
        if reason not in self._reasons_said:
            self._reasons_said.add(reason)
            self.say(
                f"Skipping {platform} in the experiment {experiment}, and other runs on {self.board} for the "
                f"same reason: {reason}"
            )

    def ask(self, question: str) -> str | None:
        return threads.ask_on_main(partial(self._display.ask, question))
