"""How evenly the instances of a run shared the board."""

import pandas as pd

from sbcvirt.analysis.grouping import number
from sbcvirt.columns import factors
from sbcvirt.support.errors import SbcvirtError

_APART = ("campaign", "experiment", "run_id", "repetition", "board", "platform", "benchmark", "metric")


def fairness(rows: pd.DataFrame) -> pd.DataFrame:
    """Jain's index of each run's instances, in percent: 100 if all got the same, 100 / n if one got all.

    Give it the rows of one metric. It returns one row for each run, with the metric `fairness`. Gaps stay.
    """
    if "instance" not in rows:
        raise SbcvirtError(
            "These rows have no `instance` column. Fairness needs runs with several instances."
        )
    if len(metrics := rows["metric"].dropna().unique()) > 1:
        raise SbcvirtError(
            f"Fairness needs the rows of one metric. Select one of: {', '.join(map(str, metrics))}."
        )
    rows = rows.reset_index(drop=True)
    run = pd.Series(number(rows, [*rows.filter(_APART), *factors(rows.columns)]))
    shares = rows["value"].groupby([run, rows["instance"]], dropna=False).mean()
    index = shares.groupby(level=0).mean() ** 2 / (shares**2).groupby(level=0).mean()
    firsts = rows[~run.duplicated()]
    return firsts.assign(
        metric="fairness", unit="%", better="higher", combine="mean", instance=1, sample=None,
        value=100 * run[firsts.index].map(index),
    ).reset_index(drop=True)  # fmt: skip
