# shellcheck shell=sh disable=SC2154
# A journal of sbcvirt's changes. Each change first writes down the command that undoes it, in
# $work/undo, so that a later run or `sbcvirt clean` can restore the board. Needs basics.sh.

# note_undo NAME COMMAND...: only the first note with a name is kept. Names are undone in reverse order,
# and start with their level: 1-setting, 2-folder, 3-network or 4-guest.
note_undo() {
    note=$work/undo/$1
    shift
    [ ! -s "$note" ] || return 0
    mkdir -p "$work/undo" && quote "$@" >"$work/undo/.new" && mv "$work/undo/.new" "$note" && return
    fail "$work cannot be written: its disk is full or read-only. Free some space, or set workdir in boards.toml."
}

# restore [LEVEL]: undo everything from that level up. A note that fails is kept, and reported.
restore() {
    notes=
    for note in "$work"/undo/["${1:-1}"-9]-*; do
        [ ! -f "$note" ] || notes="${note##*/} $notes"
    done
    stuck=
    for name in $notes; do
        # shellcheck disable=SC1090
        if (. "$work/undo/$name"); then rm -f "$work/undo/$name"; else stuck="$stuck $name"; fi
    done
    [ -z "$stuck" ] || fail "could not undo$stuck. The files with these names in $work/undo have the commands that failed."
}

# change_setting LEVEL FILE VALUE: write a kernel setting, note its old value, and read it back.
change_setting() {
    # Not `read`: dash takes a byte at a time, and a sysctl gives only the first.
    old=$(cat "$2") ||
        fail "the kernel does not have the setting $2. Remove the option that needs it, or use another kernel."
    [ "$old" != "$3" ] || return 0
    note_undo "$1-$(printf %s "$2" | tr -c 'a-zA-Z0-9' _)" put_back "$2" "$old" "$(this_boot)"
    echo "$3" >"$2"
    new=$(cat "$2")
    [ "$new" = "$3" ] ||
        fail "the kernel did not accept $3 for $2, whose value is now $new. Choose another value."
}

this_boot() {
    cat /proc/sys/kernel/random/boot_id
}

# put_back FILE VALUE BOOT: a reboot has undone the change already, and the user may have set it since then.
put_back() {
    [ "$3" != "$(this_boot)" ] || [ ! -e "$1" ] || echo "$2" >"$1"
}

# claim_folder FOLDER: make it, or check that sbcvirt made it.
claim_folder() {
    [ ! -L "$1" ] || fail "$1 is a link that sbcvirt did not make. Move or rename it."
    [ -d "$1" ] || mkdir -m 755 "$1" || fail "cannot create $1. Free some space, or set workdir in boards.toml."
    is_ours "$1" || fail "$1 was not made by sbcvirt. Move or rename it."
    [ -f "$1/.sbcvirt" ] || true >"$1/.sbcvirt" || fail "cannot write in $1. Free some space."
}

is_ours() {
    [ -d "$1" ] && [ ! -L "$1" ] && { [ -f "$1/.sbcvirt" ] || [ -z "$(ls -A "$1")" ]; } || return
    # shellcheck disable=SC3067
    [ -O "$1" ] || keeps_no_owners "${1%/*}"
}

# On FAT and NTFS, even a folder that this user has just made has another owner.
keeps_no_owners() {
    mkdir "$1/.sbcvirt-probe$$" || return
    # shellcheck disable=SC3067
    [ ! -O "$1/.sbcvirt-probe$$" ]
    set -- "$1" $?
    rmdir "$1/.sbcvirt-probe$$"
    return "$2"
}

# remove_tree FOLDER: it refuses if something is mounted inside, which could be the user's files.
remove_tree() {
    [ -e "$1" ] || return 0
    if folder=$1/ awk '
        { point = $5 "/"; gsub(/\\040/, " ", point); gsub(/\\011/, "\t", point); gsub(/\\134/, "\\", point) }
        index(point, ENVIRON["folder"]) == 1 { mounted = 1 }
        END { exit mounted }' /proc/self/mountinfo; then
        rm -rf "$1"
    else
        fail "something is still mounted in $1. Unmount it, then run \`sbcvirt clean\` with this board's name."
    fi
}

# remove_folder FOLDER: remove it if sbcvirt made it. The marker file goes last, in case of an interruption.
remove_folder() {
    is_ours "$1" || return 0
    for entry in "$1"/*; do remove_tree "$entry" || return; done
    remove_tree "$1"
}

# remove_if_unused FOLDER: the same, but only if it contains nothing except the marker file.
remove_if_unused() {
    [ "$(ls -A "$1" 2>/dev/null)" != .sbcvirt ] || remove_folder "$1"
}

# note_strays NAME PATH...: paths that a program always creates outside sbcvirt's folders. Those that do not
# exist yet are removed later, if they are a file, a cache or an empty folder.
note_strays() {
    strays=$1
    shift
    for stray; do
        shift
        [ -e "$stray" ] || set -- "$@" "$stray"
    done
    [ $# = 0 ] || note_undo "2-folder-$strays" remove_strays "$@"
}

remove_strays() {
    for stray; do
        case $stray in */cache | */.cache | /var/cache/*) rm -rf "$stray" ;; esac
        if [ -d "$stray" ]; then
            rmdir "$stray" || [ -n "$(ls -A "$stray")" ] || { umount "$stray" && rmdir "$stray"; }
        else
            rm -f "$stray"
        fi
    done 2>/dev/null
    return 0
}

remove_cgroups() {
    for _ in 1 2 3 4 5 6 7 8; do
        groups=$(find /sys/fs/cgroup -depth -type d \( -path "*[/.]$1" -o -path "*[/.]$1/*" \) 2>/dev/null)
        [ -n "$groups" ] || return 0
        printf '%s\n' "$groups" | while IFS= read -r group; do
            while read -r pid; do kill -KILL "$pid"; done <"$group/cgroup.procs"
            rmdir "$group" || nap
        done 2>/dev/null
    done
    return 1
}

remove_link() {
    [ ! -e "/sys/class/net/$1" ] || ip link del "$1" || [ ! -e "/sys/class/net/$1" ]
}
