"""Exploring a board by hand: commands, guests and files, and who holds the board meanwhile."""

import os
import signal
import subprocess
import sys

import pytest

import sbcvirt
from sbcvirt import SbcvirtError, System
from sbcvirt.notebook.declarations import declarations
from sbcvirt.study import connection
from tests.helpers import (
    inventory_with,
    is_running,
    leftovers,
    meanwhile,
    measure,
    probe,
    study_on,
    wait_for,
    write_cells,
)

DEBIAN, BUSYBOX = "lab-debian", "lab-busybox"
# Every byte, and the lines by which our own scripts mark their output.
BINARY = bytes(range(256)) * 2000 + b"\r\nsbcvirt-output-starts\nsbcvirt-command-edge 0\n\0"
PLACES = [(DEBIAN, None), (BUSYBOX, None), (BUSYBOX, "lxc"), (DEBIAN, "docker"), (DEBIAN, "podman")]
MAKE_IMAGE = """
mkdir -p root/app && tar -C root -cf layer.tar . && sum=$(sha256sum <layer.tar | cut -c 1-64)
printf '{"architecture":"%s","os":"linux","config":{"WorkingDir":"/app","Env":["KIND=own"]},
    "rootfs":{"type":"layers","diff_ids":["sha256:%s"]}}' $(dpkg --print-architecture) $sum >c.json
echo '[{"Config":"c.json","RepoTags":["tiny:1"],"Layers":["layer.tar"]}]' >manifest.json
tar -cf tiny.tar manifest.json c.json layer.tar
"""


@pytest.fixture
def connect(lab):
    yield lambda name=DEBIAN, inventory=lab.inventory: sbcvirt.connect(name, inventory)
    for left_open in list(connection._connections):
        left_open.close()


@pytest.mark.parametrize(("name", "platform"), PLACES)
def test_commands_and_files_on_a_board_and_in_a_guest(lab, connect, tmp_path, name, platform):
    (odd := tmp_path / "-it's $(odd) *").write_bytes(BINARY)
    (script := tmp_path / "mine.sh").write_text("#!/bin/sh\necho mine\n", encoding="utf-8")
    script.chmod(0o755)
    with connect(name) as board:
        place = board.guest(platform) if platform else board
        done = place.run(r"printf 'a\377\n'; echo b >&2; exit 3")
        assert (done.stdout, done.stderr, done.status) == ("a\udcff\n", "b\n", 3)
        assert repr(done) == "a\ufffd\nb\n[status 3]"
        assert place.run("no-such-program").status == 127
        assert place.run("kill 0").status != 0

        late = place.run("echo begun; env -i sleep 4321", timeout=3)
        assert (late.stdout, late.status, "after 3 s" in late.stopped) == ("begun\n", None, True)
        assert place.run("sleep 4321 &").status == 0
        assert not is_running(lab[name], "sleep 4321")

        place.put(odd)
        place.put(script, "new/folder/")
        assert place.run("cat ./-it* | wc -c; new/folder/mine.sh").stdout.split() == [
            str(len(BINARY)),
            "mine",
        ]
        assert place.get(odd.name, tmp_path / "back").read_bytes() == BINARY
        assert place.get("new/folder/mine.sh", f"{tmp_path}/in/") == tmp_path / "in" / "mine.sh"
    assert leftovers(lab[name]) == []


def test_a_guest_has_its_options_and_goes_with_its_files(lab, connect):
    board = connect()
    with board.guest(System("docker", cpus=1), memory_mib=64, needs="sysbench") as guest:
        assert guest.run("nproc; sysbench --version; : >mine").stdout.split()[:2] == ["1", "sysbench"]
        assert board.run("nproc; ls").stdout == "2\n"
        with pytest.raises(SbcvirtError, match="still running"):
            board.guest("lxc")
    with pytest.raises(SbcvirtError, match="closed"):
        guest.run("true")
    with pytest.raises(SbcvirtError, match=r"needs 9 .*cores, but"):
        board.guest("lxc", cpus=9)
    with board.guest("docker", network="nat") as guest:
        assert guest.run("ls").stdout == ""
        assert "eth0" in guest.run("cat /proc/net/dev").stdout and guest.address
    board.close()
    board.close()
    assert leftovers(lab[DEBIAN]) == []
    with pytest.raises(SbcvirtError, match="closed"):
        board.run("true")


def test_an_image_keeps_its_working_folder(lab, connect, tmp_path):
    (mine := tmp_path / "mine").write_bytes(BINARY)
    with lab.extra("lab-image") as own, connect(own.name) as board:
        made = board.run(MAKE_IMAGE)
        assert made.status == 0, made
        with board.guest("docker", image=str(board.get("tiny.tar", tmp_path))) as guest:
            guest.put(mine)
            assert guest.run("pwd; echo $KIND; ls").stdout.split() == ["/app", "own", "mine"]
            assert guest.get("/app/mine", tmp_path / "back").read_bytes() == BINARY


def test_a_program_that_is_installed_by_hand_is_found(lab, connect):
    with connect(BUSYBOX) as board:
        with pytest.raises(SbcvirtError, match="late-comer"):
            board.guest("native", needs="late-comer")
        board.run("printf '#!/bin/sh\\necho here\\n' >/usr/bin/late-comer; chmod +x /usr/bin/late-comer")
        with board.guest("native", needs="late-comer") as guest:
            assert guest.run("late-comer; rm /usr/bin/late-comer").stdout == "here\n"


