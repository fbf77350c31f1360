"""No name in the results stands for two boards, and no board that is asked for is dropped."""

import pytest

from sbcvirt import SbcvirtError, Study
from sbcvirt.commands.sweep import grid
from sbcvirt.inventory.inventory import Inventory
from tests.command import run


@pytest.fixture
def host(ssh_home, tmp_path, monkeypatch, unused_port):
    """A closed port, which is also the alias `desk` and the entries `pi` and `localhost`."""
    host = f"127.0.0.1:{unused_port}"
    (ssh_home / "hosts").write_text(f"Host desk\nHostName 127.0.0.1\nPort {unused_port}\n", encoding="utf-8")
    addresses = {"pi": f"a@{host}", "localhost": f"b@{host}", "desk": "c@desk"}
    text = "".join(f'[boards.{name}]\naddress = "{address}"\n' for name, address in addresses.items())
    (tmp_path / "boards.toml").write_text(text, encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    return host


@pytest.mark.parametrize("command", ["plan", "run"])
def test_two_users_of_one_host_are_refused_before_any_login(host, tmp_path, command):
    done = run(command, "start_here", "--board", f"a@{host}", "--board", f"b@{host}")
    assert done.status == 1
    assert f"a@{host} and b@{host} would both be called {host}" in done.stderr
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize("boards", ["desk,root@desk", "local,me@local", "a@[::1],b@[::1]"])
def test_an_address_cannot_take_the_name_of_another_board(host, boards):
    with pytest.raises(SbcvirtError, match="would both be called"):
        Study("test", boards=boards)


def test_an_address_cannot_take_the_name_of_an_entry_for_another_host(host):
    with pytest.raises(SbcvirtError, match=f"uses that name for b@{host}"):
        Study("test", boards="me@localhost")
    assert Inventory().by_name(["root@desk"]) == {"desk": "root@desk"}


def test_entries_tell_the_users_of_one_host_apart_and_a_repeat_is_no_clash(host):
    boards = ["pi", "localhost", f"c@{host}", f"c@{host}", "pi"]
    assert Inventory().by_name(boards) == {"pi": "pi", "localhost": "localhost", host: f"c@{host}"}


def test_a_sweep_gives_each_user_a_campaign(host, tmp_path):
    (file := tmp_path / "users.yml").write_text(
        f"studies: overhead\nboards: [a@{host}, b@{host}]", encoding="utf-8"
    )
    assert len({job.folder for job in grid.read(file).jobs}) == 2


@pytest.mark.parametrize("first", [("--board", "pi"), ("-p", "boards", "pi")])
def test_a_later_parameter_does_not_drop_an_earlier_board(host, first):
    done = run("plan", "start_here", *first, "-p", "boards", "desk")
    assert done.status == 1 and "boards is given twice, as pi and as desk" in done.stderr


def test_a_suggested_command_names_the_board_as_the_user_did(tmp_path):
    file = tmp_path / "my boards.toml"
    file.write_text('[boards."pi 4"]\naddress = "pi@127.0.0.1"\n', encoding="utf-8")
    inventory = Inventory(file)
    assert inventory.find("pi 4")[1].command("setup") == f"`sbcvirt setup 'pi 4' --inventory '{file}'`"
    by_address = inventory.find("me@127.0.0.1:2222")[1]
    assert by_address.command("clean", "--force") == "`sbcvirt clean me@127.0.0.1:2222 --force`"
