"""Read one log or table, and label its runs."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from sbcvirt.benchmarks import BENCHMARKS
from sbcvirt.benchmarks.checks import NoResult, NotRead
from sbcvirt.columns import factors
from sbcvirt.importing import logs, table_runs
from sbcvirt.importing.labels import FromPath, from_path, meaningful_words, relevant_parts, title
from sbcvirt.importing.request import Request
from sbcvirt.importing.runs import Labels, Source
from sbcvirt.support.errors import ParseError, SbcvirtError
from sbcvirt.support.text import NotText, plain_text, read_text
from sbcvirt.tables import workbook
from sbcvirt.tables.cells import CellError
from sbcvirt.tables.reading import NoTable, is_bare, read_sheets
from sbcvirt.tables.spellings import platforms_in, words

_TABLES = (".csv", ".tsv", *workbook.SUFFIXES)
_MEANT_AS_RESULTS = (".xls", ".ods", ".numbers", ".txt", ".log", ".out", ".json")
_OF_A_TABLE = ("metric", "unit", "better")


class Unrecognised(SbcvirtError):
    """A file that holds no results, such as a folder's README."""


class Unlabelled(SbcvirtError):
    """A file of results whose board or platform is not known."""

    def __init__(self, path: str, missing: list[str], doubt: str = "", platform: str | None = None) -> None:
        flags = " and ".join(f"--{name}" for name in missing)
        fields = " and ".join(f"{{{name}}}" for name in missing)
        super().__init__(
            f"{path} does not name its {' or '.join(missing)}.{doubt} "
            f"Add {flags}, or a --pattern with {fields}."
        )
        self.missing = missing
        self.platform = platform  # where only the board is missing


def read_file(path: Path, source: Path, request: Request) -> Source:
    """`source` is what the user named: the file, or a folder above it."""
    parts = relevant_parts(path, source)
    matches = filter(None, (pattern.read(path, parts) for pattern in request.patterns))
    if not (said := next(matches, None) if request.patterns else from_path(parts)):
        raise Unrecognised(f"{path} does not match --pattern. If it has results, add a --pattern for it.")
    given = said.given | request.labels
    found = Source(str(path), "/".join([*parts[-3:-1], path.name]), set(said.words), set(said.pooled))
    # A word of the path that a flag has replaced may still distinguish two files.
    found.words |= {
        str(said.labels[name]) for name in given if said.labels.get(name, given[name]) != given[name]
    }
    found.words |= {str(said.given[name]) for name in _OF_A_TABLE if name in said.given}
    if not said.board_is_sure and "board" not in given:
        found.guessed_board = said.labels.get("board")
    if said.platform_above and "platform" not in given:
        found.platform_folder = (
            path.absolute().parent.resolve().joinpath(path.name).parents[said.platform_above - 1]
        )
    suffix = path.suffix.lower()
    try:
        text = None if suffix in workbook.SUFFIXES else read_text(path)
    except NotText as error:
        is_meant = suffix in (*_TABLES, *_MEANT_AS_RESULTS) or path == source
        raise error if is_meant else Unrecognised(f"{path} is not a text file.") from None
    # A tool's name in the path may describe the folder and not this file, so only benchmark=NAME decides.
    is_named = any("benchmark=" in part for part in parts)
    benchmark = given.get("benchmark", said.labels.get("benchmark") if is_named else None)
    # A file that a pattern calls sysbench may hold any of its tests.
    tool = None if said.given.get("benchmark") in BENCHMARKS else benchmark
    if text and is_bare(text) and not given.keys() & {"unit", "better"}:
        raise Unrecognised(
            f"{path} has only numbers. If they are results, add their unit, such as --set unit=s."
        ).fixed_by(table_runs.NO_VERDICT)
    # A .csv file is read as a table first, since its cells may quote a tool. It may also be perf's -x output.
    if suffix not in _TABLES and text and _read_log(found, text, said, given, tool):
        return found
    try:
        _read_table(found, text, parts, said, request)
    except NoTable as error:
        if suffix in _TABLES:
            try:
                if text and _read_log(found, text, said, given, tool):
                    return found
            except ParseError as cause:
                if isinstance(cause, NotRead):
                    raise
            raise
        if benchmark in BENCHMARKS and _read_log(found, str(text), said, given, benchmark, force=True):
            return found
        raise Unrecognised(
            f"{path} is neither a table of results nor the output of a tool that sbcvirt knows. If it "
            "has only a tool's result rows, name the tool with --benchmark."
        ) from error
    return found


