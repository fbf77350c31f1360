"""A board with its peer and its cluster, and what a configuration needs there. Nothing here changes them."""

import math
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, Self

from sbcvirt import platforms
from sbcvirt.benchmarks.base import Benchmark, Tool
from sbcvirt.benchmarks.startup import costs_read_by
from sbcvirt.board import lan, media, tools
from sbcvirt.board.board import HICCUP_SECONDS, Board, patiently
from sbcvirt.board.facts import MIB
from sbcvirt.board.lan import Lan
from sbcvirt.board.tools import Supply
from sbcvirt.experiment.experiment import Configuration, Experiment
from sbcvirt.inventory.inventory import Inventory
from sbcvirt.measure.mpi import job as mpi
from sbcvirt.meters.base import Meter
from sbcvirt.platforms.base import Guest, Platform, require_root
from sbcvirt.support.errors import LinkLost, SbcvirtError, Unavailable
from sbcvirt.support.threads import cached_property

PORTS_PER_INSTANCE = 4
_SPARE_MEMORY = 8 * MIB  # for our own shells
_SPARE_DISK = 2 * MIB
_HDPARM = Tool("hdparm", packages=dict.fromkeys(tools.INSTALL_COMMANDS, "hdparm"))
_IP = Tool("ip", packages={"apt": "iproute2", "opkg": "ip-full", "apk": "iproute2"})


@dataclass(frozen=True)
class Layout:
    """A configuration, worked out for one board."""

    configuration: Configuration
    values: dict[str, Any]
    platform: Platform
    guests: list[Guest]
    instances: int
    lan: Lan | None
    meter: Meter | None
    tools: list[Supply]  # in the guests
    peer_tools: list[Supply]
    beside: dict[str, list[Supply] | str]  # or why that benchmark is left out
    seconds: float  # a guess at one run
    members: tuple["Layout", ...] = ()  # the same on the other nodes of an MPI job

    @property
    def nodes(self) -> list["Layout"]:
        return [self, *self.members]

    @property
    def benchmark(self) -> Benchmark:
        return self.configuration.experiment.benchmark

    @property
    def programs(self) -> list[str]:
        return [supply.path for supply in self.tools if supply.path]

    @property
    def board_tools(self) -> list[Supply]:
        return self.tools + [s for found in self.beside.values() if isinstance(found, list) for s in found]

    def guest_of(self, instance: int) -> Guest:
        return self.guests[(instance - 1) % len(self.guests)]

    def address(self, guest: Guest) -> str | None:
        """Where others on the run's network find it."""
        return (guest.address or self.platform.own_address or self.lan.board_address) if self.lan else None


