"""The quick version of tests/simulations.py, whose full results are in docs/reference/statistics.md."""

import numpy as np
import pandas as pd
import pytest

from sbcvirt.analysis.comparison import compare, ratios
from sbcvirt.analysis.summary import summarize
from sbcvirt.analysis.trimming import parse_rule
from tests import simulations
from tests.helpers import CHECKOUT

TRIALS = 3000


def slack(percent, trials=TRIALS):
    """Two standard errors of a simulated percentage."""
    return 2 * np.sqrt(percent * (100 - percent) / trials)


@pytest.mark.parametrize("rule", simulations.RULES)
def test_the_simulations_get_what_summarize_and_compare_give(rule):
    random = np.random.default_rng(0)
    base, system = (100 + 5 * simulations.noise(random, (20, n), 2) for n in (6, 9))
    native, guest = simulations.table(base).assign(platform="native"), simulations.table(system)
    ours, theirs = simulations.estimates(system, rule), simulations.estimates(base, rule)
    for simulated, public, columns in (
        (theirs, summarize(native, trim=rule), ["ci_low", "ci_high"]),
        (
            ratios(ours, theirs, parse_rule(rule)),
            compare(pd.concat([native, guest.assign(platform="lxc")]), trim=rule),
            ["ratio_low", "ratio_high"],
        ),
    ):
        pd.testing.assert_frame_equal(simulated[columns], public[columns])


@pytest.mark.parametrize("skew", simulations.SKEWS)
def test_the_noise_has_the_stated_moments(skew):
    values = pd.Series(simulations.noise(np.random.default_rng(0), 200_000, skew))
    assert [values.mean(), values.std(), values.skew()] == pytest.approx([0, 1, skew], abs=0.05)


@pytest.mark.parametrize(
    ("rule", "skew", "least"), [("none", 1, 93), ("minmax", 0.5, 93), ("iqr", 0.5, 92), ("mad", 0.5, 92)]
)
def test_intervals_cover_the_truth_and_one_system_is_rarely_called_different(rule, skew, least):
    found = simulations.intervals(TRIALS, (0, skew), [rule])
    false = found["what"] == "false"
    assert found.loc[~false, "percent"].min() > least - slack(least)
    assert found.loc[~false, "percent"].median() < 97
    assert found.loc[false, "percent"].max() < 5.5 + slack(5.5)


def test_a_whole_table_rarely_has_a_false_difference():
    found = simulations.false_tables(TRIALS, [10]).iloc[0]
    assert found["corrected"] < 5 < 20 < found["uncorrected"]


def test_steady_runs_rarely_get_a_warning():
    assert simulations.alarms(TRIALS, simulations.STEADY)["percent"].max() < 1.4 + slack(1.4)


def test_each_fault_gets_its_own_warning():
    found = simulations.alarms(300, simulations.FAULTY).set_index(["runs", "n", "warning"])["percent"]
    for runs, n, right, wrong in (
        ("drift of 5 SD", 10, "drift", "two modes"),
        ("half the runs 6 SD higher", 30, "two modes", "drift"),
        ("a fifth of the runs 12 SD higher", 10, "two modes", "drift"),
    ):
        assert found[runs, n, right] > 75
        assert found[runs, n, wrong] < 3


def test_the_runs_needed_settle_most_verdicts():
    assert simulations.settling(1000)["then settled"].min() > 70


@pytest.mark.slow
def test_the_docs_give_the_figures_of_the_full_run(capsys):
    simulations.main([])
    lines = [line for line in capsys.readouterr().out.splitlines() if line.startswith("|")]
    docs = (CHECKOUT / "docs" / "reference" / "statistics.md").read_text(encoding="utf-8")
    assert len(lines) > 40
    assert [line for line in lines if line not in docs] == []
