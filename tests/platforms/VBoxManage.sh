#!/bin/bash
# Stands in for VBoxManage on a lab board. It takes only flags and values of the manual, keeps a
# registry, and starts a VM by booting its very disks under QEMU's software emulation.
set -euo pipefail
shopt -s extglob

on_off='on|off' number='+([0-9])'
declare -A manual=(
    [convertfromraw--format]='VDI|VMDK|VHD'
    [createvm--name]='*' [createvm--ostype]='Linux26|Linux26_64' [createvm--basefolder]='/*'
    [modifyvm--cpus]=$number [modifyvm--memory]=$number [modifyvm--ioapic]=$on_off [modifyvm--rtcuseutc]=$on_off
    [modifyvm--paravirtprovider]='none|default|legacy|minimal|hyperv|kvm' [modifyvm--firmware]='bios|efi|efi32|efi64'
    [modifyvm--biosbootmenu]='disabled|menuonly|messageandmenu' [modifyvm--bioslogodisplaytime]=$number
    [modifyvm--bioslogofadein]=$on_off [modifyvm--bioslogofadeout]=$on_off
    [modifyvm--bootN]='none|floppy|dvd|disk|net' [modifyvm--uartN]="0x+([0-9A-F]) $number" [modifyvm--uartmodeN]='file /*'
    [modifyvm--nicN]='none|null|nat|bridged|intnet|hostonly|generic|natnetwork'
    [modifyvm--nictypeN]='Am79C970A|Am79C973|82540EM|82543GC|82545EM|virtio'
    [modifyvm--macaddressN]="auto|$(printf '[0-9a-fA-F]%.0s' {1..12})" [modifyvm--bridgeadapterN]='*'
    [modifyvm--natnetN]="default|+([0-9.])/$number" [modifyvm--natpfN]="*,@(tcp|udp),*([0-9.]),$number,*([0-9.]),$number"
    [storagectl--name]='*' [storagectl--portcount]=$number [storagectl--hostiocache]=$on_off
    # The manual names the VirtIO controller, and leaves its bus to the program's source.
    [storagectl--add]='floppy|ide|pcie|sas|sata|scsi|usb|virtio'
    [storagectl--controller]='BusLogic|I82078|ICH6|IntelAhci|LSILogic|LSILogicSAS|NVMe|PIIX3|PIIX4|USB|VirtIO'
    [storageattach--storagectl]='*' [storageattach--port]=$number [storageattach--device]=$number
    [storageattach--type]='dvddrive|hdd|fdd' [storageattach--medium]='/*'
    [storageattach--mtype]='normal|writethrough|immutable|shareable|readonly|multiattach'
    [startvm--type]='gui|headless|sdl|separate'
)

refuse() {
    echo "VBoxManage: error: $*" >&2
    exit 1
}

if [ "$*" = --version ]; then
    [ -c /dev/vboxdrv ] || echo 'WARNING: The vboxdrv kernel module is not loaded.'
    echo 6.1.50r161033
    exit
fi

command=$1 words=()
shift
declare -A flag=() vm=()
while [ $# -gt 0 ]; do
    case $command$1 in
    createvm--register) flag[register]=yes && shift && continue ;;
    modifyvm--uart?(mode)[1-4]) name=$1 value="$2 $3" && shift 3 ;;
    "$command"--*) name=$1 value=$2 && shift 2 ;;
    *) words+=("$1") && shift && continue ;;
    esac
    pattern=${manual[$command${name/%[1-8]/N}]:-}
    [ -n "$pattern" ] || refuse "Unknown option: $name"
    # shellcheck disable=SC2053
    [[ $value == @($pattern) ]] || refuse "Invalid $name argument '$value'"
    flag[${name#--}]=$value
done

# Without a socket of its own, the real one talks to the user's server, whatever its home.
[ -n "${VBOX_IPC_SOCKETID:-}" ] || refuse "this would have reached the user's own VMs"
mkdir -p "$VBOX_USER_HOME" "/tmp/.vbox-$VBOX_IPC_SOCKETID-ipc"
file=$VBOX_USER_HOME/${words[0]:-}
if [[ $command != @(createvm|convertfromraw) ]]; then
    [ -f "$file" ] || refuse "Could not find a registered machine named '${words[0]}'"
    # shellcheck disable=SC1090
    . "$file"
fi

keep() {
    printf 'vm[%q]=%q\n' "$1" "$2" >>"$file"
}

add_disks() {
    local slot id bus
    for slot in $(printf '%s\n' "${!vm[@]}" | sed -n 's/^medium\.//p' | sort); do
        id=${slot/./-} bus=${slot%.*}
        local drive="if=none,id=$id,file=${vm[medium.$slot]//,/,,}"
        [ "${vm[cache.$bus]}" != off ] || drive+=,cache=none
        case ${vm[type.$slot]},${vm[bus.$bus]} in
        dvddrive*,sata) qemu+=(-drive "$drive,format=raw,media=cdrom" -device "ide-cd,drive=$id,bus=$slot,bootindex=0") ;;
        hdd*,sata) qemu+=(-drive "$drive,format=vdi${vm[type.$slot]#hdd}" -device "ide-hd,drive=$id,bus=$slot") ;;
        hdd*,virtio) qemu+=(-drive "$drive,format=vdi${vm[type.$slot]#hdd}" -device "scsi-hd,drive=$id,bus=$bus.0") ;;
        esac
    done
}

