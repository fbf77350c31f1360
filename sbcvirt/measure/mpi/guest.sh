# shellcheck shell=sh disable=SC2154,SC2016
# Open MPI inside one guest. $desk is a private folder in memory. It contains the keys, MPI's own files, and
# `run`, a copy of this script that calls the function named by its arguments. Private keys never leave it.

# prepare_guest NAME JOURNAL SERVER IS_FIRST SCRIPT: call this once for each start. JOURNAL is the undo
# library of a system that still exists after the job. SERVER is empty if the job uses only this guest.
prepare_guest() {
    desk=/dev/shm/$1
    [ -d /dev/shm ] && [ -w /dev/shm ] || desk=/tmp/$1
    # shellcheck disable=SC1090
    [ -z "$2" ] || (. "$2" && note_undo "4-guest-$1" remove_tree "$desk") || exit
    mkdir -m 700 "$desk" && cd "$desk" || exit
    printf 'desk=%s\n%s\n. "$desk/settings"\n"$@"\n' "$desk" "$5" >run
    printf '%s\n' "desk=$desk" "user=$(id -un)" "name=$(uname -n)" \
        "version=$("$(open_mpirun)" --version 2>&1 | grep -v '^\[' | head -n 1)"
    [ -n "$3" ] || return 0
    if $4; then
        ssh-keygen -q -t ed25519 -N '' -C '' -f key && echo "key=$(cat key.pub)"
    elif [ "$3" = sshd ]; then
        ssh-keygen -q -t ed25519 -N '' -C '' -f host && echo "host_key=$(cat host.pub)"
    else
        dropbearkey -t ed25519 -f host >host.pub 2>/dev/null && sed -n 's/^ssh-/host_key=&/p' host.pub
    fi
}

# On Debian, plain mpirun may be MPICH's.
open_mpirun() {
    command -v mpirun.openmpi || echo mpirun
}

# The system, the container, the cores and the cgroups that this process is in.
whereabouts() {
    read -r boot </proc/sys/kernel/random/boot_id
    while read -r field value; do [ "$field" != Cpus_allowed_list: ] || cpus=$value; done </proc/self/status
    echo "$boot $(readlink /proc/self/ns/pid) $(md5sum </proc/self/cgroup | cut -c 1-32) $cpus"
}

# Accept ranks for one run, in the current folder. When stdin ends, print the ranks' log.
host_ranks() {
    export SBCVIRT_RANK_FOLDER="$PWD"
    # An SSH server starts its sessions with none of this.
    export -p | grep -E '^(export|declare -x) (SBCVIRT_[A-Z_]*|PATH|LD_LIBRARY_PATH|LC_ALL|HOME)=' >"$desk/environment"
    rm -rf "$desk"/tmp.* "$desk"/said.* "$desk/pid"
    echo "here $(whereabouts)" >"$desk/log"
    printf %s "$slots" >"$desk/hostfile"
    printf %s "$host_keys" >"$desk/known_hosts"
    [ -z "$server" ] || listen
    echo
    echo
    read -r _
    [ -z "$server" ] || stop_listening
    cat "$desk/log"
    [ -z "$server" ] || grep -viE 'child connection|exit|terminat|succeeded|accepted|listening|disconnect' \
        "$desk/said.server" | sed 's/^/refused /'
}

listen() {
    "serve_$server" </dev/null >"$desk/said.server" 2>&1 &
    listener=$!
    until [ -s "$desk/pid" ]; do
        kill -0 "$listener" 2>/dev/null || { tail -n 2 "$desk/said.server" >&2 && exit 1; }
        sleep 0.02 2>/dev/null || sleep 1
    done
}

# Wait for the server's sessions to end first. If they became orphans, the ranks' CPU time would count as
# other load.
stop_listening() {
    IFS=. read -r began _ </proc/uptime
    while grep -qsx "PPid:.$listener" /proc/[0-9]*/status; do
        IFS=. read -r seconds _ </proc/uptime
        [ $((seconds - began)) -lt 4 ] || break
        sleep 0.1 2>/dev/null || sleep 1
    done
    kill "$listener" && wait "$listener"
} 2>/dev/null

serve_dropbear() {
    set -- dropbear -F -E -s -j -k -r "$desk/host" -p "$address:$ssh_port" -P "$desk/pid" -c "sh $desk/run enter"
    # dropbear reads keys only from a home folder. On the bare board, a private one replaces root's.
    home=~root
    if $lasts; then
        home=$desk
        echo "root:x:0:0:root:$desk:/bin/sh" >"$desk/passwd"
        # It also gets its own host name, by which Open MPI 5 tells its nodes apart.
        apart='mount -o bind "$0/passwd" /etc/passwd && hostname "${0##*/}" && exec "$@"'
        set -- unshare -m -u sh -c "$apart" "$desk" "$@"
    fi
    (umask 077 && mkdir -p "$home/.ssh" && echo "$key" >>"$home/.ssh/authorized_keys") && exec "$@"
}

