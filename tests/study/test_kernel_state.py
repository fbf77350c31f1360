"""Cells that are edited and run again in an open notebook, in a real kernel."""

import re
import time
from datetime import datetime
from typing import NamedTuple

import nbformat
import pytest
from jupyter_client.manager import start_new_kernel

from sbcvirt.measure.progress import Progress
from sbcvirt.support import resources
from sbcvirt.support.progress_display import ProgressDisplay
from tests.helpers import is_running, log, measure, probe, study_on, wait_for

OPENING = """
import sbcvirt
study = sbcvirt.Study('test', boards='lab-busybox', inventory={inventory!r}, out={out!r})
def declare(name, command='echo 1', runs=1, **options):
    job = sbcvirt.Benchmark('job', command, {{'t': sbcvirt.Metric('s', '([0-9]+)')}}, seconds=lambda _: 0)
    return study.experiment(name, job, systems=['native'], repetitions=runs, **options)
"""
HANGS_ONCE = "[ -e /tmp/hung-{0} ] || {{ touch /tmp/hung-{0}; sleep 807; }}; echo 1"


class Reply(NamedTuple):
    error: str
    shown: str


class Notebook:
    def __init__(self, manager, client):
        self.manager, self._client = manager, client

    def send(self, *cells):
        """All at once, as Run All does."""
        return [self._client.execute(cell, allow_stdin=True, stop_on_error=False) for cell in cells]

    def replies(self, requests):
        errors, shown = dict.fromkeys(requests, ""), dict.fromkeys(requests, "")
        while True:
            message = self._client.get_iopub_msg(timeout=120)
            request, content = message["parent_header"].get("msg_id"), message["content"]
            if request == requests[-1] and content.get("execution_state") == "idle":
                return [Reply(errors[request], shown[request]) for request in requests]
            if request in errors:
                errors[request] += f"{content['ename']}: {content['evalue']}" if "ename" in content else ""
                shown[request] += (
                    content.get("text", "") + content.get("data", {}).get("text/plain", "") + "\n"
                )

    def run(self, *cells):
        """The last one's reply."""
        *earlier, last = self.replies(self.send(*cells))
        assert not any(reply.error for reply in earlier), earlier
        return last


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    manager, client = start_new_kernel(cwd=tmp_path_factory.mktemp("kernel"))
    yield Notebook(manager, client)
    client.stop_channels()
    manager.shutdown_kernel(now=True)


@pytest.fixture
def fresh(kernel):
    """With no variables and no history."""
    assert not kernel.run("get_ipython().reset()").error
    return kernel


@pytest.fixture
def live(fresh, lab, tmp_path):
    assert not fresh.run(OPENING.format(inventory=str(lab.inventory), out=str(tmp_path))).error
    return fresh


def cells_of(study):
    cells = nbformat.read(resources.NOTEBOOKS / f"{study}.ipynb", 4).cells
    return [cell.source for cell in cells if cell.cell_type == "code"]


def interrupt(notebook, lab, *cells):
    requests = notebook.send(*cells)
    wait_for(lambda: is_running(lab["lab-busybox"], "sleep 807"))
    notebook.manager.interrupt_kernel()
    return notebook.replies(requests)


@pytest.mark.parametrize("study", [path.stem for path in sorted(resources.NOTEBOOKS.glob("*.ipynb"))])
def test_a_mistyped_parameter_is_named_in_a_fresh_kernel_and_in_a_used_one(fresh, study):
    parameters, opening, *_ = cells_of(study)
    for _ in ("fresh", "used"):
        error = fresh.run(parameters.replace("boards =", "board ="), opening).error
        assert "Unknown parameter 'board'. Did you mean 'boards'?" in error
        error = fresh.run(f"{parameters}\nrepetition = 10", opening).error
        assert "Unknown parameter 'repetition'. Did you mean 'repetitions'?" in error
        if study == "overhead":
            assert "Did you mean 'cpus'?" in fresh.run(parameters.replace("cpus =", "cpu ="), opening).error
        assert not fresh.run(f"{parameters}\nlevel = 9\nspeed_of_fan = 2", opening).error


def test_a_notebook_that_does_not_check_itself_keeps_no_earlier_value(fresh):
    opening = "import sbcvirt\nstudy = sbcvirt.Study('start_here', boards=boards, platforms=platforms)"
    assert not fresh.run("boards = platforms = ''\nplatform = 'my own'", opening).error
    assert "Did you mean 'boards'?" in fresh.run("board = 'pi'\nplatforms = ''", opening).error
    assert not fresh.run("board = platforms = ''", f"boards = board\n{opening}").error


