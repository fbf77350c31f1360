"""Context switches per second, with sysbench's threads test.

Each thread gives up its core to the next thread.

- `switches` is the number of switches in a run.
- `threads` is the number of threads. It must be higher than the number of the system's cores.
"""

import re

from sbcvirt.benchmarks import sysbench
from sbcvirt.benchmarks.base import Benchmark, Measurement, Metric
from sbcvirt.benchmarks.checks import positive, refuse, require_results
from sbcvirt.support.errors import ParseError
from sbcvirt.support.shell import library

_YIELDS = 1000  # in each of sysbench's events
_RESULT = re.compile(r"(?:total time|time elapsed):\s*(\d+\.\d+)s\s+total number of events:\s*(\d+)\s")


def parse(text: str) -> list[Measurement]:
    refuse("sysbench", text, r"FATAL|^\s*(Unknown|invalid) ", "Check its settings and free memory.")
    if any(re.search(sign, text) for sign in sysbench.TESTS.values()):
        raise ParseError("This output has other sysbench tests. Put the threads test in its own file.")
    results = _RESULT.findall(text)
    require_results("sysbench", text, len(results), "Running the test with")
    return [
        Measurement(
            "switches",
            _YIELDS * int(events) / positive("sysbench", float(time), "Increase the setting `switches`."),
        )
        for time, events in results
    ]


BENCHMARK = Benchmark(
    "sysbench_threads",
    f"yields={_YIELDS}\n" + library("benchmarks/numbers", "benchmarks/sysbench_threads"),
    {"switches": Metric("1/s")},
    settings={"switches": 300_000, "threads": 8},  # with more threads than cores, one is always waiting
    needs=sysbench.BENCHMARK.needs,
    parser=parse,
    version=sysbench.BENCHMARK.version,
    memory=lambda _: 16e6,
    seconds=lambda s: 0.1 + int(s["switches"]) / 300_000,
)
