import re
from pathlib import Path

import pytest

from sbcvirt import meters
from sbcvirt.board.entry import Medium
from sbcvirt.inventory.inventory import Entry, Inventory
from sbcvirt.support.errors import SbcvirtError

pytestmark = pytest.mark.usefixtures("ssh_home")
PI = '[boards.pi4]\naddress = "pi@127.0.0.1"\n'
DOCS = Path(__file__).parents[2] / "docs" / "reference" / "boards.md"


@pytest.fixture
def read(tmp_path):
    def inventory(text, encoding="utf-8"):
        (tmp_path / "boards.toml").write_bytes(text.encode(encoding))
        return Inventory(tmp_path / "boards.toml")

    return inventory


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[boards.pi4]\nadress = "x"', "board pi4: Unknown key 'adress'. Did you mean 'address'"),
        ("[boards.pi4]\nsudo = true", "board pi4: address: Field required"),
        (PI + 'storage.ssd = { pth = "/mnt" }', "Unknown key 'pth'. Did you mean 'path'"),
        (PI + 'user = "pi"', 'remove user, and write address = "user@host:port"'),
        (PI.replace("boards", "board"), "Unknown table 'board'. Did you mean 'boards'"),
        (PI.replace("[boards.pi4]", "[[boards]]"), "goes under [boards.NAME]"),
        (PI.replace(".pi4", ""), "goes under [boards.NAME]"),
        (PI.replace("pi4", "pi4.local"), '[boards."pi4.local"]'),
        (PI.replace("pi4", '"a,b"'), "without commas"),
        (PI.replace("pi@", "pi @"), "board pi4: address: That is not a board's address"),
        (PI.replace('.1"', '.1:70000"'), "not a board's address"),
        (PI + 'sudo = "sometimes"', "sudo: Input should be a valid boolean"),
        (PI + "cool_celsius = true", "cool_celsius: give a number"),
        (PI + "cool_celsius = nan", "cool_celsius: Input should be a finite number"),
        (PI + "link_mbit = 0", "link_mbit: Input should be greater than 0"),
        (PI + "lan_address = 5", "lan_address: Input is not a valid IPv4 address"),
        (PI + "key = 5", "key: Input is not a valid path"),
        (PI + 'key = "~nobody-at-all/id"', "key: there is no file"),
        (PI + 'tools = "boards.toml"', "tools: there is no folder"),
        (PI + 'workdir = "data"', "workdir: give an absolute path"),
        (PI + 'guest_root = "shared"', 'give "auto", "build", "share"'),
        (PI + 'host_key = "ssh-ed25519 AAAA"', "ssh-keygen -l"),
        (PI + 'guest_addresses = "10.0.0.9-10.0.0.1"', "give 2 to 1024 addresses"),
        (PI + 'guest_addresses = "10.0.0.1-31"', "give 2 to 1024 addresses"),
        (PI + 'storage.ssd = { path = "/mnt", kind = "flash" }', "storage.ssd.kind: Input should be 'sd'"),
        (PI + 'peer = "pi4"', "its own peer"),
        (PI + 'peer = "pi5"', "board pi4: Unknown board 'pi5'. Did you mean 'pi4'"),
        (PI + 'cluster = ["pi5"]', "Unknown cluster member 'pi5'. Did you mean 'pi4'"),
        (PI + 'cluster = ["b", "b"]\n' + PI.replace("pi4", "b"), "b is named twice"),
        (PI + 'meter = "tasmotta"', "meter: Unknown kind of meter 'tasmotta'. Did you mean 'tasmota'"),
        (PI + 'meter.address = "plug"', "meter: give its kind"),
        (PI + 'meter = "tasmota"', "meter.address: Field required"),
        (PI + 'meter = { kind = "rapl", intervall = 2 }', "Unknown key 'intervall'. Did you mean 'interval'"),
        (PI + 'meter = { kind = "rapl", interval = 0 }', "meter.interval: Input should be greater"),
        (PI + 'meter = { kind = "hwmon", channel = true }', "meter.channel: give a number"),
        (PI + 'meter = { kind = "csv", file = "a.csv" }', "meter: say what it measures"),
        (PI + 'meter = { kind = "rapl", password = "x" }', "variable SBCVIRT_PASSWORD_METER_PI4, or"),
        (PI + 'jump = "pi4"', "form a loop"),
        (PI + 'key = "C:\\Users\\me\\id"\n', "Put a Windows path in 'single quotes'"),
        (PI + "workdir = “/data”\n", "left double quotation mark"),
        (PI + "sudo = True\n", "line 3, column 8). Fix that line"),
    ],
)
def test_mistakes_are_named(read, text, message):
    with pytest.raises(SbcvirtError, match=f"boards.toml.*{re.escape(message)}"):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        PI + 'password = "hunter2"',
        PI + 'sudo_password = "hunter2"',
        PI + "password = hunter2",
        PI + 'meter = { kind = "tasmota", address = "127.0.0.1", password = "hunter2" }',
        PI + 'meter = { kind = "tasmota", address = "127.0.0.1/cm?password=hunter2" }',
        PI + 'meter = { kind = "shelly-gen1", address = "http://admin:hunter2@127.0.0.1" }',
        PI + 'meter = "http://admin:hunter2@127.0.0.1"',
        PI + 'sudo = "hunter2"',
        PI + 'jump = "me:hunter2@127.0.0.1"',
        PI + 'peer = "me:hunter2@127.0.0.1"',
        PI.replace("pi@", "pi:hunter2@"),
        'password = "hunter2"\n' + PI,
    ],
)
def test_password_is_refused_and_not_repeated(read, text):
    with pytest.raises(SbcvirtError) as refusal:
        read(text)
    assert "hunter2" not in str(refusal.value)


