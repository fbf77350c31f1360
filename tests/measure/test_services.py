"""A service under load, what its guest uses, and the files and units of one's own benchmark."""

import os

import pytest

from sbcvirt import Benchmark, Measurement, Metric, Neighbour, SbcvirtError, System, adapt, parse
from tests.commands.calling import sbcvirt
from tests.helpers import inventory_with, leftovers, log, measure, probe, study_on

PLATFORMS = ["native", "lxc", "docker", "podman"]


@pytest.fixture(scope="module")
def board(lab):
    with lab.extra("lab-service", cpus=sorted(os.sched_getaffinity(0))[:2]) as board:
        yield board
        assert leftovers(board) == []


@pytest.mark.parametrize("peer", ["lab-peer", None])
def test_wrk_loads_nginx_in_each_guest(lab, board, tmp_path, peer):
    study = study_on(
        lab, board.name, tmp_path / "out", inventory_with(lab, tmp_path, {board.name: {"peer": peer}})
    )
    rows = measure(study, "wrk", PLATFORMS, settings={"seconds": 1}, needs_peer=False)
    values = rows.pivot(index="platform", columns="metric", values="value")
    assert len(values) == 4 and (values.requests > 100).all() and (values.failed_requests == 0).all()
    assert ((values.latency_p50 <= values.latency_p99) & (values.latency_p99 <= values.latency_max)).all()
    assert rows.tool_version.str.contains("nginx/").all()


def test_prepare_runs_where_the_server_does_and_errors_are_no_result(lab, board, tmp_path):
    original = adapt("wrk", "copy")
    prepare = original.server_prepare + "rm page; cat /.dockerenv >where && echo guest >where"
    broken = adapt("wrk", "broken", server_prepare=prepare, files=["where"])
    rows = measure(study_on(lab, board.name, tmp_path), broken, ["docker"], settings={"seconds": 1})
    assert rows.value.isna().all() and rows.gap.str.contains("answers were errors").all()
    client, server = log(tmp_path, "raw")[0]["outputs"]
    assert "files" not in client and server["files"] == {"where": "guest\n"}


@pytest.mark.parametrize("peer", ["lab-peer", None])
def test_a_server_that_crashes_under_load_gives_no_result(lab, board, tmp_path, peer):
    inventory = inventory_with(lab, tmp_path, {board.name: {"peer": peer}})
    original = adapt("wrk", "copy")
    server = (
        f"({original.server}) & until grep -q :$(printf %X $port).*' 01 ' /proc/net/tcp; do sleep 0.1; done; "
    )
    parts = {"server_prepare": original.server_prepare, "server_needs": original.server_needs}
    crashing = adapt("wrk", "crashing", server=server + "sleep 0.3; kill -SEGV $!; wait $!", **parts)
    study = study_on(lab, board.name, tmp_path / "out", inventory)
    rows = measure(study, crashing, settings={"seconds": 3}, needs_peer=False)
    assert rows.value.isna().all() and rows.gap.str.contains("server ended with status 139").all()


def test_a_server_whose_prepare_fails_says_why(lab, board, tmp_path):
    broken = adapt("wrk", "broken", server_prepare="echo no database >&2; exit 1")
    assert measure(study_on(lab, board.name, tmp_path), broken).gap.str.contains("no database").all()


@pytest.mark.parametrize("platform", PLATFORMS)
def test_usage_is_that_of_the_guest_alone(lab, board, tmp_path, platform):
    holds = probe("timeout 2 dd if=/dev/zero of=/dev/null bs=40M; echo value 1")
    system = System(platform, cpus=0.2, neighbours=Neighbour("memory", "native", instances=1))
    used = (
        measure(study_on(lab, board.name, tmp_path), holds, [system], beside=["usage"])
        .set_index("metric")
        .value
    )
    assert 8 < used["cpu"] < 26
    assert 40 < used["memory_peak"] / 2**20 < 50 and used["memory_mean"] <= used["memory_peak"]


def test_files_come_back_exactly_within_their_size_and_are_never_exported(lab, board, tmp_path, capfd):
    writes = probe(
        "printf 'a\\377\\000b' >'odd $name.bin'; : >empty.bin; head -c 2000 /dev/zero >large.bin; "
        "mkdir logs; echo last >logs/z.log; echo value 1",
        files=["*.bin", "logs/*.log", "absent"],
        files_mib=0.001,
    )
    systems = ["native", System("podman", own_file_system=True)]
    assert list(measure(study_on(lab, board.name, tmp_path / "out"), writes, systems).value) == [1, 1]
    for (output,) in (run["outputs"] for run in log(tmp_path / "out", "raw")):
        exact = {name: text.encode(errors="surrogateescape") for name, text in output["files"].items()}
        assert exact == {"odd $name.bin": b"a\xff\x00b", "empty.bin": b"", "logs/z.log": b"last\n"}
        assert output["too_large"] == ["large.bin"]
    assert "Raise the benchmark's `files_mib`" in "".join(capfd.readouterr())
    assert not sbcvirt("export", tmp_path / "out", "--out", tmp_path / "shared", "--raw").error
    assert [run["outputs"][0].get("files") for run in log(tmp_path / "shared", "raw")] == [None, None]


def test_engine_arguments_are_not_exported(lab, board, tmp_path):
    system = System("podman", engine_args=["-e", "TOKEN=hunter2"])
    measure(study_on(lab, board.name, tmp_path / "out"), probe("echo value 1"), [system])
    assert not sbcvirt("export", tmp_path / "out", "--out", tmp_path / "shared").error
    assert log(tmp_path / "shared")[0]["factors"] == {"engine_args": "text-1"}
    assert not any(b"hunter2" in file.read_bytes() for file in (tmp_path / "shared").iterdir())


@pytest.mark.parametrize(
    ("unit", "ours", "value"),
    [("ms", "s", 2e-3), ("us", "s", 2e-6), ("\u00b5s", "s", 2e-6), ("MiB/s", "MB/s", 2.097152),
     ("Gbit/s", "Mbit/s", 2000), ("KiB", "B", 2048), ("req/s", "1/s", 2), ("s", "s", 2), ("MB/s", "MB/s", 2)],
)  # fmt: skip
def test_a_metrics_unit_is_converted(unit, ours, value):
    by_pattern = Benchmark("own", "", {"x": Metric(unit, r"(\d)")})
    by_parser = Benchmark("own", "", {"x": Metric(unit)}, parser=lambda text: [Measurement("x", float(text))])
    for benchmark in (by_pattern, by_parser):
        (row,) = parse(benchmark, "2").itertuples()
        assert (row.unit, row.value) == (ours, pytest.approx(value))


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: Metric("mb/s"), "bits or bytes"),
        (lambda: Metric("furlongs"), "unit 'furlongs'"),
        (lambda: adapt("wrk", "mine", sever="x"), "server"),
        (lambda: adapt("wrk", "wrk"), "Choose another"),
        (lambda: adapt("wrk", "mine", port="80"), "1 to 65535"),
        (lambda: probe("", server_prepare="x"), "has no server"),
        (lambda: probe("", files_mib=65), "at most 64"),
    ],
)
def test_bad_declarations_are_refused(declare, message):
    with pytest.raises(SbcvirtError, match=message):
        declare()
