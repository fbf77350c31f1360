"""Handle Ctrl-C and the other signals that end a process."""

import math
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from types import SimpleNamespace
from typing import Any

from sbcvirt.support.errors import SbcvirtError

CLEAN_UP_SECONDS = 40  # how long an interrupted kernel may take to clean up
_ENDINGS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
_UNWINDING_SECONDS = 0.5


def ending_as_ctrl_c() -> AbstractContextManager[list[int]]:
    """Stop cleanly when told to terminate, or when the terminal closes."""
    return _interrupted_once(_ENDINGS)


def ignoring_repeated_ctrl_c() -> AbstractContextManager[list[int]]:
    """A kernel may get two Ctrl-Cs at once, and the second would skip the clean-up after the first."""
    return _interrupted_once([signal.SIGINT])


def ignoring_interrupts() -> AbstractContextManager[None]:
    """A second Ctrl-C must not interrupt the clean-up."""
    return _handled_by(lambda *_: None, _ENDINGS)


def ignore_interrupts_until_exit() -> None:
    for number in _ENDINGS:
        signal.signal(number, signal.SIG_IGN)


@contextmanager
def noting_interrupts() -> Iterator[list[int]]:
    """Only list the signals that come, for code that must choose where it stops."""
    received: list[int] = []
    with _handled_by(lambda number, _: received.append(number), _ENDINGS):
        yield received


@contextmanager
def stopping_cleanly() -> Iterator[None]:
    """In a user's own process, a signal that would end it first interrupts the work, so that it cleans up."""
    fatal = [number for number in _ENDINGS if signal.getsignal(number) == signal.SIG_DFL]
    received: list[int] = []
    try:
        with _interrupted_once([*{signal.SIGINT, *fatal}]) as received, _outliving_the_parent():
            yield
    except KeyboardInterrupt as interrupt:
        # IPython's hook: a notebook shows this line in place of the stack.
        vars(interrupt)["_render_traceback_"] = lambda: ["Interrupted. To continue, run this cell again."]
        raise
    finally:
        for number in set(received).intersection(fatal):
            signal.raise_signal(number)


@contextmanager
def _outliving_the_parent() -> Iterator[None]:
    """ipykernel calls `os._exit` when its parent ends, as papermill does on SIGTERM. It offers no hook."""
    poller: Any = sys.modules.get("ipykernel.parentpoller")
    if not poller or not _on_main_thread():
        yield
        return
    usual, worker, finished = poller.os, threading.get_ident(), threading.Event()

    def exit_when_clean(status: int) -> None:
        for _ in range(CLEAN_UP_SECONDS):
            if sys.platform == "win32":
                signal.raise_signal(signal.SIGINT)
            else:
                signal.pthread_kill(worker, signal.SIGINT)
            if finished.wait(1):
                break
        usual._exit(status)

    poller.os = SimpleNamespace(**vars(os) | {"_exit": exit_when_clean})
    try:
        yield
    finally:
        poller.os = usual
        finished.set()


@contextmanager
def _interrupted_once(endings: Sequence[int]) -> Iterator[list[int]]:
    """Raise KeyboardInterrupt for a signal, unless one is still unwinding. Yields the signals that came."""
    received: list[int] = []
    first = -math.inf

    def interrupt(number: int, _: object) -> None:
        nonlocal first
        received.append(number)
        if time.monotonic() - first > _UNWINDING_SECONDS and not isinstance(
            sys.exception(), KeyboardInterrupt
        ):
            first = time.monotonic()
            raise KeyboardInterrupt

    with _handled_by(interrupt, endings):
        try:
            yield received
        except Exception as error:
            # Within a lock or an import, an interrupt comes out as some other error.
            if received and not isinstance(error, SbcvirtError):
                raise KeyboardInterrupt from None
            raise


@contextmanager
def _handled_by(handler: Any, endings: Sequence[int]) -> Iterator[None]:
    # An ignored signal, as under nohup, stays ignored. Only the main thread may set handlers.
    numbers = [number for number in endings if signal.getsignal(number) not in (signal.SIG_IGN, None)]
    usual = {number: signal.signal(number, handler) for number in numbers if _on_main_thread()}
    try:
        yield
    finally:
        for number, earlier in usual.items():
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, earlier)


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
