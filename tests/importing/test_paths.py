"""What `sbcvirt import` makes of a folder's paths: patterns, unlike runs, dry runs, and its advice."""

import re
import shlex
from itertools import count
from pathlib import Path

import pandas as pd
import pytest

from sbcvirt import load
from sbcvirt.support.text import read_text
from tests.command import run
from tests.importing.test_logs import RECORDED, sysbench, timed


@pytest.fixture
def logs(write):
    """Write a log of two runs for each path, around the seconds given."""
    turn = count(1)

    def logs(files):
        for name, seconds in files.items():
            step = next(turn) / 1000
            write(f"logs/{name}", timed(seconds - step, seconds + step))

    return logs


def ratios(*flags, by=("platform",), out="out"):
    table = run("compare", out, *flags).table.astype(object).fillna("")
    return {
        " ".join(str(row[name]) for name in by).strip(): round(row.ratio or 0, 3)
        for _, row in table.iterrows()
    }


def follow(done):
    """Run the commands that were printed, up to the table."""
    for line in done.stderr.splitlines():
        if line.startswith("  sbcvirt "):
            step = run(*shlex.split(line)[1:])
            assert step.status == 0, step.stderr
            if line.startswith("  sbcvirt compare"):
                return step.table
    pytest.fail(f"No command was printed:\n{done.stderr}")


def test_a_pattern_makes_any_word_a_platform(logs, write):
    logs({"a b/my_box/plain_3.txt": 10, "a b/my_box/plain_7.txt": 10, "a b/my_box/sys_box_1.txt": 11})
    write("logs/README", "Notes")
    done = run("import", "logs", "--pattern", "{board}/{platform}_{repetition}.txt", "--out", "out")
    assert done.status == 0 and "README does not match" in done.stderr
    assert set(load("out").board) == {"my_box"}
    assert ratios("--baseline", "plain") == {"sys_box": 1.1}
    assert follow(done).ratio.tolist() == [pytest.approx(1.1)]
    assert "sbcvirt compare out --baseline plain" in run("compare", "out").stderr


def test_a_pattern_gives_repetitions_and_factors_and_skips_misleading_parts(write):
    for number, threads in ((3, 1), (7, 1), (3, 4)):
        write(f"logs/pi3-old/docker-notes/Metal.t{threads}.run{number}.log", timed(number * threads))
    pattern = "{}/{}/{platform}.t{threads}.{repetition}"
    assert run("import", "logs", "--pattern", pattern, "--board", "b", "--out", "out").status == 0
    assert sorted(load("out")[["platform", "threads", "repetition", "value"]].to_numpy().tolist()) == [
        ["native", 1, 3, 3],
        ["native", 1, 7, 7],
        ["native", 4, 3, 12],
    ]


def test_the_baseline_is_found_under_the_word_of_the_path(logs):
    logs({"pi4/metal/x.txt": 10, "pi4/sysbox/x.txt": 12})
    run("import", "logs", "--pattern", "{platform}/*", "--out", "out")
    assert ratios("--baseline", "metal", by=("board", "platform")) == {"pi4 sysbox": 1.2}


def test_several_patterns_and_tables(write):
    write("t/one_build.csv", "value (s)\n10\n10.2\n")
    write("t/one_zip.csv", "value (s)\n1\n1.2\n")
    write("t/more/two/build.csv", "value (s)\n20\n20.4\n")
    patterns = ("--pattern", "more/{platform}/{}.csv", "--pattern", "{platform}_{}.csv")
    run("import", "t", *patterns, "--board", "b", "--out", "out")
    assert ratios("--baseline", "one", by=("platform", "benchmark")) == {"two build": 2}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["{platform/x"], "a brace that is not paired"),
        (["docker"], "has no field"),
        (["{board}{platform}"], "nothing between them"),
        (["{platform}/"], "ends in a folder"),
        (["{value}.txt"], "which cannot be set from a path"),
        (["{a:d}.txt"], "not a valid column name"),
        (["{board}/{}", "--board", "b"], "Both --pattern and another option set the board"),
        (["{platform}.csv"], "does not match --pattern"),
        (["{threads}/{platform}.txt"], "the log has threads=1, not 4"),
    ],
)
def test_a_pattern_that_cannot_work_is_refused(write, flags, message):
    write("logs/4/lxc.txt", sysbench(5))
    done = run("import", "logs", "--out", "out", "--pattern", *flags)
    assert done.status == 1 and message in done.stderr and not Path("out").exists()


