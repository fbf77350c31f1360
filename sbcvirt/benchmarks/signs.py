"""How `sbcvirt import` recognises a tool in a log, and reads the settings of each run from it."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from sbcvirt.benchmarks.checks import Mixed

Level = str | int | float | bool
# Gets the factors and metrics of a log's runs, and their highest value divided by their lowest. Returns a
# warning if the runs may have had different settings, or else an empty string.
Doubt = Callable[[Mapping[str, Any], float], str]
# Reads a setting from a log. It returns one value, one for each run, or none. None marks a run that does not
# show the setting.
Reader = Callable[[str], Sequence[Level | None]]
# What sbcvirt's commands print before they start a tool.
ANNOUNCED = r"^[ \t]*(?:\w+ to run:|Reading, then writing)"


@dataclass(frozen=True)
class Signs:
    """The regular expressions and functions that identify one tool's runs in a log."""

    seen: str  # matches any output of the tool, also that of a failed run
    start: str = ""  # matches a run's first line
    settings: Mapping[str, Reader] = field(default_factory=dict)
    unless: str = ""  # the name of another tool whose output contains this tool's output
    version: str = ""  # its one group is the tool's version
    # Matches a typed command or a heading that shows a setting. The readers also get the last such line.
    heading: str = ""
    options: Sequence[str] = ()  # the factors that a log shows only where they differ from the default
    doubt: Doubt | None = None
    # Returns how many values each run gave. Without it, a new run starts where a metric is repeated.
    counts: Callable[[str], list[int]] | None = None
    numbers_variants: bool = False  # variants are numbered in their order in the whole log
    unit_line: str = ""  # a line that gives the parser a unit that only the user knows, in place of {}
    # For a tool that times other commands: returns the command of each value. Each value is then one run.
    commands: Callable[[str], list[str]] | None = None

    def began_in(self, text: str) -> bool:
        return any(re.search(sign, text, re.MULTILINE) for sign in (self.seen, ANNOUNCED))


class Result(NamedTuple):
    fields: dict[str, str]
    text: str  # the text since the end of the previous result


@lru_cache(maxsize=1)  # each setting's reader asks
def results(pattern: str, text: str) -> list[Result]:
    """Return each run's fields, even if lines are missing. `pattern` lists the lines in printed order."""
    runs: list[dict[str, str]] = []
    ends, place = [0], 0
    for line in re.finditer(pattern, text, re.MULTILINE):
        if not runs or (line.lastindex or 0) <= place:
            runs.append({})
            ends.append(0)
        runs[-1] |= {name: found for name, found in line.groupdict().items() if found}
        ends[-1], place = line.end(), line.lastindex or 0
    return [Result(run, text[start:end]) for run, start, end in zip(runs, ends, ends[1:], strict=False)]


def each_run(pattern: str, readers: Mapping[str, Reader]) -> dict[str, Reader]:
    """Wrap the readers, so that each of the `results` gets the last value that is printed above it."""

    def reader(name: str) -> Reader:
        def read(text: str) -> list[Level | None]:
            levels: list[Level | None] = []
            told: Sequence[Level | None] = [None]
            for result in results(pattern, text):
                own = readers[name](result.text)
                if not own and len(set(told)) > 1:  # runs with different values started together
                    raise Mixed(name)
                told = own or told
                levels.append(told[-1])
            return levels

        return read

    return {name: reader(name) for name in readers}


def if_spread(least: float, advice: str, unless: str = "") -> Doubt:
    """Warn if runs differ by the ratio `least` or more, but not if their log shows the factor `unless`."""

    def doubt(factors: Mapping[str, Any], spread: float) -> str:
        if spread < least or unless in factors:
            return ""
        return f"one is {spread:.1f} times as fast as another. {advice}"

    return doubt


def integers(pattern: str) -> Reader:
    return lambda text: [
        int(found[found.lastindex or 0]) for found in re.finditer(pattern, text, re.MULTILINE)
    ]


def one_of(levels: Mapping[str, Level]) -> Reader:
    """Make a reader that returns the value of the first pattern that matches."""
    return lambda text: [level for pattern, level in levels.items() if re.search(pattern, text)][:1]
