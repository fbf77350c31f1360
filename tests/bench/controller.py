"""What needs no board: the stopping rule, a large table, the report and the command's start."""

import statistics
import subprocess
import sys

import numpy as np
import pandas as pd

from tests import simulations
from tests.bench import Finding
from tests.bench.by_hand import timed
from tests.helpers import CHECKOUT, command_line

PANDAS = """
import sys, pandas
rows = pandas.read_csv(sys.argv[1])
groups = rows.groupby(["board", "platform", "benchmark", "metric", "unit"])
groups.value.agg(["mean", "std"]).to_csv(sys.stdout)
"""
# In a small process of its own, since a child inherits its parent's peak.
MEASURED = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
print(time.perf_counter() - began, 1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def auto(_):
    found = simulations.stopping()
    for (rule, cv), line in found.iterrows():
        name = f"CV {cv:g}%, trim {rule}"
        yield Finding(f"{name}: runs", f"{line['runs']:.1f}", line["runs"] <= 10 if cv == 1 else None)
        yield Finding(f"{name}: coverage", f"{line['coverage']:.1f}%", line["coverage"] >= 92)


def _seconds_and_bytes(*command):
    return tuple(map(float, subprocess.check_output([sys.executable, "-c", MEASURED, *command]).split()))


def _write_table(path, count):
    """Made-up values in 1,000 groups."""
    group = np.arange(count) % 1000
    names = {
        "board": ([f"board{n}" for n in range(10)], group % 10),
        "platform": (["native", "lxc", "docker", "kvm"], group // 10 % 4),
        "benchmark": ([f"test{n}" for n in range(25)], group // 40),
    }
    table = pd.DataFrame({name: pd.Categorical.from_codes(c, levels) for name, (levels, c) in names.items()})
    values = np.random.default_rng(0).normal(100, 2, count).round(4)
    table.assign(metric="time", unit="s", repetition=np.arange(count) // 1000 + 1, value=values).to_csv(
        path, index=False
    )


def summarize(folder):
    table = folder / "rows.csv"
    ours, plain = command_line("summarize", table, "--trim", "minmax"), [sys.executable, "-c", PANDAS, table]
    _write_table(table, 10**6)
    turns = [(*_seconds_and_bytes(*ours), _seconds_and_bytes(*plain)[0]) for _ in range(5)]
    seconds, peak, theirs = np.median(turns, axis=0)
    ratio = seconds / theirs
    yield Finding(
        "a million rows, against pandas", f"{seconds:.2f} s against {theirs:.2f} s: {ratio:.1f}", ratio <= 3
    )
    yield Finding("its memory", f"{peak / 1e6:.0f} MB", peak < 1e9)
    _write_table(table, 10**7)
    longer, peak = _seconds_and_bytes(*ours)
    yield Finding(
        "ten million rows",
        f"{longer:.1f} s: {longer / seconds:.1f} times, and {peak / 1e9:.1f} GB",
        longer < 12 * seconds,
    )


def report(folder):
    command = command_line("run", "all", "--out", folder, "-p", "boards", "")
    seconds = timed(subprocess.run, command, cwd=CHECKOUT, check=True, capture_output=True)
    yield Finding(f"{len(list(folder.glob('figures/*.png')))} figures", f"{seconds:.0f} s", seconds <= 90)


def help_text(_):
    turns = [timed(subprocess.check_output, command_line("--help")) for _ in range(11)]
    yield Finding("sbcvirt --help", f"{statistics.median(turns):.2f} s", statistics.median(turns) <= 0.3)
