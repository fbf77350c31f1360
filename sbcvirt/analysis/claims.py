"""Judge a paper's claim by comparing the measured confidence intervals with an accepted range."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from html import escape
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from sbcvirt.analysis import spoiling
from sbcvirt.analysis.notes import (
    WORDS,
    WRONG_SIZE,
    Note,
    Reasons,
    explained,
    has_code,
    note_columns,
    reasons_of,
)
from sbcvirt.support.errors import SbcvirtError, unknown_name

Range = tuple[float, float]
Cases: TypeAlias = pd.DataFrame | Mapping[str, pd.DataFrame]
NEAR = (-5, 5)
NOT_MEASURED = "not measured"
NO_MEASUREMENTS = "no measurements"
_UNMEASURED = (Note.EMULATED, Note.WIFI, Note.NO_BASELINE, Note.NO_DATA, Note.ANALOGUE)
_IN_WORDS = {"overhead_percent": "overhead, %", "change_percent": "change from the baseline, %"}
_NO_EFFECT = {"overhead_percent": 0, "change_percent": 0, "ratio": 1}


def about(percent: float, high: float | None = None) -> tuple[float, float]:
    """The accepted range for a percentage that a paper prints, or for a range of percentages.

    Each end is widened by 2 points or by a quarter of its value, whichever is more. `about(20)` is
    (15, 25), and `about(7, 15)` is (5, 18.75).
    """
    low, high = sorted((percent, percent if high is None else high))
    return low - max(2, abs(low) / 4), high + max(2, abs(high) / 4)


@dataclass(frozen=True, repr=False, eq=False)
class Claim:
    """A claim with its `verdict`. `rows` has the verdict, `note` and `note_code` of each comparison.

    `observed` is the range of the estimates, and `interval` the range of the confidence intervals that gave
    the verdict. `stand_in` shows the verdict that each stand-in would have given.

    `rows` can have four more codes than `compare` gives: `analogue`, `no_interval`, `trimming_decides`, and
    `other` for a note in your own words. The codes are read from `note`, so you may edit that column before
    you make the claim. An existing `note_code` is used only in rows where `note` is missing.
    """

    id: str
    statement: str
    verdict: str
    rows: pd.DataFrame
    quantity: str
    accepted: str
    paper: str
    observed: str
    interval: str
    boards: str
    stand_in: str
    note: str
    figures: str = ""  # their names in the output folder
    analogue: str = ""  # the same test on each platform that replaced one of the paper's

    def record(self) -> dict[str, str]:
        """The claim as a row of claims.csv."""
        heading = {"id": self.id, "verdict": self.verdict, "claim": self.statement}
        return heading | self._details() | {"figures": self.figures, "analogue": self.analogue}

    def _details(self) -> dict[str, str]:
        names = ("quantity", "accepted", "paper", "observed", "interval", "boards", "stand_in", "note")
        return {name: getattr(self, name) for name in names}

    def _lines(self) -> list[tuple[str, str]]:
        analogues = [("analogue, no verdict", each) for each in self.analogue.split("; ")]
        details = self._details() | {"note": explained(self.note)}
        lines = [("claim", self.statement), *details.items(), *analogues]
        return [(name, text) for name, text in lines if text]

    def __repr__(self) -> str:
        return "\n".join([f"{self.id}: {self.verdict}", *(f"  {n}: {text}" for n, text in self._lines())])

    def _repr_html_(self) -> str:
        left = 'style="text-align: left"'
        heading = f'<tr><th colspan="2" {left}>{escape(f"{self.id}: {self.verdict}")}</th></tr>'
        lines = (
            f"<tr><td {left}>{name}</td><td {left}>{escape(text)}</td></tr>" for name, text in self._lines()
        )
        # The class stops MathJax from reading a user's dollar signs as formulas.
        return f'<table class="tex2jax_ignore mathjax_ignore">{heading}{"".join(lines)}</table>'


def judge(
    id: str,
    statement: str,
    comparisons: Cases,
    quantity: str = "overhead_percent",
    accepted: Range | Mapping[str, Range] = NEAR,
    *,
    label: str | None = None,
    paper: str | None = None,
    hardware: str | None = None,
    only: Mapping[str, str] | None = None,
    missing: str | None = None,
    stand_ins: Collection[str] = (),
) -> Claim:
    """Judge each row of `comparisons` by its interval of `quantity`, then each board, then the claim.

    `label` is the quantity in words and `paper` the published value. `hardware` is a regular expression
    for the boards that the claim is about, and `only` has one for each other column that it names, such as
    the platform or the benchmark. The other rows are analogues, and decide nothing. `missing` says why
    there may be nothing to judge. `accepted` is one range, or one for each platform. If `comparisons` is
    a dict with a table for each case, `accepted` can have a range for each case. The boards in `stand_ins`
    are shown, but do not affect the verdict.
    """
    rows = _joined(comparisons) if isinstance(comparisons, Mapping) else comparisons.reset_index(drop=True)
    tables = comparisons.values() if isinstance(comparisons, Mapping) else [comparisons]
    stand_ins = {*stand_ins, *(board for table in tables for board in table.attrs.get("stand_ins", ()))}
    least, most, in_words = _ranges(id, rows, accepted)
    estimate, low, high = _interval(rows, quantity)
    no_interval: Reasons = {f"{WORDS[Note.NO_INTERVAL]} of {quantity}": Note.NO_INTERVAL}
    notes = [
        reasons or (no_interval if lacks else {})
        for reasons, lacks in zip(_notes(rows, hardware, only or {}), low.isna() | high.isna(), strict=True)
    ]
    by_interval = _against_range([low, high], least, most)
    untrimmed = _against_range(_with_outliers(rows, quantity, low, high), least, most)
    for row in np.flatnonzero((by_interval != untrimmed) & (by_interval != "inconclusive")):
        notes[row] = notes[row] or {WORDS[Note.TRIMMING_DECIDES]: Note.TRIMMING_DECIDES}
    columns = note_columns(notes)
    codes = columns["note_code"]
    verdicts = np.select(
        [has_code(codes, *_UNMEASURED), codes != ""], [NOT_MEASURED, "inconclusive"], by_interval
    )
    rows = rows.assign(verdict=verdicts, **columns)
    boards = rows.get("board", pd.Series("", rows.index))
    by_board = {board: _board_verdict(own) for board, own in rows.groupby(boards, sort=False, dropna=False)}
    # A table that names no board could be from a stand-in.
    standing_in = {
        name: own for name, own in by_board.items() if name in stand_ins or (stand_ins and not name)
    }
    by_board |= dict.fromkeys(standing_in, NOT_MEASURED)
    verdict = _overall(by_board.values())

    measured, on_stand_in = verdicts != NOT_MEASURED, boards.isin(standing_in).to_numpy()
    judged = measured & ~on_stand_in
    shown = next(
        (each for each in (judged, measured) if each.any()), ~has_code(codes, Note.EMULATED).to_numpy(bool)
    )
    deciding = shown & (verdicts == _overall(verdicts[shown]))
    rows.loc[on_stand_in, "verdict"] = NOT_MEASURED
    if judged.any():
        notes = [own for own, left_out in zip(notes, on_stand_in, strict=True) if not left_out]
    elif measured.any():
        notes, missing = [], WORDS[Note.STAND_IN]
    remarks = _remarks(notes, verdict, missing) + _states(rows[shown & measured], boards)
    if verdict == "fails" and quantity in _NO_EFFECT:
        zero = _NO_EFFECT[quantity]
        above, below = (least >= zero) & (low > zero), (most <= zero) & (high < zero)
        if (above | below)[judged].all():
            remarks.insert(0, WRONG_SIZE)

    return Claim(
        id,
        statement,
        verdict,
        rows,
        quantity=label or _IN_WORDS.get(quantity, quantity),
        accepted=in_words,
        paper=paper or "",
        observed=_span(estimate[shown]),
        interval=_span(pd.concat([low[deciding], high[deciding]])),
        boards="; ".join(f"{board}: {each}" for board, each in by_board.items() if board != ""),
        stand_in="; ".join(f"{board or 'a stand-in'}: {each}" for board, each in standing_in.items()),
        note="; ".join([*(remark.rstrip(".") for remark in remarks[:-1]), *remarks[-1:]]),
    )


def _joined(cases: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Join the tables, with the column `case`. A case that is missing for a board gets a "no data" row."""
    rows = pd.concat([table.assign(case=name) for name, table in cases.items()], ignore_index=True)
    if "board" not in rows:
        return rows
    present = set(zip(rows["board"], rows["case"], strict=True))
    absent = [
        (board, name) for board in rows["board"].unique() for name in cases if (board, name) not in present
    ]
    lacking = pd.DataFrame(absent, columns=["board", "case"]).assign(note_code=Note.NO_DATA.value)
    return pd.concat([rows, lacking], ignore_index=True) if absent else rows


