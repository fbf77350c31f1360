"""Fixtures for the stand-in boards. See docs/lab.md."""

import io
import os
import socket
import sys

import pytest

from sbcvirt.board import secrets
from tests import shared_machine
from tests.lab import Lab, needs

LAB_FIXTURES = {"lab", "arm_board", "stock_board"}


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


# First, so that `-m lab` and xdist see the markers.
@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    if needs.why_no_namespace_boards() == needs.NO_CGROUP_V1:
        config.hook.pytest_deselected(items=[item for item in items if "lab" in fixtures_of(item)])
        items[:] = [item for item in items if "lab" not in fixtures_of(item)]
    for item in items:
        if LAB_FIXTURES.intersection(fixtures_of(item)):
            item.add_marker(pytest.mark.lab)
        # One worker boots the emulated board, and one runs a file's fixtures or a notebook's kernel.
        item.add_marker(
            pytest.mark.xdist_group("arm" if "arm_board" in fixtures_of(item) else item.path.name)
        )
    # The emulated boards' tests take longest, so they start first.
    items.sort(key=lambda item: [name not in fixtures_of(item) for name in ("stock_board", "arm_board")])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Not a fixture, since those of a whole file measure too."""
    with pytest.MonkeyPatch.context() as patch:
        if item.get_closest_marker("lab") and not item.get_closest_marker("sees_load"):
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
