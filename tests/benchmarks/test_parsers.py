"""The parsers, on recorded outputs, on a few written ones, and on those that others published."""

import csv
import gzip
import json
from pathlib import Path

import pytest

from sbcvirt.benchmarks import BENCHMARKS, find, parse
from sbcvirt.benchmarks.base import Benchmark, Metric
from sbcvirt.experiment.parsing import text_of
from sbcvirt.support.errors import ParseError, SbcvirtError
from sbcvirt.support.text import read_text
from tests.helpers import CHECKOUT, log

OURS = Path(__file__).parent / "outputs"
PUBLISHED = Path(__file__).parents[3] / "shared" / "outputs"

GOOD = {
    "ab-ours": [
        *[("requests", 50446.45), ("successful_requests", 50446.45), ("failed_requests", 0)],
        *[("other_lengths", 0), ("latency_mean", 317e-6), ("latency_p50", 304e-6), ("latency_p75", 305e-6)],
        *[("latency_p90", 327e-6), ("latency_p99", 713e-6), ("latency_max", 889e-6)],
    ],
    "ab-errors": [
        *[("requests", 20995.17), ("successful_requests", 20995.17 * 320 / 500), ("failed_requests", 180)],
        *[("other_lengths", 320), ("latency_mean", 191e-6), ("latency_p50", 0), ("latency_p75", 0)],
        *[("latency_p90", 0), ("latency_p99", 0), ("latency_max", 0.001)],
    ],
    "hyperfine-json": [
        *[("time", 0.010957033), ("time", 0.011135239), ("time", 0.011112536)],
        *[("time", 0.021066234), ("time", 0.021208004), ("time", 0.021273985)],
    ],
    "openssl-ours": [("throughput", 5486.46093)],
    "openssl-1.0": [("throughput", rate) for rate in (262.42425, 286.707, 280.84454, 534.23957, 526.46157)],
    "openssl-1.1-multi": [("throughput", 2089.43411)],
    "openssl-lacking": [("throughput", 328.54103)],
    "openssl-terse": [("throughput", 1882.61797647), ("sign", 45286.315789), ("verify", 762431.182796)],
    "openssl-keys": [
        *[("sign", 17127.6), ("verify", 280944.4), ("sign", 71138.1), ("verify", 25906.1)],
        ("derive", 44665.3),
    ],
    "openssl-3.5-rsa": [
        *[("sign", 45784.7), ("verify", 762814.3), ("encrypt", 529583.5), ("decrypt", 38549)],
        *[("keygen", 536.7), ("encapsulate", 451692.8), ("decapsulate", 42755)],
        *[("keygen", 540.4), ("sign", 44694), ("verify", 764989)],
    ],
    "cyclictest-quiet": [("latency_min", 36e-6), ("latency_mean", 77e-6), ("latency_max", 312e-6)],
    "fio-jobs": [
        *[("throughput", 55.9 * 1.048576), ("iops", 14300), ("latency_mean", 57.19e-6)],
        *[("latency_p99", 78e-6), ("throughput", 6379 * 1.048576), ("iops", 6378)],
        *[("latency_mean", 156.15e-6), ("latency_p99", 182e-6)],
    ],
    "fio-json": [
        *[("throughput", 100.481275), ("iops", 24531.561462)],
        *[("latency_mean", 40448.326923e-9), ("latency_p99", 44.8e-6)],
    ],
    "ping-busybox": [
        *[("round_trip_min", 109e-6), ("round_trip", 136e-6)],
        *[("round_trip_max", 191e-6), ("loss", 0)],
    ],
    "ping-iputils": [
        *[("round_trip_min", 86e-6), ("round_trip", 95e-6), ("round_trip_max", 114e-6)],
        *[("round_trip_sd", 13e-6), ("loss", 0)],
    ],
    "stress_ng-brief": [("bogo_ops", 2296.73), ("failed", 0), ("failed", 1)],
    "stress_ng-yaml": [("bogo_ops", 2250.137372), ("failed", 0)],
    "dd_syscalls-ours": [("calls", 5e6 / 1.20094)],
    "fs_mark-ours": [("files", 2000 / (1000 / 43565.4 + 1000 / 48033.0))],
    "hyperfine-ours": [("processes", 1 / 0.00056634985)],
    "iperf3_cpu-ours": [("cpu_per_gbit", 0.1226 / (120118256 * 8 / 1e9))],
    "qperf-ours": [("round_trip", 2 * 32036.9e-9)],
    "sysbench_fileio-rndrw": [
        *[("read", 255.12 * 1.048576), ("write", 170.07 * 1.048576)],
        *[("reads", 16327.97), ("writes", 10884.65)],
    ],
    "sysbench_sync-ours": [("writes", 7907.84)],
    "sysbench_threads-ours": [("switches", 800_000 / 1.1139)],
    "hpl-from-hpcc": [("hpl", 155.8)],
    "iperf3-parallel": [("throughput", 21.0)],
    "iperf3-receive": [("throughput", 24061.253188)],
    "iperf3-transmit": [("throughput", 21234.423383)],
    "linpack-ours": [("linpack", 3508.0811), ("linpack_wall", 3504.8876)],
    "mpi_io-two-files": [
        *[("write", 0.0570484), ("write_min", 0.0570837), ("write_max", 0.057087)],
        *[("read", 0.128327), ("read_min", 0.128559), ("read_max", 0.166733)],
        *[("write", 157.304), ("write_min", 177.926), ("write_max", 189.689)],
        *[("read", 147.657), ("read_min", 147.757), ("read_max", 147.826)],
    ],
    "netperf-mebibytes": [("throughput", 2560.65 * 2**20 * 8 / 1e6)],
    "netperf-tcp-rr": [("transactions", 18566.84), ("round_trip", 1 / 18566.84)],
    "netperf-tcp-stream": [("throughput", 19165.19)],
    "netperf-udp-rr": [("transactions", 17644.51), ("round_trip", 1 / 17644.51)],
    "nuttcp-intervals": [("throughput", 49.8715)],
    "nuttcp-receive": [("throughput", 21431.6784)],
    "nuttcp-transmit": [("throughput", 19158.2259)],
    "nuttcp-verbose": [("throughput", 50.0478)],
    "perf-separated": [("cpu_clock", 0.58155), ("context_switches", 36)],
    "perf-table": [("cpu_clock", 0.54966), ("context_switches", 42), ("elapsed", 0.274825013)],
    "stream-both": [
        *[("copy", 36095.7), ("scale", 19896.13), ("add", 22771.3), ("triad", 28963.94)],
        *[("fill", 10467.4), ("copy", 33910.05), ("daxpy", 31145.07), ("sum", 12987.73)],
    ],
    "sysbench-fixed": [("time", 0.2515), ("events", 3955.83)],
    "sysbench-timed": [("events", 4008.95)],
    "time-bash": [("time", 0.261)],
    "time-busybox": [("time", 0.25)],
    "time-gnu": [("time", 0.25)],
    "time-gnu-verbose": [("time", 0.27)],
    "time-posix": [("time", 0.25)],
    "wrk-ours": [
        *[("requests", 44110.43), ("successful_requests", 44110.43), ("failed_requests", 0)],
        *[("latency_mean", 382.41e-6), ("latency_max", 7.06e-3), ("latency_p50", 355e-6)],
        *[("latency_p75", 359e-6), ("latency_p90", 379e-6), ("latency_p99", 1.66e-3)],
    ],
    "wrk-errors": [
        *[("requests", 59626.35), ("successful_requests", 59626.35 * (1 - 75876 / 119559))],
        *[("failed_requests", 75876), ("latency_mean", 222.56e-6), ("latency_max", 7.41e-3)],
    ],
}
MIB = 2**20 / 1e6
# Not recorded: see outputs/README.md.
WRITTEN = {
    "tinymembench-short": [
        *[("bandwidth", rate) for rate in (1000.5, 800, 1200, 1100, 200)],
        *[("latency_single", 0), ("latency_dual", 0), ("latency_single", 150e-9), ("latency_dual", 190.5e-9)],
        *[("latency_single", 0), ("latency_dual", 0), ("latency_single", 130e-9), ("latency_dual", 150e-9)],
    ],
    "fs_test-one-file": [
        *[("write", 20 * MIB), ("write_min", 10 * MIB), ("write_max", 12 * MIB)],
        *[("read", 80 * MIB), ("read_min", 40 * MIB), ("read_max", 50 * MIB)],
    ],
    "ior-one-file": [("write", 20 * MIB), ("read", 80 * MIB)],
    "passmark-results-file": [
        *[("integer_math", 12000.5), ("floating_point_math", 5000.25), ("prime_numbers", 6.5)],
        *[("single_threaded", 550), ("cpu_mark", 800.75)],
    ],
    "passmark-screen": [
        *[("cpu_mark", 800), ("integer_math", 12000)],
        *[("single_threaded", 550), ("extended_instructions", 700)],
    ],
    "unixbench-one-copy": [
        *[("dhrystone", 1167000), ("whetstone", 550), ("file_copy_1024", 40.5504), ("shell8", 1)],
        ("partial_index", 100),
    ],
}
FAILED = {
    "cyclictest-fail-priority": "needs real-time priority",
    "fio-fail-block": "Invalid argument",
    "stress_ng-fail-skipped": "AppArmor is not enabled",
    "iperf3-fail-refused": "Connection refused",
    "netperf-fail-refused": "netserver listening",
    "nuttcp-fail-refused": "Connection refused",
    "perf-fail-event": "nonesuch",
    "sysbench-fail-memory-test": "no run of sysbench's cpu test",
    "sysbench-fail-setting": "Invalid value of cpu-max-prime",
    "time-fail-killed": "terminated by signal 9",
    "time-fail-status": "non-zero status 3",
    "wrk-fail-errors": "all 84511 answers were errors",
    "wrk-fail-refused": "Connection refused",
}


