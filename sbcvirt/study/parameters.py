"""Read and check a notebook's parameters, which may come from Python, papermill's `-p` or YAML."""

import ast
import math
import re
from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, get_args, get_origin

from sbcvirt.analysis import trimming
from sbcvirt.experiment.stopping import Auto
from sbcvirt.support import jupyter
from sbcvirt.support.errors import SbcvirtError, unknown_name

Names = str | Sequence[str] | None
PROFILES = ("paper", "quick", "smoke")
_SWITCH = {
    "true": True,
    "yes": True,
    "on": True,
    "1": True,
    "false": False,
    "no": False,
    "off": False,
    "0": False,
}
_OF_EVERY_STUDY = {
    "boards", "inventory", "data", "out", "profile", "experiments", "platforms", "repetitions", "trim",
    "seed", "tainted", "minutes",
}  # fmt: skip
_MOST_MINUTES = 10080  # a week
_INJECTED = "# Parameters\n"  # how papermill's cell begins
# How similar to a parameter a name must be, by difflib's ratio, to count as a typing mistake.
_NEAR_A_MISSING_ONE, _NEAR_ANY = 0.6, 0.8


def names(parameter: str, value: Any) -> list[str]:
    """Read a list, or text such as `a,b`. Duplicates are dropped."""
    if isinstance(value, bool | dict):
        raise SbcvirtError(f"{parameter} must be names, not {value!r}. In YAML, put quotes around them.")
    if value is None or isinstance(value, str | int | float):
        value = str("" if value is None else value).split(",")
    if isinstance(value, list) and any(isinstance(item, list | dict) for item in value):
        raise SbcvirtError(
            f"{parameter} takes one level of names, such as [a, b], and no lists inside the list."
        )
    return list(dict.fromkeys(name for item in value if (name := str(item).strip())))


def one_of(parameter: str, value: Any, choices: Collection[str]) -> str:
    if value not in list(choices):
        raise unknown_name(parameter, value, choices)
    return str(value)


def whole_number(parameter: str, value: Any, least: int) -> int:
    if not re.fullmatch(r"\d+", str(value).strip()) or int(value) < least:
        raise SbcvirtError(f"{parameter} must be a whole number from {least} up, not {value!r}.")
    return int(value)


def repetitions(value: Any) -> int | Auto | None:
    if value in (None, ""):
        return None
    if auto := Auto.read(value):
        return auto
    if not re.fullmatch(r"0*[1-9]\d*", str(value).strip()):
        raise SbcvirtError(f"repetitions must be a whole number from 1 up, or auto, not {value!r}.")
    return int(value)


def minutes(value: Any) -> float | None:
    if value in (None, ""):
        return None
    found = re.fullmatch(r"(\d*\.?\d+)\s*(m|min|minutes?)?", str(value).strip())
    if not found or not 0 < float(found[1]) <= _MOST_MINUTES:
        raise SbcvirtError(
            f"minutes must be a number above 0 and up to {_MOST_MINUTES}, such as 20 or 2.5, not {value!r}."
        )
    return float(found[1])


def of_study(variables: Mapping[str, Any]) -> dict[str, Any]:
    """The notebook's variables that `Study` takes. The function `sbcvirt.trim` is not a parameter."""
    found = {name: variables[name] for name in _OF_EVERY_STUDY if name in variables}
    return {name: value for name, value in found.items() if value is not trimming.trim}


def read(parameter: str, value: Any, kind: Any, least: float) -> Any:
    """See `Study.parameter`."""
    if get_origin(kind) is list:
        each = get_args(kind) if isinstance(get_args(kind)[0], str) else get_args(kind)[0]
        return [
            read(parameter, part, each, least) for word in names(parameter, value) for part in word.split()
        ]
    if value is None or (word := str(value).strip()) == "":
        return None
    if isinstance(kind, tuple):
        return one_of(parameter, word, kind)
    if kind is bool:
        return _SWITCH[one_of(f"value of {parameter}", word.lower(), _SWITCH)]
    if kind is int:
        return whole_number(parameter, word, math.ceil(least))
    if kind is float and not (re.fullmatch(r"-?\d*\.?\d+(e-?\d+)?", word) and float(word) >= least):
        raise SbcvirtError(f"{parameter} must be a number from {least:g} up, such as 2.5, not {value!r}.")
    return kind(word)


