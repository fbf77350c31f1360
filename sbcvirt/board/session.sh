# shellcheck shell=sh disable=SC2154
# Begin and end a session. $spool is $spools/$owner/<session>. The owner is `self` on a board under
# test; on a peer it stands for the board that it serves. Needs jobs.sh and undo.sh.

# The processes that other controllers hold here.
others_leases() {
    own=$(marked "$lease")
    for pid in $(marked SBCVIRT_LEASE= here); do
        case " $own" in *" $pid "*) ;; *) echo "$pid" ;; esac
    done
}

# A note can be lost in a crash, or its medium be unmounted at the time, so look on each medium too.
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
    mkdir -p "$scratch" 2>/dev/null # or on a shared peer, another session's end would take $work away
    claim_folder "$spools"
    { mkdir -p "$spool" && printf '%s\n' "$1" >"$spool/library" && echo 0 >"$spool/launched"; } ||
        fail "$spools is full. Free some space there."
    # Only root's scopes outlast a login. One is tried, since an old systemd refuses their settings.
    [ -d /run/systemd/system ] && [ "$(id -u)" = 0 ] || return 0
    : >"$spool/scopes"
    (detach 0 true) 2>/dev/null || rm "$spool/scopes"
}

# stop_job N: also if its launch is still on the way. Its supervisor then ends what it started.
stop_job() {
    echo "$1" >"$spool/launched"
    [ -f "$spool/$1/.gentle" ] || end_processes "SBCVIRT_JOB=$spool/$1/"
    await "$spool/$1/.alive"
}

# Whether systemd kills our jobs when the link, and so the login, ends.
jobs_end_with_login() {
    [ ! -f "$spool/scopes" ] && busctl get-property org.freedesktop.login1 /org/freedesktop/login1 \
        org.freedesktop.login1.Manager KillUserProcesses 2>/dev/null | grep -q true
}

close_session() {
    # Finish even if the controller does not wait, and make the next session wait for that.
    trap '' HUP PIPE
    # A session that was refused a stranger's folder closes too, and must take nothing from it.
    for folder in "$work" "$spools"; do
        [ ! -e "$folder" ] || is_ours "$folder" || { end_processes "$lease"; return; }
    done
    ! mkfifo "$spool/.closing" 2>/dev/null || exec 8<>"$spool/.closing"
    sweep
    rmdir "$work/undo" "$work/scratch" "$work/guests" "$work/tools" 2>/dev/null
    remove_if_unused "$spools"
    remove_if_unused "$work"
    # A link that died silently leaves its lease behind.
    end_processes "$lease"
}

# Remove all that is ours, cached tools and guest roots included, and print what there was.
clean_board() {
    for folder in "$spools" "$work"; do
        [ -e "$folder" ] || continue
        is_ours "$folder" || fail "$folder was not made by sbcvirt, so it is left alone. Move it away."
        for entry in "$folder"/*; do [ ! -e "$entry" ] || printf '%s\n' "$entry"; done
    done
    end_processes SBCVIRT_LEASE= here
    for folder in "$spools"/*; do stop_jobs "$folder"; done
    restore_all
    end_every_run
    # What is cached outside our folders, such as an image in the user's Docker.
    for note in "$work"/*/.on-clean; do
        # shellcheck disable=SC1090
        [ ! -f "$note" ] || (. "$note") || exit
    done
    remove_folder "$spools" && remove_folder "$work"
}
