"""What is built and checked for guests, where none need boot to show it."""

import lzma
import os
import shutil
import subprocess
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from sbcvirt.platforms.base import Guest
from sbcvirt.platforms.kvm import Kvm
from sbcvirt.platforms.machine import Machine
from sbcvirt.support import shell
from sbcvirt.support.errors import Unavailable

LIBRARY = shell.library("board/basics", "platforms/kernel", "platforms/machine")


def run(folder, script, **variables):
    script = shell.assign({"work": folder} | variables) + script
    return subprocess.run(["sh", "-uc", script], cwd=folder, capture_output=True, encoding="utf-8")


@pytest.mark.skipif(not shutil.which("busybox"), reason="needs busybox")
@pytest.mark.parametrize("harm", [None, "a module that does not unpack", "an archive that is not written"])
def test_only_a_whole_initramfs_is_kept_as_current(tmp_path, harm):
    module, machines = tmp_path / "virtio_blk.ko.xz", tmp_path / "machines"
    module.write_bytes(lzma.compress(b"driver")[: 20 if harm == "a module that does not unpack" else None])
    (machines / "initramfs" if harm == "an archive that is not written" else machines).mkdir(parents=True)
    script = """
        modprobe() { echo "insmod $module"; }
        rebuild kvm 1 build_initramfs "$machines/initramfs" virtio_blk
    """
    done = run(tmp_path, LIBRARY + script, module=module, kernel_folder="", kernel_release=1, guest_init="")
    assert (done.returncode == 0, (machines / "kvm.version").exists()) == (not harm, not harm), done.stderr
    assert harm or b"modules/virtio_blk" in (machines / "initramfs").read_bytes()


@pytest.mark.parametrize(
    ("version", "space"), [("root_version", "machine_space 0 kvm"), ("image_version", "image_space 0")]
)
def test_a_root_behind_a_link_is_weighed_and_its_changes_are_seen(tmp_path, version, space):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    script = LIBRARY + shell.library("platforms/engine") + f"{version}; {space}"
    variables = {"root": tmp_path / "link", "shared": False, "engine": "docker", "spools": tmp_path}
    before = run(tmp_path, script, **variables).stdout.splitlines()
    (tmp_path / "real/tool").write_bytes(os.urandom(2**20))
    after = run(tmp_path, script, **variables).stdout.splitlines()
    assert after[0] != before[0]
    assert int(after[1]) - int(before[1]) >= 2**20


def kvm_guest(**options):
    kvm = Kvm.__new__(Kvm)
    facts = SimpleNamespace(architecture="aarch64", kinds_of_core={"Cortex-A76": [0, 1], "Cortex-A55": [2]})
    kvm.board = SimpleNamespace(name="pi", facts=facts)
    return kvm, Guest(1, cpus=(0,), memory=2**28, options=kvm.with_defaults(options))


@pytest.mark.parametrize(("pin", "cores"), [(True, [0]), (False, [0, 1])])
def test_a_vms_record_names_the_cores_that_it_may_run_on(tmp_path, pin, cores):
    kvm, guest = kvm_guest(pin=pin)
    given = run(tmp_path, 'boot_kvm() { echo "$2"; }\n' + kvm.boot(guest)).stdout
    proof = {"boot": "guest's", "hypervisor": "kvm", "MemTotal": "240000"}
    record = kvm.confirm(guest, SimpleNamespace(cpus=[0]), proof, {"boot": "board's"})
    assert record["cpus"] == [int(cpu) for cpu in given.split(",")] == cores


@pytest.mark.parametrize(("pages", "counted"), [(128, [2**28]), (None, [])])
def test_a_guests_huge_pages_count_in_its_idle_memory(tmp_path, pages, counted):
    kvm, guest = kvm_guest(huge_pages=pages)
    assert run(tmp_path, "boot_kvm() { :; }\n" + kvm.boot(guest)).returncode == 0
    assert [int(file.read_bytes()) for file in tmp_path.glob("1.outside")] == counted


@pytest.mark.parametrize("line", ["Hugepagesize:       2048 kB", "Hugepagesize:      32768 kB", ""])
def test_huge_pages_of_another_size_are_a_gap(tmp_path, monkeypatch, line):
    monkeypatch.setattr(Machine, "check", lambda *_: None)
    (tmp_path / "meminfo").write_text(f"MemTotal: 1 kB\n{line}\n", encoding="utf-8")
    kvm, guest = kvm_guest(huge_pages=128, accelerator="tcg")
    quiet = "dmesg() { :; }; modprobe() { :; }\n"
    kvm.board.run = lambda script: run(tmp_path, quiet + script.replace("/proc/meminfo", "meminfo")).stdout
    with nullcontext() if "2048" in line else pytest.raises(Unavailable, match="no huge pages of 2 MiB"):
        kvm.check([guest])
