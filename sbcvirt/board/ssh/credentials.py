"""The keys and passwords to try on a host. Those that need no prompt come first."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

import paramiko

from sbcvirt.board import secrets
from sbcvirt.board.ssh.ssh_config import Target


class Credentials:
    """`owner` is the name in the host's password variables. A jump host never gets SBCVIRT_PASSWORD."""

    def __init__(self, owner: str, target: Target, key: Path | None, *, is_jump: bool, prompt: bool) -> None:
        self._owner, self._target, self._is_jump, self._prompt = owner, target, is_jump, prompt
        self._files = [file for file in dict.fromkeys([key, *target.identities]) if file and file.is_file()]
        self.problems: list[str] = []

    def offers(self, methods: list[str]) -> Generator[paramiko.PKey | str, None, None]:
        """Yield keys and passwords. If the caller asks for another, the last one was refused."""
        locked: list[Path] = []
        if "publickey" in methods:
            yield from self._ready_keys(locked)
        takes_password = {"password", "keyboard-interactive"} & {*methods}
        password = secrets.known("PASSWORD", self._owner, shared=not self._is_jump)
        if takes_password and password:
            yield password
        for file in locked:
            for passphrase in self._typed("PASSPHRASE", f"Passphrase of {file} (Enter skips this key): "):
                if key := _load(file, passphrase):
                    yield key
                    secrets.forget("PASSPHRASE", self._owner)
                    break
            else:
                variable = secrets.variable("PASSPHRASE", self._owner)
                self.problems.append(
                    f"The key {file} needs a passphrase. Put it in the environment variable {variable}."
                )
        if takes_password:
            yield from self._typed("PASSWORD", f"Password of {self._target}: ")
        else:
            self.problems.append("This SSH server does not accept passwords, so you need a key.")

    def _typed(self, kind: str, question: str) -> Iterator[str]:
        return secrets.answers(kind, self._owner, question) if self._prompt else iter(())

    def _ready_keys(self, locked: list[Path]) -> Iterator[paramiko.PKey]:
        with ExitStack() as stack:
            held: dict[str, paramiko.PKey] = {}
            with suppress(paramiko.SSHException, OSError):
                agent = stack.enter_context(closing(paramiko.Agent()))
                held = {key.get_base64(): key for key in agent.get_keys()}
            for file in self._files:
                key = held.pop(_public_half(file), None) or _load(file, None)
                if not key and _is_locked(file):
                    passphrase = secrets.known("PASSPHRASE", self._owner)
                    if not (key := _load(file, passphrase) if passphrase else None):
                        locked.append(file)
                elif not key:
                    self.problems.append(f"{file} is not an OpenSSH private key (RSA, ECDSA or Ed25519).")
                if key:
                    yield key
            if not self._target.identities_only:
                yield from held.values()


def _load(file: Path, passphrase: str | None) -> paramiko.PKey | None:
    secret: Any = passphrase.encode() if passphrase else None  # paramiko's stubs say str; it needs bytes
    try:
        return paramiko.PKey.from_path(file, secret)
    except Exception:  # paramiko's parsers can raise any exception
        return None


def _is_locked(file: Path) -> bool:
    try:
        paramiko.RSAKey.from_private_key_file(str(file))  # this checks for encryption before the key type
    except Exception as error:
        return isinstance(error, paramiko.PasswordRequiredException)
    return False


def _public_half(file: Path) -> str:
    public = file if file.suffix == ".pub" else file.with_name(f"{file.name}.pub")
    try:
        return public.read_text(encoding="utf-8", errors="replace").split()[1]
    except (OSError, IndexError):
        return ""
