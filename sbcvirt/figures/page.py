"""The page that a figure is drawn on: its title, legend and footnote, and how it is shown and saved."""

import io
import math
import re
from functools import lru_cache
from typing import Any

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.layout_engine import LayoutEngine
from matplotlib.textpath import text_to_path
from PIL import Image

from sbcvirt.figures import style
from sbcvirt.support.errors import SbcvirtError

MARGIN = 0.08  # inches, like every length here
LINE_SPACING = 1.35
_PREVIEW_DPI = 120
_STAMP: dict[str, Any] = {
    "weight": "bold",
    "color": style.ALERT,
    "rotation": 18,
    "ha": "center",
    "va": "center",
}


class Page(Figure):
    """A figure that keeps the theme that it was drawn in, and shows itself in a notebook without pyplot."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.name = ""  # of its files
        self.layouts = 0  # how often it was laid out, which it is after each change
        self._engine: LayoutEngine | None = None
        self._theme: Any = {name: value for name, value in matplotlib.rcParams.items() if name != "backend"}

    def fix_layout(self) -> None:
        """From here on, lay the page out only after a change. Otherwise each save would move the panels."""
        self._engine = self.get_layout_engine()
        self.set_layout_engine("none")
        self.stale = True

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with matplotlib.rc_context(self._theme):
            if self.stale and self._engine:
                self._engine.execute(self)
                self.layouts += 1
            super().savefig(*args, **kwargs)
        self.stale = False

    def _repr_png_(self) -> bytes:
        return preview(self)

    def _ipython_display_(self) -> None:
        # Once pyplot has been used, IPython would prefer its own, larger rendering to _repr_png_.
        show_in_notebook(self, self.name)


def show_in_notebook(figure: Figure, name: str) -> None:
    from IPython.display import display_png

    display_png(preview(figure), raw=True, metadata={"alt": str(figure.get_label()), "name": name})


def preview(figure: Figure) -> bytes:
    return smaller(saved(figure, "png", dpi=_PREVIEW_DPI))


def smaller(png: bytes) -> bytes:
    """Shrink a PNG for the screen. With 256 colours it is a third of the size, so notebooks stay small."""
    image, small = Image.open(io.BytesIO(png)), io.BytesIO()
    scale = min(_PREVIEW_DPI / round(image.info["dpi"][0]), 1)
    on_white = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert(
        "RGB"
    )
    resized = on_white.resize(
        (round(scale * image.width), round(scale * image.height)), Image.Resampling.LANCZOS
    )
    resized.quantize(256, Image.Quantize.FASTOCTREE).save(small, "png", optimize=True)
    return small.getvalue()


def rendered(figure: Figure) -> dict[str, bytes]:
    """Each file's content, by its extension. The same figure always gives the same bytes."""
    return {"png": saved(figure, "png"), "pdf": saved(figure, "pdf", metadata={"CreationDate": None})}


def saved(figure: Figure, ending: str, **options: Any) -> bytes:
    content = io.BytesIO()
    if isinstance(figure, Page):
        figure.savefig(content, format=ending, **options)
    else:
        with style.users_theme():
            figure.savefig(content, format=ending, bbox_inches="tight", **options)
    return content.getvalue()


def new_page(
    width: float, height: float, title: str, legend: list[Artist], footnote: list[str], total: float = 0
) -> Page:
    """A page with `height` for the panels between heading and footnote. `total` sets the whole height."""
    room, small = width - 2 * MARGIN, style.small_points()
    large, in_legend = style.points("figure.titlesize"), style.points("legend.fontsize")
    title = wrap(title, 0.85 * room, large)  # bold type is wider
    small_print = "\n".join(wrap(paragraph, room, small) for paragraph in footnote)
    names = [wrap(str(handle.get_label()), room - 0.7, in_legend) for handle in legend]
    across = _legend_columns([text_width(name, in_legend) + 4.2 * in_legend / 72 for name in names], room)
    legend_top = MARGIN + _height(title, large)
    line = max((_height(name, in_legend) for name in names), default=0) + 0.4 * in_legend / 72
    above = legend_top + math.ceil(len(names) / across) * line
    below = _height(small_print, small) + 2 * MARGIN if footnote else 0
    total = total or above + height + below
    if (height := total - above - below) < 0.7:
        raise SbcvirtError(
            f"A figure {total:g} inches high has no room for its panels. Give a larger `size`, or leave "
            "out the title and the footnote."
        )

    page = Page(figsize=(width, total))
    page.set_layout_engine("constrained", rect=(0, below / total, 1, height / total), w_pad=0.06)
    left = MARGIN / width
    if title:
        page.suptitle(title, x=left, y=1 - MARGIN / total, ha="left", in_layout=False)
    if footnote:
        text = page.text(left, MARGIN / total, small_print, size=small, color=style.ink(0.75), va="bottom")
        text.set(gid="footnote", linespacing=LINE_SPACING)
    if legend:
        add_legend(
            page, legend, names, loc="upper left", bbox_to_anchor=(left, 1 - legend_top / total), ncols=across
        )
    return page


def add_legend(parent: Figure | Axes, handles: list[Artist], names: list[str], **place: Any) -> None:
    spacing: dict[str, Any] = {
        "borderaxespad": 0,
        "borderpad": 0.2,
        "handlelength": 2.2,
        "columnspacing": 1.2,
    }
    key = parent.legend(handles, ["-"] * len(names), **spacing, **place)
    # Named afterwards, since matplotlib leaves out a label that starts with an underscore.
    for text, name in zip(key.get_texts(), names, strict=True):
        text.set_text(name)


def _legend_columns(widths: list[float], room: float) -> int:
    """The largest number of columns that fits. matplotlib fills each column before the next."""
    counts = range(len(widths), 1, -1)
    return next((n for n in counts if sum(map(max, np.array_split(widths, n))) <= room), 1)


def stamp(page: Page, words: str) -> None:
    size = 65 * page.get_figwidth() / len(words)
    page.text(0.5, 0.53, words, _STAMP, size=size, alpha=0.2, in_layout=False, gid="stamp")


def text_width(text: str, points: float = 0) -> float:
    """The width in inches, in the theme's font and by default in its font size."""
    return _width(text, points or style.points(), tuple(matplotlib.rcParams["font.family"]))


@lru_cache(1 << 14)
def _width(text: str, points: float, families: tuple[str, ...]) -> float:
    font = FontProperties(family=list(families), size=points)
    widths = (text_to_path.get_text_width_height_descent(line, font, False)[0] for line in text.split("\n"))
    return 1.03 * max(widths) / 72  # hinting widens text a little on screen


def wrap(text: str, room: float, points: float = 0, split_words: bool = True) -> str:
    """Break text into lines that fit `room`, after spaces and hyphens where it can."""
    lines = [""]
    for word in re.findall(r"n = \S+ ?|[^ -]*-+ ?|[^ -]+ ?", " ".join(text.split())):
        for piece in word if split_words and text_width(word, points) > room else [word]:
            if lines[-1] and text_width((lines[-1] + piece).rstrip(), points) > room:
                lines.append("")
            lines[-1] += piece
    return "\n".join(line.strip() for line in lines)


def _height(text: str, points: float) -> float:
    return (text.count("\n") + 1) * points * LINE_SPACING / 72 if text else 0
