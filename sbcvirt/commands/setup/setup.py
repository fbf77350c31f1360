"""`sbcvirt setup`: install what the studies need on a board, its peer and its cluster, and build guests."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

import click

from sbcvirt.board import archives, secrets, tools
from sbcvirt.board.board import Board, patiently
from sbcvirt.board.session import Session
from sbcvirt.commands.setup import boot, guests, packages
from sbcvirt.commands.survey import Survey
from sbcvirt.experiment.experiment import Experiment
from sbcvirt.inventory.inventory import Inventory
from sbcvirt.platforms.base import require_root
from sbcvirt.platforms.machine import MissingKernel
from sbcvirt.support.errors import LinkLost, SbcvirtError, Unavailable

T = TypeVar("T")
# Debian's name, then Ubuntu's.
_KERNELS = {
    "aarch64": "linux-image-arm64|linux-image-generic",
    "armv7l": "linux-image-armmp-lpae",
    "x86_64": "linux-image-amd64|linux-image-generic",
    "i686": "linux-image-686-pae",
}


def set_up(
    inventory: Inventory,
    board: str,
    experiments: Sequence[Experiment],
    *,
    yes: bool,
    offline: bool,
    reboot: bool,
) -> None:
    """Each step is safe to repeat, and is repeated after a lost link once the board has answered."""
    with Survey(inventory, board) as first:
        name, entry, members = first.board.name, first.board.entry, first.member_names

    answered: set[str] = set()

    def step(work: Callable[..., T], *arguments: object) -> T:
        return patiently(partial(work, *arguments), entry.reconnect_seconds)

    def on_site(work: Callable[..., T], *arguments: object) -> T:
        # Afresh each time: the board may have new programs, or a new boot.
        with Survey(inventory, board, answered=answered) as site:
            return work(site, *arguments)

    failures: list[str] = []
    lacks, to_send, folder = step(on_site, _look, experiments)
    urls = {url: x.program for x in lacks if isinstance(x, tools.MissingParts) for url in x.urls}
    if (wanted := _packages_by_host(lacks)) or urls or to_send:
        _ask(wanted, list(urls), name, folder, yes)
    unobtainable = _download(urls, experiments, failures)
    wanted = _packages_by_host(
        [x for x in lacks if not (isinstance(x, tools.MissingParts) and x.program in unobtainable)]
    )
    for host, names in wanted.items():
        other = host if host in members else entry.peer
        failures += step(_install, inventory, other if other and host != name else board, names, offline)
    all_installed = not failures
    failures += step(on_site, _offer_memory_cgroup, reboot)
    if wanted:  # only with kmod can a kernel's drivers be told
        lacks = step(on_site, Survey.all_lacks, experiments)
    for host in dict.fromkeys(lack.board for lack in lacks if isinstance(lack, MissingKernel)):
        failures += step(_fetch_kernel, inventory, board if host == name else host, yes, offline)
    failed_starts, lacks = step(on_site, _finish, experiments)
    failures += failed_starts
    missing = [x for x in lacks if isinstance(x, tools.MissingTool) and x.packages]
    if all_installed:
        failures += [_still_missing(x) for x in missing if {*x.packages} <= {*wanted.get(x.board, ())}]
    if failures:
        failures += dict.fromkeys(lack.note for lack in missing if lack.note)
        raise SbcvirtError("\n".join([*failures, "Fix that and run this again: what did succeed is kept."]))
    if missing:  # a need that has only now shown, such as zstd for the kernel that was fetched
        set_up(inventory, board, experiments, yes=yes, offline=offline, reboot=reboot)
        return
    _say(f"{name} is set up, but some experiments will be skipped:" if lacks else f"{name} is ready.")
    for lack in lacks:
        _say(f"  {lack}")


def _look(site: Survey, experiments: Sequence[Experiment]) -> tuple[list[Unavailable], bool, str]:
    """What is lacking, whether anything is to be put in the work folder, and that folder."""
    parts = [part for whole in site.layouts(experiments) for part in whole.nodes]
    to_send = any(part.space() or any(supply.size for supply in part.peer_tools) for part in parts)
    return site.all_lacks(experiments), to_send, site.board.facts.work


def _finish(site: Survey, experiments: Sequence[Experiment]) -> tuple[list[str], list[Unavailable]]:
    return guests.build_and_try(site, site.layouts(experiments), _say), site.all_lacks(experiments)


def _still_missing(lack: tools.MissingTool) -> str:
    return (
        f"{lack.program} is still missing on {lack.board} after {_in_words(lack.packages)} was installed. "
        "Install the package that has it on this system."
    )


def _in_words(names: Sequence[str]) -> str:
    return " ".join(f"({name.replace('|', ' or ')})" if "|" in name else name for name in names)


def _packages_by_host(lacks: Sequence[Unavailable]) -> dict[str, list[str]]:
    wanted: dict[str, set[str]] = {}
    for lack in lacks:
        if isinstance(lack, tools.MissingTool):
            for name in lack.build_packages if isinstance(lack, tools.MissingParts) else lack.packages:
                wanted.setdefault(lack.board, set()).add(packages.check_name(name))
    return {host: sorted(names) for host, names in wanted.items()}


def _download(urls: dict[str, str], experiments: Sequence[Experiment], failures: list[str]) -> set[str]:
    """Returns the programs that did not come. That is no failure if their experiments all have stand-ins."""
    replaced = [experiment.stands_in_for for experiment in experiments]
    benchmarks = [e.benchmark for e in experiments if not any(e is other for other in replaced)]
    essential = {tool.program for b in benchmarks for tool in tools.as_tools([*b.needs, *b.server_needs])}
    unobtainable = set()
    for url, program in urls.items():
        _say(f"Downloading {url}")
        try:
            archives.download(url)
        except Unavailable as reason:
            unobtainable.add(program)
            if program in essential:
                failures.append(str(reason))
            else:
                _say(f"{reason} Until then a stand-in runs in place of {program}.")
    return unobtainable


def _ask(wanted: dict[str, list[str]], urls: list[str], board: str, folder: str, yes: bool) -> None:
    for url in urls:
        _say(f"To download to this computer and build on {board}, under its maker's licence: {url}")
    for host, names in wanted.items():
        _say(f"To install on {host}, with what they depend on: {_in_words(names)}")
    _say(f"To put in {folder} on {board}: our own tools and the guests' root folder")
    if not (yes or secrets.agrees("Go ahead?")):
        raise SbcvirtError("Nothing was changed. To go ahead without being asked, add --yes.")


def _install(inventory: Inventory, host: str, names: list[str], offline: bool) -> list[str]:
    """Returns what went wrong. It logs in anew, since a peer otherwise does without root."""
    with Board(*inventory.find(host)) as board:
        try:
            require_root(board, "Installing packages")
        except Unavailable as reason:
            return [str(reason)]
        with Session(board) as session:
            failed = packages.obtain(session, packages.INSTALL, names, offline, _say)
    return [f"{_in_words([p])} could not be installed on {board.name}: {why}" for p, why in failed.items()]


def _fetch_kernel(inventory: Inventory, host: str, yes: bool, offline: bool) -> list[str]:
    """Returns what went wrong. Where it does nothing, the missing kernel is listed at the end."""
    with Board(*inventory.find(host)) as board:
        package = _KERNELS.get(board.facts.architecture)
        can_unpack = tools.package_manager(board) == "apt" and board.call("command -v depmod").exit == 0
        if board.entry.guest_kernel or not (package and can_unpack):
            return []
        _say(f"A VM cannot boot the kernel of {board.name}.")
        _say(f"To unpack in {board.facts.work}/kernel, without installing it: {_in_words([package])}")
        if not (yes or secrets.agrees("Go ahead?")):
            return ["No kernel was fetched. To go ahead without being asked, add --yes."]
        with Session(board) as session:
            failed = packages.obtain(session, packages.UNPACK_KERNEL, [package], offline, _say)
    advice = "Or name an unpacked kernel package as `guest_kernel` in the inventory."
    return [f"No kernel could be fetched for {board.name}: {cause}. {advice}" for cause in failed.values()]


def _offer_memory_cgroup(site: Survey, reboot: bool) -> list[str]:
    """Returns what went wrong."""
    try:
        if file := boot.file_to_edit(site.board):
            _turn_memory_cgroup_on(site.board, file, reboot)
    except Unavailable as reason:
        _say(str(reason))
    except LinkLost:
        raise
    except SbcvirtError as error:
        return [str(error)]
    return []


def _turn_memory_cgroup_on(board: Board, file: str, reboot: bool) -> None:
    require_root(board, "Turning the memory cgroup on")
    _say(
        f"The memory cgroup is off on {board.name}. To turn it on, {file} gets {boot.ARGUMENTS}, with a "
        f"backup in {file}{boot.BACKUP_SUFFIX}, and the board reboots."
    )
    if not (reboot or secrets.agrees(f"Edit it and reboot {board.name}?")):
        raise Unavailable("It stays off. To turn it on without being asked, add --reboot.")
    _say(f"Waiting for {board.name} to reboot.")
    boot.enable_memory_cgroup(board, file)
    _say("The memory cgroup is on.")


def _say(message: str) -> None:
    click.echo(message, err=True)
