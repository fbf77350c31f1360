"""Read the runs in a saved terminal session or log, whichever tools made them."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from pathlib import PurePath
from typing import NamedTuple

from sbcvirt.benchmarks import BENCHMARKS, SIGNS
from sbcvirt.benchmarks.base import Benchmark, Measurement
from sbcvirt.benchmarks.checks import Mixed, NoResult, NotRead, saved_output
from sbcvirt.benchmarks.signs import ANNOUNCED, Level, Signs
from sbcvirt.campaign.records import Value
from sbcvirt.importing import whole_log
from sbcvirt.importing.runs import Labels, Run
from sbcvirt.support.errors import ParseError
from sbcvirt.support.text import PROMPT, tell, without_prefixes, without_prompts

_TITLE = r"^[ \t]*(?:={2,}|#{2,}|-{2,}|\*{2,}) *([^\W\d].{0,60}?)[ =#*-]*$"  # as scripts print them
_MOST_COPIES = 128  # the most instances of a tool that may have written to one file at once
_CODE = (
    r"(?i)(?:docker|container|make|vagrant)file(?:\.(?!txt|log|out)\w+)?"
    r"|.*\.(?:sh|bash|ps1|py|ipynb|pl|rb|awk|c|h|cc|cpp|f90|go|rs|java|js|lua|tex|patch|diff)"
)
# A number in a title is assumed to be the run's number, unless it is an amount such as "4 threads".
_COUNTER = r"(?i)(threads?\W{1,3}\d+|\d+ ?(?:threads?|cores?|[kmg]i?b?)\b)|\d+"


class Piece(NamedTuple):
    line: int
    text: str
    command: str = ""  # the last command that was typed, with its prompt
    title: str = ""  # the title right above the piece
    headings: dict[str, str] = {}  # noqa: RUF012 - by tool, the last line above that shows a setting
    unit: str = ""  # the unit that the user gave


class Job(NamedTuple):
    """The tools that may have printed a log, and the benchmark that the user asked for."""

    seen: list[str]
    wanted: Benchmark | None

    def tools(self, text: str) -> list[tuple[Benchmark, Signs]]:
        names = _authors(_signs_in(text, self.seen))
        alike = [name for name in names if not self.wanted or _reads(self.wanted, BENCHMARKS[name])]
        return [(self.wanted or BENCHMARKS[name], SIGNS[name]) for name in alike]


class Reading(NamedTuple):
    runs: list[Run]
    unread: list[tuple[int, NotRead]]  # by line


def read_runs(
    text: str,
    path: str,
    benchmark: str | None,
    force: bool = False,
    *,
    given: Collection[str] = (),
    unit: str = "",
) -> list[Run]:
    """The runs in a log's plain text. If `benchmark` is a built-in one, only its runs are read.

    With `force`, the text is read even if no tool is recognised. `given` names the factors that the user has
    set, which the log does not have to show.
    """
    text = without_prefixes(text)
    if not (seen := _signs_in(text)) and not force:
        return []
    _skip_code_and_readmes(path, text, benchmark)
    job, pieces = Job(seen, BENCHMARKS.get(benchmark or "")), list(_pieces(text, _authors(seen)))
    pieces = [piece._replace(unit=unit) for piece in pieces]
    found, place = Reading([], []), 0
    try:
        if job.wanted and not any(job.tools(piece.text) for piece in pieces):
            found = _read(Piece(1, text), [(job.wanted, SIGNS.get(job.wanted.name, Signs("")))])
        else:
            while place < len(pieces):
                count, reading = _read_next(pieces[place : place + _MOST_COPIES], job)
                found.runs.extend(reading.runs)
                found.unread.extend(reading.unread)
                place += count
    except ParseError as error:
        raise ParseError(f"{path}, from line {pieces[place].line}: {error}{_advice(pieces, job)}") from None
    _tell_of_unread(found, path)
    whole_log.review(found.runs, text, path, given)
    return found.runs


def _skip_code_and_readmes(path: str, text: str, benchmark: str | None) -> None:
    """Skip code and READMEs. They are often kept with logs, and quote a tool's output or mixed results."""
    file = PurePath(path)
    if re.fullmatch(_CODE, file.name) or (not file.suffix and text.startswith("#!")):
        raise NoResult(f"{path} is a script or source code. If it is a log, rename it to end in .txt.")
    if file.stem.lower() == "readme" and not benchmark:
        raise NoResult(
            f"{path} is a README, so its results may be quoted from elsewhere. To import them, name their "
            "tool with --benchmark."
        )


