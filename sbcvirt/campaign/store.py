"""A campaign on disk: a manifest and append-only logs. docs/reference/data.md gives the format."""

import errno
import gc
import hashlib
import json
import os
import secrets
import shlex
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from sbcvirt.campaign import lines, schema
from sbcvirt.campaign.index import Index
from sbcvirt.campaign.lines import Damage, Json
from sbcvirt.campaign.records import RunRecord
from sbcvirt.support.errors import SbcvirtError
from sbcvirt.support.files import write_atomically
from sbcvirt.support.text import tell

FORMAT = 1
MANIFEST = "campaign.json"
_RESERVE_BYTES = 4 << 20
_READ_AT_OPENING = (MANIFEST, "runs.jsonl", "runs.jsonl.gz", "facts.jsonl", "facts.jsonl.gz")


class Entry(NamedTuple):
    """A run with its facts and raw output, independent of any campaign."""

    record: RunRecord
    facts: dict[str, Any]  # by their key in the record
    raw: Json | None


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def refuse_other_logs(out: Path) -> None:
    """Refuse a folder that has logs but no manifest, since a new campaign would append to those logs."""
    logs = [out / f"{name}.jsonl" for name in ("runs", "facts", "raw", "power")]
    if not is_campaign(out) and (found := [str(log) for log in logs if log.exists()]):
        raise SbcvirtError(
            f"Cannot add to {', '.join(found)}, since {out} has no {MANIFEST}. If this was a campaign, "
            "restore that file. If not, use another output folder (--out, or `out` in a notebook)."
        )


def is_campaign(folder: Path) -> bool:
    return (folder / MANIFEST).is_file()


@contextmanager
def exclusive(folder: Path, name: str) -> Iterator[None]:
    """Hold one of the folder's locks. The system frees it when a process dies."""
    with disk_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / f".{name}.lock")
        try:
            lock.acquire(timeout=3)
        except Timeout:
            raise SbcvirtError(
                f"Another process is writing to {folder}. Wait until it ends, or use another output folder "
                "(--out, or `out` in a notebook)."
            ) from None
    try:
        yield
    finally:
        lock.release()


class Refused(SbcvirtError):
    """A run is not stored, since it could not be read again."""

    def __init__(self, run: RunRecord, problem: str) -> None:
        super().__init__(f"A run of {run.experiment} on {run.board} cannot be stored: it {problem}.")
        self.run, self.problem = run, problem


class CannotWrite(SbcvirtError):
    """Your computer's disk cannot be written, so measuring stops on all boards."""


@contextmanager
def disk_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise _full(folder) from None
        if (
            isinstance(error, PermissionError)
            and Path(file := error.filename2 or error.filename or "").is_file()
        ):
            raise CannotWrite(
                f"Cannot write {file}. If another program has it open, close that program and run the same "
                "command again."
            ) from None
        raise CannotWrite(
            f"Cannot write in {folder}: {error.strerror or error}. Use another output folder (--out, or "
            "`out` in a notebook)."
        ) from None


def _full(folder: Path) -> CannotWrite:
    return CannotWrite(
        f"The disk that holds {folder} is full. The finished runs are saved. Free some space and run the "
        "same command again."
    )


