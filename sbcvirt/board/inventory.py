"""The inventory (`boards.toml`), and what a board's name stands for."""

import os
import re
import tomllib
import unicodedata
from collections.abc import Iterable
from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
)

from sbcvirt import meters
from sbcvirt.board import secrets, ssh_config
from sbcvirt.board.fields import LocalPath, Number, not_boolean
from sbcvirt.errors import SbcvirtError, unknown_name
from sbcvirt.meters.base import Meter, owner
from sbcvirt.text import MOST_LEVELS, TooDeep, read_nested, read_text

_MOST_CHARACTERS = 1_000_000
# tomllib's time and memory grow with the square of a dotted key's length.
_LONG_KEY = re.compile(
    r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+)""" f"{{{MOST_LEVELS}}}"
)


def _existing_file(path: Path) -> Path:
    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    return path


def _existing_folder(path: Path) -> Path:
    if not path.is_dir():
        raise ValueError(f"there is no folder {path}")
    return path


def _address(text: str) -> str:
    try:
        ssh_config.split(text.strip())
    except SbcvirtError as error:
        raise ValueError(str(error).removesuffix(".")) from None
    return text.strip()


def _jump(text: str) -> str:
    return ",".join(map(_address, text.split(",")))


def _fingerprint(text: str) -> str:
    if not (found := re.search(r"SHA256:[A-Za-z0-9+/]{43}", text)):
        raise ValueError('give the fingerprint that `ssh-keygen -l` prints, as "SHA256:..."')
    return found[0]


def _meter(value: object, info: ValidationInfo) -> object:
    if isinstance(value, Meter):
        return value
    keys = value if isinstance(value, dict) else {"kind": value}
    # Text with other signs may be a URL with a password in it, so it is not repeated.
    if not re.fullmatch(r"[\w -]+", str(keys.get("kind", ""))):
        raise ValueError(f'give its kind, as in {{ kind = "rapl" }}. Choose from: {", ".join(meters.KINDS)}')
    try:
        kind = meters.find(keys["kind"])
    except SbcvirtError as error:
        raise ValueError(str(error).removesuffix(".")) from None
    for key in sorted(keys.keys() - kind.model_fields.keys()):
        if "pass" in key.lower():
            variable = secrets.variable("PASSWORD", owner((info.context or {}).get("name", "NAME")))
            raise ValueError(f"remove {key}. Its password comes from {variable} or a prompt, never a file")
        raise ValueError(str(unknown_name("key", key, kind.model_fields)).removesuffix("."))
    if "measures" not in keys and kind.model_fields["measures"].is_required():
        raise ValueError('say what it measures, as measures = "wall", "dc", "rails" or "cpu"')
    return kind.model_validate(keys, context=info.context)


def _medium(value: object) -> object:
    return value if isinstance(value, dict | Medium) else {"path": value}


def _board_folder(path: str) -> str:
    if not re.fullmatch(r"/[^\n:]*", path):
        raise ValueError("give an absolute path on the board, without a colon or a line break")
    return path.rstrip("/") or "/"


def _guest_root(text: str) -> str:
    if not text.startswith("/") and text not in ("auto", "build", "share"):
        raise ValueError('give "auto", "build", "share" or an absolute path on the board')
    return _board_folder(text) if text.startswith("/") else text


def _address_range(text: str) -> str:
    if not re.fullmatch(r"(\d+\.){3}\d+ *- *(\d+\.){3}\d+", text) or not 2 <= len(_addresses(text)) <= 1024:
        raise ValueError('give 2 to 1024 addresses, as in "192.168.1.200-192.168.1.231"')
    return text


def _addresses(text: str) -> range:
    first, last = (int(IPv4Address(end.strip())) for end in text.split("-"))
    return range(first, last + 1)


LocalFile = Annotated[LocalPath, AfterValidator(_existing_file)]
BoardFolder = Annotated[str, AfterValidator(_board_folder)]


class Medium(BaseModel):
    """A storage medium: where it is mounted, and what must really be there."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    path: BoardFolder
    kind: Literal["sd", "emmc", "ssd", "hdd", "nvme", "usb"] | None = None
    device: BoardFolder | None = None


