"""`sbcvirt parse`: a benchmark's saved output as a table."""

import pandas as pd

from sbcvirt import benchmarks
from sbcvirt.support.errors import SbcvirtError
from sbcvirt.support.text import read_text


def parse_file(tool: str, file: str) -> pd.DataFrame:
    benchmark, content = benchmarks.find(tool), read_text(file)
    try:
        return benchmarks.parse(benchmark, content)
    except SbcvirtError as error:
        raise SbcvirtError(f"{file}: {error}") from None
