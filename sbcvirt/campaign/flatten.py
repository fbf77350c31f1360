"""Turn a campaign's records into one row per measurement."""

import re
from collections import defaultdict
from collections.abc import Iterator
from operator import attrgetter
from typing import Any

import pandas as pd

from sbcvirt.board.facts import stand_in
from sbcvirt.campaign.defaults import Factors, default_factors, factors_of, with_default_options
from sbcvirt.campaign.index import configuration_key, standing
from sbcvirt.campaign.lines import Json
from sbcvirt.campaign.records import Kind, RunRecord
from sbcvirt.campaign.store import Campaign, in_bulk
from sbcvirt.columns import BETTER_BY_UNIT, CORE, POWER, RESERVED, WORD_AND_PAGE, factors
from sbcvirt.meters import energy
from sbcvirt.support.codes import Gap, gap_code_of

_OF_A_RUN: tuple[str, ...] = ("repetition", "run_id", "boot", "guest_start", "round_id", "origin")
_OF_A_RUN += ("health", "health_code", "host_cpu")
_of_a_run = attrgetter(*_OF_A_RUN)
_OF_A_VALUE = ("instance", "sample", "value")
_COUNTS = ("repetition", "instance", "sample")


def from_campaign(
    campaign: Campaign, runs: list[RunRecord] | None = None, varied: Factors | None = None
) -> pd.DataFrame:
    """The rows of `runs`, or of all runs, including gaps.

    Each row has a value for every option that is a factor of its experiment. The factors are those in
    `varied`, or else those of these runs.
    """
    runs = campaign.runs if runs is None else runs
    power = campaign.power() if any(run.power for run in runs) else {}
    table = _Table(campaign, power, varied or factors_of(runs))
    with in_bulk():
        for group in _in_order(runs):
            table.add(group)
        rows = table.frame()
    own = factors(rows.columns)
    rows = rows.reindex(columns=[*CORE, *own, *RESERVED[len(CORE) :]])
    for column in [*own, *_COUNTS, "cores", *WORD_AND_PAGE]:
        # If a factor is empty in some rows, pandas would turn 4 into 4.0.
        if rows[column].dtype.kind == "f" and (rows[column].dropna() % 1 == 0).all():
            rows[column] = rows[column].astype("Int64")
    return with_default_options(rows).astype({"value": float})


def _in_order(runs: list[RunRecord]) -> Iterator[list[RunRecord]]:
    """The runs that count, one list for each configuration, ordered by repetition."""
    by_configuration: dict[tuple[str, ...], list[RunRecord]] = defaultdict(list)
    for run in runs:
        key = configuration_key(run.platform, run.factors)
        # Imported runs have no study, and a merged campaign's repetitions never replace another's.
        if run.kind is Kind.IMPORTED:
            order, whence = f"{run.repetition or 0:09}", run.run_id
        else:
            order, whence = "", str((run.columns or {}).get("campaign", ""))
        by_configuration[run.study or "", run.experiment or "", run.board, key, order, whence].append(run)
    return filter(None, (standing(by_configuration[group]) for group in sorted(by_configuration)))