def published_rows():
    if not PUBLISHED.is_dir():
        return []
    rows = csv.DictReader(read_text(PUBLISHED / "expected.csv").splitlines())
    return [row for row in rows if row["file"].split("/")[0] in BENCHMARKS]


def good_outputs():
    files = [(name.split("-")[0], OURS / f"{name}.txt") for name in GOOD]
    files += [(name.split("-")[0], OURS / "written" / f"{name}.txt") for name in WRITTEN]
    names = sorted({row["file"] for row in published_rows() if row["metric"] != "error"})
    files += [(name.split("/")[0], PUBLISHED / name) for name in names]
    return [pytest.param(tool, read_text(file), id=file.stem) for tool, file in files]


def recorded(name):
    return read_text(OURS / f"{name}.txt")


def values(tool, text):
    return [(row.metric, pytest.approx(row.value)) for row in find(tool).parse(text)]


@pytest.mark.parametrize("row", published_rows(), ids=lambda row: f"{row['file']}-{row['metric']}")
def test_published_output(row):
    tool, text = row["file"].split("/")[0], read_text(PUBLISHED / row["file"])
    if row["metric"] == "error":
        with pytest.raises(ParseError, match='failed: "'):
            parse(tool, text)
    else:
        table = parse(tool, text)
        found = table[(table.metric == row["metric"]) & (table.variant == row["variant"])]
        assert found[["value", "unit"]].values.tolist() == [[pytest.approx(float(row["value"])), row["unit"]]]


