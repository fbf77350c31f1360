"""LXC system containers."""

from collections.abc import Iterator, Sequence

from sbcvirt.benchmarks.base import Tool
from sbcvirt.board.lan import Lan
from sbcvirt.platforms import container_options, network
from sbcvirt.platforms.base import Guest
from sbcvirt.platforms.container import VM_ROOT, Container, devices
from sbcvirt.support import shell

_PACKAGES = {"apt": "lxc", "opkg": "lxc lxc-start lxc-attach lxc-stop kmod-veth kmod-macvlan", "apk": "lxc"}
_DROPPED = {"mac_admin", "mac_override", "mknod", "sys_boot", "sys_module", "sys_rawio", "sys_time"}
_LIBRARY = ("platforms/container", "platforms/cgroups", "platforms/network", "platforms/lxc")


class Lxc(Container):
    choices = {"network": ("bridge", "macvlan"), **Container.choices}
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
            "".join(f"{line}\n" for line in self._settings(guest)),
            guest.quota_microseconds,
            guest.network,
            *network.addresses(guest),
            *devices(guest),
        )

    @staticmethod
    def _settings(guest: Guest) -> Iterator[str]:
        """Config lines for the guest's options. They follow the defaults, and an empty value clears one."""
        if guest.options.get("seccomp") is False:
            yield "lxc.seccomp.profile ="
        if guest.options.get("apparmor") is False:
            yield "lxc.apparmor.profile = unconfined"
        for name, limits in container_options.ulimits(guest.options).items():
            yield f"lxc.prlimit.{name} = {':'.join(limits).replace('-1', 'unlimited')}"
        added, dropped = container_options.capabilities(guest.options)
        if added or dropped:
            yield "lxc.cap.drop ="
        if "all" in dropped:
            yield f"lxc.cap.keep = {' '.join(sorted(added)) or 'none'}"
        elif names := dropped | (set() if "all" in added else _DROPPED - added):
            yield f"lxc.cap.drop = {' '.join(sorted(names))}"
