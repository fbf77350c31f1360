"""Logging in to the lab's real sshd and dropbear."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from sbcvirt.board import secrets
from sbcvirt.board.board import Board
from sbcvirt.board.ssh import login, ssh_config
from sbcvirt.board.ssh.host_keys import HostKeyRefused
from sbcvirt.board.ssh.login import LoginRefused
from sbcvirt.inventory.inventory import Entry, Inventory
from sbcvirt.support.errors import LinkLost, SbcvirtError
from tests.board.ssh.logins import closed_port, entry, fingerprint, log_in_at_terminal, new_key, public, who
from tests.lab.system import wait_until

pytestmark = pytest.mark.usefixtures("ssh_home")
SERVERS = ["lab-debian", "lab-busybox"]


@pytest.fixture
def agent(tmp_path_factory, monkeypatch):
    """Starts an ssh-agent, and returns the function that adds keys to it."""
    path = tmp_path_factory.mktemp("agent") / "s"
    with subprocess.Popen(["ssh-agent", "-D", "-a", path], stdout=subprocess.DEVNULL) as process:
        try:
            wait_until(path.exists, "the agent")
            monkeypatch.setenv("SSH_AUTH_SOCK", str(path))
            yield lambda *keys: subprocess.run(["ssh-add", "-q", *keys], check=True)
        finally:
            process.terminate()


@pytest.fixture
def locked_key(lab, tmp_path):
    key = shutil.copy(lab.key, tmp_path / "locked")
    subprocess.run(["ssh-keygen", "-q", "-p", "-a", "1", "-N", "open sésame", "-f", key], check=True)
    (tmp_path / "locked.pub").write_text(public(lab.key), encoding="utf-8")
    return key


@pytest.fixture(params=["ssh", "no ssh"])
def with_and_without_ssh(request, monkeypatch):
    if request.param == "no ssh":
        monkeypatch.setattr(ssh_config.shutil, "which", lambda _: None)


@contextmanager
def second_server(lab, command, **keys):
    """Another SSH server on a board, reached through the peer."""
    board = lab[keys.pop("name", "lab-debian")]
    pid = board.run(f"{command} </dev/null >/dev/null 2>&1 & echo $!").strip()
    try:
        wait_until(lambda: "00000000:08AE" in board.run("cat /proc/net/tcp"), "the second server")
        usual = {"address": f"root@{board.ip}:2222", "host_key": fingerprint(board.host_key)}
        yield entry(lab, jump=lab["lab-peer"].address, **usual | keys)
    finally:
        board.run(f"kill {pid}")


def sshd(*options):
    return "/usr/sbin/sshd -D -p 2222 -o PidFile=none " + " ".join(f"-o {option}" for option in options)


def behind_peer(lab, **keys):
    return entry(lab, **{"address": f"root@{lab['lab-busybox'].ip}", "jump": lab["lab-peer"].address, **keys})


@pytest.mark.parametrize("name", SERVERS)
def test_key(lab, name):
    assert who(entry(lab, name)) == f"root@{name}"


@pytest.mark.parametrize("options", [["-t", "rsa", "-b", "2048", "-m", "PEM"], ["-t", "ecdsa"]])
def test_other_kinds_of_key_with_a_passphrase(lab, tmp_path, monkeypatch, options):
    key = new_key(tmp_path / "key", *options, "-a", "1", "-N", "open sesame")
    lab["lab-debian"].run(f"echo '{public(key)}' >>/root/.ssh/authorized_keys")
    monkeypatch.setenv("SBCVIRT_PASSPHRASE", "open sesame")
    assert who(entry(lab, key=key)) == "root@lab-debian"


def test_locked_key_names_its_variable(lab, locked_key, monkeypatch):
    monkeypatch.setenv("SBCVIRT_PASSPHRASE", "wrong")
    with pytest.raises(LoginRefused, match=r"needs a passphrase\. Put it in .* SBCVIRT_PASSPHRASE_PI"):
        who(entry(lab, key=locked_key))
    monkeypatch.setenv("SBCVIRT_PASSPHRASE_PI", "open sésame")
    assert who(entry(lab, key=locked_key)) == "root@lab-debian"


def test_passphrase_is_asked_until_right_and_then_kept(lab, locked_key):
    dialogue = [("Passphrase of", "typo"), ("Passphrase of", "open sésame")]
    status, screen = log_in_at_terminal(entry(lab, key=locked_key), dialogue)
    assert (status, screen.count("Passphrase"), screen.count("I am root@lab-debian")) == (0, 2, 2)
    assert "sésame" not in screen


def test_file_that_is_no_key(lab, tmp_path):
    (tmp_path / "key.ppk").write_text("PuTTY-User-Key-File-3: ssh-ed25519\n", encoding="utf-8")
    with pytest.raises(
        LoginRefused, match=r"key\.ppk is not an OpenSSH private key.*does not accept passwords"
    ):
        who(entry(lab, "lab-busybox", key=tmp_path / "key.ppk"))


@pytest.mark.parametrize("name", SERVERS)
def test_agent_holds_the_locked_key(lab, agent, locked_key, name):
    agent(lab.key)
    assert who(entry(lab, name, key=None)) == who(entry(lab, name, key=locked_key)) == f"root@{name}"


def test_agent_with_more_wrong_keys_than_a_server_allows(lab, agent, tmp_path, monkeypatch):
    agent(*(new_key(tmp_path / f"wrong{n}") for n in range(12)))
    monkeypatch.setenv("SBCVIRT_PASSWORD_TESTER", lab.password)
    assert who(entry(lab, user="tester", key=None, sudo=False), "tester") == "tester@lab-debian"
    agent(lab.key)
    assert [who(entry(lab, name, key=None)) for name in SERVERS] == [f"root@{name}" for name in SERVERS]


def test_identities_only_keeps_the_agents_other_keys_back(lab, agent, ssh_home):
    agent(lab.key)
    (ssh_home / "hosts").write_text("IdentitiesOnly yes\n", encoding="utf-8")
    with pytest.raises(LoginRefused):
        who(entry(lab, key=None))


def test_agent_that_has_gone(lab, tmp_path, monkeypatch):
    monkeypatch.setenv("SSH_AUTH_SOCK", str(tmp_path / "gone"))
    assert who(entry(lab)) == "root@lab-debian"


def test_password_logs_in_and_serves_sudo_for_the_whole_script(lab, monkeypatch):
    monkeypatch.setenv("SBCVIRT_PASSWORD", lab.password)
    with Board("pi", entry(lab, user="tester", key=None)) as board:
        assert board.run("id -un && id -un; cat") == "root\nroot\n"
        assert board.run("cat", data=b"first line\n\0") == "first line\n\0"
        lab["lab-debian"].run("echo 'tester ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/tester")
        try:
            assert board.call("cat", data=b"still") == (0, b"still", b"")
        finally:
            lab["lab-debian"].run("rm /etc/sudoers.d/tester")


def test_wrong_password(lab, monkeypatch):
    monkeypatch.setenv("SBCVIRT_PASSWORD", "hunter2")
    with pytest.raises(LoginRefused, match="SBCVIRT_PASSWORD_PI_4") as refusal:
        who(entry(lab, user="tester", key=None), "pi-4")
    assert "hunter2" not in str(refusal.value)


def test_mistyped_password_is_not_kept(monkeypatch):
    monkeypatch.setattr(secrets, "_prompt", lambda *_: "typo")
    assert list(secrets.answers("PASSWORD", "pi", "?")) == ["typo"] * 3
    assert secrets.known("PASSWORD", "pi") is None


def test_password_through_keyboard_interactive(lab, monkeypatch):
    monkeypatch.setenv("SBCVIRT_PASSWORD", lab.password)
    server = sshd("PasswordAuthentication=no", "KbdInteractiveAuthentication=yes", "PubkeyAuthentication=no")
    with second_server(lab, server, address=f"tester@{lab['lab-debian'].ip}:2222", sudo=False) as found:
        assert who(found) == "tester@lab-debian"


def test_dropbear_with_no_password_set(lab):
    board = lab["lab-busybox"]
    board.run("echo 'fresh::0:0::/tmp:/bin/ash' >>/etc/passwd")
    server = "dropbear -F -B -p 2222 -P /tmp/second.pid -r /etc/dropbear/host_key"
    try:
        with second_server(lab, server, name=board.name, address=f"fresh@{board.ip}:2222") as found:
            assert who(found) == "root@lab-busybox"
    finally:
        board.run("sed -i /^fresh:/d /etc/passwd")


def test_reconnecting_never_prompts(lab, tmp_path, monkeypatch):
    key = shutil.copy(lab.key, tmp_path / "key")
    with Board("pi", entry(lab, key=key)) as board:
        key.unlink()
        monkeypatch.setattr(secrets, "_prompt", lambda *_: pytest.fail("It prompted"))
        with pytest.raises(LinkLost, match=r"did not come back.*refused"):
            board.reconnect(0)


def test_sudo_without_a_password(lab):
    lab["lab-debian"].run("echo 'nosudo ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/nosudo")
    try:
        assert who(entry(lab, user="nosudo")) == "root@lab-debian"
        assert who(entry(lab, user="nosudo", sudo=False)) == "nosudo@lab-debian"
    finally:
        lab["lab-debian"].run("rm /etc/sudoers.d/nosudo")


def test_sudo_password_at_the_prompt(lab):
    status, screen = log_in_at_terminal(entry(lab, user="tester"), [("sudo password on pi", lab.password)])
    assert (status, screen.count("sudo password"), screen.count("I am root@")) == (0, 1, 2)
    assert lab.password not in screen


def test_wrong_sudo_password(lab, monkeypatch):
    monkeypatch.setenv("SBCVIRT_SUDO_PASSWORD", "hunter2")
    with pytest.raises(SbcvirtError, match="Cannot become root on pi: sudo refused the password"):
        who(entry(lab, user="tester", sudo=True))


def test_without_sudo_the_user_stays_and_is_told_why(lab):
    with Board("pi", entry(lab, user="nosudo")) as board:
        assert board.run("id -un") == "nosudo\n"
        assert "SBCVIRT_SUDO_PASSWORD_PI" in board.why_not_root
        assert board.facts.work.startswith("/home/nosudo/.sbcvirt-")


def test_jump_host(lab):
    assert who(behind_peer(lab)) == "root@lab-busybox"


def test_jump_host_from_the_inventory_has_its_own_keys(lab, tmp_path):
    peer, board = lab["lab-peer"], lab["lab-busybox"]
    (tmp_path / "boards.toml").write_text(
        f"[boards.pi]\naddress = 'root@{board.ip}'\njump = 'gate'\nkey = '{lab.key}'\n"
        f"host_key = '{fingerprint(board.host_key)}'\n"
        f"[boards.gate]\naddress = '{peer.address}'\nkey = '{lab.key}'\n"
        f"host_key = '{fingerprint(peer.host_key)}'\n",
        encoding="utf-8",
    )
    assert who(Inventory(tmp_path / "boards.toml").find("pi")[1]) == "root@lab-busybox"


def test_jump_hosts_key_is_checked(lab, tmp_path):
    known = tmp_path / "known"
    known.write_text(f"[127.0.0.1]:{lab['lab-peer'].port} {lab['lab-debian'].host_key}\n", encoding="utf-8")
    with pytest.raises(HostKeyRefused, match=f"{lab['lab-peer'].port} has changed"):
        who(behind_peer(lab, known_hosts=known, host_key=fingerprint(lab["lab-busybox"].host_key)))


def test_jump_host_never_gets_the_boards_password(lab, monkeypatch):
    # The peer would accept it.
    monkeypatch.setenv("SBCVIRT_PASSWORD", lab.password)
    monkeypatch.setenv("SBCVIRT_PASSWORD_PI", lab.password)
    port = lab["lab-peer"].port
    found = entry(lab, address=f"tester@{lab['lab-debian'].ip}", jump=f"tester@127.0.0.1:{port}", key=None)
    variable = f"SBCVIRT_PASSWORD_JUMP_TESTER_127_0_0_1_{port}"
    with pytest.raises(LoginRefused, match=f"refused by the jump host.*{variable}"):
        who(found)
    monkeypatch.setenv(variable, lab.password)
    assert who(found) == "root@lab-debian"


def test_closed_port_behind_a_jump_host(lab):
    with pytest.raises(LinkLost, match="Cannot reach pi at"):
        who(behind_peer(lab, address=f"root@{lab['lab-busybox'].ip}:2223"))


@pytest.mark.usefixtures("with_and_without_ssh")
def test_aliases_includes_and_chains_of_jumps(lab, ssh_home):
    (ssh_home / "hosts").write_text(
        f"Host far\nHostName {lab['lab-busybox'].ip}\nProxyJump lab-peer,root@{lab['lab-debian'].ip}\n"
        "Host lab-peer\nProxyJump none\n"
        f"Host lab-*\nInclude {lab.ssh_config}\n"
        f"Host *\nUser root\nIdentityFile {lab.key}\nUserKnownHostsFile {lab.known_hosts}\n",
        encoding="utf-8",
    )
    with Board(*Inventory().find("far")) as board:
        assert board.run("uname -n") == "lab-busybox\n"
        assert board.login["ssh"].split()[0] == lab["lab-debian"].ip


@pytest.mark.usefixtures("with_and_without_ssh")
def test_options_for_every_host_make_no_alias(ssh_home):
    text = "Host real\nPort 2200\nHost *\nControlPath /tmp/%r@%h\nUser pi\n"
    (ssh_home / "hosts").write_text(text, encoding="utf-8")
    assert [ssh_config.is_alias(name) for name in ("real", "typo", "pi")] == [True, False, False]


@pytest.mark.usefixtures("with_and_without_ssh")
def test_broken_ssh_config(ssh_home):
    (ssh_home / "hosts").write_text("Port\n", encoding="utf-8")
    with pytest.raises(SbcvirtError, match="Fix that file"):
        ssh_config.resolve("127.0.0.1")


def test_ssh_config_named_in_the_inventory(lab):
    assert who(Entry(address="lab-peer", ssh_config=lab.ssh_config)) == "root@lab-peer"


def test_loop_of_jump_hosts(ssh_home):
    text = "Host a\nHostName 127.0.0.1\nProxyJump b\nHost b\nHostName 127.0.0.2\nProxyJump a\n"
    (ssh_home / "hosts").write_text(text, encoding="utf-8")
    with pytest.raises(SbcvirtError, match="form a loop"):
        who(Entry(address="a"))


def test_proxy_command_has_a_shell_gets_no_secret_and_ends(lab, ssh_home, tmp_path, monkeypatch):
    monkeypatch.setenv("SBCVIRT_PASSWORD", "hunter2")
    command = f"env >{tmp_path}/env; echo $$ >{tmp_path}/pid; exec ssh -F {lab.ssh_config} -W %h:%p lab-peer"
    (ssh_home / "hosts").write_text(f"ProxyCommand {command}\n", encoding="utf-8")
    assert who(behind_peer(lab, jump=None)) == "root@lab-busybox"
    assert "hunter2" not in (tmp_path / "env").read_text(encoding="utf-8")
    pid = int((tmp_path / "pid").read_text(encoding="utf-8"))
    wait_until(lambda: str(pid) not in os.listdir("/proc"), "the proxy to end")  # noqa: PTH208


def test_proxy_command_that_fails(ssh_home):
    (ssh_home / "hosts").write_text("ProxyCommand false\n", encoding="utf-8")
    began = time.monotonic()
    with closed_port() as port, pytest.raises(LinkLost, match="Cannot reach pi"):
        who(Entry(address=f"127.0.0.1:{port}"))
    assert time.monotonic() - began < 5


def test_server_with_only_sha1(lab, tmp_path):
    board, key = lab["lab-debian"], new_key(tmp_path / "rsa", "-t", "rsa", "-b", "2048")
    board.run(f"echo '{public(key)}' >>/root/.ssh/authorized_keys")
    host_key = board.run("ssh-keygen -q -t rsa -b 2048 -N '' -f /run/old_key; cat /run/old_key.pub")
    server = sshd(
        *("HostKey=/run/old_key", "HostKeyAlgorithms=ssh-rsa", "PubkeyAcceptedAlgorithms=ssh-rsa"),
        *("KexAlgorithms=diffie-hellman-group14-sha1", "MACs=hmac-sha1", "Ciphers=aes128-ctr"),
    )
    (tmp_path / "home/.ssh/hosts").write_text(f"IdentityFile {lab.key}\n", encoding="utf-8")
    with second_server(lab, server, key=key, host_key=fingerprint(host_key)) as found:
        assert who(found) == "root@lab-debian"


def test_server_with_no_algorithm_in_common_is_not_waited_for(lab):
    with (
        second_server(lab, sshd("Ciphers=chacha20-poly1305@openssh.com")) as found,
        pytest.raises(SbcvirtError, match="no SSH algorithm in common") as error,
    ):
        who(found)
    assert not isinstance(error.value, LinkLost)


def test_closed_port():
    with closed_port() as port, pytest.raises(LinkLost, match=f"Cannot reach pi at me@127.0.0.1:{port}"):
        who(Entry(address=f"me@127.0.0.1:{port}"))


def test_port_that_never_speaks(monkeypatch):
    monkeypatch.setattr(login, "CONNECT_SECONDS", 1)
    with socket.create_server(("127.0.0.1", 0)) as mute, pytest.raises(LinkLost, match="Cannot reach pi"):
        who(Entry(address=f"127.0.0.1:{mute.getsockname()[1]}"))


@pytest.mark.skipif(sys.platform != "linux", reason="`local` must be Linux")
def test_local():
    with Board("local", Entry(address="local", sudo=False)) as board:
        assert board.run("uname -n") == f"{os.uname().nodename}\n"
