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
    """Run its cells up to the first `plan()` or `measure()`, and then those that declare more."""
    check_parameters(notebook, parameters)
    with dry_run.started() as asked, contextlib.redirect_stdout(io.StringIO()):
        shell = _Shell(asked)
        for code, is_parameters in code_cells(notebook):
            if asked and ".experiment(" not in code:
                continue
            try:
                shell.run_cell(code)
            except SbcvirtError:
                raise
            except Exception as error:
                if not asked:  # or it may only need a result that is not there
                    raise SbcvirtError(
                        f"{notebook} fails before its plan: {error!r}. Open it in JupyterLab. If it works "
                        "there, it may need a shell line or a magic, which this command does not run."
                    ) from None
            if is_parameters:
                shell.variables.update(parameters)
    if not asked:
        raise SbcvirtError(f"{notebook} measures nothing: it never calls study.plan() or study.measure().")
    return asked[0]


class _Shell:
    """What the cells get from `get_ipython()`. It runs no shell line and no magic."""

    def __init__(self, asked: list[Source]) -> None:
        self._asked, self._compile = asked, CachingCompiler()  # it remembers `from __future__`
        self.variables: dict[str, object] = {
            "__name__": "__main__",
            "display": lambda *_, **__: None,
            "get_ipython": lambda: self,
        }

    def run_cell(self, code: str) -> None:
        """Up to the first statement that asks for a plan or rows: the rest would work on its result."""
        before = len(self._asked)
        for statement in syntax_tree(code).body:
            try:
                exec(self._compile(ast.unparse(statement), "<cell>", "exec"), self.variables)
            except Exception:
                if len(self._asked) == before:  # or it only missed that result
                    raise
            if len(self._asked) > before:
                # A later cell must not take these for results.
                for name in [name for name, value in self.variables.items() if value is dry_run.NOTHING]:
                    del self.variables[name]
                return

    def system(self, command: str) -> None:
        """`!command`"""

    def getoutput(self, command: str) -> SList:
        """`lines = !command`"""
        return SList()

    def run_line_magic(self, name: str, line: str) -> object:
        return self.run_cell_magic(name, "", line) if name == "time" else dry_run.NOTHING

    def run_cell_magic(self, name: str, line: str, cell: str) -> object:
        if name in _PYTHON_MAGICS:
            self.run_cell(cell)
        return dry_run.NOTHING
