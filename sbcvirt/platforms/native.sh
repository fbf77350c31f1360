# shellcheck shell=sh disable=SC2154
# A native "guest" is a folder to work in and, where limits are asked for, a cgroup. Needs cgroups.sh.

# start_native N CPUS MEMORY_BYTES
start_native() {
    name=$prefix-$1
    mkdir -p "$scratch/$1" || exit
    [ -z "$2$3" ] || note_undo "4-guest-$1" remove_cgroups "$name"
    {
        [ -z "$2" ] || limit cpuset cpuset.cpus cpuset.cpus "$2"
        [ -z "$3" ] || limit_memory "$3"
        quote export SBCVIRT_TOOLS="$work/tools" SBCVIRT_FOLDER="$scratch/$1"
        echo 'exec "$@"'
    } >"$spool/guest.$1"
}

limit_memory() {
    limit memory memory.limit_in_bytes memory.max "$1"
    # shellcheck disable=SC2046
    set -- $(swap_limit "$1")
    [ $# = 0 ] || echo "$2" >"$group/$1" || fail "the kernel refused $1 = $2."
}

# limit CONTROLLER V1_FILE V2_FILE VALUE: set it, and print the line that joins the group.
limit() {
    if has_cgroup_v2; then
        hand_down "$1"
        group=/sys/fs/cgroup/$name file=$3
    else
        group=/sys/fs/cgroup/$1/$name file=$2
    fi
    { mkdir -p "$group" && echo "$4" >"$group/$file"; } || fail "the kernel refused $file = $4."
    # A new v1 cpuset has no memory nodes, and takes no process until it has.
    [ "$1" != cpuset ] || has_cgroup_v2 || cat "$group/../cpuset.mems" >"$group/cpuset.mems"
    echo "echo \$\$ >$group/cgroup.procs || exit"
}
