"""wrk, ab, hyperfine, openssl and tinymembench: saved in the forms that people keep, and live."""

import json
import re
import shutil
import subprocess

import pytest

from sbcvirt import load
from sbcvirt.benchmarks import find, parse
from sbcvirt.benchmarks.checks import NotRead
from sbcvirt.importing.logs import read_runs
from sbcvirt.support.errors import ParseError
from sbcvirt.support.shell import assign
from tests.benchmarks.test_parsers import recorded
from tests.commands.calling import sbcvirt
from tests.helpers import measure, study_on

TINY = recorded("written/tinymembench-short")
TABLE = """\
OpenSSL 3.0.11, built on 19 Sep 2023 (Library: OpenSSL 3.0.11 19 Sep 2023)
type             16 bytes     64 bytes
aes-128-cbc       1000.00k     2000.00k
aes-128-cbc       1100.00k     2100.00k
aes-256-cbc        500.00k      600.00k
aes-256-cbc        510.00k      610.00k
"""
WRK2 = """\
Running 30s test @ https://pi.example:8443
  2 threads and 100 connections
  Thread calibration: mean lat.: 1.400ms, rate sampling interval: 10ms
  Thread Stats   Avg      Stdev     Max   +/- Stdev
    Latency     1.50s   900.00ms   1.10m    60.00%
    Req/Sec     1.05k   100.00     2.00k    70.00%
  Latency Distribution (HdrHistogram - Recorded Latency)
 50.000%    1.20s
 99.000%    3.00s
 99.900%    4.00s
  Latency Distribution (HdrHistogram - Uncorrected Latency (measured without taking delayed starts))
 50.000%    2.00ms
 75.000%    3.00ms
  60000 requests in 30.00s, 20.00MB read
Requests/sec:   2000.00
Transfer/sec:    682.67KB
"""


def values(tool, text):
    return {row.metric: pytest.approx(row.value) for row in find(tool).parse(text)}


def variants(tool, text):
    return [(row.metric, row.variant, pytest.approx(row.value)) for row in find(tool).parse(text)]


def labels(text):
    return [run.labels for run in read_runs(text, "log", None)]


def grep(pattern, text):
    return "".join(line for line in text.splitlines(keepends=True) if re.search(pattern, line))


def exported(*results):
    whole = [{"command": "true", "mean": 1, "times": [1, 2], "exit_codes": [0, 0]} | own for own in results]
    return json.dumps({"results": whole}, indent=2)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("wrk-sockets", {"threads": 1, "connections": 4, "path": "/drop"}),
        ("ab-ours", {"concurrency": 16, "keep_alive": True, "path": "/", "tool_version": "2.3"}),
        ("ab-errors", {"concurrency": 4, "keep_alive": False, "path": "/some", "tool_version": "2.3"}),
        ("openssl-ours", {"tool_version": "3.0.19"}),
        ("openssl-1.0", {"tool_version": "1.0.2u"}),
        ("written/tinymembench-short", {"tool_version": "0.4.9"}),
    ],
)
def test_a_log_gives_its_factors_also_behind_a_prefix_and_among_other_lines(name, expected):
    tool, text = name.split("/")[-1].split("-")[0], recorded(name)
    foreign = "error: no disk\nsudo: unable to resolve host pi\nsda  1.00  2.00\n"
    noisy = foreign + "".join(f"web-1  | {line}\n" for line in text.splitlines()) + foreign
    assert labels(text) == labels(noisy) == [{"benchmark": tool, **expected}]
    assert find(tool).parse(noisy) == find(tool).parse(text)


@pytest.mark.parametrize(
    "text",
    [
        "Summary:\n  Requests/sec:\t1234.5678\n  Requests/sec: 1234.5678\n",
        "INFO Requests per second: 500\n",
        "unable to connect to 127.0.0.1:5555: Connection refused\n",
        "We ran wrk, ApacheBench, hyperfine, openssl speed and tinymembench with the type 16 bytes long.\n",
        '{"results": [{"command": "ls", "status": "ok"}]}',
        "memcpy: 1375.9 MB/s\n",
    ],
)
def test_other_tools_and_prose_are_not_taken_for_these(text):
    assert labels(text) == []


