"""Memory bandwidth, with lmbench's STREAM and STREAM2.

- `array_mib` is the size of each of the three arrays, in MiB, from 1 to 682. Make it at least four
  times the size of the last-level cache.

Each result has the factor `suite`. The suite "stream" gives `copy`, `scale`, `add` and `triad`. The
suite "stream2" gives `fill`, `copy`, `daxpy` and `sum`.

sbcvirt skips lmbench's calibration, and times intervals of at least 50 ms instead. Each result is
the best of five timings. The program prints no version, so sbcvirt records its checksum. Some
versions of lmbench time the `sum` loop under the name `add`, so do not trust an `add` that is far
above `triad`.

Saved logs: sbcvirt reads lmbench's output, and that of McCalpin's original STREAM in C or Fortran.
The unit comes from the table's header. Rows without a header are read as MB/s, and are refused if
they are below 100. An imported log gets the factors `threads`, `array_elements` and `precision`.
"""

import re
from collections.abc import Sequence

from sbcvirt.benchmarks.base import Benchmark, Measurement, Metric, Tool
from sbcvirt.benchmarks.checks import NotRead, positive, refuse, require_results
from sbcvirt.benchmarks.programs import checksum_version
from sbcvirt.benchmarks.signs import Level, Signs, each_run, if_spread, integers, one_of
from sbcvirt.support.errors import ParseError
from sbcvirt.support.shell import library
from sbcvirt.units import readings

_SUITES = {"stream": ("copy", "scale", "add", "triad"), "stream2": ("fill", "copy", "daxpy", "sum")}
_OLD_NAMES = {"assignment": "copy", "scaling": "scale", "summing": "add", "saxpying": "triad"}
_LINE = r"(?:^|[|:\]>])[ \t]*"  # or what follows a prefix
_KERNEL = rf"{_LINE}(Copy|Scale|Add|Triad|Assignment|Scaling|Summing|SAXPYing) *:[ \t]*"
_ROW = re.compile(
    rf"STREAM(2?)\s+(\w+)\s+bandwidth:\s*(\d+\.\d+)\s+MB/s|{_KERNEL}(\d+\.\d+)(?=[ \t]+\d|[ \t]*\n)"
    r"|\bFunction\b.*?(\w+/s(?:ec)?)\b",
    re.MULTILINE,
)
_BANNER = "STREAM [vV]ersion"
_STARTS = (r"STREAM2?\s+\w+\s+latency", rf"STREAM2?\s+\w+\s+bandwidth|{_KERNEL}(?:[\d.]+(?:\s+\d|\s*$)|\Z)")
_LEAST_MB_PER_S = 100  # no board is slower, so a rate below it is in another unit
# The best evidence comes first.
_THREADS = (
    r"Number of Threads counted *= *(\d+)",
    r"Number of Threads(?: requested)? *= *(\d+)",
    r"^(?!.*NUM_THREADS.*NUM_THREADS).*OMP_NUM_THREADS\W+(\d+)",
    r"(?i:^[^\w\n]*(?:(?:running|stream|with|using) )*(?:threads[ :=]+(\d+)|(\d+) threads?)[^\w\n]*$)",
)


def parse(text: str) -> list[Measurement]:
    refuse("stream", text, "Failed Validation", "Check the board's memory, power and clock.")
    refuse(
        "stream", text, rf"{_KERNEL}(?:[Ii]nf|\*\*\*)", "The rate was too high to print. Use larger arrays."
    )
    found, unit = [], ""
    for two, kernel, rate, original_kernel, original_rate, header in _ROW.findall(text):
        if header:
            unit = header
            continue
        value = positive("stream", float(rate or original_rate), "Use larger arrays.")
        name = kernel or _OLD_NAMES.get(original_kernel.lower(), original_kernel.lower())
        found.append(Measurement(name, value if rate else _in_mb_per_s(value, unit), f"suite=stream{two}"))
    require_results("stream", text, len(found), *_STARTS, _BANNER, "Your clock granularity")
    # When a kernel's process is killed, lmbench leaves its row out and exits 0.
    originals = max(len(re.findall(start, text)) for start in (_BANNER, "Your clock granularity"))
    for suite, kernels in _SUITES.items():
        seen = [row.metric for row in found if row.variant == f"suite={suite}"]
        begun = text.count("Both suites,") + (originals if suite == "stream" else 0)
        is_grepped = not begun and not re.search(_STARTS[0], text)
        runs = max(begun, *map(seen.count, kernels))
        if missing := [k for k in kernels if seen.count(k) < runs and (k in seen or not is_grepped)]:
            raise ParseError(
                f"{suite.upper()} gave no result for {', '.join(missing)}: the output is cut off, or memory "
                "ran out. Keep all of the output, or lower the setting `array_mib`."
            )
    return found


def _in_mb_per_s(rate: float, unit: str) -> float:
    sizes = [size for ours, size in readings(unit) if ours == "MB/s"]
    if not sizes and (unit or rate < _LEAST_MB_PER_S):
        raise NotRead(
            f"STREAM's rate {rate:g} has no unit that sbcvirt knows. Put its header above it, such as "
            '"Function Rate (GB/s)".'
        )
    return rate * (sizes[0] if sizes else 1)


def _threads(text: str) -> Sequence[Level | None]:
    return next(filter(None, (integers(pattern)(text) for pattern in _THREADS)), [])


BENCHMARK = Benchmark(
    "stream",
    library("benchmarks/stream"),
    {kernel: Metric("MB/s") for kernels in _SUITES.values() for kernel in kernels},
    settings={"array_mib": 32},
    needs=[
        Tool(
            "stream",
            packages={"apt": "lmbench"},
            # The `stream` on PATH is ImageMagick's.
            folders=("/usr/lib/lmbench/bin/*", "/usr/local/lib/lmbench/bin/*"),
            note="Debian has it in its non-free package sources.",
        )
    ],
    parser=parse,
    version=checksum_version("lmbench stream", "stream"),
    memory=lambda s: 2e6 + 3 * int(s["array_mib"]) * 2**20,
    seconds=lambda s: 3 + int(s["array_mib"]) / 10,
)


SIGNS = Signs(
    rf"STREAM2? \w+ (?:latency|bandwidth):|{_BANNER}|{_LINE}(?:Triad|SAXPYing) *: +\d"
    r"|\bFunction +(?:Best )?Rate\b",
    _BANNER,
    each_run(
        r"(Copy|Assignment) *:|(Scale|Scaling) *:|(Add|Summing) *:|(Triad|SAXPYing) *:",
        {
            "threads": _threads,
            "array_elements": integers(r"Array size *= *(\d+)"),
            "precision": one_of({"(?:uses|Assuming) +4 bytes per": "single"}),
        },
    ),
    unless="hpcc",
    version=rf"{_BANNER} \$ ?Revision: (\d+(?:\.\d+)*)",
    heading=rf"OMP_NUM_THREADS|{_THREADS[-1]}",
    options=("precision",),
    doubt=if_spread(1.5, "If their threads, cores or builds differ, put each kind in its own file."),
)
