"""The dry run by which `plan`, `doctor` and `setup` learn a notebook's experiments."""

import sys
from pathlib import Path

import nbformat
import pytest

from sbcvirt import SbcvirtError, Study
from sbcvirt.notebook import catalogue
from sbcvirt.notebook.declarations import declarations

OPENING = """
import sbcvirt
study = sbcvirt.Study('test', boards=boards, out='out')
def job(command='echo 1'):
    return sbcvirt.Benchmark('job', command, {'t': sbcvirt.Metric('s', '(1)')})
def declare(name, command='echo 1'):
    return study.experiment(name, job(command), systems=['native'])
"""


@pytest.fixture(autouse=True)
def nothing_is_measured_drawn_or_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("measure.fleet.Fleet.plan", "measure.fleet.Fleet.measure", "figures.drawing.draw"):
        monkeypatch.setattr(f"sbcvirt.{name}", lambda *_, name=name, **__: pytest.fail(f"{name} ran"))
    yield
    assert {file.name for file in tmp_path.iterdir()} <= {"my.ipynb"}


def notebook(*cells, parameters="boards = 'local'"):
    first = nbformat.v4.new_code_cell(parameters, metadata={"tags": ["parameters"]})
    others = map(nbformat.v4.new_code_cell, [OPENING, *cells])
    nbformat.write(nbformat.v4.new_notebook(cells=[first, *others]), "my.ipynb")
    return Path("my.ipynb")


def declared(*cells):
    return declarations(notebook(*cells), {}).experiments.declared


def test_a_benchmarks_command_keeps_its_lines():
    command = "echo 1 >log\n! grep error log &&\n%s 1\n"
    found = declared(f'declare("a", """{command}""")', "study.plan()")
    assert found["a"].benchmark.command == command


@pytest.mark.parametrize(
    "cell",
    [
        "!touch made",
        "if True:\n    !touch made",
        "%%bash\ntouch made\nif true; then echo; fi",
        "lines = !touch made; ls\nassert lines == []",
        "%%writefile made\ntext",
        "%matplotlib inline\nfolder = %mkdir made",
    ],
)
def test_shell_lines_and_magics_are_not_run(cell):
    assert list(declared(cell, "declare('a')", "study.plan()")) == ["a"]


def test_python_inside_a_magic_declares():
    cells = "%%time\ndeclare('a')", "%time study.measure(declare('b'))\nopen('made', 'w')"
    assert list(declared(*cells)) == ["a", "b"]


def test_a_cell_that_needs_a_shell_line_is_told_so():
    with pytest.raises(
        SbcvirtError, match=r"fails before it has declared its experiments: IndexError.*shell line"
    ):
        declared("cores = !nproc\nint(cores[0])", "study.plan()")


def test_the_parameters_cell_may_have_shell_lines_and_magics():
    path = notebook("study.plan()", parameters="%env A=1\nhere = !touch made\nboards = ['local']")
    assert catalogue.notebook_parameters([str(path)], [])["out"] == "results"
    assert declarations(path, {"here": "", "boards": ""}).kind == "sample"


def test_a_broken_parameters_cell_is_named():
    with pytest.raises(SbcvirtError, match=r"Fix the parameters cell of my\.ipynb"):
        declarations(notebook(parameters="boards = = 1"), {})


def test_later_cells_run_only_to_declare():
    found = declared(
        "study.hardware()\nrows = study.measure(declare('a'))\nopen('made', 'w')",
        "open('made', 'w')",
        "study.power(study.experiment('b', job(), systems=['native']))\nopen('made', 'w')",
        "study.experiment('needs_rows', job(), systems=['native'], repetitions=rows.value.count())",
        "study.experiment('c', job(), systems=['native'])",
    )
    assert list(found) == ["a", "b", "c"]


@pytest.mark.parametrize(
    "cell",
    [
        "for name in 'ab':\n    rows = study.measure(declare(name))\n    rows.to_csv(open('made', 'w'))",
        "import pathlib\npathlib.Path('made').write_text(str(study.measure(declare('a')).value.mean()))",
        "try:\n    study.measure(declare('a'))\nexcept Exception:\n    open('made', 'w')",
        "while study.measure(declare('a')).empty:\n    open('made', 'w')",
    ],
)
def test_code_that_waits_for_a_result_never_runs(cell):
    assert list(declared(cell)) == ["a"]


def test_a_study_works_again_after_a_dry_run_that_failed():
    stdout = sys.stdout
    with pytest.raises(SbcvirtError, match="measures nothing"):
        declared("declare('a')")
    with pytest.raises(SbcvirtError, match="Rename the experiment"):
        declared("study.plan()", "study.experiment('a b', job(), systems=['native'])")
    assert sys.stdout is stdout and Study("start_here").plan()["measurements"].sum() > 0
