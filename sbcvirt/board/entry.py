"""One board's entry in the inventory: how to reach the board, and what sbcvirt may use there."""

import re
import shlex
from collections.abc import Sequence
from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from sbcvirt.board.fields import LocalPath, Number, not_boolean
from sbcvirt.board.ssh import ssh_config
from sbcvirt.support.errors import SbcvirtError
from sbcvirt.support.validation import ConfigModel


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
        raise ValueError(error) from None
    return text.strip()


def _jump(text: str) -> str:
    return ",".join(map(_address, text.split(",")))


def _fingerprint(text: str) -> str:
    if not (found := re.search(r"SHA256:[A-Za-z0-9+/]{43}", text)):
        raise ValueError('give the fingerprint that `ssh-keygen -l` prints, as "SHA256:..."')
    return found[0]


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


class Medium(ConfigModel):
    """A storage medium: where it is mounted, and which disk must be mounted there."""

    path: BoardFolder
    kind: Literal["sd", "emmc", "ssd", "hdd", "nvme", "usb"] | None = None
    device: BoardFolder | None = None


class BoardEntry(ConfigModel):
    """docs/reference/boards.md explains each key."""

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
    _jump_entry: "BoardEntry | None" = None
    _guest_entries: dict[str, "BoardEntry"] = {}
    _is_guest = False
    _name = ""  # in the inventory
    _inventory_flags: tuple[str, ...] = ()

    def command(self, verb: str, *flags: str) -> str:
        """An sbcvirt command for this board, in backticks, that the user can paste."""
        return f"`{self.command_line(verb, *flags)}`"

    def command_line(self, verb: str, *flags: str) -> str:
        """The same without backticks, for a line of its own."""
        return shlex.join(["sbcvirt", verb, self._name or self.address, *flags, *self._inventory_flags])

    def run_command_line(self, studies: Sequence[str]) -> str:
        """The command that runs `studies` on this board."""
        board = self._name or self.address
        return shlex.join(["sbcvirt", "run", *studies, "--board", board, *self._inventory_flags])

    @property
    def jump_entry(self) -> "BoardEntry | None":
        """The entry that `jump` names, if the inventory has one."""
        return self._jump_entry

    @property
    def guest_entries(self) -> dict[str, "BoardEntry"]:
        return self._guest_entries

    @property
    def is_guest(self) -> bool:
        """Whether another entry lists this one in `guests`."""
        return self._is_guest

    def spare_addresses(self) -> list[str]:
        return [str(IPv4Address(n)) for n in _addresses(self.guest_addresses)] if self.guest_addresses else []
