"""Why a comparison cannot be judged: a code for programs, a short note for tables, and a sentence."""

import re
from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Any

import pandas as pd


class Note(StrEnum):
    """The values of the column `note_code`. docs/reference/statistics.md explains each."""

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

WRONG_SIZE = "the direction holds, the size does not"

_EXPLAINED = {
    WORDS[Note.NO_DATA]: "there are no results",
    WORDS[Note.EMULATED]: "the board is emulated",
    WORDS[Note.WIFI]: "the board uses Wi-Fi, whose speed varies too much",
    WORDS[Note.NO_BASELINE]: "the baseline has no matching result",
    WORDS[Note.SEVERAL_BASELINES]: "the baseline has more than one matching result",
    WORDS[Note.ONE_VALUE]: "a single run gives no confidence interval",
    WORDS[Note.NON_POSITIVE_MEAN]: "a mean is zero or negative",
    WORDS[Note.NO_DIRECTION]: "it is unclear whether higher or lower is better (set the column 'better')",
    WORDS[Note.TRIMMING_DECIDES]: "the verdict changes if the outliers are kept",
    WRONG_SIZE: "the effect has the claimed direction, but not the claimed size",
}
_CONDITIONS = {
    "core": "the runs used different CPU cores",
    "governor": "the runs used different CPU governors",
    "tool_version": "the runs used different versions of the tool",
    "sizes": "the runs used different benchmark settings",
    "word_bits": "the systems have different word sizes",
    "page_kib": "the systems have different page sizes",
    "health": "the board was not in the same state in all runs",
}
_DIFFERS = re.compile(rf"({'|'.join(_CONDITIONS)}) {WORDS[Note.CONDITIONS_DIFFER]}( \(.*)?", re.DOTALL)

Reasons = dict[str, str]  # the parts of one note, each with its code


def explained(note: str) -> str:
    """A cell of the column `note`, with each part as a clause that can follow "because"."""

    def clause(part: str) -> str:
        if found := _DIFFERS.fullmatch(part):
            return _CONDITIONS[found[1]] + (found[2] or "")
        return _EXPLAINED.get(part, part)

    return "; ".join(map(clause, note.split("; ")))


def reasons_of(row: Mapping[str, Any]) -> Reasons:
    """Split a row's note into its parts, and find each part's code from its text.

    The codes stored in the row are tried first. If the row has no note, they are used as they are.
    """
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
