# shellcheck shell=sh disable=SC2154
# A board's part in an MPI job. Needs undo.sh, and during a run trial.sh.

# share_folder N...: these guests work in the first one's folder.
share_folder() {
    mkdir -p "$scratch/1" || exit
    for number; do
        note_undo "2-folder-shared-$number" rm -f "$scratch/$number"
        remove_tree "$scratch/$number" && ln -s 1 "$scratch/$number" || exit
    done
}

# A guest that could not get ready has ended its process already.
check_hosts() {
    for status in server.*.exit; do [ ! -f "$status" ] || { end_and_flush; exit 1; }; done
}

# stop_hosts SECONDS N...: stop these guests' servers, which then print their ranks' log. Wait at most
# SECONDS, so that a frozen guest cannot block the run.
stop_hosts() {
    exec 8>&-
    seconds=$1
    shift
    within "$seconds" have_ended "$@" || exit 1
}

have_ended() {
    for number; do [ -f "server.$number.exit" ] || return; done
}
