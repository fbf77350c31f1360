"""`sbcvirt sweep`, from its file to its page."""

import signal
import subprocess
import sys

import pandas as pd

from tests.helpers import (
    CHECKOUT,
    Controller,
    cli,
    is_running,
    leftovers,
    log,
    wait_for,
    write_cells,
    write_notebook,
)
from tests.report.made_up import Parsed

BOARDS = ["lab-debian", "lab-busybox"]
# The second job on a board waits, until the test makes /tmp/swept.
STUDY = """
command = '[ "$wait" = 0 ] || [ -e /tmp/swept ] || sleep 803; echo 1'
job = Benchmark('job', command, {'t': Metric('s', '(1)')}, settings={'wait': 0})
declared = [study.experiment('one', job, systems=['native'], settings={'wait': int(repetitions) - 1})]
"""


def page_of(out):
    return Parsed((out / "index.html").read_text(encoding="utf-8"))


def test_boards_sweep_side_by_side_and_go_on_after_an_interrupt(lab, tmp_path):
    write_notebook(tmp_path / "mine.ipynb", STUDY)
    text = (
        f"boards: {BOARDS}\ninventory: {lab.inventory}\nstudies: mine.ipynb\ngrid:\n  repetitions: [1, 2]\n"
    )
    (file := tmp_path / "grid.yml").write_text(text, encoding="utf-8")
    out = tmp_path / "grid-results"
    with Controller(tmp_path / "said", "sweep", file) as controller:
        wait_for(lambda: all(is_running(lab[board], "sleep 803") for board in BOARDS), 300)
        assert "Jobs: 2 finished, 2 running." in page_of(out).text
        controller.process.send_signal(signal.SIGINT)
        assert controller.process.wait(60) == 130, controller.said
    assert "Jobs: 2 finished, 2 waiting." in page_of(out).text
    assert [leftovers(lab[board]) for board in BOARDS] == [[], []]

    for board in BOARDS:
        lab[board].run("touch /tmp/swept")
    done = cli("sweep", "grid.yml", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    assert "2 of 4 jobs will run" in done.stderr
    for board in BOARDS:
        runs = [log(out / board / f"mine_repetitions-{count}") for count in (1, 2)]
        assert [[run["status"] for run in own] for own in runs] == [["ok"], ["ok", "ok"]]
    links = page_of(out).attributes("href")
    assert len(links) == 12 and all((out / link).is_file() for link in links)


def test_a_failed_job_shows_its_error_as_text_and_is_tried_again(tmp_path):
    write_notebook(tmp_path / "mine.ipynb", "")
    (tmp_path / "grid.yml").write_text("studies: mine.ipynb\ngrid: {repetitions: ['<b>3']}", encoding="utf-8")
    for _ in range(2):
        done = cli("sweep", "grid.yml", "--out", "a b#", cwd=tmp_path)
        assert done.returncode == 1 and "1 of 1 jobs failed" in done.stderr
    assert "failed repetitions must be a whole number from 1 up, or auto, not '<b>3'" in " ".join(
        page_of(tmp_path / "a b#").text.replace("failed", "failed ").split()
    )


def test_a_report_that_cannot_be_written_fails_its_own_job_only(tmp_path):
    code = 'import os\nif seed == "1":\n    os.mkdir(out + "/report.html")'
    write_cells(tmp_path / "mine.ipynb", 'out = seed = ""', code)
    (tmp_path / "grid.yml").write_text("studies: mine.ipynb\nout: .\ngrid: {seed: [1, 2]}", encoding="utf-8")
    assert cli("sweep", tmp_path / "grid.yml").returncode == 1
    assert "Jobs: 1 failed, 1 finished." in page_of(tmp_path).text


def test_the_example_gives_what_plain_papermill_gives(tmp_path):
    examples = CHECKOUT / "examples"
    done = cli("sweep", examples / "sweep.yml", "--out", tmp_path / "ours")
    assert done.returncode == 0, done.stderr
    script = [examples / "sweep_with_papermill.py", CHECKOUT / "notebooks" / "overhead.ipynb"]
    subprocess.run([sys.executable, *script, tmp_path / "plain"], check=True)
    for trim, trimmed in (("none", 0), ("minmax", 2)):
        ours, plain = (
            pd.read_csv(tmp_path / way / "recorded" / f"overhead_trim-{trim}" / "summary.csv")
            for way in ("ours", "plain")
        )
        pd.testing.assert_frame_equal(ours, plain)
        assert ours.trimmed.max() == trimmed
