# shellcheck shell=sh disable=SC2154
# Needs undo.sh.

# route_bridge ADDRESS...: make a bridge for the guests, and answer ARP requests for them on $link.
route_bridge() {
    bridge=${prefix}br
    note_undo 3-network-bridge remove_link "$bridge"
    [ -e "/sys/class/net/$bridge" ] || ip link add "$bridge" type bridge ||
        fail "the kernel cannot create a bridge. Run \`sudo modprobe bridge\` on the board."
    ip link set "$bridge" up || exit
    settings=/proc/sys/net/ipv4
    echo 1 >"$settings/conf/$bridge/forwarding"
    echo 1 >"$settings/conf/$bridge/proxy_arp"
    echo 0 >"$settings/neigh/$bridge/proxy_delay"
    change_setting 3-network "$settings/conf/$link/forwarding" 1
    # The usual random delay would start the instances up to 0.8 s apart.
    change_setting 3-network "$settings/neigh/$link/proxy_delay" 0
    for address; do
        ip route add "$address/32" dev "$bridge" || exit
        answer_for "$address"
    done
    link=$bridge
    let_bridge_through "$bridge"
}

# private_bridge NAME ADDRESS/PREFIX
private_bridge() {
    # already made for a neighbour
    [ ! -e "/sys/class/net/$1" ] || [ ! -s "$work/undo/3-network-a-local" ] || return 0
    note_undo 3-network-a-local remove_link "$1"
    # A fixed MAC, or the bridge's would change as guests join.
    ip link add "$1" address 02:5d:00:00:00:00 type bridge ||
        fail "the kernel cannot create a bridge. Run \`sudo modprobe bridge\` on the board."
    ip address add "$2" dev "$1" && ip link set "$1" up || exit
    # A bridge without a port has no carrier, so guests that attach to it by macvlan would have no network.
    plug=vethsbcv${prefix#sbcvirt}p
    note_undo 3-network-a-local-plug remove_link "$plug"
    ip link add "$plug" type veth peer name "${plug}2" ||
        fail "the kernel cannot create a veth pair. Run \`sudo modprobe veth\` on the board."
    ip link set "$plug" master "$1" up || exit
    ip link set "${plug}2" up 2>/dev/null || : # BusyBox gives that end a name of its own
}

let_bridge_through() {
    filters_forwarding || return 0
    let_through in -i "$1"
    let_through out -o "$1"
}

# join_bridge ADDRESS...: $link is a bridge already. With br_netfilter, what crosses it counts as forwarded.
join_bridge() {
    filters_forwarding || return 0
    for address; do
        let_through "from-$address" -i "$link" -o "$link" -s "$address"
        let_through "to-$address" -i "$link" -o "$link" -d "$address"
    done
}

# Docker and ufw drop all forwarded packets but their own.
filters_forwarding() {
    iptables -w -S FORWARD 2>/dev/null | grep -qvx -e '-P FORWARD ACCEPT'
}

# let_through NAME MATCH...
let_through() {
    rule=$1
    shift
    [ ! -s "$work/undo/3-network-rule-$rule" ] || return 0
    set -- FORWARD "$@" -m comment --comment "$prefix" -j ACCEPT
    note_undo "3-network-rule-$rule" eval "$(quote iptables -w -D "$@") 2>/dev/null || :"
    iptables -w -I "$@" ||
        fail "iptables refused the rule that lets the guests' traffic through. Check that \`sudo iptables -L\`" \
            "works on the board. If its kernel was upgraded, reboot it first."
}

answer_for() {
    note_undo "3-network-proxy-$1" eval "$(quote ip neigh del proxy "$1" dev "$link") 2>/dev/null || :"
    ! ip neigh add proxy "$1" dev "$link" 2>/dev/null || return 0
    # BusyBox's ip cannot answer for one address. Answering for all is safe only with no other network.
    [ -z "$(awk -v a="$link" -v b="$bridge" 'NR > 1 && $1 != a && $1 != b' /proc/net/route)" ] ||
        fail "the board's ip command cannot add a proxy entry. Install iproute2 (ip-full on OpenWrt)."
    change_setting 3-network "$settings/conf/$link/proxy_arp" 1
}
