"""`sbcvirt clean`."""

import signal

from sbcvirt.board.board import Board
from sbcvirt.board.session import Session
from sbcvirt.inventory.inventory import Inventory
from tests.commands.calling import sbcvirt
from tests.helpers import Controller, is_running, leftovers, wait_for, write_notebook

HANGS = """
hangs = Benchmark('hangs', 'sleep 4321', {'n': Metric('count', '(1)')}, needs=['sleep'],
                  server='exec iperf3 -s -p "$port"', server_needs=['iperf3'])
declared = [study.experiment('hangs', hangs, systems=[System('lxc', network='bridge')], repetitions=1)]
"""


def test_it_refuses_a_board_in_use_and_removes_what_a_killed_run_left(lab, tmp_path):
    peer, study = lab["lab-peer"], write_notebook(tmp_path / "hangs.ipynb", HANGS)
    with lab.extra("lab-littered") as board:
        board.run("ip link add theirs0 type bridge; mkdir /var/lib/sbcvirt-notes")
        clean = ("clean", board.name, "--inventory", lab.inventory)
        run = ("run", study, "--board", board.name, "--inventory", lab.inventory, "--out", tmp_path / "out")
        with Controller(tmp_path / "said", *run) as controller:
            wait_for(lambda: is_running(peer, "sleep 4321"))
            assert f"`sbcvirt clean {board.name} --force --inventory " in sbcvirt(*clean).error
            assert is_running(peer, "sleep 4321")
            controller.send(signal.SIGKILL)
        report = sbcvirt("doctor", board.name, "--inventory", lab.inventory, "--study", study).out
        assert "guest " in report and f"--inventory {lab.inventory}` removes these" in report

        with Board(*Inventory(lab.inventory).find("lab-peer")) as host, Session(host, "another") as other:
            removed = sbcvirt(*clean).out
            assert other.step("go on", "echo here").text("out") == "here\n"

        for thing in (
            "lab-littered: guest ",
            "lab-littered: /var/lib/sbcvirt/image",
            "lab-peer: /run/sbcvirt",
        ):
            assert thing in removed
        assert not leftovers(board) and not is_running(peer, "sleep 4321")
        assert board.run("ls -d /var/lib/sbcvirt* /sys/class/net/theirs0").split() == [
            "/sys/class/net/theirs0",
            "/var/lib/sbcvirt-notes",
        ]
        assert sbcvirt(*clean) == ("", "There was nothing to remove on lab-littered.\n", "")


def test_force_ends_the_work_of_another_sbcvirt(lab):
    board = lab["lab-busybox"]
    with Board(*Inventory(lab.inventory).find(board.name)) as host:
        Session(host).__enter__().launch("sleep 4322", 60)
        wait_for(lambda: is_running(board, "sleep 4322"))
        assert sbcvirt("clean", board.name, "--inventory", lab.inventory, "--force").error == ""
        assert not leftovers(board)


def test_a_folder_that_sbcvirt_did_not_make_is_left_alone(lab):
    with lab.extra("lab-theirs", root="bare") as board:
        board.run("mkdir /var/lib/sbcvirt; echo kept >/var/lib/sbcvirt/thesis")
        assert "was not made by sbcvirt" in sbcvirt("clean", board.name, "--inventory", lab.inventory).error
        assert board.run("cat /var/lib/sbcvirt/thesis") == "kept\n"
