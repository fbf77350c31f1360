"""Read a campaign or a user's table as one row per measurement, and choose among the rows."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from sbcvirt.analysis import spoiling
from sbcvirt.analysis.grouping import column_named
from sbcvirt.columns import POWER
from sbcvirt.support.codes import Gap
from sbcvirt.support.errors import SbcvirtError, unknown_name
from sbcvirt.tables.reading import read_table

TAINTED = ("auto", "keep", "drop")


def load(
    source: str | Path, *, gaps: bool = False, tainted: str = "auto", factors: Sequence[str] = ()
) -> pd.DataFrame:
    """Load a campaign folder or a table file as a DataFrame with one row per measurement.

    gaps: also give a row for each missing result, with no value and with the reason in `gap`.
    tainted: "auto" leaves out runs tainted by an outside cause, such as heat. "keep" gives all runs.
        "drop" leaves out every tainted run, also those that only swapped or ran out of memory.
    factors: columns of a table to treat as factors, although they look like dates or readings.

    Runs that you have set aside are left out, and are listed with your reasons.
    """
    return select(read_source(source, factors=factors), gaps, tainted, subject=str(source))


def read_source(source: str | Path, value: str = "value", factors: Sequence[str] = ()) -> pd.DataFrame:
    path = Path(source).expanduser()
    if not path.exists():
        raise SbcvirtError(f"{path} does not exist. Give the path of an output folder or of a table file.")
    if not path.is_dir():
        return read_table(path, value, factors)
    # Imported here, because they are slow to load and a table does not need them.
    from sbcvirt.campaign.flatten import from_campaign
    from sbcvirt.campaign.store import MANIFEST, Campaign, is_campaign

    if not is_campaign(path):
        raise SbcvirtError(
            f"{path} is not a campaign, because it has no {MANIFEST}. Give the output folder of `sbcvirt "
            "run` or `sbcvirt import`, or a table file."
        )
    return from_campaign(Campaign(path))


def select(
    rows: pd.DataFrame, gaps: bool, tainted: str, value: str = "value", subject: str = ""
) -> pd.DataFrame:
    """Leave out the runs that do not count, and tell the user. `subject` names the data in that message."""
    if tainted not in TAINTED:
        raise unknown_name("choice for tainted runs", tainted, TAINTED)
    if (value := column_named(rows, value)) not in rows:
        raise unknown_name("column", value, rows.columns)
    rows = by_health(rows, tainted, value)
    for line in (*_those_set_aside(rows, subject), *spoiling.account(rows, value, subject)):
        from sbcvirt.support.progress_display import ProgressDisplay  # slow to load, and seldom needed

        ProgressDisplay().say(line)  # which reaches the terminal of `sbcvirt run` too
    if gaps or "gap" not in rows:
        return rows
    return rows[rows[value].notna()].drop(columns=["gap", "gap_code"], errors="ignore").reset_index(drop=True)


def _those_set_aside(rows: pd.DataFrame, subject: str) -> list[str]:
    if "gap_code" not in rows:
        return []
    aside = rows[rows["gap_code"].isin([Gap.SET_ASIDE])]
    lines = []
    for *where, gap in aside.reindex(columns=["experiment", "board", "platform", "gap"]).to_numpy():
        names = dict.fromkeys(str(name) for name in (subject, *where) if pd.notna(name) and name != "")
        lines.append(f"{', '.join(names)}: {gap}")
    return list(dict.fromkeys(lines))


def by_health(rows: pd.DataFrame, tainted: str, value: str = "value") -> pd.DataFrame:
    """The rows, with a gap in place of each value that does not count."""
    rows = spoiling.with_codes(rows)
    if "health" not in rows:
        return rows
    rows = rows.assign(tainted=tainted)
    if tainted == "drop":
        bad = rows["health_code"].map(spoiling.causes_of).astype(bool) & rows[value].notna()
        return spoiling.leave_out(rows, bad.to_numpy(dtype=bool), value)
    return rows if tainted == "keep" else spoiling.without_spoiled(rows, value)


def is_power(rows: pd.DataFrame, benchmark: str = "") -> pd.Series:
    """Which rows are a meter's. `benchmark` is what was measured, which may have the same name."""
    columns = rows.reindex(columns=["benchmark", "meter"])
    named = columns["benchmark"].isin([POWER])
    return named & columns["meter"].notna() if benchmark == POWER else named
