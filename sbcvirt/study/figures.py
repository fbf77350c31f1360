"""The figures of a study. Each is saved at once, and again after the user has changed it."""

import base64
import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from sbcvirt.figures import drawing, page
from sbcvirt.figures.caption import distinct, say_origin
from sbcvirt.report.words import ALL_IMPORTED
from sbcvirt.study import dry_run
from sbcvirt.study.outputs import StudyFolder
from sbcvirt.study.parameters import file_name
from sbcvirt.study.results import experiments_in
from sbcvirt.support import jupyter
from sbcvirt.support.errors import SbcvirtError

_APPENDIX = "_emulated"  # added to the name of the figure that shows another figure's emulated rows


@dataclass
class Kept:
    figure: Figure
    caption: str
    experiments: set[str] = field(default_factory=set)
    appendix: bool = False
    has_values: bool = True
    png: bytes = b""  # as it was last saved
    layouts: int = 0  # `Page.layouts` at that time


class Figures:
    def __init__(self, study: str, folder: StudyFolder | None) -> None:
        self._study, self._folder = study, folder
        self._kept: dict[str, Kept] = {}
        self.captions: dict[str, str] = {}  # also for figures that are not saved
        # For each figure that the user made: the caption and the footnote's rows of each plot on it.
        self._drawn_on: dict[Figure, dict[str, tuple[str, pd.DataFrame | None]]] = defaultdict(dict)
        if folder and (shell := jupyter.shell()):
            shell.events.register("post_run_cell", self._after_cell)

    def name(self, number: int | str, suffix: str = "") -> str:
        """The name of a figure's files, without the extension."""
        name = file_name("figure", number) if isinstance(number, str) else f"fig{number:02d}"
        return "_".join(filter(None, (self._study, name, re.sub(r"[^A-Za-z0-9-]+", "-", suffix))))

    def draw(self, number: int | str, suffix: str, data: pd.DataFrame, options: dict[str, Any]) -> Figure:
        """`options` are those of `drawing.draw`."""
        name, title = self.name(number, suffix), options["title"]
        main, emulated = _apart_from_emulated(data)
        try:
            drawn = drawing.draw(main, **options)
        except SbcvirtError as error:  # imported results may have factors that the figure cannot show
            if "imported" in distinct(main, "origin"):
                raise SbcvirtError(f"{error} {ALL_IMPORTED}") from None
            raise
        self.captions[name] = f"{title.rstrip('.')}. {drawn.caption}" if title else drawn.caption
        if options["ax"] is not None:
            self._drawn_on[drawn.figure][name] = (drawn.caption, main if options["footnote"] else None)
            return drawn.figure
        parts = {name: drawn} | (
            {} if emulated is None else {name + _APPENDIX: drawing.draw(emulated, **options)}
        )
        for earlier in (name, name + _APPENDIX):
            self._kept.pop(earlier, None)
        # The figure of an additional board also goes to the appendix if that board is emulated.
        further = bool(suffix) and distinct(main, "origin") == ["emulated"]
        heading = " ".join(filter(None, ("" if isinstance(number, str) else f"Fig. {number}.", title)))
        for own, (figure, caption, has_values) in parts.items():
            figure.set_label(heading or str(number))
            if not data.empty:
                self._keep(
                    own, Kept(figure, caption, experiments_in(data), further or own != name, has_values)
                )
        return drawn.figure

    def add(self, figure: Figure, name: str, caption: str, rows: pd.DataFrame | None) -> None:
        """Save and show a figure that `draw` did not make."""
        figure.set_label(figure.get_label() or figure.get_suptitle() or name)
        own, drawn = self.name(name), self._drawn_on.get(figure, {}).values()
        said = [words for words, _ in drawn]
        if sources := [each for each in (rows, *(own_rows for _, own_rows in drawn)) if each is not None]:
            origin = say_origin(figure, rows := pd.concat(sources, ignore_index=True))
            said = said or [origin]
        self.captions[own] = " ".join([caption, *said]).strip()
        self._keep(own, Kept(figure, self.captions[own], set() if rows is None else experiments_in(rows)))
        if jupyter.kernel() and not dry_run.is_on:
            from matplotlib import pyplot

            pyplot.close(figure)  # or the notebook would show it twice
            page.show_in_notebook(figure, own)

    def show_appendix(self) -> None:
        for name, kept in self._kept.items():
            if kept.appendix and name.endswith(_APPENDIX) and jupyter.kernel():
                page.show_in_notebook(kept.figure, name)

    def _keep(self, name: str, kept: Kept) -> None:
        self._kept[name] = kept
        if isinstance(kept.figure, page.Page):
            kept.figure.name = kept.figure.name or name
        self._save(name, kept)

    def named(self, numbers: Any) -> list[str]:
        """The names of these figures, including their versions with a suffix."""
        stems = [
            self.name(number)
            for number in (numbers if isinstance(numbers, list | tuple | range) else [numbers])
        ]
        return [name for name in self._main() if any(f"{name}_".startswith(f"{stem}_") for stem in stems)]

    def showing(self, experiments: set[str]) -> list[str]:
        return [name for name in self._main() if self._kept[name].experiments & experiments]

    def save_changes(self) -> None:
        """Save changed figures and remove old ones. It compares pictures, as `stale` misses some changes."""
        if self._folder:
            for name, kept in self._kept.items():
                if page.saved(kept.figure, "png") != kept.png:
                    self._save(name, kept)
            self._folder.remove_figures(but=self._kept)

    def table(self) -> pd.DataFrame:
        """One row for each saved figure, for the report."""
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
            for name, kept in self._kept.items()
            if kept.png
        ]
        return pd.DataFrame(lines)

    def _main(self) -> list[str]:
        return [name for name, kept in self._kept.items() if kept.has_values and not kept.appendix]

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
        for name, kept in self._kept.items():
            if kept.figure.stale or getattr(kept.figure, "layouts", 0) != kept.layouts:
                self._save(name, kept)


def _apart_from_emulated(rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """Split the rows between a figure and its appendix. If all are emulated, they stay in the figure."""
    if not {"origin", "value"} <= set(rows):
        return rows, None
    emulated, has_value = rows["origin"].isin(["emulated"]), rows["value"].notna()
    if not (has_value & ~emulated).any():
        return rows[emulated] if has_value.any() else rows, None
    return rows[~emulated], rows[emulated] if (has_value & emulated).any() else None
