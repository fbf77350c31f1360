"""A session on one board: its lock, jobs that survive a lost connection, and the clean-up afterwards."""

import hashlib
import math
import secrets
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Self, TypeVar

from sbcvirt.board.board import Board
from sbcvirt.board.link import Reply
from sbcvirt.support import shell
from sbcvirt.support.codes import Gap
from sbcvirt.support.errors import LinkLost, SbcvirtError
from sbcvirt.support.interrupts import ignoring_interrupts

T = TypeVar("T")
MEDIUM_FOLDER = ".sbcvirt-scratch"
# A dead connection leaves its lock behind. With one id for the process, that lock does not block a reconnect.
_PROCESS = secrets.token_hex(6)
_BY_HAND: set[str] = set()  # the boards to which this process has a connection open
_MOST_DROPS = 200  # how often the connection may be lost during one command
_MOST_KEPT = 64 * 1024  # bytes of finished jobs' files, which are removed together to save `rm` calls
_JOB_BYTES = 8 * 1024  # for its script and its folder
_GRACE_SECONDS = 120
_CLOSING_SECONDS = 8
_SHUTDOWN_SECONDS = 30
_KILLED = (128 + 1, 128 + 9, 128 + 15)  # by HUP, KILL or TERM
_KILLED_WITH_LOGIN = (
    "The connection to {} was lost, and systemd killed the job when the login ended. Log in as root, or set "
    "KillUserProcesses=no in /etc/systemd/logind.conf there."
)


class Rebooted(SbcvirtError):
    """The board is back, but its jobs and guests are gone."""

    code = Gap.CRASHED


class StepFailed(SbcvirtError):
    """A job failed; the board itself is still usable."""


@dataclass(frozen=True)
class Outcome:
    """The files that a job left: `out`, `err`, `exit`, and any that its script wrote."""

    files: dict[str, bytes]

    @property
    def late(self) -> bool:
        return "late" in self.files

    def text(self, name: str) -> str:
        # surrogateescape keeps bytes that are not UTF-8, so the stored output is exact.
        return self.files.get(name, b"").decode(errors="surrogateescape")

    def status(self, name: str = "exit") -> int | None:
        return int(self.text(name)) if self.text(name).strip().isdigit() else None


