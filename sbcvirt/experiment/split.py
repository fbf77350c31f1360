"""Layouts such as `2c2p4i`: 2 guests with 2 processors each, and 4 instances in all."""

import re
from typing import Any, NamedTuple

from sbcvirt.board.facts import Facts
from sbcvirt.support.errors import SbcvirtError

DECIDED = ("guests", "cpus", "instances")  # the options that a layout sets
_STEP_MIB = 64  # rounded, so that small differences in memory between boots do not change the shares


class Split(NamedTuple):
    guests: int
    processors: int
    instances: int


def read(name: object) -> Split:
    if not (found := re.fullmatch(r"([1-9][0-9]{0,2})c([1-9][0-9]{0,2})p([1-9][0-9]{0,2})i", str(name))):
        raise SbcvirtError(
            f"{name!r} is not a layout. Write one like '2c2p4i', which means 2 guests with 2 processors "
            "each, and 4 instances in all."
        )
    split = Split(*map(int, found.groups()))
    if split.instances % split.guests:
        raise SbcvirtError(
            f"The layout {name} is uneven. The number of instances must be a multiple of the number of "
            "guests."
        )
    return split


def usable_mib(facts: Facts) -> int:
    """The memory that guests may share by default. The board's own system keeps a quarter."""
    mib = facts.memory_mib * 3 // 4
    return mib // _STEP_MIB * _STEP_MIB or mib


def options(values: dict[str, Any], whole: int, facts: Facts) -> dict[str, int]:
    """The options that a layout sets on this board. `whole` processors get all the cores and memory."""
    split = read(values["layout"])
    cores = min(len(next(iter(facts.kinds_of_core.values()))), whole)
    share = (values.get("split_mib") or usable_mib(facts)) * split.processors // whole
    return {
        "guests": split.guests,
        "instances": split.instances,
        "cpus": max(1, cores * split.processors // whole),
        "memory_mib": values.get("memory_mib") or max(1, share),
    }
