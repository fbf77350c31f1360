"""Results that a study did not measure. They are compared as by `sbcvirt compare`, and never averaged."""

import shlex
from functools import cached_property
from itertools import pairwise
from typing import Any

import pandas as pd

from sbcvirt.analysis import remarks
from sbcvirt.analysis.baselines import find_baseline, read_changed, sides, split_baseline, unmatched_baselines
from sbcvirt.analysis.comparison import compare
from sbcvirt.analysis.grouping import column_named, number
from sbcvirt.analysis.losses import losses
from sbcvirt.analysis.notes import Note, has_code
from sbcvirt.analysis.obstacles import other_baseline
from sbcvirt.analysis.options import guest_options
from sbcvirt.analysis.stopping_rule import MARGIN
from sbcvirt.analysis.summary import summarize
from sbcvirt.analysis.trimming import Trim
from sbcvirt.columns import CONDITIONS, RESERVED, factors
from sbcvirt.figures.comparisons import MOST_LINES, draw_comparisons, draw_values, named_lines
from sbcvirt.figures.page import Page
from sbcvirt.figures.style import platform_name
from sbcvirt.report import side_words
from sbcvirt.report.answer import foremost
from sbcvirt.report.overheads import single_tests, with_counts

_MOST_PAGES = 6  # for each figure, because drawing a page takes more than a second
_WHOSE = ["board", "origin"]


