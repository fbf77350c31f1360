"""A claim's record, shortened for reading."""

import re
from collections import defaultdict
from dataclasses import dataclass

from sbcvirt.analysis.claims import NOT_MEASURED
from sbcvirt.analysis.notes import WORDS, Note, Reasons, explained, reasons_of
from sbcvirt.report.answer import listed


@dataclass(frozen=True, eq=False)
class Judged:
    anchor: str
    record: dict[str, str]  # as in claims.csv

    @property
    def number(self) -> str:
        return self.record["id"].rpartition("-")[2]

    @property
    def verdict(self) -> str:
        return self.record["verdict"]

    @property
    def figures(self) -> list[str]:
        return self.record["figures"].split()

    @property
    def observed(self) -> str:
        return self._with_unit(self.record["observed"].removeprefix("from "))

    @property
    def interval(self) -> str:
        return self._with_unit(self.record["interval"].removeprefix("from "))

    @property
    def accepted(self) -> str:
        return self._with_unit(self.record["accepted"])

    @property
    def quantity(self) -> str:
        return self.record["quantity"].removesuffix(", %")

    @property
    def boards(self) -> str:
        """Each verdict with its boards. Stand-ins are left out."""
        theirs = verdicts_by_board(self.record["stand_in"])
        own = {
            b: verdict for b, verdict in verdicts_by_board(self.record["boards"]).items() if b not in theirs
        }
        return _by_verdict(own) if set(own.values()) != {NOT_MEASURED} else ""

    @property
    def on_stand_ins(self) -> str:
        """The verdicts that the stand-ins would have given."""
        theirs = verdicts_by_board(self.record["stand_in"])
        return _by_verdict({board: verdict for board, verdict in theirs.items() if verdict != NOT_MEASURED})

    @property
    def is_only_on_stand_ins(self) -> bool:
        """Whether all the values shown were measured on stand-ins."""
        theirs = verdicts_by_board(self.record["stand_in"]).keys()
        if self.on_stand_ins:
            return self.verdict == NOT_MEASURED
        return bool(theirs) and theirs >= verdicts_by_board(self.record["boards"]).keys()

    @property
    def note(self) -> str:
        reasons = reasons_of(self.record)
        return _briefly({words: code for words, code in reasons.items() if code != Note.STAND_IN})

    @property
    def explanation(self) -> str:
        return explained(self.note)

    @property
    def analogues(self) -> list[str]:
        """One for each substitute and board. The findings of release 0.1.0 have none."""
        return [_with_minus(each) for each in self.record.get("analogue", "").split("; ") if each]

    def row(self) -> dict[str, str]:
        """A row for the exports. A value from a stand-in is marked in its own cell."""
        whose = " (on a stand-in)" if self.observed and self.is_only_on_stand_ins else ""
        stand_ins = f"a stand-in decides nothing: {self.on_stand_ins}" if self.on_stand_ins else ""
        return {
            "no.": self.number,
            "verdict": self.verdict,
            "claim": self.record["claim"],
            "paper": self.record["paper"],
            "ours": self.observed + whose,
            "interval": self.interval,
            "quantity": self.record["quantity"],
            "accepted": self.record["accepted"],
            "note": "; ".join(filter(None, (self.boards, stand_ins, self.note))),
            "analogue, no verdict": "; ".join(self.analogues),
        }

    def _with_unit(self, text: str) -> str:
        unit = "%" if text and ", %" in self.record["quantity"] else ""
        return _with_minus(text).replace(";", f"{unit};") + unit


def in_order(text: str) -> list[str]:
    """A key that sorts 2 before 10."""
    return [part.zfill(9) if part.isdecimal() else part for part in re.split(r"(\d+)", text)]


def verdicts_by_board(text: str) -> dict[str, str]:
    """Parse text such as `a: holds; b: fails`."""
    parts = (part.rpartition(": ") for part in text.split("; ") if part)
    return {board: verdict for board, _, verdict in parts}


def _with_minus(text: str) -> str:
    return re.sub(r"(?<![\w.])-(?=\d)", "\N{MINUS SIGN}", text)


def _by_verdict(verdicts: dict[str, str]) -> str:
    names = defaultdict(list)
    for board, verdict in verdicts.items():
        names[verdict].append(board)
    return "; ".join(f"{verdict} on {listed(own)}" for verdict, own in names.items())


def _briefly(reasons: Reasons) -> str:
    rest = [words for words, code in reasons.items() if code != Note.ANALOGUE]
    others = [words.removesuffix(f" {WORDS[Note.ANALOGUE]}") for words in reasons if words not in rest]
    return "; ".join([f"an analogue, with {listed(others)}", *rest] if others else rest)
