# shellcheck shell=sh disable=SC2154
# A board's part in an MPI job. Needs undo.sh, and during a run trial.sh.

# private_bridge NAME ADDRESS/PREFIX
private_bridge() {
    note_undo 3-network-a-mpi remove_link "$1"
    # A fixed MAC, or the bridge's would change as guests join.
    ip link add "$1" address 02:5d:00:00:00:00 type bridge || fail "this kernel has no bridges. Load the bridge module."
    ip address add "$2" dev "$1" && ip link set "$1" up || exit
    # Without a port it has no carrier, and guests that attach from above, as by macvlan, are cut off.
    plug=vethsbcv${prefix#sbcvirt}p
    note_undo 3-network-a-mpi-plug remove_link "$plug"
    ip link add "$plug" type veth peer name "${plug}2" || fail "this kernel has no veth. Load the veth module."
    ip link set "$plug" master "$1" up && ip link set "${plug}2" up || exit
}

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

# stop_hosts SECONDS N...: each then prints what its ranks did. A frozen guest must not hold the run up.
stop_hosts() {
    exec 8>&-
    seconds=$1
    shift
    within "$seconds" have_ended "$@" || exit 1
}

have_ended() {
    for number; do [ -f "server.$number.exit" ] || return; done
}
