"""The speed of MPI-IO on one shared file, with fs_test from Los Alamos.

- `files_kib` is the size of each rank's part of the file, in KiB. With several sizes, separated by
  spaces, one file is tested after another.
- `sync` is True to flush the written data to the disk, or False.

`write` and `read` are what fs_test calls the effective elapsed bandwidth. The metrics that end in
`_min` and `_max` use the time of the slowest and of the fastest rank. Each result has the factor
`file_kib`.

Debian 12 has no package with `fs_test.x`. Build it with `make MPI_LD=-lm`, and on Arm add
`MPI_INC=-fsigned-char`. Put it on the board's PATH, or in the inventory's `tools` folder together
with its libraries. The benchmark `mpi_io` is a substitute that comes with sbcvirt.

The real fs_test has been run through sbcvirt, but the automatic tests use a script that imitates
it. The parser was written from the source code of fs_test.

Saved logs: sbcvirt reads the report. An imported log gets the factors `file_kib`, `ranks`, `access`
and `sync`.
"""

import re
from dataclasses import replace

from sbcvirt.benchmarks import mpi_io
from sbcvirt.benchmarks.base import Measurement, Tool
from sbcvirt.benchmarks.checks import cut_off, positive, refuse, require_results
from sbcvirt.benchmarks.programs import checksum_version
from sbcvirt.benchmarks.series import planned
from sbcvirt.benchmarks.signs import Signs, integers

_RATE = r"(\d\.\d+e[+-]\d\d)"
_JOB = rf"Effective\s+Elapsed Bandwidth:\s+{_RATE}\s+Mbytes/s"
_RANKS = rf"Effective Bandwidth \(min.*\):\s+{_RATE} \[\s*\d+\] \S+ {_RATE}"
_HEADER = "Input Parameters:"


def parse(text: str) -> list[Measurement]:
    refuse(
        "fs_test", text, r"(?:WARNING|FATAL) ERROR|Rank \d.*\bERROR|(?i:bad bytes?)|Early exit", mpi_io.ADVICE
    )
    *phases, rest = re.split(r"=== Completed IO (Write|Read)\.", text)
    if _HEADER in rest or "Bandwidth" in rest or text.count(_HEADER) < len(planned(text, "Files")):
        refuse("fs_test", text, r"\bERROR\b", mpi_io.ADVICE)
        raise cut_off("fs_test", text)
    found, variant = [], ""
    for report, operation in zip(phases[::2], phases[1::2], strict=True):
        if size := re.search(r"\(-nobj\): (\d+)\s.*\(-size\): (\d+)", report, re.DOTALL):
            variant = f"file_kib={int(size[1]) * int(size[2]) / 1024:.12g}"
        if not (job := re.search(_JOB, report)):
            raise cut_off("fs_test", report)
        extremes = re.search(_RANKS, report)
        for ending, rate in zip(
            mpi_io.ENDINGS, [job[1], *(extremes.groups() if extremes else ())], strict=False
        ):
            mebibytes = positive("fs_test", float(rate), mpi_io.ADVICE)
            found.append(Measurement(operation.lower() + ending, mebibytes * 2**20 / 1e6, variant))
    require_results("fs_test", text, len(found))
    return found


BENCHMARK = replace(
    mpi_io.BENCHMARK,
    name="fs_test",
    command=mpi_io.SCRIPT + "each_file with_fs_test",
    needs=[Tool("fs_test.x", note="Build it with mpicc and link it with -lm. On Arm, add -fsigned-char.")],
    parser=parse,
    version=checksum_version("fs_test", "fs_test.x"),
)


SIGNS = Signs(
    r"=== Completed IO |Effective\s+Elapsed Bandwidth",
    settings={
        "ranks": integers(r"Total number of processors \(N\): (\d+)"),
        "access": lambda text: [
            "single-shared-file" if files == "1" else "file-per-process"
            for files in re.findall(r"I/O Testing type N -> ([N1])", text)
        ],
        "sync": lambda text: [flag != "0" for flag in re.findall(r"\(-sync\): (\d)", text)],
    },
)
