"""Look at all files of one import together, to decide which are runs of the same configuration."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

from sbcvirt.columns import factors
from sbcvirt.importing.runs import Run, Source

_SHOWN = 3
_MOST_HOLDERS = 3  # files that are checked for each run, since thousands of files may have the same result
_ANY_WORK = ("time", "perf", "hyperfine")  # their logs do not say what was measured
UNLIKE = 1.2  # a warning is given if the means of two pooled files differ by more than this ratio


def with_guessed_boards(files: list[Source]) -> list[Source]:
    return [file for file in files if any(run.labels["board"] == file.guessed_board for run in file.runs)]


def doubtful_boards(files: list[Source]) -> list[Source]:
    """The files whose guessed board differs for each platform, as in alpine_docker and plain_native."""
    guessed = with_guessed_boards(files)
    platforms: dict[str, set[str]] = defaultdict(set)
    for run in (run for file in guessed for run in file.runs):
        platforms[run.labels["board"]].add(run.labels["platform"])
    everywhere = set().union(*platforms.values())
    compares = any(len(own) > 1 and own >= everywhere & {"native"} for own in platforms.values())
    return guessed if len(everywhere) > 1 and not compares else []


def doubtful_platforms(files: list[Source]) -> list[Source]:
    """The files whose platform comes from a folder such as docker-tests that also has native runs."""
    native = (file for file in files if any(run.labels["platform"] == "native" for run in file.runs))
    mixed = {
        folder
        for file in native
        for folder in Path(file.path).resolve().parents
        if folder != file.platform_folder
    }
    return [file for file in files if file.platform_folder in mixed and file.log is not None]


def keep_apart(files: list[Source]) -> Iterator[str]:
    """Add a factor to runs that differ only in the words of their paths, and tell the user.

    A word that the baseline or every platform has is a `case`, which both sides of a comparison must share.
    Any other is a `label` of its platform.
    """
    tests: dict[tuple[str, str], list[tuple[Source, Run]]] = defaultdict(list)
    for file in files:
        for run in file.runs:
            tests[run.labels["board"], run.labels["benchmark"]].append((file, run))
    for (board, benchmark), runs in tests.items():
        _take_words_of_parts(runs)
        alike: dict[Any, dict[str, set[str]]] = defaultdict(dict)
        used: dict[str, set[str]] = defaultdict(set)
        for file, run in runs:
            alike[_series(run)][file.path] = file.words
            used[run.labels["platform"]] |= file.words
        meaningful = {
            word
            for own in alike.values()
            for word in set.union(*own.values()) - set.intersection(*own.values())
        }
        shared = used.get("native") or (set.intersection(*used.values()) if len(used) > 1 else set())
        levels = set()
        for file, run in runs:
            for name, own in (("case", meaningful & shared), ("label", meaningful - shared)):
                if level := "-".join(sorted(file.words & own)):
                    levels.add(f"{name}={level}")
                    run.labels[name] = f"{run.labels[name]}-{level}" if name in run.labels else level
        if (
            benchmark in _ANY_WORK
            and not levels
            and all(used.values())
            and not set.intersection(*used.values())
            and "native" in used
        ):
            yield (
                f"The {benchmark} runs on {board} are compared, although their paths share no word: "
                f"{_some(sorted(set.union(*used.values())))}. Check that they did the same work."
            )
        if levels:
            yield (
                f"The {benchmark} runs on {board} are kept apart by the words of their paths: "
                f"{_some(sorted(levels))}. If they are runs of the same configuration, skip those words "
                "with {} in a --pattern."
            )


def pooled(files: list[Source]) -> Iterator[str]:
    """A warning for each benchmark whose pooled runs may have measured different things."""
    paths: dict[Any, dict[Source, list[float]]] = defaultdict(lambda: defaultdict(list))
    commands: dict[Any, dict[str, None]] = defaultdict(dict)
    for file in files:
        for run in file.runs:
            paths[series := _series(run)][file] += [value.value for value in run.values[:1]]
            commands[series] |= {run.hint: None} if run.hint else {}
    said = set()
    for series, own in paths.items():
        board, platform, benchmark = series[:3]
        means = sorted((fmean(values), file.path) for file, values in own.items() if values)
        # Numbers and skipped words mostly number the runs, so files are named only if their results differ.
        is_unlike = (
            len({frozenset(file.pooled) for file in own}) > 1
            and means
            and means[-1][0] > UNLIKE * means[0][0]
        )
        ends = [means[0][1], means[-1][1]] if is_unlike else []
        for what, differing in (("paths and their results", ends), ("commands", list(commands[series]))):
            if len(differing) > 1 and (board, benchmark, what) not in said:
                said.add((board, benchmark, what))
                yield (
                    f"The {benchmark} runs on {board}, {platform}, are treated as one configuration, "
                    f"although their {what} differ: {_some(differing)}. If they measure different things, "
                    "name what differs in their paths with --pattern, and use a new --out folder."
                )


def _take_words_of_parts(runs: list[tuple[Source, Run]]) -> None:
    """A file such as all.txt or cpu-backup.txt, which only repeats other files, gets no `case` of its own."""
    held: dict[Source, set[Any]] = defaultdict(set)
    holders: dict[Any, list[Source]] = defaultdict(list)
    for file, run in runs:
        held[file].add(key := (_series(run), tuple(run.values)))
        holders[key].append(file)
    for file, own in held.items():
        others = (
            other
            for key in own
            for other in holders[key][:_MOST_HOLDERS]
            if held[other] < own or (held[other] == own and other.words < file.words)
        )
        parts = list(dict.fromkeys(others))
        if len({frozenset(part.words) for part in parts}) == 1 and own == set().union(
            *map(held.__getitem__, parts)
        ):
            file.words = parts[0].words


def _series(run: Run) -> tuple[Any, ...]:
    names = ("board", "platform", "benchmark", "experiment", "campaign", *sorted(factors(run.labels)))
    variants = frozenset(value.variant for value in run.values)
    # Only some runs of sysbench print a time, so the metrics are not part of a log's series.
    what = frozenset(run.metrics) if "run_id" in run.labels else None
    return (*(run.labels.get(name) for name in names), names, variants, what)


def _some(names: list[str]) -> str:
    return " | ".join(names[:_SHOWN]) + (f" and {len(names) - _SHOWN} more" if len(names) > _SHOWN else "")
