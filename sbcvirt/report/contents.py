"""What goes into the report, from the executed notebooks: its boards, studies and tables."""

import math
from collections.abc import Sequence

import pandas as pd

from sbcvirt.report import opening
from sbcvirt.report.boards import Board, boards_of
from sbcvirt.report.chapter import Chapter
from sbcvirt.report.executed import Executed
from sbcvirt.report.findings import Findings
from sbcvirt.report.labels import labels_of
from sbcvirt.report.overheads import NUMBERS
from sbcvirt.report.tables import Table

_IN_PERCENT = dict(zip(NUMBERS, ("overhead %", "low", "high"), strict=True))
_COUNTS = ("n", "runs_needed", "more minutes")


class Contents:
    def __init__(self, notebooks: Sequence[Executed]) -> None:
        notebooks = sorted(notebooks, key=lambda notebook: notebook.name)
        findings = [each for notebook in notebooks for each in notebook.findings]
        self.boards = boards_of(findings)
        # The notebooks with the user's own results come first.
        yours = {study for board in self.boards if board.is_yours for study in board.studies}
        notebooks.sort(key=lambda n: all(each.study not in yours for each in n.findings))
        self.chapters = [Chapter.of(number, notebook) for number, notebook in enumerate(notebooks, 1)]
        with_gaps = {str(board) for each in findings for board in each.gaps.get("board", [])}
        self.without_results = sorted(with_gaps - {board.name for board in self.boards})
        self.live = any(each.source == "boards" for each in findings)
        self.software = list(dict.fromkeys(each.software for each in findings if each.software))
        self._labels = [board.label for board in self.boards] + labels_of(findings)
        self.answer = self._table("answer", _answer(self.boards))
        self.tests = self._table("tests", _tests(self.boards))
        self.hardware = self._table("hardware", _hardware(findings))
        self.versions = self._table("versions", _versions(findings))
        self.health = self._table("health", _joined(findings, "health", with_study=True))
        self.warnings = self._table("warnings", _joined(findings, "warnings", with_study=True))
        self.gaps = self._table("gaps", _gaps(findings))

    @property
    def unfolded(self) -> list[Board]:
        """The boards whose answers are open at first. If none is the user's, one recorded board is added."""
        leading = opening.first_few(opening.leading(self.boards, self.live))
        example = [board for board in self.boards if board.from_sample and board.lines][:1]
        if any(board.is_yours for board in leading):
            return leading
        return leading + [board for board in example if board not in leading]

    @property
    def has_averages(self) -> bool:
        return any(not line.is_single for board in self.boards for line in board.lines)

    def tables(self) -> list[Table]:
        own = [self.answer, self.tests, self.hardware, self.versions, self.health, self.warnings, self.gaps]
        shown = [block.content for chapter in self.chapters for block in chapter.notebook.blocks]
        claims = [chapter.claims_table for chapter in self.chapters if chapter.claims]
        return [table for table in (*own, *claims, *shown) if isinstance(table, Table)]

    def _table(self, name: str, cells: pd.DataFrame) -> Table | None:
        return Table(name, cells, boards=self._labels) if len(cells) else None


def _joined(findings: Sequence[Findings], name: str, with_study: bool = False) -> pd.DataFrame:
    return pd.DataFrame(
        ({"study": each.study} if with_study else {}) | row
        for each in findings
        for row in getattr(each, name).to_dict("records")
    )


def _rounded(table: pd.DataFrame) -> pd.DataFrame:
    numbers = {name: table[name].astype(float).round(1) + 0.0 for name in NUMBERS if name in table}
    counts = {name: table[name].astype("Int64") for name in _COUNTS if name in table}
    return table.assign(**numbers, **counts).rename(columns=_IN_PERCENT)


def _answer(boards: Sequence[Board]) -> pd.DataFrame:
    return _rounded(
        pd.DataFrame(
            {"board": board.name, "origin": board.label.origin_in_words}
            | {"platform": line.platform, "resource": line.subject}
            | dict(zip(NUMBERS, (line.overhead, line.low, line.high), strict=True))
            | {"tests": len(line.tests), "verdict": line.verdict}
            | ({"more minutes": math.ceil(line.minutes)} if line.is_open and line.minutes >= 0 else {})
            | ({"health": line.health} if line.health else {})
            for board in boards
            for line in board.lines
        )
    )


def _tests(boards: Sequence[Board]) -> pd.DataFrame:
    columns = [
        "board",
        "origin",
        "study",
        "resource",
        "platform",
        "setup",
        "benchmark",
        "test",
        "n",
        *NUMBERS,
    ]
    tables = [board.overheads.assign(origin=board.label.origin_in_words) for board in boards if board.lines]
    every = pd.concat([pd.DataFrame(), *tables])
    return _rounded(every.reindex(columns=[*columns, "runs_needed", "note"]))


def _hardware(findings: Sequence[Findings]) -> pd.DataFrame:
    """A board is listed once if several studies recorded the same facts for it."""
    boards = _joined(findings, "hardware")
    if boards.empty:
        return boards
    alike = list(boards.columns.drop(["link_mbit", "stand_in"], errors="ignore"))
    fastest_first = boards.sort_values("link_mbit", ascending=False)
    boards = fastest_first.groupby(alike, dropna=False).first().reset_index()[boards.columns]
    return boards.replace({"model": {"unknown": None}}).dropna(axis=1, how="all").convert_dtypes()


def _versions(findings: Sequence[Findings]) -> pd.DataFrame:
    versions = _listing(_joined(findings, "versions"), ["software", "version"], "board")
    return versions.rename(columns={"board": "boards"})


def _gaps(findings: Sequence[Findings]) -> pd.DataFrame:
    gaps = _listing(
        _joined(findings, "gaps", with_study=True), ["study", "board", "platform", "gap"], "benchmark"
    )
    gaps = _listing(gaps, ["study", "board", "benchmark", "gap"], "platform")
    gaps = gaps.reindex(columns=["study", "board", "platform", "benchmark", "gap"])
    return gaps.rename(columns={"platform": "platforms", "benchmark": "benchmarks", "gap": "why"})


def _listing(table: pd.DataFrame, alike: list[str], column: str) -> pd.DataFrame:
    """Merge the rows that agree in the columns `alike`, and list their values of `column`."""
    if table.empty:
        return table
    levels = table.fillna("").astype(str).groupby(alike)[column]
    return levels.agg(lambda names: ", ".join(sorted(set(names)))).reset_index()
