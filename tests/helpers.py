"""What the tests of whole runs share."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
import time
import tomllib
from pathlib import Path

import nbformat
import pytest

import sbcvirt

BIN = Path(sys.executable).parent
CHECKOUT = Path(__file__).parents[1]
# What an earlier test left to the garbage collector is no fault of the test in which that runs.
NO_WARNINGS = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")

# All that a run could leave behind, apart from the cached tools and guest root.
LEFTOVERS = r"""
for process in /proc/[0-9]*; do
    ! { tr '\000' '\n' <$process/environ; } 2>/dev/null | grep -q '^SBCVIRT_' &&
        ! { grep -qs '^Max file locks  *1937' $process/limits && [ -e $process/exe ]; } ||
        echo "process $(tr '\000' ' ' <$process/cmdline | cut -c 1-60)"
done
ls /sys/class/net | grep -vx -e docker0 -e 'br-.*' -e lo -e eth0 -e 'theirs.*' -e 'sit0' -e 'tunl0'
find /sys/fs/cgroup -type d -name '*sbcvirt*'
cut -d " " -f 2 /proc/mounts | grep sbcvirt
ls -d /run/sbcvirt /tmp/sbcvirt-* 2>/dev/null
for work in /var/lib/sbcvirt /tmp/lib/.sbcvirt-0 /home/*/.sbcvirt-*; do
    ls $work 2>/dev/null | grep -vx -e tools -e image -e machines -e kernel -e docker -e podman -e shell
done
iptables-save 2>/dev/null | grep -e sbcvirt -e 198.18.213
ip neigh show proxy 2>/dev/null | grep proxy
cd /proc/sys/net/ipv4
grep -Hvx "$(cat ip_forward)" conf/eth0/forwarding
grep -Hvx 0 conf/eth0/proxy_arp
grep -Hvx 80 neigh/eth0/proxy_delay
"""


def leftovers(board):
    return board.run(LEFTOVERS, check=False).splitlines()


def start_docker(board):
    """A daemon of the user's own, with its usual firewall rules. It ends with the board."""
    board.run("setsid dockerd </dev/null >/tmp/dockerd.log 2>&1 &")
    wait_for(lambda: "API listen on" in board.run("cat /tmp/dockerd.log"))


def probe(command, **options):
    """A benchmark whose result is the last `value N` line that `command` prints."""
    return sbcvirt.Benchmark(
        "probe", command, {"answer": sbcvirt.Metric("count", r"^value (\S+)$")}, **options
    )


def study_on(lab, boards, out, inventory=None, **parameters):
    return sbcvirt.Study("test", boards=boards, inventory=inventory or lab.inventory, out=out, **parameters)


def measure(study, benchmark, systems=("native",), repetitions=1, name="trial", **options):
    return study.measure(
        study.experiment(name, benchmark, systems=systems, repetitions=repetitions, **options)
    )


def log(out, name="runs"):
    path = Path(out) / f"{name}.jsonl"
    lines = path.read_bytes().splitlines(keepends=True) if path.exists() else []
    return [json.loads(line) for line in lines if line.endswith(b"\n")]


def printed(out):
    """What each instance of each run wrote to stdout."""
    return [output["stdout"] for run in log(out, "raw") for output in run["outputs"]]


def inventory_with(lab, folder, changes):
    """The lab's inventory with some keys changed. `user` changes the login, and None removes a key."""
    boards = tomllib.loads(lab.inventory.read_text(encoding="utf-8"))["boards"]
    text = ""
    for name in boards | changes:
        entry = boards.get(name, {}) | changes.get(name, {})
        entry["address"] = entry["address"].replace("root@", entry.pop("user", "root") + "@")
        text += f"[boards.{name}]\n" + "".join(
            f"{k} = {_toml(v)}\n" for k, v in entry.items() if v is not None
        )
    (path := Path(folder) / "boards.toml").write_text(text, encoding="utf-8")
    return path


def _toml(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(inner)}" for key, inner in value.items()) + " }"
    return json.dumps(value)


def write_cells(path, parameters, *code):
    """A notebook with a parameters cell, and then one cell for each of `code`."""
    cells = [nbformat.v4.new_code_cell(parameters, metadata={"tags": ["parameters"]})]
    cells += map(nbformat.v4.new_code_cell, code)
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), path)
    return path


def write_notebook(path, declarations):
    """A study of the experiments that `declarations` puts in the list `declared`."""
    names = ("boards", "inventory", "out", "experiments", "repetitions")
    return write_cells(
        path,
        "\n".join(f'{name} = ""' for name in names),
        "import sbcvirt\nfrom sbcvirt import Benchmark, Metric, System\n"
        f"study = sbcvirt.Study('test', {', '.join(f'{name}={name}' for name in names)})\n{declarations}",
        "study.plan()",
        "for experiment in declared:\n    study.measure(experiment)",
        "study.finish()",
    )


def command_line(*arguments):
    return [str(BIN / "sbcvirt"), *map(str, arguments)]


def cli(*arguments, **options):
    return subprocess.run(
        command_line(*arguments), stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", **options
    )


class Controller:
    """`sbcvirt ...` in the background, to be interrupted, stopped or killed."""

    def __init__(self, errors, *arguments):
        self._errors = Path(errors)
        with self._errors.open("wb") as file:
            self.process = subprocess.Popen(
                # A test run in the background, or under nohup, would hand its ignored signals down.
                ["env", "--default-signal", *command_line(*arguments)],
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.send(signal.SIGKILL)
        self.process.wait()

    @property
    def said(self):
        return self._errors.read_text(encoding="utf-8")

    def kernels(self):
        lists = Path(f"/proc/{self.process.pid}/task").glob("*/children")
        with contextlib.suppress(OSError):
            return [int(pid) for children in lists for pid in children.read_text(encoding="utf-8").split()]
        return []

    def send(self, number):
        """Signal the command and its kernel, as a power cut or a closed lid would reach both."""
        if self.process.poll() is None:
            for pid in [*self.kernels(), self.process.pid]:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, number)


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)


def is_running(board, command):
    commands = "for file in /proc/[0-9]*/cmdline; do tr '\\000' ' ' <$file; echo; done 2>/dev/null"
    return bool(board.run(f"{commands} | grep -x '{command} '", check=False))


@contextlib.contextmanager
def meanwhile(action):
    """Run `action` beside the body, and fail if it does."""
    failures = []

    def attempt():
        try:
            action()
        except BaseException as error:
            failures.append(error)

    thread = threading.Thread(target=attempt)
    thread.start()
    try:
        yield
    finally:
        thread.join()
    if failures:
        raise failures[0]
