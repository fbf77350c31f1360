"""The sheet that a figure is drawn on: its title, legend and footnote, and how it is shown and saved."""

import io
import math
import re
from functools import lru_cache
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from PIL import Image

from sbcvirt.figures import fonts
from sbcvirt.figures.style import ALERT, FAINT, SMALL_POINTS, TEXT_POINTS, TITLE_POINTS, theme

MARGIN = 0.08  # inches, like every length here
LINE_SPACING = 1.35
_STAMP: dict[str, Any] = {"weight": "bold", "color": ALERT, "rotation": 18, "ha": "center", "va": "center"}


class Page(Figure):
    """A figure that keeps its style when saved, and shows itself in a notebook without pyplot."""

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with theme():
            super().savefig(*args, **kwargs)

    def _repr_png_(self) -> bytes:
        full, small = io.BytesIO(), io.BytesIO()
        self.savefig(full, format="png", dpi=120)
        # A palette makes it a third of the size, and notebooks are kept with their outputs.
        image = Image.open(full).convert("RGB").quantize(256, Image.Quantize.FASTOCTREE)
        image.save(small, "png", optimize=True)
        return small.getvalue()

    def _ipython_display_(self) -> None:
        # Once pyplot has been used, IPython would prefer its own, larger rendering to _repr_png_.
        from IPython.display import display_png

        display_png(self._repr_png_(), raw=True, metadata={"alt": str(self.get_label())})


def rendered(figure: Figure) -> dict[str, bytes]:
    """Each file's content, by its ending. The same figure always gives the same bytes."""
    png, pdf = io.BytesIO(), io.BytesIO()
    with theme():
        figure.savefig(png, format="png", dpi=200)
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return {"png": png.getvalue(), "pdf": pdf.getvalue()}


def new_page(width: float, height: float, title: str, legend: list[Artist], footnote: list[str]) -> Page:
    """A page with `height` left for panels, between its heading and its footnote."""
    room = width - 2 * MARGIN
    title = wrap(title, 0.85 * room, TITLE_POINTS)  # bold type is wider
    small_print = "\n".join(wrap(paragraph, room, SMALL_POINTS) for paragraph in footnote)
    names = [wrap(str(handle.get_label()), room - 0.7) for handle in legend]
    across = max(1, int(room // (max(map(text_width, names), default=0) + 0.55)))
    legend_top = MARGIN + _height(title, TITLE_POINTS)
    above = legend_top + math.ceil(len(names) / across) * (max(map(_height, names), default=0) + 0.05)
    below = _height(small_print, SMALL_POINTS) + 2 * MARGIN
    total = above + height + below

    page = Page(figsize=(width, total))
    page.set_layout_engine("constrained", rect=(0, below / total, 1, height / total), w_pad=0.06)
    left = MARGIN / width
    page.suptitle(
        title, x=left, y=1 - MARGIN / total, ha="left", size=TITLE_POINTS, weight="bold", in_layout=False
    )
    page.text(left, MARGIN / total, small_print, size=SMALL_POINTS, color=FAINT, va="bottom", gid="footnote")
    page.texts[-1].set_linespacing(LINE_SPACING)
    if legend:
        corner = (left, 1 - legend_top / total)
        spacing = {"borderaxespad": 0, "borderpad": 0.2, "handlelength": 2.4, "columnspacing": 1.4}
        key = page.legend(
            legend, ["-"] * len(names), loc="upper left", bbox_to_anchor=corner, ncols=across, **spacing
        )
        key.set_frame_on(False)
        # Named afterwards, since matplotlib leaves out a label that starts with an underscore.
        for text, name in zip(key.get_texts(), names, strict=True):
            text.set_text(name)
    return page


def stamp(page: Page, words: str) -> None:
    size = 65 * page.get_figwidth() / len(words)
    page.text(0.5, 0.53, words, _STAMP, size=size, alpha=0.2, in_layout=False, gid="stamp")


def stamp_panel(ax: Axes, width: float, words: str) -> None:
    size = min(65 * width / len(words), 34)
    text = ax.text(0.5, 0.5, words, _STAMP, size=size, alpha=0.25, in_layout=False, gid="stamp")
    text.set(transform=ax.transAxes, zorder=5)


@lru_cache(1 << 14)
def text_width(text: str, points: float = TEXT_POINTS) -> float:
    font = FontProperties(family=fonts.families(), size=points)
    widths = (text_to_path.get_text_width_height_descent(line, font, False)[0] for line in text.split("\n"))
    return 1.03 * max(widths) / 72  # hinting widens text a little on screen


def wrap(text: str, room: float, points: float = TEXT_POINTS, split_words: bool = True) -> str:
    """Break text into lines that fit `room`, after spaces and hyphens where it can."""
    lines = [""]
    for word in re.findall(r"n = \S+ ?|[^ -]*-+ ?|[^ -]+ ?", " ".join(text.split())):
        for piece in word if split_words and text_width(word, points) > room else [word]:
            if lines[-1] and text_width((lines[-1] + piece).rstrip(), points) > room:
                lines.append("")
            lines[-1] += piece
    return "\n".join(line.strip() for line in lines)


def _height(text: str, points: float = TEXT_POINTS) -> float:
    return (text.count("\n") + 1) * points * LINE_SPACING / 72
