"""A disk test measures a disk: neither a folder in memory nor the board's cache."""

from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from sbcvirt import Study, System
from sbcvirt.benchmarks import find
from sbcvirt.inventory.inventory import Inventory
from sbcvirt.measure.placement import lay_out
from sbcvirt.measure.site import Site
from sbcvirt.platforms.base import Guest
from sbcvirt.platforms.virtualbox import VirtualBox
from sbcvirt.platforms.xen import Xen
from sbcvirt.support import shell
from sbcvirt.support.errors import Unavailable
from tests.helpers import inventory_with, leftovers, log, measure, probe, study_on

ONE_BLOCK = {"blocks": 1, "block_mib": 1}
LIBRARY = shell.library("board/limits", "board/media")
OVERLAY = (
    'mkdir -p "$1/lower" "$1/upper" "$1/work" "$2"\n'
    'mount -t overlay -o "lowerdir=$1/lower,upperdir=$1/upper,workdir=$1/work" overlay "$2"'
)


def in_memory(board, folders):
    script = "".join(f"is_in_memory {shell.word(folder)} && echo yes || echo no\n" for folder in folders)
    answers = board.run(f"set -u\n{LIBRARY}{script}").split()
    return {folder: answer == "yes" for folder, answer in zip(folders, answers, strict=True)}


def test_which_benchmarks_are_disk_tests():
    assert all(find(name).disk for name in ("dd", "iozone", "mpi_io", "ior", "fs_test"))
    assert not any(find(name).disk for name in ("httpd", "unixbench"))
    assert [find("iozone").bypasses_caches({"direct": direct}) for direct in (True, False)] == [True, False]
    assert not find("mpi_io").bypasses_caches({})


def test_a_disk_test_in_memory_is_skipped_and_runs_once_workdir_is_on_a_disk(lab, tmp_path):
    def run(workdir):
        inventory = inventory_with(lab, tmp_path, {"lab-debian": {"workdir": workdir}})
        study = study_on(lab, "lab-debian", tmp_path / "out", inventory)
        return measure(study, "dd", settings=ONE_BLOCK)

    (reason,) = run("/dev/shm").gap
    assert "on lab-debian is in memory, so a disk test would measure memory. Set `workdir`" in reason
    assert [record["status"] for record in log(tmp_path / "out")] == ["skipped"]
    assert run("/var/tmp").value.item() > 0
    assert leftovers(lab["lab-debian"]) == []


def test_a_small_boards_memory_holds_other_work_but_no_disk_test(lab, tmp_path):
    study = study_on(lab, "lab-busybox", tmp_path)
    rows = measure(study, probe("echo value 1", disk=True), ["native", "lxc"], name="disk")
    assert rows.gap.str.contains("would measure memory").tolist() == [True, True]
    assert list(measure(study, probe("echo value 1", writes=lambda _: 1e6), name="build").value) == [1]


@pytest.mark.parametrize("root", ["debian", "busybox"])
def test_memory_is_found_under_an_overlay_even_if_that_hides_its_upper_folder(lab, root):
    with lab.extra("lab-overlays", root=root) as board:
        board.run(
            f"set -e; overlay() {{ {OVERLAY}; }}\n"
            "mkdir -p /m/ramfs '/m/a b' /m/hidden; mount -t ramfs ramfs /m/ramfs\n"
            "mount -t tmpfs -o size=200% tmpfs '/m/a b'; overlay '/m/a b' /m/over\n"
            "mount -t tmpfs tmpfs /m/hidden; overlay /m/hidden /m/over-hidden; umount -l /m/hidden"
        )
        wanted = dict.fromkeys(["/m/ramfs", "/m/a b", "/m/over", "/m/over-hidden"], True) | {"/": False}
        if root == "debian":
            board.run(f"set -e -- /var/tmp /m/over-disk\n{OVERLAY}")
            wanted |= {"/var/tmp": False, "/m/over-disk": False}
        assert in_memory(board, list(wanted)) == wanted


