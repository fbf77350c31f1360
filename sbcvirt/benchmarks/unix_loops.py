"""The speed of the CPU, processes, pipes and system calls; a UnixBench substitute.

The program is one C file that comes with sbcvirt. Its code is not that of UnixBench, so do not
compare the results of the two.

- `seconds` is the length of each of the nine loops.

`context_switch` counts round trips, and `shell8` counts batches of eight scripts.
"""

import re
from pathlib import Path

from sbcvirt.benchmarks.base import Benchmark, Measurement, Metric, Tool
from sbcvirt.benchmarks.checks import cut_off, positive, refuse
from sbcvirt.benchmarks.signs import Signs

_TESTS = [
    "integer", "floating_point", "execl", "pipe", "context_switch", "spawn", "shell1", "shell8", "syscall",
]  # fmt: skip
_RESULT = re.compile(r"sbcvirt-unix-loops\s+(\w+):\s+(\d+)\s+rounds\s+in\s+(\d+\.\d+)\s+s")


def parse(text: str) -> list[Measurement]:
    refuse(
        "unix_loops",
        text,
        "sbcvirt-unix-loops: ",
        "Check the setting `seconds`, the free memory and the free space.",
    )
    results = _RESULT.findall(text)
    if not results or len(results) % len(_TESTS) or text.count("sbcvirt-unix-loops ") > len(results):
        raise cut_off("unix_loops", text)
    return [
        Measurement(
            test, float(rounds) / positive("unix_loops", float(elapsed), "Increase the setting `seconds`.")
        )
        for test, rounds, elapsed in results
    ]


BENCHMARK = Benchmark(
    "unix_loops",
    'sbcvirt-unix-loops "$seconds"',
    {test: Metric("1/s") for test in _TESTS},
    settings={"seconds": 10},
    needs=[Tool("sbcvirt-unix-loops", source=Path(__file__).with_suffix(".c"))],
    parser=parse,
    version="sbcvirt-unix-loops --version",
    memory=lambda _: 16e6,
    seconds=lambda s: 0.2 + 1.1 * len(_TESTS) * float(s["seconds"]),
)


SIGNS = Signs("sbcvirt-unix-loops")