def test_password_key_is_pointed_to_the_variable(read):
    with pytest.raises(SbcvirtError, match=r"remove password\. Passwords come from SBCVIRT_PASSWORD"):
        read(PI + 'password = "hunter2"')


def test_paths_are_relative_to_the_file_or_the_home(read, tmp_path, ssh_home):
    (tmp_path / "my key").touch()
    (tmp_path / "tools").mkdir()
    entry = read(PI + 'key = "my key"\ntools = "tools"\nknown_hosts = "~/.ssh/boards"').entries["pi4"]
    assert (entry.key, entry.tools) == (tmp_path / "my key", tmp_path / "tools")
    assert entry.known_hosts == ssh_home / "boards"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_files_from_windows(read, encoding):
    text = f'# Jürgen\n{PI}workdir = "/données/"\n'.replace("\n", "\r\n")
    assert read(text, encoding).entries["pi4"].workdir == "/données"


def test_short_and_pasted_forms(read):
    key = "SHA256:" + "a" * 43
    text = f'storage.ssd = "/mnt/ssd"\nhost_key = "256 {key} root@pi (ED25519)"\n'
    entry = read(PI + text + 'guest_addresses = "10.0.0.255 - 10.0.1.0"').entries["pi4"]
    assert (entry.storage, entry.host_key) == ({"ssd": Medium(path="/mnt/ssd")}, key)
    assert entry.spare_addresses() == ["10.0.0.255", "10.0.1.0"]


def test_names_of_boards(read, ssh_home):
    (ssh_home / "hosts").write_text("Host desk\nHostName 127.0.0.1\n", encoding="utf-8")
    inventory = read(PI)
    boards = ["pi4", "local", "desk", "me@127.0.0.1:2200", "me@[::1]"]
    assert [inventory.find(b)[0] for b in boards] == ["pi4", "local", "desk", "127.0.0.1:2200", "[::1]"]
    with pytest.raises(SbcvirtError, match=r"Unknown board 'pi-4'\. Did you mean 'pi4'"):
        inventory.find("pi-4")


def test_the_page_on_power_has_every_meter_and_key_and_valid_examples(read):
    docs = DOCS.with_name("power.md").read_text(encoding="utf-8")
    keys = {key for kind in meters.KINDS for key in meters.find(kind).model_fields}
    assert [name for name in [*meters.KINDS, *keys] if f"`{name}`" not in docs] == []
    examples = re.findall(r"^meter = .*", docs, re.MULTILINE)
    assert {read(PI + example).entries["pi4"].meter.kind for example in examples} == set(meters.KINDS)


def test_where_the_file_is_looked_for(read, tmp_path, monkeypatch, ssh_home):
    read(PI)
    monkeypatch.chdir(ssh_home)
    assert Inventory().entries == {}
    with pytest.raises(SbcvirtError, match="There is no file"):
        Inventory("boards.toml")
    monkeypatch.chdir(tmp_path)
    assert list(Inventory().entries) == ["pi4"]
    monkeypatch.chdir(ssh_home)
    monkeypatch.setenv("SBCVIRT_INVENTORY", str(tmp_path / "boards.toml"))
    assert list(Inventory().entries) == ["pi4"]


def test_docs_list_every_key_and_their_examples_are_valid(read, ssh_home):
    docs = DOCS.read_text(encoding="utf-8")
    assert [key for key in Entry.model_fields if f"\n| `{key}` |" not in docs] == []
    (ssh_home / "id_ed25519").touch()
    examples = re.findall(r"```toml\n(.*?)```", docs, re.DOTALL)
    assert read("".join(examples)).entries["pi4"].storage["ssd"].path == "/mnt/ssd"
