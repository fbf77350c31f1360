"""The floating-point speed of one process that solves a dense linear system.

The program uses LU factorisation. It is one C file that comes with sbcvirt, and is built with
`cc -O2 linpack.c -lm`.

- `order` is the number of rows and columns of the matrix.
- `solves` is how often the system is solved. Raise it to get a precise time for a small matrix.

The metric `linpack` uses CPU time, and `linpack_wall` uses wall-clock time. When instances share a
core, `linpack_wall` falls, and `linpack` hardly changes. A run fails unless its scaled residual is
below 16.

Saved logs: sbcvirt reads the output of its own program, and netlib's Fortran and C tables. In the C
table, the result is the row that took 10 s or more. It also reads the last line of netlib's older C
version and of Roy Longbottom's version. It does not read Intel's Linpack. An imported log gets the
factors `order` and `precision`.
"""

import re
from pathlib import Path

from sbcvirt.benchmarks.base import Benchmark, Measurement, Metric, Tool
from sbcvirt.benchmarks.checks import cut_off, positive, refuse, require_results
from sbcvirt.benchmarks.signs import Level, Signs, integers
from sbcvirt.support.errors import ParseError

_OURS = re.compile(r"cpu_mflops=(\d+\.\d+) +wall_mflops=(\d+\.\d+) +PASSED")
_E = r"\d\.\d+E[+-]\d\d"
_FORTRAN = re.compile(rf"^\s*(?:{_E}[ \t]+){{3}}({_E})(?:[ \t]+{_E}){{2}}", re.MULTILINE)
_REPS = re.compile(r"^\s*\d+\s+(\d+\.\d\d)(?:\s+\S+%){3}\s+(\d+\.\d{3})?", re.MULTILINE)
_LAST_LINE = re.compile(r"(?:Unrolled|Rolled) +(?:Single|Double) +Precision +(\d+(?:\.\d+)?) ([KM])flops")
_MFLOPS = {"K": 1e-3, "M": 1, "G": 1e3}
_WRONG_ANSWER = "The solution is wrong: check the board's power, cooling and clock, and the compiler."
_RESIDUAL = r"norm\.? resid +resid"
_STARTS = (r"sbcvirt-linpack n=", "cpu_mflops=", r"Reps\s+Time", _RESIDUAL)


def parse(text: str) -> list[Measurement]:
    refuse("linpack", text, "sbcvirt-linpack: scaled residual", _WRONG_ANSWER)
    refuse("linpack", text, "sbcvirt-linpack: ", "Check the settings `order` and `solves`.")
    for residual in re.findall(rf"{_RESIDUAL}.*\n\s*(\S+)\s", text):
        # This norm is looser than HPL's: good runs reach about 15.
        if not (re.fullmatch(rf"{_E}|\d+\.\d", residual) and float(residual) < 100):
            raise ParseError(f"linpack's normalised residual is {residual}. {_WRONG_ANSWER}")
    ours = _OURS.findall(text)
    netlib = [float(rate) for rate in _FORTRAN.findall(text)]
    last_lines = [float(rate) * _MFLOPS[prefix] for rate, prefix in _LAST_LINE.findall(text)]
    netlib += last_lines
    # One C version doubles its work until a row takes 10 s, and that row is the result.
    rows = list(_REPS.finditer(text))
    if rows and not (float(rows[-1][1]) >= 10 and rows[-1][2]):
        raise cut_off("linpack", text)
    for row in rows:
        if row[2] and float(row[1]) >= 10:
            prefix = ["K", *re.findall(r"OVERHEAD +([KMG])FLOPS", text[: row.start()])][-1]
            netlib.append(float(row[2]) * _MFLOPS[prefix])
    tables = [] if last_lines else ["times for array"]
    require_results("linpack", text, len(ours) + len(netlib), *_STARTS, *tables)
    rates = [pair for run in ours for pair in zip(("linpack", "linpack_wall"), map(float, run), strict=True)]
    rates += [("linpack", rate) for rate in netlib]
    return [Measurement(name, positive("linpack", rate, "Use a larger matrix.")) for name, rate in rates]


BENCHMARK = Benchmark(
    "linpack",
    'sbcvirt-linpack "$order" "$solves"',
    {"linpack": Metric("MFLOPS"), "linpack_wall": Metric("MFLOPS")},
    settings={"order": 1000, "solves": 1},
    needs=[Tool("sbcvirt-linpack", source=Path(__file__).with_suffix(".c"))],
    parser=parse,
    version="sbcvirt-linpack --version",
    memory=lambda s: 1e6 + 8 * int(s["order"]) * (int(s["order"]) + 3),
    seconds=lambda s: 0.1 + int(s["solves"]) * 2 / 3 * int(s["order"]) ** 3 / 500e6,
)


def _precision(text: str) -> list[Level | None]:
    """Double is the usual one, which most of the programs do not name."""
    named = re.findall(r"(?i)(single|double) +precision(?:\.| +[\d.]+ [KM]flops)", text)
    return ["single" if word.lower() == "single" else None for word in named]


SIGNS = Signs(
    rf"sbcvirt-linpack|cpu_mflops=|{_RESIDUAL}|times for array with|LINPACK benchmark, \w+ precision"
    rf"|DGEFA +DGESL|\d\.\d\d(?:% +\d+\.\d\d){{2}}% +\d+\.\d{{3}}|{_LAST_LINE.pattern}",
    rf"sbcvirt-linpack n=|{_RESIDUAL}|LINPACK benchmark,",
    {
        "order": integers(r"linpack n=(\d+)|matrices of order +(\d+)|Array size (\d+) X"),
        "precision": _precision,
    },
    options=("precision",),
)
