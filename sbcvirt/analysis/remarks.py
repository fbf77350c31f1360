"""The messages printed with a table: warnings, inconclusive rows, and regressions."""

import re
import shlex
from collections.abc import Sequence
from typing import Any

import pandas as pd

from sbcvirt.analysis.diagnosis import FEWEST_RUNS, TOO_FEW
from sbcvirt.analysis.display import describe, is_speed
from sbcvirt.analysis.notes import WORDS, Note, explained, has_code
from sbcvirt.columns import CONDITIONS, WORD_AND_PAGE, factors
from sbcvirt.support.errors import SbcvirtError

_MOST_LINES = 10


def warning_lines(warnings: pd.DataFrame) -> list[str]:
    """The result of `diagnose`, short enough to read."""
    few = warnings["warning"] == TOO_FEW
    listed = warnings[~few] if few.sum() > 1 else warnings
    details = [f"{row.warning}. {row.detail}" for row in listed[["warning", "detail"]].itertuples()]
    lines = _listed("Warning", listed.drop(columns=["warning", "detail"]), details, "sbcvirt.diagnose")
    if few.sum() > 1:
        lines.append(f"Warning: {TOO_FEW} in {few.sum()} groups. Each needs {FEWEST_RUNS} runs or more.")
    return lines


def runs_needed_line(comparisons: pd.DataFrame) -> str:
    """How many runs the inconclusive rows of `compare` need. Empty if more runs would not help."""
    needed = comparisons["runs_needed"].dropna().sort_values().tolist()
    if not needed:
        return ""
    half, most = needed[(len(needed) - 1) // 2], needed[-1]
    lead = f"About {most} runs of each system would probably decide "
    if len(needed) == 1:
        return f"{lead}1 inconclusive row."
    fewer = f" About {half} runs would decide half of them." if half < most else ""
    return f"{lead}{len(needed)} inconclusive rows.{fewer}"


def open_questions(comparisons: pd.DataFrame) -> list[str]:
    """Why some rows of `compare` cannot be judged, and how many runs the inconclusive ones need."""
    return undecided_lines(comparisons) + list(filter(None, [runs_needed_line(comparisons)]))


def undecided_lines(comparisons: pd.DataFrame) -> list[str]:
    notes = comparisons.loc[comparisons["note"] != "", "note"].value_counts()
    return [
        f"{count} of {len(comparisons)} rows cannot be judged, because {explained(str(note))}."
        for note, count in notes.items()
    ]


def perhaps_changed(comparisons: pd.DataFrame, unmatched: pd.DataFrame, column: str) -> str:
    """The differences that prevent a verdict and could be given to `--changed`, in the form `a,b`."""
    notes = "; ".join(comparisons["note"].dropna().unique())
    said = re.findall(rf"(?:^|; )(\w+) {WORDS[Note.CONDITIONS_DIFFER]} \(", notes)
    names = [name for name in (*CONDITIONS, *WORD_AND_PAGE, "sizes") if name in said]
    alone = comparisons[has_code(comparisons["note_code"], Note.NO_BASELINE)]
    for name in factors(unmatched.columns) if len(alone) else ():
        theirs = unmatched[name].dropna()
        if name != column and name in alone and len(theirs) and not alone[name].isin(theirs).any():
            names.append(name)
    return ",".join(names)


def changed_line(names: str) -> str:
    return (
        f"If this difference is what you want to test, add --changed {shlex.quote(names)}." if names else ""
    )


def loss_lines(losses: pd.DataFrame, lead: str) -> list[str]:
    """Describe a result of `losses`. Metrics that a system lost for the same reason share one line."""
    labels = losses.drop(columns=["unit", "lost"], errors="ignore")
    if "metric" in labels and len(labels):
        alike = labels.groupby([name for name in labels if name != "metric"], dropna=False, sort=False)
        metrics = alike["metric"].transform(lambda own: " and ".join(map(str, own)))
        labels = labels.assign(metric=metrics).drop_duplicates()
    return _listed(lead, labels.drop(columns="gap"), list(labels["gap"]), "")


def failures(
    comparisons: pd.DataFrame,
    fail_on: str,
    unmatched: pd.DataFrame,
    losses: pd.DataFrame,
    advice: str,
    margin: float,
) -> list[str]:
    """One line for each reason why a check for regressions fails, beginning with `losses`.

    `fail_on` is "slower" or "inconclusive". With "inconclusive", every row fails that is not equivalent or
    faster, and so does each `unmatched` baseline.
    """
    if (comparisons["note"] != "").all() and losses.empty:
        notes = explained("; ".join(comparisons["note"].unique())) or "only the baseline has results"
        raise SbcvirtError(
            f"No row could be judged, because {notes}. The check cannot find a regression. Both sides need "
            f"two or more runs of the same benchmarks, under the same conditions. {advice}".strip()
        )
    # A row that is clearly slower fails even if its conditions differ. Otherwise the check would pass.
    unlike = has_code(comparisons["note_code"], Note.CONDITIONS_DIFFER) & (
        comparisons["overhead_low"] > margin
    )
    comparisons = comparisons.assign(verdict=comparisons["verdict"].mask(unlike, "slower"))
    failed = comparisons[comparisons["verdict"].isin(["slower", fail_on])]
    failed = failed.sort_values("verdict", ascending=False, kind="stable")
    details = [_failure(row) for row in failed.to_dict("records")]
    lines = loss_lines(losses, "Failed")
    lines += _listed("Failed", failed.loc[:, :"baseline_mean"].iloc[:, :-1], details, "the table")
    return lines + (unmatched_lines(unmatched, "Failed") if fail_on == "inconclusive" else [])


def _failure(row: dict[Any, Any]) -> str:
    if row["verdict"] != "slower":
        return "inconclusive."
    amount = f"{'slower' if is_speed(row) else 'worse'} by {row['overhead_percent']:.1f}%"
    interval = f"95% confidence interval {row['overhead_low']:.1f} to {row['overhead_high']:.1f}%"
    return f"{amount} ({interval})" + (f", and {explained(row['note'])}." if row["note"] else ".")


def unmatched_lines(unmatched: pd.DataFrame, lead: str = "Warning") -> list[str]:
    return _listed(lead, unmatched, ["nothing was compared with this baseline."] * len(unmatched), "")


def _listed(lead: str, labels: pd.DataFrame, details: Sequence[str], rest_in: str) -> list[str]:
    names = describe(labels.head(_MOST_LINES).drop(columns=["unit", "model"], errors="ignore"))
    lines = [": ".join(filter(None, (lead, *pair))) for pair in zip(names, details, strict=False)]
    if (rest := len(details) - _MOST_LINES) > 0:
        lines.append(f"{lead}: {rest} more." + (f" See {rest_in} for all of them." if rest_in else ""))
    return lines


def stand_in_lines(table: pd.DataFrame) -> list[str]:
    """Name the stand-ins in a result of `summarize` or `compare`."""
    boards = table.attrs.get("stand_ins")
    return (
        [f"These boards are stand-ins, not real hardware: {', '.join(map(str, boards))}."] if boards else []
    )
