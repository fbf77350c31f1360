"""A guest that the user already has. A second lab board plays it."""

import multiprocessing

import pytest

from sbcvirt import SbcvirtError, System
from sbcvirt.inventory.inventory import Inventory
from tests.commands.calling import sbcvirt
from tests.helpers import (
    inventory_with,
    is_running,
    leftovers,
    log,
    measure,
    printed,
    probe,
    study_on,
    wait_for,
)

GUEST = "ssh:my-vm"
WHERE = probe("cat /proc/sys/kernel/hostname; id -un; ls -A; touch left-behind; echo value 1")
KEYS = "cd ~tester; ls -A .ssh; stat -c '%N %U %a' .ssh/*; cksum .ssh/*"


@pytest.fixture(scope="module")
def guest(lab):
    with lab.extra("my-vm", cpus=[0], memory_mib=256) as started:
        # A link, as on Proxmox, to a file whose last line has no end.
        started.run(
            "cd ~tester/.ssh; mv authorized_keys real; ln -s real authorized_keys; printf '# mine' >>real"
        )
        started.run("sed -i '1i trap \"echo goodbye\" EXIT' ~tester/.bashrc")  # no part of a run's output
        yield started


def inventory(lab, folder, **changes):
    return inventory_with(
        lab, folder, {"lab-debian": {"guests": ["my-vm"]}, "my-vm": {"user": "tester"} | changes}
    )


def run(lab, folder, benchmark, systems, changes=None, **options):
    study = study_on(lab, "lab-debian", folder / "out", inventory(lab, folder, **changes or {}))
    return measure(study, benchmark, systems, **options)


def test_it_runs_in_the_guest_under_its_label_and_leaves_nothing(lab, guest, tmp_path):
    before = guest.run(KEYS)
    rows = run(lab, tmp_path, WHERE, [System(GUEST, cpus=1, memory_mib=256)], repetitions=2)
    assert rows.value.tolist() == [1, 1], rows.gap.tolist()
    assert set(zip(rows.board, rows.platform, strict=True)) == {("lab-debian", GUEST)}
    assert printed(tmp_path / "out") == ["my-vm\ntester\nvalue 1\n"] * 2
    record = log(tmp_path / "out")[0]
    (setup,) = [fact["facts"] for fact in log(tmp_path / "out", "facts") if fact["id"] == record["setup"]]
    (seen,) = setup["guests"]
    assert (seen["cpus_seen"], seen["memory_seen_mib"], "container" in seen) == (1, 256, True)
    assert "guest_seconds" not in record
    assert guest.run(KEYS) == before
    assert leftovers(guest) == leftovers(lab["lab-debian"]) == []


def test_a_password_stays_on_the_controller_and_a_tool_is_built_in_the_guest(
    lab, guest, tmp_path, monkeypatch
):
    monkeypatch.setenv("SBCVIRT_PASSWORD_MY_VM", lab.password)
    guest.run("mv ~tester/.ssh /root/aside")
    try:
        rows = run(lab, tmp_path, "linpack", [GUEST], {"key": None}, settings={"order": 200})
        assert (rows.value > 0).all(), rows.gap.tolist()
        assert guest.run("ls -d ~tester/.ssh", check=False) == ""
    finally:
        guest.run("mv /root/aside ~tester/.ssh")
    assert not any(lab.password.encode() in file.read_bytes() for file in (tmp_path / "out").rglob("*.json*"))
    assert guest.run("ls ~tester/.sbcvirt-*/tools") == "sbcvirt-linpack\n"
    assert "my-vm: " in sbcvirt("clean", "lab-debian", "--inventory", tmp_path / "boards.toml").out
    assert guest.run("ls -d ~tester/.sbcvirt-*", check=False) == ""


def test_a_command_that_is_too_long_for_dropbear_still_runs(lab, tmp_path):
    file = inventory_with(lab, tmp_path, {"lab-debian": {"guests": ["lab-busybox"]}})
    long = probe(f"text={'x' * 10_000}; echo value ${{#text}}")
    rows = measure(study_on(lab, "lab-debian", tmp_path / "out", file), long, ["ssh:lab-busybox"])
    assert rows.value.tolist() == [10_000], rows.gap.tolist()
    assert leftovers(lab["lab-busybox"]) == []


