"""What flags and a file's path say about its results: the board, the platform and factors."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from sbcvirt.benchmarks import BENCHMARKS
from sbcvirt.columns import RESERVED, WORD_AND_PAGE, plain_name
from sbcvirt.importing.runs import Labels
from sbcvirt.support.errors import SbcvirtError
from sbcvirt.tables.cells import as_factor
from sbcvirt.tables.spellings import NETWORKS, platform_named, platforms_in, words

_EACH_ROWS_OWN = ("value", "repetition", "instance", "sample", "run_id", "gap")
_BY_WORD = {
    "network": NETWORKS,
    "direction": ("read", "write", "receive", "transmit"),
    "medium": ("microsd", "ssd", "emmc"),
}
_EVERYDAY = ("time", "perf")  # these name a tool only where they stand alone
_HAVE_A_HOST_NETWORK = ("docker", "podman", "lxc")
_PAIR = re.compile(r"([^\W\d]\w*)=([^=,; ]+)")
_SAYS_NOTHING = re.compile(
    r"(run|rep|try|trial|test|log|out|output|result|data|raw|bench|benchmark|measurement|tmp|temp|stdout"
    r"|download|desktop|document|txt|sheet)s?\d*"
)
_BOARD = re.compile(
    r"(r?pi|cm|bpi|opi)(\d|$)|raspberry|raspi|odroid|rock(pi|pro|\d|$)|(orange|banana|nano|lichee)pi|jetson"
    r"|beagle|minnow|visionfive|pine(\d|$)|radxa|khadas"
)


class FromPath(NamedTuple):
    labels: Labels
    hint: str  # the words that were not understood
    doubt: str  # why it names no platform


def from_flags(
    board: str | None, platform: str | None, benchmark: str | None, pairs: Sequence[str]
) -> Labels:
    labels: Labels = {}
    named = {"board": board, "platform": platform, "benchmark": benchmark}
    for pair in [*pairs, *(f"{name}={text}" for name, text in named.items() if text is not None)]:
        name, _, text = (part.strip() for part in pair.partition("="))
        if not (name and text):
            raise SbcvirtError(f"{pair!r} lacks a name or a value. Write it as in --set threads=4.")
        if plain_name(name) in _EACH_ROWS_OWN:
            raise SbcvirtError(f"{name} differs from row to row, so --set cannot give it. Make it a column.")
        labels |= _label(name, text)
    return labels


def benchmark_named(text: str) -> str:
    """`7-Zip` is `sevenzip`. A name that sbcvirt does not know stays as it is."""
    return name if (name := "_".join(words(text))) in BENCHMARKS else text


def telling_parts(file: Path, source: Path) -> list[str]:
    """The names from the folder that the user gave down to the file, and at least two folders."""
    whole = file.absolute().parent.resolve() / file.stem
    count = max(3, len(file.relative_to(source).parts) + 1, 0 if source.is_absolute() else len(file.parts))
    # The user's home is named after the user.
    top = Path.home() if whole.is_relative_to(Path.home()) else whole.anchor
    return list(whole.relative_to(top).parts[-count:])


def from_path(parts: Sequence[str]) -> FromPath:
    """The part nearest to the file decides."""
    pairs = [pair for part in parts for pair in _PAIR.findall(part) if pair[0].lower() not in _EACH_ROWS_OWN]
    split = [words(_PAIR.sub(" ", part)) for part in parts]
    place = max((at for at, found in enumerate(split) if platforms_in(found)), default=None)
    labels: Labels = {}
    doubt = ""
    if place is not None and len(named := platforms_in(split[place])) > 1:
        doubt = f" {parts[place]!r} names both {' and '.join(named)}."
    elif place and parts[place].lower() == "host" and parts[place - 1].lower() in _HAVE_A_HOST_NETWORK:
        doubt = f" {parts[place - 1]}/{parts[place]} may mean the host's network or the bare board."
    elif place is not None:
        labels["platform"] = named[0]
    for found in split:
        labels |= {name: word for word in found for name, levels in _BY_WORD.items() if word in levels}
        joined = f"_{'_'.join(found)}_"
        tools = [name for name in BENCHMARKS if f"_{name}_" in joined]
        if tools := [name for name in tools if name not in _EVERYDAY or found == [name]]:
            labels["benchmark"] = max(tools, key=len)
    known = {*labels.values(), *(word for name in BENCHMARKS for word in name.split("_")[:1])}
    known |= set(labels.get("benchmark", "").split("_"))
    phrases = [_phrases(found, known) for found in split]
    if board := _board(split, phrases, place if "platform" in labels else None):
        labels["board"] = board
    for name, text in pairs:
        labels |= _label(name, text)
    # A folder's number may be a setting. A file's is taken to count the runs.
    numbered = [part for part in parts[:-1] if part.isdecimal()]
    rest = [phrase for own in phrases for _, phrase in own if phrase != board]
    return FromPath(labels, "/".join([*rest, *numbered]), doubt)


def title(name: str, labels: Labels) -> str:
    """What a table's file name says beside its board and platform, so that native.csv meets lxc.csv."""
    found = words(re.sub(r"(?i)\(\d+\)$|\bcopy\b", "", _PAIR.sub(" ", name)))
    known = {word for key in ("board", "platform") for word in words(str(labels.get(key, "")))}
    rest = [word for word in found if word not in known]
    return "_".join(word for word in rest if rest == found or not word.isdecimal()) or "results"


def _label(name: str, text: str) -> dict[str, Any]:
    name = plain_name(name) if plain_name(name) in RESERVED else name
    if name in RESERVED and name not in WORD_AND_PAGE:
        return {name: {"platform": platform_named, "benchmark": benchmark_named}.get(name, str)(text)}
    return {name: as_factor(pd.Series([text]), ",").tolist()[0]}


def _phrases(found: list[str], known: set[Any]) -> list[tuple[int, str]]:
    """Each stretch of words that is not understood, and where it starts. `pi 4` keeps its number."""
    phrases: list[tuple[int, str]] = []
    goes_on = False
    for at, word in enumerate(found):
        counts = word.isdecimal() and not (
            goes_on and found[at - 1].isalpha() and _BOARD.match(phrases[-1][1])
        )
        if counts or word in known or _SAYS_NOTHING.fullmatch(word):
            goes_on = False
        elif goes_on:
            phrases[-1] = phrases[-1][0], f"{phrases[-1][1]}-{word}"
        else:
            goes_on = True
            phrases.append((at, word))
    return phrases


def _board(split: list[list[str]], phrases: list[list[tuple[int, str]]], place: int | None) -> str | None:
    """A well-known board's name, or else the name next to the platform's."""
    ranked = [
        phrase for own in reversed(phrases) for _, phrase in own if _BOARD.match(phrase.replace("-", ""))
    ]
    if place is not None:
        platform_at = split[place].index(platforms_in(split[place])[0])
        ranked += [phrase for at, phrase in phrases[place] if at < platform_at]
        above = [own for own in reversed(phrases[:place]) if own][:1]
        ranked += [own[0][1] for own in [*above, *phrases[place + 1 : -1]] if own]
    return ranked[0] if ranked else None
