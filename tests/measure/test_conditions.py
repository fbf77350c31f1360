"""Health, settings and storage media in live runs. Sensors and governors are files laid out as on a board."""

import signal

import pytest

from sbcvirt import System, load
from sbcvirt.measure import cooling
from tests.figures.marks import footnote, marks
from tests.helpers import (
    Controller,
    cli,
    inventory_with,
    is_running,
    leftovers,
    log,
    meanwhile,
    measure,
    printed,
    probe,
    study_on,
    wait_for,
    write_notebook,
)

ZONE = "/sys/class/thermal/thermal_zone0/temp"
GOVERNORS = "/sys/devices/system/cpu/cpu[0-9]*/cpufreq/scaling_governor"
LAY_OUT = r"""
set -e
mount -t tmpfs tmpfs /sys/class/thermal
mkdir /sys/class/thermal/thermal_zone0
echo 45000 >/sys/class/thermal/thermal_zone0/temp
printf '#!/bin/sh\necho throttled=$(cat /tmp/flags)\n' >/usr/bin/vcgencmd
chmod +x /usr/bin/vcgencmd
echo 0x0 >/tmp/flags
cpus=$(ls -d /sys/devices/system/cpu/cpu[0-9]*)
mount -t tmpfs tmpfs /sys/devices/system/cpu
for cpu in $cpus; do
    mkdir -p $cpu/cpufreq
    echo ondemand >$cpu/cpufreq/scaling_governor
    echo ondemand performance >$cpu/cpufreq/scaling_available_governors
done
"""


@pytest.fixture
def pi(lab):
    with lab.extra("lab-sensors") as board:
        board.run(LAY_OUT)
        yield board


@pytest.mark.alone
@pytest.mark.sees_load
def test_no_sensors_is_unknown_and_other_load_is_seen(lab, tmp_path):
    board, study = lab["lab-debian"], study_on(lab, "lab-debian", tmp_path, tainted="keep")
    own_work = probe("timeout 1 sh -c 'while :; do :; done'; echo value 1")
    # Time that this machine's own host steals counts as other load, so one clean run of each is enough.
    alone = measure(study, own_work, ["native", "lxc"], 3, name="alone")
    assert set(alone[alone.health == "unknown"].platform) == {"native", "lxc"}
    pid = board.run("sh -c 'while :; do :; done' >/dev/null 2>&1 </dev/null & echo $!")
    try:
        assert list(measure(study, probe("sleep 1; echo value 1")).health) == ["tainted: other load"]
    finally:
        board.run(f"kill {pid}")


@pytest.mark.alone
def test_tainted_runs_can_be_kept_and_marked_or_dropped_or_redone(lab, pi, tmp_path):
    sagging = probe(
        "echo >>/tmp/n; n=$(wc -l </tmp/n); [ $n != 3 ] || echo 0x50005 >/tmp/flags; echo value $n"
    )

    def run(**parameters):
        study = study_on(lab, pi.name, tmp_path, **parameters)
        return study, measure(study, sagging, repetitions=3)

    study, rows = run(tainted="keep")
    assert list(rows.health) == ["ok", "ok", "tainted: throttling, under-voltage"]
    figure = study.figure(1, rows, x="board", title="Trial", label="Answer")
    assert list(marks(figure).tainted) == [True]
    assert "Tainted runs" in footnote(figure) and "under-voltage" in study.caption(1)

    assert list(run(tainted="drop")[1].value.dropna()) == [1, 2]
    assert list(load(tmp_path, tainted="drop").value) == [1, 2]
    pi.run("echo 0x0 >/tmp/flags")
    assert list(run(tainted="redo")[1].value) == [1, 2, 4]
    assert len(log(tmp_path)) == 4


