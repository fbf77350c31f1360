"""The CPU time that the whole board uses for each Gbit of one TCP stream.

This shows the cost of a platform even when every system reaches the full speed of the link.

- `seconds` is the length of a run.
- `direction` is "receive" or "transmit", as the server sees it.
"""

import re
from dataclasses import replace

from sbcvirt.benchmarks import iperf3
from sbcvirt.benchmarks.base import Benchmark, Measurement, Metric
from sbcvirt.benchmarks.checks import positive, require_results

BOARD_CPU = "The board's CPU seconds:"  # sbcvirt adds this line to each instance's output
_RECEIVED = re.compile(r'"sum_received":[^}]*?"bytes":\s*(\d+)')


def parse(text: str) -> list[Measurement]:
    iperf3.parse(text)
    runs = list(zip(_RECEIVED.findall(text), re.findall(rf"{BOARD_CPU} (-?\d+\.\d+)\s", text), strict=False))
    require_results("iperf3_cpu", text, len(runs), '"sum_received"')
    advice = "Increase the setting `seconds`."
    return [
        Measurement("cpu_per_gbit", positive("The board", float(busy), advice) / (8e-9 * int(received)))
        for received, busy in runs
    ]


def reads_board_cpu(benchmark: Benchmark) -> bool:
    return benchmark.parser is parse


BENCHMARK = replace(iperf3.BENCHMARK, name="iperf3_cpu", metrics={"cpu_per_gbit": Metric("s")}, parser=parse)
