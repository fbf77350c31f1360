# shellcheck shell=sh
# Which disk a folder really is on. Nothing here changes it. Needs limits.sh.

# print_space FOLDER: the free KiB, the kind of its file system, and whether that is in memory.
print_space() {
    { df -Pk "$1" 2>/dev/null || df -k "$1"; } | awk '
        NR > 1 { for (i = 2; i <= NF; i++) if ($i ~ /^[0-9]+%$/) { print "free_kib=" $(i - 1); exit } }'
    mount_of "$1" | { read -r _ kind _ && echo "file_system=$kind"; }
    ! is_in_memory "$1" || echo in_memory=yes
}

# mount_of FOLDER: the device number, file system, source and an overlay's upper folder, of a real path.
mount_of() {
    folder=$1/ awk '
        { point = $5; gsub(/\\040/, " ", point); prefix = point == "/" ? "/" : point "/" }
        index(ENVIRON["folder"], prefix) == 1 && length(prefix) >= longest {
            longest = length(prefix)
            for (i = 7; $i != "-"; i++) continue
            upper = match($(i + 3), /upperdir=[^,]*/) ? substr($(i + 3), RSTART + 9, RLENGTH - 9) : ""
            gsub(/\\040/, " ", upper)
            found = $3 " " $(i + 1) " " $(i + 2) " " upper
        }
        END { print found }' /proc/self/mountinfo
}

# disks_under SYSFS_DEVICE: the whole disks below a partition, a RAID or a device-mapper volume.
disks_under() (
    device=$(cd "$1" 2>/dev/null && pwd -P) || exit 0
    [ ! -f "$device/partition" ] || device=${device%/*}
    [ -n "$(ls "$device/slaves" 2>/dev/null)" ] || { echo "$device"; exit; }
    for lower in "$device"/slaves/*; do disks_under "$lower"; done
)

disk_named() {
    [ ! -b "$1" ] || disks_under "/sys/class/block/$(basename "$(readlink -f "$1")")"
}

disk_of() {
    mount_of "$1" | {
        read -r number _ source _
        # btrfs gives no real device number, only its source.
        if [ -e "/sys/dev/block/$number" ]; then disks_under "/sys/dev/block/$number"; else disk_named "$source"; fi
    } | sed q
}

# is_in_memory PATH: follows overlays and loop devices down to the device that stores the data.
is_in_memory() (
    path=$1
    for _ in 1 2 3 4 5 6; do
        mount=$(mount_of "$path")
        case ${mount#* } in
        tmpfs\ * | ramfs\ * | rootfs\ * | devtmpfs\ *) exit 0 ;;
        overlay\ *)
            upper=${mount#* * * }
            # An initramfs can hide the upper folder.
            case $upper in /*) [ -d "$upper" ] ;; *) false ;; esac || { is_sized_like_tmpfs "$path"; exit; }
            path=$(cd "$upper" 2>/dev/null && pwd -P) || path=$upper
            ;;
        *)
            disk=$(disk_of "$path")
            case ${disk##*/} in zram* | ram*) exit 0 ;; esac
            { read -r path <"$disk/loop/backing_file"; } 2>/dev/null || exit 1
            ;;
        esac
    done
    exit 1
)

# No larger than the memory, and with no blocks that the file system keeps for itself.
is_sized_like_tmpfs() {
    { df -Pk "$1" 2>/dev/null || df -k "$1"; } | awk '
        $1 == "MemTotal:" { memory = $2 }
        NR > FNR && FNR == 2 { like = $2 <= memory && $2 == $3 + $4 }
        END { exit !like }' /proc/meminfo -
}

# describe_medium FOLDER DEVICE
describe_medium() {
    real=$(cd "$1" 2>/dev/null && pwd -P) || return 0
    disk=$(disk_of "$real")
    printf 'folder=%s\ndisk=%s\nroot_disk=%s\n' "$real" "$disk" "$(disk_of /)"
    [ -z "$2" ] || echo "named_disk=$(disk_named "$2")"
    print_file card "$disk/device/type"
    print_file model "$disk/device/name"
    print_file model "$disk/device/model"
    print_file rotational "$disk/queue/rotational"
    print_space "$real"
}
