"""How to know each tool by its output, and the settings that the output gives away."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from sbcvirt.support.text import without_prompts

Level = str | int | bool
Reader = Callable[[str], list[Level]]  # a setting's level: once, once for each run, or not at all


@dataclass(frozen=True)
class Signs:
    seen: str  # in any output of the tool, also a failed one
    start: str = ""  # on a run's first line
    settings: Mapping[str, Reader] = field(default_factory=dict)
    unless: str = ""  # a tool whose output has the same signs, and others


def _numbers(pattern: str) -> Reader:
    return lambda text: [
        int(found[found.lastindex or 0]) for found in re.finditer(pattern, text, re.MULTILINE)
    ]


def _one_of(levels: Mapping[str, Level]) -> Reader:
    """The level of the first pattern that is found."""
    return lambda text: [level for pattern, level in levels.items() if re.search(pattern, text)][:1]


def _iperf3_streams(text: str) -> list[Level]:
    tables = set(re.findall(r"\[ *(\d+)\].*receiver", text.partition("Server output")[0]))
    return _numbers(r'"num_streams":\s*(\d+)')(text) or ([len(tables)] if tables else [])


_SYSBENCH = r"\bsysbench \d+\.\d"
_SYSBENCH_START = rf"(?:Fixed work: .*\n[ \t]*)?{_SYSBENCH}"
_THREADS = _numbers(r"Number of threads: *(\d+)")
_HPL_ROW = r"^[ \t]*W[RC]\d\w+"
_DD_COMMAND = r"\bdd .*\b[io]f="

TOOLS = {
    "botan": Signs(r"(?:crypt|hash|mac) buffer size \d+ bytes"),
    "dd": Signs(
        r"\bdd: |^[ \t]*\d+\+\d+ [^\W\d]|^[ \t]*\d+ [Bb]ytes .*\b(?:copied|transferred)\b"
        r"|^[ \t]*\d+ \w+ \(.*iB\) ",
        _DD_COMMAND,
        {
            "direction": _one_of(
                {r"\bdd .*\bof=/dev/null": "read", r"\bdd .*\bif=/dev/(zero|u?random)": "write"}
            )
        },
    ),
    "fs_test": Signs(r"=== Completed IO |Effective\s+Elapsed Bandwidth"),
    "hackbench": Signs(
        r"Running (?:in \w+ mode )?with \d|Each sender will pass|^[ \t]*Time: \d+\.\d{3}[ \t]*$",
        r"Running (?:in \w+ mode )?with \d",
        {
            "tasks": _numbers(r"\(==\s+(\d+)\)?\s+tasks"),
            "messages": _numbers(r"will pass (\d+) messages"),
            "message_bytes": _numbers(r"messages of (\d+) bytes"),
        },
    ),
    "hpcc": Signs(
        r"HPC Challenge Benchmark|Begin of Summary section|HPL_Tflops=",
        "HPC Challenge Benchmark",
        {"order": _numbers(r"\bHPL_N=(\d+)"), "ranks": _numbers(r"\bCommWorldProcs=(\d+)")},
    ),
    "hpl": Signs(
        rf"HPLinpack \d|{_HPL_ROW} +\d",
        r"HPLinpack \d",
        {
            "matrix": _numbers(rf"{_HPL_ROW} +(\d+)"),
            "nb": _numbers(rf"{_HPL_ROW} +\d+ +(\d+)"),
            "grid": lambda text: [
                "x".join(sides) for sides in re.findall(rf"(?m){_HPL_ROW} +\d+ +\d+ +(\d+) +(\d+)", text)
            ],
        },
        unless="hpcc",
    ),
    "ior": Signs(
        r"MPI Coordinated Test|Max (?:Write|Read): .* MiB/sec|access +bw\(MiB/s\)|Operation +Max\(MiB\)",
        "MPI Coordinated Test",
        {
            "file_kib": lambda text: [
                round(float(size) * 1024 ** "KMG".index(prefix))
                for size, prefix in re.findall(r"blocksize\s*[:=] ([\d.]+) ([KMG])iB", text)
            ],
            "ranks": _numbers(r"^[ \t]*(?:tasks|clients) +[:=] (\d+)"),
        },
    ),
    "iozone": Signs(
        r"Iozone: Performance Test|\b[kK]B +reclen\b",
        "Iozone: Performance Test",
        {
            "file_kib": _numbers(r"reclen\b.*\n\s*(\d+)"),
            "direct": _one_of({"O_DIRECT feature enabled": True, "Command line used": False}),
        },
    ),
    "iperf3": Signs(
        r'Connecting to host |\biperf3: |"sum_received"|"version":\s*"iperf|(?:bits|Bytes)/sec.* receiver',
        r'Connecting to host |\{\s*"start":\s*\{',
        {
            "direction": _one_of(
                {r'Reverse mode|"reverse":\s*1': "transmit", 'Connecting to host|"reverse"': "receive"}
            ),
            "protocol": _one_of({r'"UDP"|Datagrams|\d+/\d+ \(': "udp", "": "tcp"}),
            "streams": _iperf3_streams,
        },
    ),
    "linpack": Signs(
        r"sbcvirt-linpack|cpu_mflops=|norm\. resid|times for array with|LINPACK benchmark,|DGEFA +DGESL",
        r"sbcvirt-linpack n=|norm\. resid|LINPACK benchmark,",
        {"order": _numbers(r"linpack n=(\d+)|matrices of order +(\d+)|Array size (\d+) X")},
    ),
    "mpi_io": Signs(r"sbcvirt-mpi-io|file_kib=\d+ job=", "sbcvirt-mpi-io ranks="),
    "netperf": Signs(
        r" TEST from |establish.control|Socket +Message +Elapsed|Resp\. +Elapsed",
        " TEST from ",
        {
            "test": _one_of(
                {
                    "TCP Connect/Request": "TCP_CRR",
                    "TCP REQUEST/RESPONSE": "TCP_RR",
                    "UDP REQUEST/RESPONSE": "UDP_RR",
                    "TCP STREAM": "TCP_STREAM",
                    "TCP MAERTS": "TCP_MAERTS",
                }
            ),
            "message_bytes": _numbers(r"^[ \t]*\d+[ \t]+\d+[ \t]+(\d+)[ \t]+\d+\.\d\d[ \t]"),
            "request_bytes": _numbers(r"^[ \t]*(?:\d+[ \t]+){2}(\d+)[ \t]+\d+[ \t]+\d+\.\d\d[ \t]"),
            "response_bytes": _numbers(r"^[ \t]*(?:\d+[ \t]+){3}(\d+)[ \t]+\d+\.\d\d[ \t]"),
        },
    ),
    "netpipe": Signs(r" times --> |NetPIPE: |^[ \t]*\d+[ \t]+\d+\.\d{6}[ \t]+\d+\.\d{8}[ \t]*$"),
    "nuttcp": Signs(
        r"nuttcp-[tr]\b|%TX|rate_Mbps=| MB / +[\d.]+ sec =",
        settings={"protocol": _one_of({"drop/pkt|mode=udp| udp ": "udp", "": "tcp"})},
    ),
    "passmark": Signs(
        r"PassMark PerformanceTest|\bSUMM_(?:CPU|ME):|(?:CPU|Memory) Mark:|BaselineInfo:",
        "PassMark PerformanceTest Linux|BaselineInfo:",
    ),
    "perf": Signs(
        r"Performance counter stats|seconds time elapsed|event syntax error"
        r"|^[ \t]*[\d.]+([,;])(?:msec)?\1[a-z][\w-]+\1\d+\1\d+[.,]\d\d\1"
        r"|^[ \t]*\d[\d.,]* +(?:msec +)?(?:task-clock|cycles|instructions)(?::\w+)?(?: +[#(]| *$)"
    ),
    "sevenzip": Signs(
        r"7-Zip.*Copyright|Compressing +\| +Decompressing|\bAvr: +\d",
        r"7-Zip.*Copyright",
        {
            "threads": _numbers(r"Benchmark threads: *(\d+)"),
            "dictionary_bits": _numbers(r"^[ \t]*(\d\d):.*\n[ \t]*-{5}"),
        },
    ),
    "stream": Signs(
        r"STREAM2? \w+ (?:latency|bandwidth):|STREAM version|^[ \t]*Triad: +\d",
        "STREAM version",
        {"threads": _numbers(r"Number of Threads counted = (\d+)")},
        unless="hpcc",
    ),
    "sysbench": Signs(
        rf"{_SYSBENCH}|events per second:|total number of events:",
        _SYSBENCH_START,
        {
            "threads": _THREADS,
            "max_prime": _numbers(r"(?:Prime numbers limit|prime number checked in CPU test): *(\d+)"),
        },
        unless="sysbench_memory",
    ),
    "sysbench_memory": Signs(
        r"memory speed test|MiB transferred \(",
        _SYSBENCH_START,
        {"threads": _THREADS, "block_kib": _numbers(r"block size: (\d+)KiB")},
    ),
    "time": Signs(
        r"\breal[ \t]+\d+[hm.,]|\duser [\d.,]+system |Command being timed|% cpu [\d:.,]+ total"
        r"|Command (?:terminated by|exited with non-zero)"
    ),
    "tracker": Signs("sbcvirt-tracker[ :]", "sbcvirt-tracker begins"),
    "unix_loops": Signs("sbcvirt-unix-loops"),
    "unixbench": Signs(
        r"BYTE UNIX Benchmarks|System Benchmarks Index|(?:lp[sm]|MWIPS|KBps) +\([\d.]+ s, \d+ samples\)",
        "BYTE UNIX Benchmarks",
    ),
}


def signs_in(text: str, among: Iterable[str] = TOOLS) -> list[str]:
    """The tools whose signs the text has, in what was not typed."""
    printed = without_prompts(text)
    return [name for name in among if re.search(TOOLS[name].seen, printed, re.MULTILINE)]


def authors(seen: list[str]) -> list[str]:
    """Of the tools whose signs were seen, those that printed the text."""
    return [name for name in seen if TOOLS[name].unless not in seen]
