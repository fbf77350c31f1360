"""HTTP requests per second, latency and failures, with ApacheBench.

By default, nginx runs in the guest and ab runs on the peer. To test your own server, see
`sbcvirt benchmarks wrk`.

- `requests` is the number of requests in a run.
- `concurrency` is the number of requests that are sent at the same time.
- `keep_alive` is True to use a connection for many requests, or False to open a new one for each.
- `path` is the path of the URL.

`failed_requests` counts broken connections and answers with any status other than 2xx. ab also
reports an answer as failed if its length differs from that of the first answer. sbcvirt counts
these separately, as `other_lengths`. They are harmless for a dynamic page, but for a fixed page
they mean that answers were dropped.

Saved logs: sbcvirt reads the report, with or without the file of `-e` after it. It does not read
the HTML report of `-w`. The percentiles in the report are whole milliseconds, so they can be 0. An
imported log gets the factors `path`, `protocol`, `concurrency`, `keep_alive` and `sends_body`.
"""

import re

from sbcvirt.benchmarks import web
from sbcvirt.benchmarks.base import Benchmark, Measurement, Metric, Tool
from sbcvirt.benchmarks.checks import REACH_SERVER, NotRead, cut_off, positive, refuse, require_results
from sbcvirt.benchmarks.signs import Level, Reader, Signs, integers
from sbcvirt.support.errors import ParseError
from sbcvirt.support.shell import library

_BANNER = r"This is ApacheBench, Version"
_BEGUN = r"Benchmarking \S+ .*\(be patient\)"
_RATE = r"Requests per second: +(\d+\.\d+) \[#/sec\]"
_MEAN = r"Time per request: +(\d+\.\d+) \[ms\] \(mean\)"
_CAUSES = r"\(Connect: (\d+),(?: Receive: (\d+),)? Length: (\d+), Exceptions: (\d+)\)"
_COUNTS = ("Complete requests", "Failed requests", "Write errors", "Non-2xx responses", "Total transferred")
_MARKS = (
    _BANNER,
    _BEGUN,
    "SSL/TLS Protocol:",
    "Document Path:",
    "Concurrency Level:",
    *(f"{c}:" for c in _COUNTS),
    _RATE,
    _MEAN,
)
# The report's table has whole milliseconds, and the file of -e has microseconds.
_TABLES = {
    "Percentage served,Time in ms": r"\s{},(\d+\.\d\d\d)",
    "Percentage of the requests": r"\s{}% +(\d+)\s",
}
_ABORTED = r"(?:apr_\w+.*|socket): .* \(\d+\)|Test aborted after|Total of \d+ requests completed|\bab: "


def parse(text: str) -> list[Measurement]:
    if "Requests per second:</th>" in text:
        raise NotRead("sbcvirt cannot read ab's HTML report. Run ab without -w.")
    found = []
    for run in web.split_runs(text, _MARKS) or [text]:
        if re.search(_RATE, run):
            found.append(_counted(run) | _latencies(run))
            _require_its_end(run)
        else:
            refuse("ab", run, _ABORTED, REACH_SERVER)
    require_results("ab", text, len(found), _BANNER, _BEGUN)
    return [Measurement(name, value) for run in found for name, value in run.items()]


def _require_its_end(run: str) -> None:
    if re.search(_BEGUN, run) and not re.search(r"Total: +\d+ ", run):
        raise cut_off("ab", run)
    # After Ctrl-C it prints a whole report, but does not end its line of progress.
    if re.search(r"patient\)\.\.\.|Completed \d+ req", run) and not re.search(r"\.\.done|Finished \d+", run):
        raise ParseError("ab was interrupted before its last request. Run it again and let it finish.")


def _counted(run: str) -> dict[str, float]:
    rate = positive("ab", float(re.findall(_RATE, run)[0]), REACH_SERVER)
    answers, failed, unsent, errors, received = (
        int(line[1]) if (line := re.search(rf"{name}: +(\d+)", run)) else None for name in _COUNTS
    )
    found, causes = {"requests": rate}, re.search(_CAUSES, run)
    connect, receive, length, exceptions = map(int, causes.groups("0")) if causes else (failed or 0, 0, 0, 0)
    # A broken connection is counted under both of these causes.
    bad = max(receive, exceptions) + (errors or 0)
    # In a log that was filtered with grep, a missing line does not prove that nothing failed.
    if answers is not None and (errors or received is not None):
        found["successful_requests"] = web.successful_rate("ab", rate, 0 if received == 0 else answers, bad)
    if failed is not None or errors:
        found["failed_requests"] = bad + connect + (unsent or 0)
    if causes or failed == 0:
        found["other_lengths"] = length  # ab calls them failed, but a page may differ each time
    return found


def _latencies(run: str) -> dict[str, float]:
    found = {"mean": mean[1]} if (mean := re.search(_MEAN, run)) else {}
    for title, row in _TABLES.items():
        if table := run.partition(title)[2]:
            if not re.search(row.format(99), table):
                raise cut_off("ab", run)
            for name, percent in ({f"p{n}": n for n in web.PERCENTILES} | {"max": 100}).items():
                if line := re.search(row.format(percent), table):
                    found.setdefault(name, line[1])
    return {f"latency_{name}": float(time) / 1000 for name, time in found.items()}


def _shown(pattern: str, present: Level, absent: Level | None = None) -> Reader:
    """Read a setting that adds a line to the report. Only a complete report proves that it was off."""
    return lambda text: [
        present if re.search(pattern, run) else absent
        for run in web.split_runs(text, _MARKS)
        if re.search(f"{pattern}|Total transferred:", run)
    ]


BENCHMARK = Benchmark(
    "ab",
    library("benchmarks/numbers", "benchmarks/ab"),
    web.METRICS | {"other_lengths": Metric("count")},
    settings={"requests": 10000, "concurrency": 16, "keep_alive": False, "path": "/"},
    needs=[Tool("ab", packages={"apt": "apache2-utils", "opkg": "apache-ab", "apk": "apache2-utils"})],
    parser=parse,
    version="nginx -v 2>&1 | grep version || ab -V | head -n 1",
    server_prepare="connections=$concurrency\n" + web.NGINX_PREPARE,
    server=web.NGINX_COMMAND,
    server_needs=[web.NGINX],
    memory=lambda s: 8e6 + 32 * int(s["requests"]),
    seconds=lambda s: 0.5 + int(s["requests"]) / 3000,
)


SIGNS = Signs(
    rf"{_BEGUN}|{_RATE}|Requests per second:</th>",
    _BANNER,
    {
        "concurrency": integers(r"Concurrency Level: +(\d+)"),
        "keep_alive": _shown("Keep-Alive requests:", True, False),
        "path": lambda text: re.findall(r"Document Path: +(\S+)", text),
        "protocol": _shown("SSL/TLS Protocol:", "https"),
        "sends_body": _shown("Total (?:body sent|POSTed|PUT):", True),
    },
    version=rf"{_BANNER} (\d[\d.]*)",
    options=("protocol", "sends_body"),
)
