"""A figure's caption and footnote: where its numbers came from, and what is wrong or missing."""

import textwrap
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import pandas as pd
from matplotlib.figure import Figure

from sbcvirt.analysis import spoiling
from sbcvirt.analysis.trimming import Trim, name_of, parse_rule
from sbcvirt.figures import style
from sbcvirt.figures.marks import MOST_RUNS_AS_DOTS, Key, Mark, Place, ordered
from sbcvirt.figures.page import Page, text_width
from sbcvirt.support.codes import Gap

TAINT_SIGN = "†"
_ERROR_BARS = {"ci": "95% confidence intervals", "sd": "standard deviations"}
_BRIEFLY = {"ci": "95% CI", "sd": "SD"}
_MOST_PLACES = 4  # the caption names at most this many for each cause of gaps


@dataclass(frozen=True)
class Caption:
    rows: pd.DataFrame
    marks: list[Mark]
    absent: Sequence[Mark] = ()  # gaps that have no place in the figure
    series: dict[Key, str] = field(default_factory=dict)  # their names
    trim: Trim = "none"
    errorbar: str | None = "ci"
    kind: str = "bar"
    changes: Sequence[Mark] = ()  # the marks of the panels of change

    def text(
        self,
        note: str | None = None,
        where: Callable[[Place], list[str]] = lambda _: [],
    ) -> str:
        """The whole caption, after the title. `where` names a mark's panel and level of x."""
        drawn, rows = self._drawn, self.rows
        measured = rows[rows["value"].notna()] if drawn else rows
        kept, gone = spoiling.verdicts(rows)
        paired = "round_id" in measured and measured["round_id"].notna().any()
        facts = [
            note or "",
            _boards(measured),
            self._statistics() if drawn else "There are no results to draw.",
            "" if self.marks or self.absent else "Nothing was measured, or no rows were selected.",
            "The lower panels show the change from the baseline, in percent." if self.changes else "",
            "Their error bars are 95% confidence intervals." if self._changes_differ else "",
            "Verdicts compare the systems round by round, so they can differ a little from these means."
            if paired
            else "",
            _settings(measured),
            _oversubscribed(measured),
            _unknown_health(kept),
            f"Left out {_count(len(gone), 'run')}: {spoiling.tally(gone['health'])}." if len(gone) else "",
            _tainted(kept),
            *self._gaps(where),
        ]
        return " ".join(filter(None, facts))

    def footnote(self, room: float) -> str:
        """One line of at most `room` inches. Where the numbers came from is never left out."""
        if not (drawn := self._drawn):
            return "There are no results to draw."
        measured = self.rows[self.rows["value"].notna()]
        repeated = [mark for mark in drawn if mark.n > 1]
        spread = [_BRIEFLY[self.errorbar]] if self.errorbar and any(m.has_interval for m in drawn) else []
        spread += ["95% CI of the change"] if self._changes_differ else []
        spread += ["dots are runs"] if self.kind != "box" and any(mark.runs for mark in drawn) else []
        absent = [name for key, name in self.series.items() if all(m.place.series != key for m in drawn)]
        origin = f"{' and '.join(_origins(measured))}.".capitalize()
        facts = [
            f"{TAINT_SIGN} Tainted runs." if any(mark.tainted for mark in drawn) else "",
            f"{', '.join([_n(repeated), *spread])}." if repeated else "",
            f"No data: {'; '.join(absent)}." if absent else "",
        ]
        boards = ", ".join(distinct(measured, "board"))
        named = f"{boards}: {origin.lower()}" if boards else origin
        choices = [(named, 3), (named, 2), *((origin, count) for count in (3, 2, 1))]
        lines = [" ".join(filter(None, [start, *facts[:count]])) for start, count in choices]
        return next((line for line in lines if text_width(line, style.small_points()) <= room), origin)

    @property
    def _drawn(self) -> list[Mark]:
        return [mark for mark in self.marks if mark.n]

    @property
    def _changes_differ(self) -> bool:
        """Whether the panels of change have another kind of error bar than the main panels."""
        return self.errorbar != "ci" and any(mark.has_interval for mark in self.changes)

    def _statistics(self) -> str:
        drawn = self._drawn
        if all(mark.n == 1 for mark in drawn):
            return "Each is a single value."
        dropped = f", which dropped {_count(sum(mark.trimmed for mark in drawn), 'value')} in all"
        trimming = "none" if parse_rule(self.trim).name == "none" else name_of(self.trim) + dropped
        shown = "Medians and quartiles" if self.kind == "box" else "Means"
        words = f"{shown} of {_n(drawn)} runs. Trimming: {trimming}."
        if self.errorbar and any(mark.n > MOST_RUNS_AS_DOTS for mark in drawn):
            words += f" Error bars: {_ERROR_BARS[self.errorbar]}."
        if self.kind != "box" and any(mark.runs and mark.n <= MOST_RUNS_AS_DOTS for mark in drawn):
            words += (
                f" With {MOST_RUNS_AS_DOTS} runs or fewer, the runs are drawn as dots, with no error bar."
            )
        return words

    def _gaps(self, where: Callable[[Place], list[str]]) -> list[str]:
        present = {mark.place.series for mark in self._drawn}
        lacking: dict[str, dict[str, None]] = defaultdict(dict)
        for mark in (mark for mark in (*self.absent, *self.marks) if not mark.n):
            name = self.series[mark.place.series]
            places = (
                [part for part in where(mark.place) if part != name] if mark.place.series in present else []
            )
            for cause in mark.gaps:
                lacking[_sentence(cause)][f"{name} ({', '.join(places)})" if places else name] = None
        lines = []
        for cause, places in ((cause, list(places)) for cause, places in lacking.items()):
            more = f" and {len(places) - _MOST_PLACES} more" if len(places) > _MOST_PLACES else ""
            lines.append(f"No data for {'; '.join(places[:_MOST_PLACES])}{more}: {cause}")
        failures = ([gap for gap, code in mark.gaps.items() if code != Gap.SPOILED] for mark in self._drawn)
        if partial := list(filter(None, failures)):
            causes = dict.fromkeys(_sentence(cause) for gaps in partial for cause in gaps)
            lines.append(f"Some runs are missing from {_count(len(partial), 'result')}. {' '.join(causes)}")
        return lines


