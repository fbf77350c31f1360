"""The round-trip time of a small TCP message, with qperf.

- `seconds` is the length of a run.
- `message_bytes` is the size of the message.
"""

import re

from sbcvirt.benchmarks.base import Benchmark, Measurement, Metric, Tool
from sbcvirt.benchmarks.checks import REACH_SERVER, positive, refuse, require_results
from sbcvirt.support.shell import library
from sbcvirt.units import conversion

_LATENCY = re.compile(r"tcp_lat:\s+latency\s*=\s*(\d[\d,]*\.?\d*) (ns|us|ms|sec)\b")
_TOOL = Tool("qperf", packages={"apt": "qperf"})


def parse(text: str) -> list[Measurement]:
    refuse("qperf", text, "failed|timed out|unable to|not responding", REACH_SERVER)
    results = _LATENCY.findall(text)
    require_results("qperf", text, len(results), "tcp_lat:")
    # qperf's latency is for one direction.
    seconds = (2 * float(number.replace(",", "")) * conversion(unit, "s") for number, unit in results)
    return [Measurement("round_trip", positive("qperf", each, REACH_SERVER)) for each in seconds]


BENCHMARK = Benchmark(
    "qperf",
    library("benchmarks/numbers")
    + 'whole_numbers "seconds and message_bytes" 1 "$seconds" "$message_bytes"\n'
    'qperf "$address" -lp "$port" -ip $((port + 1)) -t "$seconds" -m "$message_bytes" -uu -e 6 tcp_lat',
    {"round_trip": Metric("s")},
    settings={"seconds": 10, "message_bytes": 64},
    needs=[_TOOL],
    parser=parse,
    version="qperf --version",
    server='exec qperf -lp "$port"',
    server_needs=[_TOOL],
    memory=lambda _: 3e6,
    seconds=lambda s: float(s["seconds"]) + 0.3,
)
