"""The real facts.sh, run against files laid out as on real boards, and on the lab."""

import os
import re
import shutil
import struct
import subprocess
from dataclasses import replace

import pytest

from sbcvirt.board import facts
from sbcvirt.board.board import Board
from sbcvirt.board.facts import MIB
from sbcvirt.support.errors import SbcvirtError
from tests.board.ssh.logins import entry

CPU = "sys/devices/system/cpu/cpu"
CGROUP = "sys/fs/cgroup"
LINUX = {
    "proc/meminfo": "MemTotal:  3885056 kB\nMemFree:  100000 kB\nMemAvailable:  3000000 kB",
    "proc/self/status": "Name:\tsh\nCpus_allowed_list:\t0-7",
    "proc/self/cgroup": "0::/",
    "proc/self/mountinfo": "20 1 179:2 / / rw shared:1 - ext4 /dev/root rw",
}


def arm(*cores, features="fp asimd evtstrm crc32 cpuid"):
    """Each core is its part number, top speed in MHz and capacity."""
    files = {"proc/cpuinfo": ""}
    for n, (part, mhz, capacity) in enumerate(cores):
        files["proc/cpuinfo"] += (
            f"processor\t: {n}\nBogoMIPS\t: 108.00\nFeatures\t: {features}\nCPU implementer\t: 0x41\n"
            f"CPU architecture: 8\nCPU variant\t: 0x0\nCPU part\t: {part}\nCPU revision\t: 3\n\n"
        )
        files[f"{CPU}{n}/cpufreq/cpuinfo_max_freq"] = mhz * 1000
        files[f"{CPU}{n}/cpufreq/scaling_governor"] = "ondemand"
        files[f"{CPU}{n}/cpu_capacity"] = capacity
    return files


PI4 = arm(*[("0xd08", 1800, 1024)] * 4) | {
    "proc/device-tree/model": "Raspberry Pi 4 Model B Rev 1.4\0",
    "proc/device-tree/serial-number": "10000000abcdef01\0",
    "etc/os-release": 'PRETTY_NAME="Debian GNU/Linux 12 (bookworm)"\nNAME="Debian GNU/Linux"',
    f"{CPU}0/cache/index0/size": "32K",
    f"{CPU}0/cache/index2/size": "1024K",
    f"{CPU}0/cpufreq/scaling_available_governors": "ondemand performance ",
    f"{CGROUP}/cgroup.controllers": "cpuset cpu io pids",
}


@pytest.fixture
def read(tmp_path):
    def laid_out(files, *, detected=None, dmesg="", emulated=None):
        for name, content in (LINUX | files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            end = "" if "device-tree" in name else "\n"
            (tmp_path / name).write_text(f"{content}{end}", encoding="utf-8")
        programs = tmp_path / "bin"
        programs.mkdir(exist_ok=True)
        for program in ("uname", "tr", "sed", "awk", "grep", "id", "df"):
            (programs / program).unlink(missing_ok=True)
            (programs / program).symlink_to(shutil.which(program))
        for program, says in (("systemd-detect-virt", detected), ("dmesg", dmesg)):
            if says is not None:
                (programs / program).write_text(f"#!/bin/sh\necho '{says}'\n", encoding="utf-8")
                (programs / program).chmod(0o755)
        script = re.sub(
            r'(?<=[ <"=])/(proc/|sys/|etc/|tmp/sysinfo|dev/kvm|bin/sh)', r"./\1", facts.script("/")
        )
        text = subprocess.check_output(
            ["/bin/sh", "-uc", script], cwd=tmp_path, env={"PATH": str(programs)}, encoding="utf-8"
        )
        return facts.read(text, emulated)

    return laid_out


def test_pi_4(read):
    pi = read(PI4)
    assert (pi.model, pi.os) == ("Raspberry Pi 4 Model B Rev 1.4", "Debian GNU/Linux 12 (bookworm)")
    assert (pi.cores, pi.kinds_of_core, pi.last_cache_mib) == (4, {"Cortex-A72": [0, 1, 2, 3]}, 1)
    assert (pi.memory_mib, pi.memory_available, pi.cpu_quota) == (3794, 3000000 * 1024, None)
    assert (pi.cgroup_version, pi.controllers) == (2, ["cpuset"])
    assert (pi.governors, pi.governor_of[3]) == (["ondemand", "performance"], "ondemand")
    assert not (pi.aes or pi.kvm or pi.xen or pi.emulated or pi.work_in_memory)
    assert "abcdef01" not in str(pi.stored()) and "boot" not in pi.stored()
    assert read(PI4 | {"proc/device-tree/serial-number": "2\0"}).identity != pi.identity


def system(elf_class, size, pages):
    """The start of the shell's program, and the shell's size in bytes and in pages."""
    return {
        "bin/sh": f"\x7fELF{chr(elf_class)}\1\1\0\0\0\n\x7fELF\2 more",
        "proc/self/stat": f"7 (a) b) R 1 7 7 0 -1 4194304 90 0 0 0 0 0 0 0 20 0 1 0 350 {size} 200 0 1 1",
        "proc/self/statm": f"{pages} 200 180 28 0 90 0",
    }


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (system(1, 2048000, 500), (32, 4, "armv7l")),
        (system(2, 2621440, 160), (64, 16, "aarch64")),
        (system(2, 3932160, 63), (64, 64, "aarch64")),
        (system(0, 0, 0), (None, None, "aarch64")),
        ({}, (None, None, "aarch64")),
    ],
)
def test_word_and_page_size_under_a_64_bit_kernel(read, files, expected):
    pi = replace(read(PI4 | files), architecture="aarch64")
    assert (pi.stored()["word_bits"], pi.stored()["page_kib"], pi.userland) == expected


