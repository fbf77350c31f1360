# shellcheck shell=sh disable=SC2154,SC2034,SC2016
# What Docker and Podman share. $owned is true if the engine and its storage are sbcvirt's, not the user's.
# Needs cgroups.sh, firewall.sh, and the engine's own script for choose_engine, start_engine,
# describe_engine, make_network, has_runtime and remove_guests.

store=$work/$engine
# The folder for sockets. The store is also mounted there, under a path that is safe in mount options.
desk=$spools/self/$engine
repository=localhost/sbcvirt-guest own_repository=localhost/sbcvirt-image

client() {
    eval "$client_words" '"$@"'
}

image_version() {
    if $shared; then
        echo "skeleton $root" && cat "$root/etc/ld.so.cache"
    elif [ -f "$root/.contents" ]; then
        cat "$root/.contents"
    else
        ls -lAR "$root/"
    fi 2>/dev/null | md5sum | cut -c 1-16
}

note_version() {
    version=$(image_version)
    echo "$version" >"$spool/$engine.version"
}

was_imported() {
    grep -qsxF "$version" "$store/version" "$store/lent"
}

# image_space BYTES_STILL_TO_COME: the bytes that the import will write.
image_space() {
    version=$(image_version)
    if $shared || { [ "$1" = 0 ] && was_imported; }; then echo 0 && return; fi
    echo $(($1 + 1024 * $({ du -sk "$root/" 2>/dev/null || echo 0; } | cut -f 1)))
}

prepare_image() {
    note_version
    was_imported || { wake_engine false && use_root && restore 4; }
}

# note_call NAME FUNCTION ARGUMENT...: note how to undo something with a function of these scripts.
note_call() {
    call=$1
    shift
    note_undo "$call" eval "$engine_library
        prefix=$prefix; $(quote "$@")"
}

# wake_engine NAT: make sure that the engine is running, and describe it in the file `about`. For a neighbour,
# it is running already.
wake_engine() {
    if [ -f "$desk/state" ]; then
        use_engine && cat "$desk/about" >about
        return
    fi
    mkdir -p "$store" "$desk" "$work/tools" || exit
    choose_engine
    # Two separate undo steps, because closing one engine also ends the guests and daemons of the other.
    note_call "4-engine-guests-$engine" empty_engine "$owned"
    note_call "4-engine-daemon-$engine" close_engine "$owned"
    if $owned; then
        if $1; then
            note_call 3-network-firewall put_firewall_back
            save_firewall
        fi
        open_store
        note_controllers
        start_engine "$1"
    else
        remove_guests # left from a time when the daemon was not running
        printf '%s\n%s\n' "$engine_library" 'take_image_back' >"$store/.on-clean"
    fi
    describe_engine >about && cp about "$desk/about" || exit
    ln -s "$work/tools" "$desk/tools"
    ln -s "$work/shell" "$desk/shell"
    {
        quote export "client_words=$client_words" "owned=$owned" "daemons=${daemons:-}"
        quote export "driver=$(sed -n 's/^storage_driver=//p' about)"
    } >"$desk/state"
}

# Import the guest root as an image, unless the engine already has it.
use_root() {
    name_root
    client image inspect "$image" >/dev/null 2>&1 || import_image || exit
}

name_root() {
    read -r version <"$spool/$engine.version" || exit
    image=$repository:$version
}

# The file `version` exists only while the store is closed. So a store that was open in a crash is rebuilt.
open_store() {
    if [ -f "$store/version" ]; then
        mv "$store/version" "$store/version.open" || exit
    else
        remove_tree "$store/data"
        : >"$store/version.open"
    fi
    # All the engine's mounts lie below this one, so a single unmount removes them.
    mount -t tmpfs -o mode=700 sbcvirt "$desk" && mount --make-private "$desk" &&
        mkdir -p "$store/data" "$desk/data" && mount -o bind "$store/data" "$desk/data" &&
        mount --make-private "$desk/data" || exit
}

import_image() {
    source=$root
    remove_images "$repository"
    ! $shared || { source=$desk/skeleton && make_skeleton "$source"; } || exit
    { tar -C "$source" -cf - . || : >.failed; } |
        client import --change 'LABEL sbcvirt.image=yes' - "$image" >/dev/null 2>.said ||
        fail "$(tail -n 1 .said)"
    [ ! -f .failed ] || { client rmi "$image"; fail "$source cannot be read."; }
    if $owned; then
        sync -f "$store"
        echo "$version" >"$store/version.open"
    else
        echo "$version" >"$store/lent"
    fi
}

# remove_images REPOSITORY KEEP...: remove by name and never by force, so that images which the user built on
# top of them stay.
remove_images() {
    for old in $(client images --format '{{.Repository}}:{{.Tag}}' "$1" | grep "^$1:"); do
        case " $* " in *" $old "*) ;; *) client rmi "$old" >/dev/null || return ;; esac
    done
}

system_folders='bin sbin lib lib32 lib64 libx32 usr opt'

