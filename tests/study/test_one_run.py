"""Looking at one stored run, setting it aside, and bringing it back."""

import shutil
from dataclasses import replace

import pytest

import sbcvirt
from sbcvirt import Metric, SbcvirtError, Study, bring_back, load, load_run, set_aside
from sbcvirt.campaign.store import Campaign
from sbcvirt.importing.exporting import export
from sbcvirt.inventory.inventory import Inventory
from sbcvirt.study.one_run import StoredRun
from sbcvirt.support import resources
from tests.command import run as run_command
from tests.helpers import cli, log, measure, probe, study_on
from tests.measure.test_changes import imported

SAMPLE = resources.SAMPLE / "start_here"
REASON = "The <fan> was off."


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def counting(tmp_path):
    """Its runs give 1, 2, 3 and so on."""
    return probe(f'echo >>{tmp_path}/count; echo "value $(wc -l <{tmp_path}/count)"; echo other 7 >&2')


@pytest.fixture
def run(local, out, counting):
    return lambda repetitions=3, benchmark=counting: measure(
        study_on(local, "local", out), benchmark, repetitions=repetitions
    )


@pytest.fixture
def copy(tmp_path):
    """Of the sample, and the id of one of its runs."""
    folder = shutil.copytree(SAMPLE, tmp_path / "copy")
    return folder, load(folder).query("experiment == 'cpu' and platform == 'docker'").run_id.iloc[0]


def values(folder):
    return sorted(load(folder).value)


def test_a_run_shows_its_command_and_output_also_after_a_correction_or_a_failure(run, out, counting):
    first = run(1).run_id.item()
    corrected = run(1, replace(counting, metrics={"answer": Metric("count", r"other (\d)")})).run_id.item()
    for run_id in (first, corrected):
        stored = load_run(out, run_id)
        assert (stored.outputs[0]["stdout"], stored.outputs[0]["exit"]) == ("value 1\n", 0)
        assert all(part in repr(stored) for part in (counting.command, "-- stderr\nother 7", "local, native"))
    failed = run(1, probe(r"printf '\377\033[2Jbad'; exit 4")).run_id.item()
    assert "status 4" in (shown := repr(load_run(out, failed))) and shown.endswith("\ufffdbad")
    with pytest.raises(SbcvirtError, match="no values that count"):
        set_aside(out, failed, REASON)


def test_the_files_of_a_run_are_saved_exactly_and_inside_the_folder(run, out, tmp_path):
    writing = probe(r"printf 'a\377\0' >data.bin; echo value 1", files=["data.bin"])
    stored = load_run(out, run(1, writing).run_id.item())
    for _ in range(2):
        assert [path.read_bytes() for path in stored.save_files(tmp_path / "files")] == [b"a\xff\0"]
    outputs = [{"role": "run", "instance": n, "files": {"/../data.bin": "other"}} for n in (1, 2)]
    with pytest.raises(SbcvirtError, match="would be replaced"):
        StoredRun("", outputs[:1]).save_files(tmp_path / "files")
    saved = StoredRun("", outputs).save_files(tmp_path / "two")
    assert saved == [tmp_path / "two" / f"run {n}" / "data.bin" for n in (1, 2)]


def test_resuming_replaces_a_run_that_is_set_aside_and_undoing_keeps_both(run, out, capsys):
    second, before = run().run_id[1], log(out)
    for _ in range(2):
        set_aside(out, second, REASON)
    assert log(out)[:-1] == before
    assert values(out) == [1, 3]
    assert f"trial, local, native: Run {second} was set aside: {REASON}" in capsys.readouterr().err
    rows = run()
    assert sorted(rows.value.dropna()) == [1, 3, 4]
    assert rows.dropna(subset="gap")[["run_id", "gap_code"]].values.tolist() == [[second, "set_aside"]]
    assert REASON in repr(load_run(out, second))
    bring_back(out, second)
    rows = run()
    assert (sorted(rows.value), list(rows.repetition)) == ([1, 2, 3, 4], [1, 2, 3, 4])
    assert sorted(run(5).value) == [1, 2, 3, 4, 5]


def test_undoing_before_a_replacement_changes_nothing(copy):
    folder, run_id = copy
    before = load(folder, gaps=True)
    set_aside(folder, run_id, REASON)
    assert run_id not in set(load(folder).run_id)
    bring_back(folder, run_id)
    assert load(folder, gaps=True).equals(before)


