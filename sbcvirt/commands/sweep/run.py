"""`sbcvirt sweep`: run a grid's jobs. Boards work in parallel, and each runs one job at a time."""

import sys
from collections.abc import Sequence
from pathlib import Path

from sbcvirt.campaign.store import CannotWrite, disk_errors, exclusive
from sbcvirt.commands.run import check, check_folder, cores, log_in
from sbcvirt.commands.sweep import grid, state
from sbcvirt.commands.sweep.index import PAGE, write_index
from sbcvirt.inventory.inventory import Inventory
from sbcvirt.measure.locks import host_of
from sbcvirt.notebook.execution import Task, execute
from sbcvirt.output.folder import OutputFolder
from sbcvirt.report.page import write_report
from sbcvirt.support.errors import SbcvirtError
from sbcvirt.support.resources import is_shipped

_BOARDS_AT_ONCE = 8  # each job has a kernel of its own, with pandas and matplotlib in it


def run_sweep(file: Path, out: str | None, at_once: int | None, again: bool) -> None:
    sweep = grid.read(file, out)
    states = {job: state.read(job) for job in sweep.jobs}
    jobs = [job for job in sweep.jobs if again or states[job].name != state.FINISHED]
    _check(jobs, file)
    tasks = {Task(job.notebook, job.folder, job.parameters): job for job in jobs}
    (folder := OutputFolder(sweep.out)).check([PAGE])
    folder.raise_clashes()
    check_folder(list(tasks))
    for job in jobs:
        state.check(job)
    boards = list(dict.fromkeys(job.board for job in jobs if job.board))
    hosts = _Hosts(Inventory(sweep.inventory), boards) if boards else None
    if hosts:
        log_in(boards, hosts.inventory)
    # A user's own notebook may name its boards itself.
    usual = _BOARDS_AT_ONCE if hosts else cores() if all(is_shipped(job.notebook) for job in jobs) else 1

    def may_join(task: Task, running: Sequence[Task]) -> bool:
        if len(running) >= (at_once or usual):
            return False
        return not (hosts and any(hosts.clash(tasks[task].board, tasks[other].board) for other in running))

    def began(task: Task) -> None:
        state.forget(tasks[task])
        states[tasks[task]] = state.State(state.RUNNING)
        write_index(folder, sweep, states)

    def ended(task: Task, error: SbcvirtError | None) -> None:
        job = tasks[task]
        try:
            if task.reached_its_end:
                with disk_errors(task.out):
                    write_report(task.out)
            states[job] = state.write(job, str(error or ""))
        except CannotWrite as refusal:  # only this job's folder is affected, so the other jobs continue
            error = error or refusal
            states[job] = state.State(state.FAILED, str(error))
        write_index(folder, sweep, states)
        print(f"{job}: {states[job].name}. {error or ''}".strip(), file=sys.stderr)

    with exclusive(sweep.out, "sweep"):
        print(f"{len(jobs)} of {len(sweep.jobs)} jobs will run.", file=sys.stderr)
        try:
            execute(list(tasks), may_join, began, ended)
        finally:
            stopped = [job for job in jobs if states[job].name == state.RUNNING]
            page = write_index(folder, sweep, states | dict.fromkeys(stopped, state.State(state.WAITING)))
    folder.raise_clashes()
    print(f"Open {page}.", file=sys.stderr)
    if errors := [job for job in jobs if states[job].name == state.FAILED]:
        raise SbcvirtError(
            f"{len(errors)} of {len(jobs)} jobs failed. Fix the errors above, and run the same command again."
        )


def _check(jobs: Sequence[grid.Job], file: Path) -> None:
    """Check all jobs' parameters first, so that a mistake in the last job is not found days later."""
    for job in {(job.notebook, *job.point.values()): job for job in jobs}.values():
        try:
            check(job.notebook, job.parameters)
        except SbcvirtError as error:
            raise SbcvirtError(f"{file}, {job}: {error}") from None


class _Hosts:
    """The hosts that each board's jobs may use. Peers and meters are locked as needed, within the jobs."""

    def __init__(self, inventory: Inventory, boards: Sequence[str]) -> None:
        self.inventory = inventory
        entries = {board: inventory.find(board)[1] for board in boards}
        self._nodes = {board: self._find([board, *entry.cluster]) for board, entry in entries.items()}
        self._peers = {board: self._find([e.peer] if e.peer else []) for board, e in entries.items()}

    def clash(self, one: str, other: str) -> bool:
        nodes, peers = self._nodes, self._peers
        return bool(nodes[one] & (nodes[other] | peers[other]) or nodes[other] & peers[one])

    def _find(self, names: Sequence[str]) -> set[str]:
        return {host_of(self.inventory.find(name)[1]) for name in names}
