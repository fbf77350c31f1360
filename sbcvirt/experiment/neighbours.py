"""Neighbours: guests that put load on the board beside the measured guests, and have no results."""

from collections.abc import Sequence
from typing import Any, Self

from sbcvirt import benchmarks, platforms
from sbcvirt.benchmarks.base import Benchmark
from sbcvirt.benchmarks.loads import LOADS
from sbcvirt.experiment import options as every
from sbcvirt.support.errors import SbcvirtError, unknown_name

# The others concern the whole board, or the measured guests alone.
_OWN_OPTIONS = ("guests", "instances", "cpus", "memory_mib", "own_file_system", *every.OF_PLATFORMS)
_CORES = {None: "", "same": ", same core", "other": ", other core"}


class Neighbour:
    """A guest beside the measured one. Give it to `System`, or in `vary`, as `neighbours`.

    load: "cpu", "memory", "disk", "network" or "idle". Or any benchmark, which is then repeated in a loop.
    platform: by default, that of the measured guest.
    core: "same" for the measured guest's cores, or "other" for those that it does not have.
    options: as in `System`, such as `cpus=0.25`, `memory_mib=64` or `guests=3`.
    """

    def __init__(
        self, load: str | Benchmark, platform: str | None = None, *, core: str | None = None, **options: Any
    ) -> None:
        known = benchmarks.BENCHMARKS | LOADS
        if not isinstance(load, Benchmark) and not (isinstance(load, str) and load in known):
            raise unknown_name("load", load, known)
        self.load, self.platform, self.core = (
            load if isinstance(load, Benchmark) else known[load],
            platform,
            core,
        )
        if self.load.mpi:
            raise SbcvirtError(
                f"{self.load.name} is an MPI job, which cannot be a neighbour. Use another load."
            )
        if platform is not None:
            platforms.find(platform)
        if core not in tuple(_CORES):
            raise unknown_name("core for a neighbour", core, ("same", "other"))
        for name in options.keys() - _OWN_OPTIONS:
            raise unknown_name("option for a neighbour", name, _OWN_OPTIONS)
        given = {name: every.checked(name, value) for name, value in sorted(options.items())}
        self.options = {name: value for name, value in given.items() if value is not None}

    def __repr__(self) -> str:
        """This text is the value of the factor `neighbours`."""
        place = f" in {self.platform}" if self.platform else ""
        limits = ", ".join(f"{name}={value}" for name, value in self.options.items())
        return f"{self.load.name}{place}{f' ({limits})' if limits else ''}{_CORES[self.core]}"


class Neighbours(str):
    """The text of the factor `neighbours`, which also keeps the objects that it describes."""

    each: Sequence[Neighbour]

    @classmethod
    def of(cls, given: object) -> Self | None:
        if isinstance(given, cls) or given is None:
            return given
        each: list[Any] = list(given) if isinstance(given, list | tuple) else [given]
        if not all(isinstance(one, Neighbour) for one in each):
            raise SbcvirtError(
                f'neighbours must be a Neighbour, such as Neighbour("cpu"), or a list of them, not {given!r}.'
            )
        text = cls(" + ".join(map(repr, each)))
        text.each = each
        return text or None
