"""How a notebook declares an experiment, and the configurations that follow from it."""

import inspect
import itertools
import math
import reprlib
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from sbcvirt import platforms
from sbcvirt.benchmarks.base import Benchmark
from sbcvirt.board.facts import Facts
from sbcvirt.campaign.index import configuration_key
from sbcvirt.columns import RESERVED
from sbcvirt.experiment import split
from sbcvirt.experiment.stopping import Auto
from sbcvirt.support.errors import SbcvirtError, unknown_name

# What every platform takes, besides its own options.
RUN_OPTIONS = (
    "instances",
    "guests",
    "cpus",
    "memory_mib",
    "medium",
    "own_file_system",
    "cpu_governor",
    "huge_pages",
    "write_cache",
    "layout",
    "split_mib",
    "cooperative",
    "nodes",
    "metered",
)
_OPTIONS = {*RUN_OPTIONS, *(option for kind in platforms.PLATFORMS.values() for option in kind.choices)}
_LEAST = {
    "instances": 1,
    "guests": 1,
    "cpus": 1,
    "memory_mib": 4,
    "huge_pages": 0,
    "split_mib": 4,
    "nodes": 1,
}
_MOST_CONFIGURATIONS = 10_000
_MOST_RUNS = 100_000
_MOST_AT_ONCE = 1024  # instances or guests


class System:
    """A platform and its options, such as `System("lxc", network="macvlan")`. Options become factors.

    instances, guests: the copies that run at once, and how many guests share them.
    cpus, memory_mib: each guest's limits.
    layout, split_mib, cooperative, nodes: split the board, and run MPI jobs on it or on a cluster.
    medium, metered: the storage medium to work on, and whether a power meter is needed.
    own_file_system: work in the guest's own file system, such as a container's overlay.
    cpu_governor, huge_pages, write_cache: set for the run, then restored.
    The others, such as `network`, belong to some platforms only.
    """

    def __init__(self, platform: str, **options: Any) -> None:
        self.platform, self.choices = platform, platforms.find(platform).choices
        for name, value in options.items():
            if not self.takes(name) or name not in _OPTIONS:
                raise unknown_name(f"{platform} option", name, [*RUN_OPTIONS, *self.choices])
            if not self.offers(name, value):
                raise unknown_name(f"{name} for {platform}", value, _levels(self.choices[name]))
        self.options = {name: _checked(name, value) for name, value in options.items() if value is not None}

    # For help and completion. Each platform brings its own options, and their order is that of the columns.
    __signature__ = inspect.Signature(
        [
            inspect.Parameter("platform", inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=str),
            *(inspect.Parameter(n, inspect.Parameter.KEYWORD_ONLY, default=None) for n in sorted(_OPTIONS)),
        ]
    )

    def __repr__(self) -> str:
        return f"System({', '.join([repr(self.platform), *(f'{k}={v!r}' for k, v in self.options.items())])})"

    def takes(self, name: str) -> bool:
        return name not in _OPTIONS or name in RUN_OPTIONS or name in self.choices

    def offers(self, name: str, value: Any) -> bool:
        return self.takes(name) and (value is None or value in (self.choices.get(name) or [value]))

    def on(self, platform: str) -> "System":
        """Another platform, with those of these options that it has."""
        other = System(platform)
        # Huge pages would be set aside for nothing.
        kept = {n: v for n, v in self.options.items() if other.offers(n, v) and n != "huge_pages"}
        return System(platform, **kept)


