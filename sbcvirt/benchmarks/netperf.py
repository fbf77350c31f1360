"""The rate of requests and responses, or TCP throughput, with netperf.

- `test` is "TCP_RR" or "UDP_RR" for requests and responses. These give `transactions`, and
  `round_trip`, which is 1 / `transactions`. "TCP_STREAM" gives the `throughput` of one stream, as
  the receiver measured it.
- `seconds` is the length of a run.
- `request_bytes` and `response_bytes` are the message sizes for "TCP_RR" and "UDP_RR".

"UDP_RR" does not send a lost packet again. So one lost packet stalls the rest of the run, and
lowers its rate. The data uses the port after the server's port, so a firewall must allow both.

Saved logs: sbcvirt reads the default tables. Stream tests may be in any unit of `-f`. UDP_STREAM
gives the received rate and the metric `loss`, in percent. sbcvirt does not read the output of `-o`,
`-O`, `-k`, `-v 0` or the omni tests. An imported log gets the factors `test`, `message_bytes`,
`request_bytes`, `response_bytes` and `burst`.
"""

import re

from sbcvirt.benchmarks.base import Measurement, Metric, Tool
from sbcvirt.benchmarks.checks import REACH_SERVER, NotRead, positive, refuse, require_results
from sbcvirt.benchmarks.logged import LOSS, Logged
from sbcvirt.benchmarks.signs import Level, Signs, integers
from sbcvirt.support.shell import library

# Three sizes begin a stream test's row, and four a request/response test's.
_SIZES = r"^[ \t]*(?:\d+[ \t]+){3}(?P<exchange>\d+[ \t]+)?\d+\.\d\d[ \t]"
# UDP_STREAM has a row for the sender, and then one for the receiver.
_UDP_SIZES = r"^[ \t]*\d+[ \t]+(\d+)[ \t]+\d+\.\d\d[ \t]+(?=\d+[ \t]+\d+[ \t]+\d+\.)"
_ROW = re.compile(
    rf"{_SIZES}[ \t]*(?P<rate>\d+\.\d\d)(?![\d.])"
    rf"|{_UDP_SIZES}(?P<sent>\d+).*\n[ \t]*\d+[ \t]+\d+\.\d\d[ \t]+(?P<came>\d+)[ \t]+(?P<udp>\d+\.\d+)\s",
    re.MULTILINE,
)
_MBIT = {f"10^{power}bits": 10 ** (power - 6) for power in (0, 3, 6, 9)} | {
    f"{prefix}Bytes": 8 * 1024**power / 1e6 for power, prefix in enumerate(("", "K", "M", "G"))
}
_UNIT = re.compile(rf"secs\b.*?\s({'|'.join(map(re.escape, _MBIT))})/s")
_BANNER = r" TEST from \S+ \("
_HEADING = r"(?:Message|Resp\.) +Elapsed"
_FAILURE = r"(?i:\berror\b|\berrno\b|no response|could not|interrupted|failed)"
_COMPLAINT = rf"establish.control|\b(?:netperf|(?:send|recv|shutdown)_\w+): .*{_FAILURE}"
_TESTS = {
    "REQUEST/RESPONSE": "RR",
    "Connect/Request/Response": "CRR",
    "Connect/Close": "CC",
    "UNIDIRECTIONAL SEND": "STREAM",
}
_PACKAGES = {"apt": "netperf", "opkg": "netperf"}
_NOTE = "Debian 12 has it in its non-free package sources."


def parse(text: str) -> list[Measurement]:
    refuse("netperf", text, _COMPLAINT, REACH_SERVER)
    rows = list(_ROW.finditer(text))
    other_form = rf"OMNI .*{_BANNER}"
    if len(rows) < max(len(re.findall(_BANNER, text)), 1):
        refuse("netperf", text, _FAILURE, REACH_SERVER)
        other_form += rf"|{_BANNER}.*\n(?!\s*(?:Recv |Local /|Socket |Interim|!!!|.*{_BANNER})).+\n"
    if re.search(other_form, text):
        raise NotRead(
            "sbcvirt reads only netperf's default tables. Run netperf without -o, -O, -k, -v 0 and omni."
        )
    require_results("netperf", text, len(rows), _BANNER, _HEADING, f"{_SIZES}|{_UDP_SIZES}")
    found, start, unit = [], 0, "10^6bits"
    for row in rows:
        heading, start = text[start : row.start()], row.end()
        rate = positive("netperf", float(row["rate"] or row["udp"]), REACH_SERVER)
        if row["exchange"]:
            if _UNIT.search(heading):
                raise NotRead("netperf gives bytes in place of transactions. Run this test without -f.")
            found += [Measurement("transactions", rate), Measurement("round_trip", 1 / rate)]
        else:
            unit = [unit, *_UNIT.findall(heading)][-1]
            found.append(Measurement("throughput", rate * _MBIT[unit]))
        if row["udp"]:
            found.append(Measurement("loss", 100 * max(1 - int(row["came"]) / int(row["sent"]), 0)))
    return found


BENCHMARK = Logged(
    "netperf",
    library("benchmarks/netperf"),
    {"transactions": Metric("1/s"), "round_trip": Metric("s"), "throughput": Metric("Mbit/s")},
    log_metrics=LOSS,
    settings={"test": "TCP_RR", "seconds": 10, "request_bytes": 100, "response_bytes": 200},
    needs=[Tool("netperf", packages=_PACKAGES, note=_NOTE)],
    parser=parse,
    version="netperf -V 2>/dev/null || netserver -V",
    # -N: write no log file, because the root file system may be read-only.
    server='exec netserver -4 -D -N -p "$port"',
    server_needs=[Tool("netserver", packages=_PACKAGES, note=_NOTE)],
    memory=lambda _: 3e6,
    seconds=lambda s: float(s["seconds"]) + 0.5,
)


def _test(text: str) -> list[Level]:
    named = re.findall(rf"(TCP|UDP|SCTP) (.+?){_BANNER}", text)
    return [f"{protocol}_{_TESTS.get(kind, kind)}" for protocol, kind in named]


SIGNS = Signs(
    rf"{_BANNER}|establish.control|Socket +Message +Elapsed|Resp\. +Elapsed",
    _BANNER,
    {
        "test": _test,
        "burst": integers(r": first burst ([1-9]\d*)"),
        "message_bytes": integers(rf"^[ \t]*\d+[ \t]+\d+[ \t]+(\d+)[ \t]+\d+\.\d\d[ \t]|{_UDP_SIZES}"),
        "request_bytes": integers(r"^[ \t]*(?:\d+[ \t]+){2}(\d+)[ \t]+\d+[ \t]+\d+\.\d\d[ \t]"),
        "response_bytes": integers(r"^[ \t]*(?:\d+[ \t]+){3}(\d+)[ \t]+\d+\.\d\d[ \t]"),
    },
    options=("burst",),
)
