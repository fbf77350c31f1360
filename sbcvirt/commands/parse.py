"""`sbcvirt parse`: turn a benchmark's saved output into a table."""

import pandas as pd

from sbcvirt import benchmarks
from sbcvirt.benchmarks.logged import FAILURES
from sbcvirt.support.errors import SbcvirtError
from sbcvirt.support.text import read_text, tell


def parse_file(tool: str, file: str) -> pd.DataFrame:
    benchmark, content = benchmarks.find(tool), read_text(file)
    try:
        table = benchmarks.parse(benchmark, content)
    except SbcvirtError as error:
        raise SbcvirtError(f"{file}: {error}") from None
    for metric, what in FAILURES.items():
        if table["value"][table["metric"] == metric].any():
            tell(f"In {file}, a run had {what}. See the metric {metric}.")
    return table
