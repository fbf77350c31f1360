"""Draw measurements as a figure: choose its panels and its size, and fill it."""

import inspect
import math
from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sbcvirt.analysis.comparison import compare
from sbcvirt.analysis.trimming import Trim
from sbcvirt.figures import caption, style
from sbcvirt.figures.axes import NEAR, XAxis, fit_values
from sbcvirt.figures.change import change_marks, draw_changes, printed_handles, printed_values
from sbcvirt.figures.marks import Key, Mark, Units, find_marks, ordered, without_absent
from sbcvirt.figures.page import MARGIN, Page, add_legend, new_page, stamp, wrap
from sbcvirt.figures.panel import draw_panel, draw_reference, lanes_of, legend_handles, reference_handle
from sbcvirt.figures.series import (
    Palette,
    each_once,
    heading,
    looks_of,
    named,
    recoloured,
    system_columns,
    text,
    with_unit,
)
from sbcvirt.support.errors import SbcvirtError, unknown_name

KINDS = ("bar", "line", "box", "strip")
MOST_BARS = 24  # in a panel that shares its row
CHANGE_SHARE = 0.55  # the height of a panel of change, as a share of the panel above it
Size = float | tuple[float, float] | None  # in inches


class Drawing(NamedTuple):
    figure: Figure
    caption: str
    has_values: bool


def draw(
    rows: pd.DataFrame,
    *,
    x: str,
    title: str | None,
    label: str,
    kind: str = "bar",
    panels: str | Sequence[str] | None = None,
    series: str | None = None,
    unit: Units = None,
    trim: Trim = "none",
    share_y: bool | str = False,
    x_label: str | None = None,
    note: str | None = None,
    log_y: bool = False,
    runs: bool = False,
    reference: tuple[str, float] | None = None,
    errorbar: str | None = "ci",
    change: bool | pd.DataFrame = False,
    paper: pd.DataFrame | None = None,
    size: Size = None,
    palette: Palette = None,
    footnote: bool = True,
    ax: Axes | Sequence[Axes] | None = None,
) -> Drawing:
    """`Study.figure` explains the keywords. Levels are in natural order, or in their categories'."""
    facets = [panels] if isinstance(panels, str) else list(panels or [])
    _check(kind, errorbar, log_y, facets)
    errorbar = None if kind == "box" else errorbar
    by = [series] if series else [n for n in system_columns(rows) if n == "platform" or n not in (x, *facets)]
    every = find_marks(rows, x, facets, by, unit, trim, errorbar, runs or kind in ("box", "strip"))
    marks, absent = without_absent(every)
    if change is True:
        change = compare(rows, trim=trim, missing_ok=True) if marks else False
    emulated = caption.distinct(rows[rows["value"].notna()], "origin") == ["emulated"] if marks else False
    changes = [] if change is False or emulated else change_marks(marks, change, x, facets, by)
    baseline = getattr(change, "attrs", {}).get("baseline")
    change_label = f"Change from\n{baseline} (%)" if baseline else "Change (%)"
    printed = {mark.place: printed_values(paper, mark, x, facets, by) for mark in changes}

    names = {key: look.name for key, look in looks_of(rows, by, [m.place.series for m in every]).items()}
    looks = recoloured(looks_of(rows, by, [mark.place.series for mark in marks]), palette)
    if runs and kind == "bar":
        looks = {key: style.pale(look) for key, look in looks.items()}
    levels = ordered(rows, x, [mark.place.x for mark in marks])
    words = caption.Caption(rows, marks, absent, names, trim, errorbar, kind, changes)
    full = words.text(note, lambda place: named([*facets, x], (*place.panel, place.x)))
    bars = 0 if kind == "line" else len({(mark.place.x, mark.place.series) for mark in marks})
    width, total = _size(size)
    grid, across = _grid(rows, facets, marks, bars, width)
    down = math.ceil(len(grid) / across)
    given = None if ax is None else _given_axes(ax, len(grid) * (2 if changes else 1))
    usual = 7.0 if across > 1 or bars > 9 else 3.8 if 0 < bars <= 3 else 4.6
    width = width or max(usual, 1.75 * across)

    with style.users_theme():
        scale = style.points() / style.TEXT_POINTS
        room = (
            given[0].bbox.width / given[0].figure.dpi
            if given
            else (width - 0.4 * scale) / across - 0.45 * scale
        )
        in_panel = [_sharing(marks, facets, False, panel) for panel in grid]
        x_axes = [_x_axis(x, levels, own, kind, room) for own in in_panel]
        title_points = style.points("axes.titlesize")
        # If there is only one board, the footnote names it and the panel titles do not.
        said = caption.distinct(rows, "board") if footnote and not given else []
        parts = [[part for part in named(facets, panel) if [part] != said] for panel in grid]
        titles = ["\n".join(wrap(part, room, title_points) for part in own) for own in parts]
        height = (1.0 if not marks else min(2.5, 0.62 * width) if down == 1 else 1.9) * math.sqrt(scale)
        legend = legend_handles(looks, marks, kind)
        if list(each_once(looks)) == [text(x, level) for level in levels]:
            legend = legend[len(levels) :]  # the tick labels already name the series
        legend += printed_handles(printed)
        if reference and any(reference[1] * mark.scale <= NEAR * mark.mean for mark in marks):
            legend.append(reference_handle(reference[0]))
        if given:
            page, axes = given[0].figure.figure, given
            if legend:
                add_legend(axes[0], legend, [str(handle.get_label()) for handle in legend])
            titles[0] = titles[0] or title or ""
        else:
            extra = 0.14 * scale * max(each.count("\n") for each in titles) + max(
                axis.depth for axis in x_axes
            )
            tall = down * (height * (1 + 0.7 * CHANGE_SHARE * bool(changes)) + extra)
            small_print = [words.footnote(width - 2 * MARGIN)] if footnote else []
            page = new_page(width, tall, title or "", legend, small_print, total)
            axes = _add_axes(page, len(grid), down, across, bool(changes))
            height = min(height, total / down - 0.6) if total else height

        quantities = [_quantity(label, own) for own in in_panel]
        for number, (panel, top, axis) in enumerate(zip(grid, axes, x_axes, strict=False)):
            own, scaled_with = in_panel[number], _sharing(marks, facets, share_y, panel)
            _quantity(label, scaled_with)
            top.set_label(", ".join(map(text, facets, panel)))
            draw_panel(top, own, looks, axis, *lanes_of(own, list(looks), axis), kind)
            line = next((reference[1] * mark.scale for mark in own if mark.n), None) if reference else None
            fit_values(top, scaled_with, kind, log_y, line)
            if reference and line is not None:
                draw_reference(top, reference[0], line)
            top.set_title(titles[number], y=1)  # a fixed y saves placing it in each rendering
            first = number - number % across
            if number == first or len(set(filter(None, quantities[first : first + across]))) > 1:
                quantity = quantities[number] or next(filter(None, quantities[first:]), label)
                size = style.points("axes.labelsize")
                top.set_ylabel(
                    "\n".join(wrap(part, max(height - 0.5, 1), size) for part in quantity.split("\n"))
                )
            bottom = top
            if changes:
                bottom = axes[len(grid) + number]
                own, scaled_with = (_sharing(changes, facets, share, panel) for share in (False, share_y))
                draw_changes(bottom, own, printed, looks, axis, scaled_with)
                bottom.set(label=f"change: {top.get_label()}", ylabel=change_label if number == first else "")
                top.tick_params(labelbottom=False)
            top.set_xlabel("")
            if number + across >= len(grid) and marks:
                bottom.set_xlabel(wrap(heading(x) if x_label is None else x_label, room))
        if isinstance(page, Page) and not given:
            if emulated:
                stamp(page, "EMULATED")
            page.fix_layout()
    return Drawing(page, full, bool(marks))


