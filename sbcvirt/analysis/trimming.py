"""The rules that drop repetitions. Each is a view: it marks values and removes none."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from sbcvirt.analysis.grouping import By, Flags, Floats, Groups, Ints, beside, group, natural_ranks
from sbcvirt.analysis.repetitions import repetitions
from sbcvirt.support.errors import SbcvirtError


class Rule(NamedTuple):
    name: str
    warmup: int = 0


class Samples:
    """The values of many groups in one array, sorted by group and then by size. No group is empty."""

    def __init__(self, ids: Ints, values: Floats) -> None:
        self.ids, self.values = ids, values
        self.n = np.bincount(ids)
        self.first = np.cumsum(self.n) - self.n
        self.last = self.first + self.n - 1

    def where(self, flags: Flags) -> "Samples":
        return self if flags.all() else Samples(self.ids[flags], self.values[flags])

    def quantile(self, share: float) -> Floats:
        place = (self.n - 1) * share
        below, above = (self.values[self.first + edge(place).astype(int)] for edge in (np.floor, np.ceil))
        return np.asarray(below + (above - below) * (place % 1))

    def moments(self) -> tuple[Floats, Floats]:
        """The mean and the sum of squared deviations. Equal values give exactly zero."""
        least = self.values[self.first]
        mean = least + np.add.reduceat(self.values - least[self.ids], self.first) / self.n
        return mean, np.add.reduceat((self.values - mean[self.ids]) ** 2, self.first)


def parse_rule(text: str) -> Rule:
    match = re.fullmatch(r"(none|minmax|iqr|mad)|warmup:([0-9]+)", str(text).strip().lower())
    if not match:
        raise SbcvirtError(
            f"Unknown trimming rule {text!r}. Choose from: none, minmax, warmup:N (N a count), iqr, mad."
        )
    return Rule(match[1]) if match[1] else Rule("warmup", int(match[2]))


def trim(rows: pd.DataFrame, rule: str = "none", by: By = None, value: str = "value") -> pd.DataFrame:
    """One row per repetition, with its instances combined, and whether the rule `kept` it."""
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
    table = table.iloc[_by_size(table["group"].to_numpy(), table["value"].to_numpy(), stable)]
    samples = Samples(table["group"].to_numpy(), table["value"].to_numpy())
    if rule.name in _OUTLIERS:
        outliers, fewest = _OUTLIERS[rule.name]
        return table.assign(kept=~(outliers(samples) & (samples.n >= fewest)[samples.ids]))
    return table.assign(kept=table["warm"])


def _by_size(ids: Ints, values: Floats, stable: bool = False) -> Ints:
    # Several times faster than lexsort: narrow integers get a radix sort.
    order = np.argsort(values, stable=stable)
    return order[np.argsort(ids[order].astype(np.min_scalar_type(ids.max(initial=0))), kind="stable")]


def _extremes(samples: Samples) -> Flags:
    flags = np.zeros(len(samples.values), bool)
    flags[samples.first] = flags[samples.last] = True
    return flags


def _beyond_fences(samples: Samples) -> Flags:
    low, high = samples.quantile(0.25)[samples.ids], samples.quantile(0.75)[samples.ids]
    return (samples.values < low - 1.5 * (high - low)) | (samples.values > high + 1.5 * (high - low))


def _far_from_median(samples: Samples) -> Flags:
    distance = np.abs(samples.values - samples.quantile(0.5)[samples.ids])
    distances = Samples(samples.ids, distance[_by_size(samples.ids, distance)])
    mad = distances.quantile(0.5)
    # Both factors scale to a normal SD. A coarse timer makes most values equal, and so the MAD zero.
    spread = np.where(mad > 0, 1.4826 * mad, 1.2533 * distances.moments()[0])
    return np.asarray(distance > 3.5 * spread[samples.ids])


# Each rule, and the fewest values that it is applied to.
_OUTLIERS = {"minmax": (_extremes, 3), "iqr": (_beyond_fences, 4), "mad": (_far_from_median, 4)}
