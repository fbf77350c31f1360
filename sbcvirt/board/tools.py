"""Get each program onto a board: it is already installed, sent from your computer, or built there."""

import hashlib
import platform
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from sbcvirt.benchmarks.base import Tool
from sbcvirt.benchmarks.programs import C_PACKAGES
from sbcvirt.board import archives
from sbcvirt.board.board import Board
from sbcvirt.board.entry import BoardEntry
from sbcvirt.board.secrets import without_secrets
from sbcvirt.board.session import Session
from sbcvirt.support import shell
from sbcvirt.support.codes import Gap
from sbcvirt.support.errors import SbcvirtError, Unavailable

INSTALL_COMMANDS = {"apt": "apt-get install", "opkg": "opkg install", "apk": "apk add"}
COMPILER = Tool("cc", packages=C_PACKAGES)
_MARK = "sbcvirt-checksum "
_IN_TOOLS_FOLDER = "in the folder that `tools` names in boards.toml"


class MissingTool(Unavailable):
    """`short` is the message for `doctor`, which prints one `sbcvirt setup` command for all tools."""

    code = Gap.MISSING_TOOL

    def __init__(self, board: Board, tool: Tool) -> None:
        self.board, self.program, self.note = board.name, tool.program, tool.note
        self.packages = packages_of(board, COMPILER if tool.source else tool)
        self.setup_helps = bool(self.packages)
        other_ways = [f"put a copy that is built for it {_IN_TOOLS_FOLDER}"]
        if tool.source:
            cause = f"{board.name} has no compiler to build {tool.program}."
            other_ways.insert(0, "set `compiler` in boards.toml to a cross compiler")
        else:
            cause = f"{tool.program} is not installed on {board.name}."
        if self.packages:
            names = " ".join(self.packages)
            if "|" in names:
                package = f"This installs {names.replace('|', ' or ')}."
            else:
                install = INSTALL_COMMANDS[package_manager(board) or ""]
                package = f"Or run `{install} {names}` on {board.name} as root."
            advice = f"{_run_setup(board)}. {package} You can also {', or '.join(other_ways)}."
            self.short = f"{cause} Run the command below. {package} {tool.note}".strip()
        else:
            advice = f"Install {'one' if tool.source else 'it'} there, or {', or '.join(other_ways)}."
            self.short = f"{cause} {advice} {tool.note}".strip()
        super().__init__(f"{cause} {advice} {tool.note}".strip())


class MissingParts(MissingTool):
    """A tool is built from archives, and an archive or a program for the build is missing."""

    def __init__(self, board: Board, tool: Tool, absent: dict[str, str | None], builders: list[Tool]) -> None:
        self.board, self.packages, self.program = board.name, [], tool.program
        self.urls = [url for url in absent.values() if url]
        can_download = all(absent.values())
        self.build_packages = [name for builder in builders for name in packages_of(board, builder)]
        self.setup_helps = can_download if absent else bool(self.build_packages)

        def message(run_setup: str) -> str:
            words = [f"{tool.program} is not on {board.name}."]
            if absent:
                words.append(
                    (f"{run_setup}. This downloads it. Or put" if can_download else "Put")
                    + f" {' and '.join(absent)} {_IN_TOOLS_FOLDER}."
                )
            if builders:
                words.append(f"Building it needs {', '.join(b.program for b in builders)} there.")
                if not absent:
                    words.append(f"{run_setup}." if self.build_packages else "Install what is missing.")
            return " ".join([*words, tool.note]).strip()

        self.short = message("Run the command below")
        Unavailable.__init__(self, message(_run_setup(board)))


def _run_setup(host: Board) -> str:
    """The study is not known here. Without --study, setup covers only the studies in `all`."""
    command = (
        "`sbcvirt setup` for the board that uses this peer" if host.is_peer else host.entry.command("setup")
    )
    return f"Run {command}, and add --study with your study's name or path"


@dataclass(frozen=True)
class Supply:
    """Where a program comes from: its `path` if it is installed, or else the `files` to send."""

    tool: Tool
    path: str | None = None
    files: dict[str, bytes] = field(default_factory=dict, repr=False)
    digest: str = ""  # of the installed program, or of its files

    @property
    def checksum(self) -> str:
        return _short(self.digest)

    @property
    def size(self) -> int:
        return sum(map(len, self.files.values()))


def package_manager(board: Board) -> str | None:
    programs = board.facts.programs
    return next((name for name, line in INSTALL_COMMANDS.items() if line.split()[0] in programs), None)


def packages_of(board: Board, tool: Tool) -> list[str]:
    """The tool's packages. `A|B` means either one; `setup` chooses when it has read the package lists."""
    # OpenWrt kept its own names when it changed from opkg to apk.
    names = "opkg" if "uci" in board.facts.programs else package_manager(board) or ""
    found = tool.packages.get(names, "") if package_manager(board) else ""
    return found.replace("{kernel}", board.facts.kernel).split()


def as_tools(needs: Iterable[str | Tool]) -> list[Tool]:
    """A string means a program whose package has the same name."""
    return [
        need if isinstance(need, Tool) else Tool(need, packages=dict.fromkeys(INSTALL_COMMANDS, need))
        for need in needs
    ]


def use(tools: Sequence[Tool]) -> str:
    """Shell that puts the tools on PATH, wherever it runs."""
    return shell.library("board/tools") + "".join(
        shell.call("use_tool", t.program, *t.folders) for t in tools
    )


