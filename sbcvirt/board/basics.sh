# shellcheck shell=sh
# Helpers for time, errors and quoting, which all of sbcvirt's scripts use.

# Seconds since the boot, which do not jump when the date is set. Only root may read the finer clock.
now() {
    if { read -r _ && read -r _ && read -r word _ stamp _ && [ "$word" = now ]; } 2>/dev/null </proc/timer_list; then
        echo "${stamp%?????????}.${stamp#"${stamp%?????????}"}"
    else
        read -r stamp _ </proc/uptime && echo "$stamp"
    fi
}

# within SECONDS COMMAND...: try it until it succeeds, or fail when the time is up.
within() {
    IFS=. read -r uptime _ </proc/uptime
    deadline=$((uptime + $1))
    shift
    until "$@"; do
        IFS=. read -r uptime _ </proc/uptime
        [ "$uptime" -le "$deadline" ] || return
        nap
    done
}

# OpenWrt's sleep may accept only whole seconds.
nap() {
    sleep 0.02 2>/dev/null || sleep 1
}

fail() {
    printf '%s\n' "$*" >&2
    exit 1
}

# quote WORD...: one line that a shell reads back as the same words.
quote() {
    for unquoted; do
        printf "'"
        while case $unquoted in *\'*) ;; *) false ;; esac do
            printf "%s'\\\\''" "${unquoted%%\'*}"
            unquoted=${unquoted#*\'}
        done
        printf "%s' " "$unquoted"
    done
    echo
}
