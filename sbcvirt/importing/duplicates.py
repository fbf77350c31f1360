"""Add a file's runs to a campaign, except those that were imported before.

Equal numbers alone prove nothing, because a tool that prints three digits often prints the same ones twice.
So two runs are the same only if they clearly come from the same file. That file may have been renamed, saved
in another format, extended, split, or joined with others. Two brief logs with the same text in one import
are both added, because a tool such as `time` can print the same result twice.
"""

import hashlib
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import compress, count
from typing import Any, NamedTuple

from sbcvirt.campaign.lines import Json, TooLong
from sbcvirt.campaign.records import Kind, RunRecord
from sbcvirt.campaign.store import Campaign, Entry, Refused, now
from sbcvirt.columns import RESERVED
from sbcvirt.importing.labels import meaningful_words
from sbcvirt.importing.runs import Run, Source
from sbcvirt.importing.together import UNLIKE
from sbcvirt.support.errors import SbcvirtError

_BEYOND_CHANCE = 5  # two files do not share this many different values by chance
_BRIEF = 8  # a log with no more numbers than this can have the same text twice by chance


class Key(NamedTuple):
    series: str  # what was measured
    place: str  # like `series`, but without the factors
    values: tuple[str, ...]


@dataclass(eq=False)
class Earlier:
    name: str
    digest: str
    text: str | None  # a log's text, with each stretch of white space as one space
    size: int  # the number of its runs, including those that were imported from another file
    runs: Counter[Key] = field(default_factory=Counter)
    matched: Counter[Key] = field(default_factory=Counter)  # a brief log's runs that this import matched

    def __post_init__(self) -> None:
        self.is_brief = self.text is not None and len(set(re.findall(r"\d[\d.]{2,}", self.text))) <= _BRIEF


class Duplicates:
    def __init__(self, campaign: Campaign) -> None:
        self._campaign = campaign
        self._ids = {run.run_id for run in campaign.runs}
        self._measured = {run.run_id for run in campaign.runs if run.kind is not Kind.IMPORTED}
        self._holding: dict[Key, list[Earlier]] = defaultdict(list)
        self._loose: dict[tuple[str, tuple[str, ...]], list[Earlier]] = defaultdict(list)
        self._repetitions: dict[str, set[int]] = defaultdict(set)
        self._files: dict[str | None, Earlier] = {}
        imported = [run for run in campaign.runs if run.kind is Kind.IMPORTED]
        sources = {run.run_id: run.source for run in imported}
        raw = campaign.raw() if imported else ()
        logs = {
            sources[log["run_id"]]: output["stdout"]
            for log in raw
            if log["run_id"] in sources
            for output in log["outputs"]
        }
        for run in imported:
            fact = campaign.facts[run.source]
            if run.source not in self._files:
                self._files[run.source] = Earlier(
                    fact["file"], fact["digest"], _single_spaced(logs.get(run.source)), fact["runs"]
                )
            key = _key(run, campaign.facts[run.protocol])
            self._note(self._files[run.source], key, run)
        self._named: dict[str, list[Earlier]] = defaultdict(list)
        self._first: dict[str, tuple[str, str]] = {}  # by series: an earlier file's name and one value
        for old in self._files.values():
            self._named[old.name].append(old)
            self._first |= {key.series: (old.name, key.values[0]) for key in old.runs if key.values}

    def add(self, source: Source) -> tuple[list[Run], str]:
        """Store the new runs. Returns them, and a warning that may be empty."""
        drafts = [
            (run, *_draft(run)) for run in source.runs if run.labels.get("run_id") not in self._measured
        ]
        keys = [_key(record, protocol) for _, record, protocol in drafts]
        text = _single_spaced(source.log)
        numbers = sorted(value for key in keys for value in key.values)
        file = Earlier(source.name, _digest(text or numbers), text, len(keys))
        is_new = self._match(source, file, keys)
        is_new, relabelled = self._match_without_factors(file, keys, is_new)
        new = [(key, *draft) for key, draft, wanted in zip(keys, drafts, is_new, strict=True) if wanted]
        twin = next((old for old in self._files.values() if old.digest == file.digest), None)
        entries: list[Entry] = []
        for (key, _, record, protocol), number in zip(new, self._numbered(new), strict=True):
            ids = (_digest([key, file.digest, record.columns, turn]) for turn in count(number))
            record.run_id, record.repetition = next(one for one in ids if one not in self._ids), number
            self._ids.add(record.run_id)
            facts = {
                "protocol": protocol,
                "source": {"file": source.name, "digest": file.digest, "runs": file.size},
            }
            entries.append(Entry(record, facts, None if entries else _raw(source)))
        try:
            self._campaign.add_all(entries)
        except Refused as error:
            line = next(run.line for _, run, record, _ in new if record is error.run)
            raise SbcvirtError(f"{source.path}, line {line}: this run {error.problem}. Correct it.") from None
        except TooLong as error:
            raise SbcvirtError(f"{source.path}: {error}") from None
        for (key, *_), entry in zip(new, entries, strict=True):
            self._note(file, key, entry.record)
        file.matched = file.runs.copy()
        if entries:
            self._files[f"{len(self._files)}"] = file
        warning = ""
        if twin and all(is_new) and entries and (text or len(set(numbers)) >= _BEYOND_CHANCE):
            warning = (
                f"{source.path} has the same results as {twin.name}. Both were imported, so check that "
                "one is not a copy of the other."
            )
        elif relabelled:
            warning = (
                f"{source.path} has runs that were imported before with other factors. They keep those "
                "factors. To change them, import the file into a new --out folder."
            )
        elif other := self._joins_unlike(file, [key for key, *_ in new]):
            warning = (
                f"{source.path} is treated as more runs of {other}, although their results differ. If they "
                "measure different things, import both files with one command into a new --out folder."
            )
        return [run for _, run, *_ in new], warning

    def _match_without_factors(
        self, file: Earlier, keys: list[Key], is_new: list[bool]
    ) -> tuple[list[bool], bool]:
        """The same runs can get other factors when they are imported with other files or other flags."""
        named = self._named.get(file.name, [])
        sharing = (
            old for key in compress(keys, is_new) for old in self._loose.get((key.place, key.values), ())
        )
        left, ours = list(is_new), Counter(keys)
        for old in dict.fromkeys([*named, *sharing]) if any(is_new) else ():
            loose = Counter((key.place, key.values) for key in (old.runs - ours).elements())
            if old.text and file.text:
                is_same = (old in named or not old.is_brief) and (
                    old.text in file.text or file.text in old.text
                )
            else:
                is_within = loose <= Counter((key.place, key.values) for key in keys)
                is_same = is_within and (old in named or len(loose) >= _BEYOND_CHANCE)
            # A newer parser may give more values for a run.
            places = {place for place, _ in loose} if old.digest == file.digest else ()
            for at, key in enumerate(keys) if is_same else ():
                if left[at] and (loose[key.place, key.values] > 0 or key.place in places):
                    loose[key.place, key.values] -= 1
                    left[at] = False
        return left, left != is_new

    def _joins_unlike(self, file: Earlier, keys: list[Key]) -> str:
        """The name of an earlier file with very different results that this file is pooled with, if any.

        The words in paths keep files apart only within one import, so a later file can be pooled by mistake.
        """
        for key in keys:
            name, value = self._first.get(key.series, (file.name, ""))
            if value and key.values and meaningful_words(name) != meaningful_words(file.name):
                low, high = sorted([float(value), float(key.values[0])])
                if high > UNLIKE * low:
                    return name
        return ""

    def _note(self, file: Earlier, key: Key, run: RunRecord) -> None:
        if key not in file.runs:
            self._holding[key].append(file)
            self._loose[key.place, key.values].append(file)
        file.runs[key] += 1
        self._repetitions[key.series].add(run.repetition or 0)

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
                    "before and is otherwise very similar. Imported results cannot be changed later, "
                    "so import a corrected file into a new --out folder. If these are other runs, add "
                    "--set campaign=NAME."
                )
        # Of equal runs, the last are the new ones.
        is_new = []
        for key in reversed(keys):
            is_new.append(left[key] > 0)
            left[key] -= 1
        return is_new[::-1]

    def _numbered(self, new: list[tuple[Key, Run, RunRecord, Json]]) -> Iterator[int]:
        """Each new run's `repetition`: the table's own numbers if they are unused, or else the next ones."""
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
    """`known` is how many of the new file's `runs` are in any earlier file."""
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


