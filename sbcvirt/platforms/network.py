"""Connect guests to the board's LAN without changing the interface that sbcvirt's SSH connection uses."""

from collections.abc import Sequence
from ipaddress import IPv4Address

from sbcvirt.board.lan import Lan
from sbcvirt.platforms.base import Guest
from sbcvirt.support import shell

ROUTED = "routed bridge"


def mac(address: str) -> str:
    """Derive the MAC from the IP address, so that other hosts' ARP caches stay valid for a new guest."""
    return "02:5b:" + IPv4Address(address).packed.hex(":")


def addresses(guest: Guest) -> tuple[str, str]:
    """The guest's IP and MAC address, or two empty strings."""
    return (guest.address, mac(guest.address)) if guest.address else ("", "")


def wiring(network: str | None, lan: Lan) -> str | None:
    """How guests are connected to the LAN.

    Adding the board's interface to a bridge would break the SSH connection. So unless that interface is a
    bridge already, sbcvirt makes a separate bridge and routes to it.
    """
    routed = network == "routed" or (network == "bridge" and not lan.is_bridge)
    return ROUTED if routed else network


def wire(guests: Sequence[Guest], lan: Lan | None) -> str:
    """A script that sets `$link`, the interface that guests attach to. Needs network.sh."""
    if lan is None:
        return ""
    script = shell.assign(
        {
            "link": lan.interface,
            "prefix_length": lan.network.prefixlen,
            "gateway": lan.gateway,
            "mtu": lan.mtu,
        }
    )
    steps = {ROUTED: "route_bridge", "bridge": "join_bridge"}
    if step := steps.get(wiring(guests[0].network, lan) or ""):
        script += shell.call(step, *(guest.address for guest in guests))
    return script
