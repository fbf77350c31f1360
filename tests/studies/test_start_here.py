"""The first notebook, on a live board and on its sample."""

import nbformat

import sbcvirt
from sbcvirt.commands.survey import experiments_of
from sbcvirt.notebook.catalogue import notebook_parameters
from sbcvirt.support import resources
from tests.helpers import cli, inventory_with, leftovers, measure, probe, study_on


def test_ones_own_command_runs_on_every_platform_that_the_board_has(lab, tmp_path):
    flags = ["--board", "lab-debian", "--inventory", lab.inventory, "--profile", "smoke", "--out", tmp_path]
    done = cli("run", "start_here", *flags, "--repetitions", 1)
    assert done.returncode == 0, done.stderr
    measured = sbcvirt.load(tmp_path).groupby("experiment").platform.agg(set)
    assert measured.to_dict() == {"cpu": {"native", "docker"}, "mine": {"native", "lxc", "docker", "podman"}}
    assert leftovers(lab["lab-debian"]) == []
    cells = nbformat.read(tmp_path / "start_here.ipynb", 4).cells
    (by_hand,) = (cell for cell in cells if "sbcvirt.connect(" in cell.source and cell.cell_type == "code")
    assert "Cores in the guest: 1" in "".join(output["text"] for output in by_hand.outputs)


def test_ones_own_command_takes_at_most_20_lines():
    cells = nbformat.read(resources.NOTEBOOKS / "start_here.ipynb", 4).cells
    (own,) = (cell.source for cell in cells if "Benchmark(" in cell.source)
    assert len(own.splitlines()) <= 20


def test_setup_and_plan_see_the_experiment_that_is_declared_last():
    assert [experiment.name for experiment in experiments_of(["start_here"])] == ["cpu", "mine"]


def test_a_board_in_the_cell_sends_the_runs_to_results(tmp_path):
    text = (resources.NOTEBOOKS / "start_here.ipynb").read_text(encoding="utf-8")
    (mine := tmp_path / "mine.ipynb").write_text(text.replace(r"boards = \"\"", "boards = ['pi']"), "utf-8")
    assert notebook_parameters((str(mine),), ())["out"] == "results"
    assert notebook_parameters((str(mine),), (("boards", ""),))["out"] == "report"
    assert notebook_parameters(("start_here",), ())["out"] == "report"


def test_a_changed_command_is_never_answered_with_the_old_ones_results(lab, tmp_path, capsys):
    study = study_on(lab, "lab-debian", tmp_path)
    measure(study, probe("echo value 1"))
    assert measure(study, probe("echo value 2")).value.tolist() == [2]
    study.finish()
    for command, warned in (("echo value 2", False), ("echo value 3", True)):
        measure(sbcvirt.Study("test", data=tmp_path), probe(command))
        assert ("recorded with another command" in capsys.readouterr().err) == warned


def test_the_ways_to_bring_ones_own_files_into_a_guest(lab, tmp_path):
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools" / "mine.sh").write_text("#!/bin/sh\necho value 5\n", encoding="utf-8")
    with lab.extra("lab-own") as board:
        board.run("echo value 6 >/usr/local/input")

        def in_lxc(name, benchmark, **entry):
            inventory = inventory_with(lab, tmp_path, {board.name: entry})
            return measure(study_on(lab, board.name, tmp_path / name, inventory), benchmark, ["lxc"])

        assert "`needs`" in in_lxc("none", probe("mine.sh")).gap.item()
        script = probe("mine.sh", needs="mine.sh")
        assert in_lxc("script", script, tools=str(tmp_path / "tools")).value.item() == 5
        assert in_lxc("shared", probe("cat /usr/local/input"), guest_root="share").value.item() == 6


def test_a_board_has_its_card_before_any_run(lab, tmp_path):
    card = study_on(lab, "lab-busybox", tmp_path / "out").hardware()
    assert card[["board", "cores", "memory_mib"]].to_numpy().tolist() == [["lab-busybox", 1, 128]]
    assert not (tmp_path / "out").exists()


def test_a_study_shows_its_campaign_as_a_table():
    study = sbcvirt.Study("start_here")
    assert "<caption>Runs of start_here in the sample</caption>" in study._repr_html_()
    runs = (
        sbcvirt.load(resources.SAMPLE / "start_here")
        .query("experiment == 'cpu' and platform == 'docker'")
        .run_id.nunique()
    )
    assert f"<td>cpu</td><td>lab-debian</td><td>docker</td><td>{runs}</td>" in study._repr_html_()
