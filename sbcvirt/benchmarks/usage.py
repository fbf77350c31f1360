"""The CPU and memory that the measured guests use while they work. It runs `beside` another benchmark."""

import re

from sbcvirt.benchmarks.base import Benchmark, Measurement, Metric
from sbcvirt.benchmarks.checks import refuse
from sbcvirt.support.errors import ParseError
from sbcvirt.support.shell import library

NAME = "usage"
SPAN = "run_seconds"  # the controller adds this line, since the run may be timed on the peer


def parse(text: str) -> list[Measurement]:
    refuse(NAME, text, "not found", "Install that program on the board.")
    cpu, kib, span = (
        [float(number) for number in re.findall(rf"^{key} (\d+\.?\d*)$", text, re.MULTILINE)]
        for key in ("cpu_seconds", "memory_kib", SPAN)
    )
    if len(cpu) != 2 or not kib or not any(span):
        raise ParseError(
            "The guests' use of CPU and memory could not be read. Let a run take a second or more."
        )
    return [
        Measurement("cpu", 100 * (cpu[1] - cpu[0]) / span[0]),
        Measurement("memory_mean", 1024 * sum(kib) / len(kib)),
        Measurement("memory_peak", 1024 * max(kib)),
    ]


BENCHMARK = Benchmark(
    NAME,
    library("benchmarks/usage"),
    {"cpu": Metric("%"), "memory_mean": Metric("B"), "memory_peak": Metric("B")},
    parser=parse,
    memory=lambda _: 2e6,
    seconds=lambda _: 0,
)