def _against_range(interval: list[pd.Series], least: Any, most: Any) -> Any:
    low, high = interval
    inside, outside = (low >= least) & (high <= most), (high < least) | (low > most)
    return np.select([inside, outside], ["holds", "fails"], "inconclusive")


def _with_outliers(rows: pd.DataFrame, quantity: str, low: pd.Series, high: pd.Series) -> list[pd.Series]:
    """The interval, moved to where it would lie with the outliers. Its width allows for them already."""
    if quantity == "mean" and "untrimmed_mean" in rows:
        return [end + (rows["untrimmed_mean"] - rows["mean"]).fillna(0) for end in (low, high)]
    basis, one = (quantity, 100) if quantity == "overhead_percent" else ("ratio", 0)
    if quantity not in _NO_EFFECT or not {basis, f"untrimmed_{basis}"} <= set(rows):
        return [low, high]
    factor = ((rows[f"untrimmed_{basis}"] + one) / (rows[basis] + one)).fillna(1)
    zero = 0 if quantity == "ratio" else 100
    return [((end + zero) * factor - zero).round(9) for end in (low, high)]


def _ranges(id: str, rows: pd.DataFrame, accepted: Range | Mapping[str, Range]) -> tuple[Any, Any, str]:
    """The accepted range's ends, for all rows or for each, and the range in words."""
    if not isinstance(accepted, Mapping):
        if not accepted[0] <= accepted[1]:
            raise SbcvirtError(f"The accepted range of claim {id} must be (low, high), not {accepted}.")
        return *accepted, _describe(*accepted)
    words = "; ".join(f"{platform} {_ranges(id, rows, own)[2]}" for platform, own in accepted.items())
    column = "case" if "case" in rows and rows["case"].isin(accepted).any() else "platform"
    platforms = rows.reindex(columns=[column])[column]
    for platform in set(platforms) - set(accepted):
        raise SbcvirtError(
            f"Claim {id} has no accepted range for {platform}. Add one to `accepted`, or remove its rows."
        )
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
        raise SbcvirtError(
            f"{quantity} has no confidence interval. Add the columns {quantity}_low and {quantity}_high."
        )
    ends = [rows[f"{stem}_{end}"] for end in ("low", "high")]
    if (quantity, stem) == ("change_percent", "ratio"):
        ends = [100 * (end - 1) for end in ends]
    return [column.astype(float).round(9) for column in (rows[quantity], *ends)]


