"""Work out a configuration's layout on a site. Nothing here changes a board."""

import math
from dataclasses import replace
from typing import Any

from sbcvirt.benchmarks import usage
from sbcvirt.benchmarks.base import Benchmark, Tool
from sbcvirt.benchmarks.iperf3_cpu import reads_board_cpu
from sbcvirt.benchmarks.startup import costs_read_by
from sbcvirt.board import lan, tools
from sbcvirt.board.facts import MIB
from sbcvirt.board.lan import Lan
from sbcvirt.board.tools import Supply
from sbcvirt.experiment.experiment import Configuration, Experiment
from sbcvirt.measure import checks, neighbours, private_network
from sbcvirt.measure.layout import PORTS_PER_INSTANCE, Layout, cores_for_guest, count_guests, count_instances
from sbcvirt.measure.mpi import job as mpi
from sbcvirt.measure.site import Site
from sbcvirt.platforms.base import Guest, Platform, require_root
from sbcvirt.platforms.network import ROUTED, wiring
from sbcvirt.support.errors import Unavailable

_HDPARM = Tool("hdparm", packages=dict.fromkeys(tools.INSTALL_COMMANDS, "hdparm"))
_TASKSET = Tool("taskset", packages={"apt": "util-linux", "apk": "util-linux-misc"})
_IP = Tool("ip", packages={"apt": "iproute2", "opkg": "ip-full", "apk": "iproute2"})


def lay_out(site: Site, configuration: Configuration) -> Layout:
    """Raise Unavailable, with the next step, if the configuration cannot run here."""
    if not (benchmark := configuration.experiment.benchmark).mpi:
        layout = _on_board(site, configuration, configuration.values(site.board.facts))
        for own in neighbours.of(configuration, layout.values):
            added = _on_board(
                site, own.configuration, own.configuration.values(site.board.facts), beside=layout
            )
            layout = neighbours.joined(layout, added, own.core)
        if layout.neighbours:
            checks.check_fit(layout)
        return layout
    nodes = site.nodes(configuration)
    each = [(node.platform(configuration), configuration.values(node.board.facts)) for node in nodes]
    if benchmark.shared_folder:
        mpi.check_shared_folder(*each[0])
    for_all = {name: each[0][1][name] for name in benchmark.settings} | mpi.sizes(each)
    first, *members = layouts = [
        _on_board(node, configuration, values | for_all, nodes[-1] if node is site else site)
        for node, (_, values) in zip(nodes, each, strict=True)
    ]
    mpi.check_nodes(layouts)
    return replace(first, members=tuple(members))


def needs(site: Site, configuration: Configuration) -> tuple[list[Tool], list[Tool], list[Tool]]:
    """The programs for the guests, for the board itself, and for the peer."""
    experiment, values = configuration.experiment, configuration.values(site.board.facts)
    benchmark, platform = experiment.benchmark, site.platform(configuration)
    client, server = tools.as_tools(benchmark.needs), tools.as_tools(benchmark.server_needs)
    client = [tool for tool in client if tool.when is None or tool.when(values)]
    client = [tool.prefer if tool.prefer and site.has(tool.prefer) else tool for tool in client]
    host = [tool for tool in platform.needs() if tool.when is None or tool.when(values)]
    host += [_HDPARM] if values.get("write_cache") is not None else []
    if benchmark.mpi:
        client += mpi.needs(platform, values)
        host += [_IP] if mpi.spans_guests(values) else []
    if not benchmark.server:
        return client, host, []
    ours, theirs = (server, client) if experiment.board_is == "server" else (client, server)
    if not site.is_own_peer(experiment):
        return ours, [*host, _IP], theirs
    host += [_IP] if platform.with_defaults(values).get("network") else []
    return ours, host + ([_TASKSET] if values.get("cpus") and site.board.facts.cores > 1 else []), theirs


