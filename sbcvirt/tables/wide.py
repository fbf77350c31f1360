"""Tables that spread their values over columns: one for each system, each run or each metric."""

import re
from collections.abc import Callable, Sequence

import pandas as pd

from sbcvirt.columns import RESERVED, plain_name
from sbcvirt.tables.cells import CellError, is_numeric, refuse
from sbcvirt.tables.roles import is_round, is_setting, numbers_in, platform_column
from sbcvirt.tables.spellings import KINDS, NETWORKS, platform_named, platforms_in, words
from sbcvirt.units import readings, split_unit

Meaning = dict[str, str]  # what a column's heading says of its values

PLATFORM_HEADINGS = ("platform", "system", "environment")
_CALCULATED = re.compile(
    r"\b(overhead|ratio|diff(erence)?|delta|change|speedup|slowdown|vs|sd|std(d?ev)?|cv|ci|err(or)?)\b"
)
_STATISTIC = re.compile(r"mean|average|avg|median|min|max|sum|total|n")
_RUN = re.compile(r"(?:run|rep|repetition|trial|iteration)_?#?(\d+)")


def is_system(heading: str) -> bool:
    name = split_unit(heading)[0]
    found = words(name)
    if found.count("native") > len(re.findall("(?i)native|bare|metal", name)) and len(found) > 1:
        return False  # host_cpu, host name
    return bool(set(platforms_in(found)) - set(KINDS)) or plain_name(name) in (*KINDS, "guest")


def run_number(heading: str) -> str | None:
    return run[1] if (run := _RUN.fullmatch(plain_name(split_unit(heading)[0]))) else None


def meanings(cells: pd.DataFrame, line: int, say: Callable[[str], None]) -> dict[str, Meaning | None]:
    """The columns that hold values, in a table whose header is on `line`. None: left out."""
    numeric = [name for name in cells if plain_name(name) not in RESERVED and is_numeric(cells[name])]
    numeric += [name for name in cells if _unit(name) and cells[name].str.match(r"\s*\d").all()]
    runs = {name: number for name in cells if (number := run_number(name))}
    # A column `host` with names in it does not have the bare board's results.
    systems = [name for name in cells if is_system(name) and (name in numeric or plain_name(name) != "host")]
    named = [*runs] or systems
    found: dict[str, Meaning | None] = {}
    for name in cells:
        has_their_unit = _unit(name) and _unit(name) in map(_unit, named)
        if name not in named and (
            name not in numeric or (is_setting(split_unit(name)[0]) and not has_their_unit)
        ):
            continue
        if name in runs:
            found[name] = {"repetition": runs[name], **_unit(name)}
        elif _is_calculated(name, named) or (found and _is_statistic(name)):
            found[name] = None
            say(f"left out the column {name!r}, which is calculated from the others.")
        elif name in named and not cells[name].str.strip().any():
            found[name] = None
            say(f"the column {name!r} is empty.")
        elif runs:
            continue
        elif name in named:
            found[name] = system(name)
        elif found or _resembles(cells, name, named):
            found[name] = system(name)
            say(f"read the column {name!r} as a system. If it is a factor, import it with --factor.")
        elif cells[name].is_unique and cells[name].str.contains(r"[.,]").any():
            raise CellError(
                line,
                f"the column {name!r} may hold a system's results or a factor. Import the table with --value "
                "for each system, or with --factor for this column.",
            ).fixed_by(*(("--value", one) for one in (name, *named)))
        elif not all(map(is_round, numbers_in(cells[name]))) or _unit(name):
            say(f"read the column {name!r} as a factor. If it is a system, name each system with --value.")
    return found


def _is_calculated(heading: str, named: Sequence[str]) -> bool:
    is_share = "%" in heading and not all("%" in name for name in named)
    return is_share or bool(_CALCULATED.search(heading.lower().replace("_", " ")))


def _resembles(cells: pd.DataFrame, name: str, systems: Sequence[str]) -> bool:
    """Whether a column looks like one more system: it has their unit, and a similar size in every row."""
    own = numbers_in(cells[name])
    spread, is_repeated = own.max() - own.min(), own.value_counts().min() > 1
    is_steady = spread < own.min() / 5 and (spread > 0 or bool(_unit(name)))
    if not is_steady and (is_repeated or all(map(is_round, own))):  # like a setting, such as a target rate
        return False
    ratios = ((own / numbers_in(cells[other])).dropna() for other in systems if _unit(other) == _unit(name))
    return any(len(ratio) and ratio.between(1 / 3, 3).all() for ratio in ratios)


def system(heading: str) -> Meaning:
    name = split_unit(heading)[0]
    found = words(name)
    if len(platforms := platforms_in(found)) != 1:
        return {"platform": platform_named(name), **_unit(heading)}
    meaning = {"platform": platforms[0], **_unit(heading)}
    if networks := [word for word in found if word in NETWORKS]:
        meaning["network"] = networks[0]
    rest = [word for word in found if word not in (*meaning.values(), *platforms[0].split("-"))]
    return meaning | ({"label": " ".join(rest)} if rest else {})


def metric(heading: str) -> Meaning:
    # A heading such as iops or seconds is its own unit.
    own = {"unit": heading} if readings(heading) and plain_name(heading) not in ("min", "count") else {}
    return {"metric": plain_name(split_unit(heading)[0]), **own, **_unit(heading)}


def stack(cells: pd.DataFrame, columns: dict[str, Meaning | None]) -> pd.DataFrame:
    """One row for each value, still indexed by its line. A system may have fewer runs than another."""
    labels = cells.drop(columns=list(columns))
    spread = {name: meaning for name, meaning in columns.items() if meaning is not None}
    filled = cells[list(spread)].map(str.strip) != ""
    for line in filled.index[~filled.any(axis=1)]:
        raise CellError(line, "this row has no value. Fill it in, or remove the row.")
    if "repetition" in labels and (numbered := labels["repetition"].str.strip() != "").any():
        advice = "is not a run's number. Number the row, or remove it if it summarizes the others."
        refuse(labels["repetition"], ~numbered, advice)
    parts = []
    for name, meaning in spread.items():
        own = {key: text for key, text in meaning.items() if key != "metric" or key not in labels}
        parts.append(labels.assign(**own, value=cells[name])[filled[name]])
    return pd.concat(parts).fillna("").sort_index(kind="stable").astype(object)


def chosen(cells: pd.DataFrame, names: Sequence[str], platform_known: bool) -> dict[str, Meaning | None]:
    """The columns that the user named. They are systems, or metrics if the platform is already known."""
    by_row = any(plain_name(name) in PLATFORM_HEADINGS for name in cells) or platform_column(cells, False)
    are_systems = len(names) > 1 and not platform_known and not by_row
    return {name: system(name) if are_systems or is_system(name) else metric(name) for name in names}


def _is_statistic(heading: str) -> bool:
    return bool(_STATISTIC.fullmatch(plain_name(split_unit(heading)[0])))


def _unit(heading: str) -> Meaning:
    return {"unit": unit} if (unit := split_unit(heading)[1]) else {}
