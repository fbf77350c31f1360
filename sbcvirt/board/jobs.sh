# shellcheck shell=sh disable=SC2154
# Detached jobs. $spool is the session's folder, and job N keeps its files in $spool/N.
# Every process of a job carries SBCVIRT_JOB in its environment, which is how it is found and ended.

# launch N SECONDS SCRIPT [gentle]: a second launch of N, after a lost link, does nothing.
launch() {
    job=$spool/$1
    read -r launched <"$spool/launched" && [ "$1" -gt "$launched" ] || return 0
    mkdir "$job" && mkfifo "$job/.alive" && printf '%s\n' "$3" >"$job/.script" &&
        echo "$1" >"$spool/launched" || exit
    [ -z "${4:-}" ] || : >"$job/.gentle"
    # The supervisor holds .alive open, so a reader sees its end without polling.
    exec 9<>"$job/.alive"
    detach "$1" sh -c ". $spool/library; supervise $job $2" </dev/null >/dev/null 2>&1 &
    exec 9>&-
}

# detach N COMMAND...: become COMMAND, apart from the login, whose processes systemd may kill when it ends.
detach() {
    unit=sbcvirt-${spool##*/}-$1
    export SBCVIRT_SUPERVISOR="$spool/$1/"
    shift
    ! command -v setsid >/dev/null || set -- setsid "$@"
    # Delegated, or systemd would end the whole job when the kernel kills one process for lack of memory.
    [ ! -f "$spool/scopes" ] || set -- systemd-run --quiet --scope --unit "$unit" --description sbcvirt \
        --property Delegate= --property TasksMax=infinity --property CollectMode=inactive-or-failed -- "$@"
    exec "$@"
}

supervise() {
    trap '' HUP
    cd "$1" || exit
    echo $$ >.pid
    note_processes
    sleep "$2" 9>&- &
    timer=$!
    {
        SBCVIRT_JOB=$1/ sh -u .script >out 2>err
        echo $? >"exit"
        kill "$timer"
    } 9>&- &
    if wait "$timer"; then : >late; else wait; fi
    ! has_new_processes || end_processes "SBCVIRT_JOB=$1/"
    end_run "$1"
    : >.pid
    # Only a full spool refuses this, and then the job's files cannot be trusted.
    echo yes >complete
}

# await FIFO: return once nobody holds it open for writing.
await() {
    [ -p "$1" ] || return 0
    # Opening it for reading alone would block if the writer is already gone. The outer redirections
    # put both descriptors back, which spares a subshell.
    {
        command exec 3<>"$1"
        command exec 4<"$1"
        exec 3>&-
        read -r _ <&4 || :
    } 3</dev/null 4</dev/null
}

# collect FOLDER: wait for its job, then print each of its files after a line `==> PATH <==`.
collect() {
    folder=$1
    await "$folder/.alive"
    set -- /dev/null # head names its files only if there are several
    for file in "$folder"/*; do [ ! -f "$file" ] || set -- "$@" "$file"; done
    head -n 2147483647 "$@"
}

# stop_jobs FOLDER: end the jobs of every session in it. A gentle job stops at its own next step,
# since killing it could leave half a guest.
stop_jobs() {
    for launched in "$1"/*/launched; do
        rm -f "$launched"
    done
    for gentle in "$1"/*/*/.gentle; do
        [ ! -f "$gentle" ] || await "${gentle%/*}/.alive"
    done
    end_processes "SBCVIRT_SUPERVISOR=$1/" here
    for hold in "$1"/*/*/.hold; do end_run "${hold%/*}" || :; done
}

# A gentle job calls this between its steps.
unless_stopped() {
    [ -f "$spool/launched" ] || exit 1
}

# marked TEXT [here]: the processes with a variable that starts with TEXT. `here` leaves out those in
# containers, which may be boards in their own right.
marked() {
    # Not grep: BusyBox's stops at the first NUL.
    head -n 99999 /proc/[0-9]*/environ 2>/dev/null | tr '\000' '\n' |
        awk -F / -v mark="$1" '/^==> \/proc\// { pid = $3 } index($0, mark) == 1 { print pid }' |
        while read -r pid; do
            [ -z "${2:-}" ] || shares_our_namespace "$pid" || continue
            # A stranger's variable could look like head's heading, so ask the process itself.
            case $(tr '\000' '\n' <"/proc/$pid/environ") in *"$1"*) printf '%s ' "$pid" ;; esac
        done 2>/dev/null
}

shares_our_namespace() {
    # shellcheck disable=SC3013
    [ ! -e /proc/self/ns/pid ] || [ "/proc/$1/ns/pid" -ef /proc/self/ns/pid ]
}

# A benchmark's programs may overwrite or drop their environment, so a run has two more holds on them. One
# is a cgroup. The other reaches into every guest: their limit on file locks, which Linux hands down
# and never enforces, is 1937 followed by six digits. JOB/.hold names both.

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

# Where no job's folder says which run it was.
end_every_run() {
    kill_all of_any_run ||
        fail "a benchmark's processes (${doomed% }) cannot be killed, perhaps because a disk hangs. Reboot to end them."
}

of_any_run() {
    marked SBCVIRT_JOB= here
    for member in $(held '......'); do
        ! shares_our_namespace "$member" || printf '%s ' "$member"
    done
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
    # Stopped first, or a server would replace each worker that it loses.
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

# OpenWrt's sleep may take whole seconds only.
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
