"""Each board's answer: one overhead for each platform and resource, with its verdict."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from sbcvirt.analysis.comparison import holm_levels
from sbcvirt.analysis.display import is_speed
from sbcvirt.analysis.notes import Note, reasons_of
from sbcvirt.analysis.sample_size import MOST_RUNS, runs_needed
from sbcvirt.analysis.stopping_rule import MARGIN
from sbcvirt.analysis.summary import ALPHA
from sbcvirt.analysis.trimming import Rule
from sbcvirt.figures.style import PLATFORMS
from sbcvirt.report.overheads import NUMBERS, RESOURCES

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
    differs: bool = False  # significantly from zero, after Holm's correction for all the board's lines
    minutes: float = math.nan  # the further time that a verdict will probably need

    @property
    def verdict(self) -> str:
        if self.note:
            return NOT_COMPARABLE
        if math.isnan(self.low):
            return NO_INTERVAL
        if round(self.low, 9) >= -MARGIN and round(self.high, 9) <= MARGIN:
            return "equivalent"
        return "inconclusive" if not self.differs else "slower" if self.overhead > 0 else "faster"

    @property
    def is_single(self) -> bool:
        """Whether it is one row of `compare` with that row's verdict, and not an average."""
        return "own_verdict" in self.tests and bool(self.tests["own_verdict"].notna().all())

    @property
    def is_speed(self) -> bool:
        return all(is_speed({"unit": unit}) for unit in self.tests.get("unit", ()))

    @property
    def is_open(self) -> bool:
        return self.verdict == "inconclusive"

    @property
    def round_seconds(self) -> float:
        return float(self.tests.reindex(columns=["round_seconds"])["round_seconds"].astype(float).max())

    @property
    def from_one_run(self) -> bool:
        return self.verdict == NO_INTERVAL and bool((self.tests["origin"] != "published").any())

    @property
    def health(self) -> str:
        """The board's state, such as "throttled board", if runs tainted by an outside cause are included."""
        states = dict.fromkeys(self.tests["health"].astype(object).fillna(""))
        words = listed([state for state in states if state] or [""])
        return f"{words} in some tests" if words and len(states) > 1 else words

    @property
    def subject(self) -> str:
        return f"{self.resource} ({self.setup})" if self.setup else self.resource

    @property
    def interval(self) -> str:
        return interval(self.low, self.high)


def lines(overheads: pd.DataFrame) -> list[Line]:
    """Average one board's comparisons. Those with a note or no interval count only if there is no other."""
    found = overheads.astype(dict.fromkeys(NUMBERS, float)).dropna(subset="overhead_percent")
    found = found.assign(note=[_why_not_comparable(note) for note in found["note"]])
    is_single = found.reindex(columns=["own_verdict"])["own_verdict"].notna()
    singles = [_single(found.iloc[[place]]) for place in np.flatnonzero(is_single)]
    found, result = found[~is_single], []
    for (resource, kind, platform, setup), own in found.groupby(["resource", "kind", "platform", "setup"]):
        tests = _preferred(own, own["note"] == "")
        tests = _preferred(tests, tests["overhead_low"].notna() & tests["overhead_high"].notna())
        overhead, low, high = _average(tests)
        note = "; ".join(dict.fromkeys(filter(None, tests["note"])))
        result.append(Line(resource, kind, platform, setup, overhead, low, high, note, tests))
    judged = _as_a_family([line for line in result if line.interval and not line.note])
    resources = _in_order(found["resource"].unique())
    result = [judged.get(line, line) for line in result]
    result.sort(key=lambda line: (resources.index(line.resource), _place(PLATFORMS, line.kind)))
    return result + singles


def _single(test: pd.DataFrame) -> Line:
    row = test.iloc[0]
    overhead, low, high = (row[name] for name in NUMBERS)
    differs = row["own_verdict"] in ("slower", "faster")
    return Line(
        row["resource"], row["kind"], row["platform"], "", overhead, low, high, row["note"], test, differs
    )


