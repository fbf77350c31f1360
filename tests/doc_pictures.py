"""Draw the pictures of docs/guide/plotting.md from its own examples: `python -m tests.doc_pictures`."""

import contextlib
import tempfile
from pathlib import Path

import matplotlib
import numpy as np

from sbcvirt.figures.page import smaller
from tests.helpers import CHECKOUT
from tests.manual import codes


def main() -> None:
    matplotlib.use("agg")
    np.random.seed(0)  # seaborn's jitter would otherwise change the picture each time
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        exec("".join(codes("python", "guide/plotting")), {})
        for figure in sorted(Path().glob("*/figures/*.png")):
            name = figure.name.partition("_")[2]  # without the study's name
            (CHECKOUT / "docs" / "guide" / f"plotting-{name}").write_bytes(smaller(figure.read_bytes()))


if __name__ == "__main__":
    main()
