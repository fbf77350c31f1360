"""Decide from the stored runs which tests are open, that is, need another round."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from sbcvirt.analysis.comparison import compare
from sbcvirt.analysis.stopping_rule import FEWEST_ROUNDS, is_narrow
from sbcvirt.analysis.summary import summarize
from sbcvirt.analysis.trimming import Trim
from sbcvirt.benchmarks.startup import COST_BENCHMARKS, costs_read_by
from sbcvirt.campaign.flatten import from_campaign
from sbcvirt.campaign.index import configuration_key
from sbcvirt.campaign.rows import by_health
from sbcvirt.measure.plan import Choices
from sbcvirt.measure.rounds.starts import Test
from sbcvirt.platforms import HOSTS

_BASELINE = -1


def baselines_of(tests: Sequence[Test]) -> dict[Test, Test]:
    """Map each guest's test to the same test on the bare board or in Dom0, if there is one."""
    hosts = [test for test in tests if test.layout.configuration.platform in HOSTS]
    found: dict[Test, Test] = {}
    for test in (test for test in tests if test not in hosts):
        factors = test.layout.configuration.factors.items()
        alike = [
            h for h in hosts if h.name == test.name and h.layout.configuration.factors.items() <= factors
        ]
        found |= {test: alike[0]} if len(alike) == 1 else {}
    return found


def open_tests(tests: Sequence[Test], baselines: dict[Test, Test], choices: Choices) -> dict[Test, float]:
    """The open tests, each with an estimate of the rounds that it still needs, or 0.

    Baselines are not listed.
    """
    rows = _rows(tests, choices)
    places = {test: place for place, test in enumerate(tests)}
    alone = [places[test] for test in tests if test not in baselines and test not in baselines.values()]
    compared = _compared(rows, {places[test]: places[base] for test, base in baselines.items()}, choices.trim)
    results = pd.concat([compared, _alone(rows[rows["platform"].isin(alone)], choices.trim)])
    change, reach, rounds = (results[name].to_numpy(float) for name in ("change", "reach", "rounds"))
    results["narrow"] = is_narrow(change, reach, rounds, family=max(len(compared) + _elsewhere(tests), 1))
    more = (results["runs_needed"].astype(float) - rounds).where(rounds >= FEWEST_ROUNDS).fillna(0)
    wide = more[~results["narrow"]].groupby(results["platform"][~results["narrow"]].to_numpy()).min()
    found: dict[Test, float] = {}
    for place in (*alone, *map(places.__getitem__, baselines)):
        test = tests[place]
        if costs_read_by(test.layout.benchmark):  # more rounds cannot make a guest's memory precise
            configuration = test.layout.configuration
            is_open = len(test.log.history.good(configuration)) < configuration.experiment.repetitions
            found |= {test: 0.0} if is_open else {}
        elif place in wide.index or not results["platform"].eq(place).any():
            found[test] = float(wide.get(place, 0))
    return found


def _elsewhere(tests: Sequence[Test]) -> int:
    """About how many comparisons the study's other experiments add to this board's answer."""
    history, names = tests[0].log.history, {test.name for test in tests}
    return len(
        {
            (run.experiment, configuration_key(run.platform, run.factors), *value[:3])
            for run in history.campaign.runs
            if (run.study, run.board) == (history.experiment.study, history.board)
            if run.experiment not in names and run.platform not in HOSTS
            for value in run.values
            if value.benchmark not in COST_BENCHMARKS
        }
    )


def _rows(tests: Sequence[Test], choices: Choices) -> pd.DataFrame:
    """The values that decide when to stop, with each test's number in place of its platform and factors."""
    runs = [(n, run) for n, t in enumerate(tests) for run in t.log.history.good(t.layout.configuration)]
    rows = from_campaign(tests[0].log.history.campaign, [run for _, run in runs])
    rows = by_health(rows, choices.tainted).dropna(subset="value")
    places = rows["run_id"].map({run.run_id: place for place, run in runs})
    # Benchmarks that ran `beside`, and metrics with no better direction, do not keep a test open.
    own = rows["benchmark"] == places.map({n: test.layout.benchmark.name for n, test in enumerate(tests)})
    directed = own & (rows["better"] != "neither")
    deciding = directed | (own & ~directed.groupby(places).transform("any"))
    factors = {name for test in tests for name in test.layout.configuration.factors}
    return rows.drop(columns=list(factors), errors="ignore").assign(platform=places, tainted="keep")[deciding]


def _compared(rows: pd.DataFrame, baselines: dict[int, int], trim: Trim) -> pd.DataFrame:
    guests = rows[rows["platform"].isin(list(baselines))]
    hosts = rows[rows["platform"].isin(list(baselines.values()))]
    sides = [
        guests.assign(experiment=guests["platform"].map(baselines)),
        hosts.assign(experiment=hosts["platform"], platform=_BASELINE),
    ]
    # `origin` is dropped, so that an emulated board stops by the same rule as any other.
    table = compare(pd.concat(sides).drop(columns="origin"), str(_BASELINE), trim=trim, missing_ok=True)
    change = np.log(table["ratio"].where(table["ratio"] > 0).astype(float))
    table = table.assign(change=change, reach=np.log(table["ratio_high"].astype(float)) - change)
    starts = guests["round_id"].fillna(guests["run_id"]).groupby(guests["platform"]).nunique()
    table["rounds"] = table["rounds"].astype(float).fillna(table["platform"].map(starts))  # if unpaired
    return table[["platform", "change", "reach", "rounds", "runs_needed"]]


def _alone(rows: pd.DataFrame, trim: Trim) -> pd.DataFrame:
    """A test with no baseline needs an interval as narrow as each side of a comparison would need."""
    table = summarize(rows, trim=trim)
    reach = table["ci_high"] - table["mean"]
    reach = (np.sqrt(2) * reach / table["mean"].abs()).mask(reach == 0, 0)
    return pd.DataFrame({"platform": table["platform"], "change": 0.0, "reach": reach, "rounds": table["n"]})
