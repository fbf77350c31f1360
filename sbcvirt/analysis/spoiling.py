"""Decide which runs count. Here "spoiled" means tainted by an outside cause, such as heat or other load."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from sbcvirt.analysis.grouping import Flags, Groups, Ints, firsts, number
from sbcvirt.analysis.options import guest_options
from sbcvirt.columns import default_columns
from sbcvirt.support.codes import Gap, gap_code_of, health_code_of

# The board's state in a run: throttled, busy or disturbed. A clean run has none of these.
State = frozenset[str]

_THROTTLED = ("throttling", "under_voltage", "temperature", "clock")
# The workload causes these itself, so they are part of the result. If another program used up the memory,
# the cause is other_load.
_OWN = ("swapping", "out_of_memory")
_VERDICT = re.compile(r"ok|unknown|tainted.*", re.DOTALL)
_CLEAN = "clean while most runs were tainted"


def with_codes(rows: pd.DataFrame) -> pd.DataFrame:
    """Fill in the codes of rows that have only the message, as those of a user's table do."""
    if "health" in rows:
        rows = rows.assign(health_code=_health_codes(rows))
    if "gap" in rows:
        rows = rows.assign(gap_code=filled(rows, "gap_code", "gap", gap_code_of))
    return rows


def filled(rows: pd.DataFrame, code: str, message: str, code_of: Callable[[str], str]) -> pd.Series:
    """The column `code`, derived from the column `message` where it is missing."""
    derived = rows[message].map({text: str(code_of(str(text))) for text in rows[message].dropna().unique()})
    if code not in rows or rows[code].isna().all():
        return derived
    return rows[code].astype(object).where(rows[code].notna(), derived).infer_objects()


def _health_codes(rows: pd.DataFrame) -> pd.Series:
    """`health` overrides `health_code` if it has the documented form, so a user needs to edit only one."""
    known = [text for text in rows["health"].unique() if pd.isna(text) or _VERDICT.fullmatch(str(text))]
    kept = rows.reindex(columns=["health", "health_code"])
    kept["health_code"] = kept["health_code"].mask(kept["health"].isin(known))
    return filled(kept, "health_code", "health", health_code_of)


def health_codes(groups: Groups) -> list[set[str]]:
    """For each group, the codes of its runs."""
    rows = groups.rows.filter(["health", "health_code"] if "health" in groups.rows else [])
    return replace(groups, rows=with_codes(rows)).distinct("health_code")


def causes_of(health_code: object) -> list[str]:
    """The codes of the causes that tainted a run."""
    if not isinstance(health_code, str) or health_code in ("ok", "unknown"):
        return []
    return health_code.split()


def state_of(health_code: object) -> State:
    return frozenset(
        "throttled" if cause in _THROTTLED else "busy" if cause == "other_load" else "disturbed"
        for cause in causes_of(health_code)
        if cause not in _OWN
    )


def counting(systems: Sequence[Sequence[State]]) -> list[list[bool]]:
    """For the runs of each system in one test on one board, whether they count.

    The runs that count are those closest to the board's usual state, so every system keeps some runs.
    """
    kinds = {kind for runs in systems for state in runs for kind in state}
    usual = {kind for kind in kinds if _is_usual(kind, systems)}
    distances = [[len(state ^ usual) for state in runs] for runs in systems]
    return [[each == least for each in own] for own in distances for least in [min(own, default=0)]]


def _is_usual(kind: str, systems: Sequence[Sequence[State]]) -> bool:
    """A board that always throttles is often still cool in its first run. That one run must not decide."""
    counts = [(len(runs), sum(kind not in state for state in runs)) for runs in systems]
    return all(2 * free <= runs for runs, free in counts) and any(
        free <= 1 and 4 * free <= runs for runs, free in counts
    )


def without_spoiled(rows: pd.DataFrame, value: str = "value") -> pd.DataFrame:
    """The rows, with a gap in place of each value of a run that does not count."""
    if "health" not in rows or value not in rows:
        return rows
    codes = _health_codes(rows)
    if not any(map(state_of, codes.unique())):
        return rows
    measured = rows[value].notna().to_numpy()
    values = rows.assign(health_code=codes)[measured]
    names = [*default_columns(values, value), *values.filter(["origin"])]
    of_a_system = ("platform", "network", *guest_options(values))
    tests = number(values, [name for name in names if name not in of_a_system])
    systems = number(values, names)
    runs = number(values, [systems, _runs(values), "health_code"])
    heads = firsts(runs)
    by_test: dict[int, dict[int, dict[int, State]]] = {}
    for run, (head, code) in enumerate(zip(heads, values["health_code"].iloc[heads], strict=True)):
        by_test.setdefault(tests[head], {}).setdefault(systems[head], {})[run] = state_of(code)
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
    rows = with_codes(rows)
    gaps = rows.reindex(columns=["gap", "gap_code"]).astype(object)
    gaps.loc[gone, "gap"] = [
        f"Left out as {message if causes_of(code) else _CLEAN}."
        for message, code in rows.loc[gone, ["health", "health_code"]].to_numpy()
    ]
    gaps.loc[gone, "gap_code"] = Gap.SPOILED.value
    return rows.assign(**{value: rows[value].mask(gone)}, **gaps.infer_objects())


