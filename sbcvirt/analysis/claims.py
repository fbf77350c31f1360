"""A paper's claim, judged by where the measured intervals lie against an accepted range."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from sbcvirt.analysis.comparison import EMULATED, NO_BASELINE, NO_DATA, WIFI
from sbcvirt.support.errors import SbcvirtError, unknown_name

Range = tuple[float, float]
NEAR = (-5, 5)
NOT_MEASURED = "not measured"
ANALOGUE = "than the claim names, shown as an analogue"
_UNMEASURED = "|".join((EMULATED, WIFI, NO_BASELINE, NO_DATA, ANALOGUE))
_IN_WORDS = {"overhead_percent": "overhead, %", "change_percent": "change from the baseline, %"}
_NO_EFFECT = {"overhead_percent": 0, "change_percent": 0, "ratio": 1}


def about(percent: float, high: float | None = None) -> tuple[float, float]:
    """The range that a printed percentage, or a printed range of them, stands for."""
    low, high = sorted((percent, percent if high is None else high))
    return low - max(2, abs(low) / 4), high + max(2, abs(high) / 4)


@dataclass(frozen=True, repr=False, eq=False)
class Claim:
    id: str
    statement: str
    verdict: str
    rows: pd.DataFrame
    quantity: str
    accepted: str
    paper: str
    observed: str
    boards: str
    note: str

    def record(self) -> dict[str, str]:
        """The claim as a row of claims.csv."""
        return {"id": self.id, "verdict": self.verdict, "claim": self.statement} | self._details()

    def _details(self) -> dict[str, str]:
        names = ("quantity", "accepted", "paper", "observed", "boards", "note")
        return {name: getattr(self, name) for name in names}

    def __repr__(self) -> str:
        details = (f"  {name}: {text}" for name, text in self._details().items() if text)
        return "\n".join([f"{self.id}: {self.verdict}", f"  claim: {self.statement}", *details])

    def _repr_html_(self) -> str:
        left = 'style="text-align: left"'
        heading = f'<tr><th colspan="2" {left}>{escape(f"{self.id}: {self.verdict}")}</th></tr>'
        lines = (
            f"<tr><td {left}>{name}</td><td {left}>{escape(text)}</td></tr>"
            for name, text in ({"claim": self.statement} | self._details()).items()
            if text
        )
        # The class keeps MathJax off a user's dollar signs.
        return f'<table class="tex2jax_ignore mathjax_ignore">{heading}{"".join(lines)}</table>'


def judge(
    id: str,
    statement: str,
    comparisons: pd.DataFrame,
    quantity: str = "overhead_percent",
    accepted: Range | Mapping[str, Range] = NEAR,
    *,
    label: str | None = None,
    paper: str | None = None,
    hardware: str | None = None,
    only: Mapping[str, str] | None = None,
    missing: str | None = None,
) -> Claim:
    """Judge each row of `comparisons` by its interval of `quantity`, then each board, then the claim.

    `label` is the quantity in words and `paper` the published value. `hardware` is a regular expression
    for the boards that the claim is about, and `only` has one for each other column that it names, such as
    the platform or the benchmark. The other rows are analogues, and decide nothing. `missing` says why
    there may be nothing to judge. `accepted` is one range, or one for each platform.
    """
    rows = comparisons.reset_index(drop=True)
    least, most, in_words = _ranges(id, rows, accepted)
    estimate, low, high = _interval(rows, quantity)
    notes = _notes(rows, hardware, only or {})
    notes = notes.mask((notes == "") & (low.isna() | high.isna()), f"no interval of {quantity}")
    verdicts = np.select(
        [notes.str.contains(_UNMEASURED), notes != "", (low >= least) & (high <= most)],
        [NOT_MEASURED, "inconclusive", "holds"],
        np.where((high < least) | (low > most), "fails", "inconclusive"),
    )
    rows = rows.assign(verdict=verdicts, note=notes)
    boards = rows.get("board", pd.Series("", rows.index))
    by_board = {board: _board_verdict(own) for board, own in rows.groupby(boards, sort=False, dropna=False)}
    verdict = _overall(by_board.values())

    remarks = sorted({reason for note in notes for reason in note.split("; ") if reason})
    if verdict != NOT_MEASURED:
        remarks = ["some configurations have no data" if remark == NO_DATA else remark for remark in remarks]
    if verdict == NOT_MEASURED and (missing or not remarks):
        remarks = [missing or "no measurements", *(r for r in remarks if r not in (NO_BASELINE, NO_DATA))]
    judged = verdicts != NOT_MEASURED
    if "health" in rows:
        states = rows["health"][judged].dropna().astype(str)
        spoiled = states[states.str.endswith(" board")]
        remarks += dict.fromkeys(
            f"{boards[row]} was a {state}" if boards[row] != "" else state for row, state in spoiled.items()
        )
    if verdict == "fails" and quantity in _NO_EFFECT:
        zero = _NO_EFFECT[quantity]
        above, below = (
            (least >= zero) & (low > zero),
            (most <= zero) & (high < zero),
        )
        if (above | below)[judged].all():
            remarks.insert(0, "the direction holds, the size does not")

    return Claim(
        id,
        statement,
        verdict,
        rows,
        quantity=label or _IN_WORDS.get(quantity, quantity),
        accepted=in_words,
        paper=paper or "",
        observed=_span(estimate[judged] if judged.any() else estimate[~notes.str.contains(EMULATED)]),
        boards="; ".join(f"{board}: {each}" for board, each in by_board.items() if board != ""),
        note="; ".join(remarks),
    )


def _ranges(id: str, rows: pd.DataFrame, accepted: Range | Mapping[str, Range]) -> tuple[Any, Any, str]:
    """The accepted range's ends, for all rows or for each, and the range in words."""
    if not isinstance(accepted, Mapping):
        if not accepted[0] <= accepted[1]:
            raise SbcvirtError(f"Claim {id}: give the accepted range as (low, high), not {accepted}.")
        return *accepted, _describe(*accepted)
    words = "; ".join(f"{platform} {_ranges(id, rows, own)[2]}" for platform, own in accepted.items())
    platforms = rows.reindex(columns=["platform"])["platform"]
    for platform in set(platforms) - set(accepted):
        raise SbcvirtError(f"Claim {id}: give {platform} an accepted range too, or leave its rows out.")
    least, most = (
        platforms.map({p: own[end] for p, own in accepted.items()}).astype(float) for end in (0, 1)
    )
    return least, most, words


