"""hackbench, IOzone, netperf by size, UnixBench and its stand-in: their outputs and their commands."""

import io
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from sbcvirt.benchmarks import find, parse
from sbcvirt.support.errors import ParseError
from sbcvirt.support.shell import assign
from tests.helpers import inventory_with, leftovers, measure, study_on

OURS = Path(__file__).parent / "outputs"
HEADING = (
    "  kB  reclen    write  rewrite    read    reread    read     write     read   rewrite      read"
    "   fwrite frewrite    fread  freread\n"
)
BLANKS = "  64       4     1000     2000                       3000     4000\n"

# Like the real Run, it calls make, writes beside itself, and reports on stdout. Its numbers are made up.
RUN = r"""#!/usr/bin/perl -w
use strict;
use Time::HiRes;
my $version = "5.1.3";
system("make check") == 0 or die "Run: \"make all\" failed; aborting\n";
open(my $log, ">", "results/log") or die "Run: can't write to results/log\n";
my (undef, $copies, undef, $iterations, @tests) = @ARGV;
$_ eq "syscall" or die "Run: unknown test \"$_\"\n" for @tests;
print "   BYTE UNIX Benchmarks (Version $version)\n\nBenchmark Run: today\n";
print "1 CPU in system; running $copies parallel copies of tests\n\n";
printf "System Call Overhead %12.1f lps   (10.0 s, $iterations samples)\n", `pgms/syscall`;
print "System Benchmarks Index Score (Partial Only) 4.5\n";
"""
SCRIPTED = {
    "Run": RUN,
    "Makefile": "all:\n\tmkdir -p pgms && gcc -o pgms/syscall syscall.c\ncheck:\n\tfalse\n",
    "syscall.c": '#include <stdio.h>\nint main(void) { return puts("1234") < 0; }\n',
}


def recorded(name):
    return (OURS / f"{name}.txt").read_text(encoding="utf-8")


def found(tool, text):
    return [(row.metric, row.variant, pytest.approx(row.value)) for row in find(tool).parse(text)]


def run(folder, tool, **settings):
    script = (
        assign({**find(tool).settings, "address": "127.0.0.1", "port": 1, **settings}) + find(tool).command
    )
    variables = os.environ | {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}", "LC_ALL": "C"}
    return subprocess.run(["sh", "-uc", script], cwd=folder, env=variables, capture_output=True, text=True)


def test_one_run_gives_each_size_as_a_variant():
    assert found("hackbench", recorded("hackbench-groups")) == [
        ("time", "tasks=40", 0.019),
        ("time", "tasks=80", 0.037),
    ]
    speeds = found("iozone", recorded("iozone-files"))
    assert len({row[:2] for row in speeds}) == len(speeds) == 4 * 13
    assert ("backward_read", "file_kib=16;record_kib=8", 1141196 * 1024 / 1e6) in speeds
    assert ("refread", "file_kib=16;record_kib=16", 4245865 * 1024 / 1e6) in speeds
    assert found("netperf_sizes", "87380 16384 32 1.00 60.50\n87380 16384 64 1.00 94.12\n") == [
        ("throughput", "message_bytes=32", 60.5),
        ("throughput", "message_bytes=64", 94.12),
    ]


def test_a_log_of_several_sizes_keeps_them_apart_without_our_first_line():
    for name in ("hackbench-groups", "iozone-files"):
        tool, text = name.split("-")[0], recorded(name)
        assert parse(tool, text.partition("\n")[2]).equals(parse(tool, text))


@pytest.mark.parametrize("name", ["hackbench-groups", "iozone-files", "unix_loops-nine"])
def test_an_output_cut_anywhere_is_refused_or_whole(name):
    tool, text = find(name.split("-")[0]), recorded(name)
    for end in range(1, len(text)):
        try:
            assert tool.parse(text[:end]) == tool.parse(text), text[:end][-80:]
        except ParseError as error:
            assert "cut off" in str(error) or "is missing" in str(error)


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        (HEADING + BLANKS, ["write", "rewrite", "random_read", "random_write"]),
        (BLANKS, ["write", "rewrite", "random_read", "random_write"]),
        (
            "Command line used: iozone -i 0 -i 7\n64 4 1000 2000 3000 4000\n",
            ["write", "rewrite", "fread", "refread"],
        ),
        (
            "kB reclen write rewrite read reread\n64 4 1000 2000 3000 4000\n",
            ["write", "rewrite", "read", "reread"],
        ),
    ],
)
def test_iozone_files_each_number_under_its_test(text, columns):
    assert found("iozone", text) == [(name, "record_kib=4", 1.024 * n) for n, name in enumerate(columns, 1)]


def test_iozone_gives_no_row_for_a_test_that_was_left_out():
    text = "kB reclen write rewrite read reread\n64 4 1000 0 3000 0\n"
    assert [row[0] for row in found("iozone", text)] == ["write", "read"]


def test_unixbench_converts_its_units():
    text = (
        "Double-Precision Whetstone 900.5 MWIPS (9.9 s, 7 samples)\n"
        "File Copy 256 bufsize 500 maxblocks 1000.0 KBps (30.0 s, 2 samples)\n"
        "Shell Scripts (8 concurrent) 120.0 lpm (60.1 s, 2 samples)\n"
        "Arithoh 7.0 lps (10.0 s, 2 samples)\n"
    )
    assert parse("unixbench", text)[["metric", "value", "unit"]].values.tolist() == [
        ["whetstone", 900.5, "MIPS"],
        ["file_copy_256", pytest.approx(1.024), "MB/s"],
        ["shell8", 2, "1/s"],
        ["arithoh", 7, "1/s"],
    ]


