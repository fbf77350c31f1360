# shellcheck shell=sh
# The link between a board and its peer. Nothing here changes it. Needs limits.sh.

# describe_link PEER_ADDRESS
describe_link() {
    route=$(ip route get "$1") || exit
    interface=$(echo "$route" | sed -n 's/.* dev \([^ ]*\).*/\1/p')
    echo "interface=$interface"
    echo "$route" | sed -n 's/.* src \([^ ]*\).*/address=\1/p'
    echo "$route" | sed -n 's/.* via \([^ ]*\).*/gateway=\1/p'
    echo "networks=$(ip -4 addr show dev "$interface" | awk '$1 == "inet" { printf "%s ", $2 }')"
    device=/sys/class/net/$interface
    print_file mtu "$device/mtu"
    if [ -d "$device/bridge" ]; then
        echo is_bridge=yes
        # A bridge may join wired and wireless ports: take the one that the peer was last seen on.
        mac=$(awk -v peer="$1" '$1 == peer { print $4 }' /proc/net/arp)
        port=$(bridge fdb show br "$interface" 2>/dev/null | awk -v mac="$mac" '$1 == mac { print $3; exit }')
        [ -z "$port" ] || device=/sys/class/net/$port
    fi
    print_file mbit "$device/speed"
    [ ! -e "$device/wireless" ] && [ ! -e "$device/phy80211" ] || echo wifi=yes
    # sbcvirt adds an iptables rule for guests, but another nftables chain can still drop their packets.
    nft_chains forward 'policy drop' | grep -vx 'ip filter FORWARD' | sed 's/^/drops=/'
}

# nft_chains HOOK PATTERN: the IPv4 chains on that hook with a line that matches, and no rule for sbcvirt.
nft_chains() {
    nft list ruleset 2>/dev/null | awk -v hook="hook $1 " -v pattern="$2" '
        $1 == "table" { table = $2 " " $3 }
        $1 == "chain" { chain = table " " $2 }
        index($0, hook) && table ~ /^(ip|inet) / { hooked[chain] }
        $0 ~ pattern { matching[chain] }
        /sbcvirt/ { allowed[chain] }
        END { for (chain in hooked) if (chain in matching && !(chain in allowed)) print chain }'
}

# dropping_chains HOOK: where the firewall may drop a benchmark's packets.
dropping_chains() {
    nft_chains "$1" '[ \t]drop(;|$| comment)' | sed "s/.*/the nftables chain '&'/" | grep . && return
    chain=$(echo "$1" | awk '{ print toupper($0) }')
    rules=$(iptables -w -S "$chain" 2>/dev/null)
    case $rules in *sbcvirt*) ;; *DROP*) echo "the iptables chain $chain" ;; esac
}

# addresses_in_use ADDRESS...: those that another host uses. The MACs of sbcvirt's guests start with 02:5b.
addresses_in_use() {
    for address; do
        { ! ping -c 1 -W 1 "$address" >/dev/null 2>&1 || echo "$address"; } &
    done
    wait
    awk -v wanted=" $* " '$3 == "0x2" && $4 !~ /^02:5b/ && index(wanted, " " $1 " ") { print $1 }' /proc/net/arp
}
