"""sbcvirt replaces and deletes only what it wrote itself, and nobody has edited since."""

import json
import shutil

import nbformat
import pandas as pd
import pytest
from matplotlib.figure import Figure

import sbcvirt
from sbcvirt.commands import run
from sbcvirt.commands.init import copy_into
from sbcvirt.commands.sweep.run import run_sweep
from sbcvirt.figures.drawing import Drawing
from sbcvirt.notebook import papermill_copy
from sbcvirt.notebook.execution import Task
from sbcvirt.output import folder as output_folder
from sbcvirt.output.folder import LIST, OutputFolder
from sbcvirt.report.page import write_report
from sbcvirt.support import resources
from tests.commands.test_run import write
from tests.helpers import log, measure, probe, study_on
from tests.report.made_up import runs

SAMPLE = resources.SAMPLE / "start_here"
STUDY = """
import sbcvirt
study = sbcvirt.Study(name, data=data, out=out)
rows = study.measure(study.experiment("job", "time", systems=["native", "lxc"]))
display(study.figure("job", rows, x="board", title="Job", label="Time"))
study.claim(1, "LXC is free", sbcvirt.compare(rows))
study.finish()
"""


def files(folder):
    found = (file for file in folder.rglob("*") if file.is_file() and not file.name.startswith("."))
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in found}


def put(file, content=b"mine"):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content)
    return file


