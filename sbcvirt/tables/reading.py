"""Read a user's table, in the formats that spreadsheets and scripts commonly write."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from sbcvirt.columns import DIRECTIONS, NUMBERS, RESERVED, better_by_unit, default_columns, plain_name
from sbcvirt.support.errors import SbcvirtError
from sbcvirt.support.text import NotText, read_text, strip_terminal_codes, tell
from sbcvirt.tables import roles, wide, workbook
from sbcvirt.tables.cells import CellError, as_factor, as_numbers, as_text, is_numeric, refuse
from sbcvirt.tables.grid import Grid, NoHeader, is_named, read_grid
from sbcvirt.tables.roles import Columns
from sbcvirt.tables.spellings import is_platform, platform_named
from sbcvirt.units import readings, split_unit

_NEEDS = "It needs a header row, then one row per measurement or one column per system."
# Letters and digits from an East Asian keyboard. Its comma and semicolon separate no cells.
_NARROW = {code + 0xFEE0: code for code in range(0x21, 0x7F) if chr(code) not in ',;"'}
_SUMMARY = re.compile(
    r"(?i)\s*((grand )?total|average|avg|(geo(metric)? ?)?mean|median|st(an)?d(ard)?\.? ?dev\w*|sd):?\s*"
)
_REMARKS = re.compile(r"(note|comment|remark)s?")
REPETITION = re.compile(
    r"(run|rep|repeat|replicate|trial|attempt|round|iter|iteration)(_?(no\.?|nr\.?|number|#))?|#|no\.?"
)
_BEFORE_NUMBER = r"(?i)^\s*(?:run|rep|trial)?[ _#-]*(?=\d+\s*$)"
_ONE_NUMBER = re.compile(r"[-+]?(?=.*\d)(\d*|\d{1,3}([,.'\s]\d{3})+)([.,]\d+)?([eE][-+]?\d+)?")
_MANIFEST = "campaign.json"  # as in campaign.store, which is built on this module
_AS_IT_IS = Columns()
_LABELS = ("board", "platform", "benchmark", "metric", "unit")
_LIKE_FACTORS = ("profile", "boot")  # sbcvirt's own columns, but a user may mean them as factors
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
    readings: Sequence[str] = ()  # columns of other readings, such as a temperature, which were left out
    named: Sequence[str] = ()  # the columns that the user has named and that this sheet has


def read_table(path: str | Path, value: str = "value", factors: Sequence[str] = ()) -> pd.DataFrame:
    """One row per measurement of a CSV, TSV or Excel file, with its values in the column `value`.

    `attrs["undirected"]` names the first line that does not show whether higher or lower is better, if any.
    """
    sheets = read_sheets(path, value, Columns(factors=tuple(factors)))
    table = pd.concat([sheet.rows for sheet in sheets], ignore_index=True)
    for sheet in reversed(sheets):
        if len(lines := sheet.rows.index[undirected(sheet.rows)]):
            table.attrs["undirected"] = f"{sheet.where} {lines[0]}"
    return table


def read_sheets(
    path: str | Path,
    value: str = "value",
    columns: Columns = _AS_IT_IS,
    platform_known: bool = False,
    text: str | None = None,
) -> list[Sheet]:
    """The tables in a file, or in its `text`."""
    if Path(path).suffix.lower() not in workbook.SUFFIXES:
        where = f"{path}, line"
        try:
            return [_read(read_text(path) if text is None else text, where, value, columns, platform_known)]
        except (NoTable, NotText):
            _refuse_part_of_campaign(Path(path))
            raise
    sheets, others = [], {}
    for name, content in workbook.read_sheets(path).items():
        where = f"{path}, sheet {name!r}, row"
        known = is_platform(name)
        try:
            if content is None:
                raise NoTable(f"{path}, sheet {name!r}, is hidden.")
            sheet = _read(content, where, value, columns, platform_known or known, is_sheet=True)
        except NoTable as error:
            others[name] = error
            continue
        own = {"platform": platform_named(name)} if known and "platform" not in sheet.rows else {}
        sheets.append(sheet._replace(name=name, rows=sheet.rows.assign(**own)))
    if not sheets:
        raise next(iter(others.values()), NoTable(f"{path} is empty. {_NEEDS}"))
    for name in others:
        tell(f"{path}: left out the sheet {name!r}, which is hidden or has no table of results.")
    return _kept_apart(sheets, value)


def _refuse_part_of_campaign(file: Path) -> None:
    manifest = file.expanduser().with_name(_MANIFEST)
    if (file.name == _MANIFEST or ".jsonl" in file.suffixes) and manifest.is_file():
        raise SbcvirtError(
            f"{file} is only one file of a campaign. Name the campaign's folder instead: {file.parent}"
        ) from None


def undirected(rows: pd.DataFrame) -> pd.Series:
    """The rows for which neither `better` nor the unit shows whether higher or lower is better."""
    cells = rows.reindex(columns=["unit", "better", "gap"])
    units = cells["unit"].unique()
    known = [unit for unit in units if better_by_unit(str(unit))]
    if len(known) == len(units):
        return pd.Series(False, index=rows.index)
    return ~cells["unit"].isin(known) & cells["better"].isna() & cells["gap"].isna()


def _kept_apart(sheets: list[Sheet], value: str) -> list[Sheet]:
    """If some results differ only in their sheet, add the sheet's name as a factor."""
    if len(sheets) == 1:
        return sheets
    labels = [sheet.rows[default_columns(sheet.rows, value)].assign(sheet="") for sheet in sheets]
    # An import converts ms to s, so those two units do not distinguish results.
    labels = [own.assign(unit=own["unit"].map(_standard_unit)) if "unit" in own else own for own in labels]
    if not pd.concat([own.drop_duplicates() for own in labels]).duplicated().any():
        return sheets
    return [sheet._replace(rows=sheet.rows.assign(sheet=sheet.name)) for sheet in sheets]


