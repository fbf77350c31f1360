"""The way of someone who has no checkout: install, start a folder, and work in JupyterLab."""

import contextlib
import json
import os
import re
import secrets
import shutil
import subprocess
import zipfile

import nbformat
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from sbcvirt.inventory.inventory import Inventory
from sbcvirt.support import resources
from tests.helpers import BIN, CHECKOUT, cli, is_running, leftovers, wait_for

PATIENCE = 300_000  # milliseconds
APART = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def call(*command, cwd):
    done = subprocess.run(command, cwd=cwd, env=APART, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    return done.stdout


def install(folder, what):
    call(BIN / "uv", "venv", "-q", "--python", BIN / "python", folder / "env", cwd=folder)
    locked = ["--constraints", CHECKOUT / "requirements.lock"]
    call(BIN / "uv", "pip", "install", "-q", "--python", folder / "env", *locked, what, cwd=folder)
    return folder / "env" / "bin"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    call(BIN / "uv", "build", "-q", "--out-dir", folder, CHECKOUT, cwd=folder)  # by way of the sdist
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def installed(wheel):
    return install(wheel.parent, wheel)


def test_the_wheel_has_every_notebook_and_sample_in_under_15_mb(wheel):
    files = {file.filename: file.file_size for file in zipfile.ZipFile(wheel).infolist()}
    assert sum(files.values()) < 15e6
    shipped = [*resources.NOTEBOOKS.glob("*.ipynb"), *resources.SAMPLE.glob("*/*")]
    assert {f"sbcvirt/_bundled/{path.relative_to(CHECKOUT)}" for path in shipped} <= files.keys()


def test_the_wheel_runs_a_study_in_an_empty_folder(installed, tmp_path):
    call(installed / "sbcvirt", "run", "overhead", cwd=tmp_path)
    assert (tmp_path / "report" / "figures" / "overhead_all.pdf").exists()
    assert "sample" in (tmp_path / "report" / "report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_an_install_from_git_draws_every_figure_and_answers_every_claim(tmp_path):
    call(install(tmp_path, f"git+{CHECKOUT.as_uri()}") / "sbcvirt", "run", "all", cwd=tmp_path)
    figures = {
        path.stem[: path.stem.index("_fig") + 6] for path in tmp_path.glob("report/figures/*_fig*.png")
    }
    assert (len(figures), len(pd.read_csv(tmp_path / "report" / "claims.csv"))) == (86, 70)


def test_init_replaces_nothing(tmp_path):
    folder = tmp_path / "my studies"
    assert cli("init", folder).returncode == 0
    assert list(Inventory(folder / "boards.toml").entries) == ["pi"]
    (folder / "overhead.ipynb").write_text("mine", encoding="utf-8")
    (folder / "raho2015.ipynb").unlink()
    again = cli("init", folder)
    assert again.stderr.count("Kept your") == 1 and "overhead.ipynb" in again.stderr
    assert (folder / "overhead.ipynb").read_text(encoding="utf-8") == "mine"
    assert (folder / "raho2015.ipynb").exists()
    refused = cli("init", folder / "boards.toml")
    assert refused.returncode == 1 and "Name another folder" in refused.stderr


@pytest.fixture
def opened(installed, tmp_path):
    """Opens start_here in the wheel's own JupyterLab, with some text replaced and no stored outputs."""
    if not (chromium := shutil.which("chromium")):
        assert os.environ.get("CI") != "true", "CI must have chromium"
        pytest.skip("chromium is not installed")
    call(installed / "sbcvirt", "init", "work", cwd=tmp_path)
    with jupyterlab(installed, tmp_path) as address, sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium)

        def start_here(changes):
            notebook = nbformat.read(path := tmp_path / "work" / "start_here.ipynb", 4)
            for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
                cell.outputs, cell.execution_count = [], None
                for old, new in changes.items():
                    cell.source = cell.source.replace(old, new)
            nbformat.write(notebook, path)
            # Tall enough for every cell, since JupyterLab draws only those in view.
            page = browser.new_page(viewport={"width": 1200, "height": 6000})
            page.set_default_timeout(PATIENCE)
            page.goto(address)
            page.locator("#jp-main-statusbar").get_by_text("| Idle").wait_for()
            choose(page, "Run", "Run All Cells")
            return page

        yield start_here
        browser.close()


@contextlib.contextmanager
def jupyterlab(installed, home):
    token = secrets.token_hex(16)
    folders = {f"JUPYTER_{kind}_DIR": str(home / kind) for kind in ("CONFIG", "DATA", "RUNTIME")}
    offline = ["--LabApp.news_url=None", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    offline += ["--LabApp.extension_manager=readonly", "--no-browser", "--allow-root"]
    with subprocess.Popen(
        [installed / "jupyter", "lab", "--ip=127.0.0.1", "--port=0", *offline],
        cwd=home / "work",
        env=APART | folders | {"JUPYTER_TOKEN": token, "PATH": f"{installed}:{os.environ['PATH']}"},
        stdin=subprocess.DEVNULL,
    ) as server:
        try:
            wait_for(lambda: any((home / "RUNTIME").glob("jpserver-*.html")))
            port = json.loads(next((home / "RUNTIME").glob("jpserver-*.json")).read_bytes())["port"]
            yield f"http://127.0.0.1:{port}/lab/tree/start_here.ipynb?token={token}"
        finally:
            server.terminate()
            try:
                server.wait(20)
            except subprocess.TimeoutExpired:  # it can hang on a kernel that is still starting
                server.kill()


def choose(page, menu, entry):
    page.get_by_role("menuitem", name=menu, exact=True).click()
    page.locator(".lm-Menu-itemLabel").get_by_text(entry, exact=True).click()


def outputs(page, selector=""):
    return page.locator(f".jp-OutputArea-output {selector}")


def test_run_all_in_jupyterlab_shows_the_card_the_figures_and_the_verdict(opened):
    page = opened({})
    outputs(page).get_by_text("values, with checksum").wait_for()
    widths = outputs(page, "img").evaluate_all("images => images.map(image => image.naturalWidth)")
    assert len(widths) == 3 and min(widths) > 400
    assert outputs(page).first.text_content() and "The answer for" in outputs(page, "h2").inner_text()
    tables = outputs(page, "table").all_inner_texts()
    assert "lab-debian" in tables[0] and "memory_mib" in tables[0]
    assert any("verdict" in table and "podman" in table for table in tables)
    assert "Error" not in " ".join(outputs(page).all_inner_texts())


def test_an_interrupt_in_jupyterlab_leaves_the_runs_so_far_drawn(opened, lab):
    # The third run hangs.
    hanging = "Benchmark('job', 'echo >>/tmp/tally; [ $(wc -l </tmp/tally) -lt 3 ] || sleep 805; echo 7',"
    hanging += " {'events': Metric('1/s', '(7)')}, settings={'events': 0})"
    page = opened(
        {
            'boards = ""': 'boards = "lab-debian"',
            'inventory = ""': f"inventory = {str(lab.inventory)!r}",
            'repetitions = ""': "repetitions = 8",
            '"sysbench",': f"{hanging},",
            '["native", "docker"]': '["native"]',
        }
    )
    progress = outputs(page).get_by_text(re.compile(r" 2/\d+ runs"))
    progress.wait_for()
    wait_for(lambda: is_running(lab["lab-debian"], "sleep 805"))
    choose(page, "Kernel", "Interrupt Kernel")
    outputs(page).get_by_text("The study was interrupted").wait_for()
    text = " ".join(outputs(page).all_inner_texts())
    assert "Interrupted: cpu has only the runs that were finished" in text and "2 values" in text
    assert text.count("Error") == 1 and "Traceback" not in text
    assert outputs(page, "img").count() == 2 and progress.count() == 0
    assert leftovers(lab["lab-debian"]) == []
