"""Measure, change one thing, and resume: the old and the new values are never pooled."""

import json
import shutil
from dataclasses import replace

import pytest

from sbcvirt import Benchmark, Measurement, Metric, SbcvirtError, Study, System, load, summarize
from sbcvirt.campaign.store import Campaign
from sbcvirt.experiment.protocol import protocol
from sbcvirt.importing.merging import Incoming, merge
from sbcvirt.measure.revision import preview
from tests.helpers import inventory_with, log, measure, probe, study_on
from tests.measure.test_history import RK3588
from tests.records import as_record

BOARD = "lab-debian"
WRONG = Benchmark("two", "echo 'size 10 time 2'", {"time": Metric("s", r"size (\d+)")})
RIGHT = replace(WRONG, metrics={"time": Metric("s", r"time (\d+)")})
TYPO = replace(WRONG, metrics={"time": Metric("s", r"tmie (\d+)")})


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture(scope="module")
def local(new_local):
    """One for the whole file: the copies of `measured` resume only in the workdir that they began in."""
    return new_local()


@pytest.fixture
def run(local, out):
    def run(benchmark, repetitions=2, systems=("native",), entry=None, **options):
        inventory = inventory_with(local, out.parent, {"local": entry or {}})
        rows = measure(study_on(local, "local", out, inventory), benchmark, systems, repetitions, **options)
        return list(rows.value.dropna())

    return run


