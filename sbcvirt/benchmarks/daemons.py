"""What a platform takes before its first guest: the resident memory of its daemons, such as dockerd."""

from dataclasses import replace

from sbcvirt.benchmarks import startup
from sbcvirt.benchmarks.base import Metric

BENCHMARK = replace(
    startup.BENCHMARK,
    name="daemons",
    command='echo "daemon_memory $daemon_memory"',
    metrics={"daemon_memory": Metric("B", r"^daemon_memory (\S+)")},
)
