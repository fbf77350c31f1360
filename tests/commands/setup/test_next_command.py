"""`doctor`, `setup` and the message for a missing tool print a command that can be pasted."""

import shlex

import pytest

from sbcvirt.benchmarks.base import Tool
from sbcvirt.board import tools
from sbcvirt.board.board import Board
from sbcvirt.commands.doctor import examine
from sbcvirt.commands.setup.setup import set_up
from sbcvirt.commands.survey import experiments_of
from sbcvirt.inventory.inventory import Inventory
from sbcvirt.support.errors import SbcvirtError
from tests.commands.calling import study_needing


@pytest.fixture(autouse=True)
def with_apt(monkeypatch):
    """The advice must not depend on the computer that runs the tests. No test here installs anything."""
    monkeypatch.setattr(tools, "package_manager", lambda _: "apt")


@pytest.fixture
def study(tmp_path):
    (folder := tmp_path / "my studies").mkdir()
    return lambda program: str(study_needing(folder, program))


def test_doctor_ends_with_the_setup_command(local, study):
    notebook = study("absent")
    lines = list(examine(Inventory(local.inventory), "local", experiments_of([notebook]), [notebook]))
    assert "\nHow to fix this" in lines and "absent is not installed on local. Run the command" in lines[-3]
    words = ["sbcvirt", "setup", "local", "--study", notebook, "--inventory", str(local.inventory)]
    assert shlex.split(lines[-1]) == words


def test_doctor_suggests_no_setup_that_would_not_help(local, study, monkeypatch):
    monkeypatch.setattr(tools, "package_manager", lambda _: None)
    report = "\n".join(examine(Inventory(local.inventory), "local", experiments_of([study("absent")])))
    fixes = report.partition("How to fix this")[2]
    assert "Install it there" in fixes and "setup" not in fixes and "below" not in fixes


@pytest.mark.parametrize("named", [True, False])
def test_setup_ends_with_the_run_command_if_it_was_given_a_study(local, study, capsys, named):
    notebook, choices = study("sh"), {"yes": False, "offline": False, "reboot": False}
    studies = [notebook] if named else []
    set_up(Inventory(local.inventory), "local", experiments_of([notebook]), studies=studies, **choices)
    run = ["sbcvirt", "run", notebook, "--board", "local", "--inventory", str(local.inventory)]
    last = capsys.readouterr().err.splitlines()[-1]
    assert shlex.split(last) == run if named else last == "local is ready."


def test_setup_without_consent_prints_the_command_with_yes(local, study):
    notebook, choices = study("absent"), {"yes": False, "offline": True, "reboot": False}
    with pytest.raises(SbcvirtError, match="Nothing was changed") as refusal:
        set_up(Inventory(local.inventory), "local", experiments_of([notebook]), studies=[notebook], **choices)
    flags = ["--study", notebook, "--offline", "--yes", "--inventory", str(local.inventory)]
    assert shlex.split(str(refusal.value).split("`")[1]) == ["sbcvirt", "setup", "local", *flags]


def test_a_peer_is_not_set_up_as_if_it_were_a_board(local):
    name, entry = Inventory(local.inventory).find("local")
    tool = Tool("absent", packages={"apt": "absent"})
    with Board(name, entry) as board, Board(name, entry, as_root=False) as peer:
        assert f"Run {entry.command('setup')}, and add --study" in str(tools.MissingTool(board, tool))
        assert "`sbcvirt setup` for the board that uses this peer" in str(tools.MissingTool(peer, tool))
