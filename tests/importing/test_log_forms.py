"""How a log is cut into runs, and the forms of sysbench, 7-Zip, dd and STREAM that people keep.

The texts here are written after the tools' sources, and their numbers are made up.
"""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from sbcvirt.benchmarks import parse
from sbcvirt.benchmarks.checks import NoResult, NotRead
from sbcvirt.importing.logs import read_runs
from sbcvirt.support.errors import ParseError
from sbcvirt.support.text import plain_text, read_text
from tests.helpers import CHECKOUT, measure, study_on

OUTPUTS = CHECKOUT / "tests" / "benchmarks" / "outputs"
CASES = Path(__file__).parent / "cases"
MIB = 2**20 / 1e6
CPU, MEMORY, THREADS, FILEIO = (
    read_text(OUTPUTS / f"sysbench{name}.txt")
    for name in ("-timed", "-fail-memory-test", "_threads-ours", "_fileio-rndrw")
)
OLD_MEMORY = read_text(CASES / "older-forms" / "sysbench-0.4-memory.txt")
OLD_CPU = read_text(CASES / "tool-version-ignored/sysbench/pi4/native/cpu.txt")
BANNER = "\n7-Zip (a) [64] 16.02 : Copyright (c) 1999-2016 Igor Pavlov : 2016-05-21\n\n"
DD = "4+0 records in\n4+0 records out\n4000000 bytes (4.0 MB, 3.8 MiB) copied, 0.5 s, 8.0 MB/s\n"
WRITE, READ = "dd bs=1MB of=f count=4 if=/dev/zero", "dd of=/dev/null if=f"
REAL = "\nreal\t0m1.000s\nuser\t0m0.001s\nsys\t0m0.000s\n"


def sevenzip(usage=390, rating=4000, threads=4):
    half = f"{usage:8}   1000 {rating:6}"
    return (
        f"{BANNER}RAM size:    3794 MB,  # CPU hardware threads:   4\n"
        f"RAM usage:    882 MB,  # Benchmark threads:      {threads}\n\n"
        "      Compressing  |  Decompressing\n"
        f"22:  3900 {half}  |  9000 {half}\n-----------  | ------\nAvr: {half}  | {half}\nTot: {half}\n"
    )


def stream(above="", header="Best Rate MB/s", rate="4000.0"):
    rows = "".join(f"{name}:    {rate}   0.03   0.03   0.03\n" for name in ("Copy", "Scale", "Add", "Triad"))
    return f"{above}Function    {header}  Avg time     Min time     Max time\n{rows}"


def levels(text, name, benchmark=None):
    return [run.labels.get(name) for run in read_runs(text, "log", benchmark)]


def values(tool, text):
    return [(row.metric, pytest.approx(row.value, rel=1e-4)) for row in parse(tool, text).itertuples()]


def at_once(*outputs, before="Threads started!"):
    """As when copies write into one file: each begins before any ends."""
    halves = [output.partition(before) for output in outputs]
    return "".join(half[0] for half in halves) + "".join(before + half[2] for half in halves)


@pytest.mark.parametrize(
    ("text", "versions"),
    [
        (OLD_CPU + CPU + OLD_MEMORY, ["0.4.12"] * 3 + ["1.0.20", "0.4.12"]),
        (CPU.replace("1.0.20", "1.1.0-df89d34"), ["1.1.0"]),
        (sevenzip() + sevenzip().replace("(a) [64] 16.02", "(z) 23.01 (arm64)"), ["16.02", "23.01"]),
        (
            stream("STREAM version $Revision: 5.10 $\n") + stream(" STREAM Version $Revision: 5.6 $\n"),
            ["5.10", "5.6"],
        ),
    ],
    ids=range(4),
)
def test_each_run_has_its_own_version(text, versions):
    assert levels(text, "tool_version") == versions


