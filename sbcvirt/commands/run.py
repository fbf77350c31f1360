"""`sbcvirt run`: check, log in while someone can still answer a prompt, then run each notebook."""

import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from sbcvirt.board.board import HICCUP_SECONDS, Board, patiently
from sbcvirt.campaign.store import disk_errors, exclusive, is_campaign
from sbcvirt.inventory.inventory import Inventory
from sbcvirt.notebook import catalogue
from sbcvirt.notebook.declarations import declarations
from sbcvirt.notebook.execution import Task, execute
from sbcvirt.output.folder import OutputFolder
from sbcvirt.report import opening
from sbcvirt.report.page import chart_name, check_report, read_contents, write_report
from sbcvirt.study import outputs
from sbcvirt.study.parameters import names
from sbcvirt.study.several import source_paths
from sbcvirt.support import resources
from sbcvirt.support.errors import SbcvirtError
from sbcvirt.support.progress_display import printable


def run_studies(studies: Sequence[str], parameters: Mapping[str, Any]) -> None:
    notebooks = catalogue.find(studies)
    for notebook in notebooks:
        check(notebook, parameters)
    out = Path(parameters["out"]).expanduser()
    tasks = [Task(notebook, out, parameters) for notebook in notebooks]
    check_folder(tasks)
    boards = names("boards", parameters.get("boards"))
    shipped = all(map(resources.is_shipped, notebooks))
    if boards and (not shipped or any(map(catalogue.is_study, notebooks))):
        log_in(boards, Inventory(parameters.get("inventory")))
    # A user's own notebook may name boards itself, and two studies must never use one board at once.
    recorded = not boards and shipped
    # A larger notebook file takes longer to run, and the longest should start first.
    order = sorted(tasks, key=lambda task: -task.notebook.stat().st_size) if recorded else tasks
    with exclusive(out, "run"):
        errors = execute(order, lambda _, running: recorded and len(running) < cores())
        failures = [str(errors[task]) for task in tasks if task in errors]
        if any(task.reached_its_end for task in tasks):
            try:
                with disk_errors(out):
                    report(out, [task.notebook.stem for task in tasks])
            except SbcvirtError as error:
                failures.append(str(error))
    if failures:
        raise SbcvirtError("\n".join(failures))


def report(out: Path, just_run: Sequence[str] = ()) -> None:
    page = write_report(out, contents := read_contents(out))
    boards = opening.leading(contents.boards, contents.live)
    if answer := opening.as_text(boards):
        print(printable(answer), end="\n\n", flush=True)
    for notebook in (chapter.notebook for chapter in contents.chapters if chapter.notebook.name in just_run):
        for paragraph in (part for each in notebook.findings for part in each.answer.split("\n\n") if part):
            print(printable(opening.filled(paragraph)), end="\n\n", flush=True)
    if first := next((board for board in opening.first_few(boards) if board.lines), None):
        print(f"The answer as a figure: {out / 'exports' / chart_name(1, first)}.png", file=sys.stderr)
    print(f"Open {page}. Its figures and tables are in the same folder.", file=sys.stderr)


def check_folder(tasks: Sequence[Task]) -> None:
    """Find anything that would stop a run from saving its output, before it measures for hours."""
    figures = {notebook: catalogue.figure_names(notebook) for notebook in {task.notebook for task in tasks}}
    folders = {task.out: OutputFolder(task.out) for task in tasks}
    for task in tasks:
        if (data := task.parameters.get("data")) and is_campaign(task.out):
            outputs.refuse_other_campaign(task.out, source_paths(data).values())
        if task.notebook.resolve() in (task.draft.resolve(), task.final.resolve()):
            raise SbcvirtError(f"The run would overwrite {task.notebook}. Choose another --out.")
        folder, name = folders[task.out], task.notebook.stem
        folder.check(file.relative_to(task.out).as_posix() for file in (task.draft, task.final))
        check_report(folder, name)
        if (likely := figures[task.notebook]) is not None:
            outputs.check_study(folder, name, likely)
    for folder in folders.values():
        folder.raise_clashes()


def check(notebook: Path, parameters: Mapping[str, Any]) -> None:
    catalogue.check_parameters(notebook, parameters)
    # A user's own notebook checks itself when it runs: its first cells may not be safe to run twice.
    if resources.is_shipped(notebook) and catalogue.is_study(notebook):
        declarations(notebook, parameters).experiments.selected()


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def log_in(boards: Sequence[str], inventory: Inventory) -> None:
    """Ask for passwords and about new host keys now. The notebook reports a board that fails."""
    errors = []
    for name, entry in [inventory.find(board) for board in boards]:
        try:
            # The first login to a slow board can stall while systemd starts the user's services.
            patiently(partial(Board, name, entry), HICCUP_SECONDS).close()
        except SbcvirtError as error:
            errors.append(str(error))
            continue
        try:
            if entry.peer:
                Board(*inventory.find(entry.peer), as_root=False).close()
        except SbcvirtError as error:
            print(f"The network experiments on {name} will be skipped. {error}", file=sys.stderr)
        if entry.meter:
            entry.meter.log_in(name)
        for label, guest in entry.guest_entries.items():
            with suppress(SbcvirtError):  # it may be off, and not wanted
                Board(label, guest, as_root=False).close()
    if len(errors) == len(boards):
        raise SbcvirtError("\n".join(errors))
