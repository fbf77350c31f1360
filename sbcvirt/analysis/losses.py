"""Find systems that fail, or give no result, where their baseline gives results."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pandas as pd

from sbcvirt.analysis import spoiling
from sbcvirt.analysis.baselines import (
    differences,
    find_baseline,
    match_baselines,
    naming_sides,
    split_baseline,
    under_test,
)
from sbcvirt.analysis.grouping import Flags, column_named, firsts, number
from sbcvirt.columns import IDENTITY, better_by_unit, default_columns, factors
from sbcvirt.support.codes import Gap

# Other gaps are not the system's fault: it was not started, or the run was lost for an outside reason.
_FAILURES = (Gap.FAILED, Gap.TIMED_OUT, Gap.KILLED, Gap.CRASHED)
_OF_A_METRIC = ("metric", "unit")


def losses(rows: pd.DataFrame, baseline: str, changed: Collection[str] = ()) -> pd.DataFrame:
    """A row for each system and metric that fails more often than its baseline. `rows` include the gaps.

    `gap` says what happened. `lost` is true if it has no result, or if half or more of its runs failed. It is
    also true where one side is zero and the other is worse in every value, which no ratio can show.
    """
    name, wanted = split_baseline(baseline)
    column = column_named(rows, name)
    if column not in rows or rows.empty or (column == "platform" and (rows["value"] > 0).all()):
        return pd.DataFrame(columns=["gap", "lost"]).astype({"lost": bool})
    labels, runs = _systems(rows, column)
    is_baseline = find_baseline(labels, column, wanted, missing_ok=True)
    free = under_test(rows, column, changed)
    found = [
        *_failing(labels, runs, column, is_baseline, free),
        *_unreported(labels, runs, column, is_baseline, free),
    ]
    names = labels.rename(columns={"lost": "lost_"}).columns
    return pd.DataFrame(found, columns=[*names, "gap", "lost"], dtype=object).astype({"lost": bool})


def _systems(rows: pd.DataFrame, column: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The labels of each system and metric, and its counts of runs with its most common gap."""
    rows = spoiling.with_codes(rows).reset_index(drop=True)
    labels = rows[list(dict.fromkeys([*default_columns(rows, "value"), column]))].astype(object)
    good = rows["value"].notna()
    # A failed run has printed nothing, so the factors from the tool's output are missing.
    tests = number(rows, list(rows.filter(["experiment", "benchmark", "metric"])))
    for name in set(factors(labels.columns)) - {column}:
        only_results = (labels[name].notna() == good).groupby(tests).transform("all")
        labels[name] = labels[name].mask(only_results & (~good).groupby(tests).transform("any"))
    ids = number(labels, list(labels))
    cells = rows.reindex(columns=["run_id", "gap", "gap_code"]).astype(object)
    run = cells["run_id"].fillna(pd.Series(range(len(rows)), dtype=object))
    failed = ~good & cells["gap_code"].isin(_FAILURES)
    telling = cells["gap"].where(~good & (failed | ~failed.groupby(ids).transform("any"))).dropna()
    runs = pd.DataFrame(
        {
            "good": run.where(good).groupby(ids).nunique(),
            "failed": run.where(failed).groupby(ids).nunique(),
            "least": rows["value"].groupby(ids).min(),
            "most": rows["value"].groupby(ids).max(),
            "better": _directions(rows).groupby(ids).first(),
            "gap": telling.groupby(ids[telling.index]).agg(lambda gaps: gaps.value_counts().idxmax()),
        }
    )
    return labels.iloc[firsts(ids)].reset_index(drop=True), runs


def _directions(rows: pd.DataFrame) -> pd.Series:
    cells = rows.reindex(columns=["better", "unit"]).astype(object)
    return cells["better"].fillna(
        cells["unit"].map({u: better_by_unit(str(u)) for u in cells["unit"].unique()})
    )


def _from_or_to_zero(own: pd.Series, base: pd.Series) -> str:
    if own["better"] == "higher" and own["most"] == 0 < base["least"]:
        return f"0 in every run, against {base['least']:g} or more in the baseline."
    if own["better"] == "lower" and base["most"] == 0 < own["least"]:
        return f"{own['least']:g} or more in every run, against 0 in the baseline."
    return ""


def _failing(
    labels: pd.DataFrame, runs: pd.DataFrame, column: str, is_baseline: Flags, free: Collection[str]
) -> Iterator[tuple[Any, ...]]:
    cells = labels.where(labels.notna(), None).to_numpy()
    good, failed = runs["good"].to_numpy(), runs["failed"].to_numpy()
    share = failed / np.maximum(good + failed, 1)
    matches = match_baselines(labels, column, is_baseline, free)
    for row, found in zip(np.flatnonzero(~is_baseline), matches, strict=True):
        base = min(found, key=lambda other: differences(cells[row], cells[other]), default=None)
        if base is not None and (words := _from_or_to_zero(runs.iloc[row], runs.iloc[base])):
            yield *cells[row], words, True
            continue
        # A platform that is not available on a board is not a regression.
        if base is None or not good[base] or (not failed[row] and (good[row] or column == "platform")):
            continue
        gap = runs["gap"].iloc[row]
        why = "" if pd.isna(gap) else f" {' '.join(str(gap).split())}"
        if not good[row]:
            yield *cells[row], f"no result, although the baseline has results.{why}", True
        elif share[row] > share[base]:
            count = f"{failed[row]} of {good[row] + failed[row]} runs failed"
            yield *cells[row], f"{count}, against {failed[base]} in the baseline.{why}", share[row] >= 0.5


def _unreported(
    labels: pd.DataFrame, runs: pd.DataFrame, column: str, is_baseline: Flags, free: Collection[str]
) -> Iterator[tuple[Any, ...]]:
    """Find metrics that a tool has stopped printing. They leave no gap in the rows."""
    if column == "platform" or "metric" not in labels:
        return
    ignored = [*naming_sides(labels, column), *free, *_OF_A_METRIC]
    tests = number(labels, [name for name in IDENTITY if name in labels and name not in ignored])
    shared = [name for name in factors(labels.columns) if name not in ignored]
    measured = runs["good"].to_numpy() > 0
    for test in np.unique(tests):
        before = labels[(tests == test) & is_baseline & measured]
        others = labels.assign(measured=measured)[(tests == test) & ~is_baseline]
        for _, side in others.groupby(column, dropna=False):
            # Most have their exact counterpart, which is quick to find.
            ids = number(pd.concat([before, side]), [*shared, "metric"])
            for _, base in before[~np.isin(ids[: len(before)], ids[len(before) :])].iterrows():
                known = base[shared].dropna()
                same = side[(side[known.index].eq(known) | side[known.index].isna()).all(axis=1)]
                if same["measured"].any() and not same["metric"].isin([base["metric"]]).any():
                    own = same.iloc[0][labels.columns].to_dict() | base.filter(_OF_A_METRIC).to_dict()
                    yield (
                        *own.values(),
                        "no result, although the baseline has one. The runs did not print this metric.",
                        True,
                    )
