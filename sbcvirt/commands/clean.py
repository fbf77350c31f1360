"""`sbcvirt clean`: remove sbcvirt's files, guests and jobs from a board, its cluster and its peer."""

import posixpath
import time

import click

from sbcvirt.board.board import Board
from sbcvirt.board.session import Session
from sbcvirt.inventory.inventory import Inventory
from sbcvirt.support import shell
from sbcvirt.support.errors import SbcvirtError


def leftovers(host: Board) -> list[str]:
    script = shell.library("board/undo", "commands/leftovers")
    return host.run(script + shell.call("leftovers", host.facts.spool, host.facts.work)).splitlines()


def clean(inventory: Inventory, board: str, force: bool) -> None:
    name, entry = inventory.find(board)
    _clean_board(inventory, board, force)
    for member in (member for member in entry.cluster if member != name):
        try:
            _clean_board(inventory, member, force)
        except SbcvirtError as error:
            click.echo(f"The node {member} was not cleaned. {error}", err=True)


def _clean_board(inventory: Inventory, board: str, force: bool) -> None:
    name, entry = inventory.find(board)
    with Board(name, entry) as host:
        session = Session(host)
        if not force and _stays_in_use(session):
            raise SbcvirtError(
                f"Another sbcvirt is measuring on {name}. Wait until it finishes. To stop it and clean the "
                f"board anyway, run {entry.command('clean', '--force')}."
            )
        found = leftovers(host)
        session.clean()
        _report(name, found)
        if host.why_not_root:
            click.echo(
                f"Anything that sbcvirt created as root on {name} was not removed, because it has no root "
                f"access: {host.why_not_root}.",
                err=True,
            )
    if entry.peer:
        try:
            with Board(*inventory.find(entry.peer), as_root=False) as peer:
                _clean_peer(peer, name)
        except SbcvirtError as error:
            click.echo(f"The peer was not cleaned. {error}", err=True)
    for label, guest in entry.guest_entries.items():
        try:
            with Board(label, guest, as_root=False) as host:
                if _stays_in_use(session := Session(host)):
                    raise SbcvirtError("Another sbcvirt is measuring on it.")
                found = leftovers(host)
                session.clean()
                _report(label, found)
        except SbcvirtError as error:
            click.echo(f"The guest {label} was not cleaned. {error}", err=True)


def _stays_in_use(session: Session) -> bool:
    if not session.in_use():
        return False
    time.sleep(2)  # the lock of an sbcvirt that has just ended may need a moment to disappear
    return session.in_use()


def _clean_peer(peer: Board, serving: str) -> None:
    session = Session(peer, serving)
    owner = posixpath.basename(posixpath.dirname(session.spool))
    if found := [path for path in leftovers(peer) if posixpath.basename(path) == owner]:
        with session:  # opening a session removes what earlier sessions for this board left
            pass
        _report(peer.name, found)


def _report(host: str, removed: list[str]) -> None:
    if not removed:
        click.echo(f"There was nothing to remove on {host}.", err=True)
        return
    click.echo("sbcvirt has removed or undone these:", err=True)
    for thing in removed:
        click.echo(f"{host}: {thing}")
    click.echo(f"{host} is clean.", err=True)
