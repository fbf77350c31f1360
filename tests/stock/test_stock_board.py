"""The README's commands on Debian 13 as a board's image has it, run as its sudo user.

The tests share one board, and run in this order. Emulation makes each take minutes.
"""

import contextlib
import hashlib
import io
import json
import re
import tarfile
from collections import Counter
from pathlib import Path

import pytest

from sbcvirt import Neighbour, System, load
from tests.helpers import (
    cli,
    inventory_with,
    is_running,
    log,
    meanwhile,
    measure,
    probe,
    study_on,
    wait_for,
)
from tests.platforms.test_guests import GREEDY, setups
from tests.platforms.test_network import WHO_ANSWERS

pytestmark = pytest.mark.timeout(3600)

PLATFORMS = ["native", "lxc", "docker", "podman"]
STATE = Path(__file__).with_name("state.sh").read_text(encoding="utf-8")
# What may differ after a run. docs/reference/measuring.md lists the same for users.
MAY_STAY = (
    r"module: .*",
    r"sysctl: net\.(netfilter\.|nf_conntrack_max).*",  # they come with their modules
    r"apparmor: (docker-default|containers-default-).*",
    r"file: /var/lib/docker/.*",  # sbcvirt's image, in the user's Docker
    r"file: /run/docker/netns/.*",  # which removes an ended container's file a minute later
    r"file: /(run|var/lib)/NetworkManager/.*",  # its own notes on the links that it saw
    r".*(systemd-hostnamed|NetworkManager-dispatcher)\.service.*",  # they start and end by themselves
)
THEIR_DOCKER = """
set -e
systemctl start docker
cd /
tar -chf - usr/bin/sleep $(ldd /usr/bin/sleep | grep -o '/[^ ]*' | cut -c 2-) | docker import - theirs
docker run --detach --name theirs theirs /usr/bin/sleep infinity
nft 'table inet theirs { chain input { type filter hook input priority 0; tcp dport 23 drop; }; }'
"""


def state(board):
    lines = board.run(STATE, timeout=600).splitlines()
    return Counter(line for line in lines if not re.fullmatch("|".join(MAY_STAY), line))


def changes(board, before, about=""):
    now = state(board)
    found = [*(f"+{line}" for line in now - before), *(f"-{line}" for line in before - now)]
    return [line for line in found if re.match(about, line[1:])]


@contextlib.contextmanager
def left_as_it_was(board):
    before = state(board)
    yield
    assert changes(board, before) == []


def run_overhead(board, out, *options):
    where = ("--board", board.name, "--inventory", board.inventory, "--out", out)
    done = cli("run", "overhead", *where, "--profile", "smoke", *options)
    assert done.returncode == 0, done.stderr
    assert [run["reason"] for run in log(out) if run["status"] not in ("ok", "skipped")] == []
    return done.stderr


def measured(out):
    rows = load(out)
    assert set(rows.origin) == {"emulated"}
    return {name: set(own.platform) for name, own in rows.groupby("experiment")}


@pytest.fixture(scope="module")
def set_up(stock_board):
    """What `sbcvirt setup` said, and the board's state before it."""
    ours = "lxc-start docker podman sysbench iperf3 iptables"
    assert stock_board.run(f"for name in {ours}; do command -v $name; done", check=False) == ""
    assert stock_board.run("find /var/lib/apt/lists -name '*Packages*'") == ""
    stock_board.run("systemctl is-system-running --wait", timeout=600, check=False)
    stock_board.run("loginctl enable-linger root")  # otherwise each login of the test starts its own systemd
    stock_board.run("systemctl stop '*.timer'")  # the system's scheduled jobs would show in a snapshot
    before = state(stock_board)
    where = (stock_board.name, "--inventory", stock_board.inventory)
    done = cli("setup", *where, "--study", "overhead", "--yes")
    assert done.returncode == 0, done.stderr
    return done.stderr, before


@pytest.fixture
def board(stock_board, set_up):
    return stock_board


def test_it_has_what_real_boards_have(board):
    facts = board.run(
        "cut -d . -f 1 /etc/debian_version; cat /proc/1/comm; stat -f -c %T /sys/fs/cgroup\n"
        "cat /sys/module/apparmor/parameters/enabled; systemctl is-active NetworkManager"
    )
    assert facts.split() == ["13", "systemd", "cgroup2fs", "Y", "active"]
    assert board.address.startswith("pi@")