def foremost(lines: pd.DataFrame, most: int) -> pd.DataFrame:
    """Keep the lines of `most` headings: first each benchmark's largest overhead, then its next largest."""
    size = lines.reindex(columns=["overhead_percent"])["overhead_percent"].abs()
    ranked = lines.iloc[(-size.fillna(0).to_numpy()).argsort(kind="stable")].drop_duplicates("heading")
    turns = ranked.groupby("benchmark").cumcount().to_numpy().argsort(kind="stable")
    return lines[lines["heading"].isin(ranked["heading"].iloc[turns[:most]])]


def _in_order(resources: Iterable[str]) -> list[str]:
    """Sort by RESOURCES. Any other resource stays directly after the one that it followed."""
    places, place = {}, len(RESOURCES)
    for name in resources:
        kind = name.split(" ")[0]
        places[name] = place = RESOURCES.index(kind) if kind in RESOURCES else place
    return sorted(places, key=places.__getitem__)


def _as_a_family(lines: list[Line]) -> dict[Line, Line]:
    """Holm's rule over all of a board's lines, as in `compare`, so that the answer holds as a whole."""
    if not lines:
        return {}
    change, top = np.log1p(np.array([(line.overhead, line.high) for line in lines]).T / 100)
    n = np.array([line.tests["n"].astype(float).min() for line in lines])
    n = np.maximum(np.nan_to_num(n, nan=MOST_RUNS), 2)
    se = (top - change) / stdtrit(n - 1, 1 - ALPHA / 2)
    with np.errstate(divide="ignore", invalid="ignore"):
        p = 2 * stdtr(n - 1, -np.nan_to_num(abs(change) / se))
    levels = holm_levels(p)
    ours = pd.DataFrame({"n": n, "trimmed": 0, "mean": 1.0, "se": se})
    more = runs_needed(ours, ours.assign(se=0.0), change, levels, MARGIN, Rule("none")) - n
    return {
        line: replace(line, differs=bool(differs), minutes=rounds * line.round_seconds / 60)
        for line, differs, rounds in zip(lines, p <= levels, more, strict=True)
    }


def missing(lines: Sequence[Line]) -> list[str]:
    if all(line.is_single for line in lines):  # they were never meant to cover the resources
        return []
    return [name for name in RESOURCES if all(line.resource.split(" ")[0] != name for line in lines)]


def by_platform(lines: Sequence[Line]) -> dict[str, list[Line]]:
    names = dict.fromkeys(line.platform for line in sorted(lines, key=lambda x: _place(PLATFORMS, x.kind)))
    return {name: [line for line in lines if line.platform == name] for name in names}


def signed(percent: float) -> str:
    return f"{percent:+z.{1 if abs(percent) < 9.95 else 0}f}".replace("-", "\N{MINUS SIGN}")


def interval(low: float, high: float) -> str:
    return "" if math.isnan(low) else f"{signed(low)} to {signed(high)}%"


def listed(words: Iterable[str]) -> str:
    *most, last = words
    return f"{', '.join(most)} and {last}" if most else last


def _average(tests: pd.DataFrame) -> tuple[float, float, float]:
    """The geometric mean, in which each benchmark counts once, and its interval.

    The errors of tests that share runs are assumed to be fully correlated, which is the worst case. The
    other errors are independent, so their squares are added.
    """
    logs = np.log1p(tests[["overhead_percent", "overhead_high"]] / 100)
    weights = 1 / tests["benchmark"].nunique() / tests.groupby("benchmark")["test"].transform("size")
    middle = (weights * logs["overhead_percent"]).sum()
    reaches = weights * (logs["overhead_high"] - logs["overhead_percent"])
    by_batch = reaches.groupby([tests["study"], tests["batch"]]).sum()
    reach = math.hypot(*by_batch) if reaches.notna().all() else math.nan
    overhead, low, high = 100 * np.expm1([middle, middle - reach, middle + reach])
    return overhead, low, high


def _why_not_comparable(note: str) -> str:
    return "; ".join(reason for reason, code in reasons_of({"note": note}).items() if code != Note.ONE_VALUE)


def _preferred(tests: pd.DataFrame, good: pd.Series) -> pd.DataFrame:
    return tests[good] if good.any() else tests


def _place(known: Iterable[str], name: str) -> int:
    return [*known, name].index(name)