@pytest.mark.parametrize(
    ("text", "benchmarks"),
    [
        (at_once(CPU, CPU, CPU) + CPU, ["sysbench"] * 4),
        (at_once(CPU, CPU, before="Running the"), ["sysbench"] * 2),
        (at_once(MEMORY, MEMORY), ["sysbench_memory"] * 2),
        (at_once(FILEIO, FILEIO), ["sysbench_fileio"] * 2),
        (at_once(CPU, MEMORY), ["sysbench", "sysbench_memory"]),
        (at_once(sevenzip(), sevenzip(), before="22:"), ["sevenzip"] * 2),
        (at_once(*[stream("STREAM version $Revision: 5.10 $\n")] * 2, before="Function"), ["stream"] * 2),
        (at_once(DD, DD, before="4000000"), ["dd"] * 2),
        (at_once(THREADS, THREADS) + CPU, ["sysbench"]),
    ],
    ids=range(9),
)
def test_parallel_copies_each_count(text, benchmarks):
    assert levels(text, "benchmark") == benchmarks


def test_parallel_copies_with_other_settings_are_not_guessed():
    with pytest.raises(ParseError, match="differ in threads"):
        read_runs(at_once(CPU, CPU.replace("threads: 1", "threads: 4")), "log", None)
    with pytest.raises(ParseError, match="differ in operation"):
        read_runs(at_once(MEMORY, MEMORY.replace("operation: write", "operation: read")), "log", None)


@pytest.mark.parametrize(
    "cut", [CPU[:50], CPU[:200], FILEIO[:400], MEMORY[:300], sevenzip()[:230]], ids=range(5)
)
@pytest.mark.parametrize("after", ["", CPU, MEMORY, THREADS, FILEIO, sevenzip()], ids=range(6))
def test_a_cut_run_does_not_pass_for_a_parallel_copy(cut, after):
    with pytest.raises(ParseError, match=r"from line .* cut off"):
        read_runs(f"{cut}\n{after}", "log", None)


@pytest.mark.parametrize(
    ("other", "said"),
    [
        (THREADS, "and 1 more. This is sysbench's threads or mutex test"),
        (
            MEMORY.replace("operation: write", "operation: none").replace("MiB transferred", ""),
            "neither read",
        ),
        (f"{BANNER}Scanning the drive:\nERROR: no such file\n", "no LZMA benchmark"),
        (f"{BANNER}Extracting archive: a.7z\nEverything is Ok\n", "no LZMA benchmark"),
        ("sysbench 1.0.20\n", ""),
        (CPU[: CPU.index("Running")] + "Removing test files...\n", ""),
    ],
    ids=range(6),
)
def test_output_that_is_not_read_costs_no_other_run(capsys, other, said):
    assert levels(f"{other}{CPU}{other}", "benchmark") == ["sysbench"]
    told = capsys.readouterr().err
    assert said in told and told.count("Left out: log") == bool(said) and "cut off" not in told


@pytest.mark.parametrize(
    ("tool", "text", "cause"),
    [
        ("sysbench", THREADS, "threads or mutex"),
        ("sysbench", "total time: 10.0003s\ntotal time: 10.0005s\n", "only the time limit"),
        ("sysbench", "events per second: 5.00\ntotal time: 2.5000s\ntotal time: 3.5000s\n", "different"),
        ("sysbench", "Hello\n", "in a format that sbcvirt cannot read"),
        ("sysbench_threads", CPU, "other sysbench tests"),
        ("sysbench_fileio", CPU, "no run of sysbench's fileio test"),
        ("sevenzip", "Tot:   368   1598   6000\n", "in a format that sbcvirt cannot read"),
        ("stream", "Triad:   3.8750   0.0500   0.0495   0.0510\n", "no unit"),
        ("stream", stream(header="Rate (words/s)"), "no unit"),
        ("stream", stream(rate="Infinity"), "larger arrays"),
        ("dd", "4+0 records in\n4+0 records out\n", "under `time`"),
    ],
    ids=range(11),
)
def test_a_complete_text_is_never_called_cut_off(tool, text, cause):
    with pytest.raises(ParseError, match=cause) as refusal:
        parse(tool, text)
    assert "cut off" not in str(refusal.value)


