"""notebooks/compare.ipynb. nbval runs it on the sample; here it meets users' own data."""

import ast
import shutil

import nbformat
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import sbcvirt
from sbcvirt.figures import comparisons
from sbcvirt.output.folder import OutputFolder
from sbcvirt.study.outputs import save_figure
from sbcvirt.support import resources
from tests.studies.in_process import run_cells

RUNS = np.array([100, 101, 99, 100.5, 99.5])
OVERHEAD = resources.SAMPLE / "overhead"


def save(path, board="pi", **factors):
    labels = {"board": board, "benchmark": "dd", "metric": "time", "unit": "s", "repetition": range(1, 6)}
    parts = [pd.DataFrame(labels | {"platform": name, "value": RUNS * by}) for name, by in factors.items()]
    pd.concat(parts).to_csv(path, index=False)
    return path


def run(monkeypatch, **parameters):
    monkeypatch.setattr(sbcvirt.SideBySide, "figures", lambda *_: [])
    return run_cells("compare", **parameters)[0]


def drawn(figure, gid):
    (ax,) = figure.axes
    return [artist for artist in (*ax.lines, *ax.texts) if artist.get_gid() == gid]


def test_the_sample_has_a_real_change_and_the_answer_names_it_once(tmp_path, monkeypatch):
    found = run(monkeypatch, out=tmp_path)
    said = dict(found["sides"].answer().paragraphs)
    assert next(iter(said)).startswith("Of 10 results compared with the baseline, 2 are slower,")
    assert said["Slower:"].count("iperf3 throughput") == said["Slower:"].count("from 960 to 96.3 Mbit/s") == 2
    assert said["The baseline is"].startswith("source=before, the first source.")
    assert said["What differs:"] == "Link (Mbit/s) is 1000 in 'before' and 100 in 'after'."
    assert said["The numbers are from"] == "lab-debian: measured on a stand-in."
    assert "sysbench events" in said["The same within 5%:"] and "sysbench time" not in str(said)
    for name in ("summary", "overheads", "changes"):
        saved = pd.read_csv(tmp_path / f"compare_{name}.csv")
        assert set(saved.stand_in) == {"container"} and "time" in set(saved.metric)


def test_the_answer_is_the_first_output_and_no_cell_assigns_to_a_parameter():
    cells = [
        c for c in nbformat.read(resources.NOTEBOOKS / "compare.ipynb", 4).cells if c.cell_type == "code"
    ]
    parameters, *later = (
        {
            n.id
            for n in ast.walk(ast.parse(cell.source))
            if isinstance(getattr(n, "ctx", 0), ast.Store) and isinstance(n, ast.Name)
        }
        for cell in cells
    )
    assert "baseline" in parameters and not parameters & set().union(*later)
    first = next(output for cell in cells for output in cell.outputs)
    assert first.data["text/markdown"].startswith("**Of 10 results")


def test_a_time_is_left_out_only_if_it_repeats_a_rate(tmp_path):
    rows = pd.read_csv(save(tmp_path / "a.csv", native=1, lxc=2)).rename_axis("run_id").reset_index()
    rate = rows.assign(metric="rate", unit="MB/s", value=1000 / rows.value)
    wait = rows.assign(metric="wait", value=rows.value.where(rows.platform == "native", rows.value * 3))
    pd.concat([rows, rate, wait]).to_csv(tmp_path / "a.csv", index=False)
    sides = sbcvirt.SideBySide(tmp_path / "a.csv")
    (figure,) = sides.figures("all", sides.overheads(), "Title")
    assert [text.get_text() for text in drawn(figure, "heading")] == ["dd rate", "dd wait"]
    assert repr(sides.answer()).startswith("Of 2 results compared with the bare board, 2 are slower.")


def test_several_boards_get_a_line_each_and_their_facts_side_by_side():
    sides = sbcvirt.SideBySide("sample:noronha2018", experiments="sysbench,stream")
    facts = sides.differences().set_index("What differs")
    assert facts.loc["Cores"].to_dict() == {
        "lab-1core": "1",
        "lab-busybox": "1",
        "lab-debian": "2",
        "lab-halfcore": "1",
    }
    assert {"Memory (MiB)", "OS", "CPU quota", "Settings of stream"} <= set(facts.index)
    assert not {"Kernel", "Settings of sysbench"} & set(facts.index)
    said = dict(sides.answer("board=lab-debian").paragraphs)
    assert said["The baseline is"] == "board=lab-debian, as you chose."
    assert [start for start in said if start.startswith("lab-")] == [
        "lab-1core:",
        "lab-busybox:",
        "lab-halfcore:",
    ]
    assert "different benchmark settings" in said["Not judged:"]


