"""Work on several boards at once. Ctrl-C, prompts and the display belong to the thread that started it."""

import functools
import queue
import threading
import time
from collections.abc import Callable, Collection
from concurrent.futures import Future, wait
from contextlib import nullcontext, suppress
from typing import Any, TypeVar

from sbcvirt.support.interrupts import ignoring_interrupts

T = TypeVar("T")
_TICK = 0.25
_CLEAN_UP_SECONDS = 30

MainCall = tuple[Callable[[], Any], Future[Any] | None]


class cached_property(functools.cached_property[T]):
    """Without Python 3.11's lock for all instances, with which one slow board would block the others."""

    def __init__(self, function: Callable[[Any], T]) -> None:
        super().__init__(function)
        self.lock = nullcontext()


class _Worker(threading.Thread):
    def __init__(self, work: Callable[[], Any], calls: queue.SimpleQueue[MainCall]) -> None:
        super().__init__(daemon=True)
        self._work, self.calls = work, calls
        self.outcome: Future[Any] = Future()
        self.must_stop = threading.Event()

    def run(self) -> None:
        _store_outcome(self.outcome, self._work)
        self.calls.put((self.outcome.result, None))  # wakes the main thread, and raises a failure there


def each(work: Callable[[str], T], names: Collection[str]) -> dict[str, T]:
    """Do `work` for all names at once. Ctrl-C, or an error in one, interrupts all and lets them clean up."""
    if len(names) < 2:
        return {name: work(name) for name in names}
    calls: queue.SimpleQueue[MainCall] = queue.SimpleQueue()
    workers = {name: _Worker(lambda name=name: work(name), calls) for name in names}  # type: ignore[misc]
    try:
        for worker in workers.values():
            worker.start()
        while not (all(worker.outcome.done() for worker in workers.values()) and calls.empty()):
            with suppress(queue.Empty):
                call, answer = calls.get(timeout=_TICK)  # Windows cannot interrupt an endless wait
                if answer:
                    answer.set_result(call())
                else:
                    call()
    except BaseException:
        with ignoring_interrupts():
            for worker in workers.values():
                worker.must_stop.set()
            wait([worker.outcome for worker in workers.values() if worker.ident], _CLEAN_UP_SECONDS)
        raise
    return {name: worker.outcome.result() for name, worker in workers.items()}


def check_interrupt() -> None:
    """Raise a Ctrl-C that the main thread got, once, so that cleaning up is not cut short."""
    if isinstance(worker := threading.current_thread(), _Worker) and worker.must_stop.is_set():
        worker.must_stop.clear()
        raise KeyboardInterrupt


def sleep(seconds: float) -> None:
    if isinstance(worker := threading.current_thread(), _Worker):
        worker.must_stop.wait(seconds)
        check_interrupt()
    else:
        time.sleep(seconds)


def ask_on_main(question: Callable[[], T]) -> T:
    """One question at a time, from the only thread that a notebook lets ask."""
    if not isinstance(worker := threading.current_thread(), _Worker):
        return question()
    answer: Future[T] = Future()
    worker.calls.put((question, answer))
    while not wait([answer], _TICK).done:
        check_interrupt()
    return answer.result()


def show_on_main(show: Callable[[], None]) -> None:
    if isinstance(worker := threading.current_thread(), _Worker):
        worker.calls.put((show, None))
    else:
        show()


def _store_outcome(outcome: Future[T], work: Callable[[], T]) -> None:
    try:
        outcome.set_result(work())
    except BaseException as error:
        outcome.set_exception(error)
