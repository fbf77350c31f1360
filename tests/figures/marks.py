"""Read a figure back from its bars, lines and error bars, as a reader would."""

import math
import re

import numpy as np
import pandas as pd
from matplotlib.container import ErrorbarContainer
from matplotlib.ticker import FixedLocator

COLUMNS = ["panel", "series", "x", "y", "low", "high", "gap", "tainted"]
GAP_LINE = r"\(([a-z]+)\) No data.*?\. (.*?)(?= \([a-z]+\) No data| Some runs are missing|$)"


def marks(figure):
    """One row per mark. `panel` is the panel's values joined by ", "; `gap` is the footnote's cause or ""."""
    causes = dict(re.findall(GAP_LINE, footnote(figure)))
    found = []
    for ax in figure.axes:
        points = [(bar, bar.get_center()[0], bar.get_height()) for bar in _tagged(ax.patches, "bar")]
        points += [(line, x, y) for line in _tagged(ax.lines, "line") for x, y in line.get_xydata()]
        points += [(sign, sign.xy[0], np.nan) for sign in _tagged(ax.texts, "gap")]
        intervals = [
            (bars.get_label(), ends)
            for bars in ax.containers
            if isinstance(bars, ErrorbarContainer)
            for ends in bars.lines[2][0].get_segments()
        ]
        for artist, x, y in points:
            own = (ends for name, ends in intervals if name == artist.get_label())
            low, high = next(
                (ends[:, 1] for ends in own if math.isclose(ends[0, 0], x, abs_tol=1e-9)), (np.nan, np.nan)
            )
            keys = re.findall(r"([a-z,]+)\)?$", artist.get_text())[0].split(",") if np.isnan(y) else []
            gap = " ".join(causes[key] for key in keys)
            tainted = any(np.isclose(sign.xy[0], x) for sign in _tagged(ax.texts, "taint"))
            found.append((ax.get_label(), artist.get_label(), _tick(ax, x), y, low, high, gap, tainted))
    return pd.DataFrame(found, columns=COLUMNS)


def footnote(figure):
    return unwrapped(_tagged(figure.texts, "footnote")[0].get_text())


def stamp(figure):
    return "".join(text.get_text() for text in _tagged(figure.texts, "stamp"))


def stamped_panels(figure):
    return [ax.get_label() for ax in figure.axes if _tagged(ax.texts, "stamp")]


def unwrapped(text):
    return text.replace("-\n", "-").replace("\n", " ")


def _tagged(artists, gid):
    return [artist for artist in artists if artist.get_gid() == gid]


def _tick(ax, x):
    if not isinstance(ax.xaxis.get_major_locator(), FixedLocator):
        return x
    text = unwrapped(ax.get_xticklabels()[np.abs(ax.get_xticks() - x).argmin()].get_text())
    return int(text) if re.fullmatch(r"0|[1-9]\d*", text) else text
