"""The real health.sh, run against files laid out as on real boards, and against real processes."""

import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from sbcvirt.board.health import assess, conclude, temperature, too_hot
from sbcvirt.support.codes import health_code_of
from sbcvirt.support.shell import call, library, pairs

ZONE = "sys/class/thermal/thermal_zone"
COOLER = "sys/class/thermal/cooling_device"
POLICY = "sys/devices/system/cpu/cpufreq/policy"
FIRMWARE = "sys/devices/platform/soc/soc:firmware/get_throttled"
ALARM = "sys/class/hwmon/hwmon1/in0_lcrit_alarm"
THROTTLES = "sys/devices/system/cpu/cpu0/thermal_throttle/core_throttle_count"
JOB = 500


def verdict_of(health):
    words, code = conclude(health.causes, [], health.otherwise)
    assert code == health_code_of(words), "records without a code must get the same one"
    return words


def process(pid, parent, ticks, name="sh", flags=4194560, reaped=0, pages=0):
    stat = f"{pid} ({name}) S {parent} 1 1 0 -1 {flags} 9 9 0 0 {ticks} 0 {reaped} 0 20 0 1 0 35 0 {pages}"
    return {f"proc/{pid}/stat": stat}


def vmstat(pswpin=7, pswpout=9, oom_kill=1):
    return {"proc/vmstat": f"nr_free_pages 5\npswpin {pswpin}\npswpout {pswpout}\noom_kill {oom_kill}"}


def policy(number, top, slow=50, fast=1000):
    return {
        f"{POLICY}{number}/scaling_governor": "performance",
        f"{POLICY}{number}/scaling_max_freq": top,
        f"{POLICY}{number}/scaling_cur_freq": top,
        f"{POLICY}{number}/stats/time_in_state": f"600000 {slow}\n{top} {fast}",
    }


def bound(number, trip, device="cpufreq-cpu0"):
    return {f"{ZONE}0/cdev{number}_trip_point": trip, f"{ZONE}0/cdev{number}/type": device}


BARE = {
    "proc/uptime": "100.00 300.00",
    "proc/stat": "cpu  1000 0 500 38000 500 0 0 0 0 0\ncpu0 250 0 125 9500 125 0 0 0 0 0\nbtime 7200",
    "proc/meminfo": "MemTotal: 124000 kB\nSwapTotal: 0 kB",
    **process(1, 0, 300, "init"),
    **process(JOB, 1, 5),
}
PI4 = {
    **BARE,
    **vmstat(),
    **policy(0, 1500000),
    "proc/meminfo": "SwapTotal: 102396 kB",
    f"{ZONE}0/temp": 48686,
    f"{ZONE}0/trip_point_0_type": "critical",
    f"{ZONE}0/trip_point_0_temp": 110000,
    "sys/class/hwmon/hwmon0/name": "cpu_thermal",
    "sys/class/hwmon/hwmon1/name": "rpi_volt",
    ALARM: 0,
    FIRMWARE: 0,
}
BIG_LITTLE = {
    **BARE,
    **vmstat(),
    **policy(0, 1416000),
    **policy(4, 1800000),
    f"{ZONE}0/temp": 45000,
    f"{ZONE}0/trip_point_0_type": "passive",
    f"{ZONE}0/trip_point_0_temp": 70000,
    f"{ZONE}0/trip_point_1_type": "passive",
    f"{ZONE}0/trip_point_1_temp": 75000,
    **bound(0, 0, "cpufreq-cpu4"),
    **bound(1, 1),
    f"{ZONE}1/temp": 47500,
    f"{ZONE}1/trip_point_0_type": "active",
    f"{ZONE}1/trip_point_0_temp": 40000,
    f"{COOLER}0/type": "cpufreq-cpu4",
    f"{COOLER}0/cur_state": 0,
    f"{COOLER}1/type": "pwm-fan",
    f"{COOLER}1/cur_state": 3,
}
# The trip points of Linux's sun50i-h616.dtsi, which binds none of them.
H616 = {
    **BARE,
    **policy(0, 1416000),
    f"{ZONE}0/temp": 59000,
    f"{ZONE}0/policy": "step_wise",
    f"{ZONE}0/trip_point_0_type": "passive",
    f"{ZONE}0/trip_point_0_temp": 60000,
    f"{ZONE}0/trip_point_1_type": "passive",
    f"{ZONE}0/trip_point_1_temp": 70000,
    f"{ZONE}0/trip_point_2_type": "critical",
    f"{ZONE}0/trip_point_2_temp": 110000,
    f"{COOLER}0/type": "cpufreq-cpu0",
    f"{COOLER}0/cur_state": 0,
}
ALLOCATOR = H616 | bound(0, 1) | {f"{ZONE}0/policy": "power_allocator"}
ONDEMAND = {f"{POLICY}0/scaling_governor": "ondemand"}
X86 = {
    **BARE,
    THROTTLES: 12,
    f"{ZONE}0/temp": 85000,
    f"{ZONE}0/trip_point_0_type": "passive",
    f"{ZONE}0/trip_point_0_temp": -274000,
}
# Ten seconds on, with one of four cores busy.
BUSY = "cpu  1900 0 600 40900 600 0 0 0 0 0"
LATER = {"proc/uptime": "110.00 330.00", "proc/stat": f"{BUSY}\nbtime 7200"}


