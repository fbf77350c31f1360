"""A whole `sbcvirt run` with a password, which must show up nowhere."""

import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import nbformat
import pytest
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager

import sbcvirt
from tests.board.ssh.logins import at_terminal, entry

pytestmark = pytest.mark.usefixtures("ssh_home")

STUDY = """
import sbcvirt
study = sbcvirt.Study("tiny", boards=boards, inventory=inventory, out=out)
spy = sbcvirt.Benchmark(
    "spy", "env; cat; sleep 0.2; echo uid=$(id -u)", {"uid": sbcvirt.Metric("count", r"uid=(\\d+)")}
)
study.measure(study.experiment("spy", spy, systems=%s, repetitions=1))
study.finish()
"""


def command(folder, inventory, systems):
    notebook = nbformat.v4.new_notebook(metadata={"language_info": {"name": "python"}})
    notebook.cells = [
        nbformat.v4.new_code_cell("boards = ''\ninventory = ''\nout = ''", metadata={"tags": ["parameters"]}),
        nbformat.v4.new_code_cell(STUDY % systems),
    ]
    nbformat.write(notebook, folder / "tiny.ipynb")
    (folder / "boards.toml").write_text(f"[boards.pi]\n{inventory}", encoding="utf-8")
    files = ["--inventory", folder / "boards.toml", "--out", folder / "out"]
    return ["-m", "sbcvirt", "run", folder / "tiny.ipynb", "--board", "pi", *files]


def as_tester(lab):
    return f"address = 'tester@127.0.0.1:{lab['lab-debian'].port}'\nknown_hosts = '{lab.known_hosts}'\n"


@contextmanager
def command_lines():
    """Those seen meanwhile. The lab's boards show in this machine's /proc."""
    seen, stop = set(), threading.Event()

    def watch():
        while not stop.wait(0.04):
            for file in Path("/proc").glob("[0-9]*/cmdline"):
                with suppress(OSError):
                    seen.add(file.read_bytes())

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield seen
    finally:
        stop.set()
        thread.join()


def assert_nowhere(password, out, screen, seen):
    files = b"".join(file.read_bytes() for file in out.rglob("*") if file.is_file())
    assert b"LC_ALL=C" in files, "The benchmark's environment should be on record"
    assert b"sleep\x000.2\x00" in seen, "The benchmark's processes should have been seen"
    assert password.encode() not in files
    assert password not in screen
    assert not [line for line in seen if password.encode() in line]


def users(out):
    return sbcvirt.load(out).groupby("platform")["value"].apply(list).to_dict()


def test_password_from_the_environment(lab, tmp_path, monkeypatch):
    monkeypatch.setenv("SBCVIRT_PASSWORD", lab.password)
    # More instances than sshd allows sessions.
    arguments = command(tmp_path, as_tester(lab), "[sbcvirt.System('native', instances=16), 'lxc']")
    with command_lines() as seen:
        done = subprocess.run([sys.executable, *arguments], input="", capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    assert users(tmp_path / "out") == {"native": [0] * 16, "lxc": [0]}
    assert_nowhere(lab.password, tmp_path / "out", done.stdout + done.stderr, seen)


def test_password_typed_at_the_start(lab, tmp_path):
    arguments = command(tmp_path, as_tester(lab), "['native', 'lxc']")
    with command_lines() as seen:
        status, screen = at_terminal(arguments, [("Password of tester@", lab.password)])
    assert (status, screen.count("Password of"), "sudo password" in screen) == (0, 1, False), screen
    assert users(tmp_path / "out") == {"native": [0], "lxc": [0]}
    assert_nowhere(lab.password, tmp_path / "out", screen, seen)


def test_jupyter_asks_in_the_cell_and_papermill_cannot(lab, ssh_home):
    found = entry(lab, user="tester", key=None, known_hosts=ssh_home / "known_hosts")
    code = (
        f"from tests.board.ssh.logins import *\nwho(Entry.model_validate_json({found.model_dump_json()!r}))"
    )
    kernel = KernelManager(kernel_name="python3", kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    kernel.start_kernel()
    client, hidden = kernel.client(), []

    def answer(request):
        hidden.append(request["content"]["password"])
        client.input(lab.password if hidden[-1] else "y")

    try:
        client.start_channels()
        client.wait_for_ready(60)
        unattended, attended = (
            client.execute_interactive(code, allow_stdin=can, stdin_hook=answer, timeout=60)["content"]
            for can in (False, True)
        )
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)
    assert (unattended["ename"], attended["status"], hidden) == ("HostKeyRefused", "ok", [False, True])


def test_local_benchmark_inherits_no_secret(lab, tmp_path, monkeypatch):
    """sbcvirt runs in namespaces of its own, so that this machine is left alone."""
    for name in ("PASSWORD", "SUDO_PASSWORD_PI", "PASSPHRASE"):
        monkeypatch.setenv(f"SBCVIRT_{name}", lab.password)
    arguments = command(tmp_path, f"address = 'local'\nworkdir = '{tmp_path}'\n", "['native']")
    apart = ["unshare", "--mount", "--pid", "--fork", "--mount-proc"]
    own_run = ["sh", "-c", 'mount -t tmpfs tmpfs /run && "$@"', "sh"]
    with command_lines() as seen:
        done = subprocess.run(
            [*apart, *own_run, sys.executable, *arguments], input="", capture_output=True, encoding="utf-8"
        )
    assert done.returncode == 0, done.stderr
    assert_nowhere(lab.password, tmp_path / "out", done.stdout + done.stderr, seen)
