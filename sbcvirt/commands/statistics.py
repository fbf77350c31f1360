"""What `sbcvirt summarize` and `sbcvirt compare` print."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from sbcvirt.analysis import comparison, obstacles, remarks
from sbcvirt.analysis.baselines import find_baseline, read_changed, split_baseline, unmatched_baselines
from sbcvirt.analysis.diagnosis import diagnose, warning_table
from sbcvirt.analysis.grouping import column_named, group
from sbcvirt.analysis.losses import losses
from sbcvirt.analysis.summary import summary_table
from sbcvirt.analysis.trimming import marked, parse_rule
from sbcvirt.campaign.rows import load, read_source, select
from sbcvirt.study.several import load_several
from sbcvirt.support.errors import SbcvirtError


class Answer(NamedTuple):
    table: pd.DataFrame
    messages: list[str]
    failed: bool = False


def summarize(source: str, by: str | None, value: str, trim: str, tainted: str) -> Answer:
    rows = select(read_source(source, value, (by or "").split(",")), gaps=False, tainted=tainted, value=value)
    if rows.empty:
        raise SbcvirtError(
            "There are no results to summarize. If this is a campaign, none of its runs has succeeded yet. "
            f"Run its study again with --out {shlex.quote(source)}."
        )
    # Grouping and sorting are most of the work, so the table and its warnings share them.
    rule, groups = parse_rule(trim), group(rows, by, value)
    runs = marked(groups, rule)
    table = summary_table(groups, runs, rule)
    return Answer(table, remarks.stand_in_lines(table) + remarks.warning_lines(warning_table(groups, runs)))


def compare(
    sources: Sequence[str],
    baseline: str | None,
    margin: float,
    trim: str,
    tainted: str,
    fail_on: str | None,
    changed: str = "",
) -> Answer:
    several = len(sources) > 1
    named = [split_baseline(baseline or "")[0], *changed.split(",")]
    rows = (
        load_several(sources, gaps=True, tainted=tainted, factors=named)
        if several
        else load(sources[0], gaps=True, tainted=tainted, factors=named)
    )
    baseline = baseline or _unnamed_baseline(rows, sources)
    names, column = read_changed(rows, changed), column_named(rows, split_baseline(baseline)[0])
    table = comparison.compare(rows, baseline, margin, trim, changed=names)
    # Without the baseline's column, `campaign=before` would mix the two sides and warn of two modes.
    by = [*group(rows).labels, *rows.filter([column])]
    messages = remarks.warning_lines(diagnose(rows, by, trim=trim)) + remarks.open_questions(table)
    messages = remarks.stand_in_lines(table) + messages
    if where := rows.attrs.get("undirected"):
        messages.append(
            f"{where}: the unit does not show whether higher or lower is better. Add a column `unit` "
            "(such as s or MB/s) or `better` (higher or lower)."
        )
    if (table["note"] != "").all() and not names and (apart := obstacles.separating(rows, baseline)):
        messages.append(obstacles.separating_line(rows, apart))
        if not several and Path(sources[0]).expanduser().is_file():
            messages.append(
                "If such a column is not a setting that you varied, remove it from the table, or import the "
                f"table with {' '.join(f'--ignore {shlex.quote(name)}' for name in apart)}."
            )
    unmatched, lost = unmatched_baselines(rows, baseline, names), losses(rows, baseline, names)
    advice = remarks.changed_line(remarks.perhaps_changed(table, unmatched, column))
    messages += [advice] if advice else []
    if (several or fail_on) and fail_on != "inconclusive":
        messages += remarks.unmatched_lines(unmatched)
    failing = (lost["lost"] | (fail_on == "inconclusive")) & bool(fail_on)
    messages += remarks.loss_lines(lost[~failing], "Warning")
    failures = remarks.failures(table, fail_on, unmatched, lost[failing], advice, margin) if fail_on else []
    hidden = [name for name in comparison.EXTRA_COLUMNS if name != "health" or (table[name] == "").all()]
    hidden += [name for name in table if str(name).startswith("untrimmed_")]
    return Answer(table.drop(columns=hidden), messages + failures, bool(failures))


def _unnamed_baseline(rows: pd.DataFrame, sources: Sequence[str]) -> str:
    if len(sources) > 1:
        return f"source={rows['source'].cat.categories[0]}"
    has_guests = "platform" in rows and rows["platform"].nunique() > 1
    lacks_native = has_guests and not find_baseline(rows, "platform", "native", missing_ok=True).any()
    if lacks_native and (other := obstacles.other_baseline(rows)):
        command = shlex.join(["sbcvirt", "compare", *sources, "--baseline", other])
        raise SbcvirtError(
            f"There are no results for the bare board (native). Choose another baseline: {command}"
        )
    return obstacles.default_baseline(rows)
