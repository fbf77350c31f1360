"""`sbcvirt setup` on a bare Debian board, with the real apt and dpkg."""

import hashlib
import re
import signal
import socket
import threading

import pytest

from sbcvirt.commands.setup import setup as sbcvirt_setup
from sbcvirt.commands.survey import Survey
from tests.commands.calling import FILES, sbcvirt, serving, study_needing
from tests.helpers import (
    Controller,
    inventory_with,
    is_running,
    leftovers,
    meanwhile,
    wait_for,
    write_notebook,
)
from tests.lab import cache

APT_FILES = "find /etc/apt /var/lib/apt/lists -type f | sort | xargs cksum"


@pytest.fixture
def bare(lab):
    with lab.extra("lab-bare", root="bare", repository=True) as board:
        board.run("rm /usr/sbin/policy-rc.d")  # as on a real board, packages may start their daemons
        yield board


@pytest.fixture
def mirror(lab, tmp_path):
    """The lab's packages laid out as on a Debian mirror, with netperf in non-free."""
    root, packages = tmp_path / "mirror", cache.built("repository")
    architecture = lab["lab-debian"].run("dpkg --print-architecture").strip()
    stanzas = (packages / "Packages").read_text(encoding="utf-8").replace("Filename: ./", "Filename: pool/")
    release = f"Suite: stable\nComponents: main non-free\nArchitectures: {architecture}\nSHA256:\n"
    for component in ("main", "non-free"):
        chosen = [
            s for s in stanzas.split("\n\n") if s.startswith("Package: netperf") != (component == "main")
        ]
        index, name = "\n\n".join(chosen).encode() + b"\n", f"{component}/binary-{architecture}/Packages"
        (root / "dists/stable" / name).parent.mkdir(parents=True)
        (root / "dists/stable" / name).write_bytes(index)
        release += f" {hashlib.sha256(index).hexdigest()} {len(index)} {name}\n"
    # Later than the board's clock, as for any board that has no battery and no internet.
    release = f"Date: Thu, 01 Jan 2060 00:00:00 UTC\n{release}"
    (root / "dists/stable/Release").write_text(release, encoding="utf-8")
    (root / "pool").mkdir()
    for package in packages.glob("*.deb"):
        (root / "pool" / package.name).symlink_to(package)
    with serving(root) as address:
        yield root, address


def setup(board, study, *options, inventory=None):
    return sbcvirt(
        "setup", board.name, "--inventory", inventory or board.inventory, "--study", study, *options
    )


def has(board, program):
    return bool(board.run(f"command -v {program}", check=False))


def test_it_shows_what_it_would_install_and_needs_consent(bare, tmp_path):
    before = bare.run(FILES)
    answer = setup(bare, study_needing(tmp_path, "netperf", systems="['lxc']"))
    assert "install these packages and their dependencies on lab-bare: lxc netperf" in answer.said
    assert "--yes" in answer.error
    assert bare.run(FILES) == before


def test_a_bare_board_becomes_ready_with_no_daemon_left(bare, tmp_path):
    study, before = study_needing(tmp_path, "netperf", systems="['native', 'lxc']"), bare.run(APT_FILES)
    answer = setup(bare, study, "--yes")
    assert (answer.error, answer.said.splitlines()[-4]) == ("", "lab-bare is ready.")
    assert bare.run("chroot /var/lib/sbcvirt/image netperf -V").startswith("Netperf version")
    assert not re.search("netserver|dnsmasq|lxc", bare.run("ps -e -o comm"))
    assert not re.search("netperf|lxc", bare.run("ls /etc/rc[2-5].d/S* /etc/systemd/system/*.wants"))
    assert "ssh" in bare.run("ls /etc/rc2.d/S*")
    assert bare.run(APT_FILES) == before
    assert not has(bare, "policy-rc.d") and not leftovers(bare)
    said = (
        "Starting one lxc guest on lab-bare as a test.\nlab-bare is ready.\n\nTo start measuring, run:\n"
        f"  sbcvirt run {study} --board lab-bare --inventory {bare.inventory}\n"
    )
    assert setup(bare, study) == ("", said, "")


