"""Running again adds only what is missing, and keeps runs with different settings apart."""

from pathlib import Path

import pytest

from sbcvirt import SbcvirtError, load
from tests.helpers import (
    Controller,
    cli,
    inventory_with,
    log,
    measure,
    probe,
    study_on,
    wait_for,
    write_notebook,
)

SIZED = probe('echo value "$size"', settings={"size": 1})


def test_again_adds_nothing_and_more_repetitions_add_runs(local, tmp_path):
    def run(**parameters):
        return measure(
            study_on(local, "local", tmp_path, **parameters), SIZED, repetitions=2, vary={"size": [1, 2]}
        )

    run()
    first = log(tmp_path)
    run()
    assert log(tmp_path) == first
    rows = run(repetitions="3")
    assert log(tmp_path)[:4] == first
    assert sorted(zip(rows.value, rows.repetition, strict=True)) == [
        (v, n) for v in (1, 2) for n in (1, 2, 3)
    ]


def test_paper_runs_are_consecutive_and_share_guests_but_others_go_in_rounds(local, tmp_path):
    for profile in ("paper", "quick"):
        study = study_on(local, "local", tmp_path / profile, profile=profile)
        measure(study, SIZED, repetitions=3, vary={"size": [3, 1, 2]})
    paper, quick = log(tmp_path / "paper"), log(tmp_path / "quick")
    assert [run["factors"]["size"] for run in paper] == [3, 3, 3, 1, 1, 1, 2, 2, 2]
    assert [run["repetition"] for run in quick] == [1, 1, 1, 2, 2, 2, 3, 3, 3]
    assert [len({run["guest_start"] for run in runs}) for runs in (paper, quick)] == [3, 9]


def test_a_failure_is_logged_and_tried_again_next_time(local, tmp_path):
    answer = tmp_path / "answer"
    flaky = probe(f"cat {answer}")
    rows = measure(study_on(local, "local", tmp_path), flaky, repetitions=5)
    assert [(run["status"], run["exit"]) for run in log(tmp_path)] == [("failed", 1)] * 2
    assert "No such file" in rows.gap[0]
    answer.write_text("value 4\n", encoding="utf-8")
    rows = measure(study_on(local, "local", tmp_path), flaky, repetitions=5)
    assert list(rows.value) == [4] * 5


@pytest.mark.parametrize(
    ("benchmark", "options", "parameters", "message"),
    [
        (SIZED, {}, {"profile": "smoke"}, "profile was 'quick' and is now 'smoke'"),
        (SIZED, {"combine": "sum"}, {}, "combine was 'mean' and is now 'sum'"),
    ],
)
def test_changed_settings_are_refused(local, tmp_path, benchmark, options, parameters, message):
    measure(study_on(local, "local", tmp_path), SIZED)
    with pytest.raises(SbcvirtError, match=f"{message}.*another output folder"):
        measure(study_on(local, "local", tmp_path, **parameters), benchmark, repetitions=2, **options)
    assert len(log(tmp_path)) == 1


def test_a_wider_layout_that_would_shrink_the_finished_ones_is_refused(lab, tmp_path):
    measure(study_on(lab, "lab-debian", tmp_path), SIZED, vary={"layout": ["1c1p1i"]})
    with pytest.raises(SbcvirtError, match="widest_layout was 1 and is now 2"):
        measure(study_on(lab, "lab-debian", tmp_path), SIZED, vary={"layout": ["1c1p1i", "2c1p2i"]})


def test_other_hardware_under_the_same_name_is_refused(lab, tmp_path):
    measure(study_on(lab, "lab-debian", tmp_path), SIZED)
    inventory = inventory_with(lab, tmp_path, {"lab-debian": {"address": lab["lab-busybox"].address}})
    with pytest.raises(SbcvirtError, match=r"other hardware \(memory_mib was 1024 and is now 128"):
        measure(study_on(lab, "lab-debian", tmp_path, inventory), SIZED, name="another")


def test_a_new_tool_version_is_refused(local, tmp_path):
    version = tmp_path / "version"
    versioned = probe("echo value 1", version=f"cat {version}")
    version.write_text("1.0\n", encoding="utf-8")
    measure(study_on(local, "local", tmp_path), versioned)
    version.write_text("2.0\n", encoding="utf-8")
    study = study_on(local, "local", tmp_path)
    assert len(measure(study, versioned, repetitions=2)) == 1
    with pytest.raises(SbcvirtError, match=r"tool_version was '1\.0' and is now '2\.0'"):
        study.finish()


def test_an_upgrade_in_the_middle_of_a_run_is_refused_too(local, tmp_path):
    version = tmp_path / "version"
    version.write_text("1.0\n", encoding="utf-8")
    upgrading = probe(f"echo 2.0 >{version}; echo value 1", version=f"cat {version}")
    assert len(measure(study_on(local, "local", tmp_path), upgrading, repetitions=3)) == 1


def test_a_torn_last_record_is_set_aside_and_redone(local, tmp_path, capsys):
    measure(study_on(local, "local", tmp_path), SIZED, repetitions=3)
    runs = tmp_path / "runs.jsonl"
    runs.write_bytes(runs.read_bytes()[:-40])
    assert list(load(tmp_path).repetition) == [1, 2]
    assert "cut short" in capsys.readouterr().err
    assert list(measure(study_on(local, "local", tmp_path), SIZED, repetitions=3).repetition) == [1, 2, 3]
    assert [run["repetition"] for run in log(tmp_path)] == [1, 2, 3]
    assert (tmp_path / "runs.torn").read_bytes().startswith(b'{"run_id"')


def test_two_processes_share_neither_a_campaign_nor_a_board(local, tmp_path):
    sleeper = tmp_path / "sleeper"
    command = f"echo $$ >{sleeper}.new; mv {sleeper}.new {sleeper}; sleep 301"
    notebook = write_notebook(
        tmp_path / "slow.ipynb",
        f"slow = Benchmark('slow', {command!r}, {{'t': Metric('s', '(1)')}})\n"
        "declared = [study.experiment('slow', slow, systems=['native'])]",
    )
    out = tmp_path / "out"
    arguments = ("run", notebook, "--inventory", local.inventory, "--out", out, "--board", "local")
    with Controller(tmp_path / "said", *arguments) as first:
        try:
            wait_for(sleeper.exists)
            assert "Another process is writing" in cli(*arguments).stderr
            with pytest.raises(SbcvirtError, match="Another process is writing"):
                measure(study_on(local, "local", out), SIZED)
            elsewhere = study_on(local, "local", tmp_path / "elsewhere")
            with pytest.raises(SbcvirtError, match="Another sbcvirt is measuring"):
                measure(elsewhere, SIZED)
                elsewhere.finish()
            assert Path("/proc", sleeper.read_text(encoding="utf-8").strip()).exists()
        finally:
            first.process.terminate()
            status = first.process.wait(30)
    assert status == 130
