"""Draw one result on each line: the overhead with its interval and verdict, or the value itself."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from sbcvirt.analysis.display import describe, is_speed
from sbcvirt.analysis.grouping import number
from sbcvirt.analysis.notes import Note, has_code
from sbcvirt.analysis.options import guest_options, unnamed_networks, without_defaults
from sbcvirt.analysis.summary import summarize
from sbcvirt.analysis.trimming import Trim
from sbcvirt.columns import better_by_unit
from sbcvirt.figures.caption import TAINT_SIGN, Caption
from sbcvirt.figures.forest import Row, draw_bars, draw_forest
from sbcvirt.figures.marks import MOST_RUNS_AS_DOTS, Mark, Place
from sbcvirt.figures.page import Page, stamp, wrap
from sbcvirt.figures.style import NETWORKS, SMALL_POINTS, option_name, platform_name, theme

MOST_LINES = 60  # on a page
_FEW_LINES, _FEW_LETTERS = 24, 45  # above these, the font is made smaller
# With the system, these tell the lines under one heading apart. The other columns name its quantity.
_SIDES = ("source", "study", "board")
_MINUS = "\N{MINUS SIGN}"
_SMALL_TIMES = (("ns", 1e-9), ("µs", 1e-6), ("ms", 1e-3))
_UNIT_WORDS = {"1/s": "per second", "count": ""}
_OF_A_SIZE = {"slower": "worse", "faster": "better"}
_UNSAID = ("experiment", "unit", "model", "origin")


def draw_comparisons(
    lines: pd.DataFrame, rows: pd.DataFrame, *, title: str, margin: float, trim: Trim, note: str = ""
) -> list[Page]:
    """The pages for the `named_lines` of the result of `compare` on `rows`."""
    if lines.empty:
        return []
    # A benchmark that never ran would fill pages with its empty metrics.
    compared = lines.groupby("heading")["ratio"].transform("count") > 0
    lines, left_out = lines[compared], lines.loc[~compared, "heading"].nunique()
    if lines.empty:
        return []
    note += f" Quantities with nothing to compare are only in the table ({left_out})." if left_out else ""
    return [_page(own, rows, numbered, margin, trim, note) for own, numbered in _pages(lines, title)]


def draw_values(lines: pd.DataFrame, rows: pd.DataFrame, *, title: str, trim: Trim, note: str) -> list[Page]:
    """The pages for the `named_lines` of the result of `summarize`. Each heading has a scale of its own."""
    largest = lines["mean"].abs().groupby([lines["heading"], lines["unit"]], dropna=False).transform("max")
    scale = 100 / largest.replace(0, 1)
    ends = {name: scale * lines[name].where(lines["n"] > MOST_RUNS_AS_DOTS) for name in ("ci_low", "ci_high")}
    pages, ways = [], _directions(rows)
    for own, numbered in _pages(lines.assign(share=scale * lines["mean"], **ends), title):
        drawn = [
            Row(
                heading=_fitted(line["heading"] + ways[line["benchmark"], line["metric"]], 6.5),
                name=_fitted(line["side"], 3),
                platform=str(line.get("platform")),
                overhead=line["share"],
                low=line["ci_low"],
                high=line["ci_high"],
                verdict=_fitted(amounts([line["mean"]], line["unit"]), 2.6),
            )
            for line in own.to_dict("records")
        ]
        footnote, label = _small_print(own, rows, trim, note), "Share of the largest value under each heading"
        pages.append(page := draw_bars(drawn, numbered, footnote, label, _is_crowded(drawn)))
        page.set_label(numbered)
        if (emulated := own.reindex(columns=["origin"])["origin"].isin(["emulated"])).any():
            with theme():
                stamp(page, "EMULATED" if emulated.all() else "PARTLY EMULATED")
    return pages


def _directions(rows: pd.DataFrame) -> dict[tuple[str, str], str]:
    """For each benchmark and metric, the heading's note on whether higher or lower is better."""
    cells = rows.reindex(columns=["benchmark", "metric", "unit", "better"]).drop_duplicates().to_numpy()
    ways = {
        (b, m): better if isinstance(better, str) else better_by_unit(str(u)) for b, m, u, better in cells
    }
    return {test: f" ({way} is better)" if way in ("higher", "lower") else "" for test, way in ways.items()}


