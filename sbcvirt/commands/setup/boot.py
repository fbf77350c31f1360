"""Turn on the memory cgroup, which is off by default in Raspberry Pi OS."""

import time
from contextlib import suppress

from sbcvirt.board.board import Board
from sbcvirt.board.session import Session
from sbcvirt.support import shell
from sbcvirt.support.errors import BoardGone, LinkLost, SbcvirtError

ARGUMENTS = "cgroup_enable=memory cgroup_memory=1"
BACKUP_SUFFIX = ".before-sbcvirt"
_LIBRARY = ("board/basics", "commands/setup/boot")


def file_to_edit(board: Board) -> str:
    """The board's cmdline.txt, if it has one and its memory cgroup is off."""
    if "memory" in board.facts.controllers:
        return ""
    return board.run(shell.library(*_LIBRARY) + "find_cmdline").strip()


def enable_memory_cgroup(board: Board, file: str) -> None:
    library, backup = shell.library(*_LIBRARY), file + BACKUP_SUFFIX
    with Session(board) as session:
        script = library + shell.call("add_arguments", file, backup, ARGUMENTS)
        session.step(f"edit {file}", script, gentle=True)
    if board.entry.address == "local":
        raise SbcvirtError(
            f"{file} was edited, but sbcvirt never reboots your own computer. Reboot it yourself."
        )
    with suppress(LinkLost):
        board.run(library + "reboot_soon")
    try:
        _await_new_boot(board)
    except LinkLost as error:
        raise BoardGone(
            f"{error} If the board does not boot, put its SD card in your computer, and copy "
            f"cmdline.txt{BACKUP_SUFFIX} over cmdline.txt on the boot partition."
        ) from None
    board.refresh()
    if "memory" not in board.facts.controllers:
        raise SbcvirtError(
            f"The memory cgroup of {board.name} is still off. Check that /proc/cmdline has {ARGUMENTS}, and "
            f"that the kernel has CONFIG_MEMCG. The original file is saved as {backup}."
        )


def _await_new_boot(board: Board) -> None:
    patience, old = board.entry.reconnect_seconds, board.facts.boot
    for _ in range(int(patience / 2) + 1):
        time.sleep(2)
        if board.reconnect(patience) != old:
            return
    raise SbcvirtError(f"{board.name} did not reboot. Reboot it yourself.")