def test_big_little_lists_the_fastest_kind_first(read):
    board = read(arm(*[("0xd03", 1416, 381)] * 4, *[("0xd08", 1800, 1024)] * 2, features="fp aes sha2"))
    assert list(board.kinds_of_core.items()) == [("Cortex-A72", [4, 5]), ("Cortex-A53", [0, 1, 2, 3])]
    assert board.aes


def test_one_name_at_two_top_speeds_is_two_kinds(read):
    board = read(arm(*[("0xd03", 1000, 1024)] * 2, *[("0xd03", 1512, 1024)] * 2))
    assert list(board.kinds_of_core.items()) == [
        ("Cortex-A53 (1512 MHz)", [2, 3]),
        ("Cortex-A53 (1000 MHz)", [0, 1]),
    ]


@pytest.mark.parametrize(("slower", "faster"), [(2304, 2352), (2256, 2400), (0, 0)])
def test_an_rk3588s_big_clusters_are_one_kind(read, slower, faster):
    big = [("0xd0b", slower, 1002)] * 2 + [("0xd0b", faster, 1024)] * 2
    board = read(arm(*[("0xd05", 1800 if faster else 0, 414)] * 4, *big))
    assert list(board.kinds_of_core.items()) == [("Cortex-A76", [4, 5, 6, 7]), ("Cortex-A55", [0, 1, 2, 3])]


def test_small_steps_in_speed_do_not_add_up_to_one_kind(read):
    board = read(arm(*[("0xd03", mhz, 1024) for mhz in (1500, 1425, 1350)], ("0xd04", 1500, 600)))
    assert board.kinds_of_core == {
        "Cortex-A53 (1500 MHz)": [0, 1],
        "Cortex-A53 (1350 MHz)": [2],
        "Cortex-A35": [3],
    }


def test_old_arm_kernel_describes_one_core_for_all(read):
    cpuinfo = (
        "Processor\t: ARMv7 Processor rev 4 (v7l)\nprocessor\t: 0\nBogoMIPS\t: 1\n\nprocessor\t: 1\n"
        "BogoMIPS\t: 1\n\nCPU implementer\t: 0x41\nCPU part\t: 0xc07\n\nHardware\t: sun7i"
    )
    board = read({"proc/cpuinfo": cpuinfo})
    assert (board.model, board.kinds_of_core) == ("sun7i", {"Cortex-A7": [0, 1]})


def test_mips_router(read):
    router = read(
        {
            "proc/cpuinfo": "system type\t\t: Qualcomm Atheros QCA9558 ver 1 rev 0\n"
            "machine\t\t\t: TP-Link Archer C7 v2\nprocessor\t\t: 0\ncpu model\t\t: MIPS 74Kc V5.0",
            "proc/meminfo": "MemTotal:  124608 kB\nMemFree:  80000 kB",
            "proc/self/cgroup": "",
            "proc/self/mountinfo": "1 1 0:1 / / rw - rootfs rootfs rw",
            "etc/os-release": 'NAME="OpenWrt"',
        }
    )
    assert (router.model, router.os) == ("TP-Link Archer C7 v2", "OpenWrt")
    assert (router.cores, router.kinds_of_core) == (1, {"MIPS 74Kc V5.0": [0]})
    assert (router.memory_mib, router.memory_available) == (121, 80000 * 1024)
    assert (router.cgroup_version, router.last_cache_mib, router.work_in_memory) == (None, None, True)