def test_a_log_with_nothing_that_is_read_is_refused():
    with pytest.raises(NotRead, match="log, from line 1: This is sysbench's threads"):
        read_runs(THREADS, "log", None)


@pytest.mark.parametrize(
    ("tool", "text", "expected"),
    [
        ("sysbench", "events per second: 5.00\ntotal number of events: 50\n" * 2, [("events", 5)] * 2),
        (
            "sysbench",
            "a.txt: total time: 92.0174s\nb.txt: total time: 91.9s\n",
            [("time", 92.0174), ("time", 91.9)],
        ),
        ("sysbench", FILEIO + CPU + MEMORY + THREADS, [("events", 4008.95)]),
        ("sysbench", "modprobe: FATAL: no module\nUnknown board\n" + CPU, [("events", 4008.95)]),
        ("sysbench_memory", OLD_MEMORY + CPU, [("write", 400 * MIB)]),
        (
            "sysbench_memory",
            "operation: read\n" + "9.00 MiB transferred (3.00 MiB/sec)\n" * 2,
            [("read", 3 * MIB)] * 2,
        ),
        (
            "sysbench_fileio",
            "Operations performed:  600 Read, 400 Write, 1280 Other = 2280 Total\n"
            "Read 9.375Mb  Written 6.25Mb  Total transferred 15.625Mb  (800Kb/sec)\n",
            [("read", 0.49152), ("write", 0.32768), ("reads", 30), ("writes", 20)],
        ),
        (
            "sysbench_fileio",
            "Operations performed:  0 reads, 65536 writes, 0 Other = 65536 Total\n"
            "Read 0b  Written 1Gb  Total transferred 1Gb  (16Mb/sec)\n",
            [("write", 16 * MIB), ("writes", 1024)],
        ),
        (
            "sysbench_fileio",
            " read:  IOPS=64.00 1.00 MiB/s (1.05 MB/s)\n write: IOPS=0.00 0.00 MiB/s (0.00 MB/s)\n",
            [("read", MIB), ("reads", 64)],
        ),
        ("sysbench_fileio", "read, MiB/s:  2.00\nread, MiB/s:  0.00\n", [("read", 2 * MIB)]),
        (
            "sevenzip",
            f"Will allocate 1 GB\n{sevenzip()}usb: error: -71\nKilled\n",
            [("compression", 4000), ("decompression", 4000)],
        ),
        ("stream", "web-1  | Triad:  900.5  0.1  0.1  0.1\n" * 2, [("triad", 900.5)] * 2),
        (
            "stream",
            "Function Rate (GiB/s)\nCopy: 1.0 0.1\nFunction Rate (MB/s)\nCopy: 50.0 0.1\n",
            [("copy", 1073.74), ("copy", 50)],
        ),
        ("stream", "Function Rate (MB/s) RMS time\nScaling   :  80.5  0.1\n", [("scale", 80.5)]),
        ("dd", "4000000 バイト (4.0 MB) コピーされました、 0.5 秒、 8.0 MB/秒\n", [("throughput", 8)]),
        (
            "dd",
            "4000000字节\uff084.0 MB\uff0c3.8 MiB\uff09已复制\uff0c0.5 s\uff0c8.0 MB/s\n",
            [("throughput", 8)],
        ),
        ("dd", "4 000 000 bajtů (4,0 MB) zkopírováno, 0,5 s, 8,0 MB/s\n", [("throughput", 8)]),
        ("dd", "".join(f"web-1  | {line}\n" for line in DD.splitlines()), [("throughput", 8)]),
        (
            "dd",
            f"{DD}2000 bytes (2 kB) copied, 0.1 s, 2 kB/s\n3000 bytes (3 kB) copied, 0.2 s, 2 kB/s\n{DD}",
            [("throughput", 8)] * 2,
        ),
    ],
    ids=range(19),
)
def test_older_grepped_and_mixed_forms(tool, text, expected):
    assert values(tool, text) == expected
    assert [
        value.value for run in read_runs(text, "log", None) for value in run.values if value[0] == tool
    ] == pytest.approx([value for _, value in expected], rel=1e-4)