def test_the_peer_reaches_a_dropbear_guest_at_its_own_address(lab, tmp_path):
    guest = lab["lab-busybox"]
    who = probe(
        'iperf3 -c "$address" -p "$port" -n 1K -J | grep -m 1 remote_host && echo value 1',
        server='exec iperf3 -s -p "$port"',
        server_needs=["iperf3"],
        needs=["iperf3"],
    )
    file = inventory_with(lab, tmp_path, {"lab-debian": {"guests": [guest.name]}})
    systems = [System("ssh:lab-busybox", guests=1, instances=2)]
    rows = measure(study_on(lab, "lab-debian", tmp_path / "out", file), who, systems)
    assert rows.value.tolist() == [1, 1], rows.gap.tolist()
    assert {text.split('"')[3] for text in printed(tmp_path / "out")} == {guest.ip}
    assert leftovers(guest) == [] and guest.run("grep -c . /root/.ssh/authorized_keys") == "1\n"


def test_what_the_guest_is_not_is_a_gap_with_the_fix(lab, guest, tmp_path):
    systems = {
        "my-vm has 1 CPUs, not 2": System(GUEST, cpus=2),
        "my-vm has 256 MiB, not 512": System(GUEST, memory_mib=512),
        "Add guests=1": System(GUEST, instances=2),
        "Remove the option `medium`": System(GUEST, medium="ssd"),
        "lab-peer is not a guest of lab-debian": System("ssh:lab-peer"),
    }
    rows = run(lab, tmp_path, WHERE, list(systems.values()))
    assert [rows.gap.str.contains(reason).sum() for reason in systems] == [1] * 5, rows.gap.tolist()


@pytest.mark.parametrize(
    ("benchmark", "reason"),
    [
        ("startup", "cannot measure what it costs to start"),
        (
            probe("absent", needs=["absent"]),
            "absent is not installed on my-vm. Run `sbcvirt setup my-vm --inventory",
        ),
        (probe("true", memory=lambda _: 2**29), "Does not fit the guest's memory"),
    ],
)
def test_what_cannot_be_measured_there_is_a_gap(lab, guest, tmp_path, benchmark, reason):
    rows = run(lab, tmp_path, benchmark, [GUEST])
    assert rows.value.isna().all() and all(reason in gap for gap in rows.gap), rows.gap.tolist()


def test_the_board_itself_and_a_guest_that_is_off_are_gaps(lab, guest, tmp_path, unused_port):
    addresses = {
        "lab-debian itself": lab["lab-debian"].address,
        "Cannot reach": f"root@127.0.0.1:{unused_port}",
    }
    for reason, address in addresses.items():
        (gap,) = run(lab, tmp_path, WHERE, [GUEST], {"address": address}).gap
        assert reason in gap


def test_the_board_enters_no_host_with_another_key(lab, guest, tmp_path):
    before = guest.run(KEYS)
    (gap,) = run(lab, tmp_path, WHERE, [GUEST], {"lan_address": lab["lab-peer"].ip}).gap
    assert "Host key verification failed" in gap and "lan_address" in gap
    assert guest.run(KEYS) == before and leftovers(guest) == []


@pytest.mark.parametrize("cleanup", ["the next run", "clean after the board's reboot"])
def test_after_kill_9_the_key_and_the_work_are_removed(lab, guest, tmp_path, cleanup):
    board, before, file = lab["lab-debian"], guest.run(KEYS), inventory(lab, tmp_path)
    controller = multiprocessing.get_context("fork").Process(
        target=measure,
        args=(study_on(lab, board.name, tmp_path / "killed", file), probe("sleep 77"), [GUEST]),
    )
    controller.start()
    try:
        wait_for(lambda: is_running(guest, "sleep 77"))
    finally:
        controller.kill()
        controller.join()
    assert guest.run(KEYS) != before
    if cleanup == "the next run":
        assert run(lab, tmp_path, WHERE, ["native"]).value.tolist() == [1]
    else:
        board.run("rm -r /run/sbcvirt/self/*/guest.*")  # a reboot takes the key with it
        assert not sbcvirt("clean", board.name, "--inventory", file).error
    assert guest.run(KEYS) == before and not is_running(guest, "sleep 77")
    assert leftovers(guest) == leftovers(board) == []


@pytest.mark.parametrize(
    ("guests", "error"),
    [("vn", "Unknown guest 'vn'"), ("pi", "cannot be a guest"), ("desk", "cannot be a guest")],
)
def test_a_guest_must_be_another_entry(tmp_path, guests, error):
    entries = "".join(f'[boards.{name}]\naddress = "me@{name}"\n' for name in ("vm", "desk", "pi"))
    (tmp_path / "boards.toml").write_text(
        f'{entries}peer = "desk"\nguests = ["{guests}"]\n', encoding="utf-8"
    )
    with pytest.raises(SbcvirtError, match=error):
        Inventory(tmp_path / "boards.toml")
