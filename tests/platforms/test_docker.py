"""Real Docker and Podman, through the product. No daemon runs on a board unless a test starts one."""

import os
import re
import signal
from collections import Counter

import pytest

from sbcvirt import System
from tests.commands.calling import sbcvirt
from tests.helpers import (
    Controller,
    inventory_with,
    is_running,
    leftovers,
    log,
    measure,
    printed,
    probe,
    start_docker,
    study_on,
    wait_for,
    write_notebook,
)
from tests.platforms.test_guests import AWKWARD, GREEDY, setups
from tests.platforms.test_network import WHO_ANSWERS, make_lan_a_bridge

ENGINES = ["docker", "podman"]
# What an engine changes on a board, apart from what `leftovers` finds by its name.
STATE = """
iptables-save | grep -e '^-A' -e '^:.* - ' -e '^:.* DROP' | sed 's/ \\[.*//' | sort
cd /proc/sys/net/ipv4 && grep . ip_forward conf/*/forwarding conf/all/accept_redirects
grep -s . ../bridge/bridge-nf-call-ip*tables
ls /sys/class/net /run /etc/docker /opt /var/lib/docker /var/lib/containers 2>/dev/null |
    grep -vx -e lxc -e containerd -e containers -e mount -e motd.dynamic -e xtables.lock
cut -d ' ' -f 2 /proc/mounts
cat /proc/[0-9]*/comm 2>/dev/null | grep -e docker -e containerd -e conmon -e podman | sort
"""
# iperf3 talks TCP on its port, and sends the data there by UDP.
TCP_AND_UDP = WHO_ANSWERS | {"command": WHO_ANSWERS["command"].replace("-n 1K", "-u -l 100 -n 1K")}
HANGS = """
hangs = Benchmark('hangs', 'sleep 305', {'n': Metric('count', '(1)')}, needs=['sleep'],
                  server='exec iperf3 -s -p "$port"', server_needs=['iperf3'])
declared = [study.experiment('hangs', hangs, systems=[%r], repetitions=1)]
"""


def state(board):
    return Counter(board.run(STATE, check=False).splitlines())


def changes(board, before):
    now = state(board)
    return [*(f"+{line}" for line in now - before), *(f"-{line}" for line in before - now)]


@pytest.fixture(scope="module")
def shared_board(lab):
    """Its guest root stays small, and so is soon imported."""
    with lab.extra("lab-engines", cpus=sorted(os.sched_getaffinity(0))[:2]) as board:
        yield board


@pytest.fixture
def board(shared_board):
    """Each test must leave it as it was."""
    before = state(shared_board)
    yield shared_board
    assert leftovers(shared_board) == []
    assert changes(shared_board, before) == []


def hanging(lab, board, folder, engine):
    notebook = write_notebook(folder / "hangs.ipynb", HANGS % engine)
    where = ("--board", board.name, "--inventory", lab.inventory, "--out", folder / "killed")
    return Controller(folder / "said", "run", notebook, *where)


def test_nat_carries_tcp_and_udp_to_each_guest(lab, board, tmp_path):
    systems = [System(engine, instances=2) for engine in ENGINES]
    rows = measure(study_on(lab, board.name, tmp_path), probe(**TCP_AND_UDP), systems)
    assert list(rows.value) == [1] * 4
    assert [setup["wiring"] for setup in setups(tmp_path)] == ["nat"] * 2


def test_a_private_docker_leaves_the_bridges_filter_off(lab, tmp_path):
    switch = "/proc/sys/net/bridge/bridge-nf-call-iptables"
    with lab.extra("lab-unfiltered") as board:
        # With a docker0 of the user's, our daemon makes a bridge even for guests with no network.
        board.run(f"echo 0 >{switch}; ip link add docker0 type bridge")
        # As while a container of the user's own Podman 5 runs.
        board.run("nft 'table inet netavark { chain nv_2f259bab_10_88_0_0_nm16 { }; }'")
        study = study_on(lab, board.name, tmp_path)
        for name, benchmark in (("local", probe("echo value 1")), ("nat", probe(**WHO_ANSWERS))):
            assert list(measure(study, benchmark, ["docker"], name=name).value) == [1]
            assert board.run(f"cat {switch}") == "0\n"
        assert "chain nv_" in board.run("nft list table inet netavark")


