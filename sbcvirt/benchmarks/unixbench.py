"""The speed of the CPU, processes, pipes and system calls, with UnixBench 5.1.3.

- `tests` has UnixBench's names for the tests, separated by spaces. The default has the tests of its
  index, without the file copies.
- `parallel` is the number of copies of each test that run at the same time. Each result has it as
  the factor `copies`.
- `iterations` is how often each 10 s test runs. The tests that take 30 or 60 s run a third as
  often.

Loops per minute are converted to 1/s. `whetstone` is in millions of Whetstone instructions per
second. `partial_index` covers only the tests that ran.

The board builds UnixBench from its authors' archive. The real program has been run through sbcvirt,
but the automatic tests use published reports and a script that imitates it. The benchmark
`unix_loops` is a substitute that comes with sbcvirt.

Saved logs: sbcvirt reads the report or its result lines, from version 5 on. An imported log gets
the factor `index_of`, which names the tests in a partial index.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from sbcvirt.benchmarks.base import Benchmark, Measurement, Metric, Settings, Tool
from sbcvirt.benchmarks.checks import NotRead, cut_off, positive, refuse, require_results
from sbcvirt.benchmarks.programs import C_PACKAGES
from sbcvirt.benchmarks.signs import Level, Signs
from sbcvirt.support.errors import ParseError
from sbcvirt.support.shell import library

# By the start of a test's title.
_TESTS = {
    "Dhrystone 2": "dhrystone",
    "Double-Precision Whetstone": "whetstone",
    "Execl Throughput": "execl",
    "Pipe Throughput": "pipe",
    "Pipe-based Context Switching": "context_switch",
    "Process Creation": "spawn",
    "System Call Overhead": "syscall",
    **{f"Shell Scripts ({n} concurrent)": f"shell{n}" for n in (1, 8, 16)},
}
_FILE_TESTS = {
    f"File {verb} {size} bufsize": f"file_{verb.lower()}_{size}"
    for verb in ("Copy", "Read", "Write")
    for size in (256, 1024, 4096)
}
_SCALES = {"lps": 1, "lpm": 1 / 60, "MWIPS": 1, "KBps": 1024 / 1e6}
_BANNER = "BYTE UNIX Benchmarks"
_COPIES = r"running\s+(\d+)\s+parallel\s+cop"
_RESULT = re.compile(r"\s*(\S.*?)\s+(\d+\.\d)\s+(lps|lpm|MWIPS|KBps)\s+\([\d.]+\s+s,")
_INDEX = re.compile(r"\s*System Benchmarks Index Score\s+(\(Partial Only\)\s+)?(\d+\.\d)\b")
_PASS_SECONDS = {
    "execl": 30,
    "spawn": 30,
    "fstime": 45,
    "fsbuffer": 45,
    "fsdisk": 45,
    "shell1": 60,
    "shell8": 60,
}
_NINE = "dhry2reg whetstone-double execl pipe context1 spawn shell1 shell8 syscall"
_BUILD = """
mkdir unpacked
tar -C unpacked -xf ./*5.1.3*gz
run=$(find unpacked -type f -name Run | head -n 1)
mv "$(dirname "${run:?the archive holds no Run script}")" built
make -C built all GRAPHIC_TESTS=
cp built/Run UnixBench
chmod +x UnixBench
"""


def parse(text: str) -> list[Measurement]:
    complaint = r"^\s*Run: (.*aborting|unknown |can't )"
    refuse("unixbench", text, complaint, "Check the setting `tests`, and the board's free memory and space.")
    if "BASELINE" not in text:
        refuse("unixbench", text, r"Can't locate .* in @INC", "Install the full package perl.")
    if re.search(rf"{_BANNER} \(Version [34]", text):
        raise NotRead(
            "sbcvirt reads UnixBench's report only from version 5 on. Import the results as a table."
        )
    head, *reports = re.split(_COPIES, text)
    found = list(_results(head, ""))
    for copies, report in zip(reports[::2], reports[1::2], strict=True):
        results = list(_results(report, f"copies={copies}"))
        # A whole report has an index, unless none of its tests counts towards one.
        due = "BASELINE" in report or (_BANNER in text and any(_indexed(row.metric) for row in results))
        if not results or (due and not any(row.metric.endswith("index") for row in results)):
            raise cut_off("unixbench", text)
        found += results
    require_results("unixbench", text, len(found))
    if _BANNER in text:
        require_results("unixbench", text, len(reports) // 2, _BANNER, r"^\s*Benchmark Run: .* - \d\d:")
    return found


def _indexed(metric: str) -> bool:
    return metric.startswith("file_copy") or metric in set(_TESTS.values()) - {"shell16"}


def _tests_in_index(text: str) -> list[Level]:
    """Partial indexes of different tests cannot be compared."""
    parts = [part.rpartition("BASELINE")[2] for part in text.split("(Partial Only)")[:-1]]
    titles = _TESTS | _FILE_TESTS
    return list({"+".join(name for title, name in titles.items() if title in part) for part in parts} - {""})


def _results(report: str, variant: str) -> Iterator[Measurement]:
    for line in report.splitlines():
        if index := _INDEX.match(line):
            yield Measurement("partial_index" if index[1] else "index", float(index[2]), variant)
        elif result := _RESULT.match(line):
            title = " ".join(result[1].split())
            metric = next((m for start, m in (_TESTS | _FILE_TESTS).items() if title.startswith(start)), None)
            if metric is None:
                if result[3] not in ("lps", "lpm"):
                    raise ParseError(f"sbcvirt cannot read UnixBench's test {title!r}. Run without it.")
                metric = "_".join(re.findall(r"[a-z0-9]+", title.lower()))
            value = positive("unixbench", float(result[2]), f"Check its output for errors in {title}.")
            yield Measurement(metric, value * _SCALES[result[3]], variant)
        elif line.lstrip().startswith((*_TESTS, *_FILE_TESTS)) and re.search("lp[sm]|MWIPS|KBps", line):
            raise cut_off("unixbench", line)


def _seconds(settings: Settings) -> float:
    # The 10 s tests run `iterations` times and the longer ones a third as often, each after a rest of 3 s.
    often = int(settings["iterations"])
    passes = [_PASS_SECONDS.get(test, 10) for test in str(settings["tests"]).split()]
    return sum((seconds + 3) * (often if seconds == 10 else max(1, (often + 1) // 3)) for seconds in passes)


BENCHMARK = Benchmark(
    "unixbench",
    library("benchmarks/unixbench"),
    {name: Metric("MIPS" if name == "whetstone" else "1/s") for name in _TESTS.values()}
    | {name: Metric("MB/s") for name in _FILE_TESTS.values()}
    | {"index": Metric("score"), "partial_index": Metric("score"), "*": Metric("1/s")},
    settings={"tests": _NINE, "parallel": 1, "iterations": 10},
    needs=[
        Tool(
            "UnixBench",
            archives={"*5.1.3*gz": "https://github.com/kdlucas/byte-unixbench/archive/v5.1.3.tar.gz"},
            build=_BUILD,
            build_needs=[Tool("gcc", packages=C_PACKAGES), "make"],
        ),
        # Debian's `perl` program belongs to perl-base, which is missing modules that Run needs.
        Tool("prove", packages={"apt": "perl", "apk": "perl-utils"}),
    ],
    may_lack=["3dinfo", "runlevel", "locale", "hostname", "uptime", "who"],  # for its report's heading
    parser=parse,
    version=r"""sed -n 's/^my $version = "\(.*\)";.*/UnixBench \1/p' "$(command -v UnixBench)" """,
    memory=lambda s: 20e6 + 20e6 * int(s["parallel"]),
    writes=lambda s: 10e6 + 20e6 * int(s["parallel"]),
    seconds=_seconds,
)


def _doubt(factors: Mapping[str, Any], spread: float) -> str:
    if "tool_version" not in factors and spread > 1.5:
        return "UnixBench runs one copy and then one for each core. Keep its lines that count the copies."
    return ""


SIGNS = Signs(
    r"BYTE UNIX Benchmarks|System Benchmarks Index|(?:lp[sm]|MWIPS|KBps) +\([\d.]+ s, \d+ samples\)",
    _BANNER,
    {"index_of": _tests_in_index},
    version=rf"{_BANNER} \(Version (\d[\d.]*)",
    doubt=_doubt,
)
