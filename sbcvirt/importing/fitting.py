"""Choose the rows of `data` that belong to a notebook's experiment, including rows that name none."""

import shlex
from pathlib import Path
from typing import Any

import pandas as pd

from sbcvirt.benchmarks import SIGNS
from sbcvirt.campaign.defaults import NOT_SHOWN
from sbcvirt.campaign.rows import read_source
from sbcvirt.columns import CORE, NUMBERS, RESERVED
from sbcvirt.experiment.experiment import Experiment
from sbcvirt.importing.table_runs import standardized
from sbcvirt.support.errors import SbcvirtError
from sbcvirt.support.text import tell
from sbcvirt.tables.cells import CellError
from sbcvirt.tables.reading import read_sheets

# A log shows only the tool, and not which of sbcvirt's benchmarks for that tool it matches.
_SAME_OUTPUT = {"sysbench_cpu": "sysbench", "netperf_sizes": "netperf"}
# Settings that can vary in a log, with the one level that sbcvirt's own runs use.
_USUAL_LEVELS = {"protocol": "tcp", "streams": 1, "copies": 1, "buffer_bytes": None, "provider": None}
_NEEDED = ("direction", "medium", "test", "layout")  # results mean little without these
_SPANNED = ("tasks", "file_kib")  # one run may go through several of these, so no level is left out


def read_data(source: Path) -> pd.DataFrame:
    """A campaign's rows, or a table's rows with sbcvirt's names and units. Gaps are included."""
    if not source.is_file():
        return read_source(source)
    tables = []
    for where, _, rows, *_ in read_sheets(source):
        if missing := [name for name in CORE if name not in rows and name != "repetition"]:
            raise SbcvirtError(
                f"{source} needs more columns for a study. Add {', '.join(missing)} to the table. Or import "
                f"it first: `{shlex.join(['sbcvirt', 'import', str(source), '--dry-run'])}` shows how."
            )
        try:
            tables.append(standardized(rows))
        except CellError as error:
            raise SbcvirtError(f"{where} {error.line}: {error}") from None
    return pd.concat(tables, ignore_index=True)


def rows_of(experiment: Experiment, rows: pd.DataFrame) -> pd.DataFrame:
    """The rows that name this experiment, and those that name none but have its benchmark and work."""
    named = rows.reindex(columns=["experiment"])["experiment"]
    own = rows[named.isin([experiment.name])]
    benchmark = experiment.benchmark
    other = rows["benchmark"].isin([_SAME_OUTPUT.get(benchmark.name)]) & rows["metric"].isin(
        benchmark.metrics
    )
    free = rows[named.isna() & (rows["benchmark"].isin([benchmark.name]) | other)]
    if experiment.stands_in_for and experiment.stands_in_for.benchmark.name == benchmark.name:
        free = free.iloc[:0]  # they belong to the experiment that this one substitutes for
    if len(free):
        free = _as_declared(experiment, free.assign(benchmark=benchmark.name, experiment=experiment.name))
    found = pd.concat([own, free]) if len(own) and len(free) else free if len(free) else own
    if len(found) and "origin" in found and found["origin"].isin(["imported"]).any():
        found = _with_counts(experiment, found)
    unknown = [name for name in NUMBERS if name in found and found[name].dtype == object]
    found = found.astype(dict.fromkeys(unknown, float))
    combine = found.reindex(columns=["combine"])["combine"].astype(object).fillna(experiment.combine)
    return found.assign(combine=combine.infer_objects())


def _as_declared(experiment: Experiment, rows: pd.DataFrame) -> pd.DataFrame:
    """Keep one level of each setting that the experiment does not vary, as its figures cannot show more."""
    declared = list(dict.fromkeys(name for c in experiment.configurations() for name in c.factors))
    tool = experiment.benchmark
    signs = SIGNS.get(_SAME_OUTPUT.get(tool.name, tool.name))
    fixed: dict[str, Any] = (
        dict.fromkeys(signs.settings if signs else ()) | _USUAL_LEVELS | dict(tool.settings)
    )
    fixed |= {name: level for name, level in experiment.settings.items() if name in tool.settings}
    spanned = (*_SPANNED, *["message_bytes"] * (tool.name == "netperf_sizes"))
    rows = rows.reset_index(drop=True).assign(study=experiment.study)
    rows = rows.reindex(columns=list(dict.fromkeys([*rows, "sizes"])))
    for name in _NEEDED:
        if name in (*declared, *fixed) and rows.reindex(columns=[name])[name].isna().any():
            taken = "may be missing from a figure" if name in declared else f"are treated as {fixed[name]}"
            tell(
                f"In {experiment.name}, results with no {name} {taken}. "
                f"To give them one, import them with --set {name}=VALUE."
            )
    for name, level in fixed.items():
        if name in (*declared, *spanned, *RESERVED) or name not in rows or rows[name].isna().all():
            continue
        is_told = rows[name].notna() & ~rows[name].isin([NOT_SHOWN])
        levels = rows[name].astype(object).where(is_told, None).map(str)
        if name in ("direction", "protocol", "direct", "bidirectional"):  # these change the kind of work
            wanted = levels.isin([str(level), "None"])
        else:
            wanted = levels == _commonest(rows, levels, str(level), declared)
        if not wanted.all():
            others = ", ".join(levels[~wanted].unique())
            tell(f"{experiment.name} leaves out the results with {name} {others}.")
        size = (f"{name}=" + levels).where(is_told)
        sizes = (
            (rows["sizes"].astype("string") + ", " + size.astype("string")).fillna(size).fillna(rows["sizes"])
        )
        rows = rows.assign(sizes=sizes.astype(object).where(sizes.notna(), None))[wanted].drop(columns=name)
    return rows


def _commonest(rows: pd.DataFrame, levels: pd.Series, ours: str, declared: list[str]) -> pd.Series:
    """For each system, the experiment's level if the system has it, or else the most common on its board."""
    rank = levels.groupby([rows["board"], levels]).transform("size") + len(rows) * (levels == ours)
    table = rows.assign(_rank=rank, _level=levels).sort_values(["_rank", "_level"], ascending=[False, True])
    system = [name for name in ("board", "platform", *declared) if name in rows]
    return table.groupby(system, dropna=False)["_level"].transform("first").reindex(rows.index)


def _with_counts(experiment: Experiment, rows: pd.DataFrame) -> pd.DataFrame:
    """Set `instances` and `guests` to 1 in imported results that do not have them."""
    for name in ("instances", "guests"):
        having = {c.platform for c in experiment.configurations() if name in c.factors}
        if having:
            counts = rows.reindex(columns=[name])[name]
            # This applies to any guest, also on a platform that the experiment does not declare.
            applies = rows["platform"].ne("native") if "native" not in having else True
            missing = counts.isna() & rows["origin"].isin(["imported"]) & applies
            rows = rows.assign(**{name: counts.mask(missing, 1).convert_dtypes()})
    return rows
