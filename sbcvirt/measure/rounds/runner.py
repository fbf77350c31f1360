"""Spend a time budget on one board. Start reading at `run_rounds`, which has all the steps."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from sbcvirt.board.session import StepFailed
from sbcvirt.measure.budget import Clock
from sbcvirt.measure.metering import Metering
from sbcvirt.measure.plan import Batch, Choices, lay_out_all
from sbcvirt.measure.progress import duration
from sbcvirt.measure.rounds.pilot import piloted
from sbcvirt.measure.rounds.schedule import Rounds, Turn
from sbcvirt.measure.rounds.starts import Test
from sbcvirt.measure.run_log import RunLog
from sbcvirt.measure.runner import guests_of, run_once, storing_a_failed_step, storing_a_lost_host
from sbcvirt.measure.sessions import Sessions
from sbcvirt.support.codes import Gap
from sbcvirt.support.errors import Unavailable

_NO_TIME = "The time ran out before this test had a result. Run the same command again, or raise --minutes."


def run_rounds(
    sessions: Sessions, logs: Sequence[RunLog], choices: Choices, clock: Clock
) -> list[Unavailable]:
    """Measure in rounds until every interval is narrow, or the time is up. Returns the reasons for skips."""
    progress, skips, tests = logs[0].progress, list[Unavailable](), list[Test]()
    with sessions:
        metering = Metering(logs[0].history.campaign, sessions.board, sessions.site.meter, progress)
        for log in logs:
            if log.history.needs_a_pilot and log.history.experiment.systems and clock.left > 0:
                progress.show(f"is choosing the amount of work for {log.history.experiment.name}")
                log.history.experiment = piloted(sessions, log.history.experiment, clock, progress)
            layouts, skipped = lay_out_all(sessions.site, log.history, choices)
            for configuration, reason in skipped.items():
                log.skip(configuration, reason, sessions.site.board.facts)
            tests += [
                Test(layout, log, log.history.usual_seconds(layout.configuration)) for layout in layouts
            ]
            skips += skipped.values()
        sessions.fetch_images(test.layout for test in tests)
        rounds = Rounds(tests, choices, clock)
        for turn in rounds.turns():
            if clock.left > turn.start.seconds:
                _run_system(turn, rounds, sessions, metering, clock)
        metering.read_log()
    for test in tests:
        test.log.unreached([test.layout.configuration], _NO_TIME, Gap.OUT_OF_TIME, sessions.site.board.facts)
    if tests:
        board = sessions.site.board
        progress.say(f"{board.name}: {_closing_line(rounds, clock, board.facts.emulated)}")
    return skips


def _run_system(turn: Turn, rounds: Rounds, sessions: Sessions, metering: Metering, clock: Clock) -> None:
    """Start one system's guests, run its open tests in them, and remove them."""
    start, progress, began = turn.start, turn.tests[0].log.progress, time.monotonic()
    progress.show(f"is in round {clock.rounds}: starting {turn.tests[0].layout.configuration.platform}")
    for test in start.tests:
        with _storing_faults(test, sessions):
            if not test.is_given_up:
                sessions.deliver_tools(test.layout)
    if not (tests := [test for test in turn.tests if not test.is_given_up]):
        return
    guests = guests_of(sessions, start.layout(), [test.layout for test in tests])
    with storing_a_lost_host(tests[0].log, _batch(tests[0]), sessions):
        try:
            sessions.provide(guests.layout)
            began = began if start.seconds else time.monotonic()  # a root folder is built only once
            guests.start()
        except (Unavailable, StepFailed) as error:
            for test in [] if rounds.separate(turn) else dict.fromkeys(tests):
                with _storing_faults(test, sessions):
                    raise error
            tests = []
    running = 0.0
    for test in tests:
        if test.is_given_up or clock.left <= test.seconds:
            continue
        progress.show(f"is in round {clock.rounds}: {test.name} on {test.layout.configuration}")
        with _storing_faults(test, sessions):
            guests.use(test.layout)
            test.log.history.check_setup(test.layout.configuration, guests.setup)
            result = run_once(guests, sessions, metering, progress, clock.longest_run)
            running += result.seconds
            if result.status == "timed out" and clock.left <= 0:  # the time budget ended it
                break
            test.log.result(guests, test.next_repetition, result, turn.round_id)
            if result.status == "ok":
                test.seconds = result.seconds
                clock.in_benchmarks += result.span
            if result.broken:
                break
    guests.remove()
    start.seconds = time.monotonic() - began - running


def _batch(test: Test) -> Batch:
    return Batch(test.layout, [test.next_repetition], test.seconds)


@contextmanager
def _storing_faults(test: Test, sessions: Sessions) -> Iterator[None]:
    batch = _batch(test)
    with storing_a_lost_host(test.log, batch, sessions), storing_a_failed_step(test.log, batch):
        yield


def _closing_line(rounds: Rounds, clock: Clock, emulated: bool) -> str:
    advice = "" if emulated else " To add more runs, run the same command again."
    ending = "Every test that can run has enough runs." if rounds.is_settled else f"The time is up.{advice}"
    share = clock.in_benchmarks / clock.spent
    count = f"{clock.rounds} round{'' if clock.rounds == 1 else 's'}"
    return f"{count} in {duration(clock.spent)}, of which {share:.0%} was spent in benchmarks. {ending}"
