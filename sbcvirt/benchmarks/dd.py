"""The speed of reading or writing one file in order, with direct I/O.

- `direction` is "write" or "read". The file to read is written first.
- `block_mib` is the size of a block, in MiB.
- `blocks` is the number of blocks in the file.

The throughput is the bytes divided by the seconds. It is not the rounded rate that dd prints.

The dd of uutils, which Ubuntu 26.04 has, can use the page cache even when it is asked for direct
I/O. So sbcvirt runs `gnudd` if that is installed, and with the dd of uutils the result is a gap.

OpenWrt's dd prints no time, so sbcvirt times it with /proc/uptime. That time includes dd's start
and exit, which take a few milliseconds. The clock has steps of 10 ms, and sbcvirt estimates how
much of the last step has passed.

Saved logs: sbcvirt reads the output of GNU dd in any language, and that of uutils, BusyBox and BSD.
An imported log gets the factors `block_bytes`, `blocks`, `total_bytes` and `flags`. It also gets
`direction`, if the command or a heading in the log shows it.
"""

import re

from sbcvirt.benchmarks import dd_log
from sbcvirt.benchmarks.base import Benchmark, Measurement, Metric, Tool
from sbcvirt.benchmarks.checks import NotRead, positive, refuse, require_results
from sbcvirt.benchmarks.signs import Signs
from sbcvirt.support.errors import ParseError
from sbcvirt.support.shell import library
from sbcvirt.support.text import PROMPT

# In any language, an error of dd quotes a name or gives a cause after a colon. A script's heading, such as
# "dd: write test", does neither.
_COMPLAINT = (
    r"(?:^|[|:\]>/])[ \t]*dd: (?!warning|[\d.,]+ )"
    r"(?=.*(?:['\"\u2018\u201e\xab]|[:\uff1a] ?[^\W\d]"
    r"|(?i:error|invalid|unknown|fail|cannot|exhaust|out of)))"
)
_VARIANTS = library("benchmarks/dd_variants")
_ADVICE = "Check the free space, and that the file system supports direct I/O with this block size."


def parse(text: str) -> list[Measurement]:
    refuse("dd", text, _COMPLAINT, _ADVICE)
    transfers = dd_log.transfers(text)
    if not transfers and re.search(dd_log.RECORDS, text):
        has_more_lines = re.search(r"\S.*\n", re.split(dd_log.RECORDS, text)[-1])
        raise (NotRead if has_more_lines else ParseError)(
            "dd's line with its bytes and seconds is missing. Keep all of its output. If this dd prints no "
            "such line, as on OpenWrt, run it under `time`."
        )
    # With no result, a progress line shows that dd started.
    progress = [] if transfers else [dd_log.RESULT]
    require_results("dd", text, len(transfers), dd_log.RECORDS, "records in", *progress)
    advice = "Use more blocks."
    # The printed rate is rounded, and its MB is 2^20 in BusyBox, so it is computed from bytes and seconds.
    return [
        Measurement(
            "throughput", positive("dd", one.size, advice) / positive("dd", one.seconds, advice) / 1e6
        )
        for one in transfers
    ]


BENCHMARK = Benchmark(
    "dd",
    library("benchmarks/dd") + "transfer",
    {"throughput": Metric("MB/s")},
    settings={"direction": "write", "block_mib": 8, "blocks": 256},
    needs=[Tool("dd", adapter=_VARIANTS)],
    prepare=library("benchmarks/dd") + "make_file",
    parser=parse,
    version=_VARIANTS + "dd_version",
    disk=True,
    memory=lambda s: 2e6 + int(s["block_mib"]) * 2**20,
    writes=lambda s: int(s["blocks"]) * int(s["block_mib"]) * 2**20,
    seconds=lambda s: 0.1 + int(s["blocks"]) * int(s["block_mib"]) / (20 if s["direction"] == "read" else 35),
)


_NO_DIRECTION = (
    "the log does not show their direction, so reads and writes may be mixed. Put each direction in its "
    "own file. Then put read or write in the file's name, or add --set direction=read or "
    "--set direction=write."
)
SIGNS = Signs(
    rf"{_COMPLAINT}|\d\+\d+ records in|{dd_log.RECORDS}|{dd_log.RESULT}",
    settings=dd_log.SETTINGS,
    heading=rf"(?={PROMPT}).*{dd_log.COMMAND}",
    doubt=lambda factors, _: "" if "direction" in factors else _NO_DIRECTION,
    options=("flags",),
)
