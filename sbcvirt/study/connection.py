"""Explore a board by hand: run commands on it and in a guest, and copy files. Nothing is stored."""

import atexit
import math
import stat
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, Self

from sbcvirt.benchmarks.base import Benchmark, Metric, Tool
from sbcvirt.board import tools
from sbcvirt.board.facts import MIB
from sbcvirt.board.session import Outcome, Rebooted, Session
from sbcvirt.experiment.experiment import Configuration, Experiment
from sbcvirt.experiment.system import System
from sbcvirt.inventory.inventory import Inventory
from sbcvirt.measure.guests import Guests
from sbcvirt.measure.placement import lay_out
from sbcvirt.measure.sessions import Sessions
from sbcvirt.measure.site import Site
from sbcvirt.study import dry_run
from sbcvirt.study.one_run import readable, save
from sbcvirt.support import shell
from sbcvirt.support.errors import LinkLost, SbcvirtError
from sbcvirt.support.interrupts import stopping_cleanly
from sbcvirt.support.keywords import checks_keywords

MOST_FILE_MIB = 64
MOST_OUTPUT_MIB = 4  # for each of stdout and stderr, which are kept in the board's memory
_PATIENCE = 60  # seconds to try reconnecting; short, because the user is waiting
_COPY_SECONDS = 1800
_TOO_LARGE = f"It is over the limit of {MOST_FILE_MIB} MiB. Compress it, split it, or use scp."
# The folder is hidden so that a VM's clean-up after each command skips it. An image keeps its own WORKDIR.
_ENTER_FOLDER = (
    'mkdir -p "$SBCVIRT_FOLDER/.by-hand" || exit\n'
    '[ -n "${SBCVIRT_WORKDIR:-}" ] || cd "$SBCVIRT_FOLDER/.by-hand" || exit\n'
)

_connections: list["Connection"] = []


@checks_keywords
def connect(board: str, inventory: str | Path | None = None) -> "Connection":
    """Log in to a board, and lock it until the `with` block ends or you call `close()`.

    While it is locked, no study and no other program can use the board. If this program is already connected
    to the board, you get that connection, with its files and its guest. A `with` block then leaves it open.

    If the link drops, sbcvirt tries for 60 s to log in again. If the board has rebooted or another sbcvirt
    has locked it meanwhile, the connection closes with an error. When Python ends, the guest and the working
    folder are removed and the board's settings are restored. If Python is killed, the board is unlocked, and
    the next connection, run or `sbcvirt clean` removes what is left.
    """
    if not isinstance(board, str) or not board or "," in board:
        raise SbcvirtError(f'connect takes one board, such as "pi@raspberrypi.local", and not {board!r}.')
    known = Inventory(inventory)
    name, entry = known.find(board)
    same = (each for each in _connections if (each.name, each.address) == (name, entry.address))
    connection = next(same, None) or Connection(known, board)
    connection._holders += 1
    return connection


@dataclass(frozen=True, repr=False)
class Output:
    """What a command printed. If sbcvirt stopped the command, `status` is None and `stopped` says why."""

    stdout: str
    stderr: str
    status: int | None
    stopped: str = ""

    def __repr__(self) -> str:
        ending = self.stopped or (f"[status {self.status}]" if self.status else "")
        parts = (readable(self.stdout), readable(self.stderr), ending)
        return "\n".join(filter(None, parts)) or "[no output, status 0]"


class _InDryRun(dry_run.NeedsResults):
    """Ends the cell in a dry run, where nothing may happen on a board."""

    def __init__(self) -> None:
        vars(self)["source"] = None


