"""VMs on an x86 board with no KVM: emulation on request, and VirtualBox through a scripted VBoxManage."""

import json
import platform
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from sbcvirt import Neighbour, System
from sbcvirt.platforms.base import Guest
from sbcvirt.platforms.kvm import Kvm
from sbcvirt.support import shell
from tests.commands.calling import sbcvirt, study_needing
from tests.helpers import inventory_with, leftovers, log, measure, printed, probe, study_on
from tests.record_sample import media

SMALL = {"cpus": 1, "memory_mib": 192}
ONE = probe("echo value 1")
SHORT = {"seconds": 1}
x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="the lab's boards are not x86 here")


@pytest.fixture(scope="module")
def board(lab):
    with lab.extra("lab-x86", root="x86") as started:
        started.run("mkdir /dev/net; mknod /dev/net/tun c 10 200")
        yield started


@pytest.fixture
def virtualbox(board):
    script = Path(__file__).with_name("VBoxManage.sh").read_text(encoding="utf-8")
    board.run(f"printf %s {shell.word(script)} | install /dev/stdin /usr/bin/VBoxManage")
    board.run("mknod /dev/vboxdrv c 1 3")  # only looked at; it is another /dev/null
    yield board
    board.run("rm -f /usr/bin/VBoxManage /dev/vboxdrv")


def setups(out):
    facts = {fact["id"]: fact["facts"] for fact in log(out, "facts")}
    return [facts[run["setup"]] for run in log(out) if run["status"] == "ok"]


def gap(board, out, system):
    (reason,) = measure(study_on(board.lab, board.name, out), ONE, [system]).gap
    return reason


@x86_only
def test_kvm_emulates_only_when_asked_and_says_so(board, tmp_path):
    systems = [System("kvm", **SMALL), System("kvm", accelerator="tcg", vhost=False, **SMALL)]
    rows = measure(study_on(board.lab, board.name, tmp_path), "nuttcp", systems, settings=SHORT)
    emulated, plain = rows[rows.accelerator == "tcg"], rows[rows.accelerator != "tcg"]
    assert (emulated.value > 0).all() and set(emulated.origin) == {"emulated"}, rows.gap.tolist()
    assert plain.value.isna().all() and "There is no /dev/kvm. Turn VT-x" in plain.gap.iloc[0]
    (setup,) = setups(tmp_path)
    assert setup["guests"][0]["drivers"] == "virtio_blk virtio_net"
    assert leftovers(board) == []


@x86_only
def test_a_vm_beside_a_limited_vm_has_its_own_usage(board, tmp_path):
    emulated = {"accelerator": "tcg", "vhost": False, "memory_mib": 192}
    neighbour = Neighbour("cpu", core="same", cpus=0.1, **emulated)
    system = System("kvm", cpus=0.3, neighbours=neighbour, **emulated)
    busy = probe("timeout 5 sh -c 'while :; do :; done'; echo kept >note; echo value 1", files="note")
    rows = measure(study_on(board.lab, board.name, tmp_path), busy, [system], beside=["usage"])
    used = rows.set_index("metric").value
    assert 5 < used["cpu"] < 36 and 64 < used["memory_peak"] / 2**20 < 512, rows.gap.tolist()
    assert log(tmp_path, "raw")[0]["outputs"][0]["files"] == {"note": "kept\n"}
    assert leftovers(board) == []


@x86_only
def test_a_missing_qemu_matters_only_where_it_could_run(board, tmp_path):
    board.run("mv /usr/bin/qemu-system-x86_64 /root")
    try:
        asked = gap(board, tmp_path / "tcg", System("kvm", accelerator="tcg"))
        assert "qemu-system-x86_64 is not installed" in asked and "install qemu-system-x86`" in asked
        assert "no usable KVM" in gap(board, tmp_path / "kvm", "kvm")
    finally:
        board.run("mv /root/qemu-system-x86_64 /usr/bin")


@x86_only
def test_setup_installs_nothing_for_a_missing_virtualbox(lab, tmp_path):
    with lab.extra("lab-bare", root="bare") as bare:
        study = study_needing(tmp_path, "sh", systems="['virtualbox']")
        answer = sbcvirt("setup", bare.name, "--inventory", lab.inventory, "--study", study)
    assert "To install" not in answer.said and not answer.error
    assert "VBoxManage is not installed. Install VirtualBox 6.1 or later" in answer.said


@x86_only
@pytest.mark.parametrize(
    ("harm", "reason"),
    [
        ("rm /dev/vboxdrv", "There is no /dev/vboxdrv. Run `sudo modprobe vboxdrv`"),
        ("sed -i s/6.1.50/5.2.44/ /usr/bin/VBoxManage", "gives '5.2.44r161033'. Install 6.1"),
    ],
)
def test_an_unusable_virtualbox_is_a_gap_with_the_fix(virtualbox, tmp_path, harm, reason):
    virtualbox.run(harm)
    assert reason in gap(virtualbox, tmp_path, "virtualbox")


