"""A configuration, worked out for one board: its guests, its tools and its network."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sbcvirt.benchmarks.base import Benchmark
from sbcvirt.board.lan import Lan
from sbcvirt.board.tools import Supply
from sbcvirt.experiment.experiment import Configuration
from sbcvirt.meters.base import Meter
from sbcvirt.platforms.base import Guest, Platform

PORTS_PER_INSTANCE = 4


def count_instances(values: Mapping[str, Any]) -> int:
    return int(values.get("instances") or values.get("guests") or 1)


def count_guests(values: Mapping[str, Any]) -> int:
    return int(values.get("guests") or count_instances(values))


def cores_for_guest(cores: Sequence[int], index: int, width: int) -> tuple[int, ...]:
    """The cores of the guest at `index`.

    Each guest gets the next `width` cores, wrapping around at the end.
    """
    return tuple(sorted(cores[(index * width + offset) % len(cores)] for offset in range(width)))


@dataclass(frozen=True)
class Layout:
    configuration: Configuration
    values: dict[str, Any]
    platform: Platform
    guests: list[Guest]
    instances: int
    lan: Lan | None
    meter: Meter | None
    tools: list[Supply]  # in the guests
    peer_tools: list[Supply]
    beside: dict[str, list[Supply] | str]  # each benchmark's tools, or the reason why it is left out
    seconds: float  # an estimate for one run
    members: tuple["Layout", ...] = ()  # the same on the other nodes of an MPI job
    neighbours: tuple["Layout", ...] = ()
    first_port: int = 0

    @property
    def with_neighbours(self) -> list["Layout"]:
        return [self, *self.neighbours]

    @property
    def nodes(self) -> list["Layout"]:
        return [self, *self.members]

    @property
    def benchmark(self) -> Benchmark:
        return self.configuration.experiment.benchmark

    @property
    def uses_peer(self) -> bool:
        return bool(self.benchmark.server and self.lan and self.lan.peer_address)

    @property
    def takes_peer(self) -> bool:
        return any(layout.uses_peer for layout in self.with_neighbours)

    @property
    def programs(self) -> list[str]:
        return [supply.path for supply in self.tools if supply.path]

    @property
    def board_tools(self) -> list[Supply]:
        return self.tools + [s for found in self.beside.values() if isinstance(found, list) for s in found]

    @property
    def writes(self) -> int:
        """The bytes that one run writes."""
        return int(self.benchmark.writes(self.values)) * self.instances if self.benchmark.writes else 0

    def space(self) -> int:
        """The bytes that must still be put on the board."""
        return sum(supply.size for supply in self.board_tools) + self.platform.space(self.programs)

    def port(self, instance: int) -> int:
        return self.benchmark.port or self.first_port + PORTS_PER_INSTANCE * (instance - 1)

    def guest_of(self, instance: int) -> Guest:
        return self.guests[(instance - 1) % len(self.guests)]

    def address(self, guest: Guest) -> str | None:
        """The address at which other hosts on the run's network reach this guest."""
        return (guest.address or self.platform.own_address or self.lan.board_address) if self.lan else None

    def crowding(self) -> float | None:
        """Instances per core, if above 1. Boards that are containers on one machine share its cores."""
        load: dict[tuple[str, int], float] = defaultdict(float)
        within_guests = []
        for node in self.nodes:
            platform = node.platform
            held = Counter(node.guest_of(instance).number for instance in range(1, node.instances + 1))
            for guest in node.guests:
                # An unpinned VM may use any core, but only as many at once as it has vCPUs.
                within_guests.append(held[guest.number] / (len(guest.cpus) or platform.facts.cores))
                for cpu in (cpus := platform.host_cpus(guest)):
                    load[platform.board.facts.boot, cpu] += held[guest.number] / len(cpus)
        most = round(max(*load.values(), *within_guests), 2)
        return most if most > 1 else None
