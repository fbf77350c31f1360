"""Start a configuration's guests, apply its settings, and check that both are as requested."""

import re
import secrets
from collections.abc import Sequence
from typing import Any

from sbcvirt.benchmarks import BENCHMARKS
from sbcvirt.board import facts, media, tools
from sbcvirt.board.session import MEDIUM_FOLDER, Outcome, Session
from sbcvirt.experiment.protocol import digest
from sbcvirt.measure.layout import Layout
from sbcvirt.measure.private_network import BRIDGE
from sbcvirt.platforms import network
from sbcvirt.platforms.base import Guest
from sbcvirt.platforms.image import users_root
from sbcvirt.support import shell
from sbcvirt.support.errors import Unavailable

_END_OF_VERSION = "sbcvirt-version-status"


class Guests:
    """One start of a layout's guests. Each run's record stores its `setup` and its `cost`.

    Several layouts may be `sharing` the start. `layout` then has all that they need, and `use` selects one.
    """

    def __init__(self, session: Session, layout: Layout, sharing: Sequence[Layout] = ()) -> None:
        self.session, self.layout, self._sharing = session, layout, sharing
        self.id = secrets.token_hex(4)
        self.variables = ""  # for each job that uses these guests
        self.setup: dict[str, Any] = {}
        self.cost: dict[str, Any] = {}
        self._seconds = (120 + 60 * layout.platform.seconds_per_guest) * len(layout.guests)
        self._questions = list(dict.fromkeys(map(_version_script, sharing or [layout])))
        self._medium: dict[str, Any] = {}
        self._started = Outcome({})
        self.neighbours = [Guests(session, neighbour) for neighbour in layout.neighbours]

    def start(self) -> None:
        # A container engine has NAT only if its first guest uses NAT, so such guests start first.
        for guests in sorted(
            [self, *self.neighbours], key=lambda each: each.layout.guests[0].network != "nat"
        ):
            guests._start()
        if not self._sharing:
            self.use(self.layout)

    def _start(self) -> None:
        layout, platform = self.layout, self.layout.platform
        first = f'sh "$spool/guest.{layout.guests[0].number}"'
        platform.wake(self.session, layout.guests)
        probe = shell.library("board/limits", "platforms/proof")
        script = shell.library("platforms/managers")
        script += "keep_network_manager_off\n" if layout.guests[0].network not in (None, "host") else ""
        script += f"daemons=\n{self._tuning()}{probe}print_proof >before; now >began\n"
        script += platform.start(layout.guests, layout.lan)
        script += f"{first} true || exit\nnow >ready; print_proof >after; keep_dhcpcd_off\n"
        script += "print_resident $daemons >daemons\n"
        for guest in layout.guests:
            inside = shell.word(f"{probe}print_proof")
            script += f'sh "$spool/guest.{guest.number}" sh -c {inside} >{guest.number}.proof || exit\n'
            script += (
                shell.library("platforms/cgroups") + f"note_usage {guest.number}\n" if guest.watched else ""
            )
        # Ask for all versions at once, since entering a guest takes a second on a slow board.
        versions = "".join(
            f"sh -c {shell.word(question)} 2>&1; printf '\\n{_END_OF_VERSION} %s\\n' $?\n"
            for question in self._questions
        )
        script += '[ ! -f "$spool/root.checksum" ] || cat "$spool/root.checksum" >root_checksum\n'
        script += f"{first} sh -c {shell.word(versions)} 2>&1 | head -c 262144 >versions\n"
        if layout.lan:
            script += (
                shell.call("cat", f"/sys/class/net/{layout.lan.interface}/speed").strip() + " >speed || :\n"
            )
        self._started = self.session.step(f"start {layout.configuration}", script, self._seconds, gentle=True)

    def use(self, layout: Layout) -> None:
        """Check that the guests are what this layout asks for, and describe them for its records."""
        if self.setup and layout is self.layout:
            return
        self.layout, self.setup, platform, outcome = layout, {}, layout.platform, self._started
        checksums, version = self._version()
        given = [self._confirm(guest, outcome) for guest in layout.guests]
        self.cost = self._cost(outcome) if platform.starts_guests else {}
        self.setup = self._medium | {
            "tool_version": version,
            **self._cores(given[0]["cpus"]),
            **platform.describe(layout.guests),
            "mount": outcome.text(f"{layout.guests[0].number}.mount").strip() or None,
            "guests": given,
            **self._programs(checksums),
            **self._surroundings(given[0]),
        }
        if self.neighbours:
            self.setup["neighbours"] = [neighbour._as_neighbour() for neighbour in self.neighbours]
        if self.setup.get("root") in ("build", "share", "user's"):
            folder = users_root(self.session.board.entry)
            self.setup["guest_root"] = folder
            self.setup |= {"root_checksum": outcome.text("root_checksum").strip()} if folder else {}
        if layout.values.get("layout"):
            self.setup["share"] = "cpus={cpus}, memory_mib={memory_mib}".format_map(layout.values)
        if layout.values.get("layout") or layout.benchmark.mpi:
            self.setup["oversubscribed"] = layout.crowding()
        if (link := layout.lan) and not link.peer_address:
            self.setup["wiring"] = network.wiring(layout.guests[0].network, link)
            self.setup |= {"link": link.kind, "peer": None} if link.kind else {}
        elif link:
            mbit, current = link.mbit, outcome.text("speed").strip()
            # A link can renegotiate in the middle of a campaign.
            if mbit and current.isdigit() and not link.is_bridge and not self.session.board.entry.link_mbit:
                mbit = min(mbit, float(current) or mbit)
            self.setup |= {"link": link.kind, "link_mbit": mbit, "mtu": link.mtu, "peer": link.peer_identity}
            self.setup.setdefault("wiring", network.wiring(layout.guests[0].network, link))

    def remove(self) -> None:
        self.session.step("remove the guests", 'restore; rm -rf "$spool"/guest.*', self._seconds, gentle=True)

    def _as_neighbour(self) -> dict[str, Any]:
        self.use(self.layout)
        load, steady = self.layout.benchmark, ("cpus", "memory", "quota")
        return {
            "platform": self.layout.configuration.platform,
            "load": digest([load.command, load.prepare, load.server, sorted(load.settings.items())]),
            "instances": self.layout.instances,
            "guests": [{name: guest.get(name) for name in steady} for guest in self.setup["guests"]],
            "image_digest": self.setup.get("image_digest"),
        }

    def _version(self) -> tuple[dict[str, str], str | None]:
        """The checksums of the tools in the guest, and the benchmark's version."""
        parts = re.split(rf"\n{_END_OF_VERSION} (\d+)\n", self._started.text("versions"))
        place = 2 * self._questions.index(_version_script(self.layout))
        text, status = [*parts[place : place + 2], "", ""][:2]
        checksums, said = tools.read_checksums(text)
        first_line = said.strip().partition("\n")[0]
        if first_line.endswith("is not installed there"):
            image = self.layout.guests[0].options.get("image")
            system = f"The image {image}" if image else "The guests' root folder"
            raise Unavailable(f"{system} is missing the program {first_line.split()[0]}. Install it there.")
        return checksums, first_line if status != "127" and first_line else None

    def _programs(self, in_guest: dict[str, str]) -> dict[str, Any]:
        layout = self.layout
        beside = layout.board_tools[len(layout.tools) :]
        pushed = [supply.tool for supply in layout.board_tools if not supply.path]
        return {
            "programs": in_guest
            | {f"{supply.tool.program} beside it": supply.checksum for supply in beside}
            | {f"{supply.tool.program} on the peer": supply.checksum for supply in layout.peer_tools},
            "pushed": tools.local_checksums(self.session.board.entry, pushed),
        }

    def _surroundings(self, seen: dict[str, Any]) -> dict[str, Any]:
        layout, board = self.layout, self.session.board
        options, asked = (
            dict(layout.guests[0].options),
            layout.configuration.experiment.options_among(layout.values),
        )
        # An engine's own default depends on the kernel, and on the settings of the user's daemon.
        for name in options.keys() & seen.keys() & {"seccomp", "apparmor"}:
            options[name] = seen[name]
            if asked.get(name) not in (None, seen[name]):
                raise Unavailable(
                    f"A guest was given {name}={asked[name]}, but has it {'on' if seen[name] else 'off'}. "
                    f"{board.name} or its container engine does not allow this choice. Remove `{name}` from "
                    "the system."
                )
        found: dict[str, Any] = {
            "as_root": not board.why_not_root,
            "defaults": {n: v for n, v in options.items() if v is not None and asked.get(n) is None},
        }
        if meter := layout.meter:
            source = [getattr(meter, key, None) for key in ("sensor", "channel", "command")]
            found["meter"] = {f"{meter.kind} ({meter.measures})": digest(source)}
        # A user's benchmark may use the disk without declaring it.
        uses_disk = layout.benchmark.writes or layout.benchmark.name not in BENCHMARKS
        return found | (
            {"workdir": board.entry.workdir} if uses_disk and not layout.values.get("medium") else {}
        )

    def _tuning(self) -> str:
        values, board = self.layout.values, self.session.board
        script = shell.library("board/tuning")
        if values.get("cpu_governor"):
            script += shell.call("set_governor", values["cpu_governor"])
        if values.get("huge_pages") is not None:
            script += shell.call("set_huge_pages", values["huge_pages"])
        if medium := values.get("medium"):
            # Checked at each start, because a USB disk can disconnect in the middle of a campaign.
            disk = media.confirm(board, medium, self.session.run(media.script(board, medium)))
            self._medium = {"disk": disk.name, "disk_model": disk.model, "file_system": disk.file_system}
            scratch = shell.assign({"scratch": f"{disk.folder.rstrip('/')}/{MEDIUM_FOLDER}"})
            script = (
                f'{scratch}{script}note_undo 2-folder remove_folder "$scratch"; claim_folder "$scratch"\n'
            )
            # If the medium is unmounted, the same path leads to the system's own disk.
            self.variables = f'{scratch}is_ours "$scratch" || fail "The medium is no longer mounted."\n'
            if values.get("write_cache") is not None:
                script += shell.call("set_write_cache", disk.name, int(values["write_cache"]))
        link, first = self.layout.lan, self.layout.guests[0]
        if link and link.interface == BRIDGE and first.network != "nat":
            script += shell.library("platforms/network")
            script += shell.call("private_bridge", BRIDGE, f"{link.board_address}/{link.network.prefixlen}")
        return script

    def _confirm(self, guest: Guest, outcome: Outcome) -> Any:
        proof, host = (shell.pairs(outcome.text(name)) for name in (f"{guest.number}.proof", "before"))
        return self.layout.platform.confirm(guest, facts.limits(proof), proof, host)

    def _cost(self, outcome: Outcome) -> dict[str, float]:
        guests = self.layout.guests
        before, after = (facts.memory_available(shell.pairs(outcome.text(n))) for n in ("before", "after"))
        # Under Xen, a guest's memory does not come from the board's own system, so it is added here.
        outside = sum(int(outcome.text(f"{guest.number}.outside") or 0) for guest in guests)
        return {
            "guest_seconds": round(float(outcome.text("ready")) - float(outcome.text("began")), 4),
            "guest_memory": (before - after + outside) // len(guests),
            "free_memory": after,
            "guest_image": int(outcome.text("image_size") or 0),
            "daemon_memory": 1024 * sum(map(int, outcome.text("daemons").split())),
        }

    def _cores(self, cpus: list[int]) -> dict[str, Any]:
        board = self.session.board.facts
        governors = sorted({board.governor_of[cpu] for cpu in cpus if cpu in board.governor_of})
        return {
            "core": " + ".join(kind for kind, members in board.kinds_of_core.items() if {*members} & {*cpus}),
            "governor": self.layout.values.get("cpu_governor") or " + ".join(governors) or None,
        }


def _version_script(layout: Layout) -> str:
    needs = [supply.tool for supply in layout.tools]
    return tools.print_checksums(needs) + tools.use(needs) + (layout.benchmark.version or "")
