"""What all virtual machines share: the guest's system, its size, and the check that it really is a VM."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from sbcvirt.benchmarks.base import Tool
from sbcvirt.board.board import Board
from sbcvirt.board.facts import MIB, Limits
from sbcvirt.board.lan import Lan
from sbcvirt.board.session import StepFailed
from sbcvirt.board.tools import MissingTool
from sbcvirt.platforms import network
from sbcvirt.platforms.base import Guest, Platform, require_root
from sbcvirt.platforms.image import GuestRoot
from sbcvirt.support import shell
from sbcvirt.support.errors import Unavailable
from sbcvirt.support.threads import cached_property

EMULATED_DRIVERS = ("ahci", "sd_mod", "e1000")
PC_CONSOLE = ("8250", "CONFIG_SERIAL_8250_CONSOLE")
_DEFAULT_MIB = 512
_LEAST_MIB = 128
_SPARE_DISK = 1024 * MIB  # the disk is sparse, so this takes no space until it is written
_LEAST_SEEN = 0.6  # the share of its memory that a VM must see; a small VM's kernel reserves a lot
_PACKAGES = {
    "busybox": "busybox",
    "dropbear": "dropbear-bin",
    "mke2fs": "e2fsprogs",
    "modprobe": "kmod",
    "ssh": "openssh-client",
    "ip": "iproute2",
    "taskset": "util-linux",
    "xz": "xz-utils",
}


class MissingKernel(Unavailable):
    def __init__(self, board: Board, faults: Sequence[str]) -> None:
        self.board = board.name
        place = board.entry.guest_kernel or ""
        advice = (
            "Remove `guest_kernel` from boards.toml, or set it to a folder with another kernel."
            if place
            else f"Run {board.entry.command('setup')} to fetch a generic kernel, or set `guest_kernel` in "
            "boards.toml to a folder with an unpacked kernel package."
        )
        cause = " ".join(faults) or f"There is no {place}/boot/vmlinuz-RELEASE with modules."
        super().__init__(f"{board.name} has no kernel that a VM can boot. {cause} {advice}")


class Machine(Platform):
    """A subclass defines `boot`, and has a shell script that is named after its `hypervisor`."""

    hypervisor: ClassVar[str]
    spare_modules: ClassVar[tuple[str, ...]] = ()  # optional modules, which are loaded if the kernel has them
    memory_per_guest = 48 * MIB
    seconds_per_guest = 10

    def __init__(self, board: Board, label: str = "") -> None:
        super().__init__(board, label)
        self._root = GuestRoot(board)
        self._spaces: dict[int, int] = {}

    def usable(self) -> bool:
        """Whether the board could run this platform once its programs are installed."""
        return True

    def needs(self) -> Sequence[Tool]:
        found = [Tool(program, packages={"apt": package}) for program, package in _PACKAGES.items()]
        return found if self.usable() else []

    def kernel_needs(self) -> Sequence[str]:
        """The drivers that its guests' kernel must have, and the CONFIG_ options that must be built in."""
        return ()

    def default_size(self) -> tuple[int, int]:
        return len(next(iter(self.board.facts.kinds_of_core.values()))), _DEFAULT_MIB

    def check(self, guests: Sequence[Guest]) -> None:
        require_root(self.board, "A virtual machine")
        if self._root.kind == "share":
            raise Unavailable(
                f"A VM cannot share the root folder of {self.board.name}. sbcvirt can build a root for VMs "
                "only if the board has dpkg and the work folder is on a disk. Otherwise, set `guest_root` "
                "in boards.toml to a root folder that has dropbear installed."
            )
        self._root.check()
        if 0 < (guests[0].memory or 0) < _LEAST_MIB * MIB:
            raise Unavailable(
                f"A VM needs at least {_LEAST_MIB} MiB. Set memory_mib to {_LEAST_MIB} or more."
            )
        if program := self._search.get("program"):
            raise MissingTool(self.board, Tool(program, packages={"apt": _PACKAGES.get(program, program)}))
        if not self._kernel:
            faults = [f"{key.removeprefix('unfit ')} {fault}." for key, fault in self._search.items()]
            raise MissingKernel(self.board, faults)

    def memory(self, guests: Sequence[Guest], workload: float) -> float:
        # Count all of a VM's memory, because its page cache grows until that is full.
        return sum((guest.memory or 0) + self.memory_per_guest for guest in guests)

    def space(self, programs: Sequence[str]) -> int:
        if (missing := self._root.space(programs)) not in self._spaces:
            script = self._library() + shell.call("machine_space", missing, self.hypervisor)
            self._spaces[missing] = missing + int(self.board.run(script))
        return self._spaces[missing]

    def prepare(self, programs: Sequence[str]) -> str:
        modules = [n for n in (*self.kernel_needs(), *self.spare_modules) if not n.startswith("CONFIG_")]
        return (
            self._root.build(programs)
            + self._library()
            + shell.call("build_machine", self.hypervisor, *modules)
        )

    def start(self, guests: Sequence[Guest], lan: Lan | None) -> str:
        script = self._library("platforms/network", "platforms/remote", f"platforms/{self.hypervisor}")
        script += network.wire(guests, lan) + shell.call("open_machines", self.hypervisor)
        for guest in guests:
            size = (2 * guest.writes + _SPARE_DISK) // 1024
            script += shell.call("make_machine", guest.number, size, *network.addresses(guest)) + self.boot(
                guest
            )
        return script + "".join(shell.call("await_remote", guest.number) for guest in guests)

    def boot(self, guest: Guest) -> str:
        """A script that boots the guest whose files `make_machine` has just created."""
        raise NotImplementedError

    def confirm(self, guest: Guest, seen: Limits, proof: Mapping[str, str], host: Mapping[str, str]) -> Any:
        hypervisor, memory = proof.get("hypervisor"), int(proof["MemTotal"]) * 1024
        # Some kernels cannot detect their hypervisor, but a VM's boot ID always differs from the board's.
        if proof["boot"] == host["boot"] or hypervisor not in (self.hypervisor, None):
            raise StepFailed(
                f"Guest {guest.number} should be a {self.hypervisor} VM, but it is not. Run "
                f"{self.board.entry.command('doctor')} to check the board."
            )
        given = guest.memory or memory
        if len(seen.cpus) != len(guest.cpus) or not _LEAST_SEEN * given <= memory <= given:
            raise StepFailed(
                f"Guest {guest.number} was given {len(guest.cpus)} vCPUs and {given // MIB} MiB, but sees "
                f"{len(seen.cpus)} vCPUs and {memory // MIB} MiB. Check that its kernel supports that size."
            )
        if guest.tests_disk and self.proves_direct_io and host.get(f"direct_io.{guest.number}") != "1":
            raise Unavailable(
                f"{self.board.name} cannot use direct I/O for the VM's disk, so a disk test would measure "
                "the board's cache. Choose a `medium`, or a `workdir` in boards.toml, on a file system "
                "that supports direct I/O, such as ext4 on a disk with 512-byte sectors."
            )
        cpus = list(self.host_cpus(guest))
        found = {"cpus": cpus, "memory": guest.memory, "memory_seen_mib": memory // MIB}
        drivers = proof.get("drivers")
        if drivers and not guest.network:  # this test uses no network, so keep only the disk's driver
            drivers = drivers.partition(" ")[0]
        return found | {"hypervisor": hypervisor, "kernel": proof.get("kernel"), "drivers": drivers}

    def describe(self, guests: Sequence[Guest]) -> dict[str, Any]:
        return {"root": self._root.kind, "guest_kernel": self._kernel["release"]}

    @property
    def _kernel(self) -> dict[str, str]:
        return {key: self._search[key] for key in ("folder", "release", "packing") if key in self._search}

    @cached_property
    def _search(self) -> dict[str, str]:
        named = self.board.entry.guest_kernel
        folders = [named] if named else ["/", f"{self.board.facts.work}/kernel"]
        script = shell.library("platforms/kernel") + shell.call(
            "find_kernel", self.board.facts.architecture, " ".join(self.kernel_needs()), *folders
        )
        return shell.pairs(self.board.run(script))

    def _library(self, *more: str) -> str:
        variables = {"work": self.board.facts.work, "root": self._root.folder}
        variables |= {f"kernel_{name}": value for name, value in self._kernel.items()}
        variables["guest_init"] = shell.library("platforms/machine_init")
        return shell.assign(variables) + shell.library("platforms/kernel", "platforms/machine", *more)
