"""Draw comparisons one to a line: the overhead, its interval and the verdict."""

from typing import Any, cast

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import blended_transform_factory

from sbcvirt.analysis.comparison import EMULATED
from sbcvirt.analysis.display import describe
from sbcvirt.analysis.grouping import number
from sbcvirt.analysis.summary import summarize
from sbcvirt.columns import SYSTEM
from sbcvirt.figures import style
from sbcvirt.figures.footnote import TAINT_SIGN, footnote
from sbcvirt.figures.marks import Mark, Place
from sbcvirt.figures.page import MARGIN, new_page, stamp, text_width, wrap
from sbcvirt.figures.style import FAINT, INK, SMALL_POINTS

WIDTH, LINE = 8.0, 0.165  # inches
MOST_LINES = 60  # on a page
# What tells the lines under one heading apart. The other columns name the heading's quantity.
_SIDES = (*SYSTEM, "source", "study", "board")
_UNSAID = ("experiment", "unit", "model", "origin")


def draw_comparisons(
    comparisons: pd.DataFrame, rows: pd.DataFrame, *, title: str, margin: float, trim: str
) -> list[Figure]:
    """The pages for the result of `compare` on `rows`, which have a `source`."""
    if comparisons.empty:
        return []
    lines = _lines(comparisons, rows["source"].dtype)
    # A benchmark that never ran would fill pages with its empty metrics.
    compared = lines.groupby("heading")["ratio"].transform("count") > 0
    lines, left_out = lines[compared], lines.loc[~compared, "heading"].nunique()
    if lines.empty:
        return []
    note = f" Quantities with nothing to compare are only in the table ({left_out})." * bool(left_out)
    pages = -(-(len(lines) + lines["heading"].nunique()) // MOST_LINES)
    return [
        _page(lines.iloc[part], rows, title + f" ({place} of {pages})" * (pages > 1), margin, trim, note)
        for place, part in enumerate(_breaks(lines["heading"], pages), 1)
    ]


def _lines(comparisons: pd.DataFrame, sources: pd.CategoricalDtype) -> pd.DataFrame:
    labels = comparisons.iloc[:, : comparisons.columns.get_loc("baseline_mean")]
    sides = [name for name in _SIDES if name in labels]
    quantity = labels.drop(columns=[*sides, *_UNSAID], errors="ignore")
    sides = [
        name for name in sides if name in ("source", "platform") or labels[name].nunique(dropna=False) > 1
    ]
    lines = comparisons.assign(heading=describe(quantity), side=describe(labels[sides]))
    if "experiment" in labels:  # said only where nothing else tells two lines apart
        twice = lines.duplicated(["heading", "side"], keep=False)
        lines["side"] += (", " + labels["experiment"].astype(str)).where(twice, "").fillna("")
    system = number(lines, [name for name in SYSTEM if name in lines])
    return lines.iloc[
        np.lexsort([lines["source"].astype(sources).cat.codes, system, number(lines, ["heading"])])
    ]


def _breaks(headings: pd.Series, pages: int) -> list[Any]:
    """The lines of each page, in even shares. A heading keeps its lines together unless they are many."""
    starts = np.flatnonzero(headings != headings.shift())
    even = np.arange(1, pages) * len(headings) // pages
    nearest = starts[np.abs(starts - even[:, None]).argmin(axis=1)]
    return np.split(np.arange(len(headings)), np.where(np.abs(nearest - even) <= 8, nearest, even))


def _page(lines: pd.DataFrame, rows: pd.DataFrame, title: str, margin: float, trim: str, note: str) -> Figure:
    for name in lines.filter(["benchmark", "metric"]):
        rows = rows[rows[name].isin(lines[name])]
    headed = (lines["heading"] != lines["heading"].shift()).to_numpy()
    places = np.arange(len(lines)) + np.cumsum(headed)
    records = lines.to_dict("records")
    with style.theme():
        sides = [_fitted(side, 3) for side in lines["side"]]
        verdicts = [_fitted(_in_words(line), 2.6) for line in records]
        left, right = (
            max(text_width(text, SMALL_POINTS) for text in set(texts)) for texts in (sides, verdicts)
        )
        page = new_page(
            WIDTH, LINE * (places[-1] + 1) + 0.6, title, [], _small_print(rows, margin, trim, note)
        )
        ax, ends = _axes(page, MARGIN + left + 0.25, MARGIN + right + 0.12), _ends(lines, margin)
        ax.set(xlim=ends, ylim=(places[-1] + 0.7, -0.7), xlabel="Overhead: extra time for the same work (%)")
        ax.axvspan(-margin, margin, color="#eeeeee", zorder=0, gid="margin")
        ax.axvline(0, color=INK, linewidth=0.6)
        for place, first, line, side, verdict in zip(places, headed, records, sides, verdicts, strict=True):
            if first:
                heading = _write(ax, _fitted(line["heading"], WIDTH - 1.5), MARGIN, place - 1)
                heading.set(weight="bold", gid="heading")
            _write(ax, side, MARGIN + 0.12, place).set(gid="side")
            colour = FAINT if line["verdict"] == "inconclusive" else INK
            _write(ax, verdict, WIDTH - MARGIN - right, place).set(gid="verdict", color=colour)
            if pd.notna(line["overhead_percent"]):
                _mark(ax, place, line, ends)
        if (emulated := lines["note"].str.contains(EMULATED)).any():
            stamp(page, "EMULATED" if emulated[lines["ratio"].notna()].all() else "PARTLY EMULATED")
    return page


def _small_print(rows: pd.DataFrame, margin: float, trim: str, note: str) -> list[str]:
    counts = summarize(rows, trim=trim)[["n", "trimmed"]].to_numpy()
    marks = [Mark(Place((), (), None), int(n), int(trimmed)) for n, trimmed in counts]
    note = (
        f"The band is the margin of ±{margin:g}%. An arrow marks an interval that goes on. Verdicts allow "
        f"for the number of comparisons, so an inconclusive interval may exclude zero.{note}"
    )
    return [text.removeprefix(f"{TAINT_SIGN} ") for text in footnote(rows, marks, {}, trim, note)]


def _axes(page: Figure, left: float, right: float) -> Axes:
    """Placed outright in the room that the page leaves: fitting a hundred labels takes seconds."""
    _, bottom, _, height = cast(Any, page.get_layout_engine()).get()["rect"]
    page.set_layout_engine("none")
    scale = 0.5 / page.get_figheight()
    ax = page.add_axes((left / WIDTH, bottom + scale, 1 - (left + right) / WIDTH, height - 1.2 * scale))
    ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    ax.set_yticks([])
    ax.spines["left"].set_visible(False)
    return ax


def _ends(lines: pd.DataFrame, margin: float) -> tuple[float, float]:
    """Every point, and the intervals as far as they would not flatten the rest."""
    points = [-margin, margin, -1, 1, *lines["overhead_percent"].dropna()]
    span = max(points) - min(points)
    low = max(min(*points, *lines["overhead_low"].dropna()), min(points) - span / 2)
    high = min(max(*points, *lines["overhead_high"].dropna()), max(points) + span / 2)
    return low - 0.03 * span, high + 0.03 * span


def _in_words(line: dict[str, Any]) -> str:
    if pd.notna(line["overhead_percent"]):
        verdict = ", ".join(filter(None, (line["verdict"], line["health"])))
        return f"{line['overhead_percent']:+.1f}%, {line['note'] or verdict}"
    return str(line["note"] or f"changed by {line['change_percent']:+.1f}%; neither way is better")


def _mark(ax: Axes, place: int, line: dict[str, Any], ends: tuple[float, float]) -> None:
    low, high = line["overhead_low"], line["overhead_high"]
    look = style.platform_look(str(line.get("platform")), None, [])
    dot: dict[str, Any] = {"color": look.colour, "markeredgecolor": INK, "markeredgewidth": 0.4}
    ax.plot([low, high], [place] * 2, color=INK, linewidth=0.7, gid="interval")
    ax.plot(line["overhead_percent"], place, marker=look.marker, markersize=4.5, gid="overhead", **dot)
    for beyond, end, arrow in ((low < ends[0], ends[0], "<"), (high > ends[1], ends[1], ">")):
        if beyond:
            ax.plot(end, place, marker=arrow, markersize=3, color=INK, clip_on=False)


def _write(ax: Axes, text: str, inches: float, place: int) -> Text:
    across = blended_transform_factory(ax.figure.transFigure, ax.transData)
    return ax.text(inches / WIDTH, place, text, size=SMALL_POINTS, va="center", transform=across)


def _fitted(text: str, room: float) -> str:
    if len(text) * SMALL_POINTS / 72 < room:  # measuring is slow
        return text
    first, more, _ = wrap(text, room, SMALL_POINTS).partition("\n")
    return first + "…" * bool(more)
