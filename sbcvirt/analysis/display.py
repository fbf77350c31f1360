"""Show results to people: a whole table in a notebook, where pandas would hide rows, or a row in words."""

import html
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sbcvirt.analysis.options import is_default
from sbcvirt.columns import better_by_unit
from sbcvirt.units import readings

_LABELS = ("study", "experiment", "benchmark", "metric", "unit", "origin")
_SELF_EVIDENT = (*_LABELS, "source", "board", "platform", "network")
_SPEED_UNITS = {"s", "MB/s", "Mbit/s", "1/s", "MFLOPS", "MIPS", "GUPS"}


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
        # The classes stop MathJax from reading a user's dollar signs as formulas.
        table = cells.to_html(index=False, border=0, classes="tex2jax_ignore mathjax_ignore")
        if self.caption:
            table = table.replace("<thead>", f"<caption>{html.escape(self.caption)}</caption><thead>")
        return re.sub(r"\n *", "", table)  # otherwise a saved notebook has one line for each cell


def show(table: pd.DataFrame, *, without: str = "") -> Table:
    """Display every row of a table, with numbers rounded to four significant digits.

    Empty columns are hidden, and so are those named in `without`, such as "sd,median". A label that all rows
    share, such as the unit, moves to the caption. A code column is hidden if its message is shown.
    `id` and `verdict` come first, because the right side of a wide table is out of view.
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


def is_speed(comparison: Mapping[Any, Any]) -> bool:
    """Whether "slower", "faster" and "more time" suit a row of `compare`. They do not suit a size or a count.

    A row without a unit is assumed to be about speed.
    """
    unit = comparison.get("unit")
    if not isinstance(unit, str) or not unit:
        return True
    if not (unit.lower().endswith(("/s", "/sec")) or any(ours in _SPEED_UNITS for ours, _ in readings(unit))):
        return False
    # The column `better` can reverse a unit's direction, as for errors per second.
    agreement = comparison.get("overhead_percent", 0) * comparison.get("change_percent", 0)
    return not (agreement > 0 if better_by_unit(unit) == "higher" else agreement < 0)


def _text(value: Any) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if isinstance(value, float | np.floating):
        return f"{value:.0f}" if 1e3 <= abs(float(value)) < 1e12 else f"{value:.4g}"
    return str(value)
