"""The throughput of one TCP stream, with iperf3.

- `seconds` is the length of a run.
- `direction` is "receive" or "transmit", as the server sees it.

The throughput is the one that the receiver measured.

Saved logs: sbcvirt reads the table and the JSON. The JSON documents may be in a list, on separate
lines, or from `--json-stream`. It does not read iperf 2.

Parallel streams give their sum, and `--bidir` gives a result for each direction. UDP gives the
received rate and the metric `loss`, in percent. If an older version prints only the sender's UDP
rate, the lost share is subtracted from it. A log that has only the sender's rate, such as a
server's log of `-R`, gives the metric `sent`.

An imported log gets the factors `direction` (as the server sees it), `protocol`, `streams`,
`target_mbit` and `bidirectional`. The plain table does not show the rate of `-b`, so keep runs with
different rates apart yourself.
"""

import json
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from sbcvirt.benchmarks.base import Measurement, Metric, Tool
from sbcvirt.benchmarks.checks import REACH_SERVER, NotRead, cut_off, positive, refuse, require_results
from sbcvirt.benchmarks.logged import LOSS, Logged
from sbcvirt.benchmarks.signs import Level, Reader, Signs
from sbcvirt.support.errors import ParseError
from sbcvirt.support.shell import library

_CLIENT = r"Connecting to host \S+, port \d"
_BANNER = rf"{_CLIENT}|Accepted connection from \S+, port \d"
_IPERF2 = r"Client connecting to \S+ (?:TCP|UDP) port|\] local \S+ port \d+ connected with "
_COMPLAINT = r"\biperf3: (?:error - |interrupt - |parameter error|the \w+ has )"
_IDLE = r"Server listening on.*\n.*---\s*(?:\^C)?iperf3: interrupt.*"  # how a server is stopped
_DOCUMENT = re.compile(r'\{\s*"(?:(?:start|end)":\s*\{|event":\s*"(?:start|end|error)",\s*"data")')
_ROW = re.compile(
    r"\[ *(?P<stream>\d+|SUM)\](?:\[(?P<role>[TR]X-[CS])\])? +0[.,]00-.* sec .*\s(?P<rate>\d+(?:[.,]\d+)?)"
    r" +(?P<prefix>[KMGT]?)(?P<unit>bits|Bytes)/sec(?:.* ms +(?P<lost>-?\d+)/ *(?P<packets>\d+) +\()?"
    r"(?:.*\s(?P<side>sender|receiver))?"
)
_ROLES = {"TX-C": "receive", "RX-S": "receive", "RX-C": "transmit", "TX-S": "transmit"}
_KEEP_CLIENT = "Keep the client's output, from a run that ended by itself."
_TOOL = Tool("iperf3", packages={"apt": "iperf3", "opkg": "iperf3", "apk": "iperf3"})


class _Flow(NamedTuple):
    """The traffic in one direction. A field is empty or 0 if the output does not show it."""

    rate: float  # in bit/s
    received: bool  # or else it is the sender's rate
    loss: float | None  # as a share of 1, for UDP
    direction: str
    streams: int
    target_mbit: float


class _Test(NamedTuple):
    flows: list[_Flow]
    bidirectional: bool


def parse(text: str) -> list[Measurement]:
    if re.search(_IPERF2, text):
        raise NotRead("sbcvirt cannot read iperf 2's output. Use iperf3, or import the rates as a table.")
    text = re.sub(_IDLE, "", text)
    refuse("iperf3", text, r"iperf3: interrupt - |iperf3: the client has", "Run it again and let it finish.")
    refuse("iperf3", text, _COMPLAINT, REACH_SERVER)
    tests, found = list(_tests(text)), []
    # A server's log has the sender's rate for one direction, and the receiver's for the other.
    mixed = len({flow.received for test in tests for flow in test.flows}) > 1
    named = mixed or any(test.bidirectional for test in tests)
    for test in tests:
        for flow in test.flows:
            if flow.loss is not None and not flow.received and not mixed:
                raise NotRead(f"iperf3 shows only what was sent over UDP, not what arrived. {_KEEP_CLIENT}")
            variant = f"direction={flow.direction}" if named and flow.direction else ""
            rate = positive("iperf3", flow.rate, _KEEP_CLIENT) / 1e6
            found.append(Measurement("throughput" if flow.received else "sent", rate, variant))
            if flow.loss is not None and flow.received:
                found.append(Measurement("loss", 100 * flow.loss, variant))
    require_results("iperf3", text, len(found))
    return found


