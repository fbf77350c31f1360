"""Write one experiment's runs on one board into the campaign, whether they succeeded or not."""

import secrets
import statistics
from collections import Counter
from dataclasses import replace
from typing import Any

from sbcvirt.board import health
from sbcvirt.board.facts import Facts
from sbcvirt.campaign.records import Kind, RunRecord, Status
from sbcvirt.campaign.store import now
from sbcvirt.experiment.experiment import Configuration, Experiment
from sbcvirt.experiment.protocol import protocol
from sbcvirt.measure.guests import Guests
from sbcvirt.measure.history import History
from sbcvirt.measure.mpi.job import NodeUnreachable
from sbcvirt.measure.plan import Batch
from sbcvirt.measure.progress import Progress
from sbcvirt.measure.trial import Result
from sbcvirt.support.codes import Gap
from sbcvirt.support.errors import Unavailable

_MOST_FAILURES = 2  # in a row; the configuration's other runs then wait until the next resume


class RunLog:
    def __init__(self, history: History, progress: Progress) -> None:
        self.history, self.progress = history, progress
        self._failures: Counter[str] = Counter()
        self.statuses: Counter[str] = Counter()

    @property
    def _experiment(self) -> Experiment:
        return self.history.experiment

    def result(self, guests: Guests, repetition: int, result: Result, round_id: str | None = None) -> None:
        consecutive = round_id or self._experiment.profile == "paper"
        configuration, board = guests.layout.configuration, guests.session.board
        healths = {
            node.name: health.assess(*pair, node.facts.cores, own_steal=node.facts.xen)
            for node, pair in result.snapshots.items()
        }
        own = healths.pop(board.name)
        elsewhere = [(cause, name) for name, its in healths.items() for cause in its.causes]
        verdict, code = health.conclude([*own.causes, *result.taints], elsewhere, own.otherwise)
        busy = [node.host_cpu for node in (own, *healths.values()) if node.host_cpu is not None]
        record = replace(
            self._record(configuration, repetition, result.status, result.reason, result.code),
            kind=Kind.RUN,
            values=result.values,
            left_out=result.left_out,
            started=result.started,
            seconds=result.seconds,
            benchmark_seconds=round(result.span, 3) if round_id and result.status == "ok" else None,
            exit=result.exit,
            skew=result.skew,
            health=verdict,
            health_code=code,
            celsius=own.celsius,
            host_cpu=statistics.fmean(busy) if busy else None,
            # In other cases, runs share guests only where that is the same as a new start.
            guest_start=guests.id if consecutive else secrets.token_hex(4),
            round_id=round_id,
            power=result.power,
            **{name: cost for name, cost in guests.cost.items() if name != "free_memory"},
        )
        before, after = result.snapshots[board]
        raw = {"outputs": result.outputs, "health": {**own.checks, "before": before, "after": after}}
        self._add(record, board.facts, guests.setup, raw | ({"ranks": result.ranks} if result.ranks else {}))
        if result.status == "ok":
            self._failures[configuration.key] = 0
        else:
            self._failures[configuration.key] += 1
            self.progress.say(f"A run of {self.history} ({configuration}) failed: {result.reason}")
        if names := [name for output in result.outputs for name in output.get("too_large", ())]:
            self.progress.say(
                f"{self._experiment.name} does not store the file {names[0]}, because it is too large. "
                "Raise the benchmark's `files_mib`."
            )
        for name, reason in result.left_out.items():
            self.progress.say(f"{self._experiment.name} runs without {name}. {reason}")
        if "No space left on device" in result.reason:  # the system's own message; later runs would fail too
            raise guests.session.full(guests.layout.values.get("medium") or board.facts.work)

    def fail(self, batch: Batch, status: Status, reason: str, code: Gap) -> None:
        """Record that the batch's next run, if it has one, failed before it had a result."""
        configuration, repetition = batch.layout.configuration, next(iter(batch.repetitions), None)
        record = self._record(configuration, repetition, status, reason, code)
        self._fail(record, configuration, batch.layout.platform.board.facts)

    def skip(self, configuration: Configuration, reason: Unavailable, facts: Facts) -> None:
        if not isinstance(reason, NodeUnreachable):
            self.progress.say_skipped(self._experiment.name, configuration.platform, str(reason))
            if not any(run.reason == str(reason) for run in self.history.of(configuration)[-1:]):
                self._add(self._record(configuration, None, "skipped", str(reason), reason.code), facts)
        elif not self._failures[configuration.key]:  # otherwise a failed run already records the lost node
            done = {run.repetition for run in self.history.good(configuration)}
            first = next((n for n in range(1, self._experiment.repetitions + 1) if n not in done), None)
            record = self._record(configuration, first, "failed", str(reason), reason.code)
            self._fail(record, configuration, facts)

    def give_up(self, configuration: Configuration, reason: Unavailable, facts: Facts) -> None:
        self._failures[configuration.key] = _MOST_FAILURES
        self.skip(configuration, reason, facts)

    def gave_up(self, configuration: Configuration) -> bool:
        return self._failures[configuration.key] >= _MOST_FAILURES

    def unreached(
        self, configurations: list[Configuration], reason: str, code: Gap, facts: Facts | None = None
    ) -> None:
        """Store a gap for each configuration that never ran, because the board failed or the time ended."""
        for configuration in configurations:
            if not self.history.of(configuration):
                self._add(self._record(configuration, None, "skipped", reason, code), facts)

    def _fail(self, record: RunRecord, configuration: Configuration, facts: Facts) -> None:
        self._add(record, facts)
        if record.status == "failed":
            self._failures[configuration.key] += 1
            self.progress.say(record.reason)

    def _record(
        self,
        configuration: Configuration,
        repetition: int | None,
        status: Status,
        reason: str,
        code: Gap | None,
    ) -> RunRecord:
        return RunRecord(
            study=self._experiment.study,
            experiment=self._experiment.name,
            board=self.history.board,
            platform=configuration.platform,
            factors=dict(configuration.factors),
            repetition=repetition,
            status=status,
            reason=reason,
            gap_code=code,
            started=now(),
        )

    def _add(
        self,
        record: RunRecord,
        board: Facts | None,
        setup: dict[str, Any] | None = None,
        raw: dict[str, Any] | None = None,
    ) -> None:
        facts = {"protocol": protocol(self._experiment, board)}
        if board:
            facts["board_facts"] = board.stored()
            emulated = board.emulated or (setup or {}).get("emulated")
            record.boot, record.origin = board.boot, "emulated" if emulated else "measured"
        if setup:
            facts["setup"] = setup
        self.history.campaign.add(record, facts, raw)
        self.statuses[record.status] += 1
