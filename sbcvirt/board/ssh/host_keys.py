"""Check a host's key against known_hosts. Left alone, Fabric accepts any key."""

import hmac
import sys
from base64 import b64decode
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

import paramiko

from sbcvirt.board import secrets
from sbcvirt.board.ssh.ssh_config import Target
from sbcvirt.support.errors import SbcvirtError
from sbcvirt.support.shell import call
from sbcvirt.support.text import read_text


class HostKeyRefused(SbcvirtError):
    """Waiting and trying again must never get round this."""


class _Known(NamedTuple):
    file: Path
    marker: str
    kind: str
    key: str


class HostKeyCheck(paramiko.MissingHostKeyPolicy):
    """paramiko is given no keys, so it asks this policy about every host."""

    def __init__(
        self, target: Target, files: list[Path], pinned: str | None, *, prompt: bool, is_jump: bool
    ) -> None:
        self._target, self._files, self._pinned = target, files, pinned
        self._prompt, self._is_jump = prompt, is_jump
        self._known = [found for file in files for found in _entries(file, target.key_name)]

    def transport(self, *arguments: Any, **options: Any) -> paramiko.Transport:
        """A transport that asks first for the kinds of key that we can check."""
        transport = paramiko.Transport(*arguments, **options)
        known = {entry.kind for entry in self._known if not entry.marker and not self._pinned}
        if "ssh-rsa" in known:
            known |= {"rsa-sha2-256", "rsa-sha2-512"}
        offer = transport.get_security_options()
        offer.key_types = sorted(offer.key_types, key=lambda kind: kind not in known)
        return transport

    def missing_host_key(self, client: paramiko.SSHClient, hostname: str, key: paramiko.PKey) -> None:
        name = self._target.key_name
        shown = f"{key.get_name()} {key.fingerprint}"
        trusted = [entry for entry in self._known if not entry.marker]
        if any(entry.marker == "@revoked" and entry.key == key.get_base64() for entry in self._known):
            raise HostKeyRefused(f"The host key of {name} ({shown}) is revoked. Give the board a new one.")
        if self._pinned == key.fingerprint:
            return
        if not self._pinned and any(entry.key == key.get_base64() for entry in trusted):
            return
        if self._pinned or trusted:
            mend = (
                "correct host_key in the inventory"
                if self._pinned
                else "run: " + call("ssh-keygen", "-R", name, "-f", trusted[0].file).strip()
            )
            raise HostKeyRefused(
                f"The host key of {name} has changed: it is now {shown}. Another machine may be answering. "
                f"If you reinstalled the board, {mend}"
            )
        if self._target.accepts_new_keys:
            print(f"{name} is new. Trusting its key {shown}, as ssh_config says.", file=sys.stderr)
        elif not (self._prompt and secrets.agrees(f"{name} is new. Trust its key {shown}?")):
            whose, where = ("jump host", "its own entry of ") if self._is_jump else ("board", "")
            raise HostKeyRefused(
                f"The host key of {name} is new: {shown}. If that is the {whose}'s, accept it by running "
                f'sbcvirt in a terminal, or put host_key = "{key.fingerprint}" in {where}the inventory.'
            )
        self._store(f"{name} {key.get_name()} {key.get_base64()}\n")

    def _store(self, line: str) -> None:
        file = self._files[0]
        try:
            file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            unfinished = file.is_file() and file.read_bytes()[-1:] not in (b"", b"\n")
            with file.open("ab") as stream:
                stream.write(b"\n" * unfinished + line.encode())
        except OSError as error:
            raise HostKeyRefused(f"Cannot store a host key in {file}: {error}. Mend that file.") from None


def _entries(file: Path, name: str) -> Iterator[_Known]:
    if not file.is_file():
        return
    for line in read_text(file).splitlines():
        words = line.split()
        marker = words.pop(0) if words and words[0].startswith("@") else ""
        if len(words) >= 3 and not words[0].startswith("#") and _names(words[0], name):
            yield _Known(file, marker, words[1], words[2])


def _names(hosts: str, name: str) -> bool:
    if hosts.startswith("|1|"):
        try:
            salt, digest = map(b64decode, hosts.split("|")[2:])
        except ValueError:
            return False
        return hmac.digest(salt, name.lower().encode(), "sha1") == digest
    # Brackets enclose a host with a port here; they are not a set of characters.
    patterns = hosts.lower().replace("[", "[[]").split(",")
    matching = [pattern for pattern in patterns if fnmatchcase(name.lower(), pattern.removeprefix("!"))]
    return bool(matching) and not any(pattern.startswith("!") for pattern in matching)
