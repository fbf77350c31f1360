"""Download files for a host with no internet, and send them over SSH. The host verifies them itself."""

import posixpath
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass

import urllib3

from sbcvirt.board.session import Session
from sbcvirt.support import shell

_TIMEOUT = 30
# A server's Retry-After header is ignored, because it may ask for a wait of hours.
_RETRIES = urllib3.Retry(
    connect=2, read=2, status=2, other=2, status_forcelist=range(500, 600), respect_retry_after_header=False
)


class OfflineMirror:
    """A folder on the host that replaces its package sources."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._folder = f"{session.spool}/packages/mirror/"
        self._asked: set[str] = set()
        self.errors: dict[str, str] = {}  # by server; one that has failed is not tried again
        self.sent = 0

    def fetch(self, wanted: str) -> bool:
        """Each line has alternative paths. Fetch the first that exists. Returns whether any line was new."""
        new = [line for line in dict.fromkeys(wanted.splitlines()) if line not in self._asked]
        self._asked.update(new)
        for line in new:
            for path in line.split():
                if (data := self._download(path)) is not None:
                    self._send(unquote(path), data)
                    break
        return bool(new)

    def _download(self, path: str) -> bytes | None:
        scheme, _, address = path.removeprefix(self._folder).partition("/")
        quoted_server, _, file = address.partition("/")
        server = unquote(quoted_server)
        # Any other path is a source on the host itself.
        if scheme not in ("http", "https") or server in self.errors:
            return None
        url = f"{scheme}://{server}/{file}"
        try:
            with _pool(scheme, server) as pool:
                # Some servers label a .gz file as compressed in transit. It must stay as it is.
                response = pool.request("GET", url, retries=_RETRIES, timeout=_TIMEOUT, decode_content=False)
        except urllib3.exceptions.HTTPError as error:
            reason = getattr(error, "reason", error)
            cause = reason.__cause__ or reason
        else:
            if response.status == 200:
                return response.data
            if response.status in (403, 404):  # some servers answer 403 for a file that they do not have
                return None
            cause = response.reason
        self.errors[server] = (
            f"Your computer cannot download from {server} ({cause}). Connect it to the internet, or set the "
            f"environment variable {scheme}_proxy."
        )
        return None

    def _send(self, path: str, data: bytes) -> None:
        # An upload on a lost connection may still be writing, so each attempt uses a new file.
        script = shell.call("mkdir", "-p", posixpath.dirname(path)) + shell.call("rm", "-f", path)
        self._session.run(f"{script}cat >{shell.word(path)}", data=data, seconds=1800)
        self.sent += len(data)


def _pool(scheme: str, server: str) -> urllib3.PoolManager:
    """urllib3 does not read http_proxy, https_proxy and no_proxy itself."""
    proxy = getproxies().get(scheme)
    if not proxy or proxy_bypass(server):
        return urllib3.PoolManager()
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    login = unquote(urllib3.util.parse_url(proxy).auth or "")
    return urllib3.ProxyManager(proxy, proxy_headers=urllib3.make_headers(proxy_basic_auth=login))
