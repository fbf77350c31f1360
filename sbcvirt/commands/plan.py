"""`sbcvirt plan`: what `sbcvirt run` would do with the same arguments."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from sbcvirt.measure.progress import duration
from sbcvirt.notebook import catalogue
from sbcvirt.notebook.declarations import declarations
from sbcvirt.study.sources import Live, Source


def plan_studies(studies: Sequence[str], parameters: Mapping[str, Any]) -> tuple[pd.DataFrame, str]:
    """The table, and its total in words."""
    sources = [declarations(notebook, parameters) for notebook in catalogue.find(studies)]
    tables = [source.plan() for source in sources]
    table = pd.concat(tables, keys=[source.study for source in sources], names=["study"]).reset_index("study")
    if "runs" not in table:
        total = table["measurements"].sum()
        return table, f"No board is named, so nothing would run. The recorded data has {total} values."
    runs, seconds, done, skipped = (table[name].sum() for name in ("runs", "seconds", "done", "skipped"))
    total = (
        f"{runs} runs in about {duration(seconds)}; {done} done already, {skipped} configurations skipped."
    )
    if commands := _doctor_commands(studies, parameters.get("profile"), sources, table):
        total += f" To see what is missing for them, run {' and '.join(commands)}."
    return table.drop(columns="seconds"), total


def _doctor_commands(
    studies: Sequence[str], profile: str | None, sources: Sequence[Source], table: pd.DataFrame
) -> list[str]:
    """One for each board on which configurations are skipped."""
    skipping = set(table.loc[table["skipped"] > 0, "board"])
    flags = [word for study in studies for word in ("--study", study)]
    flags += ["--profile", profile] if profile else []  # what fits depends on the size of the work
    fleets = [source.fleet for source in sources if isinstance(source, Live)]
    named = {name: given for fleet in fleets for name, given in fleet.boards.items() if name in skipping}
    return [fleets[0].inventory.find(given)[1].command("doctor", *flags) for given in named.values()]
