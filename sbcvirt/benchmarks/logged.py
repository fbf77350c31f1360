"""For tools whose saved logs can have metrics that sbcvirt's own command never gives."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from sbcvirt.benchmarks.base import Benchmark, Metric

LOSS = {"loss": Metric("%", better="lower")}
# The metrics that show a problem when they are above 0, with the words that describe the problem.
FAILURES = {
    "loss": "lost packets",
    "failed_requests": "failed requests",
    "other_lengths": "answers that differ in length from the first one, which ab calls failed requests",
    "failed": "failures",
}


@dataclass(frozen=True)
class Logged(Benchmark):
    # These are kept out of `metrics`, because a failed run stores a gap for each metric there.
    log_metrics: Mapping[str, Metric] = field(default_factory=dict, kw_only=True)

    def metric(self, name: str) -> Metric:
        return self.log_metrics.get(name) or super().metric(name)
