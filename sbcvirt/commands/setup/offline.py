"""Download files for a host with no internet, and send them over SSH. The host checks them itself."""

import posixpath
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import unquote
from urllib.request import urlopen

from sbcvirt.board.session import Session
from sbcvirt.support import shell

_TRIES = 3
_TIMEOUT = 30


class Courier:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._mirror = f"{session.spool}/packages/mirror/"
        self._asked: set[str] = set()
        self.troubles: dict[str, str] = {}  # by server; one that has failed is not tried again
        self.sent = 0

    def bring(self, wanted: str) -> bool:
        """Of the mirror's paths on each line, bring the first that exists. Returns whether any was new."""
        new = [line for line in dict.fromkeys(wanted.splitlines()) if line not in self._asked]
        self._asked.update(new)
        for line in new:
            for path in line.split():
                if (data := self._download(path)) is not None:
                    self._send(unquote(path), data)
                    break
        return bool(new)

    def _download(self, path: str) -> bytes | None:
        scheme, _, rest = path.removeprefix(self._mirror).partition("/")
        server = unquote(rest.partition("/")[0])
        # Any other path is a source on the host itself.
        if scheme not in ("http", "https") or server in self.troubles:
            return None
        for _ in range(_TRIES):
            try:
                with urlopen(f"{scheme}://{rest}", timeout=_TIMEOUT) as response:
                    return bytes(response.read())
            except (OSError, HTTPException, ValueError) as error:
                # Some servers answer 403 for a file that they do not have.
                if isinstance(error, HTTPError) and error.code in (403, 404):
                    return None
                cause = getattr(error, "reason", error)
        self.troubles[server] = (
            f"This computer cannot download from {server} ({cause}). Connect it to the internet, or set "
            f"{scheme}_proxy."
        )
        return None

    def _send(self, path: str, data: bytes) -> None:
        # A send that a lost link cut short may still be writing, so each try gets a new file.
        script = shell.call("mkdir", "-p", posixpath.dirname(path)) + shell.call("rm", "-f", path)
        self._session.run(f"{script}cat >{shell.word(path)}", data=data, seconds=1800)
        self.sent += len(data)
