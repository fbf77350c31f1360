"""Draw one panel of a figure: its bars or lines, intervals, runs and gaps."""

import math
from typing import Any

import pandas as pd
import seaborn as sns
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from sbcvirt.figures.axes import GAP_ROW, XAxis
from sbcvirt.figures.footnote import TAINT_SIGN
from sbcvirt.figures.marks import Key, Mark, Place
from sbcvirt.figures.style import ALERT, FAINT, INK, SMALL_POINTS, Look

BARS_WIDTH = 0.8  # of the distance between ticks
LINES_WIDTH = 0.3
MOST_LARGE_MARKERS = 20  # on one line
GAP_SIGN = "\N{MULTIPLICATION SIGN}"
SIGN_ROOM = 0.25  # inches between the signs of gaps, where there are too many to show each
RUN_STYLES: dict[str, dict[str, Any]] = {
    "kept": {"linestyle": "", "marker": ".", "markersize": 2.5, "color": INK},
    "dropped": {"linestyle": "", "marker": "x", "markersize": 4.5, "color": ALERT},
}

Spots = dict[Place, float]


def draw_panel(
    ax: Axes, marks: list[Mark], looks: dict[Key, Look], axis: XAxis, keys: dict[str, str], dodge: bool
) -> None:
    lanes = {key: number if dodge else 0 for number, key in enumerate(looks)}
    count = max(lanes.values(), default=0) + 1
    width = (BARS_WIDTH if axis.kind == "bar" else 0 if axis.dense else LINES_WIDTH) / count
    lacking = [key for key in looks if any(mark.place.series == key and not mark.n for mark in marks)]
    spots = {m.place: axis.at(m.place.x, (lanes[m.place.series] - (count - 1) / 2) * width) for m in marks}
    if axis.kind == "bar" and (drawn := [mark for mark in marks if mark.n]):
        _bars(ax, drawn, looks, axis, lanes, spots)
    for key, look in looks.items():
        own = sorted((mark for mark in marks if mark.place.series == key), key=lambda m: spots[m.place])
        if drawn := [mark for mark in own if mark.n]:
            if axis.kind == "line":
                _line(ax, own, look, spots)
            _intervals(ax, drawn, look, spots)
            _runs(ax, drawn, look, spots, width)
        signed = -math.inf
        for mark in own:
            if not mark.n and (not axis.dense or axis.inches(mark.place.x) - signed > SIGN_ROOM):
                signed, row = axis.inches(mark.place.x), lacking.index(key) if axis.kind == "line" else None
                _gap(ax, mark, spots[mark.place], look, keys, row, 72 * axis.slot * width)
    if not marks:
        ax.text(0.5, 0.5, "No results", color=FAINT, ha="center", va="center", transform=ax.transAxes)
    axis.apply(ax)
    ax.set_ylabel("")


def mark_not_run(ax: Axes, marks: list[Mark], axis: XAxis) -> None:
    """Emulated and real boards run different systems, and a bare tick would read as zero."""
    tried = [mark.place.x for mark in marks]
    for level in (level for level in axis.levels if level not in tried):
        sign = ax.annotate("not run", (axis.at(level, 0), 0.02), xycoords=("data", "axes fraction"))
        sign.set(gid="not run", rotation=90, ha="center", va="bottom", color=FAINT, size=SMALL_POINTS)
        sign.set(style="italic", in_layout=False)


def draw_reference(ax: Axes, name: str, value: float) -> None:
    bottom, top = ax.get_ylim()
    if bottom < value < top:
        ax.axhline(value, color=FAINT, linewidth=0.8, linestyle=(0, (4, 3)), gid="reference", label=name)
        text = ax.annotate(name, (0.99, value), (0, 2), ("axes fraction", "data"), "offset points")
        text.set(gid="reference", ha="right", color=FAINT, size=SMALL_POINTS, in_layout=False)


def legend_handle(look: Look, kind: str) -> Artist:
    if kind == "bar":
        return Patch(label=look.name, **_bar_style(look))
    return Line2D([], [], label=look.name, **_line_style(look))


