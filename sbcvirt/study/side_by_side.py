"""`SideBySide`, which notebooks/compare.ipynb uses to compare and draw several campaigns."""

import io
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from sbcvirt.analysis import remarks
from sbcvirt.analysis.baselines import read_changed, split_baseline, unmatched_baselines
from sbcvirt.analysis.comparison import compare
from sbcvirt.analysis.losses import losses
from sbcvirt.analysis.trimming import Trim, parse_rule
from sbcvirt.campaign.store import Campaign, is_campaign
from sbcvirt.columns import WORD_AND_PAGE, default_columns
from sbcvirt.figures.caption import distinct
from sbcvirt.figures.comparisons import draw_comparisons, named_lines
from sbcvirt.output.folder import OutputFolder
from sbcvirt.report import labels, side_facts, side_words
from sbcvirt.report.findings import Findings
from sbcvirt.study import outputs, parameters
from sbcvirt.study.several import Sources, load_several, source_paths
from sbcvirt.support import jupyter
from sbcvirt.support.errors import SbcvirtError
from sbcvirt.support.keywords import checks_keywords
from sbcvirt.tables.writing import write_csv

_NAME = "compare"
_WHOSE = ("origin", "model", "stand_in")
_ALIKE = 0.01  # how much a time multiplied by its rate may vary, because both are rounded


