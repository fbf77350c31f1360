"""One bar for the whole study, wherever a person is watching."""

import contextlib
import os
import pty
import re
import subprocess
from types import SimpleNamespace

import nbformat
import pytest
from jupyter_client.manager import run_kernel

from sbcvirt.board.entry import BoardEntry
from sbcvirt.measure import cooling
from sbcvirt.measure.progress import Progress
from sbcvirt.support.progress_display import ProgressDisplay
from sbcvirt.support.text import strip_terminal_codes
from tests.helpers import BIN, command_line, measure, probe, study_on, write_notebook

TWO_EXPERIMENTS = """
job = Benchmark('job', 'echo 1', {'t': Metric('s', '(1)')}, seconds=lambda _: 1)
declared = [study.experiment(name, job, systems=['native'], repetitions=2) for name in ('first', 'second')]
"""


def counts(text):
    return list(dict.fromkeys(re.findall(r"(\d/\d) runs, \d+ s left", text)))


@pytest.mark.parametrize("driver", ["sbcvirt", "papermill"])
def test_in_a_terminal(lab, tmp_path, driver):
    notebook = write_notebook(tmp_path / "two.ipynb", TWO_EXPERIMENTS)
    start = (
        command_line("run", notebook) if driver == "sbcvirt" else [BIN / "papermill", notebook, "done.ipynb"]
    )
    screen, terminal = pty.openpty()
    flags = ["-p", "boards", "lab-debian", "-p", "inventory", lab.inventory]
    with subprocess.Popen(
        [*start, *flags], cwd=tmp_path, stdin=subprocess.DEVNULL, stderr=terminal
    ) as process:
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError):  # how a terminal says that its last writer has gone
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    assert process.returncode == 0, shown
    assert counts(shown.decode()) == ["0/4", "1/4", "2/4", "3/4", "4/4"]
    assert re.search(r"\r━{8}.* 50% 2/4 runs", strip_terminal_codes(shown.decode()))


def test_in_an_open_notebook(lab, tmp_path):
    cells = [
        cell.source
        for cell in nbformat.read(write_notebook(tmp_path / "two.ipynb", TWO_EXPERIMENTS), 4).cells
    ]
    cells[0] += f"\nboards, inventory = 'lab-debian', {str(lab.inventory)!r}"
    messages = []
    with run_kernel(cwd=tmp_path) as kernel:
        for cell in cells:
            reply = kernel.execute_interactive(
                cell, allow_stdin=True, output_hook=messages.append, timeout=120
            )
            assert reply["content"]["status"] == "ok"
    bars = [
        m["content"]["data"].get("text/html", "") for m in messages if m["msg_type"].endswith("display_data")
    ]
    assert counts("".join(bars)) == ["0/4", "1/4", "2/4", "3/4", "4/4"]
    assert re.search(r"━{8}.* 50% 2/4 runs", "".join(bars))
    assert bars[-1] == ""


def test_each_reason_to_skip_is_said_once(lab, tmp_path, capsys):
    study = study_on(lab, "lab-debian", tmp_path)
    for name in ("first", "second"):
        assert len(measure(study, probe("echo value 1"), ["kvm", "xen", "dom0"], name=name).gap.dropna()) == 3
    said = [line for line in capsys.readouterr().err.splitlines() if line.startswith("Skipping")]
    assert [line.partition(", ")[0] for line in said] == [
        f"Skipping {name} in the experiment first" for name in ("kvm", "xen")
    ]


def test_after_cooling_the_line_shows_the_run_again(monkeypatch):
    readings = iter(["thermal_zone0.temp=78000", "thermal_zone0.temp=50000"])
    board = SimpleNamespace(name="pi", entry=BoardEntry(address="pi"))
    session = SimpleNamespace(board=board, snapshot="", run=lambda _: next(readings))
    progress, while_waiting = Progress("pi", ProgressDisplay()), []
    monkeypatch.setattr(cooling.threads, "sleep", lambda _: while_waiting.append(progress.doing))
    progress.show("is running cpu on native")
    cooling.let_cool(session, progress)
    assert while_waiting == ["is cooling down"] and progress.doing == "is running cpu on native"
