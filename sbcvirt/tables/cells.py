"""What the text in a table's column means. Each column is indexed by its line in the file."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd

from sbcvirt.support.errors import SbcvirtError

_PLAIN = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.0|\.[0-9]*[1-9])?(e[+-][0-9]{2})?")
_HUNDREDS = re.compile(r"[0-9]{3}")
_SPACERS = " '\u2019\u00a0\u202f"
NUMBER_LIKE = rf"\s*[-+\u2212]?[.,]?\d[\d.,{_SPACERS}]*(?:[eE][-+]?\d+)?\s*"
# By decimal mark: the mark that groups thousands, and the form of a number.
_STYLES = {
    decimal: (
        grouping,
        re.compile(
            rf"[+-]?(?=[{decimal}]?[0-9])([0-9]*|[1-9][0-9]{{0,2}}([{grouping}{_SPACERS}][0-9]{{3}})+)"
            rf"([{decimal}][0-9]*)?([eE][+-]?[0-9]+)?"
        ),
    )
    for decimal, grouping in (".,", ",.")
}


class CellError(SbcvirtError):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


def refuse(cells: pd.Series, wrong: pd.Series, cause: str) -> None:
    """Raise an error for the first wrong cell, if there is one."""
    if wrong.any():
        place = int(np.argmax(wrong.to_numpy(dtype=bool)))
        text = str(cells.iloc[place])
        raise CellError(cells.index[place], f"{repr(text[:80]) if text.strip() else 'an empty cell'} {cause}")


def is_numeric(cells: pd.Series) -> bool:
    """Whether most of the cells that are filled look like numbers."""
    filled = cells[cells.str.strip() != ""]
    return bool(2 * filled.str.fullmatch(NUMBER_LIKE).sum() > len(filled))


def as_text(cells: pd.Series, lower: bool = False, any_case: bool = False) -> pd.Series:
    """With `any_case`, texts that differ only in letter case are all spelled like the first one."""
    codes, levels = pd.factorize(cells.to_numpy())
    clean = [text.replace("\u00a0", " ").strip() for text in levels]
    if any_case:
        first = {text.casefold(): text for text in reversed(clean)}
        clean = [first[text.casefold()] for text in clean]
    texts = pd.Series([(text.lower() if lower else text) or None for text in clean], dtype=object)
    return texts.infer_objects().take(codes).set_axis(cells.index)


def as_factor(cells: pd.Series, separator: str) -> pd.Series:
    """Numbers or booleans if every cell clearly is one. 007 and the version 5.10 stay text."""
    column = as_text(cells)
    levels = column.dropna().unique().tolist()
    # Read and read are one level. 1m and 1M may be two.
    if all(len(text) > 2 and text.isalpha() for text in levels):
        column = as_text(cells, any_case=True)
    if levels and {text.lower() for text in levels} <= {"true", "false"}:
        return column.map({text: text.lower() == "true" for text in levels}).astype("boolean")
    # Only semicolons imply decimal commas: elsewhere 0,1 may be a list of cores.
    plain = {text: text.replace(",", ".") if separator == ";" else text for text in levels}
    if not all(map(_PLAIN.fullmatch, plain.values())):
        return column
    numbers = column.map({text: float(number) for text, number in plain.items()}).astype(float)
    return numbers.astype("Int64") if all(text.lstrip("-").isdigit() for text in levels) else numbers


def as_numbers(cells: pd.Series, separator: str) -> pd.Series:
    """Numbers with one decimal mark throughout, and NaN for empty cells."""
    if separator != ";":
        with suppress(ValueError):
            if np.isfinite(numbers := cells.to_numpy().astype(float)).all():
                if separator == "\t":
                    _refuse_possible_thousands(cells, ".")
                return pd.Series(numbers, index=cells.index)

    column = as_text(cells).astype(object).str.replace("\u2212", "-")
    levels = set(column.dropna().unique())
    fits = {mark: set(filter(form.fullmatch, levels)) for mark, (_, form) in _STYLES.items()}
    decimal = max(",." if separator == ";" else ".,", key=lambda mark: len(fits[mark]))
    grouping = _STYLES[decimal][0]
    where = _where(cells)
    refuse(
        cells,
        column.isin(levels - fits["."] - fits[","]),
        f"{where} is not a number. Write only the number there, or remove the row.",
    )
    refuse(
        cells,
        column.isin(levels - fits[decimal]),
        f"{where} has a different decimal mark from the other rows. Use {decimal!r} throughout.",
    )
    grouped = {text for text in levels if grouping in text}
    if grouped <= fits[grouping]:
        refuse(
            cells,
            column.isin(grouped),
            f"{where} is ambiguous: {grouping!r} may mark decimals or thousands. "
            f"Write decimals with {decimal!r}, and thousands with no mark.",
        )
    # Only commas between the cells show that a point marks decimals.
    if decimal == "," or separator != ",":
        _refuse_possible_thousands(cells, decimal)
    to_plain = str.maketrans(decimal, ".", grouping + _SPACERS)
    parsed = column.map({text: float(text.translate(to_plain)) for text in levels}).astype(float)
    refuse(cells, np.isinf(parsed), f"{where} is too large to be a measurement. Correct it.")
    return parsed


def _refuse_possible_thousands(cells: pd.Series, mark: str) -> None:
    """In a column that has both 987 and 1,234, the comma may mark thousands, whatever the separator is."""
    levels = cells.unique()
    as_thousands = _STYLES[_STYLES[mark][0]][1]
    if all(as_thousands.fullmatch(text.strip()) for text in levels if mark in text) and any(
        _HUNDREDS.fullmatch(text.strip()) for text in levels
    ):
        refuse(
            cells,
            cells.str.contains(mark, regex=False),
            f"{_where(cells)} is ambiguous: {mark!r} may mark decimals or thousands. Write thousands with "
            "no mark, or give every number its decimals.",
        )


def _where(cells: pd.Series) -> str:
    return f"in column {cells.name!r}" if cells.name else "among the values"
