# shellcheck shell=sh disable=SC2154
# Stop the board's network manager from giving addresses and routes to sbcvirt's interfaces. Needs undo.sh.

# Call this before the interfaces are made. NetworkManager ignores veths only because of a udev rule, which
# some systems do not have.
keep_network_manager_off() {
    [ -d /run/NetworkManager ] && command -v nmcli >/dev/null || return 0
    settings=/run/NetworkManager/conf.d
    note_strays network-manager $settings
    note_undo 3-folder-network-manager eval "rm -f $settings/sbcvirt.conf; nmcli general reload conf 2>/dev/null || :"
    mkdir -p $settings && cat >$settings/sbcvirt.conf <<END
[device-sbcvirt]
match-device=interface-name:sbcvirt*,interface-name:veth*
managed=0
END
    nmcli general reload conf 2>/dev/null
}

# Call this after the interfaces are made, because dhcpcd can be configured only in /etc. That is early
# enough, since it takes seconds to choose an address.
keep_dhcpcd_off() {
    command -v dhcpcd >/dev/null || return 0
    for device in /sys/class/net/"$prefix"* /sys/class/net/vethsbcv* /sys/class/net/"$prefix"*/brif/*; do
        [ ! -e "$device" ] || dhcpcd --release "${device##*/}" >/dev/null 2>&1
    done
}
