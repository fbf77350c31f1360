"""The time to compile Apache httpd, APR and APR-util.

- `part` is "all", or some C files of APR, such as "tables/*.c".
- `jobs` is the number of parallel jobs of `make`. With 0, there is one job for each core.

`configure` runs once, on the board. It leaves out the modules that need optional libraries, such as
mod_ssl and mod_deflate, so that every system builds the same code. Each run times `make` in a fresh
copy.

A part of APR needs only APR's archive, and no `configure`. Its files are compiled but not linked.
This works for the portable files: those in tables/ and random/unix/, and some in strings/.

Saved logs: sbcvirt reads the same formats as for the benchmark `time`.
"""

from sbcvirt.benchmarks import time
from sbcvirt.benchmarks.base import Benchmark, Metric, Settings, Tool
from sbcvirt.support.shell import library

_SITE = "https://archive.apache.org/dist"
_APR = {"apr-[0-9]*.tar.*": f"{_SITE}/apr/apr-1.7.0.tar.gz"}
_REST = {
    "httpd-*.tar.*": f"{_SITE}/httpd/httpd-2.4.54.tar.gz",
    "apr-util-*.tar.*": f"{_SITE}/apr/apr-util-1.6.1.tar.gz",
}
_SCRIPT = library("benchmarks/httpd")


def _whole(settings: Settings) -> bool:
    return bool(settings["part"] == "all")


_COMPILING: list[str | Tool] = [
    "make",
    Tool("gcc", packages={"apt": "gcc", "apk": "gcc"}),
    Tool("stdio.h", packages={"apt": "libc6-dev", "apk": "musl-dev"}, folders=["/usr/include"]),
]
_LIBRARIES: list[str | Tool] = [
    Tool("pcre2-config", packages={"apt": "libpcre2-dev", "apk": "pcre2-dev"}, when=_whole),
    Tool(
        "expat.h",
        packages={"apt": "libexpat1-dev", "apk": "expat-dev"},
        folders=["/usr/include"],
        when=_whole,
    ),
]
_SOURCES = [
    Tool(
        "httpd-source",
        archives=_REST | _APR,
        build=_SCRIPT + "configure_httpd",
        build_needs=_COMPILING + _LIBRARIES,
        when=_whole,
    ),
    Tool("apr-source", archives=_APR, build=_SCRIPT + "unpack_apr", when=lambda s: not _whole(s)),
]

BENCHMARK = Benchmark(
    "httpd",
    _SCRIPT + "timed_make",
    {"time": Metric("s")},
    settings={"part": "all", "jobs": 0},
    needs=[time.TOOL, *_COMPILING, *_LIBRARIES, *_SOURCES],
    prepare=_SCRIPT + "clean_copy",
    parser=time.parse,
    version='echo "$(httpd-source 2>/dev/null || apr-source), gcc $(gcc -dumpfullversion)"',
    memory=lambda s: 150e6 if _whole(s) else 60e6,
    writes=lambda s: 200e6 if _whole(s) else 4e6,
    seconds=lambda s: 300 if _whole(s) else 0.5 + 2.5 * str(s["part"]).count("*"),
)
