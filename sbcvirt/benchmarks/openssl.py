"""The speed of ciphers, hashes and public-key operations, with `openssl speed`.

It runs on one core and uses wall-clock time. OpenSSL must be version 1.1.1 or later.

- `algorithms` has OpenSSL's names for the algorithms, separated by spaces, such as "rsa2048
  ecdhp256".
- `bytes` is the size of a block. With 0, OpenSSL tests its six usual sizes.
- `seconds` is the length of each test.

Each result has the factor `algorithm`, in lower case. Ciphers and hashes give `throughput`, which
also has the factor `block_bytes`. Public-key algorithms give `sign`, `verify` or `derive`. The
other metrics need version 3.2 or later.

Saved logs: sbcvirt reads the tables from version 0.9.8 on. Of the output of `-mr`, it reads
throughputs and RSA. It reads the rows in a log of sbc-bench, but not their copies in that log's
summary. An imported log gets the factors `algorithm`, `block_bytes`, `clock` and `kind`. It also
gets `processes` for `-multi`, and `cluster` if sbc-bench ran on several clusters of cores.

Without `-elapsed` or `-multi`, openssl divides by its own CPU time, which hides the time that a
guest waits. Results get `clock=elapsed` if the log shows one of these options; `-elapsed` shows
only on stderr. Before version 3, `aes-128 cbc` is different code from the `aes-128-cbc` of `-evp`.
"""

import re
from collections import Counter
from collections.abc import Iterator

from sbcvirt.benchmarks.base import Benchmark, Measurement, Metric, Tool
from sbcvirt.benchmarks.checks import NotRead, cut_off, refuse
from sbcvirt.benchmarks.signs import Signs, if_spread
from sbcvirt.support.errors import ParseError
from sbcvirt.support.shell import library

_ELAPSED = "You have chosen to measure elapsed time"
_DOING = r"Doing \S.* for \d+s(?: on \d+ size blocks)?:"
_BEGINS = rf"{_ELAPSED}|{_DOING}|Forked child \d|\+DTP?:|built on"
_UNKNOWN = r"speed: Unknown algorithm|is an unknown cipher or digest"
# sbc-bench gives a row for each cluster of cores, and says so near them.
_BY_CLUSTER = r"(?:cluster|measured) individually|tinymembench on a big core|Time +big\.LITTLE +load"

_START = r"(?:^|[|\]>*:])[ \t]*"  # after any prefix
_HEADER = r"\btype(?:[ \t]+\d+ bytes)+|\+H(?::\d+)+"
_USUAL_SIZES = ["16", "64", "256", "1024", "8192", "16384"]  # the last from version 1.1
# A rate of up to 10,000 bytes has no k.
_ROW = rf"{_START}([A-Za-z][\w()/-]*(?: [a-z][\w()]*)?)((?:[ \t]+(?:\d+\.\d\d(?:k|(?= ))|0\.00\b|infk))+)"
_TERSE_ROW = r"(?<!Got: )\+F:\d+:([^:;]+)((?::\d+\.\d\d)*)"  # of -mr. `Got:` is one process of several
_TERSE_KEY_ROW = r"(?<!Got: )\+F\d+:"

_KEY = r"[rd]sa +\d+ bits|(?<!\d)\d+ bits? (?:ffdh|\w+ \(\w+\))"
_KEY_ROW = rf"{_START}(?:({_KEY})|(\w[\w-]*))((?:[ \t]+\d+\.\d{{4,6}}s)+)((?:[ \t]+\d+\.\d)*)"
_OPERATIONS = {1: ["derive"], 2: ["sign", "verify"], 4: ["sign", "verify", "encrypt", "decrypt"]}
# The tables that version 3.2 added. They measure RSA once more.
_KINDS = {"kem": ["keygen", "encapsulate", "decapsulate"], "signature": ["keygen", "sign", "verify"]}


