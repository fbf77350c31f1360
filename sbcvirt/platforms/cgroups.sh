# shellcheck shell=sh disable=SC2154
# Needs undo.sh.

has_cgroup_v2() {
    [ -f /sys/fs/cgroup/cgroup.controllers ]
}

# hand_down CONTROLLER: enable it for child groups. Under cgroup v2, a group can use a controller only if its
# parent has done that.
hand_down() {
    grep -qw "$1" /sys/fs/cgroup/cgroup.subtree_control || note_controller "$1"
    # On every reload, systemd disables the controllers that its units do not use. The kernel refuses that
    # while a child group has the controller enabled for its own children, so keep one such group.
    holder=/sys/fs/cgroup/$prefix-holder
    note_undo 3-folder-cgroup remove_cgroups "$prefix-holder"
    for group in /sys/fs/cgroup "$holder"; do
        { mkdir -p "$group" && echo "+$1" >"$group/cgroup.subtree_control"; } ||
            fail "the $1 cgroup cannot be turned on. Check that /sys/fs/cgroup/cgroup.controllers lists it."
    done
}

# swap_limit MEMORY_BYTES: print the file and the value that keep a group with that limit out of swap. It
# prints nothing if the kernel does not count swap by group. Under v2, call `hand_down memory` first.
swap_limit() {
    if has_cgroup_v2; then
        [ ! -f "$holder/memory.swap.max" ] || echo "memory.swap.max 0"
    else
        [ ! -f /sys/fs/cgroup/memory/memory.memsw.limit_in_bytes ] || echo "memory.memsw.limit_in_bytes $1"
    fi
}

# Note how to disable the controller again. If something else uses it by then, it stays on.
note_controller() {
    note_undo "1-setting-controller-$1" eval \
        "$(quote put_back /sys/fs/cgroup/cgroup.subtree_control "-$1" "$(this_boot)") || :"
}

# LXC and the runtimes of Docker and Podman enable every controller, so note how to undo that.
note_controllers() {
    has_cgroup_v2 || return 0
    read -r controllers </sys/fs/cgroup/cgroup.controllers
    for controller in $controllers; do
        grep -qw "$controller" /sys/fs/cgroup/cgroup.subtree_control || note_controller "$controller"
    done
}

# limit CONTROLLER V1_FILE V2_FILE VALUE: set a limit on the group $name. Print the shell line with which a
# process joins that group.
limit() {
    if has_cgroup_v2; then
        hand_down "$1"
        group=/sys/fs/cgroup/$name file=$3
    else
        group=/sys/fs/cgroup/$1/$name file=$2
    fi
    { mkdir -p "$group" && echo "$4" >"$group/$file"; } ||
        fail "the kernel refused $file = $4. Change the guest's limit, or remove it."
    # A new v1 cpuset accepts no process until it has memory nodes.
    [ "$1" != cpuset ] || has_cgroup_v2 || cat "$group/../cpuset.mems" >"$group/cpuset.mems"
    echo "echo \$\$ >$group/cgroup.procs || exit"
}

# limit_quota MICROSECONDS: limit the CPU time in each period, which is 100 ms in a new group.
limit_quota() {
    limit cpu cpu.cfs_quota_us cpu.max "$1"
}

# note_usage N: write down where guest N's CPU time is counted: a container's cgroup, or a VM's processes.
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
