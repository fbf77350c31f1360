"""Real KVM guests and a real Xen DomU, on the emulated arm64 board."""

import pytest

from sbcvirt import System
from tests.helpers import leftovers, log, measure, printed, probe, study_on

SMALL = {"cpus": 1, "memory_mib": 192}
LOOK_AROUND = """
cat /proc/sys/kernel/random/boot_id
ls -A /mark . 2>/dev/null
touch /mark left-behind
sysbench cpu --events="$events" run | awk '/total number/ { print "value", $NF }'
"""
LOOK = probe(LOOK_AROUND, settings={"events": 3}, needs=["sysbench"], version="sysbench --version")


def setups(out):
    facts = {fact["id"]: fact["facts"] for fact in log(out, "facts")}
    return [facts[run["setup"]] for run in log(out) if run["status"] == "ok"]


@pytest.mark.sees_load
def test_two_kvm_guests_at_once_are_clones_with_what_they_were_given(arm_board, tmp_path):
    study = study_on(arm_board.lab, "lab-arm", tmp_path, profile="paper", tainted="keep")
    rows = measure(study, LOOK, [System("kvm", guests=2, huge_pages=192, **SMALL)], repetitions=2)
    assert rows.value.tolist() == [3] * 4, rows.gap.tolist()
    assert set(rows.origin) == {"emulated"}
    assert rows.tool_version.str.startswith("sysbench").all()
    assert not rows.health.str.contains("other load").any()

    boots, seen = zip(*((text.split()[0], text) for text in printed(tmp_path)), strict=True)
    assert len({*boots, arm_board.boot_id()}) == 3
    # Each guest keeps its own changes to the root, and each run gets an empty folder.
    assert ["/mark" in text for text in seen] == [False, False, True, True]
    assert not any("left-behind" in text for text in seen)

    guests = setups(tmp_path)[0]["guests"]
    assert [(g["hypervisor"], g["cpus"], g["drivers"]) for g in guests] == [
        ("kvm", [0], "virtio_blk"),
        ("kvm", [1], "virtio_blk"),
    ]
    run = log(tmp_path)[0]
    assert run["guest_seconds"] > 1
    assert run["guest_image"] > 20e6
    assert leftovers(arm_board) == []
    assert arm_board.run("cat /proc/sys/vm/nr_hugepages") == "0\n"


@pytest.mark.parametrize(
    ("options", "drivers"),
    [
        ({}, "virtio_blk virtio_net"),
        pytest.param({"drivers": "emulated", "disk_cache": "none"}, "sd e1000", marks=pytest.mark.slow),
    ],
    ids=["virtio", "emulated"],
)
def test_a_kvm_guest_serves_the_peer_through_a_firewall_like_dockers(arm_board, tmp_path, options, drivers):
    arm_board.run("modprobe br_netfilter && iptables -P FORWARD DROP")
    try:
        study = study_on(arm_board.lab, "lab-arm", tmp_path)
        rows = measure(study, "netperf", [System("kvm", **SMALL, **options)], settings={"seconds": 1})
        assert (rows.value > 0).all(), rows.gap.tolist()
        assert arm_board.run("iptables -S FORWARD") == "-P FORWARD DROP\n"
    finally:
        arm_board.run("iptables -P FORWARD ACCEPT")
    (setup,) = setups(tmp_path)
    assert (setup["wiring"], setup["guests"][0]["drivers"]) == ("routed bridge", drivers)
    assert 30e6 < log(tmp_path)[0]["guest_memory"] < 300e6
    assert leftovers(arm_board) == []


def test_vms_that_cannot_run_are_gaps_with_the_next_step(arm_board, tmp_path):
    systems = {
        "Does not fit the board's memory": System("kvm", guests=4, memory_mib=512),
        "at least 128 MiB": System("kvm", memory_mib=64),
        "need 96 huge pages": System("kvm", huge_pages=10, **SMALL),
        "is not running Xen": System("xen"),
    }
    rows = measure(study_on(arm_board.lab, "lab-arm", tmp_path), LOOK, list(systems.values()))
    assert [rows.gap.str.contains(reason).sum() for reason in systems] == [1] * 4, rows.gap.tolist()


@pytest.mark.timeout(1800)  # Xen under emulation takes minutes
def test_the_host_and_dom0_are_two_boots_in_one_campaign(arm_board, tmp_path):
    def run():
        study = study_on(arm_board.lab, "lab-arm", tmp_path)
        sizes = {"seconds": 1, "cpus": 1, "memory_mib": 192}
        rows = measure(study, "netperf", ["native", "dom0", "xen"], settings=sizes, board_is="client")
        return rows[rows.metric == "transactions"].set_index("platform")

    assert run().value.notna().to_dict() == {"dom0": False, "native": True, "xen": False}
    arm_board.boot(xen=True)
    try:
        rows = run()
        assert (rows.value > 0).all(), rows.gap.tolist()
        assert rows.boot["native"] != rows.boot["dom0"] == rows.boot["xen"]
        (guest,) = setups(tmp_path)[
            [r["platform"] for r in log(tmp_path) if r["status"] == "ok"].index("xen")
        ]["guests"]
        assert (guest["hypervisor"], guest["drivers"]) == ("xen", "vbd vif")
        assert max(run.get("guest_memory", 0) for run in log(tmp_path)) > 192 * 2**20
        assert arm_board.run("xl list | wc -l; losetup -a") == "2\n"
        assert leftovers(arm_board) == []

        other = measure(
            study_on(arm_board.lab, "lab-arm", tmp_path / "other"), LOOK, ["native", "lxc", "kvm"]
        )
        assert other.gap.str.contains("is running Xen").all()
    finally:
        arm_board.boot(xen=False)
