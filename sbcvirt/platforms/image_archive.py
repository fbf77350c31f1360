"""An image archive on the user's computer, written by `docker save`, `podman save` or an OCI export."""

import hashlib
import io
import json
import lzma
import posixpath
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from sbcvirt.support.errors import SbcvirtError

MOST_GIB = 2  # the whole archive is in memory while it is sent
_UNREADABLE = (OSError, EOFError, tarfile.TarError, zlib.error, lzma.LZMAError)
_NO_IMAGE = (LookupError, ValueError, TypeError, AttributeError, RecursionError)


class Archive:
    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.is_file():
            raise SbcvirtError(
                f"There is no image archive {path} on your computer. Check the path in the option `image`."
            )
        self._refuse_above(path.stat().st_size)
        with self._opened() as archive:
            if len(images := _images(archive)) != 1:
                raise SbcvirtError(
                    f"{path} contains {len(images)} images. Save only the one for the board's architecture."
                )
            self._config, self._layers = images[0]
            content = _member(archive, self._config).read()
            self.architecture: str = json.loads(content)["architecture"]
            self.size = sum(_member(archive, name).seek(0, io.SEEK_END) for name in set(self._layers))
        self._refuse_above(self.size)
        self.digest = f"sha256:{hashlib.sha256(content).hexdigest()}"

    def named(self, name: str) -> bytes:
        """Repack the archive with only this tag. Its original tags could overwrite the user's own."""
        config = f"{self.digest.removeprefix('sha256:')}.json"
        parts = {layer: f"{number}.tar" for number, layer in enumerate(self._layers)}
        manifest = [{"Config": config, "RepoTags": [name], "Layers": [parts[n] for n in self._layers]}]
        with self._opened() as archive, tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as copy:
            files = {new: _member(archive, old) for old, new in (parts | {self._config: config}).items()}
            for new, file in (files | {"manifest.json": io.BytesIO(json.dumps(manifest).encode())}).items():
                entry = tarfile.TarInfo(new)
                entry.size = file.seek(0, io.SEEK_END)
                file.seek(0)
                copy.addfile(entry, file)
        return packed.getvalue()

    def _refuse_above(self, size: int) -> None:
        if size > MOST_GIB * 2**30:
            raise SbcvirtError(
                f"{self.path} is over the limit of {MOST_GIB} GiB for an archive. Load it on the board "
                "yourself, and give its name as `image`."
            )

    @contextmanager
    def _opened(self) -> Iterator[tarfile.TarFile]:
        advice = "Save it with `docker save NAME -o FILE`, plain or compressed with gzip, xz or bzip2."
        try:
            with tarfile.open(self.path) as archive:
                yield archive
        except _UNREADABLE:
            raise SbcvirtError(f"{self.path} is not a tar file, or is incomplete. {advice}") from None
        except _NO_IMAGE:
            raise SbcvirtError(
                f"{self.path} does not contain a complete image. Note that `docker export` writes only a "
                f"container's files. {advice}"
            ) from None


def _images(archive: tarfile.TarFile) -> list[tuple[str, list[str]]]:
    """For each image, the names of its configuration and its layers."""
    if "manifest.json" in map(posixpath.normpath, archive.getnames()):
        return [(each["Config"], each["Layers"]) for each in json.load(_member(archive, "manifest.json"))]
    return _oci_images(archive, "index.json")


def _oci_images(archive: tarfile.TarFile, name: str) -> list[tuple[str, list[str]]]:
    def blob(descriptor: Any) -> str:
        return f"blobs/{descriptor['digest'].replace(':', '/')}"

    if "config" in (document := json.load(_member(archive, name))):
        return [(blob(document["config"]), list(map(blob, document["layers"])))]
    # Skip build attestations, which are listed as images for the OS "unknown".
    real = (each for each in document["manifests"] if each.get("platform", {}).get("os") != "unknown")
    return [image for each in real for image in _oci_images(archive, blob(each))]


def _member(archive: tarfile.TarFile, name: str) -> IO[bytes]:
    members = {posixpath.normpath(member.name): member for member in archive}
    if not (file := archive.extractfile(members[posixpath.normpath(name)])):
        raise KeyError(name)
    return file