def test_what_is_too_large_or_no_file_is_refused(lab, connect, tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "MOST_FILE_MIB", 1)
    (large := tmp_path / "large").write_bytes(bytes(2**20 + 1))
    (small := tmp_path / "small").write_bytes(BINARY)
    inventory = inventory_with(lab, tmp_path, {DEBIAN: {"user": "nosudo"}})
    with connect(DEBIAN, inventory) as board:
        board.run("head -c 1048577 /dev/zero >large; mkfifo pipe")
        for action, message in [
            (lambda: board.put(large), "over the limit"),
            (lambda: board.get("large", tmp_path / "back"), "over the limit"),
            (lambda: board.put(tmp_path), "not a regular file"),
            (lambda: board.put(tmp_path / "absent"), "No such file"),
            (lambda: board.put(small, "~/small"), "Write out the home folder"),
            (lambda: board.put(small, "pipe"), "not a regular file"),
            (lambda: board.put(small, "/usr/small"), "Permission denied"),
            (lambda: board.get(".", tmp_path / "back"), "not a regular file"),
            (lambda: board.get("absent", tmp_path / "back"), "no such file"),
            (lambda: board.run(["ls"]), "one string"),
            (lambda: board.run("ls", timeout=0), "positive number"),
            (lambda: board.guest("docker", cpu=1), "Did you mean 'cpus'"),
            (
                lambda: board.guest("docker", neighbours=sbcvirt.Neighbour("cpu")),
                "only while a study measures",
            ),
        ]:
            with pytest.raises(SbcvirtError, match=message):
                action()
        flood = board.run("yes")
        assert flood.status is None and "4 MiB" in flood.stopped and len(repr(flood)) < 30_000
    assert not (tmp_path / "back").exists()


def test_neither_a_study_nor_a_second_connection_harms_an_open_one(lab, connect, tmp_path):
    board = connect()
    (guest := board.guest("lxc")).run("echo kept >mine")
    study = study_on(lab, DEBIAN, tmp_path / "out")
    assert "`close()`" in measure(study, probe("echo value 1")).gap.item()
    with connect() as again:
        assert again is board
    alias = inventory_with(lab, tmp_path, {})
    alias.write_text(alias.read_text(encoding="utf-8").replace(f"s.{DEBIAN}]", "s.alias]"), encoding="utf-8")
    with pytest.raises(SbcvirtError, match="a notebook is connected"):
        connect("alias", alias)
    assert guest.run("cat mine").stdout == "kept\n"
    board.close()
    assert measure(study, probe("echo value 1")).value.item() == 1
    assert leftovers(lab[DEBIAN]) == []


def test_an_interrupt_ends_the_command_and_an_exception_frees_the_board(lab, connect):
    def interrupt():
        wait_for(lambda: is_running(lab[DEBIAN], "sleep 4322"))
        os.kill(os.getpid(), signal.SIGINT)

    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(ZeroDivisionError), connect() as board, board.guest("docker") as guest:
        with pytest.raises(KeyboardInterrupt), meanwhile(interrupt):
            guest.run("sleep 4322")
        signal.signal(signal.SIGINT, usual)
        assert not is_running(lab[DEBIAN], "sleep 4322")
        assert guest.run("echo again").stdout == "again\n"
        raise ZeroDivisionError
    assert leftovers(lab[DEBIAN]) == []


def test_a_guest_can_be_started_after_an_interrupt_in_its_making(lab):
    def interrupt():
        wait_for(lambda: fresh.run("ls /run/sbcvirt/self/docker/docker.sock", check=False).strip())
        os.kill(os.getpid(), signal.SIGINT)

    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    with lab.extra("lab-fresh") as fresh, sbcvirt.connect(fresh.name, lab.inventory) as board:
        with pytest.raises(KeyboardInterrupt), meanwhile(interrupt):
            board.guest("docker")
        signal.signal(signal.SIGINT, usual)
        assert board.guest("docker").run("echo again").stdout == "again\n"


def test_a_lost_link_is_made_again_unless_the_board_was_taken_meanwhile(lab, connect, tmp_path):
    board = connect(BUSYBOX)
    board.run("echo kept >mine")
    board._site.board.close()
    assert board.run("cat mine").stdout == "kept\n"
    board._site.board.close()
    assert measure(study_on(lab, BUSYBOX, tmp_path), probe("echo value 1")).value.item() == 1
    with pytest.raises(SbcvirtError, match=r"is closed\. Another sbcvirt has locked"):
        board.run("cat mine")
    assert leftovers(lab[BUSYBOX]) == []


@pytest.mark.parametrize("ending", ["", "import os; os._exit(0)"])
def test_a_program_that_ends_cleans_up_and_one_that_dies_is_swept(lab, connect, ending):
    program = f"import sbcvirt; sbcvirt.connect({BUSYBOX!r}, {str(lab.inventory)!r}).guest('lxc'); {ending}"
    subprocess.run([sys.executable, "-c", program], check=True)
    if ending:
        assert leftovers(lab[BUSYBOX])
        connect(BUSYBOX).close()
    assert leftovers(lab[BUSYBOX]) == []


def test_reading_a_notebooks_declarations_contacts_no_board(tmp_path, unused_port):
    notebook = write_cells(
        tmp_path / "mine.ipynb",
        "boards = ''",
        f"import sbcvirt\nboard = sbcvirt.connect('pi@127.0.0.1:{unused_port}')",
        "board.run('reboot')",
        "board.close()\nstudy = sbcvirt.Study('mine')",
        "study.measure(study.experiment('cpu', 'sysbench', systems=['native']))",
    )
    assert list(declarations(notebook, {}).experiments.declared) == ["cpu"]
