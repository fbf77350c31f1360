"""KVM guests, through QEMU."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from sbcvirt.benchmarks.base import Tool
from sbcvirt.board.facts import MIB
from sbcvirt.board.lan import Lan
from sbcvirt.platforms.base import Guest
from sbcvirt.platforms.container import devices
from sbcvirt.platforms.machine import EMULATED_DRIVERS, PC_CONSOLE, Machine
from sbcvirt.support import shell
from sbcvirt.support.errors import Unavailable
from sbcvirt.support.threads import cached_property

_HUGE_PAGE = 2 * MIB
_NO_64_BIT_GUESTS = (
    "From version 10, QEMU cannot run 64-bit guests on a 32-bit system. In that case, install a 64-bit "
    "system."
)
# The message for each word that `why_not_lent` in usb.sh prints.
_WHY_NOT_LENT = {
    "absent": "{board} has no device {path}. Plug it in, or correct the option `device`.",
    "other": "Only a USB device can be passed to a VM, and {path} is not one. Use a container instead.",
    "vital": (
        "{path} is part of a disk or network adapter, which {board} would lose if a VM took it. "
        "Remove the option `device`."
    ),
    "driver": (
        "The VMs' kernel has no driver for {path}. Set `guest_kernel` in boards.toml to a folder with a "
        "kernel that has one."
    ),
}


class _Qemu(NamedTuple):
    program: str
    package: str
    machine: str
    console: str
    bus: str  # of its virtio devices
    emulated_cpu: str
    kernel_needs: tuple[str, ...]  # for its console and its bus


_PL011 = ("amba_pl011", "CONFIG_SERIAL_AMBA_PL011_CONSOLE")
# Only for emulation: 32-bit Arm has no KVM.
_ARM32 = _Qemu(
    "qemu-system-arm",
    "qemu-system-arm",
    "virt,highmem=off",
    "ttyAMA0",
    "device",
    "cortex-a15",
    (*_PL011, "virtio_mmio"),
)
_X86 = _Qemu(
    "qemu-system-x86_64", "qemu-system-x86", "q35", "ttyS0", "pci", "qemu64", (*PC_CONSOLE, "virtio_pci")
)
_ARM64 = _Qemu(
    "qemu-system-aarch64",
    "qemu-system-arm",
    "virt,gic-version=max",
    "ttyAMA0",
    "pci",
    "max",
    (*_PL011, "pci_host_generic", "virtio_pci"),
)
_QEMU = {
    "aarch64": _ARM64,
    "armv7l": _ARM32,
    "x86_64": _X86,
    "i686": _X86._replace(program="qemu-system-i386", emulated_cpu="qemu32"),
}


class Kvm(Machine):
    hypervisor = "kvm"
    choices = {
        "network": ("bridge", "routed"),
        "drivers": ("virtio", "emulated"),
        "vhost": (True, False),
        "disk_cache": ("writeback", "none", "writethrough", "directsync", "unsafe"),
        "pin": (True, False),
        "accelerator": ("kvm", "tcg"),
        "device": (),
    }
    in_cgroups = True
    uncached = {"disk_cache": "none"}
    spare_modules = ("pci_host_generic", "virtio_rng", *EMULATED_DRIVERS)

    def usable(self) -> bool:
        return self.board.facts.architecture in _QEMU

    def needs(self) -> Sequence[Tool]:
        if not self.usable():
            return ()
        note = _NO_64_BIT_GUESTS if self._has_32_bit_programs else ""
        found = [*super().needs(), Tool(self._qemu.program, packages={"apt": self._qemu.package}, note=note)]
        if self._why_no_kvm:  # without KVM, these programs are useful only for emulation
            return [replace(tool, when=lambda values: values.get("accelerator") == "tcg") for tool in found]
        return found

    def kernel_needs(self) -> Sequence[str]:
        return ["virtio_blk", "virtio_net", *self._qemu.kernel_needs]

    def check(self, guests: Sequence[Guest]) -> None:
        guest, name = guests[0], self.board.name
        if (guest.options["accelerator"] == "kvm" or not self.usable()) and self._why_no_kvm:
            raise Unavailable(f"{name} has no usable KVM. {self._why_no_kvm}")
        super().check(guests)
        if guest.options["drivers"] == "emulated" and (
            missing := self.board.run(self._library() + shell.call("kernel_lacks", *EMULATED_DRIVERS)).strip()
        ):
            raise Unavailable(
                f"The VMs' kernel is missing {missing}. Use drivers='virtio', or set `guest_kernel` in "
                "boards.toml to a folder with another kernel."
            )
        if self._uses_vhost(guest) and "vhost" not in self._host:
            raise Unavailable(
                f"The kernel of {name} has no vhost_net. Add vhost=False to the system's options."
            )
        wanted = sum(guest.memory or 0 for guest in guests) // _HUGE_PAGE
        if 0 < (guest.options.get("huge_pages") or 0) < wanted:
            raise Unavailable(
                f"These VMs need {wanted} huge pages of 2 MiB. Set huge_pages to {wanted} or more."
            )
        # On a kernel with 16 KiB pages, a huge page is 32 MiB. The same count could use all the memory.
        if guest.options.get("huge_pages") and self._host.get("huge_kib") != str(_HUGE_PAGE // 1024):
            raise Unavailable(
                f"The kernel of {name} has no huge pages of 2 MiB by default. Remove the option huge_pages, "
                "or boot a kernel that supports them with default_hugepagesz=2M."
            )
        for path in devices(guest):
            if len(guests) > 1 or len(devices(guest)) > 1:
                raise Unavailable(
                    "Only one device can be passed through, and only to one VM. Give one path as `device`, "
                    "and set guests=1."
                )
            script = self._library("platforms/usb") + shell.call("why_not_lent", path)
            if word := self.board.run(script).strip():
                raise Unavailable(_WHY_NOT_LENT[word].format(board=name, path=path))

    def start(self, guests: Sequence[Guest], lan: Lan | None) -> str:
        lending = (self._library("platforms/usb") + shell.call("lend_usb", p) for p in devices(guests[0]))
        script = "".join(lending) + super().start(guests, lan) + shell.library("platforms/cgroups")
        return script + "".join(
            shell.call("limit_kvm", g.number, g.quota_microseconds) for g in guests if g.quota
        )

    def host_cpus(self, guest: Guest) -> Sequence[int]:
        # KVM cannot move a vCPU between kinds of core, so even an unpinned guest uses only the fastest kind.
        return guest.cpus if guest.options["pin"] else next(iter(self.board.facts.kinds_of_core.values()))

    def boot(self, guest: Guest) -> str:
        cpus = ",".join(map(str, self.host_cpus(guest)))
        lan = (self._lan_card(guest), self._uses_vhost(guest)) if guest.address else ("", False)
        disk = guest.options["disk_cache"]
        script = shell.assign({"bus": self._qemu.bus, "tty": self._qemu.console})
        if guest.options.get("huge_pages"):
            # Huge pages are reserved before the start, so the drop in available memory would not show them.
            script += f"echo {guest.memory} >{guest.number}.outside\n"
        return script + shell.call(
            "boot_kvm", guest.number, cpus, disk, *lan, self._qemu.program, *self._arguments(guest)
        )

    def describe(self, guests: Sequence[Guest]) -> dict[str, Any]:
        emulated = guests[0].options["accelerator"] == "tcg"
        return super().describe(guests) | {"hypervisor_version": self._version, "emulated": emulated}

    def _arguments(self, guest: Guest) -> list[object]:
        qemu, accelerator, size = self._qemu, guest.options["accelerator"], f"{(guest.memory or 0) // MIB}M"
        words: list[object] = ["-machine", f"{qemu.machine},accel={accelerator}", "-m", size]
        words += ["-cpu", "host" if accelerator == "kvm" else qemu.emulated_cpu, "-smp", len(guest.cpus)]
        if guest.options.get("huge_pages"):
            words += ["-object", f"memory-backend-memfd,id=ram,size={size},hugetlb=on,prealloc=on"]
            words += ["-machine", "memory-backend=ram"]
        if guest.options["drivers"] == "virtio":
            return [*words, "-device", f"virtio-blk-{qemu.bus},drive=own"]
        return [*words, "-device", "ich9-ahci,id=sata", "-device", "ide-hd,bus=sata.0,drive=own"]

    def _lan_card(self, guest: Guest) -> str:
        return f"virtio-net-{self._qemu.bus}" if guest.options["drivers"] == "virtio" else "e1000"

    @staticmethod
    def _uses_vhost(guest: Guest) -> bool:
        return bool(guest.address and guest.options["vhost"] and guest.options["drivers"] == "virtio")

    @property
    def _qemu(self) -> _Qemu:
        return _QEMU[self.board.facts.architecture]

    @cached_property
    def _version(self) -> str:
        return self.board.run(shell.call(self._qemu.program, "--version")).partition("\n")[0]

    @cached_property
    def _host(self) -> dict[str, str]:
        return shell.pairs(self.board.run(shell.library("platforms/kvm") + "kvm_facts"))

    @property
    def _has_32_bit_programs(self) -> bool:
        return self.board.facts.architecture == "aarch64" and self.board.facts.word_bits == 32

    @cached_property
    def _why_no_kvm(self) -> str:
        architecture = self.board.facts.architecture
        # An older kernel does not help a 32-bit system, because QEMU 5.2 dropped KVM for 32-bit Arm.
        if architecture.startswith("arm") or self._has_32_bit_programs:
            return (
                "Its system is 32-bit, and on Arm KVM needs a 64-bit kernel and a 64-bit QEMU. Install a "
                "64-bit system if the CPU can run one, or measure containers only."
            )
        if architecture not in _QEMU:
            return f"sbcvirt runs KVM on arm64 and x86, not on {architecture}. Measure containers only."
        if not self.board.facts.kvm:
            said = f" Its kernel said: {self._host['said']}." if self._host.get("said") else ""
            if architecture == "aarch64":
                cause = "It needs a kernel with CONFIG_KVM, and firmware that starts it in EL2"
            else:
                cause = "Turn VT-x or AMD-V on in the firmware, and load kvm_intel or kvm_amd"
            return f"There is no /dev/kvm. {cause}.{said}"
        return ""