@pytest.mark.parametrize(
    ("files", "by", "expected"),
    [
        (
            {"native/gzip.txt": 1, "native/make.txt": 9, "lxc/gzip.txt": 2, "lxc-slim/gzip.txt": 3},
            ("case", "label"),
            {"gzip": 2, "gzip slim": 3},
        ),
        (
            {"native.txt": 1, "docker.txt": 2, "docker-privileged.txt": 3},
            ("label",),
            {"": 2, "privileged": 3},
        ),
        ({"native/x.txt": 1, "docker/x.txt": 2, "kvm/docker/x.txt": 3}, ("label",), {"": 2, "kvm": 3}),
        (
            {"native/a_threads_1": 1, "native/a_threads_4": 2, "vm/a_threads_1": 3, "vm/a_threads_4": 8},
            ("case",),
            {"threads1": 3, "threads4": 4},
        ),
        (
            {"native/x.txt": 1, "native/x_cold.txt": 2, "vm/x.txt": 3, "vm/x_cold.txt": 8},
            ("case",),
            {"": 3, "cold": 4},
        ),
    ],
)
def test_words_that_differ_keep_runs_apart(logs, files, by, expected):
    logs({f"pi4/{name}": seconds for name, seconds in files.items()})
    assert "kept apart" in run("import", "logs", "--out", "out").stderr
    assert ratios(by=by) == expected


@pytest.mark.parametrize(
    "names",
    [
        ("cpu1", "cpu2"),
        ("1/cpu", "2/cpu"),
        ("run_2", "run_10"),
        ("a", "b"),
        ("monday", "Tuesday"),
        ("cpu_2025-03-01T09:15:00Z", "cpu_2025-03-02T10:40:01Z"),
        ("cpu-1740820000", "cpu-1740820020"),
        ("cpu", "cpu copy"),
        ("3f9a2c1b", "77e0d4aa"),
        ("cpu_10.11.30", "cpu_10.12.31"),
        ("10Mar2025_10h10m_CET", "11Apr2025_09h00m_CEST"),
        ("run1.1", "run1.2"),
        ("sysbench_threads_1", "sysbench_threads_2"),
    ],
)
def test_numbers_and_dates_count_runs(logs, names):
    logs({f"pi4/{side}/{name}.txt": seconds for side, seconds in (("host", 1), ("vm", 2)) for name in names})
    done = run("import", "logs", "--out", "out")
    assert done.table.factors.isna().all() and "differ" not in done.stderr
    assert ratios() == {"vm": 2}


def test_skipped_words_are_pooled_and_named(logs):
    logs({"pi4/native/red.txt": 0.5, "pi4/native/blue.txt": 1.5, "pi4/vm/red.txt": 2})
    assert "results differ" in run("import", "logs", "--pattern", "{platform}/{}", "--out", "out").stderr
    assert ratios() == {"vm": 2}


def test_a_file_does_not_count_twice_under_other_factors(write):
    write("pi4/native/short.txt", sysbench(5) + sysbench(6))
    run("import", "pi4", "--out", "out")
    write("pi4/native/long.txt", sysbench(7))
    assert (
        "short.txt has runs that were imported before with other"
        in run("import", "pi4", "--out", "out").stderr
    )
    write("pi4/native/short.txt", sysbench(5) + sysbench(6) + sysbench(8))
    Path("pi4/native/long.txt").rename("pi4/native/slow.txt")
    assert run("import", "pi4", "--out", "out").status == 0
    assert sorted(load("out").value) == [5, 6, 7, 8]


def test_nor_does_a_brief_log_or_a_table(write):
    write("pi4/native/gzip.txt", timed(1))
    write("pi4/native/t.csv", "run,kind,value (s)\n1,a,3\n2,a,4\n")
    run("import", "pi4", "--out", "out")
    write("pi4/native/make.txt", timed(2))
    write("pi4/native/t.csv", "run,kind,value (s)\n1,a,3\n2,a,4\n3,a,5\n")
    run("import", "pi4", "--ignore", "kind", "--out", "out")
    assert sorted(load("out").value) == [1, 2, 3, 4, 5]


