"""The forest plot: one overhead with its interval on each row, grouped under headings."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, cast

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullLocator
from matplotlib.transforms import blended_transform_factory

from sbcvirt.figures import style
from sbcvirt.figures.page import MARGIN, Page, new_page, text_width
from sbcvirt.figures.style import FAINT, INK, SMALL_POINTS, TEXT_POINTS

_AXIS, _GAP = 0.5, 0.12  # inches: below the rows, and between columns
_ROW_SPACING = 1.7  # times the font size
_LINEAR_UP_TO = 100  # percent
_TICKS = (-50, -10, 0, 10, 100, 1000, 10000)


@dataclass(frozen=True)
class Row:
    heading: str
    name: str  # on the left
    platform: str  # chooses the marker and its colour
    overhead: float  # in percent; NaN gets no mark
    low: float
    high: float
    verdict: str  # on the right
    ticks: Sequence[float] = ()  # the single results in an average
    faint: bool = False  # draw the verdict in grey
    hollow: bool = False  # draw the marker unfilled
    place: int = 0  # the number of its line, if there are several panels side by side


def draw_forest(
    rows: Sequence[Row], title: str, footnote: list[str], label: str, margin: float, compact: bool = False
) -> Page:
    """A grey band reaches `margin` either side of zero. A `compact` page is wider, with smaller type."""
    page, ax, middles = _sheet(rows, title, footnote, label, compact)
    with style.theme():
        fit_axis(ax, rows, margin, _LINEAR_UP_TO, _TICKS)
        ax.axvspan(-margin, margin, color="#ececec", linewidth=0, zorder=0)
        ax.axvline(0, color=FAINT, linewidth=0.7)
        for row, middle in zip(rows, middles, strict=True):
            if not math.isnan(row.overhead):
                add_mark(ax, row, middle, SMALL_POINTS if compact else TEXT_POINTS)
    return page


def draw_bars(rows: Sequence[Row], title: str, footnote: list[str], label: str, compact: bool) -> Page:
    """The same layout with a bar on each row. Its length is the row's `overhead`, from -100 to 100."""
    page, ax, middles = _sheet(rows, title, footnote, label, compact)
    lengths = [row.overhead for row in rows]
    with style.theme():
        colours = [style.platform_look(row.platform, None, []).colour for row in rows]
        ax.barh(middles, lengths, 0.72, color=colours, edgecolor=INK, linewidth=0.4, gid="bar")
        ax.hlines(middles, [row.low for row in rows], [row.high for row in rows], INK, linewidth=0.9)
        ax.set_xlim(1.1 * min(0, *lengths), 110)
        ax.xaxis.set_major_formatter("{x:g}%")
    return page


def _sheet(
    rows: Sequence[Row], title: str, footnote: list[str], label: str, compact: bool
) -> tuple[Page, Axes, list[float]]:
    """A page with the rows' text, its empty axes, and each row's height on them."""
    width, points = (8.0, SMALL_POINTS) if compact else (6.4, TEXT_POINTS)
    sections = [(heading, list(own)) for heading, own in groupby(rows, key=lambda row: row.heading)]
    depth = len(sections) + sum(map(_height, rows))
    with style.theme():
        verdicts_at = width - MARGIN - _GAP - max(text_width(row.verdict, points) for row in rows)
        names_end = MARGIN + _GAP + max(text_width(row.name, points) for row in rows)
        # A longer heading reaches over the axes.
        headings = min(max(1.15 * text_width(heading, points) for heading, _ in sections), width / 3)
        names_end = max(names_end, MARGIN + headings)
        page = new_page(width, depth * _ROW_SPACING * points / 72 + _AXIS, title, [], footnote)
        ax = _add_axes(page, names_end + _GAP, verdicts_at - _GAP)
        ax.set(ylim=(depth + 0.2, 0), xlabel=label)
        inches_across = blended_transform_factory(page.dpi_scale_trans, ax.transData)
        text: dict[str, Any] = {"fontsize": points, "va": "center", "transform": inches_across}
        top, middles = 0.0, []
        for heading, own in sections:
            ax.text(MARGIN, top + 0.5, heading, text, weight="bold", gid="heading")
            top += 1
            for row in own:
                middle, colour = top + _height(row) / 2, FAINT if row.faint else INK
                ax.text(MARGIN + _GAP, middle, row.name, text, gid="side")
                ax.text(verdicts_at, middle, row.verdict, text, color=colour, gid="verdict")
                middles.append(middle)
                top += _height(row)
    return page, ax, middles