def test_wrk2_is_kept_apart_and_gives_its_corrected_latencies():
    factors = {"threads": 2, "connections": 100, "path": "/", "protocol": "https", "pacing": "fixed"}
    assert labels(WRK2) == [{"benchmark": "wrk", **factors}]
    assert values("wrk", WRK2) == {
        **{"requests": 2000, "successful_requests": 2000, "failed_requests": 0},
        **{"latency_mean": 1.5, "latency_max": 66, "latency_p50": 1.2, "latency_p99": 3},
    }


def test_wrk_counts_socket_errors_and_gives_no_latency_that_it_did_not_record():
    text = recorded("wrk-sockets").replace("63.90us  140.08us   3.76ms", " 0.00us    0.00us   0.00us")
    rate = 36177.39
    assert values("wrk", text) == {"requests": rate, "successful_requests": rate, "failed_requests": 16849}


@pytest.mark.parametrize(
    ("tool", "rates", "failed"), [("wrk", [44110.43, 59626.35], 75876), ("ab", [50446.45, 20995.17], 180)]
)
def test_grepped_failures_stay_with_their_run_and_none_are_denied(tool, rates, failed):
    text = grep("Requests/sec|Requests per|Non-2xx", recorded(f"{tool}-ours") + recorded(f"{tool}-errors"))
    assert [{v.metric: v.value for v in run.values} for run in read_runs(text, "log", None)] == [
        {"requests": rates[0]},
        {"requests": rates[1], "failed_requests": failed},
    ]


def test_grepped_ab_runs_keep_their_concurrency():
    text = grep("Concurrency|Requests per", recorded("ab-ours") + recorded("ab-errors"))
    assert labels(text) == [{"benchmark": "ab", "concurrency": count} for count in (16, 4)]


@pytest.mark.parametrize(
    ("causes", "failed", "successful"),
    [
        ("Connect: 0, Receive: 0, Length: 191, Exceptions: 0", 0, 1),
        ("Connect: 3, Length: 188, Exceptions: 0", 3, 1),
        ("Connect: 0, Receive: 100, Length: 0, Exceptions: 100", 100, 0.5),
    ],
)
def test_ab_counts_a_broken_request_once_and_another_length_not_at_all(causes, failed, successful):
    found = values("ab", re.sub(r"Connect: 0, .*0", causes, recorded("ab-dynamic")))
    assert (found["failed_requests"], found["successful_requests"]) == (failed, 20447.81 * successful)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("ab-fail-errors", "all 100 answers were errors"),
        ("ab-fail-unanswered", "no answer"),
        ("ab-fail-aborted", "Connection reset by peer"),
        ("ab-fail-interrupted", "interrupted"),
        ("hyperfine-fail-status", "failed in all"),
        ("openssl-fail-unknown", "nonesuch is an unknown cipher"),
        ("wrk-fail-refused", "Connection refused"),
    ],
)
def test_a_failed_run_is_refused_even_after_a_good_one(name, cause):
    tool, failed = name.split("-")[0], recorded(name)
    for text in (failed, recorded(f"{tool}-ours") + failed):
        with pytest.raises(ParseError, match=cause):
            parse(tool, text)
        with pytest.raises(ParseError, match=cause):
            labels(text)


@pytest.mark.parametrize(
    ("name", "cut_after"),
    [
        ("wrk-ours", "Requests/sec:  44110.4"),
        ("ab-dynamic", "Complete requests:"),
        ("ab-dynamic", "[#/sec] (mean)\n"),
        ("ab-dynamic", "  80%"),
        ("hyperfine-json", '"times": [\n        0.01'),
        ("hyperfine-json", '"command": "sleep 0.0'),
        ("openssl-1.0", "on 64 size blocks: "),
        ("openssl-1.0", "286707.00k   2808"),
        ("openssl-keys", "280944.4\n"),
        ("openssl-keys", "44665"),
        ("written/tinymembench-short", "1200.0 MB/s\n"),
        ("written/tinymembench-short", "190.5 ns \n"),
        ("written/tinymembench-short", "130.0 ns"),
    ],
)
def test_a_cut_run_is_refused_even_after_a_good_one(name, cut_after):
    text = recorded(name)
    cut = text[: text.index(cut_after) + len(cut_after)]
    for saved in (cut, text + cut):
        with pytest.raises(ParseError, match="cut off"):
            labels(saved)


