"""Find every reason why a configuration cannot run. `sbcvirt plan` finds only the first reason."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial

from sbcvirt.benchmarks.base import Tool
from sbcvirt.board import lan, tools
from sbcvirt.board.board import Board
from sbcvirt.experiment.experiment import Configuration, Experiment
from sbcvirt.measure import checks, neighbours
from sbcvirt.measure.layout import Layout
from sbcvirt.measure.placement import lay_out, needs
from sbcvirt.measure.site import Site
from sbcvirt.notebook import catalogue
from sbcvirt.notebook.declarations import declarations
from sbcvirt.platforms.base import Guest, MissingController
from sbcvirt.support.errors import Unavailable


def experiments_of(studies: Sequence[str], profile: str | None = None) -> list[Experiment]:
    parameters = {"profile": profile} if profile else {}
    notebooks = catalogue.find(studies or ["all"])
    return [e for notebook in notebooks for e in declarations(notebook, parameters).experiments.selected()]


def study_flags(studies: Sequence[str]) -> list[str]:
    return [word for study in studies for word in ("--study", study)]


class Survey(Site):
    _as_if_installed = False

    def supply(self, host: Board, tool: Tool) -> tools.Supply:
        try:
            return super().supply(host, tool)
        except Unavailable:
            if self._as_if_installed:
                return tools.Supply(tool)
            raise

    def obstacles(self, configuration: Configuration) -> list[Unavailable]:
        try:
            sites = self.nodes(configuration)
        except Unavailable as reason:
            return _distinct([*self._own_obstacles(configuration), reason])
        found = [obstacle for site in sites for obstacle in site._own_obstacles(configuration)]
        for neighbour in neighbours.of(configuration, configuration.values(self.board.facts)):
            found += self._own_obstacles(neighbour.configuration)
        for site in sites:
            site._as_if_installed = True
        try:
            found += _raised([partial(lay_out, self, configuration)])
        finally:
            for site in sites:
                site._as_if_installed = False
        return _distinct(found)

    def _own_obstacles(self, configuration: Configuration) -> list[Unavailable]:
        board, platform = self.board, self.platform(configuration)
        if wrong_boot := _raised([partial(checks.check_boot, platform)]):
            return wrong_boot
        values = configuration.values(board.facts)
        for_guests, for_host, for_peer = needs(self, configuration)
        if platform.brings_own_tools:
            for_guests = []
        found = self._missing(board, for_guests + for_host)
        guest = Guest(1, options=platform.with_defaults(configuration.experiment.options_among(values)))
        found += _raised([partial(platform.check, [guest]), partial(checks.check_tuning, self, values)])
        for controller, option in (("cpuset", "cpus"), ("memory", "memory_mib")):
            if (
                values.get(option)
                and not any(platform.default_size())
                and controller not in board.facts.controllers
            ):
                found.append(MissingController(board, controller))
        if self.is_own_peer(configuration.experiment):
            found += self._missing(board, for_peer)
        elif configuration.experiment.benchmark.server:
            found += _raised([lambda: self.peer]) or self._missing(self.peer, for_peer)
            own_address = guest.options.get("network") not in (None, *lan.ON_BOARDS_ADDRESS)
            if own_address and not board.entry.guest_addresses and _raised([lambda: self.link_to(self.peer)]):
                fix = 'Set them in boards.toml, as in guest_addresses = "192.168.1.200-192.168.1.231".'
                found.append(
                    Unavailable(f"{board.name} needs free addresses on its network for its guests. {fix}")
                )
        return found

    def missing_beside(self, experiment: Experiment) -> list[Unavailable]:
        """The missing tools of the benchmarks in `beside`. The experiment can run without those."""
        return self._missing(self.board, [t for b in experiment.beside for t in tools.as_tools(b.needs)])

    def all_obstacles(self, experiments: Sequence[Experiment]) -> list[Unavailable]:
        found = [o for e in experiments for c in e.configurations() for o in self.obstacles(c)]
        found += [missing for experiment in experiments for missing in self.missing_beside(experiment)]
        return _distinct(found)

    def layouts(self, experiments: Sequence[Experiment]) -> list[Layout]:
        """The layouts of the configurations that can run."""
        found = []
        for configuration in (c for experiment in experiments for c in experiment.configurations()):
            with suppress(Unavailable):
                found += lay_out(self, configuration).with_neighbours
        return found

    def _missing(self, host: Board, needed: Iterable[Tool]) -> list[Unavailable]:
        return _raised(partial(self.supply, host, tool) for tool in needed)


def _distinct(obstacles: Iterable[Unavailable]) -> list[Unavailable]:
    """Keep one obstacle for each fix. Programs that come in the same package count as one."""
    first: dict[object, Unavailable] = {}
    for obstacle in obstacles:
        if isinstance(obstacle, tools.MissingTool) and obstacle.packages:
            first.setdefault((obstacle.board, *obstacle.packages), obstacle)
        else:
            first.setdefault(str(obstacle), obstacle)
    return list(first.values())


def _raised(steps: Iterable[Callable[[], object]]) -> list[Unavailable]:
    found = []
    for step in steps:
        try:
            step()
        except Unavailable as obstacle:
            found.append(obstacle)
    return found
