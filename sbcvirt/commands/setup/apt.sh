# shellcheck shell=sh disable=SC2154,SC2016
# apt, with sbcvirt's own sources, lists and downloads. Those of the board are not changed. See packages.sh.

our_apt() {
    DEBIAN_FRONTEND=noninteractive APT_LISTCHANGES_FRONTEND=none NEEDRESTART_SUSPEND=1 \
        apt-get -c "$store/apt.conf" "$@"
}

configure() {
    mkdir -p sources lists/partial cache/archives/partial
    list='' parts=''
    eval "$(apt-config shell list Dir::Etc::sourcelist/f parts Dir::Etc::sourceparts/d)"
    our_sources "$list" >sources.list
    for file in "$parts"/*.list "$parts"/*.sources; do
        [ ! -f "$file" ] || our_sources "$file" >"sources/${file##*/}"
    done
    cat >apt.conf <<END
Dir::Etc::sourcelist "$store/sources.list";
Dir::Etc::sourceparts "$store/sources";
Dir::State::lists "$store/lists";
Dir::Cache "$store/cache";
Dir::Cache::archives "archives";
Dir::Cache::srcpkgcache "";
APT::Cmd::Pattern-Only "true";
APT::Get::Assume-Yes "true";
APT::Get::Remove "false";
APT::Install-Recommends "false";
APT::Update::Error-Mode "any";
DPkg::Lock::Timeout "600";
DPkg::Options { "--force-confdef"; "--force-confold"; };
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
END
    apt-get indextargets --no-release-info --format '$(CREATED_BY)' | sort -u | grep -vx Packages |
        sed 's/.*/Acquire::IndexTargets::deb::&::DefaultEnabled "false";/' >>apt.conf
    # With no internet and no battery, a board's clock is behind, and the lists seem to be from the future.
    ! $offline || echo 'Acquire::Max-FutureTime "2000000000"; Acquire::By-Hash "no";' >>apt.conf
}

# our_sources FILE: its sources, with non-free added to main. A source without non-free only causes a warning.
our_sources() {
    [ ! -f "$1" ] || awk -v offline="$offline" '
        /^[ \t]*(#|deb-src|deb.*cdrom:)/ { next }
        $1 == "deb" { sub(/#.*/, "") }
        $1 == "Types:" && /deb( |$)/ { $0 = "Types: deb" }
        ($1 == "deb" || $1 == "Components:") && /[ \t]main([ \t]|$)/ && !/[ \t]non-free([ \t]|$)/ { $0 = $0 " non-free" }
        offline == "true" && match($0, /mirror\+file:[^ \t]*/) {
            before = substr($0, 1, RSTART - 1); after = substr($0, RSTART + RLENGTH)
            mirrors = substr($0, RSTART + 12, RLENGTH - 12)
            while ((getline first <mirrors) > 0 && first !~ /^http/) continue
            close(mirrors); sub(/[ \t].*/, "", first); $0 = before first after
        }
        { print }' "$1" | if $offline; then mirrored file:; else cat; fi
}

update() {
    our_apt -qq -o Acquire::Retries=0 update
}

wanted_lists() {
    our_apt update --print-uris | addresses |
        sed 's#\(.*\)/InRelease$#& \1/Release\n\1/Release.gpg#; s#\(.*/Packages\)\.xz$#& \1.gz \1.bz2 \1#'
}

# chosen PACKAGE...: of the alternatives `A|B`, the first that the package lists have, or else the last.
chosen() {
    for names; do
        while [ "${names#*|}" != "$names" ] && ! is_offered "${names%%|*}"; do names=${names#*|}; done
        printf '%s\n' "${names%%|*}"
    done
}

is_offered() {
    apt-cache -c "$store/apt.conf" policy "$1" | grep -q 'Candidate: [^(]'
}

wanted() {
    # shellcheck disable=SC2046
    uris=$(our_apt -qq install --print-uris -- $(chosen "$@")) && printf '%s\n' "$uris" | addresses
}

addresses() {
    sed -n "s/^'file:\([^']*\)'.*/\1/p"
}

add() {
    # shellcheck disable=SC2046
    set -- $(chosen "$@")
    steps=$(our_apt -qq install --simulate -- "$@") || return
    # An upgrade names the old version in square brackets. The services of such a package are left as they are.
    printf '%s\n' "$steps" | awk '$1 == "Inst" && $3 !~ /^\[/ { print $2 }' >>"$store/new"
    if [ ! -e /usr/sbin/policy-rc.d ] && [ ! -L /usr/sbin/policy-rc.d ]; then
        note_undo 1-setting-policy rm -f /usr/sbin/policy-rc.d
        printf '#!/bin/sh\n# While sbcvirt installs packages, they start no service.\nexit 101\n' \
            >/usr/sbin/policy-rc.d && chmod 755 /usr/sbin/policy-rc.d
    fi
    our_apt -qq install -- "$@"
}

services() {
    [ ! -s "$store/new" ] || sort -u "$store/new" | xargs dpkg-query -L 2>/dev/null |
        grep -E '^/etc/init\.d/.|/systemd/system/[^/@]*\.(service|socket|timer)$'
}

# kernel_packages PACKAGE: that package, and those of its dependencies that are parts of the kernel.
kernel_packages() {
    printf '%s\n' "$1"
    for part in $(apt-cache -c "$store/apt.conf" depends --important "$1" |
        awk '$1 == "Depends:" && $2 ~ /^linux-(image|binary|modules)-/ { print $2 }'); do
        kernel_packages "$part"
    done
}

wanted_kernel() {
    # shellcheck disable=SC2046
    uris=$(our_apt -qq download --print-uris $(kernel_packages "$(chosen "$1")" | sort -u)) && printf '%s\n' "$uris" | addresses
}

fetch_kernel() {
    together_or_alone unpack_kernel "$1" >/dev/null
    rm -rf "${scratch:?}/packages"
}

# unpack_kernel PACKAGE: into $work/kernel, for VMs to boot. The board's own boot stays as it is.
unpack_kernel() (
    # Newer packages keep their modules in usr/lib.
    rm -rf kernel && mkdir -p kernel/tree/boot kernel/tree/usr/lib && cd kernel && ln -s usr/lib tree/lib || exit
    # shellcheck disable=SC2046
    our_apt -qq download $(kernel_packages "$(chosen "$1")" | sort -u) || exit
    for file in *.deb; do
        # Much of a kernel is for hardware that no VM has.
        dpkg-deb --fsys-tarfile "$file" | tar -x -C tree --keep-directory-symlink --exclude=./usr/share \
            --exclude='*/kernel/sound' --exclude='*/drivers/gpu' --exclude='*/drivers/media' \
            --exclude='*/drivers/net/wireless' --exclude='./usr/lib/linux-image-*' || exit
    done
    for modules in tree/lib/modules/*; do
        image=tree/boot/vmlinuz-${modules##*/}
        [ -f "$image" ] || cp "$modules/vmlinuz" "$image" ||
            fail "the package contains no kernel. Set guest_kernel in boards.toml to a folder with a kernel for VMs."
        depmod -b "$PWD/tree" "${modules##*/}" || exit
    done
    sync -f tree && rm -rf "$work/kernel" && mv tree "$work/kernel"
)