def test_cgroup_v2_takes_the_tightest_limit_above_us(read):
    limits = {
        "proc/self/cgroup": "0::/a/b",
        "proc/self/status": "Cpus_allowed_list:\t0,2-3",
        f"{CGROUP}/a/memory.max": 256 * MIB,
        f"{CGROUP}/a/memory.stat": f"anon {50 * MIB}\nfile {100 * MIB}\nshmem {6 * MIB}",
        f"{CGROUP}/a/cpu.max": "max 100000",
        f"{CGROUP}/a/b/memory.max": "max",
        f"{CGROUP}/a/b/cpu.max": "15000 10000",
    }
    board = read(PI4 | limits)
    assert (board.memory_mib, board.memory_available, board.cpu_quota) == (256, 200 * MIB, 1.5)
    assert board.kinds_of_core == {"Cortex-A72": [0, 2, 3]}


def test_cgroup_v1(read):
    limits = {
        "proc/self/cgroup": "4:memory:/a\n3:cpu,cpuacct:/a\n1:name=systemd:/\n0::/",
        f"{CGROUP}/memory/cgroup.procs": 1,
        f"{CGROUP}/memory/memory.limit_in_bytes": 9223372036854771712,
        f"{CGROUP}/memory/a/memory.limit_in_bytes": 128 * MIB,
        f"{CGROUP}/memory/a/memory.stat": f"rss 1\nshmem 1\ntotal_rss {20 * MIB}\ntotal_shmem {8 * MIB}",
        f"{CGROUP}/cpu/cpu.cfs_quota_us": -1,
        f"{CGROUP}/cpu/a/cpu.cfs_quota_us": 5000,
        f"{CGROUP}/cpu/a/cpu.cfs_period_us": 10000,
    }
    board = read(arm(("0xd03", 1200, 1024)) | limits)
    assert (board.memory_mib, board.memory_available, board.cpu_quota) == (128, 100 * MIB, 0.5)
    assert (board.cgroup_version, board.controllers) == (1, ["memory"])


VIRT = {"proc/device-tree/model": "linux,dummy-virt\0"}
PC = {"sys/class/dmi/id/sys_vendor": "QEMU"}
KVM_CLOCK = {"sys/devices/system/clocksource/clocksource0/available_clocksource": "kvm-clock tsc"}


@pytest.mark.parametrize(
    ("files", "signs", "emulated"),
    [
        (VIRT, {}, True),
        (VIRT, {"detected": ""}, True),
        (VIRT, {"detected": "qemu", "dmesg": "smccc: KVM: hypervisor services detected (0x0)"}, False),
        (VIRT, {"emulated": False}, False),
        (PC, {}, True),
        (PC | KVM_CLOCK, {}, False),
        (PC, {"detected": "kvm"}, False),
        ({}, {"detected": "qemu"}, True),
        ({}, {"detected": "none"}, False),
    ],
)
def test_emulation(read, files, signs, emulated):
    assert read(arm(("0xd08", 1000, 1024)) | files, **signs).emulated is emulated


@pytest.mark.usefixtures("ssh_home")
def test_busybox_board(lab):
    with Board("pi", entry(lab, "lab-busybox")) as board:
        board.refresh()
        found = board.facts
    assert (found.cores, found.memory_mib, found.os, found.cgroup_version) == (1, 128, "OpenWrt-like", 1)
    assert (found.word_bits, found.page_kib * 1024) == (struct.calcsize("P") * 8, os.sysconf("SC_PAGE_SIZE"))
    assert found.work_in_memory and 0 < found.work_free <= 64 * MIB
    assert "lxc-start" in found.programs and "cc" not in found.programs


@pytest.mark.usefixtures("ssh_home")
def test_board_held_to_half_a_core(lab):
    cpu = max(os.sched_getaffinity(0))
    with (
        lab.extra("lab-half", cpus=[cpu], cpu_quota=0.5, memory_mib=256),
        Board("pi", entry(lab, "lab-half")) as board,
    ):
        found = board.facts
    assert (list(found.kinds_of_core.values()), found.cpu_quota, found.memory_mib) == ([[cpu]], 0.5, 256)
    assert (found.work, found.spool, found.work_in_memory) == ("/var/lib/sbcvirt", "/run/sbcvirt", False)


@pytest.mark.usefixtures("ssh_home")
def test_missing_workdir(lab):
    with (
        Board("pi", entry(lab, workdir="/no $(such) folder")) as board,
        pytest.raises(SbcvirtError, match=r"workdir /no \$\(such\) folder does not exist"),
    ):
        board.facts  # noqa: B018
