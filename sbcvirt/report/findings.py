"""A study's results for the report. They are stored in the executed notebook, so the two always agree."""

import json
from dataclasses import dataclass, field, fields
from typing import Any

import pandas as pd

# Raise the version if a field is removed or changes its meaning. Older notebooks then have no findings.
MEDIA_TYPE = "application/vnd.sbcvirt.findings.v1+json"


@dataclass(frozen=True, eq=False)
class Findings:
    study: str = ""
    source: str = ""  # boards, sample or data
    trim: str = "none"
    software: str = ""
    answer: str = ""  # in words, where there is no study
    origins: pd.DataFrame = field(default_factory=pd.DataFrame)
    boards: pd.DataFrame = field(default_factory=pd.DataFrame)  # for labels alone, where there is no study
    imported: pd.DataFrame = field(default_factory=pd.DataFrame)  # each board and origin of `Study.imported`
    overheads: pd.DataFrame = field(default_factory=pd.DataFrame)
    costs: pd.DataFrame = field(default_factory=pd.DataFrame)
    claims: pd.DataFrame = field(default_factory=pd.DataFrame)
    figures: pd.DataFrame = field(default_factory=pd.DataFrame)  # as they were when the study finished
    conclusions: pd.DataFrame = field(default_factory=pd.DataFrame)  # a paper's own, in words
    paragraphs: pd.DataFrame = field(default_factory=pd.DataFrame)  # the notebook's own
    hardware: pd.DataFrame = field(default_factory=pd.DataFrame)
    versions: pd.DataFrame = field(default_factory=pd.DataFrame)
    commands: pd.DataFrame = field(default_factory=pd.DataFrame)
    health: pd.DataFrame = field(default_factory=pd.DataFrame)
    warnings: pd.DataFrame = field(default_factory=pd.DataFrame)
    gaps: pd.DataFrame = field(default_factory=pd.DataFrame)

    @property
    def only_imported(self) -> bool:
        """None of the study's own experiments has a result."""
        return len(self.imported) > 0 and len(self.origins.merge(self.imported)) == len(self.origins)

    def to_json(self) -> dict[str, Any]:
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        # As lists, since a notebook is saved with its keys sorted.
        return {
            name: value if isinstance(value, str) else json.loads(value.to_json(orient="split", index=False))
            for name, value in values.items()
        }

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Findings":
        values: dict[str, Any] = {
            n: v if isinstance(v, str) else pd.DataFrame(**v) for n, v in content.items()
        }
        return cls(**values)

    def publish(self) -> None:
        """Store the findings as invisible output of the cell that is running."""
        from IPython.display import publish_display_data

        publish_display_data({MEDIA_TYPE: self.to_json(), "text/plain": ""})
