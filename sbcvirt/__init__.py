"""Measure what virtual machines and containers cost on your own single-board computer."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sbcvirt.analysis.claims import about
    from sbcvirt.analysis.comparison import compare
    from sbcvirt.analysis.diagnosis import diagnose
    from sbcvirt.analysis.display import show
    from sbcvirt.analysis.fairness import fairness
    from sbcvirt.analysis.frames import frame_statistics
    from sbcvirt.analysis.selection import select
    from sbcvirt.analysis.summary import summarize
    from sbcvirt.analysis.trimming import trim
    from sbcvirt.benchmarks import adapt, parse
    from sbcvirt.benchmarks.base import Benchmark, Measurement, Metric, Tool
    from sbcvirt.campaign.rows import load
    from sbcvirt.experiment.neighbours import Neighbour
    from sbcvirt.experiment.system import System
    from sbcvirt.figures.series import palette, per_run
    from sbcvirt.study.connection import connect
    from sbcvirt.study.one_run import bring_back, load_run, set_aside
    from sbcvirt.study.parameters import check_parameters
    from sbcvirt.study.side_by_side import SideBySide
    from sbcvirt.study.study import Study
    from sbcvirt.support.errors import ParseError, SbcvirtError

# Loaded on first use, so that `sbcvirt --help` does not wait for pandas.
_MODULES = {
    "analysis.claims": ("about",),
    "analysis.comparison": ("compare",),
    "analysis.diagnosis": ("diagnose",),
    "analysis.display": ("show",),
    "analysis.fairness": ("fairness",),
    "analysis.frames": ("frame_statistics",),
    "analysis.selection": ("select",),
    "analysis.summary": ("summarize",),
    "analysis.trimming": ("trim",),
    "benchmarks": ("adapt", "parse"),
    "benchmarks.base": ("Benchmark", "Measurement", "Metric", "Tool"),
    "experiment.neighbours": ("Neighbour",),
    "experiment.system": ("System",),
    "figures.series": ("palette", "per_run"),
    "study.connection": ("connect",),
    "study.one_run": ("bring_back", "load_run", "set_aside"),
    "study.parameters": ("check_parameters",),
    "campaign.rows": ("load",),
    "support.errors": ("ParseError", "SbcvirtError"),
    "study.side_by_side": ("SideBySide",),
    "study.study": ("Study",),
}

__all__ = [
    "Benchmark", "Measurement", "Metric", "Neighbour", "ParseError", "SbcvirtError", "SideBySide", "Study",
    "System", "Tool", "about", "adapt", "bring_back", "check_parameters", "compare", "connect", "diagnose",
    "fairness", "frame_statistics", "load", "load_run", "palette", "parse", "per_run", "select",
    "set_aside", "show", "summarize", "trim",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"sbcvirt.{module}"), name)
    raise AttributeError(f"module 'sbcvirt' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
