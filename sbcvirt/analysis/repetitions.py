"""One value per repetition: frames are averaged, instances combined, and the runs of a round averaged."""

import numpy as np
import pandas as pd

from sbcvirt.analysis.grouping import Flags, Groups, Ints, firsts, number, present
from sbcvirt.columns import default_columns
from sbcvirt.support.errors import SbcvirtError, unknown_name


def repetitions(groups: Groups, warmup: int) -> pd.DataFrame:
    """One row per repetition: its `group`, its first `row`, its `value` and its `order`.

    `warm` says whether it is past the warm-up. Where there are frames, there are also `frames_dropped`,
    `frame_min` and `frame_max`.
    """
    rows = groups.rows
    table = pd.DataFrame({"group": groups.ids, "row": rows.index, "value": rows[groups.value]})
    parts = [name for name in present(rows, ("instance", "sample")) if name != groups.value]
    runs = _runs(groups, parts)
    if runs is not None:
        table = _combine(rows, table.assign(run=runs), parts, warmup)
    if present(rows, ["round_id"]):
        table = _by_round(groups, table)
    numbered = present(rows, ["repetition"])
    table = table.assign(order=rows["repetition"].iloc[table["row"]].to_numpy() if numbered else table["row"])
    warm = _past_warmup(table["order"], table["group"].to_numpy(), warmup)
    if "frame_max" in table:
        warm = warm | table["frame_max"].notna().to_numpy()
    if warmup and "frame_max" in table and "run_id" in rows:  # such as the watts of a run that has frames
        framed = rows["run_id"].isin(rows["run_id"][rows["sample"].notna()].dropna())
        warm |= framed.to_numpy()[table["row"]]
    return table.assign(warm=warm)


def _runs(groups: Groups, parts: list[str]) -> Ints | None:
    """Number the rows by the run that they came from. None means that each row is a separate run."""
    rows = groups.rows
    if "run_id" not in rows and not (parts and "repetition" in rows):
        return None
    known = rows.reindex(columns=["run_id", "repetition", "instance", "sample"]).notna()
    inferred = ~known["run_id"] & known["repetition"] & known[parts].any(axis=1)
    alone = np.where(known["run_id"] | inferred, -1, rows.index)
    # The user's groups may be wider than a run's result: one run gives several metrics.
    apart = [*default_columns(rows, groups.value), "campaign", "run_id", "repetition"]
    runs = number(rows, [groups.ids, alone, *(n for n in apart if n in rows and n not in groups.labels)])
    if inferred.any() and pd.Series(number(rows, [runs, *parts])[inferred]).duplicated().any():
        raise SbcvirtError(
            f"Some rows have the same group, repetition and {' and '.join(parts)}, so it is unclear which "
            "ran together. Give each run its own `repetition` number, or add a run_id column."
        )
    return runs


def _combine(rows: pd.DataFrame, table: pd.DataFrame, parts: list[str], warmup: int) -> pd.DataFrame:
    runs = table["run"].to_numpy()
    result = table.iloc[firsts(runs)].reset_index(drop=True)
    if len(result) == len(table) and "sample" not in parts:
        return result
    table["stream"] = number(rows, [runs, "instance"]) if "instance" in parts else runs
    run_of_stream = runs[firsts(table["stream"].to_numpy())]
    if "sample" in parts:
        warm = _past_warmup(rows["sample"], table["stream"].to_numpy(), warmup)
        frames = table["value"].where(warm & rows["sample"].notna()).groupby(runs)
        result["frames_dropped"] = np.bincount(runs[~warm], minlength=len(result))
        result["frame_min"], result["frame_max"] = frames.min(), frames.max()
        table = table[warm]

    # Adding in order of size makes the last digits independent of the order of the rows.
    # This uses NumPy, because groupby takes 50% longer for a million instances.
    table = table.iloc[np.argsort(table["value"].to_numpy())]
    means = np.bincount(table["stream"], table["value"]) / np.bincount(table["stream"])
    order = np.argsort(means)
    totals = np.bincount(run_of_stream[order], means[order])
    how = rows.reindex(columns=["combine"])["combine"].iloc[result["row"]]
    for unknown in set(how.dropna().unique()) - {"sum", "mean", ""}:
        raise unknown_name("way to combine instances", unknown, ("sum", "mean"))
    return result.assign(value=np.where(how.isin(["sum"]), totals, totals / np.bincount(run_of_stream)))


def _by_round(groups: Groups, table: pd.DataFrame) -> pd.DataFrame:
    """A system's runs in one round share one start of its guest, so they are not independent."""
    rows = groups.rows.iloc[table["row"]]
    alone = np.where(rows["round_id"].isna(), table["row"], -1)
    apart = [name for name in default_columns(rows, groups.value) if name not in groups.labels]
    starts = number(rows, [table["group"].to_numpy(), alone, "round_id", *apart])
    ways = {"value": "mean", "frames_dropped": "sum", "frame_min": "min", "frame_max": "max"}
    return table.groupby(starts).agg({name: ways.get(name, "first") for name in table})


def _past_warmup(order: pd.Series, series: Ints, count: int) -> Flags:
    """False for the first `count` of each series, unless that is all of it."""
    if not count:
        return np.ones(len(order), bool)
    ranks = order.groupby(series).rank(method="dense").astype(float)
    return ~np.asarray((ranks <= count) & (ranks.groupby(series).transform("max") > count))
