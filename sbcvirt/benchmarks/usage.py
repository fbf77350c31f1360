"""The CPU and memory that the guests use, while another benchmark runs.

Give an experiment `beside=["usage"]` to use it. It needs root. Each metric is the sum over the
measured guests.

- `cpu` is their CPU time during the run, in percent of one core. It comes from a container's
  cgroup, or from QEMU's process.
- `memory_mean` and `memory_peak` are the memory of their processes. This includes only their part
  of shared pages, and not the page cache. It is read twice a second, so a short peak can be missed.

The daemons of the container engine are not counted. Some of the kernel's work on a guest's network
packets is not counted either. A server's CPU time includes any load that the client's `prepare`
causes. For KVM, the memory is what the VM has taken from the board so far. Xen, VirtualBox and your
own guests give no result.
"""

import re

from sbcvirt.benchmarks.base import Benchmark, Measurement, Metric
from sbcvirt.benchmarks.checks import refuse
from sbcvirt.support.errors import ParseError
from sbcvirt.support.shell import library

NAME = "usage"
SPAN = "run_seconds"  # sbcvirt adds this line on your computer, since the run may be timed on the peer


def parse(text: str) -> list[Measurement]:
    refuse(NAME, text, "not found", "Install that program on the board.")
    cpu, kib, span = (
        [float(number) for number in re.findall(rf"^{key} (\d+\.?\d*)$", text, re.MULTILINE)]
        for key in ("cpu_seconds", "memory_kib", SPAN)
    )
    if len(cpu) != 2 or not kib or not any(span):
        raise ParseError(
            "The guests' use of CPU and memory could not be read. Make each run last at least one second."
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