class Imported:
    """`every` has all rows of the data, and `apart` marks the imported ones. `command` reruns the study."""

    def __init__(
        self,
        every: pd.DataFrame,
        apart: pd.Series,
        baseline: str,
        changed: list[str],
        trim: Trim,
        command: str,
    ) -> None:
        every = every.rename(columns={"n": "n_"})  # as `summarize` names such a factor
        every = every.assign(origin=every.reindex(columns=["origin"])["origin"].fillna("imported"))
        used = [name for name in every if name in RESERVED or every.loc[apart, name].notna().any()]
        self.rows = (
            every[apart].reindex(columns=list(dict.fromkeys([*used, *RESERVED]))).reset_index(drop=True)
        )
        self._baseline, self._changed = baseline or "native", read_changed(every, changed)
        self._column, self._level = split_baseline(self._baseline)
        self._column = column_named(every, self._column)
        self._trim, self._command = trim, command
        # Verdicts depend on the number of comparisons. Use all rows, so that they match `sbcvirt compare`.
        table = compare(every, self._baseline, MARGIN, trim, missing_ok=not baseline, changed=self._changed)
        table = table.drop(columns=every.columns.difference(used), errors="ignore")
        self.comparisons = _among(table, self.rows.filter(["study", "experiment", *_WHOSE]))
        self._unmatched = unmatched_baselines(self.rows, self._baseline, self._changed)

    def boards(self) -> pd.DataFrame:
        return self.rows.dropna(subset="value")[_WHOSE].drop_duplicates().astype(str)

    def figures(self) -> dict[str, Page]:
        """The figures, by file name."""
        if self._summary.empty:
            return {}
        lines, note = _fitting(self._named(self._compared.dropna(subset="baseline_mean"), self._groups))
        title = f"Each system against {self._against}"
        overheads = draw_comparisons(lines, self.rows, title=title, margin=MARGIN, trim=self._trim, note=note)
        lines, note = _fitting(self._with_names(self._summary, "n"))
        values = draw_values(lines, self.rows, title="What each system achieves", trim=self._trim, note=note)
        return {
            f"imported_{name}{f'_{place}' if place > 1 else ''}": page
            for name, pages in (("overheads", overheads), ("values", values))
            for place, page in enumerate(pages, 1)
        }

    def tests(self) -> list[pd.DataFrame]:
        against = "" if self._baseline == "native" else f" against {self._against}"
        return [single_tests(lines, against) for _, lines in self._by_board if len(lines)]

    def paragraphs(self) -> list[dict[str, Any]]:
        unpaired = self._compared[self._is_alone]
        alone = pd.concat([self._unmatched, unpaired.filter(self._groups.columns)])
        lost, said = losses(self.rows, self._baseline, self._changed), []
        for whose, lines in self._by_board:
            values = _among(self._summary, whose)
            values = _among(self._with_names(values, "n"), alone) if len(alone) else values[:0]
            paragraphs = [
                *side_words.of_losses(remarks.loss_lines(_among(lost, whose[["board"]]), "")),
                *(side_words.of_systems(lines, self._against, MARGIN) if len(lines) else []),
                *(side_words.of_values(values) if len(values) else []),
                *[("", text) for text in self._advice(whose, len(lines))],
            ] or [("", "This board is the baseline.")]
            said += [{**whose.iloc[0], "start": start, "text": text} for start, text in paragraphs]
        return said

    def _advice(self, whose: pd.DataFrame, compared: int) -> list[str]:
        own, unmatched = _among(self.comparisons, whose), _among(self._unmatched, whose)
        if names := remarks.perhaps_changed(own, unmatched, self._column):
            given = [] if self._baseline == "native" else ["-p", "baseline", self._baseline]
            words = shlex.join([*given, "-p", "changed", ",".join([*self._changed, names])])
            lead = f"If the difference in {names} is what you are testing, run this to get verdicts:"
            return [lead, f"{self._command} {words}"]
        if compared or self.comparisons["baseline_mean"].notna().any():
            return []
        if other := other_baseline(self.rows):
            lead = f"Nothing could be compared with {self._against}. To compare with {other}, run:"
            return [lead, f"{self._command} -p baseline {shlex.quote(other)}"]
        return ["There is nothing to compare. Import the same tests from another platform or board."]

    @property
    def _against(self) -> str:
        if self._column != "platform":
            return self._baseline
        return "the bare board" if self._level == "native" else platform_name(self._level)

    @cached_property
    def _summary(self) -> pd.DataFrame:
        return _with_origin(summarize(self.rows, trim=self._trim), self.rows)

    @cached_property
    def _compared(self) -> pd.DataFrame:
        return _with_origin(with_counts(self.comparisons, self.rows, self._trim), self.rows)

    @property
    def _is_alone(self) -> pd.Series:
        return has_code(self._compared["note_code"], Note.NO_BASELINE)

    @cached_property
    def _by_board(self) -> list[tuple[pd.DataFrame, pd.DataFrame]]:
        """Each board and origin, with its named comparisons."""
        boards, table = self.boards(), self._compared[~self._is_alone].dropna(subset="mean")
        each = (boards.iloc[[place]] for place in range(len(boards)))
        return [(whose, self._named(_among(table, whose), _among(self._groups, whose))) for whose in each]

    @cached_property
    def _groups(self) -> pd.DataFrame:
        return sides(self.rows, self._baseline)[0].labels

    def _named(self, comparisons: pd.DataFrame, groups: pd.DataFrame) -> pd.DataFrame:
        """Name each line. The baselines in `groups` are included, so that their names stay distinct."""
        if comparisons.empty:
            return comparisons
        bases = groups[find_baseline(groups, self._column, self._level, missing_ok=True)]
        both = pd.concat([comparisons, bases.filter(comparisons.columns)])
        return self._with_names(both, "baseline_mean").dropna(subset="verdict")

    def _with_names(self, table: pd.DataFrame, first: str) -> pd.DataFrame:
        """`first` is the column that follows the labels."""
        table = table.reset_index(drop=True)
        needless = self._needless.reindex(table["benchmark"]).filter(table.loc[:, :first].columns)
        brief = {name: table[name].astype(object).mask(needless[name].to_numpy(bool)) for name in needless}
        names = named_lines(table.assign(**brief), self.rows, first)
        in_two_units = names.groupby("heading")["unit"].transform("nunique") > 1
        heading = names["heading"].mask(in_two_units, names["heading"] + ", " + names["unit"].astype(str))
        return table.loc[names.index].assign(heading=heading, side=names["side"])

    @cached_property
    def _needless(self) -> pd.DataFrame:
        """For each benchmark, the factors that are not needed to tell its results apart. Names omit them."""
        systems = ("network", *guest_options(self.rows))
        names = [name for name in (*factors(self.rows.columns), *CONDITIONS, "sizes") if name not in systems]
        found = {}
        for benchmark, own in self.rows.dropna(subset="value").groupby("benchmark"):
            kinds = own[["metric", *names]].drop_duplicates()
            counts = [len(kinds.iloc[:, : place + 1].drop_duplicates()) for place in range(len(names) + 1)]
            found[benchmark] = [before == after for before, after in pairwise(counts)]
        return pd.DataFrame(found, index=names).T


def _among(table: pd.DataFrame, others: pd.DataFrame) -> pd.DataFrame:
    """The rows that agree with one of the `others` in all the columns that both have."""
    names = list(table.columns.intersection(others.columns))
    ids = number(pd.concat([table[names].astype(object), others[names].astype(object)]), names)
    return table[pd.Series(ids[: len(table)]).isin(ids[len(table) :]).to_numpy()].reset_index(drop=True)


def _with_origin(table: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Add the column `origin`, which a table has only if its rows have several origins."""
    return table if "origin" in table else table.assign(origin=rows["origin"].iloc[0])


def _fitting(lines: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """The lines that fit on the pages, and a note about the others."""
    if lines.empty:
        return lines, ""
    count = lines["heading"].nunique()
    most = max(1, _MOST_PAGES * MOST_LINES * count // (len(lines) + count))
    return foremost(
        lines, most
    ), f" {count - most} more quantities are in the tables." if count > most else ""
