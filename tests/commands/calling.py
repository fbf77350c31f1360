"""Run sbcvirt's commands in this process, which saves their start-up."""

import contextlib
import functools
import http.server
import threading
from typing import NamedTuple

from click.testing import CliRunner

from sbcvirt import cli
from sbcvirt.support.errors import SbcvirtError
from tests.helpers import write_notebook

# Every file's name, size and time. Any SSH login writes /run/motd.dynamic.
FILES = """
find / /run /var/lib /var/tmp -xdev ! -path /run ! -path '/run/motd.*' -printf '%p %s %T@\\n' | sort | cksum
"""


class Answer(NamedTuple):
    out: str
    said: str
    error: str


def sbcvirt(*arguments):
    result = CliRunner().invoke(cli.sbcvirt, list(map(str, arguments)))
    if result.exception and not isinstance(result.exception, SbcvirtError):
        raise result.exception
    return Answer(result.stdout, result.stderr, str(result.exception or ""))


def study_needing(folder, *programs, systems="['native']", options=""):
    """A notebook with an experiment for each program."""
    return write_notebook(
        folder / "needs.ipynb",
        f"declared = [study.experiment(p, Benchmark(p, 'echo 1', {{'n': Metric('count', '(1)')}}, needs=[p], "
        f"{options}), systems={systems}, repetitions=1) for p in {programs!r}]",
    )


@contextlib.contextmanager
def serving(folder):
    """A web server that only the controller can reach. Yields its address."""

    class Quiet(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    handler = functools.partial(Quiet, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