def test_a_later_file_that_is_unlike_the_stored_ones_is_named(logs):
    logs({"pi4/docker/x.txt": 1, "pi4/docker-alpine/x.txt": 2})
    run("import", "logs/pi4/docker", "--out", "out")
    assert "more runs of pi4/docker/x.txt" in run("import", "logs/pi4/docker-alpine", "--out", "out").stderr


def test_a_dry_run_shows_what_an_import_does_and_stores_nothing(write):
    write("pi4/native/1.txt", sysbench(5))
    dry = run("import", "pi4", "--dry-run").table
    assert dry[["platform", "added", "metrics"]].to_numpy().tolist() == [["native", 1, "events (1/s)"]]
    assert run("import", "pi4", "--dry-run", "--out", "out").status == 0
    assert [path.name for path in Path().iterdir()] == ["pi4"]
    run("import", "pi4", "--out", "out")
    write("pi4/lxc/1.txt", sysbench(6))
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    dry = run("import", "pi4", "--dry-run", "--out", "out").table
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before
    real = run("import", "pi4", "--out", "out").table
    assert dry[real.columns].equals(real) and real.added.tolist() == [0, 1]
    assert "--dry-run" in run("import", "pi4").stderr


@pytest.mark.parametrize("dry", [[], ["--dry-run"]])
@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"native/x.txt": 1, "docker/x.txt": 2}, [2]),
        ({"plain_native/x.txt": 1, "it's $x_docker/x.txt": 2}, [2]),
        ({"pi4/native/x.txt": 1, "pi4/sysbox/x.txt": 2}, [2]),
        ({"native/pi4/x.txt": 1, "sysbox/pi4/x.txt": 2}, [2]),
        ({"off_1.txt": 1, "off_2.txt": 1, "on_1.txt": 2, "on_2.txt": 2}, [2]),
        ({"job-native-1.log": 1, "job-native-2.log": 1, "job-jail-1.log": 2}, [2]),
        ({"native/gzip.txt": 1, "native/make.txt": 2, "jail/gzip.txt": 3, "jail/make.txt": 8}, [3, 4]),
        ({"pi4/docker/x.txt": 1, "pi4/podman/x.txt": 2}, [2]),
        ({"pi4/native/red.txt": 1, "pi4/native/blue.txt": 1, "pi4/vm/pink.txt": 2}, [2]),
        ({"pi3/native/x.txt": 1, "pi4/native/x.txt": 2}, [2]),
        ({"pi4/with_docker/x.txt": 2, "pi4/without_docker/x.txt": 1}, [0.5]),
    ],
)
def test_the_printed_commands_lead_to_the_comparison(logs, files, expected, dry):
    logs(files)
    assert follow(run("import", "logs", "--out", "out", *dry)).ratio.tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    "files",
    [
        {"native.txt": "1\n1.2\n", "lxc.txt": "2\n2.4\n"},
        {"t.csv": "env,seconds\nnative,1\nnative,1.2\nlxc,2\nlxc,2.4\n"},
        {"t.csv": "before (s),after (s)\n1,2\n1.2,2.4\n"},
        {"t.csv": "platform,job id,value (s)\nnative,kx,1\nnative,ky,1.2\nlxc,kz,2\nlxc,kw,2.4\n"},
        {"t.csv": "platform,mode,value (s)\narm64,bare,1\narm64,bare,1.2\narm64,lxc,2\narm64,lxc,2.4\n"},
        {"pi4/native/old.csv": "value (s)\n1\n1.2\n", "pi4/lxc/new.csv": "value (s)\n2\n2.4\n"},
    ],
)
def test_the_printed_commands_lead_to_a_tables_comparison(write, files):
    for name, text in files.items():
        write(f"logs/{name}", text)
    assert follow(run("import", "logs", "--out", "out")).ratio.tolist() in (
        [pytest.approx(2)],
        [pytest.approx(0.5)],
    )


def test_other_work_is_named_before_it_is_compared(write):
    write("pi4/native/x.txt", sysbench(500) + sysbench(501))
    write("pi4/lxc/x.txt", sysbench(1900, 4) + sysbench(1901, 4))
    done = run("import", "pi4", "--out", "out")
    assert "with the same threads (4, 1)" in done.stderr and "may have done different work" in done.stderr
    assert follow(done).ratio.tolist() == [pytest.approx(1900.5 / 500.5)]
    assert "with the same threads" in run("compare", "out").stderr


