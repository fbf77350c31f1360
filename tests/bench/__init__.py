"""Measure sbcvirt itself. docs/reference/performance.md has the figures."""

from typing import NamedTuple


class Finding(NamedTuple):
    what: str
    measured: str
    met: bool | None = None  # None: it has no target
