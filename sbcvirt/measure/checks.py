"""Check that a board can run a layout. A failed check raises Unavailable. No check changes the board."""

import math
from typing import Any

from sbcvirt.board import media
from sbcvirt.board.board import Board
from sbcvirt.board.facts import MIB
from sbcvirt.measure.layout import Layout
from sbcvirt.measure.site import Site
from sbcvirt.platforms.base import Platform, require_root
from sbcvirt.support.errors import DoesNotFit, Unavailable

_SPARE_MEMORY = 8 * MIB  # for sbcvirt's own shells
_SPARE_DISK = 2 * MIB


def check_boot(platform: Platform) -> None:
    """The bare board and Dom0 are different boots of a board, and their results must not be confused."""
    board = platform.board
    if board.facts.xen and not platform.under_xen:
        raise Unavailable(
            f"{board.name} is running Xen. Reboot it without Xen and run the same command again."
        )
    if platform.under_xen and not board.facts.xen:
        raise Unavailable(
            f"{board.name} is not running Xen. Reboot it into Xen and run the same command again."
        )


def check_tuning(site: Site, values: dict[str, Any]) -> None:
    board = site.board
    if values.get("metered") and not site.meter:
        raise Unavailable(
            f"{board.name} has no power meter. Set `meter` in its entry in boards.toml. "
            "docs/reference/power.md describes the kinds of meter."
        )
    for option in ("cpu_governor", "huge_pages", "write_cache"):
        if values.get(option) is not None:
            require_root(board, f"Setting {option}")
    if (governor := values.get("cpu_governor")) and governor not in board.facts.governors:
        offered = ", ".join(board.facts.governors) or "none"
        raise Unavailable(
            f"{board.name} has no {governor} governor. Set `cpu_governor` to one that it has: {offered}."
        )
    if medium := values.get("medium"):
        if values.get("own_file_system"):
            raise Unavailable(
                "A guest's own file system is not on a storage medium. Use either `own_file_system` or "
                "`medium`."
            )
        _disk(board, medium)
    elif values.get("write_cache") is not None:
        raise Unavailable(
            "`write_cache` needs to know which disk to set. Give the experiment a `medium` too."
        )


def _disk(board: Board, medium: str) -> media.Disk:
    return media.confirm(board, medium, board.run(media.script(board, medium)))


def check_real_disk(platform: Platform, medium: str | None) -> None:
    board = platform.board
    if medium and (disk := _disk(board, medium)).in_memory:
        raise Unavailable(
            f"The medium {medium} of {board.name} is on {disk.name}, which is in memory, so a disk test "
            "would measure memory. Under `storage` in boards.toml, set its `path` to a folder on a disk."
        )
    if not medium and platform.facts.work_in_memory:
        raise Unavailable(
            f"{platform.facts.work} on {platform.label or board.name} is in memory, so a disk test would "
            "measure memory. Set `workdir` in its entry in boards.toml to a folder on a disk, such as "
            '"/mnt/usb/sbcvirt".'
        )


def check_fit(layout: Layout) -> None:
    board = layout.platform.board
    facts, name = board.facts, board.name
    every = layout.with_neighbours
    space, writes = max(each.space() for each in every), sum(each.writes for each in every)
    if not (medium := layout.values.get("medium")):
        space += writes
    elif writes > _disk(board, medium).free:
        raise Unavailable(
            f"Not enough space on {medium}. A run needs {writes / MIB:.0f} MiB. Free some space there."
        )
    if space + _SPARE_DISK > facts.work_free:
        raise Unavailable(
            f"Not enough space on {name}. It needs {(space + _SPARE_DISK) / MIB:.0f} MiB in {facts.work} "
            f"and has {facts.work_free / MIB:.0f} MiB. Free some space, or set `workdir` in boards.toml to "
            "a folder on a larger disk."
        )
    needed = sum(map(_memory, every)) + _SPARE_MEMORY
    needed += space if facts.work_in_memory else 0
    if needed > facts.memory_available and not board.entry.overcommit:
        raise DoesNotFit(
            f"Does not fit the board's memory. It needs {needed / MIB:.0f} MiB and {name} has "
            f"{facts.memory_available / MIB:.0f} MiB free"
            + (f", with files in {facts.work} counting as memory" if facts.work_in_memory else "")
            + ". Use fewer or smaller guests, or a smaller workload. To try anyway, set `overcommit = true` "
            "in boards.toml."
        )


def _memory(layout: Layout) -> float:
    each = layout.benchmark.memory(layout.values) if layout.benchmark.memory else 0
    in_one_guest = each * math.ceil(layout.instances / len(layout.guests))
    if (limit := layout.guests[0].memory) and in_one_guest > limit:
        raise DoesNotFit(
            f"Does not fit the guest's memory. The benchmark needs {in_one_guest / MIB:.0f} MiB. Raise "
            "`memory_mib` for this system."
        )
    return layout.platform.memory(layout.guests, each * layout.instances)
