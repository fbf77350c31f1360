"""`sbcvirt setup` fetches a kernel for VMs, with the real apt, from a repository made of the lab's kernel."""

import platform

import pytest

from tests.commands.calling import sbcvirt, serving, study_needing
from tests.helpers import leftovers

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the lab's boards are not x86 here")

# Move the board's kernel and kmod into packages. Installing the kernel would leave /installed.
REPOSITORY = r"""
package() {
    mkdir -p $1/DEBIAN
    printf 'Package: %s\nVersion: 1\nArchitecture: amd64\nMaintainer: lab\nDescription: lab\nDepends: %s\n' \
        "$1" "$2" >$1/DEBIAN/control
    case $1 in linux-*) printf '#!/bin/sh\ntouch /installed\n' | install /dev/stdin $1/DEBIAN/preinst ;; esac
    dpkg-deb -Znone -b $1 >/dev/null
    { cat $1/DEBIAN/control; printf 'Filename: ./%s\nSize: %s\nSHA256: %s\n\n' $1.deb $(wc -c <$1.deb) \
        $(sha256sum <$1.deb | cut -c 1-64); } >>Packages
    rm -r $1
}
mkdir -p /srv/kernels/linux-image-1/boot /srv/kernels/linux-modules-1/$lib /srv/kernels/kmod/usr/sbin
cd /srv/kernels
rm /lib/modules/*/modules.dep*
mv /boot/vmlinuz-* linux-image-1/boot/
mv /lib/modules linux-modules-1/$lib/
cp /usr/bin/kmod kmod/usr/sbin/modprobe && ln -s modprobe kmod/usr/sbin/depmod
dpkg --purge --force-depends kmod >/dev/null 2>&1
package kmod libc6
package linux-modules-1 kmod
package linux-image-1 'linux-modules-1, initramfs-tools'
package linux-image-amd64 'linux-image-1 (= 1)'
rm -f /etc/apt/sources.list.d/*
echo 'deb [trusted=yes] file:/srv/kernels ./' >/etc/apt/sources.list
"""
VM = "[System('kvm', accelerator='tcg', memory_mib=192)]"


@pytest.fixture
def board(lab):
    with lab.extra("lab-pi", root="x86") as started:
        started.run("mkdir /dev/net; mknod /dev/net/tun c 10 200")
        yield started


def setup(board, folder, *options):
    study = study_needing(folder, "sh", systems=VM)
    return sbcvirt("setup", board.name, "--inventory", board.inventory, "--study", study, *options)


def test_setup_installs_kmod_then_unpacks_a_kernel_and_builds_the_disks(board, tmp_path):
    board.run(f"set -e; lib=lib{REPOSITORY}")
    answer = setup(board, tmp_path, "--yes")
    assert "the package (linux-image-amd64 or linux-image-generic) and unpack it" in answer.said
    assert (answer.error, answer.said.splitlines()[-4]) == ("", "lab-pi is ready.")
    assert board.run("ls /installed /boot/vmlinuz-* /lib/modules", check=False) == ""
    board.run("cd /var/lib/sbcvirt; cmp kernel/boot/vmlinuz-* machines/kernel && test -s machines/disk")
    assert "virtio_blk" in board.run("busybox cpio -t </var/lib/sbcvirt/machines/kvm.initramfs")
    assert set(leftovers(board)) <= {"kernel"}
    out, said, error = setup(board, tmp_path)
    assert (out, error) == ("", "")
    assert said.splitlines()[:-3] == ["Starting one kvm guest on lab-pi as a test.", "lab-pi is ready."]


def test_with_no_internet_the_controller_brings_it_and_the_board_checks_it(board, tmp_path):
    board.run(f"set -e; lib=usr/lib{REPOSITORY}dpkg -i kmod.deb")
    repository = board.folder / "upper/srv/kernels"
    with serving(repository) as address:
        board.run(f"echo 'deb [trusted=yes] {address} ./' >/etc/apt/sources.list")
        assert "No kernel was fetched" in setup(board, tmp_path, "--offline").error

        board.run("cd /srv/kernels; cp linux-image-1.deb sound; sed -i 2s/100644/100640/ linux-image-1.deb")
        error = setup(board, tmp_path, "--yes", "--offline").error
        assert "No kernel could be fetched" in error and "Hash" in error
        assert board.run("ls /var/lib/sbcvirt/kernel", check=False) == ""

        board.run("cd /srv/kernels; mv sound linux-image-1.deb")
        assert setup(board, tmp_path, "--yes", "--offline").said.splitlines()[-4] == "lab-pi is ready."
    board.run("grep -q virtio_net /var/lib/sbcvirt/kernel/lib/modules/*/modules.dep")


def test_doctor_names_what_the_boards_kernel_lacks_and_setup_offers_another(board, tmp_path):
    board.run(
        "for option in BLK_DEV_INITRD BINFMT_SCRIPT DEVTMPFS; do echo CONFIG_$option=y; done"
        " >/boot/config-$(ls /lib/modules)"
    )
    study = study_needing(tmp_path, "sh", systems=VM)
    doctor = sbcvirt("doctor", board.name, "--inventory", board.inventory, "--study", study)
    said = " ".join("".join(doctor).split())
    assert f"is missing CONFIG_SERIAL_8250_CONSOLE. Run `sbcvirt setup {board.name} --inventory" in said
    answer = setup(board, tmp_path)
    assert "the package (linux-image-amd64 or linux-image-generic) and unpack it" in answer.said
    assert "No kernel was fetched" in answer.error
