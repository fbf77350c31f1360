"""While a command reads a notebook's declarations, a `Study` measures, draws and writes nothing."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

from sbcvirt.study.sources import Source

Method = TypeVar("Method", bound=Callable[..., Any])
_asked: list[Source] | None = None  # not a ContextVar, since it must hold in a notebook's threads too


class _Nothing:
    """In place of a result. Unlike an empty table, it writes no file when a notebook calls `to_csv`."""

    def __iter__(self) -> Iterator[object]:
        return iter(())

    def __getattr__(self, name: str) -> "_Nothing":
        if name.startswith("_"):  # NumPy and pandas ask for these to learn what it is
            raise AttributeError(name)
        return self

    def __call__(self, *arguments: object, **keywords: object) -> "_Nothing":
        return self

    __getitem__ = __call__


NOTHING = _Nothing()


@contextmanager
def started() -> Iterator[list[Source]]:
    """Yields a list that gains the study's source each time that a plan or rows are asked for."""
    global _asked
    _asked = []
    try:
        yield _asked
    finally:
        _asked = None


def is_on() -> bool:
    return _asked is not None


def note(source: Source) -> _Nothing:
    assert _asked is not None
    _asked.append(source)
    return NOTHING


def skipped(method: Method) -> Method:
    @functools.wraps(method)
    def unless_dry(*arguments: object, **keywords: object) -> object:
        return NOTHING if is_on() else method(*arguments, **keywords)

    return cast(Method, unless_dry)
