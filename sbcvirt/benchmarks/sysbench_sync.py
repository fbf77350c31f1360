"""Synchronous writes per second, like those of a database, with sysbench.

Each write puts 4 KiB into a file of 4 MiB, and then calls fdatasync to wait for the disk.

- `writes` is the number of writes in a run.
"""

import re

from sbcvirt.benchmarks import sysbench
from sbcvirt.benchmarks.base import Benchmark, Measurement, Metric
from sbcvirt.benchmarks.checks import positive, refuse, require_results
from sbcvirt.support.shell import library

_FILE_MIB = 4
_FILEIO = f"sysbench fileio --file-num=1 --file-total-size={_FILE_MIB}M --file-block-size=4096"
_RATE = re.compile(r"\b(?:writes/s:\s*|write:\s*IOPS=)(\d+\.\d\d)\s")


def parse(text: str) -> list[Measurement]:
    refuse("sysbench", text, r"FATAL|^\s*(Unknown|invalid) ", "Check its settings and the free space.")
    rates = _RATE.findall(text)
    require_results("sysbench", text, len(rates), "Running the test with")
    return [
        Measurement("writes", positive("sysbench", float(rate), "Increase the setting `writes`."))
        for rate in rates
    ]


BENCHMARK = Benchmark(
    "sysbench_sync",
    library("benchmarks/numbers") + 'whole_numbers writes 1 "$writes"\n'
    f"{_FILEIO} --file-test-mode=rndwr --file-fsync-all=on --file-fsync-mode=fdatasync --file-fsync-end=off "
    '--events="$writes" --time=0 run',
    {"writes": Metric("1/s")},
    settings={"writes": 200},
    needs=sysbench.BENCHMARK.needs,
    prepare=f"{_FILEIO} prepare",
    parser=parse,
    version=sysbench.BENCHMARK.version,
    disk=True,
    memory=lambda _: 16e6,
    writes=lambda s: _FILE_MIB * 2**20 + 4096 * int(s["writes"]),
    seconds=lambda s: 0.3 + int(s["writes"]) / 200,
)
