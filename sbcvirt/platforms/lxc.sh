# shellcheck shell=sh disable=SC2154
# Start LXC guests on $root, separate from the user's own containers. Needs cgroups.sh and network.sh.

# start_lxc N CPUS MEMORY_BYTES SETTINGS QUOTA NETWORK ADDRESS MAC DEVICE...
start_lxc() {
    unless_stopped
    name=$prefix-$1
    home=$work/guests/$name
    containers=$spools/self/lxc
    # Network managers ignore interfaces whose names start with veth.
    veth=vethsbcv${prefix#sbcvirt}$1
    mark=SBCVIRT_GUEST=$name/
    note_controllers
    note_strays lxc /sys/fs/cgroup/lxc.pivot /var/cache/lxc/apparmor /run/lxc/lock/run /run/lxc/lock /run/lxc
    note_undo 3-folder-lxc eval "$(quote rm -rf "/run/lxc/lock$spools") /var/cache/lxc/apparmor/*/lxc-$prefix-*"
    note_undo "4-guest-$1" eval "
        $(quote lxc-stop -P "$containers" -n "$name" -k) 2>/dev/null
        $(quote end_processes "$mark")
        $(quote umount -l "$home/rootfs") 2>/dev/null
        $(quote remove_link "$veth") && $(quote remove_cgroups "$name") &&
            $(quote remove_tree "$home") && $(quote remove_tree "$containers/$name")"
    mkdir -p "$containers/$name" "$home/rootfs" "$scratch/$1" "$work/tools" || exit
    {
        lxc_basics
        if ! $shared && overlay_root; then kind=overlay; else kind=read-only && read_only_root; fi
        # LXC misreads mount points with spaces, and would let the guest's mounts spread to the board.
        mount --make-private "$home/rootfs" || exit
        bind "$work/tools" sbcvirt/tools ro
        bind "$scratch/$1" sbcvirt/work rw
        lxc_limits "$2" "$3" "$5"
        printf %s "$4"
        lxc_network "$veth" "$6" "$7" "$8"
        (shift 8 && lxc_devices "$@")
    } >"$containers/$name/config"
    echo "$kind" >"$1.mount"
    report_image_size
    # env -i: with the job's variables, the guest would be ended together with the job.
    # The guest's first process only reaps orphans.
    env -i "$mark" PATH="$PATH" lxc-start -P "$containers" -n "$name" -d -l ERROR -o "$job/.log" \
        -- /bin/sh -c 'while :; do sleep 86400 & wait; done' 2>"$job/.said" ||
        fail "LXC: $({ sed -n 's/.* ERROR .* - //p' "$job/.log" 2>/dev/null; cat "$job/.said"; } | head -n 2)"
    {
        quote export SBCVIRT_TOOLS=/sbcvirt/tools SBCVIRT_FOLDER=/sbcvirt/work HOME=/tmp
        echo "exec $(quote lxc-attach -P "$containers" -n "$name" --keep-env --) \"\$@\""
    } >"$spool/guest.$1"
}

lxc_basics() {
    [ ! -f /usr/share/lxc/config/common.conf ] || echo "lxc.include = /usr/share/lxc/config/common.conf"
    cat <<END
lxc.uts.name = $name
lxc.rootfs.path = dir:$home/rootfs
lxc.environment = $mark
lxc.autodev = 1
lxc.tty.max = 0
lxc.console.path = none
lxc.mount.auto = proc:mixed sys:ro
lxc.mount.entry = tmpfs dev/shm tmpfs nosuid,nodev,mode=1777,create=dir 0 0
END
    if grep -qs Y /sys/module/apparmor/parameters/enabled; then
        command -v apparmor_parser >/dev/null && profile=generated || profile=unconfined
        echo "lxc.apparmor.profile = $profile"
    fi
}

# A copy-on-write clone of the root. Relative names keep the folder's own name out of the options.
overlay_root() (
    cd "$home" && mkdir changes pending && ln -s "$root" lower &&
        mount -t overlay -o lowerdir=lower,upperdir=changes,workdir=pending overlay rootfs 2>/dev/null &&
        mkdir -p rootfs/proc rootfs/sys rootfs/dev rootfs/tmp
)

# An empty root with the system's folders mounted read-only into it.
read_only_root() {
    (cd "$home" && mount -o bind rootfs rootfs && cd rootfs && mkdir -p proc sys dev run var/tmp) || exit
    mkdir -m 1777 "$home/rootfs/tmp"
    for top in bin sbin lib lib32 lib64 libx32 usr etc opt; do
        if [ -L "$root/$top" ]; then
            ln -s "$(readlink "$root/$top")" "$home/rootfs/$top"
        elif [ -d "$root/$top" ]; then
            bind "$root/$top" "$top" ro
        fi
    done
}

bind() {
    mkdir -p "$home/rootfs/$2"
    escaped=$(printf '%s\n' "$1" | sed 's/\\/\\134/g; s/ /\\040/g; s/	/\\011/g')
    printf 'lxc.mount.entry = %s %s none bind,%s 0 0\n' "$escaped" "$2" "$3"
}

# LXC silently ignores the other cgroup version's keys.
lxc_limits() {
    [ -n "$1$2" ] || return 0
    echo "lxc.mount.auto = cgroup:ro:force"
    if has_cgroup_v2; then
        cgroup=cgroup2
        [ -z "$1" ] || { hand_down cpuset && echo "lxc.cgroup2.cpuset.cpus = $1"; }
        [ -z "$2" ] || { hand_down memory && echo "lxc.cgroup2.memory.max = $2"; }
        [ -z "$3" ] || { hand_down cpu && echo "lxc.cgroup2.cpu.max = $3"; }
    else
        cgroup=cgroup
        [ -z "$1" ] || echo "lxc.cgroup.cpuset.cpus = $1"
        [ -z "$2" ] || echo "lxc.cgroup.memory.limit_in_bytes = $2"
        [ -z "$3" ] || echo "lxc.cgroup.cpu.cfs_quota_us = $3"
    fi
    [ -z "$2" ] || swap_limit "$2" | sed "s/^/lxc.$cgroup./; s/ / = /"
}

lxc_devices() {
    for device; do
        printf 'lxc.mount.entry = %s %s none bind,create=file 0 0\n' "$device" "${device#/}"
        # Without LXC's common.conf, all devices are allowed. Allowing one explicitly could then deny the
        # rest.
        [ -f /usr/share/lxc/config/common.conf ] || continue
        has_cgroup_v2 && cgroup=cgroup2 || cgroup=cgroup
        # shellcheck disable=SC2012  # BusyBox may lack stat
        ls -lLn "$device" | awk -v key="lxc.$cgroup.devices.allow" '{ print key, "=", substr($1, 1, 1), ($5 + 0) ":" $6, "rw" }'
    done
}

lxc_network() {
    case $2 in
    host) echo "lxc.net.0.type = none" && return ;;
    bridge) printf 'lxc.net.0.type = veth\nlxc.net.0.veth.pair = %s\n' "$1" ;;
    macvlan) printf 'lxc.net.0.type = macvlan\nlxc.net.0.macvlan.mode = bridge\n' ;;
    *) printf 'lxc.net.0.type = empty\nlxc.net.0.flags = up\n' && return ;;
    esac
    cat <<END
lxc.net.0.link = $link
lxc.net.0.name = eth0
lxc.net.0.flags = up
lxc.net.0.mtu = $mtu
lxc.net.0.hwaddr = $4
lxc.net.0.ipv4.address = $3/$prefix_length
END
    [ -z "$gateway" ] || echo "lxc.net.0.ipv4.gateway = $gateway"
}
