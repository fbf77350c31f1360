"""Files on your computer: atomic writes, and the cache folder."""

import os
import secrets
from pathlib import Path

from platformdirs import user_cache_path


def write_atomically(file: Path, content: bytes) -> None:
    """Write completely or not at all, even in a power cut or with several writers. Creates the folder too."""
    file.parent.mkdir(parents=True, exist_ok=True)
    # tempfile is not used, because only the owner can read the files that it creates.
    draft = file.with_name(f".sbcvirt-draft-{secrets.token_hex(4)}")
    try:
        with draft.open("wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def cache_folder() -> Path:
    return user_cache_path("sbcvirt", appauthor=False, opinion=False)
