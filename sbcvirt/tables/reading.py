"""A user's table, read as people save it."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from sbcvirt.columns import DIRECTIONS, NUMBERS, RESERVED, better_by_unit, default_columns, plain_name
from sbcvirt.support.errors import SbcvirtError, unknown_name
from sbcvirt.support.text import read_text, strip_terminal_codes, tell
from sbcvirt.tables import wide, workbook
from sbcvirt.tables.cells import CellError, as_factor, as_numbers, as_text, is_numeric, refuse
from sbcvirt.tables.grid import NoHeader, is_named, read_grid
from sbcvirt.tables.spellings import platform_named, platforms_in, words
from sbcvirt.units import readings, split_unit

_NEEDS = "It needs a header row, then one row per measurement or one column per system."
# Letters and digits from an East Asian keyboard. Its comma and semicolon separate no cells.
_NARROW = {code + 0xFEE0: code for code in range(0x21, 0x7F) if chr(code) not in ',;"'}
_SUMMARY = re.compile(
    r"(?i)\s*((grand )?total|average|avg|(geo(metric)? ?)?mean|median|st(an)?d(ard)?\.? ?dev\w*|sd):?\s*"
)
_REMARKS = re.compile(r"(note|comment|remark)s?")
_REPETITION = re.compile(r"(run|rep|repeat|trial|iteration)(_?(no\.?|nr\.?|number|#))?|#|no\.?")
_BEFORE_NUMBER = r"(?i)^\s*(?:run|rep|trial)?[ _#-]*(?=\d+\s*$)"
_LABELS = ("board", "platform", "benchmark", "metric", "unit")
_LIKE_FACTORS = ("profile", "boot")  # ours, and no factors, but a user may mean a power profile or a disk
_CHOICES = {
    "origin": ("measured", "emulated", "published", "imported"),
    "better": DIRECTIONS,
    "combine": ("sum", "mean"),
}


class NoTable(SbcvirtError):
    """The text has no header that names its values."""


class Sheet(NamedTuple):
    where: str  # starts a message, before a line's number
    name: str
    rows: pd.DataFrame  # indexed by line


def read_table(path: str | Path, value: str = "value") -> pd.DataFrame:
    """One row per measurement of a CSV, TSV or Excel file, with its values in the column `value`.

    `attrs["undirected"]` names the first line that does not tell which way is better, if there is one.
    """
    sheets = read_sheets(path, value)
    table = pd.concat([sheet.rows for sheet in sheets], ignore_index=True)
    for sheet in reversed(sheets):
        if len(lines := sheet.rows.index[undirected(sheet.rows)]):
            table.attrs["undirected"] = f"{sheet.where} {lines[0]}"
    return table


def read_sheets(
    path: str | Path,
    value: str = "value",
    columns: Sequence[str] = (),
    platform_known: bool = False,
    text: str | None = None,
) -> list[Sheet]:
    """The tables in a file, or in its `text`. With `columns`, those hold the values."""
    if Path(path).suffix.lower() not in workbook.SUFFIXES:
        where = f"{path}, line"
        rows = _read(read_text(path) if text is None else text, where, value, columns, platform_known)
        return [Sheet(where, "", rows)]
    sheets, others = [], {}
    for name, content in workbook.read_sheets(path).items():
        where = f"{path}, sheet {name!r}, row"
        known = platform_named(name) in platforms_in(words(name))
        try:
            if content is None:
                raise NoTable(f"{path}, sheet {name!r}, is hidden.")
            rows = _read(content, where, value, columns, platform_known or known, is_sheet=True)
        except NoTable as error:
            others[name] = error
            continue
        lacking = known and "platform" not in rows
        sheets.append(Sheet(where, name, rows.assign(platform=platform_named(name)) if lacking else rows))
    if not sheets:
        raise next(iter(others.values()), NoTable(f"{path} is empty. {_NEEDS}"))
    for name in others:
        tell(f"{path}: left out the sheet {name!r}, which is hidden or has no table of results.")
    return _kept_apart(sheets, value)


def undirected(rows: pd.DataFrame) -> pd.Series:
    """The rows for which neither `better` nor the unit tells which way is better."""
    cells = rows.reindex(columns=["unit", "better", "gap"])
    units = cells["unit"].unique()
    known = [unit for unit in units if better_by_unit(str(unit))]
    if len(known) == len(units):
        return pd.Series(False, index=rows.index)
    return ~cells["unit"].isin(known) & cells["better"].isna() & cells["gap"].isna()


def _kept_apart(sheets: list[Sheet], value: str) -> list[Sheet]:
    """Where only their sheet tells some results apart, it becomes a factor."""
    if len(sheets) == 1:
        return sheets
    labels = [sheet.rows[default_columns(sheet.rows, value)].assign(sheet="") for sheet in sheets]
    # An import turns ms into s, so those two tell nothing apart.
    labels = [own.assign(unit=own["unit"].map(_our_unit)) if "unit" in own else own for own in labels]
    if not pd.concat([own.drop_duplicates() for own in labels]).duplicated().any():
        return sheets
    return [sheet._replace(rows=sheet.rows.assign(sheet=sheet.name)) for sheet in sheets]


def _our_unit(written: object) -> str:
    return min((unit for unit, _ in readings(str(written))), default=str(written))


def _read(
    text: str, where: str, value: str, columns: Sequence[str], platform_known: bool, is_sheet: bool = False
) -> pd.DataFrame:
    text = strip_terminal_codes(text)
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(_NARROW)
    if not text.strip():
        raise NoTable(f"{where.rpartition(',')[0]} is empty. {_NEEDS}")
    try:
        grid = read_grid(text, columns[0] if columns else value)
        start, cells = grid.header_line, grid.cells
        # A workbook's numbers come with decimal points, as between commas.
        separator = "," if is_sheet else grid.separator

        def say(message: str) -> None:
            tell(f"{where} {start}: {message}")

        if grid.table_above:
            say(
                f"left out what stands above this header. If the table from {where.rpartition(' ')[2]} "
                f"{grid.table_above} holds results too, give it a file or a sheet of its own."
            )
        cells = _under_our_names(cells, start, columns or [value], say)
        found = [next((name for name in cells if is_named(name, one)), "") for one in columns or [value]]
        if found[0] and not columns:
            own = value if value in cells else found[0]
            unit = split_unit(own)[1] if plain_name(own) != plain_name(value) else None
            cells = cells.assign(unit=unit) if unit and "unit" not in cells else cells
            return _convert(cells.rename(columns={own: value}), value, separator)
        if columns and "" in found:
            raise CellError(start, str(unknown_name("column", columns[found.index("")], cells.columns)))
        spread = wide.chosen(cells, found, platform_known) if columns else wide.meanings(cells, start, say)
        if not any(spread.values()):
            raise CellError(start, f"no column holds measurements. {_NEEDS}")
        return _convert(wide.stack(cells, spread), value, separator, stacked=True)
    except CellError as error:
        kind = NoTable if isinstance(error, NoHeader) else SbcvirtError
        raise kind(f"{where} {error.line}: {error}") from None


def _under_our_names(
    cells: pd.DataFrame, line: int, values: Sequence[str], say: Callable[[str], None]
) -> pd.DataFrame:
    header = list(cells)
    is_wide = not any(is_named(name, values[0]) for name in header)
    # Where our own names are spelled our way, the spelling of the others is meant too.
    exact = all(name in RESERVED for name in header if plain_name(name) in RESERVED)

    def ours(name: str) -> str:
        plain = plain_name(name)
        if plain == plain_name(values[0]) and (values[0] not in header or not exact):
            return values[0]
        # The case of a unit counts.
        if any(is_named(name, one) for one in values) or (is_wide and split_unit(name)[1]):
            return name
        return name if exact else plain

    names = [ours(name) for name in header]
    for name in names:
        if names.count(name) > 1:
            raise CellError(line, f"two columns are named {name!r}. Rename or remove one.")
    cells = cells.set_axis(names, axis=1)
    for name in (name for name in names if not any(is_named(name, one) for one in values)):
        if _REMARKS.fullmatch(plain_name(name)):
            if cells.pop(name).str.strip().any():
                say(f"left out the column {name!r}. If it tells results apart, rename it.")
        elif name in _LIKE_FACTORS and "run_id" not in cells and cells[name].nunique() > 1:
            say(f"results that differ only in {name!r} are pooled. If it tells them apart, rename it.")
        elif plain_name(name) == "units" and "unit" not in cells:
            cells = cells.rename(columns={name: "unit"})
        elif _REPETITION.fullmatch(plain_name(name)) and "repetition" not in cells:
            numbers = cells[name].str.replace(_BEFORE_NUMBER, "", regex=True)
            # A count of iterations, the same in each row, is a setting.
            if is_numeric(numbers) and (numbers.str.strip().isin(["0", "1"]).any() or numbers.is_unique):
                cells = cells.assign(**{name: numbers}).rename(columns={name: "repetition"})
    return cells


def _convert(cells: pd.DataFrame, value: str, separator: str, stacked: bool = False) -> pd.DataFrame:
    table = pd.DataFrame(index=cells.index)
    for name, column in cells.items():
        if name == value or name in NUMBERS:
            numbers = as_numbers(column.rename(None) if stacked and name == value else column, separator)
            whole = name not in (value, "value", "host_cpu") and (numbers.dropna() % 1 == 0).all()
            table[name] = numbers.astype("Int64") if whole and not (numbers.abs() > 2**53).any() else numbers
        elif name in RESERVED and name not in ("boot", "guest_start", "round_id"):
            lower = name in (*_CHOICES, "platform", "link")
            table[name] = as_text(column, lower=lower, any_case=name in ("board", "benchmark", "metric"))
        else:
            table[name] = as_factor(column, separator)

    for name, choices in _CHOICES.items():
        if name in table and name != value:
            wrong = table[name].notna() & ~table[name].isin(choices)
            refuse(cells[name], wrong, f"is no known {name}. Use {', '.join(choices)}, or rename the column.")
    measured = table["gap"].isna() if "gap" in table else True
    if value == "value" or value not in RESERVED:
        advice = "Fill it in, remove the row, or give the reason in a column named gap."
        refuse(cells[value], table[value].isna() & measured, f"is no {value}. {advice}")
    for name in _LABELS:
        if name in table and not (empty := table[name].isna()).all():
            refuse(
                cells[name], empty & measured, f"is no {name}. Fill it in on every row, and remove totals."
            )
    first = cells.iloc[:, 0]
    if len(first) and first.name != "metric" and _SUMMARY.fullmatch(first.iloc[-1]):
        same = first == first.iloc[-1]
        refuse(first, same & (first.index[same].nunique() == 1), "sums up other rows. Remove that row.")
    return table.assign(origin=table["origin"].fillna("imported") if "origin" in table else "imported")
