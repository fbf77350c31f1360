"""Disk throughput, operations per second and latency, with fio.

fio makes one pass over a file, with direct I/O through libaio. The whole file is written before
each run.

- `pattern` is "read", "write" or "rw" for access in order. It is "randread", "randwrite" or
  "randrw" for random access.
- `block_kib` is the size of one read or write, in KiB.
- `iodepth` is the number of operations that may be in progress at the same time.
- `file_mib` is the size of the file, in MiB.
- `seconds` is the time limit. A run ends sooner if its pass is complete.

Each result has the factor `operation`, such as "read" or "write". `latency_p99` is the completion
latency.

Saved logs: sbcvirt reads the report, JSON and JSON+ of fio 2 and 3. With `--status-interval`, it
reads the last report. It does not read version 1, the terse format, or several results of one
operation without the headings of their jobs.

The copies of a job (`numjobs`) give one result: all their work, divided by the time of the slowest
copy. They have a `latency_p99` only with `group_reporting`. An imported log gets the factors `job`,
`operation`, `rw`, `block_bytes`, `depth`, `engine` and `copies`. JSON also gives `direct`, the
share of reads (`rwmixread`) and the sync options.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

from sbcvirt.benchmarks.base import Benchmark, Measurement, Metric, Tool, variant_of
from sbcvirt.benchmarks.checks import NotRead, cut_off, positive, refuse, require_results
from sbcvirt.benchmarks.signs import Signs
from sbcvirt.support.errors import ParseError
from sbcvirt.support.shell import library
from sbcvirt.units import conversion

_OPERATIONS = ("read", "write", "trim", "mixed")
_SIZE = r"\d+(?:\.\d+)? ?[kKMGT]?i?"
_RATE = rf"({_SIZE}(?:B|bit))/s"
_DEFINITION = r": \(g=(\d+)\): rw=(\w+), bs=(.*?), ioengine=([^,\s]+), iodepth=(\d+)"
_HEADING = r": \(groupid=(\d+), jobs=(\d+)\): err=.*?(pid=\d+|$)(.*)"
_OPERATION = r"\b(read|write|trim|mixed) ?: "
# The sum of several clients has no unit after its prefix.
_RESULT = rf"{_OPERATION}IOPS=({_SIZE}), BW=({_SIZE}(?:B|bit|(?<=i)))(?:/s| \()(?:.*/(\d+)msec\))?"
_OLD_RESULT = rf"{_OPERATION}io=.*?, bw=(?!\S+iB){_RATE}, iops= *({_SIZE}) *, runt= *(\d+)msec"
_TOTAL = rf"\b(READ|WRITE|TRIM|MIXED): (?:bw=|(io=).*?, aggrb=(?!\S+iB)){_RATE}"
_VERSION_1 = rf"{_OPERATION}io=\S+, bw=(?:\d+,\d|\S+iB/s, iops=)"
_STARTING = r"\bStarting \d+ (?:process|thread)"
_MARKS = re.compile("|".join((_DEFINITION, _STARTING, _HEADING, _RESULT, _OLD_RESULT, _TOTAL)), re.MULTILINE)
_DOCUMENT = re.compile(r'\{\s*?(?P<prefix>[^\n"{]*)"fio version"')
_FAILURE = r"\bfio: pid=\d+, (?:err=|got signal)|\(groupid=.*\): err= ?[1-9]"
_JSON = r'"fio version" ?: ?"'
_TERSE = r"\b[345];fio-\d"
_ADVICE = "Check the free space, and that the file system supports direct I/O with this block size."
_UNKNOWN = "?"
_SYNCS = ("fsync", "fdatasync", "sync")  # only the JSON shows them, and 0 turns each off


class _Result(NamedTuple):
    """The result of one operation in one copy of a job, or in all copies with group_reporting."""

    operation: str
    rate: float  # bytes per second
    iops: float = 0
    ms: float = 1
    mean: float = 0  # seconds, or 0 if latency was not measured
    p99: float = 0


@dataclass
class _Job:
    # Several if group_reporting joins different jobs. `bs` is as written: one size for each operation.
    definitions: list[dict[str, str]] = field(default_factory=list)
    copies: int = 0
    results: list[_Result] = field(default_factory=list)


_Report = dict[tuple[str, int], _Job]  # by the job's name and group


def parse(text: str) -> list[Measurement]:
    refuse("fio", text, _FAILURE, _ADVICE)
    documents = [_from_json(document) for document in _documents(text)]
    if re.search(_VERSION_1, text):
        raise NotRead(
            "sbcvirt cannot read the report of fio 1. Use fio 2 or 3, or import the rates as a table."
        )
    # --output-format=normal,json prints a run in both forms.
    reports = [one for one in _reports(text) if not any(_same(one, other) for other in documents)]
    if not reports + documents:
        refuse("fio", text, r"\bfio: ", "Check its options.")
        if re.search(f"{_TERSE}|{_JSON}", text):
            raise NotRead(
                "sbcvirt cannot read fio's terse format or rewritten JSON. Use fio's original report or JSON."
            )
        require_results("fio", text, 0)
    return [found for report in reports + documents for found in _measurements(report)]


def _measurements(report: _Report) -> Iterator[Measurement]:
    positive("fio", sum(len(job.results) for job in report.values()), _ADVICE)
    for (name, _), job in report.items():
        for operation in _OPERATIONS:
            if parts := [result for result in job.results if result.operation == operation]:
                if len(parts) > 1 and not name:
                    raise NotRead(
                        "These fio results have no headings, so they may come from different jobs, copies of "
                        "one job or repeated runs. Keep all of fio's output, or put each run in its own file."
                    )
                variant = variant_of(job=name, **_factors(job, operation), operation=operation)
                yield from (Measurement(m, value, variant) for m, value in _total(parts).items() if value)


def _factors(job: _Job, operation: str) -> dict[str, str]:
    levels: dict[str, dict[str, None]] = {}
    for definition in job.definitions:
        for name, level in definition.items():
            if level == _UNKNOWN:
                continue
            key, text = ("block_bytes", _block(level, operation)) if name == "bs" else (name, level)
            levels.setdefault(key, {})[text] = None
    return {name: "+".join(each) for name, each in levels.items()} | {"copies": str(job.copies or "")}


def _total(parts: list[_Result]) -> dict[str, float]:
    """Add up the copies as fio does: all their work, divided by the time of the slowest."""
    longest, counts = max(part.ms for part in parts), [part.iops * part.ms for part in parts]
    weights = counts if all(counts) else [part.rate * part.ms for part in parts]
    return {
        "throughput": positive("fio", sum(part.rate * part.ms for part in parts) / longest, _ADVICE) / 1e6,
        "iops": sum(counts) / longest,
        "latency_mean": sum(part.mean * n for part, n in zip(parts, weights, strict=True)) / sum(weights),
        "latency_p99": parts[0].p99 if len(parts) == 1 else 0,  # percentiles cannot be added up
    }


def _same(report: _Report, document: _Report) -> bool:
    ours, theirs = ([r for job in each.values() for r in job.results] for each in (report, document))
    return report.keys() == document.keys() and all(
        a.ms == b.ms and abs(a.rate - b.rate) < b.rate / 100 for a, b in zip(ours, theirs, strict=False)
    )


def _number(written: str, base: int) -> float:
    """Read a number such as 27.5k, 108MiB or 12Mbit. `base` applies without an `i`. Bits become bytes."""
    digits, prefix, binary, unit = re.findall(r"([\d.]+) ?([kmgt]?)(i?)(\w*)", written.lower())[0]
    size = (1024 if binary else base) ** ("", "k", "m", "g", "t").index(prefix)
    return float(float(digits) * size / (8 if unit == "bit" else 1))


def _block(written: str, operation: str) -> str:
    sizes = [size for size in re.split("[,/]", re.sub(r"\([RWT]\)| ", "", written)) if size]
    if ":" in written or not all(re.fullmatch(r"\d[\w.]*(-\d[\w.]*)?", size) for size in sizes):
        return written
    own = sizes[: _OPERATIONS.index(operation) % 3 + 1]
    return "-".join(dict.fromkeys(f"{_number(end, 1024):.0f}" for end in "".join(own[-1:]).split("-") if end))


def _reports(text: str) -> list[_Report]:
    """The runs in the usual report. A run's definitions come before it starts, and its totals end it."""
    reports: list[_Report] = []
    defined: list[tuple[str, int, dict[str, str]]] = []
    job, is_open, is_defining, unreported, first, date = None, False, False, 0, "", ""
    has_totals, below = re.search(_TOTAL, text), ""
    cuts = sorted({text.rfind("\n", 0, found.start()) + 1 for found in _MARKS.finditer(text)})
    for start, end in pairwise([*cuts, len(text)]):
        line, _, below = text[start:end].partition("\n")
        if definition := re.search(_DEFINITION, line):
            group, rw, size, engine, depth = definition.groups()
            levels = {"rw": rw, "bs": size, "depth": depth, "engine": engine}
            defined = [*(defined if is_defining else []), (line[: definition.start()], int(group), levels)]
            is_open, first = False, ""
        elif re.search(_STARTING, line):
            unreported += is_defining  # other programs print such a line too
        elif heading := re.search(_HEADING, line):
            # In grepped lines, only the date tells the next run from the next copy.
            if not is_open or (heading[4].strip() != date and not has_totals):
                if not unreported and heading[3] == first and defined:
                    reports.pop()  # --status-interval reports the same processes again, from their start
                reports.append({})
                unreported, first = max(unreported - 1, 0), heading[3]
            name, copies = _name(line[: heading.start()], text[end : end + 200]), int(heading[2])
            job = reports[-1].setdefault((name, int(heading[1])), _Job())
            job.copies += copies
            own = [(its_name, levels) for its_name, group, levels in defined if group == int(heading[1])]
            # A logger's prefix may come before the name, and so may a word of a longer name.
            named = min((each for each, _ in own if each.endswith(name)), key=len, default="")
            job.definitions = [
                levels
                for each, levels in own
                if copies > 1 or (each.endswith(name) and len(each) == len(named))
            ]
            is_open, date = True, heading[4].strip()
        elif result := _result(line, below):
            if not (is_open and job):
                job = _Job([levels for _, _, levels in defined if len(defined) == 1])
                reports.append({("", 0): job})
            job.results.append(result)
            is_open = True
        else:
            is_open = False
        is_defining = bool(definition)
    if unreported or (is_open and defined and re.search(_STARTING, text) and "Run status" not in below):
        raise cut_off("fio", text)
    if has_totals and not reports:
        totals = re.findall(_TOTAL, text)
        results = [_Result(word.lower(), _number(rate, 1024 if old else 1000)) for word, old, rate in totals]
        return [{("", 0): _Job(results=results)}]
    return reports


