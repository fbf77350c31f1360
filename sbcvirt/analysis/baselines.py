"""Which groups are the baseline, and which of them each other group is compared with."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from sbcvirt.analysis.grouping import DESCRIBING_A_BOARD, Flags, Groups, column_named, group, present
from sbcvirt.analysis.options import DEFAULTS, guest_options, without_defaults
from sbcvirt.columns import CONDITIONS, GUEST_OPTIONS, IDENTITY, WORD_AND_PAGE, factors
from sbcvirt.support.errors import SbcvirtError, unknown_name
from sbcvirt.tables.spellings import platform_named

# For a baseline's column, the other columns that may name the same two sides.
_OTHER_NAMES = {"source": ("board", "model", "study"), "board": ("source", "study"), "study": ("source",)}
_MAY_CHANGE = (*CONDITIONS, *WORD_AND_PAGE, "sizes", "platform", "experiment", "network", *GUEST_OPTIONS)

Changed = str | Sequence[str] | None


def split_baseline(baseline: str) -> tuple[str, str]:
    name, wanted = baseline.split("=", 1) if "=" in baseline else ("platform", baseline)
    return name.strip(), wanted.strip()


def read_changed(rows: pd.DataFrame, changed: Changed) -> list[str]:
    """Check the columns and fixed settings that the user allows to differ, given as a list or as `a,b`."""
    given = changed if isinstance(changed, list | tuple) else str(changed or "").split(",")
    names = [column_named(rows, name) for part in given if (name := str(part).strip())]
    sizes = rows["sizes"].dropna().unique() if names and "sizes" in rows else []
    known = [*_MAY_CHANGE, *factors(rows.columns), *(name for text in sizes for name in settings_in(text))]
    for name in names:
        if name not in known:
            raise unknown_name("condition or factor", name, list(dict.fromkeys(known)))
    return names


def settings_in(sizes: object) -> dict[str, str]:
    """Split a cell of `sizes` into its settings, by name."""
    return {part.partition("=")[0]: part for part in re.split(r", (?=\w+=)", str(sizes)) if part}


def under_test(rows: pd.DataFrame, column: str, changed: Collection[str]) -> list[str]:
    """What may differ between the sides: `changed`, and between two campaigns also a container's image."""
    by_campaign = column in ("source", "campaign") and "run_id" in rows
    return [*changed, *(["image"] if by_campaign and "image" in guest_options(rows) else [])]


def unmatched_baselines(rows: pd.DataFrame, baseline: str, changed: Collection[str] = ()) -> pd.DataFrame:
    """The baseline's groups that nothing is compared with, such as a benchmark that no longer runs."""
    groups, column, wanted = sides(rows, baseline)
    unused = find_baseline(groups.labels, column, wanted, missing_ok=True).copy()
    matches = match_baselines(groups.labels, column, unused, under_test(rows, column, changed))
    unused[[match for found in matches for match in found]] = False
    return groups.labels[unused]


def sides(rows: pd.DataFrame, baseline: str) -> tuple[Groups, str, str]:
    """The groups, the column that identifies the baseline, and the baseline's value in that column."""
    name, wanted = split_baseline(baseline)
    column = column_named(rows, name)
    if column in ("origin", "unit", "value"):
        raise SbcvirtError(
            f"The baseline cannot be chosen by {column}. Name a platform, a board or a factor, such as "
            "native, board=pi4 or network=bridge."
        )
    # A summary splits a group whose conditions are mixed. A comparison keeps the group and adds a note.
    groups = group(rows, also=(column, *present(rows, ["model"])), never_pooled=DESCRIBING_A_BOARD)
    return groups, column, wanted


