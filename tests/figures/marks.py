"""Read a figure back from its bars, lines and error bars, as a reader would."""

import math
import re

import numpy as np
import pandas as pd
from matplotlib.container import ErrorbarContainer
from matplotlib.ticker import FixedLocator

COLUMNS = ["panel", "series", "x", "y", "low", "high", "gap", "tainted"]
CHANGE = "change: "


def marks(figure):
    """One row per mark. `panel` is the panel's values joined by ", "; `gap` is "no data" or ""."""
    return _read([ax for ax in figure.axes if not ax.get_label().startswith(CHANGE)])


def changes(figure):
    """The same for the panels of change, in percent."""
    return _read([ax for ax in figure.axes if ax.get_label().startswith(CHANGE)])


def printed(figure):
    """The paper's values that are marked in the panels of change."""
    lines = [y for ax in figure.axes for line in tagged(ax.lines, "printed") for y in line.get_ydata()]
    bands = [band for ax in figure.axes for band in tagged(ax.patches, "printed")]
    return sorted({*lines, *(y for band in bands for y in (band.get_y(), band.get_y() + band.get_height()))})


def dots(ax, which="kept"):
    """The runs that are drawn, by series."""
    return {line.get_label(): list(line.get_ydata()) for line in tagged(ax.lines, which)}


def footnote(figure):
    return "".join(text.get_text() for text in tagged(figure.texts, "footnote"))


def stamp(figure):
    return "".join(text.get_text() for text in tagged(figure.texts, "stamp"))


def unwrapped(text):
    return text.replace("-\n", "-").replace("\n", " ")


def tagged(artists, *gids):
    return [artist for artist in artists if artist.get_gid() in gids]


def _read(axes):
    found = []
    for ax in axes:
        points = [(bar, bar.get_center()[0], bar.get_height()) for bar in tagged(ax.patches, "bar")]
        points += [(line, x, y) for line in tagged(ax.lines, "line", "point") for x, y in line.get_xydata()]
        points += [(line, *line.get_xydata().mean(axis=0)) for line in tagged(ax.lines, "mean")]
        points += [(sign, sign.xy[0], np.nan) for sign in tagged(ax.texts, "gap")]
        ends = [
            (bars.get_label(), np.concatenate(bars.lines[2][0].get_segments()))
            for bars in ax.containers
            if isinstance(bars, ErrorbarContainer)
        ]
        ends += [(band.get_label(), band.get_paths()[0].vertices) for band in tagged(ax.collections, "band")]
        for artist, x, y in points:
            own = (point for name, every in ends if name == artist.get_label() for point in every)
            reach = [end for at, end in own if math.isclose(at, x, abs_tol=1e-9)] or [np.nan]
            tainted = any(np.isclose(sign.xy[0], x) for sign in tagged(ax.texts, "taint"))
            where = (ax.get_label().removeprefix(CHANGE), artist.get_label(), _tick(ax, x))
            found.append((*where, y, min(reach), max(reach), "no data" if np.isnan(y) else "", tainted))
    return pd.DataFrame(found, columns=COLUMNS)


def _tick(ax, x):
    if not isinstance(ax.xaxis.get_major_locator(), FixedLocator):
        return x
    ticks = ax.get_xticks()
    text = unwrapped(ax.xaxis.get_major_formatter().format_ticks(ticks)[np.abs(ticks - x).argmin()])
    return int(text) if re.fullmatch(r"0|[1-9]\d*", text) else text
