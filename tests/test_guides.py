"""The guides' commands run on the lab, in their order, as a sudo user with no inventory.

Only the board's address is replaced, setup does not ask, and the measuring is shortened to `smoke`.
"""

import os
import re
import subprocess
from pathlib import Path

import pandas as pd
import pytest

import sbcvirt
from tests.helpers import BIN, CHECKOUT, leftovers, start_docker
from tests.manual import MANUAL, codes

EXAMPLE = "pi@raspberrypi.local"
# tests/test_new_user.py installs sbcvirt for real.
INSTALLING = re.compile(r"python3 -m venv |\. \.venv|pip install ")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, ssh_home):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("PATH", f"{BIN}:{os.environ['PATH']}")


@pytest.fixture
def board(lab, ssh_home, monkeypatch):
    hosts = f'Host 127.0.0.1\nIdentityFile "{lab.key}"\nUserKnownHostsFile "{lab.known_hosts}"\n'
    (ssh_home / "hosts").write_text(hosts, encoding="utf-8")
    monkeypatch.setenv("SBCVIRT_SUDO_PASSWORD", lab.password)
    with lab.extra("lab-guide", cpus=sorted(os.sched_getaffinity(0))[:2]) as started:
        yield started
        assert leftovers(started) == []


def on(board, text):
    return text.replace(EXAMPLE, f"tester@127.0.0.1:{board.port}")


def follow(guide, board=None, statuses=(0,)):
    """Run the guide's shell lines, and return what each printed."""
    printed = []
    for line in "".join(codes("sh", f"guide/{guide}")).splitlines():
        if INSTALLING.match(line) or line.startswith("#"):
            continue
        line = line.partition("  #")[0]
        if line.startswith("ssh "):  # ssh takes its settings from the account's home, whatever HOME says
            line = line.replace("ssh ", "ssh -F ~/.ssh/config ssh://", 1)
        if line.startswith("sbcvirt setup"):  # nobody is at the terminal
            line += " --yes"
        if line.startswith("sbcvirt run") and "--board" in line:
            line += " --profile smoke"
        line = on(board, line) if EXAMPLE in line else line
        done = subprocess.run(line, shell=True, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        assert done.returncode in statuses, f"{line}\n{done.stdout}\n{done.stderr}"
        printed.append(done.stdout)
    return printed


def platforms_in(folder):
    return set(sbcvirt.load(folder, tainted="keep").platform)


def report(folder):
    return Path(folder, "report.html").read_text(encoding="utf-8")


def test_your_first_measurement(board):
    answer = follow("first-measurement", board)
    assert platforms_in("results") == {"native", "lxc", "docker", "podman"}
    assert "Docker" in "".join(answer) and "<img" in report("results")


def test_reproducing_a_paper(board):
    follow("reproducing-a-paper", board)
    assert len(pd.read_csv("noronha/claims.csv")) == 8 and "<img" in report("report")
    assert set(sbcvirt.load("noronha", tainted="keep").experiment) == {"sysbench", "linpack", "stream"}
    assert platforms_in("docker") == {"native", "docker"}


def test_your_own_application(board, capsys):
    exec(on(board, "".join(codes("python", "guide/your-own-application"))), {})
    assert len(sbcvirt.summarize(sbcvirt.load("compression", tainted="keep"))) == 4
    assert Path("compression/figures/compression_fig01.png").exists()
    assert "Free Software Foundation" in capsys.readouterr().out
    start_docker(board)
    board.run((CHECKOUT / "tests" / "site_images.sh").read_text(encoding="utf-8").replace("site:", "app:"))
    follow("your-own-application", board)
    assert platforms_in("service") == platforms_in("job") == {"native", "lxc", "docker", "podman"}
    assert set(sbcvirt.load("versions", tainted="keep").image) == {"app:1", "app:2"}


def test_sweeps(board):
    Path("sweep.yml").write_text(on(board, *codes("yaml", "guide/sweeps")), encoding="utf-8")
    follow("sweeps", board)
    assert Path("cpu/summary.csv").exists() and not Path("cpu/report.html").exists()
    index = Path("sweep-results/index.html").read_text(encoding="utf-8")
    assert len(list(Path("sweep-results").rglob("report.html"))) == index.count("report.html") == 4


def test_nbval():
    assert [bool(re.search(r"\d+ passed", text)) for text in follow("nbval")].count(True) == 2


def test_ci(board):
    # Whether two short recordings differ is chance, and 3 is the status of a regression.
    printed = follow("ci", board, statuses=(0, 3))
    assert "overhead_percent,verdict" in printed[-1]


def test_troubleshooting(board):
    doctor, _ = follow("troubleshooting", board)
    text = Path("sbcvirt-bug-report.txt").read_text(encoding="utf-8")
    assert "overhead, quick profile" in doctor and "overhead, quick profile" in text and "tester" not in text


def test_no_guide_is_left_out():
    """tests/test_docs.py runs the two that need no board."""
    source = Path(__file__).read_text(encoding="utf-8")
    left = {page.stem for page in (MANUAL / "guide").glob("*.md") if f'follow("{page.stem}"' not in source}
    assert left == {"importing", "plotting"}
