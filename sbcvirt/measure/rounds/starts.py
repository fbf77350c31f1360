"""Which tests can run in one start of a system's guests."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace

from sbcvirt.benchmarks.startup import costs_read_by
from sbcvirt.measure.layout import Layout
from sbcvirt.measure.run_log import RunLog

_OF_A_RUN = ("network", "own_file_system")
_SET_AT_THE_START = ("medium", "cpu_governor", "huge_pages", "write_cache")


@dataclass(eq=False)
class Test:
    """One configuration of one experiment."""

    layout: Layout
    log: RunLog
    seconds: float = 0  # the time of its last run, once that is known

    @property
    def name(self) -> str:
        return self.layout.configuration.experiment.name

    @property
    def work(self) -> str:
        """A name for the test's work, which is the same on every system."""
        return f"{self.name} {[self.layout.values[name] for name in self.layout.benchmark.settings]}"

    @property
    def guess(self) -> float:
        """The time of its last run, or else its benchmark's estimate, or else 0."""
        return self.seconds or (self.layout.seconds if self.layout.benchmark.seconds else 0)

    @property
    def is_given_up(self) -> bool:
        return self.log.gave_up(self.layout.configuration)

    @property
    def next_repetition(self) -> int:
        good = {run.repetition for run in self.log.history.good(self.layout.configuration)}
        return next(number for number in range(1, len(good) + 2) if number not in good)


@dataclass(eq=False)
class Start:
    tests: list[Test] = field(default_factory=list)
    seconds: float = 0  # the time that starting and removing the guests last took

    def layout(self) -> Layout:
        """Guests with all that the tests need. They stay the same when some tests are done."""
        layouts = [test.layout for test in self.tests if not test.is_given_up]
        first = next((layout for layout in layouts if layout.lan), layouts[0])
        guests = [
            replace(
                guest,
                ports=tuple(sorted({port for own in alike for port in own.ports})),
                writes=max(own.writes for own in alike),
                tools=list({tool.program: tool for own in alike for tool in own.tools}.values()),
            )
            for guest, *alike in zip(first.guests, *(layout.guests for layout in layouts), strict=True)
        ]
        tools = {supply.tool.program: supply for layout in layouts for supply in layout.tools}
        return replace(first, guests=guests, tools=list(tools.values())) if layouts[1:] else first

    def without_sharing_its_network(self) -> list["Start"]:
        """A network that cannot be made must not keep the other tests from running."""
        parts = [[test for test in self.tests if bool(test.layout.lan) == has] for has in (False, True)]
        return [Start(part) for part in parts] if all(parts) else []


def shared_starts(tests: Iterable[Test]) -> list[Start]:
    """Group tests into starts.

    Tests without a network share the guests of those with one, unless they time the start, which a network
    makes slower.
    """
    systems: dict[Hashable, dict[Hashable, list[Test]]] = defaultdict(lambda: defaultdict(list))
    for test in tests:
        layout = test.layout
        network = layout.lan and (layout.lan, *((guest.network, guest.address) for guest in layout.guests))
        systems[test if layout.benchmark.mpi or layout.neighbours else _system(layout)][network].append(test)
    starts = []
    for by_network in systems.values():
        plain = by_network.pop(None, [])
        timing = [test for test in plain if by_network and costs_read_by(test.layout.benchmark)]
        first, *others = by_network.values() or [[]]
        starts += [[test for test in plain if test not in timing] + first, *others, timing]
    return [Start(own) for own in starts if own]


def _system(layout: Layout) -> Hashable:
    platform, first = layout.platform, layout.guests[0]
    names = [name for name in (*platform.with_defaults({}), *_SET_AT_THE_START) if name not in _OF_A_RUN]
    return (
        platform,
        *((guest.cpus, guest.memory, guest.quota, guest.watched) for guest in layout.guests),
        *(first.options.get(name) for name in names),
        first.tests_disk and platform.proves_direct_io,
    )