def _standard_unit(written: object) -> str:
    return min((unit for unit, _ in readings(str(written))), default=str(written))


def _read(
    text: str, where: str, value: str, said: Columns, platform_known: bool, is_sheet: bool = False
) -> Sheet:
    text = strip_terminal_codes(text)
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(_NARROW)
    if not text.strip():
        raise NoTable(f"{where.rpartition(',')[0]} is empty. {_NEEDS}")
    try:
        if is_bare(text):
            lines = pd.Series(text.split("\n")).rename(lambda line: line + 1)
            return Sheet(where, "", _convert(lines[lines.str.strip() != ""].to_frame(value), value, "\t"))
        grid, columns = _grid(text, value, said.values)
        start, cells = grid.header_line, grid.cells
        # A workbook's numbers always have decimal points, like those of a comma-separated file.
        separator = "," if is_sheet else grid.separator

        def say(message: str) -> None:
            tell(f"{where} {start}: {message}")

        if grid.table_above:
            say(
                f"left out everything above this header. If the table from {where.rpartition(' ')[2]} "
                f"{grid.table_above} also has results, move it to its own file or sheet."
            )
        cells = _with_standard_names(cells, start, columns or [value], say)
        found = [next((name for name in cells if is_named(name, one)), "") for one in columns or [value]]
        named = [*columns, *(own for own in (*said.factors, *said.ignored) if _among(cells, [own]))]
        cells, noted = _without_notes(cells, found, said, say)
        if found[0] and not columns:
            own = value if value in cells else found[0]
            unit = split_unit(own)[1] if plain_name(own) != plain_name(value) else None
            cells = cells.assign(unit=unit) if unit and "unit" not in cells else cells
            return Sheet(
                where, "", _convert(cells.rename(columns={own: value}), value, separator), noted, named
            )
        free = cells.drop(columns=_among(cells, said.factors))
        spread = wide.chosen(cells, found, platform_known) if columns else wide.meanings(free, start, say)
        if not any(spread.values()):
            raise CellError(start, f"no column has measurements. {_NEEDS}")
        return Sheet(
            where, "", _convert(wide.stack(cells, spread), value, separator, stacked=True), noted, named
        )
    except CellError as error:
        kind = NoTable if isinstance(error, NoHeader) else SbcvirtError
        raise kind(f"{where} {error.line}: {error}").fixed_by(*error.flags) from None


def _grid(text: str, value: str, named: Sequence[str]) -> tuple[Grid, list[str]]:
    """The table, and the `named` columns that it has. The tables of one folder may have different ones."""
    # `latency (ms)` also names a column `latency`, and gives it a unit.
    plain = {plain_name(split_unit(name)[0]): name for name in named if name.endswith(")")}
    failures = []
    for name in (*named, *plain, value):
        try:
            grid = read_grid(text, name)
        except NoHeader as error:
            failures.append(error)
            continue
        cells = grid.cells
        if name == value and name not in named:
            return grid, []
        heads = [
            head for head in cells if list(cells).count(head) > 1 or not roles.is_timestamp(head, cells[head])
        ]
        exact = [own for own in named if any(is_named(head, own) for head in heads)]
        units = {head: own for head in heads if (own := plain.get(plain_name(head))) and own not in exact}
        if columns := [own for own in named if own in (*exact, *units.values())]:
            return grid._replace(cells=cells.rename(columns=units)), columns
    raise failures[0]