# Make a nearly empty root, into which the system's folders are mounted read-only.
make_skeleton() (
    mkdir -p "$1/etc" "$1/run" "$1/var" && cd "$1" && mkdir -m 1777 tmp var/tmp || exit
    for top in $system_folders; do
        [ ! -L "$root/$top" ] || cp -P "$root/$top" . || exit
    done
    for file in passwd group shells protocols ld.so.cache ld.so.preload alternatives; do
        [ ! -e "$root/etc/$file" ] || cp -a "$root/etc/$file" etc/ || exit
    done
)

use_engine() {
    # shellcheck disable=SC1091
    . "$desk/state"
}

# on_root N NETWORK FLAG...: start a container of the guest root.
on_root() {
    name_root
    report_image_size
    for top in $system_folders; do
        if $shared && [ -d "$root/$top" ] && [ ! -L "$root/$top" ]; then set -- "$@" -v "$root/$top:/$top:ro"; fi
    done
    guest=$1 network=$2 first_shell=/bin/sh
    shift 2
    run_container "$guest" "$network" -e HOME=/tmp -e LC_ALL=C -e "PATH=$PATH" "$@"
}

# on_image NAME BYTES N NETWORK FLAG...: the same for the user's own image.
on_image() {
    image=$1 first_shell=/sbcvirt/shell/bin/sh
    echo "$2" >image_size
    shift 2
    run_container "$@" --no-healthcheck -v "$desk/shell:/sbcvirt/shell:ro"
}

# run_container N NETWORK FLAG...
run_container() {
    unless_stopped
    number=$1 name=$prefix-$1
    case $2 in '') network=none ;; host) network=host ;; *) network=$prefix ;; esac
    shift 2
    mkdir -p "$scratch/$number" && ln -s "$scratch/$number" "$desk/work.$number" || exit
    # The first process only reaps orphans.
    client run --detach --pull=never --log-driver=none --name "$name" --hostname "$name" --label sbcvirt.guest=yes \
        --network "$network" -v "$desk/tools:/sbcvirt/tools:ro" -v "$desk/work.$number:/sbcvirt/work" \
        -e "SBCVIRT_GUEST=$name/" -e SBCVIRT_TOOLS=/sbcvirt/tools -e SBCVIRT_FOLDER=/sbcvirt/work \
        --entrypoint "$first_shell" ${run_flag:+"$run_flag"} "$@" \
        "$image" -c 'while :; do sleep 86400 & wait; done' >/dev/null 9>&- || exit
    echo "$driver" >"$number.mount"
    printf 'exec %s exec -i -e "SBCVIRT_JOB=${SBCVIRT_JOB:-}" %s %s "$@"\n' \
        "$client_words" "$name" "${wrapper:-}" >"$spool/guest.$number"
    # The parent of the first process is the engine's monitor (shim or conmon). Later commands descend from it
    # too.
    within 30 has_begun || fail "the container ended at once. Check its image and engine_args."
    for pid in $first; do
        case " $* " in *" --memory-swap="*) forbid_swap "$pid" ;; esac
        case " $* " in *" --no-healthcheck "* | *" --user="* | *" -u="*) give_folder "$pid" ;; esac
        sed -n 's/^PPid:[^0-9]*//p' "/proc/$pid/status"
    done >"$spool/guest.$number.pids"
    for pid in $daemons; do echo "$pid"; done >>"$spool/guest.$number.pids"
}

# The engine may return just before the first process has its environment.
has_begun() {
    first=$(marked "SBCVIRT_GUEST=$name/")
    [ -n "$first" ]
}

# give_folder PID: make the container's user the owner of its work folder. This fails on FAT, which is fine.
give_folder() {
    chown "$(awk '/^[UG]id:/ { printf "%s%s", colon, $2; colon = ":" }' "/proc/$1/status")" "$scratch/$number" 2>/dev/null
}

# note_runtime N: write down the runtime that the engine reports, for `confirm`.
note_runtime() {
    echo "runtime.$1=$(client inspect --format "$runtime_field" "$prefix-$1")" >>before
}

# forbid_swap PID: set the swap limit directly. Under v2 the root cgroup has no swap limit, so an engine that
# runs there ignores --memory-swap.
forbid_swap() {
    swap_file=/sys/fs/cgroup$(sed -n 's/^0:://p' "/proc/$1/cgroup")/memory.swap.max
    [ ! -f "$swap_file" ] || echo 0 >"$swap_file"
}

# empty_engine OWNED
empty_engine() {
    owned=$1
    set_client
    if $owned; then
        [ ! -f "$desk/state" ] || ! remove_guests || : >"$desk/emptied"
    else
        ! client version >/dev/null 2>&1 || remove_guests
    fi
}

# close_engine OWNED
close_engine() {
    $1 || { remove_tree "$desk"; return; }
    [ -f "$desk/emptied" ] && tidy=true || tidy=false
    end_processes "SBCVIRT_GUEST=$prefix-"
    remove_cgroups "$prefix" && remove_link "${prefix}n" && remove_link "${prefix}d" || return
    umount -l "$desk" 2>/dev/null
    remove_tree "$desk"
    ! $tidy || [ ! -f "$store/version.open" ] || mv "$store/version.open" "$store/version"
}
