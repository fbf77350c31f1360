"""Which runs an outside cause spoiled, and so which runs count."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from sbcvirt.analysis.grouping import Flags, Ints, firsts, number
from sbcvirt.columns import SYSTEM, default_columns

# What the board was in a run: throttled, busy or disturbed. A clean run has none of these.
State = frozenset[str]

LEFT_OUT = "Left out as "  # begins the gap of a run that does not count
_THROTTLED = ("throttling", "under-voltage", "temperature", "clock")
# The workload's own doing, and so a result. Where another program took the memory, that is "other load".
_OWN = ("swapping", "out of memory")


def causes_of(verdict: object) -> list[str]:
    if not str(verdict).startswith("tainted"):
        return []
    return [cause or "no cause given" for cause in str(verdict).partition(": ")[2].split(", ")]


def state_of(verdict: object) -> State:
    causes = {cause.partition(" on ")[0] for cause in causes_of(verdict)}  # a cluster's name their node
    return frozenset(
        "throttled" if cause in _THROTTLED else "busy" if cause == "other load" else "disturbed"
        for cause in causes.difference(_OWN)
    )


def counting(systems: Sequence[Sequence[State]]) -> list[list[bool]]:
    """For the runs of each system in one test on one board, whether they count.

    Those count that are nearest to the board's usual state, so every system keeps some.
    """
    kinds = {kind for runs in systems for state in runs for kind in state}
    usual = {kind for kind in kinds if _is_usual(kind, systems)}
    distances = [[len(state ^ usual) for state in runs] for runs in systems]
    return [[each == least for each in own] for own in distances for least in [min(own, default=0)]]


def _is_usual(kind: str, systems: Sequence[Sequence[State]]) -> bool:
    """A board that throttles for good is often still cool in its first run, and one run has no interval."""
    counts = [(len(runs), sum(kind not in state for state in runs)) for runs in systems]
    return all(2 * free <= runs for runs, free in counts) and any(
        free <= 1 and 4 * free <= runs for runs, free in counts
    )


def without_spoiled(rows: pd.DataFrame, value: str = "value") -> pd.DataFrame:
    """The rows, with a gap in place of each value of a run that does not count."""
    if "health" not in rows or value not in rows or not any(map(state_of, rows["health"].unique())):
        return rows
    measured = rows[value].notna().to_numpy()
    values = rows[measured]
    names = [*default_columns(values, value), *values.filter(["origin"])]
    tests = number(values, [name for name in names if name not in SYSTEM])
    systems = number(values, names)
    runs = number(values, [systems, _runs(values), "health"])
    heads = firsts(runs)
    by_test: dict[int, dict[int, dict[int, State]]] = {}
    states = {verdict: state_of(verdict) for verdict in values["health"].dropna().unique()}
    for run, (head, verdict) in enumerate(zip(heads, values["health"].iloc[heads], strict=True)):
        own = by_test.setdefault(tests[head], {}).setdefault(systems[head], {})
        own[run] = states.get(verdict, State())
    counts = np.ones(len(heads), bool)
    for test in by_test.values():
        flags = counting([list(own.values()) for own in test.values()])
        for own, kept in zip(test.values(), flags, strict=True):
            counts[list(own)] = kept
    gone = np.zeros(len(rows), bool)
    gone[measured] = ~counts[runs]
    return leave_out(rows, gone, value)


def leave_out(rows: pd.DataFrame, gone: Flags, value: str) -> pd.DataFrame:
    if not gone.any():
        return rows
    gaps = rows.reindex(columns=["gap"])["gap"].to_numpy(dtype=object, copy=True)
    gaps[gone] = [
        f"{LEFT_OUT}{verdict if causes_of(verdict) else 'clean among spoiled runs'}."
        for verdict in rows["health"][gone]
    ]
    return rows.assign(**{value: rows[value].mask(gone)}, gap=gaps)


def verdicts(rows: pd.DataFrame, value: str = "value") -> tuple[list[str], list[str]]:
    """The health of the runs that count, and of those left out. A run is one, however many rows it has."""
    if "health" not in rows or value not in rows:
        return [], []
    gone = rows.reindex(columns=["gap"])["gap"].astype("string").str.startswith(LEFT_OUT, na=False)
    kept, left_out = (
        [str(verdict) for verdict in own["health"].iloc[firsts(_runs(own))].dropna()]
        for own in (rows[rows[value].notna()], rows[gone])
    )
    return kept, left_out


def tally(verdicts: Iterable[str]) -> str:
    """As in `throttling (6), other load (1)`."""
    causes = Counter(c for verdict in verdicts for c in causes_of(verdict) or ["clean among spoiled runs"])
    return ", ".join(f"{cause} ({count})" for cause, count in causes.most_common())


def label(verdicts: Iterable[object]) -> str:
    """What a result of these runs is called: `throttled board`, `partly busy board`, or nothing."""
    states = set(map(state_of, verdicts))
    words = [
        kind if all(kind in state for state in states) else f"partly {kind}"
        for kind in ("throttled", "busy", "disturbed")
        if any(kind in state for state in states)
    ]
    return f"{' and '.join(words)} board" if words else ""


def account(rows: pd.DataFrame, value: str = "value", subject: str = "") -> list[str]:
    """For each board, how many runs were left out and why, and how many spoiled ones count."""
    if "health" not in rows or not any(map(causes_of, rows["health"].unique())):
        return []
    lines = []
    for board, own in rows.groupby("board", dropna=False) if "board" in rows else [("", rows)]:
        kept, gone = verdicts(own, value)
        spoiled = [verdict for verdict in kept if state_of(verdict)]
        where = ", ".join(str(name) for name in (subject, board) if pd.notna(name) and name != "")
        lead = f"{where}: " if where else ""
        of_all = f"of {len(kept) + len(gone)} runs"
        if gone:
            lines.append(f"{lead}Left out {len(gone)} {of_all}: {tally(gone)}. --tainted keep counts them.")
        if spoiled:
            lines.append(
                f"{lead}The results of {len(spoiled)} {of_all} are those of a {label(spoiled)}: "
                f"{tally(spoiled)}."
            )
    return lines


def _runs(rows: pd.DataFrame) -> Ints:
    """Number the rows by their run. Without `run_id`, only instances and frames share one."""
    known = rows.reindex(columns=["run_id", "repetition", "instance", "sample"])
    parts = known["repetition"].notna() & known[["instance", "sample"]].notna().any(axis=1)
    together = number(rows, [*default_columns(rows, "value"), *rows.filter(["repetition"])])
    unnamed = np.select([known["run_id"].notna(), parts], [0, together], -1 - np.arange(len(rows)))
    return number(rows, [unnamed, *rows.filter(["run_id", "campaign", "board"])])
