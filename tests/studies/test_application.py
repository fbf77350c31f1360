"""application.ipynb, on its sample and on the lab."""

import os

import sbcvirt
from tests.helpers import CHECKOUT, cli, leftovers, start_docker
from tests.studies.in_process import run_cells


def test_the_sample_has_a_service_a_job_and_two_images():
    found, figures = run_cells("application")
    assert set(figures) == {("service", ""), ("versions", "")}
    assert set(found["served"].dropna(subset="value").metric) >= set(found["shown"])
    assert found["said"]["The image site:2"].startswith("against site:1: slower")
    assert "first.txt" in repr(sbcvirt.load_run(found["study"], found["timed"].run_id[0]))


def test_it_runs_to_its_end_without_images():
    found, figures = run_cells("application", draw=False, experiments="job")
    assert found["names"] == [] and ("versions", "") not in figures


def test_it_runs_on_the_lab_and_its_gate_catches_an_image_that_does_not_serve(lab, tmp_path):
    with lab.extra("lab-site", cpus=sorted(os.sched_getaffinity(0))[:2]) as board:
        start_docker(board)
        board.run((CHECKOUT / "tests" / "site_images.sh").read_text(encoding="utf-8"))
        board.run("""printf 'FROM site:1\\nCMD ["/absent"]\\n' | docker build -q -t site:broken -""")
        where = ["--board", board.name, "--inventory", lab.inventory, "--out", tmp_path, "--tainted", "keep"]
        flags = ["--profile", "smoke", "--platform", "native,docker", "-p", "images", "site:1,site:broken"]
        done = cli("run", "application", *where, *flags)
        assert done.returncode == 0, done.stderr
        assert leftovers(board) == []
    rows = sbcvirt.load(tmp_path, tainted="keep")
    assert set(rows.experiment) == {"service", "job", "versions"} and "The image site:broken" in done.stdout
    gate = cli("compare", tmp_path, "--baseline", "image=site:1", "--fail-on", "slower")
    assert gate.returncode == 3 and "site:broken" in gate.stderr
