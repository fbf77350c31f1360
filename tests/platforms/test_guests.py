"""Native runs and real LXC guests, through the product."""

import pytest

from sbcvirt import SbcvirtError, System
from sbcvirt.platforms.base import Guest
from tests.helpers import inventory_with, leftovers, log, measure, printed, probe, study_on

BOARDS = ["lab-debian", "lab-busybox"]
AWKWARD = """a b'c"d $(touch /tmp/injected) `touch /tmp/injected` $HOME \\n * ; é\nsecond line"""
# Fatal under a limit of 32 MiB. One process: with a pipeline, the kernel sometimes kills the shell too.
GREEDY = "dd if=/dev/zero of=/dev/null bs=60000000 count=1; echo value $?"


def setups(out):
    facts = {fact["id"]: fact["facts"] for fact in log(out, "facts")}
    return [facts[run["setup"]] for run in log(out)]


@pytest.mark.parametrize("board", BOARDS)
def test_each_instance_has_its_own_container_and_natives_have_none(lab, tmp_path, board):
    namespace = probe("echo value $(readlink /proc/self/ns/pid | tr -dc 0-9)")
    rows = measure(study_on(lab, board, tmp_path), namespace, ["native", "lxc"], vary={"instances": [3]})
    host = float(lab[board].run("readlink /proc/self/ns/pid | tr -dc 0-9"))
    assert list(rows[rows.platform == "native"].value) == [host] * 3
    assert len({host, *rows[rows.platform == "lxc"].value}) == 4
    assert leftovers(lab[board]) == []


def test_instances_can_share_guests(lab, tmp_path):
    namespace = probe("echo value $(readlink /proc/self/ns/pid | tr -dc 0-9)")
    rows = measure(study_on(lab, "lab-debian", tmp_path), namespace, [System("lxc", guests=2, instances=4)])
    assert sorted(rows.value.value_counts()) == [2, 2]


@pytest.mark.alone
def test_sixteen_guests_set_off_together(lab, tmp_path):
    clock = probe("echo value $(date +%s.%N)")
    rows = measure(study_on(lab, "lab-debian", tmp_path), clock, [System("lxc", instances=16)])
    (run,) = log(tmp_path)
    assert len(rows) == 16
    # Starting them one after another takes seconds.
    assert rows.value.max() - rows.value.min() < 0.5
    assert 0 < run["skew"] < 0.5


def check_limits(board, out, cpus):
    greedy = probe(f"grep Cpus_allowed_list /proc/self/status\n{GREEDY}")
    systems = [System(platform, cpus=1, memory_mib=32, instances=2) for platform in ("native", "lxc")]
    rows = measure(study_on(board.lab, board.name, out), greedy, systems)
    assert list(rows.value) == [137] * 4
    assert [text.split()[1] for text in printed(out)] == [str(cpu) for cpu in cpus] * 2
    for setup in setups(out):
        assert [(guest["cpus"], guest["memory"]) for guest in setup["guests"]] == [
            ([c], 32 << 20) for c in cpus
        ]
        assert [guest["swap"] for guest in setup["guests"]] == [0, 0]
    assert leftovers(board) == []
    return rows


def test_limits_bind_native_and_lxc_alike(lab, tmp_path):
    first, _, last = (
        lab["lab-debian"]
        .run("cat /sys/fs/cgroup/cpuset/cpuset.cpus")
        .strip()
        .replace(",", "-")
        .partition("-")
    )
    check_limits(lab["lab-debian"], tmp_path, [int(first), int(last or first)])


def test_limits_under_cgroup_v2(arm_board, tmp_path):
    rows = check_limits(arm_board, tmp_path, [0, 1])
    assert set(rows.origin) == {"emulated"}
    assert all("out of memory" in health for health in rows.health)


def test_limits_on_busybox(lab, tmp_path):
    systems = [System(platform, cpus=1, memory_mib=24) for platform in ("native", "lxc")]
    measure(study_on(lab, "lab-busybox", tmp_path), probe("echo value 1"), systems)
    assert [setup["guests"][0]["memory"] for setup in setups(tmp_path)] == [24 << 20] * 2


def test_a_limit_that_does_not_take_fails_the_run(lab, tmp_path, monkeypatch):
    monkeypatch.setattr(Guest, "cpu_text", "")
    rows = measure(study_on(lab, "lab-debian", tmp_path), probe("echo value 1"), [System("lxc", cpus=1)])
    assert rows.gap[0].startswith("The limits were not applied")
    assert leftovers(lab["lab-debian"]) == []


