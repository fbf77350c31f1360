"""The report's tables as CSV, Markdown and LaTeX. Cells are escaped, so they never become markup."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from sbcvirt.report import labels, readable
from sbcvirt.report.labels import Label
from sbcvirt.report.latex import latex
from sbcvirt.tables.writing import write_csv

_MARKDOWN = re.compile(r"[\\`*_\[\]<>|&~^$@]")


@dataclass(frozen=True, eq=False)
class Table:
    name: str  # of its files, without the ending
    cells: pd.DataFrame
    caption: str = ""
    boards: Sequence[Label] = ()  # the boards that the table may mention

    @cached_property
    def header(self) -> list[str]:
        return [readable.heading(name) for name, _ in self._for_reading]

    @cached_property
    def rows(self) -> list[list[str]]:
        return [list(row) for row in zip(*(cells for _, cells in self._for_reading), strict=True)]

    @cached_property
    def numeric(self) -> list[bool]:
        return [readable.is_numeric(cells) for _, cells in self._for_reading]

    @cached_property
    def note(self) -> str:
        """The full name and the origin of each board that it names."""
        if any(self._row_labels):
            return labels.in_words(filter(None, self._row_labels))
        text = "\n".join({cell for name, cells in self._columns for cell in (name, *cells)})
        return labels.in_words(label for label in self.boards if names_board(text, label.name))

    @cached_property
    def title(self) -> str:
        """The caption, without the origin that `show` adds if the note below the table has it already."""
        parts = self.caption.split(", ")
        return ", ".join(part for part in parts if not (self.note and part.startswith("origin ")))

    @cached_property
    def exports(self) -> dict[str, str]:
        """The text of each file, by its ending."""
        header, *rows = [[_one_line(cell) for cell in row] for row in (self.header, *self.rows)]
        tex = latex(header, rows, _one_line(self.title), _one_line(self.note))
        return {"csv": self._csv(), "md": self._markdown(), "tex": tex}

    @cached_property
    def _columns(self) -> list[tuple[str, list[str]]]:
        return [(_text(name), [_text(cell) for cell in cells]) for name, cells in self.cells.items()]

    @cached_property
    def _row_labels(self) -> list[Label | None]:
        """Each row's board label. The list is empty unless the table has exactly one column `board`."""
        columns = dict(self._columns)
        if "board" not in columns or len(columns) < len(self._columns):
            return []
        origins = columns.get("origin", [""] * len(self.cells))
        return [
            next(
                (x for x in self.boards if x.name == name and origin in ("", x.origin, x.origin_in_words)),
                None,
            )
            for name, origin in zip(columns["board"], origins, strict=True)
        ]

    @cached_property
    def _for_reading(self) -> list[tuple[str, list[str]]]:
        """A board's origin is a mark beside its name, and needs no column."""
        if not any(own := self._row_labels):
            return [(name, readable.column(name, cells)) for name, cells in self._columns]
        columns = {name: readable.column(name, cells) for name, cells in self._columns}
        columns["board"] = [x.short if x else cell for x, cell in zip(own, columns["board"], strict=True)]
        if origins := columns.pop("origin", None):
            columns["board"] = [
                f"{cell} ({origin})" if origin and not label else cell
                for label, cell, origin in zip(own, columns["board"], origins, strict=True)
            ]
        return [(name, cells) for name, cells in columns.items() if any(cells) or name != "model"]

    def _csv(self) -> str:
        """CSV cannot have a note below the table, so each row gets the board's model and origin."""
        cells = self.cells.copy()
        if any(own := self._row_labels):
            for name, field in (("origin", "origin_in_words"), ("model", "model")):
                given = dict(self._columns).get(name, [""] * len(own))
                said = [(x and getattr(x, field)) or cell for x, cell in zip(own, given, strict=True)]
                if name in cells:
                    cells[name] = said
                elif any(said):
                    cells.insert(cells.columns.get_loc("board") + 1, name, said)
        elif self.note:
            cells.insert(len(cells.columns), "about the boards", self.note, allow_duplicates=True)
        write_csv(cells, text := io.StringIO())
        return text.getvalue()

    def _markdown(self) -> str:
        caption = f"Table: {as_markdown(self.title)}\n\n" if self.title else ""
        note = f"\n{as_markdown(self.note)}\n" if self.note else ""
        sides = ["right" if numeric else "left" for numeric in self.numeric]
        cells = pd.DataFrame(self.rows, columns=self.header, dtype=object)
        escaped = cells.map(as_markdown).rename(columns=as_markdown)  # pandas escapes nothing
        return f"{caption}{escaped.to_markdown(index=False, disable_numparse=True, colalign=sides)}\n{note}"


def file_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "-", text).strip("-").lower()[:40]


def names_board(text: str, board: str) -> bool:
    return board in text and bool(re.search(rf"(?<![\w-]){re.escape(board)}(?![\w-])", text))


def as_markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", _one_line(text))


def _text(cell: Any) -> str:
    return "" if pd.isna(cell) else str(cell)


def _one_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+", " ", text)
