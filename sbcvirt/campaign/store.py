"""A campaign on disk: a manifest and append-only logs. docs/data.md gives the format."""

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
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from sbcvirt.campaign import lines, schema
from sbcvirt.campaign.lines import Damage
from sbcvirt.campaign.records import Index, Record
from sbcvirt.support.errors import SbcvirtError
from sbcvirt.support.files import write_atomically
from sbcvirt.support.text import tell

FORMAT = 1
MANIFEST = "campaign.json"
_RESERVE_BYTES = 4 << 20
_READ_AT_OPENING = (MANIFEST, "runs.jsonl", "runs.jsonl.gz", "facts.jsonl", "facts.jsonl.gz")


class Entry(NamedTuple):
    """A run apart from any campaign."""

    record: Record
    facts: dict[str, Any]  # by their key in the record
    raw: Record | None


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def refuse_other_logs(out: Path) -> None:
    """A new campaign would append to them."""
    logs = [out / f"{name}.jsonl" for name in ("runs", "facts", "raw", "power")]
    if not is_campaign(out) and (found := [str(log) for log in logs if log.exists()]):
        raise SbcvirtError(
            f"Cannot add to {', '.join(found)}, since {out} has no {MANIFEST}. If this was a campaign, "
            "restore that file. If not, use another --out (in a notebook, `out`)."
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
                f"Another process is writing {folder}. Wait for it, or use another --out."
            ) from None
    try:
        yield
    finally:
        lock.release()


class CannotWrite(SbcvirtError):
    """This computer's disk refused. No board can go on."""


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
                f"Cannot write {file}. If another program has it open, close it and run again."
            ) from None
        raise CannotWrite(
            f"Cannot write in {folder}: {error.strerror or error}. Choose another --out."
        ) from None


