"""A Raspberry Pi's memory cgroup. Only the emulated board is ever rebooted."""

import subprocess

import pytest

from sbcvirt.commands.setup.boot import ARGUMENTS
from sbcvirt.support import shell
from tests.commands.calling import sbcvirt, study_needing

STOCK = "console=serial0,115200 root=PARTUUID=1-02 rootwait"
CMDLINE = "/boot/firmware/cmdline.txt"
# QEMU fixes the real command line, so the boot script hides the controller unless the file asks for it.
ACT_AS_A_PI = rf"""
mkdir -p /boot/firmware /hidden; echo '{STOCK}' >{CMDLINE}; printf 'Moved.\nSee firmware.\n' >/boot/cmdline.txt
cp /etc/rc /etc/rc.usual
sed -i 's/ +memory//; /^mount -t cgroup2/i grep -q cgroup_enable=memory {CMDLINE} || mount -t cgroup -o memory x /hidden' /etc/rc
sync
"""  # noqa: E501


def add_arguments(file):
    script = shell.library("board/basics", "commands/setup/boot")
    script += shell.call("add_arguments", file, f"{file}.backup", ARGUMENTS)
    return subprocess.run(["busybox", "ash", "-uc", script], capture_output=True, encoding="utf-8")


@pytest.mark.parametrize(
    "before", [STOCK, f"{STOCK}\r\n\r\n", f"cgroup_memory=1 {STOCK} cgroup_disable=memory\n"]
)
def test_the_file_stays_one_line_and_its_backup_survives_a_repeat(tmp_path, before):
    (file := tmp_path / "cmdline.txt").write_bytes(before.encode())
    assert [add_arguments(file).returncode for _ in range(2)] == [0, 0]
    assert file.read_bytes() == f"{STOCK} {ARGUMENTS}\n".encode()
    assert (tmp_path / "cmdline.txt.backup").read_bytes() == before.encode()


@pytest.mark.parametrize("before", ["", "one\ntwo\n"])
def test_a_file_that_is_not_one_line_is_left_alone(tmp_path, before):
    (file := tmp_path / "cmdline.txt").write_bytes(before.encode())
    assert "is not one line" in add_arguments(file).stderr
    assert file.read_bytes() == before.encode()


def test_setup_asks_apart_then_reboots_and_verifies(arm_board, tmp_path):
    study = study_needing(tmp_path, "sh", systems="[System('native', memory_mib=64)]")
    setup = ("setup", arm_board.name, "--inventory", arm_board.inventory, "--study", study, "--yes")
    arm_board.run(ACT_AS_A_PI)
    try:
        arm_board.reset()
        boot = arm_board.boot_id()
        answer = sbcvirt(*setup)
        assert (
            "--yes --reboot --inventory" in answer.said and "some experiments will be skipped" in answer.said
        )
        assert (arm_board.boot_id(), arm_board.run(f"cat {CMDLINE}")) == (boot, f"{STOCK}\n")

        assert "The memory cgroup is on.\nlab-arm is ready.\n" in sbcvirt(*setup, "--reboot").said
        assert arm_board.boot_id() != boot
        assert arm_board.run(f"cat {CMDLINE} {CMDLINE}.before-sbcvirt") == f"{STOCK} {ARGUMENTS}\n{STOCK}\n"
    finally:
        arm_board.run(
            "mv /etc/rc.usual /etc/rc; rm -r /boot/firmware /boot/cmdline.txt; sync\n"
            "echo +memory >/sys/fs/cgroup/cgroup.subtree_control"
        )
