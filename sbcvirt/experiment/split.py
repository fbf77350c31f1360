"""Layouts such as `2c2p4i`: 2 guests with 2 processors each, and 4 instances in all."""

import re
from typing import Any, NamedTuple

from sbcvirt.board.facts import Facts
from sbcvirt.support.errors import SbcvirtError

DECIDED = ("guests", "cpus", "instances")  # the options that a layout stands for
_STEP_MIB = 64  # a kernel's own memory differs a little from boot to boot, and the shares must not


class Split(NamedTuple):
    guests: int
    processors: int
    instances: int


def read(name: object) -> Split:
    if not (found := re.fullmatch(r"([1-9][0-9]{0,2})c([1-9][0-9]{0,2})p([1-9][0-9]{0,2})i", str(name))):
        raise SbcvirtError(
            f"{name!r} is no layout. Write one like '2c2p4i': 2 guests, 2 processors each, 4 instances."
        )
    split = Split(*map(int, found.groups()))
    if split.instances % split.guests:
        raise SbcvirtError(f"The layout {name} is uneven. Give each of its guests as many instances.")
    return split


def usable_mib(facts: Facts) -> int:
    """The memory that guests may share by default. The board's own system keeps a quarter."""
    mib = facts.memory_mib * 3 // 4
    return mib // _STEP_MIB * _STEP_MIB or mib


def options(values: dict[str, Any], whole: int, facts: Facts) -> dict[str, int]:
    """What a layout stands for on this board, where `whole` processors have all that is split."""
    split = read(values["layout"])
    cores = min(len(next(iter(facts.kinds_of_core.values()))), whole)
    share = (values.get("split_mib") or usable_mib(facts)) * split.processors // whole
    return {
        "guests": split.guests,
        "instances": split.instances,
        "cpus": max(1, cores * split.processors // whole),
        "memory_mib": values.get("memory_mib") or max(1, share),
    }
