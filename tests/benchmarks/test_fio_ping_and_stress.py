"""fio, stress-ng, ping and cyclictest. Texts in this file follow the tools' forms, with made-up numbers."""

import json
import re

import pytest

from sbcvirt import System, compare, load
from sbcvirt.benchmarks import find
from sbcvirt.benchmarks.checks import NoResult, NotRead
from sbcvirt.importing.logs import read_runs
from sbcvirt.support.errors import ParseError
from sbcvirt.support.text import plain_text
from tests.benchmarks.test_parsers import recorded
from tests.benchmarks.test_system_tools import run
from tests.commands.calling import sbcvirt
from tests.helpers import leftovers, measure, study_on

MIB = 2**20 / 1e6
FIO_2 = """\
seq: (g=0): rw=read, bs=64K-64K/64K-64K/64K-64K, ioengine=libaio, iodepth=8
...
fio-2.1.11
Starting 2 processes

seq: (groupid=0, jobs=1): err= 0: pid=10: Mon May  2 10:00:00 2016
  read : io=100.0MB, bw=10240KB/s, iops=160, runt= 10000msec
     lat (msec): min=1, max=90, avg=50.00, stdev= 2.00
seq: (groupid=0, jobs=1): err= 0: pid=11: Mon May  2 10:00:00 2016
  read : io=100.0MB, bw=20.0MB/s, iops=320 , runt=  5000msec
     lat (usec): min=900, max=90000, avg=25000.00, stdev= 2.00

Run status group 0 (all jobs):
   READ: io=200.0MB, aggrb=20480KB/s, minb=10240KB/s, maxb=20480KB/s, mint=5000msec, maxt=10000msec
"""
HEADING = "stressor       bogo ops real time  usr time  sys time   bogo ops/s     bogo ops/s"


def values(tool, text, metric):
    return [(m.variant, pytest.approx(m.value)) for m in find(tool).parse(text) if m.metric == metric]


def numbers(tool, text, metric):
    return [value for _, value in values(tool, text, metric)]


def labels(text, name):
    return [one.labels.get(name) for one in read_runs(plain_text(text), "log", None)]


def fio_json(*changes, **top):
    document = json.loads("{" + recorded("fio-json").partition("{")[2])
    return json.dumps(document | top | {"jobs": [document["jobs"][0] | each for each in changes]}, indent=2)


def stress(*lines, process=7, kind="info"):
    return "".join(f"stress-ng: {kind}:  [{process}] {line}\n" for line in lines)


def row(name, rate, seconds=10):
    return f"{name:13} {rate * seconds:9} {seconds:9.2f}      9.00      0.10 {rate:12.2f}       111.11"


def ping(target, mean="2.000", received=4, size=56):
    return (
        f"PING {target} ({target}) {size}({size + 28}) bytes of data.\n\n--- {target} ping statistics ---\n"
        f"4 packets transmitted, {received} received, {100 - 25 * received}% packet loss, time 3004ms\n"
        + (f"rtt min/avg/max/mdev = 1.000/{mean}/9.000/0.500 ms\n" if received else "")
    )


def test_fio_adds_up_the_copies_of_a_job():
    job = "job=mixed 4k;rw=randrw;block_bytes=4096;depth=4;engine=libaio;copies=2"
    text = recorded("fio-copies")
    totals = [(f"{job};operation=read", 263 * MIB), (f"{job};operation=write", 264 * MIB)]
    assert values("fio", text, "throughput") == totals
    assert numbers("fio", text, "iops") == [67400, 67600]
    assert numbers("fio", text, "latency_p99") == []
    assert labels(text, "tool_version") == ["3.33"]


def test_fio_2_counts_in_1024_and_its_total_is_over_the_slowest_copy():
    job = "job=seq;rw=read;block_bytes=65536;depth=8;engine=libaio;copies=2;operation=read"
    assert values("fio", FIO_2, "throughput") == [(job, 20 * MIB)]
    assert numbers("fio", FIO_2, "latency_mean") == [0.0375]
    assert labels(FIO_2, "tool_version") == ["2.1.11"]


