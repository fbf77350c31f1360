"""The rules that drop runs from the statistics. They only mark values, and never delete data."""

import inspect
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sbcvirt.analysis.grouping import By, Groups, beside, group, natural_ranks
from sbcvirt.analysis.repetitions import repetitions
from sbcvirt.support.errors import SbcvirtError

# A rule's name, or a function that takes one group's values in run order, and says which of them to keep.
Trim = str | Callable[[pd.Series], Any]


class Rule(NamedTuple):
    name: str
    warmup: int = 0
    keeps: Callable[[pd.Series], Any] | None = None

    @property
    def drops_outliers(self) -> bool:
        return self.name in ("iqr", "mad", "function")


def name_of(rule: Trim) -> str:
    return f"your function {getattr(rule, '__name__', '')}".strip() if callable(rule) else str(rule)


def fingerprint(rule: Trim) -> object:
    """Identify a function by its code and the values it reads, since rerunning a cell makes a new object."""
    if not inspect.isfunction(rule):
        return rule
    return rule.__code__, repr((rule.__defaults__, rule.__kwdefaults__, *inspect.getclosurevars(rule)[:2]))


def parse_rule(text: Trim) -> Rule:
    if callable(text):
        return Rule("function", keeps=text)
    match = re.fullmatch(r"(none|minmax|iqr|mad)|warmup:([0-9]+)", str(text).strip().lower())
    if not match:
        raise SbcvirtError(
            f"Unknown trimming rule {text!r}. Choose from: none, minmax, warmup:N (such as warmup:2), "
            "iqr, mad."
        )
    return Rule(match[1]) if match[1] else Rule("warmup", int(match[2]))


def trim(rows: pd.DataFrame, rule: Trim = "none", by: By = None, value: str = "value") -> pd.DataFrame:
    """Show which runs a rule keeps. Returns one row per run, with instances combined and the column `kept`.

    none: keeps all runs.
    warmup:N: drops the first N values of `repetition`, or the first N rows if there is no such column. If a
        run has frames, it drops the first N frames instead, unless those are all of them. `frames_dropped`
        counts them, and `frame_min` and `frame_max` are the extremes of the remaining frames. The other
        rules never drop frames.
    minmax: drops one lowest and one highest value. It needs 3 values.
    iqr: drops values more than 1.5 interquartile ranges outside the (linearly interpolated) quartiles. It
        needs 4 values.
    mad: drops values more than 3.5 * 1.4826 median absolute deviations from the median. If that deviation is
        zero, the scale is 1.2533 * the mean absolute deviation. It needs 4 values.
    a function: gets one group's values as a Series, in the order of the runs and in the rows' unit, and
        returns True for each value to keep. An example is `lambda values: values < 2 * values.median()`.

    With too few values, a rule drops nothing. `by` and `value` are as in `summarize`.

    Rows with the same `run_id` are one run. Without `run_id`, rows that have an `instance` or a `sample` are
    one run if their group and `repetition` are the same. Every other row is a separate run.
    """
    parsed = parse_rule(rule)
    groups = group(rows, by, value)
    table = repetitions(groups, parsed.warmup)
    names = [
        name for name in ("repetition", "run_id") if name in rows and name not in (*groups.labels, value)
    ]
    labels = groups.rows[[*groups.labels, *names]].iloc[table["row"]].reset_index(drop=True)
    order = np.lexsort([*(natural_ranks(labels[name]) for name in names[::-1]), table["group"]])
    table = mark(table.iloc[order], parsed, stable=True).loc[order]
    results = table.filter(["value", "kept", "frames_dropped", "frame_min", "frame_max"])
    return beside(labels.iloc[order], results.rename(columns={"value": value}))


def marked(groups: Groups, rule: Rule) -> pd.DataFrame:
    """The groups' repetitions, sorted by group and value, with `kept`."""
    return mark(repetitions(groups, rule.warmup), rule)


def mark(table: pd.DataFrame, rule: Rule, stable: bool = False) -> pd.DataFrame:
    """Sort by group and value, and add `kept`. `stable` fixes which of equal values is dropped."""
    # NumPy uses a radix sort for small integer types. sort_values takes twice as long.
    order = np.argsort(table["value"].to_numpy(), stable=stable)
    ids = table["group"].to_numpy()[order]
    table = table.iloc[order[np.argsort(ids.astype(np.min_scalar_type(ids.max(initial=0))), stable=True)]]
    if rule.keeps:
        groups = table.sort_values(["order", "row"]).groupby("group")["value"]
        kept = [_asked(rule.keeps, values) for _, values in groups]
        return table.assign(kept=pd.concat(kept) if kept else table["warm"])
    if rule.name not in _OUTLIERS:
        return table.assign(kept=table["warm"])
    outliers, fewest = _OUTLIERS[rule.name]
    values, groups = table["value"], table["group"]
    return table.assign(kept=~outliers(values, groups) | (values.groupby(groups).transform("size") < fewest))


def _asked(keeps: Callable[[pd.Series], Any], values: pd.Series) -> pd.Series:
    numbered = values.reset_index(drop=True)
    answer = keeps(numbered.copy())
    kept = np.asarray(answer.reindex(numbered.index) if isinstance(answer, pd.Series) else answer)
    if kept.dtype != bool or kept.shape != values.shape:
        raise SbcvirtError(
            "A trimming function must return True or False for each value, and True keeps it. "
            "An example is: lambda values: values < 2 * values.median()"
        )
    if not kept.any() and len(values) > 1:  # a single value has no spread, so it cannot be an outlier
        raise SbcvirtError(
            f"Your trimming function drops all {len(values)} runs of a group, whose values go from "
            f"{values.min():g} to {values.max():g}. Change it to keep at least one."
        )
    return pd.Series(kept | (len(values) == 1), values.index)


def _extremes(values: pd.Series, groups: pd.Series) -> pd.Series:
    return ~groups.duplicated(keep="first") | ~groups.duplicated(keep="last")


def _beyond_fences(values: pd.Series, groups: pd.Series) -> pd.Series:
    low, high = (values.groupby(groups).transform("quantile", share) for share in (0.25, 0.75))
    return ~values.between(low - 1.5 * (high - low), high + 1.5 * (high - low))


def _far_from_median(values: pd.Series, groups: pd.Series) -> pd.Series:
    distance = (values - values.groupby(groups).transform("median")).abs()
    mad, mean = (distance.groupby(groups).transform(average) for average in ("median", "mean"))
    # Both factors scale to a normal SD. A coarse timer makes most values equal, and so the MAD zero.
    return distance > 3.5 * (1.4826 * mad).where(mad > 0, 1.2533 * mean)


# Each rule, and the fewest values that it is applied to.
_OUTLIERS = {"minmax": (_extremes, 3), "iqr": (_beyond_fences, 4), "mad": (_far_from_median, 4)}
