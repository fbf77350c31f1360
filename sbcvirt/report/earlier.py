"""Read a notebook's findings, and convert those that release 0.1.0 wrote."""

from dataclasses import replace
from typing import Any

import pandas as pd

from sbcvirt.analysis.claims import NOT_MEASURED
from sbcvirt.analysis.notes import WORDS, Note
from sbcvirt.board.facts import stand_in
from sbcvirt.report.claims import verdicts_by_board
from sbcvirt.report.findings import Findings


def read_findings(content: dict[str, Any]) -> Findings:
    found = Findings.from_json(content)
    if "conclusions" in content:
        return found
    hardware = found.hardware
    if "stand_in" not in hardware:
        hardware = hardware.assign(stand_in=[stand_in(row) for row in hardware.to_dict("records")])
    standing_in = {row["board"] for row in hardware.to_dict("records") if pd.notna(row["stand_in"])}
    return replace(
        found,
        hardware=hardware,
        claims=pd.DataFrame(_claim(row, standing_in) for row in found.claims.to_dict("records")),
        # Published rows may be only a paper's worst cases, whose average would be misleading.
        origins=_without_published(found.origins),
        overheads=_without_published(found.overheads),
    )


def _claim(record: dict[str, str], standing_in: set[str]) -> dict[str, str]:
    """If a verdict came only from stand-ins, show it as theirs, and the claim as not measured."""
    judged = {board: own for board, own in verdicts_by_board(record["boards"]).items() if own != NOT_MEASURED}
    theirs = "; ".join(f"{board}: {own}" for board, own in judged.items() if board in standing_in)
    record = {"interval": "", "figures": "", "stand_in": theirs} | record
    if judged and judged.keys() <= standing_in:
        return record | {"verdict": NOT_MEASURED, "boards": "", "note": WORDS[Note.STAND_IN]}
    return record


def _without_published(table: pd.DataFrame) -> pd.DataFrame:
    return table[table["origin"] != "published"] if len(table) else table
