"""Meters around real runs on the lab. What they read is made up."""

import os
import pty
import time

import pandas as pd
import pytest

import sbcvirt
from sbcvirt.commands.doctor import examine
from sbcvirt.inventory.inventory import Inventory
from sbcvirt.measure.metering import check_covers
from sbcvirt.measure.progress import Progress
from sbcvirt.meters.base import NoReading
from sbcvirt.meters.energy import evaluate
from sbcvirt.support.progress_display import ProgressDisplay
from tests.helpers import inventory_with, is_running, leftovers, log, meanwhile, probe, study_on, wait_for
from tests.meters.plugs import Plug

FAST = {"interval": 0.1, "settle_seconds": 0.2, "idle_seconds": 0}
SECOND = probe("sleep 1; echo value 1")


def metered(lab, folder, board, meter, benchmark=SECOND, profile="quick", **options):
    """The study, its timing rows, and its power rows by metric."""
    inventory = inventory_with(lab, folder, {board: {"meter": FAST | meter}})
    study = study_on(lab, board, folder / "out", inventory, profile=profile)
    experiment = study.experiment("trial", benchmark, **{"systems": ["native"], "repetitions": 1} | options)
    rows = study.measure(experiment)
    assert rows.value.notna().all() and "meter" not in rows
    return study, rows, study.power(experiment).set_index("metric")


def test_a_plug_gives_power_rows_that_its_stored_readings_give_again(lab, tmp_path, monkeypatch):
    frames = sbcvirt.Benchmark(
        "frames",
        "sleep 1.5; echo done",
        {"*": sbcvirt.Metric("s")},
        parser=lambda _: [sbcvirt.Measurement(m, 0.1, sample=n) for m in ("grab", "all") for n in range(10)],
    )
    monkeypatch.setenv("SBCVIRT_PASSWORD_METER_LAB_DEBIAN", "hunter2")
    with Plug("tasmota", "hunter2") as plug:
        meter = {"kind": "tasmota", "address": plug.address, "idle_seconds": 1}
        options = {"repetitions": 2, "vary": {"instances": [2]}}
        study, rows, power = metered(lab, tmp_path, "lab-debian", meter, frames, "paper", **options)
        report = list(examine(Inventory(tmp_path / "boards.toml"), "lab-debian", []))
    assert any(line.endswith("tasmota (wall): answers, 6.25 W") for line in report)
    study.finish()

    entries = log(tmp_path / "out", "power")
    joules = [6.25 * entry["seconds"] for entry in entries]
    assert list(power.value["power"]) == [6.25, 6.25] and min(joules) >= 6.25 * 1.4
    assert list(power.value["energy"]) == pytest.approx(joules)
    assert list(power.value["frame_energy"]) == pytest.approx([each / 20 for each in joules])
    assert (power.value["idle_power"], power.repetition["idle_power"]) == (6.25, 1)  # one start of guests
    assert set(power.run_id) == set(rows.run_id)
    assert set(zip(power.meter, power.instances, power["combine"], strict=True)) == {("wall", 2, "mean")}
    assert [evaluate(entry) for entry in entries] == [(entry["values"], {}) for entry in entries]

    assert len(sbcvirt.load(tmp_path / "out")) == len(rows) + len(power)
    summary = pd.read_csv(tmp_path / "out" / "summary.csv").set_index("metric")
    assert (summary["mean"]["power"], summary.n["power"], summary.unit["energy"]) == (6.25, 2, "J")
    stored = b"".join(file.read_bytes() for file in (tmp_path / "out").rglob("*") if file.is_file())
    assert b"hunter2" not in stored and plug.address.encode() not in stored


def test_a_plug_that_stops_answering_leaves_a_gap_and_the_timing(lab, tmp_path, capsys):
    board = lab["lab-debian"]
    waiting = probe("sleep 0.5; : >/tmp/began; until rm /tmp/go; do sleep 0.1; done; sleep 1; echo value 7")
    with Plug("shelly-gen2") as plug:

        def unplug():
            wait_for(lambda: board.run("rm /tmp/began && echo yes", check=False))
            plug.fault = "hang up"
            board.run(": >/tmp/go")

        with meanwhile(unplug):
            meter = {"kind": plug.kind, "address": plug.address}
            study, rows, power = metered(lab, tmp_path, board.name, meter, waiting)
    assert list(rows.value) == [7] and list(power.index) == ["power", "energy"] and power.value.isna().all()
    assert "cannot be reached" in study.gaps().gap.item()
    assert "have their results but no power" in capsys.readouterr().err
    assert 6.25 in [value for _, value in log(tmp_path / "out", "power")[0]["readings"]]


