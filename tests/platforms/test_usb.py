"""A USB device lent to a real KVM guest. QEMU emulates no camera, so it is a serial port."""

import pytest

from sbcvirt import System
from tests.helpers import leftovers, measure, probe, study_on
from tests.lab import Lab
from tests.lab.arm_board import ArmBoard

pytestmark = [pytest.mark.slow, pytest.mark.lab, pytest.mark.timeout(3600)]

PLUGGED_IN = (
    *("-device", "qemu-xhci"),
    *("-chardev", "null,id=first", "-device", "usb-serial,chardev=first,always-plugged=on,port=1"),
    *(
        "-chardev",
        "file,id=second,path=wire",
        "-device",
        "usb-serial,chardev=second,always-plugged=on,port=2",
    ),
    *("-blockdev", "null-co,node-name=stick", "-device", "usb-storage,drive=stick,port=3"),
)
SPEAK = probe('echo "from boot $(cat /proc/sys/kernel/random/boot_id)" >/dev/ttyUSB1 && echo value 1')


@pytest.fixture(scope="module")
def board():
    with pytest.MonkeyPatch.context() as patch:
        plain = ArmBoard._system
        patch.setattr(ArmBoard, "_system", lambda self, xen: (*plain(self, xen), *PLUGGED_IN))
        with Lab.temporary(["lab-arm"]) as lab:
            lab["lab-arm"].run(
                "modprobe -a xhci_pci ftdi_sio usb_storage sd_mod sg\n"
                "until [ -c /dev/ttyUSB1 ] && [ -c /dev/sg0 ] && [ -b /dev/sda ]; do sleep 1; done"
            )
            yield lab["lab-arm"]


def test_a_vm_has_the_device_at_the_boards_path_and_the_board_gets_it_back(board, tmp_path):
    systems = [System("kvm", device="/dev/ttyUSB1", cpus=1, memory_mib=192), "native"]
    rows = measure(study_on(board.lab, board.name, tmp_path, profile="paper"), SPEAK, systems)
    assert rows.value.tolist() == [1, 1], rows.gap.tolist()
    guest, host = (board.folder / "wire").read_text(encoding="utf-8").split()[2::3]
    assert guest != host == board.boot_id()
    assert leftovers(board) == []


def test_what_cannot_be_lent_is_a_gap_with_the_fix(board, tmp_path):
    reasons = {
        "/dev/video0": "has no device",
        "/dev/null": "Only a USB device",
        "/dev/sda": "would lose",
        "/dev/sg0": "would lose",
        "/dev/ttyUSB0,/dev/ttyUSB1": "Only one device",
    }
    rows = measure(study_on(board.lab, board.name, tmp_path), SPEAK, ["kvm"], vary={"device": list(reasons)})
    assert [reasons[row.device] in row.gap for row in rows.itertuples()] == [True] * 5, rows.gap.tolist()
