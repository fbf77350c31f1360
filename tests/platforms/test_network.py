"""Guests on the wire, with real servers and a real peer."""

import contextlib
import subprocess

import pytest

from sbcvirt import System
from sbcvirt.support import shell
from tests.helpers import (
    inventory_with,
    is_running,
    leftovers,
    log,
    measure,
    printed,
    probe,
    study_on,
)

DRIVERS = ["native", System("lxc", network="bridge"), System("lxc", network="macvlan")]
IPERF_SERVER = {"server": 'exec iperf3 -s -p "$port"', "server_needs": ["iperf3"], "needs": ["iperf3"]}
# The server tells which kind of interface it is behind.
WHO_ANSWERS = {
    **IPERF_SERVER,
    "command": 'iperf3 -c "$address" -p "$port" -n 1K -J | grep -m 1 remote_host && echo value 1',
}


def wirings(out):
    facts = {fact["id"]: fact["facts"] for fact in log(out, "facts")}
    return {run["factors"].get("network"): facts[run["setup"]]["wiring"] for run in log(out)}


def make_lan_a_bridge(board):
    board.run(
        "ip link add theirs-lan type bridge; ip addr flush dev eth0\n"
        "ip link set eth0 master theirs-lan\n"
        "ip link set theirs-lan address $(cat /sys/class/net/eth0/address)\n"
        f"ip addr add {board.ip}/22 dev theirs-lan; ip link set theirs-lan up"
    )


def test_the_peer_reaches_each_guest_at_its_own_address(lab, tmp_path):
    board = lab["lab-debian"]
    rows = measure(
        study_on(lab, "lab-debian", tmp_path), probe(**WHO_ANSWERS), DRIVERS, vary={"instances": [2]}
    )
    assert list(rows.value) == [1] * 6
    reached = [text.split('"')[3] for text in printed(tmp_path)]
    assert reached.count(board.ip) == 2
    assert len(set(reached)) == 5
    assert set(zip(rows.link, rows.link_mbit, strict=True)) == {("ethernet", 1000)}
    assert wirings(tmp_path) == {None: None, "bridge": "routed bridge", "macvlan": "macvlan"}
    assert not is_running(board, "iperf3 -s -p 15201")
    assert leftovers(board) == leftovers(lab["lab-peer"]) == []


def test_guests_join_a_lan_that_is_a_bridge_already(lab, tmp_path):
    with lab.extra("lab-router", root="busybox") as board:
        make_lan_a_bridge(board)
        rows = measure(study_on(lab, "lab-router", tmp_path), probe(**WHO_ANSWERS), DRIVERS[1:])
        assert list(rows.value) == [1, 1]
        assert wirings(tmp_path)["bridge"] == "bridge"
        assert board.run("ls /sys/class/net/theirs-lan/brif") == "eth0\n"
        assert leftovers(board) == []


def test_the_board_can_be_the_client(lab, tmp_path):
    rows = measure(study_on(lab, "lab-debian", tmp_path), probe(**WHO_ANSWERS), DRIVERS, board_is="client")
    assert list(rows.value) == [1] * 3
    assert {text.split('"')[3] for text in printed(tmp_path)} == {lab["lab-peer"].ip}
    assert leftovers(lab["lab-peer"]) == []


@pytest.mark.parametrize(
    ("change", "native", "reason"),
    [
        ({"peer": None}, False, "lab-debian has no peer"),
        ({"peer": "closed"}, False, "The peer cannot be reached"),
        ({"guest_addresses": None}, True, "lab-debian needs at least 2 free addresses"),
        ({"guest_addresses": "127.0.0.10-127.0.0.20"}, True, "127.0.0.10 is not a free address"),
    ],
)
def test_what_the_network_lacks_is_a_gap(lab, tmp_path, unused_port, change, native, reason):
    inventory = inventory_with(
        lab, tmp_path, {"lab-debian": change, "closed": {"address": f"root@127.0.0.1:{unused_port}"}}
    )
    rows = measure(study_on(lab, "lab-debian", tmp_path / "out", inventory), probe(**WHO_ANSWERS), DRIVERS)
    assert rows.value.notna().sum() == native
    assert all(gap.startswith(reason) for gap in rows[rows.platform == "lxc"].gap)


def test_an_address_that_another_host_has_is_never_taken(lab, tmp_path):
    address = lab["lab-debian"].guest_addresses.split("-")[0]
    lab["lab-peer"].run(f"ip addr add {address}/32 dev eth0")
    try:
        rows = measure(study_on(lab, "lab-debian", tmp_path), probe(**WHO_ANSWERS), DRIVERS[2:])
    finally:
        lab["lab-peer"].run(f"ip addr del {address}/32 dev eth0")
        lab["lab-debian"].run("ip neigh flush all")
    assert rows.gap[0].startswith(f"Another host has the address {address}")


def test_someone_elses_server_is_neither_measured_nor_stopped(lab, tmp_path):
    board = lab["lab-debian"]
    pid = board.run("iperf3 -s -1 -p 15201 >/dev/null 2>&1 </dev/null & echo $!; sleep 0.3")
    try:
        rows = measure(study_on(lab, "lab-debian", tmp_path), probe(**WHO_ANSWERS))
        assert "port 15201 is in use" in rows.gap[0]
        # It would have ended after its first client.
        assert is_running(board, "iperf3 -s -1 -p 15201")
    finally:
        board.run(f"kill {pid}")


