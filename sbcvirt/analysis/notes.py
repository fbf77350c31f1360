"""Why a comparison decides nothing: a code for programs, and words for people."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Any

import pandas as pd


class Note(StrEnum):
    """docs/statistics.md explains each."""

    ANALOGUE = "analogue"
    NO_DATA = "no_data"
    EMULATED = "emulated"
    WIFI = "wifi"
    NO_BASELINE = "no_baseline"
    SEVERAL_BASELINES = "several_baselines"
    ONE_VALUE = "one_value"
    NON_POSITIVE_MEAN = "non_positive_mean"
    NO_DIRECTION = "no_direction"
    CONDITIONS_DIFFER = "conditions_differ"
    NO_INTERVAL = "no_interval"
    STAND_IN = "stand_in"
    TRIMMING_DECIDES = "trimming_decides"
    OTHER = "other"


WORDS: dict[str, str] = {
    Note.ANALOGUE: "than the claim names, shown as an analogue",
    Note.NO_DATA: "no data",
    Note.EMULATED: "emulated data",
    Note.WIFI: "Wi-Fi link",
    Note.NO_BASELINE: "no baseline",
    Note.SEVERAL_BASELINES: "several baselines",
    Note.ONE_VALUE: "one value only",
    Note.NON_POSITIVE_MEAN: "non-positive mean",
    Note.NO_DIRECTION: "unclear which way is better (set the column 'better')",
    Note.CONDITIONS_DIFFER: "differs",
    Note.NO_INTERVAL: "no interval",
    Note.STAND_IN: "measured on a stand-in, which decides nothing about the paper",
    Note.TRIMMING_DECIDES: "the verdict would be another with the outliers kept",
}

Reasons = dict[str, str]  # the parts of one note, each with its code


def reasons_of(row: Mapping[str, Any]) -> Reasons:
    """The row's own codes come first. A part of the note that a user has written gets one from its words."""
    note, stored = row.get("note"), row.get("note_code")
    codes = [] if pd.isna(stored) else str(stored).split()
    if pd.isna(note):
        return {WORDS.get(code, code): code for code in codes}
    return {part: _code_of(part, codes) for part in str(note or "").split("; ") if part}


def note_columns(notes: Sequence[Reasons]) -> dict[str, pd.Series]:
    return {
        "note": pd.Series(["; ".join(reasons) for reasons in notes], dtype=str),
        "note_code": pd.Series([" ".join(dict.fromkeys(reasons.values())) for reasons in notes], dtype=str),
    }


def has_code(note_codes: pd.Series, *wanted: Note) -> pd.Series:
    return note_codes.str.contains(rf"\b(?:{'|'.join(wanted)})\b", na=False)


def _code_of(part: str, own: list[str]) -> str:
    return next((code for code in (*own, *WORDS) if code in WORDS and WORDS[code] in part), Note.OTHER)
