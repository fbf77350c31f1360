"""The network between a board and its peer, and the addresses of guests on that network."""

from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Interface, IPv4Network

from sbcvirt.board.board import Board
from sbcvirt.support import shell
from sbcvirt.support.errors import Unavailable

ON_BOARDS_ADDRESS = ("nat", "host")  # networks whose guests need no address of their own
_LIBRARY = ("board/limits", "board/lan")


@dataclass(frozen=True)
class Lan:
    interface: str
    is_bridge: bool
    network: IPv4Network
    gateway: str | None
    board_address: str
    peer_address: str
    kind: str  # wifi if either end is, else ethernet
    mbit: float | None  # of the slower end
    mtu: int
    board_is_wireless: bool
    dropping_chain: str | None  # an nftables chain that would drop the packets that the board routes
    peer_identity: str


def between(board: Board, peer: Board) -> Lan:
    peer_address = _address_of(peer, board)
    found = _describe(board, peer_address)
    if found.get("interface", "lo") == "lo" or "address" not in found:
        raise Unavailable(
            f"{board.name} has no network route to its peer at {peer_address}. In boards.toml, set "
            f"`lan_address` of {peer.name} to its address on the network that you want to measure."
        )
    address = str(board.entry.lan_address or found["address"])
    networks = [IPv4Interface(text).network for text in found["networks"].split()]
    ends = (found, _describe(peer, address))
    speeds = [speed for end in ends if (speed := float(end.get("mbit", 0))) > 0]
    return Lan(
        interface=found["interface"],
        is_bridge="is_bridge" in found,
        network=next((net for net in networks if IPv4Address(address) in net), IPv4Network(address)),
        gateway=found.get("gateway"),
        board_address=address,
        peer_address=peer_address,
        kind="wifi" if any("wifi" in end for end in ends) else "ethernet",
        mbit=board.entry.link_mbit or min(speeds, default=None),
        mtu=int(found.get("mtu", 1500)),
        board_is_wireless="wifi" in found and "is_bridge" not in found,
        dropping_chain=found.get("drops"),
        peer_identity=f"{peer.facts.model}, {' + '.join(peer.facts.kinds_of_core)}, {peer.facts.identity}",
    )


def guest_addresses(board: Board, lan: Lan, network: str, count: int, routed: bool) -> list[str]:
    """The addresses for `count` guests.

    The board answers ARP for a routed guest, and any other guest answers for itself. Each kind uses its own
    half of the range, so that the peer's ARP cache is never out of date.
    """
    if network in ON_BOARDS_ADDRESS:
        return []
    if lan.board_is_wireless:
        raise Unavailable(
            f"With network={network!r}, each guest needs its own address, which is not possible on Wi-Fi. "
            f"Connect {board.name} to its peer with a cable, or use network='nat' or network='host'."
        )
    if lan.dropping_chain and routed:
        raise Unavailable(
            f"The firewall of {board.name} drops the packets that are routed to a guest. To allow them, run "
            f"`nft insert rule {lan.dropping_chain} iifname 'sbcvirt*' accept` and "
            f"`nft insert rule {lan.dropping_chain} oifname 'sbcvirt*' accept` there as root."
        )
    spare = board.entry.spare_addresses()
    if len(spare) < 2 * count:
        raise Unavailable(
            f"{board.name} needs at least {2 * count} free addresses in {lan.network} for its guests. Set "
            'them in boards.toml, as in guest_addresses = "192.168.1.200-192.168.1.231".'
        )
    taken = {lan.board_address, lan.peer_address, lan.gateway}
    for address in spare:
        if address in taken or IPv4Address(address) not in lan.network:
            raise Unavailable(
                f"{address} is not a free address in {lan.network}. Set `guest_addresses` in boards.toml "
                "to a range that is free on the board's network."
            )
    return (spare[::-1] if routed else spare)[:count]


def in_use_script(addresses: list[str]) -> str:
    return shell.library(*_LIBRARY) + shell.call("addresses_in_use", *addresses)


def dropping_chains_script(hook: str) -> str:
    return shell.library(*_LIBRARY) + shell.call("dropping_chains", hook)


def _describe(host: Board, other_end: str) -> dict[str, str]:
    reply = host.call(shell.library(*_LIBRARY) + shell.call("describe_link", other_end))
    return shell.pairs(reply.stdout.decode(errors="replace"))


def _address_of(peer: Board, board: Board) -> str:
    # SSH_CONNECTION is the client's address and port, then the server's.
    seen = board.login["ssh"].split()[:1] if peer.entry.address == "local" else peer.login["ssh"].split()[2:3]
    try:
        return str(peer.entry.lan_address or IPv4Address(seen[0].removeprefix("::ffff:")))
    except (IndexError, ValueError):
        raise Unavailable(
            f"The IPv4 address of the peer {peer.name} is unknown. Set its `lan_address` in boards.toml, "
            'as in lan_address = "192.168.1.10".'
        ) from None
