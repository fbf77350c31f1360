"""Find out whether this code runs in a notebook, without importing IPython."""

import sys
import time
from typing import Any

_PAUSE_SECONDS = 1  # a waiting cell starts within milliseconds, and a person needs longer


def shell() -> Any:
    """IPython's shell, or None."""
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


def kernel() -> Any:
    """The notebook's kernel, or None. An imported ipykernel is no proof: a kernel's parent imports it too."""
    return getattr(shell(), "kernel", None)


class QueuedCells:
    """The cell that is running, and those that wait behind it, as after Run All."""

    def __init__(self) -> None:
        self.running = True
        self._last_end = time.monotonic()
        self._events = shell().events
        self._events.register("post_run_cell", self._ended)
        self._events.register("pre_run_cell", self._begins)

    def _ended(self, _: Any) -> None:
        self._last_end = time.monotonic()

    def _begins(self, _: Any) -> None:
        if time.monotonic() - self._last_end > _PAUSE_SECONDS:
            self.running = False
            self._events.unregister("post_run_cell", self._ended)
            self._events.unregister("pre_run_cell", self._begins)
