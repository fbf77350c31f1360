# shellcheck shell=sh disable=SC2154
# A native "guest" is a folder to work in and, where limits are asked for, a cgroup. Needs cgroups.sh.

# start_native N CPUS MEMORY_BYTES QUOTA IS_WATCHED
start_native() {
    name=$prefix-$1
    mkdir -p "$scratch/$1" || exit
    [ "$2$3$5" = false ] || note_undo "4-guest-$1" remove_cgroups "$name"
    {
        [ -z "$2" ] || limit cpuset cpuset.cpus cpuset.cpus "$2"
        [ -z "$3" ] || limit_memory "$3"
        [ -z "$4" ] || limit_quota "$4"
        ! $5 || count_usage "$1"
        quote export SBCVIRT_TOOLS="$work/tools" SBCVIRT_FOLDER="$scratch/$1"
        echo 'exec "$@"'
    } >"$spool/guest.$1"
}

count_usage() {
    has_cgroup_v2 && group=/sys/fs/cgroup/$name || group=/sys/fs/cgroup/cpuacct/$name
    mkdir -p "$group" && echo "$group" >"$spool/guest.$1.usage" || exit
    echo "echo \$\$ >$group/cgroup.procs || exit"
}

limit_memory() {
    limit memory memory.limit_in_bytes memory.max "$1"
    # shellcheck disable=SC2046
    set -- $(swap_limit "$1")
    [ $# = 0 ] || echo "$2" >"$group/$1" ||
        fail "the kernel refused $1 = $2. Change the guest's memory limit, or remove it."
}
