"""The runs that a campaign already has, and whether new runs may be added to them."""

import math
import statistics
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, cast

from sbcvirt.benchmarks import BENCHMARKS
from sbcvirt.board import tools
from sbcvirt.board.entry import BoardEntry
from sbcvirt.board.facts import Facts
from sbcvirt.campaign.index import standing
from sbcvirt.campaign.lines import Json
from sbcvirt.campaign.records import RunRecord
from sbcvirt.campaign.store import Campaign
from sbcvirt.columns import WORD_AND_PAGE
from sbcvirt.experiment.experiment import Configuration, Experiment
from sbcvirt.experiment.protocol import METHOD, SCRIPTS, protocol
from sbcvirt.platforms.image import users_root
from sbcvirt.support.errors import SbcvirtError

_HARDWARE = (
    "model",
    "architecture",
    "cores",
    "kinds_of_core",
    "top_mhz",
    "cpu_quota",
    "identity",
    "emulated",
)
# The hardware must always match. These facts are compared only when runs are to be added.
_SYSTEM = ("kernel", "os", "cgroup_version", "aes", "last_cache_mib", "mitigations")
# Every key of a set-up must stay the same, except these. A disk's name can change between boots, and
# `oversubscribed` follows from the options. `check_entry` compares the tools that were copied to the board.
# For guests and cluster members, only the keys in _OF_A_GUEST and _OF_A_MEMBER are compared.
_UNSTEADY = ("disk", "oversubscribed", "pushed", "guests", "members")
_OF_A_GUEST = ("cpus_seen", "seccomp", "container", "hypervisor", "drivers")
_LISTS = {"programs": "the checksum of", "defaults": "the default", "meter": "what is read by the meter"}
_OF_A_MEMBER = ("core", "governor", "wiring", "programs", "root_checksum")


def edits(stored: Json, experiment: Experiment) -> list[str]:
    """The parts of a user's own benchmark that differ from the stored protocol. This needs no board."""
    benchmark = experiment.benchmark
    if benchmark.name in BENCHMARKS:
        return []
    scripts = [name for name in (*SCRIPTS, "port") if stored.get(name) != getattr(benchmark, name)]
    # Two kinds of setting cannot be compared here: a function of the board, and a size that a pilot chose.
    unknown = {n for n, value in {**benchmark.settings, **experiment.settings}.items() if callable(value)}
    plain = {**experiment.settings, **dict.fromkeys(unknown - experiment.vary.keys())}
    was, now = stored["settings"], replace(experiment, settings=plain, size=None).fixed(cast(Facts, None))
    if experiment.size and (experiment.in_rounds or stored.get("pilot") == experiment.size):
        unknown.add(experiment.size)
    return scripts + sorted(n for n in (was.keys() | now.keys()) - unknown if was.get(n) != now.get(n))


def _comparable(setup: Json) -> Json:
    found = {name: value for name, value in setup.items() if name not in _UNSTEADY}
    for guest in setup.get("guests", [])[:1]:
        found |= {f"the guest's {name}": guest[name] for name in _OF_A_GUEST if name in guest}
    for number, member in enumerate(setup.get("members", []), 2):
        found |= {f"{name} of node {number}": member[name] for name in _OF_A_MEMBER if name in member}
    for kind, title in _LISTS.items():
        found |= {f"{title} {name}": value for name, value in found.pop(kind, {}).items()}
    return found


def _regrouped(old: Json, facts: Facts) -> bool:
    """Whether the same cores were stored as more kinds, as release 0.1.0 did for any difference in speed."""
    was, now = (
        {cpu: kind.partition(" (")[0] for kind, cpus in kinds.items() for cpu in cpus}
        for kinds in (old["kinds_of_core"], facts.kinds_of_core)
    )
    return was == now and len(old["kinds_of_core"]) > len(facts.kinds_of_core)


class CannotJoin(SbcvirtError):
    """The campaign has runs that differ from the requested ones, so the two must not be mixed."""


