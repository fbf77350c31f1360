"""What a researcher does to a notebook: restyle a figure, add a plot, change a parameter or the trimming."""

import base64
import io

import nbformat
import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from matplotlib.figure import Figure
from PIL import Image

import sbcvirt
from sbcvirt import SbcvirtError, Study, select
from sbcvirt.study.parameters import assigned
from sbcvirt.support import resources
from tests.figures.marks import footnote, marks, stamp
from tests.helpers import cli

RESTYLED = """
sns.set_theme(style="whitegrid")
one = select(times, board="lab-debian")
mine = study.figure("mine", one, x="instances", title=None, label="Time", size=3.4)
mine
"""
OWN_PLOT = """
ax = sns.stripplot(sbcvirt.per_run(times), x="instances", y="value", hue="system")
ax.set_facecolor("#00ffff")
study.save(ax, "own", caption="Each of <my> runs.", rows=times)
"""
MAGENTA, CYAN = (255, 0, 255), (0, 255, 255)


def share_of(colour, png):
    pixels = np.asarray(Image.open(io.BytesIO(png)).convert("RGB"), dtype=int)
    return (np.abs(pixels - colour).max(axis=2) < 12).mean()


def rows_of(**columns):
    """Made up. One of LXC's runs is far out."""
    values = {"platform": ["native"] * 6 + ["lxc"] * 6, "value": [*range(10, 16), *range(10, 15), 90.0]}
    fixed = {"board": "one", "benchmark": "b", "metric": "time", "unit": "s", "origin": "measured"}
    return pd.DataFrame(fixed | values | {"repetition": [*range(1, 7)] * 2} | columns)


def study_of(tmp_path, **variables):
    rows_of().to_csv(tmp_path / "rows.csv", index=False)
    variables |= {"data": tmp_path / "rows.csv", "out": tmp_path / "out"}
    return Study.from_parameters("mine", variables), variables


def draw(study, rows, name=1):
    return study.figure(name, rows, x="platform", title="Job", label="Time")


def test_a_restyled_figure_and_a_plot_of_ones_own_are_saved_and_in_the_report(tmp_path):
    notebook = nbformat.read(resources.NOTEBOOKS / "noronha2018.ipynb", 4)
    later = 'mine.axes[0].set_facecolor("#ff00ff")'
    saved_by_now = 'assert b"PNG" in (now := open(f"{out}/figures/noronha2018_mine.png", "rb").read())'
    copied = 'open(f"{out}/early.png", "wb").write(now)'
    added = [RESTYLED, later, f"{saved_by_now}\n{copied}", OWN_PLOT]
    notebook.cells[-1:-1] = map(nbformat.v4.new_code_cell, added)
    nbformat.write(notebook, tmp_path / "edited.ipynb")
    done = cli("run", tmp_path / "edited.ipynb", "--experiment", "sysbench", "--out", out := tmp_path / "out")
    assert done.returncode == 0, done.stderr

    page = BeautifulSoup((out / "report.html").read_text(encoding="utf-8"), "html.parser")
    pictures = [base64.b64decode(image["src"].partition(",")[2]) for image in page("img")]
    for name, colour in (("mine", MAGENTA), ("own", CYAN)):
        assert share_of(colour, (out / "figures" / f"noronha2018_{name}.png").read_bytes()) > 0.1
        assert (out / "figures" / f"noronha2018_{name}.pdf").exists()
        assert sum(share_of(colour, picture) > 0.1 for picture in pictures) == 1
    assert share_of(MAGENTA, (out / "early.png").read_bytes()) > 0.1
    assert Image.open(out / "figures" / "noronha2018_mine.png").width == 680
    assert "Each of <my> runs." in page.get_text()


def test_a_change_that_matplotlib_does_not_note_is_saved_by_finish(tmp_path):
    study, _ = study_of(tmp_path)
    study.measure(study.experiment("job", "sysbench", systems=["native"]))
    figure, files = draw(study, rows_of()), [tmp_path / f"out/figures/mine_fig01.{e}" for e in ("png", "pdf")]
    before = [file.read_bytes() for file in files]
    figure.axes[0].get_xticklabels()[0].set_color("red")
    figure.stale = False
    with pytest.raises(SbcvirtError, match="no results"):
        study.finish()
    assert all(file.read_bytes() != old for file, old in zip(files, before, strict=True))


