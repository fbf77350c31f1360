"""A board with its peer and its cluster: the logins, and what each host has. Nothing here changes them."""

from contextlib import ExitStack
from typing import Self

from sbcvirt import platforms
from sbcvirt.benchmarks.base import Tool
from sbcvirt.board import lan, tools
from sbcvirt.board.board import HICCUP_SECONDS, Board, patiently
from sbcvirt.board.lan import Lan
from sbcvirt.board.tools import Supply
from sbcvirt.experiment.experiment import Configuration, Experiment
from sbcvirt.inventory.inventory import Inventory
from sbcvirt.measure.mpi.job import NodeUnreachable
from sbcvirt.platforms.base import Platform
from sbcvirt.support.errors import LinkLost, SbcvirtError, Unavailable
from sbcvirt.support.threads import cached_property


class Site:
    def __init__(
        self,
        inventory: Inventory,
        board: str,
        patience: float = HICCUP_SECONDS,
        answered: set[str] | None = None,
    ) -> None:
        """The peer and the nodes that answer are added to `answered`. Hosts that are in it are waited for."""
        self.inventory, self._answered = inventory, set() if answered is None else answered
        self._open = ExitStack()
        name, entry = inventory.find(board)
        self.board = self._open.enter_context(patiently(lambda: Board(name, entry), patience))
        self.meter = entry.meter
        self._platforms: dict[tuple[str | None, ...], Platform] = {}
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

    def is_own_peer(self, experiment: Experiment) -> bool:
        return not self.board.entry.peer and not experiment.needs_peer

    def other_end(self, experiment: Experiment) -> Board:
        """The host at the other end of a network benchmark."""
        return self.board if self.is_own_peer(experiment) else self.peer

    def link_to(self, other: Board) -> Lan:
        if other.name not in self._links:
            self._links[other.name] = lan.between(self.board, other)
        return self._links[other.name]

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
                'the other boards in its entry in boards.toml, as cluster = ["NAME", ...].'
            )
        return [self, *map(self.member, names[: count - 1])]

    def platform(self, configuration: Configuration) -> Platform:
        options = configuration.experiment.options_among(configuration.values(self.board.facts))
        name, inside, image = key = configuration.platform, options.get("inside"), options.get("image")
        if key not in self._platforms:
            self._platforms[key] = platforms.make(
                self._guest_labels.get(name, name), self.board, inside, image
            )
        return self._platforms[key]

    def has(self, tool: Tool) -> bool:
        return isinstance(self._locate(self.board, tool), Supply)

    def supply(self, host: Board, tool: Tool) -> Supply:
        if isinstance(found := self._locate(host, tool), Unavailable):
            raise found
        return found

    def _locate(self, host: Board, tool: Tool) -> Supply | Unavailable:
        if (key := (host.name, tool.program)) not in self._supplies:
            try:
                self._supplies[key] = tools.locate(host, tool)
            except Unavailable as missing:
                self._supplies[key] = missing
        return self._supplies[key]

    @cached_property
    def _peer(self) -> Board | Unavailable:
        if not self.board.entry.peer:
            return Unavailable(
                f"{self.board.name} has no peer. Network benchmarks need a second host. Set `peer` in the "
                'board\'s entry in boards.toml, as in peer = "user@host".'
            )
        try:
            name, entry = self.inventory.find(self.board.entry.peer)
            peer = patiently(lambda: Board(name, entry, as_root=False), self._patience(name))
            self._answered.add(name)
            return self._open.enter_context(peer)
        except SbcvirtError as error:
            cause = "cannot be reached" if isinstance(error, LinkLost) else "cannot be used"
            return Unavailable(f"The peer {cause}. {error}")

    def _patience(self, host: str) -> float:
        return self.board.entry.reconnect_seconds if host in self._answered else HICCUP_SECONDS

    def _reach(self, name: str) -> Self | Unavailable:
        try:
            site = type(self)(self.inventory, name, self._patience(name))
        except SbcvirtError as error:
            return _unusable(name, error)
        self._answered.add(name)
        self._open.push(site)
        labels = zip(self.board.entry.guests, site.board.entry.guests, strict=False)
        site._guest_labels = {f"ssh:{ours}": f"ssh:{theirs}" for ours, theirs in labels}
        return site


def _unusable(member: str, reason: SbcvirtError) -> Unavailable:
    if isinstance(reason, LinkLost):
        return NodeUnreachable(f"The node {member} cannot be reached. {reason}")
    return Unavailable(f"The node {member} cannot be used. {reason}")
