"""isolation.ipynb, on its sample and on the lab."""

import pytest

import sbcvirt
from sbcvirt.support import resources
from tests.helpers import cli, leftovers
from tests.studies.in_process import run_cells


@pytest.fixture(scope="module")
def found():
    return run_cells("isolation", draw=False)[0]


def test_the_losses_are_those_of_the_stored_runs(found):
    rows = sbcvirt.select(sbcvirt.load(resources.SAMPLE / "isolation"), experiment="cpu", platform="docker")
    means = rows.groupby(["metric", "neighbours"]).value.mean()
    ratios = means[:, "cpu, same core"] / means[:, "none"]
    row = found["losses"].loc["lab-debian", "cpu", "docker", "same core"]
    assert (row.lost, row.worst) == pytest.approx((100 * (1 - ratios["throughput"]), ratios["worst"]))


def test_in_the_sample_a_limit_or_another_core_protects_the_guest(found):
    lost = found["losses"].lost["lab-debian", "cpu"].unstack()
    assert len(lost) == 3 and lost["same core"].between(40, 60).all()
    assert (lost["other core"] < lost["same core, limited"]).all() and (lost["same core, limited"] < 30).all()


def test_the_guests_that_fit_take_about_the_boards_memory(found):
    fitting = found["fitting"]
    assert len(fitting) == 2 and (fitting.fit * fitting.mib_each).between(700, 1024).all()
    assert ((fitting.fit_low <= fitting.fit) & (fitting.fit <= fitting.fit_high)).all()


@pytest.mark.parametrize("experiments", ["density", "network"])
def test_it_runs_to_its_end_with_one_experiment(experiments):
    assert run_cells("isolation", draw=False, experiments=experiments)[0]["said"]


def test_it_runs_on_the_lab(lab, tmp_path):
    where = ["--board", "lab-debian", "--inventory", lab.inventory, "--out", tmp_path, "--platform", "lxc"]
    done = cli("run", "isolation", *where, "--profile", "smoke", "--repetitions", 1, "-p", "idle_guests", 3)
    assert done.returncode == 0, done.stderr
    runs = sbcvirt.load(tmp_path, tainted="keep").groupby("experiment").run_id.nunique()
    assert dict(runs) == {"cpu": 4, "memory": 4, "disk": 4, "network": 4, "density": 1}
    assert "lxc, neighbour on the same core" in done.stdout and leftovers(lab["lab-debian"]) == []
