"""The throughput of ciphers, hashes and MACs on one core, with `botan speed`.

- `algorithms` has Botan's names for the algorithms, separated by spaces.
- `milliseconds` is the length of each test.

Each throughput has the factor `algorithm`. The metric `aes_instructions` is 1 if /proc/cpuinfo in
the measured system lists the AES instructions, and 0 if it does not.

Saved logs: sbcvirt reads the lines of `botan speed` that are in MiB/sec. If the buffer size is not
1024, a result also has the factor `buffer_bytes`.
"""

import re

from sbcvirt.benchmarks.base import Benchmark, Measurement, Metric, Tool
from sbcvirt.benchmarks.checks import positive, refuse, require_results
from sbcvirt.benchmarks.signs import Signs
from sbcvirt.support.shell import library

_OPERATIONS = ("encrypt", "decrypt", "hash", "mac")
_START = rf"^[ \t]*([^\s;=]+) (?:\[(\w+)\] )?({'|'.join(_OPERATIONS)}) buffer size"
_LINE = re.compile(rf"{_START} (\d+) bytes: (\d+\.\d+) MiB/sec|^[ \t]*AES instructions: ([01])", re.MULTILINE)


def parse(text: str) -> list[Measurement]:
    # Botan stops at an error. So if there are results, any error message is from another program.
    complaint = (
        "Unknown algorithm" if re.search(_START, text, re.MULTILINE) else "Unknown algorithm|[Ee]rror:"
    )
    refuse("botan", text, complaint, "Check the settings `algorithms` and `milliseconds`.")
    found = []
    for algorithm, provider, operation, size, rate, aes in _LINE.findall(text):
        if aes:
            found.append(Measurement("aes_instructions", float(aes)))
            continue
        variant = f"algorithm={algorithm}" + (f";provider={provider}" if provider else "")
        variant += f";buffer_bytes={size}" if size != "1024" else ""
        speed = positive("botan", float(rate), "Increase the setting `milliseconds`.") * 2**20 / 1e6
        found.append(Measurement(operation, speed, variant))
    require_results("botan", text, sum(result.metric in _OPERATIONS for result in found), _START)
    return found


BENCHMARK = Benchmark(
    "botan",
    library("benchmarks/botan"),
    {**dict.fromkeys(_OPERATIONS, Metric("MB/s")), "aes_instructions": Metric("count")},
    settings={"algorithms": "Blowfish AES-256", "milliseconds": 500},
    needs=[Tool("botan", packages={"apt": "botan"})],
    parser=parse,
    version="botan version",
    memory=lambda _: 16e6,
    seconds=lambda s: 0.1 + 3 * len(str(s["algorithms"]).split()) * int(s["milliseconds"]) / 1000,
)


SIGNS = Signs(r"(?:crypt|hash|mac) buffer size \d+ bytes", version=r"^[ \t]*Botan (\d[\d.]*) \(")
