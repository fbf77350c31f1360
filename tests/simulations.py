"""Check the statistics on simulated runs whose true values are known: `python -m tests.simulations`.

Each trial is a group of one long table, so sbcvirt's own code handles all trials in one call.
The tables printed are those of docs/reference/statistics.md.
"""

import argparse
from itertools import product

import numpy as np
import pandas as pd

from sbcvirt.analysis.comparison import decide, holm_levels, ratios
from sbcvirt.analysis.diagnosis import DRIFT, TWO_MODES, diagnose
from sbcvirt.analysis.grouping import Groups
from sbcvirt.analysis.summary import ALPHA, estimate
from sbcvirt.analysis.trimming import marked, parse_rule
from sbcvirt.experiment.stopping import FEWEST_RUNS, Auto

TRIALS = 20_000
RULES = ("none", "minmax", "iqr", "mad")
SKEWS = (0, 0.5, 1, 2)
SIZES = (5, 10, 30)
MEAN, RATIO = 100, 1.1
# The runs of the baseline and of the system, and the system's CV. The baseline's is 2%.
DESIGNS = list(product(SIZES, SIZES, (0.02, 0.06)))


def noise(random, shape, skew=0):
    """Mean 0 and SD 1: normal, or gamma with that skewness."""
    if not skew:
        return random.standard_normal(shape)
    k = 4 / skew**2
    return (random.standard_gamma(k, shape) - k) / np.sqrt(k)


def table(values):
    """Rows from an array with one trial per line. NaN is a run that was not made."""
    trial, repetition = np.nonzero(~np.isnan(values))
    return pd.DataFrame({"trial": trial, "repetition": repetition, "value": values[trial, repetition]})


def estimates(values, rule):
    rows = table(values)
    groups = Groups(rows, "value", rows["trial"].to_numpy(), pd.DataFrame(index=range(len(values))))
    return estimate(marked(groups, parse_rule(rule)), parse_rule(rule))


def scaled(side, factor):
    return side.assign(mean=side["mean"] * factor, se=side["se"] * factor)


def covered(low, high, truth):
    return 100 * ((low <= truth) & (truth <= high)).mean()


def intervals(trials=TRIALS, skews=SKEWS, rules=RULES):
    """Percent of trials with the `mean` or `ratio` covered, or with a `false` difference."""
    found = []
    for skew in skews:
        random = np.random.default_rng([1, int(10 * skew)])
        sides = product(("base", "system", "noisy"), SIZES)
        cvs = {"base": 0.02, "system": 0.02, "noisy": 0.06}
        runs = {(side, n): MEAN * (1 + cvs[side] * noise(random, (trials, n), skew)) for side, n in sides}
        for rule in rules:
            known = {key: estimates(values, rule) for key, values in runs.items()}
            for n in SIZES:
                means = pd.concat(known[side, n] for side in cvs)
                found.append(
                    (skew, rule, "mean", n, n, 0.02, covered(means["ci_low"], means["ci_high"], MEAN))
                )
            for n, m, cv in DESIGNS:
                base, system = known["base", n], known["system" if cv == 0.02 else "noisy", m]
                apart = ratios(scaled(system, RATIO), base, parse_rule(rule))
                found.append(
                    (skew, rule, "ratio", n, m, cv, covered(apart["ratio_low"], apart["ratio_high"], RATIO))
                )
                if cv == 0.02:
                    p = ratios(system, base, parse_rule(rule))["p"].to_numpy()[:, None]
                    found.append((skew, rule, "false", n, m, cv, 100 * (p <= holm_levels(p)).mean()))
    return pd.DataFrame(found, columns=["skew", "rule", "what", "n", "m", "cv", "percent"])


def false_tables(trials=TRIALS, sizes=SIZES):
    """Percent of tables with any false difference, where 10 copies of one system share a baseline."""
    found = []
    for n in sizes:
        random = np.random.default_rng([2, n])
        base, *copies = (estimates(MEAN + 2 * noise(random, (trials, n)), "none") for _ in range(11))
        p = np.column_stack([ratios(copy, base, parse_rule("none"))["p"] for copy in copies])
        found.append(
            (n, 100 * (p <= holm_levels(p)).any(axis=1).mean(), 100 * (p <= ALPHA).any(axis=1).mean())
        )
    return pd.DataFrame(found, columns=["n", "corrected", "uncorrected"]).set_index("n")


def _modes(random, shape, distance, share):
    higher = np.argsort(random.random(shape)) < share * shape[1]
    return noise(random, shape) + distance * higher


# Each gives runs around zero, in SDs of the noise.
STEADY = {
    "normal": noise,
    "skewness 1": lambda random, shape: noise(random, shape, 1),
    "skewness 2": lambda random, shape: noise(random, shape, 2),
    "flat": lambda random, shape: np.sqrt(12) * (random.random(shape) - 0.5),
    "heavy tails (t, 3 df)": lambda random, shape: random.standard_t(3, shape) / np.sqrt(3),
    "rounded to steps of 2 SD": lambda random, shape: 2 * np.round(noise(random, shape) / 2 + 0.5),
}
FAULTY = {
    "drift of 2 SD": lambda random, shape: noise(random, shape) + np.linspace(-1, 1, shape[1]),
    "drift of 5 SD": lambda random, shape: noise(random, shape) + np.linspace(-2.5, 2.5, shape[1]),
    "half the runs 6 SD higher": lambda random, shape: _modes(random, shape, 6, 0.5),
    "a fifth of the runs 12 SD higher": lambda random, shape: _modes(random, shape, 12, 0.2),
}


