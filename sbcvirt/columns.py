"""The columns of a table of measurements, and its units. Any column not named here is a factor."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from sbcvirt.units import readings

if TYPE_CHECKING:
    import pandas

# All that a user's own table needs.
CORE = ("board", "platform", "benchmark", "metric", "unit", "repetition", "value")

# Where a value came from. `instance` counts from 1; `sample` numbers the frames of one run.
PROVENANCE = (
    "campaign",
    "study",
    "experiment",
    "run_id",
    "instance",
    "sample",
    "boot",
    "guest_start",
    "round_id",  # with a time budget, the round within which systems are compared
    "origin",  # measured, emulated, published or imported
    "health",  # ok, unknown, or "tainted: " and the causes
    "health_code",  # ok, unknown, or the causes' codes
    "profile",
    "sizes",  # the workload's fixed settings, as text for a figure's footnote
)

# How to read a value.
READING = (
    "better",  # higher, lower or neither
    "combine",  # sum or mean: how the instances of one run become one value
    "tainted",  # auto, keep or drop: which runs were chosen by their health when the rows were loaded
    "gap",  # why there is no value; only the rows of missing results have it
    "gap_code",
)

# Compared systems must agree on these, or the comparison gets no verdict.
CONDITIONS = ("core", "governor", "tool_version")

# The word size of the board's userland, and its page size. Runs that differ in them are never pooled.
# Runs of release 0.1.0 do not have them, and can be pooled with any run.
WORD_AND_PAGE = ("word_bits", "page_kib")

# The hardware and the circumstances of the run.
SURROUNDINGS = (
    "model",  # the model name that the board reports
    "stand_in",  # the kind of stand-in, such as "container"; empty for a physical board
    "cores",  # how many the board has
    *WORD_AND_PAGE,
    "link",  # ethernet, wifi, or loopback where the board is its own peer; network runs only
    "link_mbit",
    "host_cpu",  # percent of the board's CPUs that were busy
    "oversubscribed",  # instances per core, where a layout or an MPI job has more than one
)

RESERVED = CORE + PROVENANCE + READING + CONDITIONS + SURROUNDINGS
NUMBERS = (
    "repetition",
    "value",
    "instance",
    "sample",
    "cores",
    *WORD_AND_PAGE,
    "link_mbit",
    "host_cpu",
    "oversubscribed",
)

# With the factors, these columns identify a result.
IDENTITY = ("study", "experiment", "board", "platform", "benchmark", "metric", "unit")

# Factors that distinguish the guests of one platform.
GUEST_OPTIONS: tuple[str, ...] = ("inside", "drivers", "vhost", "disk_cache", "pin", "accelerator")
GUEST_OPTIONS += ("image", "runtime", "seccomp", "apparmor", "capabilities", "ulimits", "engine_args")

POWER = "power"  # the `benchmark` of a meter's rows

DIRECTIONS = ("higher", "lower", "neither")  # of `better`

# One unit per quantity, and which way is better unless the metric says otherwise.
BETTER_BY_UNIT = {
    "s": "lower",
    "MB/s": "higher",
    "Mbit/s": "higher",
    "1/s": "higher",
    "MFLOPS": "higher",
    "MIPS": "higher",
    "GUPS": "higher",
    "W": "lower",
    "J": "lower",
    "B": "lower",
    "%": "neither",
    "count": "neither",
    "score": "higher",
}


def factors(columns: Iterable[str]) -> list[str]:
    return [column for column in columns if column not in RESERVED]


def default_columns(rows: "pandas.DataFrame", value: str) -> list[str]:
    used = [name for name in factors(rows.columns) if name != value and rows[name].notna().any()]
    return [name for name in IDENTITY if name in rows] + used


def plain_name(name: object) -> str:
    return "_".join(str(name).casefold().split())


def better_by_unit(unit: str) -> str | None:
    """Whether higher or lower values are better. This also works for the units in users' own tables."""
    ways = {BETTER_BY_UNIT[ours] for ours, _ in readings(unit)}
    return ways.pop() if len(ways) == 1 else "higher" if unit.lower().endswith(("/s", "/sec")) else None
