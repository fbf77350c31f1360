"""The speed of stress-ng's stressors, in bogo operations per second.

- `stressors` has names from `stress-ng --stressors`, such as "cpu switch". They run one after
  another.
- `parallel` is the number of workers.
- `seconds` is how long each stressor runs.

Each result has the factor `stressor`, and `bogo_ops` uses wall-clock time. The amount of work in a
bogo operation changes between versions, so compare only results of the same version.

A stressor that failed, skipped a worker or did no work has `failed` with the value 1, and no rate.
If that happens to all stressors, the run fails.

Saved logs: sbcvirt reads the table of `--metrics` or `--metrics-brief`, and the YAML. An imported
log gets the factors `stressor`, `workers` (not from YAML) and `mix`, which names the stressors that
ran at the same time. If a log shows no version, sbcvirt estimates one from its format.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from sbcvirt.benchmarks.base import Benchmark, Measurement, Metric, Settings, Tool, variant_of
from sbcvirt.benchmarks.checks import NoResult, NotRead, cut_off, refuse, require_results
from sbcvirt.benchmarks.signs import Signs, one_of
from sbcvirt.support.errors import ParseError
from sbcvirt.support.shell import library

_NAME = r"[a-z][a-z0-9_-]*"
_HOGS = rf"dispatching hogs: (\d+ {_NAME}(?:, \d+ {_NAME})*)"
_SKIPPED = rf"(?<![\w-])({_NAME}):? stressor will be skipped"
_OLD_STRESS = "stress: info: "  # another program, which only makes a load
_HEADING = r"\bstressor +bogo ops +real time"
# The operations; real, user and system seconds; operations per real second, and per second of CPU time.
_ROW = rf"(?<![\w-])({_NAME}) +(\d+) +(\d+\.\d\d)(?: +\d+\.\d\d){{2}} +(\d+\.\d\d) +\d+\.\d\d\b"
_FLOAT = r"(\d[\d.]*(?:e[+-]?\d+)?)\s"
_YAML = rf"- stressor: ({_NAME})\s.*?\bbogo-ops: {_FLOAT}.*?\bbogo-ops-per-second-real-time: {_FLOAT}"
_COMPLAINT = r"\bstress-ng: (?:[\d:.]+ )?(?:fail|error): "
_FAILED = (
    rf"{_COMPLAINT} *\[\d+\] (?:stress-ng-|process \[?\d+\]? \((?:stress-ng-)?)?({_NAME})"
    rf"|(?<![\w-])({_NAME}).* skipping stressor"
)
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_VERSION = r"\bstress-ng(?:-version:|, version)? '?(\d+\.\d+\.\d+)"


@dataclass
class _Run:
    workers: dict[str, int] = field(default_factory=dict)  # by stressor, as dispatched
    rows: dict[str, tuple[float, float, float]] = field(default_factory=dict)  # operations, seconds and rate
    failed: set[str] = field(default_factory=set)
    skipped: list[str] = field(default_factory=list)
    has_table: bool = False
    is_grepped: bool = False  # its table has no heading, so rows may have been left out too
    is_whole: bool = False  # its last line follows its table, as in later versions
    ending: str = ""

    def awaits(self, stressor: str) -> bool:
        return not self.is_whole and stressor not in self.rows and stressor in (self.workers or [stressor])


def parse(text: str) -> list[Measurement]:
    runs = _runs(text)
    # --yaml /dev/stdout repeats the table.
    in_tables = {(name, row[0]) for run in runs for name, row in run.rows.items()}
    for document in re.split(r"\bmetrics:[ \t]*\n", text):
        entries = re.findall(_YAML, document, re.DOTALL)
        if len(entries) < document.count("- stressor: ") and "bogo-ops" in document:
            raise cut_off("stress-ng", text)
        rows = {name: (float(n), 0.0, float(rate)) for name, n, rate in entries}
        if any((name, row[0]) not in in_tables for name, row in rows.items()):
            runs.append(_Run(rows=rows))
    # Without --metrics-brief it is only a load, perhaps beside another tool.
    if not any(run.has_table or run.rows for run in runs):
        refuse("stress-ng", text, f"{_COMPLAINT}|will be skipped", "Check its options.")
        require_results("stress-ng", text, len(runs))
        cause = "ran without --metrics-brief" + ("" if runs[-1].ending else ", or its output is cut off")
        kind = NoResult if runs[-1].ending else NotRead
        raise kind(f"stress-ng printed no results: it {cause}. Run it with that option, and let it finish.")
    measured = [run for run in runs if run.has_table or not re.search(r"\bsuccessful", run.ending)]
    return [found for run in measured for found in _measurements(run, text)]


def _runs(text: str) -> list[_Run]:
    """Copies that run at once mix their lines, but each line names its process."""
    runs: list[_Run] = []
    skipped: list[str] = []
    by_process: dict[str, list[_Run]] = defaultdict(list)
    for line in text.splitlines():
        if not line or _OLD_STRESS in line:
            continue
        process = "".join(re.findall(r"stress-ng: .*?\[(\d+)\]", line)[:1])
        own = by_process[process]
        if hogs := re.search(_HOGS, line):
            workers = {name.replace("_", "-"): int(n) for n, name in map(str.split, hogs[1].split(","))}
            own.append(_Run(workers, skipped=skipped))
            runs.append(own[-1])
            skipped = []
        elif row := re.search(_ROW, line):
            name = row[1].replace("_", "-")
            run = next((run for run in sorted(own, key=lambda r: not r.has_table) if run.awaits(name)), None)
            if run is None:
                own.append(run := _Run())
                runs.append(run)
            run.is_grepped |= not run.has_table
            run.rows[name], run.has_table = (int(row[2]), float(row[3]), float(row[4])), True
        elif re.search(_HEADING, line) and (waiting := [run for run in own if not run.has_table]):
            # The table follows the run's last line in early versions, and comes before it in later ones.
            ended = [run for run in waiting if run.ending and "metrc:" not in line]
            (ended or [run for run in waiting if not run.ending][:1] or waiting)[-1].has_table = True
        elif "successful run completed" in line and (going := [run for run in own if not run.ending]):
            going[0].ending, going[0].is_whole = line, going[0].has_table
        elif found := re.search(_SKIPPED, line):
            skipped.append(found[1])
        elif own and (verdict := re.search(r"\b(?:failed|skipped): [1-9]\d*: (.*)", line)):
            own[-1].failed |= set(re.findall(rf"({_NAME}) \(\d+\)", verdict[1]))
        elif "stress-ng: " in line and (found := re.search(_FAILED, line.partition("info:")[2] or line)):
            for run in own[-1:] or runs[-1:]:
                run.failed |= set(re.findall(_NAME, found[found.lastindex or 0])) & {*run.workers, *run.rows}
    return runs


def _measurements(run: _Run, text: str) -> Iterator[Measurement]:
    names = list(run.rows if run.is_grepped else run.workers or run.rows)
    # A stressor that did nothing has no row in the brief table.
    if not (run.is_whole or names[-1] in run.failed or names[-1] in run.rows or "unsucc" in run.ending):
        raise cut_off("stress-ng", text)
    failed = run.failed or (set(names) if "unsuccessful" in run.ending else set())
    good = [name for name in names if name not in failed and run.rows.get(name, (0, 0, 0))[2]]
    if not good:
        advice = "Check that this system allows these stressors."
        refuse("stress-ng", text, f"{_COMPLAINT}|skipping stressor", advice)
        raise ParseError(f"stress-ng measured nothing: {', '.join(names)} failed or did no work. {advice}")
    mix = "+".join(f"{n} {name}" for name, n in sorted(run.workers.items())) if _ran_at_once(run) else ""
    for name in dict.fromkeys([*names, *run.skipped, *sorted(run.failed)]):
        variant = variant_of(stressor=name, workers=run.workers.get(name), mix=mix)
        if name in good:
            yield Measurement("bogo_ops", run.rows[name][2], variant)
        yield Measurement("failed", name not in good, variant)


def _ran_at_once(run: _Run) -> bool:
    """Stressors that share the machine slow each other. With --sequential, their times add up."""
    took = re.findall(r"(\d+(?:\.\d+)?) ?([smhd])", run.ending.partition("completed in")[2].partition("(")[0])
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in took)
    times = [row[1] for row in run.rows.values()]
    return len(run.workers) > 1 and not (len(times) > 1 and seconds > (max(times) + sum(times)) / 2)


def _memory(settings: Settings) -> float:
    # The workers of `vm` share 256 MiB. Some other stressors take more.
    return (
        8e6 + 4e6 * int(settings["parallel"]) + (2**28 if "vm" in str(settings["stressors"]).split() else 0)
    )


BENCHMARK = Benchmark(
    "stress_ng",
    library("benchmarks/numbers", "benchmarks/stress_ng"),
    {"bogo_ops": Metric("1/s"), "failed": Metric("count", better="lower")},
    settings={"stressors": "cpu", "parallel": 1, "seconds": 10},
    needs=[Tool("stress-ng", packages=dict.fromkeys(("apt", "opkg", "apk"), "stress-ng"))],
    parser=parse,
    version="stress-ng --version | cut -d ' ' -f 1-3",  # the rest names the kernel, which differs in a VM
    memory=_memory,
    seconds=lambda s: len(str(s["stressors"]).split()) * (float(s["seconds"]) + 0.2),
)

# A bogo operation changes its size between versions. Few logs name the version, so use their format.
_BY_FORM = one_of(
    {
        r"stress-ng: .*\] passed: \d": "about 0.16 or later",
        r"stress-ng: .*metrc: (?s:.*)run completed": "about 0.15",
        rf"stress-ng: .*info: .*{_ROW}": "about 0.14 or earlier",
    }
)
SIGNS = Signs(
    rf"(?:stress-ng: .*\] |^){_HOGS}|{_HEADING}|\bstress-ng: .*\[\d+\] {_ROW}"
    r"|\bbogo-ops-per-second-real-time: \d",
    settings={"tool_version": lambda text: re.findall(_VERSION, text) or _BY_FORM(text)},
    options=("mix",),
)
