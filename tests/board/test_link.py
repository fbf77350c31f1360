"""Commands over real links: bytes, deadlines and faults."""

import hashlib
import random
import signal
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from sbcvirt.board import link
from sbcvirt.board.board import Board
from sbcvirt.inventory.inventory import Entry
from sbcvirt.support import shell
from sbcvirt.support.errors import LinkLost, SbcvirtError
from tests.board.ssh.logins import entry
from tests.helpers import wait_for

pytestmark = [pytest.mark.usefixtures("ssh_home"), pytest.mark.timeout(60, func_only=True)]
NOISE = random.Random(0).randbytes(5_000_000)


@pytest.fixture(params=["lab-debian", "lab-busybox", "local"])
def board(request, lab, ssh_home):
    name = request.param
    with Board(name, Entry(address="local") if name == "local" else entry(lab, name)) as connected:
        yield connected


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(link, "PROBE_SECONDS", 0.1)
    monkeypatch.setattr(link, "SILENCE_SECONDS", 0.7)


@contextmanager
def within(seconds):
    began = time.monotonic()
    yield
    assert time.monotonic() - began < seconds


@contextmanager
def soon(action):
    timer = threading.Timer(0.3, action)
    timer.start()
    try:
        yield
    finally:
        timer.join()


def test_status_streams_and_end_of_input(board):
    assert board.call("echo out; echo err >&2; cat; exit 3") == (3, b"out\n", b"err\n")
    assert board.call("cat", data=b"") == (0, b"", b"")
    assert board.call("exit 4", data=NOISE).exit == 4
    with pytest.raises(SbcvirtError, match=f"On {board.name}: no such disk"):
        board.run("echo no such disk >&2; false")


def test_a_shell_that_stays_keeps_calls_apart_and_is_replaced_when_it_ends(board):
    def call(script, seconds=30):
        return board.call_again("SBCVIRT_TEST=1", script, seconds)

    assert call("kept=1; printf 'a\\0\\377'; printf err >&2; cat; exit 3") == (3, b"a\0\xff", b"err")
    assert call("echo 'unclosed").exit == 2
    first = call('echo "${kept:-}$$"').stdout
    assert (call("echo $$").stdout == first) == (board.name != "local")
    assert call(f"echo {'x' * 300_000}").stdout == b"x" * 300_000 + b"\n"
    board.call(f"kill -9 {int(first)}")
    wait_for(lambda: all(channel.closed for channel in getattr(board._link, "_idle", {}).values()))
    with pytest.raises(link.Overdue):
        call("sleep 804", seconds=0.5)
    assert call("echo again").stdout == b"again\n"


def test_death_by_signal_is_not_a_lost_link(board):
    assert board.call("kill -9 $$").exit == 128 + 9


def test_5_mb_in_and_10_mb_out_intact_and_fast(board):
    with within(8):
        reply = board.call('f=$(mktemp); cat >"$f"; cat "$f" "$f"; rm "$f"', data=NOISE)
    assert hashlib.sha256(reply.stdout).digest() == hashlib.sha256(NOISE * 2).digest()


def test_output_while_input_is_still_being_sent(board):
    assert board.call("sleep 0.3; cat", data=NOISE).stdout == NOISE


def test_utf8_and_awkward_values_stay_text(board):
    text = "µs 温度 🌡 '\" $(id) `id` \\ \n" * 500
    assert board.run(shell.assign({"text": text}) + 'printf %s "$text"') == text


def test_overdue_command_is_ended_with_its_children(board):
    pid_file = board.run("mktemp").strip()
    with within(5), pytest.raises(SbcvirtError, match=r"did not finish a command in 0\.3 s"):
        board.run(f"sleep 50 & echo $! >{pid_file}; while echo chatter; do sleep 0.05; done", seconds=0.3)
    assert board.run(f"cat /proc/$(cat {pid_file})/cmdline; rm {pid_file}") == ""


@pytest.mark.alone
def test_ctrl_c_does_not_wait_for_the_command(board):
    interrupt = lambda: signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)  # noqa: E731
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with within(2), soon(interrupt), pytest.raises(KeyboardInterrupt):
            board.run("sleep 3")
    finally:
        signal.signal(signal.SIGINT, usual)
    assert board.run("echo next") == "next\n"


def test_threads_keep_their_own_folders(board):
    folders = ["/", "/etc", "/proc", "/dev"] * 8
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda f: board.run(f"cd {f}; sleep 0.01; pwd").strip(), folders)) == folders


@pytest.mark.alone
def test_commands_are_cheap_and_do_not_use_up_sessions(lab):
    with Board("pi", entry(lab)) as board:
        costs = []
        for _ in range(40):
            began = time.monotonic()
            board.run(":")
            costs.append(time.monotonic() - began)
    assert statistics.quantiles(costs)[0] < 0.04  # one delayed acknowledgement


def test_chatter_of_a_login_shell_is_not_output(lab):
    lab["lab-debian"].run("cp ~nosudo/.bashrc /run/bashrc; echo 'printf Welcome' >~nosudo/.bashrc")
    try:
        with Board("pi", entry(lab, user="nosudo", sudo=False)) as board:
            assert board.run("echo mine") == "mine\n"
    finally:
        lab["lab-debian"].run("cat /run/bashrc >~nosudo/.bashrc")


@pytest.mark.parametrize("name", ["lab-debian", "lab-busybox"])
@pytest.mark.alone
def test_cut_link(lab, name):
    with Board(name, entry(lab, name)) as board:
        with within(2), soon(lab[name].cut), pytest.raises(LinkLost):
            board.run("echo part; sleep 3")
        with pytest.raises(LinkLost):
            board.run(":")
        assert board.reconnect(5) == lab[name].run("cat /proc/sys/kernel/random/boot_id").strip()


@pytest.mark.alone
def test_cut_after_the_status_but_before_the_end_of_the_output(lab):
    with Board("pi", entry(lab)) as board, soon(lab["lab-debian"].cut), pytest.raises(LinkLost):
        board.run("{ sleep 2; echo rest; } & echo part")


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize("way", ["waiting", "sending", "jump", "idle"])
@pytest.mark.alone
def test_silent_link(lab, way):
    target = lab["lab-busybox"]
    keys = {"address": f"root@{target.ip}", "jump": lab["lab-peer"].address} if way == "jump" else {}
    with Board("pi", entry(lab, target.name, **keys)) as board:
        try:
            if way == "idle":
                target.silence()
            with within(5), soon(target.silence), pytest.raises(LinkLost):
                board.run("cat >/dev/null; sleep 3", data=NOISE * 10 if way == "sending" else None)
        finally:
            target.restore()


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize("name", ["lab-debian", "lab-busybox"])
@pytest.mark.alone
def test_quiet_command_is_not_a_silent_link(lab, name):
    with Board(name, entry(lab, name)) as board:
        assert board.run("sleep 1.3; echo done") == "done\n"


def test_sleep_of_the_controller_does_not_count(monkeypatch):
    clock = iter([0, 3600, 3601, 3602])
    monkeypatch.setattr(link, "time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    check = link._deadline("pi", 2)
    check()
    check()
    with pytest.raises(link.Overdue):
        check()


def test_script_cut_short_never_runs(board, monkeypatch):
    whole = board._link.call
    monkeypatch.setattr(board._link, "call", lambda c, data, s: whole(c, data[: data.index(b"second")], s))
    reply = board.call("echo first\necho second")
    assert (reply.exit != 0, reply.stdout) == (True, b"")