def _height(row: Row) -> float:
    return 1 + 0.7 * row.name.count("\n")


def _add_axes(page: Page, left: float, right: float) -> Axes:
    """Place the axes by hand, because automatic layout of a hundred labels takes seconds."""
    _, bottom, _, height = cast(Any, page.get_layout_engine()).get()["rect"]
    page.set_layout_engine("none")
    width, axis = page.get_figwidth(), _AXIS / page.get_figheight()
    ax = page.add_axes((left / width, bottom + axis, (right - left) / width, height - axis), yticks=[])
    percent_axis(ax, right - left)
    return ax


def percent_axis(ax: Axes, inches: float) -> None:
    ax.xaxis.set_major_locator(MaxNLocator(min(6, round(2 * inches)), steps=[1, 2, 2.5, 5, 10]))
    ax.xaxis.set_major_formatter(lambda x, _: f"{x:+.9g}%".replace("-", "\N{MINUS SIGN}") if x else "0")
    ax.spines["left"].set_visible(False)


def fit_axis(
    ax: Axes, rows: Sequence[Row], margin: float, linear_up_to: float, ticks: Sequence[float]
) -> None:
    """If it must reach beyond `linear_up_to` percent, it is compressed away from zero, and has `ticks`."""
    low, high = _ends_of(rows, margin)
    if max(-low, high) > linear_up_to:
        formatter = ax.xaxis.get_major_formatter()
        ax.set_xscale("asinh", linear_width=2 * max(margin, 5))
        lowest = min(-2 * max(margin, 5), *(row.overhead for row in rows))
        low, high = max(low, 1.5 * lowest), 1.15 * high
        ax.set_xticks([tick for tick in ticks if low <= tick <= high])
        ax.xaxis.set(major_formatter=formatter, minor_locator=NullLocator())
    ax.set_xlim(low, high)


def _ends_of(rows: Sequence[Row], margin: float) -> tuple[float, float]:
    """The axis limits. They include every point, but cut off very wide intervals."""
    points = [x for row in rows for x in (row.overhead, *row.ticks) if not math.isnan(x)]
    points += [-margin, margin, -1, 1]
    reached = points + [x for row in rows for x in (row.low, row.high) if not math.isnan(x)]
    reach = max((max(points) - min(points)) / 2, 25)  # in percent, beyond the outermost points
    low, high = max(min(reached), min(points) - reach), min(max(reached), max(points) + reach)
    room = 0.04 * (high - low)
    return low - room, high + room


def add_mark(ax: Axes, row: Row, place: float, points: float) -> None:
    look = style.platform_look(row.platform, None, [])
    if len(row.ticks) > 1:
        ax.plot(row.ticks, [place] * len(row.ticks), "|", color=look.colour, alpha=0.55, markersize=points)
    ax.plot([row.low, row.high], [place, place], color=INK, linewidth=0.9, gid="interval")
    face = "white" if row.hollow else look.colour
    ax.plot(row.overhead, place, look.marker, mfc=face, mec=INK, mew=0.5, ms=0.68 * points, gid="overhead")
    left, right = ax.get_xlim()
    if row.low < left:
        ax.plot(left, place, "<", markersize=3, color=INK, clip_on=False)
    if row.high > right:
        ax.plot(right, place, ">", markersize=3, color=INK, clip_on=False)
