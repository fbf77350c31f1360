# shellcheck shell=bash
# Shared by the recipes. Each gets the folder to fill, then the folders that it is built from.
set -euo pipefail
export LC_ALL=C
SUITE=bookworm

debian_source() {
    local mirror=${SBCVIRT_LAB_MIRROR:-}
    # shellcheck disable=SC2016  # apt expands the field
    [ -n "$mirror" ] || mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
    if [ -z "$mirror" ]; then
        echo "apt knows no Debian mirror: run 'apt-get update', or set SBCVIRT_LAB_MIRROR" >&2
        return 1
    fi
    echo "deb $mirror $SUITE main non-free"
}

# bootstrap FOLDER PACKAGE...
bootstrap() {
    local root=$1 source
    shift
    source=$(debian_source)
    mmdebstrap --mode=root --variant=apt --include="$*" --dpkgopt=force-unsafe-io \
        --dpkgopt='path-exclude=/usr/share/man/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
        --dpkgopt='path-exclude=/usr/share/doc/*' "$SUITE" "$root" "$source"
    # No init system runs on a board, so packages must not start services.
    printf '#!/bin/sh\nexit 101\n' >"$root/usr/sbin/policy-rc.d"
    chmod +x "$root/usr/sbin/policy-rc.d"
    rm -f "$root"/etc/ssh/ssh_host_*
}

# private_apt ARCHITECTURE [DPKG_STATUS]: later apt commands leave the machine's apt state alone.
private_apt() {
    local apt=$TMPDIR/apt
    mkdir -p "$apt"/{lists/partial,cache/archives/partial,none}
    cp "${2:-/dev/null}" "$apt/status"
    debian_source >"$apt/sources.list"
    cat >"$apt/config" <<END
APT::Architecture "$1";
APT::Architectures { "$1"; };
APT::Sandbox::User "root";
Dir::Cache "$apt/cache";
Dir::State "$apt";
Dir::State::status "$apt/status";
Dir::Etc::sourcelist "$apt/sources.list";
Dir::Etc::sourceparts "$apt/none";
END
    export APT_CONFIG=$apt/config
    apt-get -qq update
}

# mirror_name FILE: apt's cache escapes a version's epoch, which no real mirror has in its file names.
mirror_name() {
    basename "$1" | sed 's/_[0-9]*%3a/_/'
}

# libraries ROOT PROGRAM: the paths, inside ROOT, of the shared libraries that PROGRAM loads.
libraries() {
    chroot "$1" ldd "$2" | grep -oP '\s\K/\S+'
}

# shellcheck disable=SC2034  # for the recipes
BASE_PACKAGES=(mount netbase iproute2 procps iputils-ping openssh-server sudo)
# shellcheck disable=SC2034
TOOL_PACKAGES=(lxc gcc libc6-dev sysbench lmbench netperf nuttcp iperf3 linux-perf hyperfine fsmark qperf)
