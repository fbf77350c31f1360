"""The speed of MPI-IO on one shared file, with IOR.

- `files_kib` is the size of each rank's part of the file, in KiB. With several sizes, separated by
  spaces, one file is tested after another, and each result has the factor `file_kib`.
- `sync` is True to flush the written data to the disk, or False.

Debian 12 has no package with `ior`. Put your build on the board's PATH, or in the inventory's
`tools` folder together with its libraries. The real IOR 4.0.0 has been run through sbcvirt, but the
automatic tests use a script that imitates it.

Saved logs: sbcvirt reads the row of each iteration. If there are none, it reads the mean in the
summary, or else the `Max` lines. An imported log gets the factors `file_kib`, `ranks`, `access`,
`transfer_kib`, `segments` and `api`.
"""

import math
import re
from dataclasses import replace

from sbcvirt.benchmarks import mpi_io
from sbcvirt.benchmarks.base import Measurement, Metric, Tool
from sbcvirt.benchmarks.checks import cut_off, positive, refuse, require_results
from sbcvirt.benchmarks.programs import checksum_version
from sbcvirt.benchmarks.series import planned
from sbcvirt.benchmarks.signs import Reader, Signs, integers

_BANNER = r"IOR-\d.*: MPI Coordinated Test"
_START = r"^[ \t]*(write|read)[ \t]+"
_RATE = r"(\d+(?:\.\d+)?)"
# A report shows a result in up to three places. The first one that it has is read.
_FORMS = (
    rf"{_START}{_RATE}(?:[ \t]+\S+){{6,8}}[ \t]+\d+[ \t]*$",  # a row for each iteration
    rf"{_START}\S+[ \t]+\S+[ \t]+{_RATE}(?:(?:[ \t]+\S+){{14,}}|[ \t].* EXCEL)[ \t]*$",  # their mean
    rf"Max (Write|Read):\s+{_RATE} MiB/sec",
)
_KIB = {"bytes": 1 / 1024, "KiB": 1, "MiB": 2**10, "GiB": 2**20}
_SIZE = r"\s*[:=] ([\d.]+) (bytes|[KMG]iB)"
_COMPLAINT = (
    r"ior ERROR|\bERROR\b.*\.c(?::| \(line )\d|[Ii]ncorrect data|FAILED comparison|Used Time Stamp.*errors"
)


def parse(text: str) -> list[Measurement]:
    refuse("ior", text, _COMPLAINT, mpi_io.ADVICE)
    begun = max(len(re.findall(_BANNER, text)), len(planned(text, "Files")))
    if len(re.findall(r"Finished\s*:|Run finished:", text)) < begun:
        refuse("ior", text, r"\bERROR\b", mpi_io.ADVICE)
        raise cut_off("ior", text)
    found = []
    for report in re.split(_BANNER, text):
        size = re.search(f"blocksize{_SIZE}", report)
        variant = f"file_kib={float(size[1]) * _KIB[size[2]]:.12g}" if size else ""
        rows = next(filter(None, (re.findall(form, report, re.MULTILINE) for form in _FORMS)), [])
        found += [
            Measurement(operation.lower(), positive("ior", float(rate), mpi_io.ADVICE) * 2**20 / 1e6, variant)
            for operation, rate in rows
        ]
    require_results("ior", text, len(found))
    several = len({row.variant for row in found}) > 1
    return found if several else [row._replace(variant="") for row in found]


BENCHMARK = replace(
    mpi_io.BENCHMARK,
    name="ior",
    command=mpi_io.SCRIPT + "each_file with_ior",
    metrics={"write": Metric("MB/s"), "read": Metric("MB/s")},
    needs=[Tool("ior", note="Build it with MPI-IO.")],
    parser=parse,
    version=checksum_version("IOR", "ior"),
)


def _kib(option: str) -> Reader:
    return lambda text: [
        math.ceil(float(size) * _KIB[unit]) for size, unit in re.findall(option + _SIZE, text)
    ]


SIGNS = Signs(
    r"MPI Coordinated Test|Max (?:Write|Read): .* MiB/sec|access +bw\(MiB/s\)|Operation +Max ?\(MiB\)",
    "MPI Coordinated Test",
    {
        "file_kib": _kib("blocksize"),
        "transfer_kib": _kib("xfersize"),
        "segments": integers(r"^[ \t]*segments +: (\d+)"),
        "api": lambda text: re.findall(r"(?m)^[ \t]*api +[:=] (\w+)", text),
        "access": lambda text: re.findall(r"access +[:=] (file-per-process|single-shared-file)", text),
        "ranks": integers(r"^[ \t]*(?:tasks|clients) +[:=] (\d+)"),
    },
    version=r"IOR-(\d[\d.]*\d).*: MPI Coordinated",
)
