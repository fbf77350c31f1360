"""report.html and exports/, from small executed notebooks."""

import base64
import dataclasses
import re

import pandas as pd
import pytest

import sbcvirt
from sbcvirt.report.page import write_report
from tests.report.made_up import HOSTILE, Parsed, executed, findings, markdown, runs, shown

PICTURE = {"image/png": base64.b64encode(b"pixels").decode()}


def page_of(out):
    return Parsed(write_report(out).read_text(encoding="utf-8"))


def in_order(text, *parts):
    return re.search(".*".join(map(re.escape, parts)), text)


def with_the_paper(study, measured):
    study.overhead("CPU", measured["job"])
    printed = {"board": "rspi3", "model": "Pi 3B", "origin": "published", "platform": "lxc"}
    study.overhead(
        "memory", pd.DataFrame([printed | {"benchmark": "b", "metric": "m", "overhead_percent": 4}])
    )
    study.claim(1, "LXC is free", sbcvirt.compare(measured["job"]), paper="no cost")


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    emulated = runs({"native": 1, "kvm": 77}, "arm", origin="emulated")
    gap = runs({"xen": 1}).assign(value=None, gap="Not booted under Xen.")
    rows = pd.concat(
        [emulated, gap, runs({"native": 1, "lxc": 1.5}, n=3, health="tainted: heat", tool_version="v7")]
    )
    return findings(tmp_path_factory.mktemp("study"), rows, with_the_paper)


def test_with_no_board_it_names_the_origins_and_leads_with_the_published(found, tmp_path):
    cells = [
        markdown("# A study\n\nAfter *someone*.\n\nSet `boards`."),
        markdown("## Speed\n\nWorking notes."),
        shown(PICTURE, metadata={"image/png": {"alt": "Fig. 2. Time"}}),
        shown({"text/html": sbcvirt.show(pd.DataFrame({"kernel": ["triad"]}))._repr_html_()}, "report"),
        markdown("## Departures\n\n- We use [less](../docs/x.md).", "departures"),
    ]
    executed(
        tmp_path / "small.ipynb", dataclasses.replace(found, source="sample"), cells, trim="iqr", boards=""
    )
    page = page_of(tmp_path)
    assert in_order(
        page.text,
        *("No board of yours", "published Pi 3B", "measured on a stand-in pi", "emulated arm"),
        "sbcvirt run overhead --board",
        *("Pi 3B", "LXC is slower for memory (+4.0%)", "LXC is slower for CPU (+50%)"),
        *(
            "Not measured: memory, disk, network and power",
            "No results for Xen DomU",
            "6 runs had bad health",
            "too few runs",
        ),
        "is emulated, so it has no overheads",
        *("LXC is free no cost 50%", "fails on pi", "emulated data"),
        *("After someone.", "Speed", "Fig. 2. Time", "triad"),
        *(
            "Hardware",
            "v7",
            "sbcvirt run small.ipynb -p trim iqr",
            "heat (6)",
            "We use less.",
            "Working notes",
        ),
    )
    assert [source[:22] for source in page.attributes("src")] == ["data:image/png;base64,"] * 3
    places = {f"#{name}" for name in page.attributes("id")}
    assert all(link in places or link.startswith("data:") for link in page.attributes("href"))

    assert pd.read_csv(tmp_path / "exports" / "health.csv").loc[0, "runs":"causes"].tolist() == [
        6,
        0,
        0,
        6,
        "heat (6)",
    ]
    answer = pd.read_csv(tmp_path / "exports" / "answer.csv")
    assert answer[["board", "overhead %", "verdict"]].to_numpy().tolist() == [
        ["rspi3", 4, "no interval"],
        ["pi", 50, "slower"],
    ]
    (link,) = [own["href"] for _, own in page.tags if own.get("download") == "small-claims.tex"]
    assert base64.b64decode(link.partition(",")[2]) == (tmp_path / "exports/small/claims.tex").read_bytes()


def test_ones_own_board_leads(found, tmp_path):
    own = dataclasses.replace(found, source="boards", origins=found.origins.assign(profile="paper"))
    executed(tmp_path / "small.ipynb", own, boards="pi")
    text = page_of(tmp_path).text
    assert in_order(text, "(+50%)", "(+4.0%)", "intervals are too narrow", "small.ipynb --board pi")
    assert "stand-in" not in text and "raspberrypi.local" not in text


