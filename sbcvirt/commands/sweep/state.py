"""How each of a sweep's jobs last ended, kept in its own folder."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sbcvirt.commands.sweep.grid import Job
from sbcvirt.output.folder import OutputFolder

FINISHED, FAILED, WAITING, RUNNING = "finished", "failed", "waiting", "running"
_FILE, _OWNER = "job.json", "job"


class State(NamedTuple):
    name: str
    error: str = ""


def read(job: Job) -> State:
    """The job's stored state. If its parameters or its notebook have changed, it is waiting again."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        kept = json.loads((job.folder / _FILE).read_bytes())
        if kept["job"] == _identity(job) and (kept["error"] or (job.folder / "report.html").exists()):
            return State(FAILED if kept["error"] else FINISHED, kept["error"])
    return State(WAITING)


def write(job: Job, error: str) -> State:
    text, folder = json.dumps({"job": _identity(job), "error": error}, indent=1), OutputFolder(job.folder)
    folder.write(_OWNER, {_FILE: f"{text}\n".encode()})
    folder.raise_clashes()
    return State(FAILED if error else FINISHED, error)


def forget(job: Job) -> None:
    OutputFolder(job.folder).remove(_OWNER)


def check(job: Job) -> None:
    (folder := OutputFolder(job.folder)).check([_FILE])
    folder.raise_clashes()


def _identity(job: Job) -> dict[str, object]:
    # Without the paths that change when the sweep is started from another folder.
    given = {
        name: value for name, value in job.parameters.items() if name not in ("out", "inventory", "data")
    }
    if data := job.parameters.get("data"):
        given["data"] = str(Path(data).resolve())
    return {"parameters": given, "notebook": hashlib.sha256(job.notebook.read_bytes()).hexdigest()[:12]}
