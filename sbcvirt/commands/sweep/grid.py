"""Read a sweep's YAML file into its jobs. docs/guide/sweeps.md describes the format."""

import hashlib
import itertools
import json
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import BeforeValidator

from sbcvirt.notebook import catalogue
from sbcvirt.support.errors import SbcvirtError
from sbcvirt.support.text import read_nested, read_text
from sbcvirt.support.validation import ConfigModel

_OWN_KEYS = ("boards", "inventory", "out")  # notebook parameters that the sweep sets
_MOST_JOBS = 10_000
_MOST_CHARACTERS = 100_000
_LONGEST_NAME = 60
_RESERVED_ON_WINDOWS = re.compile(r"con|prn|aux|nul|com\d|lpt\d")


@dataclass(frozen=True, eq=False)
class Job:
    board: str  # empty if the job reads recorded data
    notebook: Path
    point: dict[str, str]  # its values in the grid
    folder: Path
    parameters: dict[str, str]

    def __str__(self) -> str:
        values = (f"{name}={value}" for name, value in self.point.items())
        return " ".join(filter(None, (self.board, self.notebook.stem, *values)))


@dataclass(frozen=True)
class Sweep:
    name: str
    out: Path
    inventory: str
    jobs: list[Job]


class _Loader(yaml.BaseLoader):
    """Every value stays text, as after `-p`: YAML would turn `no` into False, and `007` into 7."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._size = len(text)  # the size if each alias so far were written out
        self._sizes: dict[int, int] = {}
        self._grow(0)

    def _grow(self, characters: int) -> None:
        self._size += characters
        if self._size > _MOST_CHARACTERS:
            raise SbcvirtError(
                f"the file is over the limit of {_MOST_CHARACTERS:,} characters, with each alias counted in "
                "full. Split it into smaller sweeps."
            )

    def compose_node(self, parent: Any, index: Any) -> Any:
        is_alias, before = self.check_event(yaml.AliasEvent), self._size
        node: Any = super().compose_node(parent, index)
        if is_alias:
            self._grow(self._sizes.get(id(node), 0))
        else:
            self._sizes[id(node)] = node.end_mark.index - node.start_mark.index + self._size - before
        return node

    def construct_scalar(self, node: Any) -> Any:
        # Unquoted, these mean "not set". As a path, ~ would be the home folder.
        return "" if not node.style and node.value in ("~", "null", "Null", "NULL") else node.value

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        names = set()
        for key, _ in node.value:
            if key.value in names:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            names.add(key.value)
        return mapping


def _text(value: Any) -> str:
    """A list becomes `a,b`."""
    parts = value if isinstance(value, list) else [value]
    if not all(isinstance(part, str) for part in parts):
        raise ValueError("this must be text or a list of texts. Put quotes around text that has a colon")
    return ",".join(parts)


def _names(value: object) -> list[str]:
    names = (part.strip() for part in _text(value).split(","))
    return list(dict.fromkeys(name for name in names if name))


def _levels(values: object) -> list[str]:
    if not isinstance(values, list) or not values:
        raise ValueError("this must be a list such as [a, b]. Put a single value under `parameters`")
    return list(dict.fromkeys(map(_text, values)))


def _section(value: object) -> object:
    section = value or {}
    if not isinstance(section, dict):
        raise ValueError("this must be indented lines of `name: value`, with a space after each colon")
    for name in section.keys() & _OWN_KEYS:
        raise ValueError(f"{name} cannot be in this section. Put it at the top level, with no indent")
    return section


_Text = Annotated[str, BeforeValidator(_text)]
_Names = Annotated[list[str], BeforeValidator(_names)]
_Levels = Annotated[list[str], BeforeValidator(_levels)]


class _SweepFile(ConfigModel):
    studies: _Names = []
    boards: _Names = []
    inventory: _Text = ""
    out: _Text = ""
    parameters: Annotated[dict[str, _Text], BeforeValidator(_section)] = {}
    grid: Annotated[dict[str, _Levels], BeforeValidator(_section)] = {}


def read(file: Path, out: str | None = None) -> Sweep:
    text = read_text(file)
    try:
        return _sweep(read_nested("the file", lambda: yaml.load(text, _Loader)), file, out)
    except yaml.YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None) or error
        raise SbcvirtError(
            f"{file}{f', line {mark.line + 1}' if mark else ''}: {problem}. Fix the YAML there: indent with "
            "spaces, and put quotes around text with special characters."
        ) from None
    except SbcvirtError as error:
        raise SbcvirtError(f"{file}: {error}") from None


def _sweep(document: Any, file: Path, other_out: str | None) -> Sweep:
    if not isinstance(document, dict) or not document:
        raise SbcvirtError(
            "this file does not describe a sweep. It needs at least a line such as `studies: [overhead]`."
        )
    given = _SweepFile.read(document)

    def beside(path: str) -> str:
        return str(file.parent / Path(path).expanduser()) if path else ""

    if not given.studies:
        raise SbcvirtError("the file names no study. Add a line such as `studies: [overhead]`.")
    notebooks = catalogue.find([beside(name) if name.endswith(".ipynb") else name for name in given.studies])
    if len({notebook.stem for notebook in notebooks}) < len(notebooks):
        raise SbcvirtError("two of the notebooks have the same name. Rename one.")
    boards = given.boards or [""]
    out = Path(other_out or beside(given.out or f"{file.stem}-results")).expanduser()
    inventory = beside(given.inventory)
    fixed, grid = given.parameters, given.grid
    for name in fixed.keys() & grid.keys():
        raise SbcvirtError(f"{name} is under both parameters and grid. Remove one of the two.")
    if (count := len(boards) * len(notebooks) * math.prod(map(len, grid.values()))) > _MOST_JOBS:
        raise SbcvirtError(
            f"the sweep has {count} jobs, and the limit is {_MOST_JOBS}. Make the grid smaller."
        )

    jobs = []
    for board, notebook, values in itertools.product(boards, notebooks, itertools.product(*grid.values())):
        point = dict(zip(grid, values, strict=True))
        words = [notebook.stem, *(f"{name}-{value}" for name, value in sorted(point.items()))]
        folder = out / _folder_name([board or "recorded"]) / _folder_name(words)
        parameters = fixed | point | {"out": str(folder)}
        if "data" in parameters:
            parameters["data"] = beside(parameters["data"])
        parameters |= {name: value for name, value in (("boards", board), ("inventory", inventory)) if value}
        jobs.append(Job(board, notebook, point, folder, parameters))
    return Sweep(file.stem, out, inventory, jobs)


def _folder_name(words: list[str]) -> str:
    """A folder name that is valid on any file system. Different words never give the same name."""
    name = "_".join(words)
    plain = all(re.fullmatch(r"[a-z0-9]([a-z0-9.-]*[a-z0-9])?", word) for word in words)
    if plain and len(name) <= _LONGEST_NAME and not _RESERVED_ON_WINDOWS.fullmatch(name.partition(".")[0]):
        return name
    digest = hashlib.sha256(json.dumps(words).encode()).hexdigest()[:8]
    return f"{re.sub(r'[^a-z0-9_-]+', '-', name.lower())[:_LONGEST_NAME]}_{digest}"
