"""The throughput of one TCP stream, with nuttcp.

- `seconds` is the length of a run.
- `direction` is "receive" or "transmit", as the server sees it.

The throughput is the one that the receiver measured. The data uses the port after the server's
port, so a firewall must allow both. nuttcp needs ports from 5000 up. The server of version 6.1.2
crashes if /proc is not mounted.

Saved logs: sbcvirt reads the brief output and that of `-v` and `-fparse`, with or without
intervals. UDP also gives the metric `loss`, in percent. An imported log gets the factors
`protocol`, `streams` and `target_mbit`.
"""

import re

from sbcvirt.benchmarks.base import Measurement, Metric, Tool
from sbcvirt.benchmarks.checks import REACH_SERVER, cut_off, positive, refuse, require_results
from sbcvirt.benchmarks.logged import LOSS, Logged
from sbcvirt.benchmarks.signs import Signs, integers
from sbcvirt.support.shell import library

_RATE = r"(?:=\s*(?=[\d.]+\s+Mbps)|rate_Mbps=)(\d+\.\d{4})"
# Interval lines look like the brief total, but only the total has the CPU shares.
_TOTAL = re.compile(rf"nuttcp-r\b.*{_RATE}|{_RATE}\s+(?:Mbps\s+\d+\s+%TX|tx_cpu=)")
_DROPPED = re.compile(r"(-?\d+) / +(\d+) drop/pkt|drop=(-?\d+) pkt=(\d+) ")
_TOOL = Tool("nuttcp", packages={"apt": "nuttcp"})


def parse(text: str) -> list[Measurement]:
    # In classic mode no server answered, and the figure is the sender's.
    for complaint in (r"\bnuttcp[\w-]*: .*Error\b|\*\*\* transfer interrupted", '"classic" mode'):
        refuse("nuttcp", text, complaint, REACH_SERVER)
    totals = list(_TOTAL.finditer(text))
    rest = text[totals[-1].end() :].partition("nuttcp-t")[0] if totals else text
    if re.search(r"\sMB\s+/ +[\d.]|real_sec.*rate_", rest):
        raise cut_off("nuttcp", text)
    require_results("nuttcp", text, len(totals), r"nuttcp-t\b.*socket$", r"\d %TX")
    found = []
    for total in totals:
        found.append(Measurement("throughput", positive("nuttcp", float(total[1] or total[2]), REACH_SERVER)))
        if dropped := _dropped(total):
            lost, packets = (int(number) for number in dropped.groups() if number)
            found.append(Measurement("loss", 100 * max(lost, 0) / packets))
    return found


def _dropped(total: re.Match[str]) -> re.Match[str] | None:
    """UDP's lost packets are on the total's line, or with -v on the next."""
    after = re.compile(r".*(?:\n\s*nuttcp-r\b.*)?" if total[1] else ".*").match(total.string, total.end())
    return _DROPPED.search(after[0] if after else "")


BENCHMARK = Logged(
    "nuttcp",
    library("benchmarks/nuttcp"),
    {"throughput": Metric("Mbit/s")},
    log_metrics=LOSS,
    settings={"seconds": 10, "direction": "receive"},
    needs=[_TOOL],
    parser=parse,
    version="nuttcp -V",
    server='exec nuttcp -S -4 --nofork --no3rdparty -P"$port"',
    server_needs=[_TOOL],
    memory=lambda _: 2e6,
    seconds=lambda s: float(s["seconds"]) + 0.5,
)


SIGNS = Signs(
    r"nuttcp-[tr]\b.*:|\d %TX \d|rate_Mbps=| MB / +[\d.]+ sec =",
    settings={
        "protocol": lambda text: ["udp" if _dropped(total) else "tcp" for total in _TOTAL.finditer(text)],
        "streams": integers(r"nuttcp-t\b.* nstream=(\d+)"),
        "target_mbit": lambda text: [
            float(rate) for rate in re.findall(r"nuttcp-t\b.* rate.limit ?= ?(\d+\.\d+) ", text)
        ],
    },
    version=r"nuttcp-[tr]\b.*: v(\d[\d.]*)",
    options=("target_mbit",),
)
