"""LXC system containers."""

from collections.abc import Sequence

from sbcvirt.benchmarks.base import Tool
from sbcvirt.board.lan import Lan
from sbcvirt.platforms import network
from sbcvirt.platforms.base import Guest
from sbcvirt.platforms.container import VM_ROOT, Container, devices
from sbcvirt.support import shell

_PACKAGES = {"apt": "lxc", "opkg": "lxc lxc-start lxc-attach lxc-stop kmod-veth kmod-macvlan", "apk": "lxc"}
_LIBRARY = ("platforms/container", "platforms/cgroups", "platforms/network", "platforms/lxc")


class Lxc(Container):
    choices = {"network": ("bridge", "macvlan"), "device": (), "inside": (None, "kvm", "xen")}
    container, title, version_command = "lxc", "LXC", "lxc-start --version"
    memory_per_guest = 1 << 20

    def needs(self) -> Sequence[Tool]:
        return [Tool(name, packages=_PACKAGES) for name in ("lxc-start", "lxc-attach", "lxc-stop")]

    def start(self, guests: Sequence[Guest], lan: Lan | None) -> str:
        script = shell.library(*_LIBRARY)
        script += shell.assign({"root": self._root.folder, "shared": self._root.kind == "share"})
        return script + network.wire(guests, lan) + "".join(map(self._start, guests))

    def start_in_vm(self, guest: Guest) -> str:
        return (
            shell.library(*_LIBRARY) + shell.assign({"root": VM_ROOT, "shared": False}) + self._start(guest)
        )

    def _start(self, guest: Guest) -> str:
        return shell.call(
            "start_lxc",
            guest.number,
            guest.cpu_text,
            guest.memory,
            guest.network,
            *network.addresses(guest),
            *devices(guest),
        )