def print_checksums(tools: Sequence[Tool]) -> str:
    """Shell that prints a line for each tool, wherever it runs. `read_checksums` takes them out again."""
    return shell.library("board/tools") + "".join(
        f'printf "{_MARK}%s=%s\\n" {shell.word(t.program)} '
        f'"$({shell.call("tool_checksum", t.program, *t.folders).strip()})"\n'
        for t in tools
    )


def read_checksums(text: str) -> tuple[dict[str, str], str]:
    """The checksums by program, and the rest of the text."""
    line = re.compile(rf"^{_MARK}(.*)=(.*)\n", re.MULTILINE)
    return {program: _short(digest) for program, digest in line.findall(text)}, line.sub("", text)


def local_checksums(entry: BoardEntry, tools: Iterable[Tool]) -> dict[str, str]:
    """The checksum of each tool that is sent or built from files on your computer."""
    found: dict[str, str] = {}
    for tool in tools:
        source = Path(tool.source) if tool.source else None
        files = _prebuilt(entry, tool) or ({"": source.read_bytes()} if source and source.is_file() else {})
        found |= {tool.program: _short(_digest(files, tool))} if files else {}
    return found


def locate(board: Board, tool: Tool) -> Supply:
    """Work out where a program will come from. Changes nothing."""
    found = _describe(board, tool)
    if "path" in found:
        return Supply(tool, path=found["path"], digest=found["checksum"])
    files = _prebuilt(board.entry, tool) or _from_source(board, tool)
    archived, absent = ([], {}) if files else archives.gather(board, tool)
    if archived and not absent:
        files = {file.name: file.read_bytes() for file in archived}
    digest = _digest(files, tool)
    if "digest" in found and (not files or found["digest"] == digest):
        return Supply(tool, digest=found["digest"])
    to_build = archived or absent or (tool.source and tool.build and tool.program not in files)
    if to_build and not (absent and packages_of(board, tool)):
        builders = [need for need in as_tools(tool.build_needs) if "path" not in _describe(board, need)]
        if absent or builders:
            raise MissingParts(board, tool, absent, builders)
    if not files:
        raise MissingTool(board, tool)
    return Supply(tool, files=files, digest=digest)


def deliver(session: Session, supply: Supply) -> None:
    if not supply.files:
        return
    program = supply.tool.program
    folder = f"{session.board.facts.work}/tools/{program}"
    session.step(
        f"create a folder for {program}", shell.call("rm", "-rf", folder) + shell.call("mkdir", "-p", folder)
    )
    for name, data in supply.files.items():
        target = shell.word(f"{folder}/{name}")
        # An upload on a lost connection may still be writing, so each attempt uses a new file.
        session.run(f"rm -f {target}; cat >{target} && chmod 755 {target}", data=data, seconds=1800)
    script = f"set -e\ncd {shell.word(folder)}\n"
    if program not in supply.files and supply.tool.build:
        script += shell.call("sh", "-ec", supply.tool.build)
        script += shell.call("test", "-x", program).strip() + " || "
        script += shell.call("fail", f"its build left no ./{program}. Check the archive.")
    elif program not in supply.files:
        compiler = "cc" if "cc" in session.board.facts.programs else "gcc"
        script += shell.call(compiler, "-O2", "-o", program, *supply.files, "-lm")
    session.step(f"build {program}", f"{script}sync -f . || sync\necho {supply.digest} >.digest", 7200)


def _describe(board: Board, tool: Tool) -> dict[str, str]:
    script = shell.library("board/tools") + shell.assign({"SBCVIRT_TOOLS": f"{board.facts.work}/tools"})
    return shell.pairs(board.run(script + shell.call("describe_tool", tool.program, *tool.folders)))


def _digest(files: dict[str, bytes], tool: Tool) -> str:
    contents = b"".join(name.encode() + data for name, data in files.items())
    return hashlib.sha256(contents + tool.build.encode()).hexdigest()


def _short(digest: str) -> str:
    return digest[:12]


def _prebuilt(entry: BoardEntry, tool: Tool) -> dict[str, bytes]:
    if entry.tools is None or not (program := entry.tools / tool.program).is_file():
        return {}
    libraries = sorted(program.with_name(f"{program.name}.libs").glob("*"))
    return {file.name: file.read_bytes() for file in [program, *libraries] if file.is_file()}


def _from_source(board: Board, tool: Tool) -> dict[str, bytes]:
    if tool.source is None:
        return {}
    source = Path(tool.source).read_bytes()
    if tool.build or (not board.entry.compiler and board.facts.programs & {"cc", "gcc"}):
        return {Path(tool.source).name: source}
    same_machine = (platform.system(), platform.machine()) == ("Linux", board.facts.userland)
    compiler = board.entry.compiler or ("cc" if same_machine and shutil.which("cc") else None)
    return {tool.program: _cross_compile(compiler, source)} if compiler else {}


@cache
def _cross_compile(compiler: str, source: bytes) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "tool.c").write_bytes(source)
        command = [*shlex.split(compiler), "-O2", "-static", "-s", "-o", "tool", "tool.c", "-lm"]
        try:
            done = subprocess.run(
                command,
                cwd=folder,
                env=without_secrets(),
                capture_output=True,
                errors="replace",
                encoding="utf-8",
            )
            if done.returncode:
                raise SbcvirtError(shell.last_words(done.stderr))
        except (OSError, SbcvirtError) as error:
            raise Unavailable(
                f"{compiler} failed on your computer. Set `compiler` in boards.toml to a C compiler for "
                f"the board. The error was: {error}"
            ) from None
        return Path(folder, "tool").read_bytes()
