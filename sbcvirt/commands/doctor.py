"""`sbcvirt doctor`: show what a board is, what it can run, and how to fix the rest. It changes nothing."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from sbcvirt.board import health, lan, media
from sbcvirt.board.board import Board
from sbcvirt.board.facts import MIB
from sbcvirt.board.session import Session
from sbcvirt.board.tools import MissingTool, package_manager
from sbcvirt.commands.clean import leftovers
from sbcvirt.commands.setup import boot
from sbcvirt.commands.survey import Survey, study_flags
from sbcvirt.experiment.experiment import Experiment
from sbcvirt.inventory.inventory import Inventory
from sbcvirt.platforms.base import MissingController
from sbcvirt.platforms.machine import MissingKernel
from sbcvirt.support import shell
from sbcvirt.support.errors import Unavailable

# Each health check. It is available if a key in the board's health snapshot contains one of these texts.
_READINGS = {
    "throttling": ("throttled", "throttle_count", ".state"),
    "under-voltage": ("throttled", "volt_alarm"),
    "temperature": (),
    "clock": (".time_at.",),
    "swapping": ("pswpin", "swap_total"),
    "out of memory": ("oom_kill",),
    "other load": ("foreign_ticks",),
}


def examine(
    inventory: Inventory, board: str, experiments: Sequence[Experiment], studies: Sequence[str] = ()
) -> Iterator[str]:
    """The lines to print. `studies` are the values of --study, for the `sbcvirt setup` command at the end."""
    fixes: dict[str, int] = {}
    cited: dict[str, Unavailable] = {}

    def cite(obstacles: Sequence[Unavailable]) -> str:
        by_message = {o.short if isinstance(o, MissingTool) else str(o): o for o in obstacles}
        cited.update(by_message)
        numbers = {fixes.setdefault(message, len(fixes) + 1) for message in by_message}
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
                    verdicts.append(f"an extra benchmark that runs beside it is skipped {cite(missing)}")
                lines.append((experiment.name, "; ".join(verdicts)))
            yield f"\nWhat can run in {study}, {profile} profile"
            yield from _aligned(lines)
        setup_helps = any(_setup_fixes(site.board, obstacle) for obstacle in cited.values())
    yield "\nHow to fix this" if fixes else "\nEvery experiment can run."
    yield from _aligned([(f"[{number}]", fix) for fix, number in fixes.items()])
    if setup_helps:
        yield "\nTo install or turn on what is missing, run:"
        yield f"  {site.board.entry.command_line('setup', *study_flags(studies))}"


def _setup_fixes(board: Board, obstacle: Unavailable) -> bool:
    if isinstance(obstacle, MissingKernel):
        return not board.entry.guest_kernel and package_manager(board) == "apt"
    if isinstance(obstacle, MissingController):
        return obstacle.controller == "memory" and bool(boot.file_to_edit(board))
    return isinstance(obstacle, MissingTool) and obstacle.setup_helps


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
    yield (
        "model",
        facts.model
        + (" (emulated, so its results say nothing about real hardware)" if facts.emulated else ""),
    )
    word = f"{facts.word_bits}-bit userland" if facts.word_bits else "word size unknown"
    page = f"{facts.page_kib} KiB pages" if facts.page_kib else "page size unknown"
    yield "OS", f"{facts.os}, Linux {facts.kernel}, {facts.architecture}, {word}, {page}"
    cores = " + ".join(f"{len(cpus)} x {kind}" for kind, cpus in facts.kinds_of_core.items())
    yield "cores", cores + (f", with a CPU quota of {facts.cpu_quota:g} cores" if facts.cpu_quota else "")
    yield "memory", f"{facts.memory_mib} MiB, {facts.memory_available // MIB} MiB free"
    yield "AES instructions", _yes(facts.aes)
    yield "cgroups", _cgroups(board)
    yield "KVM", _yes(facts.kvm)
    yield "Xen", _yes(facts.xen)
    yield "root access", f"no: {board.why_not_root}" if board.why_not_root else "yes"
    yield "package manager", package_manager(board) or "none of apt, opkg and apk"
    in_memory = ", in memory" if facts.work_in_memory else ""
    yield "work folder", f"{facts.work}, {facts.work_free // MIB} MiB free{in_memory}"
    yield "peer", _peer(site)
    for name in site.member_names:
        yield f"node {name}", _member(site, name)
    for medium in board.entry.storage:
        yield f"storage {medium}", _medium(board, medium)
    if not board.entry.storage:
        yield "storage", "no media in boards.toml"
    yield "meter", site.meter.describe(board) if site.meter else "none in boards.toml"
    yield "health checks", _readings(board)
    if Session(board).in_use():
        yield "in use", "another sbcvirt is measuring here"
    found = leftovers(board)
    clean = board.entry.command("clean")
    yield "left by sbcvirt", f"{', '.join(found)} ({clean} removes these)" if found else "nothing"


def _cgroups(board: Board) -> str:
    facts = board.facts
    if facts.cgroup_version is None:
        return "none mounted"
    states = [f"{name} {'on' if name in facts.controllers else 'off'}" for name in ("cpuset", "memory")]
    fix = " (`sbcvirt setup` offers to turn it on)" if boot.file_to_edit(board) else ""
    return f"v{facts.cgroup_version}, {', '.join(states)}{fix}"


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
    has, missing = (", ".join(name for name in offered if offered[name] is side) for side in (True, False))
    return f"available: {has or 'none'}" + (f"; not available: {missing}" if missing else "")


def _yes(present: bool) -> str:
    return "yes" if present else "no"


def _aligned(lines: Sequence[tuple[str, str]]) -> Iterator[str]:
    width = max((len(label) for label, _ in lines), default=0)
    return (f"  {label:{width}}  {text}" for label, text in lines)
