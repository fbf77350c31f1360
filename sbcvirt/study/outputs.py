"""The figures and tables that a study writes to the output folder, which several studies may share."""

import io
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from sbcvirt.analysis.grouping import group, present
from sbcvirt.analysis.summary import summarize
from sbcvirt.analysis.trimming import Trim
from sbcvirt.campaign.store import is_campaign, refuse_other_logs
from sbcvirt.columns import IDENTITY
from sbcvirt.figures import page
from sbcvirt.output.folder import OutputFolder
from sbcvirt.support.errors import SbcvirtError
from sbcvirt.tables.writing import write_csv


class StudyFolder:
    """One study's part of the output folder."""

    def __init__(self, study: str, path: str | Path) -> None:
        self._study, self.path = study, Path(str(path)).expanduser()
        self._out = OutputFolder(self.path)
        self._checked = False

    def check_once(self, figures: Collection[str]) -> None:
        """Check only before measuring starts. A conflicting file that appears later must not stop it."""
        if not self._checked:
            refuse_other_logs(self.path)
            check_study(self._out, self._study, figures)
            self.raise_clashes()
            self._checked = True

    def raise_clashes(self) -> None:
        self._out.raise_clashes()

    def save_figure(self, name: str, files: Mapping[str, bytes]) -> None:
        """`files` maps each extension to the file's content."""
        self._out.write(_owner(self._study), {f"figures/{name}.{ending}": files[ending] for ending in files})

    def remove_figures(self, but: Collection[str]) -> None:
        kept = [f"figures/{name}.{ending}" for name in but for ending in ("png", "pdf")]
        remove_other_figures(self._out, self._study, kept)

    def save_tables(self, results: Iterable[pd.DataFrame], trim: Trim, verdicts: pd.DataFrame) -> None:
        summaries = [
            summarize(rows, [*group(rows).labels, "origin", *present(rows, ["model", "stand_in"])], trim=trim)
            for rows in results
        ]
        if filled := [summary for summary in summaries if not summary.empty]:
            last = list(filled[0].loc[:, "n":].columns)
            self._out.rewrite(
                "summary.csv", lambda old: _with_study(old, self._study, filled, IDENTITY, last)
            )
        if not verdicts.empty:
            self._out.rewrite(
                "claims.csv",
                lambda old: _with_study(
                    old, self._study, [verdicts], verdicts.columns, ["study", "analogue"]
                ),
            )


def check_study(out: OutputFolder, study: str, figures: Collection[str]) -> None:
    """Look for user files that the study would overwrite. `figures` are the names that it will likely use."""
    names = "|".join([r"fig\d\d", *map(re.escape, figures)])
    pattern = rf"figures/{re.escape(study)}_({names})\.(png|pdf)"
    out.check(["summary.csv", "claims.csv", f"figures/{study}_fig01.png"], [_owner(study)], pattern)


def refuse_other_campaign(out: Path, sources: Collection[Path]) -> None:
    """Readers assume that the figures and the report in a campaign's folder belong to that campaign."""
    if is_campaign(out) and not any(source.exists() and source.samefile(out) for source in sources):
        raise SbcvirtError(
            f"{out} has a campaign of its own, so the results of {', '.join(map(str, sources))} cannot be "
            "saved there: the two would be confused. Use another --out (in a notebook, `out`), or leave out "
            "--data to read that campaign."
        )


def save_figure(out: OutputFolder, group: str, name: str, suffix: str, figure: Figure) -> list[str]:
    """Returns the names of the files. `group` is the owner of the figure, such as a study."""
    name += f"_{re.sub(r'[^A-Za-z0-9-]+', '-', suffix)}" if suffix else ""
    files = {f"figures/{name}.{ending}": content for ending, content in page.rendered(figure).items()}
    out.write(_owner(group), files)
    return list(files)


def remove_other_figures(out: OutputFolder, group: str, drawn: Collection[str]) -> None:
    out.remove(_owner(group), but=drawn)


def _owner(group: str) -> str:
    return f"figures of {group}"


def _with_study(
    content: bytes, study: str, tables: Sequence[pd.DataFrame], first: Collection[str], last: list[str]
) -> bytes:
    """Rewrite this study's lines and keep those of other studies. The order of the calls does not matter."""
    parts = [_as_text(table.assign(study=study)) for table in tables]
    if content:
        earlier = pd.read_csv(
            io.BytesIO(content), dtype=str, keep_default_na=False, encoding="utf-8", encoding_errors="replace"
        )
        if "study" in earlier and len(others := earlier[earlier["study"] != study]):
            parts.insert(0, others)
    merged = pd.concat(parts).sort_values("study", kind="stable")
    columns = [*(name for name in first if name in merged), *sorted(merged.columns)]
    text: str = merged[[*pd.Index(columns).unique().drop(last), *last]].to_csv(
        index=False, lineterminator="\n"
    )
    return text.encode(errors="replace")


def _as_text(table: pd.DataFrame) -> pd.DataFrame:
    # If the tables were joined as numbers, 4 would become 4.0 in a factor that only some of them have.
    text = io.StringIO()
    write_csv(table, text)
    text.seek(0)
    return pd.read_csv(text, dtype=str, keep_default_na=False)
