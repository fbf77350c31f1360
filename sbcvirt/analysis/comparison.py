"""Each system against its baseline: the ratio, the overhead and a verdict."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from sbcvirt.analysis import spoiling
from sbcvirt.analysis.baselines import (
    Changed,
    find_baseline,
    match_baselines,
    read_changed,
    refuse_baseline_without_results,
    settings_in,
    sides,
    split_baseline,
    under_test,
)
from sbcvirt.analysis.grouping import Flags, Floats, Groups, Ints, beside, noting_stand_ins, present
from sbcvirt.analysis.notes import WORDS, Note, Reasons, has_code, note_columns
from sbcvirt.analysis.pairing import within_rounds
from sbcvirt.analysis.sample_size import runs_needed
from sbcvirt.analysis.summary import ALPHA, estimate, ratio_df
from sbcvirt.analysis.trimming import Rule, Trim, marked, parse_rule
from sbcvirt.columns import CONDITIONS, DIRECTIONS, WORD_AND_PAGE, better_by_unit, default_columns
from sbcvirt.support.errors import SbcvirtError
from sbcvirt.support.text import tell

CLI_COLUMNS = (
    "baseline_mean",
    "mean",
    "ratio",
    "ratio_low",
    "ratio_high",
    "change_percent",
    "overhead_percent",
    "verdict",
)
EXTRA_COLUMNS: tuple[str, ...] = ("overhead_low", "overhead_high", "note", "note_code", "runs_needed")
EXTRA_COLUMNS += ("health", "state_code", "rounds")


def compare(
    rows: pd.DataFrame,
    baseline: str = "native",
    margin: float = 5,
    trim: Trim = "none",
    *,
    missing_ok: bool = False,
    changed: Changed = None,
) -> pd.DataFrame:
    """Compare each system with a baseline. Returns one row per test, with its overhead and verdict.

    baseline: a platform, or `COL=VALUE` such as "network=bridge". "host", "bare" and "metal" mean "native".
    margin: two systems are equivalent if the overhead is within this many percent.
    trim: which runs to drop: "none", "warmup:N", "minmax", "iqr", "mad" or a function. See `trim`.
    missing_ok: if the baseline has no results, add a note to each row instead of raising an error. A system
        that has only gaps then also gets a row, with the note "no data".
    changed: what you are testing, and so may differ between the two sides, such as "tool_version,governor".

    A row is compared with the baseline that has the same value of every factor that the baseline has. Native
    rows have no `network`, so they are the baseline for every network. An option at its default, such as
    `neighbours=none`, is likewise the baseline for every value that has no baseline of its own.

    Runs tainted by an outside cause, such as heat, are left out as in `load`, unless `load` was told to keep
    them. If any are included, `health` shows the board's state, such as "throttled board".

    Runs that have a `round_id` are compared in pairs from the same round, and `rounds` counts the pairs.
    The means are then geometric, and trimming drops pairs by their ratio. Runs are not paired if a side has
    a run outside any round or a value that is not above zero, or if the two sides share fewer than two
    rounds, or fewer than half of the shorter side's rounds.

    After "iqr", "mad" or a function, `untrimmed_ratio` and `untrimmed_overhead_percent` include the outliers.
    """
    if not 0 <= margin < np.inf:
        raise SbcvirtError(f"The margin must be a percentage of zero or more, such as 5, not {margin!r}.")
    rule, changed = parse_rule(trim), read_changed(rows, changed)
    kept = "tainted" in rows and rows["tainted"].isin(["keep"]).any()
    all_count = kept or split_baseline(baseline)[0] == "health"
    if not all_count and (chosen := spoiling.without_spoiled(rows)) is not rows:
        rows = chosen
        tell("\n".join(spoiling.account(rows)))
    groups, column, wanted = sides(rows, baseline)
    if not missing_ok:
        refuse_baseline_without_results(rows, groups.labels, column, wanted)
    is_baseline = find_baseline(groups.labels, column, wanted, missing_ok)
    ours = np.flatnonzero(~is_baseline)
    free = under_test(rows, column, changed)
    matches = match_baselines(groups.labels, column, is_baseline, free)
    theirs = np.array([found[0] if len(found) == 1 else -1 for found in matches], dtype=np.intp)

    estimates = estimate(runs := marked(groups, rule), rule)
    system, base = (estimates.reindex(index).reset_index(drop=True) for index in (ours, theirs))
    rounds = pd.Series(index=system.index, dtype="Int64")
    if present(groups.rows, ["round_id"]):
        paired, paired_base = within_rounds(groups, runs, ours, theirs, rule)
        system, base = paired.combine_first(system), paired_base.combine_first(base)
        rounds.loc[paired.index] = paired["n"]
    better, notes = _review(groups, estimates, column, ours, matches, free)
    health, unlike = _health(groups, ours, theirs)
    if not all_count:
        notes = [own | more for own, more in zip(notes, unlike, strict=True)]
    result = decide(system, base, better, notes, margin, rule).join(health).assign(rounds=rounds)
    labels = groups.labels.iloc[ours]
    if missing_ok and len(absent := _only_gaps(rows, groups.labels)):
        absent = absent[~find_baseline(absent, column, wanted, missing_ok)]
        labels = pd.concat([labels, absent])
        no_data = {"note": WORDS[Note.NO_DATA], "note_code": Note.NO_DATA.value, "verdict": "inconclusive"}
        result = result.reindex(range(len(labels))).fillna(no_data | dict.fromkeys(health, ""))
    guard = ["untrimmed_ratio", "untrimmed_overhead_percent"] if rule.drops_outliers else []
    table = beside(labels, result[[*CLI_COLUMNS, *EXTRA_COLUMNS, *guard]])
    table.attrs["baseline"] = f"{column}={wanted}" if wanted[:1].isdigit() else wanted  # for a figure's axis
    return noting_stand_ins(table, rows)


def decide(
    system: pd.DataFrame,
    base: pd.DataFrame,
    better: Any,
    notes: list[Reasons],
    margin: float,
    rule: Rule,
    correct: Callable[[Floats], Floats] | None = None,
) -> pd.DataFrame:
    """The columns of a comparison, from the two sides' estimates. `correct` replaces `holm_levels`."""
    result = ratios(system, base, rule).assign(**note_columns(notes))
    _add_overheads(result, better)
    decidable, directed = (result["note_code"] == "").to_numpy(dtype=bool), better != "neither"
    levels = np.full(len(result), np.nan)
    levels[decidable & directed] = (correct or holm_levels)(result["p"].to_numpy()[decidable & directed])
    verdicts = _verdicts(result, decidable, directed, result["p"].to_numpy() <= levels, margin)

    unsettled = decidable & (verdicts == "inconclusive")
    change = np.log(result["ratio"].to_numpy()[unsettled]) * np.where(better[unsettled] == "higher", -1, 1)
    needed = np.full(len(result), np.nan)
    needed[unsettled] = runs_needed(
        system[unsettled], base[unsettled], change, levels[unsettled], margin, rule
    )
    return result.assign(verdict=pd.Series(verdicts, dtype=str), runs_needed=pd.array(needed, dtype="Int64"))


