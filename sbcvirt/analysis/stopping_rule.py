"""Which comparisons of a time budget get another round. Only the interval's width stops a comparison."""

import numpy as np
from scipy.special import stdtrit

from sbcvirt.analysis.grouping import Flags, Floats
from sbcvirt.analysis.summary import ALPHA

FEWEST_ROUNDS = 8
MARGIN = 5  # percent, as in compare
_OF_THE_ESTIMATE = 1 / 5  # for a large overhead, an interval of this relative width is enough
_OPTIMISM = 2  # `runs_needed` is enough in 80% of cases, so half as many runs are often enough too


def is_narrow(change: Floats, reach: Floats, rounds: Floats, family: int) -> Flags:
    """`change` is the log ratio, and `reach` the half-width of its interval, in a `family` of comparisons.

    The limit is the widest interval that has a verdict wherever it lies: it cannot span both the margin
    and what the family's test takes for zero. That is 2.4 points for one comparison, and 1.8 for 36.
    """
    df = np.maximum(rounds - 1, 1)
    interval, test = stdtrit(df, 1 - ALPHA / 2), stdtrit(df, 1 - ALPHA / 2 / family)
    limit = np.maximum(np.log1p(MARGIN / 100) * interval / (interval + test), _OF_THE_ESTIMATE * abs(change))
    return np.asarray((rounds >= FEWEST_ROUNDS) & (reach <= limit))


def within_reach(more_rounds: Floats, seconds_each: Floats, seconds_left: float) -> Flags:
    """The comparisons that can still be decided if they get all the remaining time. If none can, all."""
    order = np.argsort(more_rounds, kind="stable")
    fits = np.empty(len(order), bool)
    fits[order] = more_rounds[order] * np.cumsum(seconds_each[order]) <= _OPTIMISM * seconds_left
    return fits if fits.any() else ~fits
