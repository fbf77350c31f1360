"""Turn a user's table into runs, in sbcvirt's own names and units."""

import hashlib
from collections import Counter
from typing import Any

import pandas as pd
from pandas.api.types import is_numeric_dtype

from sbcvirt.benchmarks import BENCHMARKS
from sbcvirt.campaign.records import Value
from sbcvirt.columns import DIRECTIONS, better_by_unit, factors, plain_name
from sbcvirt.importing.labels import benchmark_named
from sbcvirt.importing.runs import Labels, Run
from sbcvirt.support.errors import SbcvirtError
from sbcvirt.support.text import tell
from sbcvirt.tables.cells import CellError
from sbcvirt.tables.reading import undirected
from sbcvirt.tables.roles import platform_column
from sbcvirt.tables.spellings import platform_named
from sbcvirt.tables.wide import PLATFORM_HEADINGS
from sbcvirt.units import readings

NO_VERDICT = ("--set", "better=neither")  # a flag that is valid for numbers in any unit
_PARTS = ("instance", "sample")
_NO_LABELS = ("value", "repetition", "unit", "better", "metric", *_PARTS)
_PLATFORM_UNLESS_TOLD = ("runtime", "hypervisor", "env")
_OTHER_HEADINGS = {"platform": PLATFORM_HEADINGS, "board": ("device",), "benchmark": ("tool", "test")}


def labelled(rows: pd.DataFrame, flags: Labels, fallback: Labels) -> pd.DataFrame:
    """A flag replaces a column that holds one value. The `fallback` fills in missing columns."""
    rows = rows.dropna(axis=1, how="all").assign(value=rows["value"])
    if "platform" not in rows and (column := _platforms_heading(rows, flags, "platform" in fallback)):
        rows = rows.rename(columns={column: "platform"})
        flags = {name: level for name, level in flags.items() if name != "platform"}
    if (
        "unit" in flags
        and "unit" in rows
        and all(len(readings(str(unit))) == 1 for unit in rows["unit"].unique())
    ):
        if stated := set(rows["unit"]) - {flags["unit"]}:
            tell(
                f"A table states the unit {min(stated)}, so --set unit={flags['unit']} does not apply to it."
            )
        # The flag is for a folder's other files. Here it would label values in ms as seconds.
        flags = {name: level for name, level in flags.items() if name != "unit"}
    for name, others in _OTHER_HEADINGS.items():
        found = [other for other in rows if plain_name(other) in others]
        found = [other for other in found if plain_name(other) != "test" or not is_numeric_dtype(rows[other])]
        if found and name not in rows and name not in flags and (name != "benchmark" or name not in fallback):
            rows = rows.rename(columns={found[0]: name}).astype({name: str})
    for name in flags.keys() & set(rows):
        if len(levels := rows[name].dropna().unique()) > 1:
            raise CellError(
                rows.index[0],
                f"the table has more than one {name} ({', '.join(map(str, levels[:6]))}), and a single "
                f"name would mix their results. Remove the option that sets the {name}.",
            )
    return rows.assign(**{name: level for name, level in fallback.items() if name not in rows} | flags)


def _platforms_heading(rows: pd.DataFrame, flags: Labels, told: bool) -> str | None:
    """The column that --platform names, or else one that holds platforms. `told`: the path named one."""
    texts = {plain_name(name): name for name in factors(rows.columns) if not is_numeric_dtype(rows[name])}
    if "platform" in flags:
        return texts.get(plain_name(flags["platform"]))
    usual = [] if told else [texts[name] for name in _PLATFORM_UNLESS_TOLD if name in texts]
    return platform_column(rows, told) or next(iter(usual), None)


