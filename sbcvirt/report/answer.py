"""Each board's answer: one overhead for each platform and resource, and the same in plain words."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sbcvirt.analysis.notes import Note, reasons_of
from sbcvirt.figures.style import PLATFORMS
from sbcvirt.report.overheads import NUMBERS, RESOURCES

MARGIN = 5  # percent, as in compare
NO_INTERVAL, NOT_COMPARABLE = "no interval", "not comparable"


@dataclass(frozen=True, eq=False)
class Line:
    resource: str
    kind: str  # the platform, as the rows spell it
    platform: str
    setup: str
    overhead: float
    low: float
    high: float
    note: str  # why the systems cannot be compared
    tests: pd.DataFrame

    @property
    def verdict(self) -> str:
        if self.note:
            return NOT_COMPARABLE
        if math.isnan(self.low):
            return NO_INTERVAL
        if round(self.low, 9) >= -MARGIN and round(self.high, 9) <= MARGIN:
            return "equivalent"
        return "slower" if self.low > 0 else "faster" if self.high < 0 else "inconclusive"

    @property
    def from_one_run(self) -> bool:
        return self.verdict == NO_INTERVAL and bool((self.tests["origin"] != "published").any())

    @property
    def health(self) -> str:
        """The state of the board, where spoiled runs count."""
        states = dict.fromkeys(self.tests["health"].fillna(""))
        words = listed([state for state in states if state] or [""])
        return f"{words} in some tests" if words and len(states) > 1 else words

    @property
    def subject(self) -> str:
        return f"{self.resource} ({self.setup})" if self.setup else self.resource

    @property
    def interval(self) -> str:
        return "" if math.isnan(self.low) else f"{signed(self.low)} to {signed(self.high)}%"


def lines(overheads: pd.DataFrame) -> list[Line]:
    """One board's comparisons, averaged. Those that decide nothing count only where there is no other."""
    found = overheads.astype(dict.fromkeys(NUMBERS, float)).dropna(subset="overhead_percent")
    found = found.assign(note=[_objection(note) for note in found["note"]])
    result = []
    for (resource, kind, platform, setup), own in found.groupby(["resource", "kind", "platform", "setup"]):
        tests = _preferred(own, own["note"] == "")
        tests = _preferred(tests, tests["overhead_low"].notna() & tests["overhead_high"].notna())
        overhead, low, high = _average(tests)
        note = "; ".join(dict.fromkeys(filter(None, tests["note"])))
        result.append(Line(resource, kind, platform, setup, overhead, low, high, note, tests))
    return sorted(result, key=lambda line: (_place(RESOURCES, line.resource), _place(PLATFORMS, line.kind)))


def missing(lines: Sequence[Line]) -> list[str]:
    return [resource for resource in RESOURCES if all(line.resource != resource for line in lines)]


def in_words(lines: Sequence[Line]) -> dict[str, str]:
    """For each platform, what follows its name."""
    ordered = sorted(lines, key=lambda line: _place(PLATFORMS, line.kind))
    platforms = dict.fromkeys(line.platform for line in ordered)
    return {name: _sentences([line for line in lines if line.platform == name]) for name in platforms}


def signed(percent: float) -> str:
    return f"{percent:+z.{1 if abs(percent) < 9.95 else 0}f}".replace("-", "\N{MINUS SIGN}")


def listed(words: Iterable[str]) -> str:
    *most, last = words
    return f"{', '.join(most)} and {last}" if most else last


def _sentences(lines: list[Line]) -> str:
    def judged(*verdicts: str) -> list[Line]:
        return [line for line in lines if line.verdict in verdicts]

    differing = judged("slower", "faster", NO_INTERVAL)
    clauses = _differences([line for line in differing if not line.from_one_run], "is", "draws")
    once = _differences([line for line in differing if line.from_one_run], "was", "drew")
    clauses += [f"{listed(once)}, but one run gives no interval"] if once else []
    if same := judged("equivalent"):
        clauses.append(f"stays within {MARGIN}% in {listed(line.subject for line in same)} tests")
    if unclear := judged("inconclusive"):
        clauses.append(f"gave no clear result for {listed(line.subject for line in unclear)}")
    clauses += [f"cannot be judged on {line.subject}: {line.note}" for line in judged(NOT_COMPARABLE)]
    return " ".join([". It ".join(clauses) + ".", *_worst(lines), *_states(lines)])


def _states(lines: list[Line]) -> list[str]:
    subjects: dict[str, list[str]] = {}
    for line in lines:
        if line.health and not line.note:
            subjects.setdefault(line.health, []).append(line.subject)
    return [f"The results for {listed(own)} are those of a {state}." for state, own in subjects.items()]


def _differences(lines: list[Line], is_: str, draws: str) -> list[str]:
    times = [f"{_by(x, 'slower', 'faster')} in {x.subject} tests" for x in lines if x.resource != "power"]
    watts = [f"{_by(x, 'more', 'less')} {x.subject}" for x in lines if x.resource == "power"]
    return [f"{verb} {listed(amounts)}" for verb, amounts in ((is_, times), (draws, watts)) if amounts]


def _by(line: Line, above: str, below: str) -> str:
    return f"{signed(line.overhead)[1:]}% {below if line.overhead < 0 else above}"


def _worst(lines: list[Line]) -> list[str]:
    """The dearest of the tests that an average hides, if it is shown to cost more than the margin."""
    hidden = [
        (test.overhead_percent, f"{test.benchmark} ({', '.join(filter(None, (test.test, line.setup)))})")
        for line in lines
        for test in line.tests.itertuples()
        if not line.note and test.overhead_percent > 1.25 * max(line.overhead, 0) + MARGIN
        if not test.overhead_low <= MARGIN
    ]
    return [f"One test stands out, at {signed(cost)}%: {name}." for cost, name in sorted(hidden)[-1:]]


def _average(tests: pd.DataFrame) -> tuple[float, float, float]:
    """The geometric mean, in which each benchmark counts once, and its interval.

    Tests that share runs are taken to err together, which is the worst case. The others' errors are
    independent, and add as squares.
    """
    logs = np.log1p(tests[["overhead_percent", "overhead_high"]] / 100)
    weights = 1 / tests["benchmark"].nunique() / tests.groupby("benchmark")["test"].transform("size")
    middle = (weights * logs["overhead_percent"]).sum()
    reaches = weights * (logs["overhead_high"] - logs["overhead_percent"])
    by_batch = reaches.groupby([tests["study"], tests["batch"]]).sum()
    reach = math.hypot(*by_batch) if reaches.notna().all() else math.nan
    overhead, low, high = 100 * np.expm1([middle, middle - reach, middle + reach])
    return overhead, low, high


def _objection(note: str) -> str:
    return "; ".join(reason for reason, code in reasons_of({"note": note}).items() if code != Note.ONE_VALUE)


def _preferred(tests: pd.DataFrame, good: pd.Series) -> pd.DataFrame:
    return tests[good] if good.any() else tests


def _place(known: Iterable[str], name: str) -> int:
    return [*known, name].index(name)