class Session:
    """A measured board has one session at a time. On a peer, `serving` names the board that it is for.

    A session with `by_hand` stays open while the user's code runs, so it also locks out this process.
    """

    def __init__(
        self, board: Board, serving: str | None = None, patience: float = math.inf, *, by_hand: bool = False
    ) -> None:
        self.board, self._by_hand = board, by_hand
        self._patience = min(patience, board.entry.reconnect_seconds)
        self.drops = 0  # how often the connection was lost
        self.found_leftovers = False
        self.gone = False  # it rebooted, or never came back
        self.snapshot = ""  # the health readings after the last run, which the next run reuses
        self._owner = f"for-{_digest(serving)}" if serving else "self"
        self._token = secrets.token_hex(6)
        # The name is included. Otherwise one board with two names could be measured twice at once.
        holder = _PROCESS + board.name + (f" by hand at {board.entry.address}" if by_hand else "")
        self._lock = f"SBCVIRT_LEASE={self._token if serving else _digest(holder)}"
        self._jobs = 0
        self._collected: dict[int, int] = {}  # the bytes of each
        self._locked = False
        self.spool = f"{board.facts.spool}/{self._owner}/{self._token}"
        # Guests and links carry the prefix, and must fit the 15 characters of an interface's name.
        self.prefix = f"sbcvirt{self._token[:4]}"
        names = {"owner": self._owner, "lock": self._lock, "prefix": self.prefix}
        folders = {"spools": board.facts.spool, "spool": self.spool, "work": board.facts.work}
        self.scratch = folders["scratch"] = f"{board.facts.work}/scratch/{self._owner}"
        folders["on_media"] = "\n".join(
            f"{medium.path}/{MEDIUM_FOLDER}" for medium in board.entry.storage.values()
        )
        self._library = shell.assign(names | folders) + shell.library(
            "board/basics", "board/processes", "board/jobs", "board/undo"
        )

    def __enter__(self) -> Self:
        """Lock the board, and remove what an earlier session left."""
        try:
            self._persist(self._take_lock)
            opening = shell.call("open_session", self._library)
            self.found_leftovers = (
                "leftovers" in self._persist(lambda: self._manage(opening)) or self.drops > 0
            )
        except BaseException as error:
            self.__exit__(type(error))
            raise
        if self._by_hand:
            _BY_HAND.add(self.board.name)
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if self._by_hand:
            _BY_HAND.discard(self.board.name)
        if not self._locked and self._owner == "self":
            return  # another sbcvirt has the lock
        if failure is None:
            try:
                self._persist(lambda: self._manage("close_session"))
            except Rebooted:
                self._manage("close_session")
            return
        # Once started, this finishes on the board by itself. If it cannot start, the next session cleans up.
        try:
            with ignoring_interrupts(), self.board.giving_up_after(_CLOSING_SECONDS):
                self._manage("close_session")
        except SbcvirtError:
            if failure is KeyboardInterrupt:
                print(
                    f"Jobs or guests may be left on {self.board.name}. The next run removes them. To remove "
                    f"them at once, run {self.board.entry.command('clean')}.",
                    file=sys.stderr,
                )

    def leave_at_exit(self) -> None:
        """Clean up while Python exits and cannot start threads. If that fails, the next session does it."""
        if self._locked:
            script = self._library + shell.library("board/session") + "close_session"
            with suppress(SbcvirtError, RuntimeError):
                self.board.call_again("SBCVIRT_PARTING=yes", script, _SHUTDOWN_SECONDS)

    def clean(self) -> list[str]:
        """Remove everything that any sbcvirt session put on the board, and list it."""
        return self._manage("clean_board").splitlines()

    def in_use(self) -> bool:
        return bool(self._manage("other_locks").strip())

    def run(self, script: str, *, data: bytes | None = None, seconds: float = 120) -> str:
        """Run a script that is safe to repeat. After a lost connection, reconnect and repeat it."""
        return self.board.output(self.call(script, data=data, seconds=seconds))

    def call(self, script: str, *, data: bytes | None = None, seconds: float = 120) -> Reply:
        """Like `run`, for a script that may fail, or whose output is not text."""
        return self._persist(lambda: _alive(self.board.call(script, data=data, seconds=seconds)))

    def stop_job(self) -> None:
        """End the last job, whose caller was interrupted. A `gentle` job is not killed, but awaited."""
        self._persist(lambda: self._manage(shell.call("stop_job", self._jobs)))

    def is_intact(self) -> bool:
        """Whether the session still exists. Another sbcvirt may remove it while the connection is down."""
        with suppress(SbcvirtError):
            return self._locked and self.call(self._prologue()).exit == 0
        return False

    def launch(self, script: str, seconds: float, then: str = "") -> tuple[int, str]:
        """Start a job that the board ends after `seconds`. Returns it, and what `then` printed meanwhile."""
        job, command = self._launch_command(script, seconds, gentle=False)
        return job, self.run(command + then, seconds=seconds + _GRACE_SECONDS)

    def collect(self, job: int, seconds: float, first: str = "") -> Outcome:
        return self._collect(job, seconds, self._prologue(job) + first)

    def job(self, script: str, seconds: float, *, gentle: bool = False) -> Outcome:
        """Run a script exactly once, even if the connection is lost. It normally takes one round trip."""
        job, command = self._launch_command(script, seconds, gentle)
        return self._collect(job, seconds, command)

    def step(self, what: str, script: str, seconds: float = 120, *, gentle: bool = False) -> Outcome:
        """A job that must succeed. `what` completes "Could not ..."."""
        outcome = self.job(script, seconds, gentle=gentle)
        if outcome.late or outcome.status() != 0:
            complaint = shell.last_words(outcome.files.get("err", b"").decode(errors="replace"))
            cause = f"it took over {seconds:.0f} s" if outcome.late else complaint
            if "No space left" in cause:
                raise self.full(self.board.facts.work)
            raise StepFailed(f"Could not {what} on {self.board.name}: {cause}")
        return outcome

    def _prologue(self, job: int | None = None) -> str:
        library = shell.word(f"{self.spool}/library")
        gone = shell.word(
            "the session's files are gone, perhaps because of `sbcvirt clean`. Run the same command again to "
            "resume."
        )
        return f"[ -f {library} ] || {{ echo {gone} >&2; exit 1; }}\n. {library}\njob=$spool/{job}\n"

    def _launch_command(self, script: str, seconds: float, gentle: bool) -> tuple[int, str]:
        self._jobs += 1
        forget = ""
        if sum(self._collected.values()) > _MOST_KEPT:
            forget = shell.call("rm", "-rf", *(f"{self.spool}/{job}" for job in self._collected))
            self._collected = {}
        whole = self._prologue(self._jobs) + script
        launch = shell.call("launch", self._jobs, math.ceil(seconds), whole, "gentle" if gentle else "")
        return self._jobs, self._prologue(self._jobs) + forget + launch

    def _collect(self, job: int, seconds: float, first: str) -> Outcome:
        folder = f"{self.spool}/{job}/./././."  # an odd spelling, which a job's output will not contain
        script = first + shell.call("collect", folder)
        # Marked as a supervisor, the shell is ended with the session's jobs.
        marker = f"SBCVIRT_SUPERVISOR={self.spool}/"
        reply = self._persist(lambda: _alive(self.board.call_again(marker, script, seconds + _GRACE_SECONDS)))
        if reply.exit and (b"No space left" in reply.stderr or b"I/O error" in reply.stderr):
            raise self.full(self.board.facts.spool)
        self.board.output(reply)
        parts = [part.partition(b" <==\n") for part in reply.stdout.split(f"\n==> {folder}/".encode())[1:]]
        self._collected[job] = len(reply.stdout) + _JOB_BYTES
        outcome = Outcome({name.decode(): content for name, _, content in parts})
        if outcome.files.get("complete") == b"":
            raise self.full(self.board.facts.spool)
        if "complete" not in outcome.files:
            # Its supervisor was killed. If the board is shutting down, this wait will show it.
            self.run(f"sleep {_SHUTDOWN_SECONDS}")
            if self.drops and self._persist(lambda: self._manage("! jobs_end_with_login || echo yes")):
                outcome.files["err"] = _KILLED_WITH_LOGIN.format(self.board.name).encode()
        return outcome

    def full(self, folder: str) -> SbcvirtError:
        return SbcvirtError(
            f"The disk that holds {folder} on {self.board.name} is full. The finished runs are saved. Free "
            "some space, and run the same command again."
        )

    def _manage(self, command: str, seconds: float = 600) -> str:
        return self.board.run(self._library + shell.library("board/session") + command, seconds=seconds)

    def _take_lock(self) -> None:
        if self._owner != "self":
            return
        self._locked = False
        self.board.hold(self._lock)
        # The lock of an sbcvirt that has just ended may need a moment to disappear.
        if self.in_use() and self.board.run("sleep 2") == "" and self.in_use():
            if self.board.name in _BY_HAND and not self._by_hand:
                raise SbcvirtError(
                    f"Your connection to {self.board.name} is still open, and it locks the board. Call its "
                    "`close()` method, and try again."
                )
            raise SbcvirtError(
                f"Another sbcvirt is measuring on {self.board.name}, or a notebook is connected to it. Wait "
                f"until it finishes. If it has crashed, run {self.board.entry.command('clean', '--force')}."
            )
        self._locked = True

    def _persist(self, action: Callable[[], T]) -> T:
        """Call `action`. After a lost connection, reconnect and call it again."""
        lost = False
        for _ in range(_MOST_DROPS):
            if lost:
                self.gone = True
                if self.board.reconnect(self._patience) != self.board.facts.boot:
                    raise Rebooted(
                        f"{self.board.name} crashed or rebooted. Check its power supply and its free memory."
                    )
                self.gone = False
            try:
                if lost:
                    self._take_lock()
                return action()
            except LinkLost:
                lost = True
                self.drops += 1
        raise LinkLost(
            f"The connection to {self.board.name} keeps dropping. Use a network cable, and run the same "
            "command again."
        )


def _alive(reply: Reply) -> Reply:
    if reply.exit in _KILLED:
        raise LinkLost("sbcvirt's shell on the board was killed. The board may be shutting down.")
    return reply


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:10]