def _advice(pieces: Sequence[Piece], job: Job) -> str:
    present = dict.fromkeys(tool.name for piece in pieces for tool, _ in job.tools(piece.text))
    if len(present) < 2:
        return ""
    return f" You can also read the results of only one tool, with --benchmark {' or '.join(present)}."


def _signs_in(text: str, among: Iterable[str] = SIGNS) -> list[str]:
    """The tools whose typical output is in the text. Typed commands are ignored."""
    printed = without_prompts(text)
    return [name for name in among if re.search(SIGNS[name].seen, printed, re.MULTILINE)]


def _authors(seen: list[str]) -> list[str]:
    """Of the tools whose signs were seen, those that printed the text."""
    return [name for name in seen if SIGNS[name].unless not in seen]


def _reads(wanted: Benchmark, seen: Benchmark) -> bool:
    return wanted.parser is seen.parser or wanted.name.startswith(f"{seen.name}_sizes")


def _pieces(text: str, tools: Sequence[str]) -> Iterator[Piece]:
    """Cut where a command was typed or a run begins, so that no parser sees another tool's errors."""
    starts = {SIGNS[tool].start for tool in tools} - {""}
    found = [
        match
        for pattern in (PROMPT, ANNOUNCED, *starts)
        for match in re.finditer(pattern, text, re.MULTILINE)
    ]
    cuts = sorted({0, len(text), *(text.rfind("\n", 0, match.start()) + 1 for match in found)})
    line, command, title = 1, "", ""
    headings: dict[str, str] = {}
    for start, end in pairwise(cuts):
        piece = text[start:end]
        if typed := re.match(PROMPT, piece):
            command, title = " ".join(typed[0].split()), ""
            headings = {tool: above for tool, above in headings.items() if re.search(r"\bexport ", above)}
        yield Piece(line, piece, command, title, headings)
        line += piece.count("\n")
        last = re.sub(r"[\s=#*-]+\Z", "", piece[-400:]).rpartition("\n")[2]
        title = "".join(re.findall(_TITLE, last)) or title
        for tool in (tool for tool in tools if SIGNS[tool].heading):
            if told := [own for own in piece.splitlines() if re.search(SIGNS[tool].heading, own)]:
                headings = headings | {tool: f"{told[-1]}\n"}


def _read_next(pieces: Sequence[Piece], job: Job) -> tuple[int, Reading]:
    """Read the first piece, and more if needed: parallel instances all begin before the first one ends."""
    first, tools = pieces[0], job.tools(pieces[0].text)
    try:
        return 1, _read(first, tools)
    except ParseError as error:
        starts = {
            signs.start for _, signs in tools if signs.start and re.search(signs.start, first.text, re.M)
        }
        if isinstance(error, Mixed) or not starts:
            raise
        for count, piece in enumerate(pieces[1:], 2):
            if re.match(PROMPT, piece.text):
                break
            first = first._replace(text=first.text + piece.text)
            if reading := _read_copies(first, job, starts):
                return count, reading
        raise


def _read_copies(piece: Piece, job: Job, starts: set[str]) -> Reading | None:
    """The runs of parallel instances, or None if an instance that began has no result yet."""
    tools = job.tools(piece.text)
    try:
        reading = _read(piece, tools)
    except Mixed:
        raise
    except ParseError:
        return None
    for start in starts:
        names = {tool.name for tool, signs in tools if signs.start == start}
        runs = [run.labels for run in reading.runs if run.labels["benchmark"] in names]
        if (runs or not reading.unread) and len(runs) < len(re.findall(start, piece.text, re.MULTILINE)):
            return None
        firsts = {own["benchmark"]: own for own in runs}
        for own in runs:
            if differing := own.items() ^ firsts[own["benchmark"]].items():
                raise Mixed(min(name for name, _ in differing))
    return reading


