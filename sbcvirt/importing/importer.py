"""`sbcvirt import`: logs, tables and other campaigns into one campaign, file by file."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path

import pandas as pd

from sbcvirt.analysis.grouping import natural_ranks
from sbcvirt.benchmarks import BENCHMARKS
from sbcvirt.campaign.store import Campaign, CannotWrite, is_campaign
from sbcvirt.columns import factors
from sbcvirt.importing import logs, table_runs
from sbcvirt.importing.duplicates import Duplicates
from sbcvirt.importing.labels import FromPath, from_path, telling_parts, title
from sbcvirt.importing.merging import Incoming, merge
from sbcvirt.importing.runs import Labels, Source
from sbcvirt.support.errors import ParseError, SbcvirtError
from sbcvirt.support.text import NotText, plain_text, read_text, tell
from sbcvirt.tables import workbook
from sbcvirt.tables.cells import CellError
from sbcvirt.tables.reading import NoTable, read_sheets

_COLUMNS = ["source", "board", "platform", "benchmark", "factors", "added", "already_there"]
_TABLES = (".csv", ".tsv", *workbook.SUFFIXES)
_MEANT_AS_RESULTS = (".xls", ".ods", ".numbers", ".txt", ".log", ".out", ".json")
_OF_A_TABLE = ("metric", "unit", "better")
_LITTER = (".", "~$", "Thumbs.db", "desktop.ini", "__MACOSX")


class Unrecognised(SbcvirtError):
    """A file that holds no results, such as a folder's README."""


