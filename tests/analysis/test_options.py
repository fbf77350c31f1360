"""An option that was left at its default: its value in the rows, what it is compared with, and its name."""

import pandas as pd
import pytest

import sbcvirt
from sbcvirt import compare, load
from sbcvirt.analysis import options
from sbcvirt.figures.comparisons import named_lines
from sbcvirt.figures.drawing import draw
from sbcvirt.platforms import PLATFORMS
from sbcvirt.report.overheads import overheads
from sbcvirt.study.several import load_several
from tests.campaigns import CRASH, campaign, system


@pytest.fixture
def rows_of(tmp_path):
    return lambda *systems, **more: load(campaign(tmp_path, *systems, **more), gaps=True)


def ratios(table):
    assert set(table.note) == {""}
    return sorted(table.ratio.round(6))


def names(rows):
    return list(sbcvirt.per_run(rows).system.cat.categories)


def test_the_defaults_are_those_of_the_platforms():
    defaults = {name: kind.defaults() for name, kind in PLATFORMS.items()}
    networks = {name: own.pop("network") for name, own in defaults.items() if "network" in own}
    assert networks == options.DEFAULT_NETWORKS
    assert {pair for own in defaults.values() for pair in own.items()} == set(options.DEFAULTS.items())


@pytest.mark.parametrize(
    ("platform", "option", "other", "default"),
    [
        ("docker", "network", "host", "nat"),
        ("docker", "seccomp", False, True),
        ("docker", "own_file_system", True, False),
        ("native", "neighbours", "cpu", "none"),
        ("kvm", "vhost", False, True),
        ("kvm", "pin", False, True),
        ("kvm", "disk_cache", "unsafe", "writeback"),
    ],
)
def test_a_default_can_be_the_baseline(rows_of, platform, option, other, default):
    rows = rows_of(system(platform, 1, 1, CRASH), system(platform, 2, **{option: other}))
    assert set(rows[option]) == {other, default}
    assert ratios(compare(rows, f"{option}={default}")) == [2]


def test_the_value_is_the_one_that_the_run_had(rows_of):
    fixed = {"settings": {"network": "host"}}
    rows = rows_of(
        system("native", 1, **fixed),
        system("kvm", CRASH, 2, 2, setup={"defaults": {"disk_cache": "none"}}, **fixed),
        system("kvm", 3, disk_cache="unsafe", **fixed),
        system("docker", 4, **fixed),
        system("podman", 5, network="nat", **fixed),
        system("lxc", 6, inside="kvm", **fixed),
    )
    assert set(rows[["platform", "network", "disk_cache"]].fillna("").itertuples(index=False)) == {
        ("native", "", ""),
        ("kvm", "bridge", "none"),
        ("kvm", "bridge", "unsafe"),
        ("docker", "host", ""),
        ("podman", "nat", ""),
        ("lxc", "", ""),
    }


def test_each_guest_finds_the_nearest_native(rows_of):
    rows = rows_of(
        system("native", 1),
        system("native", 10, neighbours="cpu"),
        system("docker", 2, own_file_system=True),
        system("docker", 30, neighbours="cpu"),
        system("docker", 4, neighbours="disk"),
    )
    assert ratios(compare(rows)) == [2, 3, 4]


def test_platforms_compare_across_their_default_networks(rows_of):
    rows = rows_of(
        system("lxc", 1),
        system("lxc", 10, network="macvlan"),
        system("docker", 2),
        system("docker", 30, network="macvlan"),
        system("kvm", 4),
    )
    assert ratios(compare(rows, "lxc")) == [2, 3, 4]


def test_two_campaigns_of_which_one_varies_an_option(tmp_path):
    uncached = {"setup": {"defaults": {"disk_cache": "none"}}}
    plain = campaign(tmp_path / "plain", system("docker", 2), system("kvm", 3, **uncached))
    varied = campaign(
        tmp_path / "varied",
        *(system("docker", 1), system("docker", 9, network="host")),
        *(system("kvm", 1, **uncached), system("kvm", 9, disk_cache="writeback")),
    )
    rows = load_several([plain, varied])
    assert ratios(compare(rows, "source=varied")) == [2, 3]
    assert len(ratios(compare(rows, "source=plain").query("disk_cache != 'writeback'"))) == 3
    joined = pd.concat(load(path).assign(side=path.name) for path in (plain, varied))
    assert ratios(compare(joined[joined.platform == "docker"], "side=varied")) == [2]


def test_only_what_differs_from_the_default_is_named(rows_of):
    changes = [{}, {"seccomp": False}, {"network": "host"}, {"image": "app:v2"}, {"runtime": "crun"}]
    rows = rows_of(system("native", 1), system("lxc", 2), *(system("docker", 2, **own) for own in changes))
    setups = ["", "seccomp off", "runtime crun", "app:v2", "host network"]
    assert names(rows) == ["Native", "LXC", *(f"Docker, {own}".strip(", ") for own in setups)]
    assert len(set(sbcvirt.palette(rows).values())) == 7
    assert sorted(overheads("CPU", rows, "native", "none").setup) == sorted(["", *setups])
    rows = rows.assign(source="a").astype({"source": "category"})
    assert {"Docker", "Docker, seccomp off", "Docker, app:v2"} < set(named_lines(compare(rows), rows).side)


def test_a_system_is_one_series_in_experiments_that_do_and_do_not_vary_its_network(rows_of):
    rows_of(system("docker", 1), system("lxc", 1), experiment="cpu")
    rows = rows_of(system("docker", 1), system("docker", 1, network="host"), system("lxc", 1))
    assert names(rows) == ["LXC", "Docker", "Docker, host network"]
    (legend,) = draw(rows, x="board", panels="experiment", title="", label="Time").figure.legends
    assert [text.get_text() for text in legend.get_texts()] == names(rows)
    assert names(rows[rows.experiment == "web"]) == ["LXC", "Docker, NAT", "Docker, host network"]


@pytest.mark.parametrize("column", ["image", "runtime"])
def test_a_column_of_the_users_stays_a_test(column):
    cells = [(platform, level, 1.0) for platform in ("native", "docker") for level in "ab"] * 2
    rows = pd.DataFrame(cells, columns=["platform", column, "value"])
    rows = rows.assign(board="pi", benchmark="x", metric="time", unit="s")
    assert names(rows) == ["Native", "Docker"]
    found = overheads("CPU", rows, "native", "none")
    assert found[["setup", "test"]].to_numpy().tolist() == [["", f"time, {column}={own}"] for own in "ab"]


def test_a_table_that_tells_an_empty_cell_from_the_default_has_two_systems():
    rows = pd.DataFrame({"platform": "kvm", "unit": "s", "vhost": [None, True], "value": [1, 2]})
    assert names(rows) == ["KVM", "KVM, vhost on"]