class _Table:
    """Most columns are alike in many rows, so each such pattern is worked out and kept once."""

    def __init__(self, campaign: Campaign, power: dict[str, Json], varied: Factors) -> None:
        self._campaign, self._power, self._varied = campaign, power, varied
        self._defaults: Json = {}  # of the configuration that is being added
        self._kinds: dict[Any, dict[Any, dict[Any, int]]] = defaultdict(lambda: defaultdict(dict))
        self._patterns: list[Json] = []
        self._rows: list[tuple[Any, ...]] = []  # a pattern's number, _OF_A_RUN and _OF_A_VALUE

    def add(self, runs: list[RunRecord]) -> None:
        """Add the runs of one configuration."""
        first, self._defaults = runs[0], default_factors(runs, self._varied, self._campaign.facts)
        options = repr((first.factors, self._defaults))
        kinds = self._kinds[first.study, first.experiment, first.board, first.platform, options]
        for run in runs:
            own, said = _of_a_run(run), ""
            if run.columns:  # an imported or merged run has its own values for these columns
                own = tuple(map(run.columns.get, _OF_A_RUN, own))
                said = repr({name: cell for name, cell in run.columns.items() if name not in _OF_A_RUN})
            self._add(run, own, kinds[said, run.protocol, run.board_facts, run.setup])

    def _add(self, run: RunRecord, own: tuple[Any, ...], known: dict[Any, int]) -> None:
        for benchmark, metric, variant, instance, sample, value in run.values:
            if (key := (benchmark, metric, variant)) not in known:
                known[key] = self._pattern(run, self._metric(run, benchmark, metric) | _variant(variant))
            self._rows.append((known[key], *own, instance, sample, value))
        if run.status == "ok" and not run.left_out and not run.power:
            return
        for particular, reading in (*self._gaps(run), *_power_values(self._power.get(run.power or ""))):
            if (text := repr(particular)) not in known:
                known[text] = self._pattern(run, particular)
            self._rows.append((known[text], *own, None if reading is None else 1, None, reading))

    def frame(self) -> pd.DataFrame:
        if not self._rows:
            return pd.DataFrame()
        own = pd.DataFrame(self._rows, columns=["pattern", *_OF_A_RUN, *_OF_A_VALUE])
        own = own.astype({name: float for name in _COUNTS if own[name].isna().all()})
        alike = pd.DataFrame(self._patterns).take(own.pop("pattern")).reset_index(drop=True)
        return pd.concat([alike.drop(columns=own.columns, errors="ignore"), own], axis=1)

    def _pattern(self, run: RunRecord, particular: Json) -> int:
        facts = self._campaign.facts
        protocol = facts[run.protocol]
        board, setup = facts.get(run.board_facts, {}), facts.get(run.setup, {})
        shared = {
            **run.factors,
            **self._defaults,
            **{name: getattr(run, name) for name in ("board", "platform", "study", "experiment")},
            **{name: setup.get(name) for name in ("core", "governor", "tool_version", "link", "link_mbit")},
            "oversubscribed": setup.get("oversubscribed"),
            **{name: board.get(name) for name in ("model", "cores", *WORD_AND_PAGE)},
            "stand_in": stand_in(board),
            **{name: protocol[name] for name in ("profile", "combine")},
            "campaign": self._campaign.manifest["id"],
            "sizes": _sizes(protocol, particular.get("unit")),
        }
        if "cpu_governor" in run.factors:
            shared["governor"] = None  # varied on purpose, so it must not block comparisons
        self._patterns.append(shared | (run.columns or {}) | particular)
        return len(self._patterns) - 1

    def _metric(self, run: RunRecord, benchmark: str, metric: str) -> Json:
        protocol = self._campaign.facts[run.protocol]
        declared = protocol["metrics"][benchmark]
        unit, better = declared.get(metric) or declared["*"]
        ran_beside = {"tool_version": None, "combine": "mean"} if benchmark != protocol["benchmark"] else {}
        return {"benchmark": benchmark, "metric": metric, "unit": unit, "better": better, **ran_beside}

    def _gaps(self, run: RunRecord) -> Iterator[tuple[Json, None]]:
        protocol = self._campaign.facts[run.protocol]
        missing = run.left_out if run.status == "ok" else {protocol["benchmark"]: run.reason}
        for benchmark, reason in missing.items():
            for metric in protocol["metrics"][benchmark]:
                gap = {"gap": reason, "gap_code": str(run.gap_code or gap_code_of(reason))}
                yield self._metric(run, benchmark, metric) | gap, None


def _sizes(protocol: Json, unit: str | None) -> str:
    """A rate means the same at whatever size a pilot chose, so two campaigns' rates can be compared."""
    is_rate = BETTER_BY_UNIT.get(str(unit)) == "higher"
    chosen = {protocol["pilot"]: "auto"} if is_rate and protocol.get("pilot") else {}
    return ", ".join(f"{name}={value}" for name, value in (protocol["settings"] | chosen).items())


def _power_values(entry: Json | None) -> Iterator[tuple[Json, float | None]]:
    if not entry:
        return
    # Watts at the wall and of a CPU differ, so what is measured is a factor. Kinds of meter must agree too.
    meter = {"benchmark": POWER, "meter": entry["measures"], "tool_version": entry["kind"]}
    for metric, unit in energy.UNITS.items():
        row = meter | {"metric": metric, "unit": unit, "better": "lower", "combine": "mean"}
        if metric in entry["values"]:
            yield row, entry["values"][metric]
        elif metric in entry["gaps"]:
            yield row | {"gap": entry["gaps"][metric], "gap_code": Gap.NO_POWER.value}, None


def _variant(text: str) -> Json:
    pairs = [part.partition("=") for part in text.split(";") if part]
    return {name: int(v) if re.fullmatch("0|[1-9][0-9]{0,17}", v) else v for name, _, v in pairs}
