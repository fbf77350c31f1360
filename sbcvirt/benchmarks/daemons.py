"""The memory that a platform uses before its first guest starts.

`daemon_memory` is the resident memory of the platform's daemons, such as dockerd and containerd.
"""

from dataclasses import replace

from sbcvirt.benchmarks import startup
from sbcvirt.benchmarks.base import Metric

BENCHMARK = replace(
    startup.BENCHMARK,
    name="daemons",
    command='echo "daemon_memory $daemon_memory"',
    metrics={"daemon_memory": Metric("B", r"^daemon_memory (\S+)")},
)
