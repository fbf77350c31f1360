"""Add another campaign's runs, with their facts, raw output, power readings and notes."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count, groupby
from pathlib import Path

from sbcvirt.benchmarks import BENCHMARKS
from sbcvirt.campaign import lines
from sbcvirt.campaign.index import configuration_key, revised
from sbcvirt.campaign.lines import Damage, Json
from sbcvirt.campaign.records import Kind, RunRecord
from sbcvirt.campaign.store import Campaign, Entry
from sbcvirt.columns import WORD_AND_PAGE, factors
from sbcvirt.experiment.protocol import commands_digest
from sbcvirt.importing.runs import Labels
from sbcvirt.support.codes import Gap
from sbcvirt.support.errors import SbcvirtError

_HARDWARE = ("model", "architecture", "identity", "emulated", "cpu_quota", "kinds_of_core")
_LOST = "A correction of this run was damaged. Run its notebook on this campaign to read its output again."


class Incoming:
    """The undamaged records of a campaign. All are read and checked before any is written."""

    def __init__(self, folder: Path) -> None:
        self._damage: list[Damage] = []
        self.campaign = Campaign(folder, self._damage.append)
        self.readings = self.campaign.power()
        self.entries = list(self.campaign.entries())
        self.entries += list(self._lost_revisions())

    def _lost_revisions(self) -> Iterator[Entry]:
        """A gap for each damaged correction. Without it, the old and wrong values would be used again."""
        paths = lines.files(self.campaign.folder, "runs")
        damaged = {(paths.index(d.path), d.line or math.inf) for d in self._damage if d.path in paths}
        if not damaged:
            return
        readable = {
            (place, number): keys
            for place, path in enumerate(paths)
            for number, keys in lines.read(path, lambda _: None)
        }
        sound = {entry.record.run_id: entry for entry in self.entries if entry.record.sets_aside is None}
        last = {  # the line of each run's last undamaged record
            keys.get("revises") or keys["run_id"]: line
            for line, keys in readable.items()
            if line not in damaged and str(keys.get("run_id")) in sound
        }
        changed = {entry.record.revises for entry in sound.values() if entry.record.revises}
        corrected = {sound[key].record.protocol for key in changed & sound.keys()}
        lost = set()
        for line in damaged:
            if line in readable:
                suspects = [str(readable[line].get("revises"))]
            else:  # runs with one protocol are corrected together
                suspects = [key for key, entry in sound.items() if entry.record.protocol in corrected]
                suspects = [key for key in suspects if key not in changed]
            lost |= {key for key in suspects if key in sound and last.get(key, line) < line}
        for key in sorted(lost):
            record, facts, _ = sound[key]
            gap = replace(record.withdrawn(_LOST, Gap.OUTDATED), run_id=f"{key}-gap", revises=key)
            yield Entry(gap, facts, None)

    def damage(self) -> Iterator[str]:
        """A sentence for each cause, with all the lines that have it."""
        found: dict[tuple[Path, str], list[int]] = defaultdict(list)
        for path, line, problem in self._damage:
            found[path, problem] += [line] if line else []
        for (path, problem), numbers in found.items():
            if len(numbers) > 1:
                yield f"{path}, lines {_ranges(numbers)}, are damaged: each {problem}."
            else:
                yield str(Damage(path, min(numbers, default=None), problem))


def _ranges(numbers: list[int]) -> str:
    spans = ([n for _, n in span] for _, span in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
    return ", ".join(f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans)


def merge(incoming: Incoming, target: Campaign, flags: Labels, say: Callable[[str], None]) -> list[RunRecord]:
    """Returns the runs that were new. `flags` may rename its one board, and add factors."""
    source = incoming.campaign
    added = {name: flags[name] for name in factors(flags)}
    if others := sorted(flags.keys() - {"board", *added}):
        raise SbcvirtError(
            f"{source.folder} is a campaign, so its {others[0]} cannot be changed. "
            f"Remove the option that sets the {others[0]}."
        )
    boards = list(dict.fromkeys(run.board for run in source.runs))
    if "board" in flags and len(boards) > 1:
        raise SbcvirtError(
            f"{source.folder} has several boards, and --board would mix their results. Remove --board."
        )
    known = {run.run_id: run for run in (*target.runs, *target.notes)}
    needless = {f"{run.revises}-gap" for run in target.runs if run.revises}.union(known)
    entries = [entry for entry in incoming.entries if entry.record.run_id not in needless]
    names = {}
    for board in dict.fromkeys(entry.record.board for entry in entries):
        # If the user adds a factor, that factor may be meant to distinguish the two kernels.
        names[board] = flags.get("board") or _free_name(board, source, target, by_kernel=not added)
        if names[board] != board and "board" not in flags:
            say(
                f"{source.folder}: its {board} is now {names[board]}, because the {board} in {target.folder} "
                "has other hardware, or another kernel, word size or page size."
            )
    readings, label = incoming.readings, source.manifest["id"]
    # Two people may each have resumed a copy of one campaign. Their new runs then have the same numbers.
    firsts = (run for run in target.runs if not run.revises)
    theirs = {run.run_id for run in firsts if (run.columns or {}).get("campaign") == label}
    if entries and theirs - {run.run_id for run in source.runs}:
        label += "-" + entries[0].record.run_id[:4]
    for record, *_ in entries:
        if any(record.factors.get(name, level) != level for name, level in added.items()):
            raise SbcvirtError(
                f"{source.folder} already has a factor that --set names, with other values. "
                "Use another name in --set."
            )
        if record.kind is not Kind.IMPORTED:
            record.columns = {"campaign": label, **(record.columns or {})}
        record.board, record.factors = names[record.board], record.factors | added
        if record.revises in known:  # a correction gets the labels of the run that it corrects
            first = known[record.revises]
            record.board, record.factors, record.columns = first.board, first.factors, first.columns
    _refuse_other_commands(entries, target, source.folder)
    for record, *_ in entries:
        if record.power in readings:
            target.add_power(readings[record.power])
    target.add_all(entries)
    if bare := sum(run.kind is Kind.RUN and not run.revises and not raw for run, _, raw in entries):
        say(
            f"{source.folder} has no raw output for {bare} of its runs. Their values are imported without it."
        )
    return [entry.record for entry in entries]


def _refuse_other_commands(entries: list[Entry], target: Campaign, folder: Path) -> None:
    """Refuse two versions of a user's own benchmark, because no column would distinguish their rows."""
    protocols = {run.run_id: target.facts[run.protocol] for run in target.runs}
    protocols |= {record.run_id: facts["protocol"] for record, facts, _ in entries if "protocol" in facts}
    new, seen = {entry.record.run_id for entry in entries}, dict[object, str]()
    for run in revised([*target.runs, *(e.record for e in entries if e.record.sets_aside is None)]):
        protocol = protocols[run.run_id]
        if run.status == "ok" and protocol.get("command") and protocol["benchmark"] not in BENCHMARKS:
            key = (run.study, run.experiment, run.board, configuration_key(run.platform, run.factors))
            if seen.setdefault(key, own := commands_digest(protocol)) != own and run.run_id in new:
                raise SbcvirtError(
                    f"{folder} ran {run.experiment} with other commands than {target.folder} has for "
                    f"{run.board}. Keep the two apart with a factor: import each with --set version=NAME."
                )


