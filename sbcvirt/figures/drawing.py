"""Draw measurements as bars or lines, with their intervals, gaps and provenance."""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from sbcvirt.columns import GUEST_OPTIONS
from sbcvirt.figures import style
from sbcvirt.figures.axes import XAxis, fit_values
from sbcvirt.figures.footnote import distinct, footnote, gap_keys
from sbcvirt.figures.marks import Key, Mark, Units, find_marks, ordered
from sbcvirt.figures.page import new_page, stamp, stamp_panel, wrap
from sbcvirt.figures.panel import RUN_STYLES, draw_panel, draw_reference, legend_handle, mark_not_run
from sbcvirt.figures.style import FAINT, Look
from sbcvirt.support.errors import SbcvirtError, unknown_name

MOST_BARS = 24  # in a panel that shares its row


def draw(
    rows: pd.DataFrame,
    *,
    x: str,
    title: str,
    label: str,
    kind: str = "bar",
    panels: str | Sequence[str] | None = None,
    series: str | None = None,
    unit: Units = None,
    trim: str = "none",
    share_y: bool | str = False,
    x_label: str | None = None,
    note: str | None = None,
    log_y: bool = False,
    runs: bool = False,
    reference: tuple[str, float] | None = None,
) -> Figure:
    """Draw the means of `rows` against the column `x`, as a `kind` of "bar" or "line".

    `panels` is a column, or two for a grid's rows and columns. `series` is a column; by default it is the
    platform with its network and the guest's options. `label` names the quantity, and `unit` converts it:
    "ms", or {"B": "MiB"} where panels differ. `note` joins the footnote. Levels are in natural order,
    unless their column is categorical. `runs` shows each run on its bar, kept or dropped by `trim`.
    `reference` is a name and a value in the rows' own unit, for a line across the panels that reach it.
    """
    if kind not in ("bar", "line"):
        raise unknown_name("kind of figure", kind, ("bar", "line"))
    if (log_y and kind == "bar") or (runs and kind == "line"):
        raise SbcvirtError('log_y goes with kind="line", and runs with kind="bar".')
    facets = [panels] if isinstance(panels, str) else list(panels or [])
    if len(facets) > 2:
        raise SbcvirtError("panels takes one column, or two for the grid's rows and columns.")
    by = [series] if series else ["platform", *(n for n in _guest_columns(rows) if n not in (x, *facets))]
    marks = find_marks(rows, x, facets, by, unit, trim, runs)
    looks = _looks(rows, by, [mark.place.series for mark in marks])
    if runs:
        looks = {key: style.pale(look) for key, look in looks.items()}
    grid, across = _grid(rows, facets, marks)
    levels = ordered(rows, x, [mark.place.x for mark in marks])
    dodge = len({(mark.place.x, mark.place.series) for mark in marks}) > len(levels)
    if kind == "bar" and dodge and len(facets) == 1 and len(levels) * len(looks) > MOST_BARS:
        across = 1
    down = math.ceil(len(grid) / across)
    in_panel = [[mark for mark in marks if mark.place.panel == panel] for panel in grid]
    quantities = [_quantity(label, own) for own in in_panel]
    scaled_with = [_sharing(marks, facets, share_y, panel) for panel in grid] if share_y else in_panel
    for together in scaled_with:
        _quantity(label, together)

    width = max(5.2 if across == 1 and len(levels) * len(looks) <= 9 else 7.2, 2.0 * across)
    height = 2.8 if down == 1 else 2.15
    room = (width - 0.4) / across - 0.5
    with style.theme():
        axis = XAxis(levels, [_text(x, level) for level in levels], kind, room)
        # Where measured panels stand beside emulated ones, only the latter are stamped.
        origins = [{mark.emulated for mark in own if mark.n} for own in in_panel]
        apart = {False} in origins and {True, False} not in origins
        titles = ["\n".join(wrap(part, room) for part in _named(facets, panel)) for panel in grid]
        height += 0.14 * max(text.count("\n") for text in titles) + axis.depth
        legend = [legend_handle(look, kind) for look in looks.values()]
        if kind == "line" and not all(mark.n for mark in marks):
            legend.append(
                Line2D([], [], label="no data", marker="x", markersize=5, color=FAINT, linestyle="")
            )
        if runs:
            legend += [Line2D([], [], label=f"{name} run", **look) for name, look in RUN_STYLES.items()]
        small_print = footnote(rows, marks, {key: look.name for key, look in looks.items()}, trim, note)
        page = new_page(width, height * down, title, legend, small_print)
        for number, (panel, own) in enumerate(zip(grid, in_panel, strict=True)):
            ax = page.add_subplot(down, across, number + 1, label=", ".join(map(_text, facets, panel)))
            draw_panel(ax, own, looks, axis, gap_keys(marks), dodge)
            fit_values(ax, scaled_with[number], kind, log_y)
            if reference and (scales := [mark.scale for mark in own if mark.n]):
                draw_reference(ax, reference[0], reference[1] * scales[0])
            ax.set_title(titles[number], y=1)  # or each rendering would look for its place anew
            if apart and own and kind == "bar":
                mark_not_run(ax, own, axis)
            if apart and origins[number] == {True}:
                stamp_panel(ax, room, "EMULATED")
            first = number - number % across
            if number == first or len(set(filter(None, quantities[first : first + across]))) > 1:
                quantity = quantities[number] or next(filter(None, quantities[first:]), label)
                ax.set_ylabel("\n".join(wrap(line, height - 0.55) for line in quantity.split("\n")))
            ax.set_xlabel("")
            if number + across >= len(grid):
                ax.set_xlabel(wrap(_heading(x) if x_label is None else x_label, room))
        if not apart and "emulated" in (stated := distinct(rows, "origin")):
            stamp(page, "EMULATED" if len(stated) == 1 else "PARTLY EMULATED")
        # Laid out once, or each save would nudge the panels.
        if engine := page.get_layout_engine():
            engine.execute(page)
        page.set_layout_engine(None)
    return page