def test_guests_of_a_small_board_share_its_root_read_only(lab, tmp_path):
    writer = probe(
        "touch here /tmp/mine || exit; touch /etc/x || touch /bin/x || touch /usr/x; echo value $?"
    )
    rows = measure(study_on(lab, "lab-busybox", tmp_path), writer, ["lxc"])
    assert list(rows.value) == [1]
    assert setups(tmp_path)[0]["mount"] == "read-only"
    assert lab["lab-busybox"].run("ls /tmp/mine /etc/x", check=False) == ""


def test_a_built_root_has_the_tools_and_each_guest_starts_clean(lab, tmp_path):
    board = lab["lab-debian"]
    board.run("printf '#!/bin/sh\\necho value 7\\n' >/usr/local/bin/mine; chmod +x /usr/local/bin/mine")
    command = "[ ! -e /etc/seen ] && touch /etc/seen && ! command -v sshd && sysbench --version && mine"
    rows = measure(
        study_on(lab, "lab-debian", tmp_path), probe(command, needs=["sysbench", "mine"]), ["lxc"], 2
    )
    assert list(rows.value) == [7, 7]
    assert printed(tmp_path)[0].startswith(board.run("sysbench --version"))
    assert rows.guest_start.nunique() == 2


def test_the_users_root_is_used_and_never_changed(lab, tmp_path):
    board, root = lab["lab-debian"], "/var/tmp/my root, $(id)"
    measure(study_on(lab, "lab-debian", tmp_path / "first"), probe("echo value 1"), ["lxc"])
    board.run(f"cp -a /var/lib/sbcvirt/image '{root}'; echo value 42 >'{root}/etc/mine'")
    inventory = inventory_with(lab, tmp_path, {"lab-debian": {"guest_root": root}})
    study = study_on(lab, "lab-debian", tmp_path / "out", inventory)
    assert list(measure(study, probe("cat /etc/mine; rm /etc/mine"), ["lxc"]).value) == [42]
    lacking = measure(study, probe("ssh -V", needs=["sshd"]), ["lxc"], name="lacking")
    assert lacking.gap[0].startswith("The guests' root folder is missing the program sshd")
    assert board.run(f"cat '{root}/etc/mine'; rm -r '{root}'") == "value 42\n"


@pytest.mark.parametrize("board", BOARDS)
def test_settings_and_paths_stay_text(lab, tmp_path, board):
    workdir = """/var/tmp/my "disk" $(touch injected), 'here'"""
    lab[board].run("""mkdir -p '/var/tmp/my "disk" $(touch injected), '"'here'" """)
    inventory = inventory_with(lab, tmp_path, {board: {"workdir": workdir}})
    echo = probe('printf "%s\\n" "$text"; echo value 1', settings={"text": AWKWARD})
    systems = ["native", "lxc", System("native", cpus=1)]
    rows = measure(study_on(lab, board, tmp_path / "a b $(c)", inventory), echo, systems)
    assert list(rows.value) == [1] * 3
    assert printed(tmp_path / "a b $(c)") == [f"{AWKWARD}\nvalue 1\n"] * 3
    assert lab[board].run("find /tmp /var/tmp/ /root /run -name injected; rm -r /var/tmp/my*") == ""
    assert leftovers(lab[board]) == []


def test_output_is_kept_byte_for_byte(lab, tmp_path):
    measure(study_on(lab, "lab-busybox", tmp_path), probe(r"printf '\377\000é\nvalue 1\n'"), ["lxc"])
    assert printed(tmp_path)[0].encode(errors="surrogateescape") == b"\xff\x00" + "é\nvalue 1\n".encode()


def test_without_root_native_runs_and_lxc_says_why_not(lab, tmp_path):
    inventory = inventory_with(lab, tmp_path, {"lab-debian": {"user": "nosudo"}})
    study = study_on(lab, "lab-debian", tmp_path / "out", inventory)
    rows = measure(study, probe("echo value $(id -u)"), ["native", "lxc"]).set_index("platform")
    assert rows.value["native"] == float(lab["lab-debian"].run("id -u nosudo"))
    assert rows.gap["lxc"].startswith("LXC needs root on lab-debian")
    assert leftovers(lab["lab-debian"]) == []


