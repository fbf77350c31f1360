"""`platforms` in place of the declared ones, and experiments that stand in for others."""

import pytest

import sbcvirt
from sbcvirt import SbcvirtError, System
from sbcvirt.benchmarks import startup
from tests.helpers import log, probe, study_on

PAPER = ["native", System("kvm", guests=2, memory_mib=256, vhost=False, huge_pages=256, network="routed")]


def declared(platforms, systems=PAPER, **options):
    experiment = sbcvirt.Study("test", platforms=platforms).experiment(
        "e", "sysbench", systems=systems, **options
    )
    return [str(configuration) for configuration in experiment.configurations()]


@pytest.mark.parametrize(
    ("platform", "expected"),
    [
        ("docker", "docker guests=2 memory_mib=256"),
        ("xen", "xen guests=2 memory_mib=256 network=routed"),
        ("ssh:my vm", "ssh:my vm guests=2 memory_mib=256"),
        ("dom0", "dom0"),
    ],
)
def test_another_platform_takes_the_options_that_it_has(platform, expected):
    assert declared(f"native,{platform}")[2:] == [expected]


def test_a_varied_level_that_a_platform_lacks_gives_its_default_once():
    found = declared("", ["lxc", "docker"], vary={"network": ["bridge", "macvlan", "routed"]})
    assert found == ["lxc network=bridge", "docker", "lxc network=macvlan", "docker network=macvlan", "lxc"]


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: System("kvm", network="nat"), "network for kvm"),
        (lambda: System("kvm", disk_cache="writebak"), "writeback"),
        (lambda: System("xen", vhost=True), "xen option"),
        (lambda: System("ssh"), "ssh:LABEL"),
        (lambda: declared("dokcer"), "docker"),
    ],
)
def test_a_wrong_choice_is_refused_with_the_right_ones(declare, message):
    with pytest.raises(SbcvirtError, match=message):
        declare()


@pytest.mark.parametrize(("tool", "runs"), [("cat", "original"), ("no-such-tool", "stand_in")])
def test_a_stand_in_runs_only_where_the_original_cannot(local, tmp_path, tool, runs):
    study = study_on(local, "local", tmp_path, experiments="original", repetitions=1)
    original = study.experiment("original", probe("echo value 1", needs=[tool]), systems=["native"])
    stand_in = study.experiment("stand_in", probe("echo value 2"), systems=["native"], stands_in_for=original)
    for experiment in (original, stand_in):
        study.measure(experiment)
    assert [run["experiment"] for run in log(tmp_path) if run["status"] == "ok"] == [runs]


def test_startup_measures_a_fresh_guest_in_every_run(lab, tmp_path):
    study = study_on(lab, "lab-debian", tmp_path, profile="paper")
    rows = study.measure(study.experiment("start", "startup", systems=["lxc"], repetitions=2))
    assert rows.guest_start.nunique() == 2
    values = rows.groupby("metric").value
    assert 0 < values.min()["start_time"] < values.max()["start_time"] < 30
    assert values.min()["image_size"] > 1e6


def test_a_users_own_variable_is_not_taken_for_a_start_up_cost():
    assert startup.costs_read_by(probe("echo value $guest_count", settings={"guest_count": 1})) == []
    assert startup.costs_read_by(startup.BENCHMARK) == ["guest_seconds", "guest_memory", "guest_image"]
