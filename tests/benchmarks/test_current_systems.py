"""The commands on systems whose programs differ from Debian 12's: OpenWrt, Ubuntu 26.04 and Debian 13."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from sbcvirt.benchmarks import find, parse
from sbcvirt.support import shell

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the commands are for Linux")

UUTILS = '[ "$1" = --version ] && echo "{}" || echo "8 bytes copied, 0.001 s, 8 kB/s" >&2'
# Like OpenWrt's, it prints only records. A transfer takes 45 ms, and notes how long it really took.
UNTIMED = """
echo '1+0 records in\n1+0 records out' >&2
[ "$1" != if=/dev/null ] || exit 0
date +%s.%N >began; sleep 0.045; date +%s.%N >ended
"""


@pytest.fixture
def run(tmp_path):
    (folder := tmp_path / "bin").mkdir()

    def run(script, **programs):
        for name, text in programs.items():
            (folder / name).write_text(f"#!/bin/sh\n{text}\n", encoding="utf-8")
            (folder / name).chmod(0o755)
        return subprocess.run(
            ["sh", "-uc", script],
            cwd=tmp_path,
            env={"PATH": f"{folder}:{os.environ['PATH']}", "LC_ALL": "C"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )

    return run


def dd(direction="write"):
    settings = shell.assign({"direction": direction, "block_mib": 1, "blocks": 4})
    return f"{settings}{find('dd').needs[0].adapter}{find('dd').prepare}\n{find('dd').command}"


@pytest.mark.skipif(bool(shutil.which("gnudd")), reason="this machine has gnudd")
@pytest.mark.parametrize("version", ["dd (uutils coreutils) 0.12.0", "dd 0.0.17"])
def test_the_dd_of_uutils_is_named_and_refused(run, version):
    done = run(dd(), dd=UUTILS.format(version))
    assert done.returncode == 1 and "page cache" in done.stdout and "copied" not in done.stdout
    named = run(find("dd").version).stdout
    assert "uutils" in named and version in named


@pytest.mark.parametrize("direction", ["read", "write"])
def test_gnudd_runs_in_its_place(run, direction):
    gnu = """case $1 in
        --version) echo "dd (coreutils) 9.7" ;;
        *) echo "5000000 bytes copied, 0.5 s, 1 MB/s" >&2 ;;
    esac"""
    done = run(dd(direction), dd=UUTILS.format("dd (uutils coreutils) 0.12.0"), gnudd=gnu)
    assert parse("dd", done.stdout).value.tolist() == [10]
    assert run(find("dd").version).stdout == "dd (coreutils) 9.7\n"


@pytest.mark.parametrize("direction", ["read", "write"])
def test_a_dd_that_prints_no_time_is_timed(run, tmp_path, direction):
    errors = []
    for _ in range(9):
        (rate,) = parse("dd", run(dd(direction), gnudd=UNTIMED).stdout).value
        began, ended = (float((tmp_path / name).read_bytes()) for name in ("began", "ended"))
        errors.append(4 * 2**20 / 1e6 / rate - (ended - began))
    # A busy machine only adds time, so the best run is judged.
    assert -0.01 < min(errors) < 0.02


@pytest.mark.skipif(not shutil.which("busybox"), reason="needs busybox")
def test_the_real_busybox_gives_a_rate(run):
    if run("busybox dd if=/dev/zero of=probe bs=1M count=1 oflag=direct").returncode:
        pytest.skip("the temporary folder takes no direct I/O")
    done = run(shell.call("busybox", "sh", "-uc", dd("read")), gnudd='exec busybox dd "$@"')
    assert len(parse("dd", done.stdout)) == 1 and "4194304 bytes" in done.stdout


def test_a_failed_transfer_gets_no_time(run):
    done = run(dd(), gnudd="echo '0+0 records out'; exit 1")
    assert done.returncode == 1 and "copied" not in done.stdout


@pytest.mark.parametrize(("tool", "program"), [("passmark", "pt_linux"), ("tracker", "tracker-video")])
def test_versions_tell_files_apart_without_cksum(run, tool, program):
    versions = {run(find(tool).version, cksum="exit 127", **{program: text}).stdout for text in "ab"}
    assert len(versions) == 2


@pytest.mark.skipif(
    not (shutil.which("cc") and shutil.which("unzip") and list(Path("/usr/lib").glob("*/libncursesw.so.6")))
    or bool(list(Path("/usr/lib").glob("*/libncurses.so.5"))),
    reason="needs cc, unzip and ncurses 6, but not 5",
)
@pytest.mark.parametrize("versioned", [False, True])
def test_passmark_gets_ncurses_6_where_there_is_no_5(run, tmp_path, versioned):
    """A program that was linked with a library of that name, with or without Debian's symbol versions."""
    built = run(f"""set -e; mkdir old; cd old
        echo 'int endwin(void) {{ return 0; }}' >library.c
        echo '{"NCURSES_5.0.19991023" if versioned else ""} {{ global: endwin; }};' >versions
        cc -shared -fPIC -Wl,-soname,libncurses.so.5,--version-script,versions -o libncurses.so.5 library.c
        echo 'int endwin(void); int main(void) {{ endwin(); return 7; }}' >main.c
        cc -o pt_linux main.c libncurses.so.5""")
    assert built.returncode == 0, built.stdout
    with zipfile.ZipFile(tmp_path / "pt_linux.zip", "w") as archive:
        archive.write(tmp_path / "old/pt_linux", "pt_linux_x64")
    done = run("set -e\n" + find("passmark").needs[0].build)
    if versioned:
        assert done.returncode == 1 and "from Debian 12" in shell.last_words(done.stdout)
    else:
        assert (done.returncode, run("LD_LIBRARY_PATH=. ./pt_linux").returncode) == (0, 7), done.stdout