def _read(piece: Piece, tools: Sequence[tuple[Benchmark, Signs]]) -> Reading:
    reading = Reading([], [])
    for tool, signs in tools:
        try:
            with saved_output(tool.name, signs.began_in(piece.text)):
                reading.runs.extend(_runs(piece, tool, signs))
        except NotRead as error:
            reading.unread.append((piece.line, error))
    return reading


def _runs(piece: Piece, tool: Benchmark, signs: Signs) -> Iterator[Run]:
    printed = without_prompts(piece.text)
    values = tool.parse(signs.unit_line.format(piece.unit) + printed)
    commands = signs.commands(printed) if signs.commands else []
    if commands:
        runs = [[found._replace(variant="")] for found in values]
    elif signs.counts:
        runs = [values[start:end] for start, end in pairwise([0, *accumulate(signs.counts(printed))])]
    else:
        runs = _apart(values)
    spanned = {part.partition("=")[0] for run in runs for found in run for part in found.variant.split(";")}
    text = piece.headings.get(tool.name, "") + piece.text
    told = {name: read(text) for name, read in signs.settings.items() if name not in spanned}
    if len(set(commands)) > 1:  # a single command is no factor, so `gzip x` matches `docker run I gzip x`
        told["command"] = commands
    if signs.version:
        versions: list[Level | None] = [found[1] for found in re.finditer(signs.version, piece.text, re.M)]
        told["tool_version"] = versions if len(runs) > 1 else versions[:1]
    settings: list[Labels] = [{} for _ in runs]
    for name, levels in told.items():
        if len(set(levels)) > 1 and len(levels) != len(runs):
            raise Mixed(name)
        for place, own in enumerate(settings if levels else ()):
            if (level := levels[place % len(levels)]) is not None:
                own[name] = level
    titles = re.findall(_TITLE, piece.text, re.MULTILINE) if len(runs) > 1 else []
    titles = titles if len(titles) == len(runs) else [piece.title] * len(runs)
    hints = commands or [piece.command or re.sub(_COUNTER, lambda n: n[1] or "N", own) for own in titles]
    for run, own, hint in zip(runs, settings, hints, strict=True):
        if not run:
            continue
        yield Run(
            labels={"benchmark": tool.name, **own},
            metrics={m.metric: [tool.metric(m.metric).unit, tool.metric(m.metric).better] for m in run},
            values=[Value(tool.name, m.metric, m.variant, 1, m.sample, float(m.value)) for m in run],
            line=piece.line,
            hint=hint,
        )


def _apart(measurements: Sequence[Measurement]) -> list[list[Measurement]]:
    """Split measurements into runs. A new run begins where a result appears for the second time."""
    runs: list[dict[object, Measurement]] = [{}]
    for found in measurements:
        key = found.metric, found.variant, found.sample
        if key in runs[-1]:
            runs.append({})
        runs[-1][key] = found
    return [list(run.values()) for run in runs]


def _tell_of_unread(found: Reading, path: str) -> None:
    """Name the output that could not be read. If the log has no other runs, refuse it."""
    missed = [(line, error) for line, error in found.unread if not isinstance(error, NoResult)]
    if found.unread and not found.runs:
        line, error = (missed or found.unread)[0]
        raise type(error)(f"{path}, from line {line}: {error}")
    lines: dict[str, list[str]] = defaultdict(list)
    for line, error in missed:
        lines[str(error)].append(str(line))
    for cause, own in lines.items():
        more = f" and {len(own) - 1} more" if own[1:] else ""
        tell(f"Left out: {path}, the output from line {own[0]}{more}. {cause}")
