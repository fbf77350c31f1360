"""The speed of reads and writes in one file, with sysbench.

sysbench must be version 1.0 or later.

- `mode` is "rndrd", "rndwr" or "rndrw" for random reads, writes or both. It is "seqrd", "seqwr" or
  "seqrewr" to read, write or rewrite in order.
- `block_kib` is the size of one read or write, in KiB.
- `file_mib` is the size of the file, in MiB.
- `operations` is the number of reads and writes in a run.
- `threads` is the number of threads.
- `direct` is True for direct I/O, or False to use the page cache.
- `fsync_every` is the number of operations between two calls of fsync. With 0, there is only one,
  at the end.

A run gives the metrics for reading only if it read, and those for writing only if it wrote.

Saved logs: sbcvirt reads the fileio test of versions 0.4, 0.5, 1.0 and 1.1. Only version 1.0 was
tried with the real tool. The output of `prepare` gives no result. An imported log gets the factors
`threads`, `mode`, `block_kib`, `file_mib`, `files`, `direct`, `fsync_every`, `open_sync`, `io_mode`
and `read_ratio`.
"""

import re

from sbcvirt.benchmarks import sysbench
from sbcvirt.benchmarks.base import Benchmark, Measurement, Metric, Settings
from sbcvirt.benchmarks.checks import positive, require_results
from sbcvirt.benchmarks.signs import Level, Reader, if_spread, integers, one_of, results
from sbcvirt.support.shell import library

_SIZE = r"[\d.]+[KMGT]?(?:i?B|b)"  # in powers of 1024, and `b` also means bytes
_RATE = r"\d+\.\d\d"
_RESULT = "|".join(
    [
        # Version 1.0
        rf"\breads/s: +(?P<reads>{_RATE})\b",
        rf"\bwrites/s: +(?P<writes>{_RATE})\b",
        rf"\bread, Mi?B/s: +(?P<read>{_RATE})\b",
        rf"\bwritten, Mi?B/s: +(?P<write>{_RATE})\b",
        # 1.1
        rf"\bread: +IOPS=(?P<new_reads>{_RATE}) (?P<new_read>{_RATE}) MiB/s",
        rf"\bwrite: +IOPS=(?P<new_writes>{_RATE}) (?P<new_write>{_RATE}) MiB/s",
        # 0.4 and 0.5 give amounts, and one rate for both directions.
        r"Operations performed: +(?P<all_reads>\d+) (?:Read|reads), (?P<all_writes>\d+) [Ww]rite",
        rf"\bRead (?P<all_read>{_SIZE}) +Written (?P<all_write>{_SIZE}) +Total transferred "
        rf"(?P<total>{_SIZE}) +\((?P<rate>{_SIZE})/sec",
    ]
)
_METRICS = {"read": Metric("MB/s"), "write": Metric("MB/s"), "reads": Metric("1/s"), "writes": Metric("1/s")}
_MODES = {
    "sequential write": "seqwr",
    "sequential rewrite": "seqrewr",
    "sequential read": "seqrd",
    "random read": "rndrd",
    "random write": "rndwr",
    "random r/w": "rndrw",
}
_SHELL = library("benchmarks/numbers", "benchmarks/sysbench_fileio")
_MORE_WORK = "Increase the setting `operations`."


def parse(text: str) -> list[Measurement]:
    return [found for run in _runs(text) for found in run]


def _runs(text: str) -> list[list[Measurement]]:
    own = sysbench.checked(text, "fileio", "Check its settings, the free space, and that prepare has run.")
    runs = [_rates(run.fields) for run in results(_RESULT, own)]
    lines = ("total file size", r"\breads/s:", r"\bwritten, Mi?B/s", "Total transferred")
    require_results("sysbench", own, sum(map(bool, runs)), *lines)
    positive("sysbench", max(rate for run in runs for rate in run.values()), _MORE_WORK)
    return [[Measurement(name, run[name]) for name in _METRICS if run.get(name)] for run in runs]