add_card() {
    local card mac link=${vm[link]}
    mac=$(fold -w 2 <<<"${vm[macaddress$1]}" | paste -sd :)
    case ${vm[nictype$1]} in virtio) card=virtio-net-pci ;; 82540EM) card=e1000 ;; esac
    qemu+=(-device "$card,netdev=n$1,mac=$mac,romfile=")
    if [ "${vm[nic$1]}" = nat ]; then
        IFS=, read -r _ protocol host port guest guest_port <<<"${vm[natpf$1]}"
        qemu+=(-netdev "user,id=n$1,restrict=on,net=${vm[natnet$1]},hostfwd=$protocol:$host:$port-$guest:$guest_port")
    else
        # As with VirtualBox's filter driver, the interface itself stays as it is.
        ip link add link "${vm[bridgeadapter$1]}" name "$link" address "$mac" up type macvtap mode bridge
        IFS=: read -r major minor <"$(echo /sys/class/net/"$link"/macvtap/*/dev)"
        mknod "/dev/$link" c "$major" "$minor"
        exec 20<>"/dev/$link"
        rm "/dev/$link"
        qemu+=(-netdev "tap,id=n$1,fd=20")
    fi
}

case $command in
convertfromraw)
    [ ! -e "${words[1]}" ] || refuse "Cannot create the disk image \"${words[1]}\": VERR_ALREADY_EXISTS"
    qemu-img convert -f raw -O "${flag[format],,}" "${words[@]}"
    ;;
createvm)
    mkdir "${flag[basefolder]}/${flag[name]}"
    file=$VBOX_USER_HOME/${flag[name]}
    [ -z "${flag[register]:-}" ] || keep link "vbox$$"
    ;;
modifyvm) for name in "${!flag[@]}"; do keep "$name" "${flag[$name]}"; done ;;
storagectl)
    [[ ${flag[add]},${flag[controller]} == @(sata,IntelAhci|virtio,VirtIO) ]] || refuse 'Invalid controller type'
    keep "bus.${flag[name]}" "${flag[add]}"
    keep "cache.${flag[name]}" "${flag[hostiocache]:-on}"
    keep "ports.${flag[name]}" "${flag[portcount]:-1}"
    ;;
storageattach)
    [ "${flag[port]}" -lt "${vm[ports.${flag[storagectl]}]:-0}" ] || refuse 'No such controller or port'
    [[ ${flag[type]},${flag[medium]} == @(hdd,*.vdi|dvddrive,*.iso) && -f ${flag[medium]} ]] ||
        refuse "Could not get the storage format of the medium '${flag[medium]}'"
    [ "${flag[mtype]:-}" != immutable ] || flag[type]+=,snapshot=on
    keep "medium.${flag[storagectl]}.${flag[port]}" "${flag[medium]}"
    keep "type.${flag[storagectl]}.${flag[port]}" "${flag[type]}"
    ;;
startvm)
    [ "${flag[type]:-gui}" = headless ] || refuse 'There is no display'
    [ "${vm[cpus]}" = 1 ] || [ "${vm[ioapic]:-}" = on ] || refuse 'More than one CPU needs the I/O APIC'
    qemu=(qemu-system-x86_64 -accel tcg -nodefaults -display none -daemonize -pidfile "$file.pid"
        -smbios 'type=1,product=VirtualBox' -smp "${vm[cpus]}" -m "${vm[memory]}" -serial "${vm[uartmode1]/ /:}")
    for name in $(printf '%s\n' "${!vm[@]}" | sed -n 's/^bus\.//p'); do
        [ "${vm[bus.$name]}" = sata ] && qemu+=(-device "ahci,id=$name") || qemu+=(-device "virtio-scsi-pci,id=$name")
    done
    add_disks
    for card in 1 2; do [ -z "${vm[nic$card]:-}" ] || add_card $card; done
    "${qemu[@]}"
    ;;
controlvm)
    [ "${words[1]}" = poweroff ] || refuse "Invalid parameter '${words[1]}'"
    kill -KILL "$(<"$file.pid")"
    [ -z "${vm[nic2]:-}" ] || ip link del "${vm[link]}"
    ;;
*) refuse "Invalid command '$command'" ;;
esac
