"""Add a file's runs to a campaign, but for those that an earlier import brought.

Equal numbers alone prove nothing: a tool that prints three digits repeats itself. So runs count as the
same only where their files are plainly one file, be it renamed, saved anew, grown, split or joined.
"""

import hashlib
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

from sbcvirt.campaign import schema
from sbcvirt.campaign.lines import TooLong
from sbcvirt.campaign.records import Record
from sbcvirt.campaign.store import Campaign, Entry, now
from sbcvirt.columns import RESERVED
from sbcvirt.importing.runs import Run, Source
from sbcvirt.support.errors import SbcvirtError

_IN_THE_RECORD = ("study", "experiment", "board", "platform")
_BEYOND_CHANCE = 5  # different values that two files share
_BRIEF = 8  # a log with no more numbers than this may come out the same twice


class Key(NamedTuple):
    series: str  # what was measured
    values: tuple[str, ...]


@dataclass(eq=False)
class Earlier:
    name: str
    digest: str
    text: str | None  # of a log, with its white space evened
    size: int  # its runs, with those that another file had brought
    runs: Counter[Key] = field(default_factory=Counter)
    matched: Counter[Key] = field(default_factory=Counter)  # of a brief log: by files of this import

    def __post_init__(self) -> None:
        self.is_brief = self.text is not None and len(set(re.findall(r"\d[\d.]{2,}", self.text))) <= _BRIEF


class Ledger:
    def __init__(self, campaign: Campaign) -> None:
        self._campaign = campaign
        self._ids = {run["run_id"] for run in campaign.runs}
        self._measured = {run["run_id"] for run in campaign.runs if "source" not in run}
        self._holding: dict[Key, list[Earlier]] = defaultdict(list)
        self._repetitions: dict[str, set[int]] = defaultdict(set)
        self._files: dict[str, Earlier] = {}
        imported = [run for run in campaign.runs if "source" in run]
        sources = {run["run_id"]: run["source"] for run in imported}
        raw = campaign.raw() if imported else ()
        logs = {
            sources[log["run_id"]]: output["stdout"]
            for log in raw
            if log["run_id"] in sources
            for output in log["outputs"]
        }
        for run in imported:
            fact = campaign.facts[run["source"]]
            if run["source"] not in self._files:
                self._files[run["source"]] = Earlier(
                    fact["file"], fact["digest"], _even(logs.get(run["source"])), fact["runs"]
                )
            key = _key(run, campaign.facts[run["protocol"]])
            self._note(self._files[run["source"]], key, run["repetition"])

    def add(self, source: Source) -> tuple[list[Run], str]:
        """The runs that were new, and a warning or nothing."""
        drafts = [
            (run, *_draft(run)) for run in source.runs if run.labels.get("run_id") not in self._measured
        ]
        keys = [_key(record, protocol) for _, record, protocol in drafts]
        text = _even(source.log)
        numbers = sorted(value for key in keys for value in key.values)
        file = Earlier(source.name, _digest(text or numbers), text, len(keys))
        is_new = self._match(source, file, keys)
        new = [(key, *draft) for key, draft, wanted in zip(keys, drafts, is_new, strict=True) if wanted]
        twin = next((old for old in self._files.values() if old.digest == file.digest), None)
        entries: list[Entry] = []
        for (key, run, record, protocol), number in zip(new, self._numbered(new), strict=True):
            ids = (_digest([key, file.digest, record.get("columns"), turn]) for turn in count(number))
            record |= {"run_id": next(one for one in ids if one not in self._ids), "repetition": number}
            self._ids.add(record["run_id"])
            facts = {
                "protocol": protocol,
                "source": {"file": source.name, "digest": file.digest, "runs": file.size},
            }
            # What a reader would refuse must not get in. The ids of the facts are given later.
            if problem := schema.problem("runs", record | dict.fromkeys(facts, "")) or schema.problem(
                "protocol", protocol
            ):
                raise SbcvirtError(f"{source.path}, line {run.line}: this run {problem}. Correct it.")
            entries.append(Entry(record, facts, None if entries else _raw(source)))
        try:
            self._campaign.add_all(entries)
        except TooLong as error:
            raise SbcvirtError(f"{source.path}: {error}") from None
        for (key, *_), entry in zip(new, entries, strict=True):
            self._note(file, key, entry.record["repetition"])
        file.matched = file.runs.copy()
        if entries:
            self._files[f"{len(self._files)}"] = file
        warning = ""
        if twin and all(is_new) and entries and (text or len(set(numbers)) >= _BEYOND_CHANCE):
            warning = (
                f"{source.path} has the same results as {twin.name}. Both count: check that it is no copy."
            )
        return [run for _, run, *_ in new], warning

    def _note(self, file: Earlier, key: Key, repetition: int) -> None:
        if key not in file.runs:
            self._holding[key].append(file)
        file.runs[key] += 1
        self._repetitions[key.series].add(repetition)

    def _match(self, source: Source, file: Earlier, keys: list[Key]) -> list[bool]:
        """For each run, whether it is new."""
        ours = Counter(keys)
        sharing = dict.fromkeys(old for key in ours for old in self._holding.get(key, ()))
        known = (sum((old.runs & ours for old in sharing), Counter[Key]()) & ours).total()
        same = [old for old in sharing if _is_same_file(old, file, ours, known)]
        left = ours.copy()
        for old in sorted(same, key=lambda old: old.name != file.name):
            found = left & (old.runs - old.matched if old.is_brief else old.runs)
            old.matched += found
            left -= found
        grown = {key.series for key in left}
        for old in same:
            if changed := {key.series for key in old.runs - ours} & grown:
                line = next(
                    r.line for r, k in zip(source.runs, keys, strict=False) if left[k] and k.series in changed
                )
                raise SbcvirtError(
                    f"{source.path}, line {line}: this differs from {old.name}, which was imported "
                    "before and is otherwise much the same. A campaign takes nothing back, so import a "
                    "corrected file into a new --out. If these are other runs, add --set campaign=NAME."
                )
        # Of equal runs, the last are the new ones.
        is_new = []
        for key in reversed(keys):
            is_new.append(left[key] > 0)
            left[key] -= 1
        return is_new[::-1]

    def _numbered(self, new: list[tuple[Key, Run, Record, Record]]) -> Iterator[int]:
        """A table's own numbers where they are free, or else the next ones, in the same order."""
        places: dict[str, list[int]] = defaultdict(list)
        for place, (key, *_) in enumerate(new):
            places[key.series].append(place)
        numbers: dict[int, int] = {}
        for series, own in places.items():
            used, given = self._repetitions[series], [new[place][1].repetition or 0 for place in own]
            if len({n for n in given if n >= 1 and n % 1 == 0} - used) == len(given):
                numbers |= zip(own, map(int, given), strict=True)
            else:
                ordered = [place for _, place in sorted(zip(given, own, strict=True))]
                numbers |= zip(ordered, count(max(used, default=0) + 1))
        return iter([numbers[place] for place in range(len(new))])


