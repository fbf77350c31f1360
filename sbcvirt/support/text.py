"""Read text that was saved by any editor, shell or terminal."""

import io
import logging
import re
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, redirect_stderr
from pathlib import Path
from typing import TypeVar

from sbcvirt.support.errors import SbcvirtError

T = TypeVar("T")
SIZE_LIMIT = 10**9
MOST_LEVELS = 100  # of lists and tables within each other

# Tried in this order, after the one that a byte-order mark names. Latin-1 accepts any byte.
_ENCODINGS = ["utf-8", "cp1252", "latin-1"]
# Colours and cursor moves, window titles, character sets, keypad modes.
_TERMINAL_CODE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])")
# A shell's prompt with what was typed at it: user@host:~$, [user@host ~]#, a bare $, BusyBox's, PowerShell's.
PROMPT = (
    r"^(?:(?:\(\S+\) ?)?\[?[\w.-]{1,40}@[\w.-]+[^\n$#]{0,120}?[$#%]|\$|(?:ba)?sh-[\d.]+[$#]|[~/]\S* [$#]"
    r"|PS [^>\n]*>)(?: .*|$)"
)
# What `docker compose` and `docker logs --timestamps` put ahead of each line.
_PREFIX = re.compile(r"(?m)^(?:[\w.-]{1,60}[-_]\d+ +\| ?)?(?:\d{4}-\d\d-\d\dT[\d:.]+Z ?)?")
_CONTROL = re.compile(r"[\x01-\x06\x0e-\x19\x1c-\x1f]")

# bs4 warns that characters were replaced. With these encodings, that happens only for an empty file.
logging.getLogger("bs4.dammit").setLevel(logging.ERROR)


class NotText(SbcvirtError):
    """An archive, a picture or a program."""


class TooDeep(SbcvirtError):
    def __init__(self, what: object) -> None:
        super().__init__(
            f"{what} is nested more deeply than the limit of {MOST_LEVELS} levels. Use fewer levels."
        )


def read_nested(what: object, parse: Callable[[], T]) -> T:
    """Return what `parse` returns. Refuse a document that is nested deeply enough to overflow the stack."""
    try:
        document = parse()
    except RecursionError:
        raise TooDeep(what) from None
    level: list[object] = [document]
    for _ in range(MOST_LEVELS + 1):
        # Visit each part once: YAML's aliases can put one list in a billion places.
        nested = {id(part): part for part in level if isinstance(part, dict | list)}.values()
        if not nested:
            return document
        level = [inner for part in nested for inner in (part.values() if isinstance(part, dict) else part)]
    raise TooDeep(what)


def read_text(path: str | Path) -> str:
    """A file's text, with \\n line ends. It may be UTF-8, Windows-1252, or UTF-16 with a byte-order mark."""
    from bs4 import UnicodeDammit  # slow to import, and most commands read no file

    text = UnicodeDammit(_read_bytes(path), user_encodings=_ENCODINGS).unicode_markup or ""
    start = text[:8192]
    if "\0" in text or len(_CONTROL.findall(start)) > 2 + len(start) / 50:
        raise NotText(
            f"{path} is binary, or is UTF-16 that is cut short or has no byte-order mark. Unpack it, or save "
            "it as UTF-8 text, CSV or .xlsx."
        )
    return unix_lines(text.lstrip("\ufeff"))


def _read_bytes(path: str | Path) -> bytes:
    file = Path(path).expanduser()
    if file.is_dir():
        raise SbcvirtError(f"{path} is a folder. Name a file in it.")
    try:
        # A pipe has no size to ask for, so the read is bounded too.
        too_big = file.stat().st_size > SIZE_LIMIT
        data = bytearray()
        with file.open("rb") as stream:
            while not too_big and (block := stream.read(1 << 20)):
                data += block
                too_big = len(data) > SIZE_LIMIT
    except FileNotFoundError:
        raise SbcvirtError(f"There is no file {path}. Check its name and folder.") from None
    except OSError as error:
        raise SbcvirtError(f"Cannot read {path}: {error.strerror}. Check its path and permissions.") from None
    if too_big:
        raise SbcvirtError(
            f"{path} is over the limit of {SIZE_LIMIT / 1e9:g} GB. Split it into smaller files."
        )
    return bytes(data)


def unix_lines(text: str) -> str:
    """Make every line end a \\n. A terminal log saved on Windows has two CRs before each."""
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def strip_terminal_codes(text: str) -> str:
    """Drop the colour, cursor and title codes that a captured terminal session holds."""
    return _TERMINAL_CODE.sub("", text)


def plain_text(text: str) -> str:
    """A tool's output as it printed it. Text pasted from a web page has no-break spaces."""
    return unix_lines(strip_terminal_codes(text)).replace("\xa0", " ")


def without_prefixes(text: str) -> str:
    return _PREFIX.sub("", text)


def without_prompts(text: str) -> str:
    """Empty the lines that were typed at a shell: a command may name `error.log`, or a tool."""
    return re.sub(PROMPT, "", text, flags=re.MULTILINE)


def tell(message: str) -> None:
    """Print a message about a user's file. It goes to stderr, because stdout is for tables."""
    print(message, file=sys.stderr)


def quietly() -> AbstractContextManager[io.StringIO]:
    """Capture the messages of `tell`, for example when a file is read a second time."""
    return redirect_stderr(io.StringIO())
