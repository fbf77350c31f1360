"""What a platform is: it makes guests, runs a command in them, and removes them.

A platform's start script notes in the undo journal how to remove each guest, and leaves these files:

- `$spool/guest.N`, a script that runs its arguments in guest N with stdin, stdout, stderr and the exit
  status passed through, SBCVIRT_JOB passed on, and SBCVIRT_TOOLS and SBCVIRT_FOLDER set;
- `$spool/guest.N.tidy`, for a guest whose processes and files the board cannot see: it ends what a run
  left there;
- `$spool/guest.N.pids`, the processes on the board whose work, with their children's, is the guest's;
- `$spool/guest.helpers`, where each command brings more such processes: a script that prints them;
- `$spool/guest.N.usage`, where `note_usage` would not find what counts a watched guest's CPU time;
- `image_size` in the job's folder, the bytes that the guests' system takes on the board.

The script may run once more in the same start, for a neighbour, whose guests have further numbers.

It may set `$daemons` to the processes that the platform needs before its first guest, and may add `key=value`
lines to `before` in the job's folder, which `confirm` gets as `host`.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from sbcvirt.benchmarks.base import Tool
from sbcvirt.board.board import Board
from sbcvirt.board.facts import Facts, Limits
from sbcvirt.board.lan import Lan
from sbcvirt.board.session import Session, StepFailed
from sbcvirt.support.errors import Unavailable


@dataclass(frozen=True)
class Guest:
    number: int
    cpus: tuple[int, ...] = ()
    memory: int | None = None  # bytes
    quota: float | None = None  # the cores' worth of CPU time that it may use, if less than its `cpus`
    watched: bool = False  # its use of CPU and memory is measured
    network: str | None = None
    address: str | None = None  # its own, on the LAN
    ports: tuple[int, ...] = ()  # that a benchmark's servers may use in it
    writes: int = 0  # bytes
    tests_disk: bool = False
    tools: Sequence[Tool] = ()  # that will run in it
    options: Mapping[str, Any] = field(default_factory=dict)  # the run's, with the platform's defaults

    @property
    def cpu_text(self) -> str:
        return ",".join(map(str, self.cpus))

    @property
    def quota_microseconds(self) -> int | None:
        """In each period of 100 ms."""
        return round(self.quota * 100_000) if self.quota else None


class Platform:
    """One platform on one board."""

    # Its own options, each with the values that it takes: the first is the default. Empty: any text.
    choices: ClassVar[Mapping[str, tuple[Any, ...]]] = {}
    uncached: ClassVar[dict[str, Any]] = {}  # the choices by which the board does not cache a guest's disk
    under_xen: ClassVar[bool] = False
    container: ClassVar[str] = ""  # what proof.sh must find
    # Whether a disk test needs its script's word, `direct_io.N`, that the board does not cache the disk.
    proves_direct_io: ClassVar[bool] = False
    bridges_any_interface: ClassVar[bool] = False  # with a driver of its own, so no guest is routed
    memory_per_guest: ClassVar[int] = 0
    starts_guests: ClassVar[bool] = True  # or they run already, and what a start costs is unknown
    lasts: ClassVar[bool] = False  # whether a guest's system is the user's, and stays
    shares_folders: ClassVar[bool] = False  # whether guests work in `$scratch/N` itself
    # Whether the board's cgroups can count a guest's CPU time, and hold it to a part of a core.
    in_cgroups: ClassVar[bool] = False
    can_be_neighbour: ClassVar[bool] = True
    seconds_per_guest: ClassVar[float] = 1  # a guess at starting and removing one

    def __init__(self, board: Board, label: str = "") -> None:
        self.board, self.label = board, label

    @property
    def brings_own_tools(self) -> bool:
        """Whether guests may have programs that the board lacks."""
        return self.board.entry.guest_root.startswith("/")

    @property
    def own_address(self) -> str | None:
        """Where the peer finds a guest that takes no address from us, if not at the board's."""
        return None

    @property
    def facts(self) -> Facts:
        """Of the system whose memory and architecture a guest with no limits has."""
        return self.board.facts

    def journal(self, session: Session) -> str:
        """In a guest that `lasts`, the script that defines `note_undo`."""
        return ""

    def needs(self) -> Sequence[Tool]:
        """The programs on the board itself. `setup` installs them, so name none that would be of no use."""
        return ()

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        """Of the options that have one. A run's `setup` keeps those that it was made with."""
        own = {name: levels[0] for name, levels in cls.choices.items() if levels and levels[0] is not None}
        return own | {"own_file_system": False, "neighbours": "none"}

    def with_defaults(self, values: Mapping[str, Any], uncached: bool = False) -> dict[str, Any]:
        """`uncached` is for a benchmark that must reach the disk."""
        defaults = dict.fromkeys(self.choices) | self.defaults()
        defaults |= self.uncached if uncached else {}
        return defaults | {name: value for name, value in values.items() if value is not None}

    def default_size(self) -> tuple[int, int]:
        """The CPUs and MiB of a guest that is given none. 0 is no limit."""
        return 0, 0

    def host_cpus(self, guest: Guest) -> Sequence[int]:
        """The board's cores on which the guest may run."""
        if guest.cpus and self.starts_guests:
            return guest.cpus
        # A VM's numbers for its CPUs are its own.
        system = self.facts if self.facts.boot == self.board.facts.boot else self.board.facts
        return [cpu for kind in system.kinds_of_core.values() for cpu in kind]

    def check(self, guests: Sequence[Guest]) -> None:
        """Raise Unavailable, with the next step, if these guests cannot be made. Changes nothing."""
        for controller, wanted in (("cpuset", guests[0].cpus), ("memory", guests[0].memory)):
            if wanted:
                require_root(self.board, "Limiting CPUs or memory")
                if controller not in self.board.facts.controllers:
                    raise MissingController(self.board, controller)

    def memory(self, guests: Sequence[Guest], workload: float) -> float:
        """The bytes of the board's memory that the guests take, with a workload of this size."""
        return workload + self.memory_per_guest * len(guests)

    def starts_alike(self, guests: Sequence[Guest]) -> bool:
        """Whether guests that have run are as good as new ones."""
        return False

    def space(self, programs: Sequence[str]) -> int:
        """The bytes that `prepare` will write."""
        return 0

    def prepare(self, programs: Sequence[str]) -> str:
        """A script that makes what guests need to hold these installed programs; safe to repeat."""
        return ""

    def fetch(self, session: Session, guests: Sequence[Guest], others: Sequence["Platform"]) -> None:
        """Get what may prove to be missing, before the first run. `others` are those in use beside it."""

    def image(self) -> dict[str, Any]:
        """What `describe` will say of the user's own image, as far as that is known before a start."""
        return {}

    def wake(self, session: Session, guests: Sequence[Guest]) -> None:
        """Do what must come before each start, and is no part of a guest's start-up time or memory."""

    def start(self, guests: Sequence[Guest], lan: Lan | None) -> str:
        """A script that starts the guests. Guest N's files go in `$scratch/N`."""
        raise NotImplementedError

    def confirm(self, guest: Guest, seen: Limits, proof: Mapping[str, str], host: Mapping[str, str]) -> Any:
        """Check a guest's word on what it is and has, and return that for the record."""
        if self.container and (proof["container"], proof["pids"] == host["pids"]) != (self.container, False):
            raise StepFailed(f"Guest {guest.number} is no {self.container} container. Run `sbcvirt doctor`.")
        if (guest.cpus and tuple(seen.cpus) != guest.cpus) or (guest.memory and seen.memory != guest.memory):
            raise StepFailed(
                f"The limits did not take. Guest {guest.number} was given CPUs {guest.cpu_text or 'all'} and "
                f"{guest.memory or 'all'} bytes, but sees CPUs {proof['cpus']} and {seen.memory or 'all'}: "
                "check the board's cgroups with `sbcvirt doctor`."
            )
        if guest.quota and not math.isclose(seen.cpu_quota or 0, guest.quota, abs_tol=1e-4):
            raise StepFailed(
                f"Guest {guest.number} was given {guest.quota:g} of a core, but sees "
                f"{seen.cpu_quota or 'no limit'}. Check the board's cgroups with `sbcvirt doctor`."
            )
        if guest.memory and seen.swap != 0 and int(host.get("SwapTotal", 0)):
            raise Unavailable(
                f"{self.board.name} has swap, and a guest's share of it could not be limited, so memory_mib "
                "would not hold. Turn swap off with `swapoff -a`, or add swapaccount=1 to the kernel's "
                "command line and reboot."
            )
        found: dict[str, Any] = {"cpus": seen.cpus, "memory": seen.memory, "swap": seen.swap}
        found |= {"seccomp": proof.get("seccomp", "0") != "0"}
        found |= {"quota": seen.cpu_quota} if guest.quota else {}
        return found | ({"container": self.container} if self.container else {})

    def describe(self, guests: Sequence[Guest]) -> dict[str, Any]:
        """How guests are made, for the record. `emulated` gives their values that origin."""
        return {}


class MissingController(Unavailable):
    def __init__(self, board: Board, controller: str) -> None:
        self.controller = controller
        super().__init__(
            f"The {controller} cgroup is off on {board.name}, so limits would do nothing. Run `sbcvirt "
            f"setup`, or add cgroup_enable={controller} to the kernel's command line and reboot."
        )


def require_root(board: Board, purpose: str) -> None:
    if board.why_not_root:
        raise Unavailable(
            f"{purpose} needs root on {board.name}. Log in as root or use sudo: {board.why_not_root}."
        )
