# shellcheck shell=sh disable=SC2154
# Needs undo.sh.

has_cgroup_v2() {
    [ -f /sys/fs/cgroup/cgroup.controllers ]
}

# Under cgroup v2, a controller works only in groups whose parent hands it down.
hand_down() {
    grep -qw "$1" /sys/fs/cgroup/cgroup.subtree_control || note_controller "$1"
    # At any reload, systemd takes back a controller that its units do not use. The kernel refuses that
    # while a group hands the controller further down.
    holder=/sys/fs/cgroup/$prefix-holder
    note_undo 3-folder-cgroup remove_cgroups "$prefix-holder"
    for group in /sys/fs/cgroup "$holder"; do
        { mkdir -p "$group" && echo "+$1" >"$group/cgroup.subtree_control"; } || fail "the $1 cgroup cannot be turned on."
    done
}

# swap_limit MEMORY_BYTES: the file and the value that keep a group with that limit from growing into swap.
# Nothing, on a kernel that does not count swap by group. Under v2, hand memory down first.
swap_limit() {
    if has_cgroup_v2; then
        [ ! -f "$holder/memory.swap.max" ] || echo "memory.swap.max 0"
    else
        [ ! -f /sys/fs/cgroup/memory/memory.memsw.limit_in_bytes ] || echo "memory.memsw.limit_in_bytes $1"
    fi
}

# If something else has come to use it by then, the kernel refuses, and it stays on.
note_controller() {
    note_undo "1-setting-controller-$1" eval \
        "$(quote put_back /sys/fs/cgroup/cgroup.subtree_control "-$1" "$(this_boot)") || :"
}

# LXC and the runtimes of Docker and Podman hand down all that there are.
note_controllers() {
    has_cgroup_v2 || return 0
    read -r controllers </sys/fs/cgroup/cgroup.controllers
    for controller in $controllers; do
        grep -qw "$controller" /sys/fs/cgroup/cgroup.subtree_control || note_controller "$controller"
    done
}

# limit CONTROLLER V1_FILE V2_FILE VALUE: set it for the group $name, and print the line that joins that.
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

# limit_quota MICROSECONDS: of CPU time in each period, which is 100 ms in a new group.
limit_quota() {
    limit cpu cpu.cfs_quota_us cpu.max "$1"
}

# note_usage N: say where a container's CPU time is counted, which is in its cgroup. A VM has its processes.
note_usage() {
    [ ! -f "$spool/guest.$1.usage" ] || return 0
    members=$(marked "SBCVIRT_GUEST=$prefix-$1/")
    for pid in $members; do
        shares_our_namespace "$pid" || members=$(awk -F : '
            $2 ~ /(^|,)cpuacct(,|$)/ { own = "/cpuacct" $3 } $1 == 0 { unified = $3 }
            END { print "/sys/fs/cgroup" (own ? own : unified) }' "/proc/$pid/cgroup")
    done
    echo "$members" >"$spool/guest.$1.usage"
}