def say_origin(figure: Figure, rows: pd.DataFrame) -> str:
    """Write under the user's own figure where its rows came from. Returns a longer text for the caption."""
    measured = rows[rows["value"].notna()]
    if isinstance(figure, Page):  # it has its own footnote
        return _boards(measured)
    for earlier in [text for text in figure.texts if text.get_gid() == "footnote"]:
        earlier.remove()
    words = f"{' and '.join(_origins(measured))}.".capitalize()
    figure.text(0.01, 0, words, size=style.SMALL_POINTS, color=style.ink(0.75), va="top", gid="footnote")
    return _boards(measured)


def distinct(rows: pd.DataFrame, name: str) -> list[str]:
    levels = rows[name].dropna().unique().tolist() if name in rows else []
    return [str(level) for level in ordered(rows, name, levels) if level != ""]


def _settings(rows: pd.DataFrame) -> str:
    """The workload's sizes, by board and benchmark where those differ in them."""
    if len(distinct(rows, "benchmark")) > 1 and len(distinct(rows, "sizes")) > 1:
        rows = rows.assign(sizes=rows["benchmark"].astype("string") + " " + rows["sizes"].astype("string"))
    sizes = "; ".join(distinct(rows, "sizes"))
    boards: dict[str, list[str]] = {}
    for board in distinct(rows, "board"):
        if own := distinct(rows[rows["board"].astype(str) == board], "sizes"):
            boards.setdefault("; ".join(own), []).append(board)
    if len(boards) > 1:
        return " ".join(f"Settings on {', '.join(names)}: {own}." for own, names in boards.items())
    return f"Settings: {sizes}." if sizes else ""


def _oversubscribed(rows: pd.DataFrame) -> str:
    if "oversubscribed" not in rows or (crowded := rows[rows["oversubscribed"].notna()]).empty:
        return ""
    where = f" in {', '.join(layouts)}" if (layouts := distinct(crowded, "layout")) else ""
    return f"Oversubscribed{where}: up to {float(crowded['oversubscribed'].max()):.3g} instances per core."


def _origins(rows: pd.DataFrame) -> list[str]:
    """A stand-in's numbers are never just called measured."""
    cells = rows.reindex(columns=["origin", "stand_in"]).astype(object).drop_duplicates()
    cells["origin"] = cells["origin"].fillna("of unknown origin")
    standing_in = cells["stand_in"].notna() & (cells["origin"] != "emulated")
    return sorted(set(cells["origin"].mask(standing_in, cells["origin"] + " on a stand-in")))


def _boards(rows: pd.DataFrame) -> str:
    by_origin = defaultdict(list)
    for board in distinct(rows, "board"):
        own = rows[rows["board"].astype(str) == board]
        models = [model for model in distinct(own, "model") if model not in ("unknown", board)]
        by_origin[" and ".join(_origins(own))].append(f"{board} ({', '.join(models)})" if models else board)
    said = [f"{', '.join(names)}: {origin}." for origin, names in by_origin.items()]
    return " ".join(said) or "".join(f"Origin: {origin}." for origin in _origins(rows))


def _n(marks: list[Mark]) -> str:
    least, most = min(mark.n for mark in marks), max(mark.n for mark in marks)
    return f"n = {least}" if least == most else f"n = {least} to {most}"


def _unknown_health(runs: pd.DataFrame) -> str:
    unknown = runs["health_code"].eq("unknown").sum()
    share = "" if unknown == len(runs) else f" in {_count(unknown, 'run')}"
    return f"Board health unknown{share}." if unknown else ""


def _tainted(runs: pd.DataFrame) -> str:
    tainted = spoiling.having(runs, spoiling.causes_of)
    if tainted.empty:
        return ""
    state = spoiling.label(filter(spoiling.state_of, tainted["health_code"]))
    causes = spoiling.tally(tainted["health"])
    includes = f"{TAINT_SIGN} Includes {_count(len(tainted), 'tainted run')}: {causes}."
    return f"{includes} These are results of a {state}." if state else includes


def _sentence(cause: str) -> str:
    cause = cause if len(cause) <= 240 else textwrap.wrap(cause, 240)[0] + "…"
    return cause if cause.endswith((".", "!", "?", "…")) else f"{cause}."


def _count(number: int, thing: str) -> str:
    return f"{number} {thing}{'' if number == 1 else 's'}"
