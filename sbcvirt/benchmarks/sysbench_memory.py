"""Memory bandwidth, with sysbench; a substitute for PassMark's memory tests.

One thread reads a block in order, and then writes it.

- `block_mib` is the size of the block, in MiB. It must be a power of two.
- `passes` is how often the block is read, and how often it is written.

Saved logs: sbcvirt reads the memory test, from version 0.4 on. If the line `operation` is missing,
as in version 0.5, the metric is named `throughput`. An imported log gets the factors `threads`,
`block_kib`, `scope` and `access`.
"""

import math
import re

from sbcvirt.benchmarks import sysbench
from sbcvirt.benchmarks.base import Measurement, Metric
from sbcvirt.benchmarks.checks import Mixed, NotRead, cut_off, positive, require_results
from sbcvirt.benchmarks.logged import Logged
from sbcvirt.benchmarks.signs import Level, if_spread, one_of
from sbcvirt.support.shell import library

_OPERATION = r"\boperation(?:s type)?: (read|write)"
_RATE = r"transferred \((\d+\.\d+) Mi?B/sec"  # before version 1.0, MB also means 2^20 bytes


def parse(text: str) -> list[Measurement]:
    own = sysbench.checked(text, "memory", "Set `block_mib` to a power of two that fits in memory.")
    rates = re.findall(_RATE, own)
    if not rates and re.search(r"\boperation(?:s type)?: none", own):
        raise NotRead("This sysbench memory test neither read nor wrote. Run it with another --memory-oper.")
    require_results("sysbench", own, len(rates), _OPERATION, r"\d Mi?B transferred")
    if 2 * text.count("Reading, then writing") > len(rates):
        raise cut_off("sysbench", text)
    found: list[Measurement] = []
    running: list[str] = []
    for operation, rate in re.findall(f"{_OPERATION}|{_RATE}", own):
        if operation:
            running.append(operation)
            continue
        if len(set(running)) > 1:
            raise Mixed("operation")
        metric = running.pop() if running else found[-1].metric if found else "throughput"
        found.append(
            Measurement(
                metric, positive("sysbench", float(rate), "Increase the setting `passes`.") * 2**20 / 1e6
            )
        )
    return found


BENCHMARK = Logged(
    "sysbench_memory",
    library("benchmarks/sysbench_memory"),
    {"read": Metric("MB/s"), "write": Metric("MB/s")},
    log_metrics={"throughput": Metric("MB/s")},  # for lines that show neither read nor write
    settings={"block_mib": 64, "passes": 100},
    needs=sysbench.BENCHMARK.needs,
    parser=parse,
    version=sysbench.BENCHMARK.version,
    memory=lambda s: 8e6 + int(s["block_mib"]) * 2**20,
    seconds=lambda s: 0.2 + int(s["block_mib"]) * int(s["passes"]) / 1500,
)


def _block_kib(text: str) -> list[Level]:
    """Version 0.5 does not print it, and the others print 0 below 1 KiB. It is always a power of two."""
    if printed := re.findall(r"block size: ([1-9]\d*)K", text):
        return [int(size) for size in printed]
    moved = re.findall(r"(?:performed|Total operations): ([1-9]\d*) \(.*\s+(\d+\.\d\d) Mi?B trans", text)
    return [2 ** round(math.log2(1024 * float(mib) / int(count))) for count, mib in moved if float(mib)]


_MAY_BE_MIXED = if_spread(
    1.1,
    "The lines do not say whether memory was read or written. If both were, put each in its own file, with "
    "read or write in its name.",
    unless="direction",
)
SIGNS = sysbench.signs(
    "memory",
    _RATE,
    {
        "block_kib": _block_kib,
        "scope": one_of({r"scope(?: type)?: local": "local"}),
        # Only the command shows it.
        "access": one_of({r"(?m)^(?!.*sysbench .*sysbench ).*access-mode[= ]rnd": "random"}),
    },
    heading=r"sysbench .*\bmemory\b",
    options=("scope", "access"),
    doubt=lambda told, spread: _MAY_BE_MIXED(told, spread) if "throughput" in told else "",
    counts=lambda text: [1] * len(parse(text)),
)
