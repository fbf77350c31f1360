# shellcheck shell=sh disable=SC2154
# The kernel that VMs boot, and its initramfs. The board's own kernel is preferred, so that only the
# hypervisor differs from a run on the bare board.

# find_kernel ARCHITECTURE NEEDS FOLDER...: print the first kernel that a VM can boot, and what is wrong with
# those before it. If a program for this check is missing, print its name. Each FOLDER has boot/ and
# lib/modules/.
find_kernel() {
    architecture=$1 needs="$2 ext4 overlay CONFIG_BLK_DEV_INITRD CONFIG_BINFMT_SCRIPT CONFIG_DEVTMPFS"
    shift 2
    command -v modprobe >/dev/null || { echo program=modprobe && return; }
    for kernel_folder; do
        kernel_folder=${kernel_folder%/}
        for kernel_release in "$(uname -r)" $(ls -r "$kernel_folder/lib/modules" 2>/dev/null); do
            image=$kernel_folder/boot/vmlinuz-$kernel_release
            [ -f "$image" ] || continue
            # shellcheck disable=SC2086
            lacking=$(kernel_lacks $needs)
            [ -z "$lacking" ] || { printf 'unfit %s=is missing %s\n' "$image" "$lacking" && continue; }
            find_payload "$image"
            # shellcheck disable=SC2086
            case $packing$(show_modules $needs) in zstd* | *.ko.zst*)
                command -v zstd >/dev/null || { echo program=zstd && return; } ;;
            esac
            if [ "$architecture" = aarch64 ] && ! plain_kernel "$image" 2>/dev/null | is_arm64_image; then
                printf 'unfit %s=is not an arm64 Image, either plain or packed with gzip or zstd\n' "$image"
                continue
            fi
            printf 'folder=%s\nrelease=%s\npacking=%s\n' "$kernel_folder" "$kernel_release" "$packing"
            return
        done
    done
}

show_modules() {
    modprobe -d "$kernel_folder/" -S "$kernel_release" -a --show-depends "$@" 2>/dev/null
}

# kernel_lacks NEED...: a need is a driver, or a CONFIG_ option that must be built in. Only a kernel that
# comes with its configuration can be checked for options.
kernel_lacks() {
    config=$kernel_folder/boot/config-$kernel_release
    for need; do
        case $need in
        CONFIG_*) [ ! -f "$config" ] || grep -qx "$need=y" "$config" ;;
        *) show_modules "$need" >/dev/null ;;
        esac || printf '%s, ' "$need"
    done | sed 's/, $//'
}

is_arm64_image() {
    [ "$(head -c 60 | tail -c 4 | tr -d '\000')" = ARMd ]
}

# find_payload FILE: set $packing, $offset and $length for the kernel inside an EFI zboot image, which may
# itself lie inside another EFI program. For any other file, $packing is empty.
find_payload() {
    packing=
    ! is_arm64_image <"$1" || return 0
    header=$(LC_ALL=C grep -aboP 'MZ\x00\x00zimg' "$1" | head -n 1 | cut -d : -f 1)
    [ -n "$header" ] || return 0
    offset=$((header + $(od -An -tu4 -j $((header + 8)) -N 4 "$1")))
    length=$(($(od -An -tu4 -j $((header + 12)) -N 4 "$1")))
    packing=$(head -c $((header + 28)) "$1" | tail -c 4 | tr -d '\000')
}

# plain_kernel FILE: Xen boots no compressed arm64 kernel, and QEMU only some.
plain_kernel() {
    find_payload "$1"
    case $packing in
    '') gzip -dcf "$1" ;;
    gzip | zstd) tail -c +$((offset + 1)) "$1" | head -c "$length" | "$packing" -dc ;;
    *) return 1 ;;
    esac
}

# copy_modules MODULE...: unpack them and all they need into ./modules, and list them in ./order.
copy_modules() {
    mkdir modules
    show_modules "$@" |
        sed -n 's/^insmod \(.*\.ko[.a-z]*\).*/\1/p' | awk '!seen[$0]++' | while IFS= read -r module; do
        name=${module##*/}
        case $module in
        *.xz) xz -dc "$module" ;;
        *.gz) gzip -dc "$module" ;;
        *.zst) zstd -dc "$module" ;;
        *) cat "$module" ;;
        esac >"modules/${name%%.*}" && echo "${name%%.*}" >>order || exit
    done || return
    : >>order
}

# build_initramfs FILE MODULE...
build_initramfs() (
    file=$1
    shift
    # Not set -e, which a shell ignores when the caller tests the status.
    rm -rf "$file.tree"
    mkdir "$file.tree" && cd "$file.tree" && mkdir bin dev proc sys || exit
    busybox=$(command -v busybox) && cp "$busybox" bin/busybox || exit
    for library in $(ldd "$busybox" 2>/dev/null | grep -o '/[^ ]*'); do
        mkdir -p ".${library%/*}" && cp "$library" ".$library" || exit
    done
    printf '#!/bin/busybox sh\n%s' "$guest_init" >init && chmod 755 init || exit
    # ext4 asks for crc32c only when it mounts, so modprobe does not list that as a dependency.
    copy_modules crc32c_generic ext4 overlay "$@" || exit
    find . | busybox cpio -o -H newc >"$file" 2>/dev/null || fail "$file cannot be written. Free some space on that disk."
    cd .. && rm -rf "$file.tree"
)

copy_kernel() {
    plain_kernel "$kernel_folder/boot/vmlinuz-$kernel_release" >"$1"
}
