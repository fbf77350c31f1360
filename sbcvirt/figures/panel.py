"""Draw one panel of a figure: its bars, lines or boxes, with their intervals, runs and gaps."""

import math
from typing import Any

import matplotlib
import pandas as pd
import seaborn as sns
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from sbcvirt.figures.axes import GAP_ROW, XAxis
from sbcvirt.figures.caption import TAINT_SIGN
from sbcvirt.figures.marks import Key, Mark, Place
from sbcvirt.figures.series import each_once
from sbcvirt.figures.style import ALERT, Look, ink, small_points

GROUP_WIDTH = 0.8  # of the distance between ticks
MOST_LARGE_MARKERS = 12  # on one line
GAP_SIGN = "\N{MULTIPLICATION SIGN}"
SIGN_ROOM = 0.25  # inches between the signs of gaps, where there are too many to show each

Spots = dict[Place, float]


def lanes_of(marks: list[Mark], series: list[Key], axis: XAxis) -> tuple[Spots, float]:
    """Each mark's position, and the width for one mark. Series are side by side, unless they are lines."""
    shared = len({(mark.place.x, mark.place.series) for mark in marks}) > len({m.place.x for m in marks})
    series = [key for key in series if any(mark.place.series == key for mark in marks)]
    count = len(series) if shared and axis.kind != "line" else 1
    width = 0 if axis.kind == "line" else GROUP_WIDTH / count
    shifts = {key: (number % count - (count - 1) / 2) * width for number, key in enumerate(series)}
    return {mark.place: axis.at(mark.place.x, shifts[mark.place.series]) for mark in marks}, width


def draw_panel(
    ax: Axes, marks: list[Mark], looks: dict[Key, Look], axis: XAxis, spots: Spots, width: float, kind: str
) -> None:
    """The `kind` "point" is a mean with its interval."""
    lacking = [key for key in looks if any(mark.place.series == key and not mark.n for mark in marks)]
    for key, look in looks.items():
        own = sorted((mark for mark in marks if mark.place.series == key), key=lambda m: spots[m.place])
        if drawn := [mark for mark in own if mark.n]:
            _KINDS[kind](ax, own if kind == "line" else drawn, look, spots, width)
            if kind != "box":
                _intervals(ax, drawn, look, spots, kind)
                _runs(ax, drawn, look, spots, width, kind)
            _taints(ax, drawn, look, spots, kind)
        signed = -math.inf
        for mark in own:
            if not mark.n and (not axis.dense or axis.inches(mark.place.x) - signed > SIGN_ROOM):
                signed, row = axis.inches(mark.place.x), lacking.index(key) if kind == "line" else None
                _gap(ax, spots[mark.place], look, row, 72 * axis.slot * width)
    if not marks:
        ax.text(0.5, 0.5, "No results", color=ink(0.75), ha="center", va="center", transform=ax.transAxes)
    axis.apply(ax)
    ax.set_ylabel("")


def draw_reference(ax: Axes, name: str, value: float) -> None:
    bottom, top = ax.get_ylim()
    if bottom < value < top:
        ax.axhline(value, gid="reference", label=name, color=ink(0.75), **_REFERENCE)


def reference_handle(name: str) -> Artist:
    return Line2D([], [], label=name, color=ink(0.75), **_REFERENCE)


def legend_handles(looks: dict[Key, Look], marks: list[Mark], kind: str) -> list[Artist]:
    """One for each series, and then those for gaps and for dropped runs."""
    handles: list[Artist] = [
        Patch(label=look.name, **_bar_style(look))
        if kind in ("bar", "box")
        else Line2D([], [], label=look.name, **_line_style(look, joined=kind == "line"))
        for look in each_once(looks).values()
    ]
    if kind == "line" and not all(mark.n for mark in marks):
        handles.append(Line2D([], [], label="no data", marker="x", color=ink(0.75), linestyle=""))
    if kind != "box" and not all(kept for mark in marks for _, kept in mark.runs):
        handles.append(Line2D([], [], label="dropped run", **_DROPPED))
    return handles


def _bars(ax: Axes, marks: list[Mark], look: Look, spots: Spots, width: float) -> None:
    for bar in ax.bar([spots[m.place] for m in marks], [m.mean for m in marks], width, **_bar_style(look)):
        bar.set(gid="bar", label=look.name, in_layout=False)


def _line(ax: Axes, marks: list[Mark], look: Look, spots: Spots, width: float) -> None:
    means, along = pd.Series([mark.mean for mark in marks]), [spots[mark.place] for mark in marks]
    before = len(ax.lines)
    # Each stretch between gaps is a unit of its own, since seaborn would join across them.
    stretches = means.isna().cumsum()
    sns.lineplot(x=along, y=means, units=stretches, estimator=None, legend=False, ax=ax, **_line_style(look))
    for line in ax.lines[before:]:
        line.set(gid="line", label=look.name, clip_on=False, zorder=4, in_layout=False)
        if len(marks) > 2 * MOST_LARGE_MARKERS:
            line.set_markevery(0.12)
        elif len(marks) > MOST_LARGE_MARKERS:
            line.set_markersize(0.75 * line.get_markersize())


def _boxes(ax: Axes, marks: list[Mark], look: Look, spots: Spots, width: float) -> None:
    stroke = {"color": ink(), "linewidth": 0.7}
    boxes = ax.boxplot(
        [[value for value, kept in mark.runs if kept] for mark in marks],
        positions=[spots[mark.place] for mark in marks],
        widths=0.85 * width,
        manage_ticks=False,
        patch_artist=True,
        boxprops=_bar_style(look) | {"hatch": ""},
        flierprops={"marker": ".", "markersize": 3, "markeredgecolor": ink()},
        medianprops=stroke | {"linewidth": 1.2},
        whiskerprops=stroke,
        capprops=stroke,
    )
    for box in boxes["boxes"]:
        box.set(gid="box", label=look.name)


