"""`sbcvirt setup` under BusyBox, against scripts that stand in for opkg and apk."""

import gzip
import hashlib
import shlex
from pathlib import Path

import pytest

from tests.commands.calling import sbcvirt, serving, study_needing
from tests.helpers import leftovers

INDEX = b"server library\nlibrary \n"
# A package is the script that installs it. As on OpenWrt, it enables and starts its service.
PACKAGES = {
    "library": "touch /etc/library\n",
    "server": """
[ -f /etc/library ] || exit 1
cp /etc/init.d/theirs /etc/init.d/server && cp /etc/init.d/theirs /usr/bin/server
/etc/init.d/server enable && /etc/init.d/server start
""",
}
INIT_SCRIPT = """#!/bin/sh
case $1 in
enable) ln -s "$0" "/etc/rc.d/S50${0##*/}" ;;
disable) rm "/etc/rc.d/S50${0##*/}" ;;
start) touch "/etc/running/${0##*/}" ;;
stop) rm "/etc/running/${0##*/}" ;;
esac
"""
# The manager, its list of sources, a source, the index, and a package's file.
SYSTEMS = {
    "opkg": ("opkg", "/etc/opkg/distfeeds.conf", "src/gz base {}", "Packages.gz", "{}_1.0_all.ipk"),
    "alpine": ("apk", "/etc/apk/repositories", "#off\n{}", "armv7/APKINDEX.tar.gz", "armv7/{}-1.0-r2.apk"),
    "openwrt-apk": (
        "apk",
        "/etc/apk/repositories.d/a.list",
        "{}/packages.adb",
        "packages.adb",
        "{}-1.0-r2.apk",
    ),
}


def put(board, path, content):
    data = content if isinstance(content, bytes) else content.encode()
    escaped = "".join(f"\\{byte:03o}" for byte in data)
    board.run(f"mkdir -p {Path(path).parent}; printf {shlex.quote(escaped)} >{path}; chmod +x {path}")


@pytest.mark.parametrize("online", [True, False], ids=["online", "offline"])
@pytest.mark.parametrize("system", SYSTEMS)
def test_it_installs_what_exists_and_switches_its_services_off(lab, tmp_path, system, online):
    manager, sources, source, index, package = SYSTEMS[system]
    files = {package.format(name): script.encode() for name, script in PACKAGES.items()}
    files |= {index: gzip.compress(INDEX), "Packages.sig": hashlib.md5(INDEX).hexdigest().encode()}
    with lab.extra("lab-router", root="busybox") as board, serving(tmp_path) as address:
        for name, content in files.items():
            if online:
                put(board, f"/feed/{name}", content)
            else:
                (tmp_path / name).parent.mkdir(exist_ok=True)
                (tmp_path / name).write_bytes(content)
        put(
            board,
            sources,
            source.format({"opkg": "file:/feed", "apk": "/feed"}[manager] if online else address),
        )
        put(board, f"/usr/bin/{manager}", Path(__file__).with_name(f"{manager}.sh").read_bytes())
        put(board, "/etc/init.d/theirs", INIT_SCRIPT)
        board.run("mkdir /etc/rc.d /etc/running; /etc/init.d/theirs enable; /etc/init.d/theirs start")

        study = study_needing(tmp_path, "absent", "server")
        answer = sbcvirt("setup", board.name, "--inventory", lab.inventory, "--study", study, "--yes")

        assert ("Downloading the packages on your computer" not in answer.said) == online
        assert answer.error.startswith("absent could not be installed") and "server" not in answer.error
        assert board.run("command -v server; ls /etc/rc.d; ls /etc/running").split() == [
            "/usr/bin/server",
            "S50theirs",
            "theirs",
        ]
        assert not leftovers(board)


@pytest.mark.parametrize("openwrt", [True, False])
def test_openwrt_keeps_its_own_names_under_apk(lab, tmp_path, openwrt):
    with lab.extra("lab-router", root="busybox") as board:
        board.run("rm /usr/bin/lxc-*; ln -s /bin/busybox /usr/bin/apk")
        if openwrt:
            board.run("ln -s /bin/busybox /sbin/uci")
        study = study_needing(tmp_path, "sh", systems="['lxc']")
        advice = sbcvirt("doctor", board.name, "--inventory", lab.inventory, "--study", study).out
    assert "apk add lxc" in advice
    assert ("kmod-veth" in advice) == openwrt