@pytest.mark.parametrize(
    ("tool", "text", "advice"),
    [
        ("ab", "<tr><th>Requests per second:</th><td>1.36</td></tr>\n", "without -w"),
        ("hyperfine", recorded("hyperfine-screen"), "--export-json"),
        ("hyperfine", recorded("hyperfine-ours").replace("/bin/true", "docker run x /bin/true"), "-json"),
        ("hyperfine", recorded("hyperfine-ours").replace("\n \n", "\nls,0.5,0.1,0.5,0,0,0.4,0.6\n"), "-json"),
        ("hyperfine", '{"results": [{"command": "ls", "mean": 1}]}', "does not have hyperfine's `times`"),
        ("openssl", "+F5:22:253:45131.632653:0.000022\n", "without -mr"),
        ("openssl", "sha256    5000.00k\n", "Keep the line `type`"),
        ("tinymembench", "  1024 :    0.0 ns          /     0.0 ns \n", "Keep the line `block size`"),
    ],
)
def test_a_whole_form_that_is_not_read_says_so(tool, text, advice):
    with pytest.raises(NotRead, match=advice):
        parse(tool, text)


def test_hyperfines_results_with_one_name_are_kept_apart():
    named = [{"command": "a", "parameters": {"n": n}} for n in "12"]
    table = parse("hyperfine", exported(*named, {"command": "b"}, {"command": "b"}, {"command": "c; d=1"}))
    commands = ["a (n = 1)", "a (n = 2)", "b (1)", "b (2)", "c%3B d=1"]
    assert table.values.tolist() == [["time", f"command={c}", t, "s"] for c in commands for t in (1, 2)]


@pytest.mark.parametrize("command", ["gzip x", "docker run image gzip x", "sysbench cpu run", "time 7z b"])
def test_hyperfines_only_command_is_no_factor(command):
    runs = read_runs(exported({"command": command}), "log", None)
    assert [(run.labels, [value.variant for value in run.values]) for run in runs] == [
        ({"benchmark": "hyperfine"}, [""])
    ] * 2


def test_hyperfines_commands_come_through_whole_and_are_not_exported(tmp_path):
    commands = ["cd x; A=1 make 'all'\nmake \"%3B\"", "007"]
    (tmp_path / "a.json").write_text(exported(*({"command": c} for c in commands)), encoding="utf-8")
    sbcvirt("import", tmp_path / "a.json", "--board", "pi", "--platform", "native", "--out", tmp_path / "c")
    assert load(tmp_path / "c")[["command", "repetition", "value"]].values.tolist() == [
        [command, n, n] for command in sorted(commands) for n in (1, 2)
    ]
    sbcvirt("export", tmp_path / "c", "--out", tmp_path / "shared")
    assert set(load(tmp_path / "shared").command) == {"text-1", "text-2"}


def test_files_of_one_platform_with_other_commands_are_not_pooled_silently(tmp_path):
    for number, command in enumerate(["gzip x", "xz x"]):
        text = exported({"command": command, "times": [number + 1]})
        (tmp_path / f"{number}.json").write_text(text, encoding="utf-8")
    done = sbcvirt("import", tmp_path, "--board", "pi", "--platform", "native", "--out", tmp_path / "c")
    assert "gzip x | xz x" in done.said


