import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from sbcvirt.analysis.summary import COLUMNS, summarize
from sbcvirt.support.errors import SbcvirtError

VALUES = [10.2, 9.7, 10.9, 10.1, 9.4, 10.4, 15.0]
LABELS = {"board": "b", "platform": "native", "benchmark": "x", "metric": "time", "unit": "s"}


def table(values, **columns):
    return pd.DataFrame(LABELS | {"repetition": range(1, len(values) + 1), "value": values} | columns)


def test_plain_statistics_agree_with_scipy():
    summary = summarize(table(VALUES))
    assert list(summary) == [*LABELS, *COLUMNS]
    mean, sd = np.mean(VALUES), stats.tstd(VALUES)
    interval = stats.ttest_1samp(VALUES, 0).confidence_interval()
    expected = [7, 0, mean, sd, 100 * sd / mean, *interval, 10.2, 9.4, 15]
    assert summary.loc[0, list(COLUMNS)].tolist() == pytest.approx(expected)


def test_minmax_uses_yuens_standard_error():
    row = summarize(table([1, 2, 4, 6, 20]), trim="minmax").iloc[0]
    # Winsorised: 2 2 4 6 6, whose squared deviations add up to 16.
    reach = stats.t.ppf(0.975, 2) * np.sqrt(16 / (3 * 2))
    assert row[list(COLUMNS)].tolist() == pytest.approx([3, 2, 4, 2, 50, 4 - reach, 4 + reach, 4, 2, 6])


@pytest.mark.parametrize("rule", ["iqr", "mad"])
def test_outlier_rules_use_the_untrimmed_standard_error(rule):
    row = summarize(table(VALUES), trim=rule).iloc[0]
    assert row["sd"] == pytest.approx(stats.tstd(VALUES[:-1]))
    assert row["ci_high"] == pytest.approx(np.mean(VALUES[:-1]) + stats.t.ppf(0.975, 6) * stats.sem(VALUES))


@pytest.mark.parametrize(("values", "rule"), [([3], "none"), ([1, 3, 4], "minmax")])
def test_one_value_has_no_spread(values, rule):
    row = summarize(table(values), trim=rule).iloc[0]
    assert row["mean"] == 3
    assert row[["sd", "cv_percent", "ci_low", "ci_high"]].isna().all()


@pytest.mark.parametrize("run_id", [{}, {"run_id": list("aabb")}, {"run_id": ["a", "a", None, None]}])
@pytest.mark.parametrize(("combine", "mean"), [({}, 4), ({"combine": "mean"}, 4), ({"combine": "sum"}, 8)])
def test_instances_are_combined_first(run_id, combine, mean):
    rows = table([1, 3, 5, 7], repetition=[1, 1, 2, 2], instance=[1, 2, 1, 2], **run_id, **combine)
    assert summarize(rows).loc[0, ["n", "mean"]].tolist() == [2, mean]
    assert summarize(rows, by="instance")["mean"].tolist() == [3, 5]


def test_frames_are_averaged_before_instances_are_summed():
    rows = table([1, 2, 3, 10], repetition=1, instance=[1, 1, 1, 2], sample=[1, 2, 3, 1], combine="sum")
    assert summarize(rows).loc[0, ["n", "mean"]].tolist() == [1, 12]


def test_a_wide_group_does_not_merge_the_metrics_of_a_run():
    rows = table([1, 3], repetition=1, run_id="a", instance=1, metric=["read", "write"], combine="sum")
    assert summarize(rows, by="board").loc[0, ["n", "mean"]].tolist() == [2, 2]


def test_repeated_repetition_numbers_are_never_merged():
    rows = table([1, 2, 3, 4], repetition=[1, 2, 1, 2])
    assert summarize(rows)["n"].item() == 4
    assert summarize(rows.assign(run_id=None, instance=np.nan))["n"].item() == 4
    with pytest.raises(SbcvirtError, match="add a run_id"):
        summarize(rows.assign(instance=1))


