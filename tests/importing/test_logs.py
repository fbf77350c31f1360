"""`sbcvirt import` on logs."""

import csv
from pathlib import Path

import pytest

from sbcvirt import load
from sbcvirt.benchmarks import BENCHMARKS, SIGNS
from sbcvirt.campaign.store import Campaign
from sbcvirt.importing.labels import from_path
from sbcvirt.importing.logs import read_runs
from sbcvirt.support import resources
from sbcvirt.support.text import read_text
from tests.command import run
from tests.helpers import CHECKOUT

RECORDED = CHECKOUT / "tests" / "benchmarks" / "outputs"
PUBLISHED = CHECKOUT.parent / "shared" / "outputs"
LABELS = ("--board", "pi", "--platform", "native", "--out", "out")
SYSBENCH = read_text(RECORDED / "sysbench-timed.txt")


def sysbench(rate, threads=1):
    return SYSBENCH.replace("4008.95", f"{rate:.2f}").replace("threads: 1", f"threads: {threads}")


def timed(*seconds):
    return "".join(f"\nreal\t0m{time:.3f}s\nuser\t0m0.001s\nsys\t0m0.000s\n" for time in seconds)


def columns(*names):
    return load("out")[list(names)].to_numpy().tolist()


@pytest.mark.skipif(not PUBLISHED.is_dir(), reason="the published outputs are not at hand")
def test_every_published_output_is_imported_or_refused_as_expected():
    expected = list(csv.DictReader(read_text(PUBLISHED / "expected.csv").splitlines()))
    files = sorted(PUBLISHED.glob("*/*.txt"))
    assert {row["file"] for row in expected} == {file.relative_to(PUBLISHED).as_posix() for file in files}
    done = run("import", *files, *LABELS)
    rows, campaign = load("out"), Campaign(Path("out"))
    names = {one.run_id: campaign.facts[one.source]["file"].partition("/")[2] for one in campaign.runs}
    rows["file"] = rows.run_id.map(names)
    for row in expected:
        found = rows[rows.file == row["file"]]
        if row["metric"] == "error":
            assert found.empty and f"Refused: {PUBLISHED / row['file']}, from line" in done.stderr
            continue
        found = found[(found.benchmark == row["file"].split("/")[0]) & (found.metric == row["metric"])]
        for name, _, level in (pair.partition("=") for pair in row["variant"].split(";") if pair):
            found = found[found[name].astype(str) == level]
        assert found[["value", "unit"]].to_numpy().tolist() == [
            [pytest.approx(float(row["value"])), row["unit"]]
        ]
    assert done.status == 1
    run("import", *files, *LABELS)
    assert len(load("out")) == len(rows)


def test_every_tool_has_signs_or_is_only_read_as_we_run_it():
    ours = "daemons dd_readback dd_syscalls fs_mark httpd iperf3_cpu netperf_sizes qperf startup"
    assert BENCHMARKS.keys() - SIGNS.keys() == {
        *ours.split(),
        "sysbench_cpu",
        "sysbench_sync",
        "sysbench_threads",
        "usage",
    }


def test_each_recorded_output_is_recognised_and_gives_the_values_of_its_live_run():
    tried = set()
    for folder in (path for path in resources.SAMPLE.iterdir() if path.is_dir()):
        for record, _, raw in Campaign(folder).entries():
            for output in raw["outputs"] if record.status == "ok" else []:
                if (tool := output["benchmark"]) in SIGNS.keys() - tried - record.left_out.keys():
                    tried.add(tool)
                    found = read_runs(output["stdout"] + output["stderr"], "log", None)
                    live = [v for v in record.values if (v[0], v[3]) == (tool, output["instance"])]
                    assert sorted((v[0], v[1], v[5]) for one in found for v in one.values) == sorted(
                        (v[0], v[1], v[5]) for v in live
                    )
    assert len(tried) > 10