def test_hyperfines_failed_runs_say_so_and_give_no_time(capsys):
    runs = read_runs(recorded("hyperfine-some-failed"), "log", None)
    found = [(value.metric, round(value.value, 6)) for run in runs for value in run.values]
    assert found == [("failed", 1), ("time", 0.008273), ("failed", 1), ("time", 0.00755)]
    assert "and 1 more had failures" in capsys.readouterr().err
    ended_by_a_signal = parse("hyperfine", exported({"exit_codes": [0, None]}))
    assert ended_by_a_signal.metric.tolist() == ["time", "failed"]


def test_hyperfine_2_lists_measurements():
    runs = [{"time_wall_clock": {"value": n / 4, "unit": "second"}, "exit_code": n // 3} for n in (1, 2, 3)]
    results = [{"command": "gzip x", "name": "gzip", "measurements": runs}]
    text = json.dumps({"schema_version": 2, "results": results}, indent=2)
    assert parse("hyperfine", text).values.tolist() == [
        ["time", "command=gzip", 0.25, "s"],
        ["time", "command=gzip", 0.5, "s"],
        ["failed", "command=gzip", 1, "count"],
    ]
    assert len(read_runs(text, "log", None)) == 3


def test_iperf3s_old_udp_row_is_known_without_its_banner():
    text = (
        "[ ID] Interval           Transfer     Bandwidth       Jitter    Lost/Total Datagrams\n"
        "[  4]   0.00-10.00 sec  119 MBytes   100 Mbits/sec  0.007 ms  20/1000 (2%)\n"
        "[  4] Sent 1000 datagrams\n\niperf Done.\n"
    )
    (run,) = read_runs(text, "log", None)
    assert [value.value for value in run.values] == pytest.approx([98, 2])


def test_notes_that_name_the_tools_words_are_no_logs():
    notes = 'Take "sum_received" in Mbits/sec at the receiver, "fio version" and Performance counter stats.'
    assert read_runs(notes, "notes.txt", None) == []


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("openssl-ours", ["aes-256-gcm;block_bytes=16384;clock=elapsed"]),
        ("openssl-1.0", [f"aes-128 cbc;block_bytes={size}" for size in (16, 64, 256, 1024, 8192)]),
        ("openssl-1.1-multi", ["aes-128-cbc;block_bytes=1024;processes=2;clock=elapsed"]),
        ("openssl-keys", ["rsa1024", "ecdsa nistp256", "ecdh x25519"]),
        ("openssl-3.5-rsa", ["rsa512", "rsa512;kind=kem", "rsa512;kind=signature"]),
        ("openssl-terse", ["sha256;block_bytes=1024", "rsa512"]),
    ],
)
def test_openssl_names_its_work_alike_in_every_version(name, expected):
    assert list(parse("openssl", recorded(name)).variant.unique()) == [f"algorithm={v}" for v in expected]


def test_each_start_of_openssl_has_its_own_settings():
    names = ["openssl-1.1-multi", "openssl-lacking", "openssl-ours", "openssl-1.0"]
    apart = [row for name in names for row in find("openssl").parse(recorded(name))]
    assert find("openssl").parse("".join(map(recorded, names))) == apart


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("+F2:2:2048:0.002000:0.000100\n", {"sign": 500, "verify": 10000}),  # seconds, before version 1.1
        (" 256 bit ecdh (nistp256)   0.0010s   1000.5\n", {"derive": 1000.5}),
        ("2048 bits ffdh   0.0010s   1000.5\n", {"derive": 1000.5}),
        (
            "type  16 bytes  64 bytes\nmd2    9000.00     0.00 \nmd5    9000.00   0.00k\n",
            {"throughput": 0.009},
        ),
        ("sha1  1.00k  2.00k  3.00k  4.00k  5.00k  6000.00k\n", {"throughput": 6}),
    ],
)
def test_openssls_rarer_rows(text, expected):
    assert values("openssl", text) == expected


def test_openssl_that_divided_by_no_cpu_time_is_refused():
    with pytest.raises(ParseError, match="with -elapsed"):
        parse("openssl", "type  16 bytes  64 bytes\naes-128-cbc   100.00k     infk\n")


