"""Means with their spread and 95% confidence intervals."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from sbcvirt.analysis import spoiling
from sbcvirt.analysis.grouping import By, Floats, Groups, Ints, beside, group, noting_stand_ins
from sbcvirt.analysis.trimming import Rule, Trim, marked, parse_rule

ALPHA = 0.05
COLUMNS = ("n", "trimmed", "mean", "sd", "cv_percent", "ci_low", "ci_high", "median", "min", "max")


class Moments(NamedTuple):
    """Arrays by group number. Arithmetic on Series makes small summaries much slower."""

    n: Ints
    least: Floats
    most: Floats
    mean: Floats
    squares: Floats  # the sum of squared deviations


def summarize(rows: pd.DataFrame, by: By = None, value: str = "value", trim: Trim = "none") -> pd.DataFrame:
    """Summarize each group of runs: its mean, its spread and the mean's 95% confidence interval.

    by: the columns to group by, as a list or as "a,b". The default is the study, experiment, board,
        platform, benchmark, metric, unit and every factor. `model`, `cores`, `word_bits`, `page_kib`, `core`,
        `governor`, `tool_version`, `sizes` and `link` are added to the default if they vary within a group.
        `origin` is always added if it varies.
    value: the column that has the measurements. Rows without a value, such as gaps, are not counted.
    trim: which runs to drop: "none", "warmup:N", "minmax", "iqr", "mad" or a function. See `trim`.

    `n` and `trimmed` count the kept and the dropped runs. `mean`, `sd` (the sample standard deviation),
    `cv_percent` (100 * sd / |mean|), `median`, `min` and `max` describe the kept runs. `ci_low` and `ci_high`
    are Student's t interval. If runs tainted by an outside cause are included, `health` labels their groups.

    Groups are sorted with native first, numbers by size, and pi4 before pi10. A factor that has the name of
    a result column gets an underscore, so `n` becomes `n_`. To judge a claim about named hardware or a
    network from this table, add `model` or `link` to `by`.
    """
    rule = parse_rule(trim)
    groups = group(rows, by, value)
    return summary_table(groups, marked(groups, rule), rule)


def with_untrimmed(summary: pd.DataFrame, rows: pd.DataFrame, by: By, trim: Trim) -> pd.DataFrame:
    """Add `untrimmed_mean` if the rule drops outliers, so that a claim can check what that has changed."""
    if parse_rule(trim).drops_outliers:
        summary["untrimmed_mean"] = summarize(rows, by)["mean"]
    return summary


def summary_table(groups: Groups, runs: pd.DataFrame, rule: Rule) -> pd.DataFrame:
    summary = beside(groups.labels, estimate(runs, rule)[list(COLUMNS)])
    if "health" not in summary and any(labels := list(map(spoiling.label, spoiling.health_codes(groups)))):
        summary["health"] = labels
    # A constant origin gets no column, yet a claim must still know that the data is emulated.
    if "origin" in groups.rows and len(summary) and "origin" not in summary:
        summary.attrs["emulated"] = bool(groups.rows["origin"].isin(["emulated"]).any())
    return noting_stand_ins(summary, groups.rows)


def estimate(runs: pd.DataFrame, rule: Rule) -> pd.DataFrame:
    """`COLUMNS` for each group of marked runs, with the mean's standard error `se` and its `df`."""
    values, ids, kept = (runs[name].to_numpy() for name in ("value", "group", "kept"))
    n, least, most, mean, squares = moments(values[kept], ids[kept])

    # The kept values were chosen for being close together, so they alone would understate the error.
    error_n, untrimmed_mean, error_squares = n, mean, squares
    if rule.name == "minmax":
        error_squares = moments(np.clip(values, least[ids], most[ids]), ids).squares  # winsorised
    elif rule.drops_outliers:
        error_n, _, _, untrimmed_mean, error_squares = moments(values, ids)
    df = np.where(n > 1, error_n - 1, np.nan)
    se = np.sqrt(error_squares / (error_n * df))
    sd = np.sqrt(squares / np.where(n > 1, n - 1, np.nan))
    reach = stdtrit(df, 1 - ALPHA / 2) * se
    return pd.DataFrame(
        {
            "n": n,
            "trimmed": np.bincount(ids) - n,
            "mean": mean,
            "sd": sd,
            "cv_percent": 100 * sd / np.where(mean == 0, np.nan, np.abs(mean)),
            "ci_low": mean - reach,
            "ci_high": mean + reach,
            "median": pd.Series(values[kept]).groupby(ids[kept]).median().to_numpy(),
            "min": least,
            "max": most,
            "se": se,
            "df": df,
            "mean_with_outliers": untrimmed_mean,
        }
    )


def moments(values: Floats, ids: Ints) -> Moments:
    groups = pd.Series(values).groupby(ids)
    least, most = groups.min().to_numpy(), groups.max().to_numpy()
    mean = np.clip(groups.mean().to_numpy(), least, most)  # equal values give exactly that value
    # groupby's var loses digits where the spread is tiny compared with the mean.
    squares = np.bincount(ids, (values - mean[ids]) ** 2).astype(float)
    return Moments(np.bincount(ids), least, most, mean, squares)


def ratio_df(variances: Floats, dfs: Floats, rule: Rule) -> Floats:
    """The degrees of freedom of a ratio, from those of its two sides and their means' relative variances."""
    fewer, more, total = dfs.min(axis=0), dfs.max(axis=0), variances.sum(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        welch = total**2 / (variances**2 / dfs).sum(axis=0)
    # If the side with far fewer runs looks steady by chance, Welch's formula gives too many degrees.
    lopsided = (fewer + 1 < 10) & (more + 1 > 1.5 * (fewer + 1))
    return np.asarray(np.where((total > 0) & ~lopsided & (rule.name != "minmax"), welch, fewer))