def test_a_board_with_no_results_is_named_above_the_papers_numbers(tmp_path):
    def tell(study, _):
        printed = {"board": "theirs", "origin": "published", "platform": "lxc", "benchmark": "b"}
        study.overhead("CPU", pd.DataFrame(printed | {"metric": ["x", "y"], "overhead_percent": [0, 44]}))

    rows = runs({"native": 1}).assign(value=None, gap="No tool.")
    executed(tmp_path / "small.ipynb", findings(tmp_path, rows, tell))
    assert in_order(page_of(tmp_path).text, "no results for pi", "(+20%)", "at +44%: b (y)", "No tool.")


def test_users_text_stays_text(tmp_path):
    def tell(study, measured):
        study.overhead(HOSTILE[2], measured["job"])
        for number, text in enumerate(HOSTILE):
            study.claim(number, text, sbcvirt.compare(measured["job"]), paper=text, label=text)

    rows = runs({"native": 1, HOSTILE[3]: 2}, HOSTILE[0], model=HOSTILE[4], tool_version=HOSTILE[5])
    cells = [
        markdown(f"# {HOSTILE[2]}\n\n{HOSTILE[3]} [a](javascript:alert(1)) ![b](https://localhost/b.png)"),
        shown({"text/html": sbcvirt.show(pd.DataFrame({"text": HOSTILE}))._repr_html_()}),
        shown({"text/html": HOSTILE[2], "text/plain": "a widget \udcff"}),
        shown(PICTURE, metadata={"image/png": {"alt": HOSTILE[3]}}),
    ]
    executed(tmp_path / "small.ipynb", findings(tmp_path, rows, tell), cells, data=HOSTILE[2])
    page = page_of(tmp_path)
    assert all(text in page.text for text in [*HOSTILE, "a widget"])
    assert "script" not in dict(page.tags) and not page.attributes("onerror")
    assert all(source.startswith("data:image/") for source in page.attributes("src"))
    assert not [link for link in page.attributes("href") if link.startswith("javascript")]
    for table in (tmp_path / "exports").rglob("*.csv"):
        cells = pd.read_csv(table, header=None, dtype=str).stack().dropna()
        assert not cells.str.match("[=@]").any(), table


def test_notebooks_without_findings_and_files_that_are_none(tmp_path):
    frame = pd.DataFrame({"a": [1], "b": [2]})
    merged = frame.set_axis(pd.MultiIndex.from_product([["x"], ["a", "b"]]), axis=1)
    cells = [shown({"text/html": each._repr_html_(), "text/plain": repr(each)}) for each in (frame, merged)]
    cells[0]["outputs"].append({"output_type": "error", "ename": "SbcvirtError", "evalue": "pi was lost."})
    executed(tmp_path / "mine.ipynb", cells=cells)
    (tmp_path / "torn.ipynb").write_text('{"cells": [', encoding="utf-8")
    (tmp_path / "never_run.ipynb").write_text('{"cells": [], "metadata": {}}', encoding="utf-8")
    (tmp_path / "unfinished").mkdir()
    (tmp_path / "unfinished" / "other.ipynb").touch()
    text = page_of(tmp_path).text
    assert in_order(text, "mine ended with an error. pi was lost.", "other did not finish", "x a b 0 1 2")
    assert "torn" not in text and "never_run" not in text
    assert (tmp_path / "exports/mine/01-table.csv").read_text(encoding="utf-8") == ",a,b\n0,1,2\n"


def test_only_an_earlier_reports_exports_are_removed(tmp_path):
    executed(tmp_path / "old.ipynb", cells=[shown({"text/html": pd.DataFrame({"a": [1]})._repr_html_()})])
    write_report(tmp_path)
    (tmp_path / "exports" / "mine.tex").touch()
    (tmp_path / "old.ipynb").rename(tmp_path / "new.ipynb")
    write_report(tmp_path)
    assert sorted(path.name for path in (tmp_path / "exports").iterdir()) == ["mine.tex", "new"]
