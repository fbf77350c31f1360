"""The statistics of each run's frames."""

import pandas as pd
import pytest

from sbcvirt import SbcvirtError, summarize
from sbcvirt.analysis.frames import frame_statistics


def run(times, **labels):
    frames = {"sample": range(1, len(times) + 1), "value": times}
    return pd.DataFrame({"platform": "native", "unit": "s", "repetition": 1, **labels, **frames})


def by_name(table):
    return dict(zip(table.statistic, table.value, strict=True))


def test_a_run_in_any_row_order_after_its_warmup():
    rows = run([90, 80, 1, 6, 7, 5, 6, 8, 9, 2, 10, 1]).sample(frac=1, random_state=0)
    table = frame_statistics(rows, 5, warmup=2, percentiles=(0, 50, 97.5))
    assert by_name(table) == pytest.approx(
        {"mean": 5.5, "max": 10, "p0": 1, "p50": 6, "p97.5": 9.775, "missed": 60, "longest_streak": 3}
    )
    assert table.unit.tolist() == ["s"] * 5 + ["%", "count"]


@pytest.mark.parametrize(
    ("times", "missed", "streak"), [([1, 2], 0, 0), ([3, 3], 100, 2), ([3, 1, 3, 3], 75, 2), ([3], 100, 1)]
)
def test_streaks_at_either_end(times, missed, streak):
    found = by_name(frame_statistics(run(times), 2))
    assert (found["missed"], found["longest_streak"]) == (missed, streak)


def test_runs_and_instances_stay_apart_and_agree_with_summarize():
    rows = pd.concat(
        run([50, 9, n, 9 + i], repetition=n, instance=i, platform=platform)
        for platform in ("native", "kvm")
        for n in (1, 2, 4)
        for i in (1, 2)
    )
    table = frame_statistics(rows, 5, warmup=1)
    assert table.query("statistic == 'longest_streak'").value.tolist() == [1] * 12
    means = summarize(table.query("statistic == 'mean'").drop(columns="statistic"))
    pd.testing.assert_frame_equal(
        means.drop(columns="trimmed"), summarize(rows, trim="warmup:1")[means.columns.drop("trimmed")]
    )


def test_times_in_any_unit_meet_a_deadline_in_seconds():
    units = {"ms": 1e3, "s": 1, "us": 1e6}
    rows = pd.concat(run([0.01 * per, 0.05 * per], unit=unit, platform=unit) for unit, per in units.items())
    for _, table in frame_statistics(rows, 1 / 30, percentiles=()).groupby("platform"):
        assert by_name(table) == pytest.approx({"mean": 0.03, "max": 0.05, "missed": 50, "longest_streak": 1})
        assert table.unit.tolist() == ["s", "s", "%", "count"]


def test_a_run_no_longer_than_the_warmup_is_kept_whole():
    assert by_name(frame_statistics(run([1, 3]), 5, warmup=2))["mean"] == 2


def test_a_gap_is_a_gap_of_every_statistic():
    gap = pd.DataFrame([{"platform": "kvm", "unit": "s", "gap": "No KVM."}])
    for rows in (gap, pd.concat([gap, run([1, 2])])):
        table = frame_statistics(rows, 5).query("platform == 'kvm'")
        assert (len(table), table.value.isna().all(), set(table.gap)) == (7, True, {"No KVM."})
    assert frame_statistics(pd.DataFrame(), 5).empty


@pytest.mark.parametrize(
    ("rows", "options", "advice"),
    [
        (run([1]), {"deadline": 0}, "positive time"),
        (run([1]), {"deadline": "1/30"}, "positive time"),
        (run([1]), {"warmup": -1}, "whole number"),
        (run([1]), {"percentiles": [101]}, "0 to 100"),
        (run([1]).drop(columns="sample"), {}, "no frames"),
        (run(["slow"]), {}, "only numbers"),
        (pd.concat([run([1]), run([2])]), {}, "add a column `repetition`"),
    ],
)
def test_bad_input_is_refused(rows, options, advice):
    with pytest.raises(SbcvirtError, match=advice):
        frame_statistics(rows, **{"deadline": 1, **options})
