"""The checks that every parser makes before it accepts a number."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from sbcvirt.support.errors import ParseError

REACH_SERVER = "Check that the server is running, and that no firewall blocks its port or the next one."


class NotRead(ParseError):
    """The run did not fail, but sbcvirt cannot read this format. The log's other runs are still used."""


class NoResult(NotRead):
    """Output in which nobody would expect this benchmark's result, so it is skipped without a message."""


class CutOff(ParseError):
    def __init__(self, tool: str, text: str) -> None:
        super().__init__(
            f'The {tool} result is missing or cut off: the output ends with "{_last_line(text)}". '
            f"Check that this is all of {tool}'s output, or run it again and let it finish."
        )
        self.tool, self.text = tool, text


class Mixed(ParseError):
    def __init__(self, setting: str) -> None:
        super().__init__(
            f"The log's runs differ in {setting}, and it does not show which result belongs to which run. "
            "Put each kind of run in its own file."
        )


def refuse(tool: str, text: str, complaint: str, advice: str) -> None:
    """Fail if a line matches `complaint`, and quote it."""
    for line in text.splitlines():
        if re.search(complaint, line):
            words = " ".join(line.replace('"', "").split())[:200]
            raise ParseError(f'{tool} failed: "{words}". {advice}')


def cut_off(tool: str, text: str) -> ParseError:
    """Return the error for a run that started but did not finish."""
    return CutOff(tool, text)


def require_results(tool: str, text: str, count: int, *starts: str) -> None:
    """Fail unless there is a result for every run that started. Each of `starts` matches once in a run."""
    if any(len(re.findall(start, text, re.MULTILINE)) > count for start in starts):
        raise cut_off(tool, text)
    if not count:
        raise _never_began(tool, text)


def _never_began(tool: str, text: str) -> ParseError:
    return ParseError(
        f"The {tool} result is missing, or is in a format that sbcvirt cannot read: the output ends with "
        f'"{_last_line(text)}". Check that {tool} ran, and keep all of its output as it was printed.'
    )


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2].strip()[-200:]


def positive(tool: str, value: float, advice: str) -> float:
    """Tools print 0 for a run in which nothing happened, which is not a measurement."""
    if not value > 0:
        raise ParseError(f"{tool} reported {value:g}, so it measured nothing. {advice}")
    return value


@contextmanager
def saved_output(tool: str, began: bool = True) -> Iterator[None]:
    """Report bad numbers clearly. A log that was edited or mixed with other output may have any text there.

    `began` says whether the log shows that the tool started. If not, its output is never called cut off.
    """
    try:
        yield
    except CutOff as error:
        raise (error if began else _never_began(error.tool, error.text)) from None
    except (ValueError, ArithmeticError) as error:
        raise ParseError(
            f"A number in the output of {tool} is damaged ({error}). Keep the output as it was printed."
        ) from None
