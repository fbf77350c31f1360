"""Docker and Podman containers, from the guest root or from the user's own image."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from sbcvirt.benchmarks.base import Tool
from sbcvirt.board import tools
from sbcvirt.board.board import Board
from sbcvirt.board.facts import MIB, Limits
from sbcvirt.board.lan import Lan
from sbcvirt.board.session import Session, StepFailed
from sbcvirt.platforms import container_options, network
from sbcvirt.platforms.base import Guest, Platform
from sbcvirt.platforms.container import VM_ROOT, Container, devices
from sbcvirt.platforms.own_image import OwnImage
from sbcvirt.support import shell
from sbcvirt.support.errors import SbcvirtError, Unavailable

_LEAST_MIB = 6
_LIBRARY = [f"platforms/{name}" for name in ("container", "cgroups", "network", "firewall", "engine")]


class Engine(Container):
    """What Docker and Podman share. Each subclass has a shell script that is named after its `container`."""

    choices = {
        "network": ("nat", "host", "macvlan"),
        **Container.choices,
        **dict.fromkeys(("image", "runtime", "engine_args"), ()),
    }
    seconds_per_guest = 3

    def __init__(self, board: Board, label: str = "", image: str | None = None) -> None:
        super().__init__(board, label)
        self._image = OwnImage(board, image) if image else None
        self._about: dict[str, str] = {}
        self._spaces: dict[tuple[str, ...], int] = {}

    @property
    def brings_own_tools(self) -> bool:
        return bool(self._image) or super().brings_own_tools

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
                f"{self.title} is not installed on {self.board.name}, and sbcvirt can install it only with "
                "apt. Install it on the board yourself, or use the platform lxc."
            )
        super().check(guests)
        if 0 < (guests[0].memory or 0) < _LEAST_MIB * MIB:
            raise Unavailable(
                f"A {self.title} container needs at least {_LEAST_MIB} MiB. Set memory_mib to {_LEAST_MIB} "
                "or more."
            )
        if self._image:
            self._image.check()
        if self.container in self._host:  # a missing engine is reported elsewhere, and must be fixed first
            self._check_flags(guests[0].options)

    def _check_flags(self, options: Mapping[str, Any]) -> None:
        runtime, name = options.get("runtime"), self.board.name
        if runtime and self.board.call(self._library_for_checks() + shell.call("has_runtime", runtime)).exit:
            raise Unavailable(
                f"{self.title} on {name} has no runtime {runtime}. Install it on the board. If you run your "
                "own Docker daemon there, also add it to `runtimes` in /etc/docker/daemon.json."
            )
        flags = container_options.words(options, "engine_args")
        # With --help, the client checks its flags but starts nothing.
        if flags and (reply := self.board.call(shell.call(self.container, "run", *flags, "--help"))).exit:
            said = reply.stderr.decode(errors="replace").strip().partition("\n")[0]
            raise SbcvirtError(
                f"{self.title} on {name} refuses the engine_args. Correct them. It said: {said}"
            )

    def space(self, programs: Sequence[str]) -> int:
        if self._image:
            return self._image.space()
        if (key := tuple(programs)) not in self._spaces:
            missing = super().space(programs)
            script = self._library_for_checks() + shell.call("image_space", missing)
            self._spaces[key] = missing + int(self.board.run(script))
        return self._spaces[key]

    def prepare(self, programs: Sequence[str]) -> str:
        return (
            "" if self._image else super().prepare(programs) + self._library_with_text() + "prepare_image\n"
        )

    def fetch(self, session: Session, guests: Sequence[Guest], others: Sequence[Platform]) -> None:
        if not self._image or self._image.name:
            return
        self.wake(session, [replace(guests[0], network=None)])
        names = [o._image.name for o in others if isinstance(o, type(self)) and o._image]
        forgetting = shell.call("forget_images", *names) if all(names) else ""
        session.step(f"stop {self.title}", f"{self._library()}use_engine\n{forgetting}restore 3", 600)

    def image(self) -> dict[str, Any]:
        digest = self._image and self._image.digest(self._library_for_checks())
        return {"image_digest": digest} if digest else {}

    def wake(self, session: Session, guests: Sequence[Guest]) -> None:
        script = self._library_with_text() + shell.assign({"runtime": guests[0].options.get("runtime")})
        script += shell.call("wake_engine", guests[0].network == "nat") + (
            "" if self._image else "use_root\n"
        )
        self._about = shell.pairs(session.step(f"start {self.title}", script, 3600).text("about"))
        if self._image:
            self._image.fetch(session, self._library_for_checks())

    def start(self, guests: Sequence[Guest], lan: Lan | None) -> str:
        script = self._library() + "use_engine\n"
        if lan and guests[0].network != "host":
            script += shell.call(
                "make_network", guests[0].network, lan.mtu, lan.interface, lan.network, lan.gateway
            )
        return script + "".join(map(self._run, guests))

    def start_in_vm(self, guest: Guest) -> str:
        # Importing the whole system would take minutes at each boot, so its folders are mounted.
        waking = "note_version; wake_engine false; use_root; use_engine\n"
        return self._library_with_text(VM_ROOT) + waking + self._run(guest)

    def confirm(self, guest: Guest, seen: Limits, proof: Mapping[str, str], host: Mapping[str, str]) -> Any:
        wanted, used = guest.options.get("runtime"), host.get(f"runtime.{guest.number}", "")
        if wanted and used.rpartition("/")[2] != wanted:
            raise StepFailed(
                f"{self.title} used the runtime {used!r}, not {wanted}. Check the runtimes in its settings "
                "on the board."
            )
        return super().confirm(guest, seen, proof, host)

    def describe(self, guests: Sequence[Guest]) -> dict[str, Any]:
        found = self._image.describe() if self._image else super().describe(guests)
        return found | self._about | ({"runtime": name} if (name := guests[0].options.get("runtime")) else {})

    def _run(self, guest: Guest) -> str:
        flags = [f"--device={path}" for path in devices(guest)]
        flags += [f"--cpuset-cpus={guest.cpu_text}"] if guest.cpus else []
        # --memory-swap limits memory and swap together.
        flags += [f"--memory={guest.memory}", f"--memory-swap={guest.memory}"] if guest.memory else []
        flags += (
            [f"--ip={guest.address}", f"--mac-address={network.mac(guest.address)}"] if guest.address else []
        )
        if guest.network == "nat":
            flags += [f"--publish=0.0.0.0:{p}:{p}/{kind}" for p in guest.ports for kind in ("tcp", "udp")]
        flags += [f"--cpus={guest.quota}"] if guest.quota else []
        flags += option_flags(guest.options)
        start = ["on_image", self._image.name, self._image.size] if self._image else ["on_root"]
        own = self._image.flags() if self._image else []
        script = shell.call(*start, guest.number, guest.network, *own, *flags)
        return script + (shell.call("note_runtime", guest.number) if guest.options.get("runtime") else "")

    def _library_for_checks(self) -> str:
        """The shell library, for read-only checks outside a session."""
        return (
            shell.assign({"work": self.board.facts.work, "spools": self.board.facts.spool}) + self._library()
        )

    def _library(self, shared_root: str = "") -> str:
        variables = {"engine": self.container, "root": shared_root or self._root.folder}
        shared = bool(shared_root) or self._root.kind == "share"
        script = shell.library(*_LIBRARY, f"platforms/{self.container}")
        script += shell.library("platforms/own_image") if self._image else ""
        return shell.assign(variables | {"shared": shared}) + script

    def _library_with_text(self, shared_root: str = "") -> str:
        """Load the shell library and keep its text, because each undo journal entry must include it."""
        return shell.assign({"engine_library": self._library(shared_root)}) + 'eval "$engine_library"\n'


def option_flags(options: Mapping[str, Any]) -> list[str]:
    flags = [
        f"--security-opt={name}=unconfined" for name in ("seccomp", "apparmor") if options.get(name) is False
    ]
    for verb, names in zip(("add", "drop"), container_options.capabilities(options), strict=True):
        flags += [f"--cap-{verb}={name.upper()}" for name in sorted(names)]
    flags += [f"--ulimit={word}" for word in container_options.words(options, "ulimits")]
    flags += [f"--runtime={options['runtime']}"] if options.get("runtime") else []
    return flags + container_options.words(options, "engine_args")


class Docker(Engine):
    container, title, version_command = "docker", "Docker", "dockerd --version"
    memory_per_guest = 8 * MIB

    def programs(self) -> list[Tool]:
        # From Debian 13 on, the client is a package of its own.
        packages = {"dockerd": "docker.io", "containerd": "docker.io", "docker": "docker-cli|docker.io"}
        return [Tool(name, packages={"apt": package}) for name, package in packages.items()]


class Podman(Engine):
    container, title, version_command = "podman", "Podman", "podman --version"
    memory_per_guest = 16 * MIB  # one client process keeps running for each command

    def programs(self) -> list[Tool]:
        helpers = [f"/usr/{local}{lib}/podman" for local in ("local/", "") for lib in ("libexec", "lib")]
        return [
            *tools.as_tools(["podman", "crun"]),
            Tool("netavark", packages={"apt": "netavark"}, folders=helpers),
        ]
