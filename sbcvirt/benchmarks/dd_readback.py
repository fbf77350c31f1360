"""The speed of writing one file and then reading it back, with direct I/O.

- `block_mib` is the size of a block, in MiB.
- `blocks` is the number of blocks in the file.

The throughput has the factor `direction`, which is "write" or "read". This benchmark writes half as
much as one `dd` run for each direction does. The file is synced between the two transfers, and that
is not timed. All instances begin to write together, and each one reads as soon as its own file is
ready.

For the different versions of dd, see `sbcvirt benchmarks dd`.
"""

import re
from dataclasses import replace

from sbcvirt.benchmarks import dd
from sbcvirt.benchmarks.base import Measurement
from sbcvirt.benchmarks.checks import cut_off
from sbcvirt.support.errors import ParseError
from sbcvirt.support.shell import library

_DIRECTIONS = {"Writing": "write", "Reading": "read"}


def parse(text: str) -> list[Measurement]:
    found = dd.parse(text)
    announced = [_DIRECTIONS[word] for word in re.findall(r"(Writing|Reading) the file\.", text)]
    if not announced:
        raise ParseError("This is not dd_readback's output. For plain dd output, use the benchmark dd.")
    if announced != ["write", "read"] * (len(found) // 2) or len(found) % 2:
        raise cut_off("dd", text)
    return [each._replace(variant=f"direction={way}") for each, way in zip(found, announced, strict=True)]


BENCHMARK = replace(
    dd.BENCHMARK,
    name="dd_readback",
    command=library("benchmarks/dd", "benchmarks/dd_readback"),
    settings={"block_mib": 8, "blocks": 256},
    prepare=None,
    parser=parse,
    seconds=lambda s: 0.1 + int(s["blocks"]) * int(s["block_mib"]) / 20,
)
