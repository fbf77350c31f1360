from math import inf, nan

import pandas as pd
import pytest

from sbcvirt.analysis.claims import NEAR, about, judge
from sbcvirt.analysis.comparison import compare
from sbcvirt.analysis.summary import summarize
from sbcvirt.support.errors import SbcvirtError


def row(low, high, note="", board="a", **columns):
    numbers = {"overhead_percent": (low + high) / 2, "overhead_low": low, "overhead_high": high}
    return {"board": board, "note": note} | numbers | columns


def claim(*rows, accepted=NEAR, **options):
    return judge("x-1", "It is cheap", pd.DataFrame(rows), accepted=accepted, **options)


def measurements(**columns):
    values = {"platform": ["native"] * 3 + ["lxc"] * 3, "value": [99.9, 100, 100.1, 79.9, 80, 80.1]}
    return pd.DataFrame({"board": "a", "unit": "MB/s"} | values | columns)


def test_tolerance_of_printed_percentages():
    assert [about(4), about(20), about(-20), about(7, 15)] == [(2, 6), (15, 25), (-25, -15), (5, 18.75)]


@pytest.mark.parametrize(
    ("rows", "verdict"),
    [
        ([row(-5, 5)], "holds"),
        ([row(5.1, 9)], "fails"),
        ([row(-9, -6)], "fails"),
        ([row(4, 6)], "inconclusive"),
        ([row(nan, nan)], "inconclusive"),
        ([row(0, 1, "governor differs (a, b)")], "inconclusive"),
        ([row(0, 1), row(4, 6)], "inconclusive"),
        ([row(0, 1), row(4, 6), row(8, 9)], "fails"),
        ([row(0, 1), row(8, 9, "Wi-Fi link")], "holds"),
        ([row(0, 1, "emulated data; one value only")], "not measured"),
        ([row(nan, nan, "no baseline")], "not measured"),
        ([], "not measured"),
    ],
)
def test_verdicts(rows, verdict):
    assert claim(*rows).verdict == verdict


@pytest.mark.parametrize(
    ("quantity", "accepted"),
    [("overhead_percent", (24, 26)), ("change_percent", (-21, -19)), ("ratio", (0, 0.9))],
)
def test_each_quantity_has_its_own_interval(quantity, accepted):
    comparisons = compare(measurements())
    assert judge("x", "", comparisons, quantity, accepted).verdict == "holds"
    assert judge("x", "", comparisons, quantity, (30, inf)).verdict == "fails"
    assert judge("x", "", comparisons[:0], quantity, accepted).verdict == "not measured"


@pytest.mark.parametrize(("origin", "verdict"), [("measured", "holds"), ("emulated", "not measured")])
def test_a_claim_on_means(origin, verdict):
    means = summarize(measurements(origin=origin)).query("platform == 'lxc'")
    assert judge("x", "", means, "mean", (79, 81)).verdict == verdict


def test_the_record_and_its_text():
    result = claim(row(0, 2), row(7, 9, board="b"), accepted=(-inf, 6), label="overhead in %", paper="4%")
    assert result.rows["verdict"].tolist() == ["holds", "fails"]
    assert result.record() == {
        "id": "x-1",
        "verdict": "fails",
        "claim": "It is cheap",
        "quantity": "overhead in %",
        "accepted": "at most 6",
        "paper": "4%",
        "observed": "from 1 to 8",
        "interval": "from 7 to 9",
        "boards": "a: holds; b: fails",
        "stand_in": "",
        "note": "",
        "figures": "",
        "analogue": "",
    }
    assert repr(result).startswith("x-1: fails\n  claim: It is cheap\n")
    assert "accepted: at most 6" in repr(result)


def test_users_text_is_escaped():
    html = claim(row(0, 1, board="<script>"))._repr_html_()
    assert "&lt;script&gt;: holds" in html


def test_the_reason_for_not_measuring():
    assert claim(missing="needs a traffic peer").note == "needs a traffic peer"
    assert claim(row(0, 1, "Wi-Fi link")).note == "Wi-Fi link"
    assert claim(row(0, 1), missing="needs a traffic peer").note == ""


def test_direction_without_size():
    assert claim(row(30, 32), accepted=about(10)).note == "the direction holds, the size does not"
    assert claim(row(-3, -2), accepted=about(-20)).note == "the direction holds, the size does not"
    assert claim(row(-3, 2), accepted=about(10)).note == ""
    assert claim(row(30, 32)).note == ""


def test_other_hardware_is_an_analogue():
    other = row(8, 10, board="pi4-like", model="ODROID-N2")
    result = claim(other, hardware="Pi ?4")
    assert (result.verdict, result.observed) == ("not measured", "9")
    assert "analogue" in result.note
    both = claim(other, row(0, 1, board="pi4"), hardware="Pi ?4")
    assert (both.verdict, both.boards) == ("holds", "pi4-like: not measured; pi4: holds")


