# shellcheck shell=sh
# Read a meter on the board itself. Needs basics.sh.

# read_meter COMMAND: its output, between a line with the time and a line with its exit status.
read_meter() {
    printf 'sbcvirt-reading '
    now
    (set +u && eval "$1") </dev/null 2>/dev/null
    printf '\nsbcvirt-status %s\n' $?
}

# OpenWrt's sleep may take whole seconds only.
pause() {
    sleep "$1" 2>/dev/null || sleep $((${1%.*} + 1))
}

# sample_meter SECONDS COMMAND: until it is killed.
sample_meter() {
    while :; do
        read_meter "$2"
        pause "$1"
    done
}

# list_sensors GLOB FILE...: for each folder, its path, its device, and the first line of each FILE.
list_sensors() {
    pattern=$1
    shift
    for folder in "${SBCVIRT_SYSROOT:-}"$pattern; do
        [ -d "$folder" ] || continue
        device=$(readlink "$folder/device")
        printf '%s\t%s' "$folder" "${device##*/}"
        for file; do
            line=
            [ ! -r "$folder/$file" ] || read -r line <"$folder/$file"
            printf '\t%s' "$line"
        done 2>/dev/null
        echo
    done
}
