"""Read what `facts.sh` and `limits.sh` print."""

import hashlib
import math
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sbcvirt.support import shell

MIB = 2**20
_NO_LIMIT = 2**60
# Each big cluster of an RK3588 has its own top clock, from 2256 to 2400 MHz, which depends on the chip.
_SAME_SPEED = 0.07
_FIRST_PID_NAMESPACE = "pid:[4026531836]"  # the same number in every kernel
_AS_32_BIT = {"aarch64": "armv7l", "x86_64": "i686", "mips64": "mips", "riscv64": "riscv32"}
_ARM_CORES = {
    "0xc07": "A7", "0xc09": "A9", "0xc0f": "A15", "0xd03": "A53", "0xd04": "A35", "0xd05": "A55",
    "0xd07": "A57", "0xd08": "A72", "0xd09": "A73", "0xd0a": "A75", "0xd0b": "A76", "0xd41": "A78",
    "0xc05": "A5", "0xc08": "A8", "0xc0e": "A17", "0xd46": "A510", "0xd80": "A520", "0xd81": "A720",
}  # fmt: skip


@dataclass(frozen=True)
class Limits:
    cpus: list[int]
    cpu_quota: float | None  # in cores
    memory: int | None
    headroom: int | None  # what is left under the tightest memory limit
    swap: int | None  # what may be used beyond that limit


@dataclass(frozen=True)
class Facts:
    """A board's hardware and software. A notebook's per-board settings are functions of these facts."""

    model: str
    architecture: str  # the kernel's
    word_bits: int | None  # the userland's
    page_kib: int | None
    cores: int
    kinds_of_core: dict[str, list[int]]  # fastest first
    top_mhz: int | None
    cpu_quota: float | None
    memory_mib: int
    last_cache_mib: float | None
    aes: bool
    identity: str
    os: str
    kernel: str
    cgroup_version: int | None
    controllers: list[str]
    kvm: bool
    xen: bool
    emulated: bool
    virtual: str | None  # "container" or "VM", if the board is itself one
    mitigations: dict[str, str]  # what the kernel reports for each vulnerability of this CPU
    # The other fields can change at any time, and are not stored.
    boot: str
    governors: list[str]
    programs: set[str]
    memory_available: int
    governor_of: dict[int, str]
    work: str
    work_free: int
    work_in_memory: bool
    spool: str

    @property
    def userland(self) -> str:
        """The architecture that the board's programs are built for, as `uname -m` would name it."""
        return (_AS_32_BIT if self.word_bits == 32 else {}).get(self.architecture, self.architecture)

    def stored(self) -> dict[str, Any]:
        names = list(self.__dataclass_fields__)
        return {name: getattr(self, name) for name in names[: names.index("boot")]}


def script(workdir: str | None) -> str:
    return shell.library("board/limits", "board/media", "board/facts") + shell.call("board_facts", workdir)


def cpu_list(text: str) -> list[int]:
    spans = [part.partition("-") for part in text.split(",") if part]
    return [cpu for first, _, last in spans for cpu in range(int(first), int(last or first) + 1)]


def limits(found: dict[str, str]) -> Limits:
    memory, headroom, quotas, swap, with_swap = [], [], [], [], []
    for key, value in found.items():
        kind, _, level = key.partition(".")
        is_set = value.isdigit() and int(value) < _NO_LIMIT
        if kind == "memory_limit" and is_set:
            memory.append(int(value))
            used = int(found.get(f"anonymous.{level}", 0)) + int(found.get(f"shared.{level}", 0))
            headroom.append(int(value) - used)
        elif kind == "swap_limit" and is_set:
            swap.append(int(value))
        elif kind == "memory_and_swap_limit" and is_set:
            with_swap.append(int(value))
        elif kind == "quota":
            quota, period, *_ = [*value.split(), found.get(f"period.{level}", "100000")]
            if quota.isdigit():
                quotas.append(int(quota) / int(period))
    return Limits(
        cpu_list(found["cpus"]),
        min(quotas, default=None),
        min(memory, default=None),
        min(headroom, default=None),
        min([*swap, *(both - min(memory, default=0) for both in with_swap)], default=None),
    )


def memory_available(found: dict[str, str]) -> int:
    available, headroom = int(found.get("MemAvailable") or found["MemFree"]) * 1024, limits(found).headroom
    return available if headroom is None else min(available, headroom)