class SideBySide:
    """Compare recorded campaigns or tables. It contacts no board.

    `rows` has all their measurements and gaps, and its column `source` says where each came from.

    data: a list or `a,b` of `PATH` or `NAME=PATH`, or a dict of paths by name.
    out: the folder for figures and tables. Without it, nothing is saved.
    boards, experiments, platforms: use only these.
    margin: the overhead, in percent, that still counts as equivalent.
    changed: what you are testing, such as "tool_version". It may differ from the baseline.
    trim: a trimming rule.
    tainted: "auto", "keep" or "drop", for tainted runs.
    """

    @checks_keywords
    def __init__(
        self,
        data: Sources,
        *,
        out: str | Path | None = None,
        boards: parameters.Names = None,
        experiments: parameters.Names = None,
        platforms: parameters.Names = None,
        margin: float | str = 5,
        trim: Trim = "none",
        tainted: str = "auto",
        changed: parameters.Names = None,
    ) -> None:
        parameters.refuse_unknown_injected()
        parse_rule(trim)
        try:
            self._margin = float(str(margin).removesuffix("%"))
        except ValueError:
            raise SbcvirtError(f"The margin is a percentage, such as 5, not {margin!r}.") from None
        self._trim, self._out = trim, OutputFolder(Path(str(out)).expanduser()) if out else None
        self._paths, self._said = source_paths(data), ""
        if self._out:
            outputs.refuse_other_campaign(self._out.path, self._paths.values())
        rows = load_several(self._paths, gaps=True, tainted=tainted)
        self._changed = read_changed(rows, parameters.names("changed", changed))
        # A user's own table has benchmarks, but no experiments.
        chosen_by = {
            "board": (boards, ["board"]),
            "experiment": (experiments, ["experiment", "benchmark"]),
            "platform": (platforms, ["platform"]),
        }
        wanted = pd.Series(True, rows.index)
        for kind, (given, columns) in chosen_by.items():
            known = {level for column in columns for level in distinct(rows, column)}
            if names := [
                parameters.one_of(kind, name, known) for name in parameters.names(f"{kind}s", given)
            ]:
                wanted &= rows.filter(columns).isin(names).any(axis=1)
        self.rows = rows[wanted].reset_index(drop=True)
        if self.rows["value"].isna().all():
            raise SbcvirtError(
                "No results are left to compare. "
                "Check the parameters data, boards, experiments and platforms."
            )

    def contents(self) -> pd.DataFrame:
        """A row for each source and board, with its platforms, OS, kernel, word size and page size."""
        lines = []
        for source, rows in self.rows.dropna(subset="value").groupby("source", observed=True):
            campaign = self._campaigns.get(source)
            for board in distinct(rows, "board") or [""]:
                own = rows[rows["board"].astype(str) == board] if board else rows
                said = {name: distinct(own, name) for name in ("model", "origin", "stand_in")}
                said |= {name: distinct(own, name) for name in ("study", "platform")}
                facts = _board_facts(campaign, board) if campaign else []
                for name in ("os", "kernel"):
                    said[name] = list(dict.fromkeys(str(each[name]) for each in facts if each.get(name)))
                said |= {name: distinct(own, name) for name in WORD_AND_PAGE}
                words = {name: ", ".join(levels) for name, levels in said.items()}
                lines.append({"source": source, "board": board, **words, "measurements": len(own)})
        return pd.DataFrame(lines)

    def differences(self) -> pd.DataFrame:
        """The recorded facts in which the sources or boards differ, such as the kernel."""
        return side_facts.differences(self.rows, self._campaigns)

    def default_baseline(self) -> str:
        """The first source or, if there is only one, its first board. Empty if there is only one board."""
        measured = self.rows.dropna(subset="value")
        if len(distinct(self.rows, "source")) > 1:  # a source in which every run failed counts too
            return f"source={distinct(measured, 'source')[0]}"
        return f"board={boards[0]}" if len(boards := distinct(measured, "board")) > 1 else ""

    def answer(self, baseline: str = "") -> side_words.Answer:
        """The answer in words: what is slower or faster than the baseline, and which facts differ."""
        chosen = baseline or self.default_baseline()
        if baseline:
            why = f"{chosen}, as you chose."
        elif chosen:
            why = f"{chosen}, the first {chosen.partition('=')[0]}. Set `baseline` to choose another."
        else:
            why = "the bare board, since there is one source with one board. Add another source to `data`."
        table = self.changes(chosen) if chosen else self.overheads()
        lines, origins = named_lines(self._once(table), self.rows), self._origins()
        against = chosen or "native"
        unmatched = unmatched_baselines(self.rows, against, self._changed)
        answer = side_words.Answer(
            [
                *side_words.of_losses(remarks.loss_lines(losses(self.rows, against, self._changed), "")),
                *side_words.of_comparisons(
                    lines, "the baseline" if chosen else "the bare board", self._margin
                ),
                *side_words.of_changed(remarks.perhaps_changed(table, unmatched, split_baseline(against)[0])),
                ("The baseline is", why),
                *side_words.of_differences(self.differences()),
                *([("The numbers are from", origins)] if origins else []),
            ]
        )
        self._said = repr(answer)
        return answer

    def overheads(self) -> pd.DataFrame:
        """Each platform against native, within its own source and board."""
        return compare(self.rows, "native", self._margin, self._trim, missing_ok=True, changed=self._changed)

    def changes(self, baseline: str) -> pd.DataFrame:
        """Compare each system with itself in a `baseline` such as `source=before`.

        A result that only the baseline has gets a row with a note.
        """
        table = compare(self.rows, baseline, self._margin, self._trim, changed=self._changed)
        alone = unmatched_baselines(self.rows, baseline, self._changed)
        alone = alone.rename(columns={name: f"{name}_" for name in alone if f"{name}_" in table})
        if len(alone) and len(table):
            table = pd.concat([table, alone.assign(verdict="inconclusive", note="only in the baseline")])
        return table.reset_index(drop=True)

    def figures(self, name: str, comparisons: pd.DataFrame, title: str) -> list[Figure]:
        """Draw a table from `overheads` or `changes` on as many pages as it needs, and save them in `out`.

        If the same runs give both a rate and the time for fixed work, only the rate is drawn.
        """
        lines = named_lines(self._once(comparisons), self.rows)
        pages = draw_comparisons(lines, self.rows, title=title, margin=self._margin, trim=self._trim)
        stem = f"{_NAME}_{parameters.file_name('figure', name)}"
        for page in pages:
            page.name = stem
        if self._out:
            drawn = [
                file
                for place, page in enumerate(pages, 1)
                for file in outputs.save_figure(self._out, stem, stem, str(place) if place > 1 else "", page)
            ]
            outputs.remove_other_figures(self._out, stem, drawn)
            self._out.raise_clashes()
        return list(pages)

    def save(self, **tables: pd.DataFrame) -> None:
        """Write each table, given as `NAME=table`, to `compare_NAME.csv` in `out`.

        A table with the column `board` also gets each board's `origin`, `model` and `stand_in`.
        """
        if self._out:
            for name, table in tables.items():
                write_csv(self._with_origins(table), text := io.StringIO())
                self._out.write(_NAME, {f"{_NAME}_{name}.csv": text.getvalue().encode(errors="replace")})
            if jupyter.kernel():  # so that the report's tables can say where their numbers came from
                boards = self.rows.filter(["board", *_WHOSE]).drop_duplicates()
                Findings(boards=boards, answer=self._said).publish()
            self._out.raise_clashes()

    @cached_property
    def _campaigns(self) -> dict[str, Campaign]:
        return {source: Campaign(path) for source, path in self._paths.items() if is_campaign(path)}

    def _origins(self) -> str:
        return labels.in_words(
            label
            for _, rows in self.rows.dropna(subset="value").groupby("source", observed=True)
            for label in labels.labels_in(rows)
        )

    def _with_origins(self, table: pd.DataFrame) -> pd.DataFrame:
        """Add the origin of each row, so that a saved file says where its numbers came from."""
        keys = [name for name in ("source", "board", "origin") if name in table and name in self.rows]
        added = [name for name in _WHOSE if name in self.rows and name not in table]
        if "board" not in keys or table.empty or not added:
            return table
        known = self.rows.astype(dict.fromkeys(keys, object)).groupby(keys)[added].first()
        return table.astype(dict.fromkeys(keys, object)).join(known, on=keys)

    def _once(self, comparisons: pd.DataFrame) -> pd.DataFrame:
        if not {"benchmark", "metric"} <= set(comparisons):
            return comparisons
        names = pd.MultiIndex.from_frame(comparisons[["benchmark", "metric"]])
        return comparisons[~names.isin(_repeated_times(self.rows))] if len(names) else comparisons