def amounts(values: list[float], unit: Any, digits: int = 4) -> str:
    """Such as `30 to 31.5 ms`."""
    unit, size = unit if isinstance(unit, str) else "", 1.0
    if unit == "s" and (largest := max(map(abs, values))):
        unit, size = next((each for each in _SMALL_TIMES if largest < 1e3 * each[1]), ("s", 1))
    numbers = " to ".join(f"{float(f'{value / size:.{digits}g}'):,.12g}" for value in values)
    return f"{numbers} {_UNIT_WORDS.get(unit, unit)}".strip()


def named_lines(comparisons: pd.DataFrame, rows: pd.DataFrame, first: str = "baseline_mean") -> pd.DataFrame:
    """The comparisons in figure order, with the columns `test_name`, `heading` and `side` added.

    `side` names the system. `first` is the first column of `comparisons` that is not a label.
    """
    if comparisons.empty:
        return comparisons
    labels = comparisons.iloc[:, : comparisons.columns.get_loc(first)]
    options = guest_options(rows)
    of_system = [name for name in ("platform", "network", *options) if name in labels]
    sides = [*of_system, *labels.filter(_SIDES)]
    quantity = labels.drop(columns=[*sides, *_UNSAID], errors="ignore")
    plain, unnamed = without_defaults(labels), unnamed_networks(rows)
    if {"platform", "network"} <= set(labels):
        plain["network"] = plain["network"].where(labels["platform"].isin(unnamed), labels["network"])
    sides = [name for name in sides if name == "platform" or plain[name].nunique(dropna=False) > 1]
    said = [_side(cells, options) for cells in plain[sides].to_dict("records")] if sides else ""
    tests = quantity.filter(["benchmark", "metric"])
    names = [_test_name(*cells) for cells in tests.astype(object).fillna("").astype(str).to_numpy()]
    levels = describe(quantity.drop(columns=tests.columns))
    headings = [", ".join(filter(None, parts)) for parts in zip(names, levels, strict=True)]
    lines = comparisons.assign(test_name=names, heading=headings, side=said)
    if "experiment" in labels:  # named only where nothing else tells two lines apart
        twice = lines.duplicated(["heading", "side"], keep=False)
        lines["side"] += (", " + labels["experiment"].astype(str)).where(twice, "").fillna("")
    platform, system = number(plain, of_system[:1]), number(plain, of_system)
    changes = without_defaults(labels[of_system]).notna().sum(axis=1)
    source = [lines["source"].astype(rows["source"].dtype).cat.codes] if _has_sources(rows) else []
    return lines.iloc[np.lexsort([*source, system, changes, platform, number(lines, ["heading"])])]


def _has_sources(rows: pd.DataFrame) -> bool:
    return "source" in rows and isinstance(rows["source"].dtype, pd.CategoricalDtype)


def _side(cells: dict[Any, Any], options: list[str]) -> str:
    def word(name: str, cell: Any) -> str:
        if name == "network" and cell in NETWORKS:
            return NETWORKS[cell][0]
        if name in options:
            return option_name(name, cell)
        return platform_name(str(cell)) if name == "platform" else str(cell)

    words = dict.fromkeys(word(name, cell) for name, cell in cells.items() if not pd.isna(cell))
    return " ".join(", ".join(words).split())


def _test_name(benchmark: str = "", metric: str = "") -> str:
    own = "" if metric == benchmark else metric.removeprefix(f"{benchmark}_").replace("_", " ")
    return " ".join(f"{benchmark} {own}".split())


