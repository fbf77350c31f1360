"""A panel's two axes: the position of each level of x, and the range of the values."""

import math
from itertools import pairwise
from numbers import Real
from typing import Any

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import EngFormatter, FuncFormatter, LogLocator, MaxNLocator, NullLocator

from sbcvirt.figures import style
from sbcvirt.figures.marks import Mark
from sbcvirt.figures.page import text_width, wrap

MOST_TICKS = 16
NEAR = 4  # an axis extends to a reference line that is at most this many times the largest mean
WIDEST_LINEAR = 1000  # the ratio of the largest level to the smallest
GAP_ROW = 0.085  # of a panel's height
_SHORTEN_FROM, _PREFIXED = 10_000, EngFormatter(sep="")


class XAxis:
    """The position of each level: evenly spaced for bars and words, to scale for lines over numbers."""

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
        crowded = numeric and max(map(text_width, names)) > 0.9 * room * self.step / (span + self.step)
        self.dense |= crowded and len(levels) > 4
        margin = 0.04 * span if self.dense else self.step * (0.5 if span else 0.8)
        self.ends = min(self.spots, default=0) - margin, max(self.spots, default=0) + margin
        self.slot = slot = 0.95 * room * self.step / (self.ends[1] - self.ends[0])
        size = style.points("xtick.labelsize")
        self.names = [] if self.dense else [wrap(text, slot, size, split_words=False) for text in names]
        self.slanted = any(text_width(text, size) > slot or text.count("\n") > 2 for text in self.names)
        self.depth = 1.2 * size / 72 * max((text.count("\n") for text in self.names), default=0)
        if self.slanted:
            self.names, self.depth = names, 0.65 * max(text_width(name, size) for name in names)

    def at(self, level: Any, shift: float = 0) -> float:
        spot = float(self.spots[self.levels.index(level)] + shift * self.step)
        return 2**spot if self.log else spot

    def inches(self, level: Any) -> float:
        """A level's distance along the axis."""
        return float(self.spots[self.levels.index(level)] * self.slot / self.step)

    def apply(self, ax: Axes) -> None:
        if self.log:
            ax.set_xscale("log", base=2)
            ax.minorticks_off()
        if not self.dense:
            slant = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if self.slanted else {}
            ax.set_xticks([self.at(level) for level in self.levels], self.names, minor=False, **slant)
        elif self.log:
            doublings = math.ceil(0.5 * self.span / self.room)  # one tick for every half inch
            ax.xaxis.set_major_locator(LogLocator(2**doublings, numticks=MOST_TICKS))
            ax.xaxis.set_major_formatter(FuncFormatter(_binary))
        else:
            ax.xaxis.set_major_locator(MaxNLocator(max(3, round(1.6 * self.room)), steps=[1, 2, 2.5, 5, 10]))
            _shorten(ax.xaxis, max(map(abs, self.ends)))
        ax.set_xlim(*(2**end if self.log else end for end in self.ends))


def fit_values(ax: Axes, marks: list[Mark], kind: str, log: bool, reference: float | None) -> None:
    """Set the value axis. It includes the `reference` only if that leaves the marks large enough to read."""
    drawn = [mark for mark in marks if mark.n]
    if not drawn:
        ax.set(ylim=(0, 1), yticks=[])
        return
    # An interval can be many times its mean. It is cut off at the top, so that the marks stay readable.
    ceiling = 2 * max(abs(mark.mean) for mark in drawn)
    highs = [(mark.high if mark.has_interval else mark.mean, mark.tainted) for mark in drawn]
    highs += [(value, True) for mark in drawn for value, _ in mark.runs]
    highs += [(reference, True)] if reference is not None and reference <= NEAR * ceiling / 2 else []
    top = max(0, *(high if shown else min(high, ceiling) for high, shown in highs))
    least = min(value for mark in drawn for value in (mark.mean, *(value for value, _ in mark.runs)))
    bottom = min(0, least, *(mark.low for mark in drawn if mark.has_interval and mark.mean < 0))
    if kind in ("box", "strip"):  # they show the spread, which an axis from zero would hide
        bottom = least - 0.07 * (top - least or abs(top))
    if log := log and least > 0:
        bottom, top = math.floor(math.log10(least)), math.log10(top)
        top = max(top, bottom + 1)
        ax.set_yscale("log")
        ax.yaxis.set_minor_locator(NullLocator())
        ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: short(value)))
    else:
        ax.yaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 2.5, 5, 10]))
        _shorten(ax.yaxis, max(top, -bottom))
    headroom = 0.15 if any(mark.tainted for mark in drawn) else 0.07
    top = top + headroom * (top - bottom) or 1
    gap_rows = len({mark.place.series for mark in marks if not mark.n and kind == "line"})
    end = bottom + (top - bottom) / max(1 - gap_rows * GAP_ROW, 0.5)
    if log:
        bottom, top, end = 10**bottom, 10**top, 10**end
    ax.set_ylim(1.07 * bottom if bottom < 0 and not log else bottom, end)
    if gap_rows:  # no ticks beside the gap signs, or they would look like values
        ax.set_yticks([tick for tick in ax.get_yticks() if bottom <= tick <= top])


def short(number: float) -> str:
    """Such as 640, 25k, 6M, or 64 Ki for a round number of bytes."""
    if number >= 1024 and math.log2(number) % 1 == 0:
        return _binary(number, None)
    if 1e-3 <= abs(number) < _SHORTEN_FROM or float(f"{number:.4g}") != round(number, 12):
        return f"{number:.12g}"
    return _PREFIXED(number)


def _shorten(axis: Axis, largest: float) -> None:
    if largest >= _SHORTEN_FROM or 0 < largest < 5e-3:
        axis.set_major_formatter(FuncFormatter(lambda value, _: _PREFIXED(round(value, 15))))


def _binary(value: float, _: object) -> str:
    power = min(max(int(math.log2(value) + 1e-9) // 10, 0), 3)
    return f"{value / 1024**power:g}{('', ' Ki', ' Mi', ' Gi')[power]}"
