"""Whole folders of the kinds that people import, each with its right values."""

import contextlib
import shlex
from pathlib import Path

import pytest

from tests.command import run

CASES = Path(__file__).parent / "cases"

# The import's arguments, the columns that tell the rows apart, and each row's two means.
COMPARED = [
    ("bare-numbers", "pi4 --set unit=s", "platform", {"docker": (12, 12.6)}),
    ("board-name-from-path", "by-time", "platform", {"docker": (1500, 1470)}),
    ("board-name-from-path", "by-word --board pi4", "platform", {"docker": (1500, 1470)}),
    ("dd-read-and-write-pooled", "pi4", "direction", {"write": (20, 16), "read": (44, 44)}),
    ("logger-columns-become-factors", "pi5 --value 'power (W)'", "unit", {"W": (5, 5.5)}),
    ("overhead-report", "times.csv logs --board pi4", "metric",
        {"time": (30, 31.5), "compression": (4000, 3800), "decompression": (8000, 7600)}),
    ("percent-column-dropped", "cpu-load.csv --board pi4 --set better=lower", "unit", {"%": (40, 44)}),
    ("platform-column-name", "times.csv --board pi4 --value 'time (s)'", "platform",
        {"docker": (12, 12.6), "podman": (12, 12.3)}),
    ("platform-words", "folders", "platform",
        {"vm": (1500, 1425), "qemu": (1500, 150), "container": (1500, 1485), "firecracker": (1500, 1410),
         "incus": (1500, 1470), "gvisor": (1500, 1350)}),
    ("platform-words", "files", "platform", {"docker": (1500, 1485), "docker-gvisor": (1500, 1350)}),
    ("platform-words", "generic", "platform", {"vm": (1500, 1425), "container": (1500, 1485)}),
    ("sevenzip-one-core-and-all", "pi4", "busy_cores metric",
        {"all compression": (4000, 3600), "all decompression": (7900, 7110),
         "one compression": (1200, 1190), "one decompression": (2000, 1980)}),
    ("sysbench-parallel-copies", "pi4", "platform", {"docker": (1500, 1470)}),
    ("timestamp-column", "epoch --set unit=s", "platform", {"docker": (12, 12.6)}),
    ("timestamp-column", "results.csv", "platform", {"docker": (12, 12.6)}),
    ("wide-baseline-becomes-factor", "whole-numbers.csv --board pi4 --set unit=1/s", "platform",
        {"kvm": (1500, 1410), "docker": (1500, 1485)}),
]  # fmt: skip

PARSED = [
    *(
        ("dd-translated", f"dd {name}.txt", {"throughput": [20]})
        for name in ("chinese", "chinese-older", "ukrainian", "russian-older")
    ),
    *(
        ("iperf3-json-forms", f"iperf3 {name}",
            {"throughput direction=receive": [900], "throughput direction=transmit": [300]})
        for name in ("bidir-3.12.json", "bidir-3.9.json", "bidir.txt")
    ),
    ("iperf3-json-forms", "iperf3 array.json", {"throughput": [930, 932, 934]}),
    ("iperf3-json-forms", "iperf3 udp-3.9.json", {"throughput": [289.6], "loss": [50]}),
    ("older-forms", "sysbench_memory sysbench-0.4-memory.txt", {"write": [419.43]}),
    ("older-forms", "iperf3 iperf3-3.1-udp.txt", {"throughput": [262], "loss": [60]}),
    ("perf-table", "perf perf.txt", {"elapsed": [2], "task_clock": [1.99], "page_faults": [310]}),
    ("sevenzip-error-word", "sevenzip pi4/native/after.txt",
        {"compression": [4000], "decompression": [8000]}),
    ("sevenzip-error-word", "sevenzip pi4/native/before.txt",
        {"compression": [4010], "decompression": [7990]}),
    ("stream-gb-per-s", "stream stream.txt",
        {"copy suite=stream": [4125], "scale suite=stream": [4080], "add suite=stream": [3910],
         "triad suite=stream": [3875]}),
    ("sysbench-grepped", "sysbench rate-and-events.txt", {"events": [1500.2, 1498.9, 1500.9]}),
    ("sysbench-grepped", "sysbench total-time-0.4.txt", {"time": [92.1374, 92.3561, 91.9482]}),
    ("sysbench-grepped", "sysbench_memory memory.txt", {"throughput": [3145.73, 3156.21, 3135.24]}),
]  # fmt: skip


