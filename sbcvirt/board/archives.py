"""The archives that a tool is built from: the user's own, or those that `sbcvirt setup` downloaded."""

import hashlib
import os
import posixpath
import tempfile
from http.client import HTTPException
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import urlopen

from sbcvirt.benchmarks.base import Tool
from sbcvirt.board.board import Board
from sbcvirt.support.errors import Unavailable

_TIMEOUT = 30


def gather(board: Board, tool: Tool) -> tuple[list[Path], dict[str, str | None]]:
    """The files at hand, and each glob that has none, with its URL if the board's kind has one."""
    found, absent = [], {}
    for glob, urls in tool.archives.items():
        url = urls if isinstance(urls, str) else urls.get(board.facts.userland)
        own = sorted(board.entry.tools.glob(glob)) if board.entry.tools else []
        if files := [file for file in [*own[::-1], *([_cached(url)] if url else [])] if file.is_file()]:
            found.append(files[0])
        else:
            absent[glob] = url
    return found, absent


def download(url: str) -> None:
    target = _cached(url)
    try:
        with urlopen(url, timeout=_TIMEOUT) as response:
            if response.headers.get_content_type() == "text/html":
                raise ValueError("the answer is a web page, not an archive")
            data = response.read()
        if not data:
            raise ValueError("the answer is empty")
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:  # never half a file in the cache
            (whole := Path(scratch, "whole")).write_bytes(data)
            whole.replace(target)
    except (OSError, HTTPException, ValueError) as error:
        raise Unavailable(
            f"This computer could not download {url} ({getattr(error, 'reason', error)}). Fetch it "
            "another way, and put it in the inventory's `tools` folder."
        ) from None


def _cached(url: str) -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or Path.home() / ".cache"
    folder = hashlib.sha256(url.encode()).hexdigest()[:12]
    return Path(home, "sbcvirt", "archives", folder, posixpath.basename(urlsplit(url).path))