def test_a_sensor_on_busybox_follows_the_load_through_a_lost_link(lab, tmp_path):
    board, sensor = lab["lab-busybox"], "/tmp/microwatts"
    board.run(f"echo 2000000 >{sensor}")
    draw = f"draw() {{ echo $1 >{sensor}.new; mv {sensor}.new {sensor}; }}"
    load = probe(f"{draw}; draw 5000000; sleep 3; draw 2000000; echo value 1")
    meter = {"kind": "board-command", "measures": "dc", "idle_seconds": 1, "settle_seconds": 0.5}
    meter["command"] = f"echo $(($(cat {sensor}) / 1000)) mW"

    def cut():
        wait_for(lambda: is_running(board, "sleep 3"))
        board.cut()

    with meanwhile(cut):
        _, _, power = metered(lab, tmp_path, board.name, meter, load)
    board.run(f"rm {sensor}")
    assert (power.value["idle_power"], power.value["power"]) == (2, pytest.approx(5, abs=1))
    # BusyBox's clock counts from the boot.
    assert log(tmp_path / "out", "power")[0]["began"] == pytest.approx(time.time(), abs=600)
    assert leftovers(board) == []


def test_a_network_run_is_placed_by_the_peers_clock(lab, tmp_path):
    meter = {"kind": "board-command", "measures": "dc", "command": "echo 3"}
    _, _, power = metered(lab, tmp_path, "lab-busybox", meter, "iperf3", settings={"seconds": 1})
    assert power.value["power"] == 3


def test_a_sensor_that_is_missing_costs_no_run(lab, tmp_path):
    meter = {"kind": "hwmon", "sensor": "ina999", "idle_seconds": 600}
    _, _, power = metered(lab, tmp_path, "lab-busybox", meter, probe("echo value 1"))
    assert power.gap.str.startswith("No hwmon sensor matches ina999").all() and len(power) == 2


def test_a_log_that_comes_later_is_read_on_resume_and_never_taken_away(lab, tmp_path):
    def resumed(**keys):
        meter = {"kind": "csv", "file": "log.csv", "measures": "wall", **keys}
        return metered(lab, tmp_path, "lab-busybox", meter)[2].loc["power"]

    assert "There is no file log.csv" in resumed().gap
    run = log(tmp_path / "out", "power")[0]
    stamps = [run["began"] + tenths / 10 for tenths in range(-100, 900)]
    lines = [f"{t + 3600:.3f},{7 if 0 <= t - run['began'] <= run['seconds'] + 0.1 else 2}\n" for t in stamps]
    (tmp_path / "log.csv").write_text("time,watts\n" + "".join(lines), encoding="utf-8")
    assert "check the meter's `clock_offset`" in resumed().gap
    assert resumed(clock_offset=3600).value == 7
    logged = len(log(tmp_path / "out", "power"))
    (tmp_path / "log.csv").unlink()
    assert resumed(clock_offset=3600).value == 7
    assert (len(log(tmp_path / "out")), len(log(tmp_path / "out", "power"))) == (1, logged)


def test_readings_typed_from_a_display(lab, tmp_path, monkeypatch):
    answers = ["2,5", "six", "6.0, 6.5 w", None, ""]
    monkeypatch.setattr(Progress, "ask", lambda *_: answers.pop(0))
    meter = {"kind": "typed", "measures": "wall", "idle_seconds": 0.1}
    _, _, power = metered(lab, tmp_path, "lab-busybox", meter, repetitions=2)
    first, second = (power[power.repetition == number] for number in (1, 2))
    assert (first.value["idle_power"], first.value["power"], answers) == (2.5, 6.25, [])
    assert "could not ask you" in second.gap["idle_power"] and "No reading was typed" in second.gap["power"]


def test_one_nodes_meter_does_not_pass_for_a_clusters(meter):
    plug, same, other = (meter("tasmota", address="127.0.0.1", channel=channel) for channel in (0, 0, 1))
    check_covers(plug, [None, same])
    check_covers(meter("rapl"), [])
    for first, others in ((plug, [None, other]), (meter("rapl"), [None]), (meter("rapl"), [meter("rapl")])):
        with pytest.raises(NoReading, match="does not measure"):
            check_covers(first, others)


def test_a_kernel_asks_on_the_terminal_that_it_inherited(monkeypatch):
    user, device = pty.openpty()
    with os.fdopen(user, "r+b", 0) as screen, os.fdopen(device, "w") as terminal:
        monkeypatch.setattr("sbcvirt.support.progress_display._terminal", lambda: terminal)
        screen.write(b"6.3\n")
        assert ProgressDisplay().ask("Watts: ") == "6.3\n"


def test_watts_in_a_table_of_ones_own_and_none_without_a_meter(tmp_path):
    head = "board,platform,benchmark,metric,unit,repetition,value\npi,native,probe,answer,count,1,3\n"
    for more, watts in (("", []), ("pi,native,power,power,W,1,6.3\n", [6.3])):
        (tmp_path / "table.csv").write_text(head + more, encoding="utf-8")
        study = sbcvirt.Study("test", data=tmp_path / "table.csv")
        experiment = study.experiment("trial", SECOND, systems=["native"])
        power = study.power(experiment)
        assert (list(power.value), list(study.measure(experiment).value)) == (watts, [3])
        assert {"meter", "gap", "run_id"} <= set(power.columns)
