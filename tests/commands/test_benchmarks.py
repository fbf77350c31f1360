"""`sbcvirt benchmarks` describes every built-in benchmark."""

from importlib import import_module

import pytest

from sbcvirt.benchmarks import BENCHMARKS, SIGNS
from sbcvirt.commands.benchmarks import describe
from sbcvirt.support.errors import SbcvirtError


def section(name, title):
    """The rows under a title, each with single spaces."""
    text = "\n".join(describe(name)).partition(f"\n{title}:\n")[2].partition("\n\n")[0]
    return [" ".join(line.split()) for line in text.splitlines()]


def test_the_list_has_one_short_sentence_for_each_benchmark():
    lines = list(describe(None))
    assert [line.split()[0] for line in lines] == sorted(BENCHMARKS)
    assert [line for line in lines if len(line) > 100 or not line.endswith(".")] == []


@pytest.mark.parametrize("name", BENCHMARKS)
def test_every_setting_is_explained(name):
    description = import_module(f"sbcvirt.benchmarks.{name}").__doc__
    items = [line for line in description.splitlines() if line.startswith("- `")]
    assert [key for key in BENCHMARKS[name].settings if not any(f"`{key}`" in item for item in items)] == []


@pytest.mark.parametrize("name", SIGNS)
def test_every_factor_of_an_imported_log_is_named(name):
    text = "\n".join(describe(name))
    assert [
        factor for factor in SIGNS[name].settings.keys() - {"tool_version"} if f"`{factor}`" not in text
    ] == []


@pytest.mark.parametrize("name", BENCHMARKS)
def test_every_setting_and_metric_is_listed(name):
    assert [row.split()[0] for row in section(name, "Default settings")] == list(BENCHMARKS[name].settings)
    assert len(section(name, "Metrics")) == len(BENCHMARKS[name].metrics)


def test_defaults_units_and_directions_come_from_the_declaration():
    assert section("dd", "Default settings") == ["direction 'write'", "block_mib 8", "blocks 256"]
    assert section("sysbench", "Metrics") == ["time s lower is better", "events 1/s higher is better"]
    assert section("perf", "Metrics")[0] == "(any other) count neither higher nor lower is better"


def test_packages_include_servers_compilers_and_alternatives():
    assert "OpenWrt nginx-ssl" in section("wrk", "Packages for the server")
    assert "Alpine gcc, musl-dev" in section("linpack", "Packages")
    assert "Debian, Ubuntu linux-perf or linux-tools-$(uname -r)" in section("perf", "Packages")
    assert "Debian, Ubuntu depending on the settings: netpipe-tcp" in section("netpipe", "Packages")
    assert section("iozone", "Notes on the program") == ["Debian has it in its non-free package sources."]


def test_a_system_that_has_only_a_helper_package_is_not_listed():
    assert section("passmark", "Packages") == ["Debian, Ubuntu unzip, libncursesw6, libcurl4"]


def test_each_archive_is_listed_once_with_its_source():
    assert [row.split()[0] for row in section("httpd", "Archives")] == [
        "httpd-*.tar.*",
        "apr-util-*.tar.*",
        "apr-[0-9]*.tar.*",
    ]
    assert section("passmark", "Archives")[0].endswith("ARM64.zip (aarch64)")
    assert section("tracker", "Archives") == ["tracker-video.* you supply this file"]


def test_empty_sections_are_left_out():
    assert [line for line in describe("daemons") if line.endswith(":")] == ["Metrics:"]


def test_an_unknown_name_gets_the_nearest_one():
    with pytest.raises(SbcvirtError, match="Did you mean 'iperf3'"):
        list(describe("iperf"))
