"""After an import, say why its results cannot be compared, and suggest a command that was tried and works."""

import re
import shlex
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import count, product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from sbcvirt.analysis import obstacles, remarks
from sbcvirt.analysis.baselines import split_baseline, unmatched_baselines
from sbcvirt.analysis.comparison import compare
from sbcvirt.analysis.notes import Note, has_code
from sbcvirt.benchmarks import BENCHMARKS
from sbcvirt.campaign.rows import load
from sbcvirt.campaign.store import is_campaign
from sbcvirt.columns import RESERVED
from sbcvirt.importing.files import Unlabelled
from sbcvirt.importing.importer import Import
from sbcvirt.importing.labels import BOARD, meaningful_words
from sbcvirt.importing.patterns import Pattern
from sbcvirt.importing.request import Flag, Request
from sbcvirt.importing.together import with_guessed_boards
from sbcvirt.support.errors import SbcvirtError
from sbcvirt.support.text import quietly
from sbcvirt.tables.roles import is_setting
from sbcvirt.tables.spellings import is_platform, words

_SECONDS = 30  # no new command is tried after this time
_MOST_ROWS = 20_000  # a larger campaign is not examined, because that would take too long
_ONE_BOARD = ("--board", "my-board")
_CHECK = {
    "--board": "It assumes that all files are from one board. Replace my-board with that board's name.",
    "--benchmark": "It assumes that all files are results of one benchmark.",
    "--pattern": "Check that {platform} in its pattern is where your paths name the platform.",
    "{}": "It treats files whose paths differ only at a {} as runs of the same configuration.",
    "--ignore": "It treats runs that differ only in an ignored column as runs of the same configuration.",
    "--platform": "It assumes that the column after --platform has the names of the platforms.",
    "--set": "Some numbers have no known unit, so they get a ratio but no verdict. To get verdicts, replace "
    "better=neither with the unit, such as unit=s, unit=1/s or unit=score.",
}


class Outcome(NamedTuple):
    compares: bool
    causes: list[str]
    options: dict[str, str]  # of `sbcvirt compare`
    separating: list[str]
    differing: str = ""  # the columns that `compare --changed` must name before these runs are compared


def next_steps(job: Import, out: str, is_stored: bool) -> Iterator[str]:
    outcome, found = _outcome(job), None
    yield from outcome.causes
    if any(_fixes(job, outcome)):
        yield f"Trying other options for about {_SECONDS} s at most, to find a better command."
        if not (found := _search(job, outcome, time.monotonic() + _SECONDS)):
            yield "No better command was found. See `sbcvirt import --help` for the options."
    asked = found[0] if found else job.request
    guessed = {str(file.guessed_board) for file in with_guessed_boards(job.files)}
    if guessed and not asked.given("--board"):
        command = asked.plus(_ONE_BOARD).command(_free_name(job, out, is_stored))
        names = ", ".join(sorted(guessed))
        yield f"These board names were guessed from the paths: {names}. If that is wrong, run: {command}"
    # Ratios of single runs are results too. Only the user knows whether those runs belong together.
    if not found or (outcome.compares and not _fixable(job)):
        if not is_stored and job.files:
            yield f"To store these results, run:\n  {job.request.command(out)}"
        yield from _reading(outcome, out)
    if found:
        request, better = found
        out = _free_name(job, out, is_stored)
        added = request.flags[len(job.request.flags) :]
        checks = dict.fromkeys(_CHECK.get("{}" if "{}" in text else flag, "") for flag, text in added)
        aim = " so that they can be compared" if better.compares else ""
        yield "\n".join(filter(None, [f"The command below reads the files{aim}.", *checks]))
        yield f"  {request.command(out)}"
        yield from _reading(better, out)


def _free_name(job: Import, out: str, is_stored: bool) -> str:
    """Stored results keep their labels, so an import with other options needs a new output folder."""
    if not is_campaign(job.folder if is_stored else job.out):
        return out
    names = (f"{out.rstrip('/')}-{number}" for number in count(2))
    return next(name for name in names if not Path(name).expanduser().exists())


def _reading(outcome: Outcome, out: str) -> Iterator[str]:
    if outcome.compares:
        yield "To see the results as a table or as a report, run one of these commands:"
        yield from _commands(out, outcome.options)
    if outcome.differing:
        yield f"Runs that differ in {outcome.differing} may have done different work. To compare them anyway:"
        yield from _commands(out, outcome.options | {"changed": outcome.differing})


def _commands(out: str, options: dict[str, str]) -> Iterator[str]:
    flags = [word for name, text in options.items() for word in (f"--{name}", text)]
    parameters = [word for pair in options.items() for word in ("-p", *pair)]
    yield f"  {shlex.join(['sbcvirt', 'compare', out, *flags])}"
    yield f"  {shlex.join(['sbcvirt', 'run', 'overhead', '--data', out, *parameters])}"