serve_sshd() {
    echo "$key" >"$desk/authorized_keys"
    exec "$(command -v sshd)" -D -e -f /dev/null -h "$desk/host" -o "ListenAddress=$address:$ssh_port" \
        -o "AuthorizedKeysFile=$desk/authorized_keys" -o "PidFile=$desk/pid" -o "ForceCommand=sh $desk/run enter" \
        -o AuthenticationMethods=publickey -o StrictModes=no -o DisableForwarding=yes -o PermitUserRC=no
}

# configure JOB: Open MPI 4 reads OMPI_MCA_, and the launcher of version 5 PRTE_MCA_.
configure() {
    mkdir -p "$desk/tmp.$1"
    export SBCVIRT_MPI="$desk" TMPDIR="$desk/tmp.$1" PMIX_MCA_gds=hash
    export OMPI_MCA_oob_tcp_if_include="$interface"
    [ "$interface" = lo ] || export PRTE_MCA_prte_if_include="$interface"
    # Only the launcher knows the guests' names.
    export OMPI_MCA_if_base_do_not_resolve=1 PRTE_MCA_prte_do_not_resolve=1
}

# launch INSTANCE PROGRAM ARGUMENT...: what a benchmark's `mpirun` does.
launch() {
    instance=$1
    shift
    configure "$instance"
    export OMPI_MCA_plm_rsh_agent="sh $desk/run reach" PRTE_MCA_plm_ssh_agent="sh $desk/run reach"
    # Only this guest has the key, and the others have their own interfaces and folders.
    export OMPI_MCA_plm_rsh_no_tree_spawn=1 PRTE_MCA_plm_ssh_no_tree_spawn=1
    export OMPI_MCA_plm_rsh_pass_environ_mca_params=0 PRTE_MCA_plm_ssh_pass_environ_mca_params=0
    # With the SSH sessions kept open, a silent node is noticed.
    export OMPI_MCA_orte_leave_session_attached=1 PRTE_MCA_prte_leave_session_attached=1
    exec "$(open_mpirun)" --allow-run-as-root --hostfile "$desk/hostfile" -np "$ranks" --bind-to none \
        sh -c 'exec sh "$SBCVIRT_MPI/run" rank "$@"' sh "$instance" "$@" </dev/null
}

# reach NAME COMMAND...: how mpirun logs in to another guest. $routes has lines of "NAME USER ADDRESS PORT".
reach() {
    target=$1
    shift
    # shellcheck disable=SC2046
    set -- "$*" $(printf %s "$routes" | grep "^$target ")
    ssh -F /dev/null -T -E "$desk/said.$target" -i "$desk/key" -l "$3" -p "$5" -o BatchMode=yes \
        -o IdentitiesOnly=yes -o "HostKeyAlias=$target" -o "UserKnownHostsFile=$desk/known_hosts" \
        -o StrictHostKeyChecking=yes -o KexAlgorithms=curve25519-sha256 -o "ConnectTimeout=$patience" \
        -o "ServerAliveInterval=$((patience / 4))" -o ServerAliveCountMax=3 "$4" "$1" && return
    status=$?
    [ $status != 255 ] || [ ! -s "$desk/said.$target" ] ||
        echo "lost $target $(tail -n 1 "$desk/said.$target" | tr -d '\r')" >>"$desk/log"
    return $status
}

enter() {
    # shellcheck disable=SC1091
    . "$desk/environment"
    configure 1
    cd "$SBCVIRT_RANK_FOLDER" && eval "$SSH_ORIGINAL_COMMAND"
}

# rank INSTANCE PROGRAM ARGUMENT...
rank() {
    who="$1 $OMPI_COMM_WORLD_RANK"
    shift
    cd "${SBCVIRT_RANK_FOLDER:-.}" || exit
    echo "began $who $(whereabouts)" >>"$desk/log"
    # Docker forbids single-copy messages, so no platform gets them.
    export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader,tcp OMPI_MCA_btl_vader_single_copy_mechanism=none
    export OMPI_MCA_smsc=^cma OMPI_MCA_btl_vader_backing_directory="$TMPDIR"
    export OMPI_MCA_btl_tcp_if_include="$interface" OMPI_MCA_mpi_yield_when_idle="$yields"
    # A threaded BLAS would give every rank all its guest's cores.
    export OMP_NUM_THREADS="${OMP_NUM_THREADS:-1}"
    (exec "$@")
    status=$?
    echo "ended $who $status" >>"$desk/log"
    return $status
}
