"""Run a shipped notebook's cells in the test's own process, and check its figures against a summary."""

import socket

import nbformat
import pytest

import sbcvirt
from sbcvirt.support import resources
from tests.figures.marks import marks


def run_cells(study, draw=True, **parameters):
    """The notebook's variables, and its figures by number and suffix. Drawing takes most of the time."""
    figures, variables, original = {}, {}, sbcvirt.Study.figure

    def keep(self, number, *arguments, suffix="", **options):
        figures[number, suffix] = (
            original(self, number, *arguments, suffix=suffix, **options) if draw else None
        )

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sbcvirt.Study, "figure", keep)
        patch.setattr(socket.socket, "connect", lambda *_: pytest.fail("a connection was made"))
        for cell in nbformat.read(resources.NOTEBOOKS / f"{study}.ipynb", 4).cells:
            if cell.cell_type == "code":
                exec(cell.source, variables)
                variables |= parameters if "parameters" in cell.metadata.get("tags", []) else {}
    return variables, figures


def values_and_gaps(figure):
    """Each mark's mean and interval by panel, platform's name and x; and where the gaps are."""
    drawn = marks(figure)
    drawn["place"] = list(zip(drawn.panel, drawn.series.str.split(", ").str[0], drawn.x, strict=True))
    values = {m.place: (m.y, m.low, m.high) for m in drawn[drawn.gap == ""].itertuples()}
    return values, set(drawn.place[drawn.gap != ""])


def interval(row, scale=1):
    return pytest.approx((row.mean * scale, row.ci_low * scale, row.ci_high * scale))
