"""Each fault is injected for real, on the lab."""

import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

from sbcvirt import SbcvirtError, System, load
from sbcvirt.board import link
from tests.helpers import (
    CHECKOUT,
    Controller,
    cli,
    inventory_with,
    is_running,
    leftovers,
    log,
    meanwhile,
    measure,
    probe,
    study_on,
    wait_for,
    write_notebook,
)

LOGINS = [("lab-debian", "root"), ("lab-debian", "tester"), ("lab-busybox", "root")]
NETWORK = """
server = dict(server='exec iperf3 -s -p "$port"', server_needs=['iperf3'])
listener = Benchmark('slow', 'sleep 302', {'t': Metric('s', '(1)')}, **server)
quick = Benchmark('quick', 'echo 1', {'t': Metric('s', '(1)')})
declared = [
    study.experiment('quick', quick, systems=['native'], repetitions=2),
    study.experiment('slow', listener, systems=[System('lxc', network='bridge', instances=2, memory_mib=32)]),
]
"""


@pytest.fixture
def login(lab, tmp_path, monkeypatch):
    """The inventory for a user of a board."""
    monkeypatch.setenv("SBCVIRT_SUDO_PASSWORD", lab.password)
    return lambda board, user, **keys: inventory_with(lab, tmp_path, {board: {"user": user, **keys}})


@pytest.mark.parametrize("fault", ["cut", "silence"])
@pytest.mark.parametrize(("name", "user"), LOGINS)
def test_the_job_outlives_the_link_and_runs_once(lab, tmp_path, login, impatient, name, user, fault):
    board = lab[name]

    def drop_the_link():
        wait_for(lambda: is_running(board, "sleep 2"))
        getattr(board, fault)()
        if fault == "silence":
            try:
                wait_for(lambda: not is_running(board, "sleep 2"))
                time.sleep(1)
            finally:
                board.restore()

    # A guest's /tmp lasts as long as the guest, which the paper profile keeps for both runs.
    counter = probe(
        "echo >>/tmp/tally; [ $(wc -l </tmp/tally) != 1 ] || sleep 2; echo value $(wc -l </tmp/tally)"
    )
    with meanwhile(drop_the_link):
        rows = measure(
            study_on(lab, name, tmp_path / "out", login(name, user), profile="paper"), counter, ["lxc"], 2
        )
    assert list(rows.value) == [1, 2]
    assert [run["status"] for run in log(tmp_path / "out")] == ["ok", "ok"]
    assert leftovers(board) == []


@pytest.mark.parametrize(("name", "user"), LOGINS)
def test_a_hung_benchmark_is_ended_with_its_children(lab, tmp_path, login, name, user):
    board = lab[name]
    hung = probe("echo so far; (sleep 303 &); env -i /bin/sleep 303 & trap '' TERM; sleep 303", settings={})
    study = study_on(lab, name, tmp_path / "out", login(name, user))
    measure(study, hung, ["native", "lxc"], timeout=1)
    assert [run["status"] for run in log(tmp_path / "out")] == ["timed out"] * 2
    assert [run["outputs"][0]["stdout"] for run in log(tmp_path / "out", "raw")] == ["so far\n"] * 2
    assert not is_running(board, ".*sleep 303")
    assert leftovers(board) == []


def test_a_daemon_that_a_benchmark_leaves_neither_stalls_nor_outlives_the_run(lab, tmp_path):
    rows = measure(study_on(lab, "lab-debian", tmp_path), probe("sleep 304 & echo value 1"), timeout=20)
    assert list(rows.value) == [1]
    assert not is_running(lab["lab-debian"], "sleep 304")


def start_network_run(lab, tmp_path, inventory):
    notebook = write_notebook(tmp_path / "slow.ipynb", NETWORK)
    arguments = (
        "run",
        notebook,
        "--inventory",
        inventory,
        "--out",
        tmp_path / "out",
        "--board",
        "lab-debian",
    )
    return Controller(tmp_path / "said", *arguments)


@pytest.mark.parametrize("who", ["twice", "hang-up", "kernel"])
def test_an_interrupt_stops_within_seconds_and_cleans_up(lab, tmp_path, login, who):
    with start_network_run(lab, tmp_path, login("lab-debian", "tester")) as controller:
        wait_for(lambda: is_running(lab["lab-peer"], "sleep 302"))
        pid = controller.kernels()[0] if who == "kernel" else controller.process.pid
        os.kill(pid, signal.SIGHUP if who == "hang-up" else signal.SIGINT)
        if who == "twice":
            time.sleep(0.1)
            os.kill(pid, signal.SIGINT)
        assert controller.process.wait(10) == 130
    assert "Stopped" in controller.said
    assert "Traceback" not in controller.said
    assert leftovers(lab["lab-debian"]) == leftovers(lab["lab-peer"]) == []
    assert len(load(tmp_path / "out")) == 2


