"""An Excel workbook's sheets as tab-separated text, with a line for each row."""

import csv
import io
import re
import warnings
import zipfile
from collections import defaultdict
from pathlib import Path
from typing import Any

from sbcvirt.support.errors import SbcvirtError

SUFFIXES = (".xlsx", ".xlsm")
UNPACKED_LIMIT = 200 * 10**6  # each cell takes far more in memory

_SUMS_UP = re.compile(
    r"\b(?:AVERAGE|SUM|MEDIAN|STDEV[.A-Z]*|MIN|MAX|GEOMEAN|SUBTOTAL)\((?:\d+,)?\$?([A-Z]+)\$?\d+:\$?\1\$?\d"
)


def read_sheets(path: str | Path) -> dict[str, str | None]:
    """Each sheet that holds anything, by its name. A hidden one is None."""
    book = _open(path, results=False)
    has_formulas = any(cell.data_type == "f" for sheet in book.worksheets for cell in _cells(sheet))
    results = _open(path, results=True) if has_formulas else book
    return {
        sheet.title: _text(sheet, results[sheet.title]) if sheet.sheet_state == "visible" else None
        for sheet in book.worksheets
        if _cells(sheet)
    }


def _open(path: str | Path, results: bool) -> Any:
    import openpyxl  # slow to import, and most tables are text

    try:
        with Path(path).expanduser().open("rb") as file, warnings.catch_warnings():
            if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) > UNPACKED_LIMIT:
                raise SbcvirtError(
                    f"{path} unpacks to more than the limit of {UNPACKED_LIMIT // 10**6} MB. Save it as CSV."
                )
            warnings.simplefilter("ignore")  # about styles and extensions that it would not save
            return openpyxl.load_workbook(file, data_only=results, keep_links=False)
    except (SbcvirtError, FileNotFoundError, PermissionError):
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise SbcvirtError(
            f"{path} cannot be read as an Excel workbook ({error}). Save it again as .xlsx or CSV, "
            "without a password."
        ) from None


def _cells(sheet: Any) -> list[Any]:
    # iter_rows would make every empty cell up to the last one that has a style.
    return [cell for cell in sheet._cells.values() if cell.value is not None]


def _text(sheet: Any, results: Any) -> str:
    rows: dict[int, dict[int, str]] = defaultdict(dict)
    for cell in _cells(sheet):
        rows[cell.row][cell.column] = _shown(cell, results.cell(cell.row, cell.column).value)
    # A label that is merged downwards belongs to each of its rows. A number may be one measurement.
    for area in sheet.merged_cells.ranges:
        label = rows[area.min_row].get(area.min_col, "")
        if area.min_col == area.max_col and "." not in label.lstrip("0123456789")[:1]:
            for number in rows.keys() & range(area.min_row, area.max_row + 1):
                rows[number][area.min_col] = label
    columns = sorted({column for row in rows.values() for column in row})
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(
        [rows[number].get(column, "") for column in columns] if number in rows else []
        for number in range(1, max(rows) + 1)
    )
    return text.getvalue()


def _shown(cell: Any, value: Any) -> str:
    """A cell's text. A total, or a formula with no stored result, stays a formula so that it is refused."""
    if cell.data_type == "f":
        formula = str(getattr(cell.value, "text", cell.value))
        sums_up = _SUMS_UP.search(formula)
        if (sums_up and sums_up[1] == cell.column_letter) or (value is None and '""' not in formula):
            return formula
    if isinstance(value, int | float) and "%" in re.sub(r'"[^"]*"|\\.', "", cell.number_format):
        return f"{100 * value:g}%"
    return "" if value is None else " ".join(str(value).splitlines())