def _sharing(marks: list[Mark], facets: list[str], share_y: bool | str, panel: Key) -> list[Mark]:
    """The marks that set a panel's scale: all, or those that agree with it in the column `share_y`."""
    if not isinstance(share_y, str):
        return marks
    if share_y not in facets:
        raise unknown_name("column of panels", share_y, facets)
    side = facets.index(share_y)
    return [mark for mark in marks if mark.place.panel[side] == panel[side]]


def _quantity(label: str, marks: list[Mark]) -> str:
    """The value axis's label, or nothing for an empty panel."""
    marks = [mark for mark in marks if mark.n] or marks[:1]
    units, ways = sorted({mark.unit for mark in marks}), {mark.better for mark in marks}
    if len(units) > 1:
        raise SbcvirtError(
            f"One axis cannot show {' and '.join(units)}. Give each 'unit' a panel of its own."
        )
    if not marks:
        return ""
    better = f"\n{ways.pop()} is better" if ways in ({"higher"}, {"lower"}) else ""
    return (f"{label} ({units[0]})" if label and units[0] else label or units[0]) + better


def _grid(rows: pd.DataFrame, facets: list[str], marks: list[Mark]) -> tuple[list[Key], int]:
    """The panels in reading order, and how many stand side by side."""
    sides = [
        ordered(rows, name, [m.place.panel[n] for m in marks]) or [None] for n, name in enumerate(facets)
    ]
    grid = list(product(*sides))
    if len(sides) == 2 and min(map(len, sides)) > 1:
        return grid, len(sides[1])
    return grid, 2 if len(grid) == 4 else min(len(grid), 3)


def _looks(rows: pd.DataFrame, by: list[str], keys: list[Key]) -> dict[Key, Look]:
    sides = [ordered(rows, name, [key[n] for key in keys]) for n, name in enumerate(by)]
    keys = [key for key in product(*sides) if key in keys]
    if by[0] != "platform":
        names = ["".join(_named(by, key)) or "none" for key in keys]
        return dict(zip(keys, style.other_looks(names), strict=True))
    given = {key: {n: level for n, level in zip(by, key, strict=True) if level is not None} for key in keys}
    networks = list(dict.fromkeys(str(own["network"]) for own in given.values() if "network" in own))
    looks: dict[Key, Look] = {}
    plain: list[Look] = []
    for key, options in given.items():
        platform, network = options.pop("platform", None), options.pop("network", None)
        look = style.platform_look(str(platform), None if network is None else str(network), networks)
        looks[key] = style.with_options(look, options, plain.count(look))
        plain.append(look)
    return looks


def _guest_columns(rows: pd.DataFrame) -> list[str]:
    """The columns that tell the guests of one platform apart."""

    def varies(name: str) -> bool:
        return "platform" in rows and bool((rows.groupby("platform")[name].nunique(dropna=False) > 1).any())

    names = [name for name in ("network", *GUEST_OPTIONS) if name in rows]
    return [name for name in names if name in ("network", "inside") or varies(name)]


def _named(names: list[str], levels: Key) -> list[str]:
    """Levels as text, each after its column's name unless it speaks for itself."""
    return [
        ("" if name in ("board", "platform", "model", "quantity") else f"{_heading(name)}: ")
        + _text(name, level)
        for name, level in zip(names, levels, strict=True)
        if level is not None
    ]


def _heading(name: str) -> str:
    return name[:1].upper() + name[1:].replace("_", " ")


def _text(name: str, level: Any) -> str:
    if name == "platform" and level is not None:
        return style.platform_name(str(level))
    if isinstance(level, float):
        return f"{level:.12g}"
    return "\N{EN DASH}" if level is None else str(level)