@pytest.mark.parametrize("cleanup", ["run", "clean"])
def test_after_kill_9_only_what_is_ours_is_removed(lab, tmp_path, login, cleanup):
    board, inventory = lab["lab-debian"], login("lab-debian", "tester")
    board.run(
        "ip link add theirs0 type bridge; echo keep >/var/lib/sbcvirt-notes\n"
        "mkdir -p /var/lib/lxc/sbcvirt-1\n"
        "printf 'lxc.rootfs.path = /\\nlxc.net.0.type = empty\\nlxc.autodev = 1\\nlxc.tty.max = 0\\n"
        "lxc.mount.auto = proc' >/var/lib/lxc/sbcvirt-1/config\n"
        "lxc-start -n sbcvirt-1 -d -- /bin/sleep 305"
    )
    try:
        with start_network_run(lab, tmp_path, inventory):
            wait_for(lambda: is_running(lab["lab-peer"], "sleep 302"))
        assert is_running(board, "iperf3 -s -p 15201")
        if cleanup == "run":
            rows = measure(study_on(lab, "lab-debian", tmp_path / "out", inventory), probe("echo value 1"))
            assert list(rows.value) == [1]
        else:
            assert cli("clean", "lab-debian", "--inventory", inventory).returncode == 0
        assert is_running(board, "/bin/sleep 305")
        assert board.run("cat /var/lib/sbcvirt-notes /sys/class/net/theirs0/type") == "keep\n1\n"
    finally:
        board.run(
            "lxc-stop -k -n sbcvirt-1; rm -r /var/lib/lxc/sbcvirt-1 /var/lib/sbcvirt-notes\n"
            "ip link del theirs0"
        )
    assert leftovers(board) == leftovers(lab["lab-peer"]) == []


def test_a_folder_of_our_name_that_is_not_ours_is_left_alone(lab, tmp_path):
    with lab.extra("lab-occupied") as board:
        board.run("mkdir -p /var/lib/sbcvirt/scratch/self; echo thesis >/var/lib/sbcvirt/scratch/self/mine")
        rows = measure(study_on(lab, "lab-occupied", tmp_path), probe("echo value 1"))
        assert "was not made by sbcvirt" in rows.gap[0]
        cli("clean", "lab-occupied", "--inventory", lab.inventory)
        assert board.run("cat /var/lib/sbcvirt/scratch/self/mine") == "thesis\n"


@pytest.mark.alone
def test_a_sleeping_laptop_is_neither_a_lost_board_nor_a_timeout(lab, tmp_path):
    notebook = write_notebook(
        tmp_path / "nap.ipynb",
        "from sbcvirt.board import link, session\n"
        "link.PROBE_SECONDS, link.SILENCE_SECONDS, session._GRACE_SECONDS = 0.2, 1, 1\n"
        "nap = Benchmark('nap', 'sleep 1.5; echo 1', {'t': Metric('s', '(1)')})\n"
        "declared = [study.experiment('nap', nap, systems=['lxc'], repetitions=2, timeout=3)]",
    )
    inventory = inventory_with(lab, tmp_path, {"lab-debian": {"reconnect_seconds": 2}})
    arguments = (
        "run",
        notebook,
        "--inventory",
        inventory,
        "--out",
        tmp_path / "out",
        "--board",
        "lab-debian",
    )
    with Controller(tmp_path / "said", *arguments) as controller:
        wait_for(lambda: is_running(lab["lab-debian"], "sleep 1.5"))
        controller.send(signal.SIGSTOP)
        time.sleep(7)  # longer than the run's timeout and our patience together
        lab["lab-debian"].cut()
        controller.send(signal.SIGCONT)
        assert controller.process.wait(60) == 0, controller.said
    assert [run["status"] for run in log(tmp_path / "out")] == ["ok", "ok"]


def test_one_boards_failure_does_not_stop_another(lab, tmp_path, impatient, unused_port):
    with lab.extra("lab-doomed", root="busybox") as doomed:
        changes = {
            "lab-doomed": {"reconnect_seconds": 0},
            "closed": {"address": f"root@127.0.0.1:{unused_port}"},
        }
        inventory = inventory_with(lab, tmp_path, changes)
        study = study_on(lab, "closed,lab-doomed,lab-debian", tmp_path / "out", inventory)

        def unplug():
            wait_for(lambda: is_running(doomed, "sleep 1"))
            doomed.silence()

        with meanwhile(unplug):
            rows = measure(study, probe("sleep 1; echo value 1")).set_index("board")
    assert rows.value["lab-debian"] == 1
    statuses = sorted((run["board"], run["status"]) for run in log(tmp_path / "out"))
    assert statuses == [("closed", "skipped"), ("lab-debian", "ok"), ("lab-doomed", "board lost")]
    with pytest.raises(SbcvirtError, match=r"Cannot reach closed(.|\n)*lab-doomed did not come back"):
        study.finish()


