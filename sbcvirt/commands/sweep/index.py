"""The page that links to all of a sweep's reports."""

import csv
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from sbcvirt.commands.sweep.grid import Job, Sweep
from sbcvirt.commands.sweep.state import State
from sbcvirt.output.folder import OutputFolder

PAGE = "index.html"


def write_index(out: OutputFolder, sweep: Sweep, states: Mapping[Job, State]) -> Path:
    environment = Environment(
        loader=PackageLoader("sbcvirt", "."), autoescape=True, undefined=StrictUndefined
    )
    lines = [
        {"job": job, "state": state, "links": _links(sweep, job), "verdicts": _verdicts(job)}
        for job, state in states.items()
    ]
    text = environment.get_template("commands/sweep/index.html").render(
        sweep=sweep, lines=lines, counts=Counter(state.name for state in states.values())
    )
    out.write("", {PAGE: text.encode(errors="replace")})
    return out.path / PAGE


def _links(sweep: Sweep, job: Job) -> dict[str, str]:
    files = {"report": "report.html", "summary": "summary.csv", "notebook": job.notebook.name}
    folder = job.folder.relative_to(sweep.out).as_posix()
    return {label: f"{folder}/{name}" for label, name in files.items() if (job.folder / name).exists()}


def _verdicts(job: Job) -> Counter[str]:
    with (
        suppress(OSError, ValueError, KeyError, csv.Error),
        (job.folder / "claims.csv").open(encoding="utf-8", newline="") as file,
    ):
        return Counter(claim["verdict"] for claim in csv.DictReader(file))
    return Counter()