def test_groups_come_in_natural_order_whatever_the_order_of_rows():
    rows = pd.concat(
        table(VALUES, board=board, platform=platform, threads=pd.array([threads] * 7, "Int64"), unused=None)
        for board in ("pi10", "pi4")
        for platform, threads in (("lxc", 16), ("lxc", 2), ("native", None), ("docker", 2))
    )
    summary = summarize(rows)
    assert "unused" not in summary
    assert summary["board"].tolist() == ["pi4"] * 4 + ["pi10"] * 4
    assert summary["platform"][:4].tolist() == ["native", "docker", "lxc", "lxc"]
    assert summary["threads"][2:4].tolist() == [2, 16]
    pd.testing.assert_frame_equal(summarize(rows.sample(frac=1, random_state=1)), summary, check_exact=True)


@pytest.mark.parametrize("by", [None, "board, Platform", ["board"]])
def test_origins_are_never_pooled(by):
    assert "origin" not in summarize(table([1, 2], origin="measured"), by)
    assert summarize(table([1, 2], origin=["measured", "published"]), by)["mean"].tolist() == [1, 2]


@pytest.mark.parametrize("column", ["model", "cores"])
def test_a_board_fact_that_varies_on_one_board_is_a_factor(column):
    assert summarize(table([1, 2], **{column: [2, 4]}))[column].tolist() == [2, 4]
    assert column not in summarize(table([1, 2], board=["a", "b"], **{column: [2, 4]}))


def test_any_table_will_do_with_by_and_value():
    rows = pd.DataFrame({"n": [100, 100, 200], "seconds": [1, 3, 5], "watts": [7, 8, 9]})
    summary = summarize(rows, by="n", value="seconds")
    assert summary[["n_", "n", "mean"]].to_numpy().tolist() == [[100, 2, 2], [200, 1, 5]]


@pytest.mark.parametrize("rule", ["none", "minmax", "warmup:1", "iqr", "mad"])
def test_gaps_are_no_measurements(rule):
    rows = table([np.nan, 4], gap=["no tool", None], instance=1, sample=1, run_id=["a", "b"])
    assert summarize(rows, trim=rule)["n"].tolist() == [1]
    for nothing in (rows[:1], rows[:0]):
        summary = summarize(nothing, trim=rule)
        assert summary.empty
        assert list(summary) == [*LABELS, *COLUMNS]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (table([1, 2], unit=["s", "W"]), {"by": "board"}, r"different units \(W, s\)"),
        (table([1]), {"by": "bord"}, "Did you mean 'board'"),
        (table([1]), {"by": "value"}, "has the values"),
        (table([1]), {"value": "seconds"}, "Unknown column 'seconds'"),
        (table([1, "fast"]), {}, "only numbers"),
        (table([1, np.inf]), {}, "infinite"),
        (table([1, 2], repetition=1, instance=[1, 2], combine="max"), {}, "mean, sum"),
    ],
)
def test_refusals(rows, options, message):
    with pytest.raises(SbcvirtError, match=message):
        summarize(rows, **options)


def test_statistics_need_neither_fabric_nor_the_campaign_store():
    code = "import sys, sbcvirt.analysis.claims; print({'fabric', 'sbcvirt.campaign'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("column", ["governor", "sizes", "tool_version"])
def test_unlike_runs_are_not_pooled(column):
    rows = pd.DataFrame({"board": "pi", column: ["a", "a", "b", "b"], "value": [1, 3, 10, 30]})
    assert list(summarize(rows)["mean"]) == [2, 20]


def test_a_tiny_spread_beside_a_large_mean_keeps_its_digits():
    rows = pd.DataFrame({"value": [1e12, 1e12 + 1, 1e12 + 1, 1e12 + 3, 1e12 + 5]})
    assert summarize(rows)["sd"].item() == pytest.approx(2, rel=1e-12)
