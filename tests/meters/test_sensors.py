"""Meters on the board, and commands: against files and output in the documented form."""

import os
import time
from pathlib import Path

import pytest

from sbcvirt.meters import command
from sbcvirt.meters.base import NoReading
from sbcvirt.support import shell
from tests.helpers import wait_for

RAILS = """\
   3V3_SYS_A current(1)=0.10000000A
  VDD_CORE_A current(7)=2.00000000A
      HDMI_A current(22)=0.02000000A
   3V3_SYS_V volt(9)=3.30000000V
  VDD_CORE_V volt(15)=0.80000000V
      HDMI_V volt(23)=5.00000000V
     EXT5V_V volt(24)=5.10000000V
      BATT_V volt(25)=0.00000000V
"""


@pytest.fixture
def sysfs(tmp_path, monkeypatch):
    monkeypatch.setenv("SBCVIRT_SYSROOT", str(tmp_path / "a root"))

    def add(folder, device=None, **files):
        (path := tmp_path / "a root/sys/class" / folder).mkdir(parents=True)
        for name, content in files.items():
            (path / name).write_text(f"{content}\n", encoding="utf-8")
        if device:
            (path / "device").symlink_to(f"../../../{device}")

    return add


def one_reading(meter, board):
    script = shell.library("board/basics", "meters/sampler") + shell.call(
        "read_meter", meter.script(board.run)
    )
    (reading,) = meter.readings(board.run(script))
    assert reading.time == pytest.approx(time.monotonic(), abs=600)
    return reading.value


def test_hwmon_is_found_by_what_it_is(sysfs, meter, board):
    sysfs("hwmon/hwmon0", name="cpu_thermal")
    assert "No hwmon sensor matches ina*" in meter("hwmon").describe(board)
    sysfs("hwmon/hwmon1", "1-0040", name="ina219", power1_input=3260000, in1_input=5100, curr1_input=1)
    assert meter("hwmon").describe(board) == "hwmon (dc): answers, 3.26 W"
    sysfs("hwmon/hwmon2", "1-0041", name="ina219", label="fan supply", power1_input=500000)
    sysfs("hwmon/hwmon3", "1-0042", name="ina3221", in2_input=5000, curr2_input=840)
    assert "labels: 1-0040 ina219, 1-0041 ina219 fan supply." in meter("hwmon", sensor="ina219").describe(
        board
    )
    assert one_reading(meter("hwmon", sensor="1-0041"), board) == 0.5
    assert one_reading(meter("hwmon", sensor="fan supply"), board) == 0.5
    assert one_reading(meter("hwmon", sensor="ina3221", channel=2), board) == 4.2
    assert "no power on channel 3" in one_reading(meter("hwmon", sensor="ina3221", channel=3), board)


@pytest.mark.parametrize("channel", [4, 7])
def test_an_ina3221s_shunt_voltages_and_sums_are_no_channels(sysfs, meter, board, channel):
    rails = {"in1_input": 5000, "curr1_input": 1200, "in4_input": 6000, "in7_input": 9000}
    sysfs("hwmon/hwmon1", "1-0040", name="ina3221", curr4_input=1800, **rails)
    assert meter("hwmon").describe(board) == "hwmon (dc): answers, 6.00 W"
    said = meter("hwmon", channel=channel).describe(board)
    assert f"no reading. An INA3221 measures power on channels 1 to 3, not on {channel}." in said


def test_rapl_counts_each_package_once(sysfs, meter, board):
    assert "The board has no RAPL" in meter("rapl").describe(board)
    zones = {"intel-rapl:0": "package-0", "intel-rapl:0:0": "core", "intel-rapl:1": "package-1"}
    zones |= {"intel-rapl:2": "psys", "intel-rapl-mmio:0": "package-0"}
    for number, (zone, name) in enumerate(zones.items()):
        sysfs(f"powercap/{zone}", name=name, energy_uj=number, max_energy_range_uj=262143328850)
    assert one_reading(meter("rapl"), board) == [[0, 262143328850], [2, 262143328850]]
    assert one_reading(meter("rapl", sensor="psys"), board) == [[3, 262143328850]]
    assert "one of: core, package-0, package-1, psys" in meter("rapl", sensor="dram").describe(board)
    assert "counter does not increase" in meter("rapl").describe(board)
    sysfs("powercap/intel-rapl:3", name="package-2", max_energy_range_uj=1)
    assert "Log in as root" in one_reading(meter("rapl"), board)


