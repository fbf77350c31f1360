# shellcheck shell=sh disable=SC2154,SC2034,SC2016
# Pass the USB device behind a path such as /dev/video0 to a VM. Needs kernel.sh.

# find_usb PATH: set $usb and $node to the folders of the device and the node in sysfs, and $aliases to the
# module aliases of their drivers. $class and $rank identify the node even if a guest gives it another name.
find_usb() {
    # shellcheck disable=SC2046,SC2183
    node=$(readlink -f "/sys/dev/char/$(printf %d:%d $(stat -Lc '0x%t 0x%T' "$1"))") && [ -d "$node" ] || return
    usb=$node aliases=
    until [ -f "$usb/busnum" ]; do
        [ ! -f "$usb/modalias" ] || aliases="$aliases $(cat "$usb/modalias")"
        usb=${usb%/*}
        [ -n "$usb" ] || return 1
    done
    class=$(basename "$(readlink "$node/subsystem")")
    rank=$(readlink -f "/sys/class/$class"/* | grep -F "$usb/" | sort -V | grep -nxF "$node" | cut -d : -f 1)
    [ -n "$rank" ]
}

# why_not_lent PATH: print one word for the reason why a VM cannot get this device, or nothing if it can.
why_not_lent() {
    if [ ! -e "$1" ]; then
        echo absent
    elif [ -b "$1" ]; then
        echo vital
    elif [ ! -c "$1" ] || ! find_usb "$1"; then
        echo other
    elif [ -n "$(find "$usb" -type d \( -name block -o -name net \))" ]; then
        echo vital
    elif ! modprobe -d "$kernel_folder/" -S "$kernel_release" -a --show-depends xhci_pci "${aliases##* }" >/dev/null 2>&1; then
        echo driver
    fi
}

# lend_usb PATH: set $usb_address for QEMU, and leave what the guest needs in the folder `usb`.
lend_usb() {
    [ -z "$(why_not_lent "$1")" ] || fail "the USB device $1 was unplugged or replaced. Plug it in again."
    find_usb "$1"
    usb_address=hostbus=$(cat "$usb/busnum"),hostaddr=$(cat "$usb/devnum")
    # QEMU unbinds the board's drivers, and is killed before it can bind them again.
    note_undo 3-usb sh -c 'for _ in $(seq 50); do
            for interface in "$0"/*:*; do echo "${interface##*/}" >/sys/bus/usb/drivers_probe; done 2>/dev/null
            [ -d "$0" ] && [ ! -c "$1" ] || break
            sleep 0.1
        done' "$usb" "$1"
    # shellcheck disable=SC2086
    (mkdir usb && cd usb && copy_modules xhci_pci $aliases) || fail "the drivers of $1 cannot be copied."
    quote export "usb_path=$1" "usb_class=$class" "usb_rank=$rank" >usb/settings
}
