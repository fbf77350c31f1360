"""The options of systems in a table: which columns they are, and which cells are defaults."""

from typing import Any

import pandas as pd

from sbcvirt.analysis.grouping import number
from sbcvirt.columns import GUEST_OPTIONS, IDENTITY

# A table needs no platform to be read, so `Platform.defaults` is repeated here. A test keeps the two alike.
DEFAULTS: dict[str, Any] = {"own_file_system": False, "neighbours": "none", "seccomp": True, "apparmor": True}
DEFAULTS |= {"drivers": "virtio", "vhost": True, "disk_cache": "writeback", "pin": True, "accelerator": "kvm"}
DEFAULT_NETWORKS = {"docker": "nat", "podman": "nat"}
DEFAULT_NETWORKS |= dict.fromkeys(("lxc", "kvm", "xen", "virtualbox"), "bridge")
_ENGINES, _COMMON_WORDS = ("docker", "podman"), ("image", "runtime")


def is_default(name: str, level: Any, platform: Any = None) -> bool:
    default = DEFAULT_NETWORKS.get(platform) if name == "network" else DEFAULTS.get(name)
    return default is not None and str(level) == str(default)


def without_defaults(table: pd.DataFrame) -> pd.DataFrame:
    """The table with an empty cell wherever an option has its default."""
    cleared = {}
    for name in table.columns.intersection([*DEFAULTS, "network"]):
        platforms = table.reindex(columns=["platform"])["platform"].astype(object)
        default = platforms.map(DEFAULT_NETWORKS) if name == "network" else str(DEFAULTS[name])
        cleared[name] = table[name].astype(object).mask(table[name].astype(str) == default)
    return table.assign(**cleared)


def guest_options(rows: pd.DataFrame) -> list[str]:
    """The columns that tell a platform's guests apart.

    A user's `image` may be a picture that all platforms work on. sbcvirt's `image` is only in the rows
    of Docker and Podman.
    """
    others = ~rows.reindex(columns=["platform"])["platform"].isin(_ENGINES)
    return [
        name
        for name in GUEST_OPTIONS
        if name in rows and not (name in _COMMON_WORDS and (rows[name].notna() & others).any())
    ]


def varied_options(rows: pd.DataFrame) -> list[str]:
    """Those of `guest_options` in which two guests of one platform differ."""
    if "platform" not in rows or not (names := guest_options(rows)):
        return []
    systems = without_defaults(rows[["platform", *names]].drop_duplicates())
    levels = systems.groupby("platform", observed=True)[names].nunique(dropna=False)
    return [name for name in names if (levels[name] > 1).any()]


def stated_defaults(rows: pd.DataFrame) -> list[str]:
    """The options for which one test has both an empty cell and the default, as a user's table may.

    The two then mean different things, so the default needs its name.
    """
    if not {"platform", "value"} <= set(rows):
        return []
    names, tests = list(rows.filter(["network", *DEFAULTS])), list(rows.filter([*IDENTITY, "inside"]))
    systems = rows.loc[rows["value"].notna(), [*tests, *names]].drop_duplicates().reset_index(drop=True)
    empty, ids = systems[names].isna(), number(systems, tests)
    default = without_defaults(systems)[names].isna() & ~empty
    both = empty.groupby(ids).any() & default.groupby(ids).any()
    return [name for name in names if both[name].any()]


def unnamed_networks(rows: pd.DataFrame) -> list[str]:
    """The platforms whose default network is not named in labels, because the rows compare something else.

    They may compare another option or another platform's networks, or include tests without a network.
    """
    if not {"platform", "network"} <= set(rows) or "network" in stated_defaults(rows):
        return []
    if set(varied_options(rows)) - {"inside"}:
        return list(DEFAULT_NETWORKS)
    if "inside" in rows:
        rows = rows[rows["inside"].isna()]
    if "value" in rows:  # in a gap, any factor may be missing
        rows = rows[rows["value"].notna()]
    networks = rows.groupby("platform", observed=True)["network"]
    counts = networks.nunique()
    unnamed = (networks.count() < networks.size()) | ((counts == 1) & (counts.max() > 1))
    return list(counts.index[unnamed])
