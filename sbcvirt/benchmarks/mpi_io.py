"""The speed of MPI-IO on one shared file; a substitute for fs_test.

All ranks write one file. Then each rank reads the part that its neighbour wrote, and checks every
byte. Each rank is timed from open to close, without the check. The program is one C file that comes
with sbcvirt, and is linked with the board's Open MPI.

- `files_kib` is the size of each rank's part of the file, in KiB. With several sizes, separated by
  spaces, one file is tested after another.
- `sync` is True to flush the written data to the disk, or False.

The metrics that end in `_min` and `_max` use the time of the slowest and of the fastest rank. Each
result has the factor `file_kib`.

If the file fits in memory, reading measures the page cache. Without `sync`, writing does too.
Independent copies of the job start together, but their timed parts may not overlap. So the sum of
their results is an upper bound.

Saved logs: sbcvirt reads the program's report.
"""

import re
from pathlib import Path

from sbcvirt.benchmarks.base import Benchmark, Measurement, Metric, Tool
from sbcvirt.benchmarks.checks import cut_off, positive, refuse, require_results
from sbcvirt.benchmarks.programs import C_PACKAGES
from sbcvirt.benchmarks.series import largest_file
from sbcvirt.benchmarks.signs import Signs
from sbcvirt.support.shell import library

SCRIPT = library("benchmarks/numbers", "benchmarks/mpi_io")
ADVICE = "Check the free space, and that all ranks see the same folder."
ENDINGS = ("", "_min", "_max")
_PROGRAM = Tool(
    "sbcvirt-mpi-io",
    source=Path(__file__).with_suffix(".c"),
    # Only mpicc knows an Open MPI that is off the linker's path.
    build='set -- -O2 -o sbcvirt-mpi-io mpi_io.c; cc "$@" -l:libmpi.so.40 || mpicc -DWITH_MPI_H "$@"',
    build_needs=[Tool("cc", packages=C_PACKAGES)],
)
_ROW = re.compile(r"(write|read) (file_kib=\d+) job=(\S+) slowest=(\S+) fastest=(\S+) MB/s")


def parse(text: str) -> list[Measurement]:
    refuse("mpi_io", text, "sbcvirt-mpi-io: ", ADVICE)
    rows = _ROW.findall(text)
    require_results("mpi_io", text, len(rows), "file_kib=")
    if text.count("All data verified.") < text.count("sbcvirt-mpi-io ranks="):
        raise cut_off("mpi_io", text)
    return [
        Measurement(operation + ending, positive("mpi_io", float(rate), ADVICE), variant)
        for operation, variant, *rates in rows
        for ending, rate in zip(ENDINGS, rates, strict=True)
    ]


BENCHMARK = Benchmark(
    "mpi_io",
    SCRIPT + 'mpirun sbcvirt-mpi-io file "$sync" $files_kib',
    {operation + ending: Metric("MB/s") for operation in ("write", "read") for ending in ENDINGS},
    settings={"files_kib": "1 131072", "sync": False},
    needs=[_PROGRAM],
    mpi=True,
    shared_folder=True,
    parser=parse,
    version="sbcvirt-mpi-io --version",
    disk=True,
    memory=lambda _: 16e6,
    writes=largest_file,
    seconds=lambda s: 1 + largest_file(s) / 30e6,
)


SIGNS = Signs(r"sbcvirt-mpi-io|file_kib=\d+ job=", "sbcvirt-mpi-io ranks=")
