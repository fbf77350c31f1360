"""Means with their spread and 95% intervals."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from sbcvirt.analysis import spoiling
from sbcvirt.analysis.grouping import By, Floats, Groups, beside, group
from sbcvirt.analysis.trimming import Rule, Samples, marked, parse_rule

ALPHA = 0.05
COLUMNS = ("n", "trimmed", "mean", "sd", "cv_percent", "ci_low", "ci_high", "median", "min", "max")


def summarize(rows: pd.DataFrame, by: By = None, value: str = "value", trim: str = "none") -> pd.DataFrame:
    """One row per group: how many repetitions were kept and trimmed, and the statistics of those kept."""
    rule = parse_rule(trim)
    groups = group(rows, by, value)
    return summary_table(groups, marked(groups, rule), rule)


def summary_table(groups: Groups, runs: pd.DataFrame, rule: Rule) -> pd.DataFrame:
    summary = beside(groups.labels, estimate(runs, rule)[list(COLUMNS)])
    if "health" not in summary and any(labels := list(map(spoiling.label, spoiling.health_codes(groups)))):
        summary["health"] = labels
    # A constant origin gets no column, yet a claim must still know that the data is emulated.
    if "origin" in groups.rows and len(summary) and "origin" not in summary:
        summary.attrs["emulated"] = bool(groups.rows["origin"].isin(["emulated"]).any())
    return summary


def estimate(runs: pd.DataFrame, rule: Rule) -> pd.DataFrame:
    """`COLUMNS` for each group of marked runs, with the mean's standard error `se` and its `df`."""
    every = Samples(runs["group"].to_numpy(), runs["value"].to_numpy())
    kept = every.where(runs["kept"].to_numpy())
    mean, squares = kept.moments()
    least, most = kept.values[kept.first], kept.values[kept.last]

    # Values chosen for being close together understate the error, so it is not taken from them alone.
    n, untrimmed_mean, error_squares = kept.n, mean, squares
    if rule.name == "minmax":
        winsorised = Samples(every.ids, np.clip(every.values, least[every.ids], most[every.ids]))
        error_squares = winsorised.moments()[1]
    elif rule.name in ("iqr", "mad"):
        n, (untrimmed_mean, error_squares) = every.n, every.moments()
    df = np.where(kept.n > 1, n - 1, np.nan)
    se = np.sqrt(error_squares / (n * df))
    sd = np.sqrt(squares / np.where(kept.n > 1, kept.n - 1, np.nan))
    reach = stdtrit(df, 1 - ALPHA / 2) * se
    return pd.DataFrame(
        {
            "n": kept.n,
            "trimmed": every.n - kept.n,
            "mean": mean,
            "sd": sd,
            "cv_percent": 100 * sd / np.where(mean == 0, np.nan, np.abs(mean)),
            "ci_low": mean - reach,
            "ci_high": mean + reach,
            "median": kept.quantile(0.5),
            "min": least,
            "max": most,
            "se": se,
            "df": df,
            "mean_with_outliers": untrimmed_mean,
        }
    )


def ratio_df(variances: Floats, dfs: Floats, rule: Rule) -> Floats:
    """The degrees of freedom of a ratio, from those of its two sides and their means' relative variances."""
    fewer, more, total = dfs.min(axis=0), dfs.max(axis=0), variances.sum(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        welch = total**2 / (variances**2 / dfs).sum(axis=0)
    # Beside a long side, a short one that looks steady by luck would borrow degrees that it lacks.
    lopsided = (fewer + 1 < 10) & (more + 1 > 1.5 * (fewer + 1))
    return np.asarray(np.where((total > 0) & ~lopsided & (rule.name != "minmax"), welch, fewer))
