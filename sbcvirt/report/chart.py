"""A board's answer as a figure: a row for each platform and resource, with its interval."""

import math
from collections.abc import Sequence
from itertools import groupby

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from sbcvirt.figures import style
from sbcvirt.figures.footnote import TAINT_SIGN
from sbcvirt.figures.page import Page, new_page, text_width, wrap
from sbcvirt.figures.style import FAINT, INK
from sbcvirt.report.answer import MARGIN, NOT_COMPARABLE, Line, missing, signed

# In inches.
_WIDTH, _ROW, _AXIS, _NUMBERS, _LONGEST_NAME = 6.4, 0.2, 0.45, 1.55, 1.7
_BETWEEN_RESOURCES = 0.5  # rows


def draw(title: str, lines: Sequence[Line], provenance: str) -> Page:
    with style.theme():
        resources = [wrap(line.resource[:1].upper() + line.resource[1:], 0.9) for line in lines]
        names = [wrap(", ".join(filter(None, (x.platform, x.setup))), _LONGEST_NAME) for x in lines]
        places, depth = _places(resources, names)
        height = depth * _ROW + _AXIS
        page = new_page(_WIDTH, height, title, [], [_footnote(lines, provenance)])
        # Every size is known, which spares the time of a layout.
        bottom = page.get_layout_engine().get()["rect"][1] + _AXIS / page.get_figheight()  # type: ignore[union-attr]
        page.set_layout_engine(None)
        left = 0.35 + 1.15 * max(map(text_width, resources)) + max(map(text_width, names))
        width = _WIDTH - left - _NUMBERS
        ax = page.add_axes((left / _WIDTH, bottom, width / _WIDTH, depth * _ROW / page.get_figheight()))
        _scale(ax, lines, depth)
        beside = ax.get_yaxis_transform()
        for number, (line, place) in enumerate(zip(lines, places, strict=True)):
            if resources[number] not in resources[:number]:
                edge = (0.08 - left) / width
                ax.text(edge, place, resources[number], weight="bold", va="center", transform=beside)
            ax.text(-0.08 / width, place, names[number], ha="right", va="center", transform=beside)
            value = f"{signed(line.overhead)}%{'*' if line.note else TAINT_SIGN if line.health else ''}"
            ax.text(1 + 0.52 / width, place, value, ha="right", va="center", transform=beside)
            ax.text(1 + 0.6 / width, place, line.interval, color=FAINT, size=7, va="center", transform=beside)
            _mark(ax, line, place)
    return page


def _places(resources: list[str], names: list[str]) -> tuple[list[float], float]:
    """The middle of each row, and where the last one ends."""
    places, end = [], 0.0
    for _, rows in groupby(zip(resources, names, strict=True), key=lambda row: row[0]):
        end += _BETWEEN_RESOURCES / 2
        for resource, name in rows:
            size = 1 + 0.7 * max(name.count("\n"), resource.count("\n"))
            places.append(end + size / 2)
            end += size
        end += _BETWEEN_RESOURCES / 2
    return places, end


def _scale(ax: Axes, lines: Sequence[Line], depth: float) -> None:
    # An interval from two runs can be enormous. It runs off the edge, or it would flatten the others.
    reach = max(30, *(2 * abs(line.overhead) for line in lines))
    ends = [
        end for x in lines for end in (x.low, x.high, *x.tests["overhead_percent"]) if not math.isnan(end)
    ]
    least, most = max(min(-2 * MARGIN, *ends), -reach), min(max(2 * MARGIN, *ends), reach)
    room = 0.04 * (most - least)
    ax.set(xlim=(least - room, most + room), ylim=(depth, 0), yticks=[])
    power = [line.resource == "power" for line in lines]
    cost = "power" if all(power) else "time or power" if any(power) else "time"
    ax.set_xlabel(f"Extra {cost} for the same work")
    ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{signed(x).removesuffix('.0')}%" if x else "0"))
    ax.spines["left"].set_visible(False)
    ax.axvspan(-MARGIN, MARGIN, color="#ececec", linewidth=0, zorder=0)
    ax.axvline(0, color=FAINT, linewidth=0.7)


def _mark(ax: Axes, line: Line, place: float) -> None:
    look = style.platform_look(line.kind, None, [])
    if len(tests := line.tests["overhead_percent"]) > 1:
        ax.plot(tests, [place] * len(tests), "|", color=look.colour, alpha=0.55, markersize=8, gid="tests")
    ax.plot([line.low, line.high], [place] * 2, color=INK, linewidth=1.1, gid="interval")
    face = "white" if line.verdict == NOT_COMPARABLE else look.colour
    ax.plot([line.overhead], [place], look.marker, mfc=face, mec=INK, mew=0.5, markersize=6, gid="overhead")


def _footnote(lines: Sequence[Line], provenance: str) -> str:
    bars = any(line.interval for line in lines)
    states = dict.fromkeys(line.health for line in lines if line.health and not line.note)
    parts = [
        provenance,
        "Lines: 95% intervals." if bars else "There are no intervals.",
        "Ticks: the single tests in each average." * any(len(line.tests) > 1 for line in lines),
        f"Grey: within {MARGIN}%.",
        "*The systems were not comparable." * any(line.note for line in lines),
        f"{TAINT_SIGN}Results of a {' or a '.join(states)}." if states else "",
        f"No result for {', '.join(lacking)}." if (lacking := missing(lines)) else "",
    ]
    return " ".join(filter(None, parts))
