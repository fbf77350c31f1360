"""Which comparisons of a time budget get another round. One stops on its interval's width alone."""

import numpy as np
from scipy.special import stdtrit

from sbcvirt.analysis.grouping import Flags, Floats
from sbcvirt.analysis.summary import ALPHA

FEWEST_ROUNDS = 8
MARGIN = 5  # percent, as in compare
_OF_THE_ESTIMATE = 1 / 5  # a large overhead needs no more than this
_LUCK = 2  # `runs_needed` is meant to be enough four times in five, so half as many may well do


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
    """Those that the time left may still decide, if it goes to them alone. If there are none, all go on."""
    order = np.argsort(more_rounds, kind="stable")
    fits = np.empty(len(order), bool)
    fits[order] = more_rounds[order] * np.cumsum(seconds_each[order]) <= _LUCK * seconds_left
    return fits if fits.any() else ~fits
