"""Xen guests (DomU), through xl."""

from collections.abc import Sequence
from typing import Any

from sbcvirt.board.facts import MIB
from sbcvirt.platforms.base import Guest, require_root
from sbcvirt.platforms.machine import Machine
from sbcvirt.support import shell
from sbcvirt.support.errors import DoesNotFit, Unavailable
from sbcvirt.support.threads import cached_property

_OVERHEAD_MIB = 8  # the memory that Xen itself needs for each guest


class Xen(Machine):
    hypervisor = "xen"
    choices = {"network": ("bridge", "routed")}
    under_xen = proves_direct_io = True

    def usable(self) -> bool:
        return self.board.facts.xen

    def kernel_needs(self) -> Sequence[str]:
        mode = ["CONFIG_XEN_PVH"] if self.board.facts.architecture == "x86_64" else []
        return ["xen_blkfront", "xen_netfront", "CONFIG_HVC_XEN", *mode]

    def check(self, guests: Sequence[Guest]) -> None:
        require_root(self.board, "Xen")
        name = self.board.name
        if "free_memory" not in self._info:
            raise Unavailable(
                f"xl does not work on {name}. Run `sudo apt install xen-utils` on the board, and start the "
                "xen service."
            )
        super().check(guests)
        needed = sum((guest.memory or 0) // MIB + _OVERHEAD_MIB for guest in guests)
        # Do not take memory from Dom0 (ballooning). It would then be smaller than when it was measured.
        if needed > (free := int(self._info["free_memory"])):
            raise DoesNotFit(
                f"Does not fit Xen's free memory. The guests need {needed} MiB, and {name} has {free} MiB "
                "free. Boot Xen with a lower dom0_mem, or use smaller guests."
            )

    def memory(self, guests: Sequence[Guest], workload: float) -> float:
        return 0  # a DomU takes no memory from Dom0

    def boot(self, guest: Guest) -> str:
        # x86 would default to the older paravirtual mode; Arm has only one.
        mode = "pvh" if self.board.facts.architecture == "x86_64" else ""
        size = (len(guest.cpus), (guest.memory or 0) // MIB)
        return shell.call("boot_xen", guest.number, guest.cpu_text, *size, mode, guest.tests_disk)

    def describe(self, guests: Sequence[Guest]) -> dict[str, Any]:
        return super().describe(guests) | {"hypervisor_version": f"Xen {self._info['xen_version']}"}

    @cached_property
    def _info(self) -> dict[str, str]:
        # If xenstore is not running, xl waits forever.
        return shell.pairs(self.board.run("timeout 60 xl info 2>/dev/null | sed 's/ *: */=/'"))
