"""A claim's record, shortened for reading."""

from collections import defaultdict

from sbcvirt.analysis.notes import WORDS, Note, Reasons, reasons_of
from sbcvirt.report.answer import listed


def for_reading(claim: dict[str, str]) -> dict[str, str]:
    remarks = (_by_verdict(claim["boards"]), _briefly(reasons_of(claim)))
    return {
        "no.": claim["id"].rpartition("-")[2],
        "claim": claim["claim"],
        "paper": claim["paper"],
        "ours": _with_unit(claim["observed"], claim["quantity"]),
        **{name: claim[name] for name in ("quantity", "accepted", "verdict")},
        "note": "; ".join(filter(None, remarks)),
    }


def _with_unit(ours: str, quantity: str) -> str:
    return ours.removeprefix("from ").replace("-", "\N{MINUS SIGN}") + "%" * bool(ours and ", %" in quantity)


def _by_verdict(boards: str) -> str:
    """`a: holds; b: holds; c: fails` by verdict, or nothing where the boards agree."""
    names = defaultdict(list)
    for part in boards.split("; "):
        board, _, verdict = part.rpartition(": ")
        names[verdict].append(board)
    return "; ".join(f"{verdict} on {listed(own)}" for verdict, own in names.items()) * (len(names) > 1)


def _briefly(reasons: Reasons) -> str:
    rest = [words for words, code in reasons.items() if code != Note.ANALOGUE]
    others = [words.removesuffix(f" {WORDS[Note.ANALOGUE]}") for words in reasons if words not in rest]
    return "; ".join([f"an analogue, with {listed(others)}", *rest] if others else rest)
