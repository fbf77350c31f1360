"""The base class of all platforms. A platform makes guests, runs a command in them, and removes them.

A platform's start script writes to the undo journal how to remove each guest. It also creates these files:

- `$spool/guest.N`, a script that runs its arguments in guest N with stdin, stdout, stderr and the exit
  status passed through, SBCVIRT_JOB passed on, and SBCVIRT_TOOLS and SBCVIRT_FOLDER set;
- `$spool/guest.N.tidy`, a script that ends the processes and removes the files that a run left in the guest.
  It is needed only if the board cannot see them;
- `$spool/guest.N.pids`, the processes on the board that do the guest's work. Their children count too;
- `$spool/guest.helpers`, a script that prints more such processes, if each command starts new ones;
- `$spool/guest.N.usage`, the cgroup that counts the guest's CPU time, if `note_usage` cannot find it;
- `image_size` in the job's folder, the size in bytes of the guests' root file system on the board.

The script may run a second time to start neighbours, which are guests that put load on the board. They get
the next free numbers.

The script may set `$daemons` to the processes that the platform needs before its first guest starts. It may
also add `key=value` lines to the file `before` in the job's folder. `confirm` receives them as `host`.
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
    quota: float | None = None  # the CPU time that it may use, in cores, if that is less than its `cpus`
    watched: bool = False  # whether its use of CPU and memory is measured
    network: str | None = None
    address: str | None = None  # its own IP address on the LAN
    ports: tuple[int, ...] = ()  # the ports that a benchmark's servers may use in it
    writes: int = 0  # bytes
    tests_disk: bool = False
    tools: Sequence[Tool] = ()  # the programs that will run in it
    options: Mapping[str, Any] = field(default_factory=dict)  # the run's options, with the defaults added

    @property
    def cpu_text(self) -> str:
        return ",".join(map(str, self.cpus))

    @property
    def quota_microseconds(self) -> int | None:
        """The CPU time that the guest may use in each period of 100 ms."""
        return round(self.quota * 100_000) if self.quota else None


class Platform:
    """One platform on one board."""

    # The platform's options and their allowed values. The first value is the default, and an empty tuple
    # allows any text.
    choices: ClassVar[Mapping[str, tuple[Any, ...]]] = {}
    uncached: ClassVar[dict[str, Any]] = {}  # the options that turn off the board's cache for a guest's disk
    under_xen: ClassVar[bool] = False
    container: ClassVar[str] = ""  # the kind of container that proof.sh must detect in a guest
    # Whether a disk test requires the start script to report `direct_io.N`, which means that the board does
    # not cache the guest's disk.
    proves_direct_io: ClassVar[bool] = False
    bridges_any_interface: ClassVar[bool] = False  # it has its own bridge driver, so no guest needs routing
    memory_per_guest: ClassVar[int] = 0
    # False if guests already run, so that their start-up cost is unknown
    starts_guests: ClassVar[bool] = True
    lasts: ClassVar[bool] = False  # whether a guest belongs to the user, and still exists after the run
    shares_folders: ClassVar[bool] = False  # whether guests work in `$scratch/N` itself
    # Whether the board's cgroups can count a guest's CPU time, and limit it to a fraction of a core.
    in_cgroups: ClassVar[bool] = False
    can_be_neighbour: ClassVar[bool] = True
    seconds_per_guest: ClassVar[float] = 1  # an estimate of the time to start and remove one guest

    def __init__(self, board: Board, label: str = "") -> None:
        self.board, self.label = board, label

    @property
    def brings_own_tools(self) -> bool:
        """Whether guests may have programs that are not installed on the board."""
        return self.board.entry.guest_root.startswith("/")

    @property
    def own_address(self) -> str | None:
        """The guest's address, if sbcvirt does not assign it and it differs from the board's."""
        return None

    @property
    def facts(self) -> Facts:
        """The facts, such as memory and architecture, that a guest without limits sees."""
        return self.board.facts

    def journal(self, session: Session) -> str:
        """The path of the script that defines `note_undo`, inside a guest for which `lasts` is true."""
        return ""

    def needs(self) -> Sequence[Tool]:
        """The programs that the board itself needs. `setup` installs them, so list only useful ones."""
        return ()

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        """The default of each option that has one. Each run stores the defaults in its `setup`."""
        own = {name: levels[0] for name, levels in cls.choices.items() if levels and levels[0] is not None}
        return own | {"own_file_system": False, "neighbours": "none"}

    def with_defaults(self, values: Mapping[str, Any], uncached: bool = False) -> dict[str, Any]:
        """Add the defaults to `values`. Set `uncached` for a benchmark that must reach the disk."""
        defaults = dict.fromkeys(self.choices) | self.defaults()
        defaults |= self.uncached if uncached else {}
        return defaults | {name: value for name, value in values.items() if value is not None}

    def default_size(self) -> tuple[int, int]:
        """The default number of CPUs and MiB of a guest. 0 means no limit."""
        return 0, 0

    def host_cpus(self, guest: Guest) -> Sequence[int]:
        """The board's cores on which the guest may run."""
        if guest.cpus and self.starts_guests:
            return guest.cpus
        # CPU numbers inside a VM do not match those of the board.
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
        """Whether guests can be reused, because a run leaves them in the same state as new ones."""
        return False

    def space(self, programs: Sequence[str]) -> int:
        """The bytes that `prepare` will write."""
        return 0

    def prepare(self, programs: Sequence[str]) -> str:
        """A script that builds the guests' root with these programs in it. It is safe to run twice."""
        return ""

    def fetch(self, session: Session, guests: Sequence[Guest], others: Sequence["Platform"]) -> None:
        """Fetch images before the first run. `others` are the other platforms of the experiment."""

    def image(self) -> dict[str, Any]:
        """What `describe` will say of the user's own image, as far as that is known before a start."""
        return {}

    def wake(self, session: Session, guests: Sequence[Guest]) -> None:
        """Prepare for each start. This work does not count in a guest's start-up time or memory."""

    def start(self, guests: Sequence[Guest], lan: Lan | None) -> str:
        """A script that starts the guests. Guest N's files go in `$scratch/N`."""
        raise NotImplementedError

    def confirm(self, guest: Guest, seen: Limits, proof: Mapping[str, str], host: Mapping[str, str]) -> Any:
        """Check the kind and the limits that a guest reports, and return them for the run's record."""
        doctor = self.board.entry.command("doctor")
        if self.container and (proof["container"], proof["pids"] == host["pids"]) != (self.container, False):
            raise StepFailed(
                f"Guest {guest.number} should be a {self.container} container, but it is not. Run {doctor} "
                "to check the board."
            )
        if (guest.cpus and tuple(seen.cpus) != guest.cpus) or (guest.memory and seen.memory != guest.memory):
            raise StepFailed(
                f"The limits were not applied. Guest {guest.number} was given CPUs "
                f"{guest.cpu_text or 'all'} and {guest.memory or 'all'} bytes of memory, but sees CPUs "
                f"{proof['cpus']} and {seen.memory or 'all'} bytes. Check the board's cgroups with {doctor}."
            )
        if guest.quota and not math.isclose(seen.cpu_quota or 0, guest.quota, abs_tol=1e-4):
            raise StepFailed(
                f"Guest {guest.number} was given {guest.quota:g} of a core, but sees "
                f"{seen.cpu_quota or 'no limit'}. Check the board's cgroups with {doctor}."
            )
        if guest.memory and seen.swap != 0 and int(host.get("SwapTotal", 0)):
            raise Unavailable(
                f"{self.board.name} has swap, and its kernel cannot limit how much of it a guest uses. A "
                "guest could therefore use more than memory_mib. Run `sudo swapoff -a` on the board, or "
                "add swapaccount=1 to the kernel's command line and reboot."
            )
        found: dict[str, Any] = {"cpus": seen.cpus, "memory": seen.memory, "swap": seen.swap}
        found |= {"seccomp": proof.get("seccomp", "0") != "0"}
        found |= {"quota": seen.cpu_quota} if guest.quota else {}
        return found | ({"container": self.container} if self.container else {})

    def describe(self, guests: Sequence[Guest]) -> dict[str, Any]:
        """Describe the guests for the run's record. If `emulated` is true, values get that origin."""
        return {}


class MissingController(Unavailable):
    def __init__(self, board: Board, controller: str) -> None:
        self.controller = controller
        super().__init__(
            f"The {controller} cgroup is off on {board.name}, so limits would have no effect. Run "
            f"{board.entry.command('setup')}, or add cgroup_enable={controller} to the kernel's command "
            "line and reboot."
        )


def require_root(board: Board, purpose: str) -> None:
    if board.why_not_root:
        raise Unavailable(
            f"{purpose} needs root on {board.name}. Log in as root, or as a user who may use sudo. sbcvirt "
            f"could not use sudo: {board.why_not_root}."
        )