@pytest.mark.parametrize("name", GOOD)
def test_recorded_output(name):
    assert values(name.split("-")[0], recorded(name)) == GOOD[name]


@pytest.mark.parametrize("name", WRITTEN)
def test_written_output(name):
    assert values(name.split("-")[0], read_text(OURS / "written" / f"{name}.txt")) == WRITTEN[name]


def outputs_in_the_project():
    """A benchmark's name and one of its good outputs, from outputs/ and from the sample."""
    for file in OURS.rglob("*.txt"):
        if "-fail-" not in file.name:
            yield file.name.split("-")[0], read_text(file)
    for folder in (CHECKOUT / "data" / "sample").glob("*/"):
        good = {run["run_id"] for run in log(folder) if run["status"] == "ok"}
        with gzip.open(folder / "raw.jsonl.gz") as lines:
            for run in map(json.loads, lines):
                for output in run["outputs"]:
                    if run["run_id"] in good and output["role"] != "server":
                        yield output["benchmark"], text_of(output)


def test_every_parser_has_a_case_in_the_project_itself():
    untried = {known.parser for known in BENCHMARKS.values() if known.parser}
    for tool, text in outputs_in_the_project():
        if tool in BENCHMARKS and find(tool).parser in untried:
            assert find(tool).parse(text), tool
            untried.remove(find(tool).parser)
    assert [parser.__module__ for parser in untried] == [], "Add an output to tests/benchmarks/outputs/."


@pytest.mark.parametrize("name", FAILED)
def test_a_failure_is_quoted(name):
    with pytest.raises(ParseError, match=FAILED[name]):
        parse(name.split("-")[0], recorded(name))


