"""What is still to run on a board, in what order, and what is skipped."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import compress

from sbcvirt.analysis.spoiling import causes_of, counting, state_of
from sbcvirt.analysis.trimming import Trim, parse_rule
from sbcvirt.benchmarks.startup import costs_read_by
from sbcvirt.board.tools import as_tools
from sbcvirt.campaign.flatten import from_campaign
from sbcvirt.campaign.records import RunRecord
from sbcvirt.experiment.experiment import Configuration, Experiment
from sbcvirt.experiment.stopping import FEWEST_RUNS, half_width, results_of
from sbcvirt.measure.history import History
from sbcvirt.measure.layout import Layout
from sbcvirt.measure.placement import lay_out
from sbcvirt.measure.site import Site
from sbcvirt.support.codes import Gap
from sbcvirt.support.errors import Unavailable

MOST_CRASHES = 2
_GUESS_OF_STARTS = 0.3  # seconds for starting guests, per run of a round


class _GivenUp(Unavailable):
    code = Gap.CRASHED


@dataclass(frozen=True)
class Choices:
    """The notebook parameters that affect a plan."""

    platforms: Sequence[str] = ()
    seed: int = 0
    tainted: str = "auto"
    trim: Trim = "none"
    minutes: float | None = None

    def among(self, experiment: Experiment) -> list[Configuration]:
        return [c for c in experiment.configurations() if not self.platforms or c.platform in self.platforms]


@dataclass(frozen=True)
class Batch:
    """The runs that share one start of their guests."""

    layout: Layout
    repetitions: list[int]
    seconds_each: float


@dataclass
class Plan:
    batches: list[Batch] = field(default_factory=list)
    skips: dict[Configuration, Unavailable] = field(default_factory=dict)
    done: int = 0

    @property
    def runs(self) -> int:
        return sum(len(batch.repetitions) for batch in self.batches)

    @property
    def seconds(self) -> float:
        return sum(batch.seconds_each * len(batch.repetitions) for batch in self.batches)


def make_plan(site: Site, history: History, choices: Choices) -> Plan:
    plan, experiment = Plan(), history.experiment
    if _is_needless(site, experiment):
        return plan
    for configuration in choices.among(experiment):
        good = history.good(configuration)
        kept = {run.repetition for run in good}
        wanted: Sequence[int] = range(1, history.asked(configuration) + 1)
        if why_enough(configuration, history, choices):
            wanted = sorted(history.tried(configuration))
        missing = [number for number in wanted if number not in kept]
        if choices.tainted == "redo":
            tainted = [run.repetition for run in good if run.repetition and _is_tainted(run)]
            lacking = len(wanted) - len(missing) - (len(good) - len(tainted))
            missing = sorted(missing + tainted[: max(lacking, 0)])
        plan.done += len(wanted) - len(missing)
        if not (missing := missing or replacement(configuration, history, choices)):
            continue
        try:
            layout = _lay_out(site, history, configuration)
        except Unavailable as reason:
            plan.skips[configuration] = reason
            continue
        starting = layout.platform.seconds_per_guest * len(layout.guests)
        idle = site.meter.idle_wait if site.meter else 0
        seconds = history.usual_seconds(configuration) or layout.seconds + idle
        plan.batches.append(Batch(layout, missing, seconds + starting))
    _check_history(site, history, choices, adding=bool(plan.batches))
    if experiment.profile != "paper" or costs_read_by(experiment.benchmark):
        plan.batches = _joined(in_rounds(plan.batches, f"{choices.seed} {experiment.name}"))
    return plan


def lay_out_all(
    site: Site, history: History, choices: Choices
) -> tuple[list[Layout], dict[Configuration, Unavailable]]:
    """For a time budget: the layouts that can run, and why the other configurations are skipped."""
    layouts, skips = [], {}
    for configuration in [] if _is_needless(site, history.experiment) else choices.among(history.experiment):
        try:
            layouts.append(_lay_out(site, history, configuration))
        except Unavailable as reason:
            skips[configuration] = reason
    _check_history(site, history, choices, adding=bool(layouts))
    return layouts, skips


def _check_history(site: Site, history: History, choices: Choices, adding: bool) -> None:
    chosen = choices.among(history.experiment)
    history.check_board(site.board.facts, adding)
    history.check_entry(site.board.entry, chosen)
    # Checked even if no run is missing. Otherwise the results of an old image would be shown for a rebuilt
    # one.
    for configuration in filter(history.good, chosen):
        if image := site.platform(configuration).image():
            history.check_setup(configuration, image)


def estimate_rounds(site: Site, histories: Sequence[History], choices: Choices, seconds: float) -> list[Plan]:
    """Estimate how many runs fit in `seconds`, assuming that no test stops early."""
    plans = []
    for history in histories:
        layouts, skips = lay_out_all(site, history, choices)
        each = [history.usual_seconds(layout.configuration) or layout.seconds for layout in layouts]
        batches = [
            Batch(layout, [], time + _GUESS_OF_STARTS) for layout, time in zip(layouts, each, strict=True)
        ]
        plans.append(Plan(batches, skips, sum(len(history.good(layout.configuration)) for layout in layouts)))
    batches = [batch for plan in plans for batch in plan.batches]
    one_round = sum(batch.seconds_each for batch in batches)
    rounds = max(1, round(seconds / one_round)) if batches else 0
    for plan in plans:
        plan.batches = [
            Batch(b.layout, list(range(rounds)), b.seconds_each * seconds / one_round / rounds)
            for b in plan.batches
        ]
    return plans


def _is_needless(site: Site, experiment: Experiment) -> bool:
    """Whether this is a substitute for an experiment that the board can run itself."""
    if not (original := experiment.stands_in_for):
        return False
    if _names_media(original) and not _names_media(experiment):
        return bool(site.board.entry.storage)
    return all(map(site.has, as_tools(original.benchmark.needs)))


def _names_media(experiment: Experiment) -> bool:
    return any(configuration.declared.get("medium") for configuration in experiment.configurations())


def _lay_out(site: Site, history: History, configuration: Configuration) -> Layout:
    if history.crashes(configuration, site.board.facts.boot) >= MOST_CRASHES:
        raise _GivenUp(
            "The board went down twice during this configuration, so sbcvirt does not run it again. To try "
            "it again, use another output folder (--out, or `out` in a notebook)."
        )
    return lay_out(site, configuration)


def replacement(configuration: Configuration, history: History, choices: Choices) -> list[int]:
    """The repetition, if any, that replaces a run which an outside cause tainted.

    It gets a new number, so both runs are kept.
    """
    experiment = configuration.experiment
    if choices.tainted != "auto" or experiment.auto:  # `auto` adds runs by itself until enough of them count
        return []
    asked = history.asked(configuration)
    spoiled = {run.repetition or 0: bool(state_of(run.health_code)) for run in history.good(configuration)}
    extra = [is_spoiled for number, is_spoiled in spoiled.items() if number > asked]
    lacking = sum(spoiled.values()) - len(extra)
    # Each clean run allows one more try. A board without any clean run gets a single extra run.
    may_succeed = sum(extra) <= len(spoiled) - sum(spoiled.values())
    free = [number for number in range(asked + 1, 2 * asked + 1) if number not in spoiled]
    return free[:1] if lacking > 0 and may_succeed else []


def replacements(batches: Iterable[Batch], history: History, choices: Choices) -> list[Batch]:
    """The next round of extra runs, which replace the tainted runs of `batches`."""
    each = {batch.layout.configuration.key: batch for batch in batches}.values()
    due = [
        Batch(b.layout, replacement(b.layout.configuration, history, choices), b.seconds_each) for b in each
    ]
    return in_rounds(due, f"{choices.seed} {history.experiment.name}")


@dataclass(frozen=True)
class Enough:
    """Why `repetitions=auto` adds no more runs to a configuration."""

    kept: int  # runs, after trimming
    narrow: bool
    widest: float  # the half-width of an interval, in percent
    spoiled: bool  # so many of its runs are tainted that more runs would not help


def why_enough(configuration: Configuration, history: History, choices: Choices) -> Enough | None:
    if not (auto := configuration.experiment.auto) or not (good := history.good(configuration)):
        return None
    spent = auto.is_spent(len(history.tried(configuration)), sum(run.seconds for run in good))
    counted = _counted(good, choices.tainted)
    spoiled = choices.tainted == "auto" and len(good) - len(counted) >= max(FEWEST_RUNS, 3 * len(counted))
    spent = spent or spoiled
    if len(counted) < FEWEST_RUNS and not spent:
        return None
    rows = from_campaign(history.campaign, counted)
    summary = results_of(rows, configuration.experiment.benchmark.name, choices.trim)
    # With fewer runs than its warm-up, `warmup:N` drops none.
    warm = rows["sample"].notna().any() or len(counted) > parse_rule(choices.trim).warmup
    narrow = bool(warm and len(summary) and auto.is_narrow(summary).all())
    kept = int(summary["n"].min()) if len(summary) else 0
    return Enough(kept, narrow, half_width(summary).max(skipna=False), spoiled) if narrow or spent else None


def _counted(runs: list[RunRecord], tainted: str) -> list[RunRecord]:
    if tainted == "auto":
        return list(compress(runs, *counting([[state_of(run.health_code) for run in runs]])))
    return [run for run in runs if tainted == "keep" or not _is_tainted(run)]


def _is_tainted(run: RunRecord) -> bool:
    return bool(causes_of(run.health_code))


def _joined(batches: list[Batch]) -> list[Batch]:
    """Merge consecutive batches if starting the guests again would change, check and measure nothing."""
    joined: list[Batch] = []
    for batch in batches:
        if joined and joined[-1].layout is batch.layout and _start_is_needless(batch.layout):
            joined[-1].repetitions.extend(batch.repetitions)
        else:
            joined.append(batch)
    return joined


def _start_is_needless(layout: Layout) -> bool:
    checked = layout.benchmark.version or layout.benchmark.mpi or layout.lan or layout.values.get("medium")
    measured = costs_read_by(layout.benchmark) or layout.meter or layout.neighbours
    return layout.platform.starts_alike(layout.guests) and not checked and not measured


def in_rounds(batches: list[Batch], seed: str) -> list[Batch]:
    """One run of each configuration per round, in random order, so that heat and drift affect all alike."""

    def place(batch: Batch) -> tuple[int, float]:
        # Seeded for each run, so that a resumed campaign continues in the same order.
        (number,) = batch.repetitions
        return number, random.Random(f"{seed} {number} {batch.layout.configuration.key}").random()

    return sorted((Batch(b.layout, [n], b.seconds_each) for b in batches for n in b.repetitions), key=place)
