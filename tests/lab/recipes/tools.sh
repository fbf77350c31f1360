#!/bin/bash
# Benchmarks to push to the BusyBox board, each beside the libraries that the board lacks.
# shellcheck source-path=SCRIPTDIR source=common.sh
. "$(dirname "$0")/common.sh"
tools=$1 debian=$2 busybox=$3

stream=$(cd "$debian" && find usr/lib/lmbench -type f -name stream)
for program in /usr/bin/{sysbench,nuttcp,netperf,netserver,iperf3,redis-server,redis-cli} /usr/sbin/nginx "/$stream"; do
    copy=$tools/$(basename "$program")
    cp "$debian$program" "$copy"
    mkdir "$copy.libs"
    for library in $(libraries "$debian" "$program"); do
        [ -e "$busybox$library" ] || chroot "$debian" cat "$library" >"$copy.libs/$(basename "$library")"
    done
done
