# shellcheck shell=sh disable=SC2154
# opkg. It downloads with `wget ... -O FILE URL`, so offline it gets a wget that copies from $mirror
# and notes what is not there yet. See packages.sh.

configure() {
    $offline || return 0
    mkdir bin && cat >bin/wget <<'END' && chmod 755 bin/wget
#!/bin/sh
while [ $# -gt 2 ]; do shift; done
rest=${2#*://}
case ${rest%%/*} in *@*) rest=${rest#*@} ;; esac
copy=${0%/bin/wget}/mirror/${2%%:*}/$rest
[ -f "$copy" ] || { printf '%s\n' "$copy" >>"${0%/bin/wget}/asked"; exit 8; }
cp "$copy" "$1"
END
}

our_opkg() {
    PATH=$store/bin:$PATH opkg "$@"
}

update() {
    our_opkg update
}

# asked_by ARGUMENT...: opkg stops at the first missing file, so sbcvirt calls this repeatedly.
asked_by() {
    : >"$store/asked"
    our_opkg "$@" >&2
    status=$?
    cat "$store/asked"
    return $status
}

wanted_lists() {
    asked_by update || :
}

wanted() {
    asked_by --download-only install "$@"
}

add() {
    our_opkg install "$@"
}

services() {
    new_init_scripts
}
