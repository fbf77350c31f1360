"""`sbcvirt init`: a folder of notebooks and examples, to edit."""

from pathlib import Path

from sbcvirt.support import resources
from sbcvirt.support.errors import SbcvirtError
from sbcvirt.support.files import write_atomically


def copy_into(folder: Path) -> list[Path]:
    """Returns the files that already existed with other contents. They are not replaced."""
    sources = [*sorted(resources.NOTEBOOKS.glob("*.ipynb")), *sorted(resources.EXAMPLES.glob("*.*"))]
    kept = []
    try:
        for source in sources:
            target = folder / source.name
            if not target.exists() and not target.is_symlink():
                # A half-written file would never be repaired, because a second `init` keeps existing files.
                write_atomically(target, source.read_bytes())
            elif not target.is_file() or target.read_bytes() != source.read_bytes():
                kept.append(target)
    except OSError as error:
        raise SbcvirtError(f"Cannot write in {folder}: {error.strerror}. Name another folder.") from None
    return kept