@pytest.mark.parametrize(
    ("output", "status", "expected"),
    [
        (RAILS, 0, "pi5-pmic (rails): answers, 2.03 W"),
        ("".join(RAILS.splitlines(keepends=True)[:4]), 0, "each rail's current and voltage"),
        ('error=1 error_msg="Command not registered"', 0, "needs a Raspberry Pi 5"),
        ("", 255, "ended with status 255"),
    ],
)
def test_the_pmic_sums_its_rails(meter, board, tmp_path, monkeypatch, output, status, expected):
    script = f'#!/bin/sh\n[ "$*" = pmic_read_adc ] && echo {shell.word(output)}; exit {status}\n'
    (tmp_path / "vcgencmd").write_text(script, encoding="utf-8")
    (tmp_path / "vcgencmd").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    assert expected in meter("pi5-pmic").describe(board)


def test_a_reading_that_was_cut_short_is_left_out(meter):
    text = "sbcvirt-reading 10.5\n12.5\n\nsbcvirt-status 0\nsbcvirt-reading 11.5\n1"
    assert meter("board-command", command="x", measures="dc").readings(text) == [(10.5, 12.5)]


@pytest.mark.parametrize(
    ("text", "watts"),
    [
        ("5.25\n", 5.25),
        ("5,25 W\r\n", 5.25),
        ("connecting\n 5250mW \n\n", 5.25),
        ("\x1b[1m5.25e0\x1b[0m", 5.25),
    ],
)
def test_what_a_command_may_print(text, watts):
    assert command.watts_in(text) == watts


@pytest.mark.parametrize("text", ["", "0", "-1", "nan", "1e999", "5.1 V", "5.1 0.9", "error 5", "5,250 mW"])
def test_what_a_command_may_not_print(text):
    with pytest.raises(NoReading):
        command.watts_in(text)


@pytest.mark.parametrize("kind", ["command", "board-command"])
def test_a_command_and_its_output_are_never_quoted(meter, board, kind):
    def said(text):
        return meter(kind, command=text, measures="dc").describe(board)

    assert said("echo 'it'\\''s' >&2; echo $unset 4.5") == f"{kind} (dc): answers, 4.50 W"
    failed, wordy = said("echo hunter2 >&2; echo 5; exit 3"), said("echo hunter2")
    assert "status 3" in failed and "printed no watts" in wordy and "hunter2" not in failed + wordy


def test_a_command_runs_beside_the_inventory_with_only_its_own_password(meter, tmp_path, monkeypatch):
    (tmp_path / "read.sh").write_text('echo "$SBCVIRT_PASSWORD$SBCVIRT_PASSWORD_METER_PI"', encoding="utf-8")
    monkeypatch.setenv("SBCVIRT_PASSWORD", "1")
    monkeypatch.setenv("SBCVIRT_PASSWORD_METER_PI", "7")
    assert meter("command", command="sh read.sh", measures="dc").reader("pi")() == 7


def test_a_command_that_hangs_is_ended_with_its_children(meter, tmp_path, monkeypatch):
    monkeypatch.setattr(command, "TIMEOUT_SECONDS", 1.5)
    with pytest.raises(NoReading, match="must print one reading and exit"):
        meter("command", command="sleep 600 & echo $! >pid; wait", measures="dc").reader("pi")()
    child = Path("/proc", (tmp_path / "pid").read_text(encoding="utf-8").strip(), "cwd")
    wait_for(lambda: not child.exists())
