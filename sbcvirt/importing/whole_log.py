"""Look at all runs of a log together, to find more factors, failures, and runs that may differ."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import cycle

from sbcvirt.benchmarks import BENCHMARKS, SIGNS
from sbcvirt.benchmarks.logged import FAILURES
from sbcvirt.importing.runs import Run
from sbcvirt.support.errors import ParseError
from sbcvirt.support.text import PROMPT, tell, without_prompts

_WRAPPERS = ("time", "perf")  # they measure another program, and print nothing of its work


def review(runs: Sequence[Run], text: str, path: str, given: Collection[str]) -> None:
    """Adds the factors to the `runs`. `given` names those that the user has set."""
    _tell_of_failures(runs, path)
    _number_variants(runs, text)
    _name_programs(runs)
    _name_cores(runs, text)
    _tell_of_doubts(runs, path, given)


def _tell_of_failures(runs: Sequence[Run], path: str) -> None:
    for metric, what in FAILURES.items():
        if failing := [run for run in runs if any(own.metric == metric and own.value for own in run.values)]:
            more = f" and {len(failing) - 1} more" if failing[1:] else ""
            tell(f"In {path}, the run from line {failing[0].line}{more} had {what}. See the metric {metric}.")


def _number_variants(runs: Sequence[Run], text: str) -> None:
    """Number ping's targets across the whole log, although each command is read as a separate piece."""
    for tool in (tool for tool, signs in SIGNS.items() if signs.numbers_variants):
        if len(own := [run for run in runs if run.labels["benchmark"] == tool]) > 1:
            try:
                whole = BENCHMARKS[tool].parse(without_prompts(text))
            except ParseError:  # the parser failed at another tool's output
                continue
            if len(whole) == sum(len(run.values) for run in own):
                variants = (found.variant for found in whole)
                for run in own:
                    run.values = [value._replace(variant=next(variants)) for value in run.values]


def _name_programs(runs: Sequence[Run]) -> None:
    """Keep `time gzip` and `time make` apart, by the words that their commands do not share.

    This leaves out a prefix that all commands share, such as `docker run`. Commands that differ only in
    numbers may be runs of one configuration, so they stay together.
    """
    for tool in _WRAPPERS:
        own = [run for run in runs if run.labels["benchmark"] == tool and re.match(PROMPT, run.hint)]
        words = {run.hint: _typed_words(run.hint) for run in own}
        if len({re.sub(r"\d+", "", " ".join(typed)) for typed in words.values()}) > 1:
            shared = set.intersection(*map(set, words.values()))
            for run in own:
                typed = words[run.hint]
                run.labels["command"] = " ".join([word for word in typed if word not in shared] or typed[-1:])


def _name_cores(runs: Sequence[Run], text: str) -> None:
    """Early versions of sbc-bench pin 7-Zip to a little core and then to a big one, with no heading."""
    pinned = [run for run in runs if run.labels.get("busy_cores") == "one" and "cpu" not in run.labels]
    if pinned and len(pinned) == 2 * text.count("Executing tinymembench on a big core"):
        for run, kind in zip(pinned, cycle(("little", "big"))):
            run.labels["cpu"] = kind


def _typed_words(command: str) -> list[str]:
    """The words of the measured command, without the prompt, `time` or `perf stat`, and redirections."""
    typed = re.sub(r"^.*?[$#%>](?: |$)", "", command, count=1)
    typed = re.sub(r"^.*?\b(?:time|perf stat) |\d?&?>+ ?\S+|\|&? *tee .*|\bsudo ", " ", typed)
    return typed.split() or [typed.strip() or "none"]


def _tell_of_doubts(runs: Sequence[Run], path: str, given: Collection[str]) -> None:
    pools: dict[object, list[Run]] = defaultdict(list)
    for run in runs:
        pools[frozenset(run.labels.items())].append(run)
    doubts: dict[str, None] = {}
    for pool in pools.values():
        tool = pool[0].labels["benchmark"]
        if pool[1:] and tool in SIGNS and (doubt := SIGNS[tool].doubt):
            series: dict[object, list[float]] = defaultdict(list)
            for value in (value for run in pool for value in run.values):
                series[value.metric, value.variant].append(value.value)
            spread = max((max(own) / min(own) for own in series.values() if min(own) > 0), default=1)
            if why := doubt(dict.fromkeys([*given, *pool[0].metrics]) | pool[0].labels, spread):
                doubts[f"In {path}, some {tool} runs are treated as one configuration, but {why}"] = None
    for sentence in doubts:
        tell(sentence)
