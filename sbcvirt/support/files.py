"""Files on this computer: writing one whole, and where the cache is."""

import os
import secrets
from pathlib import Path

from platformdirs import user_cache_path


def write_atomically(file: Path, content: bytes) -> None:
    """Whole or not at all, even at a power cut or with several writers at once. Makes the folder too."""
    file.parent.mkdir(parents=True, exist_ok=True)
    # Not tempfile's, which only its owner could read.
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
