# shellcheck shell=sh disable=SC2154
# Begin and end a session. $spool is $spools/$owner/<session>. The owner is `self` on a measured
# board. On a peer, it identifies the board that the peer serves. Needs jobs.sh and undo.sh.

# A lock is a process with SBCVIRT_LEASE in its environment. This prints the locks of other sessions.
other_locks() {
    own=$(marked "$lock")
    for pid in $(marked SBCVIRT_LEASE= here); do
        case " $own" in *" $pid "*) ;; *) echo "$pid" ;; esac
    done
}

# An undo note can be lost in a crash, or run while its medium is unmounted. So check each medium too.
restore_all() {
    restore
    printf '%s\n' "$on_media" | while IFS= read -r folder; do remove_folder "$folder"; done
}

# Remove what earlier sessions of this owner left, and put the board's settings back.
sweep() {
    stop_jobs "$spools/$owner"
    [ "$owner" != self ] || restore_all
    remove_tree "$spools/$owner"
    remove_tree "$scratch"
}

# open_session LIBRARY
open_session() {
    for closing in "$spools/$owner"/*/.closing; do await "$closing"; done
    [ ! -e "$work" ] || claim_folder "$work"
    [ ! -e "$spools" ] || claim_folder "$spools"
    [ ! -d "$spools/$owner" ] || echo leftovers
    sweep
    claim_folder "$work"
    mkdir -p "$scratch" 2>/dev/null # otherwise another session on a shared peer could remove $work
    claim_folder "$spools"
    { mkdir -p "$spool" && printf '%s\n' "$1" >"$spool/library" && echo 0 >"$spool/launched"; } ||
        fail "$spools is full. Free some space there."
    # Only root's scopes survive a logout. Try one first, because an old systemd refuses their settings.
    [ -d /run/systemd/system ] && [ "$(id -u)" = 0 ] || return 0
    : >"$spool/scopes"
    (detach 0 true) 2>/dev/null || rm "$spool/scopes"
}

# stop_job N: this also works if the job has not started yet. Its supervisor then ends what it started.
stop_job() {
    echo "$1" >"$spool/launched"
    [ -f "$spool/$1/.gentle" ] || end_processes "SBCVIRT_JOB=$spool/$1/"
    await "$spool/$1/.alive"
}

# Whether systemd kills the jobs when the SSH connection, and so the login, ends.
jobs_end_with_login() {
    [ ! -f "$spool/scopes" ] && busctl get-property org.freedesktop.login1 /org/freedesktop/login1 \
        org.freedesktop.login1.Manager KillUserProcesses 2>/dev/null | grep -q true
}

close_session() {
    # Finish even if the user's computer disconnects, and make the next session wait for that.
    trap '' HUP PIPE
    # If the folder is not sbcvirt's, the session could not open. It must then remove nothing.
    for folder in "$work" "$spools"; do
        [ ! -e "$folder" ] || is_ours "$folder" || { end_processes "$lock"; return; }
    done
    ! mkfifo "$spool/.closing" 2>/dev/null || exec 8<>"$spool/.closing"
    sweep
    rmdir "$work/undo" "$work/scratch" "$work/guests" "$work/tools" 2>/dev/null
    remove_if_unused "$spools"
    remove_if_unused "$work"
    # A dead connection leaves its lock behind.
    end_processes "$lock"
}

# Remove everything of sbcvirt's, including cached tools and guest roots, and print a list of it.
clean_board() {
    for folder in "$spools" "$work"; do
        [ -e "$folder" ] || continue
        is_ours "$folder" || fail "$folder was not made by sbcvirt, so it was not removed. Move or rename it."
        for entry in "$folder"/*; do [ ! -e "$entry" ] || printf '%s\n' "$entry"; done
    done
    end_processes SBCVIRT_LEASE= here
    for folder in "$spools"/*; do stop_jobs "$folder"; done
    restore_all
    end_every_run
    # What is cached outside sbcvirt's folders, such as an image in the user's Docker.
    for note in "$work"/*/.on-clean; do
        # shellcheck disable=SC1090
        [ ! -f "$note" ] || (. "$note") || exit
    done
    remove_folder "$spools" && remove_folder "$work"
}
