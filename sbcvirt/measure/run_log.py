"""Write one experiment's runs on one board into the campaign, whatever became of them."""

from collections import Counter
from typing import Any

from sbcvirt.board.board import Board
from sbcvirt.campaign.store import now
from sbcvirt.experiment.experiment import Configuration
from sbcvirt.experiment.protocol import protocol
from sbcvirt.measure.guests import Guests
from sbcvirt.measure.history import History
from sbcvirt.measure.mpi.job import NodeUnreachable
from sbcvirt.measure.progress import Progress
from sbcvirt.measure.trial import Result
from sbcvirt.support.errors import SbcvirtError, Unavailable

_MOST_FAILURES = 2  # in a row; the rest of that configuration waits for the next run


class RunLog:
    def __init__(self, history: History, progress: Progress) -> None:
        self._history, self._progress = history, progress
        self._experiment, self._name = history.experiment, history.board
        self._failures: Counter[str] = Counter()
        self.board: Board | None = None  # once it has answered
        self.statuses: Counter[str] = Counter()

    def gave_up(self, configuration: Configuration) -> bool:
        return self._failures[configuration.key] >= _MOST_FAILURES

    def give_up(self, configuration: Configuration, reason: Unavailable) -> None:
        self._failures[configuration.key] = _MOST_FAILURES
        self.skip(configuration, reason)

    def result(
        self, guests: Guests, repetition: int, result: Result, details: dict[str, Any], checks: dict[str, str]
    ) -> None:
        configuration = guests.layout.configuration
        raw: dict[str, Any] = {
            "outputs": result.outputs,
            "health": {**checks, "before": result.before, "after": result.after},
        }
        raw |= {"ranks": result.ranks} if result.ranks else {}
        facts = self._facts() | {"setup": guests.setup}
        self._add(configuration, repetition, result.status, result.reason, facts, details, raw)
        self._failures[configuration.key] = (
            0 if result.status == "ok" else self._failures[configuration.key] + 1
        )
        if result.status != "ok":
            self._progress.say(f"{self._name}, {self._experiment.name}, {configuration}: {result.reason}")
        for name, reason in result.left_out.items():
            self._progress.say(f"{self._experiment.name} runs without {name}. {reason}")

    def skip(self, configuration: Configuration, reason: Unavailable) -> None:
        if isinstance(reason, NodeUnreachable):
            # A run that the node's loss has just failed says it already.
            if not self._failures[configuration.key]:
                done = {run["repetition"] for run in self._history.good(configuration)}
                first = min({*range(1, self._experiment.repetitions + 1)} - done, default=None)
                self.fail(configuration, first, "failed", str(reason))
            return
        self._progress.say_skipped(self._experiment.name, str(reason))
        if not any(run["reason"] == str(reason) for run in self._history.of(configuration)[-1:]):
            self._add(configuration, None, "skipped", str(reason), self._facts())

    def fail(self, configuration: Configuration, repetition: int | None, status: str, reason: str) -> None:
        self._failures[configuration.key] += status == "failed"
        self._add(configuration, repetition, status, reason, self._facts())
        if status == "failed":
            self._progress.say(reason)

    def unreached(self, configuration: Configuration, error: SbcvirtError) -> None:
        """Leave a gap if a board's failure kept the configuration from running at all."""
        if not self._history.of(configuration):
            self._add(configuration, None, "skipped", str(error), {})

    def _facts(self) -> dict[str, Any]:
        assert self.board
        return {
            "board_facts": self.board.facts.stored(),
            "protocol": protocol(self._experiment, self.board.facts),
        }

    def _add(
        self,
        configuration: Configuration,
        repetition: int | None,
        status: str,
        reason: str,
        facts: dict[str, Any],
        details: dict[str, Any] | None = None,
        raw: dict[str, Any] | None = None,
    ) -> None:
        record = {
            "study": self._experiment.study,
            "experiment": self._experiment.name,
            "board": self._name,
            "platform": configuration.platform,
            "factors": configuration.factors,
            "repetition": repetition,
            "status": status,
            "reason": reason,
            "started": now(),
        }
        if facts and self.board:
            emulated = self.board.facts.emulated or facts.get("setup", {}).get("emulated")
            record |= {"boot": self.board.facts.boot, "origin": "emulated" if emulated else "measured"}
        self._history.campaign.add(
            record | (details or {}), facts or {"protocol": protocol(self._experiment, None)}, raw
        )
        self.statuses[status] += 1