def _means(ax: Axes, marks: list[Mark], look: Look, spots: Spots, width: float) -> None:
    for mark in marks:
        ends = [spots[mark.place] + side * 0.4 * width for side in (-1, 1)]
        ax.plot(ends, [mark.mean] * 2, color=ink(), linewidth=1, gid="mean", label=look.name, zorder=6)


def _points(ax: Axes, marks: list[Mark], look: Look, spots: Spots, width: float) -> None:
    solid: dict[str, Any] = _line_style(look, joined=False) | {"markerfacecolor": look.colour}
    if len(marks) > 2 * MOST_LARGE_MARKERS:
        solid |= {"markersize": 1.5}
    along, means = [spots[mark.place] for mark in marks], [mark.mean for mark in marks]
    ax.plot(along, means, gid="point", label=look.name, zorder=4, **solid)


def _intervals(ax: Axes, marks: list[Mark], look: Look, spots: Spots, kind: str) -> None:
    if not (repeated := [mark for mark in marks if mark.has_interval]):
        return
    along, means = [spots[m.place] for m in repeated], [m.mean for m in repeated]
    if kind == "line" and len(marks) > 2 * MOST_LARGE_MARKERS:
        lows, highs = [m.low for m in repeated], [m.high for m in repeated]
        band = ax.fill_between(along, lows, highs, color=look.colour, alpha=0.2, linewidth=0)
        band.set(gid="band", label=look.name)
        return
    reach = [[m.mean - m.low for m in repeated], [m.high - m.mean for m in repeated]]
    colour = look.colour if kind in ("line", "point") else ink()
    thin: dict[str, Any] = {"elinewidth": 0.7, "capthick": 0.7, "capsize": 1.8, "ecolor": colour}
    ax.errorbar(along, means, reach, fmt="none", zorder=3, label=look.name, **thin)


def _taints(ax: Axes, marks: list[Mark], look: Look, spots: Spots, kind: str) -> None:
    # On a line of many points, one sign at its end marks them all.
    whole_line = kind == "line" and len(marks) > MOST_LARGE_MARKERS and all(mark.tainted for mark in marks)
    for mark in marks[-1:] if whole_line else marks:
        if mark.tainted:
            top = max([mark.high if mark.has_interval else mark.mean, *(value for value, _ in mark.runs)])
            sign = ax.annotate(TAINT_SIGN, (spots[mark.place], top), (0, 3), textcoords="offset points")
            sign.set(gid="taint", label=look.name, ha="center", va="bottom", color=ALERT, size=small_points())


def _runs(ax: Axes, marks: list[Mark], look: Look, spots: Spots, width: float, kind: str) -> None:
    """Each mark's runs, from left to right across its lane."""
    dots = {
        "bar": {
            "marker": "o",
            "markersize": 3,
            "color": "white",
            "markeredgecolor": "black",
            "markeredgewidth": 0.6,
        },
        "strip": {"marker": look.marker, "markersize": 3.2, "color": look.colour, "alpha": 0.8},
    }.get(kind, {"marker": ".", "markersize": 2.5, "color": look.colour, "alpha": 0.6})
    for name, kept, how in (("kept", True, dots | {"linestyle": ""}), ("dropped", False, _DROPPED)):
        if points := [
            (spots[mark.place] + 0.7 * width * ((number + 0.5) / len(mark.runs) - 0.5), value)
            for mark in marks
            for number, (value, was_kept) in enumerate(mark.runs)
            if was_kept == kept
        ]:
            ax.plot(*zip(*points, strict=True), gid=name, label=look.name, zorder=5, **how)


def _gap(ax: Axes, spot: float, look: Look, row: int | None, points: float) -> None:
    """Mark a gap in its empty lane, which is `points` wide, or in its line's `row` above the data."""
    size = small_points() if row is not None else min(small_points(), max(points, 4.5))
    if row is None:
        sign = ax.annotate("no data", (spot, 0.02), xycoords=("data", "axes fraction"))
        sign.set(rotation=90, va="bottom", color=ink(0.75), style="italic")
    else:
        sign = ax.annotate(GAP_SIGN, (spot, 0.99 - row * GAP_ROW), xycoords=("data", "axes fraction"))
        sign.set(va="top", color=look.colour, weight="bold")
    sign.set(gid="gap", label=look.name, size=size, ha="center", in_layout=False)


def _bar_style(look: Look) -> dict[str, Any]:
    return {"facecolor": look.colour, "hatch": look.hatch, "edgecolor": ink(), "linewidth": 0.5}


def _line_style(look: Look, joined: bool = True) -> dict[str, Any]:
    """Hollow markers, since systems that perform alike lie on top of each other."""
    size = matplotlib.rcParams["lines.markersize"]
    marker = {
        "marker": look.marker,
        "markersize": size,
        "markeredgecolor": look.colour,
        "markeredgewidth": 0.9,
    }
    return {
        "color": look.colour,
        "linestyle": look.dashes if joined else "",
        "markerfacecolor": "none",
        **marker,
    }


_KINDS = {"bar": _bars, "line": _line, "box": _boxes, "strip": _means, "point": _points}
_DROPPED: dict[str, Any] = {"linestyle": "", "marker": "x", "markersize": 4, "color": ALERT}
_REFERENCE: dict[str, Any] = {"linewidth": 0.8, "linestyle": (0, (4, 3))}
