"""Statistics of each run's frame times: mean, percentiles, worst case and missed deadlines."""

from collections.abc import Iterator, Sequence
from numbers import Real

import numpy as np
import pandas as pd

from sbcvirt.analysis.grouping import Floats, Ints, firsts, number
from sbcvirt.support.errors import SbcvirtError
from sbcvirt.units import readings

_UNITS = {"missed": "%", "longest_streak": "count"}


def frame_statistics(
    rows: pd.DataFrame, deadline: float, warmup: int = 0, percentiles: Sequence[float] = (50, 95, 99)
) -> pd.DataFrame:
    """One row for each run and `statistic` of its frames, which are the rows that have a `sample`.

    The statistics are `mean`, `max`, one such as `p99` for each percentile, `missed` (the percentage of
    frames that took longer than `deadline`) and `longest_streak` (of such frames). The first `warmup` frames
    of each run that has more are left out. A gap becomes a gap for each statistic.

    The deadline is in seconds, and times in another unit, such as ms, are converted to seconds. After a
    warm-up, `sample` is 1, which stops the rule `warmup:N` from dropping a second warm-up.
    """
    if not (isinstance(deadline, Real) and deadline > 0):
        raise SbcvirtError(
            f"The deadline must be a positive time in seconds, such as 1 / 30, not {deadline!r}."
        )
    if not (isinstance(warmup, int | np.integer) and warmup >= 0):
        raise SbcvirtError(f"warmup must be a whole number of frames, not {warmup!r}.")
    if not all(isinstance(percent, Real) and 0 <= percent <= 100 for percent in percentiles):
        raise SbcvirtError(f"Percentiles must be numbers from 0 to 100, not {list(percentiles)}.")
    rows = rows.reindex(columns=rows.columns.union(["value", "unit", "sample", "gap"], sort=False))
    measured = rows["value"].notna()
    frames, gaps = rows[measured & rows["sample"].notna()], rows[~measured & rows["gap"].notna()]
    if measured.any() and frames.empty:
        raise SbcvirtError("These rows have no frames. Give each frame a row, with its number in `sample`.")

    runs = number(frames, [name for name in frames if name not in ("value", "sample")])
    names = ["mean", "max", *(f"p{percent:g}" for percent in percentiles), *_UNITS]
    heads = pd.concat([frames.iloc[firsts(runs)], gaps]).drop(columns="sample")
    sizes = [_seconds_in(unit) for unit in heads["unit"]]
    heads["unit"] = ["s" if size else unit for size, unit in zip(sizes, heads["unit"], strict=True)]
    values = [
        _statistics(times * (size or 1), deadline, warmup, percentiles)
        for times, size in zip(_in_order(frames, runs), sizes, strict=False)  # the gaps come last
    ]
    table = heads.iloc[np.repeat(np.arange(len(heads)), len(names))].reset_index(drop=True)
    table["statistic"] = pd.Series(names * len(heads), dtype=str)
    table["value"] = np.append(values, np.full(len(gaps) * len(names), np.nan))
    table["unit"] = [
        _UNITS.get(name, unit) for name, unit in zip(table["statistic"], table["unit"], strict=True)
    ]
    return table.assign(better="lower", **({"sample": 1} if warmup else {}))


def _seconds_in(unit: object) -> float | None:
    return dict(readings(str(unit))).get("s")


def _in_order(frames: pd.DataFrame, runs: Ints) -> Iterator[Floats]:
    """Each run's times, from its first frame to its last."""
    try:
        samples, times = (frames[name].to_numpy(dtype=float) for name in ("sample", "value"))
    except (TypeError, ValueError) as error:
        raise SbcvirtError(f"The columns sample and value must contain only numbers: {error}.") from None
    order = np.lexsort([samples, runs])
    same_run = np.diff(runs[order]) == 0
    if (same_run & (np.diff(samples[order]) == 0)).any():
        raise SbcvirtError(
            "Some frames of a run have the same `sample`. If they are from different runs, add a column "
            "`repetition` or `run_id`."
        )
    if len(order):
        yield from np.split(times[order], np.flatnonzero(~same_run) + 1)


def _statistics(times: Floats, deadline: float, warmup: int, percentiles: Sequence[float]) -> list[float]:
    times = times[warmup:] if len(times) > warmup else times
    late = times > deadline
    edges = np.flatnonzero(np.diff(late, prepend=False, append=False))
    streak = (edges[1::2] - edges[::2]).max(initial=0)
    return [times.mean(), times.max(), *np.percentile(times, percentiles), 100 * late.mean(), streak]
