"""Memory bandwidth and latency, with tinymembench.

Debian has no package for it, so put your build on the board's PATH. sbcvirt has never run the real
program. The parser was written from its source code and from published logs.

`bandwidth` has the factor `test`. The latencies have the factor `block_bytes`, and also `madvise`
if the program tries huge pages. A latency is the extra time compared with the first-level cache, so
it is 0 for small blocks.

Saved logs: sbcvirt reads the report or its rows, also from the fork that sbc-bench uses. If two
tests have the same name, " (2)" is added to the second. An imported log gets the factors `test`,
`block_bytes`, `madvise` and `cpu`.
"""

import re
from collections import Counter

from sbcvirt import units
from sbcvirt.benchmarks.base import Benchmark, Measurement, Metric, Tool
from sbcvirt.benchmarks.checks import NotRead, cut_off, positive
from sbcvirt.benchmarks.programs import checksum_version
from sbcvirt.benchmarks.signs import Signs

_BANNER = r"tinymembench v(\d\S*) \(simple benchmark"
_TEST = r"(?m)(?:^|[|\]>:])[ \t]*([A-Za-z][^:|;\n]{0,80}?)(?<! ) +: +(\d+\.\d) ([MG]i?B/s)"
_TABLE = r"block size :.*single random read / dual random read(?:, \[MADV_(\w+)\])?"
_ROW = r"\b(\d+) : +(\d+\.\d) ns +/ +(\d+\.\d) ns"
# sbc-bench runs it on each kind of core, and says which above it.
_CORE = r"Executing (?:benchmark|tinymembench) on (?:a )?(cpu\d+|big|little)\b.*\s+(?=tinymembench v)"


def parse(text: str) -> list[Measurement]:
    found = [result for run in re.split(r"(?=tinymembench v\d)", text) for result in _of_one_run(run)]
    if not found and re.search(_ROW, text):
        raise NotRead("These tinymembench rows have no heading. Keep the line `block size` too.")
    if not found:
        raise cut_off("tinymembench", text)
    return found


def _of_one_run(text: str) -> list[Measurement]:
    is_whole = "Memory bandwidth tests" in text
    tests, *tables = re.split(_TABLE, text)
    found: list[Measurement] = []
    seen: Counter[str] = Counter()
    for name, rate, unit in re.findall(_TEST, tests if is_whole else text):
        # In a log that was filtered with grep, another tool's lines may look the same.
        if is_whole or re.search(r"(?i)\b(copy|fill|read|scan|load|memcpy|memset)\b", name):
            seen[name] += 1
            again = f" ({seen[name]})" if is_whole and seen[name] > 1 else ""  # a fork repeats a name
            value = positive("tinymembench", float(rate), "Run it again.") * units.conversion(unit, "MB/s")
            found.append(Measurement("bandwidth", value, f"test={name}{again}"))
    lengths = []
    for advice, table in zip(tables[::2], tables[1::2], strict=True):
        pages = f";madvise={advice.lower()}" if advice else ""
        lengths.append(len(rows := re.findall(_ROW, table)))
        for size, *times in rows:
            for name, time in zip(("latency_single", "latency_dual"), times, strict=True):
                found.append(Measurement(name, float(time) / 1e9, f"block_bytes={size}{pages}"))
    # A table without huge pages is followed by another of the same length.
    lacks_rows = not any(lengths) or len(set(lengths)) > 1 or tables[-2] == "NOHUGEPAGE"
    if is_whole and (lacks_rows or re.search(r"ns *\n[ \t]*\d[\d :.ns/]*(?<!ns)(?<!ns )\Z", text)):
        raise cut_off("tinymembench", text)
    return found


BENCHMARK = Benchmark(
    "tinymembench",
    "tinymembench",
    {"bandwidth": Metric("MB/s"), "latency_single": Metric("s"), "latency_dual": Metric("s")},
    needs=[Tool("tinymembench", note="Build it from github.com/ssvb/tinymembench with make.")],
    parser=parse,
    version=checksum_version("tinymembench", "tinymembench"),
    memory=lambda _: 80e6,
    seconds=lambda _: 600,
)


SIGNS = Signs(
    rf"{_BANNER}|{_TABLE}|\b(?:standard mem(?:cpy|set)|libc mem\w+ \w+|C copy|C fill) +: +\d+\.\d MB/s",
    rf"(?:{_CORE})?{_BANNER}",
    {"cpu": lambda text: re.findall(_CORE, text)},
    version=_BANNER,
)
