"""The inventory (`boards.toml`), and how a board is found by its name."""

import os
import re
import tomllib
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, ValidationInfo

from sbcvirt import meters
from sbcvirt.board.entry import BoardEntry
from sbcvirt.board.ssh import ssh_config
from sbcvirt.meters.base import Meter
from sbcvirt.support.errors import SbcvirtError, unknown_name
from sbcvirt.support.text import MOST_LEVELS, TooDeep, read_nested, read_text

_MOST_CHARACTERS = 1_000_000
# tomllib's time and memory grow with the square of a dotted key's length.
_LONG_KEY = re.compile(
    r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+)""" f"{{{MOST_LEVELS}}}"
)


def _meter(value: object, info: ValidationInfo) -> object:
    if isinstance(value, Meter):
        return value
    keys = value if isinstance(value, dict) else {"kind": value}
    # Text with other characters may be a URL with a password in it, so the error does not repeat it.
    if not re.fullmatch(r"[\w -]+", str(keys.get("kind", ""))):
        raise ValueError(f'give its kind, as in {{ kind = "rapl" }}. Choose from: {", ".join(meters.KINDS)}')
    try:
        kind = meters.find(keys["kind"])
    except SbcvirtError as error:
        raise ValueError(error) from None
    return kind.model_validate(keys, context=info.context)


class Entry(BoardEntry):
    meter: Annotated[Meter, BeforeValidator(_meter)] | None = None

    @classmethod
    def check_keys(cls, keys: dict[str, Any], context: dict[str, Any]) -> None:
        for key, value in keys.items():
            if "pass" in key.lower():
                raise ValueError(
                    f"remove {key}. Passwords come from SBCVIRT_PASSWORD or a prompt, never from a file"
                )
            if key.lower() in ("host", "hostname", "ip", "user", "username", "port"):
                raise ValueError(f'remove {key}, and write address = "user@host:port"')
            if key not in cls.model_fields and isinstance(value, dict) and "address" in value:
                raise ValueError(f'a name with a dot needs quotes, as in [boards."{context["name"]}.{key}"]')
        super().check_keys(keys, context)


class Inventory:
    """The boards in the file `path`. The default is `$SBCVIRT_INVENTORY`, or `boards.toml` if it exists."""

    def __init__(self, path: str | Path | None = None) -> None:
        named = path or os.environ.get("SBCVIRT_INVENTORY")
        self.path = Path(named or "boards.toml").expanduser()
        self.entries = self._read() if named or self.path.exists() else {}
        for name, entry in self.entries.items():
            entry._name = name
            entry._inventory_flags = ("--inventory", str(self.path)) if path else ()
            try:
                self._link(name, entry)
            except SbcvirtError as error:
                raise SbcvirtError(f"{self.path}, board {name}: {error}") from None

    def find(self, board: str) -> tuple[str, Entry]:
        """The board's name in the results, and its entry."""
        if board in self.entries:
            return board, self.entries[board]
        if board != "local" and not re.search(r"[@.:]", board) and not ssh_config.is_alias(board):
            error = unknown_name("board", board, [*self.entries, "local"])
            raise SbcvirtError(f"{error} For a board that is not in {self.path}, write user@host.")
        ssh_config.split(board)
        return board.rpartition("@")[2], Entry(address=board)

    def by_name(self, boards: Iterable[str]) -> dict[str, str]:
        """The boards to measure, by their names in the results. Two boards must not have the same name."""
        named: dict[str, str] = {}
        for board in boards:
            name, entry = self.find(board)
            if named.setdefault(name, board) != board:
                raise SbcvirtError(
                    f"{named[name]} and {board} would both be called {name} in the results. To measure both, "
                    f'give each a name in {self.path}, as [boards.NAME] with address = "{entry.address}" '
                    "below it, and use those names."
                )
            if (listed := self.entries.get(name, entry)) is not entry and _host(listed) != _host(entry):
                raise SbcvirtError(
                    f"{board} would be called {name} in the results, but {self.path} uses that name for "
                    f"{listed.address}. Write {name} if you mean that board, or add an entry for {board}."
                )
        return named

    def _link(self, name: str, entry: Entry) -> None:
        """Check the other hosts that an entry names."""
        if entry.peer and self.find(entry.peer)[0] == name:
            raise SbcvirtError("it cannot be its own peer. Set `peer` to another host.")
        for role, hosts in (("guest", entry.guests), ("cluster member", entry.cluster)):
            for host in hosts:
                if host not in self.entries:
                    error = unknown_name(role, host, self.entries)
                    raise SbcvirtError(f"{error} Add an entry [boards.{host}] with its address.")
        for guest in entry.guests:
            if guest in (name, entry.peer):
                raise SbcvirtError(
                    f"{guest} is this board or its peer, so it cannot be a guest. Remove it from `guests`."
                )
        for member in entry.cluster:
            if entry.cluster.count(member) > 1 or member in entry.guests:
                raise SbcvirtError(f"{member} is named twice in `cluster` and `guests`. Name it once.")
        entry._guest_entries = {guest: self.entries[guest] for guest in entry.guests}
        for guest_entry in entry._guest_entries.values():
            guest_entry._is_guest = True
        entry._jump_entry = self.entries.get(entry.jump or "")
        hop: Entry | None = entry
        for _ in self.entries:
            if not (hop := self.entries.get(hop.jump or "") if hop else None):
                return
        raise SbcvirtError("its jump hosts form a loop. Remove `jump` from one of their entries.")

    def _read(self) -> dict[str, Entry]:
        text = read_text(self.path)
        if len(text) > _MOST_CHARACTERS:
            raise SbcvirtError(
                f"{self.path} is over the limit of {_MOST_CHARACTERS:,} characters for an inventory. Check "
                "that it is the right file."
            )
        if _LONG_KEY.search(text):
            raise TooDeep(self.path)
        try:
            document = read_nested(self.path, lambda: tomllib.loads(text))
        except tomllib.TOMLDecodeError as error:
            raise SbcvirtError(f"{self.path} is not valid TOML: {error}. {_advice(text, error)}") from None
        for table in document.keys() - {"boards"}:
            error_text = unknown_name("table", table, ["boards"])
            raise SbcvirtError(f"{self.path}: {error_text} Each board goes under [boards.NAME].")
        if not isinstance(boards := document.get("boards", {}), dict):
            raise SbcvirtError(f"{self.path}: each board goes under [boards.NAME].")
        return {name: self._entry(name, keys) for name, keys in boards.items()}

    def _entry(self, name: str, keys: Any) -> Entry:
        if "," in name or name != name.strip() or not name:
            raise SbcvirtError(
                f"{self.path}: {name!r} cannot be a board's name. Choose one without commas, and without "
                "spaces at its start or end."
            )
        if not isinstance(keys, dict):
            raise SbcvirtError(f"{self.path}: {name} is under [boards]. Each board goes under [boards.NAME].")
        try:
            return Entry.read(keys, folder=self.path.parent, name=name)
        except SbcvirtError as error:
            raise SbcvirtError(f"{self.path}, board {name}: {error}") from None


def _host(entry: Entry) -> tuple[str, int]:
    target = ssh_config.resolve(entry.address, entry.ssh_config)
    return target.host.lower(), target.port


def _advice(text: str, error: tomllib.TOMLDecodeError) -> str:
    """How to fix a TOML error. The line itself is never shown, because it may contain a password."""
    number = re.search(r"line (\d+)", str(error))
    line = text.rstrip("\n").split("\n")[: int(number[1]) if number else None][-1]
    if "\\" in line:
        return "Put a Windows path in 'single quotes', or write it with /."
    if odd := re.search("[\u2018\u2019\u201c\u201d\xa0\u200b]", line):
        return f"Replace the {unicodedata.name(odd[0]).lower()} there with a plain character."
    return "Fix that line: text goes in quotes, and true and false are in lower case."