def parse(text: str) -> list[Measurement]:
    refuse("openssl", text, f"{_UNKNOWN}|Error: bad option or value", "Check the names of the algorithms.")
    calls = [list(_of_one_call(call)) for call in _calls(text)]
    count = sum(map(len, calls))
    if not count and re.search(r"\dk\s*\Z", text) and not re.search(f"{_HEADER}|{_BEGINS}", text):
        raise NotRead("These openssl rows do not show their block sizes. Keep the line `type` too.")
    # There is one progress line for each value. They are on stderr, so they may come first or last.
    if not count or len(re.findall(_DOING, text)) > count:
        raise cut_off("openssl", text)
    by_cluster = bool(re.search(_BY_CLUSTER, text))
    if not (found := [result for call in calls for result in _ordered_by_run(call, by_cluster)]):
        raise ParseError("openssl reported 0, so it measured nothing. Check that it has these algorithms.")
    return found


def _calls(text: str) -> list[str]:
    """What each start of openssl printed."""
    calls: list[list[str]] = [[]]
    has_result = False
    for line in text.splitlines():
        if re.search(_BEGINS, line):
            calls += [[]] if has_result else []
            has_result = False
        elif re.search(rf"\d\.\d\dk|\d\.\d{{4,6}}s |{_TERSE_ROW}|{_TERSE_KEY_ROW}", line):
            has_result = True
        calls[-1].append(line)
    return ["\n".join(call) for call in calls]


def _ordered_by_run(results: list[Measurement], by_cluster: bool) -> list[Measurement]:
    """Sort repeated rows into runs. Drop the values of 0, which mean that an algorithm is not built in."""
    seen: Counter[tuple[str, str]] = Counter()
    turns = []
    for metric, value, variant, _ in results:
        turn = seen[metric, variant]
        seen[metric, variant] += 1
        cluster = f";cluster={turn}" if by_cluster else ""
        turns.append((turn, Measurement(metric, value, variant + cluster)))
    return [result for _, result in sorted(turns, key=lambda pair: pair[0]) if result.value]


def _of_one_call(text: str) -> Iterator[Measurement]:
    processes = 1 + max(map(int, re.findall(r"(?:Forked child|Got: \+.* from) (\d+)", text)), default=-1)
    how = f";processes={processes}" if processes > 1 else ""
    how += ";clock=elapsed" if processes or _ELAPSED in text else ""
    # With -multi, versions before 3 print "evp" in place of the algorithm's name.
    evp = ["evp", *re.findall(r"Got: \+F:\d+:([^:;]+)", text)][-1]
    sizes: list[str] = []
    kind, in_table = "", False
    for line in text.splitlines():
        found: list[Measurement] = []
        if header := re.search(_HEADER, line):
            sizes = re.findall(r"\d+", header[0])
        elif "keygens/s" in line:
            kind = "kem" if "encaps" in line else "signature"
        elif row := re.search(_TERSE_ROW, line) or re.search(_ROW, line):
            # Other tools print rows of plain numbers too.
            if in_table or re.search(r"[k:]|^(\s+0\.00)+$", row[2]):
                found = _throughputs(evp if row[1] == "evp" else row[1], row[2], sizes)
            if not found and in_table and "k" in row[2]:
                raise cut_off("openssl", text)
        elif row := re.search(_KEY_ROW, line):
            found = _operations(row, kind)
        elif re.search(_TERSE_KEY_ROW, line):
            found = _terse_rsa(line)
        in_table = bool(header or found)
        yield from (result._replace(variant=result.variant + how) for result in found)


