"""What notebooks/compare.ipynb talks to: several campaigns as one, their comparisons and figures."""

import io
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from sbcvirt.analysis.baselines import unmatched_baselines
from sbcvirt.analysis.comparison import compare
from sbcvirt.analysis.trimming import Trim, parse_rule
from sbcvirt.campaign.store import Campaign, is_campaign
from sbcvirt.columns import WORD_AND_PAGE
from sbcvirt.figures.caption import distinct
from sbcvirt.figures.comparisons import draw_comparisons
from sbcvirt.output.folder import OutputFolder
from sbcvirt.study import outputs, parameters
from sbcvirt.study.several import Sources, load_several, source_paths
from sbcvirt.support.errors import SbcvirtError
from sbcvirt.support.keywords import checks_keywords
from sbcvirt.tables.writing import write_csv

_NAME = "compare"


class SideBySide:
    """Recorded campaigns or tables, told apart by the column `source` of `rows`. It contacts no board.

    data: a list or `a,b` of `PATH` or `NAME=PATH`, or a dict by name.
    out: the folder for figures and tables. Without it, nothing is saved.
    boards, experiments, platforms: only these.
    margin: the overhead in percent that counts as equivalent.
    trim, tainted: a trimming rule, and "auto", "keep" or "drop" for tainted runs.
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
    ) -> None:
        parameters.refuse_unknown_injected()
        parse_rule(trim)
        try:
            self._margin = float(str(margin).removesuffix("%"))
        except ValueError:
            raise SbcvirtError(f"The margin is a percentage, such as 5, not {margin!r}.") from None
        self._trim, self._out = trim, OutputFolder(Path(str(out)).expanduser()) if out else None
        self._paths = source_paths(data)
        if self._out:
            outputs.refuse_other_campaign(self._out.path, self._paths.values())
        rows = load_several(self._paths, gaps=True, tainted=tainted)
        # A table of the user's own names no experiments, only benchmarks.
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
                "No results are left to compare. Check data, boards, experiments and platforms."
            )

    def contents(self) -> pd.DataFrame:
        """What each source has of each board, with the systems and kernels that it was measured under."""
        lines = []
        for source, rows in self.rows.dropna(subset="value").groupby("source", observed=True):
            campaign = Campaign(self._paths[source]) if is_campaign(self._paths[source]) else None
            for board in distinct(rows, "board") or [""]:
                own = rows[rows["board"].astype(str) == board] if board else rows
                said = {name: distinct(own, name) for name in ("model", "origin", "study", "platform")}
                facts = _board_facts(campaign, board) if campaign else []
                for name in ("os", "kernel"):
                    said[name] = list(dict.fromkeys(str(each[name]) for each in facts if each.get(name)))
                said |= {name: distinct(own, name) for name in WORD_AND_PAGE}
                words = {name: ", ".join(levels) for name, levels in said.items()}
                lines.append({"source": source, "board": board, **words, "measurements": len(own)})
        return pd.DataFrame(lines)

    def overheads(self) -> pd.DataFrame:
        """Each platform against native, within its own source and board."""
        return compare(self.rows, "native", self._margin, self._trim, missing_ok=True)

    def changes(self, baseline: str) -> pd.DataFrame:
        """Each system against itself in `baseline`, as `source=before`. What only that has is noted."""
        table = compare(self.rows, baseline, self._margin, self._trim)
        alone = unmatched_baselines(self.rows, baseline)
        alone = alone.rename(columns={name: f"{name}_" for name in alone if f"{name}_" in table})
        if len(alone) and len(table):
            table = pd.concat([table, alone.assign(verdict="inconclusive", note="only in the baseline")])
        return table.reset_index(drop=True)

    def figures(self, name: str, comparisons: pd.DataFrame, title: str) -> list[Figure]:
        """Draw comparisons on as many pages as they need, and save those in `out`."""
        pages = draw_comparisons(comparisons, self.rows, title=title, margin=self._margin, trim=self._trim)
        if self._out:
            stem = f"{_NAME}_{parameters.file_name('figure', name)}"
            drawn = [
                file
                for place, page in enumerate(pages, 1)
                for file in outputs.save_figure(self._out, stem, stem, str(place) if place > 1 else "", page)
            ]
            outputs.remove_other_figures(self._out, stem, drawn)
            self._out.raise_clashes()
        return pages

    def save(self, **tables: pd.DataFrame) -> None:
        """Write each table to `compare_NAME.csv` in `out`. Its keyword is its NAME, which you choose."""
        if self._out:
            for name, table in tables.items():
                write_csv(table, text := io.StringIO())
                self._out.write(_NAME, {f"{_NAME}_{name}.csv": text.getvalue().encode(errors="replace")})
            self._out.raise_clashes()


def _board_facts(campaign: Campaign, board: str) -> list[dict[str, Any]]:
    runs = [run for run in campaign.runs if run.board == board and run.board_facts]
    return [campaign.facts[run.board_facts] for run in runs]
