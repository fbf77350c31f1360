"""The user's own image: find it, load it into the engine, and give the flags that start a container."""

import json
import os
import re
import shlex
from pathlib import Path
from typing import Any

from sbcvirt.board.board import Board
from sbcvirt.board.session import Session, StepFailed
from sbcvirt.platforms.image_archive import Archive
from sbcvirt.support import shell
from sbcvirt.support.errors import SbcvirtError
from sbcvirt.support.threads import cached_property

_IS_FILE = re.compile(r"^([/~.]|[A-Za-z]:[\\/])|^[^:]*\.(tar(\.\w+)?|tgz)$")
_PART = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_HOST = r"(?:localhost|[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)+|[A-Za-z0-9-]+(?=:))(?::[0-9]+)?/"
_REFERENCE = re.compile(
    rf"(?P<host>{_HOST})?{_PART}(?:/{_PART})*(?::\w[\w.-]{{0,127}})?(?:@sha256:[0-9a-f]{{64}})?", re.ASCII
)
_REPOSITORY = "localhost/sbcvirt-image"
_SHELL = "/sbcvirt/shell/bin"
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"  # for an image that sets no PATH
# The image architectures that each kernel architecture can run.
_RUNS = {"x86_64": "amd64 386", "i686": "386", "aarch64": "arm64 arm", "armv7l": "arm", "armv6l": "arm"}


def checked(value: object) -> str:
    """Check the option `image`, and return it as text. A Path always means an archive."""
    if isinstance(value, Path):
        return text if _IS_FILE.search(text := str(value)) else f"./{text}"
    if not isinstance(value, str) or not (_IS_FILE.search(value) or _REFERENCE.fullmatch(value)):
        raise SbcvirtError(
            f"{value!r} is not a valid image. Give a name in lower case, such as 'myapp:1.2', or the path "
            "of an archive on your computer, such as './myapp.tar'."
        )
    return value


class OwnImage:
    """An image of the user's. The parameter `library` is the text of the engine's shell functions."""

    def __init__(self, board: Board, reference: str) -> None:
        self._board, self.reference = board, reference
        self.name = ""  # the image's name in the engine, once it is loaded
        self._found: dict[str, Any] = {}  # the engine's description
        self._digest = self._in_registry = ""

    @cached_property
    def _archive(self) -> Archive | None:
        path = os.path.expanduser(self.reference)  # noqa: PTH111  # Path's own raises for an unknown user
        return Archive(Path(path)) if _IS_FILE.search(self.reference) else None

    def check(self) -> None:
        if self._archive:
            self._check_architecture(self._archive.architecture)

    def space(self) -> int:
        """The bytes needed for the archive, the engine's copy of it, and the unpacked layers."""
        return 3 * self._archive.size if self._archive and not self.name else 0

    def digest(self, library: str) -> str | None:
        """The image's digest, if it can be found without asking a registry."""
        if self._archive:
            return self._archive.digest
        found = self._board.run(library + shell.call("find_image", self.reference) + 'echo "$found"')
        return found.strip() or None

    def fetch(self, session: Session, library: str) -> None:
        """Load or pull the image. The engine must be running."""
        library += "use_engine\n"
        if self.name and session.run(f"{library}! has_image {self.name} || echo yes"):
            return
        if self._archive:
            name = f"{_REPOSITORY}:{self._archive.digest.removeprefix('sha256:')[:16]}"
            script = f"is_users {self._archive.digest}\n"  # this sets $name in both cases
            if not session.run(f'{library}{script}! has_image "$name" || echo yes'):
                file = f"{session.scratch}/image.tar"
                # After a lost connection, the earlier transfer may still be writing. So use a new file.
                sending = shell.assign({"file": file}) + 'mkdir -p "${file%/*}"; rm -f "$file"; cat >"$file"'
                session.run(sending, data=self._archive.named(name), seconds=3600)
                script += shell.call("load_archive", file)
        else:
            parts = _REFERENCE.fullmatch(self.reference)
            whole = self.reference if parts and parts["host"] else f"docker.io/{self.reference}"
            script = shell.call("fetch_image", self.reference, whole)
        try:
            outcome = session.step(f"get the image {self.reference}", f"{library}{script}open_image\n", 3600)
        except StepFailed as error:
            raise SbcvirtError(str(error)) from None  # trying again in a later run would fail too
        (self._found,) = json.loads(outcome.text("about_image"))
        self._check_architecture(self._found["Architecture"])
        self.name = outcome.text("name").strip()
        self._digest = self._archive.digest if self._archive else outcome.text("digest").strip()
        self._in_registry = " ".join(sorted({n.partition("@")[2] for n in outcome.text("registry").split()}))

    @property
    def size(self) -> int:
        return int(self._found["Size"])

    def flags(self) -> list[str]:
        config = self._found.get("Config") or {}
        path = shell.pairs("\n".join(config.get("Env") or [])).get("PATH", _PATH)
        variables = {
            "PATH": f"{path}:{_SHELL}",
            "SBCVIRT_WORKDIR": config.get("WorkingDir") or "",
            "SBCVIRT_ENTRYPOINT": shlex.join(config.get("Entrypoint") or []),
            "SBCVIRT_CMD": shlex.join(config.get("Cmd") or []),
        }
        return [f"--env={name}={value}" for name, value in variables.items()]

    def describe(self) -> dict[str, Any]:
        found = {"root": "image", "image_digest": self._digest}
        return found | ({"registry_digest": self._in_registry} if self._in_registry else {})

    def _check_architecture(self, built_for: str) -> None:
        """Refuse an image for another architecture. With binfmt, it would silently run in an emulator."""
        machine = self._board.facts.architecture
        if built_for not in (runs := _RUNS.get(machine, machine).split()):
            raise SbcvirtError(
                f"The image {self.reference} is built for {built_for}, and {self._board.name} is {machine}. "
                f"Build it with `--platform linux/{runs[0]}`."
            )