def check_spelling(parameter: str, variables: Mapping[str, Any]) -> None:
    """Catch a mistyped name. The correct name may still have its value from an earlier run of the cell."""
    given, _ = _parameters_cell(_OF_EVERY_STUDY)
    if given and parameter not in given:
        for name in get_close_matches(parameter, given - _OF_EVERY_STUDY, 1, _NEAR_A_MISSING_ONE):
            raise unknown_name("parameter", name, [parameter])
    if parameter not in variables:
        raise SbcvirtError(
            f'There is no parameter {parameter!r}. Add `{parameter} = ""` to the parameters cell.'
        )


def file_name(kind: str, name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*", str(name)):
        raise SbcvirtError(f"Rename the {kind} {name!r}: use letters, digits, _ and - only.")
    return str(name)


def refuse_unknown_injected() -> None:
    """papermill only warns about a mistyped parameter, and the study would then run with the default."""
    declared: set[str] = set()
    for cell in _cells():
        if not cell.startswith(_INJECTED):
            declared |= assigned(cell)
        elif declared:
            for name in sorted(assigned(cell) - declared):
                raise unknown_name("parameter", name, declared)
            return


def check_parameters(*own: str) -> None:
    """Refuse a mistyped name in the parameters cell, and suggest the nearest correct name.

    `own` are the names of your own parameters. Call it before `Study`. `Study.from_parameters` calls it.
    """
    known = {*_OF_EVERY_STUDY, *own}
    given, _ = _parameters_cell(known)
    for name in sorted(given - known):
        if _is_near(name, known - given, _NEAR_A_MISSING_ONE) or _is_near(name, known, _NEAR_ANY):
            advice = (
                "If it is your own parameter, list it in `check_parameters(...)` "
                "or in `from_parameters(..., own=[...])`."
            )
            raise SbcvirtError(f"{unknown_name('parameter', name, known)} {advice}")


def refuse_mistyped() -> None:
    """Catch a mistyped name in a notebook that does not call `check_parameters`."""
    passed = {name for cell in _cells()[-1:] for name in _names(cell, ast.Load)} & _OF_EVERY_STUDY
    given, later = _parameters_cell(passed)
    used = {name for cell in later for name in _names(cell, ast.Load)}
    missing = passed - {name for cell in later for name in assigned(cell)}
    for name in sorted(given - used - _OF_EVERY_STUDY):
        if _is_near(name, missing, _NEAR_A_MISSING_ONE):
            raise unknown_name("parameter", name, passed)


def assigned(code: str) -> set[str]:
    return _names(code, ast.Store)


def _parameters_cell(known: set[str]) -> tuple[set[str], list[str]]:
    """The names that the parameters cell sets, and all cells from that one on.

    A kernel cannot see tags, so this takes the last cell that sets at least half of the `known` names.
    """
    cells = _cells()
    for place, cell in reversed(list(enumerate(cells))):
        if not cell.startswith(_INJECTED) and 2 * len(assigned(cell) & known) >= max(len(known), 1):
            return assigned(cell), cells[place:]
    return set(), []


def _cells() -> list[str]:
    """The code of all cells that this kernel has run, including the current one."""
    shell = jupyter.shell()
    return list(shell.history_manager.input_hist_parsed) if shell else []


def _is_near(name: str, others: Collection[str], cutoff: float) -> bool:
    return bool(get_close_matches(name.lower(), others, 1, cutoff))


def _names(code: str, use: type[ast.expr_context]) -> set[str]:
    try:
        nodes = ast.walk(ast.parse(code))
        return {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, use)}
    except SyntaxError:
        return set()