def test_a_podman_that_is_late_to_tidy_up_ends_with_the_guests(lab, board, tmp_path):
    late = "sh -c 'sleep {}; :' podman --root {}/data/storage >/dev/null 2>&1 &"
    board.run(late.format(306, "/run/sbcvirt/self/podman") + late.format(307, "/home/theirs"))
    try:
        assert list(
            measure(study_on(lab, board.name, tmp_path), probe("echo value 1"), ["podman"]).value
        ) == [1]
        assert [is_running(board, f"sleep {seconds}") for seconds in (306, 307)] == [False, True]
    finally:
        board.run("pkill -f '^sleep 30[67]'", check=False)


def test_host_and_macvlan_networks(lab, board, tmp_path):
    rows = measure(
        study_on(lab, board.name, tmp_path),
        probe(**WHO_ANSWERS),
        ENGINES,
        vary={"network": ["host", "macvlan"]},
    )
    assert list(rows.value) == [1] * 4
    reached = {
        (run["platform"], run["factors"]["network"]): text.split('"')[3]
        for run, text in zip(log(tmp_path), printed(tmp_path), strict=True)
    }
    own = board.guest_addresses.split("-")[0]
    assert reached == {(e, n): ip for e in ENGINES for n, ip in (("host", board.ip), ("macvlan", own))}


def test_limits_bind_and_each_guest_proves_what_it_is(lab, board, tmp_path):
    systems = [System(engine, cpus=1, memory_mib=32, instances=2) for engine in ENGINES]
    rows = measure(study_on(lab, board.name, tmp_path), probe(f"ls /sys/class/net; {GREEDY}"), systems)
    assert list(rows.value) == [137] * 4
    assert {text.partition("value")[0] for text in printed(tmp_path)} == {"lo\n"}
    for run, setup in zip(log(tmp_path), setups(tmp_path), strict=True):
        first, second = setup["guests"]
        assert (first["container"], first["memory"], first["seccomp"]) == (run["platform"], 32 << 20, True)
        assert len(first["cpus"]) == 1 and first["cpus"] != second["cpus"]
        assert f" {setup['engine_version']}" in board.run(f"{run['platform']} --version")
        assert setup["storage_driver"].startswith("overlay")


@pytest.mark.slow
def test_limits_under_cgroup_v2(arm_board, tmp_path):
    controllers = arm_board.run("cat /sys/fs/cgroup/cgroup.subtree_control")
    system = System("docker", cpus=1, memory_mib=32)
    rows = measure(study_on(arm_board.lab, arm_board.name, tmp_path), probe(GREEDY), [system])
    assert list(rows.value) == [137]
    (guest,) = setups(tmp_path)[0]["guests"]
    assert (guest["cpus"], guest["memory"]) == ([0], 32 << 20)
    assert arm_board.run("cat /sys/fs/cgroup/cgroup.subtree_control") == controllers
    assert leftovers(arm_board) == []


def test_a_device_is_passed_in_and_a_containers_work_is_no_other_load(lab, board, tmp_path):
    busy = probe("timeout 0.7 sh -c 'while :; do :; done'; echo value $(head -c 5 /dev/theirs/a | wc -c)")
    board.run("mkdir /dev/theirs; mknod /dev/theirs/a c 1 5; mknod /dev/theirs/b c 1 3")
    try:
        systems = [System(name, device="/dev/theirs/a, /dev/theirs/b") for name in ("lxc", *ENGINES)]
        rows = measure(study_on(lab, board.name, tmp_path), busy, systems)
    finally:
        board.run("rm -r /dev/theirs")
    assert list(rows.value) == [5] * 3
    du = int(board.run("du -sk /var/lib/sbcvirt/image").split()[0]) << 10
    assert [run["guest_image"] for run in log(tmp_path)] == [pytest.approx(du, rel=0.2)] * 3
    for run in log(tmp_path, "raw"):
        before, after = (
            int(run["health"][when].rpartition("foreign_ticks=")[2]) for when in ("before", "after")
        )
        assert after - before < 20


def test_a_hung_benchmark_is_ended_and_its_guest_goes_on(lab, board, tmp_path):
    hung = probe(
        "[ -e /tmp/hung ] || { touch /tmp/hung; env -i /bin/sleep 306 & sleep 306; }\n"
        "echo value $(cat /proc/[0-9]*/cmdline | tr '\\000' ' ' | grep -o 'slee[p] 30[6] [/s]' | wc -l)"
    )
    measure(study_on(lab, board.name, tmp_path, profile="paper"), hung, ENGINES, 2, timeout=1.5)
    assert [run["status"] for run in log(tmp_path)] == ["timed out", "ok"] * 2
    assert printed(tmp_path)[1::2] == ["value 0\n"] * 2


