"""Small files created per second, with fs_mark.

Each file has 4 KiB. fs_mark does not wait for the disk, so the result shows the work of the file
system.

- `batches` is the number of batches. Each batch has 1,000 files.
"""

import re

from sbcvirt.benchmarks.base import Benchmark, Measurement, Metric, Tool
from sbcvirt.benchmarks.checks import positive, refuse, require_results
from sbcvirt.benchmarks.programs import checksum_version
from sbcvirt.support.shell import library

_FILES = 1000  # in each batch. They are deleted before the next, so that none has to be written back.
_RATE = re.compile(r"App Overhead\s+\d+\s+\d+\s+\d+\s+(\d+\.\d)\s+\d+")


def parse(text: str) -> list[Measurement]:
    refuse("fs_mark", text, r"^\s*(Error|fs_mark:|Insufficient)", "Check the free space and inodes.")
    return [_run(part) for part in re.split(r"(?<=\S)\s+(?=Batches to run)", text)]


def _run(text: str) -> Measurement:
    rates = [positive("fs_mark", float(rate), "Run it again.") for rate in _RATE.findall(text)]
    batches = sum(map(int, re.findall(r"Batches to run: (\d+)", text)))
    require_results("fs_mark", text, len(rates) if len(rates) >= batches else 0, "FSUse%")
    return Measurement("files", len(rates) / sum(1 / rate for rate in rates))


BENCHMARK = Benchmark(
    "fs_mark",
    f"files={_FILES}\n" + library("benchmarks/numbers", "benchmarks/fs_mark"),
    {"files": Metric("1/s")},
    settings={"batches": 5},
    needs=[Tool("fs_mark", packages={"apt": "fsmark"})],
    parser=parse,
    version=checksum_version("fs_mark", "fs_mark"),
    disk=True,
    memory=lambda _: 16e6,
    writes=lambda _: 8192 * _FILES,
    seconds=lambda s: 0.1 + int(s["batches"]) / 5,
)