def _name(heading: str, following: str) -> str:
    """A name may hold spaces. The result below shows how much of the heading is a logger's prefix."""
    prefix = re.match(rf"(.*?)\s*{_OPERATION}", following)
    return heading[len(prefix[1]) if prefix else 0 :].strip() or heading.strip()


def _result(line: str, below: str) -> _Result | None:
    if found := re.search(_RESULT, line):
        operation, iops, rate, ms, kilo = *found.groups(), 1000
    elif found := re.search(_OLD_RESULT, line):  # before version 2.17, KB was 1024 bytes
        operation, rate, iops, ms, kilo = *found.groups(), 1024
    else:
        return None
    mean = re.search(r"\blat \(([num]sec)\) ?: min=.*?avg= *(\d+\.\d+),", below)
    p99 = re.search(r"\bc?lat percentiles \(([num]sec)\):[^(]*?\b99\.0+th=\[ *(\d+)\]", below)
    times = (float(time[2]) * conversion(time[1], "s") if time else 0 for time in (mean, p99))
    return _Result(operation, _number(rate, kilo), _number(iops, 1000), float(ms or 1), *times)


def _documents(text: str) -> list[Any]:
    documents: list[Any] = []
    starts, is_interim = list(_DOCUMENT.finditer(text)), False
    for start, end in zip(starts, [*(later.start() for later in starts[1:]), len(text)], strict=False):
        body = re.sub(rf"\n.{{{len(start['prefix'].rstrip())}}}", "\n", text[start.start() : end])
        try:
            document = json.JSONDecoder(object_pairs_hook=_with_repeats).raw_decode(body)[0]
        except (ValueError, RecursionError) as error:
            if body.count("{") > body.count("}"):
                raise cut_off("fio", text[:end]) from None
            raise ParseError(f"fio's JSON is damaged ({error}). Keep the output as it was printed.") from None
        document["jobs"] = document.get("jobs") or document.get("client_stats") or []
        if is_interim := bool(documents) and _is_same_run(documents[-1], document, is_interim):
            documents.pop()
        documents.append(document)
    return documents


