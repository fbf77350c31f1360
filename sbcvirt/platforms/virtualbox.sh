# shellcheck shell=sh disable=SC2154,SC2034
# Boot a guest with VirtualBox. Needs machine.sh, whose control network it replaces.

isolinux=/usr/lib/ISOLINUX/isolinux.bin ldlinux=/usr/lib/syslinux/modules/bios/ldlinux.c32

virtualbox_facts() {
    # Without its driver, a warning comes before the version.
    ! command -v VBoxManage >/dev/null || echo "version=$(VBoxManage --version 2>/dev/null | tail -n 1)"
    [ ! -c /dev/vboxdrv ] || echo driver=yes
    [ ! -f $isolinux ] || [ ! -f $ldlinux ] || echo isolinux=yes
}

# isolate NAME FOLDER: set $vbox to a VBoxManage command with its own registry and server. With only its own
# registry, it would still talk to the user's server. All that it starts has SBCVIRT_GUEST set.
isolate() {
    vbox=$(quote env -i "SBCVIRT_GUEST=$1/" "PATH=$PATH" "HOME=$2" "VBOX_USER_HOME=$2/registry" "VBOX_IPC_SOCKETID=$1")
    vbox_end="$(quote end_processes "SBCVIRT_GUEST=$1/"); $(quote rm -rf "/tmp/.vbox-$1-ipc")"
}

# manage ARGUMENT...: run VBoxManage, on $cpus if that is set. The server and the VM inherit those CPUs.
manage() {
    eval "$vbox ${cpus:+taskset -c $cpus} VBoxManage" '"$@"' 9>&- >/dev/null || exit
}

virtualbox_space() {
    if is_current virtualbox-disk "$(cat "$machines/disk.version")"; then echo 0; else wc -c <"$machines/disk"; fi
}

build_virtualbox() {
    rebuild virtualbox-iso "$(cat "$machines/virtualbox.version")" build_iso
    rebuild virtualbox-disk "$(cat "$machines/disk.version")" convert_root_disk
}

build_iso() {
    mkdir -p "$scratch/iso" && cp $isolinux $ldlinux "$machines/kernel" "$scratch/iso/" &&
        cp "$machines/virtualbox.initramfs" "$scratch/iso/initrd" || return
    # On a busy board the timer's check fails, and can stop the boot.
    printf '%s\n' 'DEFAULT guest' 'LABEL guest' 'LINUX /kernel' 'INITRD /initrd' \
        'APPEND console=ttyS0 quiet no_timer_check' >"$scratch/iso/isolinux.cfg"
    rm -f "$machines/virtualbox.iso"
    xorriso -as mkisofs -quiet -o "$machines/virtualbox.iso" -b isolinux.bin -c boot.cat -no-emul-boot \
        -boot-load-size 4 -boot-info-table "$scratch/iso" && rm -rf "$scratch/iso"
}

convert_root_disk() {
    isolate "$prefix-0" "$scratch/virtualbox"
    note_undo 4-guest-0-virtualbox eval "$vbox_end"
    mkdir -p "$scratch/virtualbox" && rm -f "$machines/virtualbox.vdi" || return
    manage convertfromraw "$machines/disk" "$machines/virtualbox.vdi" --format VDI
    restore 4
    rm -rf "$scratch/virtualbox"
}

control_network() {
    du -kc "$machines/virtualbox.iso" "$machines/virtualbox.vdi" | awk 'END { printf "%.0f\n", $1 * 1024 }' >image_size
}

# Each guest has a NAT of its own. Port first_port - N on the board's loopback is forwarded to guest N.
control_link() {
    control_address=$nat.15 ssh_address=127.0.0.1 ssh_port=$((first_port - $1))
    # If the port were in use, VirtualBox would still start and only log the error.
    ! grep -qs ":$(printf %04X "$ssh_port") 0*:0000 0A" /proc/net/tcp /proc/net/tcp6 ||
        fail "port $ssh_port is in use. Set first_port in boards.toml to another number."
}

# boot_virtualbox N CPUS VCPUS MEMORY_MIB DRIVERS
boot_virtualbox() {
    cpus=$2
    isolate "$name" "$home"
    # unregistervm is not needed, because the registry is removed with the guest's folder.
    note_undo "4-guest-$1-virtualbox" eval "
        [ -z \"\$($(quote marked "$mark"))\" ] ||
            $vbox $(quote timeout 60 VBoxManage controlvm "$name" poweroff) >/dev/null 2>&1 9>&-
        $vbox_end; $(quote rm -f "$own_disk.vdi")"
    manage convertfromraw "$own_disk" "$own_disk.vdi" --format VDI
    rm -f "$own_disk"
    manage createvm --name "$name" --ostype Linux26_64 --basefolder "$home" --register
    [ "$5" = virtio ] && card=virtio || card=82540EM
    manage modifyvm "$name" --cpus "$3" --memory "$4" --ioapic on --rtcuseutc on --paravirtprovider kvm \
        --firmware bios --boot1 dvd --biosbootmenu disabled --bioslogodisplaytime 0 --bioslogofadein off \
        --bioslogofadeout off --uart1 0x3F8 4 --uartmode1 file "$console" \
        --nic1 nat --nictype1 "$card" --macaddress1 "$(echo "$control_mac" | tr -d :)" --natnet1 "$nat.0/24" \
        --natpf1 "control,tcp,$ssh_address,$ssh_port,$control_address,22"
    [ -z "$lan_mac" ] || manage modifyvm "$name" --nic2 bridged --bridgeadapter2 "$link" --nictype2 "$card" \
        --macaddress2 "$(echo "$lan_mac" | tr -d :)"
    manage storagectl "$name" --name sata --add sata --controller IntelAhci --portcount 3 --hostiocache off
    attach sata 0 dvddrive "$machines/virtualbox.iso"
    attach sata 1 hdd "$machines/virtualbox.vdi" --mtype immutable
    if [ "$5" = virtio ]; then
        manage storagectl "$name" --name virtio --add virtio --controller VirtIO --hostiocache off
        attach virtio 0 hdd "$own_disk.vdi"
    else
        attach sata 2 hdd "$own_disk.vdi"
    fi
    : >"$console"
    manage startvm "$name" --type headless
    ! is_open_direct "$own_disk.vdi" || echo "direct_io.$1=1" >>before
}

# is_open_direct FILE: whether the guest has it open with O_DIRECT, which is 040000 on x86.
is_open_direct() {
    for pid in $(marked "$mark"); do
        for descriptor in "/proc/$pid/fd"/*; do
            # shellcheck disable=SC3013
            [ "$descriptor" -ef "$1" ] || continue
            ! grep -qs '^flags:.*[4-7]....$' "/proc/$pid/fdinfo/${descriptor##*/}" || return 0
        done
    done
    return 1
}

# attach CONTROLLER PORT TYPE FILE [FLAG...]
attach() {
    controller=$1 port=$2 type=$3
    shift 3
    manage storageattach "$name" --storagectl "$controller" --port "$port" --device 0 --type "$type" --medium "$@"
}
