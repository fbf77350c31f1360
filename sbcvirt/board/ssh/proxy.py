"""Run an ssh_config ProxyCommand. paramiko's version uses no shell, and loops forever when it ends."""

import socket
import subprocess
import threading
from contextlib import suppress

from sbcvirt.board import secrets

_CHUNK = 1 << 16


def start(command: str) -> socket.socket:
    """A socket that leads to the command. Closing it ends the command."""
    ours, theirs = socket.socketpair()
    process = subprocess.Popen(
        command,
        shell=True,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
        env=secrets.without_secrets(),
        start_new_session=True,  # the connection must survive Ctrl-C, so that sbcvirt can clean up
    )
    stdin, stdout = process.stdin, process.stdout
    assert stdin and stdout

    # Threads and pipes, because Windows cannot hand a socket to a program.
    def send() -> None:
        with suppress(OSError), stdin:
            while data := theirs.recv(_CHUNK):
                while data:
                    data = data[stdin.write(data) :]
        process.terminate()
        process.wait()

    def receive() -> None:
        with suppress(OSError), stdout, theirs:
            while data := stdout.read(_CHUNK):
                theirs.sendall(data)
            theirs.shutdown(socket.SHUT_RDWR)

    for pump in (send, receive):
        threading.Thread(target=pump, daemon=True).start()
    return ours
