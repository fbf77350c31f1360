"""Which kernel a VM gets: the real scripts and modprobe, on folders laid out like kernel packages."""

import gzip
import shutil
import struct
import subprocess
from types import SimpleNamespace

import pytest

from sbcvirt.board.tools import MissingTool
from sbcvirt.platforms import machine
from sbcvirt.platforms.base import Guest
from sbcvirt.platforms.kvm import Kvm
from sbcvirt.platforms.virtualbox import VirtualBox
from sbcvirt.platforms.xen import Xen
from sbcvirt.support import shell
from sbcvirt.support.errors import Unavailable

pytestmark = pytest.mark.skipif(not shutil.which("depmod"), reason="needs kmod")

IMAGE = b"MZ".ljust(56, b"\0") + b"ARMd" + bytes(range(256))
DRIVERS = """ext4 overlay virtio_blk virtio_net virtio_pci virtio_mmio virtio_scsi pci-host-generic amba-pl011
    8250 ahci sd_mod e1000 xen-blkfront xen-netfront"""
OPTIONS = (
    "BLK_DEV_INITRD BINFMT_SCRIPT DEVTMPFS SERIAL_AMBA_PL011_CONSOLE SERIAL_8250_CONSOLE HVC_XEN XEN_PVH"
)


def sh(script):
    return subprocess.run(["sh", "-uc", script], capture_output=True, check=True).stdout


def zboot(packing, payload):
    """The size after the payload is no part of it."""
    header = struct.pack("<4s4sII8x32s8x", b"MZ", b"zimg", 128, len(payload), packing.encode())
    return header.ljust(128, b"\0") + payload + struct.pack("<I", len(IMAGE))


@pytest.fixture
def platform(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "require_root", lambda *_: None)
    root = SimpleNamespace(kind="build", folder="", check=lambda: None, build=lambda _: "")
    monkeypatch.setattr(machine, "GuestRoot", lambda _: root)

    def platform(kind=Kvm, architecture="aarch64", without="", image=IMAGE, before="", bits=64):
        (modules := tmp_path / "lib/modules/6.1.0").mkdir(parents=True)
        (boot := tmp_path / "boot").mkdir()
        (boot / "vmlinuz-6.1.0").write_bytes(image)
        for file, form, names in [
            (modules / "modules.builtin", "kernel/{}.ko\n", DRIVERS),
            (boot / "config-6.1.0", "CONFIG_{}=y\n", OPTIONS),
        ]:
            kept = [name for name in names.split() if name not in without.split()]
            file.write_text("".join(map(form.format, kept)), encoding="utf-8")
        sh(shell.call("depmod", "-b", tmp_path, "6.1.0"))
        return kind(
            SimpleNamespace(
                name="rock",
                is_peer=False,
                facts=SimpleNamespace(
                    architecture=architecture,
                    word_bits=bits,
                    kernel="6.1.0",
                    work=tmp_path,
                    kvm=True,
                    programs={"apt-get"},
                ),
                entry=SimpleNamespace(guest_kernel=str(tmp_path), command="`sbcvirt {} rock`".format),
                run=lambda script: sh(before + script).decode(),
            )
        )

    return platform


def guests(**options):
    return [Guest(1, options={"accelerator": "tcg", "drivers": "virtio"} | options)]


@pytest.mark.parametrize(
    ("kind", "architecture", "without", "named"),
    [
        (Kvm, "aarch64", "pci-host-generic", "pci_host_generic"),
        (
            Kvm,
            "aarch64",
            "virtio_pci SERIAL_AMBA_PL011_CONSOLE",
            "CONFIG_SERIAL_AMBA_PL011_CONSOLE, virtio_pci",
        ),
        (Kvm, "armv7l", "virtio_mmio pci-host-generic", "virtio_mmio"),
        (Kvm, "x86_64", "SERIAL_8250_CONSOLE amba-pl011", "CONFIG_SERIAL_8250_CONSOLE"),
        (Xen, "aarch64", "HVC_XEN XEN_PVH pci-host-generic", "CONFIG_HVC_XEN"),
        (Xen, "x86_64", "XEN_PVH", "CONFIG_XEN_PVH"),
        (VirtualBox, "x86_64", "8250 DEVTMPFS", "8250, CONFIG_DEVTMPFS"),
    ],
)
def test_what_a_kernel_lacks_is_named(platform, kind, architecture, without, named):
    with pytest.raises(machine.MissingKernel, match=rf"/boot/vmlinuz-6.1.0 is missing {named}\. "):
        machine.Machine.check(platform(kind, architecture, without), guests())


def test_only_emulated_devices_need_their_drivers(platform):
    kvm = platform(without="e1000")
    kvm.check(guests())
    with pytest.raises(Unavailable, match=r"is missing e1000\. Use drivers='virtio'"):
        kvm.check(guests(drivers="emulated"))


def test_the_initramfs_gets_every_driver_that_may_be_a_module(platform):
    words = platform().prepare([]).splitlines()[-1].split()
    assert {"pci_host_generic", "virtio_pci", "virtio_blk"} <= set(words)
    assert not any(word.startswith("CONFIG_") for word in words)


@pytest.mark.parametrize("form", ["plain", "gzip", "zboot gzip", "zboot zstd", "zboot zstd22", "wrapped"])
def test_an_arm64_kernel_is_unpacked(platform, tmp_path, form):
    if "zstd" in form:
        if not shutil.which("zstd"):
            pytest.skip("needs zstd")
        image = zboot(form.split()[1], subprocess.check_output(["zstd"], input=IMAGE))
    else:
        packed = zboot("gzip", gzip.compress(IMAGE))
        forms = {"plain": IMAGE, "gzip": gzip.compress(IMAGE), "wrapped": b"MZ zimg\n" * 64 + packed}
        image = forms.get(form, packed)
    kvm = platform(image=image)
    kvm.check(guests())
    sh(kvm._library() + shell.call("copy_kernel", tmp_path / "copy"))
    assert (tmp_path / "copy").read_bytes() == IMAGE


@pytest.mark.parametrize("image", [zboot("lz4", b"packed"), zboot("gzip", b"damaged"), b"U-Boot's own"])
def test_a_kernel_that_cannot_be_unpacked_is_refused(platform, image):
    with pytest.raises(machine.MissingKernel, match="is not an arm64 Image"):
        platform(image=image).check(guests())


@pytest.mark.parametrize(("program", "package"), [("zstd", "zstd"), ("modprobe", "kmod")])
def test_a_missing_program_is_not_blamed_on_the_kernel(platform, program, package):
    hidden = f'command() {{ [ "$2" != {program} ]; }}\n'
    with pytest.raises(MissingTool, match=f"apt-get install {package}"):
        platform(image=zboot("zstd", b"packed"), before=hidden).check(guests())


@pytest.mark.parametrize("architecture", ["armv6l", "armv7l", "armv8l", "aarch64"])
def test_a_32_bit_arm_system_has_no_kvm_even_with_the_device(platform, architecture):
    kvm = platform(architecture=architecture, bits=32)
    with pytest.raises(Unavailable, match=r"Its system is 32-bit.*Install a 64-bit system"):
        kvm.check(guests(accelerator="kvm"))