class _Place:
    """Where commands run: the bare board or a guest."""

    name: str
    _connection: "Connection"
    _number = 0  # of the guest
    _variables = ""  # shell variables for sbcvirt's job on the board
    _opening = _ENTER_FOLDER  # changes to the folder in which the command runs
    _tools = ""  # puts the guest's programs on PATH

    @checks_keywords
    def run(self, command: str, *, timeout: float = 600) -> Output:
        """Run a command in a new `sh`, with no input. Returns its `stdout`, `stderr` and `status`.

        A command that fails raises no error. It is stopped after `timeout` seconds or 4 MiB of output, and
        when you interrupt it. Any processes that it leaves running are ended too. It starts in the working
        folder or, in your own image, in the image's working folder if that is set.
        """
        if not isinstance(command, str) or "\0" in command:
            raise SbcvirtError(
                f"The command must be one string with no NUL character in it, not {command!r:.60}."
            )
        if not (isinstance(timeout, int | float) and 0 < timeout < math.inf):
            raise SbcvirtError(f"timeout must be a positive number of seconds, not {timeout!r}.")
        # The command's `kill 0` reaches this shell too. `start` waits for the two empty lines.
        inside = (
            f"trap : TERM\necho; echo\n{self._opening}{self._tools}{shell.call('exec', 'sh', '-c', command)}"
        )
        limits = {"apart": shell.library("measure/apart"), "most_bytes": MOST_OUTPUT_MIB * MIB}
        script = self._variables + shell.assign(limits) + shell.library("measure/trial", "study/by_hand")
        with self._session() as session:
            outcome = session.job(script + shell.call("run_by_hand", self._number, inside), timeout)
            self._tidy(session)
            if "run.1.exit" not in outcome.files and not outcome.late and not _is_flood(outcome):
                said = shell.last_words(outcome.text("err")) or "It was killed, perhaps for lack of memory."
                raise SbcvirtError(f"The command did not run to its end on {self.name}. {said}")
        stopped = f"[stopped after {timeout:g} s: give a larger `timeout`]" if outcome.late else ""
        if _is_flood(outcome):
            stopped = (
                f"[stopped after {MOST_OUTPUT_MIB} MiB of output: write it to a file and `get` that file]"
            )
        status = None if stopped else outcome.status("run.1.exit")
        return Output(outcome.text("run.1.out"), outcome.text("run.1.err"), status, stopped)

    @checks_keywords
    def put(self, file: str | Path, to: str = ".") -> None:
        """Copy a file of up to 64 MiB from your computer to a path or a folder. It replaces a file there."""
        path, what = Path(file).expanduser(), f"Cannot put {file} on {self.name}."
        try:
            if not stat.S_ISREG(mode := path.stat().st_mode):
                raise SbcvirtError(f"{what} It is not a regular file. Pack a folder with tar first.")
            with path.open("rb") as stream:
                data = stream.read(MOST_FILE_MIB * MIB + 1)
        except OSError as error:
            raise SbcvirtError(f"{what} {error.strerror}. Check its path.") from None
        if len(data) > MOST_FILE_MIB * MIB:
            raise SbcvirtError(f"{what} {_TOO_LARGE}")
        target = _path(to) + (path.name if str(to).endswith("/") else "")
        self._copy(what, data, "put_file", target, path.name, len(data), bool(mode & stat.S_IXUSR))

    @checks_keywords
    def get(self, file: str, to: str | Path = ".") -> Path:
        """Copy a file of up to 64 MiB to your computer, and return its path. It replaces a file there."""
        what = f"Cannot get {file} from {self.name}."
        data = self._copy(what, None, "get_file", _path(file), MOST_FILE_MIB * MIB)
        if (path := Path(to).expanduser()).is_dir() or str(to).endswith("/"):
            path /= PurePosixPath(file).name
        save(path, data)
        return path

    def _copy(self, what: str, data: bytes | None, *call: object) -> bytes:
        inside = shell.library("study/by_hand_files") + self._opening + shell.call(*call)
        with self._session() as session:
            entry = ["env", f"SBCVIRT_FOLDER={session.scratch}/0"]
            if self._number:
                entry = ["sh", f"{session.spool}/guest.{self._number}"]
            reply = session.call(shell.call(*entry, "sh", "-c", inside), data=data, seconds=_COPY_SECONDS)
            if reply.exit == 3 or len(reply.stdout) > MOST_FILE_MIB * MIB:
                raise SbcvirtError(f"{what} {_TOO_LARGE}")
            if reply.exit:
                raise SbcvirtError(f"{what} {shell.last_words(reply.stderr.decode(errors='replace'))}")
        return reply.stdout

    def _tidy(self, session: Session) -> None:
        """End the processes that a command left where the board cannot see them, such as in a VM."""

    def _session(self) -> AbstractContextManager[Session]:
        return self._connection._at_work(self)


