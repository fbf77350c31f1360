"""Compute a run's watts and joules from its stored readings. docs/reference/power.md has the main rules."""

from collections.abc import Mapping, Sequence
from itertools import groupby, pairwise
from statistics import fmean
from typing import Any, NamedTuple

from sbcvirt.meters.base import FEWEST_INTERVALS, NoReading, Reading, Window

UNITS = {"power": "W", "idle_power": "W", "energy": "J", "frame_energy": "J"}
_SHORT_WAIT_SECONDS = 3  # a shorter wait does not count as a silence, unless a reading failed during it
_MOST_SILENT_SHARE = 0.05
_MOST_COUNTER_WATTS = 2000  # a higher value means that the counter was reset, not that it wrapped


class Span(NamedTuple):
    """The mean watts between two readings of a counter. For a reading in watts, `start` equals `end`."""

    start: float
    end: float
    watts: float


def evaluate(entry: Mapping[str, Any]) -> tuple[dict[str, float], dict[str, str]]:
    """The values of an entry of power.jsonl, and the reason for each value that is missing."""
    settle, seconds = entry["settle_seconds"], entry["seconds"]
    readings = [Reading(*reading) for reading in entry["readings"]]
    # Each metric is the mean watts of a window, times a factor.
    wanted = {"power": ((settle, seconds), 1), "energy": ((0, seconds), seconds)}
    if entry["frames"]:
        wanted["frame_energy"] = ((0, seconds), seconds / entry["frames"])
    if entry["idle"]:
        wanted["idle_power"] = (tuple(entry["idle"]), 1)
    values, gaps = {}, {}
    for metric, (window, factor) in wanted.items():
        try:
            if entry["problem"]:
                raise NoReading(entry["problem"])
            if metric != "idle_power" and seconds < (least := shortest_run(settle, entry["interval"])):
                raise NoReading(
                    f"The run is too short for the meter, which needs {least:g} s. Use a larger workload, "
                    "or lower the meter's `interval` and `settle_seconds` in boards.toml."
                )
            if entry["kind"] == "typed":
                watts = _mean_typed(readings, window if metric == "idle_power" else (0, seconds))
            else:
                watts = mean_watts(readings, window, entry["interval"])
            values[metric] = float(f"{watts * factor:.8g}")
        except NoReading as problem:
            gaps[metric] = str(problem)
    return values, gaps


def shortest_run(settle_seconds: float, interval: float) -> float:
    return settle_seconds + FEWEST_INTERVALS * interval


def mean_watts(readings: Sequence[Reading], window: Window, interval: float) -> float:
    """The mean of the readings inside the window, weighted by time.

    Readings are joined by straight lines. The first and the last are extended to the ends of the window. A
    silence is a wait of over 3 intervals that contains a failed reading or lasts over 3 s.
    """
    start, end = window
    inside = sorted(span for span in spans(readings) if start <= span.start and span.end <= end)
    # A logger may give several readings the same time stamp. Use their mean.
    together = groupby(inside, key=lambda span: (span.start, span.end))
    inside = [Span(*times, fmean(span.watts for span in same)) for times, same in together]
    points = [(time, span.watts) for span in inside for time in (span.start, span.end)]
    failures = [time for time, value in readings if isinstance(value, str)]

    def is_silence(since: float, until: float) -> bool:
        return until - since > FEWEST_INTERVALS * interval and (
            until - since > _SHORT_WAIT_SECONDS or any(since < time < until for time in failures)
        )

    # A counter misses nothing between two of its readings, however far apart.
    edges = [start, *(time for time, _ in points), end]
    silent = sum(b - a for a, b in zip(edges[::2], edges[1::2], strict=True) if is_silence(a, b))
    if len({time for time, _ in points}) < 2 or silent > _MOST_SILENT_SHARE * (end - start):
        raise NoReading(why_silent([r for r in readings if r.time <= end] or readings))
    line = [(start, points[0][1]), *points, (end, points[-1][1])]
    return sum((t2 - t1) * (w1 + w2) / 2 for (t1, w1), (t2, w2) in pairwise(line)) / (end - start)


def spans(readings: Sequence[Reading]) -> list[Span]:
    found = [Span(time, time, value) for time, value in readings if isinstance(value, int | float)]
    counted = [(time, value) for time, value in readings if isinstance(value, list)]
    for (start, before), (end, after) in pairwise(counted):
        if end > start and len(before) == len(after):
            steps = [(new - old) % wrap for (old, _), (new, wrap) in zip(before, after, strict=True)]
            if 0 < (watts := sum(steps) / 1e6 / (end - start)) < _MOST_COUNTER_WATTS:
                found.append(Span(start, end, watts))
    return found


def why_silent(readings: Sequence[Reading]) -> str:
    if reasons := [value for _, value in readings if isinstance(value, str)]:
        return reasons[-1]
    if len(readings) > 1 and not spans(readings):
        return "The meter's energy counter does not increase. Use another meter."
    return (
        "The meter gave too few readings. Check that it stays on, and that your computer does not go to "
        "sleep."
    )


def _mean_typed(readings: Sequence[Reading], window: Window) -> float:
    inside = [reading for reading in readings if window[0] <= reading.time <= window[1]]
    if not (typed := spans(inside)):
        raise NoReading(why_silent(inside))
    return fmean(span.watts for span in typed)
