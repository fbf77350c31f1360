"""An output folder, with the list of what sbcvirt wrote there. Nothing else is ever replaced or deleted."""

import hashlib
import json
import os
import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from sbcvirt.campaign.store import CannotWrite, disk_errors
from sbcvirt.output import unlisted
from sbcvirt.support.files import write_atomically

LIST = ".sbcvirt-files.json"
REPLACED = "replaced"
_UNREADABLE = "torn"  # the digest of a notebook that cannot be read


class _Entry(NamedTuple):
    owner: str  # what wrote it, such as a study
    digests: list[str]  # the old and the new one during a write, in case the process is killed
    proven: bool = True  # False if it was recognised only by its content, and may have been edited


class OutputFolder:
    """Files are named by their path within it. Several processes may write at once."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._clashes: set[str] = set()

    def check(self, names: Iterable[str], owners: Collection[str] = (), pattern: str = "") -> None:
        """Record a clash for each user's file among `names`, the files of `owners` and those of `pattern`."""
        with disk_errors(self.path):
            entries = self._entries()
            wanted = {*names, *(name for name, entry in entries.items() if entry.owner in owners)}
            # Search only where sbcvirt writes, because the folder may be someone's home folder.
            for where in ("figures/*", "exports/*", "exports/*/*") if pattern else ():
                present = (file.relative_to(self.path).as_posix() for file in self.path.glob(where))
                wanted.update(name for name in present if re.fullmatch(pattern, name))
            self._clashes |= {found for name in wanted if (found := self._in_the_way(name, entries))}

    def write(self, owner: str, files: Mapping[str, bytes]) -> None:
        """Write the files, but skip any that would replace a user's. `raise_clashes` reports those later."""
        with self._changing() as entries:
            self._write(entries, owner, files)

    def rewrite(self, name: str, change: Callable[[bytes], bytes]) -> None:
        """Read, change and write a shared file under one lock."""
        with self._changing() as entries:
            is_ours = name in entries and self._is_unchanged(name, entries[name])
            self._write(entries, "", {name: change((self.path / name).read_bytes() if is_ours else b"")})

    def remove(self, owner: str, but: Collection[str] = ()) -> None:
        """Delete the files of an earlier command, so that nobody takes them for current results."""
        with self._changing() as entries:
            for name in [name for name, entry in entries.items() if entry.owner == owner and name not in but]:
                self._delete(entries, name)

    def reserve(self, name: str, notebook: bytes) -> None:
        """Make room for the copy of `notebook` that papermill is about to write, again after each cell."""
        with self._changing() as entries:
            if found := self._in_the_way(name, entries):
                self._clashes.add(found)
                self.raise_clashes()
            self._delete(entries, name)
            (self.path / name).parent.mkdir(exist_ok=True)
            entries[name] = _Entry("", [_digest(name, notebook), _UNREADABLE])

    def move(self, name: str, to: str) -> None:
        with self._changing() as entries:
            if self._write(entries, "", {to: (self.path / name).read_bytes()}):
                (self.path / name).unlink()
                entries.pop(name, None)
        self.raise_clashes()

    def raise_clashes(self) -> None:
        """Raise an error if a user's file has a name that `check` or `write` needed."""
        names = sorted(name for name in self._clashes if os.path.lexists(self.path / name))
        if names:
            it = "it" if len(names) == 1 else "them"
            raise CannotWrite(
                f"Cannot replace {', '.join(str(self.path / name) for name in names)}: sbcvirt did not "
                f"write {it}, or you have edited {it}. Move or rename {it} and run the same command again, "
                "or choose another output folder with --out (in a notebook, `out`). Finished runs are kept."
            )

    def _write(self, entries: dict[str, _Entry], owner: str, files: Mapping[str, bytes]) -> list[str]:
        new = {}
        for name, content in files.items():
            if found := self._in_the_way(name, entries):
                self._clashes.add(found)
                entries.setdefault(name, _Entry(owner, []))  # so that the next run's check finds it
                continue
            self._clashes -= {name, *(parent.as_posix() for parent in Path(name).parents)}
            new[name] = _Entry(owner, [_digest(name, content)])
            old = entries.get(name, new[name])
            if not old.proven and (self.path / name).exists() and old.digests != new[name].digests:
                self._set_aside(name)
            entries[name] = _Entry(owner, list({*old.digests, *new[name].digests}))
        self._save(entries)
        for name in new:
            write_atomically(self.path / name, files[name])
        entries |= new
        return list(new)

    def _delete(self, entries: dict[str, _Entry], name: str) -> None:
        if (entry := entries.get(name)) and self._is_unchanged(name, entry):
            if entry.proven:
                (self.path / name).unlink()
            else:
                self._set_aside(name)
            if name.count("/") > 1:
                with suppress(OSError):
                    (self.path / name).parent.rmdir()
        entries.pop(name, None)

    def _set_aside(self, name: str) -> None:
        target = self.path / REPLACED / name
        while os.path.lexists(target):
            target = target.with_stem(f"{target.stem}_")
        write_atomically(target, (self.path / name).read_bytes())
        (self.path / name).unlink()

    def _in_the_way(self, name: str, entries: Mapping[str, _Entry]) -> str | None:
        """The user's file that has this name, or that of one of its folders."""
        for parent in Path(name).parents[:-1]:
            if os.path.lexists(self.path / parent) and not (self.path / parent).is_dir():
                return parent.as_posix()
        is_ours = name in entries and self._is_unchanged(name, entries[name])
        return name if os.path.lexists(self.path / name) and not is_ours else None

    def _is_unchanged(self, name: str, entry: _Entry) -> bool:
        file = self.path / name
        return file.is_file() and not file.is_symlink() and _digest(name, file.read_bytes()) in entry.digests

    @contextmanager
    def _changing(self) -> Iterator[dict[str, _Entry]]:
        with disk_errors(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            with FileLock(self.path / ".sbcvirt-files.lock"):
                entries = self._entries()
                if entries and not (self.path / LIST).exists():
                    print(
                        f"{self.path} has no list of the files that sbcvirt wrote there. You may have edited "
                        f"them, so sbcvirt moves each file to {self.path / REPLACED} before it replaces it.",
                        file=sys.stderr,
                    )
                yield entries
                self._save(entries)

    def _entries(self) -> dict[str, _Entry]:
        try:
            stored = json.loads((self.path / LIST).read_bytes())
            entries = {name: _Entry(e["owner"], [*e["digests"]], e["proven"]) for name, e in stored.items()}
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError, AttributeError):
            entries = {
                name: _Entry(owner, [_digest(name, (self.path / name).read_bytes())], proven=False)
                for name, owner in unlisted.recognise(self.path).items()
            }
        # The list may come from someone else, so paths that lead out of the folder are ignored.
        return {n: e for n, e in entries.items() if not Path(n).anchor and ".." not in Path(n).parts}

    def _save(self, entries: Mapping[str, _Entry]) -> None:
        text = json.dumps({name: entry._asdict() for name, entry in entries.items()}, sort_keys=True)
        write_atomically(self.path / LIST, f"{text}\n".encode())


def _digest(name: str, content: bytes) -> str:
    """For a notebook, only the cells' text and tags count, since JupyterLab saves it even without edits."""
    if name.endswith(".ipynb"):
        try:
            cells = [(c["metadata"].get("tags") or [], c["source"]) for c in json.loads(content)["cells"]]
            typed = [(t, "".join(text)) for t, text in cells if text and "papermill-error-cell-tag" not in t]
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            return _UNREADABLE
        content = json.dumps(typed).encode()
    return hashlib.sha256(content).hexdigest()[:32]
