"""How late a real-time thread wakes up from a timer.

- `seconds` is the length of a run.
- `interval_us` is the time between two wake-ups, in microseconds.
- `priority` is the real-time priority, from 1 to 99.
- `threads` is the number of threads. Each metric covers all of them.

cyclictest needs real-time priority, and the result is a gap without it. Run it as root, and give
Docker and Podman the option `capabilities=["sys_nice"]`. If the kernel has `cpu.rt_runtime_us`, the
cgroup also needs a share of that time.

sbcvirt does not let cyclictest set /dev/cpu_dma_latency, because a guest cannot set it. So the
cores may enter deep sleep in every system. This benchmark has been run only under emulation.

Saved logs: sbcvirt reads the lines of the threads, the last screen, the footer of a histogram, and
`--json`. A footer alone shows no unit. It is read as microseconds if its minimum is below 500.
Otherwise, import it with `--set unit=us` or `--set unit=ns`, or add a line such as `# Unit: us`
above it. An imported log gets the factors `threads`, `interval_us` and `priority`.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from sbcvirt.benchmarks.base import Benchmark, Measurement, Metric, Tool
from sbcvirt.benchmarks.checks import NotRead, cut_off, positive, refuse, require_results
from sbcvirt.benchmarks.signs import Reader, Signs
from sbcvirt.support.errors import ParseError
from sbcvirt.support.shell import library

_START = r"\bT: ?(\d+) \( *(\d+)\) (?:A: ?-?\d+ )?P: ?(\d+) I: *(\d+) +C: *(\d+)"
_THREAD = rf"{_START} Min:( *\d+) Act:( *-?\d+) Avg:( *\d+) Max:( *\d+)"
_FOOTER = r"# (Min|Avg|Max) Latencies:((?: +\d{5,})+)(?![ \t]*\d)"
_HISTOGRAM = r"# Histogram\s+000000 "
_JSON_THREAD = r'"cycles": (\d+),\s*"min": (\d+),\s*"max": (\d+),\s*"avg": (\d+\.\d+),'
_NO_PRIORITY = r"Unable to change scheduling policy|timerthread\d+: failed to set priority"
_ADVICE = "It needs real-time priority: run it as root, and give a container the capability sys_nice."
_UNSET = 1_000_000  # the initial value of a thread's minimum
# No thread wakes within this many nanoseconds, so a lower minimum is in microseconds.
_SURELY_MICROSECONDS = 500


class _Thread(NamedTuple):
    cycles: float
    least: float
    mean: float
    most: float
    process: str = ""


@dataclass
class _Run:
    threads: dict[int, _Thread] = field(default_factory=dict)
    unit: float | None = None  # in seconds, where the output shows it
    settings: dict[str, int] = field(default_factory=dict)  # of the first thread
    is_live: bool = False  # its screen is drawn again and again


def parse(text: str) -> list[Measurement]:
    refuse("cyclictest", text, _NO_PRIORITY, _ADVICE)
    runs = _runs(text)
    require_results("cyclictest", text, len(runs), _HISTOGRAM)
    found = []
    for run in runs:
        threads = [thread for thread in run.threads.values() if thread.cycles]
        cycles = positive("cyclictest", sum(thread.cycles for thread in threads), "Run it for longer.")
        least = min(thread.least for thread in threads)
        if not (unit := run.unit or (least < _SURELY_MICROSECONDS and 1e-6)):
            raise ParseError(
                "This output of cyclictest does not show its unit. Import it with --set unit=ns if it "
                "ran with -N, or else with --set unit=us. Or add a line such as '# Unit: us' above it."
            )
        found += [Measurement("latency_min", least * unit)] if least != _UNSET else []
        found += [
            Measurement("latency_mean", sum(each.mean * each.cycles for each in threads) / cycles * unit),
            Measurement("latency_max", max(thread.most for thread in threads) * unit),
        ]
    return found


@lru_cache(maxsize=1)  # the reader of each setting calls this
def _runs(text: str) -> list[_Run]:
    runs: list[_Run] = []
    footer: dict[str, list[int]] = {}
    unit, on_screen = None, False
    for line in filter(None, text.splitlines()):
        if row := re.search(_THREAD, line):
            _add_row(runs, row, unit, on_screen)
        elif part := re.search(_FOOTER, line):
            footer[part[1]] = [int(number) for number in part[2].split()]
            if len(footer) == 3 and len(footer["Max"]) >= len(footer["Min"]):
                _add_footer(runs, footer, unit)
                footer = {}
        elif stated := re.search(r"# Unit: ([nu])s\b", line):
            unit = 1e-9 if stated[1] == "n" else 1e-6
        elif re.search(r"policy: \S+ loadavg: ", line):
            on_screen = True
        elif "/dev/cpu_dma_latency" in line:
            on_screen = False
            for run in runs[-1:]:
                run.is_live = False
    if footer and "Min" not in footer:
        raise NotRead("cyclictest's footer is incomplete. Keep all three of its lines: Min, Avg and Max.")
    last = re.search(rf"{_START}.*\Z", text[-200:])
    if footer or (last and not re.search(r"Max:[ \d]{7}\d" if "  " in last[0] else _THREAD, last[0])):
        raise cut_off("cyclictest", text)
    return runs + list(_json_runs(text))


def _json_runs(text: str) -> Iterator[_Run]:
    for count, in_ns, rest in re.findall(
        r'(?s)"num_threads": (\d+),\s*"resolution_in_ns": (\d)(.*?)(?="num_threads"|\Z)', text
    ):
        if len(rows := re.findall(_JSON_THREAD, rest)) < int(count):
            raise cut_off("cyclictest", text)
        threads = (_Thread(int(n), int(least), float(mean), int(most)) for n, least, most, mean in rows)
        yield _Run(dict(enumerate(threads)), 1e-9 if in_ns == "1" else 1e-6)


def _add_row(runs: list[_Run], row: re.Match[str], unit: float | None, on_screen: bool) -> None:
    number, priority, interval, cycles, least, _, mean, most = map(int, row.group(1, *range(3, 10)))
    thread, run = _Thread(cycles, least, mean, most, row[2]), runs[-1] if runs else None
    old = run.threads.get(number) if run else None
    # In containers, every run may have the same process numbers.
    is_later = old and old.cycles < cycles and old.least >= least and old.most <= most
    is_update = old and old.process in (row[2], "0") and (is_later or old[:4] == thread[:4])
    if not run or (old and not (run.is_live and is_update)):
        # A screen is first drawn at once, and then every 10 ms.
        is_live = on_screen or cycles * interval < 20_000
        runs.append(run := _Run({}, unit, {"priority": priority, "interval_us": interval}, is_live))
    run.threads[number] = thread
    # Only the columns' widths show -N. They are lost if repeated spaces were removed.
    is_wide = min(len(row[7]), len(row[8])) >= 8
    is_early = len(row[6]) == 8 and row[6].startswith(
        "  "
    )  # all columns were wide in versions that had no -N
    if is_wide and not is_early:
        run.unit = 1e-9
    elif "  " in row[0] and len(row[9]) >= 8:
        run.unit = 1e-6


def _add_footer(runs: list[_Run], footer: dict[str, list[int]], unit: float | None) -> None:
    """With a histogram, all threads have one interval. -H adds a column to the maxima."""
    columns = zip(footer["Min"], footer["Avg"], footer["Max"], strict=False)
    threads = {number: _Thread(1, *column) for number, column in enumerate(columns)}
    if runs and runs[-1].is_live and len(runs[-1].threads) == len(threads):
        runs[-1].threads, runs[-1].is_live = threads, False
    else:
        runs.append(_Run(threads, unit))


def _setting(name: str) -> Reader:
    return lambda text: [run.settings.get(name) for run in _runs(text)]


BENCHMARK = Benchmark(
    "cyclictest",
    library("benchmarks/numbers", "benchmarks/cyclictest"),
    dict.fromkeys(("latency_min", "latency_mean", "latency_max"), Metric("s")),
    settings={"seconds": 10, "interval_us": 1000, "priority": 80, "threads": 1},
    needs=[Tool("cyclictest", packages={"apt": "rt-tests", "apk": "rt-tests"})],
    parser=parse,
    version="cyclictest --help 2>&1 | sed -n 1p",
    memory=lambda _: 4e6,
    seconds=lambda s: float(s["seconds"]) + 0.2,
)


SIGNS = Signs(
    rf'{_START}|# (?:Min|Avg|Max) Latencies: +\d|"resolution_in_ns":|{_HISTOGRAM}|{_NO_PRIORITY}',
    settings={
        "threads": lambda text: [len(run.threads) for run in _runs(text)],
        **{name: _setting(name) for name in ("interval_us", "priority")},
    },
    unit_line="# Unit: {}\n",
)
