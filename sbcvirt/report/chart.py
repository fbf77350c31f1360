"""A board's answer as a figure: a row for each platform and resource, with its interval."""

from collections.abc import Sequence

from sbcvirt.figures.footnote import TAINT_SIGN
from sbcvirt.figures.forest import Row, draw_forest
from sbcvirt.figures.page import Page, wrap
from sbcvirt.report.answer import MARGIN, NOT_COMPARABLE, Line, missing, signed

_LONGEST_NAME = 2.0  # inches


def draw(title: str, lines: Sequence[Line], provenance: str) -> Page:
    power = [line.resource == "power" for line in lines]
    cost = "power" if all(power) else "time or power" if any(power) else "time"
    rows, footnote = [_row(line) for line in lines], [_footnote(lines, provenance)]
    return draw_forest(rows, title, footnote, f"Extra {cost} for the same work", MARGIN)


def _row(line: Line) -> Row:
    sign = "*" if line.note else TAINT_SIGN if line.health else ""
    return Row(
        heading=line.resource[:1].upper() + line.resource[1:],
        name=wrap(", ".join(filter(None, (line.platform, line.setup))), _LONGEST_NAME),
        platform=line.kind,
        overhead=line.overhead,
        low=line.low,
        high=line.high,
        verdict=f"{signed(line.overhead)}%{sign}",
        remark=line.interval,
        ticks=list(line.tests["overhead_percent"]),
        hollow=line.verdict == NOT_COMPARABLE,
    )


def _footnote(lines: Sequence[Line], provenance: str) -> str:
    bars = any(line.interval for line in lines)
    states = dict.fromkeys(line.health for line in lines if line.health and not line.note)
    parts = [
        provenance,
        "Lines: 95% intervals." if bars else "There are no intervals.",
        "Ticks: the single tests in each average." if any(len(line.tests) > 1 for line in lines) else "",
        f"Grey: within {MARGIN}%.",
        "*The systems were not comparable." if any(line.note for line in lines) else "",
        f"{TAINT_SIGN}Results of a {' or a '.join(states)}." if states else "",
        f"No result for {', '.join(lacking)}." if (lacking := missing(lines)) else "",
    ]
    return " ".join(filter(None, parts))
