# shellcheck shell=sh disable=SC2154,SC2034,SC2016
# Podman, with settings and storage that are separate from the user's. Needs engine.sh and network.sh.

# A command's monitor (conmon) ends as a child of the board's init, so the command's CPU time would count as
# other load. This wrapper makes the command an orphan, which the container's first process adopts.
wrapper=$(quote sh -c 'exec 3<&0 4>&1; exit "$({ "$@" <&3 >&4 3<&- 4>&-; echo $?; } &)"' sh)

run_flag=--cgroup-parent=/${prefix:-}
runtime_field='{{.OCIRuntime}}'

# Podman 5 starts a second podman to tidy up after each command, as a child of that command's conmon.
list_helpers="grep -ls '$desk/dat[a]' /proc/[0-9]*/cmdline | cut -d / -f 3"

set_client() {
    client_words=$(quote env -i "PATH=$PATH" "TMPDIR=$desk/data" "CONTAINERS_CONF=$desk/containers.conf" \
        "CONTAINERS_STORAGE_CONF=$desk/storage.conf" podman)
}

choose_engine() {
    owned=true
    set_client
}

start_engine() {
    note_strays podman /run/netns /run/crun/.cache /run/crun /run/libpod /run/containers \
        /var/lib/containers/cache /var/lib/containers
    # Every Podman that runs as root shares this folder, so it stays if the user's Podman has started since.
    [ -e /run/containers/networks ] ||
        note_undo 3-folder-podman eval '[ -d /run/containers/storage ] || rm -rf /run/containers/networks'
    echo "$list_helpers" >"$spool/guest.helpers"
    mkdir "$desk/networks"
    cat >"$desk/storage.conf" <<END
[storage]
driver = "overlay"
graphroot = "$desk/data/storage"
runroot = "$desk/run"
END
    cat >"$desk/containers.conf" <<END
[containers]
pids_limit = 0
[engine]
cgroup_manager = "cgroupfs"
events_logger = "none"
lock_type = "file"
static_dir = "$desk/database"
tmp_dir = "$desk/tmp"
[network]
network_backend = "netavark"
network_config_dir = "$desk/networks"
END
}

# Not `podman info`, which asks the package manager about each helper and takes seconds.
describe_engine() {
    version_line=$(client --version) || return
    printf '%s\n' "engine_version=${version_line##* }" storage_driver=overlay cgroup_driver=cgroupfs
}

has_runtime() {
    command -v "$1" >/dev/null
}

# make_network KIND MTU INTERFACE LAN GATEWAY: write a file, since before Podman 4.5 no flag names the bridge.
make_network() {
    kind=macvlan
    if [ "$1" = nat ]; then
        kind=bridge
        set -- nat "$2" "${prefix}n" "$nat_prefix.0/25" "$nat_prefix.1"
        # netavark accepts the packets in its own table, but a drop rule in another table would still apply.
        let_bridge_through "$3"
    fi
    cat >"$desk/networks/$prefix.json" <<END
{"name": "$prefix", "id": "$(printf %s "$prefix" | sha256sum | cut -c 1-64)", "driver": "$kind",
 "network_interface": "$3", "subnets": [{"subnet": "$4"${5:+, \"gateway\": \"$5\"}}],
 "options": {"mtu": "$2"}, "ipam_options": {"driver": "host-local"}}
END
}

helpers() {
    in_our_namespace "$(eval "$list_helpers")"
}

remove_guests() {
    client rm --all --force --volumes --time 0 >/dev/null
    removed=$?
    # A podman process that has not yet cleaned up would create its folders in /run again after their removal.
    kill_all helpers
    return $removed
}
