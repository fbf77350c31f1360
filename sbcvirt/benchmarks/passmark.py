"""CPU and memory scores, with PassMark PerformanceTest for Linux.

The program is proprietary. You supply its archive (pt_linux*.zip or PerformanceTest_Linux*.zip), or
`sbcvirt setup` downloads PassMark's current build for the board. sbcvirt has never run the real
program. The command was tested with a script that imitates it, and the parser with published
results.

- `tests` is "cpu", "memory" or "all".
- `duration` is the length of the tests, from 1 (short) to 3.

PassMark starts one process for each core that the system may use. The scores are in PassMark's own
units. A test that did not run gives no result.

PassMark needs ncurses 5, which Debian 13 does not have. There, sbcvirt puts ncurses 6 under that
name in PassMark's own folder. If PassMark cannot load it, `sbcvirt setup` tells you. Then install
Debian 12's packages libncurses5 and libtinfo5.

Saved logs: sbcvirt reads the screen output and the files results_*.yml. An imported log gets the
factor `processes`.
"""

import re

from sbcvirt.benchmarks.base import Benchmark, Measurement, Metric, Tool
from sbcvirt.benchmarks.checks import NotRead, refuse, require_results
from sbcvirt.benchmarks.programs import CHECKSUM
from sbcvirt.benchmarks.signs import Signs, integers
from sbcvirt.support.errors import ParseError
from sbcvirt.support.shell import library

# Each score's key in the results file, and its label on the screen.
_SCORES = {
    "cpu_mark": ("SUMM_CPU", "CPU Mark"),
    "integer_math": ("CPU_INTEGER_MATH", "Integer Math"),
    "floating_point_math": ("CPU_FLOATINGPOINT_MATH", "Floating Point Math"),
    "prime_numbers": ("CPU_PRIME", "Prime Numbers"),
    "sorting": ("CPU_SORTING", "Sorting"),
    "encryption": ("CPU_ENCRYPTION", "Encryption"),
    "compression": ("CPU_COMPRESSION", "Compression"),
    "single_threaded": ("CPU_SINGLETHREAD", "CPU Single Threaded"),
    "physics": ("CPU_PHYSICS", "Physics"),
    "extended_instructions": ("CPU_MATRIX_MULT_SSE", "Extended Instructions"),
    "memory_mark": ("SUMM_ME", "Memory Mark"),
    "database_operations": ("ME_ALLOC_S", "Database Operations"),
    "read_cached": ("ME_READ_S", "Memory Read Cached"),
    "read_uncached": ("ME_READ_L", "Memory Read Uncached"),
    "write": ("ME_WRITE", "Memory Write"),
    "available_ram": ("ME_LARGE", "Available RAM"),
    "latency": ("ME_LATENCY", "Memory Latency"),
    "threaded": ("ME_THREADED", "Memory Threaded"),
}
_METRIC = {name: metric for metric, names in _SCORES.items() for name in names}
_SCORE = re.compile(
    rf"^[ \t]*({'|'.join(_METRIC)})(?: \(\w+\))?:?[ \t]+(\d+(?:\.\d+)?(?:e[+-]\d+)?)"
    r"(?:[ \t]*\n|[ \t]+([KMG]B/s|Thousand|Million|Billion)?)",
    re.MULTILINE,
)
# The unit of a score in the results file. The screen names its own.
_UNITS = {
    **dict.fromkeys(("integer_math", "floating_point_math", "prime_numbers"), "Million"),
    **dict.fromkeys(("single_threaded", "extended_instructions"), "Million"),
    **dict.fromkeys(("sorting", "database_operations"), "Thousand"),
    **dict.fromkeys(("encryption", "read_cached", "read_uncached", "write", "threaded"), "MB/s"),
    "compression": "KB/s",
}
_AGAIN = "Run it again and let it finish."
_URL = "https://www.passmark.com/downloads/PerformanceTest_Linux_{}.zip"
_BUILDS = {"aarch64": "ARM64", "armv7l": "ARM32", "armv8l": "ARM32", "x86_64": "x86-64"}
_LIBRARIES = ["/lib/*-linux-*", "/usr/lib/*-linux-*", "/usr/lib", "/usr/lib64"]


def parse(text: str) -> list[Measurement]:
    refuse("PassMark", text, "Results Complete: false", _AGAIN)
    scores = [(name, _score(name, float(value), unit)) for name, value, unit in _SCORE.findall(text)]
    if not scores:
        refuse("PassMark", text, "(?i)error (while loading|opening terminal)", "Install what is missing.")
    names = [name for name, _ in scores]
    for first, last in (
        ("Results Complete", "SUMM_ME"),
        ("PassMark PerformanceTest Linux", "Extended Instructions"),
        ("Database Operations", "Memory Threaded"),
    ):
        if first in text:
            require_results("PassMark", text, names.count(last), first)
    require_results("PassMark", text, len(scores))
    # A test that did not run has 0.
    found = [Measurement(_METRIC[name], value) for name, value in scores if value]
    if not found or len(re.findall(r"Mark:\s+Incomplete", text)) > text.count("CPU Mark"):
        raise ParseError(f"PassMark completed neither its CPU nor its memory tests. {_AGAIN}")
    return found


def _score(name: str, value: float, unit: str) -> float:
    usual = _UNITS.get(_METRIC[name], unit)
    if unit and unit != usual:
        raise NotRead(
            f"PassMark gives {name} in {unit}, but sbcvirt reads only {usual}. Import results_*.yml."
        )
    return value


_TOOL = Tool(
    "pt_linux",
    archives={"[Pp]*_[Ll]inux*.zip": {machine: _URL.format(build) for machine, build in _BUILDS.items()}},
    build=library("benchmarks/passmark", "benchmarks/passmark_ncurses")
    + f"offer_ncurses {' '.join(_LIBRARIES)}\nunpack",
    build_needs=[
        "unzip",
        Tool("libncursesw.so.6", packages={"apt": "libncursesw6"}, folders=_LIBRARIES),
        Tool("libcurl.so.4", packages={"apt": "libcurl4"}, folders=_LIBRARIES),
    ],
    note="It is PassMark PerformanceTest for Linux, from passmark.com.",
)

BENCHMARK = Benchmark(
    "passmark",
    library("benchmarks/passmark") + "measure",
    {name: Metric("score", better="lower" if name == "latency" else "higher") for name in _SCORES},
    settings={"tests": "cpu", "duration": 2},
    needs=[_TOOL],
    may_lack="*",  # it calls other programs only to describe the system
    parser=parse,
    version=f'echo "pt_linux, checksum $({CHECKSUM} <"$(command -v pt_linux)")"',
    memory=lambda _: 100e6,
    seconds=lambda s: int(s["duration"]) * (70 if s["tests"] == "all" else 35),
)


SIGNS = Signs(
    r"PassMark PerformanceTest|\bSUMM_(?:CPU|ME):|(?:CPU|Memory) Mark:|BaselineInfo:|Results Complete: ",
    "PassMark PerformanceTest Linux|BaselineInfo:",
    {"processes": integers(r"(?:Number of Processes|NumTestProcesses): (\d+)")},
    # The results file has each part of the version on a line of its own, so both forms give the first part.
    version=r"(?:PerformanceTest Linux \(|^[ \t]*Major: )(\d+)",
)
