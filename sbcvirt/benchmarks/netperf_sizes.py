"""The throughput of one TCP stream for several message sizes, with netperf.

- `message_sizes` has the sizes in bytes, separated by spaces.
- `seconds` is the length of the test for each size.

Each result has the factor `message_bytes`. The data uses the port after the server's port, so a
firewall must allow both.

Saved logs: sbcvirt reads the default table of TCP_STREAM.
"""

import re
from dataclasses import replace

from sbcvirt.benchmarks import netperf
from sbcvirt.benchmarks.base import Measurement, Metric
from sbcvirt.benchmarks.checks import cut_off
from sbcvirt.benchmarks.series import numbers, planned
from sbcvirt.support.errors import ParseError
from sbcvirt.support.shell import library

_MESSAGE = re.compile(r"^[ \t]*\d+[ \t]+\d+[ \t]+(\d+)[ \t]+\d+\.\d\d[ \t]", re.MULTILINE)


def parse(text: str) -> list[Measurement]:
    found, sizes = netperf.parse(text), _MESSAGE.findall(text)
    if len(found) != len(sizes):
        raise ParseError("netperf_sizes reads only TCP_STREAM. For other tests, use the benchmark netperf.")
    if len(found) < len(planned(text, "Sizes")):
        raise cut_off("netperf", text)
    return [row._replace(variant=f"message_bytes={size}") for row, size in zip(found, sizes, strict=True)]


BENCHMARK = replace(
    netperf.BENCHMARK,
    name="netperf_sizes",
    command=library("benchmarks/netperf_sizes"),
    metrics={"throughput": Metric("Mbit/s")},
    settings={"message_sizes": "64 1024 16384", "seconds": 10},
    parser=parse,
    seconds=lambda s: len(numbers(s["message_sizes"])) * (float(s["seconds"]) + 0.2),
)
