"""The answer of a comparison of sources or boards, in a few sentences."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from sbcvirt.analysis.display import is_speed
from sbcvirt.analysis.notes import explained
from sbcvirt.figures.comparisons import amounts
from sbcvirt.report.answer import foremost, listed, signed
from sbcvirt.report.tables import as_markdown

_MOST = 6  # results or facts that a paragraph names
_UNJUDGED = "not judged"
_NOT_SPEED = {"slower": "worse", "faster": "better"}  # for a size or a count
_DIFFERENT = (*_NOT_SPEED, *_NOT_SPEED.values())
_NO_DIRECTION = "neither higher nor lower is better"

Paragraph = tuple[str, str]  # its first words, which are bold, and the rest


@dataclass(frozen=True)
class Answer:
    paragraphs: Sequence[Paragraph]

    def __repr__(self) -> str:
        return "\n\n".join(f"{start} {rest}".strip() for start, rest in self.paragraphs)

    def _repr_markdown_(self) -> str:
        return "\n\n".join(
            f"**{as_markdown(start)}** {as_markdown(rest)}".strip() for start, rest in self.paragraphs
        )


def of_comparisons(lines: pd.DataFrame, against: str, margin: float) -> list[Paragraph]:
    """`lines` are comparisons, with the names that their figure gives them."""
    if lines.empty:
        return [(f"Nothing could be compared with {against}.", "")]
    verdicts = _verdicts(lines).mask(lines["note"].fillna("") != "", _UNJUDGED)
    verdicts = verdicts.mask(lines["overhead_percent"].isna() & (verdicts == "inconclusive"), _UNJUDGED)
    words = _words(margin) | {_UNJUDGED: _UNJUDGED}
    groups = {verdict: own for verdict in words if len(own := lines[verdicts == verdict])}
    return [
        (f"Of {_results(len(lines))} compared with {against}, {_tally(verdicts, words)}.", ""),
        *_by_side(lines, verdicts, words),
        *((f"{words[verdict].capitalize()}:", _details(verdict, own)) for verdict, own in groups.items()),
    ]


def of_systems(lines: pd.DataFrame, against: str, margin: float) -> list[Paragraph]:
    """For one board's named comparisons: each system's results by their verdict, with their numbers."""
    words = {verdict: said.capitalize() for verdict, said in _words(margin).items()}
    verdicts = _verdicts(lines)
    undirected = lines["overhead_percent"].isna() & (verdicts == "inconclusive")
    starts = verdicts.map(words).mask(undirected, _NO_DIRECTION.capitalize())
    starts = starts.mask(lines["note"] != "", "Not judged, because " + lines["note"].map(explained))
    starts = starts.mask((lines["mean"] == 0) & (lines["baseline_mean"] == 0), "Zero on both sides")
    found = []
    for side, own in lines.groupby("side", sort=False):
        sentences = [
            f"{start}: {_with_numbers(alike)}."
            for start in dict.fromkeys([*words.values(), *starts[own.index]])
            if len(alike := own[starts[own.index] == start])
        ]
        found.append((str(side), f"has {_results(len(own))} compared with {against}. {sentences[0]}"))
        found += [("", sentence) for sentence in sentences[1:]]
    return found


def of_values(lines: pd.DataFrame) -> list[Paragraph]:
    """For one board's named summary: the results that nothing was compared with."""
    lines = lines.assign(baseline_mean=math.nan, overhead_percent=math.nan)
    return [
        (str(side), f"has {_results(len(own))} that could not be compared: {_with_numbers(own)}.")
        for side, own in lines.groupby("side", sort=False)
    ]


def of_losses(lines: list[str]) -> list[Paragraph]:
    return [("Failed:", line) for line in lines]


def of_changed(names: str) -> list[Paragraph]:
    advice = f'If this difference is what you want to test, set changed="{names}".'
    return [("To get a verdict:", advice)] if names else []


def of_differences(facts: pd.DataFrame) -> list[Paragraph]:
    _, *sides = facts.columns
    if len(sides) < 2:
        return []
    if facts.empty:
        return [("What differs:", "nothing that sbcvirt records.")]
    if len(sides) > 2 or len(facts) > 2:
        return [("What differs:", f"{_at_most(list(facts.iloc[:, 0]), ', ')}.")]
    said = [f"{fact} is {a} in '{sides[0]}' and {b} in '{sides[1]}'." for fact, a, b in facts.to_numpy()]
    return [("What differs:", " ".join(said))]


