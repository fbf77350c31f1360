"""The single comparisons behind the report's answer, in the same format for every study."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from sbcvirt.analysis.comparison import compare
from sbcvirt.analysis.notes import reasons_of
from sbcvirt.analysis.options import guest_options, is_default, unnamed_networks, varied_options
from sbcvirt.analysis.summary import summarize
from sbcvirt.analysis.trimming import Trim
from sbcvirt.columns import factors
from sbcvirt.figures import style
from sbcvirt.report.labels import labels_in
from sbcvirt.support.errors import SbcvirtError

RESOURCES = ("CPU", "memory", "disk", "network", "power")
NUMBERS = ("overhead_percent", "overhead_low", "overhead_high")
_LABELS = ("board", "origin", "model", "resource", "kind", "platform", "setup", "benchmark", "test")
# Tests of different batches share no runs.
COLUMNS = (
    *_LABELS,
    "stand_in",
    "experiment",
    "batch",
    "n",
    *NUMBERS,
    "runs_needed",
    "note",
    "health",
    "link",
    "rounds",
    "round_seconds",
    "own_verdict",  # only for a test that is not averaged in the answer
    "unit",
)


def overheads(resource: str, rows: pd.DataFrame, baseline: str, trim: Trim) -> pd.DataFrame:
    """`rows` are measurements, or a table that has its `overhead_percent` already."""
    if rows.empty:
        return pd.DataFrame(columns=COLUMNS)
    ready = "overhead_percent" in rows
    needed = ("board", "platform", "benchmark", "metric", "overhead_percent" if ready else "value")
    if lacking := [name for name in needed if name not in rows]:
        raise SbcvirtError(
            f"The rows for the overhead of {resource} are missing columns. Add {', '.join(lacking)}."
        )
    resource = next((known for known in RESOURCES if known.casefold() == resource.casefold()), resource)
    if resource == "power" and (at_work := rows["metric"].isin(["power"])).any():
        rows = rows[at_work]
    table = rows if ready else _compared(rows[rows["value"].notna()], baseline, trim)
    labels = table.loc[:, :"baseline_mean"].columns[:-1] if "baseline_mean" in table else []
    varied = [name for name in factors(labels) if table[name].nunique() > 1]
    if "experiment" in labels and table.groupby("benchmark")["experiment"].nunique().max() > 1:
        varied.insert(0, "experiment")
    of_guests, unnamed = guest_options(rows), unnamed_networks(rows)
    differing = [*varied, *varied_options(table)]
    options = [name for name in of_guests if name in differing and name != "inside"]
    varied = [name for name in varied if name not in ("network", "meter", *of_guests)]
    apart = [] if ready else _between_runs(rows, varied, baseline)
    stand_ins = {label.name: label.stand_in for label in labels_in(rows) if label.stand_in}
    lines = []
    for cells in table.astype(object).where(table.notna(), None).to_dict("records"):
        row = {name: value for name, value in cells.items() if value is not None}
        test = [
            str(row.get("metric", "")),
            *(
                f"{name}={_level(row[name])}"
                for name in varied
                if name in row and not is_default(name, row[name])
            ),
        ]
        batch = [row.get("experiment") or row.get("benchmark"), *map(row.get, apart)]
        named = {"resource": resource, "test": ", ".join(test), "batch": repr(batch)}
        if row.get("platform") in unnamed and is_default("network", row.get("network"), row["platform"]):
            del row["network"]
        named |= _system(row, options, baseline) | {"note": "; ".join(reasons_of(row))}
        named |= {"stand_in": stand_ins.get(str(row.get("board")), "")}
        lines.append({"origin": "imported", "model": "", "health": ""} | row | named)
    types = dict.fromkeys(_LABELS, str) | dict.fromkeys(NUMBERS, float)
    return pd.DataFrame(lines, columns=COLUMNS).astype(types)


def single_tests(lines: pd.DataFrame, against: str) -> pd.DataFrame:
    """The `named_lines` of comparisons, each as a line of the answer. `against` follows a system's name."""
    named = {"resource": lines["heading"], "kind": lines["platform"], "platform": lines["side"] + against}
    named |= {"test": lines["heading"], "own_verdict": lines["verdict"]}
    return lines.assign(**named, setup="", batch="", model="").reindex(columns=COLUMNS)


def power_of(rows: pd.DataFrame, measured: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """What a meter read during the runs of `rows`."""
    runs = rows["run_id"].dropna() if "run_id" in rows else []
    watts = [every[every["metric"].isin(["power"]) & every["run_id"].isin(runs)] for every in measured]
    return pd.concat([found for found in watts if len(found)] or [pd.DataFrame()], ignore_index=True)


def _compared(rows: pd.DataFrame, baseline: str, trim: Trim) -> pd.DataFrame:
    rows = rows.rename(columns={"n": "n_"})  # as `summarize` names such a factor
    return with_counts(compare(rows, baseline, trim=trim, missing_ok=True), rows, trim)


def with_counts(table: pd.DataFrame, rows: pd.DataFrame, trim: Trim) -> pd.DataFrame:
    """The result of `compare`, with its origin and `n`, the guest's number of runs or rounds."""
    if table.empty:
        return table
    summary = summarize(rows, trim=trim)
    keys = [name for name in summary.loc[:, :"n"].columns[:-1] if name in table]
    counts = summary.groupby(keys, dropna=False, observed=True)["n"].sum().reset_index()
    alike = dict.fromkeys(keys, object)  # grouping turns an empty column into numbers
    table = table.astype(alike).merge(counts.astype(alike), how="left", on=keys)
    table["n"] = table["rounds"].astype(float).fillna(table["n"])
    if "link" in rows and "link" not in table:
        links = rows.groupby(["board", "benchmark"], observed=True)["link"].first()
        table = table.join(links, on=["board", "benchmark"])
    return (
        table.assign(origin=rows["origin"].iloc[0]) if "origin" in rows and "origin" not in table else table
    )


def _between_runs(rows: pd.DataFrame, names: list[str], baseline: str) -> list[str]:
    """The factors for which each level has separate runs, also in the baseline."""
    if "run_id" not in rows or rows["run_id"].isna().any():
        return []
    base = rows[rows["platform"].isin([baseline])]
    return [
        name
        for name in names
        if name in rows and base[name].nunique() > 1 and base[name].notna().all()
        if rows.groupby("run_id")[name].nunique().max() == 1
    ]


def _level(level: Any) -> str:
    return f"{level:.12g}" if isinstance(level, float) else str(level)


def _system(row: dict[str, Any], options: list[str], baseline: str) -> dict[str, str]:
    """The platform's name, and the options that distinguish this system from the platform's others."""
    platform, network = str(row.get("platform", "")), row.get("network")
    plain = style.platform_look(platform, None, [])
    wired = style.platform_look(platform, str(network), [str(network)]) if network else plain
    given = {name: row[name] for name in options if name in row and not is_default(name, row[name])}
    full = style.with_options(wired, given).name
    name = style.with_options(plain, {"inside": row["inside"]} if "inside" in row else {}).name
    against = "" if baseline == "native" else f" against {style.platform_name(baseline)}"
    meter = f", {row['meter']} meter" if "meter" in row else ""
    setup = (full.removeprefix(plain.name) + meter).removeprefix(", ")
    return {"kind": platform, "platform": name + against, "setup": setup}
