"""A wrong keyword in a notebook's call gets a message with the nearest name, in place of a traceback."""

import functools
import inspect
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from sbcvirt.support.errors import SbcvirtError, unknown_name

P = ParamSpec("P")
T = TypeVar("T")


def checks_keywords(function: Callable[P, T]) -> Callable[P, T]:
    signature, name = inspect.signature(function), function.__qualname__.removesuffix(".__init__")
    known = signature.parameters.keys() - {"self"}

    @functools.wraps(function)
    def checked(*arguments: P.args, **keywords: P.kwargs) -> T:
        if unknown := sorted(keywords.keys() - known):
            raise unknown_name(f"keyword of {name}", unknown[0], known)
        try:
            signature.bind(*arguments, **keywords)
        except TypeError as error:
            raise SbcvirtError(f"{name}: {error}. See help(sbcvirt.{name}).") from None
        return function(*arguments, **keywords)

    return checked