def _words(margin: float) -> dict[str, str]:
    """The words for each value of `_verdicts`, in the order in which they are shown."""
    words = {verdict: verdict for verdict in ("slower", "worse", "faster", "better")}
    return words | {"equivalent": f"the same within {margin:g}%", "inconclusive": "inconclusive"}


def _verdicts(lines: pd.DataFrame) -> pd.Series:
    """The column `verdict`, with "worse" and "better" for results that are not about speed."""
    speeds = [is_speed(line) for line in lines.to_dict("records")]
    return lines["verdict"].where(speeds, lines["verdict"].replace(_NOT_SPEED))


def _by_side(lines: pd.DataFrame, verdicts: pd.Series, words: dict[str, str]) -> list[Paragraph]:
    """Count the verdicts for each source or board, if there are several besides the baseline."""
    keys = [name for name in ("source", "board") if name in lines and lines[name].nunique() > 1]
    sides = verdicts.groupby([lines[name] for name in keys], observed=True) if keys else []
    return [(f"{', '.join(dict.fromkeys(map(str, key)))}:", f"{_tally(own, words)}.") for key, own in sides]


def _tally(verdicts: pd.Series, words: dict[str, str]) -> str:
    counts = {words[verdict]: int((verdicts == verdict).sum()) for verdict in words}
    return listed(
        f"{count} {'is' if count == 1 else 'are'} {said}" for said, count in counts.items() if count
    )


def _details(verdict: str, lines: pd.DataFrame) -> str:
    if verdict == _UNJUDGED:
        notes = lines["note"].fillna("").replace("", _NO_DIRECTION).map(explained).value_counts()
        return f"{_at_most([f'{_results(count)}, because {note}' for note, count in notes.items()])}."
    if differs := verdict in _DIFFERENT:
        lines = lines.sort_values(
            "overhead_percent", ascending=verdict in ("faster", "better"), kind="stable"
        )
    if len(lines) > _MOST:
        names = [
            f"{name} ({_results(len(own))}, up to {_amount(own.iloc[0].to_dict())})"
            if differs
            else f"{name} ({_results(len(own))})"
            for name, own in lines.groupby("test_name", sort=False)
        ]
    elif differs:
        names = [_change(line) for line in lines.to_dict("records")]
    else:
        sides = lines.groupby("heading", sort=False)["side"]
        names = [f"{heading} ({' and '.join(own)})" for heading, own in sides]
    runs = lines["runs_needed"].astype(float).quantile(0.5 if len(lines) > _MOST else 1)
    which = "half of them" if len(lines) > _MOST else "it" if len(lines) == 1 else "them"
    more = "" if math.isnan(runs) else f" About {runs:.0f} runs of each system would probably decide {which}."
    return f"{_at_most(names)}.{more}"


def _results(count: int) -> str:
    return f"{count} result{'' if count == 1 else 's'}"


def _change(line: dict[Any, Any]) -> str:
    change = amounts([line["baseline_mean"], line["mean"]], line.get("unit"), digits=3)
    return f"{line['heading']} ({line['side']}) goes from {change}, which means {_amount(line)}"


def _amount(line: dict[Any, Any]) -> str:
    """Such as `25% more time` for a speed that fell from 20 to 16 MB/s, or `20% less` for a size."""
    percent, what = (line["overhead_percent"], " time") if is_speed(line) else (line["change_percent"], "")
    return f"{signed(percent)[1:]}% {'less' if percent < 0 else 'more'}{what}"


def _with_numbers(lines: pd.DataFrame) -> str:
    named, names = foremost(lines, _MOST - 2 if len(lines) > _MOST else _MOST), []
    for line in named.to_dict("records"):
        means = [line[name] for name in ("baseline_mean", "mean") if pd.notna(line[name])]
        numbers = [amounts(means, line["unit"])] if pd.notna(line["mean"]) else []
        numbers += [_amount(line)] if pd.notna(line["overhead_percent"]) else []
        names.append(f"{line['heading']} ({', '.join(numbers)})" if numbers else line["heading"])
    if len(rest := lines.drop(named.index)):
        costs = rest["overhead_percent"].dropna()
        span = " to ".join(dict.fromkeys(map(signed, (costs.min(), costs.max()))))
        names.append(f"and {len(rest)} more{f' (overhead {span}%)' if len(costs) else ''}")
    return "; ".join(names)


def _at_most(parts: list[str], between: str = "; ") -> str:
    more = [f"and {len(parts) - _MOST} more"] if len(parts) > _MOST else []
    return between.join([*parts[:_MOST], *more])
