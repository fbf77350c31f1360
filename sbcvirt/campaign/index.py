"""Which of a log's records belong to one configuration, and which of those count."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from sbcvirt.campaign.records import RunRecord
from sbcvirt.support.codes import Gap

# A log repeats a few configurations many times, and repr is several times faster than JSON.
_keys: dict[tuple[str, str], str] = {}


def configuration_key(platform: str, factors: Mapping[str, Any]) -> str:
    if (spelling := (platform, repr(factors))) not in _keys:
        _keys[spelling] = json.dumps([platform, factors], sort_keys=True)
    return _keys[spelling]


def revised(runs: Iterable[RunRecord]) -> list[RunRecord]:
    """One record for each run: its last revision, in the place of its first record."""
    runs = list(runs)
    if not any(run.revises for run in runs):
        return runs
    return list({run.first_id: run for run in runs}.values())


def standing(runs: Iterable[RunRecord]) -> list[RunRecord]:
    """The records of one configuration that count.

    For each repetition, that is its last good run, or else its last failure. A run that is set aside becomes
    a gap. A skip counts if no record came after it.
    """
    by_repetition: dict[int, RunRecord] = {}
    runs, aside, run = revised(runs), [], None
    # Runs from before an edit are not gaps. Only while there is no new run, one of them is shown as a gap.
    for run in [run for run in runs if run.gap_code != Gap.EDITED] or runs[:1]:
        if run.aside and run.status == "ok":
            by_repetition.pop(run.repetition or 0, None)
            aside.append(run.withdrawn(f"Run {run.shown_id} was set aside: {run.aside}", Gap.SET_ASIDE))
        elif run.repetition and (run.status == "ok" or by_repetition.get(run.repetition, run).status != "ok"):
            by_repetition[run.repetition] = run
    skip = [run] if run and run.status == "skipped" else []
    return [by_repetition[number] for number in sorted(by_repetition)] + aside + skip


class Index:
    """An index of the measured runs, so that a lookup need not go through all of them."""

    def __init__(self) -> None:
        self._log: list[RunRecord] = []
        self._runs: dict[tuple[str | None, ...], list[RunRecord]] = {}
        self._kinds: dict[tuple[str | None, ...], RunRecord] = {}
        self._hardware: dict[str, set[str]] = {}

    @property
    def length(self) -> int:
        return len(self._log)

    def extend(self, runs: list[RunRecord]) -> None:
        self._log += runs
        for run in runs:
            if run.status == "ok" and run.board_facts:
                self._hardware.setdefault(run.board, set()).add(run.board_facts)
        if any(run.revises for run in runs):
            self._runs, self._kinds, runs = {}, {}, revised(self._log)
        for run in runs:
            where = (run.study, run.experiment, run.board)
            if run.columns is None and run.gap_code != Gap.EDITED:
                self._runs.setdefault((*where, configuration_key(run.platform, run.factors)), []).append(run)
            if run.status == "ok" and run.board_facts:
                kind = (*where, run.board_facts, run.protocol)
                self._kinds.pop(kind, None)
                self._kinds[kind] = run

    def of(self, study: str, experiment: str, board: str, key: str) -> list[RunRecord]:
        return self._runs.get((study, experiment, board, key), [])

    def hardware(self, board: str) -> set[str]:
        """The ids of the board's facts in all successful runs, even those left out, which may count again."""
        return set(self._hardware.get(board, ()))

    def kinds(self) -> list[RunRecord]:
        """The last good run with each board's facts and each protocol, oldest first."""
        return list(self._kinds.values())
