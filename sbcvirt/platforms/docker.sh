# shellcheck shell=sh disable=SC2154,SC2034,SC2016
# Docker. It uses the user's daemon if one answers, and otherwise starts a private one. Needs engine.sh.

runtime_field='{{.HostConfig.Runtime}}'

# Always name the socket, because the client's default daemon could be on another machine.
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

# running NAME: print the processes of that name in this network namespace.
running() {
    grep -lsx "$1" /proc/[0-9]*/comm | cut -d / -f 3 | while read -r pid; do
        # shellcheck disable=SC3013
        [ ! "/proc/$pid/ns/net" -ef /proc/self/ns/net ] || echo "$pid"
    done
}

# start_engine NAT
start_engine() {
    # A private daemon would empty the firewall chains of a daemon that is already running.
    ! $1 || [ -z "$(running dockerd)" ] ||
        fail "a Docker daemon is running, but does not answer at /var/run/docker.sock. Stop it, or make it listen there."
    note_strays docker /etc/docker/key.json /etc/docker /run/docker/plugins /run/docker /run/containerd/s /run/containerd
    # With `--bridge none`, dockerd would delete the user's docker0. So give it a bridge of its own.
    default_bridge=none
    if [ -e /sys/class/net/docker0 ]; then
        default_bridge=${prefix}d
        ip link add "$default_bridge" type bridge && ip address add "$nat_prefix.129/25" dev "$default_bridge" || exit
    fi
    rm -rf "$desk/data/docker/network"
    # A neighbour may use this daemon with another runtime, so register all the usual ones.
    for known in $(printf '%s\n' crun runsc youki "${runtime:-}" | sort -u | grep -vx runc); do
        ! command -v "$known" >/dev/null || printf '"%s": {"path": "%s"},' "$known" "$(command -v "$known")"
    done | { printf '{"runtimes": {' && sed 's/,$//' && echo '}}'; } >"$desk/daemon.json"
    printf 'version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]\n' \
        >"$desk/containerd.toml"
    start_daemon containerd --config "$desk/containerd.toml" --root "$desk/data/containerd" \
        --state "$desk/containerd" --address "$desk/containerd.sock"
    await_daemon test -S "$desk/containerd.sock"
    # NAT is measured without the userland proxy. dockerd then turns bridge-nf-call-iptables on. That is
    # undone only after NAT, so other networks keep the proxy.
    proxy=true
    ! $1 || proxy=false
    # Without this variable, Docker 28 and later start no container on a kernel that has no raw table for
    # iptables, such as a Jetson's.
    no_raw=
    ! $1 || iptables -w -t raw -S >/dev/null 2>&1 || no_raw=DOCKER_INSECURE_NO_IPTABLES_RAW=1
    start_daemon $no_raw dockerd --config-file "$desk/daemon.json" --data-root "$desk/data/docker" --exec-root "$desk/run" \
        --pidfile "$desk/pid" -H "unix://$socket" --group root --containerd "$desk/containerd.sock" \
        --exec-opt native.cgroupdriver=cgroupfs --cgroup-parent "/$prefix" --bridge "$default_bridge" \
        --iptables="$1" --ip6tables=false --ip-forward=false --userland-proxy="$proxy"
    await_daemon grep -q 'API listen on' "$desk/log"
}

# The daemon gets a clean environment. With the job's variables, it would be ended together with the job.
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

# has_runtime NAME: the user's daemon can use only the runtimes in its settings.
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
        fail "Docker may still have images that sbcvirt added, but it is not running." \
            "Start Docker and run the same command again. To leave the images there, delete $store."
    remove_guests && remove_images "$repository" && remove_images "$own_repository"
}
