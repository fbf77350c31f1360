"""Evaluate an experiment's stored runs again, with the benchmark as it is currently declared.

If the outcome differs, a revision is appended. It is a whole record that `revises` the run's first record.
"""

import secrets
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from operator import attrgetter
from pathlib import Path

import pandas as pd

from sbcvirt.benchmarks import BENCHMARKS
from sbcvirt.benchmarks.startup import costs_read_by
from sbcvirt.campaign.flatten import from_campaign
from sbcvirt.campaign.index import configuration_key
from sbcvirt.campaign.lines import Json
from sbcvirt.campaign.records import RunRecord
from sbcvirt.campaign.store import Campaign, Entry, is_campaign
from sbcvirt.experiment.experiment import Experiment
from sbcvirt.experiment.parsing import values_of
from sbcvirt.experiment.protocol import METHOD, protocol
from sbcvirt.measure.history import edits
from sbcvirt.support.codes import Gap
from sbcvirt.support.errors import ParseError
from sbcvirt.support.text import tell

_outcome = attrgetter("status", "reason", "values", "left_out")
_NO_OUTPUT = (
    "The benchmark's patterns or parser have changed. This run cannot be read again, because its output is "
    "gone."
)
_EDITED = "Measured before an edit to {}. Nothing is deleted: if you undo the edit, such runs count again."
_READING = ("metrics", "reading", "reader")


def revise(campaign: Campaign, experiment: Experiment, boards: Collection[str] = ()) -> None:
    """Store the revisions, and say so. `boards` are about to be measured."""
    review = _Review(campaign, experiment, boards)
    if not (entries := review.revisions()):
        return
    campaign.add_all(entries)
    records = [entry.record for entry in entries]
    good = [run for run in records if run.status == "ok"]
    words = [f"{experiment.name}:"]
    if back := sum(map(review.was_edited_out, good)):
        words.append(
            f"Bringing back {_runs(back)} from earlier, when the benchmark was the same as it is now."
        )
    if read := len(good) - back:
        words.append(f"Stored output was read again, which changed the values of {_runs(read)}.")
    if reasons := [run.reason for run in records if run.status != "ok"]:
        words.append(f"Leaving out {_runs(len(reasons))} from earlier. {reasons[0]}")
    if any(run.gap_code == Gap.EDITED for run in records) and (others := review.boards_left_behind()):
        words.append(f"The results of {', '.join(others)} are still those from before the edit.")
    tell(" ".join(words))


def preview(campaign: Campaign, experiments: Sequence[Experiment], boards: Collection[str] = ()) -> Campaign:
    """The campaign as `revise` would leave it. Nothing is written."""
    entries = [entry for each in experiments for entry in _Review(campaign, each, boards).revisions()]
    if not entries:
        return campaign
    copy = Campaign(campaign.folder)
    for record, facts, _ in entries:
        copy.facts[key := f"revised {record.revises}"] = facts["protocol"]
        copy.runs.append(replace(record, run_id=str(record.revises), protocol=key))
    return copy


def revised_rows(rows: pd.DataFrame, source: Path, experiment: Experiment, store: bool) -> pd.DataFrame:
    """Revise the `rows` that a study without boards has read from `source`.

    `store` is true if `source` is the study's own output folder.
    """
    if not is_campaign(source):
        return rows
    campaign = Campaign(source)
    seen = preview(campaign, [experiment])
    if store and seen is not campaign:
        with Campaign.writing(source, campaign) as seen:
            revise(seen, experiment)
    runs = [run for run in seen.runs if (run.study, run.experiment) == (experiment.study, experiment.name)]
    if not any(run.revises for run in runs) and not seen.notes:
        return rows
    return from_campaign(seen, [*runs, *(run for run in seen.runs if not run.experiment)])