def add_cell(notebook):
    content = nbformat.read(notebook, 4)
    content.cells.append(nbformat.v4.new_markdown_cell("My notes"))
    nbformat.write(content, notebook)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A notebook, its data, and the folder that a real run of it left."""
    home = tmp_path_factory.mktemp("finished")
    runs({"native": 1, "lxc": 1.25}, benchmark="time").to_csv(home / "rows.csv", index=False)
    notebook = write(home / "mine.ipynb", STUDY)
    run.run_studies([str(notebook)], {"data": str(home / "rows.csv"), "out": str(home / "out")})
    return home


@pytest.fixture
def out(finished, tmp_path):
    return shutil.copytree(finished / "out", tmp_path / "out")


@pytest.fixture
def check(finished):
    return lambda out: run.check_folder([Task(finished / "mine.ipynb", out, {})])


@pytest.fixture
def blank_figures(monkeypatch):
    """Drawing takes most of the time."""
    monkeypatch.setattr("sbcvirt.figures.drawing.draw", lambda *_, **__: Drawing(Figure((1, 1)), "", True))


def test_an_edited_notebook_from_init_is_not_replaced(tmp_path):
    copy_into(tmp_path)
    add_cell(tmp_path / "start_here.ipynb")
    before = files(tmp_path)
    with pytest.raises(sbcvirt.SbcvirtError, match=r"Cannot replace .*start_here\.ipynb.* Move or rename"):
        run.run_studies(["start_here"], {"out": str(tmp_path)})
    assert copy_into(tmp_path) == [tmp_path / "start_here.ipynb"]
    assert files(tmp_path) == before


def test_a_file_of_the_users_under_any_name_that_a_run_takes_is_found_before_it(finished, tmp_path, check):
    names = [*files(finished / "out"), "exports/hardware.csv", "unfinished/mine.ipynb"]
    names += ["figures", "exports", "unfinished"]
    assert {"summary.csv", "report.html", "exports/tests.csv", "figures/mine_job.png"} <= set(names)
    for number, name in enumerate(names):
        file = put(tmp_path / str(number) / name)
        with pytest.raises(sbcvirt.SbcvirtError) as refusal:
            check(tmp_path / str(number))
        assert f"Cannot replace {file}:" in str(refusal.value)


def test_whatever_was_edited_is_the_users_and_all_of_it_is_named(out, check):
    check(out)
    for name, content in files(out).items():
        add_cell(out / name) if name.endswith(".ipynb") else put(out / name, content + b"\n")
    with pytest.raises(sbcvirt.SbcvirtError) as refusal:
        check(out)
    assert all(str(out / name) in str(refusal.value) for name in files(out))


def test_a_notebook_that_was_only_opened_and_saved_is_still_ours(out, check):
    notebook = json.loads((out / "mine.ipynb").read_bytes())
    notebook["metadata"]["language_info"]["version"] = "3.99"
    put(out / "mine.ipynb", json.dumps(notebook).encode())
    check(out)
    add_cell(out / "mine.ipynb")
    with pytest.raises(sbcvirt.SbcvirtError, match=r"mine\.ipynb"):
        check(out)


def test_a_killed_runs_notebook_is_ours_until_it_is_edited(finished, out, check):
    parameters = nbformat.read(out / "mine.ipynb", 4).metadata.papermill.parameters
    parameters = {name: parameters[name] for name in ("data", "out")}
    papermill_copy.reserve(finished / "mine.ipynb", parameters, out)
    whole = (out / "mine.ipynb").read_bytes()
    for content in (b"", whole[:500], whole):
        draft = put(out / "unfinished" / "mine.ipynb", content)
        check(out)
    add_cell(draft)
    with pytest.raises(sbcvirt.SbcvirtError, match="unfinished"):
        check(out)


def test_files_that_are_edited_during_a_run_stay(finished, out):
    add_cell(out / "mine.ipynb")
    put(out / "unfinished" / "mine.ipynb", (finished / "out" / "mine.ipynb").read_bytes())
    for name in ("report.html", "exports/tests.csv"):
        put(out / name)
    before = files(out)
    with pytest.raises(sbcvirt.SbcvirtError, match=r"Cannot replace .*mine\.ipynb"):
        papermill_copy.keep(finished / "mine.ipynb", out)
    (out / "exports" / "answer.csv").unlink()
    with pytest.raises(sbcvirt.SbcvirtError, match=r"tests\.csv, .*report\.html"):
        write_report(out)
    assert files(out) == before


def test_finish_removes_only_the_studys_own_unedited_figures(tmp_path, blank_figures):
    def draw(study, *names):
        study = sbcvirt.Study(study, data=SAMPLE, out=tmp_path)
        for name in names:
            study.figure(name, pd.DataFrame({"value": [1]}), x="platform", title="", label="")
        return study

    draw("start_here", "cpu", "old", "edited", 2)
    draw("start_here_cpu", "other")
    theirs = ["start_here_cpu_annotated.png", "start_here_edited.png", "start_here_fig09.png"]
    for name in theirs:
        put(tmp_path / "figures" / name)
    study = draw("start_here", "cpu")
    study.measure(study.experiment("cpu", "sysbench", systems=["native"]))
    study.finish()
    ours = [f"start_here_{name}.{ending}" for name in ("cpu", "cpu_other") for ending in ("png", "pdf")]
    assert set(files(tmp_path / "figures")) == {*theirs, *ours}


@pytest.mark.parametrize("name", ["summary.csv", "figures/test_trial.png", "raw.jsonl"])
def test_a_clash_stops_a_notebook_before_its_first_run(unused_port, tmp_path, name):
    put(tmp_path / name)
    with pytest.raises(sbcvirt.SbcvirtError, match=f"Cannot (replace|add to) .*{name}"):
        measure(sbcvirt.Study("test", boards=f"root@127.0.0.1:{unused_port}", out=tmp_path), probe("true"))
    assert files(tmp_path) == {name: b"mine"}


def test_a_later_clash_costs_no_measurement(lab, tmp_path, blank_figures):
    def whole_study(meanwhile=lambda: None):
        study = study_on(lab, "lab-busybox", tmp_path)
        rows = measure(study, probe("echo value 1"), name="first")
        meanwhile()
        study.figure("odd", rows, x="platform", title="", label="")
        measure(study, probe("echo value 2"), name="second")
        study.finish()

    theirs = [tmp_path / "figures" / "test_odd.png", tmp_path / "summary.csv"]
    with pytest.raises(sbcvirt.SbcvirtError, match=r"test_odd\.png, .*summary\.csv.*runs are kept"):
        whole_study(lambda: list(map(put, theirs)))
    with pytest.raises(sbcvirt.SbcvirtError, match=r"test_odd\.png, .*summary\.csv"):
        whole_study(lambda: pytest.fail("the clash is known by now"))
    for file in theirs:
        assert file.rename(file.with_stem("moved")).read_bytes() == b"mine"
    whole_study()
    assert list(pd.read_csv(tmp_path / "summary.csv")["mean"]) == [1, 2] and len(log(tmp_path)) == 2


def test_compare_keeps_the_users_table(tmp_path):
    file = put(tmp_path / "compare_summary.csv")
    with pytest.raises(sbcvirt.SbcvirtError, match="Cannot replace"):
        sbcvirt.SideBySide(SAMPLE, out=tmp_path).save(summary=pd.DataFrame({"a": [1]}))
    assert file.read_bytes() == b"mine"


@pytest.mark.parametrize("name", ["index.html", "job.json", "report.html", "mine.ipynb"])
def test_a_sweep_finds_a_clash_in_its_last_job_before_its_first(tmp_path, name):
    write(tmp_path / "mine.ipynb", "")
    grid = put(tmp_path / "grid.yml", b"studies: mine.ipynb\nout: out\ngrid: {data: [a, b]}")
    put(tmp_path / "out" / ("" if name == "index.html" else "recorded/mine_data-b") / name)
    before = files(tmp_path)
    with pytest.raises(sbcvirt.SbcvirtError, match=f"Cannot replace .*{name}"):
        run_sweep(grid, None, None, again=False)
    assert files(tmp_path) == before


def test_a_folder_with_no_list_resumes_and_loses_nothing(finished, out, capsys):
    """As release 0.1.0 left it: the same files, with a list of the names in exports/ alone."""
    (out / LIST).unlink()
    put(out / "exports" / "gone.csv")
    put(out / "exports" / ".written", "".join(f"{name}\n" for name in files(out / "exports")).encode())
    other = (out / "summary.csv").read_bytes().splitlines(keepends=True)[-1].replace(b"mine", b"other")
    edited = put(out / "summary.csv", (out / "summary.csv").read_bytes() + other).read_bytes()
    add_cell(out / "mine.ipynb")
    theirs = ["figures/mine_job_annotated.png", "exports/notes.tex"]
    for name in theirs:
        shutil.copy(out / "figures" / "mine_job.png", out / name)
    before = files(out)

    rows = runs({"native": 1, "lxc": 2}, benchmark="time")
    rows.to_csv(out.parent / "rows.csv", index=False)
    run.run_studies([str(finished / "mine.ipynb")], {"data": str(out.parent / "rows.csv"), "out": str(out)})
    after = files(out)
    assert str(out / "replaced") in capsys.readouterr().err
    assert all(
        content in (after.get(name), after.get(f"replaced/{name}")) for name, content in before.items()
    )
    assert all(after[name] == before[name] for name in theirs) and "exports/gone.csv" not in after
    assert after["replaced/summary.csv"] == edited and b"(+100%)" in after["report.html"]
    assert list(pd.read_csv(out / "summary.csv").study) == ["mine", "mine", "other"]


@pytest.mark.parametrize("step", range(3))
def test_a_kill_in_the_middle_of_a_write_disowns_nothing(tmp_path, monkeypatch, step):
    OutputFolder(tmp_path).write("", {"a": b"old"})
    steps, replace = iter(range(9)), output_folder.write_atomically

    def dying(*arguments):
        if next(steps) == step:
            raise KeyboardInterrupt
        replace(*arguments)

    monkeypatch.setattr(output_folder, "write_atomically", dying)
    with pytest.raises(KeyboardInterrupt):
        OutputFolder(tmp_path).write("", {"a": b"new"})
    OutputFolder(tmp_path).write("", {"a": b"newest"})
    assert (tmp_path / "a").read_bytes() == b"newest"


def test_links_and_lists_lead_to_no_file_outside(tmp_path):
    outside, folder = put(tmp_path / "outside"), OutputFolder(tmp_path / "out")
    folder.write("x", {"a": b"mine", "b": b"mine"})
    put(folder.path / LIST, (folder.path / LIST).read_bytes().replace(b'"b"', b'"../outside"'))
    (folder.path / "a").unlink()
    (folder.path / "a").symlink_to(outside)
    folder.write("x", {"a": b"ours"})
    folder.remove("x")
    assert outside.read_bytes() == b"mine" and (folder.path / "a").is_symlink()


def test_other_data_is_refused_in_a_campaigns_folder(finished, tmp_path):
    live = shutil.copytree(SAMPLE, tmp_path / "live")
    before = files(live)
    for study in ("start_here", "compare", str(finished / "mine.ipynb")):
        with pytest.raises(sbcvirt.SbcvirtError, match="has a campaign of its own"):
            run.run_studies([study], {"data": str(SAMPLE), "out": str(live)})
    with pytest.raises(sbcvirt.SbcvirtError, match="has a campaign of its own"):
        sbcvirt.Study("start_here", data=finished / "rows.csv", out=live)
    sbcvirt.Study("start_here", data=live / ".." / "live", out=live)
    sbcvirt.SideBySide([SAMPLE, live], out=live)
    assert files(live) == before