def within(case, command):
    with contextlib.chdir(CASES / case):
        return run(*shlex.split(command))


def imported(case, arguments):
    done = within(case, f"import {arguments} --out {shlex.quote(str(Path('out').absolute()))}")
    assert done.status == 0, done.stderr
    return done


def means(table, by):
    names = [" ".join(map(str, cells)) for cells in table[by.split()].to_numpy()]
    assert len(set(names)) == len(names)
    return {
        name: pytest.approx(pair, rel=1e-3)
        for name, pair in zip(names, table[["baseline_mean", "mean"]].to_numpy().tolist(), strict=True)
    }


@pytest.mark.parametrize(
    ("case", "arguments", "by", "expected"), COMPARED, ids=[case[0] for case in COMPARED]
)
def test_a_folder_compares(case, arguments, by, expected):
    imported(case, arguments)
    done = run("compare", "out")
    assert means(done.table, by) == expected
    assert not any(words in done.stderr for words in ("differ", "same state"))


@pytest.mark.parametrize(("case", "arguments", "expected"), PARSED, ids=[case[1] for case in PARSED])
def test_a_log_gives_its_values(case, arguments, expected):
    table = within(case, f"parse {arguments}").table.astype({"variant": object}).fillna({"variant": ""})
    found = table.groupby((table.metric + " " + table.variant).str.strip()).value.agg(list)
    assert found.to_dict() == {name: pytest.approx(values, rel=1e-4) for name, values in expected.items()}
    imported(case, f"{arguments.split()[1]} --board pi4 --platform native")
    assert run("summarize", "out").table.n.sum() == len(table)


@pytest.mark.parametrize(
    ("case", "arguments", "expected"),
    [
        ("timestamp-column", "results.csv", {"docker": (12, 12.6)}),
        (
            "wide-baseline-becomes-factor",
            "repeated-value.csv --baseline physical",
            {"lxc": (20, 20.4), "docker": (20, 21)},
        ),
    ],
)
def test_a_table_compares_as_it_is(case, arguments, expected):
    assert means(within(case, f"compare {arguments}").table, "platform") == expected


@pytest.mark.parametrize(
    ("tool", "versions", "expected"),
    [
        ("sysbench", "0.4.12, 1.0.20", {"events": (108.5, 1490)}),
        ("sevenzip", "16.02, 23.01", {"compression": (4000, 4400), "decompression": (8000, 11000)}),
    ],
)
def test_two_versions_of_a_tool_get_no_verdict(tool, versions, expected):
    assert versions in imported("tool-version-ignored", tool).stderr
    done = run("compare", "out")
    assert means(done.table, "metric") == expected
    assert set(done.table.verdict) == {"inconclusive"} and versions in done.stderr


def test_a_word_that_changes_with_the_platform_is_no_board():
    done = within("board-name-from-path", "import by-word --dry-run")
    assert done.status == 1 and "sbcvirt import by-word --board my-board" in done.stderr


def test_prepare_and_cleanup_are_no_results():
    imported("sysbench-fileio", "pi4")
    table = run("summarize", "out").table
    fileio = pytest.approx([4.194, 6.291, 256, 384], rel=1e-3)
    for platform in ("native", "docker"):
        own = table[(table.platform == platform) & (table.benchmark == "sysbench_fileio")]
        assert sorted(own["mean"][own.metric.str.match("read|write")]) == fileio
    assert table["mean"][table.benchmark == "sysbench"].tolist() == [1490.1]
