"""`sbcvirt run` with no board: several studies at once, and the report that they leave."""

import os
import signal

import pandas as pd
import pytest
from click.testing import CliRunner

from sbcvirt import cli as commands
from sbcvirt.commands import run
from sbcvirt.notebook import catalogue, execution
from sbcvirt.support import resources
from tests.helpers import cli, meanwhile, wait_for, write_cells
from tests.report.made_up import Parsed, runs

STUDY = """
import pathlib, time, sbcvirt
study = sbcvirt.Study(name, data=data, out=out)
job = study.experiment("job", "time", systems=["native", "lxc"])
study.plan()
# Each waits for the other, so they end only if they run side by side.
pathlib.Path(out, name + ".here").touch()
while len(list(pathlib.Path(out).glob("*.here"))) < 2:
    time.sleep(0.05)
rows = study.measure(job)
display(study.figure(2, rows, x="board", title="Job", label="Time"))
study.claim(1, "LXC is free", sbcvirt.compare(rows))
study.overhead(name, rows)
study.finish()
"""


def write(path, code):
    return write_cells(path, 'data = out = ""', f"name = {path.stem!r}\n{code}")


def test_recorded_studies_run_side_by_side_into_one_report(tmp_path, monkeypatch):
    monkeypatch.setattr(resources, "NOTEBOOKS", tmp_path)
    monkeypatch.setattr(run, "cores", lambda: 2)
    write(tmp_path / "memory.ipynb", STUDY + "# the longer one starts first")
    write(tmp_path / "disk.ipynb", STUDY)
    write(tmp_path / "reader.ipynb", "raise ValueError('it is no study, so no part of all')")
    runs({"native": 1, "lxc": 1.25}, benchmark="time").to_csv(tmp_path / "rows.csv", index=False)
    out = tmp_path / "a {1} $(b)"
    arguments = ["run", "all", "--data", str(tmp_path / "rows.csv"), "--out", str(out)]
    done = CliRunner().invoke(commands.sbcvirt, arguments, catch_exceptions=False)
    answer = "LXC is slower for memory (+25%) and disk (+25%)."
    assert done.exit_code == 0 and done.stdout.startswith(f"The answer for pi\n\n{answer}")
    assert str(out / "report.html") in done.stderr
    assert list(pd.read_csv(out / "claims.csv").id) == ["disk-1", "memory-1"]
    assert list(pd.read_csv(out / "summary.csv").study) == ["disk", "disk", "memory", "memory"]
    page = Parsed((out / "report.html").read_text(encoding="utf-8"))
    assert answer in page.text
    assert page.attributes("alt")[1:] == ["Fig. 2. Job"] * 2
    assert not (out / "unfinished").exists()


def two_at_once(task, running):
    return len(running) < 2


def test_one_failure_stops_no_other_notebook(tmp_path):
    notebooks = [write(tmp_path / "bad.ipynb", "1 / 0"), write(tmp_path / "good.ipynb", "")]
    (out := tmp_path / "out").mkdir()
    tasks = [execution.Task(notebook, out, {}) for notebook in notebooks]
    errors = execution.execute(tasks, two_at_once)
    assert list(errors) == tasks[:1] and "ZeroDivisionError" in str(errors[tasks[0]])
    assert (out / "good.ipynb").exists()


def test_an_interrupt_lets_every_kernel_clean_up(tmp_path):
    code = "import pathlib, time\ntry:\n    pathlib.Path(out, name + '.up').touch()\n    time.sleep(800)\n"
    code += "finally:\n    pathlib.Path(out, name + '.down').touch()"
    notebooks = [write(tmp_path / f"{name}.ipynb", code) for name in "abc"]
    (out := tmp_path / "out").mkdir()

    def terminate():
        wait_for(lambda: len(list(out.glob("*.up"))) == 2)
        os.kill(os.getpid(), signal.SIGTERM)

    with pytest.raises(KeyboardInterrupt), meanwhile(terminate):
        execution.execute([execution.Task(path, out, {"out": str(out)}) for path in notebooks], two_at_once)
    assert sorted(path.name for path in out.glob("?.*")) == ["a.down", "a.up", "b.down", "b.up"]


@pytest.mark.slow
def test_with_no_board_the_command_draws_every_study(tmp_path):
    done = cli("run", "all", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "Insignal Arndale (from a paper)\n\nThe paper (raho2015) concludes:" in done.stdout
    out, studies = tmp_path / "report", {path.stem for path in catalogue.find(["all"])}
    figures = list(out.glob("figures/*.png"))
    assert {path.name.partition("_")[0] for path in figures} == studies
    assert set(pd.read_csv(out / "summary.csv", dtype=str).study) == studies
    page = Parsed((out / "report.html").read_text(encoding="utf-8"))
    assert len(page.attributes("src")) == len(figures) + len(list(out.glob("exports/*.png")))
    assert all(claim in page.text for claim in pd.read_csv(out / "claims.csv").claim)
    papers = studies - {"overhead"}
    assert {path.parent.name for path in out.glob("exports/*/claims.tex")} == papers

    answer = pd.read_csv(out / "exports" / "answer.csv")
    assert list(answer.origin.unique()) == ["published", "measured on a stand-in"]
    overheads = answer.set_index(["board", "platform", "resource"]).sort_index()["overhead %"]
    # The geometric means of the numbers in data/published/.
    assert overheads["rspi3", "LXC", "memory"] == 1.1
    assert "arndale" not in overheads  # its paper prints only a selection


def test_a_plan_that_skips_something_prints_the_whole_doctor_command(tmp_path):
    (inventory := tmp_path / "my boards.toml").write_text('[boards.desk]\naddress = "local"\n', "utf-8")
    where = ["--board", "desk", "--inventory", inventory, "--out", tmp_path / "out"]
    done = cli("plan", "start_here", *where, "--platform", "native,xen", "--profile", "smoke")
    flags = f"--study start_here --profile smoke --inventory '{inventory}'"
    assert f"run `sbcvirt doctor desk {flags}`." in done.stderr
