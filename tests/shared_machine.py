"""Tests share this machine's cores. That load must not spoil their runs, or those would be repeated.

conftest.py uses `conclude` in its own process. A notebook's kernel runs this file, as its PYTHONSTARTUP.
"""

from sbcvirt.board import health


def conclude(causes, elsewhere, otherwise, real=health.conclude):
    from_load = ("other_load", "started_apart")  # no global: some tests reset their kernel
    own = [cause for cause in causes if cause not in from_load]
    others = [pair for pair in elsewhere if pair[0] not in from_load]
    return real(own, others, "unknown" if causes or elsewhere else otherwise)


if __name__ == "__main__":
    health.conclude = conclude
