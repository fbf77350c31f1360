"""What the harness takes from a board while a benchmark runs."""

import os
import random
import re
import time
from pathlib import Path
from unittest import mock

import numpy as np
from scipy.stats import t

import sbcvirt
from tests.bench import Finding
from tests.bench.by_hand import control_master
from tests.helpers import inventory_with, log, meanwhile, measure, probe, study_on, wait_for
from tests.lab import Lab

WATCH_SECONDS, PAIRS = 20, 100
BENCHMARK = f"sleep {WATCH_SECONDS + 3}"


def footprint(folder):
    with Lab.temporary(["lab-debian", "lab-busybox"]) as lab:
        for name, user in (("lab-busybox", "root"), ("lab-debian", "root"), ("lab-debian", "tester")):
            inventory = inventory_with(lab, folder, {name: {"user": user}})
            with mock.patch.dict(os.environ, SBCVIRT_SUDO_PASSWORD=lab.password):
                share, kib = _watch(lab[name], study_on(lab, name, folder / f"{name}-{user}", inventory))
            own, server = (1024 * kib[side] / 1e6 for side in (False, True))
            yield Finding(f"CPU, {user} on {name}", f"{100 * share:.4f}% of a core", share < 0.001)
            memory = f"{own:.1f} MB, and {server:.1f} MB in the SSH server"
            yield Finding(f"memory, {user} on {name}", memory, own + server < 5)


def _watch(board, study):
    """Seen from outside the board, so that looking adds nothing: every process that we caused."""
    idle = _processes(board)
    with meanwhile(lambda: measure(study, probe(f"{BENCHMARK}; echo value 1"))):
        wait_for(lambda: BENCHMARK in _processes(board).values())
        time.sleep(1)
        ours = {pid: command for pid, command in _processes(board).items() if pid not in idle}
        began, before = time.monotonic(), _nanoseconds(ours)
        time.sleep(WATCH_SECONDS)
        share = (_nanoseconds(ours) - before) / 1e9 / (time.monotonic() - began)
        kib = {False: 0, True: 0}
        for pid, command in ours.items():
            kib[bool(re.match(r"\S*(sshd|dropbear)", command))] += int(
                re.search(r"^Pss: +(\d+)", _read(pid, "smaps_rollup"), re.MULTILINE)[1]
            )
    return share, kib


def _read(pid, name):
    try:
        return Path(f"/proc/{pid}/{name}").read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""


def _processes(board):
    lists = board.cgroups[0].rglob("cgroup.procs")
    pids = [pid for file in lists for pid in file.read_text(encoding="utf-8").split()]
    return {pid: _read(pid, "cmdline").replace("\0", " ").strip() for pid in pids}


def _nanoseconds(pids):
    """With the time of children that came and went."""
    children = (sum(map(int, _read(pid, "stat").rpartition(")")[2].split()[13:15])) for pid in pids)
    return sum(int(_read(pid, "schedstat").split()[0]) for pid in pids) + 10**7 * sum(children)


def sysbench(folder):
    rates = {"sbcvirt": [], "hand": [], "control": []}
    with Lab.temporary(["lab-debian"]) as lab, control_master(lab, "lab-debian", folder) as ssh:

        def through_sbcvirt(number):
            study = study_on(lab, "lab-debian", folder / "out")
            measure(study, "sysbench", repetitions=number, settings={"events": 3000})
            return log(folder / "out", "raw")[-1]["outputs"][0]

        command, order = through_sbcvirt(1)["command"], random.Random(0)
        for number in range(2, PAIRS + 2):
            for way in order.sample(list(rates), len(rates)):
                text = through_sbcvirt(number)["stdout"] if way == "sbcvirt" else ssh(command)
                rates[way].append(sbcvirt.parse("sysbench", text).query("unit == '1/s'").value.item())
    for way, name in (("sbcvirt", "through sbcvirt"), ("control", "by hand again")):
        ratios = np.log(np.divide(rates[way], rates["hand"]))
        reach = t.ppf(0.975, PAIRS - 1) * ratios.std(ddof=1) / np.sqrt(PAIRS)
        low, middle, high = 100 * np.expm1(ratios.mean() + np.array([-reach, 0, reach]))
        met = bool(low > -1 and high < 1) if way == "sbcvirt" else None
        yield Finding(f"{name}, against by hand", f"{middle:+.2f}% ({low:+.2f} to {high:+.2f})", met)
