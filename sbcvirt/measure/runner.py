"""Run an experiment on one board. Start reading at `run_experiment`, which has all the steps of a run."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from sbcvirt.board.session import Rebooted, StepFailed
from sbcvirt.inventory.inventory import Inventory
from sbcvirt.measure.cooling import let_cool
from sbcvirt.measure.guests import Guests
from sbcvirt.measure.layout import Layout
from sbcvirt.measure.metering import Metering
from sbcvirt.measure.mpi.job import NodeUnreachable
from sbcvirt.measure.mpi.node import Node
from sbcvirt.measure.mpi.trial import MpiTrial
from sbcvirt.measure.plan import Batch, Choices, make_plan
from sbcvirt.measure.progress import Progress
from sbcvirt.measure.run_log import RunLog
from sbcvirt.measure.schedule import Schedule
from sbcvirt.measure.sessions import Sessions
from sbcvirt.measure.site import Site
from sbcvirt.measure.trial import Result, Trial
from sbcvirt.support.errors import LinkLost, SbcvirtError, Unavailable

_MOST_IDLE_RESTARTS = 10
_NETWORK_TRIES = 3


def run_experiment(sessions: Sessions, log: RunLog, choices: Choices) -> list[Unavailable]:
    """Do the runs that are missing, and store each one, even if it fails. Return the reasons for skips."""
    with sessions:  # Lock the board. At the end, restore and unlock it.
        metering = Metering(log.history.campaign, sessions.board, sessions.site.meter, log.progress)
        plan = make_plan(sessions.site, log.history, choices)
        schedule = Schedule(plan, log, choices)
        for configuration, reason in plan.skips.items():
            log.skip(configuration, reason, sessions.site.board.facts)
        sessions.fetch_images(batch.layout for batch in plan.batches)
        for batch in schedule.batches():
            guests = guests_of(sessions, batch.layout)
            with storing_a_lost_host(log, batch, sessions):
                with storing_a_failed_step(log, batch):
                    sessions.provide(batch.layout)  # Put the tools in place.
                    guests.start()  # Start the guests, and read their limits back.
                    log.history.check_setup(batch.layout.configuration, guests.setup)
                    while schedule.has_more(batch):
                        result = run_once(guests, sessions, metering, log.progress)  # Run the benchmark.
                        log.result(guests, batch.repetitions[0], result)  # Store the run.
                        schedule.advance(batch, restart=result.broken)
                guests.remove()  # Clean up.
        metering.read_log()
    return list(plan.skips.values())


def run_once(
    guests: Guests, sessions: Sessions, metering: Metering, progress: Progress, longest: float = math.inf
) -> Result:
    deadline = time.monotonic() + longest
    for session in sessions.of(guests.layout):
        let_cool(session, progress, deadline - time.monotonic())
    for _ in range(_NETWORK_TRIES):
        began = time.monotonic()
        trial = trial_of(guests, sessions, max(deadline - began, 1))
        with metering.around(trial), progress.running(guests.layout.seconds, trial.seconds):
            trial.run()
        trial.result.seconds = round(time.monotonic() - began, 3)
        if not trial.result.disturbed:
            break
    return trial.result


def run_with_restarts(
    inventory: Inventory,
    board: str,
    patience: float,
    logs: Sequence[RunLog],
    choices: Choices,
    work: Callable[[Sessions], list[Unavailable]],
) -> None:
    """Do the `work`. After a reboot, or a link lost between jobs, inspect the board again and continue."""
    chosen = [configuration for log in logs for configuration in choices.among(log.history.experiment)]
    nodes = max((configuration.declared.get("nodes") or 1 for configuration in chosen), default=1)
    idle_restarts = 0
    while True:
        logged, sessions = _statuses(logs), None
        site = Site(inventory, board, patience)
        try:
            with site:
                sessions = Sessions(site, nodes)
                skips = work(sessions)
            break
        except (Rebooted, LinkLost) as error:
            # A logged crash counts as progress too, since a configuration is given up after two crashes.
            new = _statuses(logs) - logged
            idle_restarts = 0 if new["ok"] or (new and isinstance(error, Rebooted)) else idle_restarts + 1
            waited_in_vain = isinstance(error, LinkLost) and sessions and sessions.gone
            if waited_in_vain or idle_restarts >= _MOST_IDLE_RESTARTS:
                raise
            if isinstance(error, Rebooted):
                logs[0].progress.say(str(error))
            patience = site.board.entry.reconnect_seconds
    for reason in skips:
        if isinstance(reason, NodeUnreachable):
            raise SbcvirtError(
                f"{reason} Its runs are missing. When the node is reachable, run the same command again."
            )


def _statuses(logs: Sequence[RunLog]) -> Counter[str]:
    return sum((log.statuses for log in logs), Counter())


def trial_of(guests: Guests, sessions: Sessions, longest: float) -> Trial:
    peer = sessions.peer if guests.layout.takes_peer else None
    trial = MpiTrial(guests) if isinstance(guests, Node) else Trial(guests, peer)
    trial.seconds = min(trial.seconds, longest)
    return trial


def guests_of(sessions: Sessions, layout: Layout, sharing: Sequence[Layout] = ()) -> Guests:
    first, *members = sessions.of(layout)
    return Node(first, layout, members) if layout.benchmark.mpi else Guests(first, layout, sharing)


@contextmanager
def storing_a_failed_step(log: RunLog, batch: Batch) -> Iterator[None]:
    """Store a failed step as a skip or a failure, and continue with the other batches."""
    try:
        yield
    except Unavailable as reason:
        log.give_up(batch.layout.configuration, reason, batch.layout.platform.board.facts)
    except StepFailed as error:
        log.fail(batch, "failed", str(error), error.code)


@contextmanager
def storing_a_lost_host(log: RunLog, batch: Batch, sessions: Sessions) -> Iterator[None]:
    try:
        yield
    except (Rebooted, LinkLost) as error:
        if any(member.gone for member in sessions.of(batch.layout)[1:]):
            log.fail(batch, "failed", f"A node of the cluster was lost. {error}", error.code)
        else:
            peer_lost = sessions.peer and sessions.peer.gone
            log.fail(batch, "failed" if peer_lost else "board lost", str(error), error.code)
        raise