def test_the_real_dd_is_read_in_each_of_its_languages():
    languages = [path.parts[-3] for path in Path("/usr/share/locale").glob("*/LC_MESSAGES/coreutils.mo")]
    if not (languages and shutil.which("dd")):
        pytest.skip("GNU dd's translations are not installed")
    for language in languages:
        for block in (100, 2**20):
            command = ["dd", "if=/dev/zero", "of=/dev/null", f"bs={block}", "count=3"]
            environment = os.environ | {"LANGUAGE": language, "LC_ALL": "C.UTF-8"}
            done = subprocess.run(command, env=environment, capture_output=True, encoding="utf-8", check=True)
            assert levels(plain_text(done.stderr), "block_bytes") == [block], done.stderr


@pytest.mark.parametrize(
    ("text", "directions"),
    [
        (f"== write ==\n{DD}{DD}== Read test ==\nRun 1\n{DD}Run 2\n{DD}", "write write read read"),
        (f"Writing\n{DD}Copying\n{DD}", "write None"),
        (f"Read and write\n{DD}", "None"),
        (f"{DD}That was the write\n{DD}That was the read\n", "None None"),
        (f"Write test\n{DD}Write done\nReading\n{DD}", "write read"),
        (f"$ {WRITE}\n{DD}$ sudo {READ}\n{DD}$ ./script\n{DD}", "write read None"),
        (f"+ {WRITE}\n{DD}+ {READ}\n{DD}", "write read"),
        (f"$ {WRITE} && {READ}\n{DD}{DD}", "write read"),
        (f"$ {WRITE} & {READ}\n{DD}{DD}", "None None"),
        (f"$ {WRITE} status=none; {READ}\n{DD}", "read"),
        (f"$ for i in 1 2; do {WRITE}; {READ}; done\n{DD * 4}", "None None None None"),
        (f"$ for i in 1 2; do date; {READ}; done\nMonday\n{DD}Monday\n{DD}", "read read"),
        (f"$ dd if=/dev/zero of=/dev/null\n{DD}", "memory"),
        (read_text(OUTPUTS / "dd_readback-ours.txt"), "write read"),
    ],
    ids=range(14),
)
def test_dds_direction_comes_from_commands_and_headings(text, directions):
    assert " ".join(map(str, levels(text, "direction"))) == directions


@pytest.mark.parametrize(
    ("text", "directions"),
    [
        (f"+ {WRITE}\n{DD}{CPU}+ {READ}\n{DD}{DD}", ["write", "read", "read"]),
        (f"$ sysbench; {READ}\n{CPU}{DD}", ["read"]),
    ],
    ids=["echoed", "typed"],
)
def test_dds_command_is_found_among_other_tools(text, directions):
    assert levels(text, "direction", "dd") == directions


def test_dds_sizes_and_flags_are_factors():
    line = DD.splitlines(keepends=True)[-1]
    text = f"$ {WRITE} conv=notrunc,fsync oflag=direct\n{line}$ cat log\n{line}"
    assert [run.labels for run in read_runs(text, "log", None)] == [
        {"benchmark": "dd", "direction": "write", "block_bytes": 10**6, "blocks": 4, "flags": "direct+fsync"},
        {"benchmark": "dd", "total_bytes": 4 * 10**6},
    ]


@pytest.mark.parametrize(
    ("text", "given", "says"),
    [(DD * 2, (), True), (DD, (), False), (DD * 2, ["direction"], False)],
    ids=range(3),
)
def test_the_import_says_that_it_cannot_tell_dds_direction(capsys, text, given, says):
    read_runs(text, "log", None, given=given)
    assert ("does not show their direction" in capsys.readouterr().err) == says


def test_sevenzip_runs_are_kept_apart_by_the_cores_that_they_kept_busy():
    text = "".join(map(sevenzip, (340, 390, 290, 0, 199, 100, 97))) + sevenzip(99, threads=1)
    assert levels(text, "busy_cores") == ["all"] * 4 + ["some"] + ["one"] * 3


