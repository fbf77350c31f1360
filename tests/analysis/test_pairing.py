"""Comparing within rounds, and when a comparison of a time budget stops."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from sbcvirt import compare, summarize, trim
from sbcvirt.analysis.stopping_rule import is_narrow, within_reach
from tests import budget_simulation

NUMBERS = ["overhead_percent", "overhead_low", "overhead_high"]


def in_rounds(unit="s", **times):
    """Each platform's values, one for each round. NaN is a round that it missed."""
    rows = [
        {"platform": platform, "unit": unit, "repetition": n + 1, "round_id": f"r{n}", "value": value}
        for platform, values in times.items()
        for n, value in enumerate(values)
    ]
    return pd.DataFrame(rows).dropna()


def drifting(rounds=10):
    random = np.random.default_rng(0)
    native = np.linspace(10, 20, rounds) * random.normal(1, 0.005, rounds)
    return native, 1.1 * np.linspace(10, 20, rounds) * random.normal(1, 0.005, rounds)


@pytest.mark.parametrize(("unit", "power"), [("s", 1), ("1/s", -1)])
def test_the_interval_is_that_of_the_paired_log_ratios(unit, power):
    native, guest = drifting()
    (row,) = compare(rows := in_rounds(unit, native=native**power, lxc=guest**power)).to_dict("records")
    ends = stats.ttest_rel(np.log(guest), np.log(native)).confidence_interval()
    expected = 100 * np.expm1([np.log(guest / native).mean(), *ends])
    assert [row[name] for name in NUMBERS] == pytest.approx(expected)
    assert (row["rounds"], row["verdict"]) == (10, "slower")
    assert row["mean"] / row["baseline_mean"] == pytest.approx(row["ratio"])
    assert compare(rows.drop(columns="round_id")).verdict.item() == "inconclusive"


def test_rounds_that_only_the_baseline_has_do_not_count():
    """The bare board goes on for other platforms' sake, perhaps while it is hot."""
    native, guest = drifting()
    guest[5:] = np.nan
    whole, shared = (compare(in_rounds(native=native[:n], lxc=guest[:n])) for n in (10, 5))
    assert whole[NUMBERS].equals(shared[NUMBERS])


def test_runs_in_one_start_of_a_guest_are_one_repetition():
    native, guest = drifting()
    once = in_rounds(native=native, lxc=guest)
    thrice = pd.concat(
        once.assign(value=once.value * factor, repetition=3 * once.repetition + n)
        for n, factor in enumerate((0.99, 1, 1.01))
    )
    assert compare(thrice)[NUMBERS].to_numpy() == pytest.approx(compare(once)[NUMBERS].to_numpy())
    assert (summarize(thrice).n.tolist(), len(trim(thrice))) == ([10, 10], 20)
    assert summarize(thrice, by="unit").n.item() == 20


@pytest.mark.parametrize("shared", [0, 1, 4])
def test_with_few_shared_rounds_all_runs_are_compared_unpaired(shared):
    native, guest = drifting()
    rows = in_rounds(native=native, xen=guest)
    apart = (rows.platform == "xen") & (rows.repetition > shared)
    found = compare(rows.assign(round_id=rows.round_id.mask(apart, rows.round_id + " of another boot")))
    assert found[NUMBERS].equals(compare(rows.drop(columns="round_id"))[NUMBERS])
    assert found.rounds.isna().all()


def test_runs_that_were_made_outside_rounds_are_never_ignored():
    native, guest = drifting()
    rows = in_rounds(native=native, lxc=guest)
    mixed = rows.assign(round_id=rows.round_id.where(rows.repetition < 9))
    assert compare(mixed)[NUMBERS].equals(compare(rows.drop(columns="round_id"))[NUMBERS])


def test_a_value_of_zero_has_no_logarithm_and_is_compared_unpaired():
    (row,) = compare(in_rounds(native=[1, 2, 3], lxc=[0, 4, 8])).itertuples()
    assert (row.ratio, row.rounds) == (2, pd.NA)


def test_trimming_drops_pairs():
    native, guest = drifting()
    guest[3] *= 2
    (row,) = compare(in_rounds(native=native, lxc=guest), trim="mad").itertuples()
    assert (row.rounds, round(row.overhead_percent)) == (9, 10)


@pytest.mark.parametrize(
    ("change", "reach", "rounds", "family", "stops"),
    [
        *[(0, 0.001, 7, 1, False), (0, 0.024, 8, 1, True), (0, 0.025, 80, 1, False)],
        *[(0, 0.018, 80, 36, True), (0, 0.019, 80, 36, False)],
        *[(0.5, 0.1, 8, 36, True), (-0.5, 0.1, 8, 36, True), (0.5, 0.11, 80, 36, False)],
    ],
)
def test_a_comparison_stops_on_its_width_whether_or_not_it_is_significant(
    change, reach, rounds, family, stops
):
    assert is_narrow(*np.array([[change], [reach], [rounds]]), family).item() == stops


@pytest.mark.parametrize("rounds", [8, 40])
def test_whatever_stops_has_a_verdict(rounds):
    reaches = np.linspace(0.001, 0.05, 200)
    wobble = stats.zscore(np.arange(rounds), ddof=1) * np.sqrt(rounds) / stats.t.ppf(0.975, rounds - 1)
    for change in np.linspace(-0.12, 0.12, 25):
        widest = reaches[is_narrow(np.full(200, change), reaches, np.full(200, rounds), 36)].max()
        others = {f"z{n}": np.exp(wobble) for n in range(35)}
        rows = in_rounds(native=np.ones(rounds), lxc=np.exp(change + widest * wobble), **others)
        assert compare(rows).verdict[0] != "inconclusive"


def test_the_time_goes_to_what_it_can_still_decide():
    more_rounds, seconds = np.array([500.0, 10, 0, 30]), np.ones(4)
    assert within_reach(more_rounds, seconds, 60).tolist() == [False, True, True, True]
    assert within_reach(more_rounds, seconds, 20).tolist() == [False, True, True, False]
    assert within_reach(more_rounds[:1], seconds[:1], 20).tolist() == [True]


def test_the_simulation_gets_what_compare_gives():
    kept, kind = [], budget_simulation.BOARDS["all three"]
    simulated = budget_simulation.spend(np.random.default_rng(0), kind, budget_simulation.MIXED, 1, kept)
    times = np.array(kept)[:, 0]
    tests = [
        in_rounds(**dict(zip(["native", *"abc"], own.T, strict=True))).assign(test=number)
        for number, own in enumerate(times.swapaxes(0, 1))
    ]
    public = compare(pd.concat(tests)).sort_values(["test", "platform"])
    assert public[NUMBERS].to_numpy() == pytest.approx(simulated[NUMBERS].to_numpy())
    assert (public.verdict.tolist(), public.rounds.nunique() > 3) == (simulated.verdict.tolist(), True)


@pytest.mark.parametrize("board", ["normal noise", "all three"])
def test_the_simulated_budget_keeps_its_promises(board):
    found = budget_simulation.simulate(200, [board]).loc[board]
    assert found["lowest coverage of one overhead"] >= 92
    assert found["10% called negligible"] < 1
    assert found["a false difference"] <= 5
