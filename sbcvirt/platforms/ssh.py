"""A guest that the user already has. The board enters it over SSH, with a key that lasts for one start."""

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
    said: dict[str, str]  # by print_proof and describe_guest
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
                f"{label} is not a guest of {self.board.name}. If it is, give it an entry in the inventory, "
                f'and add guests = ["{label}"] to that of the board.'
            )
        if len(guests) > 1:
            raise Unavailable(f"{label} is one guest, not {len(guests)}. Give the system guests=1.")
        if guest.options.get("medium"):
            raise Unavailable(f"sbcvirt cannot choose the disk under {label}. Leave medium out.")
        facts = self._found.facts
        if mismatch := self._mismatch(guest, facts.cores, facts.memory_mib):
            raise Unavailable(mismatch)
        if guest.writes > facts.work_free:
            raise Unavailable(
                f"Not enough space in {label}. It needs {guest.writes / MIB:.0f} MiB in {facts.work}: free "
                "some, or set `workdir` in its entry."
            )
        if unknown := [tool for tool in guest.tools if tool.program not in self._has]:
            with self._visit() as host:
                self._has |= {tools.locate(host, tool).tool.program for tool in unknown}

    def memory(self, guests: Sequence[Guest], workload: float) -> float:
        if workload > (free := self._found.facts.memory_available):
            raise DoesNotFit(
                f"Does not fit the guest's memory. It needs {workload / MIB:.0f} MiB and {self.label} has "
                f"{free / MIB:.0f} free: give it more, or use a smaller workload."
            )
        return 0  # the board has given it its share already

    def wake(self, session: Session, guests: Sequence[Guest]) -> None:
        found = self._found
        # Opening a session there also takes back a key that a board could not, after a crash.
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
            # A board that cannot get in cannot take its key back either.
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
        # The mask may name CPUs that are absent.
        cpus = [cpu for cpu in seen.cpus if cpu in _cpus(facts)]
        if mismatch := self._mismatch(guest, len(cpus), mib):
            raise StepFailed(mismatch)
        found = {"cpus_seen": len(cpus), "memory_seen_mib": mib, "kernel": proof["kernel"]}
        if proof["boot"] == host["boot"]:
            kind = proof["container"] or said.get("detected") or "unknown"
            return found | {"cpus": cpus, "container": kind}
        # A VM's numbers for its CPUs are its own: they may run on any of the board's.
        kind = said.get("detected") or proof.get("hypervisor") or "unknown"
        return found | {"cpus": _cpus(self.board.facts), "hypervisor": kind}

    def describe(self, guests: Sequence[Guest]) -> dict[str, Any]:
        facts = self._found.facts
        root = f"{facts.os} in {self.label}"
        return {"root": root, "guest_kernel": facts.kernel, "emulated": facts.emulated}

    def _mismatch(self, guest: Guest, cores: int, mib: int) -> str:
        wanted = (guest.memory or 0) // MIB
        if guest.cpus and cores != len(guest.cpus):
            return f"{self.label} has {cores} CPUs, not {len(guest.cpus)}. Resize it, or change cpus."
        if wanted and not (1 - _KEPT_SHARE) * wanted - _KEPT_MIB <= mib <= wanted:
            return f"{self.label} has {mib} MiB, not {wanted}. Resize it, or change memory_mib."
        return ""

    @contextmanager
    def _visit(self) -> Iterator[Board]:
        """Log in from the controller. Whatever goes wrong in the guest is a gap, not the board's failure."""
        entry = self.board.entry.guest_entries[self.label]
        try:
            with patiently(lambda: Board(self.label, entry, as_root=False), HICCUP_SECONDS) as host:
                yield host
        except SbcvirtError as error:
            reason = str(error).replace("`sbcvirt setup`", f"`sbcvirt setup {self.label}`")
            raise Unavailable(f"The guest {self.label} cannot be used. {reason}") from None

    @property
    def _is_the_board(self) -> str:
        return f"{self.label} is {self.board.name} itself. Give its entry the guest's own address."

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
                    raise Unavailable("The board enters it over SSH. Give the address of its SSH server.")
                address = str(host.entry.lan_address or ends[2].removeprefix("::ffff:"))
                return _Found(host.facts, said, address, ends[3])
        except Unavailable as reason:
            return reason


def _identity(proof: Mapping[str, str]) -> tuple[str, str]:
    return proof["boot"], proof["pids"]


def _cpus(facts: Facts) -> list[int]:
    return sorted(cpu for members in facts.kinds_of_core.values() for cpu in members)
