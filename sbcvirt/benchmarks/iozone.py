"""The speed of 13 ways to read and write a file, with IOzone.

- `files_kib` is the size of the file, in KiB, from 4 up. You can give several sizes, such as "4
  1024".
- `records_kib` has the record lengths, in the same way. If it is empty, the length doubles from 4
  KiB to 16 MiB. A file is tested only with the records that fit in it.
- `direct` is True for direct I/O (IOzone's `-I`), or False. The tests `fwrite`, `refwrite`, `fread`
  and `refread` ignore it, because they use C's stdio.

Each result has the factors `file_kib` and `record_kib`. Writes are timed without fsync. A test of a
4 KiB file takes only a few microseconds, and the clock counts whole microseconds, so such results
are coarse.

Saved logs: sbcvirt reads the table in KiB/s, also if it has blank columns. It does not read the
output of `-O` or `-N`. With `-t`, it reads the sum of the child processes, and also the metrics
`mixed`, `pwrite` and `pread`. An imported log gets the factors `file_kib`, `direct`, `mode` and
`processes`. `parse` shows `file_kib` if the log has several file sizes.
"""

import re
from collections.abc import Iterator

from sbcvirt.benchmarks.base import Measurement, Metric, Settings, Tool
from sbcvirt.benchmarks.checks import NotRead, cut_off, refuse, require_results
from sbcvirt.benchmarks.logged import Logged
from sbcvirt.benchmarks.series import largest_file, numbers, planned
from sbcvirt.benchmarks.signs import Level, Signs, integers, one_of
from sbcvirt.support.errors import ParseError
from sbcvirt.support.shell import library

# In the table's order: each column's test, as -i numbers it, and where it ends, counted from reclen's end.
_COLUMNS = {
    "write": (0, 9),
    "rewrite": (0, 18),
    "read": (1, 27),
    "reread": (1, 36),
    "random_read": (2, 45),
    "random_write": (2, 54),
    "backward_read": (3, 63),
    "record_rewrite": (4, 73),
    "stride_read": (5, 83),
    "fwrite": (6, 92),
    "refwrite": (6, 101),
    "fread": (7, 110),
    "refread": (7, 119),
}
# With -t, the metric for each of IOzone's names for its workers.
_WORKERS = {
    "initial writers": "write",
    "rewriters": "rewrite",
    "readers": "read",
    "re-readers": "reread",
    "random readers": "random_read",
    "random writers": "random_write",
    "reverse readers": "backward_read",
    "stride readers": "stride_read",
    "fwriters": "fwrite",
    "freaders": "fread",
    "mixed workload": "mixed",
    "pwrite writers": "pwrite",
    "pread readers": "pread",
}
_MODES = {
    "Include fsync in": "fsync",
    "Include close in": "close",
    "SYNC Mode": "o_sync",
    "O_DSYNC mode": "o_dsync",
    "Using mmap files": "mmap",
    "sync I/O (": "async",
}
_BANNER = "Iozone: Performance Test"
_END = "iozone test complete"
_EACH = r"Each \w+ writes a (\d+) [kK][bB]yte file in (\d+) [kK]"
_TOGETHER = re.compile(
    rf"{_EACH}|Children see throughput for +(\d+) (\S+(?: \w+)?)\s+= *(\d+\.\d\d) [kK]B/sec"
)
_HEADING = re.compile(r"(?i)\bkB\s+reclen\b(.*)")
_ROW = re.compile(r"\s*(\d+)\s+(\d+)((?:\s+\d+)*)\s*")
_COMPLAINT = r"(?i)^\s*(error|can ?not |unable |interrupted|(open|read|write|fsync|fread|fwrite): )"
_ADVICE = (
    "Check the disk's free space and health, and that its file system supports direct I/O if you use it."
)


def parse(text: str) -> list[Measurement]:
    if re.search(r"OPS Mode|Microseconds/op Mode|Children see .* ops/sec", text):
        raise NotRead("sbcvirt reads only IOzone's rates in kB/s. Run IOzone without -O and -N.")
    runs = re.split(f"(?={_BANNER})", text)
    if runs[1:] and not _HEADING.search(runs[0]):
        del runs[0]
    for run in runs:
        # IOzone stops at an error, so in a run that ended such words are from another program.
        if _END not in run:
            refuse("iozone", run, _COMPLAINT, _ADVICE)
            if _BANNER in run:
                raise cut_off("iozone", run)
    cells = [cell for run in runs for cell in (*_cells(run), *_together(run))]
    files, ours = {file for file, *_ in cells}, planned(text, "Files")
    if not cells or not files >= set(ours):
        refuse("iozone", text, _COMPLAINT, _ADVICE)
        require_results("iozone", text, len(cells), "Files to run:", _HEADING.pattern)
        raise cut_off("iozone", text)
    named = bool(ours) or len(files) > 1
    return [
        Measurement(metric, kib * 1024 / 1e6, (f"file_kib={file};" + how if named and file else how))
        for file, how, metric, kib in cells
    ]


