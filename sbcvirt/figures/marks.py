"""What a figure shows. A mark is one bar, point or box, with its place, statistics and gaps."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import Any, NamedTuple

import pandas as pd

from sbcvirt.analysis import spoiling, trimming
from sbcvirt.analysis.grouping import natural_ranks
from sbcvirt.analysis.options import guest_options
from sbcvirt.analysis.summary import COLUMNS, summarize
from sbcvirt.columns import better_by_unit
from sbcvirt.figures.style import PLATFORMS
from sbcvirt.support.errors import SbcvirtError, unknown_name
from sbcvirt.units import conversion

Key = tuple[Any, ...]
MOST_RUNS_AS_DOTS = 3  # with so few runs, an interval is mostly noise
Units = str | Mapping[str, str] | None  # one target unit for all values, or one for each of their units


class Place(NamedTuple):
    panel: Key
    series: Key
    x: Any


@dataclass
class Mark:
    place: Place
    n: int = 0  # 0: a gap
    trimmed: int = 0
    mean: float = float("nan")
    low: float = float("nan")
    high: float = float("nan")
    unit: str = ""
    scale: float = 1  # from the rows' unit to that one
    better: str = ""
    tainted: bool = False
    gaps: dict[str, str] = field(default_factory=dict)  # why runs are missing, each with its code
    runs: list[tuple[float, bool]] = field(default_factory=list)  # each value, and if it was kept

    @property
    def has_interval(self) -> bool:
        return self.n > MOST_RUNS_AS_DOTS and not math.isnan(self.low)


def find_marks(
    rows: pd.DataFrame,
    x: str,
    panels: list[str],
    series: list[str],
    unit: Units,
    trim: trimming.Trim,
    errorbar: str | None,
    runs: bool,
) -> list[Mark]:
    """One mark for each place with values or gaps. Without `runs`, only small groups keep their runs."""
    if len(rows) and "value" not in rows:
        raise unknown_name("column", "value", rows.columns)
    names = list(dict.fromkeys([*panels, *series, x]))
    read = [*names, "platform", "value", "unit", "better", "gap", "gap_code", "health_code"]
    records = records_of(spoiling.with_codes(rows).reindex(columns=list(dict.fromkeys(read))))
    measured = [record for record in records if record["value"] is not None]
    for name in names:
        # Where nothing was measured, a factor that comes from a tool's output has no column.
        if measured and name not in rows:
            raise unknown_name("column", name, rows.columns)

    marks: dict[Place, Mark] = {}

    def mark_of(record: dict[str, Any]) -> Mark:
        place = Place(tuple(record[n] for n in panels), tuple(record[n] for n in series), record[x])
        if place not in marks:
            own = record["unit"] or ""
            marks[place] = Mark(place, unit=own, better=record["better"] or better_by_unit(own) or "")
        return marks[place]

    owners = [mark_of(record) for record in measured]
    numbers = {place: number for number, place in enumerate(marks)}
    values = rows[[record["value"] is not None for record in records]] if records else rows
    values = values.assign(_mark=[numbers[mark.place] for mark in owners])
    summary, numbered = summarize(values, trim=trim), list(marks.values())
    if measured:
        _fill(numbered, summary, unit, errorbar)
    if dotted := [number for number, mark in enumerate(numbered) if runs or 1 < mark.n <= MOST_RUNS_AS_DOTS]:
        each = trimming.trim(values[values["_mark"].isin(dotted)], trim)
        for number, value, kept in each[["_mark", "value", "kept"]].itertuples(False):
            if kept or runs:
                numbered[number].runs.append((numbered[number].scale * value, kept))
    for mark, record in zip(owners, measured, strict=True):
        mark.tainted |= bool(spoiling.causes_of(record["health_code"]))
    for record in _gaps(records, names, guest_options(rows)):
        first_sentence = re.split(r"(?<=[.!?])\s+|\n", str(record["gap"]).strip())[0]
        mark_of(record).gaps[first_sentence] = record["gap_code"]
    for mark in marks.values():
        mark.unit = shown_unit(mark.unit, unit)
    return list(marks.values())


def records_of(table: pd.DataFrame) -> list[dict[str, Any]]:
    """The rows as dicts, with None for each empty cell, as in a mark's place."""
    cells = table.astype(object)
    return list(cells.where(cells.notna() & (cells != ""), None).to_dict("records"))


