# shellcheck shell=sh disable=SC2154
# apk. Offline, its repositories are folders in $mirror. See packages.sh.

configure() {
    awk '/^[ \t]*[^# \t]/' /etc/apk/repositories /dev/null 2>/dev/null | mirrored '' >repositories
    awk '/^[ \t]*[^# \t]/' /etc/apk/repositories.d/*.list 2>/dev/null | mirrored '' >>repositories
}

our_apk() {
    if $offline; then apk --no-network --repositories-file "$store/repositories" "$@"; else apk "$@"; fi
}

update() {
    our_apk update
}

# Alpine names a repository's folder, and OpenWrt its index.
wanted_lists() {
    awk -v arch="$(apk --print-arch)" '
        { print $NF ($NF ~ /\.adb$/ ? "" : "/" arch "/APKINDEX.tar.gz") }' "$store/repositories"
}

# A step reads "(1/2) Installing NAME (VERSION)". It names no repository, so every one is tried.
wanted() {
    steps=$(our_apk add --simulate "$@") || return
    printf '%s\n' "$steps" | sed -n 's/^([ 0-9/]*) [A-Za-z]*ing \([^ @]*\).*[( ]\([^ ()]*\))$/\1-\2.apk/p' |
        while read -r file; do
            wanted_lists | awk -v file="$file" '{ sub(/[^\/]*$/, ""); printf "%s%s ", $0, file } END { print "" }'
        done
}

add() {
    our_apk add "$@"
}

services() {
    new_init_scripts
}