def test_sevenzip_on_two_kinds_of_core_is_kept_apart_or_named(capsys):
    little, big = sevenzip(100, 1000), sevenzip(100, 1800)
    heading = "Executing benchmark single-threaded on cpu{} (Cortex)\n".format
    all_cores = "Executing benchmark 3 times multi-threaded on CPUs 0-5\n" + sevenzip() * 2
    assert levels(heading(0) + little + heading(4) + big + all_cores, "cpu") == ["cpu0", "cpu4", None, None]
    assert not capsys.readouterr().err
    read_runs(little + big, "log", None)
    assert "1.8 times as fast" in capsys.readouterr().err


@pytest.mark.parametrize("banner", ["", "STREAM version $Revision: 5.10 $\n"])
@pytest.mark.parametrize(
    "tells",
    [
        "OMP_NUM_THREADS={0}\n{1}",
        "=== {0} threads ===\n{1}",
        "$ OMP_NUM_THREADS={0} ./stream\n{1}",
        "$ export OMP_NUM_THREADS={0}\n$ ./stream\n{1}",
        "{1}Number of Threads requested = {0}\n",
        "{1} Number of Threads =     {0}\n",
        "OMP_NUM_THREADS=8\n{1}Number of Threads requested = 8\nNumber of Threads counted = {0}\n",
    ],
)
def test_streams_threads_come_from_the_best_evidence(banner, tells):
    again = "" if "Number" in tells else stream(banner)
    text = "".join(stream(tells.format(threads, banner)) + again for threads in (1, 4))
    assert levels(text, "threads") == ([1, 1, 4, 4] if again else [1, 4])


def test_streams_array_size_is_a_factor():
    text = stream("Array size = 2000000, Offset = 0\n") + stream(" Array size =    8000000\n")
    assert levels(text, "array_elements") == [2000000, 8000000]


def test_a_heading_for_the_next_run_does_not_count_for_the_last():
    four = CPU.replace("threads: 1", "threads: 4")
    assert levels(f"Number of threads: 1\n{CPU}Number of threads: 4\n{four}", "threads") == [1, 4]


def test_only_the_command_tells_of_random_access_to_memory():
    text = f"$ sysbench memory --memory-access-mode=rnd run\n{MEMORY}$ sysbench memory run\n{MEMORY}"
    assert levels(text, "access") == ["random", None]


def test_fileios_settings_are_factors():
    (run,) = read_runs(FILEIO, "log", None)
    assert run.labels == {
        **{"benchmark": "sysbench_fileio", "tool_version": "1.0.20", "threads": 1, "mode": "rndrw"},
        **{"block_kib": 16, "file_mib": 4, "files": 1, "direct": True, "fsync_every": 100, "read_ratio": 1.5},
    }
    flags = ["(none)", "0", "3", "4000", "dsync ", "101000"]
    text = "".join(FILEIO.replace("directio", flag) for flag in flags)
    assert levels(text, "direct") == [False, False, True, True, False, False]
    assert levels(text, "open_sync") == [None] * 4 + ["dsync", "sync"]


@pytest.mark.parametrize(
    ("commands", "expected"),
    [
        (["time gzip a", "time make >log", "sudo time make"], ["gzip a", "make", "make"]),
        (["time docker run os gzip a", "time docker run os make"], ["gzip a", "make"]),
        (["time make", "time make clean"], ["make", "clean"]),
        (["time job 1", "time job 2 | tee b"], [None, None]),
    ],
)
def test_timed_programs_are_kept_apart_by_their_commands(commands, expected):
    assert levels("".join(f"pi@pi:~ $ {typed}\n{REAL}" for typed in commands), "command") == expected


@pytest.mark.parametrize("output", [REAL, CPU], ids=["time", "sysbench"])
def test_a_scripts_titles_are_hints(output):
    text = "".join(f"=== {title} ===\n{output}" for title in ("cold 1", "cold 2", "warm"))
    assert [run.hint for run in read_runs(text, "log", None)] == ["cold N", "cold N", "warm"]