@pytest.mark.parametrize(
    ("tool", "text", "cause"),
    [
        ("hackbench", "fork() (error: Resource temporarily unavailable)\nTime: 0.100\n", "temporarily"),
        ("hackbench", "Signal 15 caught, longjmp'ing out!\nTime: 0.100\n", "Signal 15"),
        ("hackbench", "Time: 0.000\n", "Increase the setting `messages`"),
        ("iozone", HEADING + "64 4 1000 2000 3000 4000\n", "cannot be told apart"),
        ("iozone", HEADING + BLANKS + BLANKS[:30], "cut off"),
        ("iozone", HEADING + "  64       4\nCan not open temp file: iozone.tmp\n", "Can not open"),
        ("iozone", "OPS Mode. Output is in operations per second.\n" + HEADING + BLANKS, "without -O"),
        ("netperf_sizes", "Sizes to run: 32 64\n87380 16384 32 1.00 60.50\n", "cut off"),
        ("netperf_sizes", recorded("netperf-tcp-rr"), "only TCP_STREAM"),
        ("netperf_sizes", recorded("netperf-fail-refused"), "netserver listening"),
        ("unixbench", 'Run: "Process Creation": Fork failed; aborting\n', "Fork failed"),
        ("unixbench", "Can't locate Time/HiRes.pm in @INC\n", "the full package perl"),
        ("unixbench", "BYTE UNIX Benchmarks\nPipe Throughput 5.0 lps (10.0 s, 7 samples)\n", "cut off"),
        ("unixbench", "Pipe Throughput 0.0 lps (10.0 s, 7 samples)\n", "measured nothing"),
        ("unix_loops", "sbcvirt-unix-loops: fork failed: Cannot allocate memory\n", "allocate memory"),
    ],
)
def test_the_cause_is_named(tool, text, cause):
    with pytest.raises(ParseError, match=cause):
        parse(tool, text)


@pytest.mark.parametrize(
    ("tool", "settings", "advice"),
    [
        ("hackbench", {"groups": "1,2"}, "not '1,2'"),
        ("hackbench", {"groups": "*"}, "not '*'"),
        ("iozone", {"files_kib": "$(touch made)"}, "whole numbers from 4 up"),
        ("iozone", {"files_kib": 4, "records_kib": 8}, "No record fits a file of 4 KiB"),
        ("iozone", {"direct": "yes"}, "True or False"),
        ("netperf_sizes", {"message_sizes": ""}, "whole numbers above 0"),
        ("unixbench", {"tests": "pipe; touch made"}, "not 'pipe;'"),
        ("unixbench", {"iterations": 0}, "whole numbers above 0"),
    ],
)
def test_a_bad_setting_is_refused_before_anything_runs(tmp_path, tool, settings, advice):
    done = run(tmp_path, tool, **settings)
    assert (done.returncode, list(tmp_path.iterdir())) == (2, [])
    assert advice in done.stderr


@pytest.mark.skipif(not (shutil.which("cc") and Path("/proc/self/exe").exists()), reason="needs Linux and cc")
def test_unix_loops_times_each_loop_and_fails_with_its_script(tmp_path):
    flags = ["-O2", "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    source = find("unix_loops").needs[0].source
    subprocess.run(["cc", *flags, source, "-lm", "-o", tmp_path / "sbcvirt-unix-loops"], check=True)
    done = run(tmp_path, "unix_loops", seconds=0.03)
    assert all(float(line.split()[-2]) >= 0.03 for line in done.stdout.splitlines())
    rates = parse("unix_loops", done.stdout).set_index("metric").value
    assert list(rates.index) == list(find("unix_loops").metrics)
    assert rates.syscall > rates.spawn > rates.shell8 > 0
    assert "set seconds to a number" in run(tmp_path, "unix_loops", seconds="soon").stderr

    (tmp_path / "grep").symlink_to(shutil.which("false"))
    done = run(tmp_path, "unix_loops", seconds=0.001)
    assert done.returncode == 1
    with pytest.raises(ParseError, match="the shell script failed"):
        parse("unix_loops", done.stdout + done.stderr)


def test_unixbench_is_built_from_the_users_archive_and_its_stand_in_then_rests(lab, tmp_path):
    with tarfile.open(tmp_path / "byte-unixbench-5.1.3.tar.gz", "w:gz") as archive:
        for name, text in SCRIPTED.items():
            entry = tarfile.TarInfo(f"byte-unixbench-5.1.3/UnixBench/{name}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    # A board of its own, since what is built there stays.
    with lab.extra("lab-unixbench") as board:
        inventory = inventory_with(lab, tmp_path, {"lab-unixbench": {"tools": str(tmp_path)}})
        study = study_on(lab, "lab-unixbench", tmp_path / "out", inventory)
        original = study.experiment(
            "original",
            "unixbench",
            systems=["native", "lxc"],
            settings={"tests": "syscall", "parallel": 2},
            repetitions=1,
        )
        rows = study.measure(original)
        assert rows.gap.dropna().tolist() == []
        assert rows.query("metric == 'syscall'")[["platform", "copies", "value"]].values.tolist() == [
            ["lxc", 2, 1234],
            ["native", 2, 1234],
        ]
        assert set(rows.tool_version) == {"UnixBench 5.1.3"}
        assert measure(study, "unix_loops", stands_in_for=original).empty
        assert (
            'unknown test "nonesuch"'
            in measure(study, "unixbench", name="b", settings={"tests": "nonesuch"}).gap[0]
        )
        assert leftovers(board) == []
