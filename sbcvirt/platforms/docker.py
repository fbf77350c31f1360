"""Docker and Podman containers, from an image that is imported on the board."""

from collections.abc import Sequence
from typing import Any

from sbcvirt.benchmarks.base import Tool
from sbcvirt.board import tools
from sbcvirt.board.board import Board
from sbcvirt.board.facts import MIB
from sbcvirt.board.lan import Lan
from sbcvirt.board.session import Session
from sbcvirt.platforms import network
from sbcvirt.platforms.base import Guest
from sbcvirt.platforms.container import VM_ROOT, Container, devices
from sbcvirt.support import shell
from sbcvirt.support.errors import Unavailable
from sbcvirt.support.threads import cached_property

_LEAST_MIB = 6
_LIBRARY = [f"platforms/{name}" for name in ("container", "cgroups", "network", "firewall", "engine")]


class Engine(Container):
    """A subclass has a script of its own, named by its `container`."""

    choices = {"network": ("nat", "host", "macvlan"), "device": (), "inside": (None, "kvm", "xen")}
    seconds_per_guest = 3

    def __init__(self, board: Board, label: str = "") -> None:
        super().__init__(board, label)
        self._about: dict[str, str] = {}
        self._spaces: dict[tuple[str, ...], int] = {}

    def programs(self) -> list[Tool]:
        raise NotImplementedError

    def needs(self) -> Sequence[Tool]:
        if tools.package_manager(self.board) != "apt":
            return ()
        # An engine refuses to start a container whose AppArmor profile it cannot load.
        more = {"iptables": "iptables", "ip": "iproute2"}
        more |= {"apparmor_parser": "apparmor"} if "apparmor" in self._host else {}
        return [*self.programs(), *(Tool(name, packages={"apt": package}) for name, package in more.items())]

    def check(self, guests: Sequence[Guest]) -> None:
        if tools.package_manager(self.board) != "apt" and self.container not in self._host:
            raise Unavailable(
                f"{self.title} is not installed on {self.board.name}, and `sbcvirt setup` installs it only "
                "with apt. Install it there, or use lxc."
            )
        super().check(guests)
        if 0 < (guests[0].memory or 0) < _LEAST_MIB * MIB:
            raise Unavailable(f"A {self.title} container needs at least {_LEAST_MIB} MiB. Raise memory_mib.")

    def space(self, programs: Sequence[str]) -> int:
        if (key := tuple(programs)) not in self._spaces:
            missing = super().space(programs)
            script = shell.assign({"work": self.board.facts.work, "spools": self.board.facts.spool})
            script += self._library() + shell.call("image_space", missing)
            self._spaces[key] = missing + int(self.board.run(script))
        return self._spaces[key]

    def prepare(self, programs: Sequence[str]) -> str:
        return super().prepare(programs) + self._opening() + "prepare_image\n"

    def wake(self, session: Session, guests: Sequence[Guest]) -> None:
        script = self._opening() + shell.call("wake_engine", guests[0].network == "nat")
        self._about = shell.pairs(session.step(f"start {self.title}", script, 3600).text("about"))

    def start(self, guests: Sequence[Guest], lan: Lan | None) -> str:
        script = self._library() + "use_engine\n"
        if lan and guests[0].network != "host":
            script += shell.call(
                "make_network", guests[0].network, lan.mtu, lan.interface, lan.network, lan.gateway
            )
        return script + "".join(map(self._run, guests))

    def start_in_vm(self, guest: Guest) -> str:
        # Importing the whole system would take minutes at each boot, so its folders are mounted.
        return self._opening(VM_ROOT) + "note_version; wake_engine false; use_engine\n" + self._run(guest)

    def describe(self, guests: Sequence[Guest]) -> dict[str, Any]:
        return super().describe(guests) | self._about

    def _run(self, guest: Guest) -> str:
        flags = [f"--device={path}" for path in devices(guest)]
        flags += [f"--cpuset-cpus={guest.cpu_text}"] if guest.cpus else []
        # The second is the limit on memory and swap together.
        flags += [f"--memory={guest.memory}", f"--memory-swap={guest.memory}"] if guest.memory else []
        flags += (
            [f"--ip={guest.address}", f"--mac-address={network.mac(guest.address)}"] if guest.address else []
        )
        if guest.network == "nat":
            flags += [f"--publish=0.0.0.0:{p}:{p}/{kind}" for p in guest.ports for kind in ("tcp", "udp")]
        return shell.call("run_container", guest.number, guest.network, *flags)

    def _library(self, shared_root: str = "") -> str:
        variables = {"engine": self.container, "root": shared_root or self._root.folder}
        shared = bool(shared_root) or self._root.kind == "share"
        return shell.assign(variables | {"shared": shared}) + shell.library(
            *_LIBRARY, f"platforms/{self.container}"
        )

    def _opening(self, shared_root: str = "") -> str:
        """The library, and its text too: a note in the undo journal must stand alone."""
        return shell.assign({"engine_library": self._library(shared_root)}) + 'eval "$engine_library"\n'

    @cached_property
    def _host(self) -> dict[str, str]:
        return shell.pairs(self.board.run(shell.library("platforms/engine_facts")))


class Docker(Engine):
    container, title, version_command = "docker", "Docker", "dockerd --version"
    memory_per_guest = 8 * MIB

    def programs(self) -> list[Tool]:
        # From Debian 13 on, the client is a package of its own.
        packages = {"dockerd": "docker.io", "containerd": "docker.io", "docker": "docker-cli|docker.io"}
        return [Tool(name, packages={"apt": package}) for name, package in packages.items()]


class Podman(Engine):
    container, title, version_command = "podman", "Podman", "podman --version"
    memory_per_guest = 16 * MIB  # a client stays for each command

    def programs(self) -> list[Tool]:
        helpers = [f"/usr/{local}{lib}/podman" for local in ("local/", "") for lib in ("libexec", "lib")]
        return [
            *tools.as_tools(["podman", "crun"]),
            Tool("netavark", packages={"apt": "netavark"}, folders=helpers),
        ]
