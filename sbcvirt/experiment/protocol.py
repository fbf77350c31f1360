"""The protocol: the part of an experiment's declaration that is stored with each run.

docs/reference/measuring.md says what happens when it changes.
"""

import hashlib
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from sbcvirt.benchmarks import BENCHMARKS
from sbcvirt.benchmarks.base import Benchmark
from sbcvirt.board.facts import Facts
from sbcvirt.board.tools import as_tools
from sbcvirt.experiment.experiment import Experiment

SCRIPTS = ("command", "prepare", "server", "server_prepare")  # a benchmark's shell texts
# Besides the settings, these must stay the same on a board.
METHOD = (
    *SCRIPTS,
    *("port", "board_is", "combine", "widest_layout"),
    *("mpi", "shared_folder", "disk", "adapters", "beside"),
)


def protocol(experiment: Experiment, facts: Facts | None) -> dict[str, Any]:
    """Everything that affects the meaning of an experiment's numbers on one board."""
    benchmark = experiment.benchmark
    benchmarks = (benchmark, *experiment.beside)
    client, server = as_tools(benchmark.needs), as_tools(benchmark.server_needs)
    tools = [*client, *server, *(tool.prefer for tool in client if tool.prefer)]
    return {
        "benchmark": benchmark.name,
        "command": benchmark.command,
        "prepare": benchmark.prepare,
        "server": benchmark.server,
        "server_prepare": benchmark.server_prepare,
        "port": benchmark.port,
        "board_is": experiment.board_is if benchmark.server else None,
        "settings": experiment.fixed(facts) if facts else {},
        **({"pilot": experiment.size} if experiment.piloted else {}),
        "combine": experiment.combine,
        "profile": experiment.profile,
        "widest_layout": experiment.whole,
        "mpi": benchmark.mpi,
        "shared_folder": benchmark.shared_folder,
        "disk": benchmark.disk,
        "needs": sorted({tool.program for tool in client} | {f"{tool.program} (server)" for tool in server}),
        "adapters": {tool.program: digest(tool.adapter) for tool in tools if tool.adapter},
        "beside": {b.name: digest([b.command, sorted(b.settings.items())]) for b in experiment.beside},
        "metrics": {b.name: {name: [m.unit, m.better] for name, m in b.metrics.items()} for b in benchmarks},
        "reading": digest([_reading(b) for b in benchmarks]),
        # A user's parser may depend on other code, so no digest can show that it is unchanged.
        "reader": None if any(map(_users_parser, benchmarks)) else _own_reader(),
    }


def _reading(benchmark: Benchmark) -> list[Any]:
    found: list[Any] = [benchmark.valid, {name: m.pattern for name, m in benchmark.metrics.items()}]
    found += benchmark.may_lack
    found += [(name, m.scale) for name, m in benchmark.metrics.items() if m.scale != 1]
    if parser := _users_parser(benchmark):
        with suppress(OSError, TypeError):  # it may have no source
            found.append(inspect.getsource(parser))
    elif benchmark.parser:
        found.append(benchmark.parser.__module__)
    return found


def _users_parser(benchmark: Benchmark) -> Callable[..., Any] | None:
    built_in = any(benchmark.parser is other.parser for other in BENCHMARKS.values())
    return None if built_in else benchmark.parser


@cache
def _own_reader() -> str:
    """A digest of the code in sbcvirt that turns output into values."""
    here = Path(__file__)
    files = [here.with_name("parsing.py"), here.with_name("commands.py")]
    files += sorted((here.parents[1] / "benchmarks").glob("*.py"))
    return digest([file.read_text(encoding="utf-8") for file in files])


def commands_digest(stored: dict[str, Any]) -> str:
    return digest([stored.get(name) for name in SCRIPTS])


def digest(content: Any) -> str:
    return hashlib.sha256(ascii(content).encode()).hexdigest()[:12]
