"""The rounds of a time budget: which tests each has, how often they run, and the order of the systems."""

import math
import random
import secrets
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from sbcvirt.analysis.stopping_rule import FEWEST_ROUNDS, within_reach
from sbcvirt.benchmarks.startup import costs_read_by
from sbcvirt.campaign.records import RunRecord
from sbcvirt.measure.budget import Clock
from sbcvirt.measure.plan import Choices
from sbcvirt.measure.rounds.open_tests import baselines_of, open_tests
from sbcvirt.measure.rounds.starts import Start, Test, shared_starts

_RUNS_TO_STARTS = 5  # tests are repeated within a start until they take this many times as long as it
_MOST_PASSES = 10


@dataclass(frozen=True)
class Turn:
    """One system's part of a round."""

    round_id: str
    start: Start
    tests: list[Test]  # in the order in which they run


class Rounds:
    def __init__(self, tests: list[Test], choices: Choices, clock: Clock) -> None:
        self._choices, self._clock = choices, clock
        self.starts = shared_starts(tests)
        self._tests, self._turns = tests, list[Turn]()
        self._made = len({run.round_id for test in tests for run in _runs(test)} - {None})
        self.is_settled = False  # no test is open

    def turns(self) -> Iterator[Turn]:
        while self._plan_round():
            self._made += 1
            self._clock.rounds += 1
            while self._turns:
                yield self._turns.pop(0)

    def separate(self, turn: Turn) -> bool:
        """After a failed start, try the tests with and without a network separately.

        Return False if they are already separate.
        """
        if parts := turn.start.without_sharing_its_network():
            self.starts = [*(start for start in self.starts if start is not turn.start), *parts]
            again = [Turn(turn.round_id, part, [t for t in turn.tests if t in part.tests]) for part in parts]
            self._turns[:0] = [each for each in again if each.tests]
        return bool(parts)

    def _plan_round(self) -> bool:
        usable = [test for test in self._tests if not test.is_given_up]
        baselines = baselines_of(usable)
        wanted = open_tests(usable, baselines, self._choices) if usable else {}
        self.is_settled = not wanted
        # A test that will probably not end within the budget is tried only if no other test needs the time.
        wanted = {test: more for test, more in wanted.items() if test.guess < self._clock.left} or wanted
        chosen = [test for test in wanted if not _runs(test)] or self._within_reach(wanted)
        # The last round has what still fits, and prefers the tests with the fewest runs.
        fitting: set[Test] = set()
        for test in sorted(chosen, key=lambda test: len(_runs(test))):
            more = fitting | {test, baselines.get(test, test)}
            fitting = more if sum(self._seconds(more)) < self._clock.left else fitting
        tests = [test for test in usable if test in fitting]
        if not tests:
            return False
        seed = f"{self._choices.seed} {self._made}"
        # The same order for every system, and another in each round, so that no test always follows a start.
        tests.sort(key=lambda test: random.Random(f"{seed} {test.work}").random())
        repeated = [test for test in tests if not costs_read_by(test.layout.benchmark)]
        order, round_id = tests + repeated * (self._passes(tests) - 1), secrets.token_hex(6)
        turns = [Turn(round_id, start, [t for t in order if t in start.tests]) for start in self.starts]
        self._turns = [turn for turn in turns if turn.tests]
        random.Random(seed).shuffle(self._turns)
        return True

    def _within_reach(self, wanted: dict[Test, float]) -> list[Test]:
        more_rounds, seconds = np.array(list(wanted.values())), np.array([test.seconds for test in wanted])
        continuing = within_reach(more_rounds, seconds, self._clock.left)
        return [test for test, continues in zip(wanted, continuing, strict=True) if continues]

    def _seconds(self, tests: Collection[Test]) -> tuple[float, float]:
        """The seconds of the starts, and of one run of each test. What has not been timed yet counts as 0."""
        starts = (start for start in self.starts if any(test in tests for test in start.tests))
        return sum(start.seconds for start in starts), sum(test.seconds for test in tests)

    def _passes(self, tests: list[Test]) -> int:
        """How often each test runs in one start, so that the starts take at most a sixth of the time."""
        starting, running = self._seconds(tests)
        if not running:
            return 1
        # Leave time for the minimum number of rounds. More runs within a round cannot replace them.
        room = self._clock.left / max(FEWEST_ROUNDS - self._made, 1) - starting
        return max(1, min(math.ceil(_RUNS_TO_STARTS * starting / running), int(room / running), _MOST_PASSES))


def _runs(test: Test) -> list[RunRecord]:
    return test.log.history.good(test.layout.configuration)