def _only_gaps(rows: pd.DataFrame, measured: pd.DataFrame) -> pd.DataFrame:
    """The groups that have gaps and no value. A gap without a factor applies to all its levels."""
    if "gap" not in rows:
        return measured.iloc[:0]
    gaps = rows.loc[
        rows["gap"].notna() & rows["value"].isna(), default_columns(rows, "value")
    ].drop_duplicates()
    known = measured.reindex(columns=gaps.columns).astype(object).where(lambda cells: cells.notna(), None)
    return gaps.loc[
        [not known[gap.index].eq(gap).all(axis=1).any() for gap in (g.dropna() for _, g in gaps.iterrows())]
    ]


def _review(
    groups: Groups,
    estimates: pd.DataFrame,
    column: str,
    ours: Ints,
    matches: list[list[int]],
    free: list[str],
) -> tuple[Any, list[Reasons]]:
    """For each comparison, which direction is better, and any reason why it cannot be judged."""
    conditions = [name for name in (*CONDITIONS, "sizes") if name != column]
    if column == "platform":  # between sources or boards, these may be what the user is testing
        conditions += WORD_AND_PAGE
    others = ("origin", "link", "better", "unit", "board", "model", "image")
    facts = {name: groups.distinct(name) for name in (*conditions, *others)}
    # A different image is expected to contain a different version of the measured program.
    by_image = column == "image" or "image" in free
    n, mean = estimates["n"].to_numpy(), estimates["mean"].to_numpy()
    directions, notes = [], []
    for row, found in zip(ours, matches, strict=True):
        pair = [row, *found] if len(found) == 1 else [row]
        seen = {name: set().union(*(each[side] for side in pair)) for name, each in facts.items()}
        if column == "board" or len(seen["board"]) > 1 or len(seen["model"]) > 1:
            seen["core"] = set()  # two boards may differ in it
        better = _direction(seen["better"], seen["unit"])
        applies = {
            Note.NO_BASELINE: not found,
            Note.SEVERAL_BASELINES: len(found) > 1,
            Note.EMULATED: "emulated" in seen["origin"],
            Note.WIFI: "wifi" in seen["link"],
            Note.ONE_VALUE: n[pair].min() < 2,
            Note.NON_POSITIVE_MEAN: mean[pair].min() <= 0,
            Note.NO_DIRECTION: better is None,
        }
        reasons: Reasons = {WORDS[code]: code for code in applies if applies[code]}
        images = [facts["image"][side] for side in pair]
        excused = [*free, "tool_version"] if by_image and images[0] != images[-1] else free
        for name in conditions:
            if len(seen[name]) > 1 and not _is_excused(name, [facts[name][side] for side in pair], excused):
                reasons |= _differs(name, ", ".join(sorted(map(str, seen[name]))))
        directions.append(better or "neither")
        notes.append(reasons)
    return np.array(directions, dtype=str), notes


