"""What runs cost in board time: one by one, in rounds, on many boards, and in a large campaign."""

import cProfile
import pstats
import statistics
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from sbcvirt import System
from sbcvirt.campaign.store import Campaign
from sbcvirt.support import shell
from tests.bench import Finding
from tests.bench.by_hand import control_master, devlib_seconds, timed
from tests.helpers import log, measure, probe, study_on
from tests.lab import Lab

BOARD = "lab-debian"
NO_OP = probe("echo value 1")
# With a version to check, each run has its own start and removal, as in a study's shuffled rounds.
VERSIONED = probe("echo value 1", version="echo 1")
RUNS, TURNS = 200, 3
LOAD = """
import sys, time, sbcvirt
load, began = sbcvirt.load, time.perf_counter()
print(len(load(sys.argv[1])), time.perf_counter() - began)
"""


def seconds_for(lab, boards, out, benchmark=NO_OP, inventory=None, **options):
    """From before the first login to the rows, all of which must be there."""

    def whole():
        rows = measure(study_on(lab, boards, out, inventory), benchmark, **options)
        assert rows.value.notna().all(), rows.gap.dropna().unique()
        assert (rows.groupby("board").size() == options.get("repetitions", 1)).all()

    return timed(whole)


def cost(folder):
    """Against devlib and a bare ControlMaster, which are faster because they do less.

    Most of a run's time is its cgroup and the small programs on the board. They let it outlive its link,
    start its instances together, limit its output and end as a whole. A new guest costs two more jobs.
    """
    turns = []
    with Lab.temporary([BOARD]) as lab, control_master(lab, BOARD, folder) as ssh:
        seconds_for(lab, BOARD, folder / "imports")
        for turn in range(TURNS):
            ours = [
                seconds_for(lab, BOARD, folder / f"{turn}{bool(each.version)}", each, repetitions=RUNS) / RUNS
                for each in (NO_OP, VERSIONED)
            ]
            loop = timed(lambda: [ssh("echo value 1") for _ in range(RUNS)]) / RUNS
            turns.append((*ours, loop, devlib_seconds(lab, BOARD, RUNS)))
        shares = list(_profile(lab, folder / "profiled"))
    *ours, loop, devlib = 1000 * np.median(turns, axis=0)
    for name, each in zip(("a run", "a run with its own start"), ours, strict=True):
        yield Finding(f"{name}, against devlib", f"{each:.1f} ms against {devlib:.1f} ms", each <= devlib / 2)
        yield Finding(f"{name}, against ControlMaster", f"{each:.1f} ms against {loop:.1f} ms", each <= loop)
    yield from shares


def _profile(lab, out):
    """Where a run's time goes."""
    with cProfile.Profile() as profile:
        whole = seconds_for(lab, BOARD, out, repetitions=RUNS)
    spent = {name: seconds for (*_, name), (*_, seconds, _) in pstats.Stats(profile).stats.items()}
    loop = shell.library("board/health") + f"for _ in $(seq {2 * RUNS}); do health_snapshot; done"
    health = timed(lab[BOARD].run, loop)
    parts = {
        "two health snapshots": health,
        "the detached job, its deadline, gates and files": spent["call_again"] - health,
        "storing and flushing": spent["add_all"],
        "logging in, planning, parsing and the profiler": whole - spent["call_again"] - spent["add_all"],
    }
    return (Finding(f"profile: {name}", f"{1000 * seconds / RUNS:.1f} ms") for name, seconds in parts.items())


def rounds(folder):
    with Lab.temporary([BOARD]) as lab:
        for platform in ("native", "lxc", "docker", "podman"):
            options = {"systems": [System(platform, cpus=1)]}
            seconds_for(lab, BOARD, folder / f"{platform}-root", **options)
            each = seconds_for(lab, BOARD, folder / platform, repetitions=20, **options) / 20
            yield Finding(f"a run with a new {platform} guest", f"{1000 * each:.0f} ms")


def skew(folder):
    with Lab.temporary([BOARD]) as lab:
        for platform in ("lxc", "docker"):
            study = study_on(lab, BOARD, folder / platform, profile="paper")
            measure(study, probe("sleep 0.1; echo value 1"), [System(platform, instances=4)], repetitions=100)
            worst = 1000 * np.percentile([run["skew"] for run in log(folder / platform)], 95)
            yield Finding(f"4 {platform} containers, 95th percentile", f"{worst:.1f} ms", worst < 20)


def fleet(folder):
    # Two labs, since one holds 30 boards.
    with Lab.temporary([]) as one, Lab.temporary([]) as other:
        names = [(one, other)[n % 2].add(f"board{n}", root="busybox").name for n in range(32)]
        text = "".join(lab.inventory.read_text(encoding="utf-8") for lab in (one, other))
        (inventory := folder / "boards.toml").write_text(text, encoding="utf-8")
        options = {
            "benchmark": probe("sleep 5; echo value 1", version="echo 1"),
            "inventory": inventory,
            "repetitions": 8,
        }
        alone = seconds_for(one, names[:1], folder / "one", **options)
        ours, machine = -time.process_time(), -_busy_seconds()
        together = seconds_for(one, names, folder / "all", **options)
        ours, machine = ours + time.process_time(), machine + _busy_seconds()
    ratio = together / alone
    yield Finding(
        "32 boards against one", f"{together:.1f} s against {alone:.1f} s: {ratio:.2f}", ratio <= 1.2
    )
    yield Finding("profile: CPU time", f"{ours:.1f} s in the controller, {machine - ours:.1f} s in the lab")


def _busy_seconds():
    user, nice, system = map(int, Path("/proc/stat").read_text(encoding="utf-8").split()[1:4])
    return (user + nice + system) / 100


def large_campaign(folder):
    """Most of a resume's time is loading the campaign, which checks every record."""
    count, out = 99_000, folder / "large"  # an experiment may have 100,000 runs
    with Lab.temporary([BOARD]) as lab:
        seconds_for(lab, BOARD, out, VERSIONED)
        with Campaign.writing(out) as campaign:
            (first,) = campaign.entries()
            runs = (replace(first.record, run_id=f"{n:012x}", repetition=n) for n in range(2, count + 1))
            copies = [first._replace(record=run) for run in runs]
            campaign.add_all(copies)
        del campaign, copies
        rows, loading = map(float, subprocess.check_output([sys.executable, "-c", LOAD, out]).split())
        assert rows == count
        yield Finding(f"loading {count:,} runs", f"{loading:.1f} s", loading <= 3)
        resuming = seconds_for(lab, BOARD, out, VERSIONED, repetitions=count + 1)
        yield Finding("resuming them, with one more run", f"{resuming:.1f} s", resuming <= 3)
        for where, runs in ((folder / "small", RUNS), (out, count + 1 + RUNS)):
            seconds_for(lab, BOARD, where, VERSIONED, repetitions=runs)
    small, large = (_milliseconds_apart(log(where)[-RUNS:]) for where in (folder / "small", out))
    yield Finding(
        f"a run after {count:,}, and after none", f"{large:.0f} ms and {small:.0f} ms", large < 1.1 * small
    )


def _milliseconds_apart(runs):
    starts = np.array([run["started"].removesuffix("+00:00") for run in runs], dtype="datetime64[ms]")
    return statistics.median(np.diff(starts).astype(float))
