"""Where the notebooks, examples and data that ship with sbcvirt are."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
# A wheel carries them inside the package; a checkout has them beside it.
_HOME = _PACKAGE / "_bundled" if (_PACKAGE / "_bundled").is_dir() else _PACKAGE.parent

NOTEBOOKS = _HOME / "notebooks"
EXAMPLES = _HOME / "examples"
SAMPLE = _HOME / "data" / "sample"
PUBLISHED = _HOME / "data" / "published"


def is_shipped(notebook: Path) -> bool:
    return notebook.parent == NOTEBOOKS
