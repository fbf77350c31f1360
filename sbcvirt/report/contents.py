"""What goes into the report, from the executed notebooks: its boards, studies and tables."""

import math
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from sbcvirt.report.boards import KINDS, Board, boards_of, kind_of
from sbcvirt.report.claims import for_reading
from sbcvirt.report.executed import Executed
from sbcvirt.report.findings import Findings
from sbcvirt.report.overheads import NUMBERS
from sbcvirt.report.tables import Table
from sbcvirt.support import resources

_FLAGS = {"boards": "--board", "experiments": "--experiment", "platforms": "--platform"}
_FLAGS |= {
    name: f"--{name}" for name in ("inventory", "profile", "repetitions", "minutes", "data", "tainted", "out")
}
_IN_PERCENT = dict(zip(NUMBERS, ("overhead %", "low", "high"), strict=True))
_COUNTS = dict.fromkeys(("n", "runs_needed"), "Int64")
_VERDICTS = ("holds", "fails", "inconclusive", "not measured")


@dataclass(frozen=True, eq=False)
class Chapter:
    """One notebook's share of the report."""

    notebook: Executed

    @property
    def kinds(self) -> list[str]:
        found = {
            kind_of(origin, findings)
            for findings in self.notebook.findings
            for origin in findings.origins.get("origin", [])
        }
        return [kind for kind in KINDS if kind in found]

    @cached_property
    def claims(self) -> Table | None:
        claims = _joined(self.notebook.findings, "claims").to_dict("records")
        return _table(f"{self.notebook.name}/claims", pd.DataFrame(map(for_reading, claims)))

    @property
    def tally(self) -> dict[str, int]:
        counts = Counter(self.claims.cells["verdict"] if self.claims else [])
        return {verdict: counts[verdict] for verdict in _VERDICTS if counts[verdict]}

    @property
    def scripts(self) -> list[dict[str, str]]:
        return list(_joined(self.notebook.findings, "commands").to_dict("records"))

    @property
    def command(self) -> str:
        path = Path(self.notebook.source)
        words = ["sbcvirt", "run", path.stem if resources.is_shipped(path) else str(path)]
        for name, value in self.notebook.parameters.items():
            text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
            if text:
                words += [_FLAGS[name], text] if name in _FLAGS else ["-p", name, text]
        return shlex.join(words)


class Contents:
    def __init__(self, notebooks: Sequence[Executed]) -> None:
        chapters = sorted(map(Chapter, notebooks), key=lambda chapter: chapter.notebook.name)
        self.chapters = sorted(chapters, key=lambda c: min(map(KINDS.index, c.kinds), default=len(KINDS)))
        findings = [each for chapter in self.chapters for each in chapter.notebook.findings]
        self.boards = boards_of(findings)
        with_gaps = {str(board) for each in findings for board in each.gaps.get("board", [])}
        self.without_results = sorted(with_gaps - {board.name for board in self.boards})
        self.live = any(each.source == "boards" for each in findings)
        self.software = list(dict.fromkeys(each.software for each in findings))
        self.answer = _table("answer", _answer(self.boards))
        self.tests = _table("tests", _tests(self.boards))
        self.hardware = _table("hardware", _hardware(findings))
        self.versions = _table("versions", _versions(findings))
        self.health = _table("health", _joined(findings, "health", with_study=True))
        self.warnings = _table("warnings", _joined(findings, "warnings", with_study=True))
        self.gaps = _table("gaps", _gaps(findings))

    def tables(self) -> list[Table]:
        own = [self.answer, self.tests, self.hardware, self.versions, self.health, self.warnings, self.gaps]
        shown = [block.content for chapter in self.chapters for block in chapter.notebook.blocks]
        claims = [chapter.claims for chapter in self.chapters]
        return [table for table in (*own, *claims, *shown) if isinstance(table, Table)]


def _table(name: str, cells: pd.DataFrame) -> Table | None:
    return Table(name, cells) if len(cells) else None


def _joined(findings: Sequence[Findings], name: str, with_study: bool = False) -> pd.DataFrame:
    return pd.DataFrame(
        ({"study": each.study} if with_study else {}) | row
        for each in findings
        for row in getattr(each, name).to_dict("records")
    )


def _rounded(table: pd.DataFrame) -> pd.DataFrame:
    numbers = {name: table[name].astype(float).round(1) + 0.0 for name in NUMBERS if name in table}
    return table.assign(**numbers).rename(columns=_IN_PERCENT)


def _answer(boards: Sequence[Board]) -> pd.DataFrame:
    return _rounded(
        pd.DataFrame(
            {"board": board.name, "origin": board.origin, "platform": line.platform, "resource": line.subject}
            | dict(zip(NUMBERS, (line.overhead, line.low, line.high), strict=True))
            | {"tests": len(line.tests), "verdict": line.verdict}
            | ({"more minutes": math.ceil(line.minutes)} if line.is_open and line.minutes >= 0 else {})
            | ({"health": line.health} if line.health else {})
            for board in boards
            for line in board.lines
        )
    )


def _tests(boards: Sequence[Board]) -> pd.DataFrame:
    columns = ["board", "study", "resource", "platform", "setup", "benchmark", "test", "n", *NUMBERS]
    every = pd.concat([pd.DataFrame(), *(board.overheads for board in boards if board.origin != "emulated")])
    return _rounded(every.reindex(columns=[*columns, "runs_needed", "note"]).astype(_COUNTS))


def _hardware(findings: Sequence[Findings]) -> pd.DataFrame:
    """A board that several studies saw alike is listed once."""
    boards = _joined(findings, "hardware")
    if boards.empty:
        return boards
    alike = list(boards.columns.drop("link_mbit"))
    boards = boards.groupby(alike, dropna=False)["link_mbit"].max().reset_index()[boards.columns]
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
    """One row for those that are `alike`, which lists what they have in `column`."""
    if table.empty:
        return table
    levels = table.fillna("").astype(str).groupby(alike)[column]
    return levels.agg(lambda names: ", ".join(sorted(set(names)))).reset_index()
