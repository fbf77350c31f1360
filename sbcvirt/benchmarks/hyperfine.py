"""Process creation: hyperfine starts a program that does nothing, and waits for it, again and again."""

import re

from sbcvirt.benchmarks.base import Benchmark, Measurement, Metric, Tool
from sbcvirt.benchmarks.checks import positive, refuse, require_results
from sbcvirt.support.shell import library

_HEADER = "command,mean,"
_MEAN = re.compile(rf"{_HEADER}.*\s+[^,\n]+,(\d+\.\d+),")


def parse(text: str) -> list[Measurement]:
    refuse("hyperfine", text, r"^\s*[Ee]rror:", "It needs version 1.13 or later.")
    means = _MEAN.findall(text)
    require_results("hyperfine", text, len(means), _HEADER)
    return [
        Measurement("processes", 1 / positive("hyperfine", float(mean), "Run it again.")) for mean in means
    ]


BENCHMARK = Benchmark(
    "hyperfine",
    library("benchmarks/numbers", "benchmarks/hyperfine"),
    {"processes": Metric("1/s")},
    settings={"processes": 1000},
    needs=[Tool("hyperfine", packages={"apt": "hyperfine", "apk": "hyperfine"})],
    parser=parse,
    version="hyperfine --version",
    memory=lambda _: 8e6,
    seconds=lambda s: 0.1 + int(s["processes"]) / 700,
)
