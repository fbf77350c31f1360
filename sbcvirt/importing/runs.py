"""What a file of someone's results holds, before it joins a campaign."""

from dataclasses import dataclass, field
from typing import Any

from sbcvirt.campaign.records import Value

Labels = dict[str, Any]  # by column: what a run was


@dataclass
class Run:
    labels: Labels
    metrics: dict[str, list[str]]  # unit, and which way is better
    values: list[Value]
    line: int
    repetition: float | None = None
    hint: str = ""  # what sets it apart from its file's other runs, but is no label


@dataclass
class Source:
    path: str  # as the user knows it
    name: str  # the same from any folder
    runs: list[Run] = field(default_factory=list)
    log: str | None = None  # a table has none
    hint: str = ""  # words of its path that are no label
