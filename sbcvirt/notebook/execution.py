"""Run notebooks through papermill, so that Ctrl-C reaches the kernels and lets them clean up."""

import asyncio
import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager
from nbclient.exceptions import DeadKernelError

from sbcvirt.board import secrets
from sbcvirt.campaign.store import disk_errors
from sbcvirt.notebook import papermill_copy
from sbcvirt.support.errors import SbcvirtError
from sbcvirt.support.interrupts import CLEAN_UP_SECONDS, noting_interrupts
from sbcvirt.support.progress_display import OWN, SHARED, TERMINAL_VARIABLE


@dataclass(frozen=True, eq=False)
class Task:
    """A notebook to run. Its executed copy replaces an earlier one only if it got to its last cell."""

    notebook: Path
    out: Path
    parameters: Mapping[str, Any]

    @property
    def draft(self) -> Path:
        return self.out / "unfinished" / self.notebook.name

    @property
    def final(self) -> Path:
        return self.out / self.notebook.name

    @property
    def reached_its_end(self) -> bool:
        return not self.draft.exists() and self.final.exists()


def execute(
    tasks: Sequence[Task],
    may_join: Callable[[Task, Sequence[Task]], bool],
    began: Callable[[Task], None] = lambda _: None,
    ended: Callable[[Task, SbcvirtError | None], None] = lambda *_: None,
) -> dict[Task, SbcvirtError]:
    """Run each task in its own kernel, as soon as it `may_join` the running ones. Returns the failures."""
    logging.getLogger("papermill").setLevel(logging.ERROR)
    waiting, errors = list(tasks), {}
    running: list[_Job] = []
    alone = not any(may_join(task, tasks[:1]) for task in tasks[1:])
    # A KeyboardInterrupt at an arbitrary line could break a lock, or leave a starting kernel behind.
    with noting_interrupts() as interrupts:
        try:
            while (waiting or running) and not interrupts:
                job = next((job for job in running if job.finished.is_set()), None)
                busy = [job.task for job in running]
                task = job.task if job else next((t for t in waiting if not busy or may_join(t, busy)), None)
                if task is None:
                    running[0].finished.wait(0.1)
                    continue
                try:
                    if job is None:
                        waiting.remove(task)
                        began(task)
                        running.append(_Job(task, alone))
                        continue
                    running.remove(job)
                    job.conclude()
                except SbcvirtError as error:
                    errors[task] = error
                ended(task, errors.get(task))
        finally:
            _stop(running)
            for task in tasks:
                with suppress(OSError):
                    task.draft.parent.rmdir()
    if interrupts:
        raise KeyboardInterrupt
    return errors


class _Job:
    """A running notebook. If it runs `alone`, it has the whole terminal and is saved after each cell."""

    def __init__(self, task: Task, alone: bool) -> None:
        self.task, self._draft, self._final = task, task.draft, task.final
        papermill_copy.reserve(task.notebook, task.parameters, task.out)
        self.finished = threading.Event()
        self._failure: BaseException | None = None
        self._stopping = self._began = False
        self.kernel = _start_kernel(OWN if alone else SHARED)
        # On the main thread, nbclient would take the signals and kill the kernel.
        threading.Thread(target=self._work, args=(dict(task.parameters), alone), daemon=True).start()

    def conclude(self) -> None:
        self.kernel.shutdown_kernel(now=True)
        if self._failure is None or _reached_its_end(self._draft):
            papermill_copy.keep(self.task.notebook, self.task.out)
        if self._failure:
            raise _explained(self._failure, self._draft if self._draft.exists() else self._final)

    def interrupt(self) -> None:
        self._stopping = True
        if self._began:  # a kernel that is still starting would print a traceback
            self.kernel.interrupt_kernel()

    def _before_cell(self, **_: object) -> None:
        if self._stopping:
            raise SbcvirtError("The notebook was stopped.")
        self._began = True

    def _work(self, parameters: dict[str, Any], watched: bool) -> None:
        # papermill fills in {braces} in its paths.
        paths = (
            str(path).replace("{", "{{").replace("}", "}}") for path in (self.task.notebook, self._draft)
        )
        try:
            with self.kernel.connection, disk_errors(self._draft.parent):
                papermill.execute_notebook(
                    *paths,
                    parameters,
                    kernel_name="python3",
                    progress_bar=False,
                    request_save_on_cell_execute=watched,
                    km=self.kernel,
                    on_cell_execute=self._before_cell,
                )
        except BaseException as error:
            self._failure = error
        finally:
            self.finished.set()


def _reached_its_end(notebook: Path) -> bool:
    with suppress(OSError, ValueError):
        code = [cell for cell in nbformat.read(notebook, 4).cells if cell.cell_type == "code" and cell.source]
        return code[-1].execution_count is not None
    return False


class _Kernel(KernelManager):
    """nbclient never closes its `connection` to a kernel that it is given. A long sweep would leak files."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.connection = ExitStack()

    def client(self, **options: Any) -> Any:
        client = super().client(**options)
        self.connection.callback(asyncio.get_running_loop().close)
        self.connection.callback(client.stop_channels)
        return client


def _start_kernel(terminal: str) -> _Kernel:
    # With no folders to search, `python3` is the running Python, which certainly has sbcvirt.
    kernel = _Kernel(kernel_name="python3", kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    kernel.client_class = "jupyter_client.asynchronous.AsyncKernelClient"
    kernel.log.setLevel(logging.ERROR)
    kernel.start_kernel(
        env=secrets.for_kernel() | {TERMINAL_VARIABLE: terminal},
        extra_arguments=[
            "--IPKernelApp.capture_fd_output=False",
            "--HistoryManager.enabled=False",
            "--log-level=ERROR",
        ],
    )
    return kernel


def _stop(jobs: Sequence[_Job]) -> None:
    # A kernel ignores an interrupt just before a cell, so repeat it. Cleaning up ignores the repeats.
    for _ in range(CLEAN_UP_SECONDS):
        if not (busy := [job for job in jobs if not job.finished.is_set()]):
            break
        for job in busy:
            job.interrupt()
        busy[0].finished.wait(1)
    for job in jobs:
        job.kernel.shutdown_kernel(now=True)


def _explained(failure: BaseException, output: Path) -> BaseException:
    if isinstance(failure, DeadKernelError):
        return SbcvirtError("The notebook's kernel died. Run the same command again to resume.")
    if not isinstance(failure, papermill.PapermillExecutionError):
        return failure
    if failure.ename == "KeyboardInterrupt":
        return KeyboardInterrupt()
    # sbcvirt's errors are shown as one message, with no traceback.
    if len(failure.traceback) == 1 and failure.traceback[0].startswith(f"{failure.ename}: "):
        return SbcvirtError(failure.evalue)
    return SbcvirtError(
        f"Cell {failure.exec_count} failed with {failure.ename}: {failure.evalue}. See {output}."
    )