def test_a_changed_trim_reaches_figures_tables_and_claims_alike(tmp_path):
    study, variables = study_of(tmp_path, trim="none")
    assert list(marks(draw(study, rows_of())).y) == [12.5, 25]
    variables["trim"] = lambda values: values < 50
    with pytest.raises(SbcvirtError, match=r"trim is now your function.*mine_fig01\. Run all cells"):
        study.finish()
    assert list(marks(draw(study, rows_of())).y) == list(study.summarize(rows_of())["mean"]) == [12.5, 12]
    assert study.compare(rows_of())["mean"].item() == 12
    assert "Trimming: your function <lambda>, which dropped 1 value" in study.caption(1)


def test_a_function_counts_as_changed_when_a_value_that_it_reads_is(tmp_path):
    study, variables = study_of(tmp_path)
    define = "limit = {}\ndef trim(values, least={}): return values.between(least, limit)"
    for changed, error in [((50, 0), None), ((14, 0), "trim is now"), ((50, 11), "trim is now")]:
        exec(define.format(50, 0), variables)
        draw(study, rows_of())
        exec(define.format(*changed), variables)
        with pytest.raises(SbcvirtError, match=error or "no results"):
            study.finish()


def test_a_figure_on_ones_own_axes_keeps_its_origin_and_its_claim(tmp_path):
    study, rows, mine = study_of(tmp_path)[0], rows_of(stand_in="VM"), Figure()
    study.claim(1, "It is cheap", study.compare(rows), figure="both")
    study.figure("left", rows, x="platform", title=None, label="Time", ax=mine.add_subplot())
    study.save(mine, "both", caption="Mine.")
    assert footnote(mine) == "Measured on a stand-in."
    assert study.caption("both").startswith("Mine. one: measured on a stand-in. Means of n = 6 runs.")
    assert "stand-ins, not real hardware: one" in repr(study.statistics(rows))
    with pytest.raises(SbcvirtError, match="no results"):
        study.finish()
    assert pd.read_csv(tmp_path / "out" / "claims.csv").figures.item() == "mine_both"


def test_a_panel_of_change_names_its_baseline(tmp_path):
    study, rows = study_of(tmp_path)[0], rows_of(platform="lxc", guests=[1] * 6 + [2] * 6)
    figure = study.figure(1, rows, x="guests", title="", label="", change=study.compare(rows, "guests=1"))
    assert figure.axes[1].get_ylabel() == "Change from\nguests=1 (%)"


def test_a_function_gets_each_groups_values_in_run_order_and_must_answer_for_each():
    shuffled = rows_of().sample(frac=1, random_state=1)
    table = sbcvirt.trim(shuffled, lambda values: values.index > 0)
    assert list(table.repetition[~table.kept]) == [1, 1]
    for wrong, message in [(lambda v: v[v < 50], "True or False"), (lambda v: v < 0, "drops all 6 runs")]:
        with pytest.raises(SbcvirtError, match=message):
            sbcvirt.summarize(shuffled, trim=wrong)


def test_a_function_sees_values_and_not_ratios_where_runs_are_paired():
    rows = rows_of(round_id=list("abcdef") * 2)
    table = sbcvirt.compare(rows, trim=lambda values: values < 50)
    assert (table.rounds.item(), table.ratio.item()) == (5, pytest.approx(1))


def test_a_warm_up_of_frames_is_not_taken_off_the_runs_again():
    frames = pd.concat(rows_of(sample=sample, repetition=n)[::6] for sample in range(15) for n in range(12))
    runs = sbcvirt.frame_statistics(frames, 1, warmup=10).query("statistic == 'mean'")
    assert list(sbcvirt.summarize(runs, trim="warmup:10").n) == [12, 12]


