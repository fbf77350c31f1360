"""What a file's path says about its results: the board, the platform and factors."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from sbcvirt.benchmarks import BENCHMARKS
from sbcvirt.columns import RESERVED, WORD_AND_PAGE, plain_name
from sbcvirt.importing.runs import Labels
from sbcvirt.tables.cells import as_factor
from sbcvirt.tables.spellings import (
    KINDS,
    NETWORKS,
    RUNTIMES,
    SETTING,
    TIMESTAMP,
    is_platform,
    platform_named,
    platforms_in,
    words,
)

EACH_ROWS_OWN = ("value", "repetition", "instance", "sample", "run_id", "gap")
_BY_WORD = {
    "network": NETWORKS,
    "direction": ("read", "write", "receive", "transmit"),
    "medium": ("microsd", "ssd", "emmc"),
}
_EVERYDAY = ("time", "perf", "ab", "ping", "usage")  # these name a tool only where they stand alone
_HAVE_A_HOST_NETWORK = ("docker", "podman", "lxc")
_SUFFIX = re.compile(
    r"(?i)te?xt|log|(std)?(out|err)|output|[ct]sv|xls[xm]|jsonl?|ya?ml|dat|data|md|res|results?|raw"
)
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){4}[0-9a-f]{8}")
_PAIR = re.compile(r"([^\W\d]\w*)=([^=,; ]+)")
_SAYS_NOTHING = re.compile(
    r"(run|rep|try|trial|test|log|out|output|result|data|raw|bench|benchmark|measurement|tmp|temp|stdout"
    r"|download|desktop|document|txt|sheet|iter|iteration|round|attempt|copy)s?\d*"
)
# Like numbers, these words only number the runs or say when they were made.
_COUNTS = re.compile(
    r"\d+(st|nd|rd|th|am|pm)|first|second|third|fourth|fifth|again|morning|evening|(?=.*\d)[0-9a-f]{7,}"
    r"|(mon|tue|wed|thu|fri|sat|sun)((s|nes|rs|ur)?day)?|jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?"
    r"|july?|aug(ust)?|sep(tember)?|oct(ober)?|nov(ember)?|dec(ember)?|am|pm"
    r"|\d+(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)|\d+h\d*(m\d*s?)?|[cew]es?t|[cemp][sd]t|bst|gmt|utc"
)
BOARD = re.compile(
    r"(r?pi|cm|bpi|opi)(\d|$)|raspberry|raspi|odroid|rock(pi|pro|\d|$)|(orange|banana|nano|lichee)pi|jetson"
    r"|beagle|minnow|visionfive|pine(\d|$)|radxa|khadas"
)


class FromPath(NamedTuple):
    labels: Labels  # guessed from its words
    given: Labels  # set by a pattern
    name: str  # the file's name, without the parts that a pattern has used
    words: set[str]  # the words that were not understood
    pooled: set[str]  # numbers and skipped words, which do not keep runs apart
    doubt: str  # why it names no platform
    board_is_sure: bool
    platform_above: int  # how far above the file a folder such as docker-tests gave the platform, or 0
    repetition: int | None = None


def label(name: str, text: str) -> dict[str, Any]:
    name = plain_name(name) if plain_name(name) in RESERVED else name
    if name in RESERVED and name not in WORD_AND_PAGE:
        return {name: {"platform": platform_named, "benchmark": benchmark_named}.get(name, str)(text)}
    return {name: as_factor(pd.Series([text]), ",").tolist()[0]}


def benchmark_named(text: str) -> str:
    """`7-Zip` is `sevenzip`. A name that sbcvirt does not know stays as it is."""
    return name if (name := "_".join(words(text))) in BENCHMARKS else text


def without_suffix(name: str) -> str:
    """Remove only a known suffix, so that `cpu.docker` and `fio.nvme` stay as they are."""
    stem, _, suffix = name.rpartition(".")
    return stem if stem and _SUFFIX.fullmatch(suffix) else name


def relevant_parts(file: Path, source: Path) -> list[str]:
    """The names from the folder that the user gave down to the file, and at least two folders."""
    whole = file.absolute().parent.resolve() / without_suffix(file.name)
    count = max(3, len(file.relative_to(source).parts) + 1, 0 if source.is_absolute() else len(file.parts))
    # The name of the home folder is the user's name, and says nothing about the results.
    top = Path.home() if whole.is_relative_to(Path.home()) else whole.anchor
    return list(whole.relative_to(top).parts[-count:])


def from_path(parts: Sequence[str]) -> FromPath:
    """Guess the labels from the words of a path. If parts disagree, the one nearest to the file is used."""
    split = [_words(part) for part in parts]
    place = _place_of_platform(split)
    platform, doubt = ("", "") if place is None else _platform(parts, split, place)
    labels: Labels = {"platform": platform} if platform else {}
    for found in split:
        labels |= {name: word for word in found for name, levels in _BY_WORD.items() if word in levels}
        joined = f"_{'_'.join(found)}_"
        tools = [name for name in BENCHMARKS if f"_{name}_" in joined]
        if tools := [name for name in tools if name not in _EVERYDAY or found == [name]]:
            labels["benchmark"] = max(tools, key=len)
    known = _words_of(labels) | {name.split("_")[0] for name in BENCHMARKS}
    board = _board(split, [_phrases(found, known) for found in split], place if platform else None)
    labels |= {"board": board} if board else {}
    understood = _words_of(labels)
    for name, text in (pair for part in parts for pair in _PAIR.findall(part)):
        labels |= {} if name.lower() in EACH_ROWS_OWN else label(name, text)
    meaningful, pooled = _other_words(split, understood)
    if place is not None and "host" in re.findall("[a-z]+", parts[place].lower()) and "network" not in labels:
        meaningful.add("host")  # keeps a folder `host` apart from a folder `native`
    is_sure = labels.get("board") != board or bool(BOARD.match(str(board).replace("-", "")))
    is_folder = place is not None and "platform" in labels and not is_platform(parts[place])
    above = len(parts) - 1 - (place or 0) if is_folder else 0
    return FromPath(labels, {}, parts[-1], meaningful, pooled, doubt, is_sure, above)


def _platform(parts: Sequence[str], split: list[list[str]], place: int) -> tuple[str, str]:
    """The platform that this part of the path names. If it is unclear, an empty name and the reason."""
    part, found, named = parts[place], split[place], platforms_in(split[place])
    if len(named) > 1:
        return "", f" {part!r} names both {' and '.join(named)}."
    if place and part.lower() == "host" and parts[place - 1].lower() in _HAVE_A_HOST_NETWORK:
        return "", f" {parts[place - 1]}/{part} may mean the host's network or the bare board."
    if any(before in ("no", "non", "without") and is_platform(word) for before, word in pairwise(found)):
        return "", f" {part!r} only says which platform was not used."
    engine = split[place - 1] if place and named[0] in RUNTIMES and is_platform(parts[place - 1]) else []
    return platforms_in([*engine, *found])[-1], ""


def _words_of(labels: Labels) -> set[str]:
    return {word for level in labels.values() for word in re.split("[-_]", level)}


def _other_words(split: list[list[str]], understood: set[str]) -> tuple[set[str], set[str]]:
    """The remaining words in two sets: those that keep runs apart, and those that only number them."""
    rest = {
        word for found in split for word in _with_settings([one for one in found if one not in understood])
    }
    pairs = (pair for found in split for pair in pairwise(found))
    versions = {word for before, word in pairs if word.count(".") == 1 and is_platform(before)}
    counted = {word for word in rest - versions if word[-1].isdigit() and not _is_meant(word)}
    meaningful = set(
        filter(_is_meaningful, (word.rstrip("0123456789.") if word in counted else word for word in rest))
    )
    return meaningful, {
        word for word in rest - meaningful if not (word in counted and _SAYS_NOTHING.fullmatch(word))
    }


def meaningful_words(text: str) -> set[str]:
    return {word for word in _with_settings(_words(text)) if _is_meaningful(word) or word.isdigit()}


def title(name: str, labels: Labels) -> str:
    """A table's benchmark: its file name without board and platform, so native.csv matches lxc.csv."""
    found = _words(re.sub(r"(?i)\(\d+\)$|\bcopy\b", "", name))
    known = {word for key in ("board", "platform") for word in words(str(labels.get(key, "")))}
    rest = [
        word
        for word in found
        if word not in known and not (_SAYS_NOTHING.fullmatch(word) and word[-1].isdigit())
    ]
    is_all = rest == found and not "".join(found).isdecimal()
    return "_".join(word for word in rest if is_all or not word.isdecimal()) or "results"


