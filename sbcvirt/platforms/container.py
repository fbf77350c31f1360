"""What LXC, Docker and Podman share: the root folder, their options, and starting inside a VM."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from sbcvirt.board.board import Board
from sbcvirt.board.facts import Limits
from sbcvirt.platforms import container_options
from sbcvirt.platforms.base import Guest, Platform, require_root
from sbcvirt.platforms.image import GuestRoot
from sbcvirt.support import shell
from sbcvirt.support.errors import Unavailable
from sbcvirt.support.threads import cached_property

VM_ROOT = "/sbcvirt/root"  # where the guest root is mounted inside a VM, read-only


class Container(Platform):
    title: ClassVar[str]
    version_command: ClassVar[str]
    choices: ClassVar[Mapping[str, tuple[Any, ...]]] = {
        "device": (),
        "inside": (None, "kvm", "xen"),
        "seccomp": (True, False),
        "apparmor": (True, False),
        "capabilities": (),
        "ulimits": (),
    }
    shares_folders = in_cgroups = True

    def __init__(self, board: Board, label: str = "") -> None:
        super().__init__(board, label)
        self._root = GuestRoot(board)

    def check(self, guests: Sequence[Guest]) -> None:
        require_root(self.board, self.title)
        super().check(guests)
        if not guests[0].options.get("image"):
            self._root.check()
        if guests[0].options.get("apparmor") is False and "apparmor_on" not in self._host:
            raise Unavailable(
                f"AppArmor is already off on {self.board.name}, so apparmor=False would change nothing. "
                "Remove that option."
            )
        for path in devices(guests[0]):
            # Docker reads a colon as the end of the path.
            if not path.startswith("/dev/") or any(c == ":" or c.isspace() for c in path):
                raise Unavailable(
                    f"{path!r} is not a valid `device`. Give a path under /dev without spaces or colons, "
                    "such as /dev/video0."
                )
            if self.board.call(shell.assign({"path": path}) + '[ -c "$path" ] || [ -b "$path" ]').exit:
                raise Unavailable(
                    f"{self.board.name} has no device {path}. Plug it in, or correct the option `device`."
                )

    def space(self, programs: Sequence[str]) -> int:
        return self._root.space(programs)

    def prepare(self, programs: Sequence[str]) -> str:
        sizing = shell.library("platforms/container") + shell.call("note_root_size", self._root.folder)
        return "" if self._root.kind == "share" else self._root.build(programs) + sizing

    def start_in_vm(self, guest: Guest) -> str:
        """A script that starts one container on VM_ROOT. It runs in a VM that has the engine installed."""
        raise NotImplementedError

    def confirm(self, guest: Guest, seen: Limits, proof: Mapping[str, str], host: Mapping[str, str]) -> Any:
        found = super().confirm(guest, seen, proof, host)
        return found | container_options.read_back(guest.options, proof, host)

    def describe(self, guests: Sequence[Guest]) -> dict[str, Any]:
        return {"root": self._root.kind}

    @cached_property
    def _host(self) -> dict[str, str]:
        return shell.pairs(self.board.run(shell.library("platforms/engine_facts")))


def devices(guest: Guest) -> list[str]:
    named = guest.options.get("device")
    return [] if named in (None, "") else [path.strip() for path in str(named).split(",")]