def in_place(systems: Sequence[System], wanted: Sequence[str]) -> list[System]:
    """Add the wanted platforms that `systems` lack, each as a copy of the first guest platform."""
    declared = [system.platform for system in systems]
    host = next((name for name in declared if name in platforms.HOSTS), None)
    guest = next((name for name in declared if name not in platforms.HOSTS), host)
    copies = [
        system.on(name)
        for name in wanted
        for system in systems
        if name not in declared and system.platform == (host if name in platforms.HOSTS else guest)
    ]
    return [*systems, *copies]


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
    auto: Auto | None = None  # with it, `repetitions` is the most
    in_rounds: bool = False  # a time budget decides the runs, and `repetitions` does not
    size: str | None = None
    piloted: bool = False  # the value of `size` in `settings` is a pilot's
    needs_peer: bool = True

    def __post_init__(self) -> None:
        known = [*self.benchmark.settings, *_OPTIONS]
        for name in [*self.settings, *self.vary]:
            if name not in known:
                raise unknown_name(f"setting of {self.benchmark.name}", name, known)
        for name in self.benchmark.settings.keys() & (_OPTIONS | (set(RESERVED) & self.vary.keys())):
            raise SbcvirtError(
                f"Rename the setting {name!r} of {self.benchmark.name}: sbcvirt uses that name."
            )
        for name, values in self.vary.items():
            if isinstance(values, str) or not hasattr(values, "__len__") or not _count(values):
                raise SbcvirtError(f"In {self.name}, vary[{name!r}] must be a list with at least one value.")
            if name in self.settings or any(name in system.options for system in self.systems):
                raise SbcvirtError(f"In {self.name}, {name!r} is both fixed and varied. Give it once.")
        if self.combine not in ("mean", "sum"):
            raise unknown_name("way to combine instances", self.combine, ("mean", "sum"))
        if self.board_is not in ("server", "client"):
            raise unknown_name("role for the board", self.board_is, ("server", "client"))
        if self.size:
            self._check_pilot(self.size)
        self._check_size()
        for configuration in self.configurations():
            self._check_layout(configuration.declared)

    def _check_pilot(self, size: str) -> None:
        if size not in self.benchmark.settings:
            raise unknown_name(f"setting of {self.benchmark.name}", size, self.benchmark.settings)
        value = self.settings.get(size, self.benchmark.settings[size])
        if size in self.vary or not (callable(value) or (type(_checked(size, value)) is int and value > 0)):
            raise SbcvirtError(f"In {self.name}, a pilot scales {size!r}. Give it one whole number above 0.")

    def _check_size(self) -> None:
        if math.prod(map(_count, [self.systems, *self.vary.values()])) > _MOST_CONFIGURATIONS:
            counts = [f"{_count(values):,} of {name}" for name, values in self.vary.items()]
            raise SbcvirtError(
                f"{self.name} is over the limit of {_MOST_CONFIGURATIONS:,} configurations: it combines "
                f"{' x '.join([f'{len(self.systems)} of systems', *counts])}. Give `vary` fewer values."
            )
        if (runs := len(self.configurations()) * self.repetitions) > _MOST_RUNS:
            raise SbcvirtError(
                f"{self.name} has {runs:,} runs on each board, and the limit is {_MOST_RUNS:,}. Use fewer "
                "repetitions, or give `vary` fewer values."
            )

    def _check_layout(self, options: Mapping[str, Any]) -> None:
        given = {name for name, value in options.items() if value is not None}
        for name in given.intersection(split.DECIDED) if "layout" in given else ():
            raise SbcvirtError(f"In {self.name}, layout decides {name}. Give only one of the two.")
        for name in ("layout", "cooperative", "nodes"):
            if callable(value := options.get(name)):
                raise SbcvirtError(f"In {self.name}, {name} cannot depend on the board. Give its value.")
            _checked(name, value)
        several = (options.get("nodes") or 1) > 1
        if not self.benchmark.mpi and (several or options.get("cooperative")):
            raise SbcvirtError(
                f"{self.benchmark.name} is no MPI benchmark, so its instances can neither cooperate nor span "
                f"nodes. Leave those options out of {self.name}, or declare the benchmark with mpi=True."
            )
        if several and options.get("cooperative") is False:
            raise SbcvirtError(f"In {self.name}, independent copies stay on one board. Give them nodes=1.")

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
            name: _checked(name, value(facts) if callable(value) else value)
            for name, value in merged.items()
            if name not in self.vary
        }

    def _expand(self) -> Iterator["Configuration"]:
        for values in itertools.product(*self.vary.values()):
            for system in self.systems:
                pairs = zip(self.vary, values, strict=True)
                chosen = {n: v for n, value in pairs if system.offers(n, v := _checked(n, value))}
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
        fixed = {name: v for name, v in self.experiment.fixed(facts).items() if self.system.offers(name, v)}
        values = dict.fromkeys(self.experiment.vary) | fixed | self.factors
        return values | (split.options(values, self.experiment.whole, facts) if values.get("layout") else {})


def _count(values: Sequence[Any]) -> int:
    try:
        return len(values)
    except OverflowError:  # a range can be longer than `len` can say
        return sys.maxsize


def _checked(name: str, value: Any) -> Any:
    value = value.item() if hasattr(value, "item") else value  # NumPy's numbers
    if not isinstance(value, str | int | float | None) or "\0" in str(value):
        raise SbcvirtError(f"{name} must be text or a number, not {reprlib.repr(value)}.")
    if value is None:
        return None
    if name in _LEAST and (type(value) is not int or value < _LEAST[name]):
        raise SbcvirtError(f"{name} must be a whole number from {_LEAST[name]} up, not {value!r}.")
    if name in ("instances", "guests") and int(value) > _MOST_AT_ONCE:
        raise SbcvirtError(f"{name}={value} is over the limit of {_MOST_AT_ONCE:,}. Use fewer.")
    if name in ("write_cache", "cooperative", "metered", "own_file_system") and not isinstance(value, bool):
        raise SbcvirtError(f"{name} must be True or False, not {value!r}.")
    if name == "layout":
        split.read(value)
    offered = [level for kind in platforms.PLATFORMS.values() for level in kind.choices.get(name, ())]
    if offered and value not in offered:
        raise unknown_name(name, value, _levels(offered))
    return value


def _levels(choices: Sequence[Any]) -> list[str]:
    return [str(level) for level in dict.fromkeys(choices) if level is not None]