def without_absent(marks: list[Mark]) -> tuple[list[Mark], list[Mark]]:
    """Split the marks into those to draw, and the gaps of any series, x level or panel with no values."""

    def parts(mark: Mark) -> set[tuple[Any, Any]]:
        return {("series", mark.place.series), ("x", mark.place.x), *enumerate(mark.place.panel)}

    present = {part for mark in marks if mark.n for part in parts(mark)}
    return [m for m in marks if parts(m) <= present], [m for m in marks if not parts(m) <= present]


def ordered(rows: pd.DataFrame, name: str, levels: list[Any]) -> list[Any]:
    """Distinct levels in the order of their categories, or else naturally, known platforms first."""
    levels = list(dict.fromkeys(levels))
    if name in rows and isinstance(rows[name].dtype, pd.CategoricalDtype):
        return [level for level in [None, *rows[name].cat.categories] if level in levels]
    ranks = natural_ranks(pd.Series(levels, dtype=object))
    first = [platform for platform in PLATFORMS if name == "platform" and platform in levels]
    return list(dict.fromkeys([*first, *(levels[place] for place in ranks.argsort())]))


def _fill(marks: list[Mark], summary: pd.DataFrame, unit: Units, errorbar: str | None) -> None:
    if (pooled := summary["_mark"].duplicated()).any():
        results = summary[summary["_mark"] == summary["_mark"][pooled].min()]
        varying = [c for c in results if c not in COLUMNS and results[c].nunique(dropna=False) > 1]
        levels = ", ".join(map(str, results[varying[0]].unique()[:6]))
        raise SbcvirtError(
            f"One bar or point would mix results that differ in {' and '.join(map(repr, varying))} "
            f"({levels}). Select the rows of one value, or give that column as x, panels or series."
        )
    reach = {"ci": summary["ci_high"] - summary["mean"], "sd": summary["sd"], None: math.nan}[errorbar]
    results = summary[["_mark", "n", "trimmed", "mean"]].assign(
        low=summary["mean"] - reach, high=summary["mean"] + reach
    )
    for number, n, trimmed, *estimates in results.itertuples(index=False):
        mark = marks[number]
        mark.n, mark.trimmed, mark.scale = n, trimmed, conversion(mark.unit, shown_unit(mark.unit, unit))
        mark.mean, mark.low, mark.high = (mark.scale * estimate for estimate in estimates)


def shown_unit(own: str, unit: Units) -> str:
    return unit.get(own, own) if isinstance(unit, Mapping) else unit or own


def _gaps(records: list[dict[str, Any]], names: list[str], options: list[str]) -> list[dict[str, Any]]:
    """The gap rows. A gap with no value for a factor is repeated for each value, except for guest options."""
    levels: dict[Key, dict[Any, None]] = defaultdict(dict)
    meant = set()  # where results have no value for a factor either, "no value" is one of its levels

    def scope(record: dict[str, Any], name: str) -> Key:
        return (name, record["platform"] if name == "network" else None)

    for record, name in product(records, names):
        if record[name] is not None:
            levels[scope(record, name)][record[name]] = None
        elif record["value"] is not None:
            meant.add((name, record["platform"]))

    def choices(record: dict[str, Any], name: str) -> list[Any]:
        known = record[name] is not None or name in options or (name, record["platform"]) in meant
        return [record[name]] if known else list(levels[scope(record, name)]) or [None]

    return [
        record | dict(zip(names, chosen, strict=True))
        for record in records
        if record["value"] is None and record["gap"]
        for chosen in product(*(choices(record, name) for name in names))
    ]
