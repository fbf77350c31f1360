#!/bin/sh
# Stands in for OpenWrt's opkg. A list's line is "NAME DEPENDENCY"; a signature is the list's md5sum.
feed=$(awk '$1 == "src/gz" { print $3 }' /etc/opkg/distfeeds.conf)

download() {
    case $feed in
    file:*) cp "${feed#file:}/$1" "$2" ;;
    *) env wget -q -O "$2" "$feed/$1" ;;
    esac || { echo " * opkg_download: Failed to download $feed/$1" >&2 && exit 255; }
}

add() {
    grep -q "^$1 " /tmp/list || { echo " * opkg_install_cmd: Cannot install package $1." >&2 && exit 255; }
    download "$1_1.0_all.ipk" "/tmp/$1.ipk"
    needed=$(sed -n "s/^$1 //p" /tmp/list)
    [ -z "$needed" ] || add "$needed"
    $download_only || sh "/tmp/$1.ipk"
}

download_only=false
[ "$1" != --download-only ] || { download_only=true && shift; }
case $1 in
update)
    download Packages.gz /tmp/list.gz
    download Packages.sig /tmp/list.sig
    zcat /tmp/list.gz | md5sum | grep -qf /tmp/list.sig && zcat /tmp/list.gz >/tmp/list
    ;;
install)
    shift
    for package; do add "$package"; done
    ;;
*) exit 1 ;;
esac
