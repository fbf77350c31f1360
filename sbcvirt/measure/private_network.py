"""Networks inside one board: between the guests of an MPI job, or for a network test without a peer."""

from ipaddress import IPv4Network

from sbcvirt.board.lan import Lan
from sbcvirt.platforms.base import Platform, require_root
from sbcvirt.support.errors import Unavailable

BRIDGE = "sbcvirt-local"
LOOPBACK = "loopback"  # the `link` of a benchmark whose other end is the board itself
# Both are in the range that RFC 2544 reserves for benchmarks. The container engines use the second one (see
# firewall.sh).
_PRIVATE, _BEHIND_NAT = IPv4Network("198.18.214.0/24"), IPv4Network("198.18.213.0/25")


def between_guests(platform: Platform, network: str | None) -> Lan:
    """The guests are connected by a bridge that has no link to the outside."""
    require_root(platform.board, "A network between guests")
    return _lan(BRIDGE, _BEHIND_NAT if network == "nat" else _PRIVATE, kind="")


def to_the_board(platform: Platform, network: str | None) -> Lan:
    """Guests reach the board through their usual network, and the bare board reaches itself."""
    if network in (None, "host"):
        return _lan("lo", IPv4Network("127.0.0.0/8"), LOOPBACK)
    if network not in ("bridge", "nat"):
        raise Unavailable(
            f"{platform.board.name} cannot reach its own guests with network={network!r}. Use "
            "network='bridge' or 'nat', or set `peer` in boards.toml to a second host."
        )
    return _lan(BRIDGE, _BEHIND_NAT if network == "nat" else _PRIVATE, LOOPBACK)


def guest_addresses(link: Lan, network: str | None, count: int) -> list[str]:
    if count > (most := link.network.num_addresses - 3):
        raise Unavailable(f"A network inside one board can have at most {most} guests. Use fewer guests.")
    behind_its_ports = network == "nat" and link.kind == LOOPBACK
    if behind_its_ports or network in (None, "host"):
        return []
    return [str(link.network[2 + index]) for index in range(count)]


def _lan(interface: str, subnet: IPv4Network, kind: str) -> Lan:
    return Lan(
        interface=interface,
        is_bridge=interface == BRIDGE,
        network=subnet,
        gateway=None,
        board_address=str(subnet[1]),
        peer_address="",
        kind=kind,
        mbit=None,
        mtu=1500,
        board_is_wireless=False,
        dropping_chain=None,
        peer_identity="",
    )
