"""Read a notebook's code, or say why not."""

import ast
from pathlib import Path

import nbformat

from sbcvirt.support.errors import SbcvirtError
from sbcvirt.support.text import TooDeep, read_nested

_UNREADABLE = (OSError, ValueError, AttributeError, TypeError, AssertionError, nbformat.ValidationError)


def code_cells(notebook: Path) -> list[tuple[str, bool]]:
    """Each one's code, and whether it is the parameters cell."""
    try:
        cells = read_nested(notebook, lambda: nbformat.read(notebook, as_version=4)).cells
        code = [
            (c.source, "parameters" in c.metadata.get("tags", [])) for c in cells if c.cell_type == "code"
        ]
        if any(is_parameters and _is_too_deep(source) for source, is_parameters in code):
            raise TooDeep(f"The parameters cell of {notebook}")
    except _UNREADABLE as error:
        cause = str(error) or "its format is not valid"
        raise SbcvirtError(f"{notebook} is not a notebook that can be read: {cause}") from None
    return code


def _is_too_deep(source: str) -> bool:
    try:
        ast.parse(source)
    except (RecursionError, MemoryError):  # the second is the parser's own stack
        return True
    except SyntaxError as error:
        return "too many nested" in str(error)
    return False