def test_a_folder_gives_boards_platforms_and_repetitions(write):
    for number in (1, 2, 10):
        write(f"logs/pi4/Bare metal/run{number}.txt", sysbench(1000 + number))
    write("logs/pi4/docker/all.log", sysbench(900) + sysbench(901), "utf-16")
    write("logs/README.md", "Measured in May.")
    write("logs/.DS_Store", "\0\0")
    done = run("import", "logs", "--out", "out")
    assert (done.table.added.sum(), done.stderr.count("Skipped: ")) == (5, 1)
    assert columns("platform", "repetition", "value") == [
        *(["docker", 1, 900], ["docker", 2, 901]),
        *(["native", 1, 1001], ["native", 2, 1002], ["native", 3, 1010]),
    ]
    assert {tuple(row) for row in columns("board", "benchmark", "origin", "threads")} == {
        ("pi4", "sysbench", "imported", 1)
    }
    assert list(run("compare", "out").table.verdict) == ["slower"]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("logs/pi4/docker/run1", "board=pi4 platform=docker"),
        ("results/KVM/mybox/3", "board=mybox platform=kvm"),
        ("mine/docker/rpi-4/out", "board=rpi-4 platform=docker"),
        (
            "old/logs/odroid-n2+_lxc_macvlan_iperf3_01",
            "benchmark=iperf3 board=odroid-n2+ network=macvlan platform=lxc",
        ),
        ("native-vs-docker/box/host/2024-05-01", "board=box platform=native"),
        ("pi3/docker-host/x", "board=pi3 network=host platform=docker"),
        ("pi3/docker/host/x", "board=pi3"),
        ("pi3/xen_dom0/dd-read", "benchmark=dd board=pi3 direction=read platform=dom0"),
        (
            "board=Big_One/platform=gVisor/threads=4,medium=ssd/a",
            "board=Big_One medium=ssd platform=gvisor threads=4",
        ),
        ("logs/docker2/run", "platform=docker"),
        ("Downloads/pipe/native-vs-docker", ""),
        ("pi4/vm-vs-container", "board=pi4"),
        ("pi4/metal/x", "board=pi4 platform=native"),
        ("pi4/runsc_docker_1", "board=pi4 platform=docker-gvisor"),
        ("pi4/docker-container/x", "board=pi4 platform=docker"),
        ("pi4/kvm/vm2/x", "board=pi4 platform=kvm"),
        ("pi4/qemu_x_kvm", "board=pi4 platform=kvm"),
        ("pi4/kvm/qemu", "board=pi4 platform=kvm"),
        ("pi4/docker/gvisor/x", "board=pi4 platform=docker-gvisor"),
        ("pi4/docker/vm", "board=pi4 platform=docker"),
        ("pi4/native/qemu", "board=pi4 platform=native"),
        ("docker-study/pi4/vm/x", "board=pi4 platform=vm"),
        ("pi4/container_host", "board=pi4 network=host platform=container"),
        ("logs/2025-03-01T0915-native", "platform=native"),
        ("logs/20250301_091500_lxc", "platform=lxc"),
    ],
)
def test_what_a_path_says(path, expected):
    assert " ".join(f"{k}={v}" for k, v in sorted(from_path(path.split("/")).labels.items())) == expected


def test_a_terminal_session_with_several_tools_and_settings(write):
    prompt = "\x1b]0;pi@pi: ~\x07\x1b[01;32mpi@pi\x1b[00m:\x1b[01;34m~/error $\x1b[00m "
    dd = "1+0 records in\n1+0 records out\n8000000 bytes (8,0 MB, 7,6 MiB) copied, {} s, 1 MB/s\n"
    session = [
        *("sysbench cpu run", sysbench(500), "sysbench cpu --threads=4 run", sysbench(1900, 4)),
        *("sysbench memory run", read_text(RECORDED / "sysbench-fail-memory-test.txt")),
        *("dd if=/dev/zero of=f", dd.format("0,5"), "dd if=f of=/dev/null", dd.format("0,25")),
    ]
    text = "".join(f"{prompt}{typed}\n{out}" for typed, out in zip(session[::2], session[1::2], strict=True))
    table = run("import", write("session", text.replace("\n", "\r\n"), "cp1252"), *LABELS).table
    assert table[["benchmark", "factors"]].to_numpy().tolist() == [
        ["sysbench", "threads=1;max_prime=10000"],
        ["sysbench", "threads=4;max_prime=10000"],
        ["sysbench_memory", "threads=1;block_kib=1"],
        ["dd", "direction=write;block_bytes=8000000;blocks=1"],
        ["dd", "direction=read;block_bytes=8000000;blocks=1"],
    ]
    assert sorted(load("out").value) == pytest.approx([16, 32, 500, 551.01 * 2**20 / 1e6, 1900])