def test_a_note_outlasts_a_correction_and_an_edit(run, out, counting):
    first = run(2).run_id[0]
    set_aside(out, first, REASON)
    other = replace(counting, metrics={"answer": Metric("count", r"other (\d)")})
    assert list(measure(Study("test", out=out), other).value.dropna()) == [7]
    assert list(run(1, probe("echo value 9")).value) == [9]
    assert sorted(run(2).value.dropna()) == [2, 3]
    bring_back(out, first)
    assert values(out) == [1, 2, 3]


@pytest.mark.parametrize("raw", [False, True])
def test_a_note_outlasts_export_and_merging_and_so_does_its_undoing(copy, tmp_path, raw):
    (folder, run_id), merged = copy, tmp_path / "merged"
    for step, change in enumerate(
        [lambda: None, lambda: set_aside(*copy, REASON), lambda: bring_back(*copy)]
    ):
        change()
        export(folder, shared := tmp_path / f"shared{step}", Inventory(), raw=raw)
        for _ in range(2):
            assert sorted(imported(shared, merged)) == values(shared) == values(folder)
        assert (run_id in set(load(merged).run_id)) == (step != 1)
        assert (REASON in str(log(shared))) == (raw and step > 0)
    assert len(Campaign(merged).notes) == 2


def test_an_imported_run_can_be_shown_and_set_aside(out, tmp_path):
    text = "board,platform,benchmark,metric,unit,value\npi,native,b,time,s,1\npi,native,b,time,s,2\n"
    (table := tmp_path / "table.csv").write_text(text, encoding="utf-8")
    assert run_command("import", str(table), "--out", str(out)).status == 0
    set_aside(out, first := load(out).run_id[0], REASON)
    assert run_command("import", str(table), "--out", str(out)).status == 0
    assert values(out) == [2] and "has no output" in repr(load_run(out, first))
    bring_back(out, first)
    assert values(out) == [1, 2]


def test_an_open_study_obeys_a_note_and_lists_it(copy):
    study = Study("start_here", data=copy[0])
    cpu = study.experiment("cpu", "sysbench", systems=["native", "docker"])
    before = study.measure(cpu).dropna(subset="value").run_id.nunique()
    set_aside(study, copy[1], REASON)
    assert study.measure(cpu).dropna(subset="value").run_id.nunique() == before - 1
    assert REASON in study.gaps().gap.item() and "set aside" in repr(study)


def test_compare_and_the_report_list_it(copy, tmp_path):
    set_aside(*copy, REASON)
    for sources in ([copy[0]], [SAMPLE, copy[0]]):
        assert REASON in cli("compare", *sources).stderr
    done = cli("run", "start_here", "--data", copy[0], "--out", tmp_path / "report")
    assert done.returncode == 0, done.stderr
    page = (tmp_path / "report" / "report.html").read_text(encoding="utf-8")
    assert f"Run {copy[1]} was set aside: The &lt;fan&gt; was off." in page.partition("What is missing")[2]


def test_mistakes_are_named_and_write_nothing(copy, tmp_path):
    folder, run_id = copy
    for arguments, message in [
        ((folder, run_id, " \n"), "Say why"),
        ((folder, "slip", REASON), "no run with the id 'slip'"),
        ((folder, load(folder).run_id, REASON), "one run's id"),
        ((tmp_path / "absent", run_id, REASON), "is not a campaign"),
        ((sbcvirt.Study("start_here"), run_id, REASON), "sample cannot be changed"),
    ]:
        with pytest.raises(SbcvirtError, match=message):
            set_aside(*arguments)
    assert log(folder) == log(SAMPLE) and not (tmp_path / "absent").exists()


def test_a_run_brought_back_in_a_merged_copy_outlasts_later_runs_of_its_source(run, out, tmp_path):
    set_aside(out, first := run().run_id[0], REASON)
    run()
    imported(out, merged := tmp_path / "merged")
    bring_back(merged, first)
    run(4)
    assert sorted(imported(out, merged)) == [1, 2, 3, 4, 5]


def test_two_texts_of_a_benchmark_are_not_merged_into_one_system(run, out, tmp_path):
    run(2)
    fork = shutil.copytree(out, tmp_path / "fork")
    imported(out, merged := tmp_path / "merged")
    run(2, probe("echo value 9"))
    assert imported(out, merged) == [9, 9]
    differing = sbcvirt.SideBySide([fork, out]).differences()
    assert "Checksum of the commands of probe" in set(differing["What differs"])
    with Campaign.writing(fork) as campaign:
        record, facts, raw = next(iter(campaign.entries()))
        campaign.add(replace(record, run_id="later", repetition=3), facts, raw)
    with pytest.raises(SbcvirtError, match=r"other commands.*--set"):
        imported(fork, merged)
    assert values(merged) == [9, 9]
