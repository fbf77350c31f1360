"""Install packages on a host. If the host has no internet, your computer downloads them for it."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from sbcvirt.board.session import Session
from sbcvirt.board.tools import package_manager
from sbcvirt.commands.setup.offline import OfflineMirror
from sbcvirt.support import shell
from sbcvirt.support.errors import SbcvirtError

_LIST_SECONDS = 1800
_INSTALL_SECONDS = 7 * 86400  # no real limit, because dpkg must not be killed halfway


def check_name(package: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][\w.+-]*(\|[A-Za-z0-9][\w.+-]*)*", package):
        raise SbcvirtError(f"{package!r} is not a package's name. Fix the benchmark's `needs`.")
    return package


class Task(NamedTuple):
    """A task: its progress message, and the shell functions that list its downloads and run it."""

    doing: str
    wanted: str
    action: str


INSTALL = Task("Installing the packages", "wanted", "install_packages")
UNPACK_KERNEL = Task("Unpacking a kernel for VMs", "wanted_kernel", "fetch_kernel")


def obtain(
    session: Session, task: Task, packages: Sequence[str], offline: bool, say: Callable[[str], None]
) -> dict[str, str]:
    """Run the task. Returns the packages for which it failed, each with the cause."""
    name = session.board.name
    if not offline:
        say(f"{task.doing} on {name}. This can take several minutes, with no output.")
        manager = _Manager(session, say, offline=False)
        complaint = manager.update()
        # One dead source fails the update, while the others may have all that is needed.
        failed = manager.carry_out(task, packages)
        if not (complaint and failed):
            return failed
        say(f"{name} cannot read its package sources: {complaint}")
        packages = list(failed)
    say(f"Downloading the packages on your computer, to send them to {name}.")
    manager, mirror = _Manager(session, say, offline=True), OfflineMirror(session)
    manager.gather(mirror, "wanted_lists")
    complaint = manager.update()
    manager.gather(mirror, "together_or_alone", task.wanted, *packages)
    say(f"Sent {mirror.sent / 1e6:.1f} MB. {task.doing} on {name}.")
    if failed := manager.carry_out(task, packages):
        for error in mirror.errors.values():
            say(error)
        if complaint:
            say(f"{name} did not accept every package list: {complaint}")
    return failed


class _Manager:
    """The host's package manager, through `packages.sh`."""

    def __init__(self, session: Session, say: Callable[[str], None], *, offline: bool) -> None:
        self._session, self._say = session, say
        self._library = shell.assign({"offline": offline}) + shell.library(
            "commands/setup/packages", f"commands/setup/{package_manager(session.board)}"
        )
        session.step("read the package sources", self._library + "open_store")

    def update(self) -> str:
        """Read the package lists. Returns the error message if that fails."""
        outcome = self._session.job(self._library + "update", _LIST_SECONDS)
        if outcome.status() == 0:
            return ""
        return (
            shell.last_words(outcome.text("err") or outcome.text("out"))
            or "the package manager printed no reason"
        )

    def gather(self, mirror: OfflineMirror, *command: str) -> None:
        """Fetch what `command` asks for, until it asks for nothing new."""
        script = self._library + shell.call(*command)
        while mirror.fetch(self._session.step("choose downloads", script, _LIST_SECONDS).text("out")):
            pass

    def carry_out(self, task: Task, packages: Sequence[str]) -> dict[str, str]:
        script = self._library + shell.call(task.action, *packages)
        try:
            outcome = self._session.step("install packages", script, _INSTALL_SECONDS, gentle=True)
        except KeyboardInterrupt:
            # Only disconnect. A clean-up would wait for the job, and then remove the next session's files.
            self._session.board.close()
            self._say(f"The installation continues on {self._session.board.name}, and finishes by itself.")
            raise
        return {package: cause.strip() for package, cause in shell.pairs(outcome.text("failed")).items()}