@pytest.fixture(scope="module")
def measured(local, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wrong")
    assert list(measure(study_on(local, "local", folder), WRONG, repetitions=2).value) == [10, 10]
    return folder


@pytest.fixture
def wrong(measured, out):
    """`out` holds two runs that were read with the wrong pattern."""
    shutil.copytree(measured, out)


def as_release_0_1(out):
    """Take out what that release did not record."""
    new = {"mpi", "shared_folder", "disk", "needs", "adapters", "beside", "reading", "reader"}
    new |= {"programs", "pushed", "as_root", "defaults", "workdir", "guest_root", "root_checksum", "meter"}
    lines = [
        {"id": f"old{fact['id']}", "facts": {k: v for k, v in fact["facts"].items() if k not in new}}
        for fact in log(out, "facts")
    ]
    runs = [r | {kind: f"old{r[kind]}" for kind in ("protocol", "setup", "board_facts")} for r in log(out)]
    for name, records in (("facts", lines), ("runs", runs)):
        (out / f"{name}.jsonl").write_text("".join(json.dumps(r) + "\n" for r in records), encoding="utf-8")


def test_a_number_does_not_run_into_standard_error(run, out):
    both = Benchmark("both", r"printf 't 1'; printf '5 warnings\n' >&2", {"t": Metric("s", r"t (\d+)")})
    assert run(both, 1) == [1]
    as_release_0_1(out)
    (stored,) = log(out)
    assert stored["values"][0][-1] == 1
    stored["values"][0][-1] = 15  # as release 0.1.0 read it
    (out / "runs.jsonl").write_text(json.dumps(stored) + "\n", encoding="utf-8")
    assert run(both, 1) == [1]


@pytest.mark.parametrize(("repetitions", "old_release"), [(2, False), (3, False), (3, True)])
def test_a_corrected_pattern_corrects_the_stored_runs(wrong, run, out, capsys, repetitions, old_release):
    if old_release:
        as_release_0_1(out)
    before = {name: log(out, name) for name in ("runs", "raw")}
    assert run(RIGHT, repetitions) == list(load(out).value) == [2] * repetitions
    assert list(summarize(load(out)).n) == [repetitions]
    assert "changed the values of 2 runs" in capsys.readouterr().err
    assert all(log(out, name)[:2] == records for name, records in before.items())
    assert len(log(out, "raw")) == repetitions
    settled = log(out)
    assert run(RIGHT, repetitions) == [2] * repetitions
    assert log(out) == settled


def test_a_parser_is_read_again_even_if_only_what_it_uses_has_changed(run, out):
    scale = {"by": 1000}
    parsed = replace(WRONG, parser=lambda text: [Measurement("time", scale["by"] * float(text.split()[-1]))])
    assert run(parsed, 1) == [2000]
    scale["by"] = 1
    assert run(parsed, 2) == list(load(out).value) == [2, 2]


def test_new_metrics_and_units_reach_the_stored_runs(wrong, run, out):
    run(replace(WRONG, metrics={"time": Metric("B", r"size (\d+)")}))
    assert list(load(out).unit) == ["B", "B"]
    run(replace(WRONG, metrics={"size": Metric("B", r"size (\d+)"), "took": Metric("s", r"time (\d+)")}))
    assert load(out)[["metric", "unit", "value"]].values.tolist() == [["size", "B", 10], ["took", "s", 2]] * 2


def test_a_benchmark_beside_it_is_read_again_too(run, out):
    assert run(probe("echo value 1"), 1, beside=[TYPO]) == [1]
    assert run(probe("echo value 1"), 1, beside=[RIGHT]) == list(load(out, gaps=True).value) == [1, 2]


@pytest.mark.parametrize(
    "slip", [TYPO, replace(WRONG, valid="^done"), replace(WRONG, parser=lambda _: 1 / 0)]
)
def test_runs_that_can_no_longer_be_read_are_gaps_until_the_slip_is_mended(wrong, run, out, slip):
    assert run(slip) == []
    assert load(out).empty
    raw = log(out, "raw")
    assert run(RIGHT) == [2, 2]
    assert log(out, "raw") == raw


def test_a_run_that_was_left_out_does_not_return_beside_other_settings(run):
    sized = probe('echo "value $size"; [ "$size" = 1 ] || echo done', settings={"size": 1})
    assert run(sized, 2) == [1, 1]
    assert run(replace(sized, valid="done"), 1, settings={"size": 2}) == [2]
    assert run(sized, 2, settings={"size": 2}) == [2, 2]


SIZED = probe('echo "value $(cat first 2>/dev/null)$size"', settings={"size": 1})


@pytest.mark.parametrize(
    ("edit", "value"),
    [
        ({"command": "echo took 3", "metrics": {"time": Metric("s", r"took (\d)")}}, 3),
        ({"prepare": "echo 4 >first"}, 41),
        ({"settings": {"size": 5}}, 5),
    ],
)
def test_after_an_edit_the_runs_are_kept_apart_and_going_back_brings_them_back(run, out, capsys, edit, value):
    edited = replace(SIZED, **edit)
    assert run(SIZED, 3) == [1] * 3
    before = log(out)
    assert run(edited, 2) == list(load(out, gaps=True).value) == [value] * 2
    said = capsys.readouterr().err
    assert (
        f"Leaving out 3 runs from earlier. Measured before an edit to `{next(iter(edit))}`"
        in said.replace("`size`", "`settings`")
    )
    settled = log(out)
    assert run(edited, 2) == [value] * 2 and log(out) == settled and settled[:3] == before
    assert run(SIZED, 3) == list(load(out, gaps=True).value) == [1] * 3
    assert "Bringing back 3 runs" in capsys.readouterr().err
    assert run(edited, 2) == list(load(out, gaps=True).value) == [value] * 2
    assert len(log(out, "raw")) == 5


def test_without_a_board_an_edit_chooses_among_the_stored_runs(wrong, run, out):
    edited = replace(RIGHT, command="echo time 3")
    assert (run(edited, 1), run(RIGHT)) == ([3], [2, 2])
    assert list(measure(Study("test", data=out), edited).value) == [3]
    assert correct(out, replace(RIGHT, command="never measured")) == list(load(out).value) == [2, 2]
    assert correct(out, edited) == list(load(out).value) == [3]


def test_an_edit_that_fails_shows_no_old_values_and_loses_none(wrong, run, out):
    assert run(replace(WRONG, command="exit 1")) == []
    assert set(load(out, gaps=True).gap_code) == {"failed"}
    assert run(WRONG) == list(load(out, gaps=True).value) == [10, 10]


def test_the_plan_foresees_an_edit_and_writes_nothing(wrong, local, out):
    study = study_on(local, "local", out)
    study.experiment("trial", replace(RIGHT, command="echo time 3"), systems=["native"], repetitions=2)
    assert study.plan()[["runs", "done"]].values.tolist() == [[2, 0]]
    assert len(log(out)) == 2


def test_an_edit_leaves_the_runs_of_other_boards(lab, out, capsys):
    measure(study_on(lab, f"{BOARD},lab-busybox", out), probe("echo value 1"))
    rows = measure(study_on(lab, BOARD, out), probe("echo value 2"))
    assert dict(rows[["board", "value"]].values) == {BOARD: 2, "lab-busybox": 1}
    assert "The results of lab-busybox are still those from before the edit" in capsys.readouterr().err


def test_an_edit_gets_a_pilot_of_its_own_and_a_pilots_size_is_no_edit(lab, out):
    def sizes(seconds):
        scaled = probe(f'sleep {seconds}; echo "value $size"', settings={"size": 16})
        measure(study_on(lab, BOARD, out, minutes=0.1), scaled, size="size")
        return set(load(out).run_id), set(load(out).sizes)

    first = sizes(0.5)
    assert sizes(0.5)[0] >= first[0] and not any(run.get("revises") for run in log(out))
    edited, back = sizes(0.9), sizes(0.5)
    assert edited[0] and edited[0].isdisjoint(first[0] | back[0]) and back[1] == first[1]


def test_a_built_in_benchmark_and_another_profile_are_refused_and_revise_nothing(wrong, run, local, out):
    with pytest.raises(SbcvirtError, match="profile was"):
        measure(study_on(local, "local", out, profile="smoke"), replace(RIGHT, command="echo time 3"))
    ours = replace(RIGHT, name="dd")
    assert run(ours, 1, name="ours") == [2]
    with pytest.raises(SbcvirtError, match="command was"):
        run(replace(ours, command="echo time 3"), name="ours")
    assert len(log(out)) == 3


def test_runs_whose_output_is_gone_stay_until_the_pattern_changes(wrong, run, out):
    (out / "raw.jsonl").unlink()
    assert run(WRONG) == [10, 10]
    assert run(RIGHT) == [2, 2]
    assert len(log(out, "raw")) == 2


def test_output_is_not_read_again_when_nothing_has_changed(wrong, out):
    (out / "raw.jsonl.gz").write_bytes(b"reading this would fail")
    assert list(measure(Study("test", data=out), WRONG).value) == [10, 10]


def test_without_a_board_data_is_only_read_and_out_is_corrected(wrong, out):
    assert list(measure(Study("test", data=out), RIGHT).value) == [2, 2]
    assert list(load(out).value) == [10, 10]
    assert list(measure(Study("test", out=out), RIGHT).value) == list(load(out).value) == [2, 2]


def test_an_experiment_that_is_not_chosen_shows_corrected_values(wrong, local, out):
    study = study_on(local, "local", out, experiments="other")
    assert list(measure(study, RIGHT).value) == [2, 2]


def test_merging_again_brings_the_corrections(wrong, out, tmp_path):
    for benchmark, value in ((WRONG, 10), (RIGHT, 2)):
        measure(Study("test", out=out), benchmark)
        with Campaign.writing(tmp_path / "all") as target:
            merge(Incoming(out), target, {}, print)
        assert list(load(tmp_path / "all").value) == [value] * 2


def test_after_needs_is_corrected_the_false_values_are_measured_again(lab, out):
    def run(benchmark, repetitions):
        return list(measure(study_on(lab, BOARD, out), benchmark, ["lxc"], repetitions).value.dropna())

    lab[BOARD].run("printf '#!/bin/sh\\necho 1234\\n' >/usr/local/bin/packer; chmod +x /usr/local/bin/packer")
    silent = probe('echo "value $(! command -v packer >/dev/null || packer | grep -c .)0"')
    assert run(silent, 1) == [0]
    corrected, study = replace(silent, needs=["packer"]), study_on(lab, BOARD, out)
    study.experiment("trial", corrected, systems=["lxc"], repetitions=2)
    assert study.plan()[["runs", "done"]].values.tolist() == [[2, 0]]
    assert len(log(out)) == 1
    assert run(corrected, 2) == list(load(out).value) == [10, 10]
    lab[BOARD].run("rm /usr/local/bin/packer /var/lib/sbcvirt/image/usr/local/bin/packer")


def correct(folder, benchmark=RIGHT):
    return list(measure(Study("test", out=folder), benchmark).value.dropna())


def imported(source, target):
    with Campaign.writing(target) as campaign:
        merge(Incoming(source), campaign, {}, print)
    return list(load(target).value)


def test_a_correction_replaces_its_run_in_a_copy_and_in_a_campaign_that_made_its_own(wrong, run, out):
    copy, other = shutil.copytree(out, out.with_name("copy")), out.with_name("other")
    assert imported(out, other) == [10, 10]
    assert correct(other) == [2, 2]
    assert run(RIGHT, 4) == imported(out, copy) == imported(out, other) == [2] * 4


@pytest.mark.parametrize(
    ("name", "harm", "rescued"),
    [
        ("facts", lambda lines: lines[:-1], []),
        ("runs", lambda lines: [*lines[:2], b"xx" + lines[2], lines[3]], [2]),
        ("runs", lambda lines: [b"xx" + lines[0], *lines[1:]], [2, 2]),
    ],
)
def test_a_rescue_never_brings_back_values_that_were_corrected(wrong, out, name, harm, rescued):
    correct(out)
    sound, path = shutil.copytree(out, out.with_name("sound")), out / f"{name}.jsonl"
    path.write_bytes(b"".join(harm(path.read_bytes().splitlines(keepends=True))))
    assert imported(out, new := out.with_name("new")) == rescued
    assert correct(new) == imported(out, sound) == [2, 2]
    assert set(correct(new, WRONG)) == {10}


def test_corrected_values_outlast_their_output(wrong, out):
    correct(out)
    (out / "raw.jsonl").unlink()
    assert correct(out) == [2, 2]
    assert correct(out, TYPO) == []
    assert correct(out) == [2, 2]


def test_runs_of_release_0_1_have_the_needs_that_they_were_resumed_with(wrong, run, out):
    as_release_0_1(out)
    assert run(WRONG, 3) == [10] * 3
    assert len(log(out)) == 3
    changed = measure(Study("test", data=out), replace(WRONG, needs=["awk"]))
    assert changed.value.isna().all()
    assert "`needs` was [], and it is now ['awk']" in changed.gap[0]


def test_an_edited_script_in_the_tools_folder_is_refused(run, out, tmp_path):
    (script := tmp_path / "tools" / "my-script").parent.mkdir()
    mine, entry = probe("my-script", needs=["my-script"]), {"tools": str(script.parent)}
    script.write_text("#!/bin/sh\necho value 1\n", encoding="utf-8")
    assert run(mine, 1, entry=entry) == [1]
    script.write_text("#!/bin/sh\necho value 2\n", encoding="utf-8")
    two = System("native", instances=2)
    for repetitions, systems in ((1, ["native"]), (2, ["native"]), (1, ["native", two])):
        with pytest.raises(
            SbcvirtError, match=r"another version of a tool \(my-script was.*another output folder"
        ):
            run(mine, repetitions, systems, entry)
    # The board still has the copy that was measured.
    assert run(mine, 2) == [1, 1]


@pytest.mark.parametrize(("board", "padding"), [("lab-busybox", 0), ("lab-busybox", 9 << 20)])
def test_an_edited_program_on_the_board_is_refused(lab, out, board, padding):
    edit = "{ printf '#!/bin/sh\\necho value %s; exit\\n'; head -c %d /dev/zero; } >/usr/bin/edited"
    mine = probe("edited", needs=["edited"])
    lab[board].run(edit % (1, padding) + "; chmod +x /usr/bin/edited")
    measure(study_on(lab, board, out), mine)
    lab[board].run(edit % (2, 2 * padding))
    study = study_on(lab, board, out)
    assert list(measure(study, mine, repetitions=2).value) == [1]
    lab[board].run("rm /usr/bin/edited")
    with pytest.raises(SbcvirtError, match="the checksum of edited was"):
        study.finish()


def test_another_guest_root_or_other_files_in_it_are_refused(lab, out):
    board, application = lab["lab-busybox"], probe("cat /etc/application")
    board.run(
        "mkdir -p /tmp/v1/etc /tmp/v1/usr && cp -a /bin /lib* /tmp/v1/ && cp -a /usr/bin /tmp/v1/usr/ && "
        "echo value 1 >/tmp/v1/etc/application && mkdir /tmp/v2 && cp -a /bin /tmp/v2/"
    )

    def study(root):
        inventory = inventory_with(lab, out.parent, {board.name: {"guest_root": root}})
        return study_on(lab, board.name, out, inventory)

    try:
        for count in (1, 2):  # running on the root does not change it
            assert list(measure(study("/tmp/v1"), application, ["lxc"], count).value) == [1] * count
        for count in (2, 3):
            with pytest.raises(SbcvirtError, match="guest_root was '/tmp/v1' and is now '/tmp/v2'"):
                measure(study("/tmp/v2"), application, ["lxc"], count)
        board.run("echo value 2 >/tmp/v1/etc/application")
        updated = study("/tmp/v1")
        assert list(measure(updated, application, ["lxc"], 3).value) == [1, 1]
        with pytest.raises(SbcvirtError, match="root_checksum was"):
            updated.finish()
    finally:
        board.run("rm -r /tmp/v1 /tmp/v2")


def test_image_sizes_of_release_0_1_stay_until_they_would_be_pooled(lab, out):
    def sizes(repetitions):
        measure(study_on(lab, BOARD, out), "startup", ["podman"], repetitions)
        return list(load(out).query("metric == 'image_size'").value)

    (size,) = sizes(1)
    as_release_0_1(out)
    for name in ("runs", "raw"):
        path = out / f"{name}.jsonl"
        path.write_bytes(path.read_bytes().replace(b"%d" % size, b"1234"))
    assert sizes(1) == [1234]
    assert sizes(2) == sizes(1) == [size, size]


@pytest.mark.parametrize(
    ("system", "health", "reason"),
    [
        (System("kvm"), "ok", "cache the VM's disk"),
        (System("kvm", disk_cache="none"), "ok", None),
        (System("lxc", memory_mib=64), "tainted: swapping", "swap past its memory limit"),
        (System("lxc", memory_mib=64), "ok", None),
        (System("docker"), "ok", "hid its errors"),
    ],
)
def test_doubtful_runs_of_release_0_1_are_not_joined_by_new_ones(out, system, health, reason):
    benchmark = replace(RIGHT, disk=True, command="zip 2>&1" if system.platform == "docker" else "zip")
    experiment = Study("s").experiment("e", benchmark, systems=[system], repetitions=2)
    (configuration,) = experiment.configurations()
    old = {"study": "s", "experiment": "e", "board": "b", "platform": system.platform, "repetition": 1}
    old |= {"factors": configuration.factors, "status": "ok", "reason": "", "health": health}
    old["values"] = [["two", "time", "", 1, None, 2.0]]
    facts = {"protocol": protocol(experiment, RK3588), "board_facts": RK3588.stored(), "setup": {}}
    with Campaign.writing(out) as campaign:
        campaign.add(as_record(old), facts)
    as_release_0_1(out)
    assert len(preview(Campaign(out), [experiment]).runs) == 1
    revisions = preview(Campaign(out), [experiment], ["b"]).runs[1:]
    assert [reason in revision.reason for revision in revisions] == ([True] if reason else [])
