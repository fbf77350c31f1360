"""Runs that an outside cause spoiled decide nothing, and the user is told."""

import pandas as pd
import pytest

import sbcvirt
from sbcvirt import compare, load, summarize
from sbcvirt.analysis.claims import judge
from sbcvirt.figures.drawing import draw
from sbcvirt.report import chart
from sbcvirt.report.boards import boards_of
from tests.command import run
from tests.figures.marks import footnote, marks
from tests.report.made_up import executed, findings, in_words, lines_of
from tests.report.test_page import page_of
from tests.studies.test_guthrie2016 import SIZES, made_up, run_on

FREE = "has almost no overhead (within 5%) for job"
# A made-up run for each letter: its health, and how much longer that makes it.
RUNS = {
    ".": ("ok", 1),
    "?": ("unknown", 1),
    "t": ("tainted: throttling", 1.4),
    "v": ("tainted: under-voltage on node2", 1.4),
    "l": ("tainted: other load", 1.4),
    "b": ("tainted: throttling, other load", 2),
    "s": ("tainted: swapping, out of memory", 1.4),
    "o": ("tainted: swapping, other load", 1.4),
}


def table(board="pi", cost=1, **platforms):
    return pd.DataFrame(
        {"board": board, "platform": platform, "benchmark": "job", "metric": "time", "unit": "s"}
        | {"repetition": number, "origin": "measured", "health": RUNS[letter][0]}
        | {"value": (100 + number % 2 / 10) * RUNS[letter][1] * (1 if platform == "native" else cost)}
        for platform, letters in platforms.items()
        for number, letter in enumerate(letters, 1)
    )


def saved(rows, folder):
    rows.to_csv(path := folder / "runs.csv", index=False)
    return path


def test_six_throttled_runs_of_eight_do_not_make_docker_slower(tmp_path):
    path = saved(table(native="........", docker="ttt.ttt."), tmp_path)
    done = run("compare", path, "--fail-on", "slower")
    assert done.table.verdict.tolist() == ["equivalent"] and "health" not in done.table
    assert (
        done.stderr.count(
            "pi: Left out 6 of 16 runs because of the board's health: throttling (6). To include"
        )
        == 1
    )
    done = run("summarize", path)
    assert done.table.n.tolist() == [8, 2] and "Left out 6 of 16 runs" in done.stderr

    everything = run("compare", path, "--tainted", "keep").table.iloc[0]
    assert (everything.verdict, everything.health) == ("slower", "partly throttled board")
    assert (len(load(path)), len(load(path, gaps=True)), len(load(path, tainted="keep"))) == (10, 16, 16)


def test_rows_that_did_not_come_through_load_are_judged_alike(capsys):
    assert compare(table(native="........", docker="ttt.ttt.")).verdict.tolist() == ["equivalent"]
    assert "Left out 6 of 16 runs" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("native", "docker", "counts", "verdict", "health", "note"),
    [
        ("..?..", "?.lvo", [5, 2], "equivalent", "", ""),
        (".....", "sssss", [5, 5], "slower", "", ""),
        (".....", "..sss", [5, 5], "inconclusive", "", ""),
        ("ttttt", "ttvtt", [5, 5], "equivalent", "throttled board", ""),
        (".tttt", "ttttt", [4, 5], "equivalent", "throttled board", ""),
        ("..ttt", ".tttt", [3, 4], "equivalent", "throttled board", ""),
        ("ttttt", "ttbbt", [5, 3], "equivalent", "throttled board", ""),
        ("..ttt", "..ttt", [2, 2], "equivalent", "", ""),
        (".....", ".tttt", [5, 1], "inconclusive", "", "one value only"),
        (".....", "ttttt", [5, 5], "inconclusive", "partly throttled board", "throttled board against clean"),
        ("ttttt", "....t", [5, 4], "inconclusive", "partly throttled board", "clean runs against throttled"),
        (
            "lllll",
            "ttttt",
            [5, 5],
            "inconclusive",
            "partly throttled and partly busy board",
            "health differs",
        ),
    ],
)
def test_like_is_compared_with_like(tmp_path, native, docker, counts, verdict, health, note):
    rows = load(saved(table(native=native, docker=docker), tmp_path))
    (row,) = compare(rows).itertuples()
    assert (summarize(rows).n.tolist(), row.verdict, row.health) == (counts, verdict, health)
    assert note in row.note and bool(note) == bool(row.note)


def test_the_code_decides_and_the_message_only_where_there_is_none():
    rows = table(native="ttt", docker="tttb")
    rows.loc[:2, ["health", "health_code"]] = "zu heiß", "temperature"
    (row,) = compare(rows).itertuples()
    assert (row.verdict, row.health, row.state_code) == ("equivalent", "throttled board", "throttled")


def test_an_edited_verdict_counts_though_its_old_code_is_still_there():
    rows = table(native="ttt", docker="ttt").assign(health_code="throttling")
    assert "state_code" not in sbcvirt.show(compare(rows)).cells
    assert compare(rows.assign(health="ok")).health.tolist() == [""]
    by_hand = rows.assign(health="tainted: a cat", health_code="ok")
    assert compare(by_hand).health.tolist() == ["disturbed board"]


