"""Show a whole table in a notebook, compactly. pandas cuts long ones short."""

import html
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sbcvirt.analysis.options import is_default

_LABELS = ("study", "experiment", "benchmark", "metric", "unit", "origin")
_SELF_EVIDENT = (*_LABELS, "source", "board", "platform", "network")


@dataclass(frozen=True)
class Table:
    caption: str
    cells: pd.DataFrame

    def __repr__(self) -> str:
        return (
            f"{self.caption}\n{self.cells.to_string(index=False)}".strip() if len(self.cells) else "(no rows)"
        )

    def _repr_html_(self) -> str:
        if not len(self.cells):
            return "<p>(no rows)</p>"
        # pandas would print a line break as \n, and two spaces as no-break spaces.
        cells = self.cells.map(lambda text: " ".join(text.split()))
        # The classes keep MathJax off a user's dollar signs.
        table = cells.to_html(index=False, border=0, classes="tex2jax_ignore mathjax_ignore")
        if self.caption:
            table = table.replace("<thead>", f"<caption>{html.escape(self.caption)}</caption><thead>")
        return re.sub(r"\n *", "", table)  # or a saved notebook would have a line for each cell


def show(table: pd.DataFrame, *, without: str = "") -> Table:
    """Every row, to four significant digits, less the columns in `without` (`a,b`) and the empty ones.

    Labels that all rows share, such as the unit, move to the caption. A code is left out beside its message.
    A `verdict` comes first, or next to an `id`, since the right of a wide table is out of view.
    """
    codes = [f"{message}_code" for message in ("gap", "health", "note") if message in table]
    codes += ["state_code"] if "health" in table else []
    table = table.drop(columns=[*without.split(","), *codes], errors="ignore")
    cells = pd.DataFrame({name: [_text(value) for value in column] for name, column in table.items()})
    shared = [name for name in _LABELS if name in cells and len(cells) > 1 and cells[name].nunique() == 1]
    caption = ", ".join(f"{name} {cells[name].iloc[0]}" for name in shared if cells[name].iloc[0])
    names = [name for name in cells if name not in shared and (cells[name] != "").any()]
    first = [name for name in ("id", "verdict") if name in names and "verdict" in names]
    return Table(caption, cells[[*first, *(name for name in names if name not in first)]])


def describe(labels: pd.DataFrame) -> list[str]:
    """Each row of group columns in one line, such as `pi4, lxc, dd, throughput, blocks=16`."""
    lines = []
    for row in labels.astype(object).to_numpy():
        cells = [(name, cell) for name, cell in zip(labels.columns, row, strict=True) if not pd.isna(cell)]
        cells = [(name, cell) for name, cell in cells if not is_default(name, cell)]
        words = [str(cell) if name in _SELF_EVIDENT else f"{name}={cell}" for name, cell in cells]
        lines.append(" ".join(", ".join(dict.fromkeys(words)).split()))
    return lines


def _text(value: Any) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if isinstance(value, float | np.floating):
        return f"{value:.0f}" if 1e3 <= abs(float(value)) < 1e12 else f"{value:.4g}"
    return str(value)
