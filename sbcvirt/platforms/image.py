"""A guest's root folder. sbcvirt builds it, shares the board's own, or uses one that the user names."""

from collections.abc import Sequence

from sbcvirt.board.board import Board
from sbcvirt.board.entry import BoardEntry
from sbcvirt.support import shell
from sbcvirt.support.errors import Unavailable
from sbcvirt.support.threads import cached_property


def users_root(entry: BoardEntry) -> str | None:
    return entry.guest_root if entry.guest_root.startswith("/") else None


class GuestRoot:
    def __init__(self, board: Board) -> None:
        self._board = board
        facts, asked = board.facts, board.entry.guest_root
        has_programs = {"dpkg-query", "tar"} <= facts.programs
        self._can_build = has_programs and board.call("dpkg-query -W coreutils").exit == 0
        if asked == "auto":
            asked = "build" if self._can_build and not facts.work_in_memory else "share"
        self.kind = asked if asked in ("build", "share") else "user's"
        self.folder = {"build": f"{facts.work}/image", "share": ""}.get(asked, asked)
        self._sizes: dict[tuple[str, ...], int] = {}

    def check(self) -> None:
        name = self._board.name
        if self.kind == "build" and not self._can_build:
            raise Unavailable(
                f'Building a guest root needs dpkg, which {name} does not have. Set guest_root = "share" '
                "for this board in boards.toml."
            )
        if self.kind == "user's" and not self._has_shell:
            raise Unavailable(
                f"{self.folder} on {name} is not a root folder, because it has no bin/sh. Set `guest_root` "
                'in boards.toml to a folder with a Linux system in it, or to "auto".'
            )

    def space(self, programs: Sequence[str]) -> int:
        if self.kind != "build":
            return 0
        if (key := tuple(programs)) not in self._sizes:
            missing = self._board.run(self._script("missing_from", programs), seconds=600)
            self._sizes[key] = 1024 * sum(int(line.split()[0]) for line in missing.splitlines())
        return self._sizes[key]

    def build(self, programs: Sequence[str]) -> str:
        if self.kind == "user's":
            return self._script("note_root_checksum", ())
        return self._script("build_image", programs) if self.kind == "build" else ""

    @cached_property
    def _has_shell(self) -> bool:
        return self._board.call(shell.call("ls", "-d", f"{self.folder}/bin/sh")).exit == 0

    def _script(self, function: str, programs: Sequence[str]) -> str:
        return shell.library("platforms/image") + shell.call(function, self.folder, *programs)
