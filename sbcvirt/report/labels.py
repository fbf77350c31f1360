"""A board's full name and where its numbers came from, as every table and footnote gives them."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import pandas as pd

from sbcvirt.report.findings import Findings


class Label(NamedTuple):
    name: str
    origin: str
    model: str = ""
    stand_in: str = ""  # what took the place of a physical board

    @property
    def origin_in_words(self) -> str:
        return f"{self.origin} on a stand-in" if self.stand_in else self.origin

    @property
    def full_name(self) -> str:
        return f"{self.name} ({self.model})" if self.model else self.name

    @property
    def short(self) -> str:
        """For a table's cell. The origin is added unless it was measured on a physical board."""
        mark = "stand-in" if self.stand_in else "" if self.origin == "measured" else self.origin
        return f"{self.name} ({mark})" if mark else self.name


def labels_in(rows: pd.DataFrame) -> list[Label]:
    """One for each board and origin. The model or the stand-in may be missing in some rows."""
    cells = rows.reindex(columns=["board", "origin", "model", "stand_in"]).dropna(subset="board")
    cells = cells.astype(object).drop_duplicates().fillna({"origin": "imported"}).fillna("").astype(str)
    return [
        Label(
            name,
            origin,
            _first(model for model in own["model"] if model not in ("unknown", name)),
            "" if origin in ("emulated", "published") else _first(own["stand_in"]),
        )
        for (name, origin), own in cells.groupby(["board", "origin"], sort=False)
    ]


def labels_of(studies: Iterable[Findings]) -> list[Label]:
    tables = (table for each in studies for table in (each.origins, each.hardware, each.boards))
    return labels_in(pd.DataFrame(row for table in tables for row in table.to_dict("records")))


def in_words(labels: Iterable[Label]) -> str:
    names: dict[str, dict[str, None]] = {}
    for label in labels:
        names.setdefault(label.origin_in_words, {})[label.full_name] = None
    return " ".join(f"{', '.join(own)}: {origin}." for origin, own in names.items())


def _first(texts: Iterable[Any]) -> str:
    return next((str(text) for text in texts if text), "")
