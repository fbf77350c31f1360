"""Read a notebook's code, or raise an error that says why it cannot be read."""

import ast
from pathlib import Path

import nbformat
from IPython.core.inputtransformer2 import TransformerManager

from sbcvirt.support.errors import SbcvirtError
from sbcvirt.support.text import TooDeep, read_nested

_UNREADABLE = (OSError, ValueError, AttributeError, TypeError, AssertionError, nbformat.ValidationError)


def code_cells(notebook: Path) -> list[tuple[str, bool]]:
    """Each code cell's source, and whether it is the parameters cell."""
    try:
        cells = read_nested(notebook, lambda: nbformat.read(notebook, as_version=4)).cells
        return [
            (c.source, "parameters" in c.metadata.get("tags", [])) for c in cells if c.cell_type == "code"
        ]
    except _UNREADABLE as error:
        cause = str(error) or "its format is not valid"
        raise SbcvirtError(f"{notebook} is not a notebook that can be read: {cause}") from None


def syntax_tree(code: str) -> ast.Module:
    """Parse a cell as a kernel does: shell lines and magics become calls on `get_ipython()`."""
    return ast.parse(TransformerManager().transform_cell(code))


def parameter_statements(notebook: Path) -> list[ast.stmt]:
    """The statements of the notebook's parameters cell."""
    try:
        trees = [syntax_tree(code) for code, is_parameters in code_cells(notebook) if is_parameters]
    except (SyntaxError, RecursionError, MemoryError) as error:  # MemoryError: the parser's stack is full
        if isinstance(error, SyntaxError) and "too many nested" not in str(error):
            raise SbcvirtError(f"Fix the parameters cell of {notebook}: {error}.") from None
        raise TooDeep(f"The parameters cell of {notebook}") from None
    return [statement for tree in trees for statement in tree.body]
