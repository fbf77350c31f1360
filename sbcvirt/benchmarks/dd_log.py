"""Find dd's transfers in a log in any language, and read their settings from the lines above them."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from sbcvirt.benchmarks.signs import Level, Reader

_COUNT = r"(?<![\d.:+])(\d+)\+(\d+) [^\d\n]{2,40}\n"
RECORDS = rf"{_COUNT}.{{0,80}}?{_COUNT}"  # whole and partial blocks, in and then out
_WORDS = r"[^\d\n(\uff08]{0,40}"
_COMMA = r"[,\uff0c\u3001] ?"
_BYTES = r"(?<![\d.,+])(?P<size>\d{1,3}(?:[ \u202f]\d{3})+|\d+) ?"
_ROUNDED = r"[(\uff08]\d[^\n)\uff09]{1,30}[)\uff09]"
_TIME = (
    rf"(?:{_COMMA}| in )(?P<seconds>\d+(?P<fraction>[.,]\d+)?(?:e-\d+)?) ?(?!ms|min)[^\W\d]{{1,10}}\.?"
    rf"(?:{_COMMA}| \()(?:[\w.,]+ ?\w+/|by /proc)"
)
RESULT = rf"{_BYTES}(?:[^\W\d]{_WORDS}{_ROUNDED}{_WORDS}|bytes? (?:copied|transferred)){_TIME}"
# Below 1000 bytes there is no rounded size, so only the records above show that the line is dd's.
_LINES = re.compile(rf"{RECORDS}|{_BYTES}[^\W\d]{_WORDS}(?:{_ROUNDED}{_WORDS})?{_TIME}.*")
COMMAND = r"\bdd(?: +[a-z]+=[^\s;&|)]+)+"

_DIRECTIONS = {"read": r"read(?:s|ing)?", "write": r"writ(?:e|es|ing)"}
_REPORTS = r"(?i)\d[.,]\d|B/s|\b(?:done|finished|completed?|error|failed)\b"  # such a line is not a heading
_COUNTS_RUNS = r"(?i)\b(?:run|iteration|pass|round|test|trial|attempt|repetition|of)\b|[\W\d_]"
_FLAGS = ("direct", "dsync", "sync", "fsync", "fdatasync", "nocache")


class Transfer(NamedTuple):
    size: int
    seconds: float
    blocks: int  # 0 unless the records show that all were whole
    above: str  # the text since the previous transfer
    below: str = ""  # for the last one, the rest of the text


def transfers(text: str) -> list[Transfer]:
    found: list[Transfer] = []
    counted: list[int] = []
    loose = end = 0  # how many lines in a row had no records, and where the last line ended
    above = ""
    for line in _LINES.finditer(text):
        between, end = text[end : line.start()], line.end()
        above += between
        if not line["size"]:
            # status=progress prints the same line repeatedly, until the records follow.
            if loose and not re.search(r"\n.*\S.*\n", between):
                above = found[-loose].above + above
                del found[-loose:]
            counted.append(int(line[3]) if line[4] == "0" else 0)
            loose = 0
        elif counted or (line["fraction"] and re.match(RESULT, line[0])):
            size, seconds = int(re.sub(r"\D", "", line["size"])), float(line["seconds"].replace(",", "."))
            continues = loose and size > found[-1].size and seconds > found[-1].seconds
            loose = 0 if counted else loose + 1 if continues else 1
            found.append(Transfer(size, seconds, counted.pop(0) if counted else 0, above))
            above = ""
    return [*found[:-1], *(last._replace(below=text[end:]) for last in found[-1:])]


@lru_cache(maxsize=1)
def _settings(text: str) -> list[dict[str, Level]]:
    runs = transfers(text)
    found = []
    for run, operands, heading in zip(runs, _commands(runs), _headings(runs), strict=True):
        own: dict[str, Level] = {}
        if direction := _direction(operands) or heading:
            own["direction"] = direction
        blocks = run.blocks or (int(count) if (count := operands.get("count", "")).isdecimal() else 0)
        if blocks and run.size % blocks == 0:
            own |= {"block_bytes": run.size // blocks, "blocks": blocks}
        else:
            own["total_bytes"] = run.size
        given = [flag for name in ("iflag", "oflag") for flag in operands.get(name, "").split(",")]
        given += [flag for flag in operands.get("conv", "").split(",") if flag != "sync"]  # conv=sync pads
        given += ["random"] if operands.get("if", "").endswith("random") else []
        if flags := [flag for flag in (*_FLAGS, "random") if flag in given]:
            own["flags"] = "+".join(flags)
        found.append(own)
    return found


def _commands(runs: list[Transfer]) -> Iterator[dict[str, str]]:
    """Each transfer's operands. One command may run many times, but several must each run once, in order."""
    typed = [_typed(run.above) for run in runs]
    current: dict[str, str] = {}
    waiting: list[dict[str, str]] = []
    for place, (run, commands) in enumerate(zip(runs, typed, strict=True)):
        if commands:
            count = next((n for n in range(1, len(runs) - place) if typed[place + n]), len(runs) - place)
            in_order = len(commands) == count and not re.search(r"(?<![&>])&(?![&>])|\| *dd ", run.above)
            waiting = commands if in_order else []
            current = {k: v for k, v in commands[0].items() if all(c.get(k) == v for c in commands)}
        elif (heading := _heading(run.above)) and _direction(current) not in ("", heading):
            current = {}
        yield waiting.pop(0) if waiting else current


def _typed(text: str) -> list[dict[str, str]]:
    commands = re.findall(rf"({COMMAND})( *2> */dev/null)?", re.sub(r"\\\n(?:> )?", " ", text))
    operands = [dict(re.findall(r"(\w+)=['\"]?([^\s'\"]+)", typed)) for typed, quiet in commands if not quiet]
    return [own for own in operands if own.get("status") != "none"]


def _direction(operands: dict[str, str]) -> str:
    makes = operands.get("if") in ("/dev/zero", "/dev/random", "/dev/urandom")
    if operands.get("of") in ("/dev/null", "/dev/zero"):
        return "memory" if makes else "read"
    return "write" if makes and "of" in operands else ""


def _headings(runs: list[Transfer]) -> Iterator[str]:
    """A heading applies until other text follows. Labels that are below their transfers are not used."""
    are_below = bool(runs) and not _heading(runs[0].above) and bool(_heading(runs[-1].below))
    current = ""
    for run in runs:
        lines = run.above.rpartition("\n")[0]  # the rest is the prefix of dd's own line
        current = _heading(run.above) or ("" if re.sub(_COUNTS_RUNS, "", lines) else current)
        yield "" if are_below else current


def _heading(text: str) -> str:
    """The direction that the last few lines name, if they name just one."""
    for line in [line for line in text.splitlines() if re.search(r"[^\W\d]", line)][:-4:-1]:
        if not re.search(_REPORTS, line) and not re.search(COMMAND, line):
            named = [
                way for way, word in _DIRECTIONS.items() if re.search(rf"(?i)(?<![a-z]){word}(?![a-z])", line)
            ]
            if named:
                return "" if named[1:] else named[0]
    return ""


def _reader(name: str) -> Reader:
    return lambda text: [own.get(name) for own in _settings(text)]


SETTINGS = {name: _reader(name) for name in ("direction", "block_bytes", "blocks", "total_bytes", "flags")}
