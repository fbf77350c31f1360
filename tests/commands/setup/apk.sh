#!/bin/sh
# Stands in for apk, with no network. An index's line is "NAME DEPENDENCY".
repositories=$(cat /etc/apk/repositories /etc/apk/repositories.d/*.list 2>/dev/null)
[ "$1" != --print-arch ] || { echo armv7 && exit; }
[ "$1" != --no-network ] || shift
[ "$1" != --repositories-file ] || { repositories=$(cat "$2") && shift 2; }
index=$(echo "$repositories" | grep -v '^#')
case $index in *.adb) ;; *) index=$index/armv7/APKINDEX.tar.gz ;; esac
[ -f "$index" ] || { echo "WARNING: updating and opening $index: network error" >&2 && exit 1; }

add() {
    zcat <"$index" | grep -q "^$1 " || { echo "ERROR: unable to select packages: $1" >&2 && exit 1; }
    needed=$(zcat <"$index" | sed -n "s/^$1 //p")
    [ -z "$needed" ] || add "$needed"
    echo "( 1/12) Installing $1 (1.0-r2)"
    $simulate || sh "${index%/*}/$1-1.0-r2.apk" || exit
}

[ "$1" != update ] || exit 0
[ "$1" = add ] && shift || exit 1
simulate=false
[ "$1" != --simulate ] || { simulate=true && shift; }
for package; do add "$package"; done
