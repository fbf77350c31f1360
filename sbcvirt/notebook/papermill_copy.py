"""Register papermill's executed copy of a notebook in the output folder's list of sbcvirt's files."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from papermill.iorw import load_notebook_node
from papermill.parameterize import parameterize_notebook

from sbcvirt.output.folder import OutputFolder


def reserve(notebook: Path, parameters: Mapping[str, Any], out: Path) -> None:
    """Register the copy before it runs, so that it is known as sbcvirt's file even if the run is killed."""
    copy = load_notebook_node(str(notebook))
    if parameters:
        copy = parameterize_notebook(copy, dict(parameters), kernel_name="python3")
    OutputFolder(out).reserve(f"unfinished/{notebook.name}", json.dumps(copy).encode())


def keep(notebook: Path, out: Path) -> None:
    OutputFolder(out).move(f"unfinished/{notebook.name}", notebook.name)
