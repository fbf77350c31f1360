"""The docs' examples run, and their links lead somewhere."""

import re
import shlex
import shutil
import subprocess
import tomllib
from pathlib import Path

import matplotlib
import pytest
from matplotlib import pyplot

import sbcvirt
from sbcvirt import cli as commands
from sbcvirt.commands import run
from sbcvirt.commands.sweep import grid
from sbcvirt.inventory.inventory import Inventory
from sbcvirt.notebook import catalogue
from sbcvirt.support import resources
from tests.command import run as run_command
from tests.helpers import CHECKOUT, measure, study_on
from tests.manual import FENCE, MANUAL, PAGES, blocks, codes, name_of

DECLARING = ("reference/benchmarks", "reference/platforms", "reference/studies")
# The limit is the manual of release 0.1.0. Details belong in messages, `--help` and docstrings.
MOST_WORDS = 29_000


def command_lines(code):
    return [shlex.split(line, comments=True)[1:] for line in code.splitlines() if line.startswith("sbcvirt ")]


def lines_not_in(printed, shown):
    return [line for line in shown.splitlines() if line not in ("", "...", *printed.splitlines())]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".ssh").mkdir()
    (tmp_path / ".ssh" / "id_ed25519").touch()


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_to_a_file_and_a_heading(page):
    broken = []
    text = FENCE.sub("", page.read_text(encoding="utf-8"))
    for file, anchor in re.findall(r'(?:\]\(|src=")(?!https?:)([^)#"\s]*)#?([^)"\s]*)', text):
        target = page.parent / file if file else page
        prose = FENCE.sub("", target.read_text(encoding="utf-8")) if anchor and target.is_file() else ""
        headings = re.findall(r"^#+ (.*)", prose.lower(), re.MULTILINE)
        anchors = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
        if not target.exists() or (anchor and anchor not in anchors):
            broken.append(f"{file}#{anchor}")
    assert broken == []


def test_pages_that_code_and_notebooks_name_exist():
    files = subprocess.check_output(
        ["git", "ls-files", "-z", ":!*.md", ":!*.png", ":!*.gz"], cwd=CHECKOUT, text=True
    )
    texts = (
        path.read_text(errors="replace") for name in files.split("\0") if (path := CHECKOUT / name).is_file()
    )
    named = {page for text in texts for page in re.findall(r"(?<![\w./])docs/[\w/-]+\.(?:md|png)", text)}
    assert named and [page for page in named if not (CHECKOUT / page).exists()] == []


def test_the_index_lists_every_page_and_the_manual_stays_short():
    pages = [page for page in PAGES if page.is_relative_to(MANUAL)]
    index = (MANUAL / "README.md").read_text(encoding="utf-8")
    assert [name_of(page) for page in pages if f"({name_of(page)}.md)" not in index] == ["README"]
    assert sum(len(page.read_text(encoding="utf-8").split()) for page in pages) <= MOST_WORDS


def test_the_help_names_every_study_and_the_reference_every_command():
    assert [n.stem for n in resources.NOTEBOOKS.glob("*.ipynb") if n.stem not in commands.run.help] == []
    page = (MANUAL / "reference" / "commands.md").read_text(encoding="utf-8")
    assert [name for name in commands.sbcvirt.commands if f"`{name} " not in page] == []


@pytest.mark.parametrize("code", [block for block in blocks("sh") if command_lines(block.values[0])])
def test_commands_have_real_flags_studies_and_parameters(code):
    """Their boards are not ours to contact, so each stops short of connecting."""
    for name, *arguments in command_lines(code):
        given = commands.sbcvirt.commands[name].make_context(name, arguments).params
        # A guide's `mine/NAME.ipynb` is a copy from `sbcvirt init`.
        notebooks = catalogue.find([Path(study).stem for study in given.pop("studies", ())])
        if name in ("run", "plan"):
            assert notebooks
            for notebook in notebooks:
                run.check(
                    notebook, catalogue.notebook_parameters((), **given | {"boards": (), "inventory": ""})
                )


def test_the_output_that_the_guides_show_of_the_sample_is_real():
    answer = codes("text", "guide/first-measurement")[-1]
    assert lines_not_in(run_command("run", "overhead").stdout, answer) == []
    command, *shown, _, status = codes("console", "guide/ci")[0].splitlines()
    done = run_command(*shlex.split(command.partition(">")[0])[2:])
    assert (done.stderr.splitlines(), done.status) == (shown, int(status))


