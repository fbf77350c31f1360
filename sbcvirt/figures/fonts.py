"""The figures' typeface. It comes with matplotlib, so every machine draws the same."""

import io
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path

import matplotlib
from matplotlib.font_manager import FontEntry, fontManager

from sbcvirt.support.files import write_atomically

_WHOLE, _COMMON = "DejaVu Sans", "DejaVu Sans, common letters"
_LETTERS = [*range(0x20, 0x7F), *range(0xA0, 0x100), *range(0x2010, 0x2027), 0x2212]
_FACES = (
    ("DejaVuSans.ttf", "normal", 400),
    ("DejaVuSans-Bold.ttf", "normal", 700),
    ("DejaVuSans-Oblique.ttf", "oblique", 400),
    ("DejaVuSans-BoldOblique.ttf", "oblique", 700),
)


@cache
def families() -> list[str]:
    """A small subset of the typeface, followed by the whole typeface as a fallback for other letters.

    Each PDF embeds the letters that it uses. Picking them from all 6,000 takes a third of a report's time.
    """
    with suppress(OSError):  # without a writable cache folder, drawing is only slower
        folder = Path(matplotlib.get_data_path(), "fonts", "ttf")
        fontManager.ttflist += [
            FontEntry(
                fname=str(_cut_down(folder / file)), name=_COMMON, style=style, weight=weight, size="scalable"
            )
            for file, style, weight in _FACES
        ]
        return [_COMMON, _WHOLE]
    return [_WHOLE]


def _cut_down(font: Path) -> Path:
    version = zlib.crc32(repr(_LETTERS).encode() + font.read_bytes())
    small = Path(matplotlib.get_cachedir(), f"sbcvirt-{font.stem}-{version:x}.ttf")
    if not small.exists():
        from fontTools import subset

        options = subset.Options(legacy_kern=True, glyph_names=True, name_IDs=["*"], name_legacy=True)
        options.drop_tables += ["FFTM", "MATH"]
        cutter, face = subset.Subsetter(options), subset.load_font(str(font), options)
        cutter.populate(unicodes=_LETTERS)
        cutter.subset(face)
        content = io.BytesIO()
        subset.save_font(face, content, options)
        face.close()
        write_atomically(small, content.getvalue())  # several kernels may start at once
    return small