def _is_same_file(old: Earlier, new: Earlier, runs: Counter[Key], known: int) -> bool:
    """`known` counts the `runs` of the new file that any earlier one has."""
    shared = old.runs & runs
    smaller = min(old.runs.total(), runs.total())
    if old.text is not None and new.text is not None:
        within = old.text in new.text or new.text in old.text
    else:
        within = shared.total() == smaller and known >= min(old.size, new.size)
    # Two tables may also share just their baseline.
    partly = {key.series for key in (old.runs - runs) + (runs - old.runs)}
    most = 2 * shared.total() >= smaller
    values = {value for key in shared if most or key.series not in partly for value in key.values}
    return within or len(values) >= _BEYOND_CHANCE or (most and old.name == new.name)


def _draft(run: Run) -> tuple[Record, Record]:
    """Its record and its protocol."""
    labels = dict(run.labels)
    record: Record = {name: labels.pop(name, None) for name in _IN_THE_RECORD}
    protocol: Record = {
        "benchmark": labels.pop("benchmark"),
        "settings": {},
        "combine": None,
        "profile": None,
    }
    protocol["metrics"] = {protocol["benchmark"]: run.metrics}
    record |= {
        "factors": {name: level for name, level in labels.items() if name not in RESERVED},
        "status": "ok" if run.values else "failed",
        "reason": labels.pop("gap", ""),
        "imported": now(),
        "origin": labels.pop("origin", "imported"),
        "values": run.values,
    }
    record["columns"] = {"sizes": None} | {name: cell for name, cell in labels.items() if name in RESERVED}
    return record, protocol


def _key(record: Record, protocol: Record) -> Key:
    what = [record[name] for name in (*_IN_THE_RECORD, "factors")]
    # A run of sysbench gives a time or none, so a log's series is not told by its metrics.
    spans = sorted({variant for _, _, variant, *_ in record["values"]})
    metrics = protocol["metrics"] if "run_id" in record["columns"] else protocol["benchmark"]
    series = json.dumps([*what, record["columns"].get("campaign"), metrics, spans], sort_keys=True)
    # A spreadsheet keeps 15 digits.
    return Key(series, tuple(sorted(f"{value[-1]:.12g}" for value in record["values"])))


def _raw(source: Source) -> Record | None:
    return None if source.log is None else {"outputs": [{"role": "log", "stdout": source.log, "stderr": ""}]}


def _even(text: str | None) -> str | None:
    return None if text is None else " ".join(text.split())


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:12]
