"""Adjust a plan as its runs end: drop runs that are not needed any more, and replace tainted runs."""

import math
from collections.abc import Iterator

from sbcvirt.analysis import spoiling
from sbcvirt.experiment.experiment import Configuration
from sbcvirt.measure.plan import Batch, Choices, Plan, replacements, why_enough
from sbcvirt.measure.run_log import RunLog


class Schedule:
    def __init__(self, plan: Plan, log: RunLog, choices: Choices) -> None:
        self._batches, self._log, self._choices = plan.batches, log, choices
        self._history, self._progress = log.history, log.progress
        self._restart = False  # the current batch continues with new guests
        self._progress.expect(self._history.experiment.name, plan.runs, plan.seconds)

    def batches(self) -> Iterator[Batch]:
        """Each batch needs a start of its guests. Extra runs come last, when their cause may have passed."""
        yield from self._planned()
        if self._add_replacements():
            self._say_why_replacing()
        while self._batches:
            yield from self._planned()
            self._add_replacements()

    def has_more(self, batch: Batch) -> bool:
        """Whether its guests have another run to do."""
        gave_up = self._log.gave_up(batch.layout.configuration)
        return bool(batch.repetitions) and not gave_up and not self._restart

    def advance(self, batch: Batch, restart: bool) -> None:
        """Call this when the batch's first run has been stored."""
        self._restart = restart
        del batch.repetitions[0]
        self._progress.advance(batch.seconds_each)
        self._stop_if_enough(batch.layout.configuration)

    def _planned(self) -> Iterator[Batch]:
        for batch in self._batches:
            while self.has_more(batch):
                self._progress.show(
                    f"is running {self._history.experiment.name} on {batch.layout.configuration}"
                )
                yield batch
                if not self._restart:
                    break
                self._restart = False
            self._progress.drop(len(batch.repetitions), batch.seconds_each)
            batch.repetitions.clear()

    def _add_replacements(self) -> bool:
        going = (batch for batch in self._batches if not self._log.gave_up(batch.layout.configuration))
        self._batches = replacements(going, self._history, self._choices)
        for batch in self._batches:
            self._progress.drop(-1, batch.seconds_each)
        return bool(self._batches)

    def _say_why_replacing(self) -> None:
        runs = (run for batch in self._batches for run in self._history.good(batch.layout.configuration))
        causes = spoiling.tally(str(run.health) for run in runs if spoiling.state_of(run.health_code))
        self._progress.say(
            f"Some runs of {self._history} were tainted by an outside cause: {causes}. Measuring extra runs "
            "to replace them."
        )

    def _stop_if_enough(self, configuration: Configuration) -> None:
        if not (enough := why_enough(configuration, self._history, self._choices)):
            return
        redone = self._history.tried(configuration)  # failed or tainted earlier
        for batch in (batch for batch in self._batches if batch.layout.configuration is configuration):
            needed = [number for number in batch.repetitions if number in redone]
            self._progress.drop(len(batch.repetitions) - len(needed), batch.seconds_each)
            batch.repetitions[:] = needed
        if not enough.narrow:
            width = f"a confidence interval of ±{enough.widest:.2g}%"
            if math.isnan(enough.widest):
                width = "no confidence interval"
            why, advice = "at its limit", "raise `max` or `minutes`, as in --repetitions auto:max=100"
            if enough.spoiled:
                why = "because most of its runs were tainted"
                advice = "remove the cause and run the same command again with --tainted redo"
            self._progress.say(
                f"{self._history} ({configuration}) stopped {why}, with {enough.kept} runs kept and "
                f"{width}. To continue, {advice}."
            )
