"""The report's tables as CSV, Markdown and LaTeX. In each, whatever a cell holds stays text."""

import io
import math
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from sbcvirt.tables.writing import write_csv

_NUMBER = re.compile(r"[+-]?\d*\.?\d+(e[+-]?\d+)?")
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|&~^$@]")
_LATEX = str.maketrans(
    {sign: "\\" + sign for sign in "{}$&#_%"}
    # A row that began with [ or * would be read as part of the \\ before it.
    | {sign: f"{{{sign}}}" for sign in "[]*"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", '"': r"\texttt{\char34}", "`": r"\textasciigrave{}"}
    | {"'": r"\textquotesingle{}", "\u03bc": r"\textmu{}", "\u2212": "$-$"}
)
# In place of pandas's rules, which need the package booktabs.
_RULES = [{"selector": rule, "props": ":hline;"} for rule in ("toprule", "midrule", "bottomrule")]
_LETTERS = {"": 85, r"\footnotesize": 110, r"\scriptsize": 125}  # in a line of 16 cm
_PAGE_LINES, _NARROWEST_PROSE = 40, 14


@dataclass(frozen=True, eq=False)
class Table:
    name: str  # of its files, without the ending
    cells: pd.DataFrame
    caption: str = ""

    @cached_property
    def header(self) -> list[str]:
        return [_text(name) for name in self.cells.columns]

    @cached_property
    def rows(self) -> list[list[str]]:
        return [[_text(cell) for cell in row] for row in self.cells.to_numpy(dtype=object)]

    @cached_property
    def numeric(self) -> list[bool]:
        columns = ([row[place] for row in self.rows if row[place]] for place in range(len(self.header)))
        return [bool(column) and all(map(_NUMBER.fullmatch, column)) for column in columns]

    @cached_property
    def exports(self) -> dict[str, str]:
        """The text of each file, by its ending."""
        return {"csv": self._csv(), "md": self._markdown(), "tex": self._latex()}

    def _csv(self) -> str:
        text = io.StringIO()
        write_csv(self.cells, text)
        return text.getvalue()

    def _markdown(self) -> str:
        caption = f"Table: {_as_markdown(self.caption)}\n\n" if self.caption else ""
        sides = ["right" if numeric else "left" for numeric in self.numeric]
        table = self._escaped(_as_markdown).to_markdown(index=False, disable_numparse=True, colalign=sides)
        return f"{caption}{table}\n"

    def _latex(self) -> str:
        columns = list(zip(self.header, *self.rows, strict=True))
        size, column_format, lines_per_row = _latex_layout(columns, self.numeric)
        long = len(self.rows) * lines_per_row > _PAGE_LINES
        styler = self._escaped(_as_latex).style.hide(axis="index").set_table_styles(_RULES)
        with pd.option_context("styler.render.max_elements", sys.maxsize):  # or it would leave rows out
            text = styler.to_latex(column_format=column_format, environment="longtable" if long else None)
        if size:
            text = f"\\begingroup{size}\\setlength{{\\tabcolsep}}{{3pt}}\n{text}\\endgroup\n"
        if long:
            text = f"% Needs \\usepackage{{longtable}}\n{text}"
        return f"% {_one_line(self.caption)}\n{text}" if self.caption else text

    def _escaped(self, escape: Callable[[str], str]) -> pd.DataFrame:
        """pandas escapes nothing in Markdown, and in LaTeX it leaves out signs such as < and [."""
        return pd.DataFrame(self.rows, columns=self.header, dtype=object).map(escape).rename(columns=escape)


def file_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "-", text).strip("-").lower()[:40]


def _latex_layout(columns: list[tuple[str, ...]], numeric: list[bool]) -> tuple[str, str, int]:
    """The largest type at which the table fits a line, its columns, and the lines that a row may take."""
    full = [max(map(len, column)) for column in columns]
    words = [max(map(len, " ".join(column).split()), default=0) for column in columns]
    least = [max(word, min(length, _NARROWEST_PROSE)) for word, length in zip(words, full, strict=True)]
    size = next((size for size, n in _LETTERS.items() if sum(least) + 2 * len(least) <= n), r"\scriptsize")
    spare = max(0, _LETTERS[size] - 2 * len(least) - sum(least))
    granted = min(1, spare / max(1, sum(full) - sum(least)))
    widths = [low + granted * (high - low) for low, high in zip(least, full, strict=True)]
    kinds = (
        rf"p{{{width / _LETTERS[size]:.2f}\linewidth}}" if width < length else "r" if number else "l"
        for width, length, number in zip(widths, full, numeric, strict=True)
    )
    return (
        size,
        "".join(kinds),
        max(math.ceil(n / max(width, 1)) for n, width in zip(full, widths, strict=True)),
    )


def _text(cell: Any) -> str:
    return "" if pd.isna(cell) else str(cell)


def _one_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+", " ", text)


def _as_markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", _one_line(text))


def _as_latex(text: str) -> str:
    if _NUMBER.fullmatch(text):
        return text.replace("-", "$-$")
    return re.sub(r"([-,])(?=\1)", r"\1{}", _one_line(text).translate(_LATEX))  # -- would be a dash
