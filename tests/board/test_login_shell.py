"""What a user's shell start-up files print is no part of any command's output."""

import pytest

from sbcvirt.board.board import Board
from sbcvirt.support import shell
from tests.board.ssh.logins import entry
from tests.helpers import inventory_with, leftovers, measure, probe, study_on

BASHRC = "printf Welcome; printf Warning >&2; trap 'echo goodbye; echo farewell >&2; exit 0' EXIT"


@pytest.fixture
def talkative(lab, monkeypatch):
    """The user `tester` of lab-debian has a .bashrc that prints at the start and at the end."""
    monkeypatch.setenv("SBCVIRT_SUDO_PASSWORD", lab.password)
    board = lab["lab-debian"]
    board.run(f"cp ~tester/.bashrc /run/bashrc; echo {shell.word(BASHRC)} >~tester/.bashrc")
    yield board
    board.run("cat /run/bashrc >~tester/.bashrc")


@pytest.mark.parametrize("sudo", [False, True])
def test_a_command_has_only_its_own_output_and_status(lab, talkative, sudo):
    with Board("pi", entry(lab, user="tester", sudo=sudo)) as board:
        assert board.call("printf out; printf err >&2; exit 3") == (3, b"out", b"err")
        assert board.call("cat", data=b"a\0\xff\n") == (0, b"a\0\xff\n", b"")
        assert board.call_again("SBCVIRT_TEST=1", "printf out; exit 3", 30) == (3, b"out", b"")
        assert board.reconnect(5) == board.facts.boot


def test_a_study_is_measured_as_on_any_board(lab, talkative, tmp_path):
    inventory = inventory_with(lab, tmp_path, {"lab-debian": {"user": "tester"}})
    study = study_on(lab, "lab-debian", tmp_path / "out", inventory)
    assert list(measure(study, probe("echo value 7"), ["native", "lxc"]).value) == [7, 7]
    assert leftovers(talkative) == []
