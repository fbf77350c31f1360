"""The whole board's performance counters, while another benchmark runs.

Give an experiment `beside=["perf"]` to use it.

- `events` has names from `perf list`, separated by commas.

Each event gives one metric, such as `branch_misses`. A counter that is not supported, or was not
counted, gives no result. `cpu_clock` includes idle time, so it does not show how busy the CPU was.
The event `armv8_cortex_a53/cycles/` becomes the metric `cycles` with the factor
`pmu=armv8_cortex_a53`. The event `cycles:u` becomes `cycles` with `modifier=u`.

Saved logs: sbcvirt reads the table of `perf stat` and the output of `-x`, in any locale. With `-r`,
it reads the mean. It does not read the output of `-A`, `-G`, `-I`, `-j` or `--per-core`. If a log
has several commands, the factor `program` or `command` tells them apart.
"""

import re

from sbcvirt.benchmarks.base import Benchmark, Measurement, Metric, Tool, variant_of
from sbcvirt.benchmarks.checks import NotRead, cut_off, refuse, require_results
from sbcvirt.benchmarks.signs import Signs
from sbcvirt.support.errors import ParseError

_TIMES = ("elapsed", "cpu_clock", "task_clock", "duration_time", "user_time", "system_time")
_BANNER = "Performance counter stats"
_NUMBER = r"\d+(?:[.,'\u2019]\d+|[ \xa0\u202f]\d{3}(?!\d))*"
_EVENT = r"(?P<event>[\w.-]+/[^/\s]+/\w*|[A-Za-z][\w.:-]*)"
_TABLE_ROW = re.compile(
    rf"\s*(?P<value>{_NUMBER})\s+(?:(?P<unit>msec|ns|Joules|MiB)\s+)?{_EVENT}"
    r"(?: \[(?P<pmu>[a-z]\w*)\])?(?:\s+[#(\[].*|\s+)",
    re.DOTALL,
)
_SEPARATED_ROW = re.compile(
    rf"\s*(?P<value>\d+(?:[.,]\d+)?)(?P<by>[,;|\t])(?P<unit>[A-Za-z]*)(?P=by){_EVENT}(?P=by).*", re.DOTALL
)
_ELAPSED = re.compile(rf"\s*({_NUMBER})\s+(?:\+-\s+\S+\s+)?seconds\s+time\s+elapsed")
_COMPLAINT = (
    r"^\s*(event syntax error|Access to perf|No permission to enable|You may not have permission to c)"
)
# Rows that begin with a core, a socket or a time, and JSON.
_OTHER_FORMS = (
    r"^[ \t]*(?:CPU\d+|S\d+(?:-[A-Z]\w+)*[\s,;]+\d+|\d+\.\d{9})[\s,;]+\d[\d.,]*[\s,;]+(?:msec[\s,;]+)?"
    r"(?:\w+-clock|cycles|instructions|context-sw|page-faults|branch|cache-)"
    r'|^#\s+time\s+counts|"counter-value" :'
)
_ONE_OF_TABLE = re.compile(r"\s*[\d.,]+ \([+-][\d.,]+\)")  # --table gives each run's time before their mean


def parse(text: str) -> list[Measurement]:
    advice = "Run it as root, with events that `perf list` shows."
    refuse("perf", text, _COMPLAINT, advice)
    if re.search(_OTHER_FORMS, text, re.MULTILINE):
        raise NotRead("sbcvirt cannot read this format of perf. Run perf without -A, -I, -j and --per-core.")
    commands = re.findall(rf"{_BANNER} for '(.*)'", text)
    found, command = [], ""
    # Outside perf's own table, lines belong to the program that it ran.
    inside = _BANNER not in text
    for line in text.splitlines(keepends=True):
        if _BANNER in line:
            inside = True
            named = len(set(commands)) > 1 and re.search("'(.*)'", line)
            command = named[1] if named else ""
        elif elapsed := _ELAPSED.match(line):
            found.append(
                Measurement("elapsed", _number(elapsed[1], fraction=True), variant_of(program=command))
            )
            inside = _BANNER not in text
        elif row := _SEPARATED_ROW.fullmatch(line) or (inside and _TABLE_ROW.fullmatch(line)):
            found.append(
                _counter(row["event"], row["value"], row["unit"], row.groupdict().get("pmu"), command)
            )
        elif inside and re.match(r"\s*\d(?!.*seconds)", line) and not _ONE_OF_TABLE.match(line):
            if line[-1] != "\n":
                raise cut_off("perf", line)
            if _BANNER in text:
                raise NotRead(
                    f'sbcvirt cannot read the perf row "{" ".join(line.split())}". Run perf with simple '
                    "event names, as in -e cycles,instructions."
                )
    if not found:
        refuse("perf", text, r"<not (supported|counted)>|^\s*Error:.+|Workload failed", advice)
    require_results("perf", text, len(found))
    if text.count(_BANNER) > sum(row.metric == "elapsed" for row in found):
        raise cut_off("perf", text)
    return found


def _counter(event: str, value: str, unit: str | None, pmu: str | None, command: str) -> Measurement:
    modifier = ""
    if "/" in event:
        pmu, event, modifier = event.split("/")
    if suffix := re.fullmatch(r"(.+):([ukhHGIpPSDW]+)", event):
        event, modifier = suffix.groups()
    name = re.sub(r"\W+", "_", event).lower()
    # Whatever the locale, a group of thousands has three digits, and perf's fractions have two or six.
    fraction = bool(re.search(r"[.,](\d{1,2}|\d{4,})$", value))
    number = _number(value, fraction=fraction)
    if name in _TIMES:
        # Some versions print no unit: milliseconds then have a fraction, and nanoseconds none.
        number /= 1e3 if unit == "msec" or (fraction and not unit) else 1e9
    elif unit:
        raise ParseError(
            f"perf gave {event} in {unit}, but sbcvirt reads only counts and times. Leave that event out."
        )
    return Measurement(name, number, variant_of(program=command, pmu=pmu, modifier=modifier))


def _number(text: str, *, fraction: bool) -> float:
    *groups, last = re.findall(r"\d+", text)
    return float("".join(groups) + ("." if fraction and groups else "") + last)


BENCHMARK = Benchmark(
    "perf",
    # cat keeps it counting until stdin ends.
    'perf stat -a -e "$events" -- cat',
    {"*": Metric("count")} | {name: Metric("s", better="neither") for name in _TIMES},
    settings={"events": "cpu-clock,context-switches,cycles,instructions,branch-misses,L1-dcache-load-misses"},
    needs=[Tool("perf", packages={"apt": "linux-perf|linux-tools-{kernel}", "opkg": "perf", "apk": "perf"})],
    parser=parse,
    version="perf --version",
    memory=lambda _: 16e6,
    seconds=lambda _: 0,
)


SIGNS = Signs(
    rf"{_BANNER} for |\d +seconds time elapsed|event syntax error|{_OTHER_FORMS}"
    r"|^[ \t]*[\d.]+([,;])(?:msec)?\1[a-z][\w-]+\1(?:[\d.]+%\1)?\d+\1\d+[.,]\d\d\1"
    r"|^[ \t]*\d[\d.,]* +(?:msec +)?(?:task-clock|cycles|instructions)(?::\w+)?(?: +[#(]| *$)"
)