def read(text: str, emulated: bool | None = None) -> Facts:
    found = shell.pairs(text)
    allowed = limits(found)
    # The mask may name CPUs that are offline or absent.
    listed = [cpu for cpu in allowed.cpus if f"online.{cpu}" in found]
    cpus = listed or allowed.cpus
    caches = [_kib(size) / 1024 for key, size in found.items() if key.startswith("cache.")]
    return Facts(
        model=found.get("model", "").strip() or found.get("machine") or "unknown",
        architecture=found["architecture"],
        word_bits=int(found["word_bits"]) if "word_bits" in found else None,
        page_kib=_page_kib(found),
        cores=len(cpus),
        kinds_of_core=_kinds_of_core(found, cpus),
        top_mhz=max(int(found.get(f"cpu_khz.{cpu}", 0)) for cpu in cpus) // 1000 or None,
        cpu_quota=allowed.cpu_quota,
        memory_mib=min(int(found["MemTotal"]) * 1024, allowed.memory or _NO_LIMIT) // MIB,
        last_cache_mib=max(caches, default=None),
        aes="aes" in found,
        identity=hashlib.sha256(found.get("serial", "").encode()).hexdigest()[:12],
        os=found.get("os_release") or found.get("os", "unknown"),
        kernel=found["kernel"],
        cgroup_version=int(found["cgroup_version"]) if "cgroup_version" in found else None,
        controllers=[name for name in ("cpuset", "memory") if name in found.get("controllers", "").split()],
        kvm="kvm" in found,
        xen=found.get("hypervisor") == "xen" and "dom0" in found,
        emulated=_under_emulation(found) if emulated is None else emulated,
        virtual=_virtual(found),
        mitigations={
            key.removeprefix("flaw."): state
            for key, state in found.items()
            if key.startswith("flaw.") and state != "Not affected"
        },
        boot=found.get("boot", ""),
        governors=found.get("governors", "").split(),
        programs={key.removeprefix("has.") for key, path in found.items() if key.startswith("has.") and path},
        memory_available=memory_available(found),
        governor_of={cpu: found[f"governor.{cpu}"] for cpu in cpus if f"governor.{cpu}" in found},
        work=found["work"],
        work_free=int(found.get("free_kib", 0)) * 1024,
        work_in_memory="in_memory" in found,
        spool=found["spool"],
    )


def _kib(size: str) -> float:
    return float(size.rstrip("KM")) * (1024 if size.endswith("M") else 1)


def _page_kib(found: dict[str, str]) -> int | None:
    try:
        size, pages = found["own_stat"].rpartition(") ")[2].split()[20], found["own_pages"].split()[0]
        # Rounded, since the shell may grow between the two readings.
        return 1 << round(math.log2(int(size) / int(pages) / 1024))
    except (LookupError, ValueError, ZeroDivisionError):
        return None


def _kinds_of_core(found: dict[str, str], cpus: list[int]) -> dict[str, list[int]]:
    def speed(cpu: int) -> tuple[int, int]:
        return int(found.get(f"cpu_capacity.{cpu}", 0)), int(found.get(f"cpu_khz.{cpu}", 0))

    def described(field: str, cpu: int) -> str:
        # Old Arm kernels describe one core for all.
        any_core = next((value for key, value in found.items() if key.startswith(f"{field}.")), "")
        return found.get(f"{field}.{cpu}", any_core)

    kinds: dict[tuple[str, int, str], list[int]] = {}
    for cpu in sorted(cpus, key=speed, reverse=True):
        maker, _, part = described("cpu_part", cpu).partition(":")
        if maker == "0x41" and part in _ARM_CORES:
            name = f"Cortex-{_ARM_CORES[part]}"
        else:
            name = f"{described('cpu_name', cpu) or found['architecture']} {part}".strip()
        capacity, khz = speed(cpu)
        own = (name, khz, f"{khz // 1000} MHz") if khz else (name, capacity, f"capacity {capacity}")
        alike = (k for k in kinds if k[0] == name and math.isclose(k[1], own[1], rel_tol=_SAME_SPEED))
        kinds.setdefault(next(alike, own), []).append(cpu)
    same_name = Counter(name for name, *_ in kinds)
    return {
        f"{name} ({top})" if same_name[name] > 1 else name: sorted(members)
        for (name, _, top), members in kinds.items()
    }


def _virtual(found: dict[str, str]) -> str | None:
    if found.get("pids", "") not in ("", _FIRST_PID_NAMESPACE):
        return "container"
    detected = found.get("detected", "") not in ("", "none")
    in_vm = detected or "hypervisor_flag" in found or found.get("hypervisor") == "xen"
    return "VM" if in_vm and "dom0" not in found else None


def stand_in(stored: Mapping[str, Any]) -> str | None:
    """The kind of stand-in that the stored facts describe, or None for a physical board.

    Release 0.1.0 did not record `virtual`. Physical boards report a model, so one with no model is suspect.
    """
    unnamed = "unidentified machine" if stored.get("model") == "unknown" else None
    return "emulator" if stored.get("emulated") else stored.get("virtual", unnamed)


def _under_emulation(found: dict[str, str]) -> bool:
    """Whether this is a QEMU machine that does not seem to use KVM."""
    qemu = re.search("QEMU|dummy-virt", " ".join(found.get(k, "") for k in ("model", "vendor", "cpu_name.0")))
    if found.get("detected", "") not in ("", "none"):
        return found["detected"] == "qemu"
    return bool(qemu) and "kvm-clock" not in found.get("clocks", "")
