"""Collect a notebook's claims and overheads, and turn them into the findings for the report."""

from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import version
from platform import python_version
from typing import Any, NamedTuple

import pandas as pd

from sbcvirt.analysis.claims import Claim
from sbcvirt.analysis.grouping import natural_ranks
from sbcvirt.analysis.trimming import Trim, name_of
from sbcvirt.campaign.overview import hardware_table
from sbcvirt.columns import RESERVED
from sbcvirt.report import method
from sbcvirt.report.findings import Findings
from sbcvirt.report.overheads import overheads, power_of
from sbcvirt.study.imported import Imported
from sbcvirt.study.results import Results, checksum, experiments_in
from sbcvirt.study.sources import Source


class _Overheads(NamedTuple):
    """What one call of `Study.overhead` adds to the report."""

    resource: str
    basis: dict[str, str]  # the checksum of each experiment that it was computed from
    tables: list[pd.DataFrame]
    trim: object  # the study's trimming rule at that time

    def is_outdated_by(self, new: "_Overheads") -> bool:
        changed = any(new.basis.get(name, old) != old for name, old in self.basis.items())
        return (changed or new.trim != self.trim) and new.resource == self.resource


class Conclusions:
    def __init__(self, source: Source, results: Results) -> None:
        self._source, self._results = source, results
        self.of_paper: dict[str, dict[str, Any]] = {}  # by board
        self.own: dict[str, dict[str, str]] = {}  # the notebook's paragraphs, by board
        self.imported: Imported | None = None
        self._claims: dict[str, Claim] = {}
        self._figures_of: dict[str, Any] = {}  # as each claim names them, or None
        self._overheads: list[_Overheads] = []

    def add_claim(self, claim: Claim, shown: list[str], named: Any) -> Claim:
        self._claims[claim.id] = replace(claim, figures=" ".join(shown))
        self._figures_of[claim.id] = named
        return self._claims[claim.id]

    def link_claims(self, find: Callable[[Any], list[str]]) -> None:
        """Look for the figures that claims name again, since one may have been drawn after its claim."""
        for id, named in self._figures_of.items():
            if named is not None:
                self.add_claim(self._claims[id], find(named), named)

    def add_overheads(
        self, resource: str, rows: pd.DataFrame, baseline: str, trim: Trim, of_study: object
    ) -> None:
        new = self._overheads_of(resource, rows, baseline, trim)._replace(trim=of_study)
        # A cell that is run again after more runs replaces what it added before.
        self._overheads = [*(old for old in self._overheads if not old.is_outdated_by(new)), new]

    def drop_overheads(self, experiment: str) -> None:
        self._overheads = [each for each in self._overheads if experiment not in each.basis]

    def verdicts(self) -> pd.DataFrame:
        ids = pd.Series(list(self._claims), dtype=str)
        return pd.DataFrame([self._claims[id].record() for id in ids[natural_ranks(ids).argsort()]])

    def findings(self, trim: Trim, figures: pd.DataFrame) -> Findings:
        rows, campaign = self._results.rows, self._source.campaign()
        counted = self._overheads or [
            self._overheads_of(name, found[~found["unit"].isin(["W", "J"])], "native", trim)
            for name, found in rows.items()
            if name not in self._results.refused and not self.own
        ]
        measured = [found[found["value"].notna()] for found in self._results.tables()]
        values = pd.concat([pd.DataFrame(columns=RESERVED), *measured], ignore_index=True)
        tables = [table for each in counted for table in each.tables]
        said = [
            {"board": board, "start": start, "text": text}
            for board, own in self.own.items()
            for start, text in own.items()
        ]
        imported, costs = pd.DataFrame(), values
        if self.imported:
            tables += self.imported.tests()
            said += self.imported.paragraphs()
            imported = self.imported.boards()
            costs = values.iloc[
                : len(values) - len(measured[-1])
            ]  # imported results are described separately
        compared = pd.concat([pd.DataFrame(), *tables], ignore_index=True).drop_duplicates()
        if len(compared):
            pace = compared["board"].map(method.round_seconds(campaign, self._source.study))
            compared["round_seconds"] = pace.where(compared["rounds"].notna())
        return Findings(
            study=self._source.study,
            source=self._source.kind,
            trim=name_of(trim),
            software=f"sbcvirt {version('sbcvirt')}, Python {python_version()}",
            origins=pd.concat([method.origins(values), method.origins(compared)]),
            imported=imported,
            overheads=compared,
            costs=method.costs(costs),
            claims=self.verdicts(),
            figures=figures,
            conclusions=pd.DataFrame(self.of_paper.values()),
            paragraphs=pd.DataFrame(said, columns=["board", "origin", "start", "text"]),
            hardware=hardware_table(campaign, self._source.study),
            versions=method.versions(values, campaign),
            commands=method.commands(values, campaign),
            health=method.health(self._results.tables(), campaign),
            warnings=pd.concat([pd.DataFrame(), *(method.warnings(each, trim) for each in measured)]),
            gaps=self._results.gaps(),
        )

    def _overheads_of(self, resource: str, rows: pd.DataFrame, baseline: str, trim: Trim) -> _Overheads:
        known = self._results.rows
        tables = [overheads(resource, rows, baseline, trim)]
        if resource.casefold() != "power":
            tables.append(overheads("power", power_of(rows, known.values()), baseline, trim))
        basis = {name: checksum([known[name]]) for name in experiments_in(rows) & known.keys()}
        return _Overheads(resource, basis, tables, None)
