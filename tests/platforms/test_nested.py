"""A real container inside a real KVM guest, on the emulated arm64 board."""

import pytest

from sbcvirt import System
from tests.helpers import leftovers, measure, probe, study_on
from tests.platforms.test_guests import setups


@pytest.mark.slow
def test_the_proof_shows_both_the_container_and_the_vm(arm_board, tmp_path):
    # LXC is the cheapest to boot. The folder must be empty again for the second run.
    fresh = probe("echo value $(ls | wc -l); touch left-behind")
    study = study_on(arm_board.lab, arm_board.name, tmp_path, profile="paper")
    rows = measure(study, fresh, [System("lxc", inside="kvm", cpus=1, memory_mib=192)], 2)
    assert list(rows.value) == [0, 0], list(rows.gap)
    (guest,) = setups(tmp_path)[0]["guests"]
    assert (guest["container"], guest["hypervisor"], guest["memory"]) == ("lxc", "kvm", 192 << 20)
    assert leftovers(arm_board) == []


def test_what_cannot_be_nested_is_a_gap(lab, tmp_path):
    systems = {
        "shares the VM's network": System("docker", inside="kvm", network="macvlan"),
        "cannot use the board's devices": System("podman", inside="kvm", device="/dev/zero"),
        "has no usable KVM": System("docker", inside="kvm", network="host"),
        "is not running Xen": System("lxc", inside="xen"),
    }
    rows = measure(study_on(lab, "lab-debian", tmp_path), probe("echo value 1"), list(systems.values()))
    assert [rows.gap.str.contains(reason).sum() for reason in systems] == [1] * 4, list(rows.gap)
