# shellcheck shell=sh disable=SC2154,SC2016
# Guests that the board logs in to over SSH, with a new key for each start. Needs undo.sh.

# The caller puts the guests' host keys in $keys/known_hosts.
open_remotes() {
    keys=$spool/guest.keys
    rm -rf "$keys"
    mkdir -m 700 "$keys" && ssh-keygen -q -t ed25519 -N '' -C "$prefix" -f "$keys/key" || exit
}

# add_remote N USER@ADDRESS PORT FOLDER [SHELL]: in the guest, FOLDER has library, tools/ and work/. SHELL
# runs there after each timed command.
add_remote() {
    client=$(quote ssh -F /dev/null -T -p "$3" -i "$keys/key" -S "$keys/$1" -o BatchMode=yes -o LogLevel=ERROR \
        -o IdentitiesOnly=yes -o "UserKnownHostsFile=$keys/known_hosts" -o StrictHostKeyChecking=yes \
        -o KexAlgorithms=curve25519-sha256 -o ConnectTimeout=20)
    printf '%s "$@" %s\n' "exec $client" "$(quote -- "$2")" >"$keys/connect.$1"
    cat >"$spool/guest.$1" <<END
. $(quote "$spool/library")
remote() { $client $(quote -- "$2") "\$1"; }
command=\$(quote env $(quote "SBCVIRT_TOOLS=$4/tools" "SBCVIRT_FOLDER=$4/work") HOME=/tmp LC_ALL=C \\
    PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "SBCVIRT_JOB=\${SBCVIRT_JOB:-}" "\$@")
# dropbear takes no command over 9000 bytes.
if [ \${#command} -gt 8000 ]; then
    file=\$(printf %s%s $(quote "$4/command.") \$\$) && file=\$(quote "\$file")
    printf 'rm -f %s\\n%s\\n' "\$file" "\$command" | remote "cat >\$file" || exit
    command="sh \$file"
fi
case \${SBCVIRT_JOB:-} in */started/run.*) afterwards=$(quote "${5:-}") ;; *) afterwards= ;; esac
# With the exit, a command that is killed ends with 128 and its signal, as it does on the board.
# A trap from the user's .bashrc would add its words to the output.
remote "trap - EXIT; \$command; ended=\\\$?; \${afterwards:-:}; exit \\\$ended"
END
    tidy='. "$0/library"; (end_every_run); rm -rf "$0"/work/*'
    quote exec sh "$spool/guest.$1" env -u SBCVIRT_JOB sh -c "$tidy" "$4" >"$spool/guest.$1.tidy"
}

# await_remote N: open the connection that all commands share, once the guest answers.
await_remote() {
    IFS=. read -r began _ </proc/uptime
    until guest_is_booted "$1" && share_connection "$1"; do
        unless_stopped
        IFS=. read -r seconds _ </proc/uptime
        [ $((seconds - began)) -lt "${boot_seconds:-400}" ] ||
            fail "guest $1 did not answer. $(tail -qn 2 "$spool/guest.$1.console" "$keys/said" 2>/dev/null)"
        sleep 0.2
    done
    marked "SBCVIRT_GUEST=$prefix-$1/" >>"$spool/guest.$1.pids"
}

# If the guest's console is logged, it shows when the guest is ready, or why its boot failed.
guest_is_booted() {
    [ -f "$spool/guest.$1.console" ] || return 0
    # Only whole messages: the console is written a byte at a time.
    news=$(grep -am 1 -e sbcvirt-guest-ready -e 'sbcvirt-guest-failed: .*[.]' -e 'Kernel panic' \
        "$spool/guest.$1.console") || return
    case $news in *guest-ready*) ;; *) fail "guest $1 did not boot: ${news#*sbcvirt-guest-failed: }" ;; esac
}

share_connection() {
    env -i "SBCVIRT_GUEST=$prefix-$1/" PATH="$PATH" sh "$keys/connect.$1" -M -N -f \
        </dev/null >/dev/null 2>"$keys/said" 9>&-
}