def _outcome(job: Import) -> Outcome:
    with quietly():
        rows = load(job.folder) if is_campaign(job.folder) else None
    if rows is None or rows.empty:
        return Outcome(False, [], {}, [])
    if len(rows) > _MOST_ROWS:
        return Outcome(True, [], {}, [])
    baseline, causes, platforms = "native", [], list(rows["platform"].unique())
    if "native" not in platforms or len(platforms) < 2:
        baseline = obstacles.other_baseline(rows) or platforms[0]
        if len(platforms) > 1:
            causes.append(
                "There are no results of the bare board (the platform native). "
                f"Choose the baseline from: {', '.join(platforms)}."
            )
        elif "=" in baseline:
            causes.append(f"All results are of one platform, so the commands below compare with {baseline}.")
        else:
            alone = f"All results so far are of the platform {baseline}, so there is nothing to compare."
            return Outcome(False, [alone], {}, [])
    options = {"baseline": baseline} if baseline != "native" else {}
    with quietly():
        table = compare(rows, baseline, missing_ok=True)
    causes += remarks.undecided_lines(table)
    names = obstacles.separating(rows, baseline)
    causes += [obstacles.separating_line(rows, names)] if names else []
    compares = not has_code(table["note_code"], Note.NO_BASELINE).all()
    differing = remarks.perhaps_changed(
        table, unmatched_baselines(rows, baseline), split_baseline(baseline)[0]
    )
    if differing:
        with quietly():
            notes = compare(rows, baseline, missing_ok=True, changed=differing)["note_code"]
        differing = "" if has_code(notes, Note.SEVERAL_BASELINES).any() else differing
    return Outcome(compares, causes, options, names, differing)


def _fixable(job: Import) -> bool:
    return any(
        isinstance(error, Unlabelled) or (error.flags and job.refused) for error in job.problems.values()
    )


def _search(job: Import, outcome: Outcome, until: float) -> tuple[Request, Outcome] | None:
    """Add flags step by step, until a test import gives a comparison or at least reads more files.

    Each test import goes into a temporary folder, so the user's output folder is not changed.
    """
    lesser = None
    for flags in _fixes(job, outcome):
        if (request := job.request.plus(*flags)) == job.request or time.monotonic() > until:
            continue
        with TemporaryDirectory() as scratch, quietly(), suppress(SbcvirtError):
            trial = Import(request, job.out, Path(scratch))
            trial.run()
            waiting = {str(path) for path, error in trial.problems.items() if isinstance(error, Unlabelled)}
            if {file.path for file in job.files} - {file.path for file in trial.files} - waiting:
                continue
            result = _outcome(trial)
            is_gain = result.compares > outcome.compares or not result.separating or _fixable(job)
            if result.compares and is_gain and not _fixable(trial):
                return request, result
            if (found := _search(trial, result, until)) and found[1].compares:
                return found
            if not found and len(trial.files) > len(job.files):
                found = request, result
            lesser = lesser or found
    return lesser


def _fixes(job: Import, outcome: Outcome) -> Iterator[tuple[Flag, ...]]:
    """The sets of flags that may fix the import, with the most likely first."""
    missing = {path: error.missing for path, error in job.problems.items() if isinstance(error, Unlabelled)}
    paths = {Path(file.path): {run.labels["platform"] for run in file.runs} for file in job.files}
    paths |= {
        path: {error.platform} - {None}
        for path, error in job.problems.items()
        if isinstance(error, Unlabelled)
    }
    if _fixable(job) or not job.files:
        asked = list(dict.fromkeys(error.flags for error in job.problems.values() if error.flags))
        yield from dict.fromkeys(
            [tuple(flag for own in asked for flag in own if flag[0] != "--platform"), *asked]
        )
    if not job.request.patterns and (
        any("platform" in own for own in missing.values()) or {"case", "label"} & {*outcome.separating}
    ):
        yield from ((("--pattern", pattern),) for pattern in _patterns(paths, "*" if missing else "{}"))
    if any("board" in own for own in missing.values()) or (
        "board" in outcome.separating and any(file.guessed_board for file in job.files)
    ):
        yield (_ONE_BOARD,)
    if job.files and all(file.log is None for file in job.files):
        if "benchmark" in outcome.separating:
            yield (("--benchmark", "my-benchmark"),)
        yield tuple(
            ("--ignore", name) for name in outcome.separating if name not in RESERVED and not is_setting(name)
        )


def _patterns(paths: dict[Path, set[Any]], other: str) -> list[str]:
    """The best few patterns that give each file a platform, without changing one that is already known.

    `other` is the field, `*` or `{}`, that matches the rest of the path.
    """
    forms = [f"{'* ' * before}{{platform}}{' *' * after}" for before in range(3) for after in range(2)]
    names = dict.fromkeys(form.replace(" ", mark) for form in forms for mark in "_-.")
    ranks = {}
    for depth, name in product(range(4), names):
        pattern = Pattern(text := f"{name}{'/*' * depth}".replace("*", other))
        platforms = set()
        for path, known in paths.items():
            said = pattern.read(path, [])
            if said and len(known) > 1:  # a table that names its own platforms
                continue
            own = said.given["platform"] if said else ""
            # A folder with_docker may be a platform, but a file docker_cpu is not.
            if not (_may_be_a_platform(own) and known <= {own, *(words(own) if depth else ())}):
                break
            platforms.add(own)
        else:
            if len(platforms) > 1:
                ranks[text] = not depth, len(platforms), len(text)
    return sorted(ranks, key=ranks.__getitem__)[:3]


def _may_be_a_platform(name: str) -> bool:
    is_counted = re.search(r"[-_. ]\d+$|run[-_]?\d", name)
    return is_platform(name) or not (
        BOARD.match(name)
        or name in BENCHMARKS
        or is_counted
        or not any(word[0].isalpha() for word in meaningful_words(name))
    )