def _free_name(board: str, source: Campaign, target: Campaign, by_kernel: bool) -> str:
    """The board's name in the target. Two different boards may both be called `pi`, so one is renamed."""
    ids = {run.run_id for run in source.runs if run.board == board}
    for run in target.runs:
        if run.run_id in ids:
            return run.board
    ours = _facts(source, board)
    taken = {run.board for run in source.runs} - {board}
    for name in (f"{board}-{number}" if number > 1 else board for number in count(1)):
        theirs = _facts(target, name)
        if name not in taken and (not ours or not theirs or _alike(ours, theirs, by_kernel)):
            break
    return name


def _facts(campaign: Campaign, board: str) -> list[Json]:
    keys = {run.board_facts for run in campaign.runs if run.board == board and run.board_facts}
    return [campaign.facts[key] for key in keys]


def _alike(ours: list[Json], theirs: list[Json], by_kernel: bool) -> bool:
    for name in WORD_AND_PAGE if by_kernel else ():
        one, other = ({facts.get(name) for facts in side} - {None} for side in (ours, theirs))
        if one and other and one.isdisjoint(other):
            return False
    names = (*_HARDWARE, "kernel") if by_kernel else _HARDWARE
    return any(all(one.get(name) == other.get(name) for name in names) for one in ours for other in theirs)
