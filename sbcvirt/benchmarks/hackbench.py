"""The time that many tasks take to pass messages, which tests the scheduler.

- `groups` is the number of groups, with 40 tasks in each. You can give several numbers, such as "1
  2 4".
- `messages` is the number of messages from each sender to each receiver in its group.
- `message_bytes` is the size of a message.

Each result has the factor `tasks`.

Saved logs: sbcvirt reads runs with processes or with threads. `parse` shows `tasks` if the log has
several task counts. An imported log gets the factors `tasks`, `messages`, `message_bytes` and
`mode`.
"""

import re

from sbcvirt.benchmarks.base import Benchmark, Measurement, Metric, Settings, Tool
from sbcvirt.benchmarks.checks import cut_off, positive, refuse, require_results
from sbcvirt.benchmarks.series import numbers, planned
from sbcvirt.benchmarks.signs import Signs, integers, one_of
from sbcvirt.support.shell import library

_TIME = re.compile(r"(?<!\w )\bTime:\s*(\d+\.\d{3})(?![\d.]| \w)")
_BANNER = r"Running (?:in \w+ mode )?with \d+(?: groups|\*\d+ \()"
_COMPLAINT = r"\(error: |Signal \d+ caught|children started\.\s+Expected"
_ADVICE = "Check the limits on open files, processes and memory, or run fewer groups."


def parse(text: str) -> list[Measurement]:
    refuse("hackbench", text, _COMPLAINT, _ADVICE)
    times = [
        positive("hackbench", float(time), "Increase the setting `messages`.") for time in _TIME.findall(text)
    ]
    starts = (_BANNER, "Groups to run:", "Each sender will")
    require_results("hackbench", text, len(times), *starts)
    tasks, ours = re.findall(r"\(==\s+(\d+)\)?\s+tasks", text), planned(text, "Groups")
    if not ours and len(set(tasks)) < 2:
        return [Measurement("time", time) for time in times]
    if not len(ours) <= len(times) == len(tasks):
        raise cut_off("hackbench", text)
    return [Measurement("time", time, f"tasks={n}") for time, n in zip(times, tasks, strict=True)]


def _seconds(settings: Settings) -> float:
    # In a group, each of 20 senders writes to each of 20 receivers.
    return 0.1 + sum(numbers(settings["groups"])) * (0.03 + 400 * int(settings["messages"]) * 8e-6)


BENCHMARK = Benchmark(
    "hackbench",
    library("benchmarks/hackbench"),
    {"time": Metric("s")},
    settings={"groups": 10, "messages": 100, "message_bytes": 100},
    needs=[Tool("hackbench", packages={"apt": "rt-tests", "apk": "rt-tests"})],
    parser=parse,
    version="hackbench -h 2>&1 | sed -n 1p",
    memory=lambda s: 10e6 * max(numbers(s["groups"]), default=1),
    seconds=_seconds,
)


SIGNS = Signs(
    rf"{_BANNER}|Each sender will pass|^[ \t]*Time: \d+\.\d{{3}}[ \t]*$",
    _BANNER,
    {
        "mode": one_of({"Running in threaded mode": "threads", _BANNER: "processes"}),
        "tasks": integers(r"\(==\s+(\d+)\)?\s+tasks"),
        "messages": integers(r"will pass (\d+) messages"),
        "message_bytes": integers(r"messages of (\d+) bytes"),
    },
)
