"""Programs and campaigns of release 0.1.0 keep working. README.md says where the files come from.

Corrections to that release's runs are in tests/measure/test_changes.py.
"""

import json
import os
import runpy
import shutil
from pathlib import Path

import pytest

from sbcvirt import load
from tests.helpers import log, measure, probe, study_on

RELEASE = Path(__file__).parent / "0.1.0"
ROWS = log(RELEASE, "rows")
LOGS = ("runs", "facts", "raw")


@pytest.fixture
def run(local, tmp_path, monkeypatch):
    """Runs one of the user's files in tmp_path."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SBCVIRT_INVENTORY", str(local.inventory))
    return lambda name: runpy.run_path(str(RELEASE / name), run_name="__main__")


@pytest.fixture
def results(tmp_path):
    return shutil.copytree(RELEASE / "results", tmp_path / "results")


def old_columns(rows):
    return json.loads(rows[list(ROWS[0])].to_json(orient="records"))


def as_if_measured_here(results, local):
    """Other hardware is refused, so the copy gets this machine's facts under the names that 0.1.0 stored."""
    fresh = results.with_name("fresh")
    measure(study_on(local, "local", fresh), probe("echo value 1"))
    (run,) = log(fresh)
    stored = {line["id"]: line["facts"] for line in log(fresh, "facts")}
    setup = stored[run["setup"]]
    here = stored[run["board_facts"]] | {name: setup[name] for name in ("core", "governor")}
    lines = log(results, "facts")
    for line in lines:
        take_known(line["facts"], here)
        for guest in line["facts"].get("guests", []):
            take_known(guest, setup["guests"][0])
    (results / "facts.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines), encoding="utf-8")


def take_known(old, new):
    old.update({name: new[name] for name in old.keys() & new.keys()})


def test_a_program_runs_unchanged(run, tmp_path):
    run("program.py")
    for name in (
        "results/figures/mine_fig01.png",
        "results/figures/mine_fig01.pdf",
        "results/summary.csv",
        "report/claims.csv",
        "sides/compare_overheads.csv",
    ):
        assert (tmp_path / name).stat().st_size, name


def test_a_campaign_loads_with_the_same_rows(results):
    assert old_columns(load(results, gaps=True)) == ROWS
    assert list(load(results).run_id) == [row["run_id"] for row in ROWS if not row["gap"]]


def test_a_campaign_resumes_with_only_what_is_missing(run, results, local, tmp_path, monkeypatch):
    as_if_measured_here(results, local)
    before = {name: log(results, name) for name in LOGS}
    good = old_columns(load(results, gaps=True).dropna(subset="value"))
    # What made runs fail, and what made one be skipped, are both fixed.
    monkeypatch.setenv("LARGEST", "2")
    (tool := tmp_path / "bin" / "late-tool").parent.mkdir()
    tool.write_text("#!/bin/sh\necho value 3\n", encoding="utf-8")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tool.parent), prepend=os.pathsep)

    run("study.py")

    assert all(log(results, name)[: len(lines)] == lines for name, lines in before.items())
    added = log(results)[len(before["runs"]) :]
    assert [(r["experiment"], r["factors"], r["repetition"], r["status"]) for r in added] == [
        ("failed", {"size": 2}, 1, "ok"),
        ("failed", {"size": 2}, 2, "ok"),
        ("skipped", {}, 1, "ok"),
        ("skipped", {}, 2, "ok"),
    ]
    rows = load(results, gaps=True)
    is_new = rows.run_id.isin([record["run_id"] for record in added])
    assert old_columns(rows[~is_new]) == good
    assert sorted(rows[is_new].value) == [3, 3, 7, 7]
    run("study.py")
    assert log(results) == before["runs"] + added