def _words(part: str) -> list[str]:
    return words(TIMESTAMP.sub(" ", _PAIR.sub(" ", _UUID.sub(" ", part))))


def _is_meaningful(word: str) -> bool:
    return len(word) > 1 and not (_SAYS_NOTHING.fullmatch(word) or _COUNTS.fullmatch(word))


def _is_meant(word: str) -> bool:
    """Whether a word's last digits have a meaning, as in pi4 or threads4, and do not just number a run."""
    return bool(BOARD.match(word) or SETTING.fullmatch(word.rstrip("0123456789.")))


def _with_settings(found: list[str]) -> Iterator[str]:
    """The words, with `threads_4` and `4_threads` as one, and without the number in `run_4`."""
    text = " ".join(found)
    text = re.sub(rf"\b(?:{_SAYS_NOTHING.pattern}) \d+\b", "", text)
    text = re.sub(rf"\b(?P<word>{SETTING.pattern}) (?=\d)", r"\g<word>", text)
    return iter(re.sub(rf"(?<=\d) (?=(?:{SETTING.pattern}|thread|core)\b)", "", text).split())


def _place_of_platform(split: list[list[str]]) -> int | None:
    """In docker/vm.txt and kvm/vm1/, the folder above names the platform."""
    places = [at for at, found in enumerate(split) if platforms_in(found)]
    while len(places) > 1:
        word, above = platforms_in(split[places[-1]])[0], split[places[-2]]
        is_file = places[-1] == len(split) - 1 == places[-2] + 1 and len(platforms_in(above)) == 1
        is_weak = word in KINDS or (word in RUNTIMES and platforms_in(above) == ["native"])
        if not (is_weak and (is_file or is_platform(" ".join(above)))):
            break
        places.pop()
    return max(places, default=None)


