import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from sbcvirt.analysis.summary import summarize
from sbcvirt.analysis.trimming import parse_rule, trim
from sbcvirt.support.errors import SbcvirtError

RULES = ["none", "minmax", "warmup:2", "iqr", "mad"]


def table(values, **columns):
    return pd.DataFrame({"repetition": range(1, len(values) + 1), "value": values, **columns})


def dropped(values, rule):
    marked = trim(table(values), rule)
    return marked.loc[~marked["kept"], "value"].tolist()


@pytest.mark.parametrize("text", ["", "warmup", "warmup:", "warmup:-1", "warmup:1.5", "iqr:2", "median"])
def test_a_wrong_rule_lists_the_right_ones(text):
    with pytest.raises(SbcvirtError, match="none, minmax, warmup:N"):
        parse_rule(text)


@pytest.mark.parametrize(
    ("rule", "values", "expected"),
    [
        ("none", [1, 2, 99], []),
        ("minmax", [5, 1, 1, 9, 9], [1, 9]),
        ("minmax", [1, 9], []),
        (" Warmup:2", [7, 8, 1, 9], [7, 8]),
        ("warmup:2", [7, 8], []),
        ("warmup:0", [7, 8], []),
        ("iqr", [10, 11, 12, 13, 16], []),
        ("iqr", [10, 11, 12, 13, 16.1], [16.1]),
        ("mad", [10, 11, 12, 13, 17.1], []),
        ("mad", [10, 11, 12, 13, 17.3], [17.3]),
        ("mad", [10, 10.1, 99], []),
        ("mad", [10, 10, 10, 10, 50], [50]),
        ("mad", [10, 10, 10, 11, 11], []),
    ],
)
def test_what_each_rule_drops(rule, values, expected):
    assert dropped(values, rule) == expected


def test_warmup_goes_by_repetition_number_and_else_by_row():
    rows = pd.DataFrame({"repetition": [10, 9, 11], "value": [1, 2, 3]})
    assert trim(rows, "warmup:1").query("not kept")["repetition"].tolist() == [9]
    assert trim(rows[["value"]], "warmup:1").query("not kept")["value"].tolist() == [1]


def test_warmup_drops_frames_and_leaves_the_worst_case_of_the_rest():
    rows = pd.DataFrame(
        {"repetition": [1] * 3 + [2] * 3, "sample": [3, 2, 1] * 2, "value": [2, 4, 90, 5, 9, 80]}
    )
    marked = trim(rows, "warmup:1")
    assert marked[["value", "kept", "frames_dropped", "frame_max"]].to_numpy().tolist() == [
        [3, True, 1, 4],
        [7, True, 1, 9],
    ]
    assert trim(rows, "minmax")["frame_max"].tolist() == [90, 80]


samples = st.lists(st.integers(-1000, 1000) | st.sampled_from([0, 1, 10**6]), min_size=1, max_size=25)


@settings(deadline=None, max_examples=40)
@given(samples, samples, st.sampled_from(RULES), st.randoms())
def test_trimming_depends_on_neither_row_order_nor_other_groups(ours, others, rule, random):
    rows = pd.concat([table(ours, board="a"), table(others, board="b")])
    shuffled = rows.iloc[random.sample(range(len(rows)), len(rows))]
    marked = trim(shuffled, rule)
    pd.testing.assert_frame_equal(marked, trim(rows, rule))
    pd.testing.assert_frame_equal(marked[: len(ours)], trim(table(ours, board="a"), rule))
    assert marked["value"].tolist() == ours + others
    kept = marked.groupby("board")["kept"].sum()
    assert kept.min() >= 1
    assert summarize(rows, trim=rule)["n"].tolist() == kept.tolist()


@settings(deadline=None, max_examples=40)
@given(samples.filter(lambda values: len(values) >= 4))
def test_outlier_rules_agree_with_their_definitions(values):
    assert sorted(dropped(values, "minmax")) == [min(values), max(values)]
    low, high = np.percentile(values, [25, 75])
    reach = 1.5 * (high - low)
    assert dropped(values, "iqr") == [v for v in values if not low - reach <= v <= high + reach]
    if mad := 1.4826 * stats.median_abs_deviation(values):
        assert dropped(values, "mad") == [v for v in values if abs(v - np.median(values)) > 3.5 * mad]


def many(groups, change=lambda values: values):
    return pd.concat(table(change(np.array(values)), board=number) for number, values in enumerate(groups))


tables = st.lists(samples, min_size=1, max_size=6)


@settings(deadline=None, max_examples=15)
@given(tables, st.sampled_from([2.0**-20, 1, 1024, -1]), st.integers(-1000, 1000))
def test_a_change_of_unit_or_sign_keeps_the_same_values(groups, scale, shift):
    for rule in RULES:
        before, after = trim(many(groups), rule), trim(many(groups, lambda v: (v + shift) * scale), rule)
        before, after = before[before["kept"]], after[after["kept"]]
        assert sorted(zip(before["board"], (before["value"] + shift) * scale, strict=True)) == sorted(
            zip(after["board"], after["value"], strict=True)
        )


@settings(deadline=None, max_examples=25)
@given(tables, st.sampled_from(["minmax", "iqr", "mad"]))
def test_outlier_rules_drop_only_from_the_ends_and_never_most(groups, rule):
    for _, own in trim(many(groups), rule).groupby("board"):
        kept, gone = own.loc[own["kept"], "value"], own.loc[~own["kept"], "value"]
        assert not gone.between(kept.min(), kept.max(), inclusive="neither").any()
        assert kept.min() <= own["value"].median() <= kept.max()
        assert len(gone) == 2 * (len(own) > 2) if rule == "minmax" else len(gone) <= len(own) / 2


@settings(deadline=None, max_examples=25)
@given(tables, st.integers(0, 6))
def test_warmup_drops_the_first_runs_whatever_their_values(groups, count):
    expected = [place >= count or len(values) <= count for values in groups for place in range(len(values))]
    assert trim(many(groups), f"warmup:{count}")["kept"].tolist() == expected


@settings(deadline=None, max_examples=25)
@given(tables, st.sampled_from(RULES))
def test_a_summary_describes_exactly_what_was_kept_and_changes_no_row(groups, rule):
    rows = many(groups)
    summary, marked = summarize(rows, trim=rule), trim(rows, rule)
    pd.testing.assert_frame_equal(rows, many(groups))
    expected = marked[marked["kept"]].groupby("board")["value"].agg(["mean", "std", "median", "min", "max"])
    assert summary[["mean", "sd", "median", "min", "max"]].to_numpy() == pytest.approx(
        expected.to_numpy(), nan_ok=True, abs=1e-6
    )
    assert (summary["n"] + summary["trimmed"]).tolist() == list(map(len, groups))