def _is_excused(name: str, levels: list[set[Any]], changed: list[str]) -> bool:
    """Whether `changed` allows this condition to differ between the sides. It never may within a side."""
    if any(len(own) > 1 for own in levels):
        return False
    if name != "sizes" or name in changed:
        return name in changed
    ours, theirs = (settings_in(min(own)).items() for own in levels)
    return all(setting in changed for setting, _ in ours ^ theirs)


def _health(groups: Groups, ours: Ints, theirs: Ints) -> tuple[pd.DataFrame, list[Reasons]]:
    """For each comparison, the state of the board, and a note if that was not the same in all its runs."""
    seen = [own or {""} for own in spoiling.health_codes(groups)]
    states, notes = [], []
    for row, base in zip(ours, theirs, strict=True):
        pair = [seen[row], seen[base]] if base >= 0 else [seen[row]]
        both = set().union(*pair)
        words = " against ".join(spoiling.label(side) or "clean runs" for side in pair)
        states.append((spoiling.label(both), spoiling.state_code(both)))
        notes.append(_differs("health", words) if len(set(map(spoiling.state_of, both))) > 1 else {})
    return pd.DataFrame(states, columns=["health", "state_code"], dtype=str), notes


def _differs(name: str, levels: str) -> Reasons:
    return {f"{name} {WORDS[Note.CONDITIONS_DIFFER]} ({levels})": Note.CONDITIONS_DIFFER}


def _direction(declared: set[str], units: set[str]) -> str | None:
    if declared:
        return min(declared) if len(declared) == 1 and declared <= set(DIRECTIONS) else None
    return better_by_unit(str(min(units, default="")))


def ratios(system: pd.DataFrame, base: pd.DataFrame, rule: Rule) -> pd.DataFrame:
    """Welch's interval and test on the logarithm of the ratio of the means."""
    ratio = system["mean"] / base["mean"].where(base["mean"] > 0)
    positive = ratio.where(ratio > 0)
    ours, theirs = ((side["se"] / side["mean"]) ** 2 for side in (system, base))
    se = np.sqrt(ours + theirs)
    df = ratio_df(np.array([ours, theirs]), np.array([system["df"], base["df"]]), rule)
    reach = stdtrit(df, 1 - ALPHA / 2) * se
    # For a mean close to zero, the upper bound may overflow to infinity.
    with np.errstate(over="ignore"):
        factor = np.exp(reach)
    # The test uses the smaller difference, with or without outliers. Otherwise dropping outliers would
    # create false differences too often.
    with_outliers = system["mean_with_outliers"] / base["mean_with_outliers"]
    distance = np.minimum(np.abs(np.log(positive)), np.abs(np.log(with_outliers.where(with_outliers > 0, 1))))
    t = (distance / se).mask((distance == 0) & (se == 0), 0)
    return pd.DataFrame(
        {
            "baseline_mean": base["mean"],
            "mean": system["mean"],
            "ratio": ratio,
            "ratio_low": positive / factor,
            "ratio_high": positive * factor,
            "change_percent": 100 * (ratio - 1),
            "untrimmed_ratio": with_outliers,
            "p": 2 * stdtr(df, -t),
        }
    )


def _add_overheads(result: pd.DataFrame, better: Any) -> None:
    usable = (better != "neither") & (result["ratio"] > 0) & ~has_code(result["note_code"], Note.EMULATED)
    for name, of_time, of_rate in (
        ("overhead_percent", "ratio", "ratio"),
        ("overhead_low", "ratio_low", "ratio_high"),
        ("overhead_high", "ratio_high", "ratio_low"),
        ("untrimmed_overhead_percent", "untrimmed_ratio", "untrimmed_ratio"),
    ):
        time_ratio = result[of_time].where(better == "lower", 1 / result[of_rate])
        result[name] = 100 * (time_ratio.where(usable) - 1)


def _verdicts(result: pd.DataFrame, decidable: Flags, directed: Flags, differs: Flags, margin: float) -> Any:
    low = result["overhead_low"].where(directed, 100 * (result["ratio_low"] - 1))
    high = result["overhead_high"].where(directed, 100 * (result["ratio_high"] - 1))
    # Rounded, so that 105 against 100 with no spread is within a margin of 5.
    equivalent = decidable & (low.round(9) >= -margin) & (high.round(9) <= margin)
    slower = differs & (result["overhead_percent"] > 0)
    return np.select([equivalent, slower, differs], ["equivalent", "slower", "faster"], "inconclusive")


def holm_levels(p: Floats) -> Floats:
    """For each p-value of a table, which is the last axis, the level that it must reach under Holm's rule."""
    size = p.shape[-1]
    passed = np.logical_and.accumulate(np.sort(p) <= ALPHA / np.arange(size, 0, -1), axis=-1)
    # One level is enough: that of the step where the rule stops. Exactly the earlier p-values are below it.
    return np.broadcast_to(ALPHA / np.maximum(size - passed.sum(axis=-1, keepdims=True), 1), p.shape)
