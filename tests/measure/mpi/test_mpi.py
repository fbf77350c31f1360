"""Real Open MPI jobs in one guest, between guests and between two boards."""

import multiprocessing
import os
from pathlib import Path

import pytest

from sbcvirt import Benchmark, Metric, SbcvirtError, System, Tool
from sbcvirt.board import link
from sbcvirt.board.ssh import login
from sbcvirt.measure.mpi import trial
from tests.commands.calling import sbcvirt, study_needing
from tests.helpers import (
    inventory_with,
    is_running,
    leftovers,
    log,
    meanwhile,
    measure,
    printed,
    study_on,
    wait_for,
)

RANKS = Tool("ranks", source=Path(__file__).with_name("ranks.c"), build="mpicc -o ranks ranks.c")
TWO_NODES = {"layout": "1c1p1i", "nodes": 2}
KEYS = "cat /root/.ssh/* /home/*/.ssh/* /etc/passwd | cksum; ls -A /dev/shm /tmp"


def job(command="mpirun ranks", needs=(RANKS,), **options):
    metrics = {name: Metric("count", rf"^{name} (\d+)$") for name in ("sum", "neighbours")}
    return Benchmark("ranks", command, metrics, needs=needs, mpi=True, **options)


def script(command, **options):
    """A job whose ranks are shell commands, which do not spin while they wait."""
    return job(f"{command} && printf 'sum 0\\nneighbours 0\\n'", needs=(), **options)


@pytest.fixture(scope="module")
def boards(lab):
    size = {"cpus": sorted(os.sched_getaffinity(0))[:2], "memory_mib": 1024}
    with lab.extra("node-a", link_mbit=1000, **size) as a, lab.extra("node-b", link_mbit=100, **size) as b:
        yield a, b


@pytest.fixture
def run(lab, boards, tmp_path):
    """Measures on the cluster, and afterwards checks that both boards are as they were."""
    before = [board.run(KEYS) for board in boards]

    def measuring(benchmark, systems, a=None, b=None, profile="paper", **options):
        both = {"guest_root": "share", "overcommit": True}
        changes = {"node-a": both | {"cluster": ["node-b"]} | (a or {}), "node-b": both | (b or {})}
        inventory = inventory_with(lab, tmp_path, changes | options.pop("others", {}))
        study = study_on(lab, "node-a", tmp_path / "out", inventory, profile=profile)
        measuring.study = study
        return measure(study, benchmark, systems, timeout=240, **options)

    yield measuring
    assert [leftovers(board) for board in boards] == [[], []]
    assert [board.run(KEYS) for board in boards] == before


def results(folder):
    """For each run: its values or why it has none, and the guest of each rank."""
    runs, raws = log(folder / "out"), log(folder / "out", "raw")
    return [
        ([v[-1] for v in run["values"]] or run["reason"], [rank["guest"] for rank in raw.get("ranks", [])])
        for run, raw in zip(runs, raws, strict=True)
    ]


def setups(folder):
    facts = {fact["id"]: fact["facts"] for fact in log(folder / "out", "facts")}
    return [facts[run["setup"]] for run in log(folder / "out")]


A1, A2, B1, B2 = (f"guest {number} on node-{board}" for board in "ab" for number in (1, 2))


@pytest.mark.parametrize(
    "platform", ["native", "lxc", "docker", pytest.param("podman", marks=pytest.mark.slow)]
)
def test_a_job_runs_in_one_guest_in_two_and_on_two_boards(run, tmp_path, platform):
    systems = [System(platform, layout="1c2p2i"), System(platform, layout="2c1p2i")]
    rows = run(job(), [*systems, System(platform, layout="2c1p2i", nodes=2)], settings={"split_mib": 512})
    assert results(tmp_path) == [([3, 2], [A1, A1]), ([3, 1], [A1, A2]), ([10, 1], [A1, A2, B1, B2])]
    one, two, both = setups(tmp_path)
    sizes = [[(len(g["cpus"]), g["memory"] >> 20) for g in s["guests"]] for s in (one, two, *both["members"])]
    assert sizes == [[(2, 512)], [(1, 256)] * 2, [(1, 256)] * 2]
    assert two["guests"][0]["cpus"] != two["guests"][1]["cpus"]
    assert (two.get("link"), both["link"], both["link_mbit"]) == (None, "ethernet", 100)
    assert both["wiring"] == {"native": None, "lxc": "routed bridge"}.get(platform, "host")
    # The lab's two boards have the same two cores.
    assert (
        rows.dropna(subset="oversubscribed")[["nodes", "oversubscribed"]].to_numpy().tolist() == [[2, 2]] * 2
    )
    assert rows.host_cpu.notna().all()
    assert "PRIVATE KEY" not in "".join(f.read_text(encoding="utf-8") for f in tmp_path.glob("out/*.jsonl"))


