"""Build shell text for a board, so that every value stays text."""

import shlex
from collections.abc import Mapping
from functools import cache
from pathlib import Path


@cache
def library(*names: str) -> str:
    """The functions of this package's `.sh` files, such as `board/jobs`."""
    return "".join((Path(__file__).parents[1] / f"{name}.sh").read_text(encoding="utf-8") for name in names)


def word(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return shlex.quote("" if value is None else str(value))


def call(*words: object) -> str:
    return " ".join(map(word, words)) + "\n"


def assign(variables: Mapping[str, object]) -> str:
    return "".join(f"{name}={word(value)}\n" for name, value in variables.items())


def pairs(text: str) -> dict[str, str]:
    """Read the `key=value` lines that sbcvirt's scripts print."""
    return dict(line.split("=", 1) for line in text.splitlines() if "=" in line)


def last_words(text: str, lines: int = 3) -> str:
    """The end of a program's error output, short enough for a message."""
    return " / ".join([line.strip() for line in text.splitlines() if line.strip()][-lines:])[-400:]
