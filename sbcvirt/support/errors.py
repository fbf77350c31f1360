"""The errors that users meet. Each message gives the cause and the next step."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Self

from sbcvirt.support.codes import Gap


class SbcvirtError(Exception):
    """A failure that the user can fix. It is shown as its message, with no traceback."""

    code = Gap.FAILED  # the gap's code, if this error prevents a run's result
    flags: tuple[tuple[str, str], ...] = ()  # command-line options that may fix it, each with its value

    def fixed_by(self, *flags: tuple[str, str]) -> Self:
        self.flags = flags
        return self

    def _render_traceback_(self) -> list[str]:
        # IPython's hook: a notebook shows these lines in place of the stack.
        return [f"{type(self).__name__}: {self}"]


class ParseError(SbcvirtError):
    """A tool's output holds no valid result."""


class Unavailable(SbcvirtError):
    """Something is missing on the board. The runs that need it are skipped, and the others continue."""

    code = Gap.UNAVAILABLE


class DoesNotFit(Unavailable):
    """The board or the guest has too little memory."""

    code = Gap.DOES_NOT_FIT


class LinkLost(SbcvirtError):
    """The connection broke or stopped responding. Trying again may work."""

    code = Gap.UNREACHABLE


class BoardGone(LinkLost):
    """sbcvirt has already waited for the board, and it did not come back."""


def unknown_name(kind: str, name: object, known: Iterable[object]) -> SbcvirtError:
    """Build the error for a name that is not among `known`, with the nearest ones."""
    names = sorted(map(str, known))
    by_lower_case = {known_name.lower(): known_name for known_name in names}
    nearest = [by_lower_case[match] for match in get_close_matches(str(name).lower(), by_lower_case, n=3)]
    hint = f" Did you mean {' or '.join(map(repr, nearest))}?" if nearest else ""
    return SbcvirtError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(names) or '(none)'}.")
