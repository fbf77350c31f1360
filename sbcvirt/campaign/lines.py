"""A log on disk: one JSON object a line, which is only appended to."""

import gzip
import json
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

from pydantic_core import from_json

from sbcvirt.support.errors import SbcvirtError
from sbcvirt.support.text import tell

Json = dict[str, Any]
MOST_BYTES = 250 * 10**6
MOST_LEVELS = 200  # as in from_json
_BLOCK = 1 << 20


class Damage(NamedTuple):
    path: Path
    line: int | None  # None for the whole file
    problem: str  # the rest of a sentence, as "has no `board`"

    def __str__(self) -> str:
        where = f"{self.path}, line {self.line}, is damaged: it" if self.line else self.path
        return f"{where} {self.problem}."


class NotJson(ValueError):
    """A line that is not a JSON object, as an interrupted write leaves it."""


class TooLong(SbcvirtError):
    """A record is not written, since it could not be read again."""


def files(folder: Path, name: str) -> list[Path]:
    """A log's files in order. It may have been compressed, and later records are then in a plain file."""
    return [path for path in (folder / f"{name}.jsonl.gz", folder / f"{name}.jsonl") if path.is_file()]


def read(path: Path, report: Callable[[Damage], None]) -> Iterator[tuple[int, Json]]:
    """Each object with the number of its line. What cannot be read is reported."""
    opener: Callable[..., Any] = gzip.open if path.suffix == ".gz" else open
    number = 0
    with read_errors(path), opener(path, "rb") as file:
        try:
            while line := file.readline(MOST_BYTES + 1):
                number += 1
                try:
                    yield number, decoded(line)
                except ValueError as error:
                    if isinstance(error, NotJson) and not line.endswith(b"\n"):
                        tell(
                            f"The last record of {path} was cut short, so it is ignored. That run is "
                            "measured again when you resume."
                        )
                        return  # if it is still being written, the rest must not be read as another line
                    if not (isinstance(error, NotJson) and line.isspace()):
                        report(Damage(path, number, str(error)))
                    while line and not line.endswith(b"\n"):
                        line = file.readline(_BLOCK)
        except (gzip.BadGzipFile, EOFError, zlib.error):
            report(Damage(path, None, f"is damaged: it cannot be unpacked after its first {number} lines"))


@contextmanager
def read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SbcvirtError(f"Cannot read {path}: {error.strerror}. Check its permissions and disk.") from None


def decoded(line: bytes) -> Json:
    """The message of a ValueError is a Damage's `problem`."""
    if len(line) > MOST_BYTES:
        raise ValueError(f"is over the limit of {MOST_BYTES / 1e6:g} MB")
    try:
        entry = from_json(line)
    except ValueError:
        entry = _decoded_slowly(line)
    if not isinstance(entry, dict):
        raise NotJson("is not a JSON object")
    return entry


def _decoded_slowly(line: bytes) -> Any:
    """Unlike the fast parser, this accepts the lone surrogates that encode raw bytes."""
    too_deep = ValueError(f"is nested deeper than the limit of {MOST_LEVELS} levels")
    try:
        entry = json.loads(line)
    except RecursionError:
        raise too_deep from None
    except ValueError:
        if b"}\r{" in line:  # otherwise the whole log would look like one incomplete line
            raise ValueError("has several records, with CR in place of LF between them") from None
        raise NotJson("is not valid JSON") from None
    level = [entry]
    for _ in range(MOST_LEVELS + 1):
        holders = [part for part in level if isinstance(part, dict | list)]
        level = [inner for part in holders for inner in (part.values() if isinstance(part, dict) else part)]
    if level:
        raise too_deep
    return entry


def encoded(entry: Json) -> bytes:
    line = json.dumps(entry, separators=(",", ":")).encode() + b"\n"
    if len(line) > MOST_BYTES:
        raise TooLong(
            f"A run cannot be stored: its output or its values are over the limit of {MOST_BYTES / 1e6:g} "
            "MB. Split it into smaller runs."
        )
    return line


def append(path: Path, data: bytes) -> None:
    """Write all of `data` and flush it to the disk, or leave the file as it was."""
    with path.open("ab", buffering=0) as file:
        size = file.seek(0, os.SEEK_END)
        try:
            while data:
                data = data[file.write(data) :]
            os.fsync(file.fileno())
        except OSError:
            file.truncate(size)
            raise


def set_aside_torn_end(path: Path) -> None:
    """Make the log end with a whole line, so that the next record does not run into the last."""
    if not path.exists():
        return
    with path.open("rb") as file:
        file.seek(start := _start_of_last_line(file))
        if not (end := file.read(MOST_BYTES + 1)):
            return
    try:
        decoded(end)
    except NotJson:
        append(path.with_suffix(".torn"), end + b"\n")
        os.truncate(path, start)
        return
    except ValueError:
        pass  # the line is complete but damaged, so leave it for a reader to report
    append(path, b"\n")


def _start_of_last_line(file: IO[bytes]) -> int:
    for start in reversed(range(0, file.seek(0, os.SEEK_END), _BLOCK)):
        file.seek(start)
        if (place := file.read(_BLOCK).rfind(b"\n")) >= 0:
            return start + place + 1
    return 0
