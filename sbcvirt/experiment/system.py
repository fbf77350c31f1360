"""A platform with its options, and checks that the options fit together."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from sbcvirt import platforms
from sbcvirt.experiment import options as every
from sbcvirt.experiment.neighbours import Neighbours
from sbcvirt.experiment.options import FREE_NAMES, OPTIONS, RUN_OPTIONS, levels
from sbcvirt.support.errors import SbcvirtError, unknown_name

_NOT_IN_A_VM = FREE_NAMES - {"neighbours"}


def checked(name: str, value: Any) -> Any:
    return Neighbours.of(value) if name == "neighbours" else every.checked(name, value)


class System:
    """A platform and its options, such as `System("lxc", network="macvlan")`. Options become factors.

    instances, guests: how many copies of the benchmark run at once, and in how many guests.
    cpus, memory_mib: each guest's limits. With cpus=0.5, a guest has half of one core's time.
    neighbours: a `Neighbour` or a list of them, which put load on the board during the run.
    layout, split_mib, cooperative, nodes: divide the board among guests, and run MPI jobs.
    medium, metered: the storage medium to work on, and whether a power meter is needed.
    own_file_system: work in the guest's own file system, such as a container's overlay.
    cpu_governor, huge_pages, write_cache: set for the run, then restored.
    The others, such as `network` and `image`, belong to some platforms only.
    """

    def __init__(self, platform: str, **options: Any) -> None:
        self.platform, self.choices = platform, platforms.find(platform).choices
        for name, value in options.items():
            if not self.takes(name) or name not in OPTIONS:
                raise unknown_name(f"{platform} option", name, [*RUN_OPTIONS, *self.choices])
            if not self.offers(name, value):
                raise unknown_name(f"{name} for {platform}", value, levels(self.choices[name]))
        given = {name: checked(name, value) for name, value in options.items()}
        self.options = {name: value for name, value in given.items() if value is not None}

    # For help and completion. Each platform brings its own options, and their order is that of the columns.
    __signature__ = inspect.Signature(
        [
            inspect.Parameter("platform", inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=str),
            *(inspect.Parameter(n, inspect.Parameter.KEYWORD_ONLY, default=None) for n in sorted(OPTIONS)),
        ]
    )

    def __repr__(self) -> str:
        return f"System({', '.join([repr(self.platform), *(f'{k}={v!r}' for k, v in self.options.items())])})"

    def takes(self, name: str) -> bool:
        return name not in OPTIONS or name in RUN_OPTIONS or name in self.choices

    def offers(self, name: str, value: Any) -> bool:
        return self.takes(name) and (value is None or value in (self.choices.get(name) or [value]))

    def on(self, platform: str) -> "System":
        """Another platform, with those of these options that it has."""
        other = System(platform)
        # `huge_pages` is dropped, since the pages would be reserved and never used.
        kept = {n: v for n, v in self.options.items() if other.offers(n, v) and n != "huge_pages"}
        return System(platform, **kept)


def in_place(systems: Sequence[System], wanted: Sequence[str]) -> list[System]:
    """Add each wanted platform that is not in `systems`, with the options of the first guest platform."""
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


def check_together(platform: str, options: Mapping[str, Any]) -> None:
    """Check what can be checked without a board. A value that depends on the board is a function here."""
    given = {name: value for name, value in options.items() if value is not None}
    for name in given.keys() & _NOT_IN_A_VM if "inside" in given else ():
        raise SbcvirtError(
            f"A container inside a VM cannot use `{name}`. Remove either `inside` or `{name}`."
        )
    host = platform if callable(inside := given.get("inside")) else inside or platform
    if isinstance(cpus := given.get("cpus"), float) and cpus % 1 and not platforms.find(host).in_cgroups:
        raise SbcvirtError(f"{host} cannot have a part of a core. Give it a whole number of `cpus`.")
    if callable(neighbours := given.get("neighbours")):
        raise SbcvirtError(
            "neighbours cannot depend on the board. Give a Neighbour or a list of them, not a function."
        )
    for neighbour in found.each if (found := Neighbours.of(neighbours)) else ():
        name = neighbour.platform or platform
        if neighbour.core and not given.keys() & {"cpus", "layout"}:
            raise SbcvirtError(
                f"A neighbour has core={neighbour.core!r}, but the measured guest may use all cores. Give "
                "the measured guest `cpus`."
            )
        if not platforms.find(name).can_be_neighbour:
            raise SbcvirtError(f"{name} cannot be a neighbour. Give the neighbour another platform.")
        if not platforms.find(platform).can_be_neighbour and neighbour.options.get("inside", name) in (
            "kvm",
            "xen",
        ):
            raise SbcvirtError(f"{platform} cannot have a VM as its neighbour. Use a container.")
        check_together(name, System(name, **neighbour.options).options)