def test_a_server_that_dies_fails_the_run_with_its_words(lab, tmp_path):
    broken = probe("echo value 1", server="echo no licence >&2; exit 3")
    assert "no licence" in measure(study_on(lab, "lab-debian", tmp_path), broken, DRIVERS[:2]).gap[0]
    assert leftovers(lab["lab-debian"]) == []


def test_a_firewall_that_would_drop_the_bridges_traffic_is_named(lab, tmp_path):
    with lab.extra("lab-walled") as board:
        board.run("nft add table ip wall")
        board.run("nft 'add chain ip wall way { type filter hook forward priority 0; policy drop; }'")
        rows = measure(study_on(lab, board.name, tmp_path), probe(**WHO_ANSWERS), DRIVERS[1:]).set_index(
            "network"
        )
    assert rows.gap["bridge"].startswith("The firewall of lab-walled drops")
    assert rows.value["macvlan"] == 1


@pytest.mark.parametrize(
    ("end", "hook", "system", "board_is", "cause"),
    [
        ("lab-walled", "forward", "podman", "server", "is the nftables chain 'inet wall way' on lab-walled"),
        ("lab-walled", "input", "native", "server", "is the nftables chain 'inet wall way' on lab-walled"),
        ("lab-far", "input", "lxc", "client", "15201. Allow TCP and UDP"),
    ],
)
def test_a_blocked_path_is_found_in_seconds_and_named(lab, tmp_path, end, hook, system, board_is, cause):
    with lab.extra("lab-walled") as board, lab.extra("lab-far") as peer:
        rules = f"type filter hook {hook} priority 0; tcp dport 15201 drop;"
        lab[end].run(f"nft 'table inet wall {{ chain way {{ {rules} }}; }}'")
        inventory = inventory_with(lab, tmp_path, {board.name: {"peer": peer.name}})
        study = study_on(lab, board.name, tmp_path / "out", inventory)
        rows = measure(study, probe(**WHO_ANSWERS), [system], board_is=board_is)
        assert leftovers(board) == leftovers(peer) == []
    assert rows.gap[0].startswith("The client got no answer from TCP port 15201.")
    assert cause in rows.gap[0] and "15201 to 15204 in the firewalls of lab-walled, of lab-far" in rows.gap[0]
    assert log(tmp_path / "out")[0]["seconds"] < 30


def test_a_client_that_is_slow_to_connect_is_left_alone(lab, tmp_path):
    late = WHO_ANSWERS | {"command": f"sleep 8; {WHO_ANSWERS['command']}"}
    assert list(measure(study_on(lab, "lab-debian", tmp_path), probe(**late)).value) == [1]


@pytest.mark.parametrize("sh", [["dash"], ["busybox", "ash"]], ids=" ".join)
def test_the_watch_does_not_hold_a_clients_output_open(tmp_path, sh):
    script = (
        shell.library("board/processes", "measure/client")
        + "sleep() { command sleep 20; }; run_client 1 'echo hi'"
    )
    done = subprocess.run([*sh, "-uc", script], cwd=tmp_path, capture_output=True, timeout=15)
    assert (done.returncode, done.stdout) == (0, b"hi\n")


@contextlib.contextmanager
def on_wifi(board):
    device = "/sys/devices/virtual/net/eth0"
    board.run(f"mount -t tmpfs tmpfs {device}; mkdir {device}/wireless")
    try:
        yield
    finally:
        board.run(f"umount {device}")


def test_wifi_at_the_peer_is_recorded(lab, tmp_path):
    with on_wifi(lab["lab-peer"]):
        rows = measure(study_on(lab, "lab-debian", tmp_path), probe(**WHO_ANSWERS), DRIVERS[::2])
    assert list(zip(rows.link, rows.value, strict=True)) == [("wifi", 1)] * 2


def test_a_board_on_wifi_lacks_only_the_guests_with_an_address_of_their_own(lab, tmp_path):
    with lab.extra("lab-wifi") as board, on_wifi(board):
        inventory = inventory_with(lab, tmp_path, {board.name: {"guest_addresses": None}})
        study = study_on(lab, board.name, tmp_path / "out", inventory)
        local = measure(study, probe("echo value 1"), ["native", "lxc", "podman"], name="local")
        rows = measure(study, probe(**WHO_ANSWERS), [*DRIVERS, "podman"])
    assert list(local.value) == [1] * 3
    measured, skipped = rows[rows.value == 1], rows.dropna(subset="gap")
    assert set(zip(measured.platform, measured.link, strict=True)) == {("native", "wifi"), ("podman", "wifi")}
    assert set(skipped.network) == {"bridge", "macvlan"}
    assert all("own address, which is not possible on Wi-Fi" in gap for gap in skipped.gap)


def test_a_guest_is_reached_though_the_peer_remembers_another_way_to_its_address(lab, tmp_path):
    """The board answers for a routed guest, and a bridged one answers for itself."""
    with lab.extra("lab-router", root="busybox") as board:

        def reached(out):
            study = study_on(lab, "lab-router", tmp_path / out)
            return list(measure(study, probe(**WHO_ANSWERS), DRIVERS[1:2]).value)

        assert reached("routed") == [1]
        make_lan_a_bridge(board)
        assert reached("bridged") == [1]
