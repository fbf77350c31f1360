"""Warn if a confidence interval cannot be trusted, because the runs are too few or not steady."""

import numpy as np
import pandas as pd
from scipy.special import stdtr

from sbcvirt.analysis.grouping import By, Groups, beside, group, present
from sbcvirt.analysis.summary import Moments, moments
from sbcvirt.analysis.trimming import Trim, marked, parse_rule

DRIFT, TWO_MODES, TOO_FEW = "drift", "two modes", "too few runs"
FEWEST_RUNS = 5
_FALSE_ALARMS = 0.01
# Fractions of the mean. A smaller effect may be real, but does not change a verdict.
_LEAST_DRIFT, _LEAST_DISTANCE = 0.01, 0.02
# For each number of runs, a limit for the fraction of the variance that remains within two clusters. Under 1%
# of uniform samples are below it. No distribution with one peak splits more easily than a uniform one.
_CRITICAL_SHARE = {
    5: 0.009, 6: 0.018, 8: 0.036, 10: 0.05, 15: 0.083, 20: 0.105, 30: 0.13, 50: 0.155, 100: 0.185,
    300: 0.21, 1000: 0.225,
}  # fmt: skip


def diagnose(rows: pd.DataFrame, by: By = None, value: str = "value", trim: Trim = "none") -> pd.DataFrame:
    """Look for problems in each group's runs. Returns one row per `warning`, with its `detail` in words.

    drift: a straight line through the values, in the order of `repetition` or else of the rows, has a slope
        that is significant at 1%, and changes by at least 1% of the mean.
    two modes: the values split into two clusters more clearly than 99% of uniform samples do. Each cluster
        has at least 2 runs and a tenth of all runs, and they are at least 2% of the mean apart. Clusters
        that differ by one last digit, such as 0.05 and 0.06, come from a coarse timer and are ignored.
    too few runs: there are fewer than 5, which is too few to check for the other two.

    It checks the runs after the warm-up, including outliers. Published values get no warning.
    """
    groups = group(rows, by, value)
    return warning_table(groups, marked(groups, parse_rule(trim)))


def warning_table(groups: Groups, runs: pd.DataFrame) -> pd.DataFrame:
    # Outliers stay in: a rule that drops them would hide a small second mode.
    runs = runs[runs["warm"]]
    spread = moments(runs["value"].to_numpy(), runs["group"].to_numpy())
    runs = runs.assign(deviation=runs["value"] - spread.mean[runs["group"]], order=runs["row"])
    if present(groups.rows, ["repetition"]) and groups.value != "repetition":
        numbers = pd.to_numeric(groups.rows["repetition"], errors="coerce")
        runs["order"] = numbers.to_numpy(dtype=float, na_value=np.nan)[runs["row"]]
    found = [
        *((number, DRIFT, detail) for number, detail in _drifts(runs, spread).items()),
        *((number, TWO_MODES, detail) for number, detail in _two_modes(runs, spread).items()),
        *((number, TOO_FEW, _too_few(n)) for number, n in enumerate(spread.n) if n < FEWEST_RUNS),
    ]
    table = pd.DataFrame(found, columns=["group", "warning", "detail"]).sort_values("group", kind="stable")
    if "origin" in groups.rows and len(table):
        # A paper prints its means, not its runs.
        table = table[~table["group"].isin(groups.ids[groups.rows["origin"].isin(["published"])])]
    return beside(groups.labels.iloc[table["group"]], table[["warning", "detail"]].astype(str))


def _too_few(n: int) -> str:
    problem = "One run gives no confidence interval" if n == 1 else f"There are only {n} runs"
    return f"{problem}. Measure at least {FEWEST_RUNS}."


def _drifts(runs: pd.DataFrame, spread: Moments) -> dict[int, str]:
    """The groups in which a straight line through the runs, in their `order`, has a significant slope."""
    n, orders = spread.n, runs.groupby("group")["order"]
    products = ((runs["order"] - orders.transform("mean")) * runs["deviation"]).groupby(runs["group"]).sum()
    slope = products / (orders.var(ddof=0) * n)
    explained = slope * products
    t = np.sqrt(explained * np.maximum(n - 2, 0) / (spread.squares - explained).clip(lower=0))
    changes = slope * (orders.max() - orders.min()) / np.abs(spread.mean)
    significant = (n >= FEWEST_RUNS) & (orders.count() == n) & (2 * stdtr(n - 2, -t) < _FALSE_ALARMS)
    return {
        number: f"Values {'rise' if change > 0 else 'fall'} by {abs(change):.1%} of their mean over "
        f"{n[number]} runs. Look for heat, a cache that fills, or other load."
        for number, change in changes[significant & np.isfinite(changes)].items()
        if abs(change) >= _LEAST_DRIFT
    }


def _two_modes(runs: pd.DataFrame, spread: Moments) -> dict[int, str]:
    """The groups whose sorted values split into two tight clusters, where neither is just an outlier."""
    n, by_group = spread.n[runs["group"]], runs.groupby("group")
    below = by_group.cumcount().to_numpy() + 1
    above = n - below
    allowed = np.minimum(below, above) >= np.maximum(2, n / 10)
    between = (by_group["deviation"].cumsum() ** 2 * n / (below * above)).where(allowed, 0)
    within = 1 - between.groupby(runs["group"]).max() / spread.squares
    critical = np.interp(np.log(spread.n), np.log(list(_CRITICAL_SHARE)), list(_CRITICAL_SHARE.values()))
    split = (spread.n >= FEWEST_RUNS) & (within < critical)

    found = {}
    suspects = runs.assign(between=between)[split.to_numpy()[runs["group"]]]
    for number, own in suspects.groupby("group"):
        low, high = np.split(own["value"].to_numpy(), [own["between"].argmax() + 1])
        far_apart = high.mean() - low.mean() >= _LEAST_DISTANCE * abs(spread.mean[number])
        if far_apart and not _one_digit(high[0] - low[-1]):
            found[number] = (
                f"{len(low)} runs lie near {low.mean():.4g} and {len(high)} near {high.mean():.4g}, so the "
                "mean describes neither. Look for throttling, mixed cores or a background job."
            )
    return found


def _one_digit(gap: float) -> bool:
    """Whether the gap is one step of the last printed digit, as between a coarse timer's readings."""
    return bool(np.isclose(gap, 10.0 ** -np.arange(10), rtol=1e-6, atol=0).any())
