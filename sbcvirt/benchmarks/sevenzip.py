"""The speed of LZMA compression and decompression, with 7-Zip's `7zr b`.

- `threads` is the number of threads.
- `dictionary_bits` is the size of the largest dictionary, as a power of two. A rating is the
  average over all dictionaries up to this size.
- `work_bits` is the amount of work in each step, as a power of two. With 0, 7-Zip chooses.

The ratings change between versions of 7-Zip, so compare only results of the same version.

Saved logs: sbcvirt reads the row `Avr:`, from version 9 on. It does not read the output of `-mm=*`.
An imported log gets the factors `threads`, `dictionary_bits` and `busy_cores`. The last is "one",
"some" or "all", depending on the CPU usage that 7-Zip reports. A log of sbc-bench also gets `cpu`,
such as "cpu4" or "big".
"""

import re

from sbcvirt.benchmarks.base import Benchmark, Measurement, Metric, Tool
from sbcvirt.benchmarks.checks import NotRead, positive, refuse, require_results
from sbcvirt.benchmarks.signs import Level, Signs, each_run, if_spread, integers
from sbcvirt.support.shell import library

_BANNER = r"7-Zip.*Igor Pavlov"
_TABLE = r"Compressing +\|"
# Each half of the row has the usage, the rating per core and the rating. From version 21 a speed comes first.
_HALF = r"(?:[ \t]+\d+)?[ \t]+(\d+)[ \t]+\d+[ \t]+(\d+)"
_AVERAGE = rf"Avr:{_HALF}(?:[ \t]+\|)?{_HALF}[ \t]*\n"
_BEGUN = rf"CPU Freq|RAM size|{_TABLE}|Avr:"
_OTHER_WORK = r"Scanning|(?:Creat|Extract|List|Process|Test|Updat)ing archive|Usage: 7z|Method +Speed +Usage"
_COMPLAINT = r"(?i)\berror:|decoding error|can.?t allocate|not supported|break signaled|\bKilled\b"
_THREADS = r"Benchmark threads: *(\d+)"
_SBC_BENCH = r"Executing benchmark .*?-threaded(?: on (cpu\d+))?"


def parse(text: str) -> list[Measurement]:
    parts = re.split(f"(?={_BANNER})", text)
    own = [part for part in parts if re.search(f"{_TABLE}|Avr:", part) or not re.search(_OTHER_WORK, part)]
    rows = re.findall(_AVERAGE, "".join(own))
    # 7-Zip stops at an error, so an error next to a complete table is from another program.
    for part in own:
        if (re.match(_BANNER, part) or not rows) and not re.search(_AVERAGE, part):
            joined = re.sub(r"(?i)(error:)\s*\n\s*", r"\1 ", part)  # the cause is on the next line
            refuse(
                "7-Zip", joined, _COMPLAINT, "Check the settings, and that its dictionary fits the memory."
            )
    if re.search(_BANNER, text) and not re.search(_BEGUN, "".join(own)):
        raise NotRead("This 7-Zip output has no LZMA benchmark. Run a plain `7z b`, and keep its table.")
    require_results(
        "7-Zip", "".join(own), len(rows), "RAM size.*threads", _TABLE, "Avr:", "CPU Freq:|1T CPU F"
    )
    return [
        Measurement(name, positive("7-Zip", float(rating), "Run it for longer."))
        for row in rows
        for name, rating in zip(("compression", "decompression"), row[1::2], strict=True)
    ]


def _busy_cores(text: str) -> list[Level]:
    """A pinned run still reports all its threads. The classes are wide, because the usage varies by run."""
    threads = max(map(int, re.findall(_THREADS, text)), default=0)
    usages = [max(int(row[0]), int(row[2])) for row in re.findall(_AVERAGE, text)]
    return [
        "one" if threads == 1 or 0 < usage <= 120 else "some" if 0 < usage <= 55 * threads else "all"
        for usage in usages
    ]


def _pinned_cpu(text: str) -> list[Level | None]:
    """From the heading that sbc-bench prints."""
    return [cpu or None for cpu in re.findall(_SBC_BENCH, text)[-1:]]


BENCHMARK = Benchmark(
    "sevenzip",
    library("benchmarks/sevenzip"),
    {"compression": Metric("MIPS"), "decompression": Metric("MIPS")},
    settings={"threads": 1, "dictionary_bits": 22, "work_bits": 0},
    needs=[Tool("7zr", packages={"apt": "p7zip|7zip"})],
    parser=parse,
    version="7zr | grep 7-Zip",
    memory=lambda s: (12e6 + 13 * 2 ** int(s["dictionary_bits"])) * max(1, int(s["threads"]) // 2),
    # It first times the CPU's clock, which no switch turns off.
    seconds=lambda s: 3 * int(s["threads"]) + 12 * 2 ** ((int(s["work_bits"]) or 32) - 32),
)


SIGNS = Signs(
    rf"{_BANNER}|Compressing +\| +Decompressing|\bAvr: +\d",
    _BANNER,
    each_run(
        _AVERAGE,
        {
            "threads": integers(_THREADS),
            "dictionary_bits": integers(r"(?<![\d:])(\d\d): .*\|.*\n[^\n:]*-{5}"),
            "busy_cores": _busy_cores,
            "cpu": _pinned_cpu,
        },
    ),
    version=r"7-Zip.*? (\d+\.\d\d)\b.*Igor Pavlov",
    heading=_SBC_BENCH,
    doubt=if_spread(
        1.2,
        "If they ran on different kinds of core, put each kind in its own file, in a folder such as cpu=big.",
    ),
)