def test_one_unavailable_package_does_not_stop_the_rest(bare, tmp_path):
    bare.run("printf '#!/bin/sh\\nexit 0\\n' >/usr/sbin/policy-rc.d; chmod +x /usr/sbin/policy-rc.d")
    answer = setup(bare, study_needing(tmp_path, "absent", "netperf"), "--yes")
    assert "absent could not be installed on lab-bare: E: Unable to locate" in answer.error
    assert has(bare, "netperf") and "netperf" not in answer.error
    # The user's own policy stays, and the daemon that it let start is stopped.
    assert bare.run("tail -n 1 /usr/sbin/policy-rc.d") == "exit 0\n"
    wait_for(lambda: "netserver" not in bare.run("ps -e -o comm"), 5)


def test_with_no_internet_the_controller_downloads_and_the_board_checks(lab, bare, mirror, tmp_path):
    root, address = mirror
    (package,) = root.glob("pool/nuttcp_*")
    content = package.read_bytes()
    package.unlink()
    package.write_bytes(content.replace(b"100644", b"100640", 1))  # still a sound archive, of the same size
    bare.run(f"echo 'deb [trusted=yes] {address} stable main # note' >/etc/apt/sources.list; mkdir '/a $(b)'")
    inventory = inventory_with(lab, tmp_path, {"lab-bare": {"workdir": "/a $(b)"}})
    answer = setup(bare, study_needing(tmp_path, "netperf", "iperf3", "nuttcp"), "--yes", inventory=inventory)
    assert "cannot read its package sources" in answer.said
    assert has(bare, "netperf") and has(bare, "iperf3") and not has(bare, "nuttcp")
    assert re.match("nuttcp could not be installed.*Hash", answer.error)
    assert bare.run("ls -A '/a $(b)'") == ""


def test_offline_an_unsigned_source_is_still_refused(bare, mirror, tmp_path):
    bare.run(f"echo 'deb {mirror[1]} stable main' >/etc/apt/sources.list")
    answer = setup(bare, study_needing(tmp_path, "nuttcp"), "--yes", "--offline")
    assert "is not signed" in answer.said
    assert answer.error and not has(bare, "nuttcp")


