"""The runs that were read from a user's file, before they are added to a campaign."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sbcvirt.campaign.records import Value

Labels = dict[str, Any]  # a run's board, platform, factors and so on, by column


@dataclass
class Run:
    labels: Labels
    metrics: dict[str, list[str]]  # unit, and which way is better
    values: list[Value]
    line: int
    repetition: float | None = None
    hint: str = ""  # its typed command or its heading, which is not stored as a label

    @property
    def variants(self) -> list[tuple[str, str]]:
        """The factors that differ among its values, with each level."""
        pairs = (
            pair for variant in dict.fromkeys(v.variant for v in self.values) for pair in variant.split(";")
        )
        return [
            (name, level) for name, _, level in (pair.partition("=") for pair in dict.fromkeys(pairs) if pair)
        ]


@dataclass(eq=False)
class Source:
    path: str  # as the user knows it
    name: str  # the end of its path, which does not depend on the current folder
    words: set[str]  # the words of its path that did not become a label
    pooled: set[str]  # the numbers and skipped words of its path, which do not keep runs apart
    runs: list[Run] = field(default_factory=list)
    log: str | None = None  # a log's text; None for a table
    guessed_board: str | None = None  # an unknown word next to the platform's name
    platform_folder: Path | None = None  # a folder such as docker-tests, whose name gave the platform
    named: list[str] = field(default_factory=list)  # the columns that flags name and that it has
    readings: list[str] = field(default_factory=list)  # columns of other readings, which were left out
