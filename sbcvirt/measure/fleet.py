"""Plan and measure a study on all its boards at once. A failure on one board never stops the others."""

import sys
import threading
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from sbcvirt.board.board import HICCUP_SECONDS, patiently
from sbcvirt.board.facts import MIB, Facts
from sbcvirt.campaign.store import Campaign, CannotWrite
from sbcvirt.experiment.experiment import Experiment
from sbcvirt.inventory.inventory import Inventory
from sbcvirt.measure import locks, revision
from sbcvirt.measure.budget import Budget, Clock
from sbcvirt.measure.history import CannotJoin, History
from sbcvirt.measure.plan import Choices, Plan, estimate_rounds, make_plan
from sbcvirt.measure.progress import Progress, duration
from sbcvirt.measure.rounds.runner import run_rounds
from sbcvirt.measure.run_log import RunLog
from sbcvirt.measure.runner import run_experiment, run_with_restarts
from sbcvirt.measure.site import Site
from sbcvirt.support import jupyter, threads
from sbcvirt.support.codes import Gap
from sbcvirt.support.errors import LinkLost, SbcvirtError
from sbcvirt.support.interrupts import ignoring_repeated_ctrl_c, stopping_cleanly
from sbcvirt.support.progress_display import ProgressDisplay

_PLANS_AT_ONCE = 8  # a shared peer's sshd refuses more than ten logins at a time
_INTERRUPTED = "Interrupted: {} has only the runs that were finished. To continue, run this cell again."
_SPENT = 0.1  # with less than this share of a budget left, another experiment needs a new budget
_EMULATED = (
    "{} is emulated, so its speeds say nothing about real hardware. sbcvirt calculates no overhead and "
    "decides no claim for it. If you only want to check that every step works, use the profile smoke."
)
_NOT_BEGUN = "Interrupted before its first run."


