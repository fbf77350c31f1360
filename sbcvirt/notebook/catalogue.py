"""Find a study's notebook, check parameters against it, and read the experiments that it declares."""

import ast
import contextlib
import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sbcvirt.notebook.reading import code_cells as _code
from sbcvirt.study.parameters import assigned, names
from sbcvirt.support import resources
from sbcvirt.support.errors import SbcvirtError, unknown_name

if TYPE_CHECKING:
    from sbcvirt.study.study import Study

_TUTORIAL = "start_here"  # no part of `all`: its answer would repeat that of `overhead`


def find(studies: Sequence[str]) -> list[Path]:
    """Each of `studies` is a name, `all`, or a notebook's path."""
    shipped = {path.stem: path for path in sorted(resources.NOTEBOOKS.glob("*.ipynb"))}
    found: list[Path] = []
    for study in studies:
        if study == "all":
            found += [path for name, path in shipped.items() if is_study(path) and name != _TUTORIAL]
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
    """For a shipped notebook: one that is none only reads results, and is no part of `all`."""
    return any("Study(" in code for code, _ in _code(notebook))


def figure_names(notebook: Path) -> list[str] | None:
    """Those that its code spells out, and its experiments', which often name one. None if it is no study."""
    code = "\n".join(code for code, _ in _code(notebook))
    return re.findall(r"""\.(?:figure|experiment)\(\s*["']([\w.-]+)""", code) if "Study(" in code else None


def check_parameters(notebook: Path, parameters: Mapping[str, Any]) -> None:
    declared = {name for code, is_parameters in _code(notebook) if is_parameters for name in assigned(code)}
    for name in parameters:
        if name not in declared:
            raise unknown_name(f"parameter of {notebook.stem}", name, declared)


class _Declared(BaseException):
    def __init__(self, study: "Study") -> None:
        self.study = study


def declarations(notebook: Path, parameters: Mapping[str, Any]) -> "Study":
    """Run the notebook's cells here up to its first `plan()` or `measure()`, then those that declare more."""
    from sbcvirt.study.study import Study

    def stop(study: Study) -> None:
        raise _Declared(study)

    check_parameters(notebook, parameters)
    namespace: dict[str, Any] = {"__name__": "__main__", "display": lambda *_, **__: None}
    study, Study._when_declared = None, stop
    try:
        for code, is_parameters in _code(notebook):
            if study and ".experiment(" not in code:
                continue
            try:
                _execute(code, namespace)
            except _Declared as declared:
                study = study or declared.study
            except SbcvirtError:
                raise
            except Exception as error:
                if not study:  # or it may only need a result that is not there yet
                    advice = "Open it in JupyterLab."
                    raise SbcvirtError(f"{notebook} fails before its plan: {error!r}. {advice}") from None
            if is_parameters:
                namespace.update(parameters)
    finally:
        Study._when_declared = None
    if not study:
        raise SbcvirtError(f"{notebook} measures nothing: it never calls study.plan() or study.measure().")
    return study


def own_boards(notebook: Path) -> str:
    """The boards that its parameters cell names."""
    for code in (code for code, is_parameters in _code(notebook) if is_parameters):
        with contextlib.suppress(SyntaxError, ValueError):
            for line in reversed(ast.parse(code).body):
                if isinstance(line, ast.Assign) and "boards" in map(ast.unparse, line.targets):
                    return ",".join(names("boards", ast.literal_eval(line.value)))
    return ""


def _execute(code: str, namespace: dict[str, Any]) -> None:
    python = "\n".join(line for line in code.splitlines() if not line.startswith(("%", "!")))
    with contextlib.redirect_stdout(io.StringIO()):
        exec(python, namespace)
