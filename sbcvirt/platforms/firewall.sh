# shellcheck shell=sh disable=SC2154
# Undo the changes that sbcvirt's private Docker or Podman makes for NAT. The firewall is never restored as a
# whole, because other programs may have changed it in the meantime. Needs undo.sh.

nat_prefix=198.18.213 # in the range that RFC 2544 reserves for benchmarks
saved=$spools/self/firewall # a reboot removes this folder, and also undoes the changes

save_firewall() {
    mkdir -p "$saved" && iptables-save >"$saved/.rules" || exit
    nft list tables >"$saved/tables" 2>/dev/null
    podman_networks >"$saved/networks"
    (
        cd /proc/sys/net || exit
        # Writing ip_forward also changes the other settings, so it must be restored first.
        grep -qx 1 ipv4/ip_forward || grep -H . ipv4/ip_forward ipv4/conf/*/forwarding ipv4/conf/all/accept_redirects
        grep -sH . bridge/bridge-nf-call-ip*tables
    ) >"$saved/settings"
    mv "$saved/.rules" "$saved/rules"
    echo 1 >/proc/sys/net/ipv4/ip_forward
}

put_firewall_back() {
    if [ -f "$saved/rules" ]; then
        iptables-save | firewall_changes "$saved/rules" - >"$saved/changes"
        iptables-restore -w --noflush <"$saved/changes" || return
        if ! grep -q '^# in use' "$saved/changes" && ! podman_networks | grep -qvxFf "$saved/networks"; then
            put_settings_back
            remove_new_tables
        fi
    fi
    rm -rf "$saved"
}

# Print the networks of the user's own Podman. Each has a chain that is named after its subnet.
podman_networks() {
    nft list table inet netavark 2>/dev/null | grep 'chain nv_' | grep -v "_${nat_prefix}_"
}

put_settings_back() {
    while IFS=: read -r file value; do
        put_back "/proc/sys/net/$file" "$value" "$(this_boot)"
    done <"$saved/settings"
    # If br_netfilter stayed loaded, the packets of later runs would pass through it.
    grep -q ^bridge/ "$saved/settings" || modprobe -r br_netfilter 2>/dev/null
}

remove_new_tables() {
    grep -qx 'table inet netavark' "$saved/tables" || nft delete table inet netavark
    for table in filter nat raw; do
        if grep -qxF "*$table" "$saved/rules" || iptables -w -t $table -S | grep -qv '^-P .* ACCEPT'; then continue; fi
        for chain in PREROUTING INPUT FORWARD OUTPUT POSTROUTING; do iptables -w -t $table -X $chain; done
        # iptables leaves the table itself, and does not see chains that were made with nft.
        nft list table ip $table | grep -q chain || grep -qx "table ip $table" "$saved/tables" ||
            nft delete table ip $table
    done
} 2>/dev/null

# firewall_changes BEFORE NOW: print the input for iptables-restore that undoes the changes. An engine's
# general rules stay if someone else's interface or address has started to use them.
firewall_changes() {
    awk -v prefix="$prefix" -v subnet="$nat_prefix." '
        /^\*/ { table = $0; if (!seen[table]++) tables[++count] = table }
        /^:/ { $0 = "-N " substr($1, 2) }
        !/^-/ { next }
        { ours = index($0, prefix) || index($0, subnet); key = table SUBSEP $0 }
        !ours && !/DOCKER|NETAVARK/ { next }
        FILENAME == ARGV[1] { before[key]; old[++olds] = key; next }
        { now[key] }
        key in before { next }
        /^-N/ { chains[table] = chains[table] "-X " $2 "\n"; next }
        { sub(/^-A/, "-D") }
        ours { own[table] = own[table] $0 "\n"; next }
        { general[table] = general[table] $0 "\n"; gsub(/-[sd] 127\./, "") }
        /[^!] -[iosd] / { in_use = 1 }
        END {
            # A starting daemon empties the chains that a stopped one left.
            for (i = olds; i > 0; i--) {
                split(old[i], part, SUBSEP)
                if (old[i] in now) continue
                if (sub(/^-A/, "-I", part[2])) lost[part[1]] = lost[part[1]] part[2] "\n"
                else lost[part[1]] = part[2] "\n" lost[part[1]]
            }
            if (in_use) print "# in use"
            for (i = 1; i <= count; i++) {
                table = tables[i]
                lines = own[table] (in_use ? "" : general[table] chains[table] lost[table])
                if (lines != "") printf "%s\n%sCOMMIT\n", table, lines
            }
        }' "$@"
}
