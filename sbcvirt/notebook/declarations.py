"""Learn which experiments a notebook declares, by a dry run of its first cells in this process."""

import ast
import contextlib
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from IPython.core.compilerop import CachingCompiler
from IPython.utils.text import SList

from sbcvirt.notebook.catalogue import check_parameters
from sbcvirt.notebook.reading import code_cells, syntax_tree
from sbcvirt.study import dry_run
from sbcvirt.study.sources import Source
from sbcvirt.support.errors import SbcvirtError

_PYTHON_MAGICS = ("time", "timeit", "prun", "capture")  # they only wrap Python code, which may declare


def declarations(notebook: Path, parameters: Mapping[str, Any]) -> Source:
    """Run the cells up to the first `plan()` or `measure()`, then only cells that declare experiments."""
    check_parameters(notebook, parameters)
    shell, source = _Shell(), None
    with dry_run.started(), contextlib.redirect_stdout(io.StringIO()):
        for code, is_parameters in code_cells(notebook):
            if source and ".experiment(" not in code:
                continue
            try:
                shell.run_cell(code)
            except dry_run.NeedsResults as stop:
                source = source or stop.source
            except SbcvirtError:
                raise
            except Exception as error:
                if not source:  # later cells may fail only because a dry run has no results
                    raise SbcvirtError(
                        f"{notebook} fails before it has declared its experiments: {error!r}. Open it in "
                        "JupyterLab. If it works there, it may need a shell line or a magic, such as !ls or "
                        "%cd, which this command does not run."
                    ) from None
            if is_parameters:
                shell.variables.update(parameters)
    if not source:
        raise SbcvirtError(f"{notebook} measures nothing: it never calls study.plan() or study.measure().")
    return source


class _Shell:
    """What the cells get from `get_ipython()`. It runs no shell line and no magic."""

    def __init__(self) -> None:
        self._compile = CachingCompiler()  # it remembers `from __future__`
        self.variables: dict[str, object] = {
            "__name__": "__main__",
            "display": lambda *_, **__: None,
            "get_ipython": lambda: self,
        }

    def run_cell(self, code: str) -> None:
        exec(self._compile(ast.unparse(syntax_tree(code)), "<cell>", "exec"), self.variables)

    def system(self, command: str) -> None:
        """`!command`"""

    def getoutput(self, command: str) -> SList:
        """`lines = !command`"""
        return SList()

    def run_line_magic(self, name: str, line: str) -> None:
        if name == "time":
            self.run_cell(line)

    def run_cell_magic(self, name: str, line: str, cell: str) -> None:
        if name in _PYTHON_MAGICS:
            self.run_cell(cell)
