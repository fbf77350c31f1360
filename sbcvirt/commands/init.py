"""`sbcvirt init`: a folder of notebooks and examples, to edit."""

from pathlib import Path

from sbcvirt.support import resources
from sbcvirt.support.errors import SbcvirtError


def copy_into(folder: Path) -> list[Path]:
    """Returns the files that were there already with other contents. They stay as they are."""
    sources = [*sorted(resources.NOTEBOOKS.glob("*.ipynb")), *sorted(resources.EXAMPLES.glob("*.*"))]
    kept = []
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for source in sources:
            target = folder / source.name
            if not target.exists() and not target.is_symlink():
                # Whole or not at all, since a second try keeps what it finds.
                (draft := folder / f".{source.name}.new").write_bytes(source.read_bytes())
                draft.replace(target)
            elif not target.is_file() or target.read_bytes() != source.read_bytes():
                kept.append(target)
    except OSError as error:
        raise SbcvirtError(f"Cannot write in {folder}: {error.strerror}. Name another folder.") from None
    return kept
