"""How a notebook declares an experiment, and the configurations that follow from it."""

import itertools
import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from sbcvirt.benchmarks.base import Benchmark
from sbcvirt.board.facts import Facts
from sbcvirt.campaign.index import configuration_key
from sbcvirt.columns import RESERVED
from sbcvirt.experiment import split
from sbcvirt.experiment.options import FREE_NAMES, OPTIONS, plain
from sbcvirt.experiment.stopping import Auto
from sbcvirt.experiment.system import System, check_together, checked
from sbcvirt.support.errors import SbcvirtError, unknown_name

_MOST_CONFIGURATIONS = 10_000
MOST_RUNS = 100_000


@dataclass(frozen=True, eq=False)
class Experiment:
    """Made by `Study.experiment`, which explains the fields."""

    study: str
    name: str
    benchmark: Benchmark
    systems: Sequence[System]
    settings: Mapping[str, Any]
    vary: Mapping[str, Sequence[Any]]
    repetitions: int
    combine: str
    beside: Sequence[Benchmark]
    board_is: str
    timeout: float | None
    profile: str
    stands_in_for: "Experiment | None" = None
    auto: Auto | None = None  # if set, `repetitions` is the maximum
    in_rounds: bool = False  # a time budget decides the runs, and `repetitions` does not
    size: str | None = None
    piloted: bool = False  # a pilot chose the value of `size` in `settings`
    needs_peer: bool = True
    is_load: bool = False  # it describes a neighbour's load

    def __post_init__(self) -> None:
        if not self.benchmark.metrics and not self.is_load:
            raise SbcvirtError(
                f"{self.benchmark.name} has no metrics. Give it at least one in `metrics`. Only a "
                "benchmark that is used as a neighbour's load may have none."
            )
        known = [*self.benchmark.settings, *OPTIONS]
        for name in [*self.settings, *self.vary]:
            if name not in known:
                raise unknown_name(f"setting of {self.benchmark.name}", name, known)
        taken = (OPTIONS - FREE_NAMES).union(*(system.options for system in self.systems))
        for name in self.benchmark.settings.keys() & (taken | (set(RESERVED) & self.vary.keys())):
            raise SbcvirtError(
                f"Rename the setting {name!r} of {self.benchmark.name}: sbcvirt uses that name."
            )
        for name, values in self.vary.items():
            if isinstance(values, str) or not hasattr(values, "__len__") or not _count(values):
                raise SbcvirtError(f"In {self.name}, vary[{name!r}] must be a list with at least one value.")
            if name in self.settings or any(name in system.options for system in self.systems):
                raise SbcvirtError(
                    f"In {self.name}, {name!r} is both fixed and varied. Give it either in `vary` or as a "
                    "fixed value."
                )
        if self.combine not in ("mean", "sum"):
            raise unknown_name("way to combine instances", self.combine, ("mean", "sum"))
        if self.board_is not in ("server", "client"):
            raise unknown_name("role for the board", self.board_is, ("server", "client"))
        if self.size:
            self._check_pilot(self.size)
        self._check_size()
        self._check_loads()
        for configuration in self.configurations():
            self._check_layout(configuration.declared)
            declared = self.options_among(configuration.declared)
            check_together(
                configuration.platform, {n: v for n, v in declared.items() if configuration.system.takes(n)}
            )

    def _check_pilot(self, size: str) -> None:
        if size not in self.benchmark.settings:
            raise unknown_name(f"setting of {self.benchmark.name}", size, self.benchmark.settings)
        value = self.settings.get(size, self.benchmark.settings[size])
        if size in self.vary or not (callable(value) or (type(plain(size, value)) is int and value > 0)):
            raise SbcvirtError(
                f"In {self.name}, size={size!r} lets sbcvirt adjust that setting to the board's speed. Give "
                "the setting one whole number above 0, and do not vary it."
            )

    def _check_loads(self) -> None:
        """Loads are identified by their names, so two different loads must not share one."""
        loads: dict[str, Benchmark] = {}
        for configuration in self._expand():
            for neighbour in getattr(configuration.factors.get("neighbours"), "each", ()):
                if loads.setdefault(neighbour.load.name, neighbour.load) != neighbour.load:
                    raise SbcvirtError(
                        f"Two loads of {self.name} are named {neighbour.load.name}. Rename one."
                    )

    def _check_size(self) -> None:
        if math.prod(map(_count, [self.systems, *self.vary.values()])) > _MOST_CONFIGURATIONS:
            counts = [f"{_count(values):,} of {name}" for name, values in self.vary.items()]
            raise SbcvirtError(
                f"{self.name} is over the limit of {_MOST_CONFIGURATIONS:,} configurations: it combines "
                f"{' x '.join([f'{len(self.systems)} of systems', *counts])}. Give `vary` fewer values."
            )
        if (runs := len(self.configurations()) * self.repetitions) > MOST_RUNS:
            raise SbcvirtError(
                f"{self.name} has {runs:,} runs on each board, and the limit is {MOST_RUNS:,}. Use fewer "
                "repetitions, or give `vary` fewer values."
            )

    def _check_layout(self, options: Mapping[str, Any]) -> None:
        given = {name for name, value in options.items() if value is not None}
        for name in given.intersection(split.DECIDED) if "layout" in given else ():
            raise SbcvirtError(
                f"In {self.name}, `layout` already decides `{name}`. Give only one of the two."
            )
        for name in ("layout", "cooperative", "nodes"):
            if callable(value := options.get(name)):
                raise SbcvirtError(
                    f"In {self.name}, {name} cannot depend on the board. Give a value, not a function."
                )
            checked(name, value)
        several = (options.get("nodes") or 1) > 1
        if not self.benchmark.mpi and (several or options.get("cooperative")):
            raise SbcvirtError(
                f"{self.benchmark.name} is not an MPI benchmark, so it cannot use `cooperative` or `nodes`. "
                f"Remove those options from {self.name}, or declare the benchmark with mpi=True."
            )
        if self.benchmark.mpi and self.options_among(options).get("neighbours"):
            raise SbcvirtError(
                f"{self.benchmark.name} is an MPI job, which cannot have neighbours. Remove `neighbours`."
            )
        if several and options.get("cooperative") is False:
            raise SbcvirtError(
                f"In {self.name}, cooperative=False runs independent copies, which stay on one board. Set "
                "nodes=1."
            )

    def options_among(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in values.items() if name not in self.benchmark.settings}

    def _checked(self, name: str, value: Any) -> Any:
        return plain(name, value) if name in self.benchmark.settings else checked(name, value)

    def offers(self, system: System, name: str, value: Any) -> bool:
        return name in self.benchmark.settings or system.offers(name, value)

    @cached_property
    def whole(self) -> int:
        """The processors of the widest layout. All layouts get their share of that one's cores and memory."""
        named = [split.read(name) for c in self.configurations() if (name := c.declared.get("layout"))]
        return max((layout.guests * layout.processors for layout in named), default=1)

    @cached_property
    def most_nodes(self) -> int:
        return max((c.declared.get("nodes") or 1 for c in self.configurations()), default=1)

    def __repr__(self) -> str:
        return f"<Experiment {self.name}: {len(self.configurations())} configurations x {self.repetitions}>"

    def configurations(self) -> list["Configuration"]:
        """In the order declared, each once."""
        return list({configuration.key: configuration for configuration in self._expand()}.values())

    def sized(self, value: int, piloted: bool = True) -> "Experiment":
        return replace(self, settings={**self.settings, str(self.size): value}, piloted=piloted)

    def fixed(self, facts: Facts) -> dict[str, Any]:
        """The settings that do not vary, with those that depend on the board worked out."""
        merged = {**self.benchmark.settings, **self.settings}
        return {
            name: self._checked(name, value(facts) if callable(value) else value)
            for name, value in merged.items()
            if name not in self.vary
        }

    def _expand(self) -> Iterator["Configuration"]:
        for values in itertools.product(*self.vary.values()):
            for system in self.systems:
                pairs = zip(self.vary, values, strict=True)
                chosen = {n: v for n, value in pairs if self.offers(system, n, v := self._checked(n, value))}
                factors = {
                    name: value for name, value in (system.options | chosen).items() if value is not None
                }
                yield Configuration(self, system, factors)


@dataclass(frozen=True, eq=False)
class Configuration:
    experiment: Experiment
    system: System
    factors: dict[str, Any]

    @property
    def platform(self) -> str:
        return self.system.platform

    @cached_property
    def key(self) -> str:
        return configuration_key(self.platform, self.factors)

    @property
    def declared(self) -> dict[str, Any]:
        """Its settings and options as written: some may be functions of the board."""
        return {**self.experiment.settings, **self.factors}

    def __str__(self) -> str:
        return " ".join([self.platform, *(f"{name}={value}" for name, value in self.factors.items())])

    def values(self, facts: Facts) -> dict[str, Any]:
        """Every setting and option of a run on this board."""
        experiment = self.experiment
        fixed = {n: v for n, v in experiment.fixed(facts).items() if experiment.offers(self.system, n, v)}
        values = dict.fromkeys(self.experiment.vary) | fixed | self.factors
        return values | (split.options(values, self.experiment.whole, facts) if values.get("layout") else {})


def _count(values: Sequence[Any]) -> int:
    try:
        return len(values)
    except OverflowError:  # a range can be too long for `len`
        return sys.maxsize