def find_baseline(labels: pd.DataFrame, column: str, wanted: str, missing_ok: bool) -> Flags:
    levels = labels.reindex(columns=[column])[column]
    found = levels.astype(str) == wanted
    if not found.any():
        found = levels.astype(str).str.casefold() == wanted.casefold()
    if not found.any():  # `metal` is native, whichever of the two the data has
        named = {level: platform_named(str(level)) for level in levels.dropna().unique()}
        found = levels.isin([level for level, name in named.items() if name == platform_named(wanted)])
    with suppress(ValueError):
        found |= levels.isin([float(wanted)])
    found &= levels.notna()
    if len(levels) and not found.any() and not missing_ok:
        if column not in labels:
            raise unknown_name("baseline column", column, labels.columns)
        raise unknown_name(f"baseline {column}", wanted, levels.dropna().unique())
    return np.asarray(found, dtype=bool)


def refuse_baseline_without_results(
    rows: pd.DataFrame, measured: pd.DataFrame, column: str, wanted: str
) -> None:
    """Raise an error if the baseline is in `rows`, but only as gaps. `measured` has the groups' labels."""
    if not len(measured) or find_baseline(measured, column, wanted, missing_ok=True).any():
        return
    own = rows[find_baseline(rows, column, wanted, missing_ok=True)]
    if len(own):
        gaps = own.reindex(columns=["gap"])["gap"].dropna()
        why = f" The most common reason is: {str(gaps.mode().iloc[0]).rstrip('.')}." if len(gaps) else ""
        name = wanted if column == "platform" else f"{column}={wanted}"
        raise SbcvirtError(
            f"The baseline {name} has no results, so nothing can be compared with it.{why} Measure it again, "
            "or choose another baseline with --baseline (in a notebook, `baseline`)."
        )


def match_baselines(
    labels: pd.DataFrame, column: str, is_baseline: Flags, free: Collection[str] = ()
) -> list[list[int]]:
    """For each other group, the baselines that it agrees with on every factor that they have.

    An option at its default counts as not set, and the columns in `free` may differ. If several baselines
    match, the result has those that differ least in these columns.
    """
    others = labels.drop(columns=naming_sides(labels, column), errors="ignore")
    cleared = without_defaults(labels)[others.columns]
    cells, plain = (table.astype(object).where(table.notna(), None).to_numpy() for table in (others, cleared))
    always, loose = others.columns.isin([*IDENTITY, "origin"]), others.columns.isin(list(free))
    index: dict[tuple[bool, ...], dict[tuple[Any, ...], list[int]]] = defaultdict(dict)
    for row in np.flatnonzero(is_baseline):
        has = (always | pd.notna(plain[row])) & ~loose
        index[tuple(has)].setdefault(tuple(cells[row][has]), []).append(int(row))
    ranked = loose | others.columns.isin([*DEFAULTS, "network", "case", *guest_options(labels)])

    def nearest(row: int) -> list[int]:
        fit = [match for has, known in index.items() for match in known.get(tuple(cells[row][list(has)]), [])]
        if len(fit) < 2:
            return fit
        far = [
            tuple(differences(each[row][ranked], each[match][ranked]) for each in (plain, cells))
            for match in fit
        ]
        return [match for match, own in zip(fit, far, strict=True) if own == min(far)]

    matches = [nearest(int(row)) for row in np.flatnonzero(~is_baseline)]
    if not loose.any() or column not in labels:
        return matches
    # A changed system is matched with a baseline that no other system on its side has matched alone.
    found = list(zip(labels[column][~is_baseline].astype(str), matches, strict=True))
    kept = {(side, fit[0]) for side, fit in found if len(fit) == 1}
    return [[match for match in fit if (side, match) not in kept] or fit for side, fit in found]


def differences(ours: Any, theirs: Any) -> int:
    return sum(a != b for a, b in zip(ours, theirs, strict=True))


def naming_sides(labels: pd.DataFrame, column: str) -> list[str]:
    """The columns that need not match because they name the sides, such as `board` if each source has one."""
    names = [column]
    for name in _OTHER_NAMES.get(column, ()):
        if {column, name} <= set(labels) and labels[name].nunique(dropna=False) > 1:
            names += [name] if labels[[column, name]].drop_duplicates()[column].is_unique else []
    return names + ["model"] * ("board" in names) + ["experiment"] * ("study" in names)
