"""The round-trip time and the loss of ICMP packets, with ping.

- `packets` is the number of packets in a run.
- `interval_ms` is the time between two packets, in milliseconds.
- `message_bytes` is the size of a packet's payload, from 16 up.

The guest pings the peer. If the experiment has `board_is="server"`, the peer pings the guest. A
guest behind forwarded ports then gives a gap, because the board would answer in its place. To prove
that the address belongs to the pinged system, an idle iperf3 server listens there. A run fails if
no reply arrives. The ping of BusyBox works too.

Saved logs: sbcvirt reads the summary of iputils (also in other languages), BusyBox and BSD. A log
gives only `loss` if it has just the packet counts, or if the payload is below 16 bytes. An imported
log gets the factors `payload_bytes` and `target`. The target is "loopback" for the host itself.
Several other targets become "remote-1", "remote-2" and so on, in the order of the log.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from sbcvirt.benchmarks import iperf3
from sbcvirt.benchmarks.base import Benchmark, Measurement, Metric, Tool, variant_of
from sbcvirt.benchmarks.checks import NotRead, cut_off, refuse, require_results
from sbcvirt.benchmarks.signs import Signs
from sbcvirt.support.errors import ParseError
from sbcvirt.support.shell import library

# Translations change the words, but not the order of the numbers or the punctuation between them.
_BANNER = r"\bPING (?P<target>[^\s(]+) ?\(.*?\s(?P<size>\d+)(?:\(\d+\)| [^\W\d])"
_BANNER_MACOS = r"\bPING6\(\d+=40\+8\+(?P<size>\d+) bytes\) \S+ --> (?P<target>\S+)"
_TITLE = r"--- (.*\b[Pp]ing6?\b.*) ---"
_COUNTS = r"\b(\d+) packets transmitted, (\d+) .*%"
_TRANSLATED_COUNTS = r"(\d+)\D*[,\uff0c\u3001]\D*(\d+)\D.*%"
_NUMBER = r"(\d+(?:[.,]\d+)?)"
_MS = r"ms\b|\u043c\u0441|\u6beb\u79d2|\u30df\u30ea\u79d2"  # and in Russian, Chinese and Japanese
_TIMES = rf"= {_NUMBER}/{_NUMBER}/{_NUMBER}(?:/{_NUMBER}|/-?nan)? (?:{_MS})"
_NAMED_TIMES = r"\b(?:rtt|round-trip) \S+/\S+/\S+ = \d"
_NO_START = r"\bping6?: (?!send).*(?:nreachable|not known|bad address|nknown host|not permitted|in name res)"
_WINDOWS = r"Packets: Sent = \d+, Received"
_LOOPBACK = r"(?<![\w:.])(?:127\.\d|localhost\b|::1\b)"
_METRICS = ("round_trip_min", "round_trip", "round_trip_max", "round_trip_sd")
_ADVICE = "Check the address, and that no firewall drops ICMP."


@dataclass
class _Run:
    target: str = ""
    size: str = ""
    counts: tuple[int, int] | None = None  # sent and received
    times: tuple[str | None, ...] = ()

    @property
    def is_untimed(self) -> bool:
        """A small packet has no room for a time, and a grep may have kept only the counts."""
        return bool(self.counts) and (int(self.size) < 16 if self.size else not self.target)


def parse(text: str) -> list[Measurement]:
    refuse("ping", text, _NO_START, _ADVICE)
    if not (runs := _runs(text)) and re.search(_WINDOWS, text):
        raise NotRead(
            "sbcvirt does not read Windows' ping, which counts whole milliseconds. Use ping on Linux."
        )
    for run in runs:
        if run.counts and not run.counts[1]:
            raise ParseError(f"ping measured nothing: all {run.counts[0]} packets were lost. {_ADVICE}")
    require_results("ping", text, len(runs))
    if not all(run.times or run.is_untimed for run in runs):
        raise cut_off("ping", text)
    # An address differs between systems, so it cannot be a factor. Its place in the log can.
    remote = list(dict.fromkeys(run.target for run in runs if not re.search(_LOOPBACK, run.target)))
    names = {target: f"remote-{n}" if len(remote) > 1 else "" for n, target in enumerate(remote, 1)}
    return [found for run in runs for found in _measurements(run, names.get(run.target, "loopback"))]


def _runs(text: str) -> list[_Run]:
    runs: list[_Run] = []
    going: list[_Run] = []
    title, summed = "", None

    def end_one() -> _Run:
        """Copies that run at once mix their lines, but a summary's title names its target."""
        if not going:
            runs.append(_Run(title))
            return runs[-1]
        return going.pop(next((n for n, run in enumerate(going) if run.target in title.split()), 0))

    for line in filter(None, text.splitlines()):
        if banner := re.search(_BANNER, line) or re.search(_BANNER_MACOS, line):
            going.append(_Run(banner["target"], banner["size"]))
            runs.append(going[-1])
        elif found := re.search(_TITLE, line):
            title = found[1]
        elif counts := re.search(_COUNTS, line) or (title and re.search(_TRANSLATED_COUNTS, line)):
            summed = end_one()
            summed.counts, title = (int(counts[1]), int(counts[2])), ""
        elif (times := re.search(_TIMES, line)) and (summed or re.search(_NAMED_TIMES, line)):
            (summed or end_one()).times = times.groups()
            summed, title = None, ""
    return runs


def _measurements(run: _Run, target: str) -> Iterator[Measurement]:
    variant = variant_of(payload_bytes=run.size, target=target)
    for metric, time in zip(_METRICS, run.times, strict=False):
        if time:
            yield Measurement(metric, float(time.replace(",", ".")) / 1000, variant)
    if run.counts:
        sent, received = run.counts
        yield Measurement("loss", 100 * max(sent - received, 0) / sent, variant)


BENCHMARK = Benchmark(
    "ping",
    library("benchmarks/numbers", "benchmarks/ping") + "send",
    {**dict.fromkeys(_METRICS, Metric("s")), "loss": Metric("%", better="lower")},
    settings={"packets": 50, "interval_ms": 200, "message_bytes": 56},
    needs=[Tool("ping", packages={"apt": "iputils-ping", "opkg": "iputils-ping", "apk": "iputils"})],
    parser=parse,
    version="ping -V 2>&1 | grep -m 1 -E 'iputils|BusyBox|inetutils'",
    server=library("benchmarks/ping") + "stand_by",
    server_needs=iperf3.BENCHMARK.server_needs,
    board_is="client",
    memory=lambda _: 3e6,
    seconds=lambda s: 0.2 + int(s["packets"]) * int(s["interval_ms"]) / 1000,
)


SIGNS = Signs(
    re.sub(r"\?P<\w+>", "", "|".join((_BANNER, _BANNER_MACOS, _COUNTS, _NAMED_TIMES, _WINDOWS))),
    options=("target",),
    numbers_variants=True,
)