def test_runs_that_may_not_be_alike_are_named(write):
    write("pi4/native/512/a.txt", timed(1))
    write("pi4/native/4096/a.txt", timed(9))
    write("pi4/lxc/1.txt", f"$ time gzip a\n{timed(1.1)}")
    write("pi4/lxc/2.txt", f"$ time make\n{timed(9.1)}")
    said = run("import", "pi4", "--out", "out").stderr
    assert (
        "their paths and their results differ" in said
        and "their commands differ: $ time gzip a | $ time make" in said
    )


@pytest.mark.parametrize("log", [timed, lambda *rates: "".join(map(sysbench, rates))])
def test_importing_again_adds_only_what_is_new(write, log):
    def values_after(name, text):
        assert run("import", write(name, text), *LABELS).status == 0
        return list(load("out").value)

    assert values_after("a.txt", log(1, 2, 2)) == [1, 2, 2]
    before = Path("out/runs.jsonl").read_bytes()
    values_after("a.txt", log(1, 2, 2))
    values_after("moved/b.log", "$ run\r\n" + log(1, 2, 2).replace("\n", "\r\n"))
    values_after("part.txt", log(1))
    assert Path("out/runs.jsonl").read_bytes() == before
    assert values_after("a.txt", log(1, 2, 2, 2, 3)) == [1, 2, 2, 2, 3]
    assert values_after("other.txt", log(4, 1)) == [1, 2, 2, 2, 3, 4, 1]
    assert list(load("out").repetition) == [1, 2, 3, 4, 5, 6, 7]


def test_brief_logs_may_be_equal_but_long_ones_are_copies(write):
    for name in ("run1", "run2"):
        write(f"logs/time-{name}.txt", timed(2))
        write(f"logs/sysbench-{name}.txt", sysbench(7))
    for _ in range(2):
        run("import", "logs", *LABELS)
        assert sorted(load("out").value) == [2, 2, 7]
    again = run("import", "logs/sysbench-run1.txt", *LABELS, "--platform", "lxc")
    assert "has the same results as" in again.stderr


def test_a_refused_file_adds_nothing_and_holds_up_no_other(write):
    write("logs/good.txt", sysbench(5))
    write("logs/cut.txt", sysbench(6) + SYSBENCH[:200])
    done = run("import", "logs", *LABELS)
    line = SYSBENCH.count("\n") + 1
    assert done.status == 1 and f"cut.txt, from line {line}: The sysbench result is missing" in done.stderr
    assert list(load("out").value) == [5]


def test_benchmark_names_the_tool_or_gives_a_name(write):
    run("import", write("rows", "87380 16384 16384 10.00 94.12\n"), *LABELS, "--benchmark", "netperf")
    run("import", write("make", timed(3)), *LABELS, "--benchmark", "httpd")
    run("import", write("mine", timed(4)), *LABELS, "--benchmark", "My job", "--set", "jobs=2")
    assert sorted(columns("value", "benchmark")) == [[3, "httpd"], [4, "My job"], [94.12, "netperf"]]


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        (SYSBENCH, ("--out", "out", "--board", "pi"), "log does not name its platform. Add --platform"),
        ("Hello\n", LABELS, "neither a table of results nor the output of a tool"),
        (SYSBENCH, (*LABELS, "--set", "threads=4"), "the log has threads=1, not 4"),
        (SYSBENCH, (*LABELS, "--set", "threads"), "needs both a name and a value, as in --set threads=4"),
        (SYSBENCH, (*LABELS, "--set", "value=1"), "differs from row to row"),
        (SYSBENCH, (*LABELS, "--benchmark", "iperf3"), "The iperf3 result is missing"),
        (SYSBENCH.replace("Prime numbers limit", "Mutexes"), LABELS, "threads or mutex test"),
        (SYSBENCH, ("absent", *LABELS), "absent does not exist"),
    ],
    ids=range(8),
)
def test_a_refusal_gives_its_cause_and_makes_no_folder(write, text, flags, message):
    done = run("import", write("log", text), *flags)
    assert (done.status, done.stdout, message in done.stderr) == (1, "", True), done.stderr
    assert not Path("out").exists()


def test_a_file_over_the_limit_is_refused_unread():
    with Path("huge.log").open("wb") as sparse:
        sparse.truncate(10**9 + 1)
    assert "over the limit of 1 GB" in run("import", "huge.log", *LABELS).stderr


def test_the_campaign_may_lie_in_the_folder_that_is_read(write):
    write("a.txt", timed(1))
    for _ in range(2):
        assert len(run("import", ".", *LABELS).table) == 1
    assert "both a source and the output folder" in run("import", "out", "--out", "out").stderr