class Connection(_Place):
    """A board that you have locked. Commands start in a temporary folder, which `close` removes."""

    def __init__(self, inventory: Inventory, board: str) -> None:
        self.name, entry = inventory.find(board)
        self.address, self._connection = entry.address, self
        self._open = ExitStack()
        self._holders = 0
        self._guest: GuestConnection | None = None
        if dry_run.is_on:
            return
        with stopping_cleanly(), ExitStack() as opened:
            self._site = opened.enter_context(_ChangingSite(inventory, board))
            self._sessions = Sessions(self._site, nodes=1)
            self._sessions.board = Session(self._site.board, patience=_PATIENCE, by_hand=True)
            opened.enter_context(self._sessions)
            self._open = opened.pop_all()
            _connections.append(self)

    def __repr__(self) -> str:
        return f"<{'Connection' if self in _connections else 'Closed connection'} to {self.name}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: Any) -> None:
        """If the connection was open before the `with` block, it stays open."""
        self._holders -= 1
        if self._holders <= 0:
            self._close(*failure)

    def close(self) -> None:
        """Remove the guest and the working folder, restore the board's settings, and unlock the board."""
        self._close(None, None, None)

    def guest(
        self, system: str | System, *, needs: Sequence[str | Tool] = (), **options: Any
    ) -> "GuestConnection":
        """Start a guest in the same way as for a run. Give a `System`, or a platform and its options.

        `needs` lists the programs that the guest gets besides a shell. It has a network only if you give the
        option `network`. One guest runs at a time, and it cannot have `neighbours`.
        """
        if isinstance(system, System):
            options, system = system.options | options, system.platform
        configuration = _configuration(System(system, **options), needs)
        if self._guest:
            raise SbcvirtError(f"{self._guest.name} is still running. Call its `close()` first.")
        with self._session() as session:
            self._site.look_again()
            guests = Guests(session, lay_out(self._site, configuration))
        self._guest = guest = GuestConnection(self, guests)
        try:
            with self._session():
                self._sessions.provide(guests.layout)
                guests.start()
        except BaseException:
            with suppress(SbcvirtError):
                guest.close()
            raise
        return guest

    @contextmanager
    def _at_work(self, place: _Place) -> Iterator[Session]:
        """An interrupt ends the current job and leaves the connection open. Losing the board closes it."""
        if dry_run.is_on:
            raise _InDryRun
        if self not in _connections:
            raise SbcvirtError(f"The connection to {self.name} is closed. Call `sbcvirt.connect` again.")
        session = self._sessions.board
        try:
            with stopping_cleanly():
                try:
                    yield session
                except KeyboardInterrupt:
                    session.stop_job()
                    place._tidy(session)
                    raise
        except SbcvirtError as error:
            if not isinstance(error, Rebooted | LinkLost) and session.is_intact():
                raise
            self._close(type(error), error, None)
            cause = (
                error if isinstance(error, Rebooted | LinkLost) else "Another sbcvirt has locked the board."
            )
            raise SbcvirtError(
                f"The connection to {self.name} is closed. {cause} Call `sbcvirt.connect` again."
            ) from None

    def _close(self, *failure: Any) -> None:
        if self in _connections:
            _connections.remove(self)
            self._guest = None
            self._open.__exit__(*failure)


class GuestConnection(_Place):
    """A running guest. If it was started with the option `network`, `address` is its address."""

    _number = 1

    def __init__(self, connection: Connection, guests: Guests) -> None:
        self._connection, self._guests, layout = connection, guests, guests.layout
        self.name = f"the {layout.configuration.platform} guest of {connection.name}"
        self.address = layout.address(layout.guests[0])
        self._tools = tools.use([supply.tool for supply in layout.tools])
        if layout.values.get("own_file_system") and not layout.platform.lasts:
            self._opening = f"SBCVIRT_FOLDER=/var/tmp/sbcvirt\n{_ENTER_FOLDER}"

    def __repr__(self) -> str:
        return f"<{'Connection' if self._is_open else 'Closed connection'} to {self.name}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Remove the guest with its files, and restore the board's settings."""
        if self._is_open:
            with self._session() as session:
                self._guests.remove()
                session.step("remove the guest's files", 'remove_tree "$scratch/1"')
            self._connection._guest = None

    @property
    def _is_open(self) -> bool:
        return self._connection._guest is self

    def _tidy(self, session: Session) -> None:
        if not self._guests.layout.platform.shares_folders:
            session.step("clean up the guest", shell.library("measure/trial") + "tidy_guests")

    def _session(self) -> AbstractContextManager[Session]:
        if not self._is_open:
            raise SbcvirtError(
                f"Nothing can run in {self.name}, since it is closed. Start a new one with `board.guest`."
            )
        self._variables = self._guests.variables
        return super()._session()


class _ChangingSite(Site):
    def look_again(self) -> None:
        """The user's commands may have installed a program, or taken memory."""
        self.board.refresh()
        self._platforms.clear()
        self._supplies.clear()


def _configuration(system: System, needs: Sequence[str | Tool]) -> Configuration:
    """The configuration of an experiment that never runs. Only a benchmark with a server gets a network."""
    if "neighbours" in system.options:
        raise SbcvirtError(
            "Neighbours load the board only while a study measures. Leave out `neighbours`, or use a study."
        )
    server = ":" if "network" in system.options else None
    benchmark = Benchmark("by_hand", ":", {"none": Metric("count", "()")}, needs=needs, server=server)
    experiment = Experiment(
        study="by_hand", name="your guest", benchmark=benchmark, systems=[system], settings={}, vary={},
        repetitions=1, combine="mean", beside=[], board_is="server", timeout=None, profile="quick",
        needs_peer=False,
    )  # fmt: skip
    return experiment.configurations()[0]


def _path(path: object) -> str:
    """The path in a form that no program can mistake for a flag."""
    if not (text := str(path)) or "\0" in text:
        raise SbcvirtError(f"{text!r} is not a path. Name a file.")
    if text.partition("/")[0] == "~":  # ~ differs between the user, root and a guest
        raise SbcvirtError(f"{text} begins with ~. Write out the home folder, such as /home/pi.")
    return text if text.startswith("/") else f"./{text}"


def _is_flood(outcome: Outcome) -> bool:
    return any(len(content) >= MOST_OUTPUT_MIB * MIB for content in outcome.files.values())


@atexit.register
def _leave_all() -> None:
    for connection in _connections:
        connection._sessions.board.leave_at_exit()
