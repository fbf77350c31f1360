"""Read the times and watts from a logger's CSV text.

The times are in the first column with `time` or `date` in its name, or in the pair `Date` and `Time`. A time
zone may be in the cell, or in the header as `UTC` or `GMT+01:00`. Commas, semicolons and tabs all work as
separators.
"""

import csv
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, timezone
from itertools import pairwise

import pandas as pd

from sbcvirt.meters.base import NoReading, Reading, drawn
from sbcvirt.tables.cells import CellError, as_numbers

_HEADER_WITHIN = 100
_TIME = re.compile(r"time|date|^(ts|t|epoch|last_changed)$", re.IGNORECASE)
_POWER = re.compile(r"watt|power|(?<![a-z])[mku]?w(?![a-z])", re.IGNORECASE)
_NOT_WATTS = re.compile(r"factor|apparent|reactive|hour|wh\b|\bva|min|max|peak|dbm|%|\bws\b", re.IGNORECASE)
# Unicode has two signs for micro.
_PREFIXES = {"": 1, "k": 1e3, "m": 1e-3, "u": 1e-6, "\u00b5": 1e-6, "\u03bc": 1e-6}
_SPELT_OUT = {"kilo": "k", "milli": "m", "micro": "u"}
_UNIT = re.compile(rf"(?:(?<![a-z])|(?<=power))({'|'.join(_PREFIXES | _SPELT_OUT)})w(?:atts?)?(?![a-z])")
_ZONE = re.compile(r"(?<![a-z])(?:utc|gmt|z$)(?![a-z])(?: ?([+-])(\d\d?):?(\d\d)?)?", re.IGNORECASE)
_EMPTY = "The meter's log has no watts for a part of the run."


def read_log(text: str, column: str | None = None, time_format: str | None = None) -> list[Reading]:
    # Skip a last line without a line break. It may be half written, such as 1 instead of 12.5.
    lines = text.split("\n")[:-1]
    start, separator, header = _find_header(lines, column)
    clocks, power = _time_columns(header), _power_columns(header, column)
    if len(power) > 1:
        names = ", ".join(header[place] for place in power)
        raise NoReading(
            f"line {start}: several columns may contain the watts ({names}). Set the meter's `column` in "
            "boards.toml to the right one."
        )
    rows = {
        number: cells
        for number, line in enumerate(lines[start:], start + 1)
        if _has_content(line) and (cells := _split(line, separator)) != header
    }
    if not rows:
        raise NoReading(f"line {start}: no readings follow the header. Start the logger.")
    for number, cells in rows.items():
        if len(cells) <= max(*clocks, *power) or any(cells[len(header) :]):
            raise NoReading(
                f"line {number}: it has {len(cells)} cells, but the header has {len(header)}. Fix or remove "
                "that line."
            )
    watts = _watts({n: cells[power[0]] for n, cells in rows.items()}, header[power[0]], separator)
    stamps = {n: " ".join(cells[place] for place in clocks) for n, cells in rows.items()}
    times = _times(stamps, header[clocks[-1]], time_format)
    return [Reading(*pair) for pair in zip(times, watts, strict=True)]


def _split(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip().strip("\ufeff") for cell in cells]


def _has_content(line: str) -> bool:
    return bool(line.strip(' ,;\t"')) and not line.startswith("#")


def _find_header(lines: Sequence[str], column: str | None) -> tuple[int, str, list[str]]:
    top = [(number, line) for number, line in enumerate(lines[:_HEADER_WITHIN], 1) if _has_content(line)]
    for (number, line), (_, below) in pairwise([*top, (0, "0")]):
        for separator in sorted(",;\t", key=line.count, reverse=True):
            header = _split(line, separator)
            clocks = _time_columns(header)
            # A title line may also mention time and power, but the line below it contains no time.
            timed = clocks and re.search("[0-9]", "".join(_split(below, separator)[clocks[0] :][:1]) or "0")
            if timed and {*_power_columns(header, column)} - {*clocks}:
                return number, separator, header
    raise NoReading(
        f"line 1: no header names a column of times and a column of {column or 'watts'}. Start the file "
        "with the line `time,watts`, or set the meter's `column` in boards.toml to the name of the column "
        "with the watts."
    )


def _time_columns(header: Sequence[str]) -> list[int]:
    names = [name.lower() for name in header]
    if "date" in names and "time" in names:
        return [names.index("date"), names.index("time")]
    return [place for place, name in enumerate(header) if _TIME.search(name)][:1]


def _power_columns(header: Sequence[str], column: str | None) -> list[int]:
    if column:
        return [place for place, name in enumerate(header) if name.lower() == column.strip().lower()]
    return [place for place, name in enumerate(header) if _POWER.search(name) and not _NOT_WATTS.search(name)]


def _watts(cells: dict[int, str], name: str, separator: str) -> list[float | str]:
    written = max(_UNIT.findall(name.lower()), key=len, default="")
    prefix = _SPELT_OUT.get(written, written)
    # A logger writes words such as OL or --- where it has no reading.
    texts = [text.removesuffix(f"{prefix}W") if re.search("[0-9]", text) else "" for text in cells.values()]
    try:
        numbers = as_numbers(pd.Series(texts, index=list(cells), name=name, dtype=object), separator)
    except CellError as error:
        raise NoReading(f"line {error.line}: {error}") from None
    return [_usable(number * _PREFIXES[prefix]) for number in numbers]


def _usable(watts: float) -> float | str:
    try:
        return _EMPTY if pd.isna(watts) else drawn(watts)
    except NoReading as problem:
        return str(problem)


def _times(stamps: dict[int, str], name: str, time_format: str | None) -> list[float]:
    times: list[float] = []
    for number, text in stamps.items():
        try:
            moment = datetime.strptime(text, time_format) if time_format else _time(text)
            moment = moment.replace(tzinfo=moment.tzinfo or _zone(text) or _zone(name))
            # When summer time ends, an hour comes twice. The line before tells which one this is.
            first, second = (moment.replace(fold=fold).timestamp() for fold in (0, 1))
            times.append(second if times and abs(second - times[-1]) < abs(first - times[-1]) else first)
        except (ValueError, OverflowError, OSError, re.error):
            raise NoReading(
                f"line {number}: {text[:40]!r} is not a date and time in a known format. Write it as "
                "2025-01-31 14:05:09, or set the meter's format in boards.toml, such as time_format = "
                '"%d/%m/%Y %H:%M:%S".'
            ) from None
    return times


def _zone(text: str) -> timezone | None:
    if not (found := _ZONE.search(text)):
        return None
    ahead = timedelta(hours=int(found[2] or 0), minutes=int(found[3] or 0))
    return timezone(-ahead if found[1] == "-" else ahead)


def _time(text: str) -> datetime:
    """Read Unix time in seconds or milliseconds, or an unambiguous date. The default zone is local time."""
    if re.fullmatch(r"[0-9]{10}([0-9]{3})?([.,][0-9]+)?", text):
        number = float(text.replace(",", "."))
        return datetime.fromtimestamp(number / 1000 if number > 1e11 else number, UTC)
    if found := re.fullmatch(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)[ T_]+(\d\d?:\d\d.*)", text):
        year, month, day, clock = found.groups()
    elif found := re.fullmatch(r"(\d\d?)\.(\d\d?)\.(\d{4}),? +(\d\d?:\d\d.*)", text):
        day, month, year, clock = found.groups()
    else:
        raise ValueError(text)
    clock = re.sub(r"^(\d:)", r"0\1", re.sub(r" ?UTC$", "Z", clock))
    return datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}T{clock}")
