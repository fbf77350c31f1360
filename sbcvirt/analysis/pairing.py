"""Compare systems within their rounds, so that drift and heat cancel."""

import numpy as np
import pandas as pd

from sbcvirt.analysis.grouping import Groups, Ints, number
from sbcvirt.analysis.summary import estimate
from sbcvirt.analysis.trimming import Rule, mark


def within_rounds(
    groups: Groups, runs: pd.DataFrame, ours: Ints, theirs: Ints, rule: Rule
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Estimates of the two sides, by the place in `ours` of each comparison that has shared rounds.

    The means are geometric, so their ratio corresponds to the mean log ratio. All of that ratio's error is
    assigned to the system's side, which makes Welch's interval equal to the paired t interval.
    """
    # A user's function expects values, not ratios. A round is dropped if either of its runs is dropped.
    if rule.keeps:
        runs, rule = runs.assign(warm=runs["kept"]), rule._replace(keeps=None)
    pairs = _pairs(groups, runs, ours, theirs)
    places = np.unique(pairs["place"])
    ratios = pairs.assign(group=np.searchsorted(places, pairs["place"]))
    ratios = mark(ratios.assign(value=np.log(pairs["value"] / pairs["base"])), rule)
    logs, kept = estimate(ratios, rule).set_axis(places), ratios[ratios["kept"]]
    base = np.exp(np.log(kept["base"]).groupby(kept["place"]).mean())
    mean = base * np.exp(logs["mean"])
    untrimmed = base * np.exp(logs["mean_with_outliers"])
    return (
        logs.assign(mean=mean, se=mean * logs["se"], mean_with_outliers=untrimmed),
        logs.assign(mean=base, se=0.0, mean_with_outliers=base),
    )


def _pairs(groups: Groups, runs: pd.DataFrame, ours: Ints, theirs: Ints) -> pd.DataFrame:
    """The pairs of those comparisons whose runs were all made in rounds, and mostly in the same ones."""
    rounds = pd.Series(number(groups.rows, ["round_id"])).where(groups.rows["round_id"].notna())
    runs = runs.assign(round=rounds.to_numpy()[runs["row"]])[["group", "round", "value", "warm"]]
    counts = runs.groupby("group").size()
    runs = runs[runs["round"].notna().groupby(runs["group"]).transform("all")]
    base = runs.rename(columns={"group": "theirs", "value": "base", "warm": "base_warm"})
    sides = pd.DataFrame({"place": np.arange(len(ours)), "group": ours, "theirs": theirs})
    pairs = sides.merge(runs, on="group").merge(base, on=["theirs", "round"])
    pairs["warm"] &= pairs["base_warm"]
    fewer = np.minimum(pairs["group"].map(counts), pairs["theirs"].map(counts))
    each = pairs.assign(positive=(pairs["value"] > 0) & (pairs["base"] > 0)).groupby("place")
    enough = (each["warm"].transform("sum") >= 2) & (2 * each["warm"].transform("size") >= fewer)
    return pairs[enough & each["positive"].transform("all")]
