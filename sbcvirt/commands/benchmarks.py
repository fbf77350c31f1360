"""`sbcvirt benchmarks`: describe the built-in benchmarks from their declarations and module docstrings."""

from collections.abc import Iterable, Iterator, Sequence
from importlib import import_module

from sbcvirt.benchmarks import BENCHMARKS, find
from sbcvirt.benchmarks.base import Benchmark, Tool
from sbcvirt.board.tools import COMPILER, as_tools

_SYSTEMS = {"apt": "Debian, Ubuntu", "opkg": "OpenWrt", "apk": "Alpine"}
_BETTER = {
    "higher": "higher is better",
    "lower": "lower is better",
    "neither": "neither higher nor lower is better",
}


def describe(name: str | None) -> Iterator[str]:
    """Yield one line for each built-in benchmark, or the lines that describe the one with this name."""
    if name is None:
        yield from _table([(each, _description(each)[0]) for each in sorted(BENCHMARKS)])
        return
    benchmark = find(name)
    yield from _description(name)
    sections: dict[str, Sequence[Sequence[str]]] = {
        "Default settings": [(setting, repr(default)) for setting, default in benchmark.settings.items()],
        "Metrics": [
            ("(any other)" if key == "*" else key, metric.unit, _BETTER[metric.better])
            for key, metric in benchmark.metrics.items()
        ],
        "Packages": _packages(benchmark.needs),
        "Packages for the server": _packages(benchmark.server_needs),
        "Archives": _archives(benchmark),
        "Notes on the program": [(tool.note,) for tool in as_tools(benchmark.needs) if tool.note],
    }
    for title, rows in sections.items():
        if rows:
            yield from ("", f"{title}:", *(f"  {line}" for line in _table(rows)))


def _description(name: str) -> list[str]:
    return (import_module(f"sbcvirt.benchmarks.{name}").__doc__ or name).splitlines()


def _packages(needs: Iterable[str | Tool]) -> list[tuple[str, ...]]:
    """For each kind of system, the packages of these tools and of the programs that build them."""
    always: list[Tool] = []
    sometimes: list[Tool] = []
    for tool in as_tools(needs):
        builders = [COMPILER] if tool.source and not tool.build else as_tools(tool.build_needs)
        (sometimes if tool.when else always).extend([tool, *builders])
    # A helper such as make is packaged everywhere, which does not mean that the benchmark runs everywhere.
    limited = [tool for tool in (*always, *sometimes) if 0 < len(tool.packages) < len(_SYSTEMS)]
    rows: list[tuple[str, ...]] = []
    for manager, system in _SYSTEMS.items():
        if limited and not _names(limited, manager):
            continue
        if needed := _names(always, manager):
            rows.append((system, ", ".join(needed)))
        if extra := [name for name in _names(sometimes, manager) if name not in needed]:
            rows.append((system, f"depending on the settings: {', '.join(extra)}"))
    return rows


def _names(tools: Iterable[Tool], manager: str) -> list[str]:
    names = dict.fromkeys(name for tool in tools for name in tool.packages.get(manager, "").split())
    return [name.replace("|", " or ").replace("{kernel}", "$(uname -r)") for name in names]


def _archives(benchmark: Benchmark) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = []
    for tool in as_tools(benchmark.needs):
        for pattern, urls in tool.archives.items():
            sources = [urls] if isinstance(urls, str) else [f"{url} ({cpu})" for cpu, url in urls.items()]
            rows += [(pattern, source) for source in sources or ["you supply this file"]]
    return list(dict.fromkeys(rows))


def _table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
