"""What each line of a campaign must have, so that other code can rely on it. Extra keys are allowed."""

from collections.abc import Mapping

from pydantic_core import CoreSchema, SchemaValidator, ValidationError
from pydantic_core import core_schema as cs

from sbcvirt.campaign.lines import Json
from sbcvirt.campaign.records import Kind, RunRecord
from sbcvirt.columns import DIRECTIONS

KINDS_OF_FACTS = ("board_facts", "protocol", "setup", "source")  # the keys of a run that refer to facts

_TEXT, _NUMBER, _TRUTH = cs.str_schema(strict=True), cs.float_schema(strict=True), cs.bool_schema(strict=True)
_WHOLE = cs.int_schema(strict=True, gt=-(2**63), lt=2**63)
_VALUE = cs.float_schema(strict=True, allow_inf_nan=False)
_CELL = cs.nullable_schema(cs.union_schema([_TEXT, _NUMBER, _TRUTH], mode="left_to_right"))
_TEXT_OR_NULL, _NUMBER_OR_NULL = cs.nullable_schema(_TEXT), cs.nullable_schema(_NUMBER)


def _object(needed: Mapping[str, CoreSchema], optional: Mapping[str, CoreSchema] | None = None) -> CoreSchema:
    fields = {**needed, **(optional or {})}
    return cs.typed_dict_schema(
        {name: cs.typed_dict_field(kind, required=name in needed) for name, kind in fields.items()}
    )


def _by_name(kind: CoreSchema) -> CoreSchema:
    return cs.dict_schema(values_schema=kind)


_SCHEMAS = {
    "manifest": _object({"format": _WHOLE, "id": _TEXT}),
    "facts": _object({"id": _TEXT, "facts": cs.dict_schema()}),
    "raw": _object(
        {
            "run_id": _TEXT,
            "outputs": cs.list_schema(
                _object(
                    {"stdout": _TEXT},
                    dict.fromkeys(("stderr", "role", "benchmark", "command", "added"), _TEXT)
                    | {"files": _by_name(_TEXT), "too_large": cs.list_schema(_TEXT)},
                )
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
        dict.fromkeys(("command", "prepare", "server", "server_prepare", "pilot"), _TEXT_OR_NULL),
    ),
    "board_facts": _object(
        {},
        {
            **dict.fromkeys(("model", "architecture", "identity", "os", "kernel"), _TEXT),
            **dict.fromkeys(("word_bits", "page_kib", "cpu_quota", "last_cache_mib"), _NUMBER_OR_NULL),
            **dict.fromkeys(("cores", "memory_mib"), _NUMBER),
            **dict.fromkeys(("xen", "emulated"), _TRUTH),
            "virtual": _TEXT_OR_NULL,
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

# The extra keys that the facts must have if the run was measured on a board.
_OF_A_RUN = {
    "protocol": {"command"},
    "board_facts": {"model", "architecture", "cores", "kinds_of_core", "memory_mib", "xen", "emulated"},
    "setup": {"core", "governor", "tool_version"},
}
_OF_A_PROCESS = {"role", "benchmark", "instance", "command", "stderr", "exit"}
_WITH_READINGS = {"began", "seconds", "settle_seconds", "frames", "interval", "idle", "problem"}


class Invalid(ValueError):
    """Its message is the rest of a sentence that begins with "it"."""


def read_run(line: Json) -> RunRecord:
    try:
        return RunRecord.from_json(line)
    except KeyError as error:
        raise Invalid(f"has no `{error.args[0]}`") from None
    except ValidationError as error:
        raise _invalid(error) from None


def checked(kind: str, content: Json) -> Json:
    """Check the manifest, one kind of facts, or a line of any log but runs.jsonl."""
    try:
        _VALIDATORS[kind].validate_python(content)
    except ValidationError as error:
        raise _invalid(error) from None
    if kind == "power" and "readings" in content:
        _require(content, _WITH_READINGS)
    for output in content["outputs"] if kind == "raw" else ():
        if output.keys() & {"command", "exit"}:
            _require(output, _OF_A_PROCESS, " in one of its `outputs`")
    return content


def check_facts(kind: str, facts: Json, run: RunRecord) -> None:
    checked(kind, facts)
    if run.kind is Kind.RUN:
        _require(facts, _OF_A_RUN.get(kind, set()))
    if kind == "protocol" and not facts["metrics"].get(facts["benchmark"]):
        raise Invalid("has no `metrics` of its benchmark")


def check_results(run: RunRecord, protocol: Json) -> None:
    metrics = protocol["metrics"]
    for benchmark, metric, *_ in run.values:
        declared = metrics.get(benchmark, ())
        if metric not in declared and "*" not in declared:
            raise Invalid(
                f"has a value of {benchmark!a:.40} {metric!a:.40}, which its `protocol` does not declare"
            )
    for benchmark in run.left_out:
        if benchmark not in metrics:
            raise Invalid(f"has {benchmark!a:.40} in `left_out`, which its `protocol` does not declare")


def _require(content: Json, keys: set[str], where: str = "") -> None:
    if lacking := keys - content.keys():
        raise Invalid(f"has no `{min(lacking)}`{where}")


def _invalid(error: ValidationError) -> Invalid:
    first = error.errors()[0]
    key = first["loc"][0]
    if first["type"] == "missing" and len(first["loc"]) == 1:
        return Invalid(f"has no `{key}`")
    shown = ascii(first["input"])
    return Invalid(f"has a wrong `{key}` (at {shown if len(shown) <= 40 else shown[:37] + '...'})")
