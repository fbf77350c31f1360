"""A board's answer in a few sentences. The terminal, the notebook and the report all begin with them.

A platform's paragraph has a line break between its statements, so that the terminal shows each on a new line.
"""

import math
from collections.abc import Sequence
from typing import Any

from sbcvirt.analysis.notes import explained
from sbcvirt.analysis.stopping_rule import MARGIN
from sbcvirt.board.facts import MIB
from sbcvirt.figures.style import platform_name
from sbcvirt.report.answer import NO_INTERVAL, NOT_COMPARABLE, Line, by_platform, listed, signed
from sbcvirt.report.boards import Board

NO_PEER = (
    "This board has no peer (a second host for network tests). The network was measured between each guest "
    "and the board, and compared with the board's loopback interface."
)
_NEAR = f"within {MARGIN}% of the baseline"
ALL_IMPORTED = "To see all that was imported, give the same --data to `sbcvirt run overhead`."
_PRINTED = "These are the paper's printed numbers, which have no confidence intervals."


def paragraphs(board: Board) -> list[tuple[str, str]]:
    """Each paragraph is a pair: its first words, such as a platform's name, and the rest."""
    if board.origin == "emulated":
        return [
            (
                "",
                "This board is emulated, so no overhead is calculated. "
                "Its figures only show that every step works.",
            )
        ]
    averages = [line for line in board.lines if not line.is_single]  # single tests are in board.paragraphs
    results, starts = in_words(averages), costs(board)
    found = [part for conclusion in board.conclusions for part in _concluded(conclusion)]
    for name in dict.fromkeys([*results, *starts]):
        first, still_open = results.get(name, ("could not be compared with the bare board.", ""))
        found.append((name, "\n".join(filter(None, (first, _start(starts.get(name, {})), still_open)))))
    if not (found := found + board.paragraphs):
        advice = f" {ALL_IMPORTED}" if board.origin == "imported" else ""
        return [("", f"No guest could be compared with the bare board here.{advice}")]
    remarks = [
        NO_PEER if board.is_own_peer else "",
        _PRINTED if board.origin == "published" and any(not x.interval for x in board.lines) else "",
        _tally(averages, board),
    ]
    return found + [("", text) for text in remarks if text]


def _concluded(conclusion: dict[str, Any]) -> list[tuple[str, str]]:
    cases = " ".join(conclusion["worst_cases"])
    worst = [("The worst single results in the paper:", cases)] if cases else []
    return [(f"The paper ({conclusion['study']}) concludes:", conclusion["text"]), *worst]


def in_words(lines: Sequence[Line]) -> dict[str, tuple[str, str]]:
    """For each platform, its decided results and its inconclusive ones."""
    return {name: (_known(own), _still_open(own)) for name, own in by_platform(lines).items()}


def costs(board: Board) -> dict[str, dict[str, str]]:
    """For each platform, its start-up time and its memory, by metric."""
    names = {line.kind: line.platform for line in reversed(board.lines)}
    found: dict[str, dict[str, str]] = {}
    for row in board.costs.to_dict("records"):
        if row["metric"] == "start_time":
            text = f"{row['median']:.2g} s" if row["median"] < 100 else f"{row['median']:.0f} s"
        elif row["metric"] == "daemon_memory" and not row["median"]:
            text = "none"
        else:  # other activity on the board can make a guest's memory appear tiny or even negative
            text = f"{row['median'] / MIB:.0f} MiB" if row["median"] >= MIB else "under 1 MiB"
        found.setdefault(names.get(row["platform"]) or platform_name(row["platform"]), {})[row["metric"]] = (
            text
        )
    return found


def _known(lines: list[Line]) -> str:
    def judged(*verdicts: str) -> list[Line]:
        return [line for line in lines if line.verdict in verdicts]

    clauses = []
    if same := judged("equivalent"):
        clauses.append(f"has almost no overhead (within {MARGIN}%) for {listed(x.subject for x in same)}")
    differing = judged("slower", "faster", NO_INTERVAL)
    clauses += _differences([line for line in differing if not line.from_one_run], "is", "uses")
    once = _differences([line for line in differing if line.from_one_run], "was", "used")
    clauses += [f"{listed(once)}, but a single run gives no confidence interval"] if once else []
    clauses += [
        f"cannot be judged for {line.subject}, because {explained(line.note)}"
        for line in judged(NOT_COMPARABLE)
    ]
    return "\n".join(
        [".\nIt ".join(clauses or ["has no clear result yet"]) + ".", *_worst(lines), *_states(lines)]
    )


