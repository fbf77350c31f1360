"""A guest has the cores and the memory that it was given, and no more."""

from types import SimpleNamespace
from unittest import mock

import pytest

from sbcvirt import System, platforms
from sbcvirt.board import facts
from sbcvirt.board.facts import MIB
from sbcvirt.measure.layout import Layout
from sbcvirt.platforms.base import Guest
from sbcvirt.platforms.image import GuestRoot
from sbcvirt.support import shell
from tests.helpers import inventory_with, leftovers, log, measure, probe, study_on
from tests.platforms.test_guests import GREEDY, setups

LIMITED = ["native", "lxc", "docker", "podman"]


def machine(cores, boot):
    return SimpleNamespace(kinds_of_core={"Cortex-A72": list(range(cores))}, cores=cores, boot=boot)


def crowding(name, cpus, instances, inside=None, own=None, **options):
    """On a board with 4 cores. `cpus` has those that were dealt to each guest."""
    with mock.patch.object(GuestRoot, "__init__", return_value=None):
        platform = platforms.make(name, SimpleNamespace(facts=machine(4, "board's")), inside)
    if own:
        vars(platform)["_first_look"] = SimpleNamespace(facts=own)
    guests = [Guest(n, dealt, options=platform.with_defaults(options)) for n, dealt in enumerate(cpus, 1)]
    node = SimpleNamespace(
        platform=platform,
        guests=guests,
        instances=instances,
        guest_of=lambda instance: guests[(instance - 1) % len(guests)],
    )
    return Layout.crowding(SimpleNamespace(nodes=[node]))


@pytest.mark.parametrize(("name", "inside"), [("kvm", None), ("lxc", "kvm")])
def test_unpinned_vms_spread_over_the_cores_but_not_beyond_their_vcpus(name, inside):
    overlapping = [(0, 1, 2), (0, 1, 3)]
    assert crowding(name, overlapping, 4, inside) == 1.33
    assert crowding(name, overlapping, 4, inside, pin=False) is None
    assert crowding(name, [(0, 1), (2, 3), (0, 1)], 6, inside, pin=False) == 1.5
    assert crowding(name, [(0,)], 2, inside, pin=False) == 2


def test_a_users_own_guest_is_as_crowded_as_its_own_cpus():
    assert crowding("ssh:vm", [()], 4, own=machine(2, "its own")) == 2
    assert crowding("ssh:vm", [(0, 1)], 2, own=machine(2, "its own")) is None
    assert crowding("ssh:vm", [()], 8, own=machine(8, "its own")) == 2
    assert crowding("ssh:container", [()], 3, own=machine(1, "board's")) == 3


@pytest.mark.parametrize(
    ("files", "swap"),
    [
        ({}, None),
        ({"swap_limit.1": "max"}, None),
        ({"swap_limit.1": "max", "swap_limit.2": "0"}, 0),
        ({"memory_and_swap_limit.1": "9223372036854771712"}, None),
        ({"memory_and_swap_limit.1": "64", "memory_and_swap_limit.2": "1024"}, 0),
        ({"memory_and_swap_limit.2": "1024"}, 960),
    ],
)
def test_the_swap_that_a_guest_may_use_under_either_cgroup_version(files, swap):
    assert facts.limits({"cpus": "0", "memory_limit.1": "64"} | files).swap == swap


def pretend(monkeypatch, replacements):
    """Change the scripts' words, since the lab's boards share a kernel whose swap must be left alone."""
    library = shell.library

    def changed(*names):
        script = library(*names)
        for old, new in replacements.items():
            script = script.replace(old, new)
        return script

    monkeypatch.setattr(shell, "library", changed)


WITH_SWAP = {"print_memory() {": "print_memory() { real_memory; echo SwapTotal=1024; }\nreal_memory() {"}
WITHOUT_SWAP = {"print_memory() {": "print_memory() { real_memory; echo SwapTotal=0; }\nreal_memory() {"}
NO_SWAP_ACCOUNTING = {"memory.memsw.": "memory.absent."}


def test_a_memory_limit_covers_swap(lab, tmp_path, monkeypatch):
    pretend(monkeypatch, WITH_SWAP)
    limit = probe(
        "cd /sys/fs/cgroup/memory; cd .$(sed -n 's/.*:memory://p' /proc/self/cgroup) 2>/dev/null\n"
        "echo value $(cat memory.memsw.limit_in_bytes)"
    )
    with lab.extra("lab-swap") as board:
        inventory = inventory_with(lab, tmp_path, {board.name: {"guest_root": "share"}})
        study = study_on(lab, board.name, tmp_path / "out", inventory)
        rows = measure(study, limit, LIMITED, settings={"memory_mib": 64})
        assert list(rows.value) == [64 * MIB] * 4, rows.gap.tolist()
        assert [setup["guests"][0]["swap"] for setup in setups(tmp_path / "out")] == [0] * 4
        assert leftovers(board) == []


def test_a_kernel_that_cannot_limit_swap_matters_only_where_there_is_swap(lab, tmp_path, monkeypatch):
    def run(out, swap):
        systems = ["native", System("native", memory_mib=24), System("lxc", memory_mib=24)]
        with monkeypatch.context() as patch:
            pretend(patch, NO_SWAP_ACCOUNTING | swap)
            return measure(study_on(lab, "lab-busybox", tmp_path / out), probe("echo value 1"), systems)

    assert list(run("without", WITHOUT_SWAP).value) == [1] * 3
    rows = run("with", WITH_SWAP)
    assert list(rows.value.dropna()) == [1]
    assert rows.gap.str.contains("lab-busybox has swap.*`sudo swapoff -a`").sum() == 2
    assert sorted(run["status"] for run in log(tmp_path / "with")) == ["ok", "skipped", "skipped"]
    assert leftovers(lab["lab-busybox"]) == []


@pytest.mark.slow
def test_a_guest_cannot_grow_into_zram(arm_board, tmp_path):
    arm_board.run(
        "set -e; modprobe zram; echo 256M >/sys/block/zram0/disksize\n"
        "busybox mkswap /dev/zram0; busybox swapon /dev/zram0"
    )
    try:
        study = study_on(arm_board.lab, arm_board.name, tmp_path)
        rows = measure(study, probe(GREEDY), LIMITED[:3], settings={"memory_mib": 32})
    finally:
        arm_board.run("busybox swapoff /dev/zram0; rmmod zram")
    assert list(rows.value) == [137] * 3, rows.gap.tolist()
    assert leftovers(arm_board) == []