def _full(folder: Path) -> CannotWrite:
    return CannotWrite(
        f"The disk that holds {folder} is full. Finished runs are safe: free some space and run again."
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
    """What a folder holds; nothing, if it is no campaign yet. Several threads may add to it.

    All that it gives has been checked. A damaged record is an error or, with `on_damage`, is told to that
    and left out, together with the runs that need it.
    """

    def __init__(self, folder: Path, on_damage: Callable[[Damage], None] | None = None) -> None:
        self.folder = folder
        self._on_damage = on_damage
        self._seen = self._state()
        self.manifest = self._read_manifest() if is_campaign(folder) else {}
        self.facts: dict[Any, Any] = {}
        self._metered: list[tuple[Path, int, Record]] = []
        with in_bulk():
            self.runs = list(self._read_runs())
        self._reserve = folder / ".reserve"
        self._lock = threading.Lock()
        self._index = Index()

    def current(self) -> "Campaign":
        """This one, or the folder read anew if someone else has changed it."""
        return self if self._state() == self._seen else Campaign(self.folder)

    def index(self) -> Index:
        with self._lock, in_bulk():
            self._index.extend(self.runs[self._index.length :])
        return self._index

    @classmethod
    @contextmanager
    def writing(cls, folder: Path, known: "Campaign | None" = None) -> Iterator["Campaign"]:
        """`known` is an earlier reading of the folder, which may spare another."""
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

    def raw(self) -> Iterator[Record]:
        """Each run's commands and exact output."""
        return (raw for _, _, raw in self._read("raw"))

    def entries(self) -> Iterator[Entry]:
        """Each run with its facts and raw output."""
        raws = {raw.pop("run_id"): raw for raw in self.raw()}
        for run in self.runs:
            facts = {kind: self.facts[key] for kind, key in run.items() if str(key) in self.facts}
            yield Entry(dict(run), facts, raws.get(run["run_id"]))

    def power(self) -> dict[str, Record]:
        """A meter's readings and values, by the id that their run has as `power`. The last entry counts."""
        with self._lock:
            entries = {entry["id"]: entry for _, _, entry in self._read("power")}
            for path, number, run in self._metered:
                if "power" in run and run["power"] not in entries:
                    self._report(self._lacking("power", "its `power` readings", path, number))
                    del run["power"]  # the run's own values stand
        return entries

    def add_power(self, entry: Record) -> None:
        with self._lock, disk_errors(self.folder):
            self._append("power", lines.encoded(entry))

    def add(self, record: Record, facts: dict[str, Any], raw: Record | None = None) -> None:
        """Log a run. Each entry of `facts` is stored once, and the record names it by its id."""
        self.add_all([Entry(record, facts, raw)])

    def add_all(self, entries: Sequence[Entry]) -> None:
        """Log several runs, with one flush for each log."""
        records, raws, new = [], [], {}
        for record, facts, raw in entries:
            records.append(record := {"run_id": secrets.token_hex(6), **record})
            raws += [{"run_id": record["run_id"], **raw}] if raw else []
            for kind, content in facts.items():
                text = json.dumps(content, sort_keys=True)
                record[kind] = key = hashlib.sha256(text.encode()).hexdigest()[:12]
                if key not in self.facts and key not in new:
                    new[key] = json.loads(json.dumps(content))
        # Ahead of the first write, since a line may be refused.
        raw_lines, run_lines = (b"".join(map(lines.encoded, log)) for log in (raws, records))
        with self._lock, disk_errors(self.folder):
            new = {key: content for key, content in new.items() if key not in self.facts}
            self._append("facts", b"".join(lines.encoded({"id": key, "facts": new[key]}) for key in new))
            self._append("raw", raw_lines)
            self._append("runs", run_lines)
            self.facts |= new
            self.runs += records
            self._seen = self._state()
        if not self._reserve.exists():
            raise _full(self.folder)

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
        # Given back when the disk fills, so that the run in hand can still be saved.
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
        # It comes first, so that other logs without it prove that it was lost.
        if not lines.files(self.folder, "runs"):
            (self.folder / "runs.jsonl").touch()
        lines.append(path, data)

    def _read_manifest(self) -> Record:
        path = self.folder / MANIFEST
        try:
            with lines.read_errors(path), path.open("rb") as file:
                manifest = lines.decoded(file.read(lines.MOST_BYTES + 1))
        except ValueError as error:
            problem = str(error)
        else:
            if isinstance(number := manifest.get("format"), int) and number > FORMAT:
                raise SbcvirtError(f"{self.folder} has campaign format {number}. Upgrade sbcvirt to read it.")
            if not (problem := schema.problem("manifest", manifest)):
                return manifest
        fresh = {"format": FORMAT, "id": secrets.token_hex(6)}
        raise SbcvirtError(
            f"{path} is damaged, or is not sbcvirt's: it {problem}. Restore it from a copy. It holds no "
            f"results, so you can also write it anew: {json.dumps(fresh)}"
        )

    def _read_runs(self) -> Iterator[Record]:
        others = [path for name in ("facts", "raw") for path in lines.files(self.folder, name)]
        if self.manifest and others and not lines.files(self.folder, "runs"):
            raise SbcvirtError(
                f"{self.folder / 'runs.jsonl'} is missing, and it holds the campaign's results. Restore it "
                "from a copy, or measure again with another --out."
            )
        # Runs first: another process may be appending, and it writes a run's facts before the run.
        runs = list(self._read("runs"))
        if runs and not lines.files(self.folder, "facts"):
            raise SbcvirtError(
                f"{self.folder / 'facts.jsonl'} is missing, and it holds the units and settings of all runs. "
                "Restore it from a copy, or measure again with another --out."
            )
        if (
            self.manifest and others and not runs and not self._on_damage
        ):  # as after a crash in the first write
            tell(f"{self.folder / 'runs.jsonl'} is empty. If it had runs, restore it from a copy.")
        places = {}
        for path, number, fact in self._read("facts"):
            self.facts[fact["id"]], places[fact["id"]] = fact["facts"], (path, number)
        sound = set()  # many runs have the same facts
        for path, number, run in runs:
            named = (
                "exit" in run,
                run["protocol"],
                run.get("board_facts"),
                run.get("setup"),
                run.get("source"),
            )
            if named not in sound:
                if damage := self._damage_in_facts(run, path, number, places):
                    self._report(damage)
                    continue
                sound.add(named)
            if problem := schema.problem_of_results(run, self.facts[run["protocol"]]):
                self._report(Damage(path, number, problem))
                continue
            if "power" in run:
                self._metered.append((path, number, run))
            yield run

    def _damage_in_facts(
        self, run: Record, path: Path, number: int, places: dict[str, tuple[Path, int]]
    ) -> Damage | None:
        for kind in (kind for kind in schema.KINDS_OF_FACTS if kind in run):
            if run[kind] not in self.facts:
                return self._lacking("facts", f"its `{kind}`, {run[kind]!a:.40}", path, number)
            if problem := schema.problem_of_facts(kind, self.facts[run[kind]], "exit" in run):
                source, line = places[run[kind]]
                return Damage(path, number, f"needs {source}, line {line}, whose `{kind}` {problem}")
        return None

    def _lacking(self, name: str, what: str, path: Path, number: int) -> Damage:
        return Damage(path, number, f"needs {what}, which {self.folder / name}.jsonl lacks")

    def _read(self, name: str) -> Iterator[tuple[Path, int, Record]]:
        for path in lines.files(self.folder, name):
            for number, entry in lines.read(path, self._report):
                if problem := schema.problem(name, entry):
                    self._report(Damage(path, number, problem))
                else:
                    yield path, number, entry

    def _report(self, damage: Damage) -> None:
        if not self._on_damage:
            raise SbcvirtError(
                f"{damage} Restore the campaign from a copy. Or list all damage, and put the other runs in a "
                f"new campaign, with: sbcvirt import {shlex.quote(str(self.folder))} --out NEW"
            ) from None
        self._on_damage(damage)
