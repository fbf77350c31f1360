# shellcheck shell=sh disable=SC2154,SC2034,SC2016
# Docker: the user's daemon where one answers, else one of our own for this start. Needs engine.sh.

runtime_field='{{.HostConfig.Runtime}}'

# Never the client's own choice of daemon, which could be another machine's.
set_client() {
    if $owned; then socket=$desk/docker.sock; else socket=/var/run/docker.sock; fi
    client_words=$(quote env -i "PATH=$PATH" docker --config "$desk/client" -H "unix://$socket")
}

choose_engine() {
    owned=false
    set_client
    if [ -S "$socket" ] && client version >/dev/null 2>&1; then
        daemons=$(running dockerd && running containerd)
    else
        owned=true
        set_client
    fi
}

# running NAME: the processes of that name that share our network.
running() {
    grep -lsx "$1" /proc/[0-9]*/comm | cut -d / -f 3 | while read -r pid; do
        # shellcheck disable=SC3013
        [ ! "/proc/$pid/ns/net" -ef /proc/self/ns/net ] || echo "$pid"
    done
}

# start_engine NAT
start_engine() {
    # Ours would empty that one's chains in the firewall.
    ! $1 || [ -z "$(running dockerd)" ] ||
        fail "a Docker daemon runs, but does not answer at /var/run/docker.sock. Stop it, or let it listen there."
    note_strays docker /etc/docker/key.json /etc/docker /run/docker/plugins /run/docker /run/containerd/s /run/containerd
    # Told to do without a default bridge, dockerd would delete the user's.
    default_bridge=none
    if [ -e /sys/class/net/docker0 ]; then
        default_bridge=${prefix}d
        ip link add "$default_bridge" type bridge && ip address add "$nat_prefix.129/25" dev "$default_bridge" || exit
    fi
    rm -rf "$desk/data/docker/network"
    # The runtime is a neighbour's too, perhaps, so the usual ones are all offered.
    for known in $(printf '%s\n' crun runsc youki "${runtime:-}" | sort -u | grep -vx runc); do
        ! command -v "$known" >/dev/null || printf '"%s": {"path": "%s"},' "$known" "$(command -v "$known")"
    done | { printf '{"runtimes": {' && sed 's/,$//' && echo '}}'; } >"$desk/daemon.json"
    printf 'version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]\n' \
        >"$desk/containerd.toml"
    start_daemon containerd --config "$desk/containerd.toml" --root "$desk/data/containerd" \
        --state "$desk/containerd" --address "$desk/containerd.sock"
    await_daemon test -S "$desk/containerd.sock"
    # NAT is measured without the proxy. dockerd then turns the bridges' filter on, which only NAT puts back.
    proxy=true
    ! $1 || proxy=false
    # From 28 on, Docker starts no container on a kernel without iptables' raw table, such as a Jetson's.
    no_raw=
    ! $1 || iptables -w -t raw -S >/dev/null 2>&1 || no_raw=DOCKER_INSECURE_NO_IPTABLES_RAW=1
    start_daemon $no_raw dockerd --config-file "$desk/daemon.json" --data-root "$desk/data/docker" --exec-root "$desk/run" \
        --pidfile "$desk/pid" -H "unix://$socket" --group root --containerd "$desk/containerd.sock" \
        --exec-opt native.cgroupdriver=cgroupfs --cgroup-parent "/$prefix" --bridge "$default_bridge" \
        --iptables="$1" --ip6tables=false --ip-forward=false --userland-proxy="$proxy"
    await_daemon grep -q 'API listen on' "$desk/log"
}

# Without this job's marks a daemon outlives it.
start_daemon() {
    (cd / && exec env -i "SBCVIRT_GUEST=$prefix-engine/" PATH="$PATH" "$@") </dev/null >>"$desk/log" 2>&1 9>&- &
    daemon=$! daemons="${daemons:-} $!"
}

# await_daemon COMMAND...
await_daemon() {
    until "$@"; do
        grep -qs '^State:.[^Z]' "/proc/$daemon/status" || fail "$(tail -n 1 "$desk/log")"
        nap
    done
}

describe_engine() {
    if $owned; then echo daemon=private; else echo "daemon=user's"; fi
    client info --format 'engine_version={{.ServerVersion}}
storage_driver={{.Driver}}
runtime={{.DefaultRuntime}}
cgroup_driver={{.CgroupDriver}}'
}

# has_runtime NAME: the user's daemon has only those in its settings.
has_runtime() {
    choose_engine
    if $owned; then
        command -v "$1" >/dev/null
    else
        client info --format '{{range $name, $_ := .Runtimes}}{{println $name}}{{end}}' | grep -qxF "$1"
    fi
}

# make_network KIND MTU INTERFACE LAN GATEWAY
make_network() {
    if [ "$1" = nat ]; then
        set -- --subnet "$nat_prefix.0/25" -o "com.docker.network.bridge.name=${prefix}n" \
            -o "com.docker.network.driver.mtu=$2"
    else
        set -- --driver macvlan -o "parent=$3" --subnet "$4" ${5:+--gateway "$5"}
    fi
    client network inspect "$prefix" >/dev/null 2>&1 || client network create --label sbcvirt.guest=yes "$@" "$prefix" >/dev/null || exit
}

# shellcheck disable=SC2086
remove_guests() {
    found=$(client ps -aq --filter label=sbcvirt.guest --filter 'name=^/?sbcvirt') || return
    [ -z "$found" ] || client rm -f -v $found >/dev/null || return
    found=$(client network ls -q --filter label=sbcvirt.guest) || return
    [ -z "$found" ] || client network rm $found >/dev/null
}

take_image_back() {
    command -v docker >/dev/null || return 0
    owned=false
    set_client
    client version >/dev/null 2>&1 ||
        fail "Docker may hold images of sbcvirt's, but is not running. Start it and clean again, or delete $store."
    remove_guests && remove_images "$repository" && remove_images "$own_repository"
}
