"""The throughput and latency of messages between two MPI ranks, with NetPIPE.

Messages of growing size go back and forth between the ranks.

- `transport` is "mpi", or "tcp" for plain TCP.
- `largest_bytes` is the size of the largest message. NetPIPE stops earlier once a message takes a
  second.
- `repeats` is how often a message is sent in one timing. With 0, NetPIPE chooses.
- `perturbation` also tests messages that are this many bytes smaller and larger than each size.

Each result has the factor `message_bytes`, and is the best of three timings. `latency` is the time
for one way. NetPIPE's "Mbps" means 2^20 bits per second, and sbcvirt converts it to Mbit/s.

Saved logs: sbcvirt reads the screen output and the file np.out of version 3.7. It does not read
version 5, or runs with `-s` or `-2`.
"""

import math
import re

from sbcvirt.benchmarks.base import Benchmark, Measurement, Metric, Settings, Tool
from sbcvirt.benchmarks.checks import REACH_SERVER, NotRead, positive, refuse, require_results
from sbcvirt.benchmarks.programs import checksum_version
from sbcvirt.benchmarks.signs import Signs
from sbcvirt.support.errors import ParseError
from sbcvirt.support.shell import library

_MBIT = 2**20 / 1e6  # NetPIPE's Mbps
_ROW = re.compile(
    r"^[ \t]*\d+:\s+(\d+) bytes\s+\d+ times -->\s+(\d+\.\d+) Mbps in\s+(\d+\.\d+ u?)sec"
    r"|^[ \t]*(\d+)[ \t]+(\d+\.\d+)[ \t]+(\d+\.\d{8})[ \t]*$",
    re.MULTILINE,
)
_START = r"^[ \t]*(?:\d+:\s+\d+ b|\d+[ \t]+\d+\.\d{6}\b)"
_COMPLAINT = r"(?:NetPIPE|Client|Server|setsockopt): .*errno=\d|NetPIPE: error|Integrity check failed"
_OTHER_FORMS = r"Clock resolution ~|\d +[kMG]?B +\d+ times -->|Streaming in one dir|in both directions simul"


def parse(text: str) -> list[Measurement]:
    refuse("netpipe", text, _COMPLAINT, REACH_SERVER)
    if re.search(_OTHER_FORMS, text):
        raise NotRead("sbcvirt cannot read NetPIPE 5, or runs with -s or -2. Import the results as a table.")
    rows = _ROW.findall(text)
    require_results("netpipe", text, len(rows), _START)
    screen = [row[0] for row in rows if row[0]]
    if screen == [row[3] for row in rows if row[3]]:  # one run, on the screen and in np.out
        rows = [row for row in rows if row[3]]
    found = []
    for row in rows:
        printed = row[:3] if row[0] else row[3:]
        size, rate, time = (float(number.rstrip("u")) for number in printed)
        time = positive(
            "netpipe", time / 1e6 if printed[2].endswith("u") else time, "Increase the setting `repeats`."
        )
        if not row[0] and not math.isclose(rate * 2**20 * time, 8 * size, rel_tol=0.1, abs_tol=0.1):
            raise ParseError(
                f'"{" ".join(row[3:])}" is not NetPIPE\'s bytes, Mbps and seconds. Use the file np.out.'
            )
        variant = f"message_bytes={size:.0f}"
        found += [Measurement("throughput", rate * _MBIT, variant), Measurement("latency", time, variant)]
    return found


def _seconds(settings: Settings) -> float:
    # NetPIPE tests two sizes for each doubling, three times each. By default, each timing takes 0.1 s.
    largest, repeats = max(int(settings["largest_bytes"]), 2), int(settings["repeats"])
    sizes = 2 * math.log2(largest) * (3 if int(settings["perturbation"]) else 1)
    return 1 + (6 * repeats * (sizes * 1e-4 + 4 * largest / 1e8) if repeats else 0.4 * sizes)


BENCHMARK = Benchmark(
    "netpipe",
    library("benchmarks/numbers", "benchmarks/netpipe"),
    {"throughput": Metric("Mbit/s"), "latency": Metric("s")},
    settings={"transport": "mpi", "largest_bytes": 8388608, "repeats": 0, "perturbation": 0},
    needs=[
        Tool("NPopenmpi", packages={"apt": "netpipe-openmpi"}),
        Tool("NPtcp", packages={"apt": "netpipe-tcp"}, when=lambda s: s["transport"] == "tcp"),
    ],
    mpi=True,
    parser=parse,
    version=checksum_version("NetPIPE", "NPopenmpi"),
    memory=lambda s: 12e6 + 2 * int(s["largest_bytes"]),
    seconds=_seconds,
)


SIGNS = Signs(r" times --> |NetPIPE: |^[ \t]*\d+[ \t]+\d+\.\d{6}[ \t]+\d+\.\d{8}[ \t]*$")