@pytest.mark.usefixtures("new_local")  # it takes its turn with the other tests on this machine
def test_local_board(tmp_path):
    inventory = tmp_path / "boards.toml"
    inventory.write_text(
        f'[boards.here]\naddress = "local"\nsudo = false\nworkdir = "{tmp_path}"', encoding="utf-8"
    )
    study = study_on(None, "here", tmp_path / "out", inventory)
    assert list(
        measure(study, probe("echo value $((instance * 2))"), [System("native", instances=2)]).value
    ) == [2, 4]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["boards.toml", "out"]


def test_a_missing_tool_or_platform_is_a_gap_and_nothing_measured_is_an_error(lab, tmp_path):
    with lab.extra("lab-bare", root="bare"):
        study = study_on(lab, "lab-bare", tmp_path)
        assert "apt-get install sysbench" in measure(study, "sysbench").gap[0]
        with pytest.raises(SbcvirtError, match=r"Nothing could be measured(.|\n)*sysbench is not installed"):
            study.finish()
        rows = measure(study, probe("echo value 1"), ["native", "lxc"], name="other").set_index("platform")
        assert rows.value["native"] == 1
        assert "apt-get install lxc" in rows.gap["lxc"]
        study.finish()


def test_space_is_checked_first_and_tmpfs_counts_as_memory(lab, tmp_path):
    tools = tmp_path / "tools"
    tools.mkdir()
    (tools / "big").write_bytes(bytes(40 << 20))
    (tools / "huge").write_bytes(bytes(70 << 20))
    with lab.extra("lab-small", root="busybox", memory_mib=128) as board:
        inventory = inventory_with(lab, tmp_path, {"lab-small": {"tools": str(tools)}})
        study = study_on(lab, "lab-small", tmp_path / "out", inventory)
        assert measure(study, probe("huge", needs=["huge"]), name="a").gap[0].startswith("Not enough space")
        hungry = {"memory": lambda _: 90e6}
        assert "counting as memory" in measure(study, probe("big", needs=["big"], **hungry), name="b").gap[0]
        assert list(measure(study, probe("echo value 1", **hungry), name="c").value) == [1]
        assert board.run("ls -A /tmp/lib") == ""


def test_removal_never_goes_through_a_mount(lab, tmp_path):
    with lab.extra("lab-mounts") as board:
        board.run("mkdir /srv/thesis; echo precious >/srv/thesis/draft")
        study = study_on(lab, board.name, tmp_path)
        measure(study, probe("mkdir inside && mount --bind /srv/thesis inside && echo value 1"))
        with pytest.raises(SbcvirtError, match="something is still mounted"):
            study.finish()
        assert board.run("cat /srv/thesis/draft") == "precious\n"


def test_a_workdir_that_is_a_shared_mount_with_a_space_gets_no_guest_mounts(lab, tmp_path):
    with lab.extra("lab-usb", root="busybox") as board:
        board.run(
            "mkdir '/tmp/my stick'; mount -t tmpfs tmpfs '/tmp/my stick'\nmount --make-shared '/tmp/my stick'"
        )
        inventory = inventory_with(lab, tmp_path, {board.name: {"workdir": "/tmp/my stick"}})
        rows = measure(study_on(lab, board.name, tmp_path / "out", inventory), probe("echo value 1"), ["lxc"])
        assert list(rows.value) == [1]
        assert leftovers(board) == []


@pytest.mark.alone
@pytest.mark.sees_load
def test_instances_that_do_not_set_off_together_taint_the_run(lab, tmp_path):
    # Hold one instance at the gate, as a starved scheduler would.
    hold = "(sleep 0.2; kill -STOP $PPID; sleep 3; kill -CONT $PPID) >/dev/null 2>&1 &"
    late = probe("echo value 1", prepare=f'[ "$instance" = 1 ] && sleep 1 || {{ {hold} }}')
    rows = measure(study_on(lab, "lab-debian", tmp_path, tainted="keep"), late, settings={"instances": 2})
    assert rows.health.str.contains("instances started apart").all()


@pytest.mark.alone
def test_guests_on_a_board_with_a_cpu_quota_share_it_evenly(lab, tmp_path):
    with lab.extra("lab-quota", cpus=[0], cpu_quota=0.5) as board:
        study = study_on(lab, board.name, tmp_path)
        rows = measure(study, "sysbench", ["lxc"], settings={"instances": 4, "events": 800})
    times = rows.value[rows.metric == "time"]
    assert times.min() > 0.6 * times.max()
