"""The platforms, by name."""

from sbcvirt.board.board import Board
from sbcvirt.platforms.base import Platform
from sbcvirt.platforms.docker import Docker, Podman
from sbcvirt.platforms.kvm import Kvm
from sbcvirt.platforms.lxc import Lxc
from sbcvirt.platforms.native import Dom0, Native
from sbcvirt.platforms.nested import Nested
from sbcvirt.platforms.ssh import SshGuest
from sbcvirt.platforms.virtualbox import VirtualBox
from sbcvirt.platforms.xen import Xen
from sbcvirt.support.errors import SbcvirtError, unknown_name

PLATFORMS: dict[str, type[Platform]] = {
    "native": Native,
    "lxc": Lxc,
    "docker": Docker,
    "podman": Podman,
    "kvm": Kvm,
    "dom0": Dom0,
    "xen": Xen,
    "virtualbox": VirtualBox,
    "ssh": SshGuest,
}
HOSTS = ("native", "dom0")  # these run the benchmark on the board itself, without a guest


def find(name: str) -> type[Platform]:
    """Return the platform's class. A guest that the user already has is named `ssh:LABEL`."""
    kind, _, label = str(name).partition(":")
    if kind == "ssh" and not label:
        raise SbcvirtError(
            "The platform ssh needs the name of a guest. Write ssh:LABEL, such as ssh:my-vm, where LABEL "
            "is the guest's name in boards.toml."
        )
    if kind not in PLATFORMS or (label and kind != "ssh"):
        raise unknown_name("platform", name, PLATFORMS)
    return PLATFORMS[kind]


def make(name: str, board: Board, inside: str | None, image: str | None = None) -> Platform:
    if image:
        return (Podman if name == "podman" else Docker)(board, image=image)
    if inside:
        return Nested(board, find(name), find(inside))
    return find(name)(board, name.partition(":")[2])