def verdicts(rows: pd.DataFrame, value: str = "value") -> tuple[pd.DataFrame, pd.DataFrame]:
    """One row for each run that counts, and one for each that was left out, if the run has a `health`."""
    rows = with_codes(rows.reindex(columns=rows.columns.union([value, "health", "gap"], sort=False)))
    kept, left_out = (
        own.iloc[firsts(_runs(own))].dropna(subset="health")
        for own in (rows[rows[value].notna()], rows[rows["gap_code"].isin([Gap.SPOILED])])
    )
    return kept, left_out


def having(runs: pd.DataFrame, test: Callable[[object], object]) -> pd.DataFrame:
    """The tainted runs if `test` is `causes_of`, and the spoiled ones if it is `state_of`."""
    return runs[runs["health_code"].isin(list(filter(test, runs["health_code"].unique())))]


def tally(messages: Iterable[str]) -> str:
    """Such as `throttling (6), other load (1)`. It uses the messages, which in a cluster name the node."""
    causes: Counter[str] = Counter()
    for message in map(str, messages):
        named = message.partition(": ")[2] or "no cause given"
        causes.update(named.split(", ") if causes_of(health_code_of(message)) else [_CLEAN])
    return ", ".join(f"{cause} ({count})" for cause, count in causes.most_common())


def state_code(health_codes: Iterable[object]) -> str:
    """The board's state in these runs: `throttled`, `throttled partly_busy`, or nothing."""
    states = set(map(state_of, health_codes))
    return " ".join(
        kind if all(kind in state for state in states) else f"partly_{kind}"
        for kind in ("throttled", "busy", "disturbed")
        if any(kind in state for state in states)
    )


def label(health_codes: Iterable[object]) -> str:
    """The same in words: `throttled board`, `throttled and partly busy board`, or nothing."""
    words = " and ".join(state_code(health_codes).split()).replace("_", " ")
    return f"{words} board" if words else ""


def state_code_of(label: str) -> str:
    """The inverse of `label`, for tables that have no `state_code`."""
    words = label.removesuffix(" board")
    return "" if words == label else words.replace("partly ", "partly_").replace(" and ", " ")


def account(rows: pd.DataFrame, value: str = "value", subject: str = "") -> list[str]:
    """For each board, how many runs were left out and why, and how many spoiled ones count."""
    if "health" not in rows or having(with_codes(rows), causes_of).empty:
        return []
    lines = []
    for board, own in rows.groupby("board", dropna=False) if "board" in rows else [("", rows)]:
        kept, gone = verdicts(own, value)
        spoiled = having(kept, state_of)
        where = ", ".join(str(name) for name in (subject, board) if pd.notna(name) and name != "")
        lead = f"{where}: " if where else ""
        of_all = f"of {len(kept) + len(gone)} runs"
        if len(gone):
            causes = tally(gone["health"])
            lines.append(
                f"{lead}Left out {len(gone)} {of_all} because of the board's health: {causes}. "
                "To include such runs, add --tainted keep."
            )
        if len(spoiled):
            state, causes = label(spoiled["health_code"]), tally(spoiled["health"])
            lines.append(
                f"{lead}{len(spoiled)} {of_all} were measured on a {state}: {causes}. "
                "The results include them."
            )
    return lines


def _runs(rows: pd.DataFrame) -> Ints:
    """Number the rows by their run. Without `run_id`, only instances and frames share one."""
    known = rows.reindex(columns=["run_id", "repetition", "instance", "sample"])
    parts = known["repetition"].notna() & known[["instance", "sample"]].notna().any(axis=1)
    together = number(rows, [*default_columns(rows, "value"), *rows.filter(["repetition"])])
    unnamed = np.select([known["run_id"].notna(), parts], [0, together], -1 - np.arange(len(rows)))
    return number(rows, [unnamed, *rows.filter(["run_id", "campaign", "board"])])