class Site:
    def __init__(
        self,
        inventory: Inventory,
        board: str,
        patience: float = HICCUP_SECONDS,
        answered: set[str] | None = None,
    ) -> None:
        """`answered` gathers the peer and the nodes that answer. Those in it already are waited for."""
        self._inventory, self._answered = inventory, set() if answered is None else answered
        self._open = ExitStack()
        name, entry = inventory.find(board)
        self.board = self._open.enter_context(patiently(lambda: Board(name, entry), patience))
        self.meter = entry.meter
        self._platforms: dict[tuple[str, str | None], Platform] = {}
        self._supplies: dict[tuple[str, str], Supply | Unavailable] = {}
        self._members: dict[str, Self | Unavailable] = {}
        self._links: dict[str, Lan] = {}
        self._guest_labels: dict[str, str] = {}  # on a member: its own guest for each of the first node's

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    @property
    def peer(self) -> Board:
        if isinstance(self._peer, Unavailable):
            raise self._peer
        return self._peer

    @cached_property
    def lan(self) -> Lan:
        return lan.between(self.board, self.peer)

    @property
    def member_names(self) -> list[str]:
        return [name for name in self.board.entry.cluster if name != self.board.name]

    def member(self, name: str) -> Self:
        if name not in self._members:
            self._members[name] = self._reach(name)
        if isinstance(found := self._members[name], Unavailable):
            raise found
        return found

    def set_aside(self, member: str, reason: SbcvirtError) -> None:
        self._members[member] = _unusable(member, reason)

    def nodes(self, configuration: Configuration) -> list[Self]:
        count, names = configuration.declared.get("nodes") or 1, self.member_names
        if count > 1 + len(names):
            raise Unavailable(
                f"This needs {count} nodes, and the cluster of {self.board.name} has {1 + len(names)}. List "
                'the other boards in its inventory entry, as cluster = ["NAME", ...].'
            )
        return [self, *map(self.member, names[: count - 1])]

    def platform(self, configuration: Configuration) -> Platform:
        name, inside = key = configuration.platform, configuration.values(self.board.facts).get("inside")
        if key not in self._platforms:
            self._platforms[key] = platforms.make(self._guest_labels.get(name, name), self.board, inside)
        return self._platforms[key]

    def check_boot(self, platform: Platform) -> None:
        """The host and Dom0 are two boots of one board, and neither may pass for the other."""
        if self.board.facts.xen and not platform.under_xen:
            raise Unavailable(f"{self.board.name} is booted under Xen. Boot it without, and run this again.")
        if platform.under_xen and not self.board.facts.xen:
            raise Unavailable(f"{self.board.name} is not booted under Xen. Boot it so, and run this again.")

    def has_original(self, experiment: Experiment) -> bool:
        """Whether the board has the tool that this experiment stands in for."""
        if not (original := experiment.stands_in_for):
            return False
        try:
            for tool in tools.as_tools(original.benchmark.needs):
                Site.supply(self, self.board, tool)
        except Unavailable:
            return False
        return True

    def supply(self, host: Board, tool: Tool) -> Supply:
        if (key := (host.name, tool.program)) not in self._supplies:
            try:
                self._supplies[key] = tools.locate(host, tool)
            except Unavailable as missing:
                self._supplies[key] = missing
        if isinstance(found := self._supplies[key], Unavailable):
            raise found
        return found

    def needs(self, configuration: Configuration) -> tuple[list[Tool], list[Tool], list[Tool]]:
        """The programs for the guests, for the board itself, and for the peer."""
        experiment, values = configuration.experiment, configuration.values(self.board.facts)
        client, server = map(tools.as_tools, (experiment.benchmark.needs, experiment.benchmark.server_needs))
        client = [self._preferred(tool) for tool in client if tool.when is None or tool.when(values)]
        host = [t for t in self.platform(configuration).needs() if t.when is None or t.when(values)]
        host += [_HDPARM] if values.get("write_cache") is not None else []
        if experiment.benchmark.mpi:
            client += mpi.needs(self.platform(configuration), values)
            host += [_IP] if mpi.spans_guests(values) else []
        if not experiment.benchmark.server:
            return client, host, []
        ours, theirs = (server, client) if experiment.board_is == "server" else (client, server)
        return ours, [*host, _IP], theirs

    def lay_out(self, configuration: Configuration) -> Layout:
        """Raise Unavailable, with the mend, if the configuration cannot run here."""
        if not (benchmark := configuration.experiment.benchmark).mpi:
            return self._lay_out(configuration, configuration.values(self.board.facts))
        sites = self.nodes(configuration)
        each = [(site.platform(configuration), configuration.values(site.board.facts)) for site in sites]
        if benchmark.shared_folder:
            mpi.check_shared_folder(*each[0])
        for_all = {name: each[0][1][name] for name in benchmark.settings} | mpi.sizes(each)
        first, *members = layouts = [
            site._lay_out(configuration, values | for_all, sites[-1] if site is self else self)
            for site, (_, values) in zip(sites, each, strict=True)
        ]
        mpi.check_nodes(layouts)
        return replace(first, members=tuple(members))

    def _lay_out(
        self, configuration: Configuration, values: dict[str, Any], other: Self | None = None
    ) -> Layout:
        """This board's part. `other` is another node of the job, or this one if it has no other."""
        benchmark = configuration.experiment.benchmark
        self.check_boot(platform := self.platform(configuration))
        if costs_read_by(benchmark) and not platform.starts_guests:
            raise Unavailable(f"{platform.label} runs already, so what it costs to start is not measured.")
        for_guests, for_host, for_peer = self.needs(configuration)
        supplies = [self._guest_supply(tool, optional=platform.brings_own_tools) for tool in for_guests]
        for tool in for_host:
            self.supply(self.board, tool)
        link, network = self._network(platform, benchmark, values, other)
        instances = mpi.instances(values)
        guests = self._guests(platform, benchmark, values, link, network)
        guests = [replace(guest, tools=for_guests) for guest in guests]
        platform.check(guests)
        self._check_tuning(values)
        if benchmark.disk:
            self._check_real_disk(platform, values.get("medium"))
        waves = 1 if benchmark.server else math.ceil(instances / self.board.facts.cores)
        layout = Layout(
            configuration=configuration,
            values=values,
            platform=platform,
            guests=guests,
            instances=instances,
            lan=link,
            meter=self.meter,
            tools=supplies,
            peer_tools=[self.supply(self.peer, tool) for tool in for_peer],
            beside={other.name: self._beside(other) for other in configuration.experiment.beside},
            seconds=waves * (benchmark.seconds(values) if benchmark.seconds else 60),
        )
        self._check_fit(layout)
        return layout

    def space(self, layout: Layout) -> int:
        """The bytes that must still be put on the board."""
        return sum(supply.size for supply in layout.board_tools) + layout.platform.space(layout.programs)

    @cached_property
    def _peer(self) -> Board | Unavailable:
        if not self.board.entry.peer:
            return Unavailable(f"{self.board.name} has no traffic peer. Name one as `peer` in the inventory.")
        try:
            name, entry = self._inventory.find(self.board.entry.peer)
            peer = patiently(lambda: Board(name, entry, as_root=False), self._patience(name))
            self._answered.add(name)
            return self._open.enter_context(peer)
        except SbcvirtError as error:
            cause = "cannot be reached" if isinstance(error, LinkLost) else "cannot be used"
            return Unavailable(f"The traffic peer {cause}. {error}")

    def _patience(self, host: str) -> float:
        return self.board.entry.reconnect_seconds if host in self._answered else HICCUP_SECONDS

    def _reach(self, name: str) -> Self | Unavailable:
        try:
            site = type(self)(self._inventory, name, self._patience(name))
        except SbcvirtError as error:
            return _unusable(name, error)
        self._answered.add(name)
        self._open.push(site)
        labels = zip(self.board.entry.guests, site.board.entry.guests, strict=False)
        site._guest_labels = {f"ssh:{ours}": f"ssh:{theirs}" for ours, theirs in labels}
        return site

    def _network(
        self, platform: Platform, benchmark: Benchmark, values: dict[str, Any], other: Self | None
    ) -> tuple[Lan | None, str | None]:
        """The link that the run uses, and how the guests join it."""
        if benchmark.server:
            return self.lan, platform.with_defaults(values).get("network")
        if other is None or not mpi.spans_guests(values):
            return None, None
        kind = mpi.network(platform, values)
        if other is self:
            return mpi.private_lan(platform, kind), kind
        if other.board.name not in self._links:
            self._links[other.board.name] = lan.between(self.board, other.board)
        return self._links[other.board.name], kind

    def _preferred(self, tool: Tool) -> Tool:
        try:
            return Site.supply(self, self.board, tool.prefer).tool if tool.prefer else tool
        except Unavailable:
            return tool

    def _guest_supply(self, tool: Tool, optional: bool) -> Supply:
        try:
            return self.supply(self.board, tool)
        except tools.MissingTool:
            if optional:
                return Supply(tool)
            raise

    def _beside(self, benchmark: Benchmark) -> list[Supply] | str:
        try:
            return [self.supply(self.board, tool) for tool in tools.as_tools(benchmark.needs)]
        except Unavailable as missing:
            return str(missing)

    def _guests(
        self,
        platform: Platform,
        benchmark: Benchmark,
        values: dict[str, Any],
        link: Lan | None,
        network: str | None,
    ) -> list[Guest]:
        instances, count, options = mpi.instances(values), mpi.guests(values), platform.with_defaults(values)
        if "disk_cache" in options and values.get("disk_cache") is None and benchmark.bypasses_caches(values):
            options["disk_cache"] = "none"
        # Guests with a CPU limit all get the fastest kind of core, so that they can be compared.
        kind, cores = next(iter(self.board.facts.kinds_of_core.items()))
        default_width, default_mib = platform.default_size()
        width, mib = values.get("cpus") or default_width, values.get("memory_mib") or default_mib
        if width > len(cores):
            raise Unavailable(f"{self.board.name} has {len(cores)} {kind} cores, not {width}. Lower cpus.")
        if link and link.interface == mpi.BRIDGE:
            addresses = mpi.private_addresses(link, network, count)
        else:
            addresses = lan.guest_addresses(self.board, link, network, count) if link and network else []
        ports = range(
            self.board.entry.first_port, self.board.entry.first_port + PORTS_PER_INSTANCE * instances
        )
        writes = int(benchmark.writes(values)) * math.ceil(instances / count) if benchmark.writes else 0
        return [
            Guest(
                number=index + 1,
                cpus=tuple(sorted(cores[(index * width + offset) % len(cores)] for offset in range(width))),
                memory=mib * MIB or None,
                network=network,
                address=addresses[index] if addresses else None,
                ports=tuple(
                    p
                    for n, p in enumerate(ports)
                    if benchmark.server and n // PORTS_PER_INSTANCE % count == index
                ),
                writes=writes,
                tests_disk=benchmark.disk,
                options=options,
            )
            for index in range(count)
        ]

    def _check_tuning(self, values: dict[str, Any]) -> None:
        board = self.board
        if values.get("metered") and not self.meter:
            raise Unavailable(f"{board.name} has no power meter. Name one as `meter` in the inventory.")
        for option in ("cpu_governor", "huge_pages", "write_cache"):
            if values.get(option) is not None:
                require_root(board, f"Setting {option}")
        if (governor := values.get("cpu_governor")) and governor not in board.facts.governors:
            offered = ", ".join(board.facts.governors) or "none"
            raise Unavailable(
                f"{board.name} has no {governor} governor. Choose among those it has: {offered}."
            )
        if medium := values.get("medium"):
            self._disk(medium)
        elif values.get("write_cache") is not None:
            raise Unavailable("write_cache names no disk. Give the experiment a medium too.")

    def _disk(self, medium: str) -> media.Disk:
        return media.confirm(self.board, medium, self.board.run(media.script(self.board, medium)))

    def _check_real_disk(self, platform: Platform, medium: str | None) -> None:
        if medium and (disk := self._disk(medium)).in_memory:
            raise Unavailable(
                f"The medium {medium} of {self.board.name} is on {disk.name}, which is in memory, so a disk "
                "test would measure memory. Give it a `path` on a disk in the inventory."
            )
        if not medium and platform.facts.work_in_memory:
            raise Unavailable(
                f"{platform.facts.work} on {platform.label or self.board.name} is in memory, so a disk test "
                "would measure memory. Set `workdir` in its inventory entry to a folder on a disk."
            )

    def _check_fit(self, layout: Layout) -> None:
        facts, name = self.board.facts, self.board.name
        space = self.space(layout)
        writes = (
            int(layout.benchmark.writes(layout.values)) * layout.instances if layout.benchmark.writes else 0
        )
        if not (medium := layout.values.get("medium")):
            space += writes
        elif writes > self._disk(medium).free:
            raise Unavailable(f"Not enough space on {medium}. It needs {writes / MIB:.0f} MiB: free some.")
        if space + _SPARE_DISK > facts.work_free:
            raise Unavailable(
                f"Not enough space on {name}. It needs {(space + _SPARE_DISK) / MIB:.0f} MiB in "
                f"{facts.work} and has {facts.work_free / MIB:.0f}: free some, or set `workdir` in the "
                "inventory."
            )
        each = layout.benchmark.memory(layout.values) if layout.benchmark.memory else 0
        in_one_guest = each * math.ceil(layout.instances / len(layout.guests))
        if (limit := layout.guests[0].memory) and in_one_guest > limit:
            raise Unavailable(
                f"Does not fit the guest's memory. It needs {in_one_guest / MIB:.0f} MiB: raise memory_mib."
            )
        needed = layout.platform.memory(layout.guests, each * layout.instances) + _SPARE_MEMORY
        needed += space if facts.work_in_memory else 0
        if needed > facts.memory_available and not self.board.entry.overcommit:
            raise Unavailable(
                f"Does not fit the board's memory. It needs {needed / MIB:.0f} MiB and {name} has "
                f"{facts.memory_available / MIB:.0f} free"
                + (f", with files in {facts.work} counting as memory" if facts.work_in_memory else "")
                + ": use fewer or smaller guests or a smaller workload, or set `overcommit` in the inventory."
            )


def _unusable(member: str, reason: SbcvirtError) -> Unavailable:
    if isinstance(reason, LinkLost):
        return mpi.NodeUnreachable(f"The node {member} cannot be reached. {reason}")
    return Unavailable(f"The node {member} cannot be used. {reason}")
