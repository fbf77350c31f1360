"""The boards of all the studies in a report, each with where its numbers came from."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pandas as pd

from sbcvirt.figures.style import platform_name
from sbcvirt.measure.private_network import LOOPBACK
from sbcvirt.report import answer
from sbcvirt.report.findings import Findings
from sbcvirt.report.labels import Label, labels_of
from sbcvirt.report.overheads import COLUMNS

STAND_IN = "stand-in"  # measured, but not on a physical board
KINDS = ("measured", "imported", STAND_IN, "published", "emulated")


@dataclass(frozen=True, eq=False)
class Board:
    name: str
    origin: str
    kind: str
    model: str = ""
    stand_in: str = ""  # what took the place of a physical board
    from_sample: bool = False  # the recording that ships with sbcvirt
    studies: list[str] = field(default_factory=list)
    profiles: list[str] = field(default_factory=list)
    trims: list[str] = field(default_factory=list)
    tainted: int = 0  # runs
    left_out: int = 0
    warnings: list[str] = field(default_factory=list)
    absent: list[str] = field(default_factory=list)  # the platforms that were tried, but have no results
    overheads: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=[*COLUMNS, "study"]))
    costs: pd.DataFrame = field(default_factory=pd.DataFrame)  # of starting a guest
    conclusions: list[dict[str, Any]] = field(default_factory=list)  # papers' own: study, text, worst_cases
    paragraphs: list[tuple[str, str]] = field(default_factory=list)  # the notebooks' own
    is_detail: bool = False  # a paper's numbers, where another entry has that paper's conclusion

    @property
    def label(self) -> Label:
        return Label(self.name, self.origin, self.model, self.stand_in)

    @property
    def title(self) -> str:
        if self.origin == "published":
            return self.model or self.name
        return self.name if self.origin == "emulated" else self.label.full_name

    @property
    def is_yours(self) -> bool:
        return self.kind != "published" and not self.from_sample

    @property
    def rank(self) -> tuple[bool, bool, bool, int, bool, bool, list[str]]:
        """The user's own results come first, then the papers', then the sample's, then emulated boards."""
        origin = (self.kind == "emulated", not self.is_yours, self.from_sample, KINDS.index(self.kind))
        return (*origin, self.is_detail, not self.conclusions, [c["study"] for c in self.conclusions])

    @property
    def consecutive(self) -> bool:
        return "paper" in self.profiles

    @property
    def is_own_peer(self) -> bool:
        return bool(self.overheads["link"].isin([LOOPBACK]).any())

    @cached_property
    def lines(self) -> list[answer.Line]:
        return [] if self.origin == "emulated" or self.overheads.empty else answer.lines(self.overheads)

    @property
    def provenance(self) -> str:
        counts = pd.concat([line.tests["n"] for line in self.lines]).dropna()
        runs = " to ".join(dict.fromkeys(f"{n:.0f}" for n in (counts.min(), counts.max())))
        words = f"{self.title}: {self.label.origin_in_words} (study: {', '.join(self.studies)})."
        if self.origin == "published" or counts.empty:
            return words
        return f"{words} n = {runs} runs in each test. Trimming: {', '.join(self.trims)}."


def boards_of(studies: Sequence[Findings]) -> list[Board]:
    """All boards of these studies. A paper's conclusion counts as a board, with the name it was given."""
    seen: dict[tuple[str, str, str, bool], list[tuple[Findings, Label]]] = defaultdict(list)
    for findings in studies:
        with_values = {(row["board"], row["origin"]) for row in findings.origins.to_dict("records")}
        for label in (x for x in labels_of([findings]) if (x.name, x.origin) in with_values):
            kind = STAND_IN if label.stand_in else label.origin if label.origin in KINDS else "imported"
            from_sample = findings.source == "sample" and kind != "published"
            seen[label.name, label.origin, kind, from_sample].append((findings, label))
    boards = _with_conclusions([_board(*identity, own) for identity, own in seen.items()], studies)
    return sorted(boards, key=lambda board: (board.rank, -len(board.lines), board.name))


def _with_conclusions(boards: list[Board], studies: Sequence[Findings]) -> list[Board]:
    concluded = {findings.study for findings in studies if len(findings.conclusions)}
    boards = [replace(b, is_detail=b.kind == "published" and concluded >= set(b.studies)) for b in boards]
    for findings in studies:
        for row in findings.conclusions.to_dict("records"):
            named = [b for b in boards if b.kind == "published" and row["board"] in (b.name, b.model)]
            board = named[0] if named else Board(row["board"], "published", "published")
            conclusions = [*(c for c in board.conclusions if c["study"] != findings.study)]
            conclusions.append(row | {"study": findings.study})
            boards = [other for other in boards if other is not board]
            boards.append(replace(board, conclusions=conclusions, is_detail=False))
    return boards


def _board(name: str, origin: str, kind: str, from_sample: bool, seen: list[tuple[Findings, Label]]) -> Board:
    sources = [findings for findings, _ in seen]

    def own(table: str) -> list[dict[str, Any]]:
        every = (row | {"study": s.study} for s in sources for row in getattr(s, table).to_dict("records"))
        mine = (row for row in every if row["board"] == name)
        return [row for row in mine if pd.isna(row.get("origin")) or row["origin"] == origin]

    described = own("origins")
    # Gaps have no origin, and the gaps of a measured board do not apply to its imported results.
    tried = set() if own("imported") else {str(row["platform"]) for row in own("gaps")}
    return Board(
        name,
        origin,
        kind,
        model=next((label.model for _, label in seen if label.model), ""),
        stand_in=seen[0][1].stand_in,
        from_sample=from_sample,
        studies=sorted({each.study for each in sources}),
        profiles=sorted({row["profile"] for row in described} - {""}),
        trims=sorted({each.trim for each in sources}),
        tainted=sum(row["tainted"] for row in own("health")),
        left_out=sum(row.get("left out", 0) for row in own("health")),
        warnings=sorted({row["warning"] for row in own("warnings")}),
        absent=sorted(map(platform_name, tried - {row["platform"] for row in described})),
        overheads=pd.DataFrame(own("overheads"), columns=[*COLUMNS, "study"]).drop_duplicates(),
        costs=pd.DataFrame(own("costs")),
        paragraphs=[(row["start"], row["text"]) for row in own("paragraphs")],
    )