def _repeated_times(rows: pd.DataFrame) -> list[tuple[str, str]]:
    """The benchmarks and metrics that are a time for fixed work whose rate the same runs also give."""
    if not {"benchmark", "metric", "unit", "run_id"} <= set(rows):
        return []
    repeated = []
    rows = rows[~rows["origin"].isin(["emulated"])] if "origin" in rows else rows
    for benchmark, own in rows.dropna(subset=["value", "run_id"]).groupby("benchmark"):
        unrelated = ("metric", "unit", "source", "board", "platform")
        work = [
            name
            for name in (*default_columns(own, "value"), "sizes")
            if name in own and name not in unrelated
        ]
        by_run = (
            own.groupby([*work, *own.filter(["run_id", "instance"]), "metric"], dropna=False, observed=True)[
                "value"
            ]
            .mean()
            .unstack()
        )
        units = own.groupby("metric")["unit"].first().astype(str)
        for time in units.index[units == "s"]:
            for rate in units.index[units.str.endswith("/s")]:
                amounts = (by_run[time] * by_run[rate]).groupby(work, dropna=False, observed=True)
                alike = np.allclose(amounts.max(), amounts.min(), rtol=_ALIKE, atol=0)
                if alike and by_run[rate][by_run[time].notna()].notna().all():
                    repeated.append((benchmark, time))
    return repeated


def _board_facts(campaign: Campaign, board: str) -> list[dict[str, Any]]:
    runs = [run for run in campaign.runs if run.board == board and run.board_facts]
    return [campaign.facts[run.board_facts] for run in runs]
