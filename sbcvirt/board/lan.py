"""The network between a board and its traffic peer, and the addresses that guests take on it."""

from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Interface, IPv4Network

from sbcvirt.board.board import Board
from sbcvirt.support import shell
from sbcvirt.support.errors import Unavailable

ON_BOARDS_ADDRESS = ("nat", "host")  # networks whose guests take no address of their own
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
    dropping_chain: str | None  # of nftables, which would drop what the board routes
    peer_identity: str


def between(board: Board, peer: Board) -> Lan:
    peer_address = _address_of(peer, board)
    found = _describe(board, peer_address)
    if found.get("interface", "lo") == "lo" or "address" not in found:
        raise Unavailable(
            f"{board.name} has no network route to its peer. It tried {peer_address}: set `lan_address` of "
            f"{peer.name} in the inventory to its address on the link under test."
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
    """The board answers ARP for a routed guest, and any other guest answers itself. Each kind has its own
    half of the range, so that the peer's ARP cache is never stale."""
    if network in ON_BOARDS_ADDRESS:
        return []
    if lan.board_is_wireless:
        raise Unavailable(
            f"A guest cannot have an address of its own on Wi-Fi, as network={network!r} needs. Connect "
            f"{board.name} to its peer with a cable, or use NAT or the host's network."
        )
    if lan.dropping_chain and routed:
        raise Unavailable(
            f"The firewall of {board.name} drops what it would route to a guest. Allow our links there: "
            f"`nft insert rule {lan.dropping_chain} iifname 'sbcvirt*' accept`, and the same with oifname."
        )
    spare = board.entry.spare_addresses()
    if len(spare) < 2 * count:
        raise Unavailable(
            f"{board.name} lacks spare addresses for its guests. Give at least {2 * count} free ones in "
            f'{lan.network} in the inventory, as guest_addresses = "FIRST-LAST".'
        )
    taken = {lan.board_address, lan.peer_address, lan.gateway}
    for address in spare:
        if address in taken or IPv4Address(address) not in lan.network:
            raise Unavailable(f"{address} is no spare address in {lan.network}. Mend guest_addresses.")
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
            f"The IPv4 address of the peer {peer.name} is unknown. Set its `lan_address` in the inventory."
        ) from None