def _read_log(
    found: Source, text: str, said: FromPath, given: Labels, benchmark: str | None, force: bool = False
) -> bool:
    log, unit = plain_text(text), str(given.get("unit", ""))
    try:
        runs = logs.read_runs(log, found.path, benchmark, force, given=said.labels | given, unit=unit)
    except NoResult as error:
        raise Unrecognised(error) from None
    if not runs:
        return False
    found.runs, found.log = runs, log
    tools = list(dict.fromkeys(run.labels["benchmark"] for run in runs))
    if benchmark and len(tools) > 1:
        raise SbcvirtError(
            f"{found.path} has results of {' and '.join(tools)}, and one benchmark name would mix them. "
            "Split it into one file for each tool."
        )
    checked = set(factors(given)) - {"direction"}
    for run in runs:
        name = benchmark or run.labels["benchmark"]
        for own, level in (*run.labels.items(), *run.variants):
            if own in checked and str(level) != str(given[own]):
                raise SbcvirtError(
                    f"{found.path}, from line {run.line}: the log has {own}={level}, not "
                    f"{given[own]}. Remove {own} from the command, or use another name for it."
                )
        labels = said.labels | run.labels | given | {"benchmark": name}
        run.labels = {key: level for key, level in labels.items() if key not in _OF_A_TABLE}
        run.values = [value._replace(benchmark=name) for value in run.values]
        run.repetition = said.repetition
        _require_labels(found.path, run.labels, said)
    return True


def _read_table(found: Source, text: str | None, parts: list[str], said: FromPath, request: Request) -> None:
    given = said.given | request.labels
    platform_known = "platform" in given or "platform" in said.labels
    sheets = read_sheets(found.path, "value", request.columns, platform_known, text)
    paths = [
        from_path([*parts, sheet.name]) if sheet.name and not request.patterns else said for sheet in sheets
    ]
    platforms = Counter(own.labels.get("platform") for own in paths)
    # A table's own platforms take priority over the platform in its path.
    by_path = {name: level for name, level in said.given.items() if name == "platform"}
    flags = {name: level for name, level in given.items() if name not in by_path}
    for sheet, own in zip(sheets, paths, strict=True):
        if sheet.rows.empty:
            raise SbcvirtError(f"{sheet.where.rpartition(',')[0]} has a header and no rows. Check the file.")
        found.readings += sheet.readings
        found.named += sheet.named
        try:
            rows = table_runs.labelled(sheet.rows, flags, own.labels | by_path)
            # The sheet "Docker alpine" is not the sheet "Docker".
            if (
                platforms[own.labels.get("platform", "")] > 1
                and not {"sheet", "label"} & {*rows}
                and platforms_in(words(sheet.name))
            ):
                rows = rows.assign(label="-".join(sorted(own.words - said.words)) or None)
            if "benchmark" in given or "benchmark" in sheet.rows:  # then the file's name keeps no runs apart
                found.pooled |= found.words & meaningful_words(said.name)
                found.words -= found.pooled
            elif "benchmark" not in rows:
                rows = rows.assign(benchmark=title(said.name, own.labels))
            _require_labels(found.path, dict.fromkeys(rows), own, _may_hold_platforms(rows))
            runs = table_runs.read_runs(table_runs.standardized(rows))
        except CellError as error:
            raise SbcvirtError(f"{sheet.where} {error.line}: {error}").fixed_by(*error.flags) from None
        for run in runs:
            run.repetition = said.repetition if run.repetition is None else run.repetition
        found.runs += runs


def _may_hold_platforms(rows: pd.DataFrame) -> list[str]:
    """In a table with no platform column, the first column that has a few different words."""
    names = [] if "platform" in rows else factors(rows.columns)
    return [name for name in names if 1 < rows[name].map(str).str.extract(r"^(\D.*)")[0].nunique() < 13][:1]


def _require_labels(path: str, labels: Labels, said: FromPath, columns: Sequence[str] = ()) -> None:
    """Refuse a file with no board or no platform. `columns` are those that may have a table's platforms."""
    if missing := [name for name in ("board", "platform") if name not in labels]:
        doubt = said.doubt + (" --platform also accepts the name of a column." if columns else "")
        error = Unlabelled(path, missing, doubt, (said.labels | said.given).get("platform"))
        raise error.fixed_by(*(("--platform", name) for name in columns))
