"""Decide which other columns of a table are factors, and which are timestamps or readings taken in a run."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import pandas as pd

from sbcvirt.columns import RESERVED, plain_name
from sbcvirt.tables.cells import NUMBER_LIKE, is_numeric
from sbcvirt.tables.spellings import SETTING, TIMESTAMP, is_platform, words
from sbcvirt.units import split_unit

_WHEN = re.compile(r"(date|time|stamp|day|unix|epoch)+|ts|t|clock|when|(start|end|finish)(ed)?|at|utc|ms|s")
_TIME_OF_DAY = r"(?<!\d)\d?\d:\d\d:\d\d"
_READING = re.compile(
    r"temp(erature)?|fan|rpm|volt(s|age)?|current|amps|power|watts?|energy|freq(uency)?|mhz|clock|load(avg)?"
    r"|cpu|usage|util(i[sz]ation)?|throttled|mem(ory)?|rss|humidity|time|elapsed|uptime|sd|std(d?ev)?"
)
_SAMPLE_ROWS = 1000  # this many rows are enough to show what a column is


class Columns(NamedTuple):
    """What the user has said about a table's columns."""

    values: tuple[str, ...] = ()
    factors: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()


def is_setting(heading: str) -> bool:
    """Whether the heading ends in a word such as threads or size."""
    *before, last = plain_name(heading).split("_")
    return bool(SETTING.fullmatch(last)) and not {"bw", "bandwidth", "rss", "peak", "used"} & {*before}


def is_timestamp(heading: str, cells: pd.Series) -> bool:
    """Whether the column says when each run was made."""
    levels = [text for text in map(str.strip, cells.head(_SAMPLE_ROWS).unique()) if text]
    if not levels or plain_name(heading) in RESERVED:
        return False
    if all(map(_WHEN.fullmatch, words(heading))):
        return all(TIMESTAMP.match(text) or re.search(_TIME_OF_DAY, text) for text in levels)
    return all(re.search(_TIME_OF_DAY, text) and re.search(r"\b\d{4}\b", text) for text in levels)


def platform_column(cells: pd.DataFrame, told: bool) -> str | None:
    """The column that mostly holds platforms. If the path named one (`told`), it must have several."""
    for name in cells:
        levels = [str(level) for level in cells[name].head(_SAMPLE_ROWS).dropna().unique()]
        known = [level for level in levels if is_platform(level)]
        if name not in (*RESERVED, "network") and 2 * len(known) > len(levels) and len(known) > told:
            return str(name)
    return None


def readings(cells: pd.DataFrame, names: Iterable[str], is_logged: bool) -> Iterator[str]:
    """The columns whose numbers were measured and are not settings. An unclear column counts as a setting."""
    platform = "platform" if "platform" in cells else platform_column(cells, told=True)
    for name in names:
        stem = split_unit(name)[0]
        if plain_name(name) in RESERVED or is_setting(stem) or not is_numeric(cells[name].head(_SAMPLE_ROWS)):
            continue
        sides = [own for _, own in cells[name].groupby(cells[platform])] if platform else [cells[name]]
        levels = numbers_in(pd.Series(cells[name].unique()[:_SAMPLE_ROWS], dtype=object))
        are_round = all(map(is_round, levels))
        if all(_is_planned(own, are_round) for own in sides):
            continue
        if sides[1:] and len(set(map(frozenset, sides))) == 1:
            continue
        is_named = any(map(_READING.fullmatch, words(stem)))
        differs_by_run = bool(sides[1:]) and cells[name].nunique() > len(cells) / 2
        if (is_named and is_logged) or (not are_round and (is_logged or is_named or differs_by_run)):
            yield name


def _is_planned(cells: pd.Series, are_round: bool) -> bool:
    """Whether each level has its own group of runs, as when a setting is varied on purpose."""
    counts = cells.value_counts()
    in_blocks = cells.ne(cells.shift()).sum() == len(counts)
    if counts.min() > 1:
        return bool(in_blocks or counts.max() <= 2 * counts.min())
    return are_round and bool(in_blocks)


def numbers_in(cells: pd.Series) -> pd.Series:
    """The approximate numbers, only to classify a column. Empty unless most cells begin with a number."""
    filled = cells.str.extract(f"^({NUMBER_LIKE})(?![-:/\\w])", expand=False).dropna()
    if 2 * len(filled) <= (cells.str.strip() != "").sum():
        return pd.Series(dtype=float)
    plain = filled.str.replace(r"[^\d.,eE-]|[.,](?=\d+[.,])", "", regex=True).str.replace(",", ".")
    return pd.to_numeric(plain, errors="coerce").dropna()


def is_round(number: float) -> bool:
    """Whether a person would choose it for a setting."""
    step = 0.25 if number <= 32 else 5
    return number % step == 0 or number % 8 == 0 or float(f"{number:.1g}") == number