@pytest.mark.parametrize("kind", [Xen, VirtualBox])
@pytest.mark.parametrize(
    ("tests_disk", "said", "skipped"),
    [(True, {"direct_io.2": "1"}, False), (True, {"direct_io.1": "1"}, True), (False, {}, False)],
)
def test_each_vm_of_a_disk_test_needs_direct_io(kind, tests_disk, said, skipped):
    platform = kind.__new__(kind)
    platform.board = SimpleNamespace(name="pi")
    guest, proof = Guest(2, (0,), 2**28, tests_disk=tests_disk), {"boot": "guest's", "MemTotal": "240000"}
    with pytest.raises(Unavailable, match="would measure the board's cache") if skipped else nullcontext():
        assert platform.confirm(guest, SimpleNamespace(cpus=[0]), proof, {"boot": "board's"} | said)


@pytest.mark.slow
def test_zram_and_a_loop_device_in_memory_are_no_disks(arm_board, tmp_path):
    arm_board.run(
        f"set -e; overlay() {{ {OVERLAY}; }}; modprobe -a zram loop overlay; mkdir -p /m/zram /m/loop\n"
        "echo 32M >/sys/block/zram0/disksize; truncate -s 16M /dev/shm/disk\n"
        "mke2fs -qt ext4 /dev/zram0; mount -t ext4 /dev/zram0 /m/zram; overlay /m/zram /m/over\n"
        "mke2fs -qt ext4 /dev/shm/disk; mount -t ext4 -o loop /dev/shm/disk /m/loop"
    )
    try:
        wanted = {"/m/zram": True, "/m/over": True, "/m/loop": True, "/var/lib": False}
        assert in_memory(arm_board, list(wanted)) == wanted
        storage = {"fast": {"path": "/m/zram"}}
        inventory = inventory_with(arm_board.lab, tmp_path, {arm_board.name: {"storage": storage}})
        study = study_on(arm_board.lab, arm_board.name, tmp_path / "out", inventory)
        (reason,) = measure(study, "dd", settings=ONE_BLOCK | {"medium": "fast"}).gap
        assert "is on zram0, which is in memory" in reason
    finally:
        arm_board.run("umount /m/over /m/zram /m/loop; rm -r /m /dev/shm/disk; rmmod zram")


@pytest.mark.slow
@pytest.mark.timeout(1800)  # Xen under emulation takes minutes
def test_a_xen_guests_disk_bypasses_dom0s_cache_or_the_test_is_skipped(arm_board, tmp_path):
    def run(out):
        study = study_on(arm_board.lab, arm_board.name, tmp_path / out)
        return measure(study, "dd", [System("xen", cpus=1, memory_mib=192)], settings=ONE_BLOCK)

    refusing = '#!/bin/sh\n[ "$1" != --direct-io=on ] && exec /sbin/losetup.real "$@"\n'
    arm_board.boot(xen=True)
    try:
        rows = run("direct")
        assert rows.value.item() > 0, rows.gap.tolist()
        assert "direct I/O" in [fact["facts"].get("mount") for fact in log(tmp_path / "direct", "facts")]
        arm_board.run(
            "mv /sbin/losetup /sbin/losetup.real\n"
            f"printf %s {shell.word(refusing)} >/sbin/losetup; chmod +x /sbin/losetup"
        )
        assert "would measure the board's cache" in run("cached").gap.item()
        assert arm_board.run("losetup -a") == "" and leftovers(arm_board) == []
    finally:
        arm_board.run("mv /sbin/losetup.real /sbin/losetup", check=False)
        arm_board.boot(xen=False)


@pytest.mark.slow
def test_kvm_bypasses_the_boards_cache_for_dd_unless_it_is_told_otherwise(arm_board):
    def disk_cache(name, **options):
        systems = [System("kvm", cpus=1, memory_mib=256, **options)]
        experiment = Study("s").experiment("e", name, systems=systems, settings=sizes[name])
        return lay_out(site, *experiment.configurations()).guests[0].options["disk_cache"]

    sizes = {"dd": ONE_BLOCK, "sysbench": {}}
    with Site(Inventory(arm_board.lab.inventory), "lab-arm") as site:
        assert disk_cache("dd") == "none"
        assert disk_cache("dd", disk_cache="writeback") == disk_cache("sysbench") == "writeback"