def _on_board(
    site: Site,
    configuration: Configuration,
    values: dict[str, Any],
    other: Site | None = None,
    beside: Layout | None = None,
) -> Layout:
    """Work out one board's part of a layout.

    `other` is another node of an MPI job, or this node if the job has only one. For a neighbour, `beside` is
    the layout so far, and the neighbour gets the next guest numbers, addresses and ports.
    """
    benchmark, platform = configuration.experiment.benchmark, site.platform(configuration)
    checks.check_boot(platform)
    if costs_read_by(benchmark) and not platform.starts_guests:
        raise Unavailable(
            f"{platform.label} is already running, so sbcvirt cannot measure what it costs to start."
        )
    if reads_board_cpu(benchmark) and site.board.facts.xen:
        raise Unavailable(
            "Under Xen, the board does not see its guests' CPU time, so sbcvirt cannot measure it."
        )
    for_guests, for_host, for_peer = needs(site, configuration)
    supplies = [_guest_supply(site, tool, optional=platform.brings_own_tools) for tool in for_guests]
    for tool in for_host:
        site.supply(site.board, tool)
    link, network = _network(site, platform, configuration.experiment, values, other)
    earlier = beside.with_neighbours if beside else []
    first_port = site.board.entry.first_port + PORTS_PER_INSTANCE * sum(each.instances for each in earlier)
    watchers = {each.name: _beside(site, platform, each) for each in configuration.experiment.beside}
    guests = [
        replace(guest, watched=watchers.get(usage.NAME) == [], tools=for_guests)
        for guest in _guests(
            platform,
            configuration,
            values,
            link,
            network,
            sum(len(each.guests) for each in earlier),
            first_port,
        )
    ]
    platform.check(guests)
    checks.check_tuning(site, values)
    if benchmark.disk:
        checks.check_real_disk(platform, values.get("medium"))
    waves = 1 if benchmark.server else math.ceil(count_instances(values) / site.board.facts.cores)
    layout = Layout(
        configuration=configuration,
        values=values,
        platform=platform,
        guests=guests,
        instances=count_instances(values),
        lan=link,
        meter=site.meter,
        tools=supplies,
        peer_tools=[site.supply(site.other_end(configuration.experiment), tool) for tool in for_peer],
        beside=watchers,
        first_port=first_port,
        seconds=waves * (benchmark.seconds(values) if benchmark.seconds else 60),
    )
    checks.check_fit(layout)
    return layout


def _guest_supply(site: Site, tool: Tool, optional: bool) -> Supply:
    try:
        return site.supply(site.board, tool)
    except tools.MissingTool:
        if optional:
            return Supply(tool)
        raise


def _beside(site: Site, platform: Platform, benchmark: Benchmark) -> list[Supply] | str:
    try:
        if benchmark.name == usage.NAME:
            require_root(site.board, "Counting a guest's CPU time")
            if not platform.in_cgroups or not site.board.facts.cgroup_version:
                return "The board's cgroups do not show what this platform's guests use."
        return [site.supply(site.board, tool) for tool in tools.as_tools(benchmark.needs)]
    except Unavailable as missing:
        return str(missing)


def _network(
    site: Site, platform: Platform, experiment: Experiment, values: dict[str, Any], other: Site | None
) -> tuple[Lan | None, str | None]:
    """The link that the run uses, and how the guests join it."""
    if experiment.benchmark.server:
        kind = platform.with_defaults(values).get("network")
        if site.is_own_peer(experiment):
            return private_network.to_the_board(platform, kind), kind
        return site.link_to(site.peer), kind
    if other is None or not mpi.spans_guests(values):
        return None, None
    kind = mpi.network(platform, values)
    return private_network.between_guests(platform, kind) if other is site else site.link_to(
        other.board
    ), kind


def _guests(
    platform: Platform,
    configuration: Configuration,
    values: dict[str, Any],
    link: Lan | None,
    network: str | None,
    earlier: int,
    first_port: int,
) -> list[Guest]:
    """The layout's guests. Their numbers start after those of the `earlier` guests."""
    experiment, benchmark = configuration.experiment, configuration.experiment.benchmark
    board, instances, count = platform.board, count_instances(values), count_guests(values)
    # Guests with a CPU limit all get the fastest kind of core, so that they can be compared.
    kind, cores = next(iter(board.facts.kinds_of_core.items()))
    default_width, default_mib = platform.default_size()
    share, mib = values.get("cpus") or default_width, values.get("memory_mib") or default_mib
    width = math.ceil(share)
    if width > len(cores):
        raise Unavailable(
            f"A guest needs {share} {kind} cores, but {board.name} has only {len(cores)}. Lower `cpus` for "
            "this system."
        )
    if link and not link.peer_address:
        addresses = private_network.guest_addresses(link, network, earlier + count)[earlier:]
    elif link and network:
        routed = wiring(network, link) == ROUTED and not platform.bridges_any_interface
        addresses = lan.guest_addresses(board, link, network, earlier + count, routed)[earlier:]
    else:
        addresses = []
    if (
        benchmark.port
        and instances > 1
        and not (len(addresses) == instances and experiment.board_is == "server")
    ):
        raise Unavailable(
            f"All servers of {benchmark.name} need port {benchmark.port}. Use one instance, or give each "
            "a guest with an address of its own, as with network='macvlan'."
        )
    ports = range(PORTS_PER_INSTANCE * instances if benchmark.server else 0)
    writes = int(benchmark.writes(values)) * math.ceil(instances / count) if benchmark.writes else 0
    return [
        Guest(
            number=earlier + index + 1,
            cpus=cores_for_guest(cores, index, width),
            memory=mib * MIB or None,
            quota=share if share % 1 else None,
            network=network,
            address=addresses[index] if addresses else None,
            ports=(benchmark.port,)
            if benchmark.port
            else tuple(first_port + n for n in ports if n // PORTS_PER_INSTANCE % count == index),
            writes=writes,
            tests_disk=benchmark.disk,
            options=platform.with_defaults(
                experiment.options_among(values), benchmark.bypasses_caches(values)
            ),
        )
        for index in range(count)
    ]