class History:
    """One experiment's runs on one board."""

    def __init__(self, campaign: Campaign, experiment: Experiment, board: str) -> None:
        self.campaign, self.experiment, self.board = campaign, experiment, board
        if experiment.size and (stored := self._last_protocol()):
            size, piloted = stored["settings"].get(experiment.size), stored.get("pilot") == experiment.size
            if size and (piloted or experiment.in_rounds):
                self.experiment = experiment.sized(size, piloted)

    @property
    def needs_a_pilot(self) -> bool:
        """The size is fixed once the campaign has a successful run."""
        return bool(self.experiment.size and not self.experiment.piloted and not self._last_protocol())

    def __str__(self) -> str:
        return f"{self.experiment.name} on {self.board}"

    def of(self, configuration: Configuration) -> list[RunRecord]:
        experiment = self.experiment
        return self.campaign.index().of(experiment.study, experiment.name, self.board, configuration.key)

    def good(self, configuration: Configuration) -> list[RunRecord]:
        return [run for run in standing(self.of(configuration)) if run.status == "ok"]

    def tried(self, configuration: Configuration) -> set[int]:
        return {run.repetition for run in self.of(configuration) if run.repetition}

    def asked(self, configuration: Configuration) -> int:
        """The number of runs needed for its repetitions. All runs of one round count as one repetition."""
        rounds = [run.round_id for run in self.good(configuration) if run.round_id]
        return self.experiment.repetitions + len(rounds) - len(set(rounds))

    def usual_seconds(self, configuration: Configuration) -> float:
        """The median time of one run, or 0 if there is no run yet."""
        return statistics.median([run.seconds for run in self.good(configuration)] or [0])

    def crashes(self, configuration: Configuration, boot: str) -> int:
        """How often this configuration crashed the board. If the boot is the same, only the link was lost."""
        lost = (run for run in self.of(configuration) if run.status == "board lost")
        stored = self.campaign.facts
        return len({run.boot for run in lost if not edits(stored[run.protocol], self.experiment)} - {boot})

    def check_board(self, facts: Facts, adding: bool) -> None:
        """Refuse other hardware under this board's name, and other settings for this experiment."""
        stored = self.campaign.facts
        good = self.campaign.index().kinds()
        on_board = [run for run in good if run.board == self.board]
        # Under Xen, the board's system sees only its own share of the cores and memory.
        same_boot = [run for run in on_board if stored[run.board_facts]["xen"] == facts.xen]
        hardware = self.campaign.index().hardware(self.board)
        for key in hardware:
            self._refuse_changes("other hardware", stored[key], facts.stored(), ("architecture", "emulated"))
            known = [name for name in WORD_AND_PAGE if stored[key].get(name) and getattr(facts, name)]
            self._refuse_changes("other system software", stored[key], facts.stored(), known)
        for key in {key for key in hardware if stored[key]["xen"] == facts.xen}:
            # The kernel keeps a little more or less memory for itself from one boot to the next.
            same_memory = math.isclose(stored[key]["memory_mib"], facts.memory_mib, rel_tol=0.05)
            names = [*_HARDWARE] if same_memory else ["memory_mib", *_HARDWARE]
            if regrouped := _regrouped(stored[key], facts):
                names.remove("kinds_of_core")
            self._refuse_changes("other hardware", stored[key], facts.stored(), names)
            if regrouped and adding:
                raise CannotJoin(
                    f"Cannot add runs of {self} to {self.campaign.folder}/. Its runs treat "
                    f"{' + '.join(stored[key]['kinds_of_core'])} as separate kinds of core. This version of "
                    "sbcvirt treats cores of nearly the same speed as one kind, so guests would get other "
                    "cores. Use another output folder (--out, or `out` in a notebook), or finish this "
                    "campaign with the version that began it."
                )
        self.check_method(facts)
        for run in [run for run in same_boot if adding and self._is_this_experiment(run)][-1:]:
            self._refuse_changes("other system software", stored[run.board_facts], facts.stored(), _SYSTEM)

    def check_method(self, facts: Facts) -> None:
        stored, good = self.campaign.facts, self.campaign.index().kinds()
        on_board = [run for run in good if run.board == self.board]
        wanted = protocol(self.experiment, facts)
        # An emulated board is never compared with a real one, so it may have other settings.
        alike = [run for run in good if stored[run.board_facts]["emulated"] == facts.emulated]
        for key in {run.protocol for run in alike if self._is_this_experiment(run)}:
            self._refuse_changes("other settings", stored[key], wanted, ("profile", "benchmark"))
        for run in [run for run in on_board if self._is_this_experiment(run)][-1:]:
            old = stored[run.protocol]
            self._refuse_changes("other settings", old["settings"], wanted["settings"])
            self._refuse_changes("other settings", old, wanted, METHOD)
            was, now = ({"benchmarks": sorted(side["metrics"])} for side in (old, wanted))
            self._refuse_changes("other settings", was, now)
            was, now = (side["metrics"][side["benchmark"]] for side in (old, wanted))
            self._refuse_changes("other units", was, now, was.keys() & now.keys())

    def check_entry(self, entry: BoardEntry, chosen: Iterable[Configuration]) -> None:
        """Refuse the changes that can be seen without starting a guest, even if no run is missing."""
        benchmarks = (self.experiment.benchmark, *self.experiment.beside)
        needs = tools.as_tools(need for b in benchmarks for need in (*b.needs, *b.server_needs))
        files = tools.local_checksums(entry, needs)
        for configuration in self.experiment.configurations():
            was = self._last_setup(configuration).get("pushed", {})
            self._refuse_changes("another version of a tool", was, files, files)
        for configuration in chosen:
            now = {"guest_root": users_root(entry)}
            self._refuse_changes("another set-up", self._last_setup(configuration), now, now)

    def check_setup(self, configuration: Configuration, setup: dict[str, Any]) -> None:
        old = self._last_setup(configuration)
        if old.get("meter") != setup.get("meter") and not self._has_power(configuration):
            old.pop("meter", None)  # the user may fix a meter that gave no readings
        was, now = _comparable(old), _comparable(setup)
        # A user's own guest can be resized. Allow 5%, since its kernel reserves a different amount at each
        # boot.
        sizes = [each.get("guests", [{}])[0].get("memory_seen_mib") for each in (old, setup)]
        if all(sizes) and not math.isclose(*sizes, rel_tol=0.05):
            was["the guest's MiB"], now["the guest's MiB"] = sizes
        self._refuse_changes("another set-up", was, now, now)

    def _has_power(self, configuration: Configuration) -> bool:
        power = self.campaign.power()
        return any(power.get(run.power or "", {}).get("values") for run in self.good(configuration))

    def _last_setup(self, configuration: Configuration) -> Json:
        setups = (run.setup for run in reversed(self.of(configuration)) if run.status == "ok")
        return dict(self.campaign.facts.get(next(setups, None), {}))

    def _last_protocol(self) -> Json:
        good = reversed(self.campaign.index().kinds())
        own = (run.protocol for run in good if run.board == self.board and self._is_this_experiment(run))
        return dict(self.campaign.facts.get(next(own, None), {}))

    def _is_this_experiment(self, run: RunRecord) -> bool:
        return (run.study, run.experiment) == (self.experiment.study, self.experiment.name)

    def _refuse_changes(self, what: str, old: Json, new: Json, names: Iterable[str] | None = None) -> None:
        changes = [
            f"{name} was {old.get(name)!r} and is now {new.get(name)!r}"
            if len(str(old.get(name))) < 80
            else f"{name} has changed"
            # A fact that the old runs did not record is not treated as a change.
            for name in (sorted(old.keys() | new.keys()) if names is None else [n for n in names if n in old])
            if old.get(name) != new.get(name)
        ]
        if changes:
            raise CannotJoin(
                f"Cannot add runs of {self} to {self.campaign.folder}/, because it has runs with {what} "
                f"({'; '.join(changes)}). Old and new runs would not be comparable. Undo the change, or use "
                "another output folder (--out, or `out` in a notebook)."
            )