def alarms(trials=TRIALS, kinds=STEADY | FAULTY):
    """Percent of trials that get each warning. At a CV of 5%, being too small to matter excuses little."""
    found = []
    for (kind, make), n in product(kinds.items(), SIZES):
        values = 1 + 0.05 * make(np.random.default_rng([3, n]), (trials, n))
        counts = diagnose(table(values))["warning"].value_counts()
        found += [(kind, name, n, 100 * counts.get(name, 0) / trials) for name in (DRIFT, TWO_MODES)]
    return pd.DataFrame(found, columns=["runs", "warning", "n", "percent"])


def _alone(system, base):
    """Each trial as a table of one comparison."""
    trials = len(base)
    sides = (estimates(values, "none") for values in (system, base))
    lower, alone = np.full(trials, "lower"), lambda p: holm_levels(p[:, None])[:, 0]
    return decide(*sides, lower, [{}] * trials, 5, parse_rule("none"), alone)


def settling(trials=TRIALS, overheads=(0, 3, 5, 10)):
    """Start with 5 runs at a CV of 5%, and bring each inconclusive trial up to its `runs_needed`."""
    found = []
    for overhead in overheads:
        random = np.random.default_rng([4, overhead])
        means = np.array([MEAN + overhead, MEAN])[:, None, None]
        runs = means * (1 + 0.05 * noise(random, (2, trials, 5)))
        first = _alone(*runs)
        unsettled = (first["verdict"] == "inconclusive").to_numpy()
        needed = first["runs_needed"][unsettled].to_numpy(dtype=int)
        added = means * (1 + 0.05 * noise(random, (2, len(needed), needed.max() - 5)))
        added[:, np.arange(5, needed.max()) >= needed[:, None]] = np.nan
        second = _alone(*np.concatenate([runs[:, unsettled], added], axis=2))["verdict"]
        different = sum(verdicts.isin(["slower", "faster"]).sum() for verdicts in (first["verdict"], second))
        settled = (second != "inconclusive").mean()
        found.append(
            (overhead, 100 * unsettled.mean(), np.median(needed), 100 * settled, 100 * different / trials)
        )
    columns = ["overhead", "inconclusive", "median runs_needed", "then settled", "called different"]
    return pd.DataFrame(found, columns=columns).set_index("overhead")


def stopping(trials=TRIALS, cvs=(1, 1.5, 2, 3, 4), rules=RULES, skew=0):
    """`repetitions=auto`: the runs that it takes, and the percent of its last intervals that cover."""
    auto, found = Auto(), []
    for rule, cv in product(rules, cvs):
        random = np.random.default_rng([5, int(10 * cv)])
        going, runs, hits = MEAN * (1 + cv / 100 * noise(random, (trials, auto.max), skew)), 0, 0
        for n in range(FEWEST_RUNS, auto.max + 1):
            if not len(going):
                break
            summary = estimates(going[:, :n], rule)
            ends = auto.is_narrow(summary).to_numpy() | auto.is_spent(n, 0)
            runs += n * ends.sum()
            hits += ((summary["ci_low"] <= MEAN) & (summary["ci_high"] >= MEAN))[ends].sum()
            going = going[~ends]
        found.append((rule, cv, runs / trials, 100 * hits / trials))
    return pd.DataFrame(found, columns=["rule", "cv", "runs", "coverage"]).set_index(["rule", "cv"])


def _print(title, frame):
    frame = frame.reset_index()
    heads = [" ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name) for name in frame]
    lines = [
        [f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in row]
        for row in frame.astype(object).to_numpy()
    ]
    print(
        f"\n{title}\n",
        *(f"| {' | '.join(line)} |" for line in (heads, ["---"] * len(heads), *lines)),
        sep="\n",
    )


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=TRIALS)
    trials = parser.parse_args(arguments).trials

    found = intervals(trials)
    found["skew"] = found["skew"].map("{:g}".format)
    found["runs"] = found["n"].where((found["n"] == found["m"]) & (found["cv"] == 0.02), "unequal")
    coverage, false = found[found["what"] != "false"], found[found["what"] == "false"]
    coverage = coverage.pivot_table("percent", ["rule", "skew"], ["what", "runs"], "min")
    _print("Coverage, %", coverage.reindex(RULES, level="rule"))
    false = false.assign(runs=np.where(false["n"] == false["m"], "equal", "unequal"))
    _print("False differences, %", false.pivot_table("percent", ["runs", "skew"], "rule", "max")[[*RULES]])
    _print("Tables with a false difference, %", false_tables(trials))
    warned = alarms(trials).pivot_table("percent", "runs", ["warning", "n"])
    _print("Warnings, %", warned.loc[[*STEADY, *FAULTY]])
    _print("Settling, %", settling(trials))


if __name__ == "__main__":
    main()
