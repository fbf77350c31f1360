"""Find a study's notebook, and check parameters against it. Nothing here runs its code."""

import ast
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sbcvirt.notebook.reading import code_cells, parameter_statements
from sbcvirt.study.parameters import minutes, names
from sbcvirt.support import resources
from sbcvirt.support.errors import SbcvirtError, unknown_name

# start_here would repeat the answer of `overhead`. The others are meant to be edited, and need more packages.
_NOT_IN_ALL = ("start_here", "application", "tuning", "isolation")
_STUDY = re.compile(r"Study(\.from_parameters)?\(")


def find(studies: Sequence[str]) -> list[Path]:
    """Each of `studies` is a name, `all`, or a notebook's path."""
    shipped = {path.stem: path for path in sorted(resources.NOTEBOOKS.glob("*.ipynb"))}
    found: list[Path] = []
    for study in studies:
        if study == "all":
            found += [path for name, path in shipped.items() if is_study(path) and name not in _NOT_IN_ALL]
        elif study in shipped:
            found.append(shipped[study])
        elif not study.endswith(".ipynb"):
            raise unknown_name("study", study, [*shipped, "all"])
        elif Path(study).is_file():
            found.append(Path(study))
        else:
            raise SbcvirtError(f"{study} does not exist. Check the path.")
    return list(dict.fromkeys(found))


def is_study(notebook: Path) -> bool:
    """Whether it makes a `Study`. A shipped notebook that does not is left out of `all`."""
    return any(_STUDY.search(code) for code, _ in code_cells(notebook))


def figure_names(notebook: Path) -> list[str] | None:
    """The figure and experiment names in its code, since figures are often named after experiments.

    Returns None if the notebook is not a study.
    """
    code = "\n".join(code for code, _ in code_cells(notebook))
    return re.findall(r"""\.(?:figure|experiment)\(\s*["']([\w.-]+)""", code) if _STUDY.search(code) else None


def check_parameters(notebook: Path, parameters: Mapping[str, Any]) -> None:
    nodes = [node for statement in parameter_statements(notebook) for node in ast.walk(statement)]
    declared = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    for name in parameters:
        if name not in declared:
            raise unknown_name(f"parameter of {notebook.stem}", name, declared)


def notebook_parameters(
    studies: Sequence[str], others: Sequence[tuple[str, str]], **flags: Any
) -> dict[str, Any]:
    """The notebook parameters from a command's flags and from its `-p` pairs, which are `others`."""
    given = {name: ",".join(v) if isinstance(v, tuple) else v for name, v in flags.items() if v}
    for name, value in others:
        if given.setdefault(name, value) != value:
            raise SbcvirtError(
                f"{name} is given twice, as {given[name]} and as {value}. Give it once. "
                "To give several values, write them as a,b."
            )
    if (count := len(find(studies))) > 1 and (total := minutes(given.get("minutes"))):
        given["minutes"] = f"{total / count:.4f}".rstrip("0").rstrip(".")  # each study gets an equal part
    live = given["boards"] if "boards" in given else any(map(_own_boards, find(studies)))
    return given | {"out": given.get("out") or ("results" if live else "report")}


def _own_boards(notebook: Path) -> str:
    """The boards that its parameters cell names."""
    for line in reversed(parameter_statements(notebook)):
        if isinstance(line, ast.Assign) and "boards" in map(ast.unparse, line.targets):
            try:
                return ",".join(names("boards", ast.literal_eval(line.value)))
            except ValueError:  # the value is computed when the cell runs
                break
    return ""
