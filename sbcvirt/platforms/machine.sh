# shellcheck shell=sh disable=SC2154,SC2034
# The disks of VMs. All share one read-only disk made from $root; each keeps its changes, and does its
# work, on a sparse disk of its own. Needs kernel.sh; starting needs remote.sh too.

machines=$work/machines

# The slash after $root is needed because the user's root may be a symbolic link.
root_version() {
    if [ -f "$root/.contents" ]; then cat "$root/.contents"; else ls -lAR "$root/"; fi 2>/dev/null | md5sum
}

is_current() {
    [ "$(cat "$machines/$1.version" 2>/dev/null)" = "$2" ]
}

# machine_space BYTES_STILL_TO_COME HYPERVISOR: the bytes that build_machine will write.
machine_space() {
    kib=0
    [ -f "$machines/$2.initramfs" ] || kib=40000
    if [ "$1" != 0 ] || ! is_current disk "$(root_version)"; then
        kib=$((kib + $1 / 1024 + $({ du -sk "$root/" 2>/dev/null || echo 0; } | cut -f 1)))
    fi
    echo $((kib * 1024))
}

# rebuild NAME VERSION COMMAND...: run COMMAND unless NAME has that version. The version is written last, so
# that a crash never leaves a half-built file that looks current.
rebuild() {
    ! is_current "$1" "$2" || return 0
    stamp=$machines/$1.version version=$2
    shift 2
    rm -f "$stamp"
    "$@" && sync -f "$machines" && printf '%s\n' "$version" >"$stamp" || exit 1
}

# build_machine HYPERVISOR MODULE...
build_machine() {
    kind=$1
    shift
    mkdir -p "$machines" || exit
    kernel="$kernel_release $kernel_packing $(wc -c <"$kernel_folder/boot/vmlinuz-$kernel_release")"
    rebuild kernel "$kernel" copy_kernel "$machines/kernel"
    rebuild "$kind" "$kernel $* $(printf %s "$guest_init" | md5sum)" build_initramfs "$machines/$kind.initramfs" "$@"
    rebuild disk "$(root_version)" build_root_disk
}

build_root_disk() {
    [ -x "$root/usr/sbin/dropbear" ] || fail "$root has no usr/sbin/dropbear. Install dropbear-bin in it."
    rm -f "$machines/disk"
    mke2fs -q -t ext4 -O ^has_journal -L sbcvirt-root -N $(($(find "$root/" | wc -l) + 1000)) -d "$root" \
        "$machines/disk" "$(($(du -sk "$root/" | cut -f 1) * 5 / 4 + 32768))k"
}

# open_machines HYPERVISOR: set up the keys and the network that the guests of one start share.
open_machines() {
    kernel=$machines/kernel initramfs=$machines/$1.initramfs root_disk=$machines/disk
    du -kc "$kernel" "$initramfs" "$root_disk" | awk 'END { printf "%.0f\n", $1 * 1024 }' >image_size
    control=${prefix}c keys=$spool/guest.keys
    [ ! -f "$keys/host" ] || return 0 # they were already made for a neighbour
    open_remotes
    dropbearkey -t ed25519 -f "$keys/host" 2>/dev/null | sed -n 's/^ssh-/* &/p' >"$keys/known_hosts"
    control_network
}

# The board reaches its guests over a private bridge, which is separate from the network that is measured.
control_network() {
    note_undo 3-network-control remove_link "$control"
    # A fixed MAC, or the bridge's would change as guests join.
    ip link add "$control" address 02:5c:00:00:00:00 type bridge ||
        fail "the kernel cannot create a bridge. Run \`sudo modprobe bridge\` on the board."
    ip address add 169.254.213.1/24 dev "$control" && ip link set "$control" up || exit
}

# control_link N: set the guest's own address, and where the board finds its SSH server.
control_link() {
    control_address=169.254.213.$(($1 + 1))
    ssh_address=$control_address ssh_port=22
}

# make_machine N DISK_KIB ADDRESS MAC: create a guest's files, and set the variables that booting it needs.
make_machine() {
    unless_stopped
    name=$prefix-$1 home=$work/guests/$prefix-$1 own_disk=$scratch/.$1.disk console=$spool/guest.$1.console
    mark=SBCVIRT_GUEST=$name/ lan_mac=$4 control_mac=$(printf 02:5c:00:00:00:%02x "$1")
    # Network managers ignore interfaces whose names start with veth.
    control_port=vethsbcv${prefix#sbcvirt}c$1 lan_port=vethsbcv${prefix#sbcvirt}$1
    note_undo "4-guest-$1" eval "
        $(quote end_processes "$mark")
        $(quote rm -f "$own_disk") && $(quote remove_tree "$home")"
    control_link "$1"
    mkdir -p "$home/disk/work" "$home/disk/keys" "$scratch" "$work/tools" || exit
    cp -al "$work/tools" "$home/disk/" && cp "$spool/library" "$home/disk/" &&
        cp "$keys/host" "$keys/key.pub" "$home/disk/keys/" || exit
    [ ! -d usb ] || mv usb "$home/disk/" || exit # from lend_usb
    quote set -- "$name" "$control_mac" "$control_address" "$4" "$3/${prefix_length:-}" "${gateway:-}" "${mtu:-}" \
        "$(date +%s)" >"$home/disk/settings"
    mke2fs -q -t ext4 -L sbcvirt-own -d "$home/disk" "$own_disk" "$2k" >/dev/null || exit
    add_remote "$1" "root@$ssh_address" "$ssh_port" /sbcvirt
}
