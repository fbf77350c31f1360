"""Simulate a whole time budget on boards whose overheads are known: `python -m tests.budget_simulation`.

Each trial is a board with 12 tests on the bare board and 3 platforms. The stopping rule, the choice of which
tests continue, and the verdicts are sbcvirt's own code. Its table is in docs/reference/statistics.md.
"""

import argparse
from typing import NamedTuple

import numpy as np
import pandas as pd

from sbcvirt.analysis.comparison import decide, holm_levels
from sbcvirt.analysis.stopping_rule import FEWEST_ROUNDS, MARGIN, is_narrow, within_reach
from sbcvirt.analysis.trimming import Rule
from tests.simulations import noise

TRIALS = 1000
CVS = np.repeat([0.01, 0.02, 0.03, 0.05], 3)  # of one run, for each test
MIXED = np.tile([[0, 3, 10], [0, 10, 50], [0, 5, 10]], (4, 1))  # overheads in percent, by test and platform
NONE = 0 * MIXED
FULL_ROUNDS, MOST_ROUNDS = 20, 120  # the budget, as about 20 minutes; and where the simulation ends it


class Noise(NamedTuple):
    skew: float = 0
    drift: float = 0  # over the whole budget, on top of a swing of a third of that
    slow: float = 0  # the share of runs that take 20 to 50% longer


BOARDS = {
    "normal noise": Noise(),
    "drift of 30%": Noise(drift=0.3),
    "skewness 2": Noise(skew=2),
    "3% slow runs": Noise(slow=0.03),
    "all three": Noise(2, 0.3, 0.03),
}


def one_round(random, kind, truth, share_spent):
    """Seconds by trial, test and system, of which the first is the bare board."""
    trials, (tests, platforms) = len(share_spent), truth.shape
    shape = (trials, tests, platforms + 1)
    places = random.permuted(np.tile(np.arange(platforms + 1), (trials, 1)), axis=1)
    when = share_spent[:, None] + places / (platforms + 1) / FULL_ROUNDS
    drift = 1 + kind.drift * (when + np.sin(4 * np.pi * when) / 6)
    slow = 1 + (random.random(shape) < kind.slow) * random.uniform(0.2, 0.5, shape)
    cost = 1 + np.pad(truth, ((0, 0), (1, 0))) / 100
    return cost * drift[:, None, :] * slow * (1 + CVS[:, None] * noise(random, shape, kind.skew))


def judged(n, total, squares):
    """What `compare` gives for paired log ratios, from their count, sum and sum of squares."""
    change = total / n
    se = np.sqrt(np.maximum(squares - n * change**2, 0) / (n - 1) / n)
    mean = np.exp(change.ravel())
    system = pd.DataFrame({"n": n.ravel(), "trimmed": 0, "df": n.ravel() - 1.0, "se": mean * se.ravel()})
    system = system.assign(mean=mean, mean_with_outliers=mean)
    base = system.assign(mean=1.0, mean_with_outliers=1.0, se=0.0)

    def by_board(p):
        return holm_levels(p.reshape(len(n), -1)).ravel()

    return decide(system, base, np.full(n.size, "lower"), [{}] * n.size, MARGIN, Rule("none"), by_board)


def spend(random, kind, truth, trials, keep=None):
    """Each comparison's last result. `keep` collects each round's times, with NaN for what did not run."""
    n, total, squares = np.zeros((3, trials, *truth.shape))
    whole = FULL_ROUNDS * (truth.size + len(truth))  # in runs
    left, going = np.full(trials, float(whole)), np.ones(n.shape, bool)
    for number in range(1, MOST_ROUNDS + 1):
        times = one_round(random, kind, truth, 1 - left / whole)
        ratios = going * np.log(times[..., 1:] / times[..., :1])
        n, total, squares = n + going, total + ratios, squares + ratios**2
        ran = np.concatenate([going.any(axis=2, keepdims=True), going], axis=2)
        left -= ran.sum(axis=(1, 2))
        if keep is not None:
            keep.append(np.where(ran, times, np.nan))
        if number < FEWEST_ROUNDS:
            continue
        live = np.flatnonzero(going.any(axis=(1, 2)) & (left > 0))
        going = np.zeros_like(going)
        if not len(live):
            break
        table, rounds = judged(n[live], total[live], squares[live]), n[live].ravel()
        change = np.log(table["ratio"].to_numpy())
        wide = ~is_narrow(change, np.log(table["ratio_high"].to_numpy()) - change, rounds, truth.size)
        more = (table["runs_needed"].astype(float) - rounds).fillna(0).to_numpy()
        for trial, own, needs in zip(
            live, wide.reshape(len(live), -1), more.reshape(len(live), -1), strict=True
        ):
            own[own] = within_reach(needs[own], np.ones(own.sum()), left[trial])
            going[trial] = own.reshape(truth.shape)
    table = judged(n, total, squares)
    return table.assign(truth=np.tile(truth.ravel(), trials), trial=np.repeat(np.arange(trials), truth.size))


def simulate(trials=TRIALS, boards=BOARDS):
    """Percentages. The last is of boards on which no platform costs anything."""
    found = {}
    for name in boards:
        random = np.random.default_rng([7, list(BOARDS).index(name)])
        mixed, none = (spend(random, BOARDS[name], truth, trials) for truth in (MIXED, NONE))
        covers = mixed["truth"].between(mixed["overhead_low"], mixed["overhead_high"])
        found[name] = {
            "decided": (mixed["verdict"] != "inconclusive").mean(),
            "coverage": covers.mean(),
            "lowest coverage of one overhead": covers.groupby(mixed["truth"]).mean().min(),
            "10% called negligible": (mixed["verdict"][mixed["truth"] == 10] == "equivalent").mean(),
            "a false difference": none["verdict"]
            .isin(["slower", "faster"])
            .groupby(none["trial"])
            .any()
            .mean(),
        }
    return 100 * pd.DataFrame(found).T


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=TRIALS)
    print(simulate(parser.parse_args().trials).round(2).to_string())