def test_setup_tries_each_container_and_leaves_nothing_running(board, set_up):
    said, before = set_up
    assert re.findall(r"Starting one (\w+) guest", said) == PLATFORMS[1:]
    assert "sbcvirt setup" not in said
    assert changes(board, before, "process|enabled|link|route|connection|firewall|sysctl|cgroup") == []


@pytest.mark.slow
def test_limits_bind_and_a_kill_for_lack_of_memory_spares_the_job(board, tmp_path):
    systems = [System(name, cpus=1, memory_mib=32) for name in PLATFORMS]
    with left_as_it_was(board):
        rows = measure(study_on(board.lab, board.name, tmp_path), probe(GREEDY), systems)
    assert list(rows.value) == [137] * 4
    assert [(s["guests"][0]["cpus"], s["guests"][0]["memory"]) for s in setups(tmp_path)] == [
        ([0], 32 << 20)
    ] * 4


@pytest.mark.slow
def test_options_a_part_of_a_core_a_neighbour_and_usage_under_cgroup_v2_and_apparmor(board, tmp_path):
    loose = {"seccomp": False, "apparmor": False, "capabilities": "sys_nice,-chown", "ulimits": "nofile=999"}
    systems = [System("native", cpus=0.5, neighbours=Neighbour("cpu", "lxc", core="other", cpus=0.1))]
    systems += [System(name, cpus=0.5, **loose) for name in PLATFORMS[1:]]
    busy = probe("timeout 10 sh -c 'while :; do :; done'; echo value 1")
    with left_as_it_was(board):
        rows = measure(study_on(board.lab, board.name, tmp_path), busy, systems, beside=["usage"])
    assert rows.gap.isna().all(), set(rows.gap)
    assert rows.query("metric == 'cpu'").value.between(20, 60).all()
    guests = [setup["guests"][0] for setup in setups(tmp_path)]
    assert [(g["quota"], g["seccomp"], g.get("apparmor", False)) for g in guests] == [(0.5, False, False)] * 4


@pytest.mark.slow
def test_an_archive_with_no_shell_runs_confined_in_both_engines(board, tmp_path):
    archive = one_file_image(tmp_path / "image.tar", "srv/greeting", b"value 7\n")
    systems = [System(engine, image=archive) for engine in ("docker", "podman")]
    with left_as_it_was(board):
        rows = measure(study_on(board.lab, board.name, tmp_path / "out"), probe("cat greeting"), systems)
    assert list(rows.value) == [7, 7], set(rows.gap)
    assert all(setup["guests"][0]["apparmor"] for setup in setups(tmp_path / "out"))


def one_file_image(target, name, content):
    def packed(files):
        with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w") as archive:
            for path, data in files.items():
                (entry := tarfile.TarInfo(path)).size = len(data)
                archive.addfile(entry, io.BytesIO(data))
        return stream.getvalue()

    layer = packed({name: content})
    config = {"architecture": "amd64", "os": "linux", "config": {"WorkingDir": "/srv", "User": "1000"}}
    config["rootfs"] = {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]}
    texts = {"config": config, "manifest.json": [{"Config": "config", "Layers": ["layer"]}]}
    target.write_bytes(packed({"layer": layer} | {n: json.dumps(text).encode() for n, text in texts.items()}))
    return target


@pytest.mark.slow
def test_the_whole_study_with_a_private_docker(board, tmp_path):
    with left_as_it_was(board):
        run_overhead(board, tmp_path, "--repetitions", "1")
    tests = "cpu memory syscalls processes switches disk sync files network network_cpu round_trips"
    in_guests = {name: set(PLATFORMS[1:]) for name in ("startup", "daemons")}
    assert measured(tmp_path) == {name: set(PLATFORMS) for name in tests.split()} | in_guests


@pytest.mark.slow
def test_a_limit_holds_when_systemd_reloads(board, tmp_path):
    """The paper profile has both runs in one cgroup."""
    reloads = probe("echo value $(nproc); systemctl daemon-reload")
    study = study_on(board.lab, board.name, tmp_path, profile="paper")
    with left_as_it_was(board):
        assert list(measure(study, reloads, [System("native", cpus=1)], 2).value) == [1, 1]


@pytest.fixture
def killing_logind(board):
    settings = "/run/systemd/logind.conf.d"
    board.run(f"mkdir {settings}; printf '[Login]\\nKillUserProcesses=yes\\n' >{settings}/kill.conf")
    board.run("systemctl reload systemd-logind")
    yield
    board.run(f"rm -r {settings}; systemctl reload systemd-logind")


