"""The record of one run, which is a line of runs.jsonl. docs/reference/data.md explains each key."""

import secrets
from dataclasses import dataclass, field, fields, replace
from enum import Enum, auto
from typing import Annotated, Any, Literal, NamedTuple, get_args

from pydantic import Field, StrictBool, StrictFloat, StrictInt, StrictStr, TypeAdapter

from sbcvirt.support.codes import Gap, gap_code_of, health_code_of

Status = Literal["ok", "failed", "timed out", "board lost", "skipped"]
STATUSES: tuple[Status, ...] = get_args(Status)
Cell = StrictStr | StrictBool | StrictInt | StrictFloat | None
Whole = Annotated[StrictInt, Field(gt=-(2**63), lt=2**63)]


class Value(NamedTuple):
    benchmark: StrictStr
    metric: StrictStr
    variant: StrictStr
    instance: Whole | None
    sample: Whole | None
    value: Annotated[StrictFloat, Field(allow_inf_nan=False)]


class Kind(Enum):
    NOT_RUN = auto()  # it was skipped, or failed before its benchmark had ended
    RUN = auto()
    IMPORTED = auto()  # from a log or a table


@dataclass(slots=True, kw_only=True)
class RunRecord:
    kind: Kind = Kind.NOT_RUN
    run_id: StrictStr = field(default_factory=lambda: secrets.token_hex(6))
    study: StrictStr | None
    experiment: StrictStr | None
    board: StrictStr
    platform: StrictStr
    factors: dict[str, Cell]
    repetition: Annotated[Whole, Field(gt=0)] | None
    revises: StrictStr | None = None
    sets_aside: StrictBool | None = None  # only on a note: it sets that run aside, or brings it back

    status: Status
    reason: StrictStr = ""
    gap_code: StrictStr | None = None
    values: list[Value] = field(default_factory=list)
    left_out: dict[str, StrictStr] = field(default_factory=dict)

    started: StrictStr | None = None
    seconds: StrictFloat = 0
    benchmark_seconds: StrictFloat | None = None
    exit: StrictInt | None = None
    skew: StrictFloat | None = None
    boot: StrictStr | None = None
    origin: StrictStr | None = None
    health: StrictStr | None = None
    health_code: StrictStr | None = None
    celsius: StrictFloat | None = None
    host_cpu: StrictFloat | None = None
    guest_start: StrictStr | None = None
    round_id: StrictStr | None = None
    guest_seconds: StrictFloat | None = None
    guest_memory: StrictInt | None = None
    guest_image: StrictInt | None = None
    daemon_memory: StrictInt | None = None

    imported: StrictStr | None = None
    columns: dict[str, Cell] | None = None  # only if it was imported or merged

    # Ids in facts.jsonl, which the store gives, and in power.jsonl.
    protocol: StrictStr = ""
    board_facts: StrictStr | None = None
    setup: StrictStr | None = None
    source: StrictStr | None = None
    power: StrictStr | None = None

    other: dict[str, Any] = field(default_factory=dict)  # unknown keys, which are kept in a copy
    aside: str = ""  # why the user has set it aside. It is not written: the store takes it from the notes

    @classmethod
    def from_json(cls, line: dict[str, Any]) -> "RunRecord":
        """Raises ValidationError, or KeyError with a key that is missing from the line."""
        kind = Kind.RUN if "exit" in line else Kind.NOT_RUN
        if "source" in line or "imported" in line:
            kind = Kind.IMPORTED
        if not line.keys() >= _NEEDED[kind]:
            raise KeyError(min(_NEEDED[kind] - line.keys()))
        other = {key: line[key] for key in line.keys() - _KEYS}
        run = _VALIDATOR.validate_python(line | {"kind": kind, "other": other, "aside": ""})
        if run.sets_aside is not None and not (run.revises and run.repetition):
            raise KeyError("repetition" if run.revises else "revises")
        if run.status == "ok" and not (run.repetition and "values" in line):
            raise KeyError("values" if run.repetition else "repetition")
        if run.status != "ok" and not run.gap_code:
            run.gap_code = gap_code_of(run.reason, run.status)
        if run.health and not run.health_code:
            run.health_code = health_code_of(run.health)
        return run

    @property
    def first_id(self) -> str:
        """The id of the run's first record, under which its raw output is stored."""
        return self.revises or self.run_id

    @property
    def shown_id(self) -> str:
        """The id that the run has in its rows."""
        return str((self.columns or {}).get("run_id") or self.run_id)

    def withdrawn(self, reason: str, code: Gap) -> "RunRecord":
        """The same run as a failure, with none of its values."""
        return replace(
            self, status="failed", reason=reason, gap_code=code, values=[], left_out={}, power=None
        )

    def to_json(self) -> dict[str, Any]:
        always = _NEEDED[self.kind] | _WRITTEN[self.kind] | ({"values"} if self.status == "ok" else set())
        cells = ((name, getattr(self, name)) for name in _KEYS)
        return self.other | {
            name: cell for name, cell in cells if name in always or cell != getattr(_BLANK, name)
        }


_VALIDATOR = TypeAdapter(RunRecord)
_UNWRITTEN = ("kind", "other", "aside")
_KEYS = dict.fromkeys(each.name for each in fields(RunRecord) if each.name not in _UNWRITTEN).keys()
_BLANK = RunRecord(
    study=None, experiment=None, board="", platform="", factors={}, repetition=None, status="ok"
)
_OF_ALL = {"run_id", "study", "experiment", "board", "platform", "factors", "repetition", "status", "reason"}
_OF_ALL |= {"protocol"}
_OF_A_RUN = {"boot", "origin", "seconds", "guest_start", "health", "host_cpu", "left_out"}
_NEEDED = {
    Kind.NOT_RUN: _OF_ALL,
    Kind.RUN: _OF_ALL | _OF_A_RUN | {"board_facts", "setup"},
    Kind.IMPORTED: _OF_ALL | {"source", "origin", "columns"},
}
_WRITTEN = {Kind.NOT_RUN: set(), Kind.RUN: {"exit", "skew", "celsius", "values"}, Kind.IMPORTED: {"values"}}
