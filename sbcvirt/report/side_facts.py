"""What was recorded differently for the sources or boards of a comparison."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from sbcvirt.benchmarks import BENCHMARKS
from sbcvirt.campaign.store import Campaign
from sbcvirt.columns import WORD_AND_PAGE
from sbcvirt.experiment.protocol import commands_digest
from sbcvirt.figures.style import platform_name
from sbcvirt.report.readable import heading

_OF_ROWS = ("model", "origin", "stand_in", "core", "cores", *WORD_AND_PAGE, "governor", "link", "link_mbit")
_OF_A_BENCHMARK = {"tool_version": "Version of {}", "sizes": "Settings of {}"}
_OF_A_BOARD = (
    "architecture",
    "top_mhz",
    "cpu_quota",
    "memory_mib",
    "last_cache_mib",
    "os",
    "kernel",
    "cgroup_version",
)
_OF_A_SETUP = ("mtu", "wiring", "mount", "guest_root", "image_digest")
_NO_QUOTA = "none"


def differences(rows: pd.DataFrame, campaigns: Mapping[str, Campaign]) -> pd.DataFrame:
    """A row for each fact, and a column for each side. A missing fact does not count as a difference."""
    rows = rows.dropna(subset="value")
    keys = [name for name in ("source", "board") if name in rows and rows[name].nunique() > 1]
    facts: dict[str, dict[str, dict[str, None]]] = defaultdict(lambda: defaultdict(dict))
    sides = []
    for key, own in rows.groupby(keys, observed=True) if keys else []:
        sides.append(side := ", ".join(dict.fromkeys(map(str, key))))
        for fact, value in (*_of_rows(own), *_of_runs(own, campaigns.get(own["source"].iloc[0]))):
            if not pd.isna(value) and value not in ("", "unknown"):
                facts[fact][side][f"{value:g}" if isinstance(value, float) else str(value)] = None
    lines = [
        [fact, *("; ".join(seen.get(side, ())) for side in sides)]
        for fact, seen in facts.items()
        if len({frozenset(values) for values in seen.values()}) > 1
    ]
    return pd.DataFrame(lines, columns=["What differs", *sides])


def _of_rows(rows: pd.DataFrame) -> Iterator[tuple[str, Any]]:
    for name in rows.filter(_OF_ROWS):
        yield from ((heading(name), value) for value in rows[name].unique())
    for name in rows.filter(_OF_A_BENCHMARK) if "benchmark" in rows else ():
        for benchmark, value in rows[["benchmark", name]].drop_duplicates().itertuples(index=False):
            yield _OF_A_BENCHMARK[name].format(benchmark), value


def _of_runs(rows: pd.DataFrame, campaign: Campaign | None) -> Iterator[tuple[str, Any]]:
    if campaign is None or "run_id" not in rows:
        return
    used = set(rows["run_id"])
    kinds = dict.fromkeys(
        (run.platform, run.board_facts, run.setup, run.protocol)
        for run in campaign.runs
        if run.run_id in used
    )
    for platform, of_board, of_setup, of_protocol in kinds:
        if (protocol := campaign.facts[of_protocol]).get("command") and protocol[
            "benchmark"
        ] not in BENCHMARKS:
            yield f"Checksum of the commands of {protocol['benchmark']}", commands_digest(protocol)
        board = campaign.facts.get(of_board or "", {})
        board = board | ({"cpu_quota": board["cpu_quota"] or _NO_QUOTA} if "cpu_quota" in board else {})
        yield from ((heading(name), board.get(name)) for name in _OF_A_BOARD)
        for name, value in campaign.facts.get(of_setup or "", {}).items():
            if name in _OF_A_SETUP or (name.endswith(("_version", "_kernel")) and name != "tool_version"):
                yield f"{heading(name)} ({platform_name(platform)})", value
