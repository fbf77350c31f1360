"""Apply a claim's test to a platform that replaced the paper's. This analogue is never a verdict."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

import pandas as pd

from sbcvirt.analysis.claims import NO_MEASUREMENTS, NOT_MEASURED, Cases, Claim
from sbcvirt.analysis.notes import WORDS, Note, explained, reasons_of

IN_PLACE_OF = "in_place_of"  # the column that marks a substitute's rows
_WOULD = {"holds": "would meet", "fails": "would not meet", "inconclusive": "might or might not meet"}
_OTHER_PLATFORM = f"another platform {WORDS[Note.ANALOGUE]}"

Judge = Callable[..., Claim]  # `claims.judge`, with all arguments bound but the tables and the filters


def added(table: pd.DataFrame, theirs: pd.DataFrame, substitutes: Mapping[str, str]) -> pd.DataFrame:
    """Append the comparisons of the `substitutes` to a table of comparisons."""
    marked = theirs.assign(**{IN_PLACE_OF: theirs["platform"].map(substitutes)})
    both = pd.concat([table, marked], ignore_index=True)
    stand_ins = sorted({*table.attrs.get("stand_ins", ()), *theirs.attrs.get("stand_ins", ())})
    both.attrs = table.attrs | {"stand_ins": stand_ins}
    return both


def judge_apart(
    judge: Judge,
    comparisons: Cases,
    substitutes: Mapping[str, str],
    *,
    hardware: str | None,
    only: Mapping[str, str],
    stand_ins: Collection[str],
    no_analogue: str | None,
) -> Claim:
    """Judge the claim without the rows of `substitutes`, then apply the same test to each substitute.

    `substitutes` maps each to the platform that it replaced. A row belongs to a substitute if it has
    `in_place_of`, or if `only` leaves its platform out.
    """
    cases = dict(comparisons) if isinstance(comparisons, Mapping) else {"": comparisons}
    cases = {name: _marked(table, substitutes, only.get("platform")) for name, table in cases.items()}
    own = {name: table[table[IN_PLACE_OF].isna()].drop(columns=IN_PLACE_OF) for name, table in cases.items()}
    tables = own if isinstance(comparisons, Mapping) else own[""]
    claim = judge(tables, hardware=hardware, only=only, stand_ins=stand_ins)

    rows = pd.concat([table.assign(case=name) for name, table in cases.items()], ignore_index=True)
    named = set(claim.rows.get("platform", ()))
    theirs = rows[rows[IN_PLACE_OF].notna()].reindex(columns=rows.columns.union(["board", "platform"], False))
    others = sorted({*substitutes, *theirs["platform"]} - named)
    if not others:
        return claim

    stand_ins = {*stand_ins, *(b for table in cases.values() for b in table.attrs.get("stand_ins", ()))}
    limits = {"hardware": hardware, "only": {name: only[name] for name in only if name != "platform"}}
    lines, lacking = [], dict.fromkeys(others, no_analogue or "this test has no results")
    for (platform, board), found in (
        [] if no_analogue else theirs.groupby(["platform", "board"], dropna=False)
    ):
        found = found.assign(platform=found[IN_PLACE_OF])  # so that it gets that platform's range
        found.attrs.pop("stand_ins", None)  # the line names them
        free = judge(found)
        if free.verdict == NOT_MEASURED:
            lacking |= {platform: _notes(free)} if platform in lacking else {}
            continue
        lacking.pop(platform, None)
        where = f" on {board}" if pd.notna(board) else ""
        where += " (a stand-in)" if board in stand_ins or (stand_ins and pd.isna(board)) else ""
        found = found[found["case"].isin(free.rows["case"][free.rows["verdict"] != NOT_MEASURED])]
        result = _result(judge(found, **limits), judge(found), len(cases))
        lines.append(f"{platform} in place of {found[IN_PLACE_OF].iloc[0]}{where}: {result}")
    for reason in dict.fromkeys(lacking.values()):
        lines.append(f"none for {' or '.join(p for p in lacking if lacking[p] == reason)}: {reason}")

    shown = theirs.assign(verdict=NOT_MEASURED, note=_OTHER_PLATFORM, note_code=Note.ANALOGUE.value)
    shown = shown if isinstance(comparisons, Mapping) else shown.drop(columns="case")
    rows = pd.concat([claim.rows, shown], ignore_index=True) if len(shown) else claim.rows
    note = claim.note
    if len(shown) and note == NO_MEASUREMENTS:
        note += f" of {shown[IN_PLACE_OF].iloc[0]}"
    return replace(claim, rows=rows, note=note, analogue="; ".join(lines))


def _marked(table: pd.DataFrame, substitutes: Mapping[str, str], pattern: str | None) -> pd.DataFrame:
    columns = table.reindex(columns=[IN_PLACE_OF, "platform"]).astype(object)
    left_out = {new: old for new, old in substitutes.items() if pattern and not re.fullmatch(pattern, new)}
    marks = columns[IN_PLACE_OF].where(columns[IN_PLACE_OF].notna(), columns["platform"].map(left_out))
    return table.assign(**{IN_PLACE_OF: marks})


def _result(limited: Claim, free: Claim, cases: int) -> str:
    """`limited` counts only the hardware, benchmark and so on that the claim names. `free` counts all."""
    claim = free if limited.verdict == NOT_MEASURED else limited
    unit = "%" if ", %" in claim.quantity else ""
    text = f"{claim.observed.removeprefix('from ')}{unit}"
    if claim.interval not in ("", claim.observed):
        text += f" (interval {claim.interval.removeprefix('from ')}{unit})"
    text += f", which {_WOULD[claim.verdict]} the claim"
    if claim.verdict == "inconclusive" and (notes := _notes(claim)):
        text += f" ({notes})"
    if (covered := claim.rows["case"].nunique()) < cases:
        text += f", based on {covered} of its {cases} cases"
    if claim is free:
        unlike = [words for words, code in _reasons(limited).items() if code == Note.ANALOGUE]
        text += ", with " + " and ".join(unlike).replace(f" {WORDS[Note.ANALOGUE]}", "")
    return text


def _reasons(claim: Claim) -> dict[str, str]:
    return {words: code for row in claim.rows.to_dict("records") for words, code in reasons_of(row).items()}


def _notes(claim: Claim) -> str:
    return ", ".join(explained(words) for words, code in _reasons(claim).items() if code != Note.ANALOGUE)
