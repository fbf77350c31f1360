"""What every parser checks before it believes a number."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from sbcvirt.support.errors import ParseError

REACH_SERVER = "Check that the server runs, and that no firewall closes its port or the next one."


def refuse(tool: str, text: str, complaint: str, advice: str) -> None:
    """Fail if a line matches `complaint`, and quote it."""
    for line in text.splitlines():
        if re.search(complaint, line):
            words = " ".join(line.replace('"', "").split())[:200]
            raise ParseError(f'{tool} failed: "{words}". {advice}')


def cut_off(tool: str, text: str) -> ParseError:
    last = text.strip().rpartition("\n")[2].strip()[-200:]
    return ParseError(
        f'The {tool} result is missing or cut off: the output ends with "{last}". '
        f"Check that this is all of {tool}'s output, or run it again to its end."
    )


def require_results(tool: str, text: str, count: int, *starts: str) -> None:
    """Fail unless there is a result for every run begun. Each of `starts` matches once in a run."""
    if not count or any(len(re.findall(start, text, re.MULTILINE)) > count for start in starts):
        raise cut_off(tool, text)


def positive(tool: str, value: float, advice: str) -> float:
    """Tools print 0 for a run in which nothing happened, which is no measurement."""
    if not value > 0:
        raise ParseError(f"{tool} reported {value:g}, so it measured nothing. {advice}")
    return value


@contextmanager
def saved_output(tool: str) -> Iterator[None]:
    """A log that was edited, or mixed with other output, may have anything where a number belongs."""
    try:
        yield
    except (ValueError, ArithmeticError) as error:
        raise ParseError(f"A number of {tool}'s is garbled ({error}). Keep its output as printed.") from None
