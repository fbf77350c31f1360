"""Forest plots side by side: a panel for each system, and a row for each test."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from matplotlib.axes import Axes

from sbcvirt.figures import style
from sbcvirt.figures.forest import Row, add_mark, fit_axis, percent_axis
from sbcvirt.figures.page import MARGIN, Page, new_page, text_width, wrap
from sbcvirt.figures.style import FAINT, INK, SMALL_POINTS, TEXT_POINTS

_LINE, _GAP, _VALUE, _AXIS = 0.21, 0.14, 0.55, 0.3  # inches
_LEAST_WIDTH, _LEAST_PANEL, _LONGEST_NAME = 6.4, 1.85, 2.0
_LINEAR_UP_TO = 40  # percent. If an overhead is larger, the axis is compressed away from zero.


def draw_grid(
    rows: Sequence[Row],
    facts: Mapping[str, Mapping[str, str]],
    title: str,
    footnote: list[str],
    margin: float,
) -> Page:
    """A row's `heading` names its panel. `facts` are lines of text below, each with its cells by heading."""
    headings = list(dict.fromkeys(row.heading for row in rows))
    names = {row.name: wrap(row.name, _LONGEST_NAME) for row in sorted(rows, key=lambda row: row.place)}
    with style.theme():
        left = MARGIN + _GAP + max(map(text_width, [*names.values(), *facts]))
        panel = max(_LEAST_PANEL, (_LEAST_WIDTH - left) / len(headings))
        titles = [wrap(heading, 0.85 * (panel - _GAP)) for heading in headings]
        line = _LINE * max(1 + 0.6 * name.count("\n") for name in names.values())
        above, below = _LINE * max(text.count("\n") + 1 for text in titles), _AXIS + _LINE * len(facts)
        page = new_page(left + panel * len(headings), above + line * len(names) + below, title, [], footnote)
        bottom = cast(Any, page.get_layout_engine()).get()["rect"][1] * page.get_figheight()
        page.set_layout_engine("none")
        top = bottom + below + line * len(names)
        heights = {name: top - line * (place + 0.5) for place, name in enumerate(names)}
        heights |= {name: bottom + _LINE * (len(facts) - place - 0.5) for place, name in enumerate(facts)}

        def write(x: float, y: float, text: str, **look: Any) -> None:
            page.text(x, y, text, transform=page.dpi_scale_trans, **{"va": "center", **look})

        for name, y in heights.items():
            write(MARGIN, y, names.get(name, name), gid="side")
        for place, heading in enumerate(headings):
            x, end = left + panel * place, left + panel * (place + 1) - _GAP
            ax = _add_panel(page, (x, bottom + below, end - _VALUE - x, line * len(names)), rows, margin)
            ax.set_ylim(len(names) - 0.5, -0.5)
            for number in range(len(names)):
                ax.axhline(number, color="#e4e4e4", linewidth=0.5, zorder=0.5)
            write(x, top + 0.04, titles[place], weight="bold", va="bottom", gid="heading")
            for row in (row for row in rows if row.heading == heading):
                add_mark(ax, row, list(names).index(row.name), TEXT_POINTS)
                look = {"color": FAINT} if row.faint else {"color": INK, "weight": "bold"}
                write(end, heights[row.name], row.verdict, ha="right", gid="verdict", **look)
            for name, cells in facts.items():
                write(end, heights[name], cells.get(heading, ""), ha="right", gid="fact")
    return page


def _add_panel(page: Page, box: tuple[float, ...], rows: Sequence[Row], margin: float) -> Axes:
    (width, height), (x, y, across, up) = page.get_size_inches(), box
    ax = page.add_axes((x / width, y / height, across / width, up / height), yticks=[])
    percent_axis(ax, across * 0.8)
    fit_axis(ax, rows, margin, _LINEAR_UP_TO, (-50, 0, 20, 100, 1000))
    ax.tick_params(labelsize=SMALL_POINTS)
    ax.axvspan(-margin, margin, color="#ececec", linewidth=0, zorder=0)
    ax.axvline(0, color=FAINT, linewidth=0.7)
    return ax