def _throughputs(algorithm: str, cells: str, sizes: list[str]) -> list[Measurement]:
    rates = cells.replace(":", " ").split()
    if not sizes and len(rates) in (5, 6) and all(rate.endswith("k") for rate in rates):
        sizes = _USUAL_SIZES[: len(rates)]
    if len(rates) != len(sizes):
        return []
    if "infk" in rates:
        raise ParseError(f"openssl used no CPU time for {algorithm}, and divided by 0. Run it with -elapsed.")
    return [
        Measurement(
            "throughput",
            float(rate.rstrip("k")) / (1e3 if rate.endswith("k") else 1e6),
            f"algorithm={algorithm.lower()};block_bytes={size}",
        )
        for size, rate in zip(sizes, rates, strict=True)
    ]


def _operations(row: re.Match[str], kind: str) -> list[Measurement]:
    key, name, times, rates = row[1], row[2], row[3].split(), row[4].split()
    if key:
        names = _OPERATIONS.get(len(times), [])
        curve = re.search(r"(\w+) \((\w+)\)", key)
        family_and_bits = re.findall("[rd]sa|ffdh", key) + re.findall(r"\d+", key)
        name = " ".join(curve.groups()) if curve else "".join(family_and_bits)
    elif kind and len(times) == 3:
        names, name = _KINDS[kind], f"{name};kind={kind}"
    else:
        return []
    if len(rates) != len(names) or not names:
        raise cut_off("openssl", row.string)
    return [Measurement(n, float(r), f"algorithm={name.lower()}") for n, r in zip(names, rates, strict=True)]


def _terse_rsa(line: str) -> list[Measurement]:
    if not (row := re.search(r"\+F2:\d+:(\d+)((?::\d+\.\d{6}:\d+\.\d{6}){1,2})\s*$", line)):
        if "+F2:" in line:
            raise cut_off("openssl", line)
        raise NotRead(
            "With -mr, sbcvirt reads only RSA among the public-key results. Run openssl without -mr."
        )
    rates = [float(cell) for cell in row[2].split(":")[1:]]
    # Versions before 1.1 print seconds. RSA always verifies faster than it signs.
    rates = [1 / time for time in rates] if rates[0] > rates[1] else rates
    return [Measurement(*pair, f"algorithm=rsa{row[1]}") for pair in zip(_OPERATIONS[4], rates, strict=False)]


BENCHMARK = Benchmark(
    "openssl",
    library("benchmarks/numbers", "benchmarks/openssl"),
    {
        "throughput": Metric("MB/s"),
        **{name: Metric("1/s") for names in (*_OPERATIONS.values(), *_KINDS.values()) for name in names},
    },
    settings={"algorithms": "aes-256-gcm sha256", "bytes": 16384, "seconds": 3},
    needs=[Tool("openssl", packages={"apt": "openssl", "opkg": "openssl-util", "apk": "openssl"})],
    parser=parse,
    version="openssl version",
    memory=lambda s: 16e6 + 2 * int(s["bytes"]),
    seconds=lambda s: (
        0.2 + len(str(s["algorithms"]).split()) * int(s["seconds"]) * (2 if int(s["bytes"]) else 6)
    ),
)


SIGNS = Signs(
    r"\btype[ \t]+\d+ bytes(?:[ \t]+\d+ bytes|[ \t]*$)|\+F\d*:\d+:\S+:\d"
    r"|\d\.\d\dk(?:[ \t]+\d+\.\d\dk){4}(?!.*`)"  # sbc-bench's summary quotes its rows again in backticks
    rf"|(?:{_KEY})[ \t]+\d+\.\d{{4,6}}s|keygens/s +(?:encaps|sign)/s|{_UNKNOWN}"
    r"|Doing \S.* for \d+s on \d+ size blocks|Doing \d+ bits? .* for \d+s:",
    version=r"(?<!Library: )(?:OpenSSL |version:? |(?=LibreSSL))((?:LibreSSL )?\d+\.\d+\.\d+[a-z]*)"
    r"(?=(?:.*\n)?.*built on|.*\ntype +\d+ bytes)",
    options=("processes", "clock"),
    doubt=if_spread(
        1.5, "If they ran on different cores or with different options, put each kind in its own file."
    ),
)
