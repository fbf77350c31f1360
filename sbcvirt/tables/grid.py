"""Find the header of a CSV or TSV text, and the cells below it."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import pandas as pd

from sbcvirt.columns import RESERVED, plain_name
from sbcvirt.tables import wide
from sbcvirt.tables.cells import NUMBER_LIKE, CellError, as_text, is_numeric, refuse
from sbcvirt.tables.roles import is_round, is_setting, is_timestamp, numbers_in
from sbcvirt.units import split_unit

_HEADER_WITHIN = 100
_LONGEST_NAME = 120

Split = tuple[int, str, list[str]]  # a line's number, a separator, and the cells that it gives


class NoHeader(CellError):
    """No line names a column of values."""


class Grid(NamedTuple):
    header_line: int
    separator: str
    cells: pd.DataFrame  # text under its headings, indexed by line
    table_above: int | None  # the line that may be the header of another table above this one


def read_grid(text: str, value: str) -> Grid:
    data = text.encode()
    (start, separator, header), above = _find_header(data, value)
    cells = _cells(data, start, separator, header)
    return Grid(start, separator, cells.set_axis([header[place] for place in cells], axis=1), above)


def is_named(heading: str, name: str) -> bool:
    """Whether the heading is this name, in any letter case and with or without a unit."""
    if plain_name(heading) == plain_name(name):
        return True
    return len(heading) < _LONGEST_NAME and plain_name(split_unit(heading)[0]) == plain_name(name)


def _lines(data: bytes, skip: int = 0) -> Iterator[str]:
    return islice(io.TextIOWrapper(io.BytesIO(data), encoding="utf-8"), skip, None)


def _find_header(data: bytes, value: str) -> tuple[Split, int | None]:
    """Of the lines that name a column of values, the one with the most known column names.

    Also returns the number of the first such line above it that has numbers below it, if there is one.
    """
    top = [line[: csv.field_size_limit()] for line in islice(_lines(data), _HEADER_WITHIN)]
    splits = [
        (number, separator, [cell.strip() for cell in next(csv.reader([line], **_dialect(separator)), [])])
        for number, line in enumerate(top, 1)
        for separator in ",;\t"
    ]
    splits = [split for split in splits if any(split[2])] or splits

    def rank(split: Split, places: list[int]) -> tuple[int, ...]:
        known = {place for place, cell in enumerate(split[2]) if plain_name(cell) in RESERVED}
        return len(known.union(places)), len(split[2]), -split[0]

    headers = [(split, places) for split in splits if (places := _value_places(split, splits, value))]
    if not headers:
        best = number, _, cells = max(splits, key=lambda split: rank(split, []))
        raise NoHeader(
            number,
            f"no column is named {value!r} (found: {', '.join(cells)[:200]}). Rename the column of values, "
            "or name it with --value. The table needs a header, then one row per measurement or one column "
            "per system, with commas, semicolons or tabs between cells.",
        ).fixed_by(*_fix(best, splits))
    (start, separator, header), places = max(headers, key=lambda header: rank(*header))
    for number, other, cells in splits:
        full = len(cells) == len(header) and sum(map(bool, cells)) > len(cells) / 2
        if number < start and other == separator and full and re.fullmatch(r"[-+.,\d]+", cells[places[0]]):
            raise CellError(number, f"this row of data is above the header on line {start}. Move it down.")
    earlier = (
        number
        for (number, own, _), columns in headers
        for at, by, row in splits
        if number < at < start and by == own
        if all(place < len(row) and re.fullmatch(NUMBER_LIKE, row[place]) for place in columns)
    )
    return (start, separator, header), next(earlier, None)


def _value_places(split: Split, splits: list[Split], value: str) -> list[int]:
    """Where a line names `value`, or else systems or runs that have numbers below them."""
    number, separator, cells = split
    if named := [place for place, cell in enumerate(cells) if is_named(cell, value)]:
        return named
    # A title in a spreadsheet is one cell and padding.
    if value != "value" or sum(map(bool, cells)) < min(2, len(cells)):
        return []
    below = (row for at, by, row in splits if at > number and by == separator and len(row) >= len(cells))
    rows, by_row = list(islice(below, 3)), "platform" in map(plain_name, cells)
    return [
        place
        for place, cell in enumerate(cells)
        if len(cell) < _LONGEST_NAME
        and any(re.fullmatch(NUMBER_LIKE, row[place]) for row in rows)
        and (wide.run_number(cell) or (wide.is_system(cell) and not by_row))
    ]


def _fix(header: Split, splits: list[Split]) -> list[tuple[str, str]]:
    """Suggest --value for columns that look like measurements. If some have a unit, --ignore the others."""
    number, separator, names = header
    rows = [row for at, by, row in splits if at > number and by == separator and len(row) == len(names)]
    if not rows or len(set(names)) < len(names) or any(re.fullmatch(NUMBER_LIKE, name) for name in names):
        return []
    cells = pd.DataFrame(rows, columns=names)
    numeric = [
        name for name in names if name and is_numeric(cells[name]) and plain_name(name) not in RESERVED
    ]
    numeric = [name for name in numeric if not is_timestamp(name, cells[name])]
    with_unit = [name for name in numeric if not is_setting(name) and "unit" in wide.metric(name)]
    others = [
        name
        for name in numeric
        if name not in with_unit and not is_setting(name) and cells[name].nunique() > len(cells) / 2
        if not all(map(is_round, numbers_in(cells[name])))
    ]
    values = [("--value", name) for name in with_unit or others]
    return values + [("--ignore", name) for name in others if with_unit]


def _dialect(separator: str) -> dict[str, Any]:
    return {"delimiter": separator, "skipinitialspace": True}


def _cells(data: bytes, start: int, separator: str, header: list[str]) -> pd.DataFrame:
    """The text below the header, indexed by line number, without empty rows and repeats of the header."""
    width = max(place for place, name in enumerate(header, 1) if name)
    body = data.split(b"\n", start - 1)[-1]
    lines = _line_numbers(body, start, separator, width)
    cells = pd.read_csv(
        io.BytesIO(body),
        usecols=range(width),
        header=0,
        names=range(width),
        dtype=object,
        na_filter=False,
        skip_blank_lines=False,
        index_col=False,
        **_dialect(separator),
    )
    cells = cells.set_axis(lines)
    blank, repeated = cells, cells
    for place in range(width):
        blank, repeated = _rows_with(blank, place, ""), _rows_with(repeated, place, header[place])
    if len(blank) or len(repeated):
        cells = cells.drop(index=blank.index.union(repeated.index))

    for place in (place for place in range(width) if not header[place]):
        text = as_text(cells.pop(place)).astype(object)
        # pandas and R write their row numbers into a first column with no name.
        if place or not text.dropna().str.isdigit().all():
            refuse(text, text.notna(), f"is in column {place + 1}, which has no name. Name it in the header.")
    return cells


def _line_numbers(body: bytes, start: int, separator: str, width: int) -> pd.Index:
    """Where each row below the header starts. Also checks each row's length, which pandas does not."""
    if b'"' not in body:
        marks = body.removesuffix(b"\n").translate(None, bytes(set(range(256)) - {ord(separator), ord("\n")}))
        count = marks.count(b"\n")
        if marks + b"\n" == f"{separator * (width - 1)}\n".encode() * (count + 1):
            return pd.RangeIndex(start + 1, start + 1 + count)
    reader = csv.reader(_lines(body, 1), strict=True, **_dialect(separator))
    lines, line = [], start + 1
    try:
        for row in reader:
            if len(row) != width and "".join(row[width:] if len(row) > width else row).strip():
                raise CellError(
                    line,
                    f"this row has {len(row)} cells, but the header has {width}: "
                    f"{separator.join(row)[:80]!r}. Give every row all its cells, put quotes around cells "
                    f"that contain {separator!r}, and remove comments.",
                )
            lines.append(line)
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise CellError(line, f"{error}. Look for a quotation mark that is extra or not closed.") from None
    return pd.Index(lines, dtype=int)


def _rows_with(cells: pd.DataFrame, place: int, text: str) -> pd.DataFrame:
    spellings = [cell for cell in cells[place].unique() if cell.strip("\ufeff").strip() == text]
    return cells[cells[place].isin(spellings)] if spellings else cells[:0]
