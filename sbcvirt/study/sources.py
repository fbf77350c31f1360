"""Where a study's rows come from: live boards or recorded data. Both classes have the same methods."""

import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from sbcvirt import benchmarks
from sbcvirt.campaign.flatten import from_campaign
from sbcvirt.campaign.index import configuration_key
from sbcvirt.campaign.overview import hardware_table
from sbcvirt.campaign.rows import is_power
from sbcvirt.campaign.store import Campaign, is_campaign
from sbcvirt.experiment.experiment import Experiment
from sbcvirt.importing import fitting
from sbcvirt.measure import revision
from sbcvirt.measure.fleet import Fleet
from sbcvirt.measure.plan import Choices
from sbcvirt.platforms import PLATFORMS
from sbcvirt.study.experiments import Experiments
from sbcvirt.study.outputs import StudyFolder, refuse_other_campaign
from sbcvirt.study.parameters import one_of
from sbcvirt.support import resources
from sbcvirt.support.errors import SbcvirtError


@dataclass
class Live:
    study: str
    experiments: Experiments
    path: Path
    fleet: Fleet
    folder: StudyFolder
    kind = "boards"
    _planned = False

    def campaign(self) -> Campaign:
        return self.fleet.campaign()

    def plan(self) -> pd.DataFrame:
        """List what would run, and change nothing."""
        return self.fleet.plan(self.experiments.selected())

    def prepare(self, experiments: list[Experiment]) -> pd.DataFrame:
        """Check the output folder and make the plan, just before measuring begins."""
        self.folder.check_once(self.experiments.declared)
        self._planned = True
        return self.fleet.plan(experiments).drop(columns="seconds")

    def measure(self, experiment: Experiment) -> None:
        if not self._planned:
            self.prepare(self.experiments.selected_so_far())
        self.fleet.measure(experiment, self.experiments.selected_so_far(), self.experiments.undeclared())

    def rows(self, experiment: Experiment) -> pd.DataFrame:
        """All rows of the experiment in the campaign, also those of earlier commands and other boards."""
        campaign = self.campaign()
        if not self.experiments.is_selected(experiment):  # otherwise `measure` has already revised it
            campaign = revision.preview(campaign, [experiment])
        declared = {configuration.key for configuration in experiment.configurations()}
        own = {system.platform for system in experiment.systems}
        runs = [
            run
            for run in campaign.runs
            if (run.study, run.experiment) == (self.study, experiment.name)
            and (configuration_key(run.platform, run.factors) in declared or run.platform not in own)
            and (experiment.name, run.board) not in self.fleet.unlike
            # A board that never answered may be a typing mistake, so show it only while it is named.
            and (run.board_facts or run.board in self.fleet.boards)
        ]
        return from_campaign(campaign, runs)

    def set_apart(self) -> tuple[pd.DataFrame, pd.Series]:
        """When boards are measured, imported results are not shown."""
        return pd.DataFrame(), pd.Series(dtype=bool)

    def power(self, experiment: Experiment, found: pd.DataFrame) -> pd.DataFrame:
        return found[is_power(found, experiment.benchmark.name)]

    def hardware(self, connect: bool) -> pd.DataFrame:
        if connect and not self.fleet.facts:
            self.fleet.plan([])
        return hardware_table(self.campaign(), self.study, self.fleet.facts)

    def raise_failures(self, tables: list[pd.DataFrame]) -> None:
        if self.fleet.failures:
            raise SbcvirtError("\n".join(dict.fromkeys(self.fleet.failures.values())))
        if self.fleet.interrupted:
            raise SbcvirtError(
                f"The study was interrupted, so runs of {', '.join(self.fleet.interrupted)} are missing. "
                "Run all cells to add them."
            )
        own = [found[found["board"].isin(self.fleet.boards)] for found in tables]
        asked_for = [_on_platforms(found, self.fleet.choices.platforms) for found in own]
        _raise_if_no_values(asked_for, "Nothing could be measured.")


