"""The commands, run for real where the tool is installed. Traffic stays on loopback."""

import os
import shutil
import socket
import subprocess
import time
from glob import glob
from pathlib import Path

import pytest

from sbcvirt.benchmarks import BENCHMARKS, find, parse
from sbcvirt.support.errors import ParseError
from sbcvirt.support.shell import assign

pytestmark = pytest.mark.skipif(not Path("/proc/net/tcp").exists(), reason="the commands are for Linux")

LINPACK = find("linpack").needs[0].source.read_text(encoding="utf-8")


@pytest.fixture
def start(tmp_path):
    def start(command, variables, folders=()):
        path = os.pathsep.join([str(tmp_path), *folders, os.environ["PATH"]])
        return subprocess.Popen(
            ["sh", "-uc", assign(variables) + command],
            cwd=tmp_path,
            env=os.environ | {"PATH": path, "LC_ALL": "C"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    return start


@pytest.fixture
def run(start):
    def run(tool, folders=(), **settings):
        process = start(find(tool).command, {**find(tool).settings, **settings}, folders)
        output, _ = process.communicate(timeout=60)
        return process.returncode, output

    return run


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")


def build(folder, source):
    need("cc")
    (folder / "linpack.c").write_text(source, encoding="utf-8")
    flags = ["-O2", "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    subprocess.run(["cc", *flags, "linpack.c", "-lm", "-o", "sbcvirt-linpack"], cwd=folder, check=True)


@pytest.mark.parametrize(("n", "solves"), [(7, 1000), (200, 1), (200, 3)])
def test_linpack_counts_the_work_of_every_solve(tmp_path, run, n, solves):
    build(tmp_path, LINPACK)
    status, output = run("linpack", order=n, solves=solves)
    assert status == 0
    fields = dict(word.split("=") for word in output.split() if "=" in word)
    work = solves * (2 / 3 * n**3 + 2 * n**2) / 1e6
    expected = [work / float(fields[clock]) for clock in ("cpu_seconds", "wall_seconds")]
    assert parse("linpack", output).value.tolist() == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("fault", ["(float)(rest / rows[i][i])", "NAN"])
def test_linpack_fails_on_a_wrong_solution(tmp_path, run, fault):
    build(tmp_path, LINPACK.replace("rest / rows[i][i]", fault))
    status, output = run("linpack", order=100)
    assert status == 1
    assert "mflops" not in output
    with pytest.raises(ParseError, match=r"scaled residual .* solution is wrong"):
        parse("linpack", output)


def test_linpack_refuses_a_bad_size(tmp_path, run):
    build(tmp_path, LINPACK)
    assert run("linpack", order="1e3") == (
        2,
        "sbcvirt-linpack: set n to a whole number from 1 to 1000000, not '1e3'\n",
    )


@pytest.mark.parametrize(
    ("tool", "setting", "value"),
    [
        *[(tool, "direction", "both") for tool in ("iperf3", "nuttcp")],
        *[(tool, "seconds", 0) for tool in ("iperf3", "nuttcp", "netperf")],
        ("netperf", "test", "$(echo TCP_RR)"),
        ("stream", "array_mib", 683),
        ("sysbench", "events", 0),
    ],
)
def test_a_bad_setting_is_refused(run, tool, setting, value):
    status, output = run(tool, address="127.0.0.1", port=free_port(), **{setting: value})
    assert status == 2
    assert f"Set {setting} to" in output
    assert f"not '{value}'" in output


@pytest.mark.parametrize(
    ("tool", "settings", "wanted", "unwanted"),
    [
        ("sysbench", {}, "--test=cpu --cpu-max-prime=10000 --num-threads=1 --max-requests=10000", "--events"),
        ("stream", {"array_mib": 8}, "-v 2 -M 24M", "-M 8M"),
        ("iperf3", {"direction": "transmit"}, " -R", " -s"),
        ("iperf3", {"direction": "receive"}, " -c", " -R"),
        ("nuttcp", {"direction": "transmit"}, " -r", " -t"),
        ("nuttcp", {"direction": "receive"}, " -t", " -r"),
    ],
)
def test_settings_become_the_right_options(tmp_path, run, tool, settings, wanted, unwanted):
    (tmp_path / tool).write_text('#!/bin/sh\necho "sysbench 0.4.12 $*"\n', encoding="utf-8")
    (tmp_path / tool).chmod(0o755)
    _, output = run(tool, address="127.0.0.1", port=5000, **settings)
    assert wanted in output
    assert unwanted not in output


def test_sysbench_does_fixed_work(run):
    need("sysbench")
    status, output = run("sysbench", events=123)
    assert status == 0
    assert parse("sysbench", output).metric.tolist() == ["time", "events"]
    assert "total number of events: 123 " in " ".join(output.split())


def test_stream_runs_both_suites(run):
    folders = [folder for pattern in find("stream").needs[0].folders for folder in glob(pattern)]  # noqa: PTH207
    if not folders:
        pytest.skip("lmbench is not installed")
    status, output = run("stream", folders, array_mib=1)
    assert status == 0
    assert parse("stream", output).variant.tolist() == ["suite=stream"] * 4 + ["suite=stream2"] * 4


def test_perf_counts_until_its_stdin_ends(start):
    need("perf")
    if subprocess.run(["perf", "stat", "-a", "true"], capture_output=True).returncode:
        pytest.skip("perf may not count system-wide here")
    process = start(find("perf").command, find("perf").settings)
    process.stdin.write("started\n")
    process.stdin.flush()
    assert process.stdout.readline() == "started\n"
    time.sleep(0.3)
    output, _ = process.communicate(timeout=30)
    counters = parse("perf", output).set_index("metric").value
    assert counters["elapsed"] >= 0.3
    assert counters["cpu_clock"] >= 0.29


def free_port():
    # Below the ephemeral range, where no client can take the data port.
    for port in range(20000 + os.getpid() % 2000 * 4, 32000, 4):
        with socket.socket() as control, socket.socket() as data:
            try:
                control.bind(("127.0.0.1", port))
                data.bind(("127.0.0.1", port + 1))
            except OSError:
                continue
        return port
    raise AssertionError("no free port")


@pytest.mark.parametrize(
    ("tool", "setting", "runs"),
    [
        ("iperf3", "direction", {"receive": ["throughput"], "transmit": ["throughput"]}),
        ("nuttcp", "direction", {"receive": ["throughput"], "transmit": ["throughput"]}),
        ("netperf", "test", {"TCP_RR": ["transactions", "round_trip"], "TCP_STREAM": ["throughput"]}),
    ],
)
def test_one_server_serves_several_runs(start, run, tool, setting, runs):
    need(tool, find(tool).server_needs[0].program)
    port = free_port()
    with start(find(tool).server, {"port": port}) as server:
        try:
            for value, metrics in runs.items():
                while f":{port:04X} 00000000:0000 0A" not in Path("/proc/net/tcp").read_text(
                    encoding="ascii"
                ):
                    assert server.poll() is None
                    time.sleep(0.02)
                status, output = run(tool, address="127.0.0.1", port=port, seconds=1, **{setting: value})
                assert status == 0, output
                assert parse(tool, output).metric.tolist() == metrics
        finally:
            server.terminate()


@pytest.mark.parametrize(
    ("tool", "size"),
    [
        ("dd_syscalls", "calls"),
        ("hyperfine", "processes"),
        ("sysbench_threads", "switches"),
        ("fs_mark", "batches"),
    ],
)
def test_a_pilot_may_scale_a_test_down_to_one_but_not_to_zero(run, tool, size):
    need(find(tool).needs[0].program)
    status, output = run(tool, **{size: 1})
    assert status == 0 and parse(tool, output).value.item() > 0, output
    status, output = run(tool, **{size: 0})
    assert status == 2 and output.startswith(f"Set {size} ")


@pytest.mark.parametrize("benchmark", BENCHMARKS.values(), ids=BENCHMARKS)
def test_every_benchmark_estimates_its_memory_and_time(benchmark):
    assert benchmark.memory(benchmark.settings) > 0
    assert benchmark.seconds(benchmark.settings) >= 0
