"""A panel's two axes: where each level of x stands, and how far the values reach."""

import math
from itertools import pairwise
from numbers import Real
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from sbcvirt.figures.marks import Mark
from sbcvirt.figures.page import text_width, wrap

MOST_TICKS = 16
WIDEST_LINEAR = 1000  # the ratio of the largest level to the smallest
GAP_ROW = 0.085  # of a panel's height


class XAxis:
    """Where each level stands: evenly for bars and words, to scale for lines over numbers."""

    def __init__(self, levels: list[Any], names: list[str], kind: str, room: float) -> None:
        self.levels, self.kind, self.room = levels, kind, room
        numeric = kind == "line" and len(levels) > 1 and all(isinstance(v, Real) for v in levels)
        self.log = (
            numeric
            and len(levels) > 2
            and min(levels) > 0
            and (all(math.log2(v) % 1 == 0 for v in levels) or max(levels) >= WIDEST_LINEAR * min(levels))
        )
        self.spots = [math.log2(v) if self.log else v if numeric else n for n, v in enumerate(levels)]
        self.step = min((abs(b - a) for a, b in pairwise(self.spots)), default=1)
        self.span = span = max(self.spots, default=0) - min(self.spots, default=0)
        self.dense = numeric and span > MOST_TICKS * self.step  # too close for a tick each
        margin = 0.03 * span if self.dense else self.step * (0.5 if span else 0.8)
        self.ends = min(self.spots, default=0) - margin, max(self.spots, default=0) + margin
        self.slot = slot = 0.95 * room * self.step / (self.ends[1] - self.ends[0])
        self.names = [] if self.dense else [wrap(text, slot, split_words=False) for text in names]
        self.slanted = any(text_width(text) > slot or text.count("\n") > 2 for text in self.names)
        self.depth = 0.14 * max((text.count("\n") for text in self.names), default=0)
        if self.slanted:
            self.names, self.depth = names, 0.65 * max(map(text_width, names))

    def at(self, level: Any, shift: float = 0) -> float:
        spot = float(self.spots[self.levels.index(level)] + shift * self.step)
        return 2**spot if self.log else spot

    def inches(self, level: Any) -> float:
        """How far along the axis a level stands."""
        return float(self.spots[self.levels.index(level)] * self.slot / self.step)

    def apply(self, ax: Axes) -> None:
        if self.log:
            ax.set_xscale("log", base=2)
            ax.minorticks_off()
        if not self.dense:
            slant = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if self.slanted else {}
            ax.set_xticks([self.at(level) for level in self.levels], self.names, minor=False, **slant)
        elif self.log:
            doublings = math.ceil(0.5 * self.span / self.room)  # a tick to every half inch
            ax.xaxis.set_major_locator(LogLocator(2**doublings, numticks=MOST_TICKS))
            ax.xaxis.set_major_formatter(FuncFormatter(_binary))
        ax.set_xlim(*(2**end if self.log else end for end in self.ends))


def fit_values(ax: Axes, marks: list[Mark], kind: str, log: bool) -> None:
    drawn = [mark for mark in marks if mark.n]
    if not drawn:
        ax.set(ylim=(0, 1), yticks=[])
        return
    # An interval from two runs can be many times its mean. It runs off the top, or it would flatten all.
    ceiling = 2 * max(abs(mark.mean) for mark in drawn)
    highs = [(mark.high if mark.n > 1 else mark.mean, mark.tainted) for mark in drawn]
    highs += [(value, True) for mark in drawn for value, _ in mark.runs]
    top = max(0, *(high if shown else min(high, ceiling) for high, shown in highs))
    bottom = min(0, *(mark.low if mark.n > 1 and mark.mean < 0 else mark.mean for mark in drawn))
    least = min(mark.mean for mark in drawn)
    if log := log and least > 0:
        bottom, top = math.floor(math.log10(least)), math.log10(top)
        top = max(top, bottom + 1)
        ax.set_yscale("log")
        ax.yaxis.set_minor_locator(NullLocator())
        ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:.9g}"))
    else:
        ax.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]))
    headroom = 0.15 if any(mark.tainted for mark in drawn) else 0.07
    top = top + headroom * (top - bottom) or 1
    gap_rows = len({mark.place.series for mark in marks if not mark.n and kind == "line"})
    end = bottom + (top - bottom) / max(1 - gap_rows * GAP_ROW, 0.5)
    if log:
        bottom, top, end = 10**bottom, 10**top, 10**end
    ax.set_ylim(bottom if log else 1.07 * bottom, end)
    if gap_rows:  # no scale beside the signs, or they would read as values
        ax.set_yticks([tick for tick in ax.get_yticks() if bottom <= tick <= top])


def _binary(value: float, _: object) -> str:
    power = min(max(int(math.log2(value) + 1e-9) // 10, 0), 3)
    return f"{value / 1024**power:g}{('', ' Ki', ' Mi', ' Gi')[power]}"
