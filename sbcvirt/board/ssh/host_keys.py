"""Check a host's key against known_hosts. By default, Fabric accepts any key."""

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
    """The key is not trusted. This is no LinkLost, because sbcvirt must never retry after it."""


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
        """A transport that asks first for the key types that known_hosts has for this host."""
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
            raise HostKeyRefused(
                f"The host key of {name} ({shown}) is revoked in known_hosts. Create a new host key there."
            )
        if self._pinned == key.fingerprint:
            return
        if not self._pinned and any(entry.key == key.get_base64() for entry in trusted):
            return
        if self._pinned or trusted:
            fix = (
                f'put host_key = "{key.fingerprint}" in boards.toml.'
                if self._pinned
                else "remove the old key. To do that, run: "
                + call("ssh-keygen", "-R", name, "-f", trusted[0].file).strip()
            )
            raise HostKeyRefused(
                f"The host key of {name} has changed: it is now {shown}. Another machine may be using "
                f"this address, so sbcvirt did not log in. If you reinstalled the board, {fix}"
            )
        new = f"The host key of {name} is new: {shown}."
        question = f"{new} This is normal at the first login.\nDo you trust this key?"
        if self._target.accepts_new_keys:
            print(f"{new} It is accepted, because your SSH configuration allows new keys.", file=sys.stderr)
        elif not (self._prompt and secrets.agrees(question)):
            whose = "jump host" if self._is_jump else "board"
            raise HostKeyRefused(
                f"{new} It was not accepted. If it is the {whose}'s key, run the same command in a terminal "
                f'and answer y, or put host_key = "{key.fingerprint}" in the {whose}\'s entry in '
                "boards.toml."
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
            raise HostKeyRefused(
                f"Cannot store the host key in {file}: {error}. Make that file writable, and run the same "
                "command again."
            ) from None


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