def _direction(line: Line) -> str:
    """Without a confidence interval, a small difference may be only noise."""
    if line.verdict == NO_INTERVAL and abs(line.overhead) <= MARGIN:
        return _NEAR
    worse, better = ("slower", "faster") if line.is_speed else ("worse", "better")
    return worse if line.overhead >= 0 else better


def _differences(lines: list[Line], is_: str, uses: str) -> list[str]:
    clauses = []
    for word in (_NEAR, "slower", "faster", "worse", "better"):
        own = [line for line in lines if line.resource != "power" and _direction(line) == word]
        amounts = [
            f"{x.resource} ({', '.join(filter(None, (x.setup, signed(x.overhead) + '%')))})" for x in own
        ]
        clauses += [f"{is_} {word} for {listed(amounts)}"] if own else []
    watts = [
        f"{signed(line.overhead)[1:]}% {'less' if line.overhead < 0 else 'more'} {line.subject}"
        for line in lines
        if line.resource == "power"
    ]
    return clauses + ([f"{uses} {listed(watts)}"] if watts else [])


def _worst(lines: list[Line]) -> list[str]:
    """Give the range of an average's tests if one of them clearly costs far more than the average."""
    sentences = []
    for line in lines:
        costs = line.tests["overhead_percent"]
        hidden = (costs > 1.25 * max(line.overhead, 0) + MARGIN) & ~(line.tests["overhead_low"] <= MARGIN)
        if hidden.any() and not line.note:
            highest = line.tests.iloc[costs.argmax()]
            sentences.append(
                f"Its {len(costs)} tests of {line.subject} range from {signed(costs.min())} to "
                f"{signed(costs.max())}%, and the highest is {highest['benchmark']} ({highest['test']})."
            )
    return sentences


def _states(lines: list[Line]) -> list[str]:
    subjects: dict[str, list[str]] = {}
    for line in lines:
        if line.health and not line.note:
            subjects.setdefault(line.health, []).append(line.subject)
    return [f"The results for {listed(own)} were measured on a {state}." for state, own in subjects.items()]


def _start(cost: dict[str, str]) -> str:
    forms = {"start_time": "starts in {}", "idle_memory": "uses {} of memory"}
    guest = [form.format(cost[metric]) for metric, form in forms.items() if metric in cost]
    sentences = [f"A guest {listed(guest)}."] if guest else []
    if daemons := cost.get("daemon_memory"):
        sentences.append(
            "The platform needs no daemon." if daemons == "none" else f"The platform's daemons use {daemons}."
        )
    return " ".join(sentences)


def _still_open(lines: list[Line]) -> str:
    subjects = [
        line.subject + ("" if math.isnan(line.minutes) else f" ({_more_time(line.minutes)})")
        for line in lines
        if line.is_open
    ]
    return f"Inconclusive: {listed(subjects)}." if subjects else ""


def _more_time(minutes: float) -> str:
    whole = max(1, round(float(f"{minutes:.2g}")))
    return f"needs about {whole} more minute{'' if whole == 1 else 's'}"


def _tally(lines: Sequence[Line], board: Board) -> str:
    judged = [line for line in lines if line.interval and not line.note]
    if len(judged) < 2:
        return ""
    still_open = [line for line in judged if line.is_open]
    words = f"{len(judged) - len(still_open)} of {len(judged)} comparisons are decided."
    if not still_open:
        return words
    if board.from_sample or board.origin != "measured":
        return f"{words} The others need more runs."
    if board.consecutive:  # the paper profile refuses --minutes
        return f"{words} To decide the others, measure again with the same --out and a larger --repetitions."
    return f"{words} To decide the others, measure again with the same --out and, for example, --minutes 20."
