"""Run one command on a board and return its output, over SSH or on your own computer.

Fabric's own runner polls, damages UTF-8 and hangs on a dead connection, so commands use raw channels.
"""

import re
import shlex
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from typing import Any, NamedTuple

import paramiko

from sbcvirt.board import secrets
from sbcvirt.board.entry import BoardEntry
from sbcvirt.board.ssh import login
from sbcvirt.support import threads
from sbcvirt.support.errors import LinkLost, SbcvirtError

PROBE_SECONDS = 5.0
SILENCE_SECONDS = 15.0
_MOST_STARTS = 20
_TICK = 0.25
_CHUNK = 1 << 15
_MARK = "sbcvirt-command-edge"
# The login shell's start-up files may print before and after a command, and their traps may change the
# status. This shell also reports an exit by signal, which SSH cannot tell from a lost connection.
_BETWEEN_MARKS = ["sh", "-c", 'echo $0; echo $0 >&2; "$@"; s=$?; echo $0 $s; echo $0 >&2; exit $s', _MARK]
_BROKEN = (paramiko.SSHException, OSError, EOFError)


class Reply(NamedTuple):
    exit: int
    stdout: bytes
    stderr: bytes


class Overdue(SbcvirtError):
    """A command did not finish in time, although the connection still works."""


def _deadline(name: str, seconds: float) -> Callable[[], None]:
    """A check to call at least once a second. A longer pause means suspend, and does not count."""
    last, spent = time.monotonic(), 0.0

    def check() -> None:
        nonlocal last, spent
        threads.check_interrupt()
        now = time.monotonic()
        last, spent = now, spent + min(now - last, 1)
        if spent > seconds:
            raise Overdue(f"{name} did not finish a command in {seconds:g} s. Check its load and its disk.")

    return check


def _between_marks(output: bytes) -> tuple[bytes, int | None]:
    """The command's own output, and its status if that is there."""
    own = output.split(f"{_MARK}\n".encode(), 1)[-1]
    before, mark, after = own.rpartition(_MARK.encode())
    status = re.match(rb" (\d+)\n", after) if mark else None
    return before if mark else own, int(status[1]) if status else None


