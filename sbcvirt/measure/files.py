"""Read the files that files.sh printed."""

import io
from typing import Any


def unpack(printed: bytes) -> dict[str, Any]:
    """Return the keys to add to a process's output: its `files`, and the names that were `too_large`."""
    stream, files, too_large = io.BytesIO(printed), {}, []
    while line := stream.readline().decode(errors="surrogateescape"):
        size, _, name = line.removesuffix("\n").partition(" ")
        if size.isdecimal():
            files[name] = stream.read(int(size)).decode(errors="surrogateescape")
        elif size == "-":
            too_large.append(name)
    return {key: found for key, found in (("files", files), ("too_large", too_large)) if found}
