"""The options that a system can have, and the values that each takes."""

import re
import reprlib
from collections.abc import Sequence
from typing import Any

from sbcvirt.experiment import split
from sbcvirt.platforms import PLATFORMS, container_options, own_image
from sbcvirt.support.errors import SbcvirtError, unknown_name

# What every platform takes, besides its own options.
RUN_OPTIONS = (
    *("instances", "guests", "cpus", "memory_mib", "medium", "own_file_system", "cpu_governor", "huge_pages"),
    *("write_cache", "layout", "split_mib", "cooperative", "nodes", "metered", "neighbours"),
)
OF_PLATFORMS = tuple(dict.fromkeys(option for kind in PLATFORMS.values() for option in kind.choices))
OPTIONS = {*RUN_OPTIONS, *OF_PLATFORMS}
# A benchmark may have a setting with one of these names. In its experiments, the name is then not an option.
FREE_NAMES = {
    "image",
    "runtime",
    "engine_args",
    "seccomp",
    "apparmor",
    "capabilities",
    "ulimits",
    "neighbours",
}
_LEAST = {"instances": 1, "guests": 1, "memory_mib": 4, "huge_pages": 0, "split_mib": 4, "nodes": 1}
_MOST_AT_ONCE = 1024  # instances or guests
_LEAST_CPUS = 0.01  # the kernel accepts no quota below 1 ms


def plain(name: str, value: Any) -> Any:
    """Check a setting's value, and return it in the form that is stored."""
    value = value.item() if hasattr(value, "item") else value  # NumPy's numbers
    if not isinstance(value, str | int | float | None) or "\0" in str(value):
        raise SbcvirtError(f"{name} must be text or a number, not {reprlib.repr(value)}.")
    return value


def checked(name: str, value: Any) -> Any:
    """Check an option's value, and return it in the form that is stored."""
    if value is None:
        return None
    if name in container_options.LISTS:
        return container_options.as_text(name, value)
    if name == "image":
        return own_image.checked(value)
    value = plain(name, value)
    if name == "cpus":
        if type(value) not in (int, float) or not _LEAST_CPUS <= float(value) < 2**20:
            raise SbcvirtError(
                f"cpus must be a number from {_LEAST_CPUS} up, such as 2 or 0.5, not {value!r}."
            )
        return value if float(value) % 1 else int(value)
    if name in _LEAST and (type(value) is not int or value < _LEAST[name]):
        raise SbcvirtError(f"{name} must be a whole number from {_LEAST[name]} up, not {value!r}.")
    if name in ("instances", "guests") and int(value) > _MOST_AT_ONCE:
        raise SbcvirtError(f"{name}={value} is over the limit of {_MOST_AT_ONCE:,}. Use fewer.")
    if name in ("write_cache", "cooperative", "metered", "own_file_system") and not isinstance(value, bool):
        raise SbcvirtError(f"{name} must be True or False, not {value!r}.")
    if name == "layout":
        split.read(value)
    if name == "runtime" and not re.fullmatch(r"[A-Za-z][\w.-]*", str(value), re.ASCII):
        raise SbcvirtError(f"runtime must be a name such as 'crun', not {value!r}.")
    offered = [level for kind in PLATFORMS.values() for level in kind.choices.get(name, ())]
    if offered and value not in offered:
        raise unknown_name(name, value, levels(offered))
    return offered[offered.index(value)] if offered else value  # 0 is False


def levels(choices: Sequence[Any]) -> list[str]:
    return [str(level) for level in dict.fromkeys(choices) if level is not None]
