"""What each line of a campaign must hold, so that no other code has to doubt it. Further keys are free.

Each check gives the rest of a sentence that begins with "it", or nothing if all is well.
"""

from collections.abc import Mapping
from typing import Any

from pydantic_core import CoreSchema, SchemaValidator, ValidationError
from pydantic_core import core_schema as cs

from sbcvirt.campaign.records import Record
from sbcvirt.columns import DIRECTIONS

STATUSES = ("ok", "failed", "timed out", "board lost", "skipped")
KINDS_OF_FACTS = ("protocol", "board_facts", "setup", "source")  # the keys of a run that name one

_TEXT, _NUMBER, _TRUTH = cs.str_schema(strict=True), cs.float_schema(strict=True), cs.bool_schema(strict=True)
_WHOLE = cs.int_schema(strict=True, gt=-(2**63), lt=2**63)
_VALUE = cs.float_schema(strict=True, allow_inf_nan=False)
_CELL = cs.nullable_schema(cs.union_schema([_TEXT, _NUMBER, _TRUTH], mode="left_to_right"))
_TEXT_OR_NULL, _NUMBER_OR_NULL, _WHOLE_OR_NULL = map(cs.nullable_schema, (_TEXT, _NUMBER, _WHOLE))


def _object(needed: Mapping[str, CoreSchema], optional: Mapping[str, CoreSchema] | None = None) -> CoreSchema:
    fields = {**needed, **(optional or {})}
    return cs.typed_dict_schema(
        {name: cs.typed_dict_field(kind, required=name in needed) for name, kind in fields.items()}
    )


def _by_name(kind: CoreSchema) -> CoreSchema:
    return cs.dict_schema(values_schema=kind)


_SCHEMAS = {
    "manifest": _object({"format": _WHOLE, "id": _TEXT}),
    "runs": _object(
        {
            **dict.fromkeys(("run_id", "board", "platform", "reason", "protocol"), _TEXT),
            **dict.fromkeys(("study", "experiment"), _TEXT_OR_NULL),
            "factors": _by_name(_CELL),
            "repetition": cs.nullable_schema(cs.int_schema(strict=True, gt=0, lt=2**63)),
            "status": cs.literal_schema(list(STATUSES)),
        },
        {
            **dict.fromkeys(("board_facts", "setup", "source", "power", "revises"), _TEXT),
            **dict.fromkeys(("started", "boot", "guest_start", "origin", "health"), _TEXT),
            "seconds": _NUMBER,
            "host_cpu": _NUMBER_OR_NULL,
            "values": cs.list_schema(
                cs.tuple_schema([_TEXT, _TEXT, _TEXT, _WHOLE_OR_NULL, _WHOLE_OR_NULL, _VALUE])
            ),
            "left_out": _by_name(_TEXT),
            "columns": _by_name(_CELL),
        },
    ),
    "facts": _object({"id": _TEXT, "facts": cs.dict_schema()}),
    "raw": _object(
        {
            "run_id": _TEXT,
            "outputs": cs.list_schema(
                _object({"stdout": _TEXT}, dict.fromkeys(("stderr", "role", "benchmark", "command"), _TEXT))
            ),
        }
    ),
    "power": _object(
        {
            **dict.fromkeys(("id", "kind", "measures"), _TEXT),
            "values": _by_name(_VALUE),
            "gaps": _by_name(_TEXT),
        },
        {
            **dict.fromkeys(("began", "seconds", "settle_seconds", "frames"), _NUMBER),
            "interval": _NUMBER_OR_NULL,
            "idle": cs.nullable_schema(cs.tuple_schema([_NUMBER, _NUMBER])),
            "problem": _TEXT,
        },
    ),
    "protocol": _object(
        {
            "benchmark": _TEXT,
            "settings": _by_name(_CELL),
            **dict.fromkeys(("combine", "profile"), _TEXT_OR_NULL),
            "metrics": _by_name(_by_name(cs.tuple_schema([_TEXT, cs.literal_schema(list(DIRECTIONS))]))),
        },
        dict.fromkeys(("command", "prepare", "server"), _TEXT_OR_NULL),
    ),
    "board_facts": _object(
        {},
        {
            **dict.fromkeys(("model", "architecture", "identity", "os", "kernel"), _TEXT),
            **dict.fromkeys(("word_bits", "page_kib", "cpu_quota", "last_cache_mib"), _NUMBER_OR_NULL),
            **dict.fromkeys(("cores", "memory_mib"), _NUMBER),
            **dict.fromkeys(("xen", "emulated"), _TRUTH),
            "kinds_of_core": _by_name(cs.list_schema(_WHOLE)),
        },
    ),
    "setup": _object(
        {},
        {
            **dict.fromkeys(("core", "governor", "link", "guest_kernel"), _TEXT_OR_NULL),
            **{f"{part}_version": _TEXT_OR_NULL for part in ("tool", "engine", "hypervisor", "mpi")},
            **dict.fromkeys(("programs", "pushed", "defaults"), cs.dict_schema()),
            **dict.fromkeys(("link_mbit", "oversubscribed"), _NUMBER_OR_NULL),
            **dict.fromkeys(("guests", "members"), cs.list_schema(cs.dict_schema())),
        },
    ),
    "source": _object({"file": _TEXT, "digest": _TEXT, "runs": _WHOLE}),
}
_VALIDATORS = {kind: SchemaValidator(schema) for kind, schema in _SCHEMAS.items()}

