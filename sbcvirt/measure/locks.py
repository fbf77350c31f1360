"""Locks on what boards can share while they are measured at once: a peer, a meter, a node or addresses."""

import hashlib
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from filelock import FileLock, Timeout

from sbcvirt.board.ssh import ssh_config
from sbcvirt.experiment.experiment import Experiment
from sbcvirt.inventory.inventory import Entry, Inventory
from sbcvirt.support import threads
from sbcvirt.support.files import cache_folder

_POLL_SECONDS = 0.1
_locks: dict[str, threading.Lock] = {}


class Resource(NamedTuple):
    key: str
    label: str
    # False for a board: if another sbcvirt is measuring it, this one gives an error and does not wait.
    across_processes: bool = True


def host_of(entry: Entry) -> str:
    """A key for the host, which is the same under each of its names and users."""
    if entry.address == "local":
        return "host local"
    target = ssh_config.resolve(entry.address, entry.ssh_config)
    return f"host {target.host.lower()}:{target.port} {entry.jump or target.jump or target.proxy_command}"


def resources_of(inventory: Inventory, board: str, *experiments: Experiment) -> list[Resource]:
    """The resources that no other board may use during these experiments."""
    name, entry = inventory.find(board)
    members = [member for member in entry.cluster if member != name][
        : max(e.most_nodes for e in experiments) - 1
    ]
    nodes = {name: entry} | dict(map(inventory.find, members))
    needs = [Resource(host_of(node), label, across_processes=False) for label, node in nodes.items()]
    uses_peer = bool(entry.peer and any(experiment.benchmark.server for experiment in experiments))
    if uses_peer:
        peer_name, peer = inventory.find(str(entry.peer))
        needs.append(Resource(host_of(peer), peer_name))
    for label, node in nodes.items():
        if node.meter and node.meter.identity:
            needs.append(Resource(f"meter {node.meter.identity}", f"the meter of {label}"))
        if (uses_peer or members) and (addresses := node.spare_addresses()):
            needs.append(Resource(f"addresses {addresses[0]} {inventory.path.resolve()}", "guest_addresses"))
    return needs


def sharers(resources: dict[str, list[Resource]], board: str) -> int:
    """The number of boards that share a resource with this one, including itself."""
    own = {resource.key for resource in resources[board]}
    return sum(any(resource.key in own for resource in theirs) for theirs in resources.values())


@contextmanager
def holding(resources: list[Resource], waiting: Callable[[str], None]) -> Iterator[None]:
    """Lock all the resources. They are always locked in the same order, which prevents a deadlock."""
    with ExitStack() as held:
        for resource in sorted({resource.key: resource for resource in resources}.values()):
            if not _try_lock(resource, held):
                waiting(resource.label)
                while not _try_lock(resource, held):
                    threads.sleep(_POLL_SECONDS)
        yield


@contextmanager
def if_free(entry: Entry) -> Iterator[bool]:
    """Lock a board and yield True, or yield False if this process is already using it."""
    with ExitStack() as held:
        yield _try_lock(Resource(host_of(entry), "", across_processes=False), held)


def _try_lock(resource: Resource, held: ExitStack) -> bool:
    lock = _locks.setdefault(resource.key, threading.Lock())
    with ExitStack() as taken:
        if not lock.acquire(blocking=False):
            return False
        taken.callback(lock.release)
        # If the cache folder cannot be written, the lock still works within this process.
        with suppress(OSError, RuntimeError):
            if resource.across_processes:
                folder = cache_folder()
                folder.mkdir(parents=True, exist_ok=True)
                name = hashlib.sha256(resource.key.encode()).hexdigest()[:16]
                try:
                    taken.enter_context(FileLock(folder / f"{name}.lock", timeout=0))
                except Timeout:
                    return False
        held.push(taken.pop_all())
    return True
