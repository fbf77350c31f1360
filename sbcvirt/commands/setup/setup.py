"""`sbcvirt setup`: install what the studies need on a board, its peer and its cluster, and build guests."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

import click

from sbcvirt.board import archives, secrets, tools
from sbcvirt.board.board import Board, patiently
from sbcvirt.board.session import Session
from sbcvirt.commands.setup import boot, guests, packages
from sbcvirt.commands.survey import Survey, study_flags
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


class _Declined(SbcvirtError):
    """The user answered no, or there is no terminal in which to ask."""


def set_up(
    inventory: Inventory,
    board: str,
    experiments: Sequence[Experiment],
    *,
    yes: bool,
    offline: bool,
    reboot: bool,
    studies: Sequence[str] = (),
) -> None:
    """Prepare the board for `experiments`. `studies` are the values of --study, for the commands it prints.

    Each step is safe to repeat. Once the board has answered, a step is repeated after a lost connection.
    """
    with Survey(inventory, board) as first:
        name, entry, members = first.board.name, first.board.entry, first.member_names

    answered: set[str] = set()
    flags = [*study_flags(studies), *(["--offline"] if offline else [])]
    with_yes = entry.command("setup", *flags, "--yes", *(["--reboot"] if reboot else []))
    with_reboot = entry.command("setup", *flags, *(["--yes"] if yes else []), "--reboot")

    def confirm(refusal: str) -> None:
        if not (yes or secrets.agrees("Do you want to continue?")):
            raise _Declined(f"{refusal} To continue without this question, run {with_yes}.")

    def step(work: Callable[..., T], *arguments: object) -> T:
        return patiently(partial(work, *arguments), entry.reconnect_seconds)

    def on_site(work: Callable[..., T], *arguments: object) -> T:
        # Log in again each time, because the board may have new programs, or may have rebooted.
        with Survey(inventory, board, answered=answered) as site:
            return work(site, *arguments)

    failures: list[str] = []
    obstacles, to_send, folder = step(on_site, _look, experiments)
    urls = {url: x.program for x in obstacles if isinstance(x, tools.MissingParts) for url in x.urls}
    if (wanted := _packages_by_host(obstacles)) or urls or to_send:
        _announce(wanted, list(urls), name, folder)
        confirm("Nothing was changed.")
    not_downloaded = _download(urls, experiments, failures)
    wanted = _packages_by_host(
        [x for x in obstacles if not (isinstance(x, tools.MissingParts) and x.program in not_downloaded)]
    )
    for host, names in wanted.items():
        other = host if host in members else entry.peer
        failures += step(_install, inventory, other if other and host != name else board, names, offline)
    all_installed = not failures
    failures += step(on_site, _offer_memory_cgroup, reboot, with_reboot)
    if wanted:  # a kernel's drivers can be checked only after kmod is installed
        obstacles = step(on_site, Survey.all_obstacles, experiments)
    for host in dict.fromkeys(
        obstacle.board for obstacle in obstacles if isinstance(obstacle, MissingKernel)
    ):
        failures += step(_fetch_kernel, inventory, board if host == name else host, confirm, offline)
    failed_starts, obstacles = step(on_site, _finish, experiments)
    failures += failed_starts
    missing = [x for x in obstacles if isinstance(x, tools.MissingTool) and x.packages]
    if all_installed:
        failures += [_still_missing(x) for x in missing if {*x.packages} <= {*wanted.get(x.board, ())}]
    if failures:
        failures += dict.fromkeys(obstacle.note for obstacle in missing if obstacle.note)
        advice = "Fix this, and run the same command again. The steps that succeeded are kept."
        raise SbcvirtError("\n".join([*failures, advice]))
    if missing:  # a new need has appeared, such as zstd for the kernel that was downloaded
        set_up(inventory, board, experiments, yes=yes, offline=offline, reboot=reboot, studies=studies)
        return
    _say(f"{name} is set up, but some experiments will be skipped:" if obstacles else f"{name} is ready.")
    for obstacle in obstacles:
        _say(f"  {obstacle}")
    if studies:
        _say(f"\nTo start measuring, run:\n  {entry.run_command_line(studies)}")


def _look(site: Survey, experiments: Sequence[Experiment]) -> tuple[list[Unavailable], bool, str]:
    """What is missing, whether anything must be sent to the work folder, and the path of that folder."""
    parts = [part for whole in site.layouts(experiments) for part in whole.nodes]
    to_send = any(part.space() or any(supply.size for supply in part.peer_tools) for part in parts)
    return site.all_obstacles(experiments), to_send, site.board.facts.work


def _finish(site: Survey, experiments: Sequence[Experiment]) -> tuple[list[str], list[Unavailable]]:
    return guests.build_and_try(site, site.layouts(experiments), _say), site.all_obstacles(experiments)


def _still_missing(obstacle: tools.MissingTool) -> str:
    return (
        f"{obstacle.program} is still missing on {obstacle.board} after {_readable(obstacle.packages)} was "
        "installed. Find out which package contains it there, and install that package."
    )


def _readable(names: Sequence[str]) -> str:
    return " ".join(f"({name.replace('|', ' or ')})" if "|" in name else name for name in names)


def _packages_by_host(obstacles: Sequence[Unavailable]) -> dict[str, list[str]]:
    wanted: dict[str, set[str]] = {}
    for obstacle in obstacles:
        if isinstance(obstacle, tools.MissingTool):
            for name in (
                obstacle.build_packages if isinstance(obstacle, tools.MissingParts) else obstacle.packages
            ):
                wanted.setdefault(obstacle.board, set()).add(packages.check_name(name))
    return {host: sorted(names) for host, names in wanted.items()}


def _download(urls: dict[str, str], experiments: Sequence[Experiment], failures: list[str]) -> set[str]:
    """Returns the programs whose download failed. That is no error if a substitute benchmark can run."""
    replaced = [experiment.stands_in_for for experiment in experiments]
    benchmarks = [e.benchmark for e in experiments if not any(e is other for other in replaced)]
    essential = {tool.program for b in benchmarks for tool in tools.as_tools([*b.needs, *b.server_needs])}
    not_downloaded = set()
    for url, program in urls.items():
        _say(f"Downloading {url}")
        try:
            archives.download(url)
        except Unavailable as reason:
            not_downloaded.add(program)
            if program in essential:
                failures.append(str(reason))
            else:
                _say(f"{reason} Until then, a substitute benchmark runs in place of {program}.")
    return not_downloaded


def _announce(wanted: dict[str, list[str]], urls: list[str], board: str, folder: str) -> None:
    _say("sbcvirt will:")
    for url in urls:
        _say(f"  - download {url} and build it on {board} (its own licence applies)")
    for host, names in wanted.items():
        _say(f"  - install these packages and their dependencies on {host}: {_readable(names)}")
    _say(f"  - put its tools and the guests' root folder in {folder} on {board}")


def _install(inventory: Inventory, host: str, names: list[str], offline: bool) -> list[str]:
    """Returns the errors. It opens a new connection, because the usual one to a peer does not use root."""
    with Board(*inventory.find(host)) as board:
        try:
            require_root(board, "Installing packages")
        except Unavailable as reason:
            return [str(reason)]
        with Session(board) as session:
            failed = packages.obtain(session, packages.INSTALL, names, offline, _say)
    return [f"{_readable([p])} could not be installed on {board.name}: {why}" for p, why in failed.items()]


def _fetch_kernel(
    inventory: Inventory, host: str, confirm: Callable[[str], None], offline: bool
) -> list[str]:
    """Returns the errors. If it cannot fetch a kernel for this host, `set_up` lists that at the end."""
    with Board(*inventory.find(host)) as board:
        package = _KERNELS.get(board.facts.architecture)
        can_unpack = tools.package_manager(board) == "apt" and board.call("command -v depmod").exit == 0
        if board.entry.guest_kernel or not (package and can_unpack):
            return []
        _say(
            f"A VM cannot boot the kernel of {board.name}. sbcvirt will download the package "
            f"{_readable([package])} and unpack it in {board.facts.work}/kernel. The package is not "
            "installed, so the board keeps its own kernel."
        )
        try:
            confirm("No kernel was fetched.")
        except _Declined as refusal:
            return [str(refusal)]
        with Session(board) as session:
            failed = packages.obtain(session, packages.UNPACK_KERNEL, [package], offline, _say)
    advice = (
        "You can also unpack a kernel package there, and set `guest_kernel` in boards.toml to its folder."
    )
    return [f"No kernel could be fetched for {board.name}: {cause}. {advice}" for cause in failed.values()]


def _offer_memory_cgroup(site: Survey, reboot: bool, with_reboot: str) -> list[str]:
    """Returns the errors. `with_reboot` is the command to suggest if the user says no."""
    try:
        if file := boot.file_to_edit(site.board):
            _turn_memory_cgroup_on(site.board, file, reboot, with_reboot)
    except Unavailable as reason:
        _say(str(reason))
    except LinkLost:
        raise
    except SbcvirtError as error:
        return [str(error)]
    return []


def _turn_memory_cgroup_on(board: Board, file: str, reboot: bool, with_reboot: str) -> None:
    require_root(board, "Turning the memory cgroup on")
    _say(
        f"The memory cgroup is off on {board.name}, so experiments that limit memory cannot run. To turn it "
        f"on, sbcvirt adds `{boot.ARGUMENTS}` to {file} and reboots the board. It saves the original file as "
        f"{file}{boot.BACKUP_SUFFIX}."
    )
    if not (reboot or secrets.agrees(f"Edit the file and reboot {board.name}?")):
        raise Unavailable(f"The memory cgroup stays off. To turn it on later, run {with_reboot}.")
    _say(f"Waiting for {board.name} to reboot.")
    boot.enable_memory_cgroup(board, file)
    _say("The memory cgroup is on.")


def _say(message: str) -> None:
    click.echo(message, err=True)