@pytest.mark.parametrize("folder", ["/run", "/var/lib"])
def test_a_full_disk_on_the_board_is_named_and_loses_no_run(lab, tmp_path, folder):
    with lab.extra("lab-full") as board:
        board.run("mount -o remount,size=8m /run; mount -t tmpfs -o size=8m tmpfs /var/lib")
        board.run(f"echo 'cat /dev/zero >{folder}/filler' >/tmp/second")
        filler = probe(
            "[ ! -f /tmp/ran ] || sh /tmp/second 2>/dev/null; : >/tmp/ran\necho 1 | cat >file && echo value 1"
        )
        rows = measure(study := study_on(lab, "lab-full", tmp_path), filler, repetitions=4)
        assert list(rows.value.dropna()) == [1]
        with pytest.raises(SbcvirtError, match=r"is full.*[Ff]ree some space"):
            study.finish()
        board.run(f"rm {folder}/filler; : >/tmp/second")
        assert list(measure(study_on(lab, "lab-full", tmp_path), filler, repetitions=4).value) == [1] * 4
        assert leftovers(board) == []


FILL_OUR_DISK = """
import pathlib, subprocess, sys, sbcvirt
from tests.helpers import log, measure, probe, study_on
inventory, out = sys.argv[1], pathlib.Path(sys.argv[2])
subprocess.run(["mount", "-t", "tmpfs", "-o", "size=5m", "tmpfs", out], check=True)
wordy = probe("yes wordy | head -n 43000; echo >>/tmp/wordy; echo value $(wc -l </tmp/wordy)")
try:
    measure(study_on(None, "lab-debian", out, inventory), wordy, repetitions=8)
except sbcvirt.SbcvirtError as error:
    print(len(log(out)), error)
subprocess.run(["mount", "-o", "remount,size=50m", out], check=True)
print(*measure(study_on(None, "lab-debian", out, inventory), wordy, repetitions=8).value.astype(int))
"""


def test_a_full_disk_on_the_controller_keeps_even_the_run_in_hand(lab, tmp_path):
    command = [
        shutil.which("unshare"),
        "--mount",
        sys.executable,
        "-c",
        FILL_OUR_DISK,
        lab.inventory,
        tmp_path,
    ]
    done = subprocess.run(command, cwd=CHECKOUT, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    stopped, resumed = done.stdout.splitlines()
    assert stopped.startswith(f"4 The disk that holds {tmp_path} is full. The finished runs are saved")
    # Each execution has its own number, so none was thrown away.
    assert resumed == "1 2 3 4 5 6 7 8"
    assert leftovers(lab["lab-debian"]) == []


CRASH = "sync; echo b >/proc/sysrq-trigger"


def test_a_crash_is_recorded_and_what_kills_the_board_twice_is_given_up(arm_board, tmp_path, monkeypatch):
    monkeypatch.setenv("SBCVIRT_SUDO_PASSWORD", arm_board.lab.password)
    monkeypatch.setattr(link, "SILENCE_SECONDS", 5)
    inventory = inventory_with(arm_board.lab, tmp_path, {"lab-arm": {"user": "tester"}})
    fatal = probe(f'[ "$kind" = safe ] || {{ {CRASH}; }}; echo value 1', settings={"kind": "safe"})

    def run():
        study = study_on(arm_board.lab, "lab-arm", tmp_path / "out", inventory, profile="paper")
        return measure(study, fatal, [System("native", huge_pages=4)], 2, vary={"kind": ["fatal", "safe"]})

    rows = run()
    runs = log(tmp_path / "out")
    assert [run["status"] for run in runs] == ["board lost", "board lost", "skipped", "ok", "ok"]
    assert len({run["boot"] for run in runs}) == 3
    assert any("went down twice" in gap for gap in rows.gap.dropna())
    run()
    assert log(tmp_path / "out") == runs
    assert arm_board.run("cat /proc/sys/vm/nr_hugepages") == "0\n"
    assert leftovers(arm_board) == []


@pytest.mark.parametrize("how", ["power cut", "reboot"])
def test_after_the_board_goes_down_the_guests_files_go_and_the_run_is_redone(arm_board, tmp_path, how):
    def take_it_down():
        wait_for(lambda: is_running(arm_board, "sleep 307"), 200)
        arm_board.run("touch /etc/back; sync")
        if how == "reboot":
            arm_board.run("reboot", check=False)
        else:
            arm_board.power_off()
            arm_board.power_on(wait=False)

    arm_board.run("rm -f /etc/back")
    with meanwhile(take_it_down):
        # The guest must see the board's /etc.
        inventory = inventory_with(arm_board.lab, tmp_path, {"lab-arm": {"guest_root": "share"}})
        study = study_on(arm_board.lab, "lab-arm", tmp_path, inventory)
        rows = measure(study, probe("[ -f /etc/back ] || sleep 307; echo value 1"), ["lxc"])
    assert [run["status"] for run in log(tmp_path)] == ["board lost", "ok"]
    assert list(rows.value) == [1]
    assert leftovers(arm_board) == []
