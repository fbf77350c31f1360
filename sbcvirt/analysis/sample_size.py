"""How many runs would decide an inconclusive comparison, if its means and spreads stay as they are."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from sbcvirt.analysis.grouping import Flags, Floats, Ints
from sbcvirt.analysis.summary import ALPHA, ratio_df
from sbcvirt.analysis.trimming import Rule

_POWER = 0.8
MOST_RUNS = 100_000


def runs_needed(
    system: pd.DataFrame, base: pd.DataFrame, change: Floats, level: Floats, margin: float, rule: Rule
) -> Floats:
    """The total number of runs that each side needs, or NaN if more than `MOST_RUNS`.

    `system` and `base` come from `estimate`. `change` is the logarithm of the ratio that the margin applies
    to, and `level` the significance that a difference must reach: NaN where none is tested.
    """
    sides = (system, base)
    warmup = np.maximum(system["trimmed"], base["trimmed"]).to_numpy() * (rule.name == "warmup")
    counts = np.array([side["n"] + side["trimmed"] * (rule.name != "warmup") for side in sides], dtype=int)
    variances = np.array([(side["se"] / side["mean"]) ** 2 for side in sides]) * counts
    upper, lower = np.log1p(margin / 100), np.log1p(-margin / 100) if margin < 100 else -np.inf
    room = np.minimum(upper - change, change - lower)

    def settles(runs: Ints) -> Flags:
        n = np.maximum(counts, runs)
        shares = variances / n
        df = ratio_df(shares, np.maximum(n - (3 if rule.name == "minmax" else 1), 1), rule)
        se = np.sqrt(shares.sum(axis=0))
        interval, test, luck = (stdtrit(df, p) * se for p in (1 - ALPHA / 2, 1 - level / 2, _POWER))
        # An interval so narrow cannot span both zero and the margin, wherever the means end up.
        narrow = interval + test <= upper
        return np.asarray((interval + luck <= room) | (test + luck <= np.abs(change)) | narrow)

    too_few, enough = counts.min(axis=0), np.full(len(change), MOST_RUNS)
    possible = settles(enough) & (too_few < MOST_RUNS)
    while (enough - too_few > 1).any():
        middle = (too_few + enough + 1) // 2
        settled = settles(middle)
        too_few, enough = np.where(settled, too_few, middle), np.where(settled, middle, enough)
    return np.where(possible, enough + warmup, np.nan)
