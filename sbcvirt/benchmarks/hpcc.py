"""Computing, memory and network speed over MPI, with the HPC Challenge suite.

The suite has HPL and six more tests. Its settings are those of `sbcvirt benchmarks hpl`:

- `memory_percent` is the share of each rank's memory that the matrix takes.
- `matrix_mib` is the size of each rank's part of the matrix, in MiB. With 0, `memory_percent`
  decides.
- `order` is HPL's N. With 0, the two settings above decide.
- `block` is HPL's NB. With 0, sbcvirt chooses it.

`dgemm`, `fft`, `random_access` and the `stream_` metrics have the factor `mode`. With "single", one
rank works. With "star", all ranks work separately, and the result is their mean. With "mpi", all
ranks work on one job; only `fft` and `random_access` have this mode.

`latency` and `bandwidth` have the factor `pattern`, which is "ping_pong", "natural_ring" or
"random_ring". A job with one rank does not give these two metrics.

Saved logs: sbcvirt reads hpccoutf.txt, or the lines of its summary. An imported log gets the
factors `order` and `ranks`.
"""

import re
from dataclasses import replace

from sbcvirt.benchmarks import hpl
from sbcvirt.benchmarks.base import Measurement, Metric
from sbcvirt.benchmarks.checks import cut_off, refuse, require_results
from sbcvirt.benchmarks.programs import checksum_version
from sbcvirt.benchmarks.signs import Signs, integers

_KERNELS = ("Copy", "Scale", "Add", "Triad")
_PATTERNS = {
    "AvgPingPong": "ping_pong",
    "NaturallyOrderedRing": "natural_ring",
    "RandomlyOrderedRing": "random_ring",
}
# By the summary's key: metric, variant, and the factor to sbcvirt's unit.
_KEYS = {
    "HPL_Tflops": ("hpl", "", 1e6),
    "PTRANS_GBs": ("ptrans", "", 1e3),
    **{f"{mode}DGEMM_Gflops": ("dgemm", f"mode={mode.lower()}", 1e3) for mode in ("Single", "Star")},
    **{f"{mode}FFT_Gflops": ("fft", f"mode={mode.lower()}", 1e3) for mode in ("Single", "Star", "MPI")},
    **{
        f"{mode}RandomAccess_GUPs": ("random_access", f"mode={mode.lower()}", 1)
        for mode in ("Single", "Star", "MPI")
    },
    **{
        f"{mode}STREAM_{kernel}": (f"stream_{kernel.lower()}", f"mode={mode.lower()}", 1e3)
        for mode in ("Single", "Star")
        for kernel in _KERNELS
    },
    **{f"{key}Latency_usec": ("latency", f"pattern={name}", 1e-6) for key, name in _PATTERNS.items()},
    **{f"{key}Bandwidth_GBytes": ("bandwidth", f"pattern={name}", 1e3) for key, name in _PATTERNS.items()},
}
_PAIR = re.compile(r"^[ \t]*(\w+)=(-?\d+(?:\.\d+)?(?:e[+-]\d\d+)?)[ \t]*$", re.MULTILINE)


def parse(text: str) -> list[Measurement]:
    # Text before or after the report is from another program.
    own = "".join(re.findall(r"(?s)HPC Challenge Benchmark.*?(?:End of Summary|\Z)", text))
    if "End of Summary" not in text:
        own = text
    refuse(
        "hpcc",
        own,
        r"Failed to allocate|allocation failed",
        "Lower the setting `memory_percent` or `matrix_mib`.",
    )
    refuse("hpcc", own, r"\bFAILED|Failed Validation|\(failed\)", hpl.WRONG_ANSWER)
    refuse("hpcc", text, r"^\s*Success=0", hpl.WRONG_ANSWER)
    begun = max(text.count("HPC Challenge Benchmark"), text.count("Begin of Summary"))
    if text.count("End of Summary") < begun:
        raise cut_off("hpcc", text)
    # -1 means that a test did not run. For example, the ring tests need more than one rank.
    results = [(*_KEYS[key], float(value)) for key, value in _PAIR.findall(text) if key in _KEYS]
    found = [Measurement(name, value * scale, how) for name, how, scale, value in results if value > 0]
    require_results("hpcc", text, len(found))
    return found


BENCHMARK = replace(
    hpl.BENCHMARK,
    name="hpcc",
    command="mv HPL.dat hpccinf.txt && mpirun hpcc && cat hpccoutf.txt",
    metrics={name: Metric("MFLOPS") for name in ("hpl", "dgemm", "fft")}
    | {f"stream_{kernel.lower()}": Metric("MB/s") for kernel in _KERNELS}
    | {"random_access": Metric("GUPS"), "ptrans": Metric("MB/s")}
    | {"latency": Metric("s"), "bandwidth": Metric("MB/s")},
    needs=[hpl.HPCC],
    parser=parse,
    version=checksum_version("hpcc", "hpcc"),
    seconds=lambda s: 2 + hpl.seconds(s) + hpl.matrix_bytes(s) / 1e6,
)


SIGNS = Signs(
    r"HPC Challenge Benchmark|Begin of Summary section|HPL_Tflops=",
    "HPC Challenge Benchmark",
    {"order": integers(r"\bHPL_N=(\d+)"), "ranks": integers(r"\bCommWorldProcs=(\d+)")},
    version=r"HPC Challenge Benchmark version (\d[\d.]*)",
)