def test_ranks_in_built_roots_share_one_file_and_independent_copies_do_not(run, tmp_path):
    systems = [System("lxc", layout="2c1p4i", cooperative=together) for together in (True, False)]
    benchmark = job("mpirun ranks file; echo $ranks $rank_mib", shared_folder=True)
    rows = run(benchmark, systems, a={"guest_root": "build"}, settings={"split_mib": 512})
    assert results(tmp_path) == [([10, 2], [A1, A1, A2, A2]), ([1, 1] * 4, [A1, A2, A1, A2])]
    assert [text.splitlines()[-1] for text in printed(tmp_path / "out")] == ["4 128"] + ["1 128"] * 4
    assert set(rows.oversubscribed) == {2}


def test_every_guest_is_prepared_and_the_users_words_reach_each_rank(run, boards, tmp_path):
    words = 'it\'s $HOME; `a` "b" : -np *'
    command = """mpirun sh -c 'echo "$(cat made) $1"' sh "$words" && echo $addresses"""
    benchmark = script(command, prepare="id -un >made", settings={"words": words})
    without_root = {"user": "nosudo"}
    run(benchmark, [System("native", nodes=2)], a=without_root, b=without_root)
    expected = [f"nosudo {words}"] * 2 + [f"{boards[0].ip} {boards[1].ip}"]
    assert printed(tmp_path / "out")[0].splitlines()[:3] == expected, results(tmp_path)


def test_guests_of_the_users_own_join_from_both_boards(lab, run, tmp_path):
    with lab.extra("vm-a") as ours, lab.extra("vm-b") as theirs:
        logins = {"vm-a": {"user": "tester"}, "vm-b": {}}
        systems = [System("ssh:vm-a", nodes=2)]
        run(script("mpirun hostname"), systems, {"guests": ["vm-a"]}, {"guests": ["vm-b"]}, others=logins)
        assert results(tmp_path) == [([0, 0], [A1, B1])]
        assert sorted(printed(tmp_path / "out")[0].split()[:2]) == ["vm-a", "vm-b"]
        assert [leftovers(guest) + guest.run("ls -A /dev/shm").split() for guest in (ours, theirs)] == [
            [],
            [],
        ]


def test_macvlan_guests_meet_on_one_board(run, tmp_path):
    run(script("mpirun true"), [System("lxc", layout="2c1p2i", network="macvlan")])
    assert results(tmp_path) == [([0, 0], [A1, A2])]


def test_a_rank_that_dies_fails_the_run_and_is_named(run, tmp_path):
    rows = run(job("mpirun ranks die"), [System("lxc", **TWO_NODES)])
    assert [record["status"] for record in log(tmp_path / "out")] == ["failed"]
    assert rows.gap.str.startswith(f"Rank 1, in {B1}, was killed").all(), rows.gap.tolist()


def test_ranks_that_fail_or_run_elsewhere_or_not_at_all_give_no_value(run, tmp_path):
    reasons = {
        "mpirun sh -c '[ $OMPI_COMM_WORLD_RANK = 0 ] || { echo no input >&2; exit 3; }' || :": (
            f"Rank 1, in {A1}, ended with status 3."
        ),
        f"taskset -pc {min(os.sched_getaffinity(0))} $$; mpirun true": (
            f"ran outside the cores or the limits of {A1}"
        ),
        "true": "Rank 0 never ran",
    }
    benchmark = script('eval "$how"', settings={"how": ""})
    run(benchmark, [System("native", layout="1c2p2i")], vary={"how": list(reasons)})
    found = [reason for reason, _ in results(tmp_path)]
    assert all(wanted in reason for wanted, reason in zip(reasons.values(), found, strict=True)), found


def test_a_guest_that_goes_down_fails_its_run_and_the_next_gets_new_guests(run, boards, tmp_path):
    def stop_guest():
        wait_for(lambda: is_running(boards[1], "sleep 601"))
        boards[0].run("touch /etc/stopped")
        boards[1].run("cd /run/sbcvirt/self/lxc; lxc-stop -P $PWD -n * -k")

    with meanwhile(stop_guest):
        run(
            script("{ [ -e /etc/stopped ] && t=0 || t=601; mpirun sleep $t; }"),
            [System("lxc", **TWO_NODES)],
            repetitions=2,
        )
    (reason, _), second = results(tmp_path)
    assert f"The {B1} went down during the run" in reason
    assert second == ([0, 0], [A1, B1])


