# shellcheck shell=sh disable=SC2016,SC3045
# In a guest: `sh apart.sh LIMIT SCRIPT` runs the script under the run's limit on file locks (see processes.sh),
# and in a session of its own, so that its `kill 0` reaches none of sbcvirt's own processes.

# dash calls it -w, and the other shells -x.
{ ulimit -S -w "$1" || ulimit -S -x "$1"; } 2>/dev/null
read -r self _ _ _ group _ </proc/self/stat
[ "$self" != "$group" ] || exec sh -c "$2"
! command -v setsid >/dev/null || exec setsid sh -c "$2"
command -v start-stop-daemon >/dev/null || exec sh -c "$2"

# OpenWrt may have only this way to a new session. Its daemon opens this script's streams again, and sends the status
# down a pipe. It then stays, or its children's CPU time would pass to init and count as other load.
daemon='trap : TERM
{ echo >&3; sh -c "$1" 3>&-; echo $? >&3; } 3>"$0/3" <"$0/4" >>"$0/1" 2>>"$0/2"
exec sleep 2147483'
# Through cat, since opening a named pipe again could block.
cat | {
    exec 4<&0
    : | {
        read -r self _ </proc/self/stat
        exec 3<>"/proc/$self/fd/0"
        start-stop-daemon -S -b -n sbcvirt-none -x /bin/sh -- -c "$daemon" "/proc/$self/fd" "$2" || exit
        read -r _
        exec 3>&-
        read -r status
        exit "${status:-137}"
    }
}
