"""CSV that is safe to open in a spreadsheet."""

import re
from typing import Any, TextIO

import numpy as np
import pandas as pd

from sbcvirt.support.text import unix_lines

_FORMULA = re.compile(r"[\t\n]|\s*[=+@-]")
_NUMBER = re.compile(r"[+-]?[0-9]*\.?[0-9]+([eE][+-]?[0-9]+)?")


def write_csv(frame: pd.DataFrame, file: TextIO) -> None:
    """Write CSV in which text that a spreadsheet would run as a formula starts with an apostrophe."""
    safe = frame.rename(columns=_inert)
    for place, dtype in enumerate(frame.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            column = frame.iloc[:, place]
            safe.isetitem(place, np.array([_inert(cell) for cell in column], dtype=object))
    safe.to_csv(file, index=False, lineterminator="\n")


def _inert(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    text = unix_lines(cell)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
