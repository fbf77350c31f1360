"""`repetitions=auto`: repeat a configuration until its confidence intervals are narrow.

The rule never looks at whether a difference is significant, since that would bias the verdicts.
"""

import math
import re
from dataclasses import dataclass

import pandas as pd

from sbcvirt.analysis.summary import summarize
from sbcvirt.analysis.trimming import Trim
from sbcvirt.support.errors import SbcvirtError, unknown_name

FEWEST_RUNS = 8
_FEWEST_IN_BUDGET = 2  # one run has no interval
_EXAMPLE = "as in auto:within=0.5,max=30,minutes=10"


@dataclass(frozen=True)
class Auto:
    within: float = 1  # percent of the mean, on each side
    max: int = 50
    minutes: float = math.inf  # of one configuration's runs

    @classmethod
    def read(cls, text: object) -> "Auto | None":
        """None if it is not `auto` or `auto:NAME=NUMBER,...`."""
        head, _, options = str(text).strip().lower().partition(":")
        if head.strip() != "auto":
            return None
        given: dict[str, float] = {}
        for option in filter(str.strip, options.split(",")):
            if not (found := re.fullmatch(r"\s*([a-z]+)\s*=\s*([0-9]*\.?[0-9]+)\s*(%?)\s*", option)):
                raise SbcvirtError(
                    f"Cannot read {option!r} in repetitions. Give names and numbers, {_EXAMPLE}."
                )
            name, number, percent = found.groups()
            if name not in ("within", "max", "minutes"):
                raise unknown_name("option of auto", name, ("within", "max", "minutes"))
            if name in given or not float(number) or (percent and name != "within"):
                raise SbcvirtError(f"Give {name} once, as a number above 0, {_EXAMPLE}.")
            given[name] = float(number)
        most = given.pop("max", cls.max)
        if most < FEWEST_RUNS or most % 1:
            raise SbcvirtError(
                f"max must be a whole number from {FEWEST_RUNS} up. For fewer runs, give a plain number, as "
                "in --repetitions 5."
            )
        return cls(max=int(most), **given)

    def is_narrow(self, summary: pd.DataFrame) -> pd.Series:
        return (summary["n"] >= FEWEST_RUNS) & (half_width(summary) <= self.within)

    def is_spent(self, runs: int, seconds: float) -> bool:
        return runs >= self.max or (runs >= _FEWEST_IN_BUDGET and seconds >= 60 * self.minutes)


def half_width(summary: pd.DataFrame) -> pd.Series:
    """The half-width of each interval, in percent of its mean."""
    reach = summary["ci_high"] - summary["mean"]
    return (100 * reach / summary["mean"].abs()).mask(reach == 0, 0)


def results_of(rows: pd.DataFrame, benchmark: str, trim: Trim) -> pd.DataFrame:
    """The summary that decides when to stop.

    It ignores benchmarks that ran `beside`, and metrics with no better direction.
    """
    own = rows[(rows["benchmark"] == benchmark) & rows["value"].notna()]
    directed = own[own["better"] != "neither"]
    return summarize(directed if len(directed) else own, trim=trim)