def test_a_command_is_printed_for_files_that_have_nothing_to_compare_with_yet(logs):
    logs({"native/x.txt": 1})
    assert "  sbcvirt import logs --board my-board --out out" in run("import", "logs", "--out", "out").stderr


def test_no_advice_pools_a_sweep(write):
    write("t.csv", "platform,threads,value (s)\nnative,1,8\nnative,4,2\nlxc,1,16\nlxc,4,4\n")
    done = run("import", "t.csv", "--board", "b", "--out", "out")
    assert "--ignore" not in done.stderr and follow(done).ratio.tolist() == [2, 2]


def test_a_star_leaves_its_words_to_tell_runs_apart(logs):
    logs({"pi4/a/gzip_1.txt": 1, "pi4/a/gzip_2.txt": 1, "pi4/a/xz_1.txt": 2, "pi4/b/xz_1.txt": 6})
    run("import", "logs", "--pattern", "{platform}/*", "--out", "out")
    assert ratios("--baseline", "a", by=("board", "case")) == {"pi4 xz": 3}


def test_the_prefixes_of_a_containers_log_are_left_out(write):
    text = read_text(RECORDED / "netperf-tcp-rr.txt")
    write("pi4/native/x.txt", text)
    write("pi4/docker/x.txt", re.sub("(?m)^", "net-1  | 2025-03-01T09:15:00.123456789Z ", text))
    run("import", "pi4", "--out", "out")
    assert ratios(by=("metric",)) == {"transactions": 1, "round_trip": 1}


def test_one_cause_is_not_repeated_for_every_file(logs):
    logs({f"native/{number}.txt": 1 for number in range(30)})
    said = run("import", "logs", "--out", "out").stderr
    assert said.count("Refused") == 4 and "27 more" in said and "30 files were refused" in said


def test_a_run_with_an_option_is_not_compared_with_one_without(write):
    memory = read_text(RECORDED / "sysbench-fail-memory-test.txt")
    write("pi4/native/1.txt", memory)
    write("pi4/lxc/1.txt", memory.replace("551.01", "1102.02"))
    write("pi4/lxc/2.txt", memory.replace("scope: global", "scope: local"))
    run("import", "pi4", "--out", "out")
    assert ratios(by=("scope",)) == {"not shown": 2, "local": 0}


def test_a_repetition_takes_no_word_of_the_platform(logs):
    logs({"pi4/bare_metal_run1.txt": 1, "pi4/docker_run1.txt": 2, "pi4/docker_gvisor_run1.txt": 3})
    run("import", "logs", "--pattern", "{board}/{platform}_{run}.txt", "--out", "out")
    assert ratios() == {"docker": 2, "docker-gvisor": 3}


def test_an_unusual_suffix_is_a_word_and_a_backup_is_no_run(logs):
    logs({"pi4/native/a.hdd": 4, "pi4/native/a.nvme": 1, "pi4/vm/a.nvme": 2, "pi4/vm/a.nvme~": 9})
    run("import", "logs", "--out", "out")
    assert ratios(by=("case",)) == {"nvme": 2}


@pytest.mark.parametrize(
    "names", [("ep.A", "ep.B"), ("make_j1", "make_j2"), ("test", "download"), ("1", "2")]
)
def test_unlike_results_under_names_that_may_count_runs_are_named(logs, names):
    logs({f"pi4/native/{name}.txt": seconds for name, seconds in zip(names, (1, 2), strict=True)})
    assert "their paths and their results differ" in run("import", "logs", "--out", "out").stderr


@pytest.mark.parametrize("folder", ["docker-tests/pi4/wasm", "docker-tests/pi4/no-docker"])
def test_a_word_that_is_not_this_files_platform_is_not_taken(logs, folder):
    logs({"docker-tests/pi4/native/x.txt": 1, f"{folder}/x.txt": 2})
    assert follow(run("import", "logs", "--out", "out")).platform.tolist() == [folder.rpartition("/")[2]]


def test_a_stray_file_brings_no_pattern_that_spoils_the_others(logs):
    logs({"pi4/cpu/native_1.txt": 1, "pi4/cpu/docker_1.txt": 2, "pi4/warmup.txt": 5})
    done = run("import", "logs", "--dry-run")
    assert "--pattern '" not in done.stderr and "  sbcvirt import logs --out imported" in done.stderr


