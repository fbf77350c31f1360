"""Neighbours on a real lab board."""

import os

import pytest

from sbcvirt import Benchmark, Neighbour, SbcvirtError, Study, System, compare
from tests.helpers import inventory_with, log, measure, probe, study_on
from tests.platforms import test_docker
from tests.platforms.test_container_options import BUSY
from tests.platforms.test_guests import setups

# Of the board's processes, which a native guest sees.
COUNTS = "echo value $(cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\\0' ' ' | grep -o '%s' | wc -l)"


@pytest.fixture(scope="module")
def shared_board(lab):
    with lab.extra("lab-neighbours", cpus=sorted(os.sched_getaffinity(0))[:2]) as board:
        yield board


board = test_docker.board  # each test must leave it as it was


@pytest.mark.alone
def test_a_neighbour_takes_time_only_on_the_same_core_and_gives_no_result(lab, board, tmp_path):
    same, limited = Neighbour("cpu", core="same"), Neighbour("cpu", core="same", cpus=0.1)
    other = Neighbour("cpu", core="other")
    study = study_on(lab, board.name, tmp_path)
    rows = measure(study, BUSY, [System("lxc", cpus=1)], vary={"neighbours": [None, same, limited, other]})
    share = compare(rows, "neighbours=none").set_index("neighbours").ratio
    assert share["cpu, same core"] < 0.7 < min(share[str(limited)], share[str(other)])
    assert len(rows) == 4 and not rows.health.str.contains("load").any()


def test_each_neighbour_has_its_own_platform_and_limits(lab, board, tmp_path):
    beside = [
        Neighbour("memory", "docker", core="other", memory_mib=64),
        Neighbour("disk", "lxc", core="same", cpus=0.5),
        Neighbour("idle", "podman", guests=2, instances=2),
    ]
    system = System("docker", cpus=1, neighbours=beside)
    assert list(measure(study_on(lab, board.name, tmp_path), probe("echo value 1"), [system]).value) == [1]
    (setup,) = setups(tmp_path)
    memory, disk, idle = (neighbour["guests"] for neighbour in setup["neighbours"])
    assert disk[0]["cpus"] == setup["guests"][0]["cpus"] != memory[0]["cpus"]
    assert (memory[0]["memory"], disk[0]["quota"], len(idle)) == (64 * 2**20, 0.5, 2)


def test_ones_own_load_runs_again_and_again(lab, board, tmp_path):
    ticks = Benchmark("ticks", "echo >>/tmp/ticks; sleep 0.1")
    counts = probe("wc -l </tmp/ticks | sed 's/^/value /'; rm /tmp/ticks")
    system = System("native", neighbours=Neighbour(ticks, instances=1))
    assert measure(study_on(lab, board.name, tmp_path), counts, [system]).value.item() > 1
    board.run("rm -f /tmp/ticks")


@pytest.mark.parametrize(
    ("load", "options", "reason"),
    [(Benchmark("quits", "echo no way >&2; exit 3"), {}, "status 3, so the run does not count. no way"),
     (Benchmark("greedy", "dd if=/dev/zero of=/dev/null bs=64M"), {"memory_mib": 16}, "lack of memory")],
)  # fmt: skip
def test_a_run_whose_neighbour_stopped_does_not_count(lab, board, tmp_path, load, options, reason):
    system = System("lxc", neighbours=Neighbour(load, instances=1, **options))
    rows = measure(study_on(lab, board.name, tmp_path), probe("sleep 1; echo value 1"), [system])
    assert rows.value.isna().all() and reason in rows.gap.item()


@pytest.mark.parametrize("peer", ["lab-peer", None])
@pytest.mark.parametrize("platform", ["lxc", "docker", "podman"])
def test_a_network_neighbour_beside_a_server(lab, board, tmp_path, platform, peer):
    study = study_on(
        lab, board.name, tmp_path / "out", inventory_with(lab, tmp_path, {board.name: {"peer": peer}})
    )
    system = System(platform, neighbours=Neighbour("network"))
    rows = measure(study, "iperf3", [system], settings={"seconds": 1}, needs_peer=False)
    assert rows.value.item() > 0, rows.gap.item()
    assert "iperf3" not in lab["lab-peer"].run("cat /proc/[0-9]*/comm", check=False)


def test_a_network_neighbour_beside_a_local_test_sends_to_the_peer(lab, board, tmp_path):
    sent = "cd /sys/class/net/eth0/statistics; a=$(cat tx_bytes); sleep 1; b=$(cat tx_bytes)"
    system = System("native", neighbours=Neighbour("network", "docker"))
    rows = measure(study_on(lab, board.name, tmp_path), probe(f"{sent}; echo value $((b - a))"), [system])
    assert rows.value.item() > 1e6


def test_neighbours_under_a_time_budget(lab, board, tmp_path):
    study = study_on(lab, board.name, tmp_path, minutes=0.15)
    looks = probe(COUNTS % "slee[p] 86400 ", seconds=lambda _: 0.1)
    rows = measure(study, looks, ["native"], vary={"neighbours": [None, Neighbour("idle", instances=1)]})
    seen = rows.groupby("neighbours").value
    assert seen.max()["none"] < seen.min()["idle (instances=1)"]


def test_no_other_core_is_a_skip_that_says_so(lab, board, tmp_path):
    system = System("native", cpus=2, neighbours=Neighbour("cpu", core="other"))
    assert "has 0 of them" in measure(study_on(lab, board.name, tmp_path), BUSY, [system]).gap.item()
    assert [run["status"] for run in log(tmp_path)] == ["skipped"]


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: System("lxc", neighbours=Neighbour("cpuu")), "load 'cpuu'"),
        (lambda: System("lxc", neighbours="cpu"), r'such as Neighbour\("cpu"\)'),
        (lambda: System("lxc", neighbours=Neighbour("cpu", "dokker")), "platform 'dokker'"),
        (lambda: System("lxc", neighbours=Neighbour("cpu", core=1)), "other, same"),
        (lambda: System("lxc", neighbours=Neighbour("cpu", core="same")), "Give the measured guest `cpus`"),
        (lambda: System("lxc", neighbours=Neighbour("cpu", layout="1c1p1i")), "option for a neighbour"),
        (lambda: System("lxc", neighbours=Neighbour("cpu", image="app")), "lxc option 'image'"),
        (lambda: System("lxc", neighbours=Neighbour("hpl")), "MPI job"),
        (lambda: System("ssh:vm", neighbours=Neighbour("cpu")), "another platform"),
    ],
)
def test_bad_roles_are_refused_without_a_board(declare, message):
    with pytest.raises(SbcvirtError, match=message):
        Study("overhead").experiment("one", "sysbench", systems=[declare()])


def test_two_loads_need_two_names():
    loads = [Neighbour(Benchmark("hog", command)) for command in ("yes", "sync")]
    with pytest.raises(SbcvirtError, match="named hog"):
        Study("overhead").experiment("one", "sysbench", systems=["native"], vary={"neighbours": loads})


def test_only_a_load_may_lack_metrics():
    with pytest.raises(SbcvirtError, match="hog has no metrics"):
        Study("overhead").experiment("one", Benchmark("hog", "true"), systems=["native"])
