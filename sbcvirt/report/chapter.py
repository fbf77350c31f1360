"""One notebook's part of the report."""

import shlex
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from sbcvirt.analysis.claims import NOT_MEASURED
from sbcvirt.report.claims import Judged, in_order
from sbcvirt.report.executed import Executed
from sbcvirt.report.gallery import Gallery
from sbcvirt.report.labels import labels_of
from sbcvirt.report.tables import Table
from sbcvirt.support import resources

_FLAGS = {"boards": "--board", "experiments": "--experiment", "platforms": "--platform"}
_FLAGS |= {
    name: f"--{name}" for name in ("inventory", "profile", "repetitions", "minutes", "data", "tainted", "out")
}
_VERDICTS = ("holds", "fails", "inconclusive", NOT_MEASURED)


@dataclass(frozen=True, eq=False)
class Chapter:
    number: int  # in its anchors, since two notebooks may have studies with the same name
    notebook: Executed

    @classmethod
    def of(cls, number: int, notebook: Executed) -> "Chapter":
        """Make the chapter, and give each of the notebook's tables the labels of its boards."""
        boards = labels_of(notebook.findings)
        blocks = [
            b._replace(content=replace(b.content, boards=boards)) if isinstance(b.content, Table) else b
            for b in notebook.blocks
        ]
        return cls(number, replace(notebook, blocks=blocks))

    @property
    def studies(self) -> set[str]:
        return {findings.study for findings in self.notebook.findings}

    @property
    def is_study(self) -> bool:
        """A notebook that is not a study has its results only in the figures section."""
        return any(self.studies)

    @cached_property
    def gallery(self) -> Gallery:
        return Gallery(self.notebook, f"figure-{self.number}")

    @cached_property
    def claims(self) -> list[Judged]:
        records = {row["id"]: row for row in self._records("claims")}
        return [
            Judged(f"claim-{self.number}-{name}", records[name]) for name in sorted(records, key=in_order)
        ]

    @cached_property
    def claims_table(self) -> Table:
        cells = pd.DataFrame(claim.row() for claim in self.claims)
        return Table(f"{self.notebook.name}/claims", cells, boards=labels_of(self.notebook.findings))

    @property
    def tally(self) -> dict[str, int]:
        counts = Counter(claim.verdict for claim in self.claims)
        return {verdict: counts[verdict] for verdict in _VERDICTS if counts[verdict]}

    @property
    def has_verdicts(self) -> bool:
        return any(claim.verdict != NOT_MEASURED for claim in self.claims)

    @property
    def scripts(self) -> list[dict[str, str]]:
        return self._records("commands")

    @property
    def command(self) -> str:
        path = Path(self.notebook.source)
        words = ["sbcvirt", "run", path.stem if resources.is_shipped(path) else str(path)]
        for name, value in self.notebook.parameters.items():
            text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
            if text:
                words += [_FLAGS[name], text] if name in _FLAGS else ["-p", name, text]
        return shlex.join(words)

    def _records(self, table: str) -> list[dict[str, str]]:
        return [row for each in self.notebook.findings for row in getattr(each, table).to_dict("records")]
