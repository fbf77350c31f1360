"""What the tests of logging in share: entries for the lab, keys, and a terminal to type at."""

import os
import pty
import select
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress

from sbcvirt.board.board import Board
from sbcvirt.inventory.inventory import Entry


def entry(lab, name="lab-debian", user="root", **keys):
    address = f"{user}@127.0.0.1:{lab[name].port}"
    return Entry(**{"address": address, "key": lab.key, "known_hosts": lab.known_hosts, **keys})


def who(entry, name="pi"):
    """The user that scripts run as, and the host's name."""
    with Board(name, entry) as board:
        return board.run('echo "$(id -un)@$(uname -n)"').strip()


def new_key(path, *options):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path, *options], check=True)
    return path


def public(key):
    return key.with_name(f"{key.name}.pub").read_text(encoding="utf-8")


def fingerprint(public_key):
    shown = subprocess.check_output(["ssh-keygen", "-lf", "-"], input=public_key, encoding="utf-8")
    return shown.split()[1]


@contextmanager
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


def at_terminal(arguments, dialogue):
    """Run Python on a terminal, answering each (question, answer). Returns its status and the screen."""
    ours, theirs = pty.openpty()
    command = ["setsid", "--ctty", sys.executable, *map(str, arguments)]
    process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs)
    os.close(theirs)
    screen, answered, waiting = b"", 0, list(dialogue)
    try:
        with suppress(OSError):  # the end of the output
            while select.select([ours], [], [], 60)[0] and (text := os.read(ours, 4096)):
                screen += text
                if waiting and waiting[0][0].encode() in screen[answered:]:
                    answered = len(screen)
                    os.write(ours, f"{waiting.pop(0)[1]}\n".encode())
        assert not waiting, f"It never asked {waiting[0][0]!r}: {screen!r}"
        return process.wait(10), screen.decode(errors="replace")
    finally:
        process.kill()
        os.close(ours)


def log_in_at_terminal(entry, dialogue):
    """Log in twice, so that a question that is asked again shows."""
    code = (
        "import sys; from tests.board.ssh.logins import Entry, who\n"
        "for _ in 1, 2: print('I am', who(Entry.model_validate_json(sys.argv[1])))"
    )
    return at_terminal(["-c", code, entry.model_dump_json(exclude_unset=True)], dialogue)
