"""Processes created per second, while hyperfine starts /bin/true again and again.

hyperfine waits for each process to end. It must be version 1.13 or later.

- `processes` is the number of processes in a run.

Saved logs: sbcvirt reads the file of `--export-json`, for any commands. It does not read the screen
output or the CSV file. Each timing becomes one run of the metric `time`, in seconds. If the
command's exit status was not 0, the run has `failed` with the value 1 instead. The JSON of version
2 was never tried with the real tool.

An imported file gets the factor `command` if it has several commands. `parse` writes a `;` in a
command as `%3B`.
"""

import json
import re
from collections.abc import Iterator
from itertools import chain, repeat
from typing import Any

from sbcvirt import units
from sbcvirt.benchmarks.base import Measurement, Metric, Tool
from sbcvirt.benchmarks.checks import NotRead, cut_off, positive, refuse, require_results
from sbcvirt.benchmarks.logged import Logged
from sbcvirt.benchmarks.signs import Signs
from sbcvirt.support.errors import ParseError
from sbcvirt.support.shell import library
from sbcvirt.support.text import read_nested

_HEADER = "command,mean,"
_OURS = r"[ \t]*(?:\S+ +\| )?/bin/true,"
_ROW = r".*,\d+\.\d+(?:,[\d.e-]*){5}"
_SCREEN = r"Time \((?:mean \S+ \S+|abs \S+)\): +\d"
_RESULTS = r'"results":\s*\[\s*\{(?=\s*"(?:command|exit_codes)":)'  # the second if its keys were sorted
_STOPPED = "Error: Command terminated with non-zero exit code|Error: The process has been terminated by"


def parse(text: str) -> list[Measurement]:
    refuse("hyperfine", text, _STOPPED, "Fix the command, and run it again.")
    found = [value._replace(variant=f"command={name.replace(';', '%3B')}") for name, value in _timed(text)]
    if found and all(value.metric == "failed" for value in found):
        raise ParseError(
            f"hyperfine measured nothing: its commands failed in all {len(found)} runs. Fix them, and run "
            "it again."
        )
    return found or _processes(text)


def _processes(text: str) -> list[Measurement]:
    means = re.findall(rf"{_HEADER}.*\n{_OURS}(\d+\.\d+),", text)
    if re.search(_SCREEN, text) or (_HEADER in text and re.search(rf"(?m)^(?!{_OURS}){_ROW}", text)):
        raise NotRead(
            "hyperfine's summary and CSV do not show the individual runs. Save them with --export-json."
        )
    if not means:
        refuse("hyperfine", text, r"^\s*[Ee]rror:", "It needs version 1.13 or later.")
    require_results("hyperfine", text, len(means), _HEADER)
    return [
        Measurement("processes", 1 / positive("hyperfine", float(mean), "Run it again.")) for mean in means
    ]


def _timed(text: str) -> list[tuple[str, Measurement]]:
    """Each run's command, and its time or its failure."""
    try:
        return [run for found in re.finditer(_RESULTS, text) for run in _runs(_results(text, found.start()))]
    except (KeyError, TypeError, AttributeError):
        raise NotRead(
            "This JSON does not have hyperfine's `times`. Use the unchanged file from --export-json."
        ) from None


def _results(text: str, start: int) -> Any:
    decode = json.JSONDecoder().raw_decode
    try:
        return read_nested("hyperfine's JSON", lambda: decode(text, text.index("[", start))[0])
    except json.JSONDecodeError as error:
        if "\n" not in text[error.pos :].strip():
            raise cut_off("hyperfine", text) from None
        raise ParseError(
            f"hyperfine's JSON is damaged ({error}). Use the unchanged file from --export-json."
        ) from None


def _runs(results: Any) -> Iterator[tuple[str, Measurement]]:
    commands = [str(result.get("name") or result["command"]) for result in results]
    for place, (command, result) in enumerate(zip(commands, results, strict=True)):
        # Results may share a command or name, and differ in a parameter or in how they were prepared.
        parameters = result.get("parameters") or {}
        if commands.count(command) > 1 or (parameters and len(commands) == 1):
            told = ", ".join(f"{name} = {level}" for name, level in sorted(parameters.items()))
            command += f" ({told or commands[: place + 1].count(command)})"
        for time, status in _times(result):
            if time < 0:
                raise ParseError(
                    f"hyperfine has a negative time for {command!r}. Use the unchanged JSON file."
                )
            # With --ignore-failure it times failed runs too, which may have done none of the work.
            yield command, Measurement("time", float(time)) if status == 0 else Measurement("failed", 1)


def _times(result: Any) -> Iterator[tuple[float, int | None]]:
    """Each run's seconds and exit status. Version 2 has `measurements`, and early versions have no status."""
    if "measurements" not in result:
        yield from zip(result["times"], chain(result.get("exit_codes", ()), repeat(0)), strict=False)
    for run in result.get("measurements", ()):
        time = run["time_wall_clock"]
        yield time["value"] * units.conversion(time["unit"], "s"), run.get("exit_code", 0)


BENCHMARK = Logged(
    "hyperfine",
    library("benchmarks/numbers", "benchmarks/hyperfine"),
    {"processes": Metric("1/s")},
    log_metrics={"time": Metric("s"), "failed": Metric("count", better="lower")},
    settings={"processes": 1000},
    needs=[Tool("hyperfine", packages={"apt": "hyperfine", "apk": "hyperfine"})],
    parser=parse,
    version="hyperfine --version",
    memory=lambda _: 8e6,
    seconds=lambda s: 0.1 + int(s["processes"]) / 700,
)


SIGNS = Signs(
    rf'{_RESULTS}(?=(?s:.{{0,9999}}?)"(?:mean|stddev|time_wall_clock)":|[^}}]*\Z)'
    rf"|{_HEADER}stddev,(?:median,)?user,|{_SCREEN}|{_STOPPED}",
    commands=lambda text: [command for command, _ in _timed(text)],
)
