"""Check that a storage medium is on the disk that the inventory says."""

from dataclasses import dataclass

from sbcvirt.board.board import Board
from sbcvirt.support import shell
from sbcvirt.support.errors import Unavailable

_KIND_BY_NAME = {"microsd": "sd", **{kind: kind for kind in ("sd", "emmc", "ssd", "hdd", "nvme", "usb")}}


@dataclass(frozen=True)
class Disk:
    folder: str
    name: str
    model: str
    file_system: str
    free: int
    in_memory: bool


def script(board: Board, medium: str) -> str:
    if medium not in board.entry.storage:
        raise Unavailable(
            f"{board.name} has no medium named {medium}. Add it to the board's entry in boards.toml, as in "
            f'storage.{medium} = {{ path = "/mnt/..." }}.'
        )
    declared = board.entry.storage[medium]
    library = shell.library("board/limits", "board/media")
    return library + shell.call("describe_medium", declared.path, declared.device)


def confirm(board: Board, medium: str, description: str) -> Disk:
    """Check the output of `script`. Raises Unavailable if the folder is on the wrong disk."""
    declared, found = board.entry.storage[medium], shell.pairs(description)
    name = found.get("disk", "").rpartition("/")[2]
    kind = declared.kind or _KIND_BY_NAME.get(medium.lower())
    if "folder" not in found:
        problem = "is not a folder"
    elif not name:
        problem = f"is on {found.get('file_system', 'an unknown file system')}, not on a disk"
    elif declared.device:
        problem = "" if found["named_disk"] == found["disk"] else f"is on {name}, not on {declared.device}"
    elif kind and kind not in _kinds(found):
        problem = f"is on {name}, which is {' or '.join(sorted(_kinds(found)))}, not {kind}"
    elif found["disk"] == found["root_disk"] and kind not in ("sd", "emmc"):
        # An unmounted disk leaves an empty folder on the system's own disk.
        problem = f"is on the system's own disk, {name}"
    else:
        problem = ""
    if problem:
        raise Unavailable(
            f"The medium {medium} of {board.name} was not found: {declared.path} {problem}. Mount the disk "
            f"there, or correct storage.{medium} in boards.toml. You can name the disk there, as in "
            'device = "/dev/sda".'
        )
    model, free = found.get("model", "").strip(), int(found.get("free_kib", 0)) * 1024
    return Disk(found["folder"], name, model, found.get("file_system", ""), free, "in_memory" in found)


def _kinds(found: dict[str, str]) -> set[str]:
    name = found["disk"].rpartition("/")[2]
    if name.startswith("mmcblk"):
        return {"emmc" if found.get("card") == "MMC" else "sd"}
    if name.startswith("nvme"):
        return {"nvme", "ssd"}
    if "/usb" in found["disk"]:
        return {"usb", "ssd", "hdd"}  # a USB adapter does not report the type of its disk
    return {"hdd" if found.get("rotational") == "1" else "ssd"}
