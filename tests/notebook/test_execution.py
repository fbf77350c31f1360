"""Notebooks that run one after another in one process, as in a sweep."""

import gc
import threading
from pathlib import Path

from sbcvirt.notebook.execution import Task, execute
from tests.helpers import write_cells


def test_a_finished_notebook_leaves_no_file_open_and_no_thread(tmp_path):
    for name, code in (("good", "1"), ("bad", "1 / 0")):
        write_cells(tmp_path / f"{name}.ipynb", "", code)

    def held_after_both():
        tasks = [Task(tmp_path / f"{name}.ipynb", tmp_path / "out", {}) for name in ("good", "bad")]
        assert list(execute(tasks, lambda *_: False)) == tasks[1:]
        gc.collect()
        threads = [thread for thread in threading.enumerate() if "HBChannel" in repr(thread)]
        return len(list(Path("/dev/fd").iterdir())), len(threads)

    (files, threads), (files_later, threads_later) = held_after_both(), held_after_both()
    assert files_later <= files and threads_later <= threads
