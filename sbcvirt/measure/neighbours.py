"""A measured system's neighbours: what each runs, and which cores it gets."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from sbcvirt.experiment.experiment import Configuration, Experiment
from sbcvirt.experiment.system import System, checked
from sbcvirt.measure.layout import Layout, cores_for_guest
from sbcvirt.platforms.docker import Engine
from sbcvirt.support.errors import Unavailable


class Declared(NamedTuple):
    configuration: Configuration
    core: str | None


def of(configuration: Configuration, values: Mapping[str, Any]) -> list[Declared]:
    """Describe each neighbour as an experiment of its own, which uses the measured guest's storage medium."""
    measured, found = configuration.experiment, []
    named = checked("neighbours", measured.options_among(values).get("neighbours"))
    for neighbour in named.each if named else ():
        load = Experiment(
            study=measured.study,
            name=measured.name,
            benchmark=neighbour.load,
            systems=[System(neighbour.platform or configuration.platform, **neighbour.options)],
            settings={"medium": values.get("medium")},
            vary={},
            repetitions=1,
            combine="mean",
            beside=(),
            # So that its server can start with the measured one, before both clients.
            board_is=measured.board_is if measured.benchmark.server else "client",
            timeout=None,
            profile=measured.profile,
            needs_peer=measured.needs_peer,
            is_load=True,
        )
        found.append(Declared(load.configurations()[0], neighbour.core))
    return found


def joined(measured: Layout, neighbour: Layout, core: str | None) -> Layout:
    """Return `measured` with one more neighbour.

    By default, the neighbour runs one instance for each core.
    """
    board = measured.platform.board
    if core:
        neighbour = _pinned(neighbour, measured, core)
        neighbour.platform.check(neighbour.guests)
    if not (neighbour.values.get("instances") or neighbour.benchmark.server):
        cores = sum(len(guest.cpus) or board.facts.cores for guest in neighbour.guests)
        neighbour = replace(neighbour, instances=cores)
    for other in measured.with_neighbours:
        _check_networks(other, neighbour)
    return replace(measured, neighbours=(*measured.neighbours, neighbour))


def _pinned(neighbour: Layout, measured: Layout, core: str) -> Layout:
    board = measured.platform.board
    taken = {cpu for guest in measured.guests for cpu in measured.platform.host_cpus(guest)}
    every = [cpu for kind in board.facts.kinds_of_core.values() for cpu in kind]
    cores = [cpu for cpu in every if (cpu in taken) == (core == "same")]
    width = len(neighbour.guests[0].cpus) if neighbour.values.get("cpus") else len(cores)
    if not 0 < width <= len(cores):
        raise Unavailable(
            f"A neighbour needs {width or 1} of the {core} cores, and {board.name} has {len(cores)} of "
            "them. Change the neighbour's `cpus` or `core`."
        )
    guests = [
        replace(guest, cpus=cores_for_guest(cores, index, width))
        for index, guest in enumerate(neighbour.guests)
    ]
    return replace(neighbour, guests=guests)


def _check_networks(one: Layout, other: Layout) -> None:
    """Docker and Podman together can have only one network in each start of the guests."""
    made = {
        (type(layout.platform), layout.guests[0].network)
        for layout in (one, other)
        if isinstance(layout.platform, Engine) and layout.guests[0].network not in (None, "host")
    }
    if len(made) > 1:
        raise Unavailable(
            "A neighbour cannot have a second network of Docker or Podman. Give it the same platform and "
            "network as the measured guest, or give it network='host'."
        )
