"""The hosts that an experiment locks: its board, its cluster's nodes, and its peer once that is needed."""

from collections.abc import Iterable
from contextlib import ExitStack, suppress
from typing import Any, Self

from sbcvirt.board import lan, tools
from sbcvirt.board.session import Session
from sbcvirt.measure import locks
from sbcvirt.measure.layout import Layout
from sbcvirt.measure.site import Site
from sbcvirt.support.errors import SbcvirtError, Unavailable

_MEMBER_PATIENCE = 60  # seconds; the job has failed anyway, and runs without this node can continue


class Sessions:
    """Entering locks the hosts and removes what a killed run left. Leaving restores and unlocks them."""

    def __init__(self, site: Site, nodes: int) -> None:
        self.site, self._nodes = site, nodes
        self.board = Session(site.board)
        self.members: dict[str, Session] = {}
        self.peer: Session | None = None
        self._open = ExitStack()
        self._ready: set[object] = set()

    def __enter__(self) -> Self:
        with ExitStack() as self._open:
            # Clean up first, or the plan would not see the memory that a killed run's guests still use.
            self._open.enter_context(self.board)
            self.site.board.refresh()
            for name in self.site.member_names[: self._nodes - 1]:
                self._take_member(name)
            if self.board.found_leftovers:
                self._clean_other_hosts()
            self._open = self._open.pop_all()
        return self

    def __exit__(self, *failure: Any) -> None:
        self._open.__exit__(*failure)

    @property
    def gone(self) -> bool:
        """Whether the board or its peer rebooted, or never came back."""
        return self.board.gone or bool(self.peer and self.peer.gone)

    def of(self, layout: Layout) -> list[Session]:
        """One for each node."""
        return [self.board, *(self.members[member.platform.board.name] for member in layout.members)]

    def fetch_images(self, layouts: Iterable[Layout]) -> None:
        """Fetch all images before the first run, so that a wrong name is found at once."""
        parts = {
            part.platform: (session, part) for layout in layouts for session, part in self._parts(layout)
        }
        for platform, (session, part) in parts.items():
            platform.fetch(session, part.guests, [other for other in parts if other.board is platform.board])

    def provide(self, layout: Layout) -> None:
        """Put the tools and the guests' root in place on each node, once."""
        self.deliver_tools(layout)
        for session, node in self._parts(layout):
            if (root := (node.platform, *node.programs)) not in self._ready:
                if script := node.platform.prepare(node.programs):
                    session.step("build the guests' root folder", script, 3600)
                self._ready.add(root)
            if node.uses_peer or layout.members:
                self._check_addresses(session, node)

    def deliver_tools(self, layout: Layout) -> None:
        for session, node in self._parts(layout):
            self._deliver(session, node.board_tools)
            self._deliver(self._take_peer() if node.uses_peer else session, node.peer_tools)

    def _parts(self, layout: Layout) -> list[tuple[Session, Layout]]:
        nodes = zip(self.of(layout), layout.nodes, strict=True)
        return [*nodes, *((self.board, neighbour) for neighbour in layout.neighbours)]

    def _deliver(self, host: Session, supplies: list[tools.Supply]) -> None:
        for supply in supplies:
            if (key := (host.board.name, supply.tool.program)) not in self._ready:
                tools.deliver(host, supply)
                self._ready.add(key)

    def _check_addresses(self, session: Session, node: Layout) -> None:
        addresses = [g.address for g in node.guests if g.address and g.address not in self._ready]
        if addresses and (taken := session.run(lan.in_use_script(addresses)).split()):
            raise Unavailable(
                f"Another host has the address {taken[0]}. Set `guest_addresses` in boards.toml to a range "
                'that is free on the board\'s network, such as "192.168.1.200-192.168.1.231".'
            )
        self._ready.update(addresses)

    def _take_peer(self) -> Session:
        if not self.peer:
            self.peer = Session(self.site.peer, self.site.board.name)
            self._open.enter_context(self.peer)
        return self.peer

    def _take_member(self, name: str) -> None:
        try:
            board = self.site.member(name).board
            self.members[name] = self._open.enter_context(Session(board, patience=_MEMBER_PATIENCE))
            board.refresh()
        except Unavailable:
            pass  # the plan gives the reason
        except SbcvirtError as error:
            self.site.set_aside(name, error)

    def _clean_other_hosts(self) -> None:
        """A killed run may have left guests on nodes that this run does not use, and clients on the peer."""
        for name in self.site.member_names[self._nodes - 1 :]:
            with suppress(SbcvirtError), locks.if_free(self.site.inventory.find(name)[1]) as free:
                if free:  # otherwise it is being measured, and has been cleaned
                    with Session(self.site.member(name).board, patience=0):
                        pass
        with suppress(Unavailable):
            self._take_peer()
