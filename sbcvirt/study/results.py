"""The latest rows of each experiment, and which of them are out of date."""

import hashlib
import sys
from collections.abc import Iterable

import pandas as pd

from sbcvirt.analysis.grouping import stand_ins_in
from sbcvirt.columns import RESERVED
from sbcvirt.experiment.experiment import Experiment
from sbcvirt.platforms import HOSTS
from sbcvirt.support.errors import SbcvirtError


class Results:
    def __init__(self) -> None:
        self.rows: dict[str, pd.DataFrame] = {}
        self.imported: list[pd.DataFrame] = []  # the rows of `Study.imported`, if there are any
        self.refused: dict[str, str] = {}  # why each experiment's last `measure` gave no rows
        self.platforms: dict[str, list[str]] = {}  # the platforms that each experiment was declared with

    def tables(self) -> list[pd.DataFrame]:
        return [*self.rows.values(), *self.imported]

    def refuse_outdated(self, table: pd.DataFrame) -> None:
        """When a cell fails, the notebook's variables keep their values from its previous run."""
        for name in sorted(experiments_in(table) & self.refused.keys()):
            raise SbcvirtError(
                f"These results of {name} are out of date, because the last `study.measure` failed. "
                f"{self.refused[name]}"
            )

    def stand_ins(self) -> set[str]:
        return {board for found in self.rows.values() for board in stand_ins_in(found)}

    def substitutes(self, table: pd.DataFrame) -> dict[str, str]:
        """Map each undeclared guest platform of the table's experiments to their first declared one.

        If the table names no experiment, this maps the platforms that no experiment was declared with.
        """
        names = experiments_in(table) & self.rows.keys()
        known = {*HOSTS, *(platform for name in names or self.platforms for platform in self._guests(name))}
        return {
            platform: self._guests(name)[0]
            for name in sorted(names or self.rows, reverse=True)
            for platform in sorted(set(self.rows[name]["platform"].dropna()) - known)
            if self._guests(name)
        }

    def _guests(self, experiment: str) -> list[str]:
        return [platform for platform in self.platforms.get(experiment, ()) if platform not in HOSTS]

    def gaps(self) -> pd.DataFrame:
        where = ["experiment", "benchmark", "board", "platform", "gap"]
        missing = [found.loc[found["gap"].notna(), where] for found in self.tables()]
        return pd.concat([pd.DataFrame(columns=where), *missing]).drop_duplicates(ignore_index=True)

    def print_total(self) -> None:
        count = sum(found["value"].count() for found in self.tables())
        print(f"{count} values, with checksum {checksum(self.tables())}.", flush=True)
        for name in sorted(self.refused.keys() & self.rows.keys()):
            print(
                f"The results of {name} are out of date, because the last `study.measure` failed.",
                file=sys.stderr,
            )


def experiments_in(table: pd.DataFrame) -> set[str]:
    return set(table["experiment"].dropna()) if "experiment" in table else set()


def first_with_results(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """For each board, the rows of the first table that has results. If none has, the last table's gaps."""
    chosen: dict[str, int] = {}
    for place, found in enumerate(tables):
        chosen |= dict.fromkeys(found["board"], place)
    for place, found in reversed(list(enumerate(tables))):
        chosen |= dict.fromkeys(found["board"][found["value"].notna()], place)
    parts = [found[found["board"].map(chosen) == place] for place, found in enumerate(tables)]
    return pd.concat(parts, ignore_index=True)


def checksum(tables: Iterable[pd.DataFrame]) -> str:
    values = sorted(value for found in tables for value in found["value"].dropna())
    return hashlib.sha256(repr(values).encode()).hexdigest()[:12]


def with_columns(found: pd.DataFrame, experiment: Experiment, *further: str) -> pd.DataFrame:
    """Add every column that a notebook may ask for, and drop the factors of other experiments."""
    declared = [name for c in experiment.configurations() for name in c.factors]
    used = [column for column in found if column in RESERVED or found[column].notna().any()]
    columns = list(dict.fromkeys([*used, *declared, *further, *RESERVED]))
    return found.reindex(columns=columns).reset_index(drop=True)
