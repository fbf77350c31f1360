"""Start an MPI job's guests on each of its nodes, and set up their network and their SSH keys."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from sbcvirt.board import tools
from sbcvirt.board.session import Session, StepFailed
from sbcvirt.measure.guests import Guests
from sbcvirt.measure.layout import Layout
from sbcvirt.measure.mpi import job as mpi
from sbcvirt.platforms.base import Guest
from sbcvirt.support import shell
from sbcvirt.support.errors import Unavailable

_OF_MEMBERS: tuple[str, ...] = ("tool_version", "core", "governor", "guests", "link", "link_mbit", "wiring")
_OF_MEMBERS += ("programs", "root_checksum")


@dataclass(frozen=True, eq=False)
class Host:
    """A guest that is ready for ranks. `said` is what `prepare_guest` printed there."""

    node: "Node"
    guest: Guest
    said: dict[str, str]

    def __str__(self) -> str:
        return f"guest {self.guest.number} on {self.node.session.board.name}"

    @property
    def address(self) -> str:
        return self.node.layout.address(self.guest) or "127.0.0.1"

    @property
    def instances(self) -> list[int]:
        layout = self.node.layout
        return [n for n in range(1, layout.instances + 1) if layout.guest_of(n) is self.guest]


class Node(Guests):
    """One board's guests. The first node has the others as its `members`."""

    def __init__(self, session: Session, layout: Layout, members: Sequence[Session] = ()) -> None:
        super().__init__(session, layout)
        self.members = [Node(*pair) for pair in zip(members, layout.members, strict=True)]
        self.hosts: list[Host] = []

    @property
    def yields(self) -> bool:
        """Whether waiting ranks yield their core. That adds latency, so they do only if cores are scarce."""
        boards = [node.platform.board for node in self.layout.nodes]
        crowded = any(b.entry.overcommit or b.facts.emulated or b.facts.cpu_quota for b in boards)
        return crowded or bool(self.layout.crowding())

    def start(self) -> None:
        for node in (self, *self.members):
            Guests.start(node)
            self.hosts += node._prepare_guests(first=node is self)
        for host in self.hosts:
            self._check_versions(host)
        self._check_names()
        self.setup |= {"mpi_version": self.hosts[0].said["version"], "mpi_yields": self.yields}
        if self.members:
            self._describe_members()

    def remove(self) -> None:
        for node in (self, *self.members):
            Guests.remove(node)

    def _tuning(self) -> str:
        layout, script = self.layout, super()._tuning() + shell.library("measure/mpi/node")
        if layout.benchmark.shared_folder and mpi.spans_guests(layout.values):
            script += shell.call("share_folder", *(guest.number for guest in layout.guests[1:]))
        return script

    def _prepare_guests(self, first: bool) -> list[Host]:
        layout, library, script = self.layout, shell.library("measure/mpi/guest"), ""
        server = mpi.server(layout.platform) if layout.lan else ""
        journal = layout.platform.journal(self.session)
        for guest in layout.guests:
            name, leads = f"{self.session.prefix}-mpi{guest.number}", first and guest.number == 1
            inside = tools.use([supply.tool for supply in layout.tools]) + library
            inside += shell.call("prepare_guest", name, journal, server, leads, library)
            script += f'sh "$spool/guest.{guest.number}" sh -c {shell.word(inside)} >{guest.number} || exit\n'
        outcome = self.session.step("prepare the guests for MPI", script, self._seconds)
        return [Host(self, guest, shell.pairs(outcome.text(str(guest.number)))) for guest in layout.guests]

    def _check_versions(self, host: Host) -> None:
        version, first = host.said["version"], self.hosts[0]
        if "Open MPI" not in version and "OpenRTE" not in version:
            raise Unavailable(
                f"The mpirun of {host} is not Open MPI's: {version!r}. Install Open MPI there, for example "
                "with `sudo apt install openmpi-bin`."
            )
        if version != first.said["version"]:
            raise Unavailable(
                f"The nodes differ: {first} has {first.said['version']}, and {host} has {version}. Install "
                "the same Open MPI on all nodes."
            )
        if (theirs := host.node.setup["tool_version"]) != (ours := self.setup["tool_version"]):
            raise StepFailed(
                f"The nodes differ: {first} has {ours}, and {host} has {theirs}. Install the same version "
                "of the benchmark on all nodes."
            )

    def _check_names(self) -> None:
        """Open MPI 5 needs distinct host names. sbcvirt sets them itself, except in guests that use sshd."""
        if (
            self.layout.lan is None
            or "OpenRTE" in (version := self.hosts[0].said["version"])
            or " 4." in version
        ):
            return
        kept = [h for h in self.hosts if h is self.hosts[0] or mpi.server(h.node.layout.platform) == "sshd"]
        for name, count in Counter(host.said["name"] for host in kept).items():
            if count > 1:
                raise Unavailable(
                    f"Two nodes are named {name}, and Open MPI 5 would treat them as one. Change the host "
                    "name of one of them."
                )

    def _describe_members(self) -> None:
        setups = [node.setup for node in (self, *self.members)]
        boards = [member.session.board for member in self.members]
        self.setup |= {
            "members": [
                {"board": board.name, "model": board.facts.model, **{n: setup.get(n) for n in _OF_MEMBERS}}
                for board, setup in zip(boards, setups[1:], strict=True)
            ],
            "peer": "; ".join(f"{board.facts.model}, {board.facts.identity}" for board in boards),
            "emulated": any(s.get("emulated") for s in setups) or any(b.facts.emulated for b in boards),
            # The slowest link limits the whole job.
            "link": "wifi" if any(setup["link"] == "wifi" for setup in setups) else "ethernet",
            "link_mbit": min((setup["link_mbit"] for setup in setups if setup["link_mbit"]), default=None),
        }
