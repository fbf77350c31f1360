"""What the namespace boards and the emulated boards have in common."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.lab import switch
from tests.lab.system import Daemon, LabError, call, loopback_listener, wait_until

PEER = "lab-peer"


class Board:
    """A view of a board's folder, so that any process can work with a lab that another one started."""

    user = "root"  # whom the inventory logs in as

    def __init__(self, lab, name):
        self.lab = lab
        self.name = name
        self.folder = lab.state / "boards" / name
        self._relay = Daemon(self.folder, "relay")

    @property
    def settings(self):
        return json.loads((self.folder / "board.json").read_text(encoding="utf-8"))

    @property
    def port(self):
        """The port on 127.0.0.1 that leads to the board's SSH server."""
        return self.settings["port"]

    @property
    def address(self):
        """The board as the controller names it."""
        return f"{self.user}@127.0.0.1:{self.port}"

    @property
    def slot(self):
        return self.settings["slot"]

    @property
    def ip(self):
        """The board's address as other boards reach it."""
        return switch.board_address(self.slot)

    @property
    def guest_addresses(self):
        return switch.guest_addresses(self.slot)

    @property
    def inventory(self):
        return self.lab.inventory

    @property
    def host_key(self):
        return (self.folder / "host_key.pub").read_text(encoding="utf-8").strip()

    def host_names(self):
        """The names that known_hosts gives the board."""
        return [f"[127.0.0.1]:{self.port}", self.ip]

    def inventory_entry(self):
        entry = {"address": self.address, "key": str(self.lab.key), "known_hosts": str(self.lab.known_hosts)}
        if self.name != PEER:
            entry["peer"] = PEER if PEER in self.lab else None
            entry["guest_addresses"] = self.guest_addresses
            entry |= {key: self.settings.get(key) for key in ("link_mbit", "tools")}
        return {key: value for key, value in entry.items() if value}

    def run(self, script, check=True, timeout=120):
        """Run shell on the board as root, and return its standard output."""
        # Files, because a process left in the background would hold a pipe open.
        with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
            try:
                # The script is on no command line, where a search for processes would find it.
                result = subprocess.run(
                    self._shell(), input=script.encode(), stdout=stdout, stderr=stderr, timeout=timeout
                )
            except subprocess.TimeoutExpired:
                raise LabError(f"On {self.name}, {script!r} took more than {timeout} s") from None
            stdout.seek(0)
            stderr.seek(0)
            output, errors = (file.read().decode(errors="replace") for file in (stdout, stderr))
        if check and result.returncode:
            raise LabError(f"On {self.name}, {script!r} exited with {result.returncode}:\n{output}{errors}")
        return output

    def cut(self):
        """Reset the controller's open connections. New ones work."""
        request = self.folder / "cut"
        request.touch()
        os.kill(self._relay.require(), signal.SIGUSR1)
        wait_until(lambda: not request.exists(), f"the relay of {self.name} to cut", pause=0.002)

    def _shell(self):
        """The command that runs, on the board, the script on its standard input."""
        raise NotImplementedError

    def _greets(self):
        try:
            # To give up early would pile logins onto a slow board, until it answers none in time.
            with socket.create_connection(("127.0.0.1", self.port), timeout=30) as connection:
                return connection.recv(4) == b"SSH-"
        except OSError:
            return False

    def _register(self, **settings):
        self.folder.mkdir(parents=True)
        call("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", self.folder / "host_key")
        with loopback_listener() as listener:
            settings["port"] = listener.getsockname()[1]
            (self.folder / "board.json").write_text(json.dumps(settings), encoding="utf-8")
            relay = [
                sys.executable,
                "-I",
                "-S",
                Path(__file__).with_name("relay.py"),
                self.ip,
                self.folder / "cut",
            ]
            self._relay.start(*self.lab.switch.enter(), *relay, stdin=listener.fileno())
