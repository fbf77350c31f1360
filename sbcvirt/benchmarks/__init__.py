"""The built-in benchmarks. Each has a module of the same name, with its command, parser and units.

That module's docstring is the description that `sbcvirt benchmarks NAME` shows to users.
"""

from dataclasses import fields, replace
from importlib import import_module
from pkgutil import iter_modules
from typing import TYPE_CHECKING, Any

from sbcvirt.benchmarks.base import Benchmark
from sbcvirt.benchmarks.checks import saved_output
from sbcvirt.benchmarks.signs import Signs
from sbcvirt.support.errors import SbcvirtError, unknown_name
from sbcvirt.support.text import plain_text, without_prefixes, without_prompts

if TYPE_CHECKING:
    import pandas

_MODULES = [import_module(f"{__name__}.{module.name}") for module in iter_modules(__path__)]
BENCHMARKS: dict[str, Benchmark] = {
    m.BENCHMARK.name: m.BENCHMARK for m in _MODULES if hasattr(m, "BENCHMARK")
}
# For each tool that `sbcvirt import` recognises in a log, the patterns by which it does so.
SIGNS: dict[str, Signs] = {m.BENCHMARK.name: m.SIGNS for m in _MODULES if hasattr(m, "SIGNS")}


def find(benchmark: str | Benchmark) -> Benchmark:
    """Return the built-in benchmark with this name. A `Benchmark` object is returned unchanged."""
    if isinstance(benchmark, Benchmark):
        return benchmark
    if benchmark not in BENCHMARKS:
        raise unknown_name("benchmark", benchmark, BENCHMARKS)
    return BENCHMARKS[benchmark]


def adapt(benchmark: str, name: str, **changes: Any) -> Benchmark:
    """Copy a built-in benchmark, give it your own `name`, and change some arguments of `Benchmark`.

    `settings` are added to those of the original. If you give another `server`, the copy does not inherit
    `server_needs`, `server_prepare` or `version`. For example:

        adapt("wrk", "mine", server="exec image-command", port=8080)
    """
    original, known = find(benchmark), [field.name for field in fields(Benchmark)][1:]
    for field in changes.keys() - known:
        raise unknown_name("field of a benchmark", field, known)
    if name in BENCHMARKS:
        raise SbcvirtError(f"{name} is the name of a built-in benchmark. Choose another name for yours.")
    if "server" in changes:
        changes = {"server_needs": (), "server_prepare": None, "version": None} | changes
    changes["settings"] = {**original.settings, **changes.get("settings", {})}
    return replace(original, name=name, **changes)


def parse(tool: str | Benchmark, text: str) -> "pandas.DataFrame":
    """Read a tool's saved output into a table with the columns metric, variant, value and unit.

    Complete result lines are enough. If the text has several runs, the table has the rows of each one. If
    any run failed or is cut off, the error says why. `sbcvirt benchmarks NAME` lists the supported formats.
    """
    import pandas  # slow to import, and a declaration does not need it

    benchmark = find(tool)
    printed, signs = without_prompts(without_prefixes(plain_text(text))), SIGNS.get(benchmark.name, Signs(""))
    with saved_output(benchmark.name, signs.began_in(printed)):
        found = benchmark.parse(printed)
    rows = [(m.metric, m.variant, m.value, benchmark.metric(m.metric).unit) for m in found]
    return pandas.DataFrame(rows, columns=["metric", "variant", "value", "unit"])