@pytest.mark.parametrize(("tool", "text"), good_outputs())
def test_no_prefix_gives_a_wrong_number(tool, text):
    whole = find(tool).parse(text)
    for end in range(len(text)):
        try:
            found = find(tool).parse(text[:end])
        except ParseError:
            continue
        assert found == whole[: len(found)], text[:end][-80:]


@pytest.mark.parametrize(("tool", "text"), good_outputs())
def test_each_of_several_runs_is_returned(tool, text):
    assert find(tool).parse(text * 3) == find(tool).parse(text) * 3


@pytest.mark.parametrize(
    ("name", "cut_after"),
    [
        ("hpl-from-hpcc", "e-01\n"),
        ("mpi_io-two-files", "MB/s\n"),
        ("iperf3-receive", '"sum_received"'),
        ("iperf3-parallel", "receiver\n"),
        ("linpack-ours", "cpu_mflops=35"),
        ("netperf-tcp-rr", "18566.8"),
        ("nuttcp-receive", "21431.6"),
        ("nuttcp-intervals", "retrans=0\n"),
        ("nuttcp-verbose", "nuttcp-r: 6.0"),
        ("perf-table", "  4"),
        ("perf-separated", "\n3"),
        ("stream-both", "28963.94 MB/sec\n"),
        ("sysbench-fixed", "events:              10"),
    ],
)
def test_a_cut_run_is_refused_even_after_a_good_one(name, cut_after):
    text = recorded(name)
    cut = text[: text.index(cut_after) + len(cut_after)]
    for saved in (cut, text + cut):
        with pytest.raises(ParseError, match="cut off"):
            parse(name.split("-")[0], saved)


@pytest.mark.parametrize(("tool", "text"), good_outputs())
def test_a_terminal_capture_reads_the_same(tool, text):
    captured = "$ run\r\n" + "".join(f"\x1b[32m  {line}\x1b[0m\r\n" for line in text.splitlines())
    assert parse(tool, captured).equals(parse(tool, text))


@pytest.mark.parametrize(
    ("tool", "rows", "expected"),
    [
        ("iperf3", "[  5] 0.00-10.00 sec 1.10 GBytes 1.25 Gbits/sec receiver", [("throughput", 1250)]),
        ("iperf3", "[  5] 0.00-10.00 sec 10 MBytes 1.00 MBytes/sec receiver", [("throughput", 8.388608)]),
        ("hpl", "WR11C2R4 8000 192 2 2 34.00 1.0042e+01", [("hpl", 10042)]),
        ("hpcc", "PTRANS_GBs=0.5\nMPIFFT_Gflops=-1\n", [("ptrans", 500)]),
        ("hpcc", "NaturallyOrderedRingLatency_usec=2.5", [("latency", 2.5e-6)]),
        ("hpcc", "RandomlyOrderedRingBandwidth_GBytes=0.1", [("bandwidth", 100)]),
        ("ior", "Max Read:  100.00 MiB/sec (104.86 MB/sec)", [("read", 104.8576)]),
        ("ior", "write 30.00 10.00 20.00" + " 1" * 17, [("write", 20.97152)]),
        ("netpipe", "131072 1000.000000 0.00100000", [("throughput", 1048.576), ("latency", 0.001)]),
        ("qperf", "tcp_lat:\n    latency  =  5.7 us", [("round_trip", 11.4e-6)]),
        ("linpack", " 4096 12.50 85.00% 4.00% 11.00% 500250.000", [("linpack", 500.25)]),
        ("netperf", "87380 16384 16384 10.00 94.12", [("throughput", 94.12)]),
        ("netperf", "16384 87380 1 1 10.00 2000.00", [("transactions", 2000), ("round_trip", 0.0005)]),
        ("sysbench", "events per second: 812.25", [("events", 812.25)]),
        (
            "sysbench",
            "total time: 12.5000s\ntotal number of events: 10000\n",
            [("time", 12.5), ("events", 800)],
        ),
        ("sysbench", "total time: 10.2500s\ntotal number of events: 41\n", [("events", 4)]),
        ("perf", "1,234.50 msec task-clock\n", [("task_clock", 1.2345)]),
        ("perf", "1.234,50 msec task-clock\n", [("task_clock", 1.2345)]),
        ("perf", "1.234.500.000 task-clock\n", [("task_clock", 1.2345)]),
        ("perf", "1234,50,msec,task-clock,1234500000,100,00,,\n", [("task_clock", 1.2345)]),
        ("perf", "2500000;ns;duration_time;2500000;100.00;;\n", [("duration_time", 0.0025)]),
        ("perf", "<not counted> cycles\n7 L1-dcache-load-misses\n", [("l1_dcache_load_misses", 7)]),
        ("perf", "5,001 +- 0,002 seconds time elapsed\n", [("elapsed", 5.001)]),
    ],
)
def test_result_rows_alone_are_enough(tool, rows, expected):
    assert values(tool, rows) == expected