KEYWORDS = inspect.signature(draw).parameters.keys() - {"rows"}


def _check(kind: str, errorbar: str | None, log_y: bool, facets: list[str]) -> None:
    if kind not in KINDS:
        raise unknown_name("kind of figure", kind, KINDS)
    if errorbar not in ("ci", "sd", None):
        raise SbcvirtError(
            f'errorbar must be "ci" for the 95% confidence interval, "sd" or None, not {errorbar!r}.'
        )
    if log_y and kind == "bar":
        raise SbcvirtError('Bars begin at zero, so log_y needs another kind, such as kind="line".')
    if len(facets) > 2:
        raise SbcvirtError("panels takes one column, or two for the grid's rows and columns.")


def _size(size: Any) -> tuple[float, float]:
    """The width and the height. Each is 0 if sbcvirt should choose it."""
    sides = [] if size is None else list(size) if isinstance(size, tuple | list) else [size]
    if len(sides) > 2 or not all(isinstance(side, int | float) and 1.5 <= side <= 50 for side in sides):
        raise SbcvirtError(
            f"size is a width, or a width and a height, from 1.5 to 50 inches, not {size!r}. "
            "One column of a paper is 3.4 inches wide."
        )
    width, height, *_ = *sides, 0, 0
    return width, height


def _given_axes(ax: Any, count: int) -> list[Axes]:
    axes = list(np.ravel(np.array(ax, dtype=object)))
    if len(axes) != count or not all(isinstance(each, Axes) for each in axes):
        raise SbcvirtError(
            f"This figure has {count} panel(s), so `ax` must have {count} matplotlib Axes. "
            "The Axes for the panels of `change` come last."
        )
    return axes


def _x_axis(x: str, levels: list[Any], marks: list[Mark], kind: str, room: float) -> XAxis:
    """Line panels share all levels. Other panels have only their own, since an empty tick looks like zero."""
    own = [level for level in levels if kind == "line" or any(mark.place.x == level for mark in marks)]
    return XAxis(own, [text(x, level) for level in own], kind, room)


def _add_axes(page: Page, count: int, down: int, across: int, with_changes: bool) -> list[Axes]:
    """The panels in reading order, and then the panel of change below each."""
    shares = [1, CHANGE_SHARE] if with_changes else [1]
    cells = page.add_gridspec(down * len(shares), across, height_ratios=shares * down)
    return [
        page.add_subplot(cells[number // across * len(shares) + below, number % across])
        for below in range(len(shares))
        for number in range(count)
    ]


def _sharing(marks: list[Mark], facets: list[str], share_y: bool | str, panel: Key) -> list[Mark]:
    """The marks that set a panel's scale: its own, all, or those with its value in the column `share_y`."""
    if not isinstance(share_y, str):
        return marks if share_y else [mark for mark in marks if mark.place.panel == panel]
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
    return with_unit(label, units[0]) + better


def _grid(
    rows: pd.DataFrame, facets: list[str], marks: list[Mark], bars: int, width: float
) -> tuple[list[Key], int]:
    """The panels in reading order, and how many stand side by side."""
    sides = [
        ordered(rows, name, [m.place.panel[n] for m in marks]) or [None] for n, name in enumerate(facets)
    ]
    grid = list(product(*sides))
    if len(sides) == 2 and min(map(len, sides)) > 1:
        return grid, len(sides[1])
    across = 1 if bars > MOST_BARS else 2 if len(grid) == 4 else min(len(grid), 3)
    return grid, min(across, max(1, int(width // 1.65))) if width else across