def _tests(text: str) -> Iterator[_Test]:
    """JSON documents may follow each other, be in a list, or come as the events of --json-stream."""
    at, start = 0, None
    while match := _DOCUMENT.search(text, at):
        yield from _tables(text[at : match.start()])
        try:
            document, at = json.JSONDecoder(object_pairs_hook=_both_ways).raw_decode(text, match.start())
            if "event" in document:
                if document["event"] == "start" and start is not None:
                    raise cut_off("iperf3", text[: match.start()])
                document = {"start": start or {}, document["event"]: document["data"]}
            start = document["start"] if document.keys() == {"start"} else None
            # With -J it exits 0 even when it fails. A server that is stopped prints an empty test.
            if error := document.get("error"):
                if "server has terminated" not in error or document["start"].get("connected"):
                    advice = "Run it again and let it finish." if "interrupt" in error else REACH_SERVER
                    raise ParseError(f'iperf3 failed: "{error[:200]}". {advice}')
            elif start is None:
                yield _from_json(document.get("start", {}), document["end"])
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise cut_off("iperf3", text) from None
    if start is not None or re.search(
        r'^[ \t]*"sum_received":|^[ \t\[]*\{\s*(?:"\w*"?:?\s*)?\Z', text[at:], re.MULTILINE
    ):
        raise cut_off("iperf3", text)
    yield from _tables(text[at:])


