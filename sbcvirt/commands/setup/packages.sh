# shellcheck shell=sh disable=SC2154
# Install packages. Needs jobs.sh, undo.sh and the package manager's own file, which has:
#   configure        get ready, to read $mirror if $offline is true
#   update           read the package lists
#   wanted_lists     the files that `update` needs in $mirror, one on each line, with its alternative names
#   wanted P...      the same for `add`
#   add P...         install
#   services         the init scripts and systemd units that may be new since `configure`

# apt's and apk's source lists cannot contain every character of a workdir's name, so they use a symlink.
store=$spool/packages
# The uploaded copy of SCHEME://HOST/PATH is $mirror/SCHEME/HOST/PATH.
mirror=$store/mirror

open_store() {
    rm -rf "$store" "${scratch:?}/packages"
    mkdir -p "$scratch/packages/mirror" && ln -s "$scratch/packages" "$store" && cd "$store" || exit
    init_scripts >"$store/init-scripts"
    configure
}

# mirrored PREFIX: point the addresses on stdin to $mirror, without their passwords.
mirrored() {
    sed "s#\(https\{0,1\}\)://\([^/ ]*@\)\{0,1\}#$1$mirror/\1/#g"
}

# together_or_alone FUNCTION PACKAGE...: one package that fails must not stop the rest.
together_or_alone() {
    action=$1
    shift
    cd "$store" || exit
    ! "$action" "$@" 2>/dev/null || return 0
    for package; do
        "$action" "$package" 2>"$store/complaint" ||
            printf '%s=%s\n' "$package" "$(gist "$store/complaint")" >>"$job/failed"
    done
}

# gist FILE: apt's first error, or else the last lines, as one line.
gist() {
    { grep -m 1 '^E: ' "$1" || grep . "$1" | tail -n 3; } | tr '\n' ' '
}

install_packages() {
    together_or_alone add "$@" >/dev/null
    services | while IFS= read -r service; do switch_off "$service"; done >/dev/null 2>&1
    # The user may have pressed Ctrl-C, so this job cleans up by itself.
    rm -rf "${scratch:?}/packages"
    restore
}

init_scripts() {
    for script in /etc/init.d/*; do printf '%s\n' "$script"; done
}

new_init_scripts() {
    init_scripts | grep -vxFf "$store/init-scripts"
}

# switch_off FILE: stop a service that came with the new packages, and keep it from starting at boot.
switch_off() {
    name=${1##*/}
    [ ! -d /run/systemd/system ] || systemctl stop "$name"
    rm -f /etc/systemd/system/*.wants/"$name"
    # One that is not enabled was not started, and its `stop` could undo what it never did.
    for link in /etc/rc.d/S[0-9][0-9]"$name" /etc/rc[2-5].d/S[0-9][0-9]"$name"; do
        [ -L "$link" ] || continue
        [ -d /run/systemd/system ] || "$1" stop </dev/null
        if command -v update-rc.d; then update-rc.d "$name" disable; else "$1" disable; fi
        return
    done
}