def test_a_table_gets_its_codes_when_loaded(tmp_path):
    rows = table(native="..?vs").assign(gap=None)
    rows.loc[0, ["value", "gap"]] = None, "Does not fit the board's memory."
    rows = load(saved(rows, tmp_path), gaps=True)
    assert rows.health_code.tolist() == ["ok", "ok", "unknown", "under_voltage", "swapping out_of_memory"]
    assert rows.gap_code.fillna("").tolist() == ["does_not_fit", "", "", "spoiled", ""]


def test_a_run_with_many_rows_counts_once(tmp_path, capsys):
    rows = table(native="...t").merge(pd.DataFrame({"instance": [1, 2, 3]}), how="cross")
    assert len(load(saved(rows, tmp_path))) == 9
    assert "Left out 1 of 4 runs" in capsys.readouterr().err


def test_a_throttled_board_gets_a_labelled_answer_beside_a_cool_one(tmp_path):
    rows = pd.concat(
        [table("cool", 1.2, native="....t", lxc="....."), table("hot", 1.2, native="ttt", lxc="ttt")]
    )
    done = run("compare", path := saved(rows, tmp_path))
    assert done.table.verdict.tolist() == ["slower"] * 2
    assert done.table.health.fillna("").tolist() == ["", "throttled board"]
    assert "hot: 6 of 6 runs were measured on a throttled board: throttling (6)." in done.stderr
    rows = load(path)
    for claim in (
        judge("1", "LXC costs a fifth", compare(rows), accepted=(15, 25)),
        judge("2", "It takes minutes", summarize(rows), "mean", (60, 600)),
    ):
        assert (claim.verdict, claim.note) == ("holds", "hot was a throttled board")


def test_a_campaign_that_throttled_is_no_regression(tmp_path):
    for name, letters in (("before", "....."), ("after", "ttttt")):
        table(native=letters).to_csv(tmp_path / f"{name}.csv", index=False)
    done = run("compare", tmp_path / "before.csv", tmp_path / "after.csv", "--fail-on", "slower")
    assert done.status == 1 and "same state in all runs (throttled board against clean runs)" in done.stderr


def test_figures_leave_spoiled_runs_out_and_say_so(tmp_path):
    rows = load(saved(table(native="........", docker="ttt.ttt."), tmp_path), gaps=True)
    figure, caption, _ = draw(rows, x="platform", title="Job", label="Time")
    assert marks(figure).y.tolist() == pytest.approx([100, 100], abs=0.1)
    assert "Left out 6 runs: throttling (6)." in caption
    figure, caption, _ = draw(table(native="tt", docker="tt"), x="platform", title="Job", label="Time")
    assert "results of a throttled board" in caption and "Tainted runs" in footnote(figure)


@pytest.mark.parametrize(
    ("native", "docker", "words"),
    [
        ("........", "ttt.ttt.", f"{FREE}."),
        ("ttt", "ttt", f"{FREE}. The results for job were measured on a throttled board."),
        (
            "...",
            "ttt",
            "cannot be judged for job, because the board was not in the same state in all runs "
            "(throttled board against clean runs).",
        ),
    ],
)
def test_the_reports_answer(tmp_path, native, docker, words):
    assert in_words(lines_of(findings(tmp_path, table(native=native, docker=docker)))) == {"Docker": words}


def test_the_answers_figure_marks_a_throttled_board(tmp_path):
    figure = chart.draw(*boards_of([findings(tmp_path, table(native="ttt", docker="ttt"))]))
    assert any(text.get_text().endswith("%†") for text in figure.texts)
    assert "†Measured on a throttled board." in " ".join(footnote(figure).split())


def test_the_report_counts_the_runs_that_went(tmp_path):
    executed(tmp_path / "small.ipynb", findings(tmp_path, table(native="........", docker="ttt.ttt.")))
    assert "6 runs were left out" in page_of(tmp_path).text
    health = pd.read_csv(tmp_path / "exports" / "health.csv").iloc[0]
    assert health[["runs", "left out", "left out for"]].tolist() == [10, 6, "throttling (6)"]


def test_a_study_that_keeps_all_runs_judges_them_all(tmp_path):
    path = saved(table(native="........", docker="ttt.ttt."), tmp_path)
    study = sbcvirt.Study("small", data=path, tainted="keep")
    job = sbcvirt.Benchmark("job", "true", {"time": sbcvirt.Metric("s", "(.*)")})
    rows = study.measure(study.experiment("job", job, systems=["native", "docker"]))
    assert compare(rows.merge(pd.DataFrame({"metric": ["time"]}))).verdict.tolist() == ["slower"]


def test_runs_that_replace_spoiled_ones_join_a_notebooks_rounds(tmp_path):
    """This notebook sets the resolutions of one repetition side by side, and here each lacks one."""
    rows = made_up().assign(health="tainted: throttling")
    spoiled = (rows.benchmark == "power") & (
        rows.resolution == rows.repetition.map(dict(enumerate(SIZES, 1)))
    )
    again = rows[spoiled].assign(repetition=4)
    rows.loc[spoiled, "health"] = "tainted: throttling, other load"
    claims = run_on(tmp_path, pd.concat([rows, again]))[0]["study"].verdicts()
    assert (claims.verdict == "holds").all()
    assert claims.note.str.contains("made-up was a throttled board").all()
