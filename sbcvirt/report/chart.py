"""A board's answer as a figure: a panel for each platform, with each overhead and its interval."""

from collections import Counter
from collections.abc import Sequence

import pandas as pd

from sbcvirt.analysis.stopping_rule import MARGIN
from sbcvirt.figures.caption import TAINT_SIGN
from sbcvirt.figures.forest import Row
from sbcvirt.figures.forest_grid import draw_grid
from sbcvirt.figures.page import Page
from sbcvirt.report import words
from sbcvirt.report.answer import NOT_COMPARABLE, Line, by_platform, foremost, missing, signed
from sbcvirt.report.boards import Board

_MOST_SINGLES = 20
_COSTS = {
    "start_time": "Start-up time",
    "idle_memory": "Memory of each guest",
    "daemon_memory": "Memory of the daemons",
}


def draw(board: Board) -> Page:
    lines = _foremost(board.lines)
    setups = Counter((line.platform, line.resource) for line in lines)
    names = {
        line: line.subject
        if any(n > 1 for (_, r), n in setups.items() if r == line.resource)
        else line.resource
        for line in lines
    }
    rows = [_row(line, names[line], lines.index(line)) for own in by_platform(lines).values() for line in own]
    facts = {
        label: cells
        for metric, label in _COSTS.items()
        if (cells := {name: own[metric] for name, own in words.costs(board).items() if metric in own})
    }
    title = f"Overhead on {board.title}{', a stand-in' if board.stand_in else ''}"
    page = draw_grid(rows, facts, title, [_footnote(board, lines)], MARGIN)
    page.set_label(f"{title}, by resource and platform")
    return page


def _foremost(lines: list[Line]) -> list[Line]:
    """All averages, and as many single tests as can be read at a glance."""
    singles = [(x.resource, x.tests["benchmark"].iloc[0], x.overhead) for x in lines if x.is_single]
    table = pd.DataFrame(singles, columns=["heading", "benchmark", "overhead_percent"])
    chosen = set(foremost(table, _MOST_SINGLES)["heading"]) if singles else set()
    return [line for line in lines if not line.is_single or line.resource in chosen]


def _row(line: Line, name: str, place: int) -> Row:
    sign = "*" if line.note else TAINT_SIGN if line.health else ""
    return Row(
        heading=line.platform,
        name=name if line.is_single else name[:1].upper() + name[1:],
        platform=line.kind,
        overhead=line.overhead,
        low=line.low,
        high=line.high,
        verdict=f"{signed(line.overhead)}%{'?' if line.is_open else ''}{sign}",
        ticks=list(line.tests["overhead_percent"]),
        faint=line.verdict not in ("slower", "faster"),
        hollow=line.is_open or line.verdict == NOT_COMPARABLE,
        place=place,
    )


def _footnote(board: Board, lines: Sequence[Line]) -> str:
    power = [line.resource == "power" for line in lines]
    cost = "power" if all(power) else "time or power" if any(power) else "time"
    if not all(line.is_speed or line.resource == "power" for line in lines):
        cost = "cost"
    states = dict.fromkeys(line.health for line in lines if line.health and not line.note)
    every = len(board.lines)
    parts = [
        f"Overhead is the extra {cost} for the same work. Grey band: within {MARGIN}%.",
        "Lines: 95% confidence intervals."
        if any(line.interval for line in lines)
        else "There are no confidence intervals.",
        "Bold: a clear difference." if any(line.differs for line in lines) else "",
        "Question mark: inconclusive." if any(line.is_open for line in lines) else "",
        "Ticks: the single tests in each average." if any(len(line.tests) > 1 for line in lines) else "",
        "*The systems cannot be compared." if any(line.note for line in lines) else "",
        f"{TAINT_SIGN}Measured on a {' or a '.join(states)}." if states else "",
        words.NO_PEER if board.is_own_peer else "",
        f"No result for {', '.join(lacking)}." if (lacking := missing(lines)) else "",
        f"Only {len(lines)} of {every} results are shown: the largest of each benchmark."
        if len(lines) < every
        else "",
        board.provenance,
    ]
    return " ".join(filter(None, parts))
