#!/bin/bash
# shellcheck disable=SC2016
# Debian 13 as a board's image has it, with its kernel, and a second disk that stands in for the internet.
# shellcheck source-path=SCRIPTDIR source=common.sh
. "$(dirname "$0")/common.sh"
out=$1
recipes=$(realpath "$(dirname "$0")")
SUITE=trixie
system=(systemd systemd-sysv udev dbus libpam-systemd linux-image-amd64 initramfs-tools kmod e2fsprogs
    apparmor nftables network-manager ca-certificates "${BASE_PACKAGES[@]}")
offered=(lxc docker.io docker-cli podman crun netavark iptables sysbench iperf3 hyperfine fsmark qperf dhcpcd-base)

build_system() {
    # An initramfs with every driver takes minutes to unpack under emulation.
    mmdebstrap --mode=root --arch=amd64 --variant=apt --include="${system[*]}" --dpkgopt=force-unsafe-io \
        --dpkgopt='path-exclude=/usr/share/man/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
        --essential-hook='cd "$1" && mkdir -p etc/initramfs-tools/conf.d usr/share/initramfs-tools/modules.d &&
            echo MODULES=list >etc/initramfs-tools/conf.d/lab &&
            printf "%s\n" virtio_pci virtio_blk ext4 >usr/share/initramfs-tools/modules.d/lab' \
        "$SUITE" root "$(debian_source)"
    chroot root useradd --create-home --shell /bin/bash --groups sudo pi
    echo 'pi ALL=(ALL) NOPASSWD: ALL' >root/etc/sudoers.d/010_pi-nopasswd
    echo lab-stock >root/etc/hostname
    printf '127.0.0.1 localhost\n127.0.1.1 lab-stock\n' >root/etc/hosts
    echo 'nameserver 127.0.0.1' >root/etc/resolv.conf
    mkdir root/srv/repository
    printf '%s\n' '/dev/vda / ext4 defaults 0 0' '/dev/vdb /srv/repository ext4 ro 0 0' >root/etc/fstab
    echo 'deb [trusted=yes] file:/srv/repository ./' >root/etc/apt/sources.list
    rm -f root/etc/ssh/ssh_host_* root/etc/apt/apt.conf.d/99mmdebstrap
    install "$recipes/stock-first-boot.sh" root/usr/local/sbin/first-boot
    cat >root/etc/systemd/system/first-boot.service <<END
[Unit]
ConditionPathExists=!/etc/ssh/ssh_host_ed25519_key
Before=ssh.service sshd-keygen.service NetworkManager.service
[Service]
Type=oneshot
ExecStart=/usr/local/sbin/first-boot
[Install]
WantedBy=multi-user.target
END
    chroot root systemctl enable first-boot
    cp root/boot/vmlinuz-* "$out/kernel"
    cp root/boot/initrd.img-* "$out/initramfs"
    mke2fs -q -t ext4 -d root "$out/disk" 12G
}

# Without compression, since xz takes minutes for one large package under emulation.
repack() (
    cd "$(mktemp -d)" || exit
    echo 2.0 >debian-binary
    dpkg-deb --ctrl-tarfile "$1" >control.tar
    dpkg-deb --fsys-tarfile "$1" >data.tar
    ar rcS "$TMPDIR/repository/$(mirror_name "$1")" debian-binary control.tar data.tar
)

build_repository() {
    private_apt amd64 root/var/lib/dpkg/status
    apt-get -qq install --download-only --no-install-recommends "${offered[@]}"
    mkdir repository
    for package in "$TMPDIR"/apt/cache/archives/*.deb; do repack "$package"; done
    (cd repository && dpkg-scanpackages . >Packages)
    mke2fs -q -t ext4 -d repository "$out/repository" 2G
}

cd "$TMPDIR" || exit
build_system
build_repository
