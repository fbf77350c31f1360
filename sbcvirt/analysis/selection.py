"""Choose rows and the two sides of a comparison, without losing the gaps."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from sbcvirt.analysis.baselines import Changed
from sbcvirt.analysis.comparison import compare
from sbcvirt.analysis.trimming import Trim
from sbcvirt.support.errors import SbcvirtError, unknown_name

_BASELINE = "(baseline)"


def select(rows: pd.DataFrame, **wanted: Any) -> pd.DataFrame:
    """The rows whose columns have these values, or one from a list, as `metric="time", cpus=[1, 2]`.

    `None` selects an empty cell. A gap is kept if its cell is empty, because a run that failed could have
    printed any value there.
    """
    is_gap = rows["value"].isna()
    chosen = pd.Series(True, rows.index)
    for name, levels in wanted.items():
        if name not in rows and not is_gap.all():
            raise unknown_name("column", name, rows.columns)
        levels = list(levels) if pd.api.types.is_list_like(levels) else [levels]
        column = rows.reindex(columns=[name])[name]
        chosen &= column.isin(levels).to_numpy(bool) | (
            column.isna().to_numpy() & (is_gap | (None in levels))
        )
    return rows[chosen]


def compare_sides(
    rows: pd.DataFrame,
    baseline: str | pd.DataFrame,
    platforms: Sequence[str],
    margin: float,
    trim: Trim,
    *,
    changed: Changed = None,
) -> pd.DataFrame:
    """`compare` for a claim: what is missing gets a row with a note. See `Study.compare`."""
    if platforms:
        if isinstance(baseline, str) and "=" in baseline:
            raise SbcvirtError(
                "`platforms` cannot be combined with a baseline of the form COL=VALUE. Remove `platforms`, "
                "or give a platform or a table of rows as the baseline."
            )
        rows = rows[rows["platform"].isin([*platforms, *([baseline] if isinstance(baseline, str) else [])])]
    named = {}
    if isinstance(baseline, pd.DataFrame):
        named = {"baseline": " and ".join(map(str, baseline["platform"].unique()))}
        rows, baseline = pd.concat([rows, baseline.assign(platform=_BASELINE)], ignore_index=True), _BASELINE
    if platforms:
        tests = rows.filter(["board", "benchmark"]).astype(object).drop_duplicates()
        wanted = tests.merge(pd.Series(platforms, name="platform", dtype=object), "cross")
        known = wanted.merge(
            rows[wanted.columns].astype(object).drop_duplicates(), how="left", indicator=True
        )["_merge"]
        rows = pd.concat([rows, wanted[known == "left_only"].assign(gap="Not run.")], ignore_index=True)
    table = compare(rows, baseline, margin, trim, missing_ok=True, changed=changed)
    table.attrs |= named
    return table
