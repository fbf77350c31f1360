"""Several boards at once, and the locks on what they share."""

import signal
import subprocess
import sys
import threading
from datetime import datetime, timedelta
from itertools import pairwise

import pytest

from sbcvirt import SbcvirtError
from sbcvirt.inventory.inventory import Inventory
from sbcvirt.measure import locks
from sbcvirt.support import threads
from tests.helpers import (
    Controller,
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

BOARDS = ["lab-debian", "lab-busybox"]


def overlap(runs):
    spans = sorted(
        (start := datetime.fromisoformat(run["started"]), start + timedelta(seconds=run["seconds"]))
        for run in runs
        if run["status"] == "ok"
    )
    return any(later < end - timedelta(milliseconds=5) for (_, end), (later, _) in pairwise(spans))


def test_boards_run_at_once_and_one_that_is_down_holds_nobody_up(lab, tmp_path, unused_port):
    def release():
        wait_for(lambda: all(is_running(lab[board], "sleep 801") for board in BOARDS))
        for board in BOARDS:
            lab[board].run("kill $(cat /tmp/sleeper)")

    inventory = inventory_with(lab, tmp_path, {"down": {"address": f"root@127.0.0.1:{unused_port}"}})
    study = study_on(lab, ["down", *BOARDS], tmp_path / "out", inventory)
    with meanwhile(release):
        rows = measure(study, probe("sleep 801 & echo $! >/tmp/sleeper; wait; echo value 1"))
    assert sorted(rows.dropna(subset="value").board) == sorted(BOARDS)
    assert overlap(log(tmp_path / "out"))
    with pytest.raises(SbcvirtError, match="Cannot reach down"):
        study.finish()


def test_boards_take_turns_for_their_peer(lab, tmp_path):
    options = {"repetitions": 2, "settings": {"seconds": 1}}
    rows = measure(study_on(lab, BOARDS, tmp_path), "iperf3", **options)
    assert rows.value.notna().all() and rows.run_id.nunique() == 4
    assert not overlap(log(tmp_path))


def test_boards_take_turns_for_their_meter(lab, tmp_path):
    meter = {"kind": "command", "command": "echo 5", "measures": "wall", "idle_seconds": 0}
    inventory = inventory_with(lab, tmp_path, {board: {"meter": meter} for board in BOARDS})
    measure(study_on(lab, BOARDS, tmp_path / "out", inventory), probe("sleep 2; echo value 1"))
    assert [run["status"] for run in log(tmp_path / "out")] == ["ok", "ok"]
    assert not overlap(log(tmp_path / "out"))


def test_two_names_of_one_board_take_turns(lab, tmp_path):
    inventory = inventory_with(lab, tmp_path, {"twin": lab["lab-debian"].inventory_entry()})
    measure(study_on(lab, "lab-debian,twin", tmp_path / "out", inventory), probe("sleep 1; echo value 1"))
    assert [run["status"] for run in log(tmp_path / "out")] == ["ok", "ok"]
    assert not overlap(log(tmp_path / "out"))


def test_ctrl_c_cleans_every_board(lab, tmp_path):
    job = "Benchmark('job', 'sleep 802', {'t': Metric('s', '(1)')})"
    notebook = write_notebook(
        tmp_path / "long.ipynb", f"declared = [study.experiment('long', {job}, systems=['native'])]"
    )
    flags = ["--board", ",".join(BOARDS), "--inventory", lab.inventory, "--out", tmp_path / "out"]
    with Controller(tmp_path / "said", "run", notebook, *flags) as controller:
        wait_for(lambda: all(is_running(lab[board], "sleep 802") for board in BOARDS))
        controller.process.send_signal(signal.SIGINT)
        assert controller.process.wait(60) == 130, controller.said
    assert [leftovers(lab[board]) for board in BOARDS] == [[], []]


INVENTORY = """
[boards.a]
address = "pi@127.0.0.1:1"
peer = "laptop"
cluster = ["b"]
meter = { kind = "tasmota", address = "127.0.0.1:9", interval = 2 }
[boards.b]
address = "pi@127.0.0.1:2"
peer = "me@127.0.0.1:3"
meter = { kind = "tasmota", address = "127.0.0.1:9", channel = 1 }
[boards.c]
address = "pi@127.0.0.1:4"
peer = "b"
meter = { kind = "tasmota", address = "127.0.0.1:9" }
[boards.d]
address = "pi@127.0.0.1:5"
meter = "rapl"
[boards.e]
address = "pi@127.0.0.1:6"
meter = "rapl"
[boards.laptop]
address = "root@127.0.0.1:3"
"""


@pytest.mark.parametrize(
    "benchmark, settings, boards, shared",
    [
        ("sysbench", {}, "ab", []),
        ("iperf3", {}, "ab", ["laptop"]),
        ("iperf3", {}, "bc", ["b"]),
        ("hpl", {"nodes": 2}, "ab", ["b", "the meter of b"]),
        ("sysbench", {}, "ac", ["the meter of a"]),
        ("sysbench", {}, "de", []),
    ],
)
def test_what_is_shared(tmp_path, benchmark, settings, boards, shared):
    (path := tmp_path / "boards.toml").write_text(INVENTORY, encoding="utf-8")
    experiment = study_on(None, "a", tmp_path, path).experiment(
        "one", benchmark, systems=["native"], settings=settings
    )
    ours, theirs = (locks.resources_of(Inventory(path), board, experiment) for board in boards)
    assert [need.label for need in ours if need.key in {need.key for need in theirs}] == shared


def test_a_turn_waits_for_another_controller_and_outlives_its_death(tmp_path):
    need = locks.Resource(str(tmp_path), "the peer")
    hold = f"from sbcvirt.measure.locks import *\nwith holding([{need!r}], print): print(flush=True); input()"
    waited = []
    with subprocess.Popen(
        [sys.executable, "-c", hold], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as other:
        other.stdout.readline()
        with locks.holding([need], lambda label: (waited.append(label), other.kill())):
            assert waited == ["the peer"]


def test_questions_come_from_the_main_thread_and_an_error_stops_the_others():
    assert threads.each(lambda _: threads.ask_on_main(threading.current_thread), "ab") == dict.fromkeys(
        "ab", threading.main_thread()
    )
    cleaned = []

    def work(name):
        if name == "a":
            raise SbcvirtError("the disk is full")
        try:
            threads.sleep(800)
        finally:
            threads.sleep(0.01)  # not interrupted again
            cleaned.append(name)

    with pytest.raises(SbcvirtError, match="the disk is full"):
        threads.each(work, "abc")
    assert sorted(cleaned) == ["b", "c"]


def test_one_boards_cached_fact_does_not_wait_for_anothers():
    both = threading.Barrier(2, timeout=60)

    class Slow:
        place = threads.cached_property(lambda _: both.wait())

    assert sorted(threads.each(lambda _: Slow().place, "ab").values()) == [0, 1]
