"""A missing program fails its run, a flood of output ends it, and the clock that times it never jumps."""

import shutil
import subprocess

import pytest

from sbcvirt.experiment.commands import check_programs_were_found, guarded
from sbcvirt.support import shell
from sbcvirt.support.errors import ParseError
from tests.helpers import leftovers, log, measure, probe, study_on

SHELLS = [["dash"], ["bash", "--posix"], ["busybox", "sh"]]


@pytest.fixture(params=SHELLS, ids=lambda words: words[0])
def run(request, tmp_path):
    if not shutil.which(request.param[0]):
        pytest.skip(f"{request.param[0]} is not installed")

    def run(command, **options):
        done = subprocess.run(
            [*request.param, "-uc", guarded(command)],
            cwd=tmp_path,
            capture_output=True,
            encoding="utf-8",
            start_new_session=True,
        )
        check_programs_were_found(probe("", **options), f"{done.stdout}\n{done.stderr}")
        return done.returncode, done.stdout

    return run


@pytest.mark.parametrize(
    "command",
    [
        "no-zip </dev/null | wc -c",
        "no-zip </dev/null 2>/dev/null | wc -c",
        "no-zip 2>&1 | wc -c",
        "echo a | LEVEL=9 no-zip 2>log; echo 1",
        "exec 2>/dev/null\nfor i in 1 2; do no-zip; done; echo 1",
        "printf ... >&2; size=$(no-zip); echo 1",
        "no-zip & wait; echo 1",
        "case 1 in 1) no-zip 2>/dev/null | wc -c ;; esac",
        "tool=no-zip; $tool | wc -c",
        "(exec no-zip) | cat",
        "env no-zip | cat",
        "echo a | xargs no-zip; echo 1",
        "timeout 5 no-zip | cat",
        "nice no-zip | cat",
        "echo no-zip >script; sh script; bash script; echo 1",
        "no-zip 2>/dev/null || echo another program",
    ],
)
def test_a_missing_program_is_named_wherever_it_stands(run, command):
    with pytest.raises(ParseError, match="probe needs no-zip, which was not found"):
        run(command)


@pytest.mark.parametrize(
    "command",
    [
        "if command -v no-zip >/dev/null 2>&1; then no-zip; else echo 1; fi",
        "for tool in no-zip; do command -v $tool 2>&1 && no-zip; done; echo 1",
        "work() { echo 1; }\nwork 2>&1",
        "case b in\nno-zip) no-zip ;;\na | b) echo 1 2>&1 ;;\nesac",
        "cat 2>&1 <<END\n1\nEND",
        "mkdir bin; echo 'echo 1' >bin/late; chmod +x bin/late; PATH=$PWD/bin:$PATH\nlate 2>&1",
        "echo 'key: not found' >&2; echo 'GET /a: not found' >&2; cat absent; echo 1 # a comment",
        "echo 'GET /a: 404: page: not found' >&2; echo 1",
        "trap 'kill 0' EXIT; sleep 2 & echo 1",
        "tidy() { kill 0; }; trap tidy EXIT; sleep 2 & echo 1; exit 0",
    ],
)
def test_a_sound_command_does_what_it_would_by_hand(run, command):
    assert run(command) == (0, "1\n")


@pytest.mark.parametrize("run", [["dash"], ["busybox", "sh"]], indirect=True)
def test_a_missing_program_is_named_by_its_path(run):
    with pytest.raises(ParseError, match="needs /usr/bin/no-zip"):
        run("echo $(echo a | /usr/bin/no-zip 2>&1 | wc -c)")


def test_the_status_is_the_commands_own(run):
    assert run("sh -c 'exit 3' 2>&1") == (3, "")


def test_a_program_may_be_declared_optional(run):
    assert run("no-zip | cat; echo 1", may_lack="no-*") == (0, "1\n")


def test_a_program_that_only_the_guest_lacks_fails_only_there(lab, tmp_path):
    squeeze = probe("echo value $(echo text | bzip2 | wc -c)")
    rows = measure(study_on(lab, "lab-debian", tmp_path), squeeze, ["native", "lxc"]).set_index("platform")
    assert rows.value["native"] > 0
    assert rows.value.isna()["lxc"]
    assert "probe needs bzip2, which was not found" in rows.gap["lxc"]


@pytest.mark.parametrize(
    ("name", "system", "flood"),
    [
        ("lab-debian", "native", "trap '' PIPE; while :; do yes >&2; done"),
        ("lab-debian", "lxc", "while :; do yes; done"),
        ("lab-busybox", "native", "while :; do yes; done"),
    ],
)
def test_a_benchmark_that_prints_for_ever_is_stopped(lab, tmp_path, name, system, flood):
    measure(study_on(lab, name, tmp_path), probe(flood, version="yes"), [system], timeout=60)
    (record,) = log(tmp_path)
    assert record["status"] == "failed"
    assert "printed more than its limit of 16 MiB" in record["reason"]
    assert (tmp_path / "raw.jsonl").stat().st_size < 200_000
    assert leftovers(lab[name]) == []


def test_a_flood_is_stopped_on_this_machine_too(local, tmp_path):
    measure(study_on(local, "local", tmp_path), probe("while :; do yes; done"), timeout=60)
    (record,) = log(tmp_path)
    assert "printed more than its limit of 16 MiB" in record["reason"]
    assert list(local.workdir.iterdir()) == []


def test_a_missing_program_fails_its_run(local, tmp_path):
    rows = measure(study_on(local, "local", tmp_path), probe("echo value $(echo text | no-zip | wc -c)"))
    assert rows.value.isna().all()
    assert "probe needs no-zip, which was not found" in rows.gap[0]


def test_long_output_within_the_limit_and_a_talkative_server_are_no_fault(lab, tmp_path):
    talkative = probe(
        "yes | head -c 3000000; echo value 1",
        server='yes | head -c 20000000; exec iperf3 -s -p "$port"',
        server_needs="iperf3",
    )
    assert list(measure(study_on(lab, "lab-debian", tmp_path), talkative).value) == [1]
    assert len(log(tmp_path, "raw")[0]["outputs"][0]["stdout"]) == 3_000_008


@pytest.mark.parametrize(("name", "user"), [("lab-debian", "root"), ("lab-debian", "tester")])
def test_our_clock_counts_from_the_boot_and_not_from_the_date(lab, name, user):
    script = shell.library("board/basics") + "cut -d ' ' -f 1 /proc/uptime; now; cut -d ' ' -f 1 /proc/uptime"
    before, now, after = map(float, lab[name].run(shell.call("su", user, "-c", script)).split())
    assert before <= now <= after + 0.01
