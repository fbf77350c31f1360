# shellcheck shell=sh
# Settings that an experiment asks for. Each old value is saved, and each new one is checked. Needs undo.sh.

set_governor() {
    # Cores that share a policy already read the new value, so each policy is noted once.
    for file in /sys/devices/system/cpu/cpu[0-9]*/cpufreq/scaling_governor; do
        change_setting 1-setting "$file" "$1"
    done
}

set_huge_pages() {
    change_setting 1-setting /proc/sys/vm/nr_hugepages "$1"
}

write_cache_of() {
    hdparm -W "$1" | sed -n 's/.*write-caching *= *\([01]\).*/\1/p'
}

# set_write_cache DISK 0|1
set_write_cache() {
    old=$(write_cache_of "/dev/$1")
    [ -n "$old" ] || fail "hdparm cannot read the write cache of /dev/$1. Remove the setting write_cache."
    [ "$old" != "$2" ] || return 0
    # After a reboot, /dev/sda may be another disk.
    disk=/dev/$1
    for name in /dev/disk/by-id/*; do
        [ "$(readlink -f "$name")" != "/dev/$1" ] || disk=$name
    done
    note_undo "1-setting-write-cache-$1" eval "$(quote test ! -e "$disk") || $(quote hdparm -q -W "$old" "$disk")"
    # The disk keeps this setting after a crash, so the undo note must survive a crash too.
    sync
    hdparm -q -W "$2" "/dev/$1"
    [ "$(write_cache_of "/dev/$1")" = "$2" ] || fail "/dev/$1 ignored hdparm -W $2. Remove the setting write_cache."
}
