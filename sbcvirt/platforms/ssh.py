"""A guest that the user already has. The board logs in to it over SSH, with a new key for each start."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from sbcvirt.benchmarks.base import Tool
from sbcvirt.board import tools
from sbcvirt.board.board import HICCUP_SECONDS, Board, patiently
from sbcvirt.board.facts import MIB, Facts, Limits
from sbcvirt.board.lan import Lan
from sbcvirt.board.session import Session, StepFailed
from sbcvirt.platforms.base import Guest, Platform
from sbcvirt.support import shell
from sbcvirt.support.errors import DoesNotFit, SbcvirtError, Unavailable
from sbcvirt.support.threads import cached_property

_PROOF = shell.library("board/limits", "platforms/proof") + "print_proof\n"
# A VM's kernel keeps some of its memory for itself.
_KEPT_SHARE, _KEPT_MIB = 0.2, 32


class _Found(NamedTuple):
    facts: Facts
    said: dict[str, str]  # the output of print_proof and describe_guest
    address: str
    port: str


class SshGuest(Platform):
    starts_guests = can_be_neighbour = False
    lasts = True

    def __init__(self, board: Board, label: str = "") -> None:
        super().__init__(board, label)
        self._has: set[str] = set()

    @property
    def brings_own_tools(self) -> bool:
        return True

    @property
    def own_address(self) -> str | None:
        return self._found.address

    @property
    def facts(self) -> Facts:
        return self._found.facts

    def journal(self, session: Session) -> str:
        return f"{self.facts.work}/visit/library"

    def needs(self) -> Sequence[Tool]:
        packages = {"apt": "openssh-client", "opkg": "openssh-client openssh-keygen", "apk": "openssh-client"}
        wanted = ("ssh", "ssh-keygen") if self.label in self.board.entry.guests else ()
        return [Tool(program, packages=packages) for program in wanted]

    def check(self, guests: Sequence[Guest]) -> None:
        guest, label = guests[0], self.label
        if label not in self.board.entry.guests:
            raise Unavailable(
                f"{label} is not a guest of {self.board.name} in boards.toml. If it runs on that board, "
                f'give it an entry of its own, and add guests = ["{label}"] to the board\'s entry.'
            )
        if len(guests) > 1:
            raise Unavailable(
                f"{label} is one guest, but this configuration needs {len(guests)}. Add guests=1 to the "
                "system's options."
            )
        if guest.options.get("medium"):
            raise Unavailable(f"sbcvirt cannot choose the disk of {label}. Remove the option `medium`.")
        facts = self._found.facts
        if mismatch := self._mismatch(guest, facts.cores, facts.memory_mib):
            raise Unavailable(mismatch)
        if guest.writes > facts.work_free:
            raise Unavailable(
                f"Not enough space in {label}. The benchmark needs {guest.writes / MIB:.0f} MiB in "
                f"{facts.work}. Free some space, or set `workdir` in the guest's entry in boards.toml."
            )
        if unknown := [tool for tool in guest.tools if tool.program not in self._has]:
            with self._visit() as host:
                self._has |= {tools.locate(host, tool).tool.program for tool in unknown}

    def memory(self, guests: Sequence[Guest], workload: float) -> float:
        if workload > (free := self._found.facts.memory_available):
            raise DoesNotFit(
                f"Does not fit the guest's memory. The benchmark needs {workload / MIB:.0f} MiB, and "
                f"{self.label} has {free / MIB:.0f} MiB free. Give the guest more memory, or use a smaller "
                "workload."
            )
        return 0  # the guest is running, so it already has its memory

    def wake(self, session: Session, guests: Sequence[Guest]) -> None:
        found = self._found
        # Opening a session in the guest also removes a key that was left there after a crash.
        with self._visit() as host, Session(host) as inside:
            for tool in guests[0].tools:
                tools.deliver(inside, tools.locate(host, tool))
            host_key = host.host_key
        login = f"{found.said['user']}@{found.address}"
        script = shell.library("platforms/remote", "platforms/ssh")
        script += shell.call("make_way_in", login, found.port, host_key, found.facts.work)
        public_key = session.step(f"make a key for {self.label}", script).text("out").strip()
        library = shell.assign({"work": found.facts.work})
        library += shell.library("board/basics", "board/processes", "board/undo", "platforms/ssh")
        with self._visit() as host:
            host.run(library + shell.call("admit_board", library, public_key))
        namespace = found.said["pids"] if found.said["boot"] == self.board.facts.boot else ""
        entering = shell.call("enter_guest", self.label, namespace, found.said["macs"])
        try:
            session.step(f"enter {self.label}", shell.library("platforms/ssh") + entering)
        except StepFailed:
            # The board cannot log in to remove its key, so open a session from here, which removes it.
            with self._visit() as host, Session(host):
                pass
            raise

    def start(self, guests: Sequence[Guest], lan: Lan | None) -> str:
        return ""

    def confirm(self, guest: Guest, seen: Limits, proof: Mapping[str, str], host: Mapping[str, str]) -> Any:
        facts, said = self._found.facts, self._found.said
        if _identity(proof) == _identity(host):
            raise StepFailed(self._is_the_board)
        mib = min(int(proof["MemTotal"]) * 1024, seen.memory or 2**62) // MIB
        # The affinity mask may include CPUs that do not exist.
        cpus = [cpu for cpu in seen.cpus if cpu in _cpus(facts)]
        if mismatch := self._mismatch(guest, len(cpus), mib):
            raise StepFailed(mismatch)
        found = {"cpus_seen": len(cpus), "memory_seen_mib": mib, "kernel": proof["kernel"]}
        if proof["boot"] == host["boot"]:
            kind = proof["container"] or said.get("detected") or "unknown"
            return found | {"cpus": cpus, "container": kind}
        # CPU numbers inside a VM do not match those of the board, so it may run on any core.
        kind = said.get("detected") or proof.get("hypervisor") or "unknown"
        return found | {"cpus": _cpus(self.board.facts), "hypervisor": kind}

    def describe(self, guests: Sequence[Guest]) -> dict[str, Any]:
        facts = self._found.facts
        root = f"{facts.os} in {self.label}"
        return {"root": root, "guest_kernel": facts.kernel, "emulated": facts.emulated}

    def _mismatch(self, guest: Guest, cores: int, mib: int) -> str:
        wanted = (guest.memory or 0) // MIB
        if guest.cpus and cores != len(guest.cpus):
            return (
                f"{self.label} has {cores} CPUs, not {len(guest.cpus)}. Resize the guest, or set "
                f"cpus={cores}."
            )
        if wanted and not (1 - _KEPT_SHARE) * wanted - _KEPT_MIB <= mib <= wanted:
            return (
                f"{self.label} has {mib} MiB, not {wanted}. Resize the guest, or change the option "
                "memory_mib."
            )
        return ""

    @contextmanager
    def _visit(self) -> Iterator[Board]:
        """Log in from the user's computer. An error in the guest gives a gap, and the board stays in use."""
        entry = self.board.entry.guest_entries[self.label]
        try:
            with patiently(lambda: Board(self.label, entry, as_root=False), HICCUP_SECONDS) as host:
                yield host
        except SbcvirtError as error:
            raise Unavailable(f"The guest {self.label} cannot be used. {error}") from None

    @property
    def _is_the_board(self) -> str:
        return (
            f"{self.label} is {self.board.name} itself, not a guest. Set its `address` in boards.toml to "
            "the guest's own address."
        )

    @property
    def _found(self) -> _Found:
        if isinstance(self._first_look, Unavailable):
            raise self._first_look
        return self._first_look

    @cached_property
    def _first_look(self) -> _Found | Unavailable:
        board = shell.pairs(self.board.run(_PROOF))
        try:
            with self._visit() as host:
                said = shell.pairs(host.run(_PROOF + shell.library("platforms/ssh") + "describe_guest"))
                if _identity(said) == _identity(board):
                    raise Unavailable(self._is_the_board)
                if host.entry.address == "local" or len(ends := host.login["ssh"].split()) != 4:
                    raise Unavailable(
                        "The board must log in to it over SSH. Set its `address` in boards.toml to that of "
                        'its SSH server, such as "me@192.168.122.15".'
                    )
                address = str(host.entry.lan_address or ends[2].removeprefix("::ffff:"))
                return _Found(host.facts, said, address, ends[3])
        except Unavailable as reason:
            return reason


def _identity(proof: Mapping[str, str]) -> tuple[str, str]:
    return proof["boot"], proof["pids"]


def _cpus(facts: Facts) -> list[int]:
    return sorted(cpu for members in facts.kinds_of_core.values() for cpu in members)
