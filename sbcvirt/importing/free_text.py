"""Take out of a campaign all text that a person typed or a program printed, since it may hold a secret.

The lists name the keys that stay, so text under a new or unknown key is removed.
"""

from collections.abc import Collection
from typing import Any

from sbcvirt.benchmarks import BENCHMARKS
from sbcvirt.benchmarks.base import Benchmark
from sbcvirt.campaign.lines import Json
from sbcvirt.campaign.schema import KINDS_OF_FACTS
from sbcvirt.experiment.options import FREE_NAMES, OPTIONS
from sbcvirt.experiment.protocol import SCRIPTS

Line = tuple[Json, Json, Json | None]  # a run as the logs have it: its record, facts and raw output

_GONE = "(not exported)"
_OF_A_RUN = {
    *("run_id", "revises", "study", "experiment", "board", "platform", "factors", "status", "values"),
    *("columns", "started", "imported", "boot", "guest_start", "origin", "health", "power", *KINDS_OF_FACTS),
    *("gap_code", "health_code", "round_id"),
}
_OF_A_PROTOCOL = {
    *("benchmark", "board_is", "combine", "profile", "metrics", "needs", "pilot"),
    *("adapters", "beside", "reading"),  # digests
}
_TYPED = ("image", "engine_args", "command")  # factors that may hold a password, a path or a registry's name
_FREE_SETTINGS = ("script", "path")  # of built-in benchmarks: a shell script, and a part of a URL
_OF_POWER = {"id", "kind", "measures"}


def out_of_runs(entries: list[Line]) -> list[Line]:
    settings: dict[str, str] = {}
    copies: list[Line] = []
    for record, facts, _ in entries:
        run = _only(record, _OF_A_RUN)
        if run["reason"]:
            run["reason"] = f"The reason was not exported ({run['status']})."
        run["factors"] = {
            name: _number(value, settings) if _is_typed(name, value) else value
            for name, value in run["factors"].items()
        }
        if "columns" in run:
            run["columns"] = _only(run["columns"], run["columns"].keys() - {"gap"})
        known = {kind: facts[kind] for kind in KINDS_OF_FACTS if kind in facts}
        if known.get("setup", {}).get("tool_version") and not _built_in(facts["protocol"]):
            known["setup"] = known["setup"] | {
                "tool_version": _number(known["setup"]["tool_version"], settings)
            }
        copies.append((run, known | {"protocol": _protocol(facts["protocol"], settings)}, None))
    return copies


def has_users_text(run: Json, protocol: Json) -> bool:
    """Whether the run's command or output may repeat something that the user typed."""
    ours = _built_in(protocol)
    if not ours or any(protocol.get(key) not in (None, getattr(ours, key)) for key in SCRIPTS):
        return True
    given = protocol["settings"] | run["factors"]
    if given.get("neighbours") not in (None, "none"):  # a neighbour may run a command of the user's
        return True
    return any(
        _is_typed(name, value) or (name in _FREE_SETTINGS and value != ours.settings.get(name))
        for name, value in given.items()
    )


def _is_typed(name: str, value: Any) -> bool:
    """The factor `neighbours` has the neighbours' options within its text."""
    return isinstance(value, str) and (name in _TYPED or any(f"{option}=" in value for option in _TYPED))


def out_of_power(entry: Json) -> Json:
    return _only(entry, _OF_POWER)


def _protocol(protocol: Json, numbered: dict[str, str]) -> Json:
    """A built-in benchmark's scripts are public. A user's settings are as private as the command."""
    ours = _built_in(protocol)
    public = {key for key in SCRIPTS if ours and protocol.get(key) == getattr(ours, key)}
    settings = {
        name: _number(value, numbered)
        if isinstance(value, str)
        and name not in OPTIONS - FREE_NAMES
        and not (ours and name in ours.settings)
        else value
        for name, value in protocol["settings"].items()
    }
    return _only(protocol, _OF_A_PROTOCOL | public) | {"settings": settings}


def _built_in(protocol: Json) -> Benchmark | None:
    """A user's benchmark may have the name of a built-in one. An imported log has no command."""
    ours = BENCHMARKS.get(protocol["benchmark"])
    return ours if ours and protocol.get("command") in (None, ours.command) else None


def _number(text: str, numbered: dict[str, str]) -> str:
    """Number the texts, so that different texts stay different."""
    return numbered.setdefault(text, f"text-{len(numbered) + 1}")


def _only(record: Json, kept: Collection[str]) -> Json:
    return {key: part if key in kept else _without_text(part) for key, part in record.items()}


def _without_text(content: Any) -> Any:
    if isinstance(content, dict):
        return _only(content, ())
    if isinstance(content, list):
        return [_without_text(part) for part in content]
    return _GONE if isinstance(content, str) and content else content
