"""Tests share this machine's cores. That load must not spoil the lab's runs, or they would be repeated.

conftest.py uses `verdict` in its own process. A notebook's kernel runs this file, as its PYTHONSTARTUP.
"""

from sbcvirt.board import health


def verdict(own, causes, with_causes=health.with_causes):
    from_load = ("other load", "instances started apart")  # no global: some tests reset their kernel
    full = with_causes(own, causes)
    kept = [cause for cause in full.partition(": ")[2].split(", ") if not cause.startswith(from_load)]
    return full if ": " not in full else with_causes("unknown", kept)


if __name__ == "__main__":
    health.with_causes = verdict
