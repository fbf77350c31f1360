# shellcheck shell=sh
# A Raspberry Pi's kernel command line. Needs basics.sh.

# Where both exist, the one in /boot only says that it has moved.
find_cmdline() {
    for file in /boot/firmware/cmdline.txt /boot/cmdline.txt; do
        [ ! -f "$file" ] || { echo "$file" && return; }
    done
}

# add_arguments FILE BACKUP ARGUMENTS: the firmware reads only the first line, so it must stay one.
add_arguments() {
    line=$(tr -d '\r' <"$1" | grep '[^[:space:]]')
    [ "$(printf '%s' "$line" | grep -c '')" = 1 ] || fail "$1 is not one line. Add $3 to its first line yourself, and reboot."
    new=$(printf '%s\n' "$line" | awk -v added="$3" '{
        for (i = 1; i <= NF; i++)
            if ($i != "cgroup_disable=memory" && !index(" " added " ", " " $i " ")) printf "%s ", $i
        print added }')
    [ "$new" != "$line" ] || return 0
    # The file must be complete even if the power fails at any moment.
    cp "$1" "$2" && printf '%s\n' "$new" >"$1.new" && sync && mv "$1.new" "$1" && sync
}

reboot_soon() {
    command -v reboot >/dev/null || fail "there is no reboot command. Reboot the board yourself."
    (trap '' HUP && sleep 1 && reboot) </dev/null >/dev/null 2>&1 &
}
