"""`sbcvirt plan`: what `sbcvirt run` would do with the same arguments."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from sbcvirt.measure.progress import duration
from sbcvirt.notebook import catalogue
from sbcvirt.notebook.declarations import declarations


def plan_studies(studies: Sequence[str], parameters: Mapping[str, Any]) -> tuple[pd.DataFrame, str]:
    """The table, and its total in words."""
    sources = [declarations(notebook, parameters) for notebook in catalogue.find(studies)]
    tables = [source.plan() for source in sources]
    table = pd.concat(tables, keys=[source.study for source in sources], names=["study"]).reset_index("study")
    if "runs" not in table:
        total = table["measurements"].sum()
        return table, f"No board is named, so nothing would run. The recorded data holds {total} values."
    runs, seconds, done, skipped = (table[name].sum() for name in ("runs", "seconds", "done", "skipped"))
    total = (
        f"{runs} runs in about {duration(seconds)}; {done} done already, {skipped} configurations skipped."
    )
    if skipped:
        total += " `sbcvirt doctor` lists all that they lack."
    return table.drop(columns="seconds"), total
