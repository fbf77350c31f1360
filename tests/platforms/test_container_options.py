"""Each option is given to a real container, and the benchmark in it looks for itself."""

import os

import pytest

from sbcvirt import Benchmark, Metric, SbcvirtError, Study, System, compare
from tests.helpers import leftovers, log, measure, printed, probe, study_on
from tests.platforms.test_guests import setups

CONTAINERS = ["lxc", "docker", "podman"]
SYS_NICE, CHOWN = 1 << 23, 1
STATUS = "sed -n 's/^Seccomp:\\s*/value /p; s/^CapBnd:\\s*//p' /proc/self/status; ulimit -Sn; ulimit -Hn"
# The share of one core that a busy loop gets.
BUSY = probe(
    "timeout 1 sh -c 'while :; do :; done'; times >times; "
    "awk -F '[ms ]' 'END { print \"value\", $2 + $5 }' times"
)


@pytest.fixture(scope="module")
def board(lab):
    with lab.extra("lab-options", cpus=sorted(os.sched_getaffinity(0))[:2]) as board:
        yield board
        assert leftovers(board) == []


@pytest.mark.parametrize("platform", CONTAINERS)
def test_seccomp_capabilities_and_ulimits_reach_the_container(lab, board, tmp_path, platform):
    changed = {
        "seccomp": False,
        "capabilities": ["SYS_NICE", "-chown"],
        "ulimits": "nofile=100:200,nproc=999",
    }
    systems = [platform, System(platform, **changed), System(platform, capabilities="-all,cap_sys_nice")]
    rows = measure(study_on(lab, board.name, tmp_path, profile="paper"), probe(STATUS), systems)
    usual, loose, least = (text.splitlines() for text in printed(tmp_path))
    assert (usual[1], loose[1:]) == ("value 2", ["value 0", "100", "200"])
    assert int(usual[0], 16) & CHOWN and int(loose[0], 16) & (SYS_NICE | CHOWN) == SYS_NICE
    assert int(least[0], 16) == SYS_NICE
    assert setups(tmp_path)[1]["guests"][0]["ulimits"] == {"nofile": "100 200", "nproc": "999 999"}
    assert sorted(rows.seccomp) == [False, True, True]


@pytest.mark.parametrize("platform", ["native", *CONTAINERS])
def test_a_part_of_a_core(lab, board, tmp_path, platform):
    rows = measure(study_on(lab, board.name, tmp_path), BUSY, [System(platform, cpus=0.2)])
    assert 0 < rows.value.item() < 0.3
    assert setups(tmp_path)[0]["guests"][0]["quota"] == 0.2


@pytest.mark.parametrize(("engine", "runtime"), [("docker", "crun"), ("podman", "runc")])
def test_a_named_runtime_and_extra_arguments(lab, board, tmp_path, engine, runtime):
    text = "it's $(a) `b`; c"
    system = System(
        engine, runtime=runtime, engine_args=["-e", f"TEXT={text}", "--shm-size=5m", "--read-only"]
    )
    shows = probe('echo "$TEXT"; touch /new || df -k /dev/shm | awk \'END { print "value", $2 }\'')
    assert list(measure(study_on(lab, board.name, tmp_path), shows, [system]).value) == [5120]
    assert printed(tmp_path)[0].splitlines()[0] == text
    assert setups(tmp_path)[0]["runtime"] == runtime


@pytest.mark.parametrize("engine", ["docker", "podman"])
def test_an_unknown_flag_is_refused_before_any_run(lab, board, tmp_path, engine):
    with pytest.raises(SbcvirtError, match=r"refuses the engine_args.*--shm-sise"):
        measure(
            study_on(lab, board.name, tmp_path), BUSY, ["native", System(engine, engine_args="--shm-sise 1g")]
        )
    assert not [run for run in log(tmp_path) if run["status"] == "ok"]


def test_what_the_board_lacks_is_skipped_with_the_reason(lab, board, tmp_path):
    systems = [System("docker", runtime="absent"), System("lxc", apparmor=False)]
    gaps = " ".join(measure(study_on(lab, board.name, tmp_path), BUSY, systems).gap)
    assert "has no runtime absent" in gaps and "AppArmor is already off" in gaps


def test_the_default_can_be_the_baseline_and_mitigations_are_recorded(lab, board, tmp_path):
    systems = ["podman", System("podman", seccomp=False)]
    rows = measure(study_on(lab, board.name, tmp_path), probe("echo value 1"), systems)
    assert list(compare(rows, "seccomp=True").ratio) == [1]
    facts = next(fact["facts"] for fact in log(tmp_path, "facts") if "mitigations" in fact["facts"])
    flaws = board.run("grep -Lx 'Not affected' /sys/devices/system/cpu/vulnerabilities/*", check=False)
    assert sorted(facts["mitigations"]) == [path.rpartition("/")[2] for path in flaws.split()]


def test_a_benchmarks_setting_may_have_the_name_of_an_option(lab, board, tmp_path):
    own = probe('echo "value $runtime"; echo "$image"', settings={"runtime": 1, "image": "My Cat.PNG"})
    rows = measure(study_on(lab, board.name, tmp_path), own, ["native", "podman"], vary={"runtime": [2, 3]})
    assert sorted(rows.value) == [2, 2, 3, 3] and "My Cat.PNG" in printed(tmp_path)[0]


def test_lists_and_text_are_the_same_system():
    typed = System("docker", capabilities="net_admin, -CAP_CHOWN", ulimits="nofile=9", engine_args="-v a:/b")
    listed = System(
        "docker", capabilities=["-chown", "+NET_ADMIN"], ulimits={"nofile": 9}, engine_args=["-v", "a:/b"]
    )
    assert typed.options == listed.options == System("docker", **typed.options).options
    assert System("docker", engine_args=[], cpus=2.0).options == {"cpus": 2}


@pytest.mark.parametrize(
    ("platform", "options", "message"),
    [
        ("docker", {"capabilities": ["sys_nise"]}, "sys_nice"),
        ("docker", {"ulimits": "nofile"}, "nofile=SOFT:HARD"),
        ("docker", {"ulimits": "nofile=9:4"}, "above the hard one"),
        ("docker", {"capabilities": "chown,-chown"}, "conflicting values"),
        ("docker", {"ulimits": "locks=1"}, "ulimit 'locks'"),
        ("docker", {"engine_args": ["alpine"]}, "does not follow a flag"),
        ("docker", {"engine_args": ["--shm-size 1g"]}, "separate items"),
        ("docker", {"engine_args": ["--net", "host"]}, "option `network`"),
        ("docker", {"engine_args": [1]}, "list of strings"),
        ("docker", {"seccomp": "off"}, "False, True"),
        ("docker", {"runtime": "a b"}, "such as 'crun'"),
        ("docker", {"cpus": 0}, "from 0.01 up"),
        ("docker", {"cpus": float("nan")}, "from 0.01 up"),
        ("docker", {"inside": "kvm", "image": "app"}, "cannot use `image`"),
        ("xen", {"cpus": 0.5}, "whole number"),
        ("lxc", {"image": "app"}, "lxc option 'image'"),
    ],
)
def test_bad_options_are_refused_without_a_board(platform, options, message):
    with pytest.raises(SbcvirtError, match=message):
        benchmark = Benchmark("one", "echo 1", {"n": Metric("count", "(1)")})
        Study("overhead").experiment("one", benchmark, systems=[System(platform, **options)])
