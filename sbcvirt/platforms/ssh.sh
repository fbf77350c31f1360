# shellcheck shell=sh disable=SC2154,SC2016
# Let the board log in to a guest of the user's. Both sides note how to undo that. Needs undo.sh.

# On the board, with remote.sh.

# make_way_in USER@ADDRESS PORT HOST_KEY GUEST_WORK: prints the public key that the guest must accept.
make_way_in() {
    open_remotes
    printf '* %s\n' "$3" >"$keys/known_hosts"
    add_remote 1 "$1" "$2" "$4/visit" "$(quote . "$4/visit/library")&& end_writers"
    leave='. "$0/visit/library" && restore && rmdir "$work/undo" && remove_if_unused "$work"'
    # A guest that is down must not block the board. It is cleaned up when the user's computer next logs in to
    # it.
    note_undo 4-guest-1 eval "
        $(quote end_processes "SBCVIRT_GUEST=$prefix-1/")
        $(quote sh "$spool/guest.1" env -u SBCVIRT_JOB sh -c "$leave" "$4") </dev/null >/dev/null 2>&1 || :"
    cat "$keys/key.pub"
}

# enter_guest LABEL PID_NAMESPACE MACS
enter_guest() {
    mark=SBCVIRT_GUEST=$prefix-1/
    env -i "$mark" PATH="$PATH" sh "$spool/guest.keys/connect.1" -o ServerAliveInterval=30 -M -N -f \
        </dev/null >/dev/null 2>said 9>&- ||
        fail "$(tail -n 1 said | tr -d '\r') The board must reach $1 and log in with a key. If the board" \
            "reaches the guest at another address, set the guest's lan_address in boards.toml."
    {
        marked "$mark"
        if [ -n "$2" ]; then container_processes "$2"; else machine_processes "$3"; fi
    } >"$spool/guest.1.pids"
}

# The topmost processes of a container. Its others are their descendants.
container_processes() {
    for process in /proc/[0-9]*; do
        [ "$(readlink "$process/ns/pid")" = "$1" ] || continue
        parent=$(sed 's/.*) . //; s/ .*//' "$process/stat")
        [ "$(readlink "/proc/$parent/ns/pid")" = "$1" ] || printf '%s ' "${process#/proc/}"
    done 2>/dev/null
}

# The hypervisor's process that names one of these MACs, or else those of all VMs.
machine_processes() {
    all='' named=''
    for process in /proc/[0-9]*; do
        read -r program <"$process/comm" || continue
        case $program in qemu-system* | qemu-kvm | kvm | VBoxHeadless) ;; *) continue ;; esac
        all="$all ${process#/proc/}"
        for mac in $1; do
            ! tr '\000' '\n' <"$process/cmdline" | grep -qi "$mac" || named="$named ${process#/proc/}"
        done
    done 2>/dev/null
    printf %s "${named:-$all}"
}

# In the guest.

describe_guest() {
    echo "user=$(id -un)"
    echo "macs=$(cat /sys/class/net/*/address 2>/dev/null | grep -v '^[0:]*$' | tr '\n' ' ')"
    ! kind=$(systemd-detect-virt 2>/dev/null) || echo "detected=$kind"
}

# End leftover processes that still have stdout or stderr open. OpenSSH would wait for them, and the run would
# not end.
end_writers() {
    # shellcheck disable=SC3013
    for pid in $(held '......'); do
        for stream in "/proc/$pid"/fd/*; do
            if [ "$stream" -ef /proc/$$/fd/1 ] || [ "$stream" -ef /proc/$$/fd/2 ]; then
                kill -KILL "$pid" 2>/dev/null
            fi
        done
    done
}

# admit_board LIBRARY PUBLIC_KEY
admit_board() {
    file=$HOME/.ssh/authorized_keys made=
    [ ! -f /etc/openwrt_release ] || [ "$(id -u)" != 0 ] || file=/etc/dropbear/authorized_keys
    [ -e "$file" ] || made='file'
    [ -d "${file%/*}" ] || made=folder
    claim_folder "$work"
    library=$work/visit/library
    note_undo 4-guest-visit eval "
        [ -s $(quote "$library") ] || { $(quote remove_tree "$work/visit"); exit; }
        $(quote . "$library") && $(quote dismiss_board "$file" "$2" "$made")"
    mkdir -p "$work/visit/work" && ln -s ../tools "$work/visit/tools" && printf '%s\n' "$1" >"$library.new" &&
        mv "$library.new" "$library" || exit
    (umask 077 && mkdir -p "${file%/*}" && : >>"$file") &&
        rewrite "$file" with_line "no-port-forwarding,no-agent-forwarding,no-X11-forwarding,no-pty $2" && return
    fail "$file cannot be changed. Log in as a user who may write to it."
}

# dismiss_board FILE PUBLIC_KEY WHAT_WAS_CREATED
dismiss_board() {
    (end_every_run)
    ! grep -qsF "$2" "$1" || rewrite "$1" sed "\\#$2#d" || return
    [ -z "$3" ] || [ -s "$1" ] || rm -f "$1"
    [ "$3" != folder ] || rmdir "${1%/*}" 2>/dev/null
    remove_tree "$work/visit"
}

# The new line goes first, because the user's last line may have no line break.
with_line() {
    printf '%s\n' "$1" && cat
}

# rewrite FILE FILTER...: in one step, so that a crash or a full disk never locks the user out.
rewrite() {
    real=$(readlink -f "$1") || return
    shift
    cp -p "$real" "$real.sbcvirt" && "$@" <"$real" >"$real.sbcvirt" && mv "$real.sbcvirt" "$real" && return
    rm -f "$real.sbcvirt"
    return 1
}