def test_a_node_that_the_first_cannot_reach_fails_the_run(run, boards, tmp_path):
    rule = f"INPUT -s {boards[0].ip} -p tcp -j REJECT"
    boards[1].run(f"iptables -A {rule}")
    try:
        run(script("mpirun true"), [System("native", **TWO_NODES)])
    finally:
        boards[1].run(f"iptables -D {rule}")
    ((reason, _),) = results(tmp_path)
    assert f"The {B1} cannot be reached from the {A1}" in reason and "Connection refused" in reason


def test_a_node_that_is_off_fails_its_runs_only(run, tmp_path, unused_port):
    off = {"address": f"root@127.0.0.1:{unused_port}"}
    run(script("mpirun true"), ["native"], b=off, vary={"nodes": [1, 2, 3]})
    by_nodes = {record["factors"]["nodes"]: record for record in log(tmp_path / "out")}
    assert [by_nodes[count]["status"] for count in (1, 2, 3)] == ["ok", "failed", "skipped"]
    assert by_nodes[2]["reason"].startswith("The node node-b cannot be reached.")
    assert "needs 3 nodes, and the cluster of node-a has 2" in by_nodes[3]["reason"]
    with pytest.raises(SbcvirtError, match="node-b cannot be reached"):
        run.study.finish()


@pytest.mark.slow
def test_a_node_that_falls_silent_fails_the_run_and_is_cleaned_later(run, boards, tmp_path, monkeypatch):
    def pull_cable():
        wait_for(lambda: is_running(boards[1], "sleep 602"))
        monkeypatch.setattr(link, "SILENCE_SECONDS", 4)
        monkeypatch.setattr(login, "CONNECT_SECONDS", 4)
        boards[1].silence()

    monkeypatch.setattr(trial, "SILENCE_SECONDS", 12)
    systems = [System("lxc", **TWO_NODES), System("native")]
    try:
        with meanwhile(pull_cable):
            run(script("mpirun sleep $((602 * (ranks - 1)))"), systems, b={"reconnect_seconds": 0})
    finally:
        monkeypatch.undo()
        boards[1].restore()
    lost, alone = log(tmp_path / "out")
    assert (lost["status"], alone["status"]) == ("failed", "ok")
    assert lost["reason"].startswith("A node of the cluster was lost. node-b did not come back")
    assert leftovers(boards[0]) == [] != leftovers(boards[1])
    answer = sbcvirt("clean", "node-a", "--force", "--inventory", tmp_path / "boards.toml")
    assert "node-b is clean" in answer.said


def test_after_a_killed_controller_the_next_run_sweeps_every_node(run, boards):
    waiting = (script("mpirun sleep 603"), [System("native", **TWO_NODES)])
    controller = multiprocessing.get_context("fork").Process(target=run, args=waiting)
    controller.start()
    try:
        wait_for(lambda: is_running(boards[1], "sleep 603"))
    finally:
        controller.kill()
        controller.join()
    assert leftovers(boards[1]) != []
    assert run(script("mpirun true"), ["native"], name="other").value.tolist() == [0, 0]


def test_jobs_that_cannot_run_are_gaps_with_the_fix(run, boards):
    one_file = script("true", shared_folder=True)
    reasons = {
        "cannot reach each other through NAT": (script("true"), System("docker", network="nat", **TWO_NODES)),
        "several boards cannot share one file": (one_file, System("lxc", **TWO_NODES)),
        "several VMs cannot share one file": (one_file, System("xen", layout="2c1p2i")),
        "would both have the address": (script("true"), System("lxc", **TWO_NODES)),
    }
    same = {"guest_addresses": boards[0].guest_addresses}
    for number, (reason, (benchmark, system)) in enumerate(reasons.items()):
        rows = run(benchmark, [system], b=same, name=f"gap{number}")
        assert rows.gap.str.contains(reason).all(), rows.gap.tolist()


def test_doctor_names_each_node_and_what_it_lacks(lab, boards, tmp_path):
    inventory = inventory_with(lab, tmp_path, {"node-a": {"cluster": ["node-b", "lab-busybox"]}})
    study = study_needing(tmp_path, "sh", systems="[System('native', nodes=3)]", options="mpi=True")
    report = sbcvirt("doctor", "node-a", "--inventory", inventory, "--study", study).out
    assert f"2 cores, 1024 MiB, at {boards[1].ip}, over eth0" in report
    assert "mpirun is not installed on lab-busybox" in report


def test_a_rank_gets_one_thread(run, tmp_path):
    run(script("mpirun printenv OMP_NUM_THREADS"), [System("native", layout="1c2p2i")])
    assert printed(tmp_path / "out")[0].startswith("1\n1\nsum")