@pytest.mark.parametrize(
    "count",
    ["1234567", "1,234,567", "1.234.567", "1 234 567", "1\u202f234\u202f567", "1'234'567", "12,34,567"],
)
def test_perf_counts_in_any_locale(count):
    assert values("perf", f"  {count}      cycles    # 1,2 GHz   (50,01%)\n") == [("cycles", 1234567)]


def test_hpl_names_only_what_differs_between_its_rows():
    table = parse("hpl", "WR11C2R4 8000 128 2 2 34.00 1.0e+01\nWR11C2R4 8000 192 1 4 30.00 1.1e+01\n")
    assert list(table.variant) == ["nb=128;grid=2x2", "nb=192;grid=1x4"]


def test_netpipes_screen_and_file_are_one_run():
    both = "  0:  131072 bytes  3 times -->  1000.00 Mbps in  1000.00 usec\n  131072 1000.000000 0.00100000\n"
    assert values("netpipe", both) == [("throughput", 1048.576), ("latency", 0.001)]


def test_perf_keeps_core_kinds_and_modifiers_apart():
    table = parse("perf", "5 armv8_cortex_a53/cycles/\n2.50 msec task-clock:u\n")
    assert table.values.tolist() == [
        ["cycles", "pmu=armv8_cortex_a53", 5, "count"],
        ["task_clock", "modifier=u", 0.0025, "s"],
    ]


@pytest.mark.parametrize(
    ("tool", "text", "cause"),
    [
        ("hpcc", "Success=0\nHPL_Tflops=0.001\n", "Success=0"),
        ("hpcc", "Begin of Summary section.\nHPL_Tflops=0.001\n", "cut off"),
        ("hpl", ">>> Need at least 4 processes for these tests <<<\n", "Need at least 4"),
        ("hpl", recorded("hpl-from-hpcc").replace("N=704", "N=9000"), "did not accept N=9000"),
        ("ior", "WARNING: Incorrect data on read (3 errors found).\n", "Incorrect data"),
        ("netpipe", "Client: Cannot Connect! errno=111\n", "Cannot Connect"),
        ("netpipe", "1000 5.000000 3.00000000\n", "not NetPIPE's"),
        ("linpack", "norm. resid  resid\n 4.20000000E+09 1.0E-03\n", "residual is 4.2"),
        ("linpack", " 512 0.70 85.00% 4.00% 11.00% 500250.000\n", "cut off"),
        ("nuttcp", "0.0000 MB / 0.00 sec = 0.0000 Mbps 0 %TX 0 %RX\n", "measured nothing"),
        ("perf", "<not supported> cycles\n", "not supported"),
        ("perf", "CPU0   5   cycles\n", "without -A"),
        ("perf", "1.50 Joules power/energy-pkg/\n", "Joules"),
        ("stream", "Failed Validation on array a[]\n", "Failed Validation"),
        ("stream", recorded("stream-both").replace("STREAM add", "#"), "no result for add"),
        *[
            (tool, f"sh: 1: {tool}: not found\n", "not found")
            for tool, known in BENCHMARKS.items()
            if known.parser
        ],
    ],
)
def test_the_cause_is_named(tool, text, cause):
    with pytest.raises(ParseError, match=cause):
        parse(tool, text)


def test_a_declared_benchmark_is_parsed_too():
    own = Benchmark("own", "true", {"time": Metric("s", r"took (\S+)")})
    assert parse(own, "took 1.5\n").to_dict("records") == [
        {"metric": "time", "variant": "", "value": 1.5, "unit": "s"}
    ]


def test_an_unknown_name_suggests_the_nearest():
    with pytest.raises(SbcvirtError, match="Did you mean 'iperf3'"):
        find("iperf33")