# A run that never began has only the keys known by then. One with an `exit` has run on a board.
_OF_AN_ENDED_RUN = frozenset(
    ("boot", "origin", "seconds", "guest_start", "health", "host_cpu", "left_out", "board_facts", "setup")
)
_IN_ITS_FACTS = {
    "protocol": {"command"},
    "board_facts": {"model", "architecture", "cores", "kinds_of_core", "memory_mib", "xen", "emulated"},
    "setup": {"core", "governor", "tool_version"},
}
_OF_A_PROCESS = frozenset(("role", "benchmark", "instance", "command", "stderr", "exit"))
# Where a line of a log has the first key, it needs the others.
_TOGETHER = {
    "runs": (
        ("exit", _OF_AN_ENDED_RUN),
        ("imported", frozenset(("source", "origin"))),
        ("source", frozenset(("columns",))),
    ),
    "power": (
        (
            "readings",
            frozenset(("began", "seconds", "settle_seconds", "frames", "interval", "idle", "problem")),
        ),
    ),
}


def problem(kind: str, content: Any) -> str:
    """Of the manifest, a line of one of the logs, or one kind of facts, taken alone."""
    try:
        _VALIDATORS[kind].validate_python(content)
    except ValidationError as error:
        first = error.errors()[0]
        key = first["loc"][0]
        if first["type"] == "missing" and len(first["loc"]) == 1:
            return f"has no `{key}`"
        shown = ascii(first["input"])
        return f"has a wrong `{key}` (at {shown if len(shown) <= 40 else shown[:37] + '...'})"
    for key, others in _TOGETHER.get(kind, ()):
        if key in content and not content.keys() >= others:
            return f"has no `{min(others - content.keys())}`"
    for output in content["outputs"] if kind == "raw" else ():
        if output.keys() & {"command", "exit"} and (lacking := _OF_A_PROCESS - output.keys()):
            return f"has no `{min(lacking)}` in one of its `outputs`"
    return ""


def problem_of_facts(kind: str, facts: Record, ended: bool) -> str:
    """As a run takes them, which has `ended` on a board or not."""
    if found := problem(kind, facts):
        return found
    if ended and (lacking := _IN_ITS_FACTS.get(kind, set()) - facts.keys()):
        return f"has no `{min(lacking)}`"
    if kind == "protocol" and not facts["metrics"].get(facts["benchmark"]):
        return "has no `metrics` of its benchmark"
    return ""


def problem_of_results(run: Record, protocol: Record) -> str:
    """Of a run and a protocol that are each sound."""
    if run["status"] == "ok" and not (run["repetition"] and "values" in run):
        return f"is ok, but has no `{'values' if run['repetition'] else 'repetition'}`"
    metrics = protocol["metrics"]
    for value in run.get("values", ()):
        declared = metrics.get(value[0], ())
        if value[1] not in declared and "*" not in declared:
            return f"has a value of {value[0]!a:.40} {value[1]!a:.40}, which its `protocol` does not declare"
    for benchmark in run.get("left_out", ()):
        if benchmark not in metrics:
            return f"has {benchmark!a:.40} in `left_out`, which its `protocol` does not declare"
    return ""
