"""How a study's rows were measured: their origins, versions, commands, health and warnings."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime

import pandas as pd

from sbcvirt.analysis import spoiling
from sbcvirt.analysis.diagnosis import TOO_FEW, diagnose
from sbcvirt.analysis.display import describe
from sbcvirt.analysis.trimming import Trim
from sbcvirt.benchmarks.startup import COST_BENCHMARKS
from sbcvirt.campaign.index import revised
from sbcvirt.campaign.records import RunRecord
from sbcvirt.campaign.store import Campaign
from sbcvirt.columns import RESERVED
from sbcvirt.figures.style import platform_name
from sbcvirt.platforms import HOSTS

_SCRIPTS = ("server_prepare", "server", "prepare", "command")


def origins(rows: pd.DataFrame) -> pd.DataFrame:
    """Each board and platform with its origin and profile, once."""
    columns = ["board", "origin", "model", "stand_in", "profile", "platform"]
    found = rows.reindex(columns=columns).drop_duplicates().astype(object)
    return found.fillna({"origin": "imported", "model": "", "stand_in": "", "profile": ""}).astype(str)


def versions(rows: pd.DataFrame, campaign: Campaign) -> pd.DataFrame:
    tools = rows.reindex(columns=["board", "benchmark", "tool_version"]).dropna().drop_duplicates()
    lines = dict.fromkeys(tools.itertuples(index=False, name=None))
    for run in _runs(rows, campaign):
        for name, version in campaign.facts.get(run.setup, {}).items():
            if version and name != "tool_version" and name.endswith(("_version", "_kernel")):
                part = name.removesuffix("_version").replace("_", " ")
                lines[run.board, f"{platform_name(run.platform)}: {part}", version] = None
    return pd.DataFrame(list(lines), columns=["board", "software", "version"]).astype(str)


def commands(rows: pd.DataFrame, campaign: Campaign) -> pd.DataFrame:
    """One row for each experiment and protocol, with the boards that followed it."""
    boards: dict[tuple[str, str], set[str]] = {}
    for run in _runs(rows, campaign):
        boards.setdefault((str(run.experiment), run.protocol), set()).add(run.board)
    return pd.DataFrame(
        {
            "experiment": experiment,
            "boards": ", ".join(sorted(names)),
            "settings": ", ".join(f"{name}={value}" for name, value in protocol["settings"].items()),
            **{name: protocol.get(name) or "" for name in ("benchmark", *_SCRIPTS)},
        }
        for (experiment, key), names in boards.items()
        if (protocol := campaign.facts[key]).get("command")
    ).drop_duplicates(ignore_index=True)


def health(measured: Iterable[pd.DataFrame], campaign: Campaign) -> pd.DataFrame:
    """How many of each board's runs that count had which verdict, and how many more were left out."""
    rows = pd.concat([pd.DataFrame(columns=RESERVED), *measured], ignore_index=True).dropna(subset="health")
    started = [(run.board, run.started[:10]) for run in _runs(rows, campaign) if run.started]
    lines = []
    for board, own in rows.groupby("board"):
        kept, gone = spoiling.verdicts(own)
        if kept.empty and gone.empty:
            continue
        tainted, ok = spoiling.having(kept, spoiling.causes_of), int(kept["health_code"].eq("ok").sum())
        days = sorted(day for name, day in started if name == board)
        lines.append(
            {"board": board, "dates": " to ".join(dict.fromkeys(days[:1] + days[-1:])), "runs": len(kept)}
            | {"ok": ok, "unknown": len(kept) - ok - len(tainted)}
            | {"tainted": len(tainted), "causes": spoiling.tally(tainted["health"])}
            | {"left out": len(gone), "left out for": spoiling.tally(gone["health"])}
        )
    return pd.DataFrame(lines)


def warnings(rows: pd.DataFrame, trim: Trim) -> pd.DataFrame:
    """Warnings for one experiment's rows, except emulated ones and metrics that have no better direction."""
    found = diagnose(rows[~rows["origin"].isin(["emulated"]) & ~rows["better"].isin(["neither"])], trim=trim)
    if found.empty:
        return pd.DataFrame()
    # "Too few runs" applies to the whole experiment, so it is listed once.
    labels = found.drop(
        columns=["study", "experiment", "board", "unit", "warning", "detail"], errors="ignore"
    )
    where = pd.Series(describe(labels)).mask(found["warning"] == TOO_FEW, found["benchmark"])
    return found.assign(result=where)[["board", "result", "warning", "detail"]].drop_duplicates()


def _runs(rows: pd.DataFrame, campaign: Campaign) -> list[RunRecord]:
    used = set(rows["run_id"].dropna())
    return [run for run in campaign.runs if run.run_id in used]


def costs(values: pd.DataFrame) -> pd.DataFrame:
    """Each platform's start-up time and memory. These are medians, because other activity adds noise."""
    own = values[values["benchmark"].isin(COST_BENCHMARKS) & ~values["platform"].isin(HOSTS)]
    own = own[own["metric"] != "image_size"].fillna({"origin": "imported"}).astype({"value": float})
    medians = own.groupby(["board", "origin", "platform", "metric"], observed=True)["value"].median()
    return medians.rename("median").reset_index()


def round_seconds(campaign: Campaign, study: str) -> dict[str, float]:
    """For each board, the longest of its last rounds. The very last ones are cut short by the time budget."""
    times: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for run in revised(campaign.runs):
        if run.round_id and run.started and run.study == study:
            began = datetime.fromisoformat(run.started).timestamp()
            times[run.board][run.round_id] += [began, began + run.seconds]
    spans = {board: [max(each) - min(each) for each in rounds.values()] for board, rounds in times.items()}
    return {board: max(own[-6:]) for board, own in spans.items()}