def _together(run: str) -> Iterator[tuple[int, str, str, float]]:
    """Like `_cells`, but for the processes of -t. Their sum is read."""
    file, record = 0, ""
    for size, length, processes, workers, kib in _TOGETHER.findall(run):
        if size:
            file, record = int(size), f"record_kib={length};"
        elif workers in _WORKERS:
            yield file, f"{record}processes={processes}", _WORKERS[workers], float(kib)


def _cells(run: str) -> Iterator[tuple[int, str, str, float]]:
    """File size, the rest of the variant, test and KiB/s."""
    command = re.search(r"Command line used:(.*)", run)
    tests = set(map(int, re.findall(r"\s-i\s*(\d+)", command[1]))) if command else set()
    ends, before = [end for _, end in _COLUMNS.values()], None
    # Rows of numbers outside the table are another program's, or the same results again for Excel.
    inside = not _HEADING.search(run) and "Children see" not in run
    for line in run.splitlines():
        if heading := _HEADING.search(line):
            ends, before, inside = [word.end() for word in re.finditer(r"\S+", heading[1])], None, True
        elif "Excel output is below" in line or (_END in line and _BANNER in run):
            inside = False
        elif inside and (row := _ROW.fullmatch(line)):
            values = list(re.finditer(r"\d+", row[3]))
            names = _names([value.end() for value in values], ends, tests)
            if not names or before not in (None, names) or any(len(value[0]) > 10 for value in values):
                raise ParseError(
                    f'The iozone row "{" ".join(line.split())}" is cut off, or its columns cannot be told '
                    "apart. Keep whole rows with their spacing, or the output from its first line."
                )
            before = names
            for name, value in zip(names, values, strict=False):
                if int(value[0]):  # 0 means that the test was skipped
                    yield int(row[1]), f"record_kib={int(row[2])}", name, int(value[0])


def _names(found: list[int], ends: list[int], tests: set[int]) -> list[str]:
    """The columns of values that end at `found`. A test that did not run leaves a blank column."""
    names = list(_COLUMNS)
    if len(found) >= min(len(ends), len(names)):
        return names[: len(found)]
    if tests:
        ran = [name for name, (test, _) in _COLUMNS.items() if test in tests]
        return ran if len(ran) == len(found) else []
    near = [name for at in found for name, end in zip(names, ends, strict=False) if abs(at - end) <= 1]
    return near if len(near) == len(found) else []


def _kib_per_test(settings: Settings) -> int:
    records = numbers(settings["records_kib"]) or [2**power for power in range(2, 15)]
    return sum(file for file in numbers(settings["files_kib"]) for record in records if record <= file)


BENCHMARK = Logged(
    "iozone",
    library("benchmarks/iozone"),
    {name: Metric("MB/s") for name in _COLUMNS},
    log_metrics={name: Metric("MB/s") for name in _WORKERS.values()},
    settings={"files_kib": 10240, "records_kib": "", "direct": False},
    needs=[
        Tool(
            "iozone",
            packages={"apt": "iozone3"},
            note="Debian has it in its non-free package sources.",
        )
    ],
    parser=parse,
    version=r"iozone -v | sed -n 's/.*Revision: \([0-9.]*\).*/iozone \1/p'",
    disk=True,
    memory=lambda s: 40e6 + 2 * min(largest_file(s), 2**24),
    writes=largest_file,
    # Six of the tests write, and each waits for a card that writes about 20 MB/s.
    seconds=lambda s: 0.5 + _kib_per_test(s) / (1000 if s["direct"] is True else 3000),
)


def _mode(text: str) -> list[Level]:
    modes = [name for words, name in _MODES.items() if words in text]
    return ["+".join(modes)] if modes else []


SIGNS = Signs(
    r"Iozone: Performance Test|\b[kK]B +reclen\b|Children see throughput for +\d",
    "Iozone: Performance Test",
    {
        "file_kib": integers(r"reclen\b.*\n\s*(\d+)|Each \w+ writes a (\d+) [kK]"),
        "direct": one_of({"O_DIRECT feature enabled": True, "Command line used": False}),
        "mode": _mode,
    },
    version=r"Version \$Revision: (\d[\d.]*)",
    options=("mode", "processes"),
)
