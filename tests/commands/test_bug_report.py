"""`sbcvirt bug-report` has what a developer needs, and nothing that identifies the user."""

import socket
from importlib.metadata import version
from pathlib import Path

import pytest

import sbcvirt
from sbcvirt.commands import bug_report
from tests.command import run
from tests.helpers import inventory_with, log, measure, probe, study_on, write_notebook

REPORT = Path("sbcvirt-bug-report.txt")
# A sysbench of unknown hardware, which prints names as real programs do.
BROKEN = """#!/bin/sh
[ "$1" = --version ] && exec echo sysbench 1.0.20.1
echo "FATAL: no timer on this Raspberry Pi ($(uname -n), 192.168.7.23, dc:a6:32:01:02:03)" >&2
echo "see /home/maria/notes, or ask pi@gateway.lan about Zephyr" >&2
exit 3
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (place := tmp_path / "acme-project").mkdir()
    monkeypatch.chdir(place)
    monkeypatch.delenv("SBCVIRT_INVENTORY", raising=False)
    return place


def written(*arguments):
    REPORT.unlink(missing_ok=True)
    done = run("bug-report", *arguments)
    assert done.status == 0, done.stderr
    return REPORT.read_text(encoding="utf-8")


def test_it_has_versions_doctor_and_each_failure_once_without_names(lab, folder):
    with lab.extra("lab-cellar") as board:
        board.run(f"cat >/usr/local/bin/sysbench <<'END'\n{BROKEN}END\nchmod +x /usr/local/bin/sysbench")
        host = board.run("uname -n").strip()
        inventory = inventory_with(
            lab, folder, {"lab-cellar": {"user": "nosudo", "storage": {"vault": "/mnt/payroll/disk"}}}
        )
        measure(study_on(lab, "lab-cellar", "results", inventory), "sysbench", repetitions=2)
        text = written("lab-cellar", "--inventory", inventory, "--study", "overhead", "--remove", "zephyr")
    assert [record["status"] for record in log("results")] == ["failed"] * 2
    assert f"sbcvirt {version('sbcvirt')}\n" in text and f"pandas {version('pandas')}\n" in text
    assert "Debian GNU/Linux 12" in text and "overhead, quick profile" in text
    assert text.count("## sysbench on native, board-1: failed") == 1
    assert "-- stderr\nFATAL: no timer on this Raspberry Pi (" in text and "sysbench cpu" in text
    assert "sysbench 1.0.20.1" in text
    private = [
        host,
        "cellar",
        "lab-peer",
        "nosudo",
        "maria",
        "gateway",
        "Zephyr",
        "acme",
        "dc:a6",
        "vault",
        "payroll",
    ]
    assert [word for word in (*private, "192.168.", "10.77.", str(lab.key.parent)) if word in text] == []


@pytest.mark.parametrize(
    ("benchmark", "settings"),
    [
        (probe("echo token s3cret; exit 1"), {}),
        ("time", {"script": "echo token s3cret; exit 1"}),
        ("dd_syscalls", {"neighbours": sbcvirt.Neighbour(probe("echo token s3cret >&2; exit 1"))}),
    ],
    ids=["own benchmark", "own script", "own neighbour"],
)
def test_the_users_own_commands_are_included_only_with_raw(lab, benchmark, settings):
    measure(study_on(lab, "lab-debian", "results"), benchmark, settings=settings)
    assert "add --raw" in run("bug-report", "--out", "other.txt").stderr
    assert "s3cret" not in (text := written()) and "on native, board-1: failed" in text
    assert "probe" not in text
    assert "token s3cret" in written("--raw")


def test_a_run_that_succeeded_can_be_added_to_report_a_wrong_value(lab):
    rows = measure(study_on(lab, "lab-debian", "out"), "sysbench", settings={"events": 10})
    assert "events per second" not in written("--data", "out")
    text = written("--data", "out", "--run", rows.run_id.iloc[0])
    assert "events per second" in text and "-- health checks" in text and str(rows.value.iloc[0]) in text
    assert "has no run 123" in run("bug-report", "--data", "out", "--run", "123", "--out", "new.txt").stderr
    assert not Path("new.txt").exists()


def test_a_board_that_cannot_be_reached_is_reported_too(ssh_home, unused_port):
    hosts = f"Host attic\nHostName 127.0.0.1\nPort {unused_port}\nUser maria\n"
    (ssh_home / "hosts").write_text(hosts, encoding="utf-8")
    text = written("attic", "--study", "start_here")
    assert "doctor stopped: Cannot reach" in text and "attic" not in text and "maria" not in text
    assert f"port {unused_port}" in text


def test_a_crash_of_doctor_is_reported_without_this_computers_folders(lab, monkeypatch):
    monkeypatch.setattr(bug_report, "examine", lambda *_: [{}[socket.gethostname()]])
    text = written("lab-debian", "--inventory", lab.inventory, "--study", "start_here")
    assert "KeyError" in text and "sbcvirt/commands/bug_report.py" in text
    assert str(Path(sbcvirt.__file__).parents[1]) not in text


def test_an_own_notebook_is_examined_only_with_raw(lab, folder):
    declaration = "declared = [study.experiment('payroll', 'sysbench', systems=['native'])]"
    where = ("lab-debian", "--inventory", lab.inventory, "--study", "start_here")
    where += ("--study", write_notebook(folder / "mine.ipynb", declaration))
    assert "payroll" not in written(*where) and "payroll" in written(*where, "--raw")


def test_the_inventory_of_a_stored_command_is_in_no_report_or_export(lab, folder):
    missing = probe("absent", needs=[sbcvirt.Tool("absent", packages={"apt": "absent"})])
    measure(study_on(lab, "lab-debian", "results", inventory_with(lab, folder, {})), missing)
    (skip,) = log("results")
    assert "acme-project" in skip["reason"]
    Path("boards.toml").unlink()
    assert run("export", "results", "--out", "copy", "--raw").status == 0
    assert "--inventory path-1`" in log("copy")[0]["reason"]
    text = written("--run", skip["run_id"], "--raw")
    assert '{"missing_tool": 1}' in text and "is not installed" in text and "acme" not in text


def test_a_campaign_that_cannot_be_read_is_reported_too():
    Path("results").mkdir()
    Path("results/campaign.json").write_text("{", encoding="utf-8")
    assert "The campaign cannot be read" in written()


def test_it_replaces_no_file_and_names_a_wrong_folder():
    REPORT.write_text("mine", encoding="utf-8")
    assert "exists already" in run("bug-report").stderr and REPORT.read_text(encoding="utf-8") == "mine"
    assert "There is no folder none" in run("bug-report", "--out", "none/new.txt").stderr
    assert "Give --data the output folder" in run("bug-report", "--data", "none", "--out", "new.txt").stderr
