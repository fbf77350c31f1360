"""wrk: HTTP requests per second, their latency and their failures, by default against nginx."""

import re

from sbcvirt import units
from sbcvirt.benchmarks.base import Benchmark, Measurement, Metric, Tool
from sbcvirt.benchmarks.checks import REACH_SERVER, refuse, require_results
from sbcvirt.support.errors import ParseError
from sbcvirt.support.shell import library

_BANNER = r"^[ \t]*Running \S+ test @"
_TIME = r"(\d+\.\d+)(us|ms|s|m|h)"
_PERCENTILES = (50, 75, 90, 99)


def parse(text: str) -> list[Measurement]:
    refuse("wrk", text, r"^\s*(unable to (connect|resolve)|invalid URL)", REACH_SERVER)
    runs = [
        run for run in re.split(rf"(?m)(?={_BANNER})", text) if re.search(r"(?m)Transfer/sec:.*B\s*$", run)
    ]
    require_results("wrk", text, len(runs), _BANNER, "Requests/sec")
    return [measurement for run in runs for measurement in _of_one_run(run)]


def _of_one_run(text: str) -> list[Measurement]:
    answers = re.search(r"(\d+) requests in ", text)
    rate = re.search(r"Requests/sec:\s+(\d+\.\d+)", text)
    spread = re.search(rf"Latency\s+{_TIME}\s+\S+\s+{_TIME}", text)
    if not (answers and rate and spread):
        raise ParseError("wrk's summary is not whole. Keep all that it prints.")
    refused = sum(map(int, re.findall(r"Non-2xx or 3xx responses: (\d+)", text)))
    if (good := int(answers[1]) - refused) <= 0:
        cause = f"all {refused} answers were errors" if refused else "it got no answer"
        raise ParseError(f"wrk measured nothing: {cause}. Check `path`, and the server's output.")
    broken = sum(int(n) for line in re.findall("Socket errors:.*", text) for n in re.findall(r"\d+", line))
    found = {
        "requests": float(rate[1]),
        "successful_requests": float(rate[1]) * good / int(answers[1]),
        "failed_requests": refused + broken,
        "latency_mean": _seconds(*spread.groups()[:2]),
        "latency_max": _seconds(*spread.groups()[2:]),
    }
    for percentile in _PERCENTILES:
        if line := re.search(rf"(?m)^\s*{percentile}%\s+{_TIME}", text):
            found[f"latency_p{percentile}"] = _seconds(*line.groups())
    return [Measurement(name, value) for name, value in found.items()]


def _seconds(number: str, unit: str) -> float:
    return float(number) * units.conversion("min" if unit == "m" else unit, "s")


BENCHMARK = Benchmark(
    "wrk",
    'wrk --threads "$threads" --connections "$connections" --duration "$seconds" --timeout "$seconds" '
    '--latency "http://$address:$port$path"',
    {
        **dict.fromkeys(("requests", "successful_requests"), Metric("1/s")),
        "failed_requests": Metric("count"),
        **{f"latency_{name}": Metric("s") for name in ("mean", *(f"p{n}" for n in _PERCENTILES), "max")},
    },
    settings={"seconds": 10, "connections": 16, "threads": 1, "path": "/"},
    needs=["wrk"],
    parser=parse,
    version="nginx -v 2>&1 | grep version || wrk -v | head -n 1",
    server_prepare=library("benchmarks/wrk_nginx"),
    server='exec nginx -p "$PWD/" -c nginx.conf',
    server_needs=[Tool("nginx", packages={"apt": "nginx-light", "opkg": "nginx-ssl", "apk": "nginx"})],
    memory=lambda _: 8e6,
    seconds=lambda s: float(s["seconds"]) + 0.5,
)