class _Review:
    def __init__(self, campaign: Campaign, experiment: Experiment, boards: Collection[str]) -> None:
        self._campaign, self._experiment, self._boards = campaign, experiment, boards
        self._declared = protocol(experiment, None)
        where = (experiment.study, experiment.name)
        self._log: list[RunRecord] = []
        self._records: dict[str, list[RunRecord]] = defaultdict(list)  # each run's first, and its revisions
        for run in (run for run in campaign.runs if (run.study, run.experiment) == where):
            key = run.first_id
            if run.revises and key not in self._records:  # the first record was lost, so this one replaces it
                run = replace(run, run_id=key, revises=None)
            self._log.append(run)
            self._records[key].append(run)
        # A run that failed at the time was never fully checked, so it is measured again instead.
        self._good = [run for run in self._log if run.status == "ok" and not run.revises]
        self._by_configuration: dict[tuple[str, str], list[RunRecord]] = defaultdict(list)
        self._needs: dict[str, list[str]] = {}
        self._latest = {key: records[-1] for key, records in self._records.items()}
        protocols = {run.protocol for run in self._good}
        self._edits = {key: edits(campaign.facts[key], experiment) for key in protocols}
        self._following = self._boards_that_follow_edits()

    def revisions(self) -> list[Entry]:
        used = {run.protocol for run in self._log if run.status == "ok" or run.revises}
        edited = [run for run in self._good if run.board in self._following and self._edits[run.protocol]]
        if all(map(self._is_current, used)) and not edited and not any(run.revises for run in self._log):
            return []
        for run in self._good:
            self._by_configuration[_configuration(run)].append(run)
            if "needs" in (stored := self._protocol(run)):
                self._needs.setdefault(run.board, stored["needs"])
        latest, judged = self._latest, dict(self._judge_all())
        for run in edited:
            reason = _EDITED.format(", ".join(f"`{name}`" for name in self._edits[run.protocol]))
            judged[run.run_id] = run.withdrawn(reason, Gap.EDITED)
        self._keep_out_overtaken(judged, latest)
        entries = []
        for run in self._good:
            if (new := judged.get(run.run_id)) is None:
                continue
            old = latest[run.run_id]
            now = self._protocol(run) | {key: self._declared[key] for key in _READING}
            same_units = self._protocol(old)["metrics"] == now["metrics"]
            if new.gap_code == Gap.EDITED:  # its output is not for the new patterns
                now = self._protocol(old)
            if old.gap_code == new.gap_code == Gap.EDITED or (same_units and _outcome(old) == _outcome(new)):
                continue
            revision = replace(new, run_id=secrets.token_hex(6), revises=run.run_id)
            entries.append(Entry(revision, {"protocol": now}, None))
        return entries

    def was_edited_out(self, run: RunRecord) -> bool:
        return self._latest[run.first_id].gap_code == Gap.EDITED

    def boards_left_behind(self) -> list[str]:
        behind = (run for run in self._counting() if self._edits[run.protocol])
        return sorted({run.board for run in behind} - self._following)

    def _counting(self) -> Iterator[RunRecord]:
        return (run for run in self._good if self._latest[run.run_id].status == "ok")

    def _boards_that_follow_edits(self) -> set[str]:
        """The boards to which an edit applies.

        These are the boards that are about to be measured, since each board may have its own command on
        purpose. If no board is measured, they are the boards that have runs of the benchmark as it is
        declared. Boards with another profile or benchmark are left for `History` to refuse.
        """
        boards = set(self._boards) or {run.board for run in self._good if not self._edits[run.protocol]}
        return boards - {run.board for run in self._counting() if not self._is_same_kind(run)}

    def _is_same_kind(self, run: RunRecord) -> bool:
        return all(self._protocol(run)[key] == self._declared[key] for key in ("profile", "benchmark"))

    def _may_count(self, run: RunRecord) -> bool:
        """After an edit, an old run counts again only if the runs that replaced it are left out."""
        if run.board not in self._following:
            return not self.was_edited_out(run)
        return not self._edits[run.protocol] and (self._is_same_kind(run) or not self.was_edited_out(run))

    def _judge_all(self) -> Iterator[tuple[str, RunRecord]]:
        """Each run that can be judged, as it would be now."""
        alike = (run for run in self._good if self._ran_the_same(self._protocol(run)))
        waiting = {run.run_id: run for run in alike if self._may_count(run)}
        unsure = {key for key, run in waiting.items() if not self._is_current(run.protocol)}
        for raw in self._campaign.raw() if unsure else ():
            if raw["run_id"] in unsure and raw.get("outputs") and (run := waiting.pop(raw["run_id"], None)):
                yield run.run_id, self._outdated(run) or self._read_again(run, raw["outputs"])
        for run in waiting.values():
            good = (record for record in self._records[run.run_id] if record.status == "ok")
            by_reading = {self._protocol(record).get("reading"): record for record in good}
            if outcome := self._outdated(run):
                yield run.run_id, outcome
            elif same := by_reading.get(self._declared["reading"]):
                yield run.run_id, replace(run, values=same.values, left_out=same.left_out)
            elif any(by_reading):
                yield run.run_id, run.withdrawn(_NO_OUTPUT, Gap.OUTDATED)

    def _is_current(self, key: str) -> bool:
        """Whether runs with this protocol surely have the values that they would get now."""
        stored, now = self._campaign.facts[key], self._declared
        return bool(now["reader"]) and all(stored.get(name) == now[name] for name in (*_READING, "needs"))

    def _ran_the_same(self, stored: Json) -> bool:
        """Whether the same commands ran. The parsers must not read the output of other commands."""
        now = self._declared
        return (
            (stored["benchmark"], stored.get("command")) == (now["benchmark"], now["command"])
            and stored["metrics"].keys() == now["metrics"].keys()
            and stored.get("beside", now["beside"]) == now["beside"]
        )

    def _outdated(self, run: RunRecord) -> RunRecord | None:
        stored, now = self._protocol(run), self._declared["needs"]
        # Release 0.1.0 did not record them. Its runs count as having those that they were resumed with.
        if (was := stored.get("needs", self._needs.get(run.board, now))) != now:
            return run.withdrawn(
                f"Measured when `needs` was {was}, and it is now {now}. Measure it again.", Gap.OUTDATED
            )
        if "needs" not in stored and (change := self._change_since_first_release(run)):
            alike = self._by_configuration[_configuration(run)]
            resumed = any("needs" in self._protocol(other) for other in alike)
            lacking = self._experiment.in_rounds or len(alike) < self._experiment.repetitions
            wanted = run.board in self._boards and lacking
            if resumed or wanted:
                return run.withdrawn(f"Release 0.1.0 {change}. Measure it again.", Gap.OUTDATED)
        return None

    def _change_since_first_release(self, run: RunRecord) -> str | None:
        values, benchmark = self._protocol(run)["settings"] | run.factors, self._experiment.benchmark
        host = values.get("inside") or run.platform
        if host in ("docker", "podman") and "guest_image" in costs_read_by(benchmark):
            return "measured the image's size in another way"
        if host == "kvm" and not values.get("disk_cache") and benchmark.bypasses_caches(values):
            return "let the board cache the VM's disk"
        if host != "native" and benchmark.name not in BENCHMARKS and "2>" in benchmark.command:
            return "did not notice that a program was missing in the guest, if the command hid its errors"
        limited = host in ("native", "lxc", "docker", "podman") and values.get("memory_mib")
        return (
            "let the guest swap past its memory limit"
            if limited and "swapping" in (run.health_code or "").split()
            else None
        )

    def _read_again(self, run: RunRecord, outputs: list[Json]) -> RunRecord:
        benchmark, beside = self._experiment.benchmark, {b.name: b for b in self._experiment.beside}
        try:
            values = [
                v for output in outputs if output["role"] == "run" for v in values_of(benchmark, output)
            ]
        except ParseError as error:
            return run.withdrawn(str(error), error.code)
        left_out = dict(run.left_out)
        for output in (output for output in outputs if output["role"] == "beside" and output["exit"] == 0):
            name = output["benchmark"]
            try:
                values += values_of(beside[name], output)
                left_out.pop(name, None)
            except ParseError as error:
                left_out[name] = str(error)
        return replace(run, values=values, left_out=left_out)

    def _keep_out_overtaken(self, judged: dict[str, RunRecord], latest: dict[str, RunRecord]) -> None:
        """Keep a run left out if different runs were added in the meantime.

        Those were never checked against it.
        """
        since: dict[str, int] = {}
        for place, run in enumerate(self._log):
            if run.revises and run.status != "ok":
                since.setdefault(run.revises, place)
        places = {run.run_id: place for place, run in enumerate(self._log)}
        later: dict[str, list[RunRecord]] = defaultdict(list)
        for run in reversed(self._good):
            key = run.run_id
            if key in since and latest[key].status != "ok":
                meanwhile = (other for other in later[run.board] if places[other.run_id] > since[key])
                if any(self._differ(run, other) for other in meanwhile):
                    judged.pop(key, None)
            if judged.get(key, latest[key]).status == "ok":
                later[run.board].append(run)

    def _differ(self, run: RunRecord, other: RunRecord) -> bool:
        ours, theirs = self._protocol(run), self._protocol(other)
        return (
            any(ours[key] != theirs.get(key) for key in ours.keys() & {*METHOD, "settings", "profile"})
            or run.board_facts != other.board_facts
            or (_configuration(run) == _configuration(other) and run.setup != other.setup)
        )

    def _protocol(self, run: RunRecord) -> Json:
        stored: Json = self._campaign.facts[run.protocol]
        return stored


def _configuration(run: RunRecord) -> tuple[str, str]:
    return run.board, configuration_key(run.platform, run.factors)


def _runs(count: int) -> str:
    return "1 run" if count == 1 else f"{count} runs"
