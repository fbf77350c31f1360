"""What a reader sees of the report on a phone, and of a notebook's table on a laptop."""

import os
import shutil

import nbformat
import pytest
from playwright.sync_api import sync_playwright

import sbcvirt
from sbcvirt.report.page import write_report
from sbcvirt.support import resources
from tests.helpers import BIN
from tests.report.made_up import drawn_study, executed
from tests.test_new_user import jupyterlab

PHONE, LAPTOP = {"width": 390, "height": 800}, {"width": 1280, "height": 720}
OFFLINE = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
# The texts of those that are hidden, or that a box around them or the window cuts off at a side.
OUT_OF_VIEW = """elements => elements.filter(element => {
    const own = element.getBoundingClientRect();
    let cut = !element.checkVisibility() || own.left < 0 || own.right > innerWidth;
    for (let box = element.parentElement; box; box = box.parentElement) {
        const around = box.getBoundingClientRect();
        const clips = getComputedStyle(box).overflowX != "visible";
        cut ||= clips && (own.left < around.left || own.right > around.right);
    }
    return cut;
}).map(element => element.textContent)"""


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        assert os.environ.get("CI") != "true", "CI must have chromium"
        pytest.skip("chromium is not installed")
    with (
        sync_playwright() as driver,
        driver.chromium.launch(executable_path=chromium, args=OFFLINE) as started,
    ):
        yield started


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Of two studies, so that their figures are folded."""
    folder = tmp_path_factory.mktemp("report")
    for name in ("first", "second"):
        executed(folder / f"{name}.ipynb", drawn_study(folder, name))
    return write_report(folder).as_uri()


def test_a_phone_shows_every_verdict_and_the_answers_numbers(browser, report):
    page = browser.new_page(viewport=PHONE)
    page.goto(report)
    for summary in page.get_by_text("The numbers, with their tests").all():
        summary.click()
    for selector, texts in {
        ".claim .verdict .tag": ["holds", "fails"] * 2,
        ".claim .statement": ["1. LXC costs nothing in job", "2. LXC costs nothing in copy"] * 2,
        ".answer td .tag": ["equivalent", "slower"] * 2,
        ".answer td.number": ["+1.0%", "+50%"] * 2,
    }.items():
        assert [text.splitlines()[0] for text in page.locator(selector).all_inner_texts()] == texts
        assert page.locator(selector).evaluate_all(OUT_OF_VIEW) == []
    page.locator("details").evaluate_all("parts => parts.forEach(part => part.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_links_open_folded_parts_without_javascript(browser, report):
    page = browser.new_page(viewport=LAPTOP, java_script_enabled=False)
    page.goto(report)
    claim, figure = page.locator("#claim-2-second-2"), page.locator("#figure-2-second_fig02")
    line = page.locator("#answer-1-2")
    assert not figure.is_visible() and not line.is_visible()
    for start, end in ((claim, figure), (figure, line), (line, claim)):
        start.locator(f"a[href='#{end.get_attribute('id')}']").first.click()
        below_the_bar = page.locator("nav").bounding_box()["height"]
        assert end.is_visible() and below_the_bar <= end.bounding_box()["y"] < LAPTOP["height"]


def test_jupyterlab_on_a_laptop_shows_the_verdict_of_a_wide_table(browser, tmp_path):
    table = sbcvirt.show(sbcvirt.compare(sbcvirt.load(resources.SAMPLE / "before")))
    output = nbformat.v4.new_output("display_data", {"text/html": table._repr_html_()})
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("", outputs=[output])])
    notebook.metadata["kernelspec"] = {"name": "python3", "display_name": "Python 3"}
    (tmp_path / "work").mkdir()
    nbformat.write(notebook, tmp_path / "work" / "start_here.ipynb")  # the one that is opened
    with jupyterlab(BIN, tmp_path) as address, browser.new_page(viewport=LAPTOP) as page:
        page.set_default_timeout(300_000)
        page.goto(address)
        # The server can hang if it is stopped while its kernel starts.
        page.locator("#jp-main-statusbar").get_by_text("| Idle").wait_for()
        page.locator(".jp-OutputArea-output table").wait_for()
        page.locator(".jp-FileBrowser").wait_for()
        cells = page.locator(".jp-OutputArea-output td")
        verdicts = cells.filter(has_text="equivalent")
        assert verdicts.count() > 1 and verdicts.evaluate_all(OUT_OF_VIEW) == []
        assert cells.evaluate_all(OUT_OF_VIEW), "the table must be wider than the window"
