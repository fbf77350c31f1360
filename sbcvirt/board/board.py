"""A board: log in, become root where that is allowed, and run shell scripts."""

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Self, TypeVar

from sbcvirt.board import facts, secrets
from sbcvirt.board.entry import BoardEntry
from sbcvirt.board.link import LocalLink, Overdue, Reply, SshLink
from sbcvirt.board.ssh.login import CONNECT_SECONDS, LoginRefused
from sbcvirt.support import shell, threads
from sbcvirt.support.errors import BoardGone, LinkLost, SbcvirtError
from sbcvirt.support.threads import cached_property

_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# Any output before this line comes from the user's shell start-up files, and is ignored.
_START = "sbcvirt-output-starts"
_ENVIRONMENT = f"export LC_ALL=C PATH=$PATH:{_PATH}; umask 022; set -u; echo {_START}\n"
# A process is paused before it is killed, and sudo pauses forever with its child. So a shell runs in between.
_UNDER_SUDO = '"$@"; exit'
# If sudo ever stops asking, the password must be skipped, not run as a command.
_SKIP_PASSWORD = 'while read -r line && [ "$line" != sbcvirt-ready ]; do :; done; '


T = TypeVar("T")
HICCUP_SECONDS = 2  # how long to keep trying a host that has never answered


def patiently(
    attempt: Callable[[], T], patience: float, passing: tuple[type[Exception], ...] = (LinkLost,)
) -> T:
    """Retry after the errors in `passing`, for up to `patience` seconds. Time in suspend does not count."""
    waited = 0.0
    while True:
        began = time.monotonic()
        try:
            return attempt()
        except passing as error:
            if waited >= patience or isinstance(error, BoardGone):
                raise
        threads.sleep(1)
        # If more time has passed than an attempt can take, your computer was suspended.
        waited += min(time.monotonic() - began, CONNECT_SECONDS + 1)


def _without_login_text(stdout: bytes) -> bytes:
    return stdout.split(f"{_START}\n".encode(), 1)[-1]