def _with_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Several [global] sections are listed as one, so a level that changes is not known for any job."""
    found: dict[str, Any] = {}
    for key, value in pairs:
        found[key] = value if found.get(key, value) == value else _UNKNOWN
    return found


def _is_same_run(earlier: Any, later: Any, is_interim: bool) -> bool:
    """Whether --status-interval reports the same run again: one that was not done, and had begun by then."""
    try:
        gap, old, new = later["timestamp_ms"] - earlier["timestamp_ms"], earlier["jobs"][0], later["jobs"][0]
        longest = max(job[each]["runtime"] for job in later["jobs"] for each in _OPERATIONS if each in job)
        return 0 < gap < longest and (is_interim or bool(old["eta"] and new["elapsed"] > old["elapsed"]))
    except (LookupError, TypeError):
        return False


def _from_json(document: Any) -> _Report:
    report: _Report = {}
    try:
        for entry in document["jobs"]:
            if entry["error"]:
                raise ParseError(f"fio failed: {entry['jobname']} had error {entry['error']}. {_ADVICE}")
            own = entry.get("job options", {})
            options = {**document.get("global options", {}), **own}
            job = report.setdefault((entry["jobname"], entry["groupid"]), _Job())
            job.results += _json_results(entry)
            if own.get("name", entry["jobname"]) != entry["jobname"]:
                continue  # group_reporting joined different jobs, and shows the options of the last
            if options:  # early versions leave them out
                job.definitions.append(_definition(options, document["fio version"]))
                copies = options.get("numjobs", "1")
                job.copies = max(len(job.definitions), int(copies)) if copies.isdigit() else 0
            else:
                job.copies += 1
    except (LookupError, TypeError, AttributeError) as error:
        raise ParseError(
            f"A part of fio's JSON is missing ({error}). Keep the output as it was printed."
        ) from None
    return report


def _definition(options: Mapping[str, str], version: str) -> dict[str, str]:
    """Fill in fio's Linux defaults. In an option (not in the report), 4KiB is 4000 bytes and 4k is 4096."""
    size = options.get("bssplit") or options.get("bsrange", "").replace(":", "-") or options.get("bs", "4k")
    decimal = r"(?i)(\d+[kmg])b?\b" if options.get("kb_base") == "1000" else r"(?i)(\d+[kmg])ib?"
    size = re.sub(decimal, lambda found: f"{_number(found[1], 1000):.0f}", size)
    rw = options.get("rw", "read").partition(":")[0].replace("readwrite", "rw")
    writes = options.get("rwmixwrite", "")
    reads = str(100 - int(writes)) if writes.isdigit() else options.get("rwmixread", "50")
    # The report shows neither `direct` nor the mix, so it compares with JSON at any of their levels.
    return {
        "rw": rw,
        "bs": size,
        "depth": options.get("iodepth", "1"),
        "engine": options.get("ioengine", "" if version.startswith("fio-2") else "psync"),
        "direct": "1" if options.get("buffered") == "0" else options.get("direct", "0") or "1",
        "rwmixread": reads if rw.endswith("rw") else "",
        **{name: options[name] or "1" for name in _SYNCS if options.get(name, "0") != "0"},
    }