def _phrases(found: list[str], known: set[Any]) -> list[tuple[int, str]]:
    """Each stretch of words that is not understood, and where it starts. `pi 4` keeps its number."""
    phrases: list[tuple[int, str]] = []
    continues = False
    for at, word in enumerate(found):
        counts = word.isdecimal() and not (
            continues and found[at - 1].isalpha() and BOARD.match(phrases[-1][1])
        )
        if counts or word in known or is_platform(word) or _SAYS_NOTHING.fullmatch(word):
            continues = False
        elif continues:
            phrases[-1] = phrases[-1][0], f"{phrases[-1][1]}-{word}"
        else:
            continues = True
            phrases.append((at, word))
    return phrases


def _board(split: list[list[str]], phrases: list[list[tuple[int, str]]], place: int | None) -> str | None:
    """A well-known board's name, or else the name next to the platform's."""
    ranked = [
        phrase for own in reversed(phrases) for _, phrase in own if BOARD.match(phrase.replace("-", ""))
    ]
    if place is not None:
        platform_at = min(map(split[place].index, platforms_in(split[place])[0].split("-")))
        ranked += [phrase for at, phrase in phrases[place] if at < platform_at]
        above = [own for own in reversed(phrases[:place]) if own][:1]
        ranked += [own[0][1] for own in [*above, *phrases[place + 1 : -1]] if own]
    return ranked[0] if ranked else None
