"""Which groups are the baseline, and which of them each other group is compared with."""

from collections import defaultdict
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from sbcvirt.analysis.grouping import DESCRIBING_A_BOARD, Flags, Groups, column_named, group, present
from sbcvirt.columns import IDENTITY
from sbcvirt.support.errors import SbcvirtError, unknown_name

# For a baseline's column, those that may be just another name for the same sides.
_OTHER_NAMES = {"source": ("board", "model", "study"), "board": ("source", "study"), "study": ("source",)}


def split_baseline(baseline: str) -> tuple[str, str]:
    name, wanted = baseline.split("=", 1) if "=" in baseline else ("platform", baseline)
    return name.strip(), wanted.strip()


def unmatched_baselines(rows: pd.DataFrame, baseline: str) -> pd.DataFrame:
    """The baseline's groups that nothing is compared with, such as a benchmark that no longer runs."""
    groups, column, wanted = sides(rows, baseline)
    unused = find_baseline(groups.labels, column, wanted, missing_ok=True).copy()
    unused[[match for found in match_baselines(groups.labels, column, unused) for match in found]] = False
    return groups.labels[unused]


def sides(rows: pd.DataFrame, baseline: str) -> tuple[Groups, str, str]:
    """The groups, the column that tells the baseline from the rest, and the baseline's value in it."""
    name, wanted = split_baseline(baseline)
    column = column_named(rows, name)
    if column in ("origin", "unit", "value"):
        raise SbcvirtError(
            f"The baseline cannot be chosen by {column}. Name a platform, a board or a factor."
        )
    # Mixed conditions get a note, where a summary would split on them.
    groups = group(rows, also=(column, *present(rows, ["model"])), never_pooled=DESCRIBING_A_BOARD)
    return groups, column, wanted


def find_baseline(labels: pd.DataFrame, column: str, wanted: str, missing_ok: bool) -> Flags:
    levels = labels.reindex(columns=[column])[column]
    found = levels.astype(str) == wanted
    if not found.any():
        found = levels.astype(str).str.casefold() == wanted.casefold()
    with suppress(ValueError):
        found |= levels.isin([float(wanted)])
    found &= levels.notna()
    if len(levels) and not found.any() and not missing_ok:
        if column not in labels:
            raise unknown_name("baseline column", column, labels.columns)
        raise unknown_name(f"baseline {column}", wanted, levels.dropna().unique())
    return np.asarray(found, dtype=bool)


def match_baselines(labels: pd.DataFrame, column: str, is_baseline: Flags) -> list[list[int]]:
    """For each other group, the baselines that it agrees with on every factor that they have."""
    others = labels.drop(columns=_naming_sides(labels, column), errors="ignore")
    cells = others.astype(object).where(others.notna(), None).to_numpy()
    always = others.columns.isin([*IDENTITY, "origin"])
    index: dict[tuple[bool, ...], dict[tuple[Any, ...], list[int]]] = defaultdict(dict)
    for row in np.flatnonzero(is_baseline):
        has = always | pd.notna(cells[row])
        index[tuple(has)].setdefault(tuple(cells[row][has]), []).append(int(row))
    return [
        [match for has, known in index.items() for match in known.get(tuple(row[list(has)]), [])]
        for row in cells[~is_baseline]
    ]


def _naming_sides(labels: pd.DataFrame, column: str) -> list[str]:
    """The columns that cannot match, as they name the sides: the boards of campaigns that have one each."""
    names = [column]
    for name in _OTHER_NAMES.get(column, ()):
        if {column, name} <= set(labels) and labels[name].nunique(dropna=False) > 1:
            names += [name] if labels[[column, name]].drop_duplicates()[column].is_unique else []
    return names + ["model"] * ("board" in names) + ["experiment"] * ("study" in names)