def test_the_import_examples_run():
    shutil.copytree(CHECKOUT / "tests" / "importing" / "cases" / "messy" / "logs", "logs")
    for folder, study in (
        ("ours/results", "overhead"),
        ("theirs/results", "raho2015"),
        ("before", "overhead"),
    ):
        shutil.copytree(resources.SAMPLE / study, folder)
    look, *lines = (line for code in codes("sh", "guide/importing") for line in command_lines(code))
    printed = run_command(*look).stderr
    for line in lines:
        done = run_command(*line)
        assert done.status == 0, line
        printed += done.stdout
    _, advice, answer, _ = codes("text", "guide/importing")
    assert lines_not_in(printed, advice + answer) == []
    page = next(Path().glob("*/report.html")).read_text(encoding="utf-8")
    assert all(word in page for word in ("sysbox", "sysbench", "build", "+25", "<img"))
    assert set(sbcvirt.load("for-sharing").platform) == {"native", "sysbox"}
    assert set(sbcvirt.load("all").study) == {"overhead", "raho2015"}


@pytest.mark.parametrize("code", blocks("toml"))
def test_inventories_are_valid(code):
    if not code.startswith("["):  # alternatives for one key
        code = "".join(
            f'[boards.b{n}]\naddress = "local"\n{line}\n' for n, line in enumerate(code.splitlines())
        )
    Path("boards.toml").write_text(code, encoding="utf-8")
    assert Inventory("boards.toml").entries.keys() == tomllib.loads(code)["boards"].keys()


def test_the_example_inventory_is_valid_with_every_key_in_use():
    text = (resources.EXAMPLES / "boards.toml").read_text(encoding="utf-8")
    Path("boards.toml").write_text(re.sub(r"(?m)^# (?=\[|[\w.]+ = )", "", text), encoding="utf-8")
    assert Inventory("boards.toml").entries["pi"].peer == "desktop"


def test_the_sweep_makes_its_jobs():
    Path("sweep.yml").write_text(*codes("yaml", "guide/sweeps"), encoding="utf-8")
    jobs = grid.read(Path("sweep.yml")).jobs
    assert len(jobs) == 4
    catalogue.check_parameters(jobs[-1].notebook, jobs[-1].parameters)


@pytest.mark.parametrize("code", blocks("python", *DECLARING))
def test_declarations_are_accepted(code):
    names = {name: getattr(sbcvirt, name) for name in sbcvirt.__all__}
    exec(code, names | {"study": sbcvirt.Study("mine"), "url": "file:///hello-1.tar.gz"})


def test_the_examples_by_hand_run(lab, monkeypatch, capsys):
    monkeypatch.setenv("SBCVIRT_INVENTORY", str(lab.inventory))
    Path("input.txt").write_text("text\n", encoding="utf-8")
    shutil.copytree(resources.SAMPLE / "start_here", "results")
    exec("".join(codes("python", "reference/python")).replace("pi@raspberrypi.local", "lab-debian"), {})
    assert Path("input.txt.gz").exists() and "-- command" in capsys.readouterr().out


def test_the_figures_examples_run(capsys):
    with matplotlib.rc_context():
        exec("".join(codes("python", "guide/plotting")), names := {})
    pyplot.close("all")
    assert "standard deviations" in capsys.readouterr().out
    assert names["runs"].value.between(0.9, 1).all() and set(names["runs"].instances) == {1, 2, 4}
    assert {file.stem for file in Path("mine/figures").iterdir()} == {
        "noronha2018_column",
        "noronha2018_each_run",
        "noronha2018_streams",
    }


def test_the_new_benchmark_and_meter_work(lab):
    benchmark, meter = codes("python", "development/architecture")
    exec(benchmark + meter, names := {})
    assert measure(study_on(lab, "lab-debian", "out"), names["BENCHMARK"]).value.item() > 100_000
    assert names["Supply"](kind="supply").parse("5250000\n") == 5.25


def test_the_labs_own_example_passes(lab):
    exec(*codes("python", "development/contributing"), names := {})
    names["test_a_small_board"](lab)


def test_no_python_example_is_left_out():
    covered = {
        *DECLARING,
        "guide/your-own-application",  # in test_guides.py
        "guide/plotting",
        "reference/python",
        "development/architecture",
        "development/contributing",
    }
    assert {block.id.rpartition("-")[0] for block in blocks("python")} == covered
