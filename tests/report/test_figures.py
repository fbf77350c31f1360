"""The report's figures: which picture stands where, and what it is linked with."""

import base64
import dataclasses
import io

import pandas as pd
import pytest
from bs4 import BeautifulSoup
from PIL import Image

from sbcvirt.report.page import write_report
from tests.report.made_up import displayed, drawn_study, executed, findings, markdown, runs


def page_of(out):
    return BeautifulSoup(write_report(out).read_text(encoding="utf-8"), "html.parser")


def pixels(figure):
    return base64.b64decode(figure.img["src"].partition(",")[2])


def headings_and_labels(part):
    return [tag.get("alt") or tag.get_text() for tag in part.select("h4, img")]


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    return drawn_study(tmp_path_factory.mktemp("study"))


def test_a_figure_stands_once_where_it_was_first_shown_and_others_follow(found, tmp_path):
    cells = [markdown("## First"), displayed("small_fig02"), displayed("small_fig01_emulated")]
    cells += [markdown("## Again"), displayed("small_fig02"), displayed(None, "Of my own")]
    executed(tmp_path / "small.ipynb", found, cells)
    page = page_of(tmp_path)
    assert headings_and_labels(page.find(id="figures-1")) == [
        *("First", "Fig. 2. copy"),
        *("Again", "Of my own"),
        *("Further figures", "Fig. 1. job"),
    ]
    saved = found.figures.set_index("name").loc["small_fig02"]
    assert pixels(figure := page.find(id="figure-1-small_fig02")) == base64.b64decode(saved.png)
    assert all(sentence in figure.figcaption.get_text() for sentence in saved.caption.split(". "))
    appendix = page.find(id="appendix")
    assert len(appendix("img")) == 2 and not appendix.parent.has_attr("open")


def test_a_change_after_a_figure_was_shown_reaches_the_report(tmp_path):
    def tell(study, measured):
        study.figure(1, measured["job"], x="board", title="Job", label="Time").set_facecolor("red")

    found = findings(tmp_path, runs({"native": 1, "lxc": 2}), tell, out=tmp_path / "out")
    executed(tmp_path / "small.ipynb", found, [displayed("small_fig01")])
    picture = Image.open(io.BytesIO(pixels(page_of(tmp_path).figure))).convert("RGB")
    assert picture.getpixel((1, 1)) == pytest.approx((255, 0, 0), abs=8)


def test_a_figure_without_values_gets_one_line(tmp_path):
    def tell(study, measured):
        study.figure(1, measured["job"], x="board", title="Job", label="Time")

    found = findings(
        tmp_path, runs({"native": 1}).assign(value=None, gap="No tool."), tell, out=tmp_path / "out"
    )
    executed(tmp_path / "small.ipynb", found, [displayed("small_fig01"), displayed("", "Fig. 2. No rows")])
    figures = page_of(tmp_path).find(id="figures")
    assert figures.img is None and "No tool." in figures.get_text()
    lines = [(tag.summary or tag).get_text() for tag in figures.select(".empty")]
    assert lines == ["Fig. 1. Job: no results.", "Fig. 2. No rows: no results."]


def test_a_notebook_without_findings_keeps_its_images(tmp_path):
    executed(
        tmp_path / "mine.ipynb", cells=[displayed("mine_fig01", pixels=b"a"), displayed("", pixels=b"b")]
    )
    assert list(map(pixels, page_of(tmp_path)("figure"))) == [b"a", b"b"]


def test_claims_figures_and_the_answer_lead_to_each_other(found, tmp_path):
    executed(tmp_path / "small.ipynb", found)
    page = page_of(tmp_path)

    def leads(anchor):
        return {link["href"][1:] for link in page.find(id=anchor)("a")}

    # The second line of the board and of the stand-in is that of memory.
    claim, figure, lines = "claim-1-small-2", "figure-1-small_fig02", {"answer-1-2", "answer-2-2"}
    assert (leads(claim), leads(figure)) == ({figure, *lines}, {claim, *lines})
    assert all(leads(line) == {claim, figure} for line in lines)


def test_a_test_leads_only_to_figures_of_its_own_board(tmp_path):
    def tell(study, measured):
        for number, (_, own) in enumerate(measured["job"].groupby("board"), 1):
            study.figure(number, own, x="board", title="Job", label="Time")

    rows = pd.concat(runs({"native": 1, "lxc": 2}, board) for board in ("pi", "pi-2"))
    executed(tmp_path / "small.ipynb", findings(tmp_path, rows, tell, out=tmp_path / "out"))
    page = page_of(tmp_path)
    assert [{a.get_text() for a in page.find(id=f"answer-{n}-1")("a")} for n in (1, 2)] == [
        {"Fig. 1"},
        {"Fig. 2"},
    ]


def test_two_notebooks_of_one_study_share_no_anchor_and_every_link_has_one(found, tmp_path):
    conclusions = pd.DataFrame([{"board": "Theirs", "text": "Little is lost.", "worst_cases": []}])
    for name in ("small", "copy"):
        executed(tmp_path / f"{name}.ipynb", dataclasses.replace(found, conclusions=conclusions))
    page = page_of(tmp_path)
    anchors = [f"#{tag['id']}" for tag in page(id=True)]
    assert len(anchors) == len(set(anchors)) and not page.select("summary [id], script")
    assert {link["href"] for link in page.select("a:not([download])")} <= set(anchors)