def test_fio_keeps_jobs_apart():
    assert [variant for variant, _ in values("fio", recorded("fio-jobs"), "iops")] == [
        "job=small;rw=randwrite;block_bytes=4096;depth=1;engine=psync;copies=2;operation=write",
        "job=large;rw=read;block_bytes=1048576;depth=1;engine=psync;copies=1;operation=read",
    ]


@pytest.mark.parametrize(
    ("line", "throughput", "iops"),
    [
        ("read: IOPS=1.5M, BW=6.0GiB/s (6442MB/s)(60.0GiB/10000msec)", 6144 * MIB, 1.5e6),
        ("write: IOPS=250, BW=1000kB/s (977KiB/s)(10.0MB/10000msec)", 1, 250),
        ("read: IOPS=250, BW=8000kbit/s (7812Kibit/s)(10.0MB/10000msec)", 1, 250),
        ("read: IOPS=29.5k, BW=7375Mi (7733M)(432GiB/60001msec)", 7375 * MIB, 29500),
        ("read : io=9765KB, bw=500000 B/s, iops=1200.5K, runt= 20000msec", 0.5, 1200500),
    ],
)
def test_fio_reads_the_unit_of_a_lone_result(line, throughput, iops):
    assert [found.value for found in find("fio").parse(line)] == pytest.approx([throughput, iops])


def test_fio_json_has_one_total_with_and_without_group_reporting():
    options = {"job options": {"rw": "randread", "numjobs": "2", "bs": "4KiB"}}
    job = "job=small;rw=randread;block_bytes=4000;depth=1;engine=psync;direct=0;copies=2;operation=read"
    assert values("fio", fio_json(options), "throughput") == [(job, 100.481275)]
    assert values("fio", fio_json(options, options), "throughput") == [(job, 2 * 100.481275)]


def test_a_jobs_name_may_end_another_jobs_name():
    text = recorded("fio-jobs").replace("small", "very large")
    assert [variant.split(";")[:2] for variant, _ in values("fio", text, "iops")] == [
        ["job=very large", "rw=randwrite"],
        ["job=large", "rw=read"],
    ]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"rw": "randrw", "rwmixwrite": "25", "buffered": "0"}, "direct=1;rwmixread=75;copies=1"),
        ({"rw": "rw"}, "direct=0;rwmixread=50;copies=1"),
        ({"rw": "read", "rwmixread": "70", "numjobs": "$ncpus"}, "direct=0;operation"),
        ({"bs": "4k", "kb_base": "1000"}, "block_bytes=4000;"),
        ({"name": "last of the group", "rw": "write"}, "job=small;operation=read"),
    ],
)
def test_fio_json_gives_like_options_one_level_and_invents_none(options, expected):
    ((variant, _),) = values("fio", fio_json({"job options": options}), "iops")
    assert expected in variant


def test_fio_json_does_not_tell_a_level_that_a_later_global_section_changed():
    text = fio_json({"job options": {}}, **{"global options": {"bs": "8k", "BS": "64k"}}).replace("BS", "bs")
    assert values("fio", text, "iops") == [
        ("job=small;rw=read;depth=1;engine=psync;direct=0;copies=1;operation=read", 24531.561462)
    ]


def test_fios_json_compares_with_a_baselines_report(tmp_path):
    options = {"rw": "read", "bs": "1m", "direct": "1"}
    texts = (recorded("fio-jobs"), fio_json({"jobname": "large", "job options": options}))
    for platform, text in zip(("native", "docker"), texts, strict=True):
        (tmp_path / f"{platform}.txt").write_text(text, encoding="utf-8")
    sbcvirt("import", tmp_path, "--board", "pi", "--out", tmp_path / "c")
    ratios = compare(load(tmp_path / "c")).query("metric == 'iops'").ratio.dropna()
    assert ratios.tolist() == pytest.approx([24531.561462 / 6378])


