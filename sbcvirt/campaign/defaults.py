"""If only some runs of an experiment set an option, fill in the default value for the other runs."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from sbcvirt.benchmarks import SIGNS
from sbcvirt.campaign.lines import Json
from sbcvirt.campaign.records import Kind, RunRecord
from sbcvirt.support.errors import SbcvirtError

NOT_SHOWN = "not shown"  # the level of an option that a log does not mention

Factors = dict[tuple[str | None, str | None], dict[str, None]]  # their names, by study and experiment


def factors_of(runs: Iterable[RunRecord]) -> Factors:
    names: Factors = defaultdict(dict)
    for run in runs:
        if run.factors and run.kind is not Kind.IMPORTED:
            names[run.study, run.experiment].update(dict.fromkeys(run.factors))
    return names


def default_factors(runs: Sequence[RunRecord], factors: Factors, facts: Mapping[Any, Json]) -> Json:
    """The values that one configuration ran with, for the experiment's factors that it did not set."""
    last = runs[-1]
    lacking = [name for name in factors.get((last.study, last.experiment), ()) if name not in last.factors]
    if not lacking or last.kind is Kind.IMPORTED:
        return {}
    from sbcvirt import platforms  # slow to load, and most campaigns do not need it

    try:
        platform = platforms.find(last.platform)
    except SbcvirtError:
        return {}
    values = platform.defaults()
    if last.factors.get("inside"):  # it shares the network of its VM
        values.pop("network", None)
    # A gap has no setup, and must still be the same system as the good runs beside it.
    for run in {(run.setup, run.protocol): run for run in runs}.values():
        stored = facts.get(run.setup, {}).get("defaults", {})
        fixed = facts[run.protocol]["settings"]
        for name in values:
            offered = name in fixed and fixed[name] in (platform.choices.get(name) or [fixed[name]])
            values[name] = fixed[name] if offered else stored.get(name, values[name])
    return {name: values[name] for name in lacking if values.get(name) is not None}


def with_default_options(rows: pd.DataFrame) -> pd.DataFrame:
    """Mark the options that an imported log does not show.

    If they stayed empty, the log would serve as a baseline for every value of the option.
    """
    for tool in SIGNS.keys() & set(rows["benchmark"][rows["origin"].isin(["imported"])].unique()):
        own = rows["benchmark"].eq(tool) & rows["origin"].isin(["imported"])
        for name in rows.columns.intersection(list(SIGNS[tool].options)):
            if (lacking := own & rows[name].isna()).any() and (own & ~lacking).any():
                rows[name] = rows[name].astype(object).mask(lacking, NOT_SHOWN)
    return rows
