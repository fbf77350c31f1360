"""The small print under a figure: where its numbers came from, and what is wrong or missing."""

import textwrap
from string import ascii_lowercase

import pandas as pd

from sbcvirt.analysis import spoiling
from sbcvirt.analysis.trimming import parse_rule
from sbcvirt.figures.marks import Key, Mark, ordered
from sbcvirt.support.codes import Gap

TAINT_SIGN = "†"


def gap_keys(marks: list[Mark]) -> dict[str, str]:
    """A letter for each cause of a gap."""
    causes = dict.fromkeys(cause for mark in marks if not mark.n for cause in mark.gaps)
    return {cause: ascii_lowercase[n % 26] * (1 + n // 26) for n, cause in enumerate(causes)}


def footnote(
    rows: pd.DataFrame, marks: list[Mark], series: dict[Key, str], trim: str, note: str | None
) -> list[str]:
    """The footnote's paragraphs."""
    drawn = [mark for mark in marks if mark.n]
    boards = distinct(rows, "board")
    kept, gone = spoiling.verdicts(rows)
    facts = [
        f"Board{'s' * (len(boards) > 1)}: {', '.join(boards)}." if boards else "",
        f"{_origin(rows)} {_statistics(drawn, trim)}" if drawn else "There are no results to draw.",
        "" if marks else "Nothing was measured, or no rows were selected.",
        _settings(rows),
        _oversubscribed(rows),
        _unknown_health(kept),
        f"Left out {_count(len(gone), 'run')}: {spoiling.tally(gone['health'])}." if len(gone) else "",
        note or "",
    ]
    paragraphs = [" ".join(filter(None, facts)), _tainted(kept)]
    for cause, key in gap_keys(marks).items():
        lacking = {mark.place.series for mark in marks if not mark.n and cause in mark.gaps}
        names = " and ".join(name for one, name in series.items() if one in lacking)
        whose = f" for {names}" if len(lacking) < len(series) else ""
        paragraphs.append(f"({key}) No data{whose}. {_sentence(cause)}")
    failures = ([gap for gap, code in mark.gaps.items() if code != Gap.SPOILED] for mark in drawn)
    if partial := list(filter(None, failures)):
        causes = dict.fromkeys(_sentence(cause) for gaps in partial for cause in gaps)
        paragraphs.append(f"Some runs are missing from {_count(len(partial), 'mark')}. {' '.join(causes)}")
    return list(filter(None, paragraphs))


def distinct(rows: pd.DataFrame, name: str) -> list[str]:
    levels = rows[name].dropna().unique().tolist() if name in rows else []
    return [str(level) for level in ordered(rows, name, levels) if level != ""]


def _settings(rows: pd.DataFrame) -> str:
    """The workload's sizes, by board and benchmark where those differ in them."""
    if len(distinct(rows, "benchmark")) > 1 and len(distinct(rows, "sizes")) > 1:
        rows = rows.assign(sizes=rows["benchmark"].astype("string") + " " + rows["sizes"].astype("string"))
    sizes = "; ".join(distinct(rows, "sizes"))
    boards: dict[str, list[str]] = {}
    for board in distinct(rows, "board"):
        if own := distinct(rows[rows["board"].astype(str) == board], "sizes"):
            boards.setdefault("; ".join(own), []).append(board)
    if len(boards) > 1:
        return " ".join(f"Settings on {', '.join(names)}: {own}." for own, names in boards.items())
    return f"Settings: {sizes}." if sizes else ""


def _oversubscribed(rows: pd.DataFrame) -> str:
    if "oversubscribed" not in rows or (crowded := rows[rows["oversubscribed"].notna()]).empty:
        return ""
    where = f" in {', '.join(layouts)}" if (layouts := distinct(crowded, "layout")) else ""
    return f"Oversubscribed{where}: up to {float(crowded['oversubscribed'].max()):.3g} instances to a core."


def _origin(rows: pd.DataFrame) -> str:
    origins = distinct(rows, "origin")
    if len(origins) > 1 and "board" in rows:
        origins = [f"{o} ({', '.join(distinct(rows[rows['origin'].isin([o])], 'board'))})" for o in origins]
    return f"Origin: {', '.join(origins) or 'not stated'}."


def _statistics(marks: list[Mark], trim: str) -> str:
    least, most = min(mark.n for mark in marks), max(mark.n for mark in marks)
    n = f"n = {least}" if least == most else f"n = {least} to {most}"
    dropped = f", which dropped {_count(sum(mark.trimmed for mark in marks), 'value')} in all"
    trimming = "none" if parse_rule(trim).name == "none" else trim + dropped
    bars = (
        "none, as n = 1" if most == 1 else "95% confidence intervals" + " (none where n = 1)" * (least == 1)
    )
    return f"{'Single values,' if most == 1 else 'Means of'} {n}. Trimming: {trimming}. Error bars: {bars}."


def _unknown_health(runs: pd.DataFrame) -> str:
    unknown = runs["health_code"].eq("unknown").sum()
    share = "" if unknown == len(runs) else f" in {_count(unknown, 'run')}"
    return f"Board health unknown{share}." if unknown else ""


def _tainted(runs: pd.DataFrame) -> str:
    tainted = spoiling.having(runs, spoiling.causes_of)
    if tainted.empty:
        return ""
    state = spoiling.label(filter(spoiling.state_of, tainted["health_code"]))
    causes = spoiling.tally(tainted["health"])
    includes = f"{TAINT_SIGN} Includes {_count(len(tainted), 'tainted run')}: {causes}."
    return f"{includes} These are results of a {state}." if state else includes


def _sentence(cause: str) -> str:
    cause = cause if len(cause) <= 240 else textwrap.wrap(cause, 240)[0] + "…"
    return cause if cause.endswith((".", "!", "?", "…")) else f"{cause}."


def _count(number: int, thing: str) -> str:
    return f"{number} {thing}{'' if number == 1 else 's'}"