def _rates(fields: dict[str, str]) -> dict[str, float]:
    if "total" in fields:
        total, rate = (positive("sysbench", _bytes(fields[name]), _MORE_WORK) for name in ("total", "rate"))
        counts = {name: float(fields.get(f"all_{name}", 0)) for name in ("reads", "writes")}
        sizes = {name: _bytes(fields[f"all_{name}"]) / 1e6 for name in ("read", "write")}
        return {name: amount * rate / total for name, amount in (counts | sizes).items()}
    return {
        name: float(printed) * (2**20 / 1e6 if metric.unit == "MB/s" else 1)
        for name, metric in _METRICS.items()
        if (printed := fields.get(name) or fields.get(f"new_{name}"))
    }


def _bytes(size: str) -> float:
    number = size.rstrip("KMGTiBb")
    return float(number) * 1024.0 ** ("KMGT".find(size[len(number)]) + 1)


def _written(settings: Settings) -> int:
    moved = int(settings["operations"]) * int(settings["block_kib"]) * 2**10
    return int(settings["file_mib"]) * 2**20 + (0 if str(settings["mode"]).endswith("rd") else moved)


BENCHMARK = Benchmark(
    "sysbench_fileio",
    _SHELL + "transfer",
    _METRICS,
    settings={
        "mode": "rndrw",
        "block_kib": 16,
        "file_mib": 256,
        "operations": 10000,
        "threads": 1,
        "direct": True,
        "fsync_every": 100,
    },
    needs=sysbench.BENCHMARK.needs,
    prepare=_SHELL + "fileio prepare",
    parser=parse,
    version=sysbench.BENCHMARK.version,
    disk=True,
    memory=lambda s: 16e6 + int(s["threads"]) * (1e6 + int(s["block_kib"]) * 2**10),
    writes=_written,
    seconds=lambda s: 0.3 + _written(s) / 30e6 + int(s["operations"]) / 1000,
)


def _sizes(pattern: str, unit: int) -> Reader:
    def read(text: str) -> list[Level]:
        sizes = [round(_bytes(size) / unit, 3) for size in re.findall(pattern, text)]
        return [int(size) if size % 1 == 0 else size for size in sizes]

    return read


def _fsync_every(text: str) -> list[Level]:
    if "fsync() after each write" in text:
        return [1]
    return [int(count) for count in re.findall(r"fsync\(\) each (\d+)", text)] or [0] * text.count("I/O mode")


# Older versions print a number: their own code, or in 0.4 the system's bits, which differ by architecture.
_FLAGS = r"open flags: "
SIGNS = sysbench.signs(
    "fileio",
    _RESULT,
    {
        "mode": one_of({f"Doing {words}": mode for words, mode in _MODES.items()}),
        "block_kib": _sizes(rf"Block size ({_SIZE})", 2**10),
        "file_mib": _sizes(rf"({_SIZE}) total file size", 2**20),
        "files": integers(r"(\d+) files, \S+ each"),
        "direct": one_of({rf"{_FLAGS}(?:.*directio|[34]|[48]000|[12]0000|16384)\b": True, _FLAGS: False}),
        "fsync_every": _fsync_every,
        "open_sync": one_of(
            {rf"{_FLAGS}(?:sync|1|101000)\b": "sync", rf"{_FLAGS}(?:dsync|2|1000)\b": "dsync"}
        ),
        "io_mode": one_of({"Using asynchronous": "async", "mmaped I/O": "mmap"}),
        "read_ratio": lambda text: [
            float(ratio) for ratio in re.findall(r"random IO test: (\d+\.\d+)", text) if "random r/w" in text
        ],
    },
    options=("open_sync", "io_mode"),
    doubt=if_spread(1.5, "If their modes or sizes differ, put each kind in its own file.", unless="mode"),
    counts=lambda text: [len(run) for run in _runs(text)],
)
