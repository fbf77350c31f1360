"""The end of `sbcvirt setup`: send sbcvirt's tools, build the guests' root folder, and test each platform."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from sbcvirt import platforms
from sbcvirt.board import tools
from sbcvirt.board.session import Session, StepFailed
from sbcvirt.measure.guests import Guests
from sbcvirt.measure.layout import Layout
from sbcvirt.measure.site import Site
from sbcvirt.platforms.machine import Machine
from sbcvirt.support.errors import Unavailable

Say = Callable[[str], None]


def build_and_try(site: Site, layouts: Sequence[Layout], say: Say) -> list[str]:
    """Do this on the board, its peer and its cluster. Returns an error for each guest that did not start."""
    if for_peer := {s.tool.program: s for layout in layouts for s in layout.peer_tools if s.files}:
        with Session(site.peer, site.board.name) as peer:
            for supply in for_peer.values():
                tools.deliver(peer, supply)
    failures = []
    parts = [part for whole in layouts for part in whole.nodes]
    for board in dict.fromkeys([site.board, *(part.platform.board for part in parts)]):
        own = [part for part in parts if part.platform.board is board]
        with Session(board) as session:
            for supply in {s.tool.program: s for layout in own for s in layout.board_tools}.values():
                tools.deliver(session, supply)
            guests = [layout for layout in own if layout.configuration.platform not in platforms.HOSTS]
            _build(session, guests, say)
            failures += _try_each_platform(session, guests, say)
    return failures


def _build(session: Session, layouts: Sequence[Layout], say: Say) -> None:
    programs = sorted({program for layout in layouts for program in layout.programs})
    names = {layout.platform: layout.configuration.platform for layout in layouts}
    # VMs come last, because their disk is a copy of the root folder, which other platforms add to.
    for platform in sorted(names, key=lambda p: isinstance(p, Machine)):
        if platform.space(programs):
            say(f"Building the system for {names[platform]} guests on {session.board.name}.")
        if script := platform.prepare(programs):
            session.step("build the guests' root folder", script, 3600)


def _try_each_platform(session: Session, layouts: Sequence[Layout], say: Say) -> list[str]:
    failures = []
    for platform in dict.fromkeys(x.platform for x in layouts if x.platform.starts_guests):
        simplest = min(
            (x for x in layouts if x.platform is platform), key=lambda x: len(x.configuration.factors)
        )
        guest = replace(simplest.guests[0], network=None, address=None, ports=())
        one = Guests(session, replace(simplest, guests=[guest], lan=None, members=()))
        say(f"Starting one {simplest.configuration.platform} guest on {session.board.name} as a test.")
        try:
            one.start()
        except (StepFailed, Unavailable) as error:
            failures.append(str(error))
        one.remove()
    return failures