@dataclass
class Recorded:
    study: str
    experiments: Experiments
    path: Path
    platforms: Sequence[str]
    is_out: bool  # the data is the output folder, so results that are parsed again may be stored
    _only_own = False

    @property
    def kind(self) -> str:
        return "sample" if self.path == resources.SAMPLE / self.study else "data"

    def campaign(self) -> Campaign:
        return Campaign(self.path)

    def plan(self) -> pd.DataFrame:
        return self.prepare(self.experiments.selected())

    def prepare(self, experiments: list[Experiment]) -> pd.DataFrame:
        """Nothing will run, so this lists what is recorded."""
        found = self._all.dropna(subset="value").reindex(columns=["board", "origin", "value"])
        return found.groupby(["board", "origin"]).agg(measurements=("value", "size")).reset_index()

    def measure(self, experiment: Experiment) -> None:
        if experiment.benchmark.name not in benchmarks.BENCHMARKS and self._command_differs(experiment):
            print(
                f"These results of {experiment.name} were recorded with another command. To measure yours, "
                "name a board in `boards`.",
                file=sys.stderr,
            )

    def rows(self, experiment: Experiment) -> pd.DataFrame:
        found = self._all[self._is_own(self._all)] if self._only_own else self._all
        if not self.experiments.is_selected(experiment):
            found = found.iloc[:0]
        elif self.kind != "sample":
            found = revision.revised_rows(found, self.path, experiment, store=self.is_out)
        return fitting.rows_of(experiment, _on_platforms(found, self.platforms))

    def set_apart(self) -> tuple[pd.DataFrame, pd.Series]:
        """All rows, and a mask of those that this study did not measure. Experiments then leave those out.

        The mask includes other studies' rows only if `data` was given and has no rows of this study.
        """
        self._only_own, found = True, self._read
        own = self._is_own(found)
        apart = ~own
        if own.any() or self.is_out:
            cells = found.reindex(columns=["study", "origin"])
            apart &= cells["study"].isna() | cells["origin"].isin(["imported"])
        wanted = found.index.isin(_on_platforms(found, self.platforms).index)
        if self.experiments.chosen:
            wanted &= found["benchmark"].isin([e.benchmark.name for e in self.experiments.selected_so_far()])
        return found[wanted], apart[wanted]

    def power(self, experiment: Experiment, found: pd.DataFrame) -> pd.DataFrame:
        if not is_power(found, experiment.benchmark.name).any() and not self._only_own:
            # A user's table does not say which experiment its watts belong to.
            found = self._all[self._all.reindex(columns=["experiment"])["experiment"].isna()]
        return found[is_power(found, experiment.benchmark.name)]

    def hardware(self, connect: bool) -> pd.DataFrame:
        return hardware_table(self.campaign(), self.study)

    def raise_failures(self, tables: list[pd.DataFrame]) -> None:
        asked_for = [_on_platforms(found, self.platforms) for found in tables]
        message = f"{self.path} has no results for this study."
        if self.kind == "data" and not self._only_own and self._read["value"].notna().any():
            data = shlex.quote(str(self.path))
            message += f" To see all that it has, run: sbcvirt run overhead --data {data}"
        _raise_if_no_values(asked_for, message)

    def require_platforms(self, names: Sequence[str]) -> None:
        for name in names:
            one_of("platform", name, {*PLATFORMS, *self._read["platform"]})

    def _is_own(self, rows: pd.DataFrame) -> pd.Series:
        cells = rows.reindex(columns=["study", "experiment", "origin"])
        declared = cells["study"].isna() & cells["experiment"].isin(list(self.experiments.declared))
        of_study = cells["study"].isin([self.study]) & cells["experiment"].notna()
        return (of_study | declared) & ~cells["origin"].isin(["imported"])

    def _command_differs(self, experiment: Experiment) -> bool:
        campaign, where = self.campaign(), (self.study, experiment.name)
        runs = [run for run in campaign.index().kinds() if (run.study, run.experiment) == where]
        return any(campaign.facts[run.protocol]["command"] != experiment.benchmark.command for run in runs)

    @cached_property
    def _all(self) -> pd.DataFrame:
        found = self._read
        return found[found["study"].fillna(self.study) == self.study] if "study" in found else found

    @cached_property
    def _read(self) -> pd.DataFrame:
        if self.kind == "sample" and not self.path.exists():
            raise SbcvirtError(
                f"{self.study} has no sample data. Name a board to measure with --board, or results to read "
                "with --data. In a notebook, set `boards` or `data`."
            )
        return fitting.read_data(self.path)


Source = Live | Recorded


def open_source(
    study: str,
    experiments: Experiments,
    choices: Choices,
    boards: list[str],
    inventory: str | Path | None,
    data: str | Path | None,
    folder: StudyFolder | None,
    platforms: Sequence[str],
) -> Source:
    """Use the first that exists: the boards, `data`, the campaign in the output folder, or the sample."""
    if boards and data:
        raise SbcvirtError("Give boards to measure (--board) or data to read (--data), not both.")
    if boards and folder:
        return Live(study, experiments, folder.path, Fleet(boards, inventory, folder.path, choices), folder)
    out = folder.path if folder else None
    if data:
        path = Path(str(data)).expanduser()
        if out:
            refuse_other_campaign(out, [path])
    else:
        path = out if out and is_campaign(out) else resources.SAMPLE / study
    source = Recorded(study, experiments, path, platforms, is_out=path == out)
    source.require_platforms([name for name in platforms if name not in choices.platforms])
    return source


def _on_platforms(found: pd.DataFrame, platforms: Sequence[str]) -> pd.DataFrame:
    return found[found["platform"].isin(platforms)] if platforms else found


def _raise_if_no_values(tables: list[pd.DataFrame], message: str) -> None:
    if not any(found["value"].notna().any() for found in tables):
        reasons = dict.fromkeys(reason for found in tables for reason in found["gap"].dropna())
        raise SbcvirtError("\n".join([message, *reasons]))
