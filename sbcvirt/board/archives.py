"""The archives that a tool is built from: the user's own, or those that `sbcvirt setup` downloaded."""

import hashlib
import posixpath
from http.client import HTTPException
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import urlopen

from sbcvirt.benchmarks.base import Tool
from sbcvirt.board.board import Board
from sbcvirt.support.errors import Unavailable
from sbcvirt.support.files import cache_folder, write_atomically

_TIMEOUT = 30


def gather(board: Board, tool: Tool) -> tuple[list[Path], dict[str, str | None]]:
    """The archives on your computer, and each glob with no match, with its URL for this board, if any."""
    found, absent = [], {}
    for glob, urls in tool.archives.items():
        url = urls if isinstance(urls, str) else urls.get(board.facts.userland)
        own = sorted(board.entry.tools.glob(glob)) if board.entry.tools else []
        candidates = [*reversed(own), _cached(url)] if url else reversed(own)
        if files := [file for file in candidates if file.is_file()]:
            found.append(files[0])
        else:
            absent[glob] = url
    return found, absent


def download(url: str) -> None:
    try:
        # This does not use urllib3, because a tool's URL may also start with ftp: or file:.
        with urlopen(url, timeout=_TIMEOUT) as response:
            if response.headers.get_content_type() == "text/html":
                raise ValueError("the server sent a web page, not an archive")
            data = response.read()
        if not data:
            raise ValueError("the server sent an empty file")
        write_atomically(_cached(url), data)
    except (OSError, HTTPException, ValueError) as error:
        raise Unavailable(
            f"Your computer could not download {url} ({getattr(error, 'reason', error)}). Download it "
            'in another way, put it in a folder, and set tools = "FOLDER" for the board in boards.toml.'
        ) from None


def _cached(url: str) -> Path:
    folder = hashlib.sha256(url.encode()).hexdigest()[:12]
    return cache_folder() / "archives" / folder / posixpath.basename(urlsplit(url).path)
