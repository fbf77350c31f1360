"""Why no row of a table can be compared: it has no baseline, or a column keeps all its runs apart."""

import pandas as pd

from sbcvirt.analysis.baselines import find_baseline, match_baselines, sides
from sbcvirt.analysis.grouping import natural_ranks, present
from sbcvirt.analysis.options import guest_options
from sbcvirt.columns import factors
from sbcvirt.tables.roles import is_setting, platform_column
from sbcvirt.tables.spellings import platform_named


def default_baseline(rows: pd.DataFrame) -> str:
    """The bare board. In a table with no `platform`, the column with platform names is used."""
    column = None if present(rows, ["platform"]) else platform_column(rows, told=True)
    return f"{column}=native" if column else "native"


def other_baseline(rows: pd.DataFrame) -> str:
    """The first other baseline that would give a comparison, or an empty string."""
    rows = rows.dropna(subset="value")
    # A factor that only some tools have, such as a block size, does not tell systems apart.
    shared = [name for name in factors(rows.columns) if rows[name].notna().all() and not is_setting(name)]
    options = [*rows.filter(["network"]), *guest_options(rows)]
    for name in dict.fromkeys(["platform", "board", *options, *shared]):
        if rows[name].nunique() > 1:
            level = _likeliest_level(rows[name])
            baseline = str(level) if name == "platform" else f"{name}={level}"
            groups, column, wanted = sides(rows, baseline)
            is_baseline = find_baseline(groups.labels, column, wanted, missing_ok=True)
            if any(match_baselines(groups.labels, column, is_baseline)):
                return baseline
    return ""


def _likeliest_level(cells: pd.Series) -> object:
    """The bare board, or else the platform that has most results, or else the first level."""
    counts = cells.value_counts()
    counts = counts.iloc[natural_ranks(counts.index.to_series()).argsort()]
    if cells.name == "platform":
        counts = counts.sort_values(ascending=False, kind="stable")
    bare = [level for level in counts.index if platform_named(str(level)) == "native"]
    return bare[0] if bare and cells.name != "network" else counts.index[0]


def separating(rows: pd.DataFrame, baseline: str) -> list[str]:
    """The fewest columns to remove so that some system and its baseline each have two comparable runs."""
    column = sides(rows, baseline)[1]
    names = present(rows, [*factors(rows.columns), "board", "benchmark", "metric"])
    names = [name for name in names if name != column and rows[name].nunique(dropna=False) > 1]
    if _compares(rows, baseline, alike=False):
        return []
    free = [name for name in names if not is_setting(name) and name not in ("benchmark", "metric")]
    tries = (*([name] for name in free), free, *([name] for name in names if name not in free), names)
    chosen = next((own for own in tries if _compares(rows.drop(columns=own), baseline)), [])
    for name in chosen[::-1] if chosen[1:] else ():
        fewer = [other for other in chosen if other != name]
        chosen = fewer if _compares(rows.drop(columns=fewer), baseline) else chosen
    return chosen


def separating_line(rows: pd.DataFrame, names: list[str]) -> str:
    def shown(name: str) -> str:
        levels = rows[name].dropna().unique()
        return f"{name} ({', '.join(map(str, levels[:3]))}{', ...' if len(levels) > 3 else ''})"

    return f"No system and its baseline have two runs each with the same {' and '.join(map(shown, names))}."


def _compares(rows: pd.DataFrame, baseline: str, alike: bool = True) -> bool:
    groups, column, wanted = sides(rows, baseline)
    is_baseline = find_baseline(groups.labels, column, wanted, missing_ok=True)
    values = groups.rows["value"].groupby(groups.ids).agg(["size", "min", "max"])
    is_repeated = values["size"].to_numpy() > 1
    # Values this far apart cannot be repeated runs of the same test.
    if alike and (values["max"] > 2 * values["min"])[is_repeated].mean() >= 0.5:
        return False
    matches = match_baselines(groups.labels, column, is_baseline)
    return any(
        ours and is_repeated[found].any()
        for ours, found in zip(is_repeated[~is_baseline], matches, strict=True)
    )