def test_before_and_after(tmp_path):
    before = save(tmp_path / "before.csv", native=1, lxc=1.1, kvm=2)
    after = save(tmp_path / "after.csv", "$renamed$", native=1, lxc=1.65)
    stale = tmp_path / "out" / "figures" / "compare_changes_2.png"
    save_figure(OutputFolder(tmp_path / "out"), "compare_changes", "compare_changes", "2", Figure())
    assert stale.exists()
    found = run_cells("compare", data=f"{before},{after}", out=tmp_path / "out", margin="2.5")[0]

    overheads = pd.read_csv(tmp_path / "out" / "compare_overheads.csv").set_index(["source", "platform"])
    expected = {("before", "lxc"): 10, ("before", "kvm"): 100, ("after", "lxc"): 65}
    assert overheads["overhead_percent"].to_dict() == pytest.approx(expected)
    names = sorted(path.name for path in stale.parent.iterdir())
    assert names == [f"compare_{name}.{kind}" for name in ("changes", "overheads") for kind in ("pdf", "png")]

    (figure,) = found["sides"].figures("changes", found["changes"], "Title")
    changes = found["changes"].dropna(subset="ratio")
    assert [text.get_text() for text in drawn(figure, "verdict")] == [
        "+0.0%, equivalent",
        "+50.0%, slower",
        "only in the baseline",
    ]
    assert drawn(figure, "side")[1].get_text() == "LXC, after, $renamed$"
    assert [line.get_xdata()[0] for line in drawn(figure, "overhead")] == pytest.approx([0, 50])
    intervals = np.array([line.get_xdata() for line in drawn(figure, "interval")])
    assert intervals == pytest.approx(changes[["overhead_low", "overhead_high"]].to_numpy())
    assert "pi: imported. Means of n = 5 runs. Trimming: none." in " ".join(
        figure.texts[-1].get_text().split()
    )


def test_boards_from_different_sources(tmp_path, monkeypatch):
    data = [save(tmp_path / f"{name}.csv", f"pi{name}", native=by) for name, by in (("4", 2), ("5", 1))]
    changes = run(monkeypatch, data=data, baseline="board=pi5")["changes"]
    assert changes[["board", "ratio", "verdict"]].to_numpy().tolist() == [["pi4", 2, "slower"]]


def test_a_campaign_equals_its_copy_and_names_its_kernel(tmp_path, monkeypatch):
    shutil.copytree(OVERHEAD, tmp_path / "copy")
    found = run(monkeypatch, data=f"sample:overhead,{tmp_path / 'copy'}", experiments="cpu,dd", trim="minmax")
    assert set(found["changes"]["ratio"]) == {1}
    assert set(found["changes"]["benchmark"]) == {"sysbench", "dd"}
    assert found["contents"]["kernel"].str.match(r"\d+\.\d+").all()


def test_with_no_data_it_reads_the_campaign_in_out_and_leaves_it_alone(tmp_path, monkeypatch):
    out = shutil.copytree(OVERHEAD, tmp_path / "results")
    found = run(monkeypatch, out=out, boards="lab-debian", platforms="native,lxc")
    assert set(found["overheads"]["source"]) == {"results"}
    assert set(found["overheads"]["platform"]) == {"lxc"}
    assert found["changes"].empty
    assert all(file.read_bytes() == (out / file.name).read_bytes() for file in OVERHEAD.iterdir())


def test_a_long_table_takes_several_pages_and_emulated_data_gets_no_mark(tmp_path, monkeypatch):
    monkeypatch.setattr(comparisons, "MOST_LINES", 6)
    rows = pd.read_csv(save(tmp_path / "a.csv", native=1, lxc=2, kvm=3)).assign(origin="emulated")
    alone = rows[rows["platform"] == "lxc"].assign(size=9)
    pd.concat([alone, *(rows.assign(size=size) for size in range(4))]).to_csv(tmp_path / "a.csv", index=False)
    sides = sbcvirt.SideBySide(tmp_path / "a.csv")
    pages = sides.figures("all", sides.overheads(), "Title")
    assert [[text.get_text()[-1] for text in drawn(page, "heading")] for page in pages] == [
        ["0", "1"],
        ["2", "3"],
    ]
    assert "only in the table (1)" in " ".join(pages[0].texts[-2].get_text().split())
    assert [text.get_text() for text in drawn(pages[1], "verdict")] == ["emulated data"] * 4
    assert (drawn(pages[1], "overhead"), pages[1].texts[-1].get_text()) == ([], "EMULATED")


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"boards": "pie"}, "Did you mean 'pi'"),
        ({"experiments": "cpu"}, "Choose from: dd"),
        ({"margin": "five"}, "percentage"),
        ({"margin": -1}, "zero or more"),
        ({"baseline": "source=b"}, "Choose from: a"),
    ],
)
def test_wrong_parameters(tmp_path, monkeypatch, parameters, message):
    with pytest.raises(sbcvirt.SbcvirtError, match=message):
        run(monkeypatch, data=save(tmp_path / "a.csv", native=1, lxc=2), **parameters)
