"""VirtualBox, through VBoxManage. The flags are those of version 6.1, which version 7 also accepts."""

import re
from collections.abc import Sequence
from dataclasses import replace
from ipaddress import IPv4Network
from typing import Any

from sbcvirt.benchmarks.base import Tool
from sbcvirt.board.facts import MIB
from sbcvirt.board.lan import Lan
from sbcvirt.board.tools import MissingTool
from sbcvirt.platforms.base import Guest
from sbcvirt.platforms.machine import EMULATED_DRIVERS, PC_CONSOLE, Machine
from sbcvirt.support import shell
from sbcvirt.support.errors import Unavailable
from sbcvirt.support.threads import cached_property

_OLDEST = (6, 1)  # the first with virtio-scsi
_XORRISO = Tool("xorriso", packages={"apt": "xorriso"})
_ISOLINUX = Tool("isolinux", packages={"apt": "isolinux syslinux-common"})


class VirtualBox(Machine):
    hypervisor = "virtualbox"
    choices = {"network": ("bridge",), "drivers": ("virtio", "emulated")}
    proves_direct_io = True
    can_be_neighbour = False
    bridges_any_interface = True
    memory_per_guest = 128 * MIB  # an estimate: each VM has a VBoxHeadless and a VBoxSVC process
    seconds_per_guest = 20

    def usable(self) -> bool:
        return not self._why_not

    def needs(self) -> Sequence[Tool]:
        return [*super().needs(), _XORRISO] if self.usable() else []

    def kernel_needs(self) -> Sequence[str]:
        return [*EMULATED_DRIVERS, "virtio_pci", "virtio_scsi", "virtio_net", *PC_CONSOLE]

    def check(self, guests: Sequence[Guest]) -> None:
        if self._why_not:
            raise Unavailable(f"{self.board.name} has no usable VirtualBox. {self._why_not}")
        if "isolinux" not in self._host:
            raise MissingTool(self.board, _ISOLINUX)
        super().check(guests)

    def space(self, programs: Sequence[str]) -> int:
        # VirtualBox reads neither a bare kernel nor a raw disk, so there is a second copy of each.
        return 2 * super().space(programs) or int(self.board.run(self._script + "virtualbox_space"))

    def prepare(self, programs: Sequence[str]) -> str:
        return super().prepare(programs) + self._script + "build_virtualbox\n"

    def start(self, guests: Sequence[Guest], lan: Lan | None) -> str:
        taken = lan and lan.network.overlaps(IPv4Network("10.0.2.0/24"))
        variables = {"nat": "192.168.213" if taken else "10.0.2", "first_port": self.board.entry.first_port}
        return shell.assign(variables) + super().start(guests, lan and replace(lan, is_bridge=True))

    def boot(self, guest: Guest) -> str:
        size = (len(guest.cpus), (guest.memory or 0) // MIB)
        return shell.call("boot_virtualbox", guest.number, guest.cpu_text, *size, guest.options["drivers"])

    def describe(self, guests: Sequence[Guest]) -> dict[str, Any]:
        found = super().describe(guests) | {"hypervisor_version": f"VirtualBox {self._host['version']}"}
        return found | ({"wiring": "bridge"} if guests[0].address else {})

    @property
    def _script(self) -> str:
        return self._library("platforms/virtualbox")

    @cached_property
    def _host(self) -> dict[str, str]:
        return shell.pairs(self.board.run(shell.library("platforms/virtualbox") + "virtualbox_facts"))

    @cached_property
    def _why_not(self) -> str:
        if (architecture := self.board.facts.architecture) != "x86_64":
            return f"On Linux, VirtualBox needs x86_64, not {architecture}. Use the platform kvm instead."
        if "version" not in self._host:
            return (
                "VBoxManage is not installed. Install VirtualBox 6.1 or later on the board yourself, "
                "because sbcvirt does not install it."
            )
        if tuple(map(int, re.findall(r"\d+", self._host["version"])[:2])) < _OLDEST:
            return f"`VBoxManage --version` gives {self._host['version']!r}. Install 6.1 or later."
        if "driver" not in self._host:
            return (
                "There is no /dev/vboxdrv. Run `sudo modprobe vboxdrv` on the board. If that fails, build "
                "the driver with `sudo /sbin/vboxconfig`."
            )
        return ""