def test_advice_invents_no_unit(write):
    write("pi4/native.txt", "4000\n4010\n")
    write("pi4/qemu.txt", "400\n401\n")
    table = follow(run("import", "pi4", "--out", "out"))
    assert (table.ratio[0], table.verdict[0]) == (pytest.approx(0.1), "inconclusive")


def test_advice_pools_no_unlike_values(write):
    write("t.csv", "platform,work,value (s)\nnative,a,1\nnative,b,10\nlxc,c,2\nlxc,d,20\n")
    assert "--ignore" not in run("import", "t.csv", "--board", "b", "--out", "out").stderr


def test_tables_with_different_headers_get_one_command(write):
    for side, factor in (("native", 1), ("vm", 2)):
        write(f"pi4/{side}/a.csv", f"run,time_s,rss\n1,{factor},1237\n2,{factor * 1.1},1319\n")
        write(f"pi4/{side}/b.csv", f"run,events_per_second\n1,{400 / factor}\n2,{402 / factor}\n")
    table = follow(run("import", "pi4", "--out", "out"))
    assert table[["metric", "unit", "overhead_percent"]].round().to_numpy().tolist() == [
        ["time", "s", 100],
        ["events", "1/s", 100],
    ]
    assert (
        "No table has the column 'tme'"
        in run("import", "pi4", "--value", "time", "--value", "events", "--value", "tme", "--dry-run").stderr
    )


def test_value_gives_each_column_its_unit(write):
    write("t.csv", "level,iops,latency\na,100,4\nb,50,8\n")
    flags = ("--value", "iops", "--value", "latency (ms)", "--platform", "level", "--board", "b")
    run("import", "t.csv", *flags, "--out", "out")
    assert sorted(load("out")[["platform", "metric", "unit", "value"]].to_numpy().tolist())[:2] == [
        ["a", "iops", "1/s", 100],
        ["a", "latency", "s", 0.004],
    ]


@pytest.mark.parametrize("heading", ["runtime", "level"])
def test_a_column_of_unknown_platforms(write, heading):
    write("pi4/t.csv", f"{heading},value (s)\ncrun,1\ncrun,1.2\nrunc,2\nrunc,2.4\n")
    assert follow(run("import", "pi4", "--out", "out"))[["platform", "ratio"]].to_numpy().tolist() == [
        ["runc", 2]
    ]


def test_a_file_that_joins_others_adds_nothing(write):
    for number in (1, 2):
        write(f"pi4/native/run{number}.txt", sysbench(number))
    write("pi4/native/all.txt", sysbench(1) + sysbench(2))
    assert run("import", "pi4", "--out", "out").table.added.sum() == 2


def test_no_advice_joins_known_boards_or_other_metrics(logs, write):
    logs({"pi3/native/x.txt": 1, "pi5/docker/x.txt": 1.5})
    assert "--board" not in run("import", "logs", "--dry-run").stderr
    write("pi4/t.csv", "platform,metric,value (s)\nnative,gzip,5\nnative,gzip,6\nlxc,make,7\nlxc,make,8\n")
    assert "--ignore" not in run("import", "pi4", "--dry-run").stderr


def test_two_sheets_of_one_platform_stay_apart():
    with pd.ExcelWriter("pi4.xlsx") as book:
        for name, seconds in (("Native", 1), ("Docker", 2), ("Docker alpine", 3)):
            pd.DataFrame({"value (s)": [seconds] * 2}).to_excel(book, sheet_name=name, index=False)
    run("import", "pi4.xlsx", "--out", "out")
    assert ratios(by=("label",)) == {"": 2, "alpine": 3}


def test_timed_runs_under_other_names_are_named(logs):
    logs({"pi4/native/gzip.txt": 1, "pi4/docker/make.txt": 10})
    assert "their paths share no word: gzip | make" in run("import", "logs", "--dry-run").stderr


def test_a_table_keeps_its_own_platforms_under_a_pattern(write):
    write("pi4/combined_x.csv", "environment,value (s)\nvm,1\nvm,1.2\ndocker,2\ndocker,2.4\n")
    run("import", "pi4", "--pattern", "{platform}_*", "--out", "out")
    assert ratios("--baseline", "vm") == {"docker": 2}
