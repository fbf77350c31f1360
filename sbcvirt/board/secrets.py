"""Passwords and yes-or-no questions. Passwords come from the environment or a prompt, and stay in memory."""

import getpass
import os
import re
import sys
from collections.abc import Callable, Iterator

from sbcvirt.support import jupyter, threads

_PREFIXES = ("SBCVIRT_PASSWORD", "SBCVIRT_SUDO_PASSWORD", "SBCVIRT_PASSPHRASE")
_TRIES = 3
_typed: dict[str, str] = {}
_declined: set[str] = set()


def variable(kind: str, board: str) -> str:
    return f"SBCVIRT_{kind}_{re.sub(r'[^A-Z0-9]', '_', board.upper())}"


def known(kind: str, board: str, *, shared: bool = True) -> str | None:
    """A secret of this `kind` (PASSWORD, SUDO_PASSWORD or PASSPHRASE) that needs no prompt."""
    name = variable(kind, board)
    for_all = os.environ.get(f"SBCVIRT_{kind}") if shared else None
    return _typed.get(name) or os.environ.get(name) or for_all


def answers(kind: str, board: str, question: str) -> Iterator[str]:
    """Prompt a few times. An answer is remembered unless the caller asks for another."""
    name = variable(kind, board)
    for _ in range(_TRIES):
        if name in _declined:
            return
        if not (answer := _prompt(getpass.getpass, question)):
            # Remember a choice to work without root. After a skipped login, the user will try again.
            if kind == "SUDO_PASSWORD":
                _declined.add(name)
            return
        _typed[name] = answer
        yield answer
        forget(kind, board)


def forget(kind: str, board: str) -> None:
    _typed.pop(variable(kind, board), None)


def agrees(question: str) -> bool:
    def read(text: str) -> str:
        if jupyter.kernel():
            return input(text)
        print(text, end="", file=sys.stderr, flush=True)
        return input()

    return _prompt(read, f"{question} [y/N] ").strip().lower() in ("y", "yes")


def for_kernel() -> dict[str, str]:
    """The environment of a notebook's kernel, which cannot prompt."""
    return {**os.environ, **_typed}


def without_secrets() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith(_PREFIXES)}


def _prompt(read: Callable[[str], str], question: str) -> str:
    if not jupyter.kernel() and not (sys.stdin and sys.stdin.isatty()):
        return ""

    def ask() -> str:
        try:
            return read(question)
        except (EOFError, NotImplementedError):  # under papermill, nobody can answer
            return ""

    return threads.ask_on_main(ask)
