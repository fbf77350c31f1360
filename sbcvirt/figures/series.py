"""The names and looks of a figure's series and levels. `per_run` and `palette` give them to seaborn."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
import seaborn as sns
from matplotlib.colors import to_hex

from sbcvirt.analysis import trimming
from sbcvirt.analysis.options import (
    guest_options,
    is_default,
    stated_defaults,
    unnamed_networks,
    varied_options,
)
from sbcvirt.figures import style
from sbcvirt.figures.axes import short
from sbcvirt.figures.marks import Key, Units, ordered, shown_unit
from sbcvirt.figures.style import Look
from sbcvirt.support.errors import SbcvirtError, unknown_name
from sbcvirt.units import conversion

Palette = str | Sequence[Any] | Mapping[str, Any] | None


def per_run(rows: pd.DataFrame, unit: Units = None, trim: trimming.Trim = "none") -> pd.DataFrame:
    """One value for each run, ready for seaborn. Instances are summed or averaged, as the experiment says.

    The table has these extra columns:
    system: the name that the figures use, such as "LXC, macvlan".
    label: text for the value axis.
    kept: False if the trimming rule `trim` drops the run.

    `unit` converts the values, for example to "ms", or by a dict such as {"B": "MiB"}.
    """
    table = trimming.trim(rows, trim)
    looks, keys = _systems(table)
    own = table.reindex(columns=["metric", "unit"]).astype(object).fillna("")
    shown = [shown_unit(name, unit) for name in own["unit"]]
    return table.assign(
        value=table["value"] * [conversion(*units) for units in zip(own["unit"], shown, strict=True)],
        unit=pd.Series(shown, dtype=str),
        system=pd.Categorical([looks[key].name for key in keys], list(each_once(looks))),
        label=pd.Series(map(with_unit, map(heading, own["metric"]), shown), dtype=str),
    )


def palette(rows: pd.DataFrame, by: str = "system") -> dict[str, str]:
    """For seaborn: the colour that the figures give each `system` of `per_run`, or each `platform`."""
    if by not in ("system", "platform"):
        raise unknown_name("column for a palette", by, ("system", "platform"))
    if by == "platform":
        return {name: style.platform_look(name, None, []).colour for name in rows["platform"].unique()}
    return {look.name: look.colour for look in _systems(rows[rows["value"].notna()])[0].values()}


def _systems(rows: pd.DataFrame) -> tuple[dict[Key, Look], list[Key]]:
    by = system_columns(rows)
    cells = rows.reindex(columns=by).astype(object)
    keys = list(cells.where(cells.notna(), None).itertuples(index=False, name=None))
    return looks_of(rows, by, keys), keys


def system_columns(rows: pd.DataFrame) -> list[str]:
    """The platform, and the columns that tell its guests apart."""
    named = ["inside", *varied_options(rows), *stated_defaults(rows)]
    return ["platform", *rows.filter(["network"]), *(name for name in guest_options(rows) if name in named)]


def looks_of(rows: pd.DataFrame, by: list[str], keys: list[Key]) -> dict[Key, Look]:
    """Keys that differ only in whether they state a default are one series, and get one look."""
    present = set(keys)
    sides = [ordered(rows, name, [key[n] for key in present]) for n, name in enumerate(by)]
    keys = sorted(
        present, key=lambda key: [side.index(level) for side, level in zip(sides, key, strict=True)]
    )
    if by[0] != "platform":
        names = ["".join(named(by, key)) or "none" for key in keys]
        return dict(zip(keys, style.other_looks(names), strict=True))
    unnamed, stated = unnamed_networks(rows), stated_defaults(rows)
    given = {
        key: {
            name: level
            for name, level in zip(by, key, strict=True)
            if level is not None
            if name in stated or not is_default(name, level, key[0] if key[0] in unnamed else None)
        }
        for key in keys
    }

    def place(key: Key) -> list[int]:
        """Defaults come first."""
        cells = zip(by, key, sides, strict=True)
        return [
            -1 if is_default(name, level, key[0]) or level is None else side.index(level)
            for name, level, side in cells
        ]

    keys.sort(key=place)
    networks = list(dict.fromkeys(str(own["network"]) for own in given.values() if "network" in own))
    looks: dict[Key, Look] = {}
    for key, options in given.items():
        platform, network = options.pop("platform", None), options.pop("network", None)
        look = style.platform_look(str(platform), None if network is None else str(network), networks)
        looks[key] = style.with_options(look, options)
    # A platform and its network look the same in every figure, so only series with options are varied.
    settled: dict[str, Look] = {}
    for key in sorted(keys, key=lambda key: bool(given[key])):
        if (look := looks[key]).name not in settled:
            settled[look.name] = style.apart_from(look, settled.values()) if given[key] else look
    return {key: settled[looks[key].name] for key in keys}


def each_once(looks: dict[Key, Look]) -> dict[str, Look]:
    return {look.name: look for look in looks.values()}


def recoloured(looks: dict[Key, Look], colours: Palette) -> dict[Key, Look]:
    """Apply a palette as seaborn does: a name or list in order, or a dict by series name or platform."""
    if colours is None:
        return looks
    try:
        if isinstance(colours, Mapping):
            own = [colours.get(look.name, colours.get(key[0], look.colour)) for key, look in looks.items()]
        else:
            names = list(each_once(looks))
            in_order = sns.color_palette(colours, len(names))
            own = [in_order[names.index(look.name)] for look in looks.values()]
        return {
            key: looks[key]._replace(colour=to_hex(colour)) for key, colour in zip(looks, own, strict=True)
        }
    except (TypeError, ValueError) as error:
        raise SbcvirtError(
            f"The palette cannot be used: {error} "
            'Give a name such as "colorblind", a list of colours, or a dict.'
        ) from None


def named(names: list[str], levels: Key) -> list[str]:
    """Levels as text. Each follows its column's name, unless it is clear without that."""
    return [
        ("" if name in ("board", "platform", "model", "quantity") else f"{heading(name)}: ")
        + text(name, level)
        for name, level in zip(names, levels, strict=True)
        if level is not None
    ]


def heading(name: str) -> str:
    return name[:1].upper() + name[1:].replace("_", " ")


def text(name: str, level: Any) -> str:
    if name == "platform" and level is not None:
        return style.platform_name(str(level))
    if isinstance(level, int | float) and not isinstance(level, bool):
        return short(level) if name.endswith("bytes") or abs(level) >= 10_000 else f"{level:.12g}"
    return "\N{EN DASH}" if level is None else str(level)


def with_unit(label: str, unit: str) -> str:
    unit = "per second" if unit == "1/s" else unit
    return f"{label} ({unit})" if label and unit else label or unit