def _interval(rows: pd.DataFrame, quantity: str) -> list[pd.Series]:
    if rows.empty:
        return [pd.Series(dtype=float)] * 3
    if quantity not in rows:
        raise unknown_name("quantity", quantity, rows.select_dtypes("number").columns)
    stems = [
        quantity,
        {"overhead_percent": "overhead", "change_percent": "ratio", "mean": "ci"}.get(quantity),
    ]
    stem = next((stem for stem in stems if f"{stem}_low" in rows and f"{stem}_high" in rows), None)
    if stem is None:
        raise SbcvirtError(f"{quantity} has no interval. Add the columns {quantity}_low and {quantity}_high.")
    ends = [rows[f"{stem}_{end}"] for end in ("low", "high")]
    if (quantity, stem) == ("change_percent", "ratio"):
        ends = [100 * (end - 1) for end in ends]
    return [column.astype(float).round(9) for column in (rows[quantity], *ends)]


def _notes(rows: pd.DataFrame, hardware: str | None, only: Mapping[str, str]) -> pd.Series:
    """Each row's note, with what a table that did not come from `compare` shows in other ways."""
    notes = []
    for row in rows.astype(object).where(rows.notna(), None).to_dict("records"):
        named = str(row.get("model") or row.get("board") or "")
        reasons = str(row.get("note") or "").split("; ")
        if row.get("origin") == "emulated" or rows.attrs.get("emulated"):
            reasons.append(EMULATED)
        if row.get("link") == "wifi":
            reasons.append(WIFI)
        if hardware and not re.search(hardware, named, re.IGNORECASE):
            reasons.append(f"other hardware {ANALOGUE}")
        for name, pattern in only.items():
            if not re.fullmatch(pattern, str(row.get(name))):
                reasons.append(f"another {name} {ANALOGUE}")
        notes.append("; ".join(dict.fromkeys(filter(None, reasons))))
    return pd.Series(notes, dtype=str)


def _board_verdict(rows: pd.DataFrame) -> str:
    """A claim about several systems cannot hold while one of them has no data at all."""
    verdict = _overall(rows["verdict"])
    rows = rows[~rows["note"].str.contains(ANALOGUE)]
    systems = [rows[name] for name in ("platform", "network") if name in rows]
    lacking = systems and rows["note"].str.contains(NO_DATA).groupby(systems, dropna=False).all().any()
    return "inconclusive" if verdict == "holds" and lacking else verdict


def _overall(verdicts: Iterable[str]) -> str:
    found = set(verdicts)
    return next((verdict for verdict in ("fails", "inconclusive", "holds") if verdict in found), NOT_MEASURED)


def _describe(low: float, high: float) -> str:
    if np.isinf(low) != np.isinf(high):
        return f"at most {high:g}" if np.isinf(low) else f"at least {low:g}"
    return f"from {low:g} to {high:g}"


def _span(estimates: pd.Series) -> str:
    if estimates.isna().all():
        return ""
    low, high = (float(f"{end:.3g}") for end in (estimates.min(), estimates.max()))
    return f"{low:g}" if low == high else _describe(low, high)