@pytest.mark.parametrize(
    ("mode", "metrics"),
    [("rndrw", "read write reads writes"), ("seqrd", "read reads"), ("seqwr", "write writes")],
)
def test_fileio_runs_live(lab, tmp_path, mode, metrics):
    settings = {"mode": mode, "file_mib": 4, "operations": 500, "direct": mode != "seqrd"}
    rows = measure(study_on(lab, "lab-debian", tmp_path), "sysbench_fileio", settings=settings)
    found = rows.set_index("metric").value
    assert sorted(found.index) == sorted(metrics.split()), rows.gap
    way = metrics.split()[0]
    assert found[way] == pytest.approx(found[f"{way}s"] * 16384 / 1e6, rel=0.02)


def test_fileio_names_a_bad_setting(lab, tmp_path):
    rows = measure(study_on(lab, "lab-debian", tmp_path), "sysbench_fileio", settings={"mode": "$(id)"})
    assert rows.value.isna().all() and "not '$(id)'" in rows.gap[0]


CIPHERS = "type   16 bytes   64 bytes  256 bytes  1024 bytes  8192 bytes\n"
CIPHER = "aes-256-cbc" + "   {0}000.00k" * 5


def test_7zr_has_its_version_though_it_claims_no_copyright():
    text = sevenzip().replace(BANNER, "\n7-Zip (r) 23.01 (x64) : Igor Pavlov : Public domain : 2023-06-20\n")
    assert levels(text + sevenzip(), "tool_version") == ["23.01", "16.02"]


def test_an_early_sbc_bench_logs_little_and_big_cores_are_kept_apart():
    pinned = sevenzip(100, 800) + sevenzip(100, 1600)
    ciphers = f"OpenSSL 1.0.1t  3 May 2016 (Library: OpenSSL 1.0.2l  25 May 2017)\n{CIPHERS}"
    ciphers += f"{CIPHER.format(2)}\n{CIPHER.format(7)}\n\nTime       big.LITTLE   load %cpu\n"
    runs = read_runs(f"Executing tinymembench on a big core:\n{pinned}{sevenzip()}{ciphers}", "log", None)
    assert [run.labels.get("cpu") for run in runs if "threads" in run.labels] == ["little", "big", None]
    (speed,) = (run for run in runs if run.labels["benchmark"] == "openssl")
    assert [(own.variant[-9:], own.value) for own in speed.values[::5]] == [
        ("cluster=0", 2),
        ("cluster=1", 7),
    ]
    assert speed.labels["tool_version"] == "1.0.1t"


def test_sbc_benchs_summary_neither_counts_again_nor_is_cut_off():
    version, row = "OpenSSL 3.0.11, built on 19 Sep 2023\n", CIPHER.format(2)
    summary = f"  * `{row} (Cortex-A55)`\n\n  * {version}"
    assert levels(f"{version}{CIPHERS}{row}\n{sevenzip()}{summary}", "benchmark") == ["openssl", "sevenzip"]
    assert levels(summary, "benchmark") == []


def test_two_tests_of_one_name_do_not_split_a_run_of_tinymembench():
    text = "== Memory bandwidth tests\n NEON COPY x1   :  50.0 MB/s\n NEON COPY x1   :  60.0 MB/s\n"
    text += "block size : single random read / dual random read\n 1024 :  0.0 ns  /  0.0 ns \n"
    (run,) = read_runs(text, "log", None)
    assert [(own.variant, own.value) for own in run.values[:2]] == [
        ("test=NEON COPY x1", 50),
        ("test=NEON COPY x1 (2)", 60),
    ]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("stream.c", 'printf("STREAM version $Revision: 5.10 $");\nprintf("Failed Validation");\n'),
        ("parse.py", "# 1024.00 MiB transferred (512.00 MiB/sec)\n"),
        ("bench", f"#!/bin/sh\n# {CPU[:60]}\n"),
        ("Dockerfile.arm", "# events per second: 100.00\n"),
        ("logs/README.md", f"Native:\n{CPU}Docker:\n{CPU}"),
    ],
    ids=range(5),
)
def test_code_and_readmes_that_quote_a_tool_are_skipped(name, text):
    with pytest.raises(NoResult, match=r"source code|is a README"):
        read_runs(text, name, None)


