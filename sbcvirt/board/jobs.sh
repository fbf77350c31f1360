# shellcheck shell=sh disable=SC2154
# Detached jobs. $spool is the session's folder, and job N keeps its files in $spool/N.
# Every process of a job carries SBCVIRT_JOB in its environment. Needs processes.sh.

# launch N SECONDS SCRIPT [gentle]: a second launch of N, after a lost connection, does nothing.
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

# detach N COMMAND...: exec COMMAND outside the login session, because systemd may kill that at logout.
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
    # This fails only if the spool's disk is full, and then the job's files cannot be trusted.
    echo yes >complete
}

# await FIFO: return once nobody holds it open for writing.
await() {
    [ -p "$1" ] || return 0
    # Opening it for reading alone would block if the writer is already gone. The outer redirections
    # put both descriptors back, which avoids a subshell.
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
# because killing it could leave a partly created guest.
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
