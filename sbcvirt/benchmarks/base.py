"""The classes that declare a benchmark, whether it is built in or written in a notebook."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from sbcvirt.columns import BETTER_BY_UNIT, DIRECTIONS, RESERVED
from sbcvirt.support.errors import ParseError, SbcvirtError, unknown_name
from sbcvirt.support.shell import last_words
from sbcvirt.units import readings

Settings = Mapping[str, Any]
_MOST_FILES_MIB = 64  # the files pass through the board's memory


class Measurement(NamedTuple):
    """One number from a tool's output, as a `parser` returns it.

    `variant` tells apart several results of one metric. It has `name=value` pairs joined by `;`, such as
    "algorithm=sha256;block_bytes=16". `sample` numbers the values of a series, such as a video's frames.
    """

    metric: str
    value: float
    variant: str = ""
    sample: int | None = None


def variant_of(**levels: object) -> str:
    """Join the factors that have a value. A `;` separates factors, so in a value it becomes a comma."""
    return ";".join(f"{name}={str(level).replace(';', ',')}" for name, level in levels.items() if level)


@dataclass(frozen=True)
class Metric:
    r"""One kind of number that a benchmark reports, such as `Metric("ms", r"took (\S+) ms")`.

    unit: The unit that the program prints, such as "ms", "us", "MiB/s" or "Gbit/s". Values are converted to
        sbcvirt's unit for that quantity.
    pattern: A regular expression with exactly one group, around the number. If it matches several times,
        the last match is used. Leave it out if the benchmark has a `parser`.
    better: "higher", "lower" or "neither". The default depends on the unit.
    scale: The printed number is multiplied by this.
    """

    unit: str
    pattern: str | None = None
    _: KW_ONLY
    better: str = ""
    scale: float = 1

    def __post_init__(self) -> None:
        if len(meanings := readings(str(self.unit))) > 1:
            raise SbcvirtError(
                f"The unit {self.unit!r} may mean bits or bytes. Write B for bytes, as in MB/s, or bit for "
                "bits, as in Mbit/s."
            )
        if not meanings:
            raise unknown_name("unit", self.unit, BETTER_BY_UNIT)
        unit, size = meanings.pop()
        object.__setattr__(self, "unit", unit)
        object.__setattr__(self, "scale", self.scale * size)
        object.__setattr__(self, "better", self.better or BETTER_BY_UNIT[self.unit])
        if self.better not in DIRECTIONS:
            raise unknown_name("direction", self.better, DIRECTIONS)
        try:
            if self.pattern is not None and re.compile(self.pattern).groups != 1:
                raise re.error("it needs exactly one (group), around the number")
        except re.error as error:
            raise SbcvirtError(f"Fix the pattern {self.pattern!r}: {error}.") from None


@dataclass(frozen=True)
class Tool:
    """A program that a benchmark needs, and how the board gets it.

    program: The program's file name. With `folders`, it may also be a header or a library.
    packages: Package names, separated by spaces, under the keys "apt", "opkg" (for every version of
        OpenWrt) and "apk" (for Alpine). For apt, "A|B" means A or B. "{kernel}" is replaced by the output
        of `uname -r`.
    folders: Shell globs for the folders to search, in place of PATH.
    source: One source file, which is built if the program is missing. It is compiled as C, unless you give
        `build`.
    archives: Maps a glob for an archive's file name to its URL. In place of the URL, you can give a dict
        with a URL for each architecture. Its keys are names from `uname -m`, but describe the installed
        programs: a 32-bit system on an aarch64 kernel is "armv7l".
    build: Shell commands that must create ./PROGRAM. They run under `set -e` on the board, in the folder
        with the archives or the source file.
    build_needs: Programs that `build` needs. `sbcvirt setup` installs them on the board, and guests do not
        get them.
    when: A function that gets the settings and returns whether the tool is needed.
    prefer: Another `Tool`, which is used in place of this one if the board has it.
    adapter: Shell code that runs before the command and hides the differences between implementations of
        the program. The benchmark's `version` should show which implementation ran.
    note: A sentence that is added to the advice on how to install the program.

    A run finds the folder of a built tool at $SBCVIRT_TOOLS/PROGRAM. In a guest, that folder is read-only
    and has another path than on the board. Copy any files that must be written in the benchmark's `prepare`.
    """

    program: str
    _: KW_ONLY
    packages: Mapping[str, str] = field(default_factory=dict)
    folders: Sequence[str] = ()
    source: Path | None = None
    archives: Mapping[str, str | Mapping[str, str]] = field(default_factory=dict)
    build: str = ""
    build_needs: Sequence["str | Tool"] = ()
    when: Callable[[Settings], bool] | None = None
    prefer: "Tool | None" = None
    adapter: str = ""
    note: str = ""

    def __post_init__(self) -> None:
        if bool(self.archives) != bool(self.build) and not (self.source and self.build):
            raise SbcvirtError(
                f"The tool {self.program} has only one of `archives` and `build`. Give it both archives and "
                "a build that unpacks them."
            )


@dataclass(frozen=True)
class Benchmark:
    """A POSIX shell command, the programs that it needs, and how to read its output.

    name: The benchmark's name in the results.
    command: The shell command. Each setting is a shell variable. `$instance` is the number of this copy,
        from 1.
    metrics: A `Metric` for each metric name. A load for a neighbour needs none.
    settings: The name and the default value of every setting.
    needs: The programs that the command needs, as names or `Tool` objects. A plain name is also used as the
        name of the package.
    may_lack: Globs for optional programs, whose absence changes no result. Any other program that is not
        found fails the run.
    prepare: A command that each instance runs first, in the same folder. Then all instances start together.
    valid: A regular expression that every good output matches.
    parser: A function that turns the output into a list of `Measurement`. It replaces the metrics' patterns.
    version: A command that prints the tool's version on its first line.
    server: For a network benchmark, a command that listens on the TCP port `$port`. `command` is then the
        client, and gets `$address` and `$port`. The three ports above `$port` may be used too.
    server_needs, server_prepare: Like `needs` and `prepare`, but for the place where the server runs.
    board_is: Whether the measured system is the "server" or the "client". An experiment can override this.
    port: The server's fixed port, if it cannot listen on `$port`.
    files: Globs for files to store with each run's output, from the folders of the command and the server.
        New files in an image's working folder count too, unless several instances share the guest.
    files_mib: The size limit for those files, at most 64. The command and the server each have this limit
        in a run, and their instances share it. A file that does not fit is reported, and the run is kept.
    mpi: True for an MPI job. The command then runs once for each job, and starts its ranks with
        `mpirun PROGRAM`. It gets `$ranks`, `$rank_mib`, `$addresses` and `$port`. Each rank is an instance.
    shared_folder: True if all ranks of an MPI job must work in the same folder.
    disk: True for a disk test. It is skipped in a system where it would measure memory and not the disk.
    memory, writes, seconds: Functions that get the settings and return an estimate for one instance: the
        bytes of memory that it needs, the bytes that it writes, and its time on a Raspberry Pi 4. sbcvirt
        uses them to plan, and to check that a run fits on the board.
    """

    name: str
    command: str
    metrics: Mapping[str, Metric] = field(default_factory=dict)
    _: KW_ONLY
    settings: Settings = field(default_factory=dict)
    needs: Sequence[str | Tool] = ()
    may_lack: Sequence[str] = ()
    prepare: str | None = None
    valid: str | None = None
    parser: Callable[[str], Sequence[Measurement]] | None = None
    version: str | None = None
    server: str | None = None
    server_needs: Sequence[str | Tool] = ()
    server_prepare: str | None = None
    board_is: str = "server"
    port: int | None = None
    files: Sequence[str] = ()
    files_mib: float = 1
    mpi: bool = False
    shared_folder: bool = False
    disk: bool = False
    memory: Callable[[Settings], float] | None = None
    writes: Callable[[Settings], float] | None = None
    seconds: Callable[[Settings], float] | None = None

    def __post_init__(self) -> None:
        for name in ("needs", "server_needs", "may_lack", "files"):
            if isinstance(one := getattr(self, name), str | Tool):
                object.__setattr__(self, name, [one])
        if (self.mpi and self.server) or (self.shared_folder and not self.mpi):
            raise SbcvirtError(
                f"The arguments of {self.name} conflict: shared_folder needs mpi=True, and an MPI benchmark "
                "cannot have a server. Change one of them."
            )
        if (self.server_prepare or self.port is not None) and not self.server:
            raise SbcvirtError(
                f"{self.name} has no server. Give it one, or leave out server_prepare and port."
            )
        if self.port is not None and not (type(self.port) is int and 0 < self.port < 2**16):
            raise SbcvirtError(
                f"The port of {self.name} must be a number from 1 to 65535, not {self.port!r}."
            )
        if not (isinstance(self.files_mib, int | float) and 0 < self.files_mib <= _MOST_FILES_MIB):
            raise SbcvirtError(
                f"files_mib must be above 0 and at most {_MOST_FILES_MIB}, not {self.files_mib!r}."
            )
        ours = ["instance", "address", "port", *(["ranks", "rank_mib", "addresses"] if self.mpi else [])]
        for name in self.settings:
            if not re.fullmatch(r"[a-z][a-z0-9_]*", name) or name in ours:
                raise SbcvirtError(
                    f"Rename the setting {name!r} of {self.name}: it becomes a shell variable, so use "
                    f"lower-case letters, digits and _, and not {', '.join(ours[:-1])} or {ours[-1]}."
                )
        if self.parser is None and not all(m.pattern for m in self.metrics.values()):
            raise SbcvirtError(
                f"sbcvirt cannot read the output of {self.name}. Give it a parser, or give each of its "
                "metrics a pattern."
            )

    def bypasses_caches(self, settings: Settings) -> bool:
        """Whether it is a disk test that avoids caches. MPI-IO, and tests with `direct` off, use them."""
        return self.disk and not self.mpi and bool(settings.get("direct", True))

    def metric(self, name: str) -> Metric:
        """Return the declared metric. A metric named `*` is used for every name that is not declared."""
        found = self.metrics.get(name) or self.metrics.get("*")
        if found is None:
            raise ParseError(
                f"{self.name} reported {name!r}, which is not declared. Add it to the benchmark's metrics."
            )
        return found

    def parse(self, text: str) -> list[Measurement]:
        """Check that one run's output is valid, and then read its numbers."""
        if not text.strip():
            raise ParseError(f"{self.name} printed nothing. Check that it ran.")
        if self.valid and not re.search(self.valid, text, re.MULTILINE):
            raise ParseError(
                f"The output of {self.name} does not match its `valid` pattern `{self.valid}`. Check the "
                "command and the pattern."
            )
        found = list(self.parser(text)) if self.parser else [self._match(name, text) for name in self.metrics]
        if not found:
            raise ParseError(f"The output has no {self.name} result. Check that the command finished.")
        for measurement in found:
            self.metric(measurement.metric)
            for name, is_pair, _ in (part.partition("=") for part in measurement.variant.split(";") if part):
                # A saved iperf3 log may have both directions in one run. sbcvirt's command asks for one.
                taken = name in self.settings and (self.name, name) != ("iperf3", "direction")
                if not is_pair or name in RESERVED or taken:
                    raise ParseError(
                        f"{self.name} gave the variant {measurement.variant!r}. Write name=value, with a "
                        "name that is neither a setting nor one of sbcvirt's own columns."
                    )
            if not math.isfinite(measurement.value):
                raise ParseError(
                    f"{self.name} gave {measurement.value} for {measurement.metric}, which is not a finite "
                    "number. Check its output."
                )
        return [one._replace(value=one.value * self.metric(one.metric).scale) for one in found]

    def _match(self, name: str, text: str) -> Measurement:
        pattern = str(self.metrics[name].pattern)
        matches = re.findall(pattern, text, re.MULTILINE)
        try:
            return Measurement(name, float(matches[-1]))
        except (IndexError, ValueError):
            raise ParseError(
                f"{self.name} printed no number for {name} (pattern `{pattern}`). Its output ends: "
                + last_words(text, lines=1)
            ) from None
