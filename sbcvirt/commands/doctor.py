"""`sbcvirt doctor`: what a board is, what it can run, and how to mend the rest. It changes nothing."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from sbcvirt.board import health, lan, media
from sbcvirt.board.board import Board
from sbcvirt.board.facts import MIB
from sbcvirt.board.session import Session
from sbcvirt.board.tools import package_manager
from sbcvirt.commands.clean import leftovers
from sbcvirt.commands.setup import boot
from sbcvirt.commands.survey import Survey
from sbcvirt.experiment.experiment import Experiment
from sbcvirt.inventory.inventory import Inventory
from sbcvirt.support import shell
from sbcvirt.support.errors import Unavailable

# By the part of a snapshot's key that shows that the board has it.
_READINGS = {
    "throttling": ("throttled", "throttle_count", ".state"),
    "under-voltage": ("throttled", "volt_alarm"),
    "temperature": (),
    "clock": (".time_at.",),
    "swapping": ("pswpin", "swap_total"),
    "out of memory": ("oom_kill",),
    "other load": ("foreign_ticks",),
}


def examine(inventory: Inventory, board: str, experiments: Sequence[Experiment]) -> Iterator[str]:
    """The report's lines."""
    mends: dict[str, int] = {}

    def cite(obstacles: Sequence[Unavailable]) -> str:
        numbers = {mends.setdefault(str(obstacle), len(mends) + 1) for obstacle in obstacles}
        return f"[{', '.join(map(str, sorted(numbers)))}]"

    with Survey(inventory, board) as site:
        yield site.board.name
        yield from _aligned(list(_describe(site)))
        for (study, profile), group in groupby(experiments, lambda e: (e.study, e.profile)):
            lines = []
            for experiment in group:
                verdicts = []
                for platform, (ready, total, obstacles) in _by_platform(site, experiment).items():
                    share = "yes" if ready == total else f"{ready} of {total}" if ready else "no"
                    verdicts.append(f"{platform}: {share} {cite(obstacles) if obstacles else ''}".strip())
                if missing := site.missing_beside(experiment):
                    verdicts.append(f"what watches it is left out {cite(missing)}")
                lines.append((experiment.name, "; ".join(verdicts)))
            yield f"\n{study}, {profile} profile"
            yield from _aligned(lines)
    yield "\nTo mend" if mends else "\nEvery experiment can run."
    yield from _aligned([(f"[{number}]", mend) for mend, number in mends.items()])


def _by_platform(site: Survey, experiment: Experiment) -> dict[str, tuple[int, int, list[Unavailable]]]:
    """How many configurations can run, out of how many, and what stops the others."""
    found: dict[str, list[list[Unavailable]]] = {}
    for configuration in experiment.configurations():
        found.setdefault(configuration.platform, []).append(site.obstacles(configuration))
    return {
        name: (each.count([]), len(each), [o for some in each for o in some]) for name, each in found.items()
    }


def _describe(site: Survey) -> Iterator[tuple[str, str]]:
    board, facts = site.board, site.board.facts
    yield "model", facts.model + (" (emulated: its speeds mean nothing)" if facts.emulated else "")
    word = f"{facts.word_bits}-bit userland" if facts.word_bits else "word size unknown"
    page = f"{facts.page_kib} KiB pages" if facts.page_kib else "page size unknown"
    yield "system", f"{facts.os}, Linux {facts.kernel}, {facts.architecture}, {word}, {page}"
    cores = " + ".join(f"{len(cpus)} x {kind}" for kind, cpus in facts.kinds_of_core.items())
    yield "cores", cores + (f", held to the time of {facts.cpu_quota:g}" if facts.cpu_quota else "")
    yield "memory", f"{facts.memory_mib} MiB, {facts.memory_available // MIB} free"
    yield "AES", _yes(facts.aes)
    yield "cgroups", _cgroups(board)
    yield "KVM", _yes(facts.kvm)
    yield "Xen", _yes(facts.xen)
    yield "root", f"no: {board.why_not_root}" if board.why_not_root else "yes"
    yield "packages", package_manager(board) or "no apt, opkg or apk"
    yield "workdir", f"{facts.work}, {facts.work_free // MIB} MiB free" + facts.work_in_memory * ", in memory"
    yield "peer", _peer(site)
    for name in site.member_names:
        yield f"node {name}", _member(site, name)
    for medium in board.entry.storage:
        yield f"storage {medium}", _medium(board, medium)
    if not board.entry.storage:
        yield "storage", "no media in the inventory"
    yield "meter", site.meter.describe(board) if site.meter else "none in the inventory"
    yield "health", _readings(board)
    if Session(board).in_use():
        yield "in use", "another sbcvirt is measuring here"
    found = leftovers(board)
    yield "ours", f"{', '.join(found)} (`sbcvirt clean` removes these)" if found else "nothing"


def _cgroups(board: Board) -> str:
    facts = board.facts
    if facts.cgroup_version is None:
        return "none mounted"
    states = [f"{name} {'on' if name in facts.controllers else 'off'}" for name in ("cpuset", "memory")]
    mend = " (`sbcvirt setup` turns it on)" if boot.file_to_edit(board) else ""
    return f"v{facts.cgroup_version}, {', '.join(states)}{mend}"


def _peer(site: Survey) -> str:
    try:
        link = site.link_to(site.peer)
    except Unavailable as reason:
        return str(reason)
    return f"{site.peer.name} {_link(link)}"


def _member(site: Survey, name: str) -> str:
    try:
        facts = (member := site.member(name).board).facts
        link = site.link_to(member)
    except Unavailable as reason:
        return str(reason)
    return f"{facts.model}, {facts.cores} cores, {facts.memory_mib} MiB, {_link(link)}"


def _link(link: lan.Lan) -> str:
    speed = f"{link.mbit:g} Mbit/s" if link.mbit else "speed unknown"
    return f"at {link.peer_address}, over {link.interface}: {link.kind}, {speed}"


def _medium(board: Board, medium: str) -> str:
    try:
        disk = media.confirm(board, medium, board.run(media.script(board, medium)))
    except Unavailable as reason:
        return str(reason)
    return ", ".join(filter(None, (f"{disk.folder} on {disk.name}", disk.model, disk.file_system)))


def _readings(board: Board) -> str:
    snapshot = board.run(shell.library("board/health") + "health_snapshot")
    keys = " ".join(shell.pairs(snapshot))
    offered = {name: any(part in keys for part in parts) for name, parts in _READINGS.items()}
    offered["temperature"] = health.temperature(snapshot) is not None
    has, lacks = (", ".join(name for name in offered if offered[name] is side) for side in (True, False))
    return f"reads {has or 'nothing'}" + (f"; cannot read {lacks}" if lacks else "")


def _yes(present: bool) -> str:
    return "yes" if present else "no"


def _aligned(lines: Sequence[tuple[str, str]]) -> Iterator[str]:
    width = max((len(label) for label, _ in lines), default=0)
    return (f"  {label:{width}}  {text}" for label, text in lines)
