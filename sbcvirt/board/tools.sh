# shellcheck shell=sh
# Find a program, on a board or in a guest. $SBCVIRT_TOOLS has those that sbcvirt sent or built.

# use_installed PROGRAM [GLOB...]: put it on PATH. Folders, when given, are searched in place of PATH.
use_installed() {
    program=$1
    shift
    [ $# -gt 0 ] || { command -v "$program" >/dev/null; return; }
    for pattern; do
        for folder in $pattern; do
            case $program in *.h | *.so | *.so.*) [ ! -f "$folder/$program" ] || return 0 ;; esac
            [ -x "$folder/$program" ] && PATH=$folder:$PATH && return
        done
    done
    return 1
}

use_tool() {
    use_installed "$@" && return
    [ -f "$SBCVIRT_TOOLS/$1/.digest" ] || { echo "$1 is not installed there" >&2; exit 127; }
    PATH=$SBCVIRT_TOOLS/$1:$PATH
    export LD_LIBRARY_PATH="$SBCVIRT_TOOLS/$1${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
}

installed_path() {
    (use_installed "$@" && { command -v "$1" || printf '%s\n' "$folder/$1"; })
}

# tool_checksum PROGRAM [GLOB...]. For a large file it is the size, as reading would fill the page cache.
tool_checksum() {
    if ! tool_path=$(installed_path "$@"); then
        cat "$SBCVIRT_TOOLS/$1/.digest"
    elif [ -n "$(find -L "$tool_path" -prune -size +16384)" ]; then
        # shellcheck disable=SC2012
        ls -lnL "$tool_path" | { read -r _ _ _ _ size _ && echo "$size"; }
    else
        md5sum <"$tool_path"
    fi 2>/dev/null
}

describe_tool() {
    ! tool_path=$(installed_path "$@") || printf '%s\n' "path=$tool_path" "checksum=$(tool_checksum "$@")"
    [ ! -f "$SBCVIRT_TOOLS/$1/.digest" ] || echo "digest=$(cat "$SBCVIRT_TOOLS/$1/.digest")"
}
