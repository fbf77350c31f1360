# shellcheck shell=sh
# Find sbcvirt's processes, and end them. Needs basics.sh.

# marked TEXT [here]: the processes with a variable that starts with TEXT. `here` leaves out those in
# containers, because a container may itself be used as a board.
marked() {
    # Not grep: BusyBox's stops at the first NUL.
    head -n 99999 /proc/[0-9]*/environ 2>/dev/null | tr '\000' '\n' |
        awk -F / -v mark="$1" '/^==> \/proc\// { pid = $3 } index($0, mark) == 1 { print pid }' |
        while read -r pid; do
            [ -z "${2:-}" ] || shares_our_namespace "$pid" || continue
            # Another program's variable could look like head's heading, so check the process itself.
            case $(tr '\000' '\n' <"/proc/$pid/environ") in *"$1"*) printf '%s ' "$pid" ;; esac
        done 2>/dev/null
}

shares_our_namespace() {
    # shellcheck disable=SC3013
    [ ! -e /proc/self/ns/pid ] || [ "/proc/$1/ns/pid" -ef /proc/self/ns/pid ]
}

# in_our_namespace 'PID...': those of them that are in no container.
in_our_namespace() {
    for member in $1; do
        ! shares_our_namespace "$member" || printf '%s ' "$member"
    done
}

# A benchmark's programs may overwrite or drop their environment, so a run marks them in two more ways. One
# is a cgroup. The other also works inside guests: their limit on file locks is set to 1937 followed by six
# digits. Child processes inherit that limit, and Linux never enforces it. JOB/.hold records both marks.

# held DIGITS [CGROUP]: the live processes with that limit, or in that cgroup.
held() {
    # shellcheck disable=SC2013
    for pid in $(grep -ls "^Max file locks  *1937$1 " /proc/[0-9]*/limits); do
        pid=${pid#/proc/} && pid=${pid%/*}
        read -r state <"/proc/$pid/stat" || continue
        case ${state##*) } in [ZX]*) ;; *) printf '%s ' "$pid" ;; esac
    done 2>/dev/null
    [ ! -d "${2:-}" ] || while read -r pid; do [ "$pid" = 0 ] || printf '%s ' "$pid"; done <"$2/cgroup.procs"
}

# end_run JOB: end all that its run started. It fails if any survive.
end_run() {
    [ -s "$1/.hold" ] && read -r digits cgroup <"$1/.hold" || return 0
    kill_all held "$digits" "$cgroup" || return
    # A process that has left the list may keep its cgroup busy for a moment.
    [ ! -d "$cgroup" ] || within 5 rmdir "$cgroup" 2>/dev/null
    : >"$1/.hold"
}

# For processes whose job folder is gone, so that their run is unknown.
end_every_run() {
    kill_all of_any_run ||
        fail "a benchmark's processes (${doomed% }) cannot be killed, perhaps because a disk hangs. Reboot to end them."
}

of_any_run() {
    marked SBCVIRT_JOB= here
    in_our_namespace "$(held '......')"
}

# end_processes TEXT [here]
end_processes() {
    kill_all marked "$@" || :
}

# kill_all COMMAND...: kill the processes that it prints, and their descendants, until it prints none.
kill_all() {
    doomed=$("$@")
    [ -z "$doomed" ] || within 10 kill_round "$@"
}

kill_round() {
    # Pause them first. Otherwise a server would replace each worker that is killed.
    # shellcheck disable=SC2086
    kill -STOP $doomed 2>/dev/null
    # shellcheck disable=SC2046
    kill -KILL $(with_descendants "$doomed") 2>/dev/null
    doomed=$("$@")
    [ -z "$doomed" ]
}

# with_descendants 'PID...'
with_descendants() {
    cat /proc/[0-9]*/stat 2>/dev/null | awk -v roots=" $1 " '
        { pid = $1; sub(/.*\) /, ""); parent[pid] = $2 }
        END {
            for (pid in parent)
                for (up = pid; up > 1; up = (up in parent) ? parent[up] : 0)
                    if (index(roots, " " up " ")) { print pid; break }
        }'
}

# Searching every process takes several programs, and is needless while the same ones run as before.
note_processes() {
    set -- /proc/[0-9]*
    processes=$*
}

has_new_processes() {
    earlier=$processes
    note_processes
    [ "$processes" != "$earlier" ]
}
