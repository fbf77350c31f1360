"""A container inside a VM. The VM has the limits and the address, and the container uses its network."""

from collections.abc import Mapping, Sequence
from typing import Any

from sbcvirt.benchmarks.base import Tool
from sbcvirt.board import tools
from sbcvirt.board.board import Board
from sbcvirt.board.facts import Limits
from sbcvirt.board.lan import Lan
from sbcvirt.board.session import Session
from sbcvirt.platforms.base import Guest, Platform
from sbcvirt.platforms.container import Container, devices
from sbcvirt.support import shell
from sbcvirt.support.errors import Unavailable
from sbcvirt.support.threads import cached_property


class Nested(Platform):
    def __init__(self, board: Board, inner: type[Platform], outer: type[Platform]) -> None:
        super().__init__(board)
        assert issubclass(inner, Container)  # no other platform takes `inside`
        self._inner, self._outer = inner(board), outer(board)
        seconds = outer.seconds_per_guest + inner.seconds_per_guest
        vars(self).update(under_xen=outer.under_xen, proves_direct_io=outer.proves_direct_io)
        vars(self).update(seconds_per_guest=seconds, in_cgroups=outer.in_cgroups)

    @property
    def brings_own_tools(self) -> bool:
        return self._outer.brings_own_tools

    def needs(self) -> Sequence[Tool]:
        outer = self._outer.needs()
        return [*outer, *self._inner.needs()] if outer and not self.brings_own_tools else outer

    def with_defaults(self, values: Mapping[str, Any], uncached: bool = False) -> dict[str, Any]:
        shared = values.get("network") == "host"
        return self._outer.with_defaults({**values, "network": None} if shared else values, uncached)

    def default_size(self) -> tuple[int, int]:
        return self._outer.default_size()

    def host_cpus(self, guest: Guest) -> Sequence[int]:
        return self._outer.host_cpus(guest)

    def check(self, guests: Sequence[Guest]) -> None:
        if (network := guests[0].options["network"]) not in self._outer.choices["network"]:
            raise Unavailable(
                f"A container in a VM shares the VM's network. Remove the option network={network!r}."
            )
        if devices(guests[0]):
            raise Unavailable(
                "A container in a VM cannot use the board's devices. Remove the option `device`."
            )
        self._outer.check(guests)

    def memory(self, guests: Sequence[Guest], workload: float) -> float:
        return self._outer.memory(guests, workload)

    def space(self, programs: Sequence[str]) -> int:
        return self._outer.space([*programs, *self._programs])

    def prepare(self, programs: Sequence[str]) -> str:
        return self._outer.prepare([*programs, *self._programs])

    def wake(self, session: Session, guests: Sequence[Guest]) -> None:
        self._outer.wake(session, guests)

    def start(self, guests: Sequence[Guest], lan: Lan | None) -> str:
        library = shell.library("platforms/nested")
        script = self._outer.start(guests, lan) + library
        for guest in guests:
            inner = self._inner.start_in_vm(Guest(1, network="host" if guest.network else None))
            script += shell.call("nest", guest.number, f"{library}enter_vm\n{inner}leave_vm\n")
        return script

    def confirm(self, guest: Guest, seen: Limits, proof: Mapping[str, str], host: Mapping[str, str]) -> Any:
        inner = self._inner.confirm(Guest(guest.number), seen, proof, host)
        return inner | self._outer.confirm(guest, seen, proof, host)

    def describe(self, guests: Sequence[Guest]) -> dict[str, Any]:
        return self._outer.describe(guests) | {"engine_version": self._version}

    @cached_property
    def _programs(self) -> list[str]:
        if self.brings_own_tools:
            return []
        paths = (tools.locate(self.board, tool).path for tool in self._inner.needs())
        return ["mount", *filter(None, paths)]

    @cached_property
    def _version(self) -> str | None:
        """The engine's version on the board. A guest root that sbcvirt built has the same packages."""
        return None if self.brings_own_tools else self.board.run(self._inner.version_command).strip()