def standardized(rows: pd.DataFrame) -> pd.DataFrame:
    """Use sbcvirt's names for platforms, built-in benchmarks and metrics, and convert to its units."""
    rows = rows.reindex(columns=list(dict.fromkeys([*rows, "metric", "unit", "better"])))
    for name, ours in (("platform", platform_named), ("benchmark", benchmark_named)):
        rows[name] = rows[name].map({text: ours(str(text)) for text in rows[name].dropna().unique()})
    keys = rows[["benchmark", "metric", "unit"]].astype(object).fillna("").astype(str)
    terms: dict[tuple[str, ...], tuple[str, str, float, str | None]] = {}
    for line, *key in keys.drop_duplicates().itertuples():
        try:
            terms[tuple(key)] = _terms(*key)
        except SbcvirtError as error:
            raise CellError(line, str(error)) from None
    found = pd.DataFrame(
        [terms[key] for key in keys.itertuples(index=False, name=None)],
        columns=["metric", "unit", "size", "better"],
        index=rows.index,
    )
    better = rows["better"].astype(object).where(rows["better"].notna(), found["better"])
    return rows.assign(
        metric=found["metric"], unit=found["unit"], better=better, value=rows["value"] * found["size"]
    )


def read_runs(rows: pd.DataFrame) -> list[Run]:
    """One `Run` for each metric of each run. Those that were measured together share a `run_id`."""
    for line, unit in rows["unit"][undirected(rows).to_numpy()].items():
        cause = f"the unit {unit!r} does not show" if unit else "there is no unit to show"
        raise CellError(
            line,
            f"{cause} whether higher or lower is better. Add a column named unit or better, or an option "
            "such as --set unit=s, --set better=higher or --set better=lower.",
        ).fixed_by(NO_VERDICT)
    for line, way in rows["better"].dropna().items():
        if way not in DIRECTIONS:
            raise CellError(line, f"better must be higher, lower or neither, not {way!r}.")
    table = hashlib.sha256(repr(sorted(rows["value"].dropna())).encode()).hexdigest()
    cells = rows.astype(object).where(rows.notna(), None).to_dict("records")
    runs: dict[tuple[Any, ...], Run] = {}
    seen: Counter[tuple[Any, ...]] = Counter()
    for line, row in zip(rows.index, cells, strict=True):
        labels = {name: cell for name, cell in row.items() if cell is not None and name not in _NO_LABELS}
        if row["value"] is not None:
            labels.pop("gap", None)
        repetition, parts = row.get("repetition"), [_whole(row.get(name), line) for name in _PARTS]
        result = (*labels.items(), row["metric"], row["unit"], row["better"], repetition)
        # Only a numbered run can have several instances or frames. Any other repeat is another run.
        slot = (*result, *(parts if repetition is not None or "run_id" in labels else ()))
        seen[slot] += 1
        if (run := runs.get(key := (*result, seen[slot]))) is None:
            whole = table, labels["board"], labels["platform"], labels["benchmark"], repetition, seen[slot]
            labels.setdefault("run_id", hashlib.sha256(repr(whole).encode()).hexdigest()[:12])
            metrics = {row["metric"]: [row["unit"], row["better"] or "neither"]}
            run = runs[key] = Run(labels, metrics, [], line, repetition)
        if row["value"] is not None:
            instance, sample = parts
            run.values.append(Value(labels["benchmark"], row["metric"], "", instance, sample, row["value"]))
    return list(runs.values())


def _whole(number: float | None, line: int) -> int | None:
    if number is not None and number % 1:
        raise CellError(line, f"instance and sample must be whole numbers, not {number}.")
    return None if number is None else int(number)


def _terms(benchmark: str, metric: str, written: str) -> tuple[str, str, float, str | None]:
    """The metric, sbcvirt's unit, the factor that converts to that unit, and which way is better."""
    if len(meanings := readings(written)) > 1:
        raise SbcvirtError(
            f"the unit {written!r} may mean bits or bytes. Write it as in Mbit/s or MB/s, either in the "
            "table or with --set unit=MB/s."
        )
    unit, size = meanings.pop() if meanings else (written, 1.0)
    declared = BENCHMARKS[benchmark].metrics if benchmark in BENCHMARKS else {}
    fitting = [name for name, known in declared.items() if known.unit == unit and name != "*"]
    if not metric:
        metric = fitting[0] if len(fitting) == 1 else "time" if unit == "s" else "result"
    if plain_name(metric) in fitting:
        return plain_name(metric), unit, size, declared[plain_name(metric)].better
    return metric, unit, size, better_by_unit(unit)
