"""HTTP requests per second, latency and failures, with wrk.

By default, nginx runs in the guest and wrk runs on the peer. nginx is one process that answers with
a file of 512 bytes.

- `seconds` is the length of a run.
- `connections` is the number of open connections.
- `threads` is the number of wrk's threads.
- `path` is the path of the URL.

On each connection, wrk sends the next request as soon as the last one is answered. So the latencies
are those of a fully loaded server. `failed_requests` counts socket errors, and answers with a
status of 400 or higher. `successful_requests` is the rate without those answers. A run fails if it
gets no other answers.

To test your own server in place of nginx, use `sbcvirt.adapt`:

    mine = adapt("wrk", "mine", server="exec image-command", port=8080)

The server must listen on `$port`. Give `port` only if the server's port cannot be changed.
`server_prepare` is a command that runs before the server, in the same guest and folder. If the
server ends with an error during a run, the run fails.

Saved logs: sbcvirt reads the output of wrk, and that of wrk2 with its corrected latencies. wrk2
does not print the rate of its `-R`, so keep runs with different rates apart yourself. An imported
log gets the factors `path`, `protocol`, `threads`, `connections` and `pacing`.
"""

import re

from sbcvirt import units
from sbcvirt.benchmarks import web
from sbcvirt.benchmarks.base import Benchmark, Measurement
from sbcvirt.benchmarks.checks import REACH_SERVER, positive, refuse, require_results
from sbcvirt.benchmarks.signs import Signs, integers, one_of

_BANNER = r"Running \d\S* test @ "
_UNREACHED = r"unable to (?:connect to|resolve) \S+:\w+ [A-Za-z]"
_TIME = r"(\d+\.\d+)(us|ms|s|m|h)\b"
_SPREAD = rf"Latency +{_TIME} +\S+ +{_TIME} +\S"
_ANSWERS = r"(?<!\d)(\d+) requests in "
_BROKEN = r"Socket errors: connect (\d+), read (\d+), write (\d+), timeout (\d+)"
_REFUSED = r"Non-2xx or 3xx responses: (\d+)"
_RATE = r"Requests/sec: +(\d+\.\d\d)(?!\d)"  # hey and oha print four decimals
_MARKS = (_BANNER, r"threads and \d+ connections", _SPREAD, _ANSWERS, _BROKEN, _REFUSED, _RATE)


def parse(text: str) -> list[Measurement]:
    refuse("wrk", text, rf"{_UNREACHED}|^\s*invalid URL: ", REACH_SERVER)
    runs = [run for run in web.split_runs(text, _MARKS) if re.search(_RATE, run)]
    require_results("wrk", text, len(runs), _BANNER, "Thread Stats")
    return [Measurement(name, value) for run in runs for name, value in _of_one_run(run).items()]


def _of_one_run(text: str) -> dict[str, float]:
    rate = float(re.findall(_RATE, text)[0])
    found = {"requests": rate}
    errors = [int(count) for count in re.findall(_REFUSED, text)]
    broken = [int(count) for line in re.findall(_BROKEN, text) for count in line]
    # In a log that was filtered with grep, a missing line does not prove that nothing failed.
    is_whole = "Thread Stats" in text
    if (answers := re.search(_ANSWERS, text)) and (is_whole or errors):
        found["successful_requests"] = web.successful_rate("wrk", rate, int(answers[1]), sum(errors))
    if (is_whole and answers) or errors or broken:
        found["failed_requests"] = sum(errors + broken)
    positive("wrk", rate, REACH_SERVER)
    times = {}
    if spread := re.search(_SPREAD, text):
        times = {"mean": spread.groups()[:2], "max": spread.groups()[2:]}
    for percentile in web.PERCENTILES:
        # wrk2 has decimals, and may add a second table that leaves out the wait before sending.
        if line := re.search(rf"\s{percentile}(?:\.000)?% +{_TIME}", text.partition("Uncorrected")[0]):
            times[f"p{percentile}"] = line.groups()
    # It prints 0 if every answer came after its timeout.
    return found | {f"latency_{name}": _seconds(*time) for name, time in times.items() if float(time[0])}


def _seconds(number: str, unit: str) -> float:
    return float(number) * units.conversion("min" if unit == "m" else unit, "s")


BENCHMARK = Benchmark(
    "wrk",
    'wrk --threads "$threads" --connections "$connections" --duration "$seconds" --timeout "$seconds" '
    '--latency "http://$address:$port$path"',
    web.METRICS,
    settings={"seconds": 10, "connections": 16, "threads": 1, "path": "/"},
    needs=["wrk"],
    parser=parse,
    version="nginx -v 2>&1 | grep version || wrk -v | head -n 1",
    server_prepare=web.NGINX_PREPARE,
    server=web.NGINX_COMMAND,
    server_needs=[web.NGINX],
    memory=lambda _: 8e6,
    seconds=lambda s: float(s["seconds"]) + 0.5,
)


SIGNS = Signs(
    rf"{_BANNER}http|{_RATE}|{_UNREACHED}",
    _BANNER,
    {
        "threads": integers(r"\b(\d+) threads and \d+ connections"),
        "connections": integers(r"threads and (\d+) connections"),
        "path": lambda text: [path or "/" for path in re.findall(rf"{_BANNER}\w+://[^/\s]*(\S*)", text)],
        "protocol": one_of({f"{_BANNER}https:": "https"}),
        "pacing": one_of({"Thread calibration: mean lat|HdrHistogram": "fixed"}),  # wrk2
    },
    options=("protocol", "pacing"),
)
