"""The bare board: plain processes. On request, cgroups give them the same CPUs and memory as a guest."""

from collections.abc import Sequence

from sbcvirt.board.lan import Lan
from sbcvirt.board.session import Session
from sbcvirt.platforms.base import Guest, Platform
from sbcvirt.support import shell


class Native(Platform):
    seconds_per_guest = 0
    lasts = shares_folders = in_cgroups = True

    @property
    def brings_own_tools(self) -> bool:
        return False

    def journal(self, session: Session) -> str:
        return f"{session.spool}/library"

    def starts_alike(self, guests: Sequence[Guest]) -> bool:
        # A cgroup remembers the page cache that was charged to it.
        return not (guests[0].cpus or guests[0].memory or guests[0].watched)

    def start(self, guests: Sequence[Guest], lan: Lan | None) -> str:
        starts = (
            shell.call("start_native", g.number, g.cpu_text, g.memory, g.quota_microseconds, g.watched)
            for g in guests
        )
        return shell.library("platforms/cgroups", "platforms/native") + "".join(starts)


class Dom0(Native):
    """Plain processes in Dom0, on a board that was booted into Xen."""

    under_xen = True
