"""What a person would do without sbcvirt."""

import contextlib
import subprocess
import time
from pathlib import Path

from tests.helpers import BIN

DEVLIB = "devlib==1.3.4"


@contextlib.contextmanager
def control_master(lab, board, folder):
    """A function that runs a command over one shared OpenSSH connection, and returns its output."""
    ssh = ["ssh", "-F", lab.ssh_config, "-S", folder / "master"]
    subprocess.run([*ssh, "-fNM", board], check=True)
    try:
        yield lambda command: subprocess.check_output([*ssh, "-n", board, command], encoding="utf-8")
    finally:
        subprocess.run([*ssh, "-qO", "exit", board], check=True)


def devlib_seconds(lab, board, count):
    apart = [
        BIN / "uv",
        "run",
        "-q",
        "--isolated",
        "--no-project",
        "--with",
        DEVLIB,
        "--with",
        "setuptools<80",
    ]
    script = [Path(__file__).with_name("devlib_loop.py"), str(lab[board].port), lab.key, str(count)]
    return float(subprocess.check_output([*apart, "python", *script]))


def timed(action, *arguments, **options):
    began = time.perf_counter()
    action(*arguments, **options)
    return time.perf_counter() - began