class Entry(BaseModel):
    """One board. docs/boards.md explains each key."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    address: Annotated[str, AfterValidator(_address)]
    key: LocalFile | None = None
    known_hosts: LocalPath | None = None
    host_key: Annotated[str, AfterValidator(_fingerprint)] | None = None
    ssh_config: LocalFile | None = None
    jump: Annotated[str, AfterValidator(_jump)] | None = None
    sudo: bool | None = None
    reconnect_seconds: Annotated[float, BeforeValidator(not_boolean)] = Field(default=600, ge=0)
    cool_seconds: Number = Field(default=300, ge=0)
    cool_celsius: Number | None = None
    emulated: bool | None = None
    workdir: BoardFolder | None = None
    guest_root: Annotated[str, AfterValidator(_guest_root)] = "auto"
    guest_kernel: BoardFolder | None = None
    overcommit: bool = False
    tools: Annotated[LocalPath, AfterValidator(_existing_folder)] | None = None
    compiler: str | None = None
    peer: str | None = None
    guests: list[str] = []
    cluster: list[str] = []
    lan_address: Annotated[IPv4Address, BeforeValidator(str)] | None = None
    guest_addresses: Annotated[str, AfterValidator(_address_range)] | None = None
    link_mbit: Number | None = Field(default=None, gt=0)
    first_port: int = Field(default=15201, ge=5000, le=60000)
    storage: dict[str, Annotated[Medium, BeforeValidator(_medium)]] = {}
    meter: Annotated[Meter, BeforeValidator(_meter)] | None = None
    _jump_entry: "Entry | None" = None
    _guest_entries: dict[str, "Entry"] = {}

    @property
    def jump_entry(self) -> "Entry | None":
        """The entry that `jump` names, where the inventory has one."""
        return self._jump_entry

    @property
    def guest_entries(self) -> dict[str, "Entry"]:
        return self._guest_entries

    def spare_addresses(self) -> list[str]:
        return [str(IPv4Address(n)) for n in _addresses(self.guest_addresses)] if self.guest_addresses else []


class Inventory:
    """The boards in `path`, else in `$SBCVIRT_INVENTORY`, else in `boards.toml` where there is one."""

    def __init__(self, path: str | Path | None = None) -> None:
        named = path or os.environ.get("SBCVIRT_INVENTORY")
        self.path = Path(named or "boards.toml").expanduser()
        self.entries = self._read() if named or self.path.exists() else {}
        for name, entry in self.entries.items():
            try:
                self._link(name, entry)
            except SbcvirtError as error:
                raise SbcvirtError(f"{self.path}, board {name}: {error}") from None

    def find(self, board: str) -> tuple[str, Entry]:
        """The name that a board's results carry, and its entry."""
        if board in self.entries:
            return board, self.entries[board]
        if board != "local" and not re.search(r"[@.:]", board) and not ssh_config.is_alias(board):
            error = unknown_name("board", board, [*self.entries, "local"])
            raise SbcvirtError(f"{error} A host that is not in the inventory is written user@host.")
        ssh_config.split(board)
        return board.rpartition("@")[2], Entry(address=board)

    def by_name(self, boards: Iterable[str]) -> dict[str, str]:
        """Boards to measure, by the names that their results carry. No name may stand for two."""
        named: dict[str, str] = {}
        for board in boards:
            name, entry = self.find(board)
            if named.setdefault(name, board) != board:
                raise SbcvirtError(
                    f"{named[name]} and {board} would both be called {name} in the results. To measure both, "
                    f'give each a name in {self.path}, as [boards.NAME] with address = "{entry.address}" '
                    "below it, and use those names."
                )
            if (namesake := self.entries.get(name, entry)) is not entry and _host(namesake) != _host(entry):
                raise SbcvirtError(
                    f"{board} would be called {name} in the results, but {self.path} has that name for "
                    f"{namesake.address}. Write {name} for that board, or give {board} an entry of its own."
                )
        return named

    def _link(self, name: str, entry: Entry) -> None:
        """Check the other hosts that an entry names."""
        if entry.peer and self.find(entry.peer)[0] == name:
            raise SbcvirtError("it is its own peer. Name another host.")
        for guest in entry.guests:
            if guest not in self.entries:
                raise SbcvirtError(
                    f"{unknown_name('guest', guest, self.entries)} Give it an entry of its own."
                )
            if guest in (name, entry.peer):
                raise SbcvirtError(f"{guest} cannot be its guest as well. Take it out of `guests`.")
        for member in entry.cluster:
            if member not in self.entries:
                raise SbcvirtError(
                    f"{unknown_name('cluster member', member, self.entries)} Give it an entry of its own."
                )
            if entry.cluster.count(member) > 1 or member in entry.guests:
                raise SbcvirtError(f"{member} is named twice in `cluster` and `guests`. Name it once.")
        entry._guest_entries = {guest: self.entries[guest] for guest in entry.guests}
        entry._jump_entry = self.entries.get(entry.jump or "")
        hop: Entry | None = entry
        for _ in self.entries:
            if not (hop := self.entries.get(hop.jump or "") if hop else None):
                return
        raise SbcvirtError("its jump hosts form a loop. Mend `jump`.")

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
            raise SbcvirtError(f"{self.path}: rename the board {name!r}, without commas or outer spaces.")
        if not isinstance(keys, dict):
            raise SbcvirtError(f"{self.path}: {name} is under [boards]. Each board goes under [boards.NAME].")
        try:
            return Entry.model_validate(keys, context={"folder": self.path.parent, "name": name})
        except ValidationError as error:
            # A misspelt key also makes the right one missing: report the misspelling.
            problem = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
            key = ".".join(map(str, problem["loc"]))
            if problem["type"] != "extra_forbidden":
                detail = f"{key}: {problem['msg'].removeprefix('Value error, ')}."
            elif "pass" in key.lower():
                detail = f"remove {key}. Passwords come from SBCVIRT_PASSWORD or a prompt, never a file."
            elif key.lower() in ("host", "hostname", "ip", "user", "username", "port"):
                detail = f'remove {key}, and write address = "user@host:port".'
            elif isinstance(problem["input"], dict) and "address" in problem["input"]:
                detail = f'a name with a dot needs quotes, as in [boards."{name}.{key}"].'
            else:
                known = Entry.model_fields if len(problem["loc"]) == 1 else Medium.model_fields
                detail = str(unknown_name("key", problem["loc"][-1], known))
            raise SbcvirtError(f"{self.path}, board {name}: {detail}") from None


def _host(entry: Entry) -> tuple[str, int]:
    target = ssh_config.resolve(entry.address, entry.ssh_config)
    return target.host.lower(), target.port


def _advice(text: str, error: tomllib.TOMLDecodeError) -> str:
    """The line itself is never shown: it may hold a password."""
    number = re.search(r"line (\d+)", str(error))
    line = text.rstrip("\n").split("\n")[: int(number[1]) if number else None][-1]
    if "\\" in line:
        return "Put a Windows path in 'single quotes', or write it with /."
    if odd := re.search("[\u2018\u2019\u201c\u201d\xa0\u200b]", line):
        return f"Replace the {unicodedata.name(odd[0]).lower()} there with a plain character."
    return "Mend that line: text goes in quotes, and true and false are in lower case."
