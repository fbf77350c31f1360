"""The figures of a study. Each is saved at once, and again after the user has changed it."""

import base64
import re
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from sbcvirt.figures import page
from sbcvirt.study import dry_run
from sbcvirt.study.outputs import StudyFolder
from sbcvirt.study.parameters import file_name
from sbcvirt.support import jupyter

APPENDIX = "emulated"  # ends the name of a figure that holds the emulated part of another


@dataclass
class Kept:
    figure: Figure
    caption: str
    experiments: set[str] = field(default_factory=set)
    appendix: bool = False
    has_values: bool = True
    png: bytes = b""  # as it was last saved
    layouts: int = 0  # the figure's count at that time


class Figures:
    def __init__(self, study: str, folder: StudyFolder | None) -> None:
        self._study, self._folder = study, folder
        self.kept: dict[str, Kept] = {}
        self.captions: dict[str, str] = {}  # also of those that are not saved
        if folder and (shell := jupyter.shell()):
            shell.events.register("post_run_cell", self._after_cell)

    def name(self, number: int | str, suffix: str = "") -> str:
        """That of its files, without the ending."""
        name = file_name("figure", number) if isinstance(number, str) else f"fig{number:02d}"
        return "_".join(filter(None, (self._study, name, re.sub(r"[^A-Za-z0-9-]+", "-", suffix))))

    def keep(self, name: str, kept: Kept) -> None:
        self.kept[name] = kept
        if isinstance(kept.figure, page.Page):
            kept.figure.name = kept.figure.name or name
        self._save(name, kept)

    def named(self, numbers: Any) -> list[str]:
        """The names of these figures, each with those that have a suffix."""
        stems = [
            self.name(number)
            for number in (numbers if isinstance(numbers, list | tuple | range) else [numbers])
        ]
        return [name for name in self._main() if any(f"{name}_".startswith(f"{stem}_") for stem in stems)]

    def showing(self, experiments: set[str]) -> list[str]:
        return [name for name in self._main() if self.kept[name].experiments & experiments]

    def save_changes(self) -> None:
        """matplotlib does not note every change, so this looks at each picture. Earlier runs' figures go."""
        if self._folder:
            for name, kept in self.kept.items():
                if page.saved(kept.figure, "png") != kept.png:
                    self._save(name, kept)
            self._folder.remove_figures(but=self.kept)

    def table(self) -> pd.DataFrame:
        """For the report."""
        lines = [
            {
                "name": name,
                "label": str(kept.figure.get_label()),
                "caption": kept.caption,
                "experiments": ",".join(sorted(kept.experiments)),
                "appendix": kept.appendix,
                "has_values": kept.has_values,
                "png": base64.b64encode(page.smaller(kept.png)).decode(),
            }
            for name, kept in self.kept.items()
            if kept.png
        ]
        return pd.DataFrame(lines)

    def _main(self) -> list[str]:
        return [name for name, kept in self.kept.items() if kept.has_values and not kept.appendix]

    def _save(self, name: str, kept: Kept) -> None:
        if self._folder and not dry_run.is_on:
            files = page.rendered(kept.figure)
            self._folder.save_figure(name, files)
            kept.png, kept.layouts, kept.figure.stale = (
                files["png"],
                getattr(kept.figure, "layouts", 0),
                False,
            )

    def _after_cell(self, _: Any) -> None:
        for name, kept in self.kept.items():
            if kept.figure.stale or getattr(kept.figure, "layouts", 0) != kept.layouts:
                self._save(name, kept)


def apart_from_emulated(rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """The rows for a figure, and those for its appendix. Emulated rows stay if they are all there is."""
    if not {"origin", "value"} <= set(rows):
        return rows, None
    emulated, has_value = rows["origin"].isin(["emulated"]), rows["value"].notna()
    if not (has_value & ~emulated).any():
        return rows[emulated] if has_value.any() else rows, None
    return rows[~emulated], rows[emulated] if (has_value & emulated).any() else None