@x86_only
def test_two_virtualbox_guests_share_the_root_and_serve_the_peer(virtualbox, tmp_path):
    board = virtualbox
    study = study_needing(tmp_path, "nuttcp", systems="[System('virtualbox', memory_mib=192)]")
    answer = sbcvirt("setup", board.name, "--inventory", board.inventory, "--study", study, "--yes")
    assert answer.said.splitlines()[-4] == "lab-x86 is ready.", answer
    cached = "cd /var/lib/sbcvirt/machines; ls -li --full-time virtualbox.iso virtualbox.vdi"
    before = board.run(cached)

    systems = [System("virtualbox", guests=2, **SMALL)]
    rows = measure(study_on(board.lab, board.name, tmp_path / "out"), "nuttcp", systems, settings=SHORT)
    assert len(rows) == 2 and (rows.value > 0).all(), rows.gap.tolist()
    (setup,) = setups(tmp_path / "out")
    assert (setup["wiring"], setup["hypervisor_version"]) == ("bridge", "VirtualBox 6.1.50r161033")
    assert {(g["hypervisor"], g["drivers"]) for g in setup["guests"]} == {("virtualbox", "sd virtio_net")}
    assert board.run(cached) == before
    assert leftovers(board) == [] and board.run("ls -A /tmp /root | grep -i box", check=False) == ""


@x86_only
def test_virtualbox_with_emulated_devices_works_on_the_chosen_medium(virtualbox, tmp_path):
    board, folder = virtualbox, "/var/tmp/a b,'c"
    board.run(shell.call("mkdir", folder))
    medium = media(board)["ssd"] | {"path": folder}
    inventory = inventory_with(board.lab, tmp_path, {board.name: {"storage": {"ssd": medium}}})
    listing = "ls /sys/bus/pci/drivers/*/0* -d | cut -d / -f 6 | sort -u | xargs; echo value 1"
    drivers = probe(listing, disk=True)
    systems = [System("virtualbox", drivers="emulated", medium="ssd", **SMALL)]
    rows = measure(study_on(board.lab, board.name, tmp_path / "out", inventory), drivers, systems)
    assert rows.value.tolist() == [1], rows.gap.tolist()
    assert printed(tmp_path / "out")[0].startswith("ahci e1000\n")
    assert leftovers(board) == [] and board.run(shell.call("ls", "-A", folder)) == ""


@x86_only
@pytest.mark.slow
@pytest.mark.parametrize("obeys", [True, False])
def test_a_disk_test_in_virtualbox_runs_only_with_direct_io(virtualbox, tmp_path, obeys):
    if not obeys:
        virtualbox.run("sed -i s/cache=none/cache=writeback/ /usr/bin/VBoxManage")
    study = study_on(virtualbox.lab, virtualbox.name, tmp_path)
    rows = measure(study, "dd", [System("virtualbox", **SMALL)], settings={"blocks": 1})
    assert rows.value.item() > 0 if obeys else "would measure the board's cache" in rows.gap.item()
    assert leftovers(virtualbox) == []


@x86_only
def test_the_processes_of_a_users_own_guest_are_found_on_the_board(board):
    script = (
        shell.library("platforms/ssh")
        + """
        for n in 1 2; do
            qemu-system-x86_64 -accel tcg -S -m 16 -nodefaults -display none -daemonize \\
                -pidfile /run/$n.pid -device e1000,mac=52:54:00:AB:00:0$n,romfile= 2>/dev/null
        done
        unshare --pid --kill-child sh -c 'sleep 60 & wait' &
        until init=$(pgrep -P $!); do sleep 0.05; done
        echo $(cat /run/1.pid /run/2.pid) $init
        echo $(machine_processes 52:54:00:ab:00:02)
        echo $(machine_processes 52:54:00:ab:00:03)
        echo $(container_processes "$(readlink /proc/$init/ns/pid)")
        kill -KILL $(cat /run/1.pid /run/2.pid) $init
    """
    )
    (first, second, init), named, unnamed, container = map(str.split, board.run(script).splitlines())
    assert (named, set(unnamed), container) == ([second], {first, second}, [init])


@pytest.mark.parametrize("drivers", ["virtio", "emulated"])
def test_qemu_takes_the_command_line_for_32_bit_arm(lab, tmp_path, drivers):
    """The real script and the real QEMU, paused, in a network namespace of their own."""
    facts = SimpleNamespace(architecture="armv7l", kinds_of_core={"Cortex-A15": [0]})
    kvm = Kvm.__new__(Kvm)
    kvm.board = SimpleNamespace(facts=facts)
    options = kvm.with_defaults({"accelerator": "tcg", "drivers": drivers, "vhost": False})
    guest = Guest(1, cpus=(0,), memory=2**27, address="10.77.0.99", options=options)
    files = {name: tmp_path / name for name in ("kernel", "initramfs", "root_disk", "own_disk", "console")}
    for file in files.values():
        file.write_bytes(bytes(4096))
    links = {"control": "br0", "link": "br0", "control_port": "tap0", "lan_port": "tap1", "mtu": 1500}
    macs = {"control_mac": "02:5c:00:00:00:01", "lan_mac": "02:5b:00:00:00:01"}
    monitor = tmp_path / "monitor"
    script = shell.assign(files | links | macs | {"home": tmp_path, "name": "guest", "mark": "MARK=1"})
    script += shell.library("board/basics", "platforms/kvm") + "ip link add br0 type bridge\n"
    script += f"mkfifo {monitor}.in; : >{monitor}.out\n{kvm.boot(guest).strip()} -S -qmp pipe:{monitor}\n"
    questions = "".join(json.dumps({"execute": c}) for c in ("qmp_capabilities", "query-status"))
    script += f"echo '{questions}' >{monitor}.in; until grep -q running {monitor}.out; do nap; done\n"
    isolated = ["unshare", "--net", "--pid", "--kill-child", "--mount-proc", "timeout", "60", "sh", "-uc"]
    done = subprocess.run([*isolated, script], capture_output=True, encoding="utf-8")
    assert (done.returncode, done.stderr) == (0, "")
    assert '"status": "prelaunch"' in Path(f"{monitor}.out").read_text(encoding="utf-8")