@contextmanager
def in_bulk() -> Iterator[None]:
    """While many objects are made and none freed, the garbage collector only doubles the time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


class Campaign:
    """The campaign in a folder, which is empty if the folder has none yet. Several threads may add to it.

    Every record is checked when it is read, and a damaged one raises an error. With `on_damage`, the damage
    is passed to that function instead, and the record and the runs that need it are left out.
    """

    def __init__(self, folder: Path, on_damage: Callable[[Damage], None] | None = None) -> None:
        self.folder = folder
        self._on_damage = on_damage
        self._seen = self._state()
        self.manifest = self._read_manifest() if is_campaign(folder) else {}
        self.facts: dict[Any, Any] = {}
        self._metered: list[tuple[Path, int, RunRecord]] = []
        self.runs: list[RunRecord] = []
        self.notes: list[RunRecord] = []  # they set a run aside, or bring it back
        with in_bulk():
            self._take(list(self._read_runs()))
        self._reserve = folder / ".reserve"
        self._lock = threading.Lock()
        self._index = Index()

    def current(self) -> "Campaign":
        """Return this campaign, or read the folder again if another process has changed it."""
        return self if self._state() == self._seen else Campaign(self.folder)

    def index(self) -> Index:
        with self._lock, in_bulk():
            self._index.extend(self.runs[self._index.length :])
        return self._index

    @classmethod
    @contextmanager
    def writing(cls, folder: Path, known: "Campaign | None" = None) -> Iterator["Campaign"]:
        """Lock the folder for writing.

        `known` is an earlier reading of it, which is reused if still current.
        """
        with exclusive(folder, "campaign"):
            refuse_other_logs(folder)
            campaign = known.current() if known else cls(folder)
            try:
                with disk_errors(folder):
                    campaign._begin()
                campaign._seen = campaign._state()
                yield campaign
            finally:
                campaign._reserve.unlink(missing_ok=True)

    def raw(self) -> Iterator[Json]:
        """Each run's commands and exact output."""
        return (raw for _, _, raw in self._read("raw"))

    def entries(self) -> Iterator[Entry]:
        """Each run with its facts and raw output, and then each note."""
        raws = {raw.pop("run_id"): raw for raw in self.raw()}
        for run in (*self.runs, *self.notes):
            facts = {kind: self.facts[key] for kind, key in _ids_of_facts(run).items()}
            yield Entry(replace(run), facts, raws.get(run.run_id))

    def power(self) -> dict[str, Json]:
        """A meter's readings and values, by the id that their run has as `power`. The last entry counts."""
        with self._lock:
            entries = {entry["id"]: entry for _, _, entry in self._read("power")}
            for path, number, run in self._metered:
                if run.power and run.power not in entries:
                    self._report(Damage(path, number, self._lacking("power", "its `power` readings")))
                    run.power = None  # the run's own values stand
        return entries

    def add_power(self, entry: Json) -> None:
        with self._lock, disk_errors(self.folder):
            self._append("power", lines.encoded(entry))

    def add(self, record: RunRecord, facts: dict[str, Any], raw: Json | None = None) -> None:
        self.add_all([Entry(record, facts, raw)])

    def add_all(self, entries: Sequence[Entry]) -> None:
        """Log runs, with one flush for each log. Equal facts are stored once, and records name their ids."""
        new: dict[str, Json] = {}
        # Check all runs before the first write, since any of them may be refused.
        records = [self._admit(record, facts, new) for record, facts, _ in entries]
        raws = [{"run_id": record.run_id, **raw} for record, _, raw in entries if raw]
        raw_lines = b"".join(map(lines.encoded, raws))
        run_lines = b"".join(lines.encoded(record.to_json()) for record in records)
        with self._lock, disk_errors(self.folder):
            new = {key: content for key, content in new.items() if key not in self.facts}
            # The records go last, so that a crash never leaves one without its facts or raw output.
            self._append("facts", b"".join(lines.encoded({"id": key, "facts": new[key]}) for key in new))
            self._append("raw", raw_lines)
            self._append("runs", run_lines)
            self.facts |= new
            self._take(records)
            self._seen = self._state()
        if not self._reserve.exists():
            raise _full(self.folder)

    def _take(self, records: list[RunRecord]) -> None:
        """Add the records. A run's last note applies to all of its records, also to later revisions."""
        notes = [record for record in records if record.sets_aside is not None]
        self.notes += notes
        self.runs += [record for record in records if record.sets_aside is None]
        last = {note.revises: note for note in self.notes}
        for run in self.runs if notes else records if last else ():
            if note := last.get(run.first_id):
                run.repetition = note.repetition
                run.aside = (note.reason or "No reason was given.") if note.sets_aside else ""

    def _admit(self, record: RunRecord, facts: dict[str, Any], new: dict[str, Json]) -> RunRecord:
        """Check the record, and return it as a reader will find it. New facts are put into `new`."""
        line = record.to_json()
        try:
            for kind, content in facts.items():
                text = json.dumps(content, sort_keys=True)
                line[kind] = key = hashlib.sha256(text.encode()).hexdigest()[:12]
                if key not in self.facts and key not in new:
                    new[key] = json.loads(json.dumps(content))
                    schema.check_facts(kind, new[key], record)
            run = schema.read_run(line)
            schema.check_results(run, new.get(run.protocol) or self.facts[run.protocol])
        except schema.Invalid as problem:
            raise Refused(record, str(problem)) from None
        return run

    def _state(self) -> dict[str, tuple[int, int]]:
        found = {}
        for name in _READ_AT_OPENING:
            with suppress(OSError):
                status = (self.folder / name).stat()
                found[name] = status.st_size, status.st_mtime_ns
        return found

    def _begin(self) -> None:
        for name in ("facts", "power", "raw", "runs"):
            lines.set_aside_torn_end(self.folder / f"{name}.jsonl")
        # This file is deleted when the disk is full, so that the current run can still be saved.
        self._reserve.write_bytes(os.urandom(_RESERVE_BYTES))
        if not self.manifest:
            self.manifest = {"format": FORMAT, "id": secrets.token_hex(6), "created": now()}
            self.manifest["sbcvirt"] = version("sbcvirt")
            write_atomically(self.folder / MANIFEST, json.dumps(self.manifest, indent=1).encode() + b"\n")

    def _append(self, name: str, data: bytes) -> None:
        if not data:
            return
        path = self.folder / f"{name}.jsonl"
        try:
            self._write(path, data)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            self._reserve.unlink(missing_ok=True)
            self._write(path, data)

    def _write(self, path: Path, data: bytes) -> None:
        # runs.jsonl is created first. So if only the other logs exist, it must have been lost.
        if not lines.files(self.folder, "runs"):
            (self.folder / "runs.jsonl").touch()
        lines.append(path, data)

    def _read_manifest(self) -> Json:
        path = self.folder / MANIFEST
        try:
            with lines.read_errors(path), path.open("rb") as file:
                manifest = lines.decoded(file.read(lines.MOST_BYTES + 1))
            if isinstance(number := manifest.get("format"), int) and number > FORMAT:
                raise SbcvirtError(
                    f"{self.folder} has campaign format {number}, which is too new for this version. "
                    "Upgrade sbcvirt to read it."
                )
            return schema.checked("manifest", manifest)
        except ValueError as error:
            problem = str(error)
        fresh = {"format": FORMAT, "id": secrets.token_hex(6)}
        raise SbcvirtError(
            f"{path} is damaged, or is not sbcvirt's: it {problem}. Restore it from a copy. It has no "
            f"results, so you can also replace its content with this: {json.dumps(fresh)}"
        )

    def _read_runs(self) -> Iterator[RunRecord]:
        others = [path for name in ("facts", "raw") for path in lines.files(self.folder, name)]
        if self.manifest and others and not lines.files(self.folder, "runs"):
            raise SbcvirtError(
                f"{self.folder / 'runs.jsonl'} is missing. That file has the campaign's results. Restore it "
                "from a copy, or measure again into another output folder (--out, or `out` in a notebook)."
            )
        # Runs first: another process may be appending, and it writes a run's facts before the run.
        runs = list(self._read("runs"))
        if runs and not lines.files(self.folder, "facts"):
            raise SbcvirtError(
                f"{self.folder / 'facts.jsonl'} is missing. That file has the units and settings of all "
                "runs. Restore it from a copy, or measure again into another output folder (--out, or "
                "`out` in a notebook)."
            )
        # This can also happen after a crash during the first write.
        if self.manifest and others and not runs and not self._on_damage:
            tell(f"{self.folder / 'runs.jsonl'} is empty. If it had runs, restore it from a copy.")
        places = {}
        for path, number, fact in self._read("facts"):
            self.facts[fact["id"]], places[fact["id"]] = fact["facts"], (path, number)
        sound = set()  # many runs have the same facts
        for path, number, run in runs:
            try:
                if (named := (run.kind, run.protocol, run.board_facts, run.setup, run.source)) not in sound:
                    self._check_facts(run, places)
                    sound.add(named)
                schema.check_results(run, self.facts[run.protocol])
            except schema.Invalid as problem:
                self._report(Damage(path, number, str(problem)))
                continue
            if run.power:
                self._metered.append((path, number, run))
            yield run

    def _check_facts(self, run: RunRecord, places: dict[str, tuple[Path, int]]) -> None:
        for kind, key in _ids_of_facts(run).items():
            if key not in self.facts:
                raise schema.Invalid(self._lacking("facts", f"its `{kind}`, {key!a:.40}"))
            try:
                schema.check_facts(kind, self.facts[key], run)
            except schema.Invalid as problem:
                source, line = places[key]
                raise schema.Invalid(f"needs {source}, line {line}, whose `{kind}` {problem}") from None

    def _lacking(self, name: str, what: str) -> str:
        return f"needs {what}, which is not in {self.folder / name}.jsonl"

    def _read(self, name: str) -> Iterator[tuple[Path, int, Any]]:
        """The undamaged lines of a log, each with its file and line number.

        Lines of `runs` are RunRecords.
        """
        for path in lines.files(self.folder, name):
            for number, line in lines.read(path, self._report):
                try:
                    yield (
                        path,
                        number,
                        schema.read_run(line) if name == "runs" else schema.checked(name, line),
                    )
                except schema.Invalid as problem:
                    self._report(Damage(path, number, str(problem)))

    def _report(self, damage: Damage) -> None:
        if not self._on_damage:
            raise SbcvirtError(
                f"{damage} Restore the campaign from a copy. Or list all damage and copy the other runs to "
                f"a new campaign with: sbcvirt import {shlex.quote(str(self.folder))} --out rescued"
            ) from None
        self._on_damage(damage)


def _ids_of_facts(run: RunRecord) -> dict[str, str]:
    ids = {kind: getattr(run, kind) for kind in schema.KINDS_OF_FACTS}
    return {kind: key for kind, key in ids.items() if key is not None}