def _bars(
    ax: Axes, marks: list[Mark], looks: dict[Key, Look], axis: XAxis, lanes: dict[Key, int], spots: Spots
) -> None:
    order = sorted(set(lanes.values()))
    sns.barplot(
        x=[axis.levels.index(mark.place.x) for mark in marks],
        y=[mark.mean for mark in marks],
        hue=[lanes[mark.place.series] for mark in marks],
        order=range(len(axis.levels)),
        hue_order=order,
        palette=[INK] * len(order),
        width=BARS_WIDTH,
        dodge=True,
        errorbar=None,
        legend=False,
        ax=ax,
    )
    for bar in ax.patches:
        middle = bar.get_patch_transform().transform((0.5, 0))[0]
        look = looks[min(spots, key=lambda place: abs(spots[place] - middle)).series]
        bar.set(gid="bar", label=look.name, in_layout=False, **_bar_style(look))


def _line(ax: Axes, marks: list[Mark], look: Look, spots: Spots) -> None:
    means, along = pd.Series([mark.mean for mark in marks]), [spots[mark.place] for mark in marks]
    before = len(ax.lines)
    # Each stretch between gaps is a unit of its own, since seaborn would join across them.
    stretches = means.isna().cumsum()
    sns.lineplot(x=along, y=means, units=stretches, estimator=None, legend=False, ax=ax, **_line_style(look))
    for line in ax.lines[before:]:
        line.set(gid="line", label=look.name, clip_on=False, zorder=4, in_layout=False)
        if len(marks) > MOST_LARGE_MARKERS:
            line.set(markersize=2.5, markeredgewidth=0.2)


def _intervals(ax: Axes, marks: list[Mark], look: Look, spots: Spots) -> None:
    if repeated := [mark for mark in marks if mark.n > 1]:
        reach = [[m.mean - m.low for m in repeated], [m.high - m.mean for m in repeated]]
        thin: dict[str, Any] = {"elinewidth": 0.7, "capthick": 0.7, "capsize": 1.8, "ecolor": INK}
        if len(marks) > MOST_LARGE_MARKERS:
            thin = {"elinewidth": 0.6, "ecolor": look.colour, "alpha": 0.6}
        along, means = [spots[m.place] for m in repeated], [m.mean for m in repeated]
        ax.errorbar(along, means, reach, fmt="none", zorder=3, label=look.name, **thin)
    # On a line of many points, one sign at its end stands for all.
    whole_line = len(marks) > MOST_LARGE_MARKERS and all(mark.tainted for mark in marks)
    for mark in marks[-1:] if whole_line else marks:
        if mark.tainted:
            top = spots[mark.place], mark.high if mark.n > 1 else mark.mean
            sign = ax.annotate(TAINT_SIGN, top, (0, 3), textcoords="offset points", color=ALERT)
            sign.set(gid="taint", label=look.name, ha="center", va="bottom", weight="bold")


def _runs(ax: Axes, marks: list[Mark], look: Look, spots: Spots, width: float) -> None:
    """Each mark's runs, from left to right across its lane."""
    for name, kept in (("kept", True), ("dropped", False)):
        if points := [
            (spots[mark.place] + 0.8 * width * ((number + 0.5) / len(mark.runs) - 0.5), value)
            for mark in marks
            for number, (value, was_kept) in enumerate(mark.runs)
            if was_kept == kept
        ]:
            ax.plot(*zip(*points, strict=True), gid=name, label=look.name, zorder=5, **RUN_STYLES[name])


def _gap(
    ax: Axes, mark: Mark, spot: float, look: Look, keys: dict[str, str], row: int | None, points: float
) -> None:
    """Mark a gap in its bar's empty slot, which is `points` wide, or in its line's `row` above the data."""
    key = ",".join(keys[cause] for cause in mark.gaps)
    size = SMALL_POINTS if row is not None else min(SMALL_POINTS, max(points, 4.5))
    if row is None:
        sign = ax.annotate(f"no data ({key})", (spot, 0.02), xycoords=("data", "axes fraction"))
        sign.set(rotation=90, va="bottom", color=FAINT, style="italic")
    else:
        sign = ax.annotate(GAP_SIGN + key, (spot, 0.99 - row * GAP_ROW), xycoords=("data", "axes fraction"))
        sign.set(va="top", color=look.colour, weight="bold")
    sign.set(gid="gap", label=look.name, size=size, ha="center", in_layout=False)


def _bar_style(look: Look) -> dict[str, Any]:
    return {"facecolor": look.colour, "hatch": look.hatch, "edgecolor": INK, "linewidth": 0.5}


def _line_style(look: Look) -> dict[str, Any]:
    marker = {"marker": look.marker, "markersize": 4.5, "markeredgecolor": INK, "markeredgewidth": 0.4}
    return {"color": look.colour, "linestyle": look.dashes, "linewidth": 1.4, **marker}