def _pages(lines: pd.DataFrame, title: str) -> Iterator[tuple[pd.DataFrame, str]]:
    pages = math.ceil((len(lines) + lines["heading"].nunique()) / MOST_LINES)
    for place, part in enumerate(_breaks(lines["heading"], pages), 1):
        yield lines.iloc[part], f"{title} ({place} of {pages})" if pages > 1 else title


def _breaks(headings: pd.Series, pages: int) -> list[Any]:
    """Split the lines evenly into pages. The lines of one heading stay together unless they are many."""
    starts = np.flatnonzero(headings != headings.shift())
    even = np.arange(1, pages) * len(headings) // pages
    nearest = starts[np.abs(starts - even[:, None]).argmin(axis=1)]
    return np.split(np.arange(len(headings)), np.where(np.abs(nearest - even) <= 8, nearest, even))


def _page(lines: pd.DataFrame, rows: pd.DataFrame, title: str, margin: float, trim: Trim, note: str) -> Page:
    drawn = [_row(line) for line in lines.to_dict("records")]
    label = "Overhead: extra time for the same work"
    footnote = _small_print(lines, rows, trim, f" Grey band: within {margin:g}%.{note}")
    page = draw_forest(drawn, title, footnote, label, margin, _is_crowded(drawn))
    page.set_label(title)
    with theme():
        if (emulated := has_code(lines["note_code"], Note.EMULATED)).any():
            stamp(page, "EMULATED" if emulated[lines["ratio"].notna()].all() else "PARTLY EMULATED")
    return page


def _is_crowded(drawn: list[Row]) -> bool:
    return len(drawn) > _FEW_LINES or any(
        len(row.name) + len(row.verdict) > _FEW_LETTERS or len(row.heading) > 2 * _FEW_LETTERS
        for row in drawn
    )


def _row(line: dict[str, Any]) -> Row:
    return Row(
        heading=_fitted(line["heading"], 6.5),
        name=_fitted(line["side"], 3),
        platform=str(line.get("platform")),
        overhead=line["overhead_percent"],
        low=line["overhead_low"],
        high=line["overhead_high"],
        verdict=_fitted(_in_words(line), 2.6),
        faint=line["verdict"] not in ("slower", "faster"),
        hollow=line["verdict"] == "inconclusive",
    )


def _small_print(lines: pd.DataFrame, rows: pd.DataFrame, trim: Trim, note: str) -> list[str]:
    for name in lines.filter(["benchmark", "metric"]):
        rows = rows[rows[name].isin(lines[name])]
    counts = summarize(rows, trim=trim)[["n", "trimmed"]].to_numpy()
    marks = [Mark(Place((), (), None), int(n), int(trimmed)) for n, trimmed in counts]
    # Settings that differ are listed in the table of differences.
    said = Caption(rows.drop(columns="sizes", errors="ignore"), marks, trim=trim).text()
    return [f"{said}{note}".replace(f"{TAINT_SIGN} ", "")]


def _in_words(line: dict[str, Any]) -> str:
    note = str(line["note"] or "")
    if pd.notna(line["overhead_percent"]):
        word = line["verdict"] if is_speed(line) else _OF_A_SIZE.get(line["verdict"], line["verdict"])
        verdict = ", ".join(filter(None, (word, line["health"])))
        percent = f"{line['overhead_percent']:+z.{1 if abs(line['overhead_percent']) < 99.95 else 0}f}%"
        return f"{percent.replace('-', _MINUS)}, {note or verdict}"
    return note or f"changed by {line['change_percent']:+.1f}%; neither higher nor lower is better"


def _fitted(text: str, inches: float) -> str:
    if len(text) * SMALL_POINTS / 72 < inches:  # measuring is slow
        return text
    first, more, _ = wrap(text, inches, SMALL_POINTS).partition("\n")
    return f"{first}…" if more else first