def test_fio_2_json_is_in_kibibytes_and_microseconds():
    read = {"io_bytes": 1, "bw": 1024, "iops": 256, "runtime": 1000, "lat": {"mean": 3900.0}}
    text = fio_json({"read": read}, **{"fio version": "fio-2.16"})
    assert [found.value for found in find("fio").parse(text)] == pytest.approx([MIB, 256, 0.0039])


def test_fio_counts_a_run_once_however_often_it_is_reported():
    assert numbers("fio", recorded("fio-status-interval"), "iops") == [99]

    def report(ms, eta):
        read = {"io_bytes": 1, "bw": 1, "iops": ms, "runtime": ms}
        return fio_json({"read": read, "eta": eta, "elapsed": ms // 1000}, timestamp_ms=ms)

    assert numbers("fio", report(1000, 2) + report(2900, 0) + report(3000, 0), "iops") == [3000]
    assert numbers("fio", report(3000, 0) + report(3001, 0), "iops") == [3000, 3001]
    heading = "small: (groupid=0, jobs=1): err= 0: pid=1\n"
    both = fio_json({}) + f"\n{heading}  read: IOPS=24.5k, BW=95.8MiB/s (100MB/s)(28.8MiB/301msec)\n"
    assert numbers("fio", both, "iops") == [24531.561462]


def test_fio_grepped_runs_are_told_from_copies_by_their_dates():
    kept = "".join(line for line in FIO_2.splitlines(True) if re.search("groupid|iops=", line))
    assert numbers("fio", kept + kept.replace("10:00:00", "10:01:00"), "iops") == [320, 320]


def test_stress_ng_names_the_stressors_that_shared_the_machine():
    assert values("stress_ng", recorded("stress_ng-mix"), "bogo_ops") == [
        ("stressor=cpu;workers=2;mix=2 cpu+1 vm", 2792.05),
        ("stressor=vm;workers=1;mix=2 cpu+1 vm", 91697.75),
    ]
    ending = "successful run completed in 2 mins, 0.10 secs"
    in_turn = stress("dispatching hogs: 4 cpu, 4 vm", HEADING, row("cpu", 5, 60), row("vm", 6, 60), ending)
    assert values("stress_ng", in_turn, "bogo_ops") == [
        ("stressor=cpu;workers=4", 5),
        ("stressor=vm;workers=4", 6),
    ]


def test_a_stressor_that_failed_or_did_nothing_says_so_and_has_no_rate():
    idle = stress(
        "dispatching hogs: 1 cpu, 1 vm", HEADING, row("cpu", 5), "successful run completed in 10.0s"
    )
    wrong = stress("dispatching hogs: 1 cpu, 1 vm", HEADING, row("cpu", 5), row("vm", 6), "failed: 1: vm (1)")
    for text in (recorded("stress_ng-one-failed"), recorded("stress_ng-brief"), idle, wrong):
        assert numbers("stress_ng", text, "failed") == [0, 1]
        assert len(numbers("stress_ng", text, "bogo_ops")) == 1


@pytest.mark.parametrize("hogs", ["1 cpu", "1 cpu, 4 vm"])
def test_a_stressor_that_skipped_some_or_all_of_its_workers_says_so(hogs):
    rows = [row("cpu", 5), *([row("vm", 6)] if "vm" in hogs else [])]
    text = stress(f"dispatching hogs: {hogs}", HEADING, *rows, "skipped: 1: vm (1)", "failed: 0")
    assert (numbers("stress_ng", text, "bogo_ops"), numbers("stress_ng", text, "failed")) == ([5], [0, 1])


def test_a_mere_load_is_no_result():
    load = stress("dispatching hogs: 1 cpu, 0 io, 0 vm, 0 hdd", "successful run completed in 5s")
    with pytest.raises(NoResult):
        read_runs(load, "log", None)
    other = load.replace("stress-ng: info:  ", "stress: info: ")
    assert read_runs(other, "log", None) == []
    cut = other.partition("\n")[0] + "\n"
    assert numbers("stress_ng", cut + stress(HEADING, row("cpu", 5)), "bogo_ops") == [5]


@pytest.mark.parametrize("stressor", ["cpu", "vm"])
def test_a_stressor_that_grep_left_out_has_not_failed(stressor):
    kept = "".join(line for line in recorded("stress_ng-mix").splitlines(True) if f" {stressor}" in line)
    assert numbers("stress_ng", kept, "failed") == [0]


def test_stress_ng_copies_that_ran_at_once_are_known_by_their_processes():
    text = stress("dispatching hogs: 1 cpu") + stress("dispatching hogs: 4 cpu", process=8)
    text += stress(HEADING, row("cpu", 40), process=8) + stress(HEADING, row("cpu", 10))
    assert values("stress_ng", text, "bogo_ops") == [
        ("stressor=cpu;workers=1", 10),
        ("stressor=cpu;workers=4", 40),
    ]


def test_stress_ng_shows_its_age_and_a_warm_up_gives_nothing():
    warm_up = stress("dispatching hogs: 1 cpu", "successful run completed in 10.00s")
    old = warm_up + stress(HEADING, row("cpu", 10))
    new = stress("dispatching hogs: 1 cpu") + stress(HEADING, row("cpu", 90), kind="metrc")
    new += stress("passed: 1: cpu (1)", "successful run completed in 10.00 secs")
    texts = (warm_up + old, recorded("stress_ng-mix"), warm_up + new, recorded("stress_ng-yaml"))
    assert [labels(text, "tool_version") for text in texts] == [
        ["about 0.14 or earlier"],
        ["about 0.15"],
        ["about 0.16 or later"],
        ["0.15.06"],
    ]


@pytest.mark.parametrize(
    "text",
    [
        ping("h", received=3),
        "PING h (10.0.0.1): 56 data bytes\n--- h ping statistics ---\n4 packets transmitted, 3 packets "
        "received, +1 duplicates, 25.0% packet loss\n"
        "round-trip min/avg/max/stddev = 1,000/2,000/9,000/nan ms\n",
        "PING h (10.0.0.1) 56(84) octets de données.\n--- statistiques ping h ---\n"
        "4 paquets transmis, 3 reçus, 25% perdus, temps 3004ms\nrtt min/moy/max/mdev = 1.0/2.0/9.0/0.5 ms\n",
        "PING h (10.0.0.1) 56(84) 字节的数据。\n--- h ping 统计 ---\n"
        "已发送 4 个包\uff0c 已接收 3 个包, 25% 包丢失\n"
        "rtt min/avg/max/mdev = 1.000/2.000/9.000/0.500 毫秒\n",
    ],
)
def test_ping_in_other_words(text):
    assert values("ping", text, "round_trip") == [("payload_bytes=56", 0.002)]
    assert numbers("ping", text, "loss") == [25]


def test_ping_gives_its_real_loss(capsys):
    (one,) = read_runs(recorded("ping-loss"), "log", None)
    found = {value.metric: value.value for value in one.values}
    assert (found["loss"], found["round_trip"]) == (25, pytest.approx(52e-6))
    assert "had lost packets" in capsys.readouterr().err


@pytest.mark.parametrize(
    "text", [ping("h", received=3, size=8).partition("rtt")[0], ping("h", received=3).splitlines()[3]]
)
def test_ping_without_times_gives_its_loss_alone(text):
    assert [(found.metric, found.value) for found in find("ping").parse(text)] == [("loss", 25)]


def test_ping_keeps_targets_apart_that_were_typed_at_separate_prompts():
    text = "".join(f"$ ping {host}\n{ping(host)}" for host in ("a", "b", "a"))
    assert [one.values[0].variant for one in read_runs(text, "log", None)] == [
        f"payload_bytes=56;target=remote-{n}" for n in (1, 2, 1)
    ]


@pytest.mark.parametrize(
    ("name", "said"),
    [("ping-loss", "lost packets"), ("wrk-sockets", "failed requests"), ("ab-dynamic", "differ in length")],
)
def test_parse_says_that_a_run_had_failures(tmp_path, name, said):
    (tmp_path / "log").write_text(recorded(name), encoding="utf-8")
    assert said in sbcvirt("parse", name.split("-")[0], tmp_path / "log").said


@pytest.mark.parametrize(("unit", "seconds"), [("us", 0.009), ("ns", 9e-6)])
def test_import_takes_the_unit_of_cyclictests_footer_from_the_user(tmp_path, unit, seconds):
    footer = "$ cyclictest\n# Min Latencies: 03000\n# Avg Latencies: 04000\n# Max Latencies: 09000\n"
    (tmp_path / "native.txt").write_text(footer, encoding="utf-8")
    sbcvirt("import", tmp_path, "--board", "pi", "--set", f"unit={unit}", "--out", tmp_path / "c")
    assert load(tmp_path / "c").value.max() == pytest.approx(seconds)


def test_ping_keeps_targets_and_sizes_apart():
    text = ping("10.0.0.1") + ping("127.0.0.1", size=1000) + ping("example.org") + ping("10.0.0.1")
    assert [variant for variant, _ in values("ping", text, "loss")] == [
        "payload_bytes=56;target=remote-1",
        "payload_bytes=1000;target=loopback",
        "payload_bytes=56;target=remote-2",
        "payload_bytes=56;target=remote-1",
    ]
    (first, first_end), (second, second_end) = ping("a").split("\n\n"), ping("b", "3.000").split("\n\n")
    assert numbers("ping", f"{first}\n{second}\n{second_end}{first_end}", "round_trip") == [0.002, 0.003]


@pytest.mark.parametrize(
    ("name", "microseconds", "priority"),
    [
        ("nanoseconds", [38.464, (300 * 74.055 + 208 * 68.249) / 508, 260.912], 80),
        ("screen", [44, 62, 182], 80),
        ("histogram", [23, 57.5, 217], None),
        ("json", [24, (100 * 65.34 + 75 * 58.05) / 175, 162], None),
    ],
)
def test_cyclictest_gives_one_result_for_all_threads(name, microseconds, priority):
    text = plain_text(recorded(f"cyclictest-{name}"))
    assert [1e6 * found.value for found in find("cyclictest").parse(text)] == pytest.approx(microseconds)
    assert (labels(text * 2, "threads"), labels(text, "priority")) == ([2, 2], [priority])


def test_cyclictests_footer_takes_its_unit_from_the_screen_or_from_the_user():
    footer = "# Min Latencies: 03000\n# Avg Latencies: 04000\n# Max Latencies: 150000\n"
    screen = "policy: fifo: loadavg: 0\nT: 0 (    9) P:80 I:1000 C:    900 Min:   3000 "
    screen += "Act:    4000 Avg:    4000 Max:   90000\n"
    assert numbers("cyclictest", screen + footer, "latency_max") == [150e-6]
    assert numbers("cyclictest", f"# Unit: us\n{footer}", "latency_max") == [0.15]
    assert numbers("cyclictest", footer.replace("03000", "00300"), "latency_min") == [300e-6]
    with pytest.raises(ParseError, match="does not show its unit"):
        find("cyclictest").parse(footer)


@pytest.mark.parametrize(
    "name", ["fio-copies", "fio-json", "stress_ng-mix", "stress_ng-yaml", "ping-busybox", "cyclictest-screen"]
)
def test_a_loggers_prefix_and_foreign_lines_change_nothing(name):
    tool, text = find(name.split("-")[0]), plain_text(recorded(name))
    lines = ["Starting 3 threads", "error: cannot allocate", *text.splitlines(), "failed: 2"]
    assert tool.parse("".join(f"web-1  | 10:00:01 {line}\n" for line in lines)) == tool.parse(text)


@pytest.mark.parametrize(
    ("tool", "text", "cause"),
    [
        ("fio", fio_json({"error": 28}), "small had error 28"),
        ("fio", fio_json({}) + fio_json({})[:900], "cut off"),
        ("fio", FIO_2 + FIO_2.partition("Run status")[0], "cut off"),
        ("stress_ng", stress("dispatching hogs: 1 vm", HEADING, row("vm", 0)), "vm failed or did no work"),
        ("stress_ng", stress("dispatching hogs: 1 cpu, 1 vm", HEADING, row("cpu", 5)), "cut off"),
        ("ping", ping("a") + ping("a", received=0), "all 4 packets were lost"),
        ("ping", ping("a") + "ping: connect: Network is unreachable\n", "unreachable"),
        ("ping", ping("a") + ping("a")[:60], "cut off"),
        ("ping", ping("a").partition("rtt")[0], "cut off"),
        ("ping", recorded("ping-fail-lost"), "all 3 packets were lost"),
        ("cyclictest", recorded("cyclictest-histogram") + "# Histogram\n000000 000000\n", "cut off"),
    ],
)
def test_a_bad_run_is_refused_with_its_cause(tool, text, cause):
    with pytest.raises(ParseError, match=cause):
        find(tool).parse(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (recorded("fio-fail-terse"), "terse"),
        (FIO_2.replace("bw=10240KB/s", "bw=10,240KB/s"), "fio 1"),
        ("read: IOPS=250, BW=1000KiB/s (1024kB/s)(10.0MiB/10240msec)\n" * 2, "no headings"),
        (stress("dispatching hogs: 1 cpu", "successful run completed in 1.00s"), "without --metrics-brief"),
        ("Packets: Sent = 4, Received = 4, Lost = 0 (0% loss),\n", "Windows"),
        ("# Max Latencies: 00050\n", "all three of its lines"),
    ],
)
def test_a_whole_form_that_is_not_read_is_not_called_cut_off(text, cause):
    with pytest.raises(NotRead, match=cause) as raised:
        read_runs(text, "log", None)
    assert "cut off" not in str(raised.value)


@pytest.mark.parametrize(
    ("tool", "name", "level"),
    [
        ("fio", "pattern", "trim"),
        ("fio", "seconds", 0),
        ("stress_ng", "stressors", "sequential"),
        ("stress_ng", "parallel", 0),
        ("ping", "message_bytes", 8),
        ("cyclictest", "priority", 0),
        ("cyclictest", "priority", 100),
    ],
)
def test_a_bad_setting_is_refused_before_anything_runs(tmp_path, tool, name, level):
    done = run(tmp_path, tool, **{name: level})
    assert (done.returncode, list(tmp_path.iterdir())) == (2, [])
    assert re.search(f"Set .*{name}.* not '{level}'", done.stderr)


def test_they_run_on_the_board_and_in_containers(lab, tmp_path):
    study, systems = study_on(lab, "lab-debian", tmp_path), ["docker", "lxc", "native"]
    for tool, metric, options in [
        ("fio", "iops", {"settings": {"file_mib": 2, "pattern": "randwrite"}}),
        ("stress_ng", "bogo_ops", {"settings": {"seconds": 1}}),
        ("ping", "round_trip", {"settings": {"packets": 2}}),
    ]:
        rows = measure(study, tool, systems, name=tool, **options)
        assert sorted(rows[(rows.metric == metric) & (rows.value > 0)].platform) == systems, rows.gap
        assert rows.tool_version.nunique() == 1
    # Behind Docker's forwarded ports, the board would answer.
    assert (
        "Set board_is='client'" in measure(study, "ping", ["docker"], name="served", board_is="server").gap[0]
    )
    assert "sys_nice" in measure(study, "cyclictest", ["docker"], name="late").gap[0]
    assert leftovers(lab["lab-debian"]) == []


@pytest.mark.slow
def test_cyclictest_runs_where_it_has_real_time_priority(arm_board, tmp_path):
    """Only a board with its own kernel: the cgroups of the others may have no real-time share."""
    systems = ["native", "lxc", System("docker", capabilities=["sys_nice"])]
    study = study_on(arm_board.lab, arm_board.name, tmp_path)
    rows = measure(study, "cyclictest", systems, settings={"seconds": 1})
    assert sorted(rows.query("metric == 'latency_mean' and value > 0").platform) == [
        "docker",
        "lxc",
        "native",
    ]