class StandIn:
    def __init__(self, shell, folder):
        self.shell, self.root, self.bin = shell, folder / "a root", folder / "bin"
        self.bin.mkdir()

    def run(self, *pids, root=""):
        done = subprocess.run(
            [*self.shell, "-euc", library("board/health") + call("health_snapshot", *pids)],
            env={"PATH": f"{self.bin}:{os.environ['PATH']}", "SBCVIRT_SYSROOT": str(root)},
            capture_output=True,
            text=True,
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    def snapshot(self, files):
        shutil.rmtree(self.root, ignore_errors=True)
        for name, text in files.items():
            if text is not None:
                (self.root / name).parent.mkdir(parents=True, exist_ok=True)
                (self.root / name).write_text(f"{text}\n", encoding="utf-8")
        return self.run(JOB, root=self.root)

    def health(self, files, changes):
        clocks = policy(0, 1416000, fast=2000) | policy(4, 1800000, fast=2000)
        if FIRMWARE in files:
            clocks = policy(0, 1500000, fast=2000)
        moved = {name: text for name, text in clocks.items() if name in files and "time_in" in name}
        return assess(self.snapshot(files), self.snapshot(files | LATER | moved | changes), cores=4)

    def vcgencmd(self, script):
        (self.bin / "vcgencmd").write_text(f"#!/bin/sh\n{script}\n", encoding="utf-8")
        (self.bin / "vcgencmd").chmod(0o755)


@pytest.fixture(params=["dash", "busybox"])
def board(request, tmp_path):
    program = shutil.which(request.param)
    if not program:
        pytest.skip(f"{request.param} is not installed")
    if request.param == "dash":
        return StandIn([program], tmp_path)
    board = StandIn([program, "sh"], tmp_path)
    for applet in ("awk", "grep"):
        (board.bin / applet).symlink_to(program)
    return board


def test_a_quiet_pi_passes_every_check(board):
    health = board.health(PI4, {f"{ZONE}0/temp": 61300})
    assert (verdict_of(health), health.celsius, health.host_cpu) == ("ok", 61.3, 25.0)
    assert list(health.checks.values()) == ["ok"] * 8


@pytest.mark.parametrize(
    ("files", "changes", "verdict"),
    [
        (PI4, {FIRMWARE: "50000"}, "tainted: throttling, under-voltage"),
        (PI4, {"proc/stat": f"{BUSY}\nbtime 10800"}, "tainted: date was set"),
        (PI4, {"proc/stat": f"{BUSY}\nbtime 3600"}, "tainted: date was set"),
        (PI4, {FIRMWARE: "80000"}, "tainted: throttling"),
        (PI4 | {FIRMWARE: "20000"}, {}, "unknown"),
        (PI4 | {FIRMWARE: "10000"}, {}, "unknown"),
        (PI4 | {FIRMWARE: "20000"}, {FIRMWARE: "20002"}, "tainted: throttling"),
        (PI4 | {FIRMWARE: "20000"}, {FIRMWARE: "60000"}, "tainted: throttling"),
        (PI4, {FIRMWARE: None}, "unknown"),
        (PI4 | {FIRMWARE: None}, {ALARM: 1}, "tainted: under-voltage"),
        (PI4 | {FIRMWARE: None}, {f"{ZONE}0/temp": 82000}, "tainted: temperature"),
        (PI4 | {FIRMWARE: None, f"{ZONE}0/temp": None}, {}, "unknown"),
        (PI4, vmstat(pswpout=900), "tainted: swapping"),
        (PI4, vmstat(oom_kill=2), "tainted: out of memory"),
        (PI4, vmstat(pswpout=9000) | process(JOB, 1, 5, pages=90000), "tainted: swapping"),
        (PI4, vmstat(pswpout=9000) | process(9, 1, 0, pages=9000), "tainted: swapping, other load"),
        (PI4, vmstat(pswpout=90000) | process(9, 1, 0, pages=9000), "tainted: swapping"),
        (PI4, vmstat(oom_kill=2) | process(9, 1, 0, pages=9000), "tainted: out of memory, other load"),
        (PI4, process(9, 1, 0, pages=9000), "ok"),
        (PI4 | {"proc/vmstat": None}, {}, "unknown"),
        (PI4, process(1, 0, 490), "ok"),
        (PI4, process(1, 0, 510), "tainted: other load"),
        (PI4, process(1, 0, 300, reaped=900), "tainted: other load"),
        (PI4, process(1, 0, 300, reaped=900) | {f"proc/{JOB}/stat": None}, "unknown"),
        (PI4, process(1, 0, 305) | {"proc/uptime": "100.05 300.00"}, "ok"),
        (PI4, {"proc/stat": "cpu  1900 0 600 40500 600 0 0 400 0 0"}, "tainted: other load"),
        (PI4 | process(9, 1, 5000), {"proc/9/stat": None}, "unknown"),
        (PI4 | {"proc/1/stat": None}, {}, "unknown"),
        (PI4, {"proc/uptime": "20.00 60.00"}, "unknown"),
        (BIG_LITTLE, {}, "ok"),
        (BIG_LITTLE, policy(4, 1800000, slow=350, fast=1700), "tainted: clock"),
        (BIG_LITTLE, {f"{POLICY}4/scaling_max_freq": 600000}, "tainted: clock"),
        (BIG_LITTLE, {f"{POLICY}0/scaling_governor": "powersave"}, "tainted: clock"),
        (
            BIG_LITTLE | {f"{POLICY}4/scaling_governor": "ondemand"},
            {f"{POLICY}4/stats/time_in_state": "600000 950\n1800000 1100"},
            "ok",
        ),
        (BIG_LITTLE | {f"{ZONE}0/temp": None, f"{ZONE}1/temp": None}, {}, "ok"),
        (BIG_LITTLE, {f"{ZONE}0/temp": 71000, f"{COOLER}0/cur_state": 2}, "tainted: throttling, temperature"),
        (H616, {f"{ZONE}0/temp": 74000}, "ok"),
        (H616, {f"{ZONE}0/temp": 81000}, "tainted: temperature"),
        (H616 | bound(0, 0), {f"{ZONE}0/temp": 62000}, "tainted: temperature"),
        (H616 | bound(0, 0, "pwm-fan") | bound(1, -1), {f"{ZONE}0/temp": 62000}, "ok"),
        (H616 | bound(0, 1) | ONDEMAND, {f"{ZONE}0/temp": 65000}, "ok"),
        (H616 | bound(0, 1, "pwm-fan") | bound(10, 1), {f"{ZONE}0/temp": 70000}, "tainted: temperature"),
        (ALLOCATOR | ONDEMAND, {}, "ok"),
        (ALLOCATOR | ONDEMAND, {f"{ZONE}0/temp": 65000}, "unknown"),
        (ALLOCATOR, {f"{ZONE}0/temp": 65000}, "ok"),
        (ALLOCATOR, {f"{ZONE}0/temp": 65000, f"{COOLER}0/cur_state": 1}, "tainted: throttling"),
        (ALLOCATOR, {f"{ZONE}0/temp": 70000}, "tainted: temperature"),
        (X86, {}, "ok"),
        (X86 | {f"{ZONE}0/temp": 60000}, {THROTTLES: 13}, "tainted: throttling"),
        (BARE, {}, "unknown"),
        (BARE | {f"{ZONE}0/temp": 0}, {}, "unknown"),
        (BARE, process(77, 1, 900), "tainted: other load"),
    ],
)
def test_verdict(board, files, changes, verdict):
    assert verdict_of(board.health(files, changes)) == verdict


def test_vcgencmd_is_preferred_and_the_file_stands_in_when_it_fails(board):
    board.vcgencmd("echo throttled=0x50005")
    assert pairs(board.snapshot(PI4))["throttled"] == "0x50005"
    board.vcgencmd("echo VCHI initialization failed; exit 255")
    assert pairs(board.snapshot(PI4))["throttled"] == "0x0"


def test_foreign_time_leaves_out_our_descendants_and_kernel_threads(board):
    files = (
        BARE
        | process(2, 0, 7000, "kthreadd", flags=2129984)
        | process(30, 2, 7000, "kworker/0:1", flags=69238880)
        | process(501, JOB, 7000, "a) S 1 (b")
        | process(40, 501, 7000)
        | process(50, 1, 3_000_000_000, "tmux: (a) b")
        | process(5000, 1, 20, "two\nlines", reaped=1)
        | {"proc/60/stat/unreadable": "", "proc/61/cmdline": ""}
    )
    assert pairs(board.snapshot(files))["foreign_ticks"] == "3000000321"


@pytest.mark.parametrize(("stranger", "verdict"), [(0, "unknown"), (500, "tainted")])
def test_an_orphan_of_ours_that_ends_is_no_other_load_and_hides_none(board, stranger, verdict):
    before = board.snapshot(BARE | process(50, 1, 0))
    later = (
        {"proc/uptime": "101.00 300.00"} | process(1, 0, 300, "init", reaped=400) | process(50, 1, stranger)
    )
    after = board.snapshot(BARE | later).replace(f"ours={JOB}", "ours=")
    assert assess(before, after, 1).checks["other_load"] == verdict


@pytest.mark.parametrize("garbage", ["", "uptime=nan\nthrottled=error\ncpu=1 x\npolicy0.max_freq=<unknown>"])
def test_no_readings_are_unknown(board, garbage):
    health = assess(board.snapshot({}), garbage, 1)
    assert (verdict_of(health), health.celsius, health.host_cpu) == ("unknown", None, None)
    assert set(assess(garbage, garbage, 1).checks.values()) == {"unknown"}


@pytest.mark.parametrize(
    ("files", "limit", "wait"),
    [
        (PI4, None, False),
        (PI4, 45, True),
        (PI4 | {f"{ZONE}0/temp": 71000}, None, True),
        (PI4 | {f"{ZONE}0/temp": 71000}, 75, False),
        (PI4 | {FIRMWARE: "80008"}, None, True),
        (PI4 | {FIRMWARE: "50005"}, None, False),
        (BIG_LITTLE, None, False),
        (BIG_LITTLE | {f"{ZONE}0/temp": 66000}, None, True),
        (BIG_LITTLE | {f"{COOLER}0/cur_state": 1}, None, True),
        (H616 | {f"{ZONE}0/temp": 63000}, None, False),
        (H616 | {f"{ZONE}0/temp": 71000}, None, True),
        (H616 | bound(0, 0), None, True),
        (ALLOCATOR, None, False),
        (ALLOCATOR | {f"{ZONE}0/temp": 66000}, None, True),
        (H616 | bound(0, 1) | {f"{ZONE}0/temp": 62000}, None, False),
        (BARE, 10, False),
    ],
)
def test_when_to_wait_for_the_board_to_cool(board, files, limit, wait):
    assert too_hot(board.snapshot(files), limit) is wait


def test_temperature_is_the_hottest_zone(board):
    assert temperature(board.snapshot(BIG_LITTLE)) == 47.5
    assert temperature(board.snapshot(BARE)) is None


@pytest.mark.skipif(not Path("/proc/1/stat").exists(), reason="needs Linux's /proc")
def test_a_real_busy_process_taints_a_run_unless_it_is_ours(board):
    with subprocess.Popen(["sh", "-c", "while :; do :; done"]) as busy:
        try:
            before, stat = board.run(), Path(f"/proc/{busy.pid}/stat")
            while int(stat.read_text(encoding="utf-8").split()[13]) < 50:
                time.sleep(0.05)
            after, as_ours = board.run(), board.run(os.getpid())
        finally:
            busy.kill()
    assert "other_load" in assess(before, after, cores=1).causes
    assert int(pairs(as_ours)["foreign_ticks"]) < int(pairs(after)["foreign_ticks"]) - 40
