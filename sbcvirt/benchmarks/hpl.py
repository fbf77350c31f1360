"""The speed of solving a dense linear system over MPI, with HPL.

- `memory_percent` is the share of each rank's memory that the matrix takes. The first 48 MiB of a
  rank are not counted.
- `matrix_mib` is the size of each rank's part of the matrix, in MiB. With 0, `memory_percent`
  decides.
- `order` is HPL's N. With 0, the two settings above decide, and N is rounded down to whole blocks.
- `block` is HPL's NB. With 0, it starts at 128 and is halved until each column of ranks has four
  blocks, but it is never below 16.

The grid P x Q is as square as possible, and P is at most Q. The first line of the output shows N,
NB, P and Q. A run fails if HPL's residual check fails. Debian's default BLAS is several times
slower than the one in the package libopenblas0-serial.

sbcvirt uses a stand-alone `xhpl` if the board has one. Debian 12 has no package with it. Put your
build on the board's PATH, or in the inventory's `tools` folder together with its libraries, such as
BLAS. Without `xhpl`, sbcvirt uses the HPL in hpcc, and gives the other tests of hpcc a tiny
problem. Only the ring test cannot be made smaller: with two or more ranks, it first sends a few GB.
That is not timed.

Saved logs: sbcvirt reads the result rows, also inside the output of hpcc. An imported log gets the
factors `matrix`, `nb`, `grid` and `algorithm`. `parse` shows those that vary within the log.
"""

import re
from dataclasses import replace

from sbcvirt.benchmarks.base import Benchmark, Measurement, Metric, Settings, Tool
from sbcvirt.benchmarks.checks import cut_off, positive, refuse, require_results
from sbcvirt.benchmarks.programs import checksum_version
from sbcvirt.benchmarks.signs import Signs, integers
from sbcvirt.support.errors import ParseError
from sbcvirt.support.shell import library

HPCC = Tool("hpcc", packages={"apt": "hpcc"})
WRONG_ANSWER = "Check the board's power, cooling and clock, and its BLAS."
_ROW = re.compile(
    r"^[ \t]*(W[RC]\w+)\s+(\d+)\s+(\d+)\s+(\d+)\s+(\d+)\s+\d+\.\d+\s+(\d\.\d+[eE][+-]\d\d)", re.MULTILINE
)
_RESIDUAL = r"\|\|Ax-b\|\|_oo ?/.*=.*"


def parse(text: str) -> list[Measurement]:
    refuse("hpl", text, r"\|\|.*\.\.\. *FAILED|\b[1-9]\d* tests completed and failed", WRONG_ANSWER)
    rows = _ROW.findall(text)
    # Scripts print such arrows too.
    complaint = ">>> .* <<<|" if "HPL ERROR" in text or not rows else ""
    refuse(
        "hpl",
        text,
        rf"{complaint}\b[1-9]\d* tests skipped",
        "Check that N fits the memory, and P x Q the ranks.",
    )
    require_results("hpl", text, len(rows), r"^[ \t]*W[RC]\d", r"T/V\s+N\s", "HPL to run:")
    banners = text.count("HPLinpack ") - text.count("HPC Challenge Benchmark")  # hpcc prints it twice
    unchecked = any("PASSED" not in line for line in re.findall(_RESIDUAL, text))
    if unchecked or text.count("End of Tests") < max(banners, text.count("HPL to run:")):
        raise cut_off("hpl", text)
    if set(asked := re.findall(r"HPL to run: N=(\d+)", text)) - {row[1] for row in rows}:
        raise ParseError(f"hpcc did not accept N={asked[0]}. Put a stand-alone xhpl on the board's PATH.")
    cases = [{"matrix": n, "nb": nb, "grid": f"{p}x{q}", "algorithm": how} for how, n, nb, p, q, _ in rows]
    varying = [name for name in cases[0] if len({case[name] for case in cases}) > 1]
    return [
        Measurement(
            "hpl",
            1000 * positive("hpl", float(row[-1]), "Use a larger matrix."),
            ";".join(f"{name}={case[name]}" for name in varying),
        )
        for row, case in zip(rows, cases, strict=True)
    ]


def matrix_bytes(settings: Settings) -> float:
    """One rank's part of the matrix."""
    if order := int(settings["order"]):
        return 8 * order**2 / int(settings.get("ranks", 1))
    by_memory = (settings.get("rank_mib", 256) - 48) * int(settings["memory_percent"]) / 100
    return float(2**20 * (int(settings["matrix_mib"]) or max(by_memory, 0)))


def seconds(settings: Settings) -> float:
    ranks = int(settings.get("ranks", 1))
    order = (ranks * matrix_bytes(settings) / 8) ** 0.5
    ring = 20 if (settings.get("nodes") or 1) > 1 else 1  # hpcc's ring test, on Gigabit Ethernet
    return float(ring + 2 / 3 * order**3 / (ranks * 0.6e9))


BENCHMARK = Benchmark(
    "hpl",
    library("benchmarks/hpl"),
    {"hpl": Metric("MFLOPS")},
    settings={"memory_percent": 80, "matrix_mib": 0, "order": 0, "block": 0},
    needs=[replace(HPCC, prefer=Tool("xhpl"))],
    mpi=True,
    prepare=library("benchmarks/numbers", "benchmarks/hpl_input"),
    parser=parse,
    version=checksum_version("HPL", "xhpl", "hpcc"),
    memory=lambda s: 12e6 + matrix_bytes(s),
    seconds=seconds,
)


_ROW_START = r"^[ \t]*W[RC]\d\w+"
SIGNS = Signs(
    rf"HPLinpack \d|{_ROW_START} +\d",
    r"HPLinpack \d",
    {
        "matrix": integers(rf"{_ROW_START} +(\d+)"),
        "nb": integers(rf"{_ROW_START} +\d+ +(\d+)"),
        "grid": lambda text: [
            "x".join(sides) for sides in re.findall(rf"(?m){_ROW_START} +\d+ +\d+ +(\d+) +(\d+)", text)
        ],
        "algorithm": lambda text: re.findall(r"(?m)^[ \t]*(W[RC]\d\w+) +\d", text),
    },
    unless="hpcc",
    version=r"HPLinpack (\d[\w.]*)",
)
