"""dd_readback: what its parser refuses, and its command with the real dd."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from sbcvirt.benchmarks import find, parse
from sbcvirt.support import shell
from sbcvirt.support.errors import ParseError
from sbcvirt.support.text import read_text

RECORDED = read_text(Path(__file__).parent / "outputs" / "dd_readback-ours.txt")
WRITTEN, _, READ = RECORDED.partition("Reading the file.\n")
REAL_DD = shutil.which("gnudd") or shutil.which("dd")


def test_each_transfer_gets_its_direction():
    assert parse("dd_readback", RECORDED)[["variant", "value"]].values.tolist() == [
        ["direction=write", pytest.approx(4.194304 / 0.00411417)],
        ["direction=read", pytest.approx(4.194304 / 0.00269668)],
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (WRITTEN, "cut off"),
        (f"{WRITTEN}Reading the file.\n", "cut off"),
        (WRITTEN * 2, "cut off"),
        (RECORDED + READ, "cut off"),
        (READ * 2, "use the benchmark dd"),
        (f"{WRITTEN}dd: fsync failed for 'file': Input/output error\n", "fsync failed"),
    ],
)
def test_anything_but_a_write_and_then_a_read_is_refused(text, cause):
    with pytest.raises(ParseError, match=cause):
        parse("dd_readback", text)


@pytest.fixture
def run(tmp_path):
    """Runs the command with `program` as its dd. Gives its status, its output and the calls on the file."""
    probe = ["dd", "if=/dev/zero", "of=probe", "bs=4096", "count=1", "oflag=direct"]
    if sys.platform != "linux" or subprocess.run(probe, cwd=tmp_path, capture_output=True).returncode:
        pytest.skip("needs Linux, and a temporary folder that takes direct I/O")

    def run(program):
        (tmp_path / "gnudd").write_text(f'#!/bin/sh\necho "$*" >>calls\n{program}\n', encoding="utf-8")
        (tmp_path / "gnudd").chmod(0o755)
        benchmark = find("dd_readback")
        script = shell.assign({"block_mib": 1, "blocks": 4}) + benchmark.needs[0].adapter + benchmark.command
        environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "LC_ALL": "C"}
        done = subprocess.run(
            ["sh", "-uc", script], cwd=tmp_path, env=environment, capture_output=True, encoding="utf-8"
        )
        calls = [call for call in read_text(tmp_path / "calls").splitlines() if "=file" in call]
        return done.returncode, done.stdout + done.stderr, calls

    return run


@pytest.mark.parametrize(
    "program",
    [f'{REAL_DD} "$@"', 'busybox dd "$@"', f'{REAL_DD} status=noxfer "$@"'],
    ids=["GNU", "BusyBox", "with no time, as on OpenWrt"],
)
def test_the_file_is_written_once_and_read_in_full(run, program):
    if not shutil.which(program.split()[0]):
        pytest.skip(f"needs {program}")
    status, output, calls = run(program)
    assert status == 0 and output.count("4+0 records in") == 2, output
    assert list(parse("dd_readback", output).variant) == ["direction=write", "direction=read"]
    assert calls == [
        "if=/dev/zero of=file bs=1M count=4 oflag=direct",
        "if=/dev/null of=file conv=notrunc,fsync",
        "if=file of=/dev/null bs=1M count=4 iflag=direct",
    ]


@pytest.mark.parametrize("step", ["oflag", "fsync"])
def test_nothing_is_read_after_a_failed_write(run, step):
    status, output, calls = run(
        f'case $* in *{step}*) echo "dd: No space" >&2; exit 1 ;; esac; {REAL_DD} "$@"'
    )
    assert status == 1 and "No space" in output and step in calls[-1]
