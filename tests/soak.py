"""Kill the controller or the link at seeded random moments, then check the campaign and the boards."""

import argparse
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from itertools import pairwise
from pathlib import Path

from tests.helpers import Controller, cli, inventory_with, leftovers, log, wait_for, write_notebook
from tests.lab import Lab, needs
from tests.servers import FETCH, NGINX, servers_on

BOARDS = ("lab-debian", "lab-busybox")
# Natively, each execution leaves its number on the board, so one that ran twice would show.
STUDY = """
from sbcvirt.board import health, link
from sbcvirt.board.ssh import login
health.conclude = lambda *_: ('unknown',) * 2  # or the faults would spoil runs, and add to the count
link.PROBE_SECONDS, link.SILENCE_SECONDS, login.CONNECT_SECONDS = 0.5, 2, 5
number = {'number': Metric('count', r'^number (\\d+)')}
work = Benchmark('work', 'sleep 0.2; echo >>/tmp/tally; echo number $(wc -l </tmp/tally)', number)
talk = Benchmark(
    'talk', 'iperf3 -c "$address" -p "$port" -n 1M >/dev/null && echo number 1', number,
    needs=['iperf3'], server='exec iperf3 -s -p "$port"', server_needs=['iperf3'],
)
# nginx overwrites its environment, replaces its workers, and here leaves the foreground too.
answer = {'number': Metric('count', r'^value (\\d+)')}
serve = Benchmark('serve', FETCH, answer, server=NGINX, server_needs='nginx')
limited = dict(cpus=1, memory_mib=24)
held = [System('native', **limited), System('lxc', instances=2, **limited)]
wired = ['native', System('lxc', network='bridge'), System('lxc', network='macvlan')]
declared = [
    study.experiment('cpu', work, systems=held),
    study.experiment('net', talk, systems=wired),
    study.experiment('web', serve, systems=wired[:2]),
]
"""
CONFIGURATIONS = {"cpu": 2, "net": 3, "web": 2}
FAULTS = {"kill": 35, "kill the command alone": 10, "cut": 30, "cut the peer": 5, "silence": 20}


class Soak:
    def __init__(self, lab, folder, seed):
        self.lab, self.folder, self.out = lab, folder, folder / "out"
        self.random = random.Random(seed)
        self.inventory = inventory_with(lab, folder, {"lab-debian": {"user": "tester"}})
        self.notebook = write_notebook(folder / "soak.ipynb", f"FETCH, NGINX = {FETCH!r}, {NGINX!r}\n{STUDY}")
        self.faults = Counter()
        self.vanished = self.repeated = 0
        self.problems = []

    def arguments(self, board, experiment, repetitions):
        return (
            *("run", self.notebook, "--inventory", self.inventory, "--out", self.out),
            *("--board", board, "--experiment", experiment, "--repetitions", repetitions),
        )

    def torment(self, count):
        while self.faults.total() < count:
            name, experiment = self.random.choice(BOARDS), self.random.choice(list(CONFIGURATIONS))
            logged = log(self.out)
            # Some controllers get to their end, so that faults meet the cleaning up too.
            rounds = self._next_round(name, experiment) + self.random.choice([1, 1000, 1000])
            with Controller(self.folder / "said", *self.arguments(name, experiment, rounds)) as controller:
                self._until_killed(controller, self.lab[name], count)
            self._check_one_life(logged)

    def _check_one_life(self, before):
        now = log(self.out)
        self.vanished += sum(run not in now for run in before)
        native = [r for r in now[len(before) :] if (r["experiment"], r["platform"]) == ("cpu", "native")]
        numbers = [run["values"][0][-1] for run in native if run["status"] == "ok"]
        self.repeated += sum(later != earlier + 1 for earlier, later in pairwise(numbers))

    def _next_round(self, name, experiment):
        own = [run for run in log(self.out) if (run["board"], run["experiment"]) == (name, experiment)]
        return 1 + max((run["repetition"] or 0 for run in own), default=0)

    def _until_killed(self, controller, board, count):
        def has_begun():
            # Each session has a folder of its own, which appears as it opens.
            return controller.process.poll() is not None or sessions() - earlier

        def sessions():
            return set(board.run("ls /run/sbcvirt/self", check=False).split())

        earlier = sessions()
        wait_for(has_begun)
        while self.faults.total() < count:
            time.sleep(self.random.uniform(0, 4))
            (fault,) = self.random.choices(list(FAULTS), list(FAULTS.values()))
            pause = self.random.uniform(0.5, 5)
            if controller.process.poll() == 0:
                return
            if controller.process.poll() is not None:
                self.problems.append(f"the controller gave up: {controller.said}")
                self.faults["none"] += 1
                return
            self.faults[fault] += 1
            print(
                f"{self.faults.total():3} {fault} ({board.name}, {len(log(self.out))} runs)", file=sys.stderr
            )
            if fault == "kill the command alone":
                controller.process.kill()
                controller.process.wait()
                time.sleep(2)  # its kernel takes up to a second to notice
            if fault.startswith("kill"):
                return
            if fault == "silence":
                board.silence()
                time.sleep(pause)
                board.restore()
            else:
                (board if fault == "cut" else self.lab["lab-peer"]).cut()

    def finish(self):
        """Resume each part up to the round that it had reached, and one more."""
        wanted = 0
        for name in BOARDS:
            for experiment, configurations in CONFIGURATIONS.items():
                rounds = self._next_round(name, experiment)
                wanted += rounds * configurations
                if (done := cli(*self.arguments(name, experiment, rounds))).returncode:
                    self.problems.append(f"the last resume failed: {done.stderr}")
        return wanted

    def check(self, wanted):
        runs = log(self.out)
        good = [run for run in runs if run["status"] == "ok"]
        slots = Counter(
            (r["board"], r["experiment"], r["platform"], str(r["factors"]), r["repetition"]) for r in good
        )
        hosts = [self.lab[name] for name in (*BOARDS, "lab-peer")]
        left = [item for host in hosts for item in leftovers(host) + servers_on(host)]
        figures = {
            "lost": wanted - len(slots) + self.vanished,
            "doubled": len(good) - len(slots) + self.repeated,
            "failed": len(runs) - len(good),
            "left on the boards": len(left),
        }
        self.problems += left + [run["reason"] for run in runs if run["status"] != "ok"]
        faults = ", ".join(f"{n} {fault}" for fault, n in self.faults.most_common())
        print(f"{self.faults.total()} faults: {faults}")
        print(f"{len(good)} runs: {', '.join(f'{n} {what}' for what, n in figures.items())}")
        print(*self.problems, sep="\n", end="")
        return not self.problems and not any(figures.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    if reason := needs.why_no_namespace_boards():
        sys.exit(f"Cannot soak: {reason}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Lab.temporary() as lab, tempfile.TemporaryDirectory() as folder:
        os.environ["SBCVIRT_SUDO_PASSWORD"] = lab.password
        soak = Soak(lab, Path(folder), arguments.seed)
        soak.torment(arguments.faults)
        return 0 if soak.check(soak.finish()) else 1


if __name__ == "__main__":
    sys.exit(main())