def test_sbc_benchs_repeated_rows_are_runs_or_clusters():
    runs = read_runs(TABLE, "log", None)
    assert [[v.value for v in run.values] for run in runs] == [[1, 2, 0.5, 0.6], [1.1, 2.1, 0.51, 0.61]]
    assert {run.labels["tool_version"] for run in runs} == {"3.0.11"}
    found = variants("openssl", "Executing benchmark on each cluster individually\n\n" + TABLE)
    assert found[::4] == [
        ("throughput", f"algorithm=aes-128-cbc;block_bytes=16;cluster={cluster}", rate)
        for cluster, rate in enumerate([1, 1.1])
    ]


def test_tinymembench_keeps_tests_and_kinds_of_page_apart():
    found = parse("tinymembench", TINY)
    assert found.variant[4] == "test=NEON LDP/STP copy (from framebuffer)"
    assert list(found.variant[7::4]) == [f"block_bytes=67108864;madvise={a}hugepage" for a in ("no", "")]
    fork = " libc memchr scan      :   1971.1 MB/s (3, 0.5%)\n Disk speed : 5.0 MB/s\n"
    assert variants("tinymembench", fork) == [("bandwidth", "test=libc memchr scan", 1971.1)]
    old = "block size : read access time (single random read / dual random read)\n 2 :  1.0 ns  /  2.0 ns\n"
    assert variants("tinymembench", old)[1] == ("latency_dual", "block_bytes=2", 2e-9)


def test_sbc_benchs_kinds_of_core_are_kept_apart():
    new = "".join(f"Executing benchmark on cpu{n} (Cortex-A53):\n\n{TINY}\n" for n in (0, 4))
    assert [own["cpu"] for own in labels(new)] == ["cpu0", "cpu4"]
    old = "".join(f"Executing tinymembench on a {kind} core:\n\n{TINY}\n" for kind in ("little", "big"))
    ciphers, *memory = sorted(read_runs(old + TABLE, "log", None), key=lambda run: run.labels["benchmark"])
    assert [run.labels["cpu"] for run in memory] == ["little", "big"]
    assert ciphers.values[-1].variant.endswith("cluster=1")


def shell(tool, folder, **settings):
    script = assign({**find(tool).settings, **settings}) + find(tool).command
    return subprocess.run(["sh", "-uc", script], cwd=folder, capture_output=True, text=True, check=False)


@pytest.mark.skipif(not shutil.which("sh"), reason="the commands need a POSIX shell")
@pytest.mark.parametrize(
    ("tool", "setting"),
    [("ab", "requests"), ("ab", "keep_alive"), ("openssl", "seconds"), ("openssl", "bytes")],
)
def test_a_wrong_setting_is_named_before_the_tool_starts(tmp_path, tool, setting):
    done = shell(tool, tmp_path, **{setting: "1.5"})
    assert done.returncode == 2 and setting in done.stderr


def test_they_run_on_the_board_and_in_docker(lab, tmp_path):
    study, systems = study_on(lab, "lab-debian", tmp_path), ["native", "docker"]
    for name, tool, settings in [
        ("wrk", "wrk", {"seconds": 1}),
        ("ab", "ab", {"requests": 500}),
        ("kept_alive", "ab", {"requests": 500, "keep_alive": True}),
    ]:
        rows = measure(study, tool, systems, name=name, settings=settings)
        found = rows.pivot(index="platform", columns="metric", values="value")
        assert len(found) == 2 and (found.requests > 50).all() and (found.failed_requests == 0).all()
        assert ((found.latency_p50 > 0) & (found.latency_p50 <= found.latency_max)).all()
    rows = measure(study, "openssl", systems, settings={"algorithms": "aes-128-gcm ecdhp256", "seconds": 1})
    assert sorted(zip(rows.platform, rows.metric, rows.algorithm, strict=True)) == [
        (platform, *result)
        for platform in sorted(systems)
        for result in [("derive", "ecdh nistp256"), ("throughput", "aes-128-gcm")]
    ]
    assert (rows.value > 1).all() and (rows.clock == "elapsed").all()
    assert rows.tool_version.str.startswith("OpenSSL 3").all()
