import numpy as np
import pandas as pd
import pytest
from scipy import stats

from sbcvirt.analysis.diagnosis import diagnose
from sbcvirt.analysis.remarks import runs_needed_line, warning_lines
from tests.helpers import NO_WARNINGS

pytestmark = NO_WARNINGS

STEADY = np.array([100.3, 99.1, 100.9, 99.6, 100.1, 100.7, 99.3, 100.5, 99.9, 99.6])
RISING = STEADY + np.arange(10)
SPLIT = STEADY + 30 * np.array([0, 1, 0, 0, 1, 0, 0, 0, 1, 0])


def table(values, **columns):
    return pd.DataFrame({"board": "pi", "repetition": range(1, len(values) + 1), "value": values} | columns)


@pytest.mark.parametrize(
    ("values", "rule", "expected"),
    [
        (STEADY, "none", []),
        (RISING, "none", ["drift"]),
        (-RISING, "minmax", ["drift"]),
        (RISING + 10_000, "none", []),  # too small to matter
        (SPLIT, "none", ["two modes"]),
        (SPLIT * 1e-12, "mad", ["two modes"]),
        (SPLIT + 10_000, "none", []),
        ([100, 200, 200, 100, 200, 100], "none", ["two modes"]),
        ([0.05, 0.06, 0.06, 0.05, 0.06, 0.05], "none", []),  # a coarse timer
        ([*STEADY, 500], "none", []),  # an outlier is no mode
        ([150, 151, *STEADY], "none", ["two modes"]),
        ([150, 151, *STEADY], "warmup:2", []),
        ([7] * 9, "none", []),
        ([0] * 9, "none", []),
        ([1, 2, 3, 4], "none", ["too few runs"]),
        (STEADY[:5], "minmax", []),
        (STEADY[:5], "warmup:1", ["too few runs"]),
        ([1], "iqr", ["too few runs"]),
        ([np.nan], "none", []),
    ],
)
def test_warnings(values, rule, expected):
    found = diagnose(table(values), trim=rule)
    assert list(found) == ["board", "warning", "detail"]
    assert found["warning"].tolist() == expected


def test_a_warning_gives_its_size_whatever_the_order_of_rows_and_the_other_groups():
    rows = pd.concat(
        [table(SPLIT, board="c"), table(STEADY * 1e15, board="a"), table(RISING[::-1], board="b")]
    )
    found = diagnose(rows.sample(frac=1, random_state=0))
    fall = 9 * stats.linregress(range(10), RISING).slope / RISING.mean()
    assert found["board"].tolist() == ["b", "c"]
    assert found["detail"][0].startswith(f"Values fall by {fall:.1%} of their mean over 10 runs.")
    assert found["detail"][1].startswith("7 runs lie near 100.1 and 3 near 129.7,")


def test_without_repetition_numbers_the_rows_give_the_order():
    rows = pd.DataFrame({"watts": RISING})
    assert diagnose(rows, value="watts")["warning"].tolist() == ["drift"]
    assert diagnose(table(RISING, repetition=1)).empty


def test_frames_are_not_runs():
    assert diagnose(table(RISING, repetition=1, sample=range(10)))["warning"].tolist() == ["too few runs"]


def test_a_published_mean_gets_no_warning():
    found = diagnose(table([1, 2], origin=["published", "measured"]))
    assert found["origin"].tolist() == ["measured"]


def test_many_warnings_make_few_lines():
    drifting = [table(RISING, board=f"pi{number}", threads=2) for number in range(12)]
    lines = warning_lines(diagnose(pd.concat([*drifting, table([1, 2], board=["a", "b"], threads=1)])))
    assert lines[0].startswith("Warning: pi0, threads=2: drift. Values rise")
    assert lines[10:] == [
        "Warning: 2 more. See sbcvirt.diagnose for all of them.",
        "Warning: too few runs in 2 groups. Each needs 5 runs or more.",
    ]


@pytest.mark.parametrize(
    ("needed", "ending"),
    [
        ([None, 12], "12 runs of each system would probably decide 1 inconclusive row."),
        (
            [40, 8, 12],
            "40 runs of each system would probably decide 3 inconclusive rows. "
            "About 12 runs would decide half of them.",
        ),
    ],
)
def test_the_runs_needed_in_words(needed, ending):
    comparisons = pd.DataFrame({"runs_needed": pd.array(needed, "Int64")})
    assert runs_needed_line(comparisons) == f"About {ending}"
    assert runs_needed_line(comparisons[:0]) == ""
