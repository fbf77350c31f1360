"""`sbcvirt doctor` and `sbcvirt plan`, which change nothing."""

import csv
import io
import re

import pytest

from tests.commands.calling import FILES, sbcvirt, study_needing
from tests.helpers import cli, inventory_with, measure, probe, study_on


def fixes_of(report, experiment):
    numbers = re.findall(r"\d+", re.search(rf"^  {experiment} +(.*)", report, re.MULTILINE)[1])
    return " ".join(re.search(rf"^  \[{number}\] +(.*)", report, re.MULTILINE)[1] for number in numbers)


def test_doctor_and_plan_change_nothing(lab, tmp_path):
    with lab.extra("lab-looked-at", memory_mib=512, link_mbit=100) as board:
        before = board.run(FILES), lab["lab-peer"].run(FILES)
        report = sbcvirt(
            "doctor", board.name, "--inventory", lab.inventory, "--study", "noronha2018", "--profile", "smoke"
        ).out
        where = ("--board", board.name, "--inventory", lab.inventory, "--out", tmp_path / "out")
        plan = sbcvirt("plan", "noronha2018", *where, "--profile", "smoke", "--experiment", "sysbench")
        assert (board.run(FILES), lab["lab-peer"].run(FILES)) == before
    for line in (
        "memory +512 MiB",
        "root access +yes",
        "peer +lab-peer .* 100 Mbit/s",
        "left by sbcvirt +nothing",
        "KVM +no",
    ):
        assert re.search(f"^  {line}", report, re.MULTILINE)
    assert re.search(r"OS +Debian.*, (32|64)-bit userland, \d+ KiB pages\n", report)
    assert re.search("health checks +available: swapping.*not available: throttling", report)
    assert re.search("netperf +native: yes; lxc: yes", report) and "Every experiment can run." in report
    (row,) = csv.DictReader(io.StringIO(plan.out))
    assert list(row.values())[:6] == ["noronha2018", "lab-looked-at", "sysbench", "8", "0", "0"]
    assert float(row["space_mib"]) > 10 and plan.said.startswith("8 runs in about")
    assert not (tmp_path / "out").exists()


def test_doctor_names_every_problem_at_once(lab, tmp_path):
    entry = {"user": "nosudo", "peer": None, "guest_addresses": None, "storage": {"ssd": {"path": "/mnt"}}}
    with lab.extra("lab-bare", root="bare"):
        inventory = inventory_with(lab, tmp_path, {"lab-bare": entry})
        report = sbcvirt("doctor", "lab-bare", "--inventory", inventory, "--study", "noronha2018").out
    fixes = fixes_of(report, "nuttcp")
    for problem in ("install nuttcp", "install lxc", "linux-perf", "needs root", "`peer`", "guest_addresses"):
        assert problem in fixes
    assert "Run the command below" in fixes and report.count("install lxc") == 1
    assert report.endswith(f"\n  sbcvirt setup lab-bare --study noronha2018 --inventory {inventory}\n")
    assert re.search("root access +no: sudo needs a password", report)
    assert re.search("storage ssd +The medium ssd of lab-bare was not found", report)


def test_doctor_counts_the_configurations_that_fit(lab, tmp_path):
    systems = "[System('native', instances=n) for n in (1, 16)]"
    study = study_needing(tmp_path, "sh", systems=systems, options="memory=lambda _: 20e6")
    report = sbcvirt("doctor", "lab-busybox", "--inventory", lab.inventory, "--study", study).out
    assert "native: 1 of 2 [1]" in report and "[1]  Does not fit the board's memory" in report


def test_plan_tells_what_is_done_skipped_and_recorded(lab, tmp_path):
    out = tmp_path / "out"
    measure(study_on(lab, "lab-busybox", out), probe("echo value 1"), name="other")
    study = study_needing(tmp_path, "sh", "absent", options="writes=lambda _: 2**20")
    where = ("--board", "lab-busybox", "--inventory", lab.inventory, "--out", out)
    plan = sbcvirt("plan", study, *where, "--repetitions", 3)
    can, cannot = csv.DictReader(io.StringIO(plan.out))
    assert (can["runs"], can["space_mib"], can["written_mib"]) == ("3", "1.0", "3.0")
    assert (cannot["runs"], cannot["skipped"]) == ("0", "1")
    assert cannot["why_skipped"].startswith("absent is not installed")
    recorded = sbcvirt("plan", study, "--out", out)
    assert recorded.out == "study,board,origin,measurements\ntest,lab-busybox,measured,1\n"
    assert "nothing would run" in recorded.said


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (("plan", "noronha208"), "Did you mean 'noronha2018'"),
        (("plan", "noronha2018", "-p", "profil", "smoke"), "Did you mean 'profile'"),
        (("plan", "noronha2018", "--experiment", "steam"), "Did you mean 'stream'"),
        (("doctor", "nowhere", "--profile", "quik"), "Did you mean 'quick'"),
        (("setup", "nowhere", "--study", "absent.ipynb"), "Check the path"),
        (("clean", "nowhere"), "Unknown board 'nowhere'"),
    ],
)
def test_bad_input_is_refused_with_the_next_step(arguments, advice):
    assert advice in sbcvirt(*arguments).error


def test_a_board_that_is_off_gives_no_traceback():
    done = cli("clean", "root@127.0.0.1:1")
    assert done.returncode == 1 and done.stderr.startswith("sbcvirt: Cannot reach")
