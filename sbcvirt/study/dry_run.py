"""While a command reads a notebook's declarations, a `Study` measures and writes nothing."""

from collections.abc import Iterator
from contextlib import contextmanager

from sbcvirt.study.sources import Source

is_on = False  # not a ContextVar, because it must also apply in a notebook's threads


class NeedsResults(BaseException):
    """Ends the cell. If the user's code continued with a made-up result, it could overwrite their files."""

    def __init__(self, source: Source) -> None:
        self.source = source


@contextmanager
def started() -> Iterator[None]:
    global is_on
    is_on = True
    try:
        yield
    finally:
        is_on = False