@pytest.mark.parametrize(
    ("options", "message"),
    [({"accepted": (5, -5)}, "low, high"), ({"quantity": "cost"}, "Unknown"), ({"quantity": "cv"}, "cv_low")],
)
def test_refusals(options, message):
    with pytest.raises(SbcvirtError, match=message):
        claim(row(0, 1, cv=3), **options)


@pytest.mark.parametrize(
    ("columns", "code"),
    [
        ({}, ""),
        ({"origin": "emulated", "link": "wifi"}, "emulated wifi"),
        ({"governor": [*"aaabbb"]}, "conditions_differ"),
        ({"platform": "lxc"}, "no_baseline"),
        ({"unit": "furlongs", "value": [0, 0, 0, 1, None, None]}, "one_value non_positive_mean no_direction"),
    ],
)
def test_a_note_and_its_code_each_suffice(columns, code):
    table = compare(measurements(**columns), missing_ok=True)
    claims = [judge("x", "", table.drop(columns=name), "ratio", (0, 1)) for name in ("note", "note_code")]
    assert [each["note_code"][0] for each in (table, claims[0].rows, claims[1].rows)] == [code] * 3
    assert claims[0].verdict == claims[1].verdict


@pytest.mark.parametrize(
    ("note", "verdict"), [("", "holds"), ("my doubt", "inconclusive"), ("no data yet", "not measured")]
)
def test_an_edited_note_overrules_the_code_that_it_left_behind(note, verdict):
    assert claim(row(0, 1, note, note_code="wifi")).verdict == verdict


def test_a_stand_in_is_shown_and_decides_nothing():
    alone = claim(row(7, 9), stand_ins=["a"])
    assert (alone.verdict, alone.observed, alone.stand_in) == ("not measured", "8", "a: fails")
    assert "stand-in" in alone.note and list(alone.rows.verdict) == ["not measured"]
    beside = claim(row(7, 9), row(0, 2, board="pi"), stand_ins=["a"])
    assert (beside.verdict, beside.observed, beside.interval, beside.note) == (
        "holds",
        "1",
        "from 0 to 2",
        "",
    )


@pytest.mark.parametrize(
    ("board", "stand_in", "verdict"), [("pi", "VM", "not measured"), ("lab-pi", None, "fails")]
)
def test_a_stand_in_is_known_by_its_facts_and_not_by_its_name(board, stand_in, verdict):
    rows = measurements(board=board, stand_in=stand_in)
    assert judge("x-1", "", compare(rows)).verdict == verdict
    assert judge("x-1", "", summarize(rows, "platform"), "mean", (0, 1)).verdict == verdict


@pytest.mark.parametrize("trim", ["mad", "iqr", lambda values: values < 110])
@pytest.mark.parametrize(
    ("quantity", "accepted"),
    [("overhead_percent", (3, inf)), ("change_percent", (3, inf)), ("ratio", (1.03, inf))],
)
def test_dropping_outliers_alone_decides_no_claim(trim, quantity, accepted):
    steady = [99.9, 100, 100.1] * 10
    rows = pd.DataFrame({"platform": ["native"] * 36 + ["lxc"] * 36, "value": [*steady, *steady[:6]] * 2})
    rows = rows.assign(board="a", unit="s")
    assert judge("x-1", "", compare(rows, trim=trim), quantity, accepted).verdict == "fails"
    rows.loc[66:, "value"] = 115
    result = judge("x-1", "", compare(rows, trim=trim), quantity, accepted)
    assert result.verdict == judge("x-1", "", compare(rows), quantity, accepted).verdict == "inconclusive"
    assert "outliers kept" in result.note


def test_the_guard_follows_a_rate_whose_overhead_falls_as_it_rises():
    steady = [99.9, 100, 100.1] * 12
    rows = pd.DataFrame(
        {"platform": ["native"] * 36 + ["lxc"] * 36, "value": [*steady, *steady[:30], *[85] * 6]}
    )
    table = compare(rows.assign(board="a", unit="MB/s"), trim="mad")
    assert [judge("x-1", "", table, accepted=each).verdict for each in [(3, inf), (-inf, -3)]] == [
        "inconclusive",
        "fails",
    ]


def test_each_case_has_its_range_and_all_must_be_there():
    cases = {"near": pd.DataFrame([row(0, 2), row(0, 2, board="b")]), "far": pd.DataFrame([row(19, 21)])}
    result = judge("x-1", "", cases, accepted={"near": NEAR, "far": about(20)})
    assert result.boards == "a: holds; b: inconclusive"


@pytest.mark.parametrize("about_what", [{"only": {"platform": "kvm"}}, {"hardware": "Pi 4"}])
def test_a_missing_case_is_no_analogue(about_what):
    table = pd.DataFrame([row(0, 2, platform="kvm", model="Raspberry Pi 4")])
    assert judge("x-1", "", {"a": table, "b": table}, **about_what).verdict == "holds"
    assert judge("x-1", "", {"a": table, "b": table[:0]}, **about_what).verdict == "inconclusive"