def _both_ways(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Older versions repeat their keys for the second direction of --bidir."""
    found: dict[str, Any] = {}
    for key, value in pairs:
        found[f"{key}_bidir_reverse" if key in found else key] = value
    return found


def _from_json(start: dict[str, Any], end: dict[str, Any]) -> _Test:
    asked, on_server = start.get("test_start", {}), "accepted_connection" in start
    first = "transmit" if int(asked.get("reverse", 0)) else "receive" if asked else ""
    ways = {"": first}
    if any(key.endswith("_bidir_reverse") for key in end):
        ways = {"": "receive", "_bidir_reverse": "transmit"}
    target = asked.get("target_bitrate") or start.get("target_bitrate") or 0
    flows = []
    for way, direction in ways.items():
        received = not (on_server and direction == "transmit")
        key = f"sum_{'received' if received else 'sent'}{way}"
        total = end.get(key) or end[f"sum{way}"]
        rate, loss = float(total["bits_per_second"]), None
        if "lost_packets" in total:
            loss = _share(total["lost_packets"], total["packets"])
            if key not in end:  # older versions give only the sender's rate, which a server does not know
                rate, received = rate * (1 - loss), not on_server
        flows.append(_Flow(rate, received, loss, direction, int(asked.get("num_streams", 0)), target / 1e6))
    return _Test(flows, len(ways) > 1)


def _tables(text: str) -> Iterator[_Test]:
    # --get-server-output repeats the result.
    text = re.sub(r"(?s)Server output:.*?(iperf Done|\Z)", "", text)
    for run in re.split(f"(?={_BANNER})", text):
        whole, on_client = bool(re.match(_BANNER, run)), bool(re.match(_CLIENT, run))
        rows = [row for row in _ROW.finditer(run) if row["side"]]
        if not rows and re.search(r"\] Sent \d+ datagrams", run):  # before version 3.2, UDP has one row
            rows = [row for row in _ROW.finditer(run.rpartition("[ ID]")[2]) if row["lost"]]
        target = max(map(int, re.findall(r"Target Bitrate: (\d+)", run)), default=0)
        flows = []
        for role in dict.fromkeys(row["role"] for row in rows):
            own = [row for row in rows if row["role"] == role]
            senders = [row for row in own if row["side"] == "sender"]
            others = [row for row in own if row["side"] != "sender"]
            # An older server prints 0 for the side that it does not know.
            if whole and not on_client and senders and not any(map(_rate, others)):
                others = []
            totals = list(_totals(others or senders))
            short = others and len(list(_totals(senders))) > len(totals)
            if short or (on_client and not others) or (whole and len(totals) > 1):
                raise cut_off("iperf3", run)
            sending = "Reverse mode" in run if on_client else not others
            direction = _ROLES.get(role) or ("" if not whole else "transmit" if sending else "receive")
            for row, streams in totals:
                loss = _share(int(row["lost"]), int(row["packets"])) if row["lost"] else None
                rate = _rate(row) * (1 if row["side"] else 1 - (loss or 0))
                flows.append(_Flow(rate, bool(others), loss, direction, streams, target / 1e6))
        begun = len(re.findall(r"\] local \S+ port \d+ connected to", run))
        if whole and sum(flow.streams or begun for flow in flows) < max(begun, 1):
            raise cut_off("iperf3", run)
        both = any(row["role"] for row in rows)
        # In rows that were picked out of several runs, the two directions are paired in order.
        count = sum(flow.direction == flows[0].direction for flow in flows)
        yield from (_Test(flows[n::count], both) for n in range(count))


def _totals(rows: list[re.Match[str]]) -> Iterator[tuple[re.Match[str], int]]:
    """Each test's row, and its number of streams. A sum covers the rising stream numbers before it."""
    waiting: list[re.Match[str]] = []
    for row in rows:
        if row["stream"] == "SUM":
            yield row, len(waiting)
            waiting = []
            continue
        if waiting and int(row["stream"]) <= int(waiting[-1]["stream"]):
            yield from ((alone, 1) for alone in waiting)
            waiting = []
        waiting.append(row)
    yield from ((alone, 1) for alone in waiting)


def _rate(row: re.Match[str]) -> float:
    power = ("", "K", "M", "G", "T").index(row["prefix"])
    return float(
        float(row["rate"].replace(",", ".")) * (1000**power if row["unit"] == "bits" else 8 * 1024**power)
    )


def _share(lost: int, packets: int) -> float:
    # Packets that arrive twice make the count negative.
    return max(lost, 0) / max(packets, 1)


BENCHMARK = Logged(
    "iperf3",
    library("benchmarks/iperf3"),
    {"throughput": Metric("Mbit/s")},
    log_metrics=LOSS | {"sent": Metric("Mbit/s")},
    settings={"seconds": 10, "direction": "receive"},
    needs=[_TOOL],
    parser=parse,
    version="iperf3 --version",
    server='TMPDIR=. exec iperf3 -4 -s -p "$port" -i 0',
    server_needs=[_TOOL],
    memory=lambda _: 4e6,
    seconds=lambda s: float(s["seconds"]) + 0.5,
)


@lru_cache(maxsize=1)  # the reader of each setting calls this
def _all_tests(text: str) -> list[_Test]:
    return list(_tests(text))


def _each_test(level: Callable[[_Test], Level]) -> Reader:
    return lambda text: [level(test) or None for test in _all_tests(text)]


SIGNS = Signs(
    rf'{_BANNER}|{_IPERF2}|{_COMPLAINT}|"sum_received":|"version":\s*"iperf'
    r"|\d +[KMGT]?(?:bits|Bytes)/sec.* (?:sender|receiver)|\] Sent \d+ datagrams\n(?:.*\n){1,3}?.*iperf Done",
    # With -V, the version is a few lines above. A server's output may be inside the client's.
    rf"\biperf 3[\d.+]+[ \t]*\n(?:.*\n){{1,5}}?.*?{_CLIENT}|{_CLIENT}|Client connecting to "
    r'|^[ \t]*\[?\{\s*"(?:start|event":\s*"start",\s*"data)":\s*\{\s*"connected":\s*\[\s*\{',
    {
        "direction": _each_test(lambda test: test.flows[0].direction),
        "protocol": _each_test(lambda test: "tcp" if test.flows[0].loss is None else "udp"),
        "streams": _each_test(lambda test: test.flows[0].streams),
        "target_mbit": _each_test(lambda test: test.flows[0].target_mbit),
        "bidirectional": _each_test(lambda test: test.bidirectional),
    },
    version=r'(?:"version":\s*"|^(?:\S+: )?[ \t]*)iperf (3\.\d+(?:\.\d+)?)',
    options=("target_mbit", "bidirectional"),
)
