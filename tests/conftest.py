"""The boards that tests measure on (see tests/lab), and the markers that follow from them."""

import io
import os
import socket
import sys

import pytest

from sbcvirt.board import secrets
from tests import shared_machine
from tests.lab import Lab, needs
from tests.local_board import LocalBoard

LAB_FIXTURES = {"lab", "arm_board", "stock_board"}
# What `make test-quick` leaves out, besides the lab's tests: folders, files and tests under tests/.
LONG = (
    # Notebooks in kernels, JupyterLab and wheels
    "commands/sweep/test_sweep.py",
    "commands/test_doctor_plan.py",
    "commands/test_run.py",
    "importing/test_notebooks.py",
    "measure/test_resume.py::test_two_processes",
    "notebook/",
    "output/test_folder.py",
    "study/test_kernel_state.py",
    "test_guides.py",
    "test_new_user.py",
    # Many figures
    "figures/",
    "report/test_answer.py",
    "report/test_page.py",
    "studies/",
    # Simulations, long series of runs, and random or very large input
    "analysis/test_pairing.py::test_the_simulated_budget",
    "analysis/test_simulations.py",
    "analysis/test_trimming.py::test_trimming_depends_on_neither",
    "benchmarks/test_parsers.py::test_no_prefix",
    "benchmarks/test_properties.py",
    "experiment/test_stopping.py::test_each_configuration",
    "experiment/test_stopping.py::test_it_takes_few_runs",
    "importing/test_damage.py::test_random_damage",
    "support/test_shell.py::test_values_stay_text",
    "test_limits_of_input.py",
    # Real benchmarks, and a new Python for each case
    "benchmarks/test_commands.py",
    "test_cli.py::test_imports_stay_light",
)


@pytest.fixture(scope="session")
def lab():
    """lab-debian, lab-busybox and lab-peer."""
    if reason := needs.why_no_namespace_boards():
        pytest.skip(reason)
    with Lab.temporary() as started:
        yield started


@pytest.fixture(scope="session")
def arm_board():
    """lab-arm, in a lab of its own with a peer."""
    yield from emulated("lab-arm")


@pytest.fixture(scope="module")
def stock_board():
    """lab-stock as its image comes, in a lab of its own with a peer."""
    yield from emulated("lab-stock")


def emulated(name):
    if reason := needs.why_no_emulated_board(name):
        pytest.skip(reason)
    with Lab.temporary([name, "lab-peer"]) as started:
        yield started[name]


@pytest.fixture(scope="session")
def new_local(tmp_path_factory):
    """Makes a `local` with a workdir of its own. A fixture that serves a whole file calls this."""
    if sys.platform != "linux":
        pytest.skip("`local` must be Linux")
    return lambda: LocalBoard(tmp_path_factory.mktemp("local"))


@pytest.fixture
def local(new_local):
    """This machine as the board `local`."""
    return new_local()


@pytest.fixture
def unused_port():
    """A loopback port that refuses connections: it is ours, and nothing listens."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@pytest.fixture
def impatient(monkeypatch):
    """A silent link is given up after a second or two."""
    monkeypatch.setattr("sbcvirt.board.ssh.login.CONNECT_SECONDS", 4)
    monkeypatch.setattr("sbcvirt.board.link.PROBE_SECONDS", 0.3)
    monkeypatch.setattr("sbcvirt.board.link.SILENCE_SECONDS", 1)


@pytest.fixture
def ssh_home(tmp_path, monkeypatch, pytestconfig):
    """A user's ~/.ssh with no keys, no agent, no secrets and nobody at the terminal."""
    folder = tmp_path / "home" / ".ssh"
    folder.mkdir(parents=True)
    # ssh takes its defaults from the account's home, whatever HOME says.
    (folder / "config").write_text(
        f'Include "{folder}/hosts*"\n'
        f'Host *\nUserKnownHostsFile "{folder}/known_hosts"\nIdentityFile "{folder}/id"\n',
        encoding="utf-8",
    )
    monkeypatch.setenv("HOME", str(folder.parent))
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath))
    for name in list(os.environ):
        if name == "SSH_AUTH_SOCK" or name.startswith(("SBCVIRT_PASS", "SBCVIRT_SUDO", "SBCVIRT_INVENTORY")):
            monkeypatch.delenv(name)
    monkeypatch.setattr(secrets, "_typed", {})
    monkeypatch.setattr(secrets, "_declined", set())
    monkeypatch.setattr(sys, "stdin", io.StringIO())
    return folder


def pytest_make_parametrize_id(val, argname):
    """Bytes stay out of test names: gzip's hold the time, and xdist's workers must agree on every name."""
    return argname if isinstance(val, bytes) else None


def fixtures_of(item):
    return getattr(item, "fixturenames", ())


def group_of(item):
    """The tests of a group run in one worker, one after another."""
    if "arm_board" in fixtures_of(item):
        return "arm"  # it is booted once
    if "new_local" in fixtures_of(item):
        return "local"  # a machine takes one session at a time, whatever the workdir
    return item.path.name  # a file's fixtures and a notebook's kernel are made once


def pytest_configure(config):
    config.addinivalue_line("markers", "long: needs no lab, but takes too long for `make test-quick`")


# First, so that `-m lab` and xdist see the markers.
@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    if needs.why_no_namespace_boards() == needs.NO_CGROUP_V1:
        config.hook.pytest_deselected(items=[item for item in items if "lab" in fixtures_of(item)])
        items[:] = [item for item in items if "lab" not in fixtures_of(item)]
    for item in items:
        if LAB_FIXTURES.intersection(fixtures_of(item)):
            item.add_marker(pytest.mark.lab)
        if item.nodeid.removeprefix("tests/").startswith(LONG):
            item.add_marker(pytest.mark.long)
        item.add_marker(pytest.mark.xdist_group(group_of(item)))
    # The groups that take longest start first.
    longest = ("stock_board", "arm_board", "new_local", "test_guides.py", "test_gamess2023.py")
    items.sort(key=lambda item: [name not in (*fixtures_of(item), item.path.name) for name in longest])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Not a fixture, since those of a whole file measure too."""
    with pytest.MonkeyPatch.context() as patch:
        if "new_local" in fixtures_of(item):
            # A developer's machine may also throttle or swap.
            patch.setattr("sbcvirt.board.health.conclude", lambda *_: ("unknown", "unknown"))
            patch.setenv("PYTHONSTARTUP", shared_machine.__file__)
        elif item.get_closest_marker("lab") and not item.get_closest_marker("sees_load"):
            patch.setattr("sbcvirt.board.health.conclude", shared_machine.conclude)
            patch.setenv("PYTHONSTARTUP", shared_machine.__file__)
        return (yield)


def pytest_terminal_summary(terminalreporter):
    if needs.why_no_namespace_boards() == needs.NO_CGROUP_V1:
        terminalreporter.write_line(f"Some tests were left out: {needs.NO_CGROUP_V1}.")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """In CI, a lab that cannot start must not pass for a green run."""
    report = yield
    skipped = report.skipped and not hasattr(report, "wasxfail")
    if skipped and os.environ.get("CI") == "true" and item.get_closest_marker("lab"):
        report.outcome = "failed"
        report.longrepr = f"A lab test may not be skipped in CI. {report.longrepr[2]}"
    return report
