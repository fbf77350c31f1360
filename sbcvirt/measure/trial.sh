# shellcheck shell=sh disable=SC2154
# One run's processes, inside a job. Each has a name such as `run.2`, whose first part is its group,
# and leaves NAME.out, NAME.err and NAME.exit. Only stdin and stdout cross into a guest: a process
# prints a line when it is ready, waits for the end of its stdin, and prints another as it starts.

# Needs $apart, the text of apart.sh, and $most_bytes, the limit on each process's stdout and stderr.

open_gates() {
    [ ! -s "$spool/guest.untidy" ] || tidy_guests # after a run that timed out
    empty_folders
    echo >"$spool/guest.untidy"
    mkfifo .ready .go .stop .release .run .server .beside || exit
    exec 7<>.go 8<>.stop 4<>.release
    outputs=
    make_hold
    note_processes
}

# The cgroup is below our own and has no controllers, so it changes nothing about the run.
make_hold() {
    session=${spool##*/} cgroup=
    digits=$((100000 + 0x${session%???????} % 900000))
    while IFS=: read -r hierarchy _ own; do
        [ "$hierarchy" = 0 ] || continue
        for top in /sys/fs/cgroup /sys/fs/cgroup/unified; do
            [ ! -f "$top/cgroup.controllers" ] || [ ! -w "$top$own" ] || cgroup=$top${own%/}/$prefix-run
        done
    done 2>/dev/null </proc/self/cgroup
    echo "$digits $cgroup" >.hold || exit
    [ -z "$cgroup" ] || mkdir "$cgroup" 2>/dev/null
}

# enter GUEST COMMAND...: guest 0 is the machine itself.
enter() {
    guest=$1
    shift
    if [ "$guest" = 0 ]; then
        SBCVIRT_TOOLS=$work/tools SBCVIRT_FOLDER=$scratch/0 "$@"
    else
        sh "$spool/guest.$guest" "$@"
    fi
}

# start NAME GUEST STDIN SCRIPT
start() {
    mkfifo ".$1.err" || exit
    outputs="$outputs $1.out $1.err"
    {
        exec 4>&- 7>&- 8>&- <".$1.err"
        keep "$1.err"
    } &
    exec 5<>.ready 6<>".${1%%.*}"
    {
        exec 4>&- 5>&- 7>&- 8>&-
        # A subshell, so that no shell keeps a copy of the closed descriptor in the command.
        (
            exec 6>&-
            [ -z "$cgroup" ] || echo 0 2>/dev/null >"$cgroup/cgroup.procs"
            export SBCVIRT_JOB="$job/started/$1"
            enter "$2" sh -c "$apart" sh "1937$digits" "$4"
        ) 2>".$1.err" <"$3"
        echo $? >"$1.exit"
    } | {
        exec 4>&- 6>&- 7>&- 8>&-
        read -r _
        exec 5>&-
        ! read -r _ || now >"$1.began"
        keep "$1.out"
    } &
    exec 5>&- 6>&-
}

# keep FILE: store stdin there, up to the limit. Past the limit, the run ends. A server may log every request,
# and its output is not measured, so only its first MiB is kept and it continues.
keep() {
    trap '' XFSZ
    case $1 in
    server.*) copy_up_to 1048576 >"$1" || cat >/dev/null ;;
    *) copy_up_to "$most_bytes" >"$1" || kill_all started ;;
    esac
    : >".$1.kept"
}

# Not head, whose buffer would be lost with a run that is killed.
copy_up_to() (
    ulimit -f $(($1 / 512)) && exec cat 2>/dev/null
)

started() {
    held "$digits" "$cgroup"
    marked "SBCVIRT_JOB=$job/started/"
}

# End the run, and wait for its last output. The wait is limited, since some processes cannot be killed.
end_and_flush() {
    ! has_new_processes || kill_all started
    for output in $outputs; do within 5 [ -f ".$output.kept" ] || break; done
}

listens() {
    # shellcheck disable=SC2016
    enter "$1" sh -c 'cat /proc/net/tcp /proc/net/tcp6 2>/dev/null | grep -q ":$0 0*:0000 0A"' "$(printf %04X "$2")"
}

# serve NAME GUEST PORT SCRIPT
serve() {
    ! listens "$2" "$3" || fail "port $3 is in use. Set first_port in boards.toml to a free port. If the benchmark has a fixed port, stop the program that uses it."
    start "$1" "$2" /dev/null "$4"
}

# await_server NAME GUEST PORT
await_server() {
    within 60 has_settled "$@" && ! has_failed "$1" && return
    why="did not listen on TCP port $3 within 60 s"
    ! has_failed "$1" || why="did not start"
    end_and_flush
    fail "the server $why: $(tail -qn 3 "$1.err" "$1.out")"
}

has_settled() {
    listens "$2" "$3" || has_failed "$1"
}

# A server that exits with status 0 may have left a daemon to do its work.
has_failed() {
    [ -s "$1.exit" ] && read -r status <"$1.exit" && [ "$status" != 0 ]
}

# reach ADDRESS...: a new guest's link can take a moment to come up, which must not be timed.
reach() {
    for address; do
        for _ in 1 2 3; do
            ! ping -c 1 -W 1 "$address" >/dev/null 2>&1 || break
        done &
    done
    wait
}

snapshot() {
    pids=$(held "$digits" "$cgroup")
    # shellcheck disable=SC1091
    [ ! -f "$spool/guest.helpers" ] || pids="$pids $(. "$spool/guest.helpers")"
    for file in "$spool"/*/.pid "$spool"/guest.*.pids; do
        [ ! -f "$file" ] || while read -r pid || [ -n "$pid" ]; do pids="$pids $pid"; done <"$file"
    done
    # shellcheck disable=SC2086
    health_snapshot $pids >"$1"
}

# The time, the number of CPUs, and the ticks that they have all been idle. Busy time is only sampled by the
# kernel, while idle time is measured.
print_idle() {
    cpus=0
    while read -r name _ _ _ idle waiting _; do
        case $name in cpu) ticks=$((idle + waiting)) ;; cpu*) cpus=$((cpus + 1)) ;; *) break ;; esac
    done </proc/stat
    now
    echo "$cpus $ticks"
}

release() {
    exec 7>&-
    await .run
    now >ended
}

# Serve until sbcvirt says that the clients are done.
hold() {
    exec 7>&-
    : >serving
    read -r _ <&4
}

# List the servers and the neighbours' loads that ended early, before the others are stopped.
note_ended() {
    for ended in server.*.exit; do echo "${ended%.exit}"; done >ended_early
}

stop_beside() {
    exec 8>&-
    await .beside
}

finish() {
    end_and_flush
    tidy_guests
    empty_folders
}

tidy_guests() {
    for tidy in "$spool"/guest.*.tidy; do
        [ ! -f "$tidy" ] || { sh "$tidy" </dev/null & set -- "$@" $!; }
    done
    [ $# = 0 ] || wait "$@"
    : >"$spool/guest.untidy"
}

empty_folders() {
    for folder in "${scratch:?}"/*/*; do
        [ ! -e "$folder" ] || rmdir "$folder" 2>/dev/null || remove_tree "$folder"
    done
}
