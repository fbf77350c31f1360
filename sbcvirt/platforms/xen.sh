# shellcheck shell=sh disable=SC2154
# Boot a DomU. Needs machine.sh.

xen_free_mib() {
    xl info free_memory
}

# bypass_cache N LOOP_DEVICE: by default, a loop device goes through Dom0's page cache.
bypass_cache() {
    losetup --direct-io=on "$2" 2>/dev/null
    echo "direct_io.$1=$(cat "/sys/block/${2##*/}/loop/dio")" >>before
    # This is stored with the run, so that runs with and without the cache are kept apart.
    printf 'direct I/O ' >"$1.mount"
}

# boot_xen N CPUS VCPUS MEMORY_MIB MODE DIRECT_IO
boot_xen() {
    # shellcheck disable=SC2034  # for what a start costs
    daemons=$(grep -lsx -e xenstored -e oxenstored -e xenconsoled /proc/[0-9]*/comm | cut -d / -f 3)
    for module in xen_blkback xen_netback loop; do modprobe -q "$module"; done
    # Make the loop devices here, because Xen's block script is slow and fails on paths with spaces.
    note_undo "4-guest-$1-domain" eval "
        ! $(quote xl domid "$name") >/dev/null 2>&1 || $(quote xl destroy "$name") || exit
        for file in $(quote "$own_disk" "$root_disk"); do
            losetup -n -O NAME -j \"\$file\" | xargs -r losetup -d
        done
        $(quote rm -f "/var/log/xen/xl-$name.log")"
    shared=$(losetup -f --show -r "$root_disk") && own=$(losetup -f --show "$own_disk") || exit
    ! $6 || bypass_cache "$1" "$own"
    ln -s "$kernel" "$spool/guest.$1.kernel" && ln -s "$initramfs" "$spool/guest.$1.initramfs" || exit
    lan=
    [ -z "$lan_mac" ] || lan=", \"mac=$lan_mac,bridge=$link\""
    cat >"$home/config" <<END
name = "$name"
${5:+type = \"$5\"}
kernel = "$spool/guest.$1.kernel"
ramdisk = "$spool/guest.$1.initramfs"
extra = "console=hvc0 quiet cma=0"
memory = $4
vcpus = $3
cpus = "$2"
disk = ["format=raw,vdev=xvda,access=ro,backendtype=phy,target=$shared",
        "format=raw,vdev=xvdb,access=rw,backendtype=phy,target=$own"]
vif = ["mac=$control_mac,bridge=$control"$lan]
END
    free=$(xen_free_mib)
    # -e: no watching process stays behind.
    xl create -q -e "$home/config" 9>&- || exit
    echo $(((free - $(xen_free_mib)) * 1048576)) >"$1.outside"
    : >"$console"
    # `xl console` exits at the end of its stdin, so give it a FIFO that stays open.
    mkfifo "$home/keyboard"
    env -i "$mark" PATH="$PATH" xl console "$name" <>"$home/keyboard" >>"$console" 2>&1 9>&- &
}
