"""The boards of all the studies in a report, each with where its numbers came from."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from sbcvirt.figures.style import platform_name
from sbcvirt.measure.private_network import LOOPBACK
from sbcvirt.report import answer
from sbcvirt.report.findings import Findings
from sbcvirt.report.overheads import COLUMNS

SAMPLE = "sample"  # measured, but on the lab's stand-ins
# The user's own results lead, and then those of real hardware.
KINDS = ("measured", "imported", "published", SAMPLE, "emulated")


@dataclass(frozen=True, eq=False)
class Board:
    name: str
    origin: str
    kind: str
    model: str
    studies: list[str]
    profiles: list[str]
    trims: list[str]
    tainted: int  # runs
    left_out: int
    warnings: list[str]
    absent: list[str]  # the platforms that were tried, and gave nothing
    overheads: pd.DataFrame
    costs: pd.DataFrame  # of starting a guest

    @property
    def title(self) -> str:
        if not self.model or self.model == self.name or self.origin == "emulated":
            return self.name
        return self.model if self.origin == "published" else f"{self.name} ({self.model})"

    @property
    def consecutive(self) -> bool:
        return "paper" in self.profiles

    @property
    def is_own_peer(self) -> bool:
        return bool(self.overheads["link"].isin([LOOPBACK]).any())

    @cached_property
    def lines(self) -> list[answer.Line]:
        return [] if self.origin == "emulated" else answer.lines(self.overheads)

    @property
    def provenance(self) -> str:
        counts = pd.concat([line.tests["n"] for line in self.lines]).dropna()
        runs = " to ".join(dict.fromkeys(f"{n:.0f}" for n in (counts.min(), counts.max())))
        where = ", on a stand-in of sbcvirt's lab" * (self.kind == SAMPLE)
        words = f"Origin: {self.origin}{where} ({', '.join(self.studies)})."
        if self.origin == "published" or counts.empty:
            return words
        return f"{words} n = {runs} in each test. Trimming: {', '.join(self.trims)}."


def kind_of(origin: str, findings: Findings) -> str:
    if origin == "measured" and findings.source == "sample":
        return SAMPLE
    return origin if origin in KINDS else "imported"


def boards_of(studies: Sequence[Findings]) -> list[Board]:
    seen: dict[tuple[str, str, str], set[Findings]] = defaultdict(set)
    for findings in studies:
        for row in findings.origins.to_dict("records"):
            seen[row["board"], row["origin"], kind_of(row["origin"], findings)].add(findings)
    boards = [_board(*identity, [each for each in studies if each in own]) for identity, own in seen.items()]
    return sorted(boards, key=lambda board: (KINDS.index(board.kind), -len(board.lines), board.name))


def _board(name: str, origin: str, kind: str, sources: list[Findings]) -> Board:
    def own(table: str) -> list[dict[str, Any]]:
        every = (row | {"study": s.study} for s in sources for row in getattr(s, table).to_dict("records"))
        return [row for row in every if row["board"] == name and row.get("origin", origin) == origin]

    described, tried = own("origins"), {str(row["platform"]) for row in own("gaps")}
    return Board(
        name,
        origin,
        kind,
        model=next((row["model"] for row in described if row["model"] not in ("", "unknown")), ""),
        studies=sorted({each.study for each in sources}),
        profiles=sorted({row["profile"] for row in described} - {""}),
        trims=sorted({each.trim for each in sources}),
        tainted=sum(row["tainted"] for row in own("health")),
        left_out=sum(row.get("left out", 0) for row in own("health")),
        warnings=sorted({row["warning"] for row in own("warnings")}),
        absent=sorted(map(platform_name, tried - {row["platform"] for row in described})),
        overheads=pd.DataFrame(own("overheads"), columns=[*COLUMNS, "study"]).drop_duplicates(),
        costs=pd.DataFrame(own("costs")),
    )