def test_a_mistyped_experiment_is_named_before_any_is_declared(fresh):
    parameters, opening, _answer, first, *_ = cells_of("start_here")
    mistyped = parameters.replace('experiments = ""', 'experiments = "cpuu"')
    assert "Unknown experiment 'cpuu'. Did you mean 'cpu'?" in fresh.run(mistyped, opening).error
    assert "names 'cpuu', so 'cpu' is left out" in fresh.run(first).shown
    assert not fresh.run(mistyped.replace("cpuu", "mine"), opening).error


def test_after_an_interrupt_a_renamed_experiment_is_measured(live, lab, tmp_path):
    cell = f"study.measure(declare('NAME', {HANGS_ONCE.format('renamed')!r})).value.sum()"
    assert "Interrupted: old" in interrupt(live, lab, cell.replace("NAME", "old"))[0].shown
    time.sleep(1.1)  # to rename it
    assert "Interrupted" not in live.run(cell.replace("NAME", "new")).shown
    assert [run["experiment"] for run in log(tmp_path) if run["status"] == "ok"] == ["new"]


def test_finish_remembers_each_experiment_that_an_interrupt_left(live, lab):
    declared = f"a, b, done = declare('a', {HANGS_ONCE.format('two')!r}), declare('b'), declare('done')"
    live.run(declared, "study.measure(done)", "study.plan()")
    cells = [f"study.measure({name})" for name in ("a", "b", "done")]
    *_, last = interrupt(live, lab, *cells, "study.finish()")
    assert "runs of a, b are missing" in last.error
    assert "runs of b are missing" in live.run(cells[0], "study.finish()").error
    assert not live.run(cells[1], "study.finish()").error


def test_the_cell_after_a_refused_change_shows_no_old_verdict(live):
    cell = "rows = study.measure(declare('mine', 'echo 1'))"
    uses = ["study.overhead('CPU', rows)", "study.figure('mine', rows, x='platform', title='', label='')"]
    assert not live.run(cell, uses[0]).error
    assert "Cannot add runs of" in live.run(cell.replace("'echo 1'", "combine='sum'")).error
    for use in uses:
        assert re.search("results of mine are out of date.*Cannot add runs of", live.run(use).error)
    assert "results of mine are out of date" in live.run("study.finish()").shown
    assert not live.run(cell, uses[0]).error


def test_a_board_that_refuses_a_change_gives_no_rows(lab, tmp_path):
    measure(study_on(lab, "lab-busybox", tmp_path), probe("echo value 1"))
    study = study_on(lab, "lab-busybox,lab-debian", tmp_path)
    rows = measure(study, probe("echo value 1"), combine="sum").dropna(subset="value")
    assert rows[["board", "value"]].to_numpy().tolist() == [["lab-debian", 1]]


def test_an_overhead_that_is_counted_again_after_more_runs_counts_once(lab, tmp_path):
    study = study_on(lab, "lab-debian", tmp_path)
    for count in (1, 2):
        study.overhead("CPU", measure(study, probe("echo value 1"), ["native", "lxc"], count))
    assert list(study._conclusions.findings("none", study._figures.table()).overheads.n) == [2]


def test_no_total_grows_when_a_later_cell_declares_more(live):
    replies = live.replies(live.send("study.measure(declare('a'))", "study.measure(declare('b', runs=2))"))
    counts = [list(dict.fromkeys(re.findall(r"(\d/\d) runs", reply.shown))) for reply in replies]
    assert counts == [["0/1", "1/1"], ["0/2", "1/2", "2/2"]]


def test_an_overdue_run_says_until_when_it_is_waited_for(live):
    began = time.time()
    shown = live.run(
        "import sbcvirt.measure.progress as progress",
        "usual, progress._LATE_SECONDS = progress._LATE_SECONDS, 0.5",
        "study.measure(declare('slow', 'sleep 1.5; echo 1', timeout=300))\nprogress._LATE_SECONDS = usual",
    ).shown
    until = re.search(r"0/1 runs, overdue, waiting until (.+?): lab-busybox is running slow", shown)[1]
    ends = [datetime.fromtimestamp(end) for end in range(int(began) + 300, int(time.time()) + 301)]
    assert until in {end.strftime(form) for end in ends for form in ("%H:%M:%S", "%Y-%m-%d %H:%M")}
    assert "1/1 runs, 0 s left" in shown


def test_a_log_gets_the_overdue_line_at_once_and_only_for_a_late_run(monkeypatch, capsys):
    monkeypatch.setattr("sbcvirt.measure.progress._LATE_SECONDS", 0)
    progress, said = Progress("pi", ProgressDisplay()), []
    progress.expect("job", 2, 60)
    progress.show("job")
    with progress.running(estimate=30, limit=600):
        time.sleep(0.1)
    assert capsys.readouterr().err == "0/2 runs, 60 s left: pi job\n"
    with progress.running(estimate=0.01, limit=float("inf")):
        wait_for(
            lambda: said.append(capsys.readouterr().err) or "overdue, waiting until" in "".join(said), 10
        )
    assert "60 s left" in progress.line().text
