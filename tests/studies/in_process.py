"""Run a shipped notebook's cells in the test's own process, and check its figures against a summary."""

import math
import socket

import nbformat
import pytest
from matplotlib import pyplot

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
    pyplot.close("all")
    return variables, figures


def values_and_gaps(figure):
    """Each mark's mean and interval by panel, platform's name and x; and where the gaps are."""
    drawn = marks(figure)
    drawn["place"] = list(zip(drawn.panel, drawn.series.str.split(", ").str[0], drawn.x, strict=True))
    values = {m.place: (m.y, m.low, m.high) for m in drawn[drawn.gap == ""].itertuples()}
    return values, set(drawn.place[drawn.gap != ""])


def interval(row, scale=1):
    """What a figure shows of a summary's row. Three runs or fewer get no interval."""
    ends = (row.ci_low * scale, row.ci_high * scale) if row.n > 3 else (math.nan, math.nan)
    return pytest.approx((row.mean * scale, *ends), nan_ok=True)


def assert_like_summarize(by_hand, rows, trim):
    """A notebook's table in plain pandas, which has its groups and then n, mean, sd and cv_percent."""
    groups = list(by_hand.loc[:, :"n"].columns[:-1])
    both = by_hand.merge(sbcvirt.summarize(rows, trim=trim), how="outer", on=groups, validate="one_to_one")
    assert len(both) > 1
    for name in ("n", "mean", "sd", "cv_percent"):
        assert list(both[f"{name}_x"]) == pytest.approx(list(both[f"{name}_y"]), nan_ok=True)
