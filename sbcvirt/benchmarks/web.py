"""What the HTTP load generators share: nginx as their server, their metrics, and where a run begins."""

import re
from collections.abc import Sequence

from sbcvirt.benchmarks.base import Metric, Tool
from sbcvirt.support.errors import ParseError
from sbcvirt.support.shell import library

PERCENTILES = (50, 75, 90, 99)
METRICS = {
    **dict.fromkeys(("requests", "successful_requests"), Metric("1/s")),
    "failed_requests": Metric("count"),
    **{f"latency_{name}": Metric("s") for name in ("mean", *(f"p{n}" for n in PERCENTILES), "max")},
}
NGINX = Tool("nginx", packages={"apt": "nginx-light", "opkg": "nginx-ssl", "apk": "nginx"})
NGINX_PREPARE = library("benchmarks/wrk_nginx")
NGINX_COMMAND = 'exec nginx -p "$PWD/" -c nginx.conf'


def split_runs(text: str, marks: Sequence[str]) -> list[str]:
    """Split a log into runs, even after grep. A run prints `marks` in order, so a step back starts a run."""
    starts, last = [], len(marks)
    for found in re.finditer("|".join(f"(?P<m{place}>{mark})" for place, mark in enumerate(marks)), text):
        place = int(str(found.lastgroup)[1:])
        if place <= last:
            starts.append(found.start())
        last = place
    return [text[start:end] for start, end in zip(starts, [*starts[1:], None], strict=False)]


def successful_rate(tool: str, rate: float, answers: int, errors: int) -> float:
    if errors >= answers:
        cause = f"all {answers} answers were errors" if answers else "it got no answer"
        raise ParseError(f"{tool} measured nothing: {cause}. Check `path`, and the server's output.")
    return rate * (answers - errors) / answers
