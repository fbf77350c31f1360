"""CPU speed, as the time for a fixed number of searches for prime numbers.

- `events` is the number of searches in a run.
- `max_prime` is the number at which each search ends.
- `threads` is the number of threads that share the searches.

Saved logs: sbcvirt reads the cpu test, from version 0.4 on. The line `events per second` or
`total time` is enough. An imported log gets the factors `threads` and `max_prime`.

A run that was stopped by a time limit gives no `time`, because that would only repeat the limit.
From version 0.5 on, the output does not say what stopped a run. So if a log from elsewhere ends
just after a whole second, sbcvirt assumes a time limit.
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from itertools import pairwise
from typing import Any

from sbcvirt.benchmarks.base import Benchmark, Measurement, Metric, Tool
from sbcvirt.benchmarks.checks import NoResult, NotRead, cut_off, positive, refuse, require_results
from sbcvirt.benchmarks.signs import Reader, Result, Signs, each_run, if_spread, integers, results
from sbcvirt.support.errors import ParseError
from sbcvirt.support.shell import library

_BANNER = r"\bsysbench \d+\.\d\S*(?::| \(using)"  # `sysbench --version` prints neither ending
_BEGUN = "Running the test with"
_ENDED = r"total number of events: *\d+\s|fsync: IOPS="
# Lines that only one test prints.
TESTS = {
    "cpu": r"Prime numbers limit|Doing CPU performance|prime number checked|events per second:",
    "memory": r"memory speed test with the|Doing memory operations speed"
    r"|\d Mi?B transferred \(\d+\.\d\d Mi?B/sec\)",
    "fileio": r"\d[KMGT]?i?[Bb] total file size"
    r"|\b(?:reads|writes)/s: +\d+\.\d\d\s|\b(?:read|written), Mi?B/s:"
    r"|\b(?:read: |write:) IOPS=\d+\.\d\d \d|Written \S+ +Total transferred",
}
_NO_TEST = (
    r"Creating (?:files for|table)|Removing test files|Dropping table|Compiled-in tests|\w options:\n +--"
)
_SCRIPT = "SQL statistics|OLTP test statistics"
_THREADS = r"Number of threads: *(\d+)"
_RESULT = (
    r"events per second: *(?P<rate>\d+\.\d\d)\b|(?:total time|time elapsed): *(?P<time>\d+\.\d+)s"
    r"|total number of events: *(?P<events>\d+)\s"
)
_MORE_WORK = "Increase the setting `events` or `max_prime`."


def parse(text: str) -> list[Measurement]:
    runs = results(_RESULT, own := checked(text, "cpu", "Check its settings and free memory."))
    rated = sum("rate" in run.fields for run in runs)
    if own.count("events per second") > rated:
        raise cut_off("sysbench", text)
    if 0 < rated < len(runs) and _BEGUN not in own:
        raise ParseError(
            "These lines are from different sysbench tests or versions. Put each in its own file."
        )
    # With no count of events, only equal whole seconds show that the clock set the times.
    seconds = {run.fields.get("time", "").partition(".")[0] for run in runs}
    found = []
    for run in runs:
        time, rate, events = (float(run.fields.get(name, 0)) for name in ("time", "rate", "events"))
        if "time" in run.fields:
            positive("sysbench", time, _MORE_WORK)
            rate = rate or events / time
            if not ((rate or len(seconds) == 1) and _stopped_by_clock(own, run, time, events or rate * time)):
                found.append(Measurement("time", time))
        if "rate" in run.fields or {"time", "events"} <= run.fields.keys():
            found.append(Measurement("events", positive("sysbench", rate, _MORE_WORK)))
    if runs and not found:
        raise NotRead(
            "These sysbench lines give only the time limit, or only a count, so sbcvirt cannot compute a "
            'result. Keep "events per second", or both "total time" and "total number of events".'
        )
    require_results("sysbench", text, len(runs))
    return found


def checked(text: str, test: str, advice: str) -> str:
    """Return the output of one of sysbench's tests. Raise an error if a run failed or is cut off."""
    refuse("sysbench", text, r"(?<!: )\bFATAL: |^\s*(Unknown|invalid) (option|command)", advice)
    own = _only(text, test)
    if text.strip() and not own.strip():
        if re.search(_NO_TEST, text) and _BEGUN not in text:
            raise NoResult("This is sysbench's prepare, cleanup or help, which measures nothing.")
        if any(re.search(sign, text) for name, sign in TESTS.items() if name != test):
            raise NoResult(
                f"This output has no run of sysbench's {test} test. Use the benchmark sysbench for the cpu "
                "test, and sysbench_memory or sysbench_fileio for those tests."
            )
        raise NotRead(
            "This is sysbench's threads or mutex test, or a script such as oltp, which sbcvirt cannot read. "
            "Put its results in a table to import them."
        )
    ended = len(re.findall(_ENDED, text))
    if text.count(_BEGUN) > ended or text.count("total number of events") > ended:
        raise cut_off("sysbench", text)
    if re.search(_BANNER, own) and not re.search(f"{_ENDED}|{TESTS[test]}|total time:", own):
        raise cut_off("sysbench", text)
    return own