class Import:
    """A file goes in whole or not at all. One that is refused does not hold up the others."""

    def __init__(self, out: Path, flags: Labels, value_columns: Sequence[str] = ()) -> None:
        self._out, self._flags, self._value_columns = out, flags, value_columns
        self._writing = ExitStack()
        self._counts: dict[tuple[str, ...], list[int]] = defaultdict(lambda: [0, 0])
        self._hints: dict[tuple[str, ...], dict[tuple[str, str], str]] = defaultdict(dict)
        self.refused = 0

    def run(self, sources: Sequence[Path]) -> pd.DataFrame:
        """What came from each file, counted in values."""
        for source in sources:
            if not source.exists():
                raise SbcvirtError(f"{source} does not exist. Name a log, a table, a folder or a campaign.")
            if source.resolve() == self._out.resolve():
                raise SbcvirtError(f"{source} cannot be both read and written. Choose another --out.")
        with self._writing:
            for source in sources:
                for path in self._files(source):
                    self._take(path, source)
        self._warn_of_pooling()
        return pd.DataFrame([[*key, *counts] for key, counts in self._counts.items()], columns=_COLUMNS)

    @cached_property
    def _campaign(self) -> Campaign:
        """Made only once there is something to put in it."""
        return self._writing.enter_context(Campaign.writing(self._out))

    @cached_property
    def _duplicates(self) -> Duplicates:
        return Duplicates(self._campaign)

    def _files(self, path: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
        if not path.is_dir() or is_campaign(path):
            yield path
        elif path.resolve() not in above:  # a link may lead back up
            names = pd.Series([file.name for file in path.iterdir() if not file.name.startswith(_LITTER)])
            for name in names.iloc[natural_ranks(names).argsort()]:
                if (path / name).resolve() != self._out.resolve():
                    yield from self._files(path / name, (*above, path.resolve()))

    def _take(self, path: Path, source: Path) -> None:
        try:
            if path.is_dir():
                found: Incoming | Source = self._read_campaign(path)
            elif path == source or path.is_file():
                found = self._read(path, source)
            else:
                raise Unrecognised(f"{path} is no ordinary file.")
        except SbcvirtError as error:
            if isinstance(error, Unrecognised) and path != source:
                tell(f"Passed over: {error}")
            else:
                self._refuse(error)
            return
        campaign = self._campaign
        try:
            if isinstance(found, Incoming):
                self._merge(found, campaign)
            else:
                self._add(found)
        except CannotWrite:
            raise
        except SbcvirtError as error:
            self._refuse(error)

    def _refuse(self, error: SbcvirtError) -> None:
        self.refused += 1
        tell(f"Refused: {error}")

    def _read_campaign(self, folder: Path) -> Incoming:
        """Its runs are each a whole, so a damaged one does not hold up the others."""
        incoming = Incoming(folder)
        damage, count = list(incoming.damage()), len(incoming.entries)
        for sentence in damage:
            tell(f"Refused: {sentence}")
        if not count:
            raise SbcvirtError(f"{folder} has no {'sound ' if damage else ''}runs. Copy all of it again.")
        if damage:
            self.refused += 1
            tell(f"Only the sound records of {folder} are imported. They hold {count} of its runs.")
        return incoming

    def _read(self, path: Path, source: Path) -> Source:
        parts = telling_parts(path, source)
        said = from_path(parts)
        found = Source(str(path), "/".join([*parts[-3:-1], path.name]), hint=said.hint)
        suffix = path.suffix.lower()
        try:
            text = None if suffix in workbook.SUFFIXES else read_text(path)
        except NotText as error:
            raise error if suffix in (*_TABLES, *_MEANT_AS_RESULTS) else Unrecognised(error) from None
        # A mere word in the path may be what the folder is about, not what this file is.
        is_named = any("benchmark=" in part for part in parts)
        benchmark = self._flags.get("benchmark", said.labels.get("benchmark") if is_named else None)
        # A table may quote a tool, and perf's -x output is often saved as .csv.
        if suffix not in _TABLES and text and self._read_log(found, text, said, benchmark):
            return found
        try:
            self._read_table(found, text, parts, said)
        except NoTable as error:
            if suffix in _TABLES:
                with suppress(ParseError):
                    if text and self._read_log(found, text, said, benchmark):
                        return found
                raise
            if benchmark in BENCHMARKS and self._read_log(found, str(text), said, benchmark, force=True):
                return found
            raise Unrecognised(
                f"{path} is neither a table of results nor the output of a tool that sbcvirt knows. If it "
                "has only a tool's result rows, name the tool with --benchmark."
            ) from error
        return found

    def _read_log(
        self, found: Source, text: str, said: FromPath, benchmark: str | None, force: bool = False
    ) -> bool:
        log = plain_text(text)
        if not (runs := logs.read_runs(log, found.path, benchmark, force)):
            return False
        found.runs, found.log = runs, log
        tools = list(dict.fromkeys(run.labels["benchmark"] for run in found.runs))
        if benchmark and len(tools) > 1:
            raise SbcvirtError(
                f"{found.path} holds {' and '.join(tools)}, which one name would pool. Split it."
            )
        for run in found.runs:
            name = benchmark or run.labels["benchmark"]
            for own in factors(self._flags.keys() & run.labels.keys()):
                if own != "direction" and run.labels[own] != self._flags[own]:
                    raise SbcvirtError(
                        f"{found.path}, from line {run.line}: the log has {own}={run.labels[own]}, not "
                        f"{self._flags[own]}. Leave that --set out."
                    )
            labels = said.labels | run.labels | self._flags | {"benchmark": name}
            run.labels = {key: level for key, level in labels.items() if key not in _OF_A_TABLE}
            run.values = [value._replace(benchmark=name) for value in run.values]
            _require_labels(found.path, run.labels, said)
        return True

    def _read_table(self, found: Source, text: str | None, parts: list[str], said: FromPath) -> None:
        platform_known = "platform" in self._flags or "platform" in said.labels
        for where, sheet, rows in read_sheets(found.path, "value", self._value_columns, platform_known, text):
            if rows.empty:
                raise SbcvirtError(f"{where.rpartition(',')[0]} has a header and no rows. Check the file.")
            own = from_path([*parts, sheet]) if sheet else said
            try:
                rows = table_runs.labelled(rows, self._flags, own.labels)
                rows = rows if "benchmark" in rows else rows.assign(benchmark=title(parts[-1], own.labels))
                _require_labels(found.path, dict.fromkeys(rows), own)
                found.runs += table_runs.read_runs(table_runs.in_our_terms(rows))
            except CellError as error:
                raise SbcvirtError(f"{where} {error.line}: {error}") from None

    def _add(self, source: Source) -> None:
        new, warning = self._duplicates.add(source)
        is_new = set(map(id, new))
        for run in source.runs:
            system = _described(run.labels)
            self._counts[source.path, *system][id(run) not in is_new] += len(run.values)
            if id(run) in is_new:
                self._hints[*system, *run.metrics].setdefault((source.hint, run.hint), source.path)
        if warning:
            tell(warning)

    def _merge(self, incoming: Incoming, target: Campaign) -> None:
        source = incoming.campaign
        new = {run.run_id for run in merge(incoming, target, self._flags, tell)}
        self.__dict__.pop("_duplicates", None)  # it has not seen these
        stored = {run.run_id: run for run in target.runs}
        for run in (stored[run.run_id] for run in source.runs):
            system = run.board, run.platform, target.facts[run.protocol]["benchmark"], ""
            self._counts[str(source.folder), *system][run.run_id not in new] += len(run.values)

    def _warn_of_pooling(self) -> None:
        said = set()
        for (board, platform, benchmark, *_), hints in self._hints.items():
            paths, commands = ({hint[side]: path for hint, path in hints.items()} for side in (0, 1))
            commands.pop("", None)
            for what, differing in (("paths", paths.values()), ("commands", commands)):
                if len(differing) > 1 and (board, platform, benchmark, what) not in said:
                    said.add((board, platform, benchmark, what))
                    tell(
                        f"The {benchmark} runs on {board}, {platform}, count as repetitions of one thing, "
                        f"though their {what} differ: {' | '.join(list(differing)[:3])}. If they are not, "
                        "give each kind a folder named NAME=VALUE, and import them into a new --out."
                    )


def _require_labels(path: str, labels: Labels, said: FromPath) -> None:
    if lacking := [name for name in ("board", "platform") if name not in labels]:
        flags = " and ".join(f"--{name}" for name in lacking)
        raise SbcvirtError(
            f"{path} does not tell its {' or '.join(lacking)}.{said.doubt} Give {flags}, or keep it in "
            "folders such as pi4/docker/."
        )


def _described(labels: Labels) -> tuple[str, ...]:
    levels = ";".join(f"{name}={labels[name]}" for name in factors(labels))
    return labels["board"], labels["platform"], labels["benchmark"], levels
