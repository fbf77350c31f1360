"""Downloads for a host with no internet, from servers that misbehave."""

import base64
import gzip
import http.server
import os
import threading
from types import SimpleNamespace

import pytest

from sbcvirt.commands.setup.offline import OfflineMirror

WHOLE = b"200 OK\r\nContent-Length: 4\r\n\r\ndata"
CUT_OFF = WHOLE[:-2]
BUSY = b"503 Busy\r\nRetry-After: 3600\r\n\r\n"
MOVED = b"302 Found\r\nLocation: /other\r\n\r\n"


@pytest.fixture
def server(monkeypatch):
    """Gives its `answers` in order, and keeps each request in `asked`."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self)
            self.wfile.write(b"HTTP/1.0 " + server.answers.pop(0))

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.address = [], f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def fetch(address, *names):
    """What is sent to the host, which wants the first of these files that exists, and the errors."""
    sent = []
    mirror = OfflineMirror(SimpleNamespace(spool="/s", run=lambda _, data, seconds: sent.append(data)))
    mirror.fetch(" ".join(f"/s/packages/mirror/http/{address.replace(':', '%3a')}/{name}" for name in names))
    return sent, "".join(mirror.errors.values())


@pytest.mark.parametrize("before", [[CUT_OFF], [BUSY], [MOVED] * 4])
def test_a_download_outlasts_faults_and_redirects(server, before):
    server.answers = [*before, WHOLE]
    assert fetch(server.address, "a") == ([b"data"], "")


@pytest.mark.parametrize(("answer", "cause"), [(BUSY, "503"), (CUT_OFF, "2 more expected")])
def test_a_server_is_given_up_after_three_failures(server, answer, cause):
    server.answers = [answer] * 3 + [WHOLE]
    sent, error = fetch(server.address, "a", "b")
    assert (sent, server.answers) == ([], [WHOLE])
    assert f"cannot download from {server.address}" in error and cause in error


@pytest.mark.parametrize("status", [b"403", b"404"])
def test_a_missing_file_leads_to_the_next_choice(server, status):
    server.answers = [status + b" No\r\n\r\n", WHOLE]
    assert fetch(server.address, "a.xz", "a.gz") == ([b"data"], "")
    assert [request.path for request in server.asked] == ["/a.xz", "/a.gz"]


def test_a_file_is_not_unpacked_on_the_way(server):
    packed = gzip.compress(b"data")
    server.answers = [b"200 OK\r\nContent-Encoding: gzip\r\n\r\n" + packed]
    assert fetch(server.address, "a.gz") == ([packed], "")


@pytest.mark.parametrize("scheme", ["http://", ""])
def test_the_proxy_variables_are_honoured(server, monkeypatch, unused_port, scheme):
    server.answers, closed = [WHOLE, WHOLE], f"127.0.0.1:{unused_port}"
    monkeypatch.setenv("http_proxy", f"{scheme}me:p%40ss@{server.address}")
    assert fetch(closed, "a") == ([b"data"], "")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert fetch(server.address, "b") == ([b"data"], "")
    assert "Connection refused" in fetch(closed, "a")[1]
    assert [(request.path, request.headers["Proxy-Authorization"]) for request in server.asked] == [
        (f"http://{closed}/a", f"Basic {base64.b64encode(b'me:p@ss').decode()}"),
        ("/b", None),
    ]
