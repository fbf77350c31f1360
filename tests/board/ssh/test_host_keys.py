"""Host keys, against the lab's real servers."""

import subprocess

import pytest

from sbcvirt.board.ssh.host_keys import HostKeyRefused
from tests.board.ssh.logins import entry, fingerprint, log_in_at_terminal, who

pytestmark = pytest.mark.usefixtures("ssh_home")
ROOT = "root@lab-debian"


@pytest.fixture
def known(tmp_path):
    return tmp_path / "my keys" / "known_hosts"


@pytest.fixture
def knowing(lab, known):
    """An entry whose known_hosts holds the given text."""

    def make(text, encoding="utf-8", **keys):
        board = lab["lab-debian"]
        names = {"port": board.port, "right": board.host_key, "wrong": lab["lab-peer"].host_key}
        known.parent.mkdir(exist_ok=True)
        known.write_text(text.format(host=f"[127.0.0.1]:{board.port}", **names), encoding=encoding)
        return entry(lab, known_hosts=known, **keys)

    return make


@pytest.mark.parametrize("hashed", [False, True])
def test_changed_key_is_refused_and_the_fix_works(knowing, known, ssh_home, hashed):
    found = knowing("{host} {wrong}\n")
    if hashed:
        subprocess.run(["ssh-keygen", "-H", "-f", known], check=True, capture_output=True)
    (ssh_home / "hosts").write_text("StrictHostKeyChecking no\n", encoding="utf-8")
    with pytest.raises(HostKeyRefused, match="has changed") as refusal:
        who(found)
    subprocess.run(str(refusal.value).partition("run: ")[2], shell=True, check=True, capture_output=True)
    assert who(found) == ROOT


def test_new_key_is_shown_and_refused_when_nobody_can_answer(lab, known):
    with pytest.raises(HostKeyRefused, match="is new") as refusal:
        who(entry(lab, known_hosts=known))
    assert f'host_key = "{fingerprint(lab["lab-debian"].host_key)}"' in str(refusal.value)
    assert not known.exists()


def test_new_key_declined_at_the_prompt(lab, known):
    status, screen = log_in_at_terminal(entry(lab, known_hosts=known), [("[y/N]", "")])
    assert (status, "I am" in screen, known.exists()) == (1, False, False)


def test_new_key_accepted_at_the_prompt_is_stored_for_ssh_too(lab, ssh_home):
    board = lab["lab-busybox"]
    status, screen = log_in_at_terminal(entry(lab, board.name, known_hosts=None), [("[y/N]", "y")])
    assert (status, screen.count(fingerprint(board.host_key)), screen.count("I am root")) == (0, 1, 2)
    stored = (ssh_home / "known_hosts").read_text(encoding="utf-8")
    assert stored == f"[127.0.0.1]:{board.port} {board.host_key}\n"


def test_accept_new_shows_the_key_and_keeps_an_unfinished_line(lab, knowing, known, ssh_home, capsys):
    (ssh_home / "hosts").write_text("StrictHostKeyChecking accept-new\n", encoding="utf-8")
    assert who(knowing("other {wrong}")) == ROOT
    assert fingerprint(lab["lab-debian"].host_key) in capsys.readouterr().err
    assert [len(line.split()) for line in known.read_text(encoding="utf-8").splitlines()] == [3, 3]


def test_hashed_name(knowing, known):
    found = knowing("{host} {right}\n")
    subprocess.run(["ssh-keygen", "-H", "-f", known], check=True, capture_output=True)
    assert known.read_text(encoding="utf-8").startswith("|1|")
    assert who(found) == ROOT


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("# note\n\njunk\n|1|x {wrong}\n{host} {wrong}\nother,{host} {right} comment\n", "utf-8"),
        ("[127.0.0.?]:* {right}\n", "utf-8"),
        ("{host} {right}\r\n", "utf-16"),  # ssh-keyscan > known_hosts, in PowerShell
    ],
)
def test_forms_of_known_hosts(knowing, text, encoding):
    assert who(knowing(text, encoding)) == ROOT


@pytest.mark.parametrize("text", ["127.0.0.1 {right}", "*,!{host} {right}", "@cert-authority {host} {right}"])
def test_lines_that_do_not_vouch_for_the_host(knowing, text):
    with pytest.raises(HostKeyRefused, match="is new"):
        who(knowing(text))


def test_pinned_key_decides_alone(lab, knowing):
    assert who(knowing("{host} {wrong}", host_key=fingerprint(lab["lab-debian"].host_key))) == ROOT
    with pytest.raises(HostKeyRefused, match=r'reinstalled the board, put host_key = "SHA256:.*" in boards'):
        who(knowing("{host} {right}", host_key=fingerprint(lab["lab-peer"].host_key)))


def test_revoked_key_is_refused_even_if_pinned(lab, knowing):
    pinned = fingerprint(lab["lab-debian"].host_key)
    with pytest.raises(HostKeyRefused, match="is revoked"):
        who(knowing("{host} {right}\n@revoked * {right}\n", host_key=pinned))