@pytest.mark.parametrize(("name", "tool"), [("README.md", "sysbench"), ("run.sh.log", None), ("a.md", None)])
def test_a_log_with_such_a_name_is_still_read(name, tool):
    assert len(read_runs(CPU, name, tool)) == 1


def test_the_end_of_a_database_test_is_not_the_cpu_test():
    text = "SQL statistics:\n time elapsed: 60.0116s\n total number of events: 1037\n"
    with pytest.raises(NotRead, match="such as oltp"):
        read_runs(text, "log", None)


def test_sysbenchs_prepare_is_named_as_such():
    with pytest.raises(NoResult, match="prepare"):
        read_runs(CPU[: CPU.index("Running")] + "Creating files for the test...\n", "log", None)


def test_many_slow_threads_may_end_long_after_the_time_limit():
    text = "Number of threads: 64\nevents per second: 80.00\ntotal time: 10.6000s\n"
    assert values("sysbench", text) == [("events", 80)]


@pytest.mark.parametrize(
    ("text", "sizes"),
    [
        ("Operations performed: 262144 (1000.00 ops/sec)\n\n2048.00 MB transferred (7.81 MB/sec)\n", [8]),
        (
            "block size: 0KiB\nTotal operations: 4096 (9.00 per second)\n1.00 MiB transferred (1.00 MiB/sec)",
            [0.25],
        ),
        (
            "block size: 1KiB\noperation: read\n9.00 MiB transferred (3.00 MiB/sec)\n"
            "block size: 4KiB\noperation: write\n9.00 MiB transferred (2.00 MiB/sec)\n",
            [1, 4],
        ),
    ],
    ids=range(3),
)
def test_each_memory_run_has_its_block_size(text, sizes):
    assert levels(text, "block_kib") == sizes


def test_grepped_writes_and_reads_of_files_are_runs_of_their_own():
    lines = "Doing sequential {} test\nread, MiB/s:  {:.2f}\nwritten, MiB/s:  {:.2f}\n".format
    runs = read_runs((lines("write", 0, 1) + lines("read", 2, 0)) * 2, "log", None)
    found = [(run.labels["mode"], *(own.value for own in run.values)) for run in runs]
    assert found == [("seqwr", pytest.approx(MIB)), ("seqrd", pytest.approx(2 * MIB))] * 2


@pytest.mark.parametrize(
    "line",
    [
        "events per second: {}000.00\n",
        "read, MiB/s: {}000.00\n",
        "Number of threads: 1\n9.00 MB transferred ({}000.00 MB/sec)\n",
        "Triad:  {}000.0  0.1  0.1  0.1\n",
        f"{CIPHERS}{CIPHER}\n",
    ],
    ids=range(5),
)
def test_runs_that_are_far_apart_are_not_pooled_without_a_word(capsys, line):
    read_runs(line.format(2) * 2, "log", None)
    assert not capsys.readouterr().err
    read_runs(line.format(2) + line.format(4), "log", None)
    assert "one is 2.0 times as fast" in capsys.readouterr().err


def test_amounts_in_titles_do_not_count_runs():
    titles = ("run 1, 2 threads", "run 2, 4 threads", "threads=8", "bs 4K 3")
    runs = read_runs("".join(f"== {title} ==\nevents per second: 5.00\n" for title in titles), "log", None)
    assert [run.hint for run in runs] == ["run N, 2 threads", "run N, 4 threads", "threads=8", "bs 4K N"]


def test_a_heading_that_begins_with_dd_is_no_complaint():
    assert levels(f"dd: write test\n{DD}[INFO] dd: read test\n{DD}", "direction") == ["write", "read"]


@pytest.mark.parametrize(
    "complaint",
    ["error writing 'f': No space left", "f: Permission denied", "memory exhausted by input buffer"],
)
def test_dds_complaints_refuse_a_log(complaint):
    with pytest.raises(ParseError, match="dd failed"):
        read_runs(f"dd: {complaint}\n{DD}", "log", None)
