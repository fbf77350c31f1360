"""Plan an MPI job: the programs and the network that its nodes need, and its size. Nothing is run here."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from sbcvirt.benchmarks.base import Tool
from sbcvirt.experiment import split
from sbcvirt.measure.layout import Layout, count_guests, count_instances
from sbcvirt.platforms.base import Platform
from sbcvirt.support.codes import Gap
from sbcvirt.support.errors import Unavailable

_MPIRUN = Tool(
    "mpirun",
    packages={"apt": "openmpi-bin", "apk": "openmpi"},
    note="From Debian 13 on, Open MPI needs a 64-bit system.",
)
_SSH = Tool("ssh", packages={"apt": "openssh-client", "opkg": "openssh-client", "apk": "openssh-client"})
_SERVERS = {
    "dropbear": Tool("dropbear", packages={"apt": "dropbear-bin", "apk": "dropbear"}),
    "sshd": Tool("sshd", packages={"apt": "openssh-server", "apk": "openssh-server"}),
}


class NodeUnreachable(Unavailable):
    """A node of a cluster is unreachable. The runs that need it fail, and the others continue."""

    code = Gap.UNREACHABLE


def is_cooperative(values: Mapping[str, Any]) -> bool:
    return values.get("cooperative") is not False


def spans_guests(values: Mapping[str, Any]) -> bool:
    return is_cooperative(values) and count_guests(values) * (values.get("nodes") or 1) > 1


def server(platform: Platform) -> str:
    """The SSH server through which mpirun logs in to a guest. It never reads or changes the user's keys."""
    if not platform.starts_guests or (platform.lasts and platform.board.why_not_root):
        return "sshd"
    return "dropbear"


def needs(platform: Platform, values: Mapping[str, Any]) -> list[Tool]:
    return [_MPIRUN, _SSH, _SERVERS[server(platform)]] if spans_guests(values) else [_MPIRUN]


def sizes(nodes: Sequence[tuple[Platform, Mapping[str, Any]]]) -> dict[str, int]:
    """The job's number of ranks, and the memory of the rank that has the least."""

    def rank_mib(platform: Platform, values: Mapping[str, Any]) -> int:
        if limit := values.get("memory_mib") or platform.default_size()[1]:
            return int(limit) // math.ceil(count_instances(values) / count_guests(values))
        return split.usable_mib(platform.facts) // count_instances(values)

    ranks = sum(count_instances(values) for _, values in nodes) if is_cooperative(nodes[0][1]) else 1
    return {"ranks": ranks, "rank_mib": min(rank_mib(*node) for node in nodes)}


def network(platform: Platform, values: Mapping[str, Any]) -> str | None:
    chosen: str | None = platform.with_defaults(values).get("network")
    if chosen != "nat" or (values.get("nodes") or 1) == 1:
        return chosen
    if values.get("network"):
        raise Unavailable(
            "Ranks on different boards cannot reach each other through NAT. Use network='host' or "
            "network='macvlan'."
        )
    return "host"


def check_shared_folder(platform: Platform, values: Mapping[str, Any]) -> None:
    if not spans_guests(values):
        return
    if (values.get("nodes") or 1) > 1:
        raise Unavailable("Ranks on several boards cannot share one file. Use nodes=1, or cooperative=False.")
    if not platform.shares_folders:
        raise Unavailable(
            "Ranks in several VMs cannot share one file, since each VM has its own disk. Use one guest, "
            "containers, or cooperative=False."
        )


def check_nodes(nodes: Sequence[Layout]) -> None:
    first = nodes[0].platform
    for other in (node.platform for node in nodes):
        if other.facts.userland != first.facts.userland:
            raise Unavailable(
                f"{first.board.name} is {first.facts.userland} and {other.board.name} is "
                f"{other.facts.userland}. All boards in `cluster` in boards.toml must have the same "
                "architecture."
            )
    claimed = Counter(address for node in nodes for address in {node.address(guest) for guest in node.guests})
    if len(nodes) > 1 and (twice := [address for address, count in claimed.items() if count > 1]):
        raise Unavailable(
            f"Two nodes would both have the address {twice[0]}. In boards.toml, list each board only once "
            "in `cluster`, and give each board a different range of `guest_addresses`."
        )