def test_nor_off_what_a_meter_read_during_those_runs():
    frames = pd.concat(
        rows_of(sample=s, repetition=n, run_id=str(n))[:1] for s in range(15) for n in range(12)
    )
    watts = frames[frames["sample"] == 0].assign(metric="power", unit="W", sample=None)
    assert list(sbcvirt.summarize(pd.concat([frames, watts]), trim="warmup:10").n) == [12, 12]


def test_emulated_rows_get_a_figure_of_their_own_unless_they_are_all(tmp_path):
    study, _ = study_of(tmp_path)
    emulated = rows_of(board="model", origin="emulated", value=1000.0)
    figure = draw(study, pd.concat([rows_of(), emulated]))
    assert (marks(figure).y.max(), stamp(figure)) == (25, "") and "model" not in study.caption(1)
    assert stamp(draw(study, emulated, 2)) == "EMULATED"
    names = sorted(file.stem for file in (tmp_path / "out" / "figures").glob("*.png"))
    assert names == ["mine_fig01", "mine_fig01_emulated", "mine_fig02"]


def test_save_takes_only_a_figure_and_a_safe_name(tmp_path):
    study, _ = study_of(tmp_path)
    with pytest.raises(SbcvirtError, match="figure and then a name, not str"):
        study.save("name", Figure())
    with pytest.raises(SbcvirtError, match="Rename the figure"):
        study.save(Figure(), "../outside")


@pytest.mark.parametrize(
    ("value", "kind", "expected"),
    [
        ("1, 2,4", list[int], [1, 2, 4]),
        ("1 2", list[int], [1, 2]),
        ([1, 2], list[int], [1, 2]),
        (3, list[int], [3]),
        ("", list[int], []),
        (" 8", int, 8),
        ("", int, None),
        ("2.5", float, 2.5),
        ("No", bool, False),
        (True, bool, True),
        ("tcp", ("mpi", "tcp"), "tcp"),
    ],
)
def test_a_parameter_may_arrive_as_text(tmp_path, value, kind, expected):
    assert study_of(tmp_path, size=value)[0].parameter("size", kind) == expected


@pytest.mark.parametrize(
    ("value", "kind"),
    [("1,x", list[int]), (0, int), (2.5, int), ("nan", float), ("maybe", bool), ("udp", ("tcp",))],
)
def test_a_bad_parameter_is_named(tmp_path, value, kind):
    with pytest.raises(SbcvirtError, match="size"):
        study_of(tmp_path, size=value)[0].parameter("size", kind)


def test_select_keeps_a_gap_that_lacks_the_column():
    rows = pd.DataFrame({"value": [1, 2, 3, None, None], "mode": ["a", "b", None, None, "b"]})
    assert list(select(rows, mode="a").index) == [0, 3]
    assert list(select(rows, mode=[None, "a"]).index) == [0, 2, 3]
    assert len(select(rows[3:], size=1)) == 2
    with pytest.raises(SbcvirtError, match="Did you mean 'mode'"):
        select(rows, mod="a")


def test_compare_takes_rows_as_the_baseline_and_notes_a_missing_platform(tmp_path):
    study, rows = study_of(tmp_path)[0], rows_of(layout=["whole"] * 6 + ["split"] * 6)
    native = select(rows, platform="native").drop(columns="layout")
    table = study.compare(rows, native, platforms=["lxc", "kvm"]).set_index("platform")
    assert (table.ratio["lxc"], table.note["kvm"], len(table)) == (2, "no data", 2)


@pytest.mark.parametrize("path", sorted(resources.NOTEBOOKS.glob("*.ipynb")), ids=lambda path: path.stem)
def test_no_cell_changes_a_parameter_and_each_notebook_says_what_it_is(path):
    cells = nbformat.read(path, 4).cells
    parameters, *others = (assigned(cell.source) for cell in cells if cell.cell_type == "code")
    assert "boards" in parameters and not parameters & set().union(*others)
    assert all(words in cells[0].source for words in ("?", "**Time", "**Contents"))
    headings = {line.lstrip("# ").replace(" ", "-") for cell in cells for line in cell.source.splitlines()}
    assert {part.partition(")")[0] for part in cells[0].source.split("](#")[1:]} <= headings
    assert sum(cell.source.count("def ") for cell in cells if cell.cell_type == "code") <= 4