def _json_results(entry: Any) -> Iterable[_Result]:
    for operation in _OPERATIONS:
        if (part := entry.get(operation)) and part["io_bytes"]:
            suffix, second = ("_ns", 1e9) if "lat_ns" in part else ("", 1e6)
            whole, completion = (part.get(name + suffix, {}) for name in ("lat", "clat"))
            percentiles = completion.get("percentile") or whole.get("percentile") or {}
            yield _Result(
                operation,
                part.get("bw_bytes") or 1024 * part["bw"],
                float(part["iops"]),
                float(part["runtime"]) or 1,
                whole.get("mean", 0) / second,
                sum(time for share, time in percentiles.items() if float(share) == 99) / second,
            )


BENCHMARK = Benchmark(
    "fio",
    library("benchmarks/numbers", "benchmarks/fio") + "measure",
    {
        "throughput": Metric("MB/s"),
        "iops": Metric("1/s"),
        **dict.fromkeys(("latency_mean", "latency_p99"), Metric("s")),
    },
    settings={"pattern": "randread", "block_kib": 4, "iodepth": 1, "file_mib": 128, "seconds": 10},
    needs=[Tool("fio", packages=dict.fromkeys(("apt", "opkg", "apk"), "fio"))],
    prepare=library("benchmarks/numbers", "benchmarks/fio") + "make_file",
    parser=parse,
    version="fio --version",
    disk=True,
    memory=lambda s: 32e6 + 1024 * int(s["block_kib"]) * int(s["iodepth"]),
    writes=lambda s: int(s["file_mib"]) * 2**20 * (1 if str(s["pattern"]).endswith("read") else 2),
    seconds=lambda s: 1 + int(s["file_mib"]) / 35 + float(s["seconds"]),
)


SIGNS = Signs(
    rf"{_DEFINITION}|{_HEADING}|{_JSON}|{_TERSE}|\bfio: pid=\d|{_TOTAL}"
    rf"|{_OPERATION}(?:IOPS=\S+, BW=|io=.*, bw=.*, iops=)",
    version=r'(?:(?<![\w/.-])|")fio-(\d+\.\d+(?:\.\d+)?)(?:-[\w-]+)?(?:"|[ \t]*$)',
    options=_SYNCS,
)
