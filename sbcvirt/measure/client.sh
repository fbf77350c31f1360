# shellcheck shell=sh
# Run a network benchmark's client, and end it if a firewall drops its packets: by itself, it would keep
# trying for two minutes. Needs processes.sh.

# run_client 'HEX_PORT...' COMMAND
run_client() {
    # The watcher must not keep the command's pipes open, or the run could not end. That needs a subshell.
    (watch_ports "$1") </dev/null >/dev/null 2>&1 &
    sh -uc "$2"
    status=$?
    [ ! -f .unanswered ] || echo "sbcvirt: no answer from TCP port $((0x$(cat .unanswered)))" >&2
    exit $status
}

# unanswered 'HEX_PORT...': "PORT SOCKET" of each connection that waits for a reply (state 02) from one of
# these ports, if that port has answered no other.
unanswered() {
    cat /proc/net/tcp /proc/net/tcp6 | awk -v ports=" $1 " '
        { sub(/.*:/, "", $3) }
        !index(ports, " " $3 " ") || $4 == "06" { next }
        { if ($4 == "02") waiting[$2] = $3; else answered[$3] }
        END { for (socket in waiting) if (!(waiting[socket] in answered)) print waiting[socket], socket }'
}

watch_ports() {
    sleep 3 && first=$(unanswered "$1") && [ -n "$first" ] && sleep 4 || return
    still=$(unanswered "$1" | grep -xF "$first") || return
    echo "${still%% *}" >.unanswered
    read -r self _ </proc/self/stat
    for pid in $(with_descendants $$); do
        [ "$pid" = $$ ] || [ "$pid" = "$self" ] || kill -KILL "$pid"
    done
}