def _notes(rows: pd.DataFrame, hardware: str | None, only: Mapping[str, str]) -> list[Reasons]:
    """Each row's note, plus the reasons that other columns show if the table did not come from `compare`."""
    notes = []
    if {"board", "model"} <= set(rows):  # a "no data" row has a board, but no model
        rows = rows.assign(model=rows.groupby("board", dropna=False)["model"].transform("first"))
    for row in rows.astype(object).where(rows.notna(), None).to_dict("records"):
        named = str(row.get("model") or row.get("board") or "")
        reasons = reasons_of(row)
        if row.get("origin") == "emulated" or rows.attrs.get("emulated"):
            reasons[WORDS[Note.EMULATED]] = Note.EMULATED
        if row.get("link") == "wifi":
            reasons[WORDS[Note.WIFI]] = Note.WIFI
        if hardware and not re.search(hardware, named, re.IGNORECASE):
            reasons[f"other hardware {WORDS[Note.ANALOGUE]}"] = Note.ANALOGUE
        for name, pattern in only.items():
            might_be = row.get(name) is None and Note.NO_DATA in reasons.values()
            if not might_be and not re.fullmatch(pattern, str(row.get(name))):
                other = "other" if name.endswith("s") else "another"
                reasons[f"{other} {name} {WORDS[Note.ANALOGUE]}"] = Note.ANALOGUE
        notes.append(reasons)
    return notes


def _remarks(notes: list[Reasons], verdict: str, missing: str | None) -> list[str]:
    """Combine the rows' notes into remarks on the whole claim."""
    remarks = sorted(set().union(*notes))
    no_data, no_baseline = WORDS[Note.NO_DATA], WORDS[Note.NO_BASELINE]
    if verdict != NOT_MEASURED:
        return ["some configurations have no data" if remark == no_data else remark for remark in remarks]
    if missing or not remarks:
        return [missing or NO_MEASUREMENTS, *(r for r in remarks if r not in (no_baseline, no_data))]
    return remarks


def _states(rows: pd.DataFrame, boards: pd.Series) -> list[str]:
    """Which boards were throttled, busy or disturbed."""
    if "health" not in rows:
        return []
    rows = rows[rows["health"].notna() & ~rows["health"].isin([""])]
    states = rows["health"][spoiling.filled(rows, "state_code", "health", spoiling.state_code_of) != ""]
    said = (f"{boards[row]} was a {state}" if boards[row] != "" else state for row, state in states.items())
    return list(dict.fromkeys(said))


def _board_verdict(rows: pd.DataFrame) -> str:
    """A claim about several systems cannot hold while one of them has no data at all."""
    verdict = _overall(rows["verdict"])
    rows = rows[~has_code(rows["note_code"], Note.ANALOGUE)]
    systems = [rows[name] for name in ("case", "platform", "network") if name in rows]
    no_data = has_code(rows["note_code"], Note.NO_DATA, Note.NO_BASELINE)
    lacking = systems and no_data.groupby(systems, dropna=False).all().any()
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
