"""Whatever a benchmark starts ends with its run. The servers are the real nginx and redis."""

import pytest

from sbcvirt import System
from tests.helpers import (
    Controller,
    cli,
    inventory_with,
    is_running,
    leftovers,
    log,
    measure,
    probe,
    study_on,
    wait_for,
    write_notebook,
)
from tests.servers import FETCH, NGINX, REDIS, servers_on

SERVERS = {
    "exec": (NGINX.replace("\nnginx", "\nexec nginx") + " -g 'daemon off;'", FETCH),
    "foreground": (f"{NGINX} -g 'daemon off;'", FETCH),
    "daemon": (NGINX, FETCH),
    "redis": (REDIS, 'echo value $(redis-cli -h "$address" -p "$port" incrby n 7)'),
}
LXC = System("lxc", network="bridge")
DOCKER, PODMAN = (System(name, network="host") for name in ("docker", "podman"))


def serving(kind):
    server, client = SERVERS[kind]
    return probe(client, server=server, server_needs="redis-server" if kind == "redis" else "nginx")


@pytest.mark.parametrize(
    ("name", "kind", "systems", "board_is"),
    [
        ("lab-debian", "exec", ["native", DOCKER], "server"),
        ("lab-debian", "foreground", ["native"], "server"),
        ("lab-debian", "daemon", ["native", LXC, PODMAN], "server"),
        ("lab-debian", "redis", ["native", LXC], "server"),
        ("lab-busybox", "exec", ["native"], "server"),
        ("lab-busybox", "daemon", ["native", LXC], "server"),
        ("lab-busybox", "redis", ["native"], "server"),
        ("lab-debian", "daemon", ["native"], "client"),
    ],
)
def test_a_server_ends_with_each_run(lab, tmp_path, name, kind, systems, board_is):
    # The paper profile keeps the guest, so a server that stayed would have the second run's port.
    study = study_on(lab, name, tmp_path, profile="paper")
    rows = measure(study, serving(kind), systems, 2, timeout=30, board_is=board_is)
    assert [run["reason"] for run in log(tmp_path) if run["status"] != "ok"] == []
    assert list(rows.value) == [7] * 2 * len(systems)
    for host in (lab[name], lab["lab-peer"]):
        assert servers_on(host) == leftovers(host) == []


STRAY = "echo value $(cat /proc/[0-9]*/cmdline | tr '\\000' ' ' | grep -c 'slee[p] 31[1]'); "


@pytest.mark.parametrize(
    ("name", "systems"),
    [
        ("lab-debian", ["native", "lxc", "docker", "podman"]),
        ("lab-busybox", ["native", "lxc"]),
        ("lab-debian", ["ssh:lab-peer", "ssh:lab-busybox"]),
    ],
)
def test_a_process_without_our_environment_ends_with_its_run(lab, tmp_path, name, systems):
    stray = probe(STRAY + "(env -i /bin/sleep $((310 + 1)) &)")
    guests = {"guests": ["lab-peer", "lab-busybox"], "peer": None}
    inventory = inventory_with(lab, tmp_path, {"lab-debian": guests})
    rows = measure(
        study_on(lab, name, tmp_path / "out", inventory, profile="paper"), stray, systems, 2, timeout=20
    )
    assert [run["reason"] for run in log(tmp_path / "out") if run["status"] != "ok"] == []
    assert list(rows.value) == [0] * 2 * len(systems)
    assert not any(is_running(lab[host], "/bin/sleep 311") for host in (name, *guests["guests"]))


def test_the_cgroup_holds_a_process_that_drops_every_mark(lab, tmp_path):
    stray = probe("(ulimit -w unlimited; setsid env -i /bin/sleep 312 &); sleep 0.1; echo value 1")
    assert list(measure(study_on(lab, "lab-debian", tmp_path), stray).value) == [1]
    assert not is_running(lab["lab-debian"], "/bin/sleep 312")
    assert leftovers(lab["lab-debian"]) == []


@pytest.mark.parametrize(("name", "systems"), [("lab-debian", ["lxc", "podman"]), ("lab-busybox", ["lxc"])])
def test_kill_0_reaches_only_the_benchmark(lab, tmp_path, name, systems):
    tidy = "trap 'kill 0' EXIT; sleep 313 & "
    benchmark = probe(f'{tidy}sleep "0.$((instance * 2))"; echo value $instance', prepare=f"{tidy}true")
    systems = [System("native", instances=2), *systems]
    rows = measure(study_on(lab, name, tmp_path), benchmark, systems)
    assert [run["reason"] for run in log(tmp_path) if run["status"] != "ok"] == []
    assert sorted(rows.value) == [1] * len(systems) + [2]
    assert leftovers(lab[name]) == []


@pytest.mark.parametrize("name", [pytest.param("lab-debian", marks=pytest.mark.slow), "lab-busybox"])
def test_clean_ends_the_server_of_a_controller_that_was_killed(lab, tmp_path, name):
    declared = (
        f"slow = Benchmark('slow', 'sleep 314', {{'t': Metric('s', '(1)')}}, server={NGINX!r}, "
        "server_needs='nginx')\ndeclared = [study.experiment('slow', slow, systems=['native'])]"
    )
    inventory = inventory_with(lab, tmp_path, {})
    notebook = write_notebook(tmp_path / "slow.ipynb", declared)
    options = ("--inventory", inventory, "--out", tmp_path / "out", "--board", name)
    with Controller(tmp_path / "said", "run", notebook, *options):
        wait_for(lambda: is_running(lab["lab-peer"], "sleep 314"))
    assert len(servers_on(lab[name])) == 3
    assert cli("clean", name, "--inventory", inventory).returncode == 0
    assert servers_on(lab[name]) == leftovers(lab[name]) == leftovers(lab["lab-peer"]) == []
