"""`sbcvirt import`: add logs, tables and other campaigns to one campaign, file by file."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path

import pandas as pd

from sbcvirt.analysis.grouping import natural_ranks
from sbcvirt.campaign.store import Campaign, CannotWrite, is_campaign
from sbcvirt.columns import factors
from sbcvirt.importing import together
from sbcvirt.importing.duplicates import Duplicates
from sbcvirt.importing.files import Unlabelled, Unrecognised, read_file
from sbcvirt.importing.merging import Incoming, merge
from sbcvirt.importing.request import Request
from sbcvirt.importing.runs import Run, Source
from sbcvirt.support.errors import SbcvirtError
from sbcvirt.support.text import quietly, tell

_COLUMNS = ["source", "board", "platform", "benchmark", "factors", "added", "already_there"]
DETAILS = ["metrics", "variants", "tool_version"]
_SKIPPED_NAMES = re.compile(r"^(\.|~\$|Thumbs\.db|desktop\.ini|__MACOSX)|(~|\.bak|\.orig)$")
_MOST_ALIKE = 3  # how many messages are shown of those that differ only in the file's name


class Import:
    """Each file is imported completely or not at all. A refused file does not stop the others."""

    def __init__(self, request: Request, out: Path, scratch: Path | None = None) -> None:
        """With `scratch`, that folder is written instead of `out`."""
        self.request, self.out, self.folder = request, out.resolve(), scratch or out
        self._writing = ExitStack()
        self._counts: dict[tuple[str, ...], list[int]] = defaultdict(lambda: [0, 0])
        self._details: dict[tuple[str, ...], list[dict[str, None]]] = defaultdict(lambda: [{}, {}, {}])
        self._said: Counter[str] = Counter()
        self.files: list[Source] = []
        self.problems: dict[Path, SbcvirtError] = {}  # of the files that were refused or skipped
        self.refused = 0

    def run(self) -> pd.DataFrame:
        """Import the sources. Returns a table of how many values each file gave."""
        sources = [Path(source).expanduser() for source in self.request.sources]
        for source in sources:
            if not source.exists():
                raise SbcvirtError(f"{source} does not exist. Name a log, a table, a folder or a campaign.")
            if source.resolve() == self.out:
                raise SbcvirtError(f"{source} is both a source and the output folder. Choose another --out.")
        self.request.check()
        paths = [(path, source) for source in sources for path in self._files(source)]
        self._read([(path, source) for path, source in paths if not path.is_dir()])
        with self._writing:
            for folder in (path for path, _ in paths if path.is_dir()):
                self._store(folder)
            for file in self.files:
                self._store(file)
        rows = [[*key, *counts, *map("; ".join, self._details[key])] for key, counts in self._counts.items()]
        return pd.DataFrame(rows, columns=_COLUMNS + DETAILS)

    @cached_property
    def _campaign(self) -> Campaign:
        """The campaign is created only when there is something to store."""
        return self._writing.enter_context(Campaign.writing(self.folder))

    @cached_property
    def _duplicates(self) -> Duplicates:
        return Duplicates(self._campaign)

    def _files(self, path: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
        if not path.is_dir() or is_campaign(path):
            yield path
        elif path.resolve() not in above:  # a link may point to a folder above it
            names = pd.Series([file.name for file in path.iterdir() if not _SKIPPED_NAMES.search(file.name)])
            for name in names.iloc[natural_ranks(names).argsort()]:
                if (path / name).resolve() != self.out:
                    yield from self._files(path / name, (*above, path.resolve()))

    def _read(self, paths: list[tuple[Path, Path]]) -> None:
        """All files are read before any is stored, since one may explain another's words and columns."""
        found: dict[tuple[Path, Path], Source] = {}
        for path, source in paths:
            try:
                if path != source and not path.is_file():
                    raise Unrecognised(f"{path} is not a regular file.")
                with quietly() as told:
                    found[path, source] = read_file(path, source, self.request)
                for message in told.getvalue().splitlines():
                    self._tell(message, path)
            except SbcvirtError as error:
                self._leave_out(path, error, refused=path == source or not isinstance(error, Unrecognised))
        # A reading in one file, such as a fan's speed, is also left out of a file in which it is constant.
        readings = {name for file in found.values() for name in file.readings}
        without = self.request.plus(*(("--ignore", name) for name in readings))
        for key, file in found.items():
            if file.log is None and any(readings & run.labels.keys() for run in file.runs):
                with quietly(), suppress(SbcvirtError):
                    found[key] = read_file(*key, without)
        self.files = list(found.values())
        for missing, doubtful, doubt in (
            ("platform", together.doubtful_platforms, " Its folder names one, but also has native runs."),
            ("board", together.doubtful_boards, " The word next to the platform differs for each platform."),
        ):
            for file in doubtful(self.files):
                self._leave_out(Path(file.path), Unlabelled(file.path, [missing], doubt))
                self.files.remove(file)
        for name in set().union(*self.request.columns).difference(*(file.named for file in self.files)):
            if not self.refused:
                raise SbcvirtError(f"No table has the column {name!r}. Check its name in the command.")
        for cause, count in self._said.items():
            if count > _MOST_ALIKE:
                tell(cause.replace("\0", f"[and {count - _MOST_ALIKE} more]"))
        several = [file for file in self.files if self.files[1:] or file.log]  # a lone table may be very long
        for message in (*together.keep_apart(several), *together.pooled(several)):
            tell(message)

    def _store(self, found: Path | Source) -> None:
        try:
            incoming = self._read_campaign(found) if isinstance(found, Path) else found
        except SbcvirtError as error:
            self._leave_out(Path(str(found)), error)
            return
        campaign = self._campaign
        try:
            if isinstance(incoming, Incoming):
                self._merge(incoming, campaign)
            else:
                self._add(incoming)
        except CannotWrite:
            raise
        except SbcvirtError as error:
            self._leave_out(found if isinstance(found, Path) else Path(found.path), error)

    def _leave_out(self, path: Path, error: SbcvirtError, refused: bool = True) -> None:
        self.problems[path] = error
        self.refused += refused
        message = f"{'Refused' if refused else 'Skipped'}: {error}"
        if (
            isinstance(error, Unlabelled)
            or error.flags
            or not (refused or path.suffix in (".txt", ".log", ".out"))
        ):
            self._tell(message, path)
        else:
            tell(message)

    def _tell(self, message: str, path: Path) -> None:
        """Show a message that applies to many files only for the first few of them."""
        self._said[cause := message.replace(str(path), "\0", 1)] += 1
        if self._said[cause] <= _MOST_ALIKE:
            tell(message)

    def _read_campaign(self, folder: Path) -> Incoming:
        """Each run of a campaign is complete in itself, so a damaged run does not stop the others."""
        incoming = Incoming(folder)
        damage, count = list(incoming.damage()), len(incoming.entries)
        for sentence in damage:
            tell(f"Refused: {sentence}")
        if not count:
            raise SbcvirtError(
                f"{folder} has no {'undamaged ' if damage else ''}runs. Copy the whole folder again."
            )
        if damage:
            self.refused += 1
            tell(f"Only the undamaged records of {folder} are imported. They have {count} of its runs.")
        return incoming

    def _add(self, source: Source) -> None:
        new, warning = self._duplicates.add(source)
        is_new = set(map(id, new))
        for run in source.runs:
            key = source.path, *_described(run)
            self._counts[key][id(run) not in is_new] += len(run.values)
            metrics, variants, versions = self._details[key]
            metrics |= {f"{name} ({unit})" if unit else name: None for name, (unit, _) in run.metrics.items()}
            variants |= {"=".join(pair): None for pair in run.variants}
            versions[run.labels.get("tool_version", "")] = None
        if warning:
            tell(warning)

    def _merge(self, incoming: Incoming, target: Campaign) -> None:
        source = incoming.campaign
        new = {run.run_id for run in merge(incoming, target, self.request.labels, tell)}
        stored = {run.run_id: run for run in target.runs}
        for run in (stored[run.run_id] for run in source.runs):
            system = run.board, run.platform, target.facts[run.protocol]["benchmark"], ""
            self._counts[str(source.folder), *system][run.run_id not in new] += len(run.values)


def _described(run: Run) -> tuple[str, ...]:
    levels = ";".join(f"{name}={run.labels[name]}" for name in factors(run.labels))
    return run.labels["board"], run.labels["platform"], run.labels["benchmark"], levels