def _in_background(work: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


class SshLink:
    def __init__(self, name: str, entry: BoardEntry, *, prompt: bool = True) -> None:
        self._name = name
        self._hops: list[Any] = []
        self._held: list[paramiko.Channel] = []
        self._idle: dict[str, paramiko.Channel] = {}  # commands that wait for their next request
        self._calls: dict[int, list[paramiko.Channel]] = {}
        self._closed = threading.Event()
        self._bytes_received = 0
        try:
            login.connect(name, entry, self._hops, prompt=prompt)
        except BaseException:
            self.close()
            raise
        self._transport: paramiko.Transport = self._hops[-1].transport
        # When any command ends, dropbear closes the channels that have not started theirs.
        self._one_at_a_time = (
            threading.Lock() if "dropbear" in self._transport.remote_version else nullcontext()
        )
        _in_background(self._watch)

    def call(self, command: list[str], data: bytes, seconds: float) -> Reply:
        stdout, stderr = bytearray(), bytearray()
        check_deadline = _deadline(self._name, seconds)
        line = f"{shlex.join(_BETWEEN_MARKS + command)}; exit"
        with self._one_at_a_time, self._channel(line) as channel, channel:
            channel.settimeout(_TICK)
            # A command may write before it has read all its input, or never read it.
            _in_background(self._send, channel, data)
            while True:
                check_deadline()
                while channel.recv_stderr_ready():
                    stderr += channel.recv_stderr(_CHUNK)
                with suppress(TimeoutError):
                    if not (chunk := channel.recv(_CHUNK)):
                        break
                    stdout += chunk
                    self._bytes_received += len(chunk)
            while not channel.status_event.wait(_TICK):
                check_deadline()
            while channel.recv_stderr_ready():
                stderr += channel.recv_stderr(_CHUNK)
            # The status may arrive before the output, so it does not prove that the output is complete.
            if channel.exit_status == -1 or not (channel.eof_received or self._answers()):
                raise EOFError
        (own, status), (complaint, _) = _between_marks(bytes(stdout)), _between_marks(bytes(stderr))
        return Reply(channel.exit_status if status is None else status, own, complaint)

    def ask(self, command: list[str], greeting: bytes, request: bytes, end: bytes, seconds: float) -> bytes:
        """Send a request to a long-lived command, and read up to `end`. A new one gets `greeting` first."""
        line, answer = shlex.join(command), bytearray()
        check_deadline = _deadline(self._name, seconds)
        if (idle := self._idle.pop(line, None)) is None or idle.exit_status_ready():
            idle, request = None, greeting + request
        with self._one_at_a_time, self._channel(idle or line) as channel, ExitStack() as unless_answered:
            unless_answered.callback(channel.close)
            channel.settimeout(_TICK)
            while not answer.endswith(end):
                check_deadline()
                with suppress(TimeoutError):
                    if request:
                        moved = channel.send(request[:_CHUNK])
                        request = request[moved:]
                    else:
                        answer += (chunk := channel.recv(_CHUNK))
                        self._bytes_received += (moved := len(chunk))
                    if not moved:
                        raise EOFError
            unless_answered.pop_all()
        self._idle[line] = channel
        return bytes(answer)

    def hold(self, command: list[str], data: bytes, ready: bytes) -> None:
        """Start a command, wait until it prints `ready`, and keep its stdin open until `close`."""
        with self._channel(shlex.join(command)) as channel:
            self._held.append(channel)
            channel.sendall(data)
            if not any(ready in line for line in channel.makefile("rb")):
                raise EOFError

    @property
    def host_key(self) -> str:
        key = self._transport.get_remote_server_key()
        return f"{key.get_name()} {key.get_base64()}"

    def close(self) -> None:
        self._closed.set()
        for hop in self._hops:  # the first hop first: closing a later one may wait on it
            with suppress(*_BROKEN):
                if hop.transport:
                    hop.transport.close()

    @contextmanager
    def _channel(self, command: str | paramiko.Channel) -> Iterator[paramiko.Channel]:
        opened: list[paramiko.Channel] = []
        self._calls[id(opened)] = opened
        try:
            opened.append(self._start(command) if isinstance(command, str) else command)
            yield opened[0]
        except _BROKEN:
            raise LinkLost(
                f"The connection to {self._name} was lost. Check the board and its network."
            ) from None
        finally:
            del self._calls[id(opened)]

    def _start(self, command: str) -> paramiko.Channel:
        # On dropbear, the end of an abandoned command can close a new channel.
        for _ in range(_MOST_STARTS):
            with suppress(paramiko.SSHException):
                channel = self._transport.open_session(timeout=PROBE_SECONDS + SILENCE_SECONDS)
                channel.exec_command(command)
                return channel
        raise EOFError

    @staticmethod
    def _send(channel: paramiko.Channel, data: bytes) -> None:
        sent = 0
        with suppress(*_BROKEN):  # the reader finds out whether the command or the connection ended
            while sent < len(data) and not channel.closed:
                with suppress(TimeoutError):
                    sent += channel.send(data[sent : sent + _CHUNK])
            channel.shutdown_write()

    def _answers(self) -> bool:
        with suppress(*_BROKEN):
            self._transport.global_request("keepalive@openssh.com")  # a refusal is an answer
        return self._transport.is_active()

    def _progress(self) -> list[int]:
        windows = [channel.out_window_size for opened in [*self._calls.values()] for channel in opened]
        return [self._bytes_received, *windows]

    def _watch(self) -> None:
        """Close a link that stopped answering, which wakes the call that waits on it."""
        while not self._closed.wait(PROBE_SECONDS):
            if not self._calls:
                continue
            # On a thread, because even sending blocks once a dead connection's buffers are full.
            probe, quiet = _in_background(self._answers), 0.0
            while probe.is_alive() and not self._closed.is_set():
                before = self._progress()
                probe.join(_TICK)
                # On a slow link, the answer queues behind the data.
                quiet = quiet + _TICK if before == self._progress() else 0
                if quiet > SILENCE_SECONDS:
                    self.close()


class LocalLink:
    def __init__(self) -> None:
        self._held: list[subprocess.Popen[bytes]] = []

    def call(self, command: list[str], data: bytes, seconds: float) -> Reply:
        process = self._start(command)
        output: list[bytes] = []
        # After a timeout, communicate() never sends the rest of its input.
        talk = _in_background(lambda: output.extend(process.communicate(data)))
        check_deadline = _deadline("local", seconds)
        while talk.is_alive():
            check_deadline()
            talk.join(_TICK)
        return Reply(process.returncode if process.returncode >= 0 else 128 - process.returncode, *output)

    def hold(self, command: list[str], data: bytes, ready: bytes) -> None:
        process = self._start(command)
        self._held.append(process)
        assert process.stdin and process.stdout
        process.stdin.write(data)
        process.stdin.flush()
        any(ready in line for line in process.stdout)

    def close(self) -> None:
        while self._held:
            self._held.pop().communicate()

    @staticmethod
    def _start(command: list[str]) -> subprocess.Popen[bytes]:
        pipe = subprocess.PIPE
        try:
            return subprocess.Popen(
                command,
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                env=secrets.without_secrets(),
                start_new_session=True,  # Ctrl-C must reach sbcvirt, not the benchmark
            )
        except OSError as error:
            raise SbcvirtError(
                f"The board `local` is your own computer, which must be a Linux machine ({error}). Give a "
                "board's address instead, such as pi@raspberrypi.local."
            ) from None