@lru_cache(maxsize=len(TESTS))  # the reader of each setting calls this
def _only(text: str, test: str) -> str:
    """Remove the output that is clearly from another test, or from prepare or cleanup."""
    start = SIGNS.start if re.search(_BANNER, text) else _BEGUN
    cuts = [0, *(found.start() for found in re.finditer(start, text)), len(text)]
    parts = [text[begin:end] for begin, end in pairwise(cuts)]
    kept, all_ended = [], text.count(_BEGUN) <= len(re.findall(_ENDED, text))
    for part in parts:
        named = [name for name, sign in TESTS.items() if re.search(sign, part)]
        # The tests that print no name of their own are known only once they have ended.
        is_nameless = re.search(_SCRIPT, part) or (_BEGUN in part and (all_ended or re.search(_ENDED, part)))
        if is_nameless and named == ["cpu"] and "Threads started" in part and "prime" not in part.lower():
            named = []
        if test in named:
            # Every test prints these lines, so among several they cannot be told apart.
            kept.append(re.sub(r"total time:|time elapsed:|total number of", "", part) if named[1:] else part)
        elif not (named or is_nameless or re.search(_NO_TEST, part)):
            kept.append(part)
    own = "".join(kept)
    return own if len(kept) == len(parts) or re.search(f"{SIGNS.seen}|{TESTS[test]}|{_BEGUN}", own) else ""


def _stopped_by_clock(text: str, run: Result, time: float, events: float) -> bool:
    if "Time limit exceeded" in run.text:
        return True
    would_say = "Fixed work:" in text or "Test execution summary" in run.text  # sbcvirt, or version 0.4
    if would_say and "Time limit exceeded" not in text:
        return False
    # Later versions do not say. The clock stops a run just after a whole second, once each thread has
    # ended its event, and seldom at a round count.
    under_way = max([16, *map(int, re.findall(_THREADS, run.text))])
    overshoot = 0.05 if not events else 0.01 if events % 1000 == 0 else 0.05 + under_way * time / events
    return time >= 1 and time % 1 < overshoot


def signs(test: str, result: str, readers: Mapping[str, Reader], seen: str = "", **more: Any) -> Signs:
    """Make the `Signs` of one of sysbench's tests. `result` is the pattern of its `results`."""

    def in_own_runs(read: Reader) -> Reader:
        return lambda text: read(_only(text, test))

    settings = each_run(result, {"threads": integers(_THREADS), **readers})
    return Signs(
        seen or TESTS[test],
        rf"(?:Fixed work: .*\n[ \t]*)?{_BANNER}",
        {name: in_own_runs(read) for name, read in settings.items()},
        version=r"\bsysbench (\d+\.\d+(?:\.\d+)?)",
        **more,
    )


BENCHMARK = Benchmark(
    "sysbench",
    library("benchmarks/sysbench"),
    {"time": Metric("s"), "events": Metric("1/s")},
    settings={"events": 10000, "max_prime": 10000, "threads": 1},
    needs=[Tool("sysbench", packages={"apt": "sysbench", "apk": "sysbench"})],
    parser=parse,
    version="sysbench --version",
    memory=lambda s: 8e6 + 1e6 * int(s["threads"]),
    seconds=lambda s: 0.1 + int(s["events"]) / 1500 * (int(s["max_prime"]) / 10000) ** 1.4,
)


SIGNS = signs(
    "cpu",
    _RESULT,
    {"max_prime": integers(r"(?:Prime numbers limit|prime number checked in CPU test): *(\d+)")},
    seen=rf"{_BANNER}|(?:events per second|total number of events): +\d|\btotal time: +\d+\.\d{{4}}s",
    doubt=if_spread(1.5, "If their threads, primes, events or cores differ, put each kind in its own file."),
)
