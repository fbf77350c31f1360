"""However a notebook is told to stop, it leaves no guest and shows no traceback."""

import os
import select
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from jupyter_client.manager import start_new_kernel

from tests.helpers import BIN, Controller, is_running, leftovers, wait_for, write_notebook

SLOW = """
slow = Benchmark('slow', 'sleep 307', {'t': Metric('s', '(1)')}, server='exec iperf3 -s -p "$port"',
                 server_needs=['iperf3'])
declared = [study.experiment('slow', slow, systems=[System('lxc', network='bridge', memory_mib=32)])]
"""


def children(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for file in lists for child in file.read_text(encoding="utf-8").split()]


def has_ended(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].startswith(b"Z")
    return True


def press_twice(pid):
    """So close together that the second finds the first still unwinding."""
    for _ in range(20):
        os.kill(pid, signal.SIGINT)
        time.sleep(0.0001)


@contextmanager
def silent_host():
    """An address that takes a connection and never answers, and a wait for that connection."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield (
            f"me@127.0.0.1:{server.getsockname()[1]}",
            lambda: wait_for(lambda: select.select([server], [], [], 0)[0]),
        )


@pytest.mark.parametrize(
    "kernel_too", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["as kill does", "as systemd does"]
)
def test_sigterm_to_plain_papermill_removes_the_guest(lab, tmp_path, kernel_too):
    notebook = write_notebook(tmp_path / "slow.ipynb", SLOW)
    given = {"boards": "lab-debian", "inventory": lab.inventory, "out": tmp_path / "out"}
    command = ["env", "--default-signal", BIN / "papermill", notebook, tmp_path / "done.ipynb"]
    with subprocess.Popen(command + [word for pair in given.items() for word in ("-p", *pair)]) as papermill:
        try:
            wait_for(lambda: is_running(lab["lab-peer"], "sleep 307"))
            (kernel,) = children(papermill.pid)
        finally:
            papermill.terminate()
        if kernel_too:
            os.kill(kernel, signal.SIGTERM)
    wait_for(lambda: has_ended(kernel), 30)
    assert leftovers(lab["lab-debian"]) == leftovers(lab["lab-peer"]) == []


@pytest.mark.parametrize("moment", ["the kernel starts", "a cell runs"])
def test_ctrl_c_twice_at_once_stops_a_run_quietly(tmp_path, moment):
    began = tmp_path / "began"
    notebook = write_notebook(
        tmp_path / "idle.ipynb", f"import time; open({str(began)!r}, 'w').close(); time.sleep(300)"
    )
    with Controller(tmp_path / "said", "run", notebook, "--out", tmp_path / "out") as controller:
        wait_for(began.exists if moment == "a cell runs" else controller.kernels)
        time.sleep(0.2)
        (kernel,) = controller.kernels()
        press_twice(controller.process.pid)
        assert controller.process.wait(30) == 130, controller.said
    assert controller.said.strip().startswith("Stopped.") and controller.said.strip().count("\n") == 0
    assert began.exists() == (moment == "a cell runs")
    assert has_ended(kernel)


def test_ctrl_c_while_a_command_connects(tmp_path):
    with silent_host() as (address, connected), Controller(tmp_path / "said", "clean", address) as controller:
        connected()
        press_twice(controller.process.pid)
        assert controller.process.wait(10) == 130, controller.said
    assert controller.said.strip().startswith("Stopped.") and controller.said.strip().count("\n") == 0


def test_an_interrupt_while_a_cell_connects_is_one_line(tmp_path):
    manager, client = start_new_kernel(cwd=tmp_path)
    try:
        with silent_host() as (address, connected):
            client.execute(f"import sbcvirt; sbcvirt.Study('test', boards={address!r}).plan()")
            connected()
            manager.interrupt_kernel()
            while (message := client.get_shell_msg(timeout=30))["msg_type"] != "execute_reply":
                pass
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert message["content"]["ename"] == "KeyboardInterrupt"
    assert message["content"]["traceback"] == ["Interrupted. To continue, run this cell again."]
