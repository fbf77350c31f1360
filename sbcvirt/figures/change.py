"""The panel of change against a baseline, with the value that the paper prints."""

import math
from dataclasses import replace
from typing import Any

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from sbcvirt.figures.axes import XAxis
from sbcvirt.figures.marks import Key, Mark, Place, records_of
from sbcvirt.figures.panel import GROUP_WIDTH, draw_panel, lanes_of
from sbcvirt.figures.style import Look, ink
from sbcvirt.support.errors import SbcvirtError

_PRINTED = "printed in the paper"
_STAR: dict[str, Any] = {"linestyle": "", "marker": "*", "markersize": 8, "markeredgewidth": 0.6}
_LEAST_REACH = 5  # percent on each side of zero; on a shorter axis, noise would look like a difference


def change_marks(
    marks: list[Mark], changes: pd.DataFrame, x: str, panels: list[str], series: list[str]
) -> list[Mark]:
    """A mark of change for each of `marks` that has a row in `changes`, the table that `compare` returns."""
    if lacking := {"ratio", "ratio_low", "ratio_high"} - set(changes):
        raise SbcvirtError(
            f"`change` takes True or the result of `compare`. This table has no column {min(lacking)}."
        )
    by_place, found = {mark.place: mark for mark in marks if mark.n}, {}
    for row in records_of(changes.dropna(subset="ratio")):
        place = Place(tuple(map(row.get, panels)), tuple(map(row.get, series)), row.get(x))
        if place in found:
            raise SbcvirtError(
                "`change` has several rows for one bar or point. Compare only the rows that are drawn."
            )
        if place in by_place:
            mean, low, high = (
                100 * ((row[name] or math.nan) - 1) for name in ("ratio", "ratio_low", "ratio_high")
            )
            found[place] = replace(by_place[place], mean=mean, low=low, high=high, runs=[], tainted=False)
    return list(found.values())


def printed_values(
    paper: pd.DataFrame | None, mark: Mark, x: str, panels: list[str], series: list[str]
) -> list[dict[str, Any]]:
    """The paper's rows for a mark. An empty cell in a row matches every level of that column."""
    if paper is None:
        return []
    if "change_percent" not in paper:
        raise SbcvirtError("`paper` needs the column change_percent, and change_percent_to for a range.")
    place = dict(
        zip([*panels, *series, x], [*mark.place.panel, *mark.place.series, mark.place.x], strict=True)
    )
    return [
        {"low": row["change_percent"], "high": row.get("change_percent_to") or row["change_percent"]}
        | {"across": row.get(x) is None}
        for row in records_of(paper.dropna(subset="change_percent"))
        if all(
            row.get(name) in (None, level) or str(row[name]) == str(level) for name, level in place.items()
        )
    ]


def draw_changes(
    ax: Axes,
    marks: list[Mark],
    printed: dict[Place, list[dict[str, Any]]],
    looks: dict[Key, Look],
    axis: XAxis,
    scale: list[Mark],
) -> None:
    """The value axis covers all marks in `scale`."""
    spots, width = lanes_of(marks, list(looks), axis)
    draw_panel(ax, marks, looks, axis, spots, width, "point")
    ax.axhline(0, color=ink(0.75), linewidth=0.7, zorder=2)
    for low, high in {(v["low"], v["high"]) for m in marks for v in printed[m.place] if v["across"]}:
        if low == high:
            ax.axhline(low, color=ink(), linewidth=0.9, linestyle=":", gid="printed", zorder=2)
        else:
            ax.axhspan(low, high, color=ink(0.12), linewidth=0, gid="printed", zorder=1)
    for mark in marks:
        for value in (value for value in printed[mark.place] if not value["across"]):
            beside = spots[mark.place] + 0.25 * min(width, GROUP_WIDTH / 2)
            ends = sorted({value["low"], value["high"]})
            look: dict[str, Any] = {"color": ink(), "markerfacecolor": looks[mark.place.series].colour}
            ax.plot([beside] * len(ends), ends, gid="printed", zorder=5, **look, **_STAR)
    values = [mark.mean for mark in scale] + [
        v[end] for m in scale for v in printed[m.place] for end in ("low", "high")
    ]
    low, high = min([-_LEAST_REACH, *values]), max([_LEAST_REACH, *values])
    # A wide interval is cut off at the panel's edge, so that the other marks stay readable.
    ends = [end for mark in scale if mark.has_interval for end in (mark.low, mark.high)]
    low, high = max(min([low, *ends]), 2 * low - high), min(max([high, *ends]), 2 * high - low)
    ax.set_ylim(low - 0.1 * (high - low), high + 0.1 * (high - low))
    ax.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
    ax.yaxis.set_major_formatter(lambda y, _: f"{y:+.9g}".replace("-", "\N{MINUS SIGN}") if y else "0")


def printed_handles(printed: dict[Place, list[dict[str, Any]]]) -> list[Artist]:
    kinds = {(v["across"], v["across"] and v["low"] != v["high"]) for own in printed.values() for v in own}
    handles: dict[tuple[bool, bool], Artist] = {
        (False, False): Line2D([], [], label=_PRINTED, color=ink(), markerfacecolor="none", **_STAR),
        (True, False): Line2D([], [], label=_PRINTED, color=ink(), linewidth=0.9, linestyle=":"),
        (True, True): Patch(label=f"range {_PRINTED}", color=ink(0.12), linewidth=0),
    }
    return [handle for kind, handle in handles.items() if kind in kinds]