class Fleet:
    def __init__(
        self, boards: Sequence[str], inventory: str | Path | None, out: Path, choices: Choices
    ) -> None:
        self.inventory, self.out, self.choices = Inventory(inventory), out, choices
        self.boards = self.inventory.by_name(boards)
        self.failures: dict[tuple[str, str], str] = {}  # by experiment and board
        self.budget = Budget(choices.minutes) if choices.minutes else None
        self._in_rounds: set[Experiment] = set()  # experiments that have had their part of the budget
        self._screen = ProgressDisplay()
        self._progress = {name: Progress(name, self._screen) for name in self.boards}
        self._answering: set[str] = set()
        self._campaign: Campaign | None = None
        self.facts: dict[str, Facts] = {}  # of the boards that a plan has looked at
        self.unlike: set[tuple[str, str]] = set()  # experiments and boards whose stored runs differ
        self.interrupted: dict[str, None] = {}  # the experiments that an interrupt left with runs missing
        self._stopped: jupyter.QueuedCells | None = None
        self._asked_for: set[str] = set()
        self._complete: set[tuple[Experiment, str]] = set()  # by board, as a plan found them

    def campaign(self) -> Campaign:
        self._campaign = self._campaign.current() if self._campaign else Campaign(self.out)
        return self._campaign

    @stopping_cleanly()
    def plan(self, experiments: Sequence[Experiment]) -> pd.DataFrame:
        """Inspect each board without changing it. Raise an error if no board can be used."""
        campaign = revision.preview(self.campaign(), experiments, self.boards)
        room = threading.Semaphore(_PLANS_AT_ONCE)
        errors: dict[str, str] = {}

        def look_at(name: str) -> list[dict[str, Any]]:
            try:
                with room:
                    threads.check_interrupt()
                    attempt = partial(self._plan_board, self.boards[name], experiments, campaign)
                    lines = patiently(attempt, HICCUP_SECONDS)
            except SbcvirtError as error:
                errors[name] = str(error)
                return [{"board": name, "experiment": "all", "why_skipped": str(error)}]
            self._answering.add(name)
            return lines

        # The first board goes alone, so that the user is asked only once about a shared key, jump host or
        # peer.
        first, *others = self.boards
        with self.budget.spending() if self.budget else nullcontext():
            lines = look_at(first) + [line for own in threads.each(look_at, others).values() for line in own]
        if len(errors) == len(self.boards):
            raise SbcvirtError("\n".join(errors[name] for name in self.boards))
        counts = dict.fromkeys(("runs", "done", "skipped", "seconds"), "Int64")
        columns = ["board", "experiment", *counts, "time", "space_mib", "written_mib", "why_skipped"]
        return pd.DataFrame(lines, columns=columns).astype(counts)

    @stopping_cleanly()
    def measure(self, experiment: Experiment, declared: Sequence[Experiment], undeclared: int) -> None:
        """Measure one experiment on all boards.

        In an open notebook, an interrupt ends the measuring, and the other cells draw the runs so far.
        With a time budget, the other `declared` experiments run in the same rounds. `undeclared` is the
        number of experiments that are still to be declared, and time is kept for them.
        """
        again = experiment.name in self._asked_for
        # An interrupt applies to the cells that were queued at that time, not to a cell that is run later.
        if again or not (self._stopped and self._stopped.running):
            self._stopped = None
        together = self._due(experiment, declared, again) if self.budget else [experiment]
        self._asked_for.add(experiment.name)
        with Campaign.writing(self.out, self._campaign) as campaign, self._screen.visible():
            self._campaign = campaign
            for each in together:
                revision.revise(campaign, each, self.boards)
            logs = {
                name: [RunLog(History(campaign, each, name), self._progress[name]) for each in together]
                for name in self.boards
            }
            for place in range(len(together)):
                self._refuse_if_all_unlike({name: own[place] for name, own in logs.items()})
            try:
                if together and not self._stopped:
                    self._measure_boards(together, logs, len(together) / (len(together) + undeclared))
            except KeyboardInterrupt:
                if not self._screen.is_open_notebook:
                    raise
                self._stopped = jupyter.QueuedCells()
            if self._stopped:
                if any((experiment, name) not in self._complete for name in self.boards):
                    self.interrupted[experiment.name] = None
                print(_INTERRUPTED.format(experiment.name), file=sys.stderr)
                for log in (log for own in logs.values() for log in own):
                    log.unreached(self.choices.among(log.history.experiment), _NOT_BEGUN, Gap.INTERRUPTED)

    def _due(self, experiment: Experiment, declared: Sequence[Experiment], again: bool) -> list[Experiment]:
        """The experiments to measure now.

        In an open notebook, a cell that is run again or added later gets a new budget.
        """
        assert self.budget
        is_late = experiment not in self._in_rounds and self.budget.left < _SPENT * self.budget.whole
        if self._screen.is_open_notebook and (again or is_late):
            self.budget = Budget(self.budget.minutes)
            self._in_rounds, self._asked_for = set(), set()
        if experiment in self._in_rounds:
            return []
        return [each for each in dict.fromkeys([*declared, experiment]) if each not in self._in_rounds]

    def _measure_boards(
        self, together: list[Experiment], logs: dict[str, list[RunLog]], share: float
    ) -> None:
        for experiment in together:
            self.interrupted.pop(experiment.name, None)
        self._in_rounds.update(together)
        resources = self._resources(together)
        seconds = share * self.budget.left if self.budget else None

        def measure_board(name: str) -> None:
            own = None if seconds is None else seconds / locks.sharers(resources, name)
            self._measure_board(name, logs[name], own)

        with ignoring_repeated_ctrl_c(), self.budget.spending() if self.budget else nullcontext():
            threads.each(measure_board, self.boards)

    def _resources(self, experiments: Sequence[Experiment]) -> dict[str, list[locks.Resource]]:
        """What each board needs, for dividing the budget.

        An error in a board's entry is reported later, when that board is measured.
        """
        found = {name: [locks.Resource(name, name)] for name in self.boards}
        for name, board in self.boards.items() if self.budget and experiments else ():
            with suppress(SbcvirtError):
                found[name] = locks.resources_of(self.inventory, board, *experiments)
        return found

    def _refuse_if_all_unlike(self, logs: dict[str, RunLog]) -> None:
        """An experiment that was changed after the plan must not be answered with its old runs."""
        refusals = []
        for name in self.facts:
            self.unlike.discard(key := (logs[name].history.experiment.name, name))
            try:
                logs[name].history.check_method(self.facts[name])
            except CannotJoin as refusal:
                refusals.append(str(refusal))
                self.unlike.add(key)
        if len(refusals) == len(self.boards):
            raise SbcvirtError("\n".join(refusals))

    def _measure_board(self, name: str, logs: list[RunLog], seconds: float | None) -> None:
        """`seconds` are the board's part of the budget. Without one, there is one experiment."""
        board, progress = self.boards[name], self._progress[name]
        experiments = [log.history.experiment for log in logs]
        for experiment in experiments:
            self.failures.pop((experiment.name, name), None)
        progress.begin(experiments[0].name)
        if name in self.facts and self.facts[name].emulated and experiments[0].profile != "smoke":
            progress.say(_EMULATED.format(name))
        for each in (each for each in experiments if each.piloted and not each.in_rounds):
            size = f"{each.size}={each.settings[str(each.size)]}"
            progress.say(
                f"{each.name} on {name} uses {size}, as its earlier runs in this output folder did. "
                "sbcvirt chose that size in a short pilot run."
            )
        try:
            resources = locks.resources_of(self.inventory, board, *experiments)
            with locks.holding(resources, lambda label: progress.show(f"is waiting until {label} is free")):
                work = partial(run_experiment, log=logs[0], choices=self.choices)
                if seconds is not None:
                    progress.budget = clock = Clock(seconds)
                    work = partial(run_rounds, logs=logs, choices=self.choices, clock=clock)
                run_with_restarts(self.inventory, board, self._patience(name), logs, self.choices, work)
            self._answering.add(name)
        except CannotWrite:
            raise
        except SbcvirtError as error:
            if isinstance(error, LinkLost):
                self._answering.discard(name)
            progress.say(str(error))
            for log, experiment in zip(logs, experiments, strict=True):
                self.failures[experiment.name, name] = str(error)
                log.unreached(self.choices.among(experiment), str(error), error.code)
        progress.expect(experiments[0].name, 0, 0)

    def _patience(self, name: str) -> float:
        """The seconds to wait for a board. Only a board that has answered before is waited for."""
        return self.inventory.find(self.boards[name])[1].reconnect_seconds if name in self._answering else 0

    def _plan_board(
        self, board: str, experiments: Sequence[Experiment], campaign: Campaign
    ) -> list[dict[str, Any]]:
        with Site(self.inventory, board, patience=0) as site:
            self.facts[site.board.name] = site.board.facts
            histories = [History(campaign, experiment, site.board.name) for experiment in experiments]
            if self.budget:
                seconds = (
                    60 * self.budget.minutes / locks.sharers(self._resources(experiments), site.board.name)
                )
                plans = estimate_rounds(site, histories, self.choices, seconds)
            else:
                plans = [make_plan(site, history, self.choices) for history in histories]
            return [self._line(site, *pair) for pair in zip(experiments, plans, strict=True)]

    def _line(self, site: Site, experiment: Experiment, plan: Plan) -> dict[str, Any]:
        self._progress[site.board.name].expect(experiment.name, plan.runs, plan.seconds)
        if not plan.runs:
            self._complete.add((experiment, site.board.name))
        per_run = [(b.layout.writes, len(b.repetitions)) for b in plan.batches]
        kept = max((batch.layout.space() for batch in plan.batches), default=0)
        return {
            "board": site.board.name,
            "experiment": experiment.name,
            "runs": plan.runs,
            "done": plan.done,
            "skipped": len(plan.skips),
            "seconds": round(plan.seconds),
            "time": duration(plan.seconds),
            "space_mib": round((kept + max((size for size, _ in per_run), default=0)) / MIB, 1),
            "written_mib": round((kept + sum(size * runs for size, runs in per_run)) / MIB, 1),
            "why_skipped": " ".join(dict.fromkeys(map(str, plan.skips.values()))),
        }