def is_bare(text: str) -> bool:
    """Whether each line is one number. Lines such as 1,950 and 2,948 are numbered runs with no header."""
    counted = []
    for line in re.finditer(r"\S.*", text):
        if not (number := _ONE_NUMBER.fullmatch(line[0].strip())):
            return False
        counted.append(re.sub(r"[, ].*|^[^, ]*$", "", number[0]))
    in_turn = ([str(first + n) for n in range(len(counted))] for first in (0, 1))
    return bool(counted) and (len(counted) < 2 or counted not in in_turn)


def _among(cells: pd.DataFrame, names: Sequence[str]) -> list[str]:
    return [heading for heading in cells if any(is_named(heading, name) for name in names)]


def _without_notes(
    cells: pd.DataFrame, values: list[str], said: Columns, say: Callable[[str], None]
) -> tuple[pd.DataFrame, list[str]]:
    """Leave out timestamps and other readings. Returns the remaining cells, and the readings' names."""
    ignored = [name for name in _among(cells, said.ignored) if name not in values]
    others = [name for name in cells if name not in (*values, *ignored, *_among(cells, said.factors))]
    # A campaign's own rows have no such columns.
    others = [] if {"run_id", "origin"} <= set(cells) else others
    timestamps = [name for name in others if roles.is_timestamp(name, cells[name])]
    others = [name for name in others if name not in timestamps]
    # Beside a column for each system, a row's other cells apply to all systems.
    is_long = values[0] and not any(map(wide.is_system, values))
    noted = list(roles.readings(cells, others, bool(timestamps))) if is_long else []
    for names, why in ((timestamps, "says when a run was made"), (noted, "seems to be another measurement")):
        for name in names:
            say(f"left out the column {name!r}, which {why}. If it is a factor, import it with --factor.")
    return cells.drop(columns=[*ignored, *timestamps, *noted]), noted


def _with_standard_names(
    cells: pd.DataFrame, line: int, values: Sequence[str], say: Callable[[str], None]
) -> pd.DataFrame:
    header = list(cells)
    is_wide = not any(is_named(name, values[0]) for name in header)
    # If sbcvirt's own columns are spelled exactly, the other headings keep their spelling too.
    exact = all(name in RESERVED for name in header if plain_name(name) in RESERVED)

    def ours(name: str) -> str:
        plain = plain_name(name)
        if plain == plain_name(values[0]) and (values[0] not in header or not exact):
            return values[0]
        # The letter case of a unit matters.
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
                say(f"left out the column {name!r}. If it is a factor, rename it.")
        elif name in _LIKE_FACTORS and "run_id" not in cells and cells[name].nunique() > 1:
            say(f"results that differ only in {name!r} are counted together. If it is a factor, rename it.")
        elif plain_name(name) == "units" and "unit" not in cells:
            cells = cells.rename(columns={name: "unit"})
        elif REPETITION.fullmatch(plain_name(name)) and "repetition" not in cells:
            numbers = cells[name].str.replace(_BEFORE_NUMBER, "", regex=True)
            # A count of iterations, the same in each row, is a setting.
            if is_numeric(numbers) and (roles.numbers_in(numbers).isin([0, 1]).any() or numbers.is_unique):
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
            refuse(
                cells[name],
                wrong,
                f"is not valid in the column {name}. Use one of {', '.join(choices)}, or rename the column.",
            )
    measured = table["gap"].isna() if "gap" in table else True
    if value == "value" or value not in RESERVED:
        advice = "Fill it in, remove the row, or give the reason in a column named gap."
        refuse(cells[value], table[value].isna() & measured, f"is not allowed as the {value}. {advice}")
    for name in _LABELS:
        if name in table and not (empty := table[name].isna()).all():
            refuse(
                cells[name],
                empty & measured,
                f"is not allowed as the {name}. Fill it in on every row, and remove rows of totals.",
            )
    first = cells.iloc[:, 0]
    if len(first) and first.name != "metric" and _SUMMARY.fullmatch(first.iloc[-1]):
        same = first == first.iloc[-1]
        refuse(first, same & (first.index[same].nunique() == 1), "summarizes other rows. Remove that row.")
    return table.assign(origin=table["origin"].fillna("imported") if "origin" in table else "imported")
