"""report.html and exports/, from small executed notebooks."""

import base64
import dataclasses

import pandas as pd
import pytest

import sbcvirt
from sbcvirt.report.findings import MEDIA_TYPE
from sbcvirt.report.page import write_report
from tests.report.made_up import HOSTILE, Parsed, drawn_study, executed, findings, markdown, runs, shown

PICTURE = {"image/png": base64.b64encode(b"pixels").decode()}


def page_of(out):
    return Parsed(write_report(out).read_text(encoding="utf-8"))


def in_order(text, *parts):
    for part in parts:
        assert part in text, part
        text = text.partition(part)[2]
    return True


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
    found = dataclasses.replace(found, origins=found.origins.assign(stand_in="container"))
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
        *("No board of yours", "measured on a stand-in pi", "published The papers", "emulated arm"),
        "sbcvirt run overhead --board",
        *("Pi 3B", "LXC is within 5% of the baseline for memory (+4.0%)", "LXC is slower for CPU (+50%)"),
        *(
            "Not measured: memory, disk, network and power",
            "No results for Xen DomU",
            "6 runs failed a health check",
            "too few runs",
        ),
        "is emulated, so no overhead is calculated",
        *(
            "fails 1. LXC is free Paper: no cost. This data: 50% (interval",
            "fails on pi",
            "The board is emulated",
        ),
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


def test_a_recorded_board_is_shown_once(tmp_path):
    recorded = dataclasses.replace(findings(tmp_path, runs({"native": 1, "lxc": 1.5})), source="sample")
    executed(tmp_path / "small.ipynb", recorded)
    assert page_of(tmp_path).text.count("LXC is slower") == 1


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
    assert in_order(
        page_of(tmp_path).text, "no results for pi", "(+20%)", "to +44%, and the highest is b (y)", "No tool."
    )


def test_every_export_has_the_stand_in_label_and_the_full_names(tmp_path):
    of_rows = pd.DataFrame({"board": ["pi", "pc"], "origin": "measured", "mean": [1, 2]})
    across = pd.DataFrame({"test": ["job"], "pi": 1, "pc": 2})
    cells = [shown({"text/html": sbcvirt.show(table)._repr_html_()}) for table in (of_rows, across)]
    executed(tmp_path / "small.ipynb", drawn_study(tmp_path), cells)
    write_report(tmp_path)
    for name in ("answer", "tests", "small/claims", "small/01-table", "small/02-table"):
        for ending in ("csv", "md", "tex"):
            text = (tmp_path / "exports" / f"{name}.{ending}").read_text(encoding="utf-8")
            assert "Raspberry Pi 4 Model B Rev 1.4" in text and "measured on a stand-in" in text, (
                name,
                ending,
            )
    answer = pd.read_csv(tmp_path / "exports" / "answer.csv")
    assert dict(zip(answer.board, answer.origin, strict=True)) == {
        "pi": "measured",
        "pc": "measured on a stand-in",
    }


def test_a_stand_ins_result_is_shown_and_decides_nothing(tmp_path):
    def tell(study, measured):
        study.claim(1, "LXC is free", study.compare(measured["job"]))

    executed(
        tmp_path / "small.ipynb", findings(tmp_path, runs({"native": 1, "lxc": 1.5}, stand_in="VM"), tell)
    )
    said = (
        "not measured 1. LXC is free",
        "On a stand-in: 50% (interval 50%)",
        "If stand-ins counted: fails on pi.",
    )
    assert in_order(page_of(tmp_path).text, *said)
    (claim,) = pd.read_csv(tmp_path / "exports/small/claims.csv").to_dict("records")
    assert (claim["verdict"], claim["ours"]) == ("not measured", "50% (on a stand-in)")


def test_a_notebook_of_release_0_1_0_is_read(found, tmp_path):
    """It has these fields and columns, and an image has no name. Its stand-ins decided claims."""
    content = dataclasses.replace(
        found,
        origins=found.origins.drop(columns="stand_in"),
        overheads=found.overheads.loc[:, :"note"].drop(columns=["stand_in", "experiment"]),
        claims=found.claims.drop(columns=["interval", "stand_in", "figures"]),
        hardware=pd.DataFrame({"board": ["pi"], "origin": "measured", "model": "unknown", "link_mbit": 100}),
    ).to_json()
    for name in ("boards", "costs", "figures", "conclusions"):
        del content[name]
    cells = [shown(PICTURE, metadata={"image/png": {"alt": "Fig. 2. Time"}}), shown({MEDIA_TYPE: content})]
    executed(tmp_path / "small.ipynb", cells=cells)
    page = page_of(tmp_path)
    assert in_order(page.text, "pi measured on a stand-in", "(+50%)", "not measured 1. LXC", "fails on pi")
    assert page.attributes("src")[-1].endswith(PICTURE["image/png"])
    assert "+4.0%" not in page.text  # its published numbers may be a selection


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