def _draft(run: Run) -> tuple[RunRecord, Json]:
    """The run's record and its protocol, as a campaign stores them."""
    labels = dict(run.labels)
    benchmark, gap_code = labels.pop("benchmark"), labels.pop("gap_code", None)
    record = RunRecord(
        kind=Kind.IMPORTED,
        study=labels.pop("study", None),
        experiment=labels.pop("experiment", None),
        board=labels.pop("board", None),
        platform=labels.pop("platform", None),
        factors={name: level for name, level in labels.items() if name not in RESERVED},
        repetition=None,
        status="ok" if run.values else "failed",
        reason=labels.pop("gap", ""),
        gap_code=None if run.values else gap_code,
        imported=now(),
        origin=labels.pop("origin", "imported"),
        values=run.values,
        columns={"sizes": None} | {name: cell for name, cell in labels.items() if name in RESERVED},
    )
    protocol: Json = {"benchmark": benchmark, "settings": {}, "combine": None, "profile": None}
    return record, protocol | {"metrics": {benchmark: run.metrics}}


def _key(run: RunRecord, protocol: Json) -> Key:
    what, columns = [run.study, run.experiment, run.board, run.platform, run.factors], run.columns or {}
    # Only some runs of sysbench print a time, so the metrics are not part of a log's series.
    spans = sorted({value.variant for value in run.values})
    metrics = protocol["metrics"] if "run_id" in columns else protocol["benchmark"]
    series = json.dumps([*what, columns.get("campaign"), metrics, spans], sort_keys=True)
    place = json.dumps([*what[:-1], columns.get("campaign"), protocol["benchmark"]])
    # A spreadsheet keeps 15 digits.
    return Key(series, place, tuple(sorted(f"{each.value:.12g}" for each in run.values)))


def _raw(source: Source) -> Json | None:
    return None if source.log is None else {"outputs": [{"role": "log", "stdout": source.log, "stderr": ""}]}


def _single_spaced(text: str | None) -> str | None:
    return None if text is None else " ".join(text.split())


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:12]
