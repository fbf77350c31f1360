"""Which rows belong together, and the order in which groups are shown."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sbcvirt.columns import CONDITIONS, WORD_AND_PAGE, default_columns, plain_name
from sbcvirt.support.errors import SbcvirtError, unknown_name

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Flags = NDArray[np.bool_]
By = str | Sequence[str] | None

DESCRIBING_A_BOARD = ("model", "cores", *WORD_AND_PAGE)


@dataclass(frozen=True)
class Groups:
    rows: pd.DataFrame  # the measurements, without gaps
    value: str
    ids: Ints  # for each measurement, its row in `labels`
    labels: pd.DataFrame  # one row per group, in natural order

    def distinct(self, column: str) -> list[set[Any]]:
        """For each group, the values that it has in a column."""
        found: list[set[Any]] = [set() for _ in range(len(self.labels))]
        if column in self.rows:
            pairs = pd.DataFrame({"id": self.ids, "entry": self.rows[column]}).drop_duplicates().dropna()
            for number, entry in pairs[pairs["entry"] != ""].itertuples(index=False):
                found[number].add(entry)
        return found


def group(
    rows: pd.DataFrame,
    by: By = None,
    value: str = "value",
    also: Sequence[str] = (),
    never_pooled: Sequence[str] = (*DESCRIBING_A_BOARD, *CONDITIONS, "sizes", "link"),
) -> Groups:
    """Group the measurements by `by`, or by the default columns, plus those of `also` that exist.

    A column of `never_pooled` is added to the default columns if it varies within a group.
    """
    rows = _measurements(rows, value)
    if by is None:
        names = default_columns(rows, value)
    else:
        names = [name.strip() for name in by.split(",") if name.strip()] if isinstance(by, str) else [*by]
    names = [column_named(rows, name) for name in names]
    for name in names:
        if name == value:
            raise SbcvirtError(
                f"The column {name!r} has the values, so you cannot group by it. Choose another."
            )
        if name not in rows:
            if len(rows):
                raise unknown_name("column", name, rows.columns)
            rows = rows.assign(**{name: None})
    names = list(dict.fromkeys([*names, *(name for name in also if name in rows)]))
    ids = number(rows, names)
    for name in never_pooled:
        if by is None and name not in (*names, value) and _varies(rows, name, ids):
            names.append(name)
            ids = number(rows, [ids, name])
    if "origin" not in names and _varies(rows, "origin", ids if by is not None else np.zeros_like(ids)):
        names.append("origin")
        ids = number(rows, [ids, "origin"])
    if "unit" not in names and _varies(rows, "unit", ids):
        units = ", ".join(sorted(map(str, rows["unit"].unique())))
        raise SbcvirtError(f"These groups would mix different units ({units}). Group by metric and unit too.")

    labels = rows[names].iloc[firsts(ids)]
    order = np.lexsort([np.arange(len(labels)), *(natural_ranks(labels[name]) for name in names[::-1])])
    return Groups(rows, value, np.argsort(order)[ids], labels.iloc[order].reset_index(drop=True))


def column_named(rows: pd.DataFrame, name: str) -> str:
    """The table's own spelling of a column that the user typed."""
    if name in rows:
        return name
    return next((column for column in rows if plain_name(column) == plain_name(name)), name)


def number(rows: pd.DataFrame, keys: Sequence[str | Ints]) -> Ints:
    """Number the distinct combinations of columns or arrays from 0. Missing is a value like any other."""
    columns = [rows[key] if isinstance(key, str) else key for key in keys] or [np.zeros(len(rows))]
    return np.asarray(rows.groupby(columns, sort=False, dropna=False, observed=True).ngroup())


def firsts(ids: Ints) -> Ints:
    """Where each number first occurs. `number` assigns the numbers in that order."""
    return np.flatnonzero(~pd.Series(ids).duplicated())


def natural_ranks(column: pd.Series) -> Ints:
    """Ranks that put missing first, then native, then numbers, then text with pi4 before pi10."""

    def key(level: Any) -> tuple[Any, ...]:
        if isinstance(level, Real):
            return (1, level)
        parts = re.split(r"(\d+)", str(level).casefold())
        chunks = [int(part) if index % 2 else part for index, part in enumerate(parts)]
        return (0 if level == "native" else 2, chunks, str(level))

    codes, levels = pd.factorize(column)
    keys = [key(level) for level in levels.tolist()]
    ranks = np.argsort(sorted(range(len(keys)), key=keys.__getitem__))
    return np.asarray(np.append(ranks, -1)[codes])


def beside(labels: pd.DataFrame, results: pd.DataFrame) -> pd.DataFrame:
    """Join labels and results. A factor named like a result, such as `n`, becomes `n_`."""
    labels = labels.rename(columns={name: f"{name}_" for name in results})
    return pd.concat([labels.reset_index(drop=True), results.reset_index(drop=True)], axis=1)


def stand_ins_in(rows: pd.DataFrame) -> set[str]:
    return set(rows["board"][rows["stand_in"].notna()]) if {"board", "stand_in"} <= set(rows) else set()


def noting_stand_ins(table: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Record the stand-ins in the table's `attrs`. A claim needs them, but the table has no such column."""
    if boards := stand_ins_in(rows):
        table.attrs["stand_ins"] = sorted(boards)
    return table


def present(rows: pd.DataFrame, names: Iterable[str]) -> list[str]:
    return [name for name in names if name in rows and rows[name].notna().any()]


def _measurements(rows: pd.DataFrame, value: str) -> pd.DataFrame:
    if value not in rows and len(rows):
        raise unknown_name("column", value, rows.columns)
    try:
        values = pd.Series(rows.get(value), index=rows.index).to_numpy(dtype=float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise SbcvirtError(f"Column {value!r} must contain only numbers: {error}.") from error
    if np.isinf(values).any():
        raise SbcvirtError(f"Column {value!r} contains an infinite value. Remove that row.")
    gaps = np.isnan(values)
    rows = rows.assign(**{value: values})
    return (rows[~gaps] if gaps.any() else rows).reset_index(drop=True)


def _varies(rows: pd.DataFrame, column: str, ids: Ints) -> bool:
    if column not in rows:
        return False
    return bool(rows[column].groupby(ids).nunique(dropna=column in WORD_AND_PAGE).gt(1).any())