def test_a_controller_with_no_internet_says_so(bare, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        server = f"127.0.0.1:{closed.getsockname()[1]}"
        bare.run(f"echo 'deb http://me:secret@{server} stable main' >/etc/apt/sources.list")
        answer = setup(bare, study_needing(tmp_path, "nuttcp"), "--yes", "--offline")
    assert f"Your computer cannot download from {server}" in answer.said
    assert answer.error and "secret" not in answer.said + answer.error


def test_the_peer_gets_the_client_through_sudo(lab, bare, mirror, tmp_path, monkeypatch):
    sources = "Types: deb deb-src\nURIs: mirror+file:/etc/apt/mirrors\n"
    sources += "Suites: stable\nComponents: main\nTrusted: yes"
    bare.run(
        f"cd /etc/apt; rm sources.list; echo '{sources}' >sources.list.d/a.sources; echo {mirror[1]} >mirrors"
    )
    changes = {"lab-debian": {"peer": "lab-bare"}, "lab-bare": {"user": "tester"}}
    study = study_needing(tmp_path, "netperf", options="server='netserver -D', server_needs=['netserver']")
    arguments = (lab["lab-debian"], study, "--yes", "--offline")
    inventory = inventory_with(lab, tmp_path, changes)
    assert "Installing packages needs root on lab-bare" in setup(*arguments, inventory=inventory).error
    monkeypatch.setenv("SBCVIRT_SUDO_PASSWORD", lab.password)
    assert setup(*arguments, inventory=inventory).said.splitlines()[-4] == "lab-debian is ready."
    assert has(bare, "netperf") and not leftovers(bare)


def slow_down_dpkg(board):
    board.run("echo 'pre-invoke=[ -e /slept ] || { touch /slept; sleep 3; }' >/etc/dpkg/dpkg.cfg.d/slow")


def test_ctrl_c_leaves_dpkg_to_finish(bare, tmp_path):
    slow_down_dpkg(bare)
    study = study_needing(tmp_path, "netperf")
    arguments = ("setup", bare.name, "--inventory", bare.inventory, "--study", study, "--yes")
    with Controller(tmp_path / "said", *arguments) as controller:
        wait_for(lambda: is_running(bare, "sleep 3"))
        controller.send(signal.SIGINT)
        assert controller.process.wait(10) == 130
        assert "finishes by itself" in controller.said
    wait_for(lambda: not has(bare, "policy-rc.d"))
    assert bare.run("dpkg-query -W -f '${Status}' netperf; dpkg --audit") == "install ok installed"
    assert setup(bare, study).error == "" and not leftovers(bare)


def test_a_cut_link_does_not_disturb_dpkg(bare, tmp_path):
    def cut():
        wait_for(lambda: is_running(bare, "sleep 3"))
        bare.cut()

    slow_down_dpkg(bare)
    with meanwhile(cut):
        answer = setup(bare, study_needing(tmp_path, "nuttcp"), "--yes")
    assert answer.said.splitlines()[-4] == "lab-bare is ready."
    assert bare.run("grep -c ' install nuttcp' /var/log/dpkg.log; dpkg --audit") == "1\n"


def test_a_stall_between_jobs_is_waited_out(bare, tmp_path, impatient, monkeypatch):
    look = Survey.all_obstacles
    stalls = []

    def look_in_a_stall(site, experiments):
        if not stalls:
            bare.silence()
            stalls.append(threading.Timer(3, bare.restore))
            stalls[0].start()
            site.board.run("true")
            pytest.fail("the stall went unnoticed")
        return look(site, experiments)

    monkeypatch.setattr(Survey, "all_obstacles", look_in_a_stall)
    answer = setup(bare, study_needing(tmp_path, "nuttcp"), "--yes")
    stalls[0].join()
    assert (answer.error, answer.said.splitlines()[-4]) == ("", "lab-bare is ready.")


def test_a_peer_that_has_answered_is_waited_for(lab, tmp_path, impatient, monkeypatch):
    peer, finish = lab["lab-peer"], sbcvirt_setup._finish
    back = threading.Timer(12, peer.restore)

    def finish_in_a_stall(*arguments):
        peer.silence()
        back.start()
        return finish(*arguments)

    monkeypatch.setattr(sbcvirt_setup, "_finish", finish_in_a_stall)
    study = study_needing(tmp_path, "iperf3", options="server='iperf3 -s', server_needs=['iperf3']")
    answer = setup(lab["lab-debian"], study, "--yes")
    back.join()
    assert answer.said.splitlines()[-4] == "lab-debian is ready."


def study_with_packages(folder, program, packages):
    tool = f"sbcvirt.Tool({program!r}, packages={{'apt': {packages!r}}}, note='It needs 64 bits.')"
    benchmark = f"Benchmark('own', 'echo 1', {{'n': Metric('count', '(1)')}}, needs=[{tool}])"
    return write_notebook(
        folder / "own.ipynb", f"declared = [study.experiment('own', {benchmark}, systems=['native'])]"
    )


def test_alternatives_are_decided_by_the_lists_that_setup_reads(bare, tmp_path):
    assert bare.run("apt-cache show nuttcp", check=False) == ""
    answer = setup(bare, study_with_packages(tmp_path, "nuttcp", "absent-{kernel}|nuttcp|netperf"), "--yes")
    assert f"(absent-{bare.run('uname -r').strip()} or nuttcp or netperf)" in answer.said
    assert (answer.error, has(bare, "nuttcp"), has(bare, "netperf")) == ("", True, False)


def test_a_package_that_does_not_bring_its_program_is_a_failure(bare, tmp_path):
    error = setup(bare, study_with_packages(tmp_path, "other", "nuttcp"), "--yes").error
    assert error.startswith("other is still missing on lab-bare after nuttcp was installed.")
    assert "It needs 64 bits." in error


def test_a_platform_whose_guest_does_not_start_is_a_failure(lab, tmp_path):
    with lab.extra("lab-broken") as board:
        board.run("printf '#!/bin/sh\\necho no namespaces >&2; exit 1\\n' >/usr/bin/lxc-start")
        answer = setup(board, study_needing(tmp_path, "sh", systems="['lxc', 'podman']"), "--yes")
        assert answer.error.splitlines()[:-1] == ["Could not start lxc on lab-broken: LXC: no namespaces"]
        assert "Starting one podman guest" in answer.said and "is ready" not in answer.said
        assert not leftovers(board)