def measure_through_a_cut(board, folder, **entry):
    """The command runs until the login that started it has ended."""

    def cut():
        try:
            board.run("until [ -f /tmp/waiting ]; do sleep 1; done", timeout=600)
            logins = board.run("ls -d /sys/fs/cgroup/user.slice/user-1000.slice/session-*").split()
            board.cut()
            for login in logins:
                board.run(f"while [ -d {login} ]; do sleep 1; done", timeout=300)
        finally:
            board.run("touch /tmp/go")

    inventory = inventory_with(board.lab, folder, {board.name: entry})
    waits = probe("touch /tmp/waiting; until [ -f /tmp/go ]; do sleep 1; done; echo value 1")
    with meanwhile(cut):
        rows = measure(study_on(board.lab, board.name, folder / "out", inventory), waits)
    board.run("rm /tmp/go /tmp/waiting")
    return rows


def test_a_job_outlives_a_login_whose_processes_are_killed(board, killing_logind, tmp_path):
    assert list(measure_through_a_cut(board, tmp_path).value) == [1]
    assert len(log(tmp_path / "out")) == 1


@pytest.mark.slow
def test_without_root_such_a_job_dies_and_the_cause_is_given(board, killing_logind, tmp_path):
    assert "set KillUserProcesses=no" in measure_through_a_cut(board, tmp_path, sudo=False).gap[0]


VETH_RULE = "/run/udev/rules.d/85-nm-unmanaged.rules"
# Each would give a new link an address from 169.254.0.0/16. Then how to stop it.
MANAGERS = {
    "NetworkManager": (
        f"mkdir -p /run/udev/rules.d; ln -s /dev/null {VETH_RULE}; udevadm control -R; nmcli con add save no "
        "type ethernet con-name any ipv4.method link-local connection.multi-connect multiple",
        f"nmcli con delete any; rm {VETH_RULE}; udevadm control -R",
    ),
    "dhcpcd": (
        "dpkg -i /srv/repository/dhcpcd-base_*.deb; systemd-run -u dhcp dhcpcd -B -f /dev/null -Z eth0",
        "systemctl stop dhcp; dpkg --purge dhcpcd-base",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("manager", MANAGERS)
def test_a_network_manager_leaves_our_links_alone(board, tmp_path, manager):
    start, stop = MANAGERS[manager]
    taken = []

    def look():
        for _ in range(2):
            wait_for(lambda: is_running(board.lab["lab-peer"], "sleep 2"), 600)
            # The manager takes a link that is made now, and has had longer for ours.
            board.run("ip link add theirs0 up type veth peer name theirs1; ip link set theirs1 up")
            board.run("until ip -4 address show theirs0 | grep -q 169.254; do sleep 1; done", timeout=180)
            board.run("ip link delete theirs0")
            signs = "ip -4 -br address | grep 169.254; nmcli -t device | grep '^veth.*:conn'"
            taken.extend(board.run(signs, check=False).splitlines())
            board.lab["lab-peer"].run("touch /tmp/go; while [ -f /tmp/go ]; do sleep 1; done")

    command = f"until rm /tmp/go; do sleep 2; done; {WHO_ANSWERS['command']}"
    board.run(f"set -e; {start}", timeout=600)
    try:
        with meanwhile(look):
            study = study_on(board.lab, board.name, tmp_path)
            rows = measure(study, probe(**WHO_ANSWERS | {"command": command}), ["lxc", "podman"], timeout=300)
    finally:
        board.run(stop, timeout=600)
    assert (list(rows.value), taken) == ([1, 1], [])


def test_overhead_reaches_its_report_beside_the_users_docker_and_firewall(board, tmp_path):
    board.run(THEIR_DOCKER, timeout=600)
    assert "-P FORWARD DROP" in board.run("iptables -S FORWARD")
    with left_as_it_was(board):
        said = run_overhead(board, tmp_path, "--experiment", "cpu,network", "--repetitions", "1")

    assert measured(tmp_path) == {"cpu": set(PLATFORMS), "network": set(PLATFORMS)}
    facts = {fact["id"]: fact["facts"] for fact in log(tmp_path, "facts")}
    for run in (run for run in log(tmp_path) if run["status"] == "ok"):
        (guest,) = facts[run["setup"]]["guests"]
        assert (guest["cpus"], guest.get("container", "native")) == ([0], run["platform"])
    report = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(word in report for word in ("LXC", "Docker", "Podman", "emulated"))
    assert len(re.findall("^Skipping", said, re.MULTILINE)) == 3  # KVM, VirtualBox and Xen

    assert board.run("docker ps --format '{{.Names}}'") == "theirs\n"
    assert "tcp dport 23 drop" in board.run("nft list table inet theirs")
