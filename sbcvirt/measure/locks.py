"""Boards that work at once take turns for what they share: a peer, a meter, a node, guests' addresses."""

import hashlib
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from sbcvirt.board.ssh import ssh_config
from sbcvirt.experiment.experiment import Experiment
from sbcvirt.inventory.inventory import Entry, Inventory
from sbcvirt.support import threads

_POLL_SECONDS = 0.1
_locks: dict[str, threading.Lock] = {}


class Need(NamedTuple):
    key: str
    label: str
    # A board that another controller measures on is refused, not waited for.
    among_controllers: bool = True


def host_of(entry: Entry) -> str:
    """The same for each of a host's names and users."""
    if entry.address == "local":
        return "host local"
    target = ssh_config.resolve(entry.address, entry.ssh_config)
    return f"host {target.host.lower()}:{target.port} {entry.jump or target.jump or target.proxy_command}"


def needs_of(inventory: Inventory, board: str, experiment: Experiment) -> list[Need]:
    """What a board must have to itself during an experiment."""
    name, entry = inventory.find(board)
    members = [member for member in entry.cluster if member != name][: experiment.most_nodes - 1]
    nodes = {name: entry} | dict(map(inventory.find, members))
    needs = [Need(host_of(node), label, among_controllers=False) for label, node in nodes.items()]
    if serves := bool(experiment.benchmark.server and entry.peer):
        peer_name, peer = inventory.find(str(entry.peer))
        needs.append(Need(host_of(peer), peer_name))
    for label, node in nodes.items():
        if node.meter and node.meter.identity:
            needs.append(Need(f"meter {node.meter.identity}", f"the meter of {label}"))
        if (serves or members) and (addresses := node.spare_addresses()):
            needs.append(Need(f"addresses {addresses[0]} {inventory.path.resolve()}", "guest_addresses"))
    return needs


@contextmanager
def turn(needs: list[Need], waiting: Callable[[str], None]) -> Iterator[None]:
    """Hold all of them. Everyone takes them in the same order, so that no two wait for each other."""
    with ExitStack() as held:
        for need in sorted({need.key: need for need in needs}.values()):
            if not _take(need, held):
                waiting(need.label)
                while not _take(need, held):
                    threads.sleep(_POLL_SECONDS)
        yield


@contextmanager
def if_free(entry: Entry) -> Iterator[bool]:
    """Hold a board, unless this process is at work on it."""
    with ExitStack() as held:
        yield _take(Need(host_of(entry), "", among_controllers=False), held)


def _take(need: Need, held: ExitStack) -> bool:
    lock = _locks.setdefault(need.key, threading.Lock())
    with ExitStack() as taken:
        if not lock.acquire(blocking=False):
            return False
        taken.callback(lock.release)
        # With no home to write in, this process's own boards still take turns.
        with suppress(OSError, RuntimeError):
            if need.among_controllers:
                folder = Path.home() / ".cache" / "sbcvirt"
                folder.mkdir(parents=True, exist_ok=True)
                name = hashlib.sha256(need.key.encode()).hexdigest()[:16]
                try:
                    taken.enter_context(FileLock(folder / f"{name}.lock", timeout=0))
                except Timeout:
                    return False
        held.push(taken.pop_all())
    return True
