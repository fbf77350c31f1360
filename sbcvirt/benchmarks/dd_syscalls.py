"""System calls per second, while dd copies one byte at a time.

- `calls` is the number of system calls in a run. Half of them are reads, and half are writes.
"""

import re

from sbcvirt.benchmarks import dd
from sbcvirt.benchmarks.base import Benchmark, Measurement, Metric
from sbcvirt.benchmarks.checks import positive, refuse, require_results
from sbcvirt.support.shell import library

_RESULT = re.compile(r"(\d+)\+0 records out\s+\d+ bytes? .*?, (\d+\.?\d*(?:e-\d+)?) ?(?:s|seconds),")


def parse(text: str) -> list[Measurement]:
    refuse("dd", text, r"\bdd: (?!warning)", "Check that /dev/zero and /dev/null can be opened.")
    results = _RESULT.findall(text)
    require_results("dd", text, len(results), "records in")
    return [
        Measurement(
            "calls", 2 * int(copies) / positive("dd", float(seconds), "Increase the setting `calls`.")
        )
        for copies, seconds in results
    ]


BENCHMARK = Benchmark(
    "dd_syscalls",
    library("benchmarks/numbers", "benchmarks/dd_syscalls"),
    {"calls": Metric("1/s")},
    settings={"calls": 2_000_000},
    needs=dd.BENCHMARK.needs,
    parser=parse,
    version=dd.BENCHMARK.version,
    memory=lambda _: 2e6,
    seconds=lambda s: 0.1 + int(s["calls"]) / 1.5e6,
)
