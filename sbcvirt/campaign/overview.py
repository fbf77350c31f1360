"""A campaign in brief: its boards, as a paper's hardware table would list them, and its runs."""

from collections import Counter, defaultdict
from collections.abc import Mapping

import pandas as pd

from sbcvirt.board.facts import Facts, stand_in
from sbcvirt.campaign.index import configuration_key, standing
from sbcvirt.campaign.lines import Json
from sbcvirt.campaign.records import STATUSES, RunRecord
from sbcvirt.campaign.store import Campaign
from sbcvirt.support.codes import Gap

_COLUMNS = [
    "board",
    "origin",
    "stand_in",
    "model",
    "cpu",
    "architecture",
    "word_bits",
    "page_kib",
    "cores",
    "cpu_quota",
    "memory_mib",
]
_COLUMNS += ["last_cache_mib", "link_mbit", "os", "kernel"]
_NOT_FAILED: dict[str, str] = {Gap.SET_ASIDE: "set aside"}


def hardware_table(campaign: Campaign, study: str, live: Mapping[str, Facts] | None = None) -> pd.DataFrame:
    """`live` are boards that have answered, and may have no runs yet."""
    boards: dict[str, Json] = {}
    for run in campaign.runs:
        if run.study == study and run.board_facts:
            facts = campaign.facts[run.board_facts]
            line = boards.setdefault(run.board, {"board": run.board, "origin": run.origin})
            if not facts.get("xen") or "cpu" not in line:  # Dom0 sees only its share
                line |= _with_cpu(facts)
            if speed := campaign.facts.get(run.setup, {}).get("link_mbit"):
                line["link_mbit"] = speed
    for name, seen in (live or {}).items():
        origin = "emulated" if seen.emulated else "measured"
        boards.setdefault(name, {"board": name, "origin": origin} | _with_cpu(seen.stored()))
    return pd.DataFrame([boards[name] for name in sorted(boards)], columns=_COLUMNS)


def runs_table(campaign: Campaign, study: str) -> pd.DataFrame:
    """Count the runs by how they ended. A skipped configuration counts as one."""
    by_configuration: dict[tuple[str, ...], list[RunRecord]] = defaultdict(list)
    for run in campaign.runs:
        if run.study == study:
            key = configuration_key(run.platform, run.factors)
            by_configuration[run.experiment or "", run.board, run.platform, key].append(run)
    counts: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
    for where, runs in by_configuration.items():
        counts[where[:3]].update(_NOT_FAILED.get(run.gap_code or "", run.status) for run in standing(runs))
    endings = [*STATUSES, *_NOT_FAILED.values()]
    lines = [[*where, *(own[ending] or "" for ending in endings)] for where, own in sorted(counts.items())]
    return pd.DataFrame(lines, columns=["experiment", "board", "platform", *endings])


def _with_cpu(facts: Json) -> Json:
    return facts | {"cpu": " + ".join(facts.get("kinds_of_core", ())), "stand_in": stand_in(facts)}
