"""tuning.ipynb: on made-up times whose causes are known, on its sample, and on the lab."""

import numpy as np
import pandas as pd
import pytest

import sbcvirt
from tests.helpers import cli, leftovers
from tests.studies.in_process import run_cells

WORK = {"syscalls": ("dd_syscalls", "calls", "1/s"), "round_trips": ("qperf", "round_trip", "s")}


def made_up(file, times, spread=0.005):
    """Each of `times` is an experiment, a platform, its options and its relative time."""
    random, rows = np.random.default_rng(0), []
    for experiment, platform, options, time in times:
        benchmark, metric, unit = WORK[experiment.removesuffix("_tuned")]
        for repetition, taken in enumerate(time * random.normal(1, spread, 8), 1):
            row = {"board": "pi", "experiment": experiment, "platform": platform, "repetition": repetition}
            row |= {"benchmark": benchmark, "metric": metric, "unit": unit}
            rows.append(row | options | {"value": taken if unit == "s" else 1 / taken})
    pd.DataFrame(rows).to_csv(file, index=False)
    return file


def tuned(tmp_path, times):
    data = made_up(tmp_path / "times.csv", times)
    return run_cells("tuning", data=data, tests="syscalls,round_trips")[0]


def test_each_change_gets_its_share_and_only_those_that_help_are_advised(tmp_path):
    first = [("syscalls", "native", {}, 1), ("syscalls", "docker", {}, 1.4), ("syscalls", "lxc", {}, 1)]
    first += [("round_trips", "native", {}, 1), ("round_trips", "kvm", {}, 2)]
    docker = [({}, 1.4), ({"seccomp": False}, 1.1), ({"runtime": "crun"}, 1.4)]
    second = [("syscalls_tuned", "docker", *change) for change in docker]
    second += [("round_trips_tuned", "kvm", *change) for change in [({}, 2), ({"vhost": False}, 2.5)]]
    second += [(name, "native", {}, 1) for name in ("syscalls_tuned", "round_trips_tuned")]
    found = tuned(tmp_path, first + second)
    won = found["won"].dropna(subset="won_back").set_index("change")
    for change, share in {"seccomp off": 75, "crun": 0, "vhost off": -50}.items():
        assert won.low[change] < share < won.high[change] < won.low[change] + 10
    assert list(found["advice"].use) == ["--security-opt seccomp=unconfined"]
    assert {platform for platform, _ in found["variants"]["syscalls"]} == {"docker"}
    assert "round trips" in found["said"]["For kvm, no change"]


def test_an_overhead_that_does_not_show_again_is_given_no_cause(tmp_path):
    times = [("syscalls", "native", {}, 1), ("syscalls", "lxc", {}, 1.3), ("syscalls_tuned", "native", {}, 1)]
    times += [("syscalls_tuned", "lxc", {}, 0.98), ("syscalls_tuned", "lxc", {"seccomp": False}, 0.9)]
    found = tuned(tmp_path, times)
    assert found["won"].won_back.isna().all() and found["advice"].empty


def test_with_nothing_slower_there_is_nothing_to_tune(tmp_path):
    found = tuned(tmp_path, [("syscalls", "native", {}, 1), ("syscalls", "docker", {}, 1)])
    assert found["advice"].empty and not any(found["variants"].values())


def test_every_change_is_a_valid_system_on_each_of_its_platforms():
    changes = run_cells("tuning")[0]["changes"]
    for change in changes.itertuples():
        assert all(sbcvirt.System(platform, **change.options).options for platform in change.platforms)
        assert bool(change.in_lxc) == ("lxc" in change.platforms)


def test_the_sample_finds_seccomp_behind_system_calls_and_nat_behind_round_trips():
    won = run_cells("tuning")[0]["won"].query("verdict == 'faster' and won_back > 50")
    causes = set(zip(won.experiment, won.platform, won.change, strict=True))
    assert {("syscalls", "docker", "seccomp off"), ("round_trips", "docker", "host network")} <= causes
    assert ("files", "lxc", "a volume") in causes and "AppArmor off" not in set(won.change)


def on_the_lab(lab, out, *flags):
    where = [
        "--board",
        "lab-debian",
        "--inventory",
        lab.inventory,
        "--out",
        out,
        "--platform",
        "native,docker",
    ]
    done = cli("run", "tuning", *where, "-p", "tests", "round_trips", *flags)
    assert done.returncode == 0, done.stderr
    assert leftovers(lab["lab-debian"]) == []
    return done.stdout


def test_it_runs_on_the_lab(lab, tmp_path):
    on_the_lab(lab, tmp_path, "--profile", "smoke", "-p", "always", "true")
    rows = sbcvirt.load(tmp_path, tainted="keep").query(
        "experiment == 'round_trips_tuned' and platform == 'docker'"
    )
    systems = set(zip(rows.network, rows.seccomp, strict=True))
    assert systems == {("nat", True), ("nat", False), ("host", True), ("macvlan", True)}


@pytest.mark.slow
@pytest.mark.alone
def test_on_the_lab_the_hosts_network_wins_back_what_nat_costs(lab, tmp_path):
    assert "--network host` wins back" in " ".join(on_the_lab(lab, tmp_path, "--minutes", 4).split())
