# shellcheck shell=sh disable=SC2154
# Boot a guest with QEMU. Needs machine.sh.

kvm_facts() {
    echo "said=$(dmesg 2>/dev/null | grep -i kvm | grep -iE 'not|disabled|no ' | tail -n 1 | sed 's/^\[[^]]*\] *//')"
    sed -n 's/^Hugepagesize: *\([0-9]*\).*/huge_kib=\1/p' /proc/meminfo
    if [ -c /dev/vhost-net ] || modprobe -n vhost_net 2>/dev/null; then echo vhost=yes; fi
}

# In QEMU's options, a comma that belongs to a value is doubled.
escaped() {
    printf '%s\n' "$1" | sed 's/,/,,/g'
}

# boot_kvm N CPUS DISK_CACHE LAN_CARD VHOST QEMU ARGUMENT...
boot_kvm() {
    number=$1 cpus=$2 cache=$3 card=$4 vhost=off
    [ "$5" = false ] || vhost=on
    [ $vhost = off ] || [ -c /dev/vhost-net ] || modprobe vhost_net
    shift 5
    [ -c /dev/net/tun ] || modprobe tun
    # No boot ROMs: they are a package of their own, and the kernel is given.
    [ "$bus" = pci ] && rom=,romfile= || rom=
    [ "$card" = e1000 ] && lan_rom=,romfile= || lan_rom=$rom
    tap=tap,script=no,downscript=no
    [ -z "$card" ] || set -- "$@" -netdev "$tap,id=lan,ifname=$lan_port,vhost=$vhost" \
        -device "$card,netdev=lan,mac=$lan_mac$lan_rom"
    [ -z "${usb_address:-}" ] || set -- "$@" -device qemu-xhci -device "usb-host,$usb_address"
    : >"$console"
    # cma=0: Debian would set 64 MiB aside for devices that a VM does not have.
    # env -i: with the job's variables, the guest would be ended together with the job.
    env -i "$mark" PATH="$PATH" taskset -c "$cpus" "$@" -name "$name" -nodefaults -no-user-config -no-reboot \
        -display none -serial "file:$console" -daemonize -pidfile "$home/pid" \
        -kernel "$kernel" -initrd "$initramfs" -append "console=$tty quiet panic=-1 cma=0 no_timer_check" \
        -drive "if=none,id=root,format=raw,readonly=on,file=$(escaped "$root_disk")" \
        -drive "if=none,id=own,format=raw,cache=$cache,file=$(escaped "$own_disk")" \
        -device "virtio-blk-$bus,drive=root" -device "virtio-rng-$bus" \
        -netdev "$tap,id=control,ifname=$control_port" \
        -device "virtio-net-$bus,netdev=control,mac=$control_mac$rom" 9>&- || exit
    ip link set "$control_port" master "$control" up || exit
    [ -z "$card" ] || ip link set "$lan_port" mtu "$mtu" master "$link" up || exit
    # An old Arm kernel cannot tell KVM from emulation, so check it from the board.
    case $* in *accel=kvm*)
        [ -n "$(find "/proc/$(cat "$home/pid")/fd" -lname '*kvm-vcpu*')" ] || fail "guest $number does not run on KVM."
        ;;
    esac
}

# limit_kvm N QUOTA: limit the CPU time. Call it after the boot, which it would slow down. Needs cgroups.sh.
limit_kvm() {
    name=$prefix-$1
    note_undo "3-folder-cgroup-$1" remove_cgroups "$name"
    limit_quota "$2" >/dev/null
    cat "$work/guests/$name/pid" >"$group/cgroup.procs" || exit
}