@pytest.mark.alone
def test_a_hot_board_is_waited_for_within_a_limit(lab, pi, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(cooling, "_STEP_SECONDS", 1)
    thermometer = probe(f"echo value $(cat {ZONE})")
    pi.run(f"echo 78000 >{ZONE}")
    with meanwhile(lambda: pi.run(f"sleep 3; echo 50000 >{ZONE}")):
        assert list(measure(study_on(lab, pi.name, tmp_path / "a"), thermometer).value) == [50000]
    pi.run(f"echo 78000 >{ZONE}")
    inventory = inventory_with(lab, tmp_path, {pi.name: {"cool_seconds": 1}})
    assert list(measure(study_on(lab, pi.name, tmp_path / "b", inventory), thermometer).value) == [78000]
    assert "still hot after 1 s" in capsys.readouterr().err
    assert log(tmp_path / "b")[0]["celsius"] == 78


def test_the_governor_is_set_for_the_run_and_restored_even_after_kill_9(lab, pi, tmp_path):
    reader = probe(f"sort -u {GOVERNORS}; echo value 1")
    rows = measure(
        study_on(lab, pi.name, tmp_path / "a"), reader, vary={"cpu_governor": ["performance", "turbo"]}
    )
    assert printed(tmp_path / "a") == ["performance\nvalue 1\n"]
    assert "has no turbo governor" in rows.gap.dropna().item()
    assert pi.run(f"sort -u {GOVERNORS}") == "ondemand\n"

    notebook = write_notebook(
        tmp_path / "slow.ipynb",
        "slow = Benchmark('slow', 'sleep 306', {'t': Metric('s', '(1)')})\n"
        "declared = [study.experiment('slow', slow, systems=[System('native', cpu_governor='performance')])]",
    )
    arguments = ("--inventory", lab.inventory, "--out", tmp_path / "b", "--board", pi.name)
    with Controller(tmp_path / "said", "run", notebook, *arguments) as controller:
        wait_for(lambda: is_running(pi, "sleep 306"))
        controller.send(signal.SIGKILL)
    assert pi.run(f"sort -u {GOVERNORS}") == "performance\n"
    assert cli("clean", pi.name, "--inventory", lab.inventory).returncode == 0
    assert pi.run(f"sort -u {GOVERNORS}") == "ondemand\n"


def test_limited_systems_get_the_fastest_kind_of_core(lab, pi, tmp_path):
    slow, fast = pi.run("awk '$1 == \"processor\" { print $3 }' /proc/cpuinfo").split()[:2]
    pi.run(
        "cd /sys/devices/system/cpu; for cpu in cpu[0-9]*; do echo 400 >$cpu/cpu_capacity; "
        f"echo 1400000 >$cpu/cpufreq/cpuinfo_max_freq; done; echo 1024 >cpu{fast}/cpu_capacity; "
        f"echo 2400000 >cpu{fast}/cpufreq/cpuinfo_max_freq"
    )
    where = probe("echo value $(grep Cpus_allowed_list /proc/self/status | cut -f 2)")
    rows = measure(study_on(lab, pi.name, tmp_path), where, [System(p, cpus=1) for p in ("native", "lxc")])
    assert list(rows.value) == [int(fast)] * 2
    assert fast != slow


HDPARM = r"""
cat >/usr/sbin/hdparm <<'END'
#!/bin/sh
if [ "$1" = -q ]; then echo "$3" >/var/tmp/cache; else echo " write-caching =  $(cat /var/tmp/cache) (on)"; fi
END
chmod +x /usr/sbin/hdparm; echo 1 >/var/tmp/cache
"""


def test_a_medium_is_measured_only_while_its_own_device_is_mounted(arm_board, tmp_path):
    arm_board.run(
        "set -e; modprobe loop; mkdir -p '/mnt/my ssd'; truncate -s 16M /var/tmp/disk\n"
        "busybox mke2fs -F /var/tmp/disk\n"
        f"losetup /dev/loop0 /var/tmp/disk; echo 0 >/sys/block/loop0/queue/rotational\n{HDPARM}"
    )
    storage = {
        "ssd": {"path": "/mnt/my ssd"},
        "named": {"path": "/mnt/my ssd", "device": "/dev/loop0"},
        "emmc": {"path": "/mnt/my ssd"},
        "raw": {"path": "/dev/loop0"},
    }
    inventory = inventory_with(arm_board.lab, tmp_path, {"lab-arm": {"storage": storage}})
    where = probe("df . | grep -o ^/dev/loop0; echo value $(cat /var/tmp/cache)")

    def run():
        study = study_on(arm_board.lab, "lab-arm", tmp_path / "out", inventory)
        return measure(
            study, where, settings={"write_cache": False}, vary={"medium": list(storage)}
        ).set_index("medium")

    assert run().gap.str.contains("was not found").all()
    arm_board.run("mount -t ext4 /dev/loop0 '/mnt/my ssd'")
    rows = run()
    assert rows.value.dropna().to_dict() == {"named": 0, "ssd": 0}
    assert printed(tmp_path / "out") == ["/dev/loop0\nvalue 0\n"] * 2
    assert "which is ssd, not emmc" in rows.gap["emmc"]
    assert "is not a folder" in rows.gap["raw"]
    assert arm_board.run("cat /var/tmp/cache; ls -A '/mnt/my ssd'") == "1\nlost+found\n"

    # The disk drops off between two runs that share their guests.
    study = study_on(arm_board.lab, "lab-arm", tmp_path / "dropped", inventory, profile="paper")
    rows = measure(
        study, probe("umount -l /dev/loop0; echo value 1"), repetitions=2, settings={"medium": "ssd"}
    )
    assert (list(rows.value.dropna()), list(rows.gap.dropna())) == ([1], ["The medium is no longer mounted."])
    assert arm_board.run("ls -A '/mnt/my ssd'; mount -t ext4 /dev/loop0 '/mnt/my ssd'") == ""
    assert cli("clean", "lab-arm", "--inventory", inventory).returncode == 0
    assert arm_board.run("ls -A '/mnt/my ssd'; umount /dev/loop0") == "lost+found\n"
    assert leftovers(arm_board) == []


def test_huge_pages_and_write_cache_are_restored_after_a_crash(arm_board, tmp_path):
    arm_board.run(HDPARM)
    storage = {"system": {"path": "/var/tmp", "device": "/dev/vda"}}
    inventory = inventory_with(arm_board.lab, tmp_path, {"lab-arm": {"storage": storage}})
    # The first run crashes the board; the scripted disk keeps its setting through that, as real ones can.
    crashing = probe(
        "[ -f /var/tmp/crashed ] || { : >/var/tmp/crashed; sync; echo b >/proc/sysrq-trigger; }\n"
        "echo value $(cat /proc/sys/vm/nr_hugepages)$(cat /var/tmp/cache)"
    )
    settings = {"medium": "system", "write_cache": False, "huge_pages": 8}
    rows = measure(
        study_on(arm_board.lab, "lab-arm", tmp_path / "out", inventory), crashing, settings=settings
    )
    assert [run["status"] for run in log(tmp_path / "out")] == ["board lost", "ok"]
    assert list(rows.value) == [80]
    assert (
        arm_board.run("cat /proc/sys/vm/nr_hugepages /var/tmp/cache; ls -A /var/tmp | grep sbcvirt || :")
        == "0\n1\n"
    )
