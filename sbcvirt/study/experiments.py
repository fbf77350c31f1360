"""The experiments that a notebook has declared, and which of them the parameter `experiments` selects."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches

from sbcvirt.experiment.experiment import Experiment
from sbcvirt.study.parameters import one_of


@dataclass
class Experiments:
    chosen: list[str]  # empty for all
    declared: dict[str, Experiment] = field(default_factory=dict)
    announced: Sequence[str] = ()  # the names given to `Study.check_experiments`

    def selected(self) -> list[Experiment]:
        """Call it when all experiments are declared. It fails if a chosen name is not among them."""
        for name in self.chosen:
            one_of("experiment", name, self.declared)
        return self.selected_so_far()

    def selected_so_far(self) -> list[Experiment]:
        return [experiment for experiment in self.declared.values() if self.is_selected(experiment)]

    def undeclared(self) -> int:
        """How many of the selected experiments are not declared yet."""
        return len({*(self.chosen or self.announced)} - self.declared.keys())

    def is_selected(self, experiment: Experiment) -> bool:
        original = experiment.stands_in_for or experiment
        return not self.chosen or experiment.name in self.chosen or original.name in self.chosen

    def warn_if_mistyped(self, left_out: Experiment) -> None:
        """Only a warning, because a later cell may declare an experiment of that name."""
        undeclared = [name for name in self.chosen if name not in self.declared]
        for name in get_close_matches(left_out.name, undeclared, 1):
            print(
                f"`experiments` names {name!r}, so {left_out.name!r} is left out. Check the spelling.",
                file=sys.stderr,
            )
