"""The wall-clock time of your own shell script.

- `script` is the text of the script. You must set it, because the default only prints an error.

On OpenWrt and Alpine, the `time` of BusyBox is used.

Saved logs: sbcvirt reads the output of `time` in bash, zsh, tcsh, Android, BSD and BusyBox. It also
reads GNU time in its default format, and with `-p` or `-v`. An imported file gets the factor
`command` if it has several commands.
"""

import re

from sbcvirt.benchmarks.base import Benchmark, Measurement, Metric, Tool
from sbcvirt.benchmarks.checks import positive, refuse, require_results
from sbcvirt.benchmarks.signs import Signs

TOOL = Tool("time", packages={"apt": "time"})
_CLOCK = r"\d+(?::\d\d){0,2}(?:[.,]\d+)?"
_ELAPSED = re.compile(
    # BSD and Android put each number before its word, so what follows their `real` is the user time.
    r"((?:\d+m)?\d+[.,]\d+)s? real +\S+ user +\S+ sys(?:tem)?[ \t]*\n"
    r"|(?<!\.\d\ds )\breal[ \t]+((?:\d+[hm] ?){0,2}\d+(?:[.,]\d+)?)(?:s\b|[ \t]*\n)"
    rf"|system ({_CLOCK})elapsed|Elapsed \(wall clock\).*\): ({_CLOCK})[ \t]*\n|% cpu ({_CLOCK}) total"
    rf"|\du [\d.]+s ({_CLOCK}) [\d.]+%"
)
_STARTS = (r"^\s*real[ \t]+\d", r"\d[.,]\d\duser ", "Command being timed", r"\ds? real +\d\S+ user")
_ENDED = r"Command (?:terminated by signal|exited with non-zero status) \d"
_FAILED = rf"{_ENDED}|\btime: (cannot run|can't execute)|make(\[\d+\])?: \*\*\*"


def parse(text: str) -> list[Measurement]:
    refuse("The timed command", text, _FAILED, "Fix the command, and check the free memory.")
    times = [_seconds("".join(forms)) for forms in _ELAPSED.findall(text)]
    require_results("time", text, len(times), *_STARTS)
    return [Measurement("time", positive("time", seconds, "Time a longer command.")) for seconds in times]


def _seconds(text: str) -> float:
    parts = re.split("[:hm]", text.replace(",", "."))
    return sum(float(part) * 60.0**place for place, part in enumerate(reversed(parts)))


BENCHMARK = Benchmark(
    "time",
    'env time -p sh -c "$script"',
    {"time": Metric("s")},
    settings={"script": "echo 'Give the setting script a command to time.' >&2; exit 2"},
    needs=[TOOL],
    parser=parse,
    memory=lambda _: 1e6,  # the script's own needs are unknown
    seconds=lambda _: 60,
)


SIGNS = Signs(
    r"\breal[ \t]+\d+(?:[hm] ?\d|[.,]\d+s?[ \t]*$)|\duser [\d.,]+system |Command being timed"
    rf"|% cpu [\d:.,]+ total|\ds? real +\d\S+ user |\du [\d.]+s \d+:[\d:.]+ [\d.]+%|{_ENDED}"
)