class Board:
    def __init__(self, name: str, entry: BoardEntry, *, as_root: bool = True) -> None:
        self.name, self.entry = name, entry
        self.is_peer = not as_root and not entry.is_guest
        self._sudo: list[str] = []
        self._password = b""
        self.why_not_root = ""
        self._link = self._connect()
        try:
            self.login = shell.pairs(self.run(shell.library("board/facts") + "login_facts"))
            if (system := self.login.get("system", "no shell for this user")) != "Linux":
                raise SbcvirtError(f"{name} runs {system}. Boards and peers must run Linux and have `sh`.")
            if self.login["uid"] != "0":
                self.why_not_root = self._elevate() if as_root else "a peer needs no root"
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._link.close()

    @cached_property
    def facts(self) -> facts.Facts:
        return facts.read(self.run(facts.script(self.entry.workdir)), self.entry.emulated)

    @property
    def host_key(self) -> str:
        """The key that was checked at login, in the format of known_hosts."""
        return self._link.host_key if isinstance(self._link, SshLink) else ""

    def refresh(self) -> None:
        vars(self).pop("facts", None)

    def call(self, script: str, *, data: bytes | None = None, seconds: float = 120) -> Reply:
        """Run `script`, with `data` as its stdin. After `seconds`, it and its children are killed."""
        with self._ended_if_overdue() as marker:
            return self._call(["env", marker], script, data, seconds)

    def call_again(self, shell_marker: str, script: str, seconds: float) -> Reply:
        """Like `call`, but in a shell that stays open, so only the first call starts an SSH session and sudo.

        That shell has `shell_marker` in its environment. `script` must leave no process with its stdout open.
        """
        if not isinstance(self._link, SshLink):
            return self.call(script, seconds=seconds)
        end = uuid.uuid4().hex
        with self._ended_if_overdue() as marker:
            whole = shell.word(f"export {marker}\n{_ENVIRONMENT}{script}")
            request = (
                f"{{ errors=$(exec 2>&1 >&3 3>&- </dev/null; eval {whole}); }} 3>&1; "
                f'printf "{end}%s %s{end}." $? "$errors"\n'
            )
            command = [*self._sudo, "env", shell_marker, "sh", "-s"]
            answer = self._link.ask(command, self._password, request.encode(), f"{end}.".encode(), seconds)
        stdout, trailer, _ = answer.rsplit(end.encode(), 2)
        status, _, stderr = trailer.partition(b" ")
        return Reply(int(status), _without_login_text(stdout), stderr)

    @contextmanager
    def _ended_if_overdue(self) -> Iterator[str]:
        marker = f"SBCVIRT_CALL={uuid.uuid4().hex}"
        try:
            yield marker
        except Overdue:
            with suppress(SbcvirtError):
                ending = shell.library("board/basics", "board/processes")
                ending += shell.call("end_processes", marker)
                self._call([], ending, None, CONNECT_SECONDS)
            raise

    def _call(self, prefix: list[str], script: str, data: bytes | None, seconds: float) -> Reply:
        if data is None:
            # The braces make the shell read it all first, so an incomplete script never starts.
            command, data = ["sh", "-s"], f"{{\n{_ENVIRONMENT}{script}\n}} </dev/null\n".encode()
        else:
            command = ["sh", "-c", _ENVIRONMENT + script]
        reply = self._link.call(self._sudo + prefix + command, self._password + data, seconds)
        return reply._replace(stdout=_without_login_text(reply.stdout))

    def run(self, script: str, *, data: bytes | None = None, seconds: float = 120) -> str:
        """The output of a script that must succeed."""
        return self.output(self.call(script, data=data, seconds=seconds))

    def output(self, reply: Reply) -> str:
        if reply.exit:
            complaint = shell.last_words((reply.stderr or reply.stdout).decode(errors="replace"))
            raise SbcvirtError(f"On {self.name}: {complaint or f'a command ended with status {reply.exit}'}")
        return reply.stdout.decode(errors="replace")

    def hold(self, marker: str) -> None:
        """Keep a process with `marker` in its environment while the connection is open."""
        command = [*self._sudo, "env", marker, "sh", "-c", f"echo {_START}; read -r _"]
        self._link.hold(command, self._password, _START.encode())

    @contextmanager
    def giving_up_after(self, seconds: float) -> Iterator[None]:
        timer = threading.Timer(seconds, self.close)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()

    def reconnect(self, patience: float) -> str:
        """Wait up to `patience` seconds for the board to answer again. Returns the id of its boot."""

        def attempt() -> str:
            self.close()
            self._link = self._connect(prompt=False)  # the user may be away
            reply = self.call("cat /proc/sys/kernel/random/boot_id")
            if reply.exit:
                raise LinkLost(f"{self.name} is shutting down.")
            return reply.stdout.decode().strip()

        try:
            return patiently(attempt, patience, (LinkLost, LoginRefused))  # a booting board refuses logins
        except (LinkLost, LoginRefused) as error:
            raise BoardGone(f"{self.name} did not come back in {patience:g} s. {error}") from None

    def _connect(self, *, prompt: bool = True) -> SshLink | LocalLink:
        return LocalLink() if self.entry.address == "local" else SshLink(self.name, self.entry, prompt=prompt)

    def _elevate(self) -> str:
        """Start to use sudo. If that is not possible, return the reason."""
        if self.entry.sudo is False:
            return "boards.toml has sudo = false for this board"
        problem = "sudo is not installed"
        if self.login["sudo"]:
            if self.call("sudo -k -n sh -c :").exit == 0:
                self._sudo = ["sudo", "-n", "sh", "-c", _UNDER_SUDO, "sh"]
                return ""
            problem = self._try_sudo_password()
        if problem and self.entry.sudo:
            raise SbcvirtError(f"Cannot become root on {self.name}: {problem}.")
        return problem

    def _try_sudo_password(self) -> str:
        known = secrets.known("SUDO_PASSWORD", self.name) or secrets.known("PASSWORD", self.name)
        question = f"sudo password on {self.name} (or press Enter to continue without root): "
        fix = f"put it in the environment variable {secrets.variable('SUDO_PASSWORD', self.name)}"
        problem = f"sudo needs a password; type it when sbcvirt asks in a terminal, or {fix}"
        sudo = ["sudo", "-k", "-S", "-p", ""]
        for password in chain(
            [known] if known else [], secrets.answers("SUDO_PASSWORD", self.name, question)
        ):
            if self._link.call([*sudo, "sh", "-c", ":"], f"{password}\n".encode(), 60).exit == 0:
                self._sudo = [*sudo, "sh", "-c", _SKIP_PASSWORD + _UNDER_SUDO, "sh"]
                self._password = f"{password}\nsbcvirt-ready\n".encode()
                return ""
            problem = (
                f"sudo refused the password or the user; check the password and {fix}, or add the user to "
                "sudoers"
            )
        return problem