def test_a_shared_root_and_paths_that_stay_text(lab, board, tmp_path):
    workdir = """/var/tmp/my "disk" $(touch injected), here"""
    board.run(f"mkdir '{workdir}'")
    inventory = inventory_with(lab, tmp_path, {board.name: {"workdir": workdir, "guest_root": "share"}})
    echo = probe(
        'printf "%s\\n" "$text"; touch here && ! touch /usr/x && echo value 1', settings={"text": AWKWARD}
    )
    measure(study_on(lab, board.name, tmp_path / "out", inventory), echo, ENGINES)
    assert printed(tmp_path / "out") == [f"{AWKWARD}\nvalue 1\n"] * 2
    assert board.run("find /tmp /var/tmp/ /root /run -name injected; rm -r /var/tmp/my*") == ""


@pytest.mark.parametrize(
    ("name", "user", "system", "reason"),
    [
        ("lab-busybox", "root", System("docker"), "Docker is not installed on lab-busybox"),
        ("lab-debian", "nosudo", System("podman"), "Podman needs root on lab-debian"),
        ("lab-debian", "root", System("lxc", device="/dev/video9"), "lab-debian has no device /dev/video9"),
        ("lab-debian", "root", System("docker", device="/etc"), "'/etc' is not a valid `device`"),
    ],
)
def test_what_a_board_lacks_is_a_gap(lab, tmp_path, name, user, system, reason):
    inventory = inventory_with(lab, tmp_path, {name: {"user": user}})
    rows = measure(study_on(lab, name, tmp_path / "out", inventory), probe("echo value 1"), [system])
    assert rows.gap[0].startswith(reason)


@pytest.mark.parametrize(("engine", "how"), [("docker", signal.SIGKILL), ("podman", signal.SIGINT)])
def test_a_run_that_is_cut_short_is_cleared_away(lab, board, tmp_path, engine, how):
    with hanging(lab, board, tmp_path, engine) as controller:
        wait_for(lambda: is_running(lab["lab-peer"], "sleep 305"))
        assert re.search(r"--dport 15201\b.* -j DNAT", board.run("iptables-save"))
        assert not is_running(board, ".*[d]ocker-proxy.*")
        controller.send(how)
        controller.process.wait(20)
    if how == signal.SIGKILL:
        assert leftovers(board)
        assert list(measure(study_on(lab, board.name, tmp_path / "next"), probe("echo value 1")).value) == [1]


def test_the_users_daemon_is_used_and_keeps_all_that_is_theirs(lab, tmp_path):
    listing = "docker ps -a --format {{.Names}}; docker network ls --format {{.Name}}"
    ours = "docker images --format {{.Tag}} localhost/sbcvirt-guest"
    with lab.extra("lab-docker") as board:
        start_docker(board)
        board.run(
            "tar -C /etc -cf - hosts | docker import - sbcvirt-guest; docker network create sbcvirt\n"
            "docker create --name sbcvirt-1 sbcvirt-guest true"
        )
        theirs, before = board.run(listing), state(board)
        study = study_on(lab, board.name, tmp_path / "out")
        assert list(measure(study, probe("echo value 1"), ["docker"], name="small").value) == [1]
        assert setups(tmp_path / "out")[0]["daemon"] == "user's"
        (small,) = board.run(ours).split()

        # Docker's firewall drops all that is forwarded, but for its own links.
        assert "-P FORWARD DROP" in board.run("iptables -S")
        assert list(measure(study, probe(**WHO_ANSWERS), ["lxc", *ENGINES]).value) == [1] * 3
        (grown,) = board.run(ours).split()
        assert grown != small
        assert (board.run(listing), changes(board, before)) == (theirs, [])

        with hanging(lab, board, tmp_path, "docker"):
            wait_for(lambda: is_running(lab["lab-peer"], "sleep 305"))
        assert sbcvirt("clean", board.name, "--inventory", lab.inventory).error == ""
        assert board.run("docker images --format {{.Repository}}") == "sbcvirt-guest\n"
        assert (board.run(listing), changes(board, before), leftovers(board)) == (theirs, [], [])

        # What crosses a bridge passes the same firewall.
        make_lan_a_bridge(board)
        assert board.run("cat /proc/sys/net/bridge/bridge-nf-call-iptables") == "1\n"
        assert list(measure(study, probe(**WHO_ANSWERS), ["lxc"], name="bridged").value) == [1]
        assert leftovers(board) == []
