"""A command that prints watts. Messages never quote it or its output, which may contain a password."""

import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

from pydantic import Field

from sbcvirt.board import secrets
from sbcvirt.meters.base import NoReading, drawn, owner
from sbcvirt.meters.onboard import BoardMeter, Run
from sbcvirt.meters.polled import PolledMeter
from sbcvirt.support.text import strip_terminal_codes

TIMEOUT_SECONDS = 10.0
WATTS_IN = {"W": 1.0, "mW": 1e-3, "kW": 1e3}
_WATTS = re.compile(r"([+-]?(?:[0-9]+[.,]?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)\s*([mk]?W)?")


def watts_in(text: str) -> float:
    """Read the watts from the last line, which is a number with or without its unit."""
    lines = strip_terminal_codes(text).strip().splitlines() or [""]
    # In "5,120 mW", the comma could separate decimals or thousands.
    if not (found := _WATTS.fullmatch(lines[-1].strip())) or re.search(r",[0-9]{3}\s*mW", lines[-1]):
        raise NoReading("The meter's command printed no watts. Its last line must be like `5.2` or `5.2 W`.")
    return drawn(float(found[1].replace(",", ".")) * WATTS_IN[found[2] or "W"])


def _failure(status: int) -> str:
    return f"The meter's command ended with status {status}. Run it yourself in a terminal to see why."


class Command(PolledMeter):
    command: str = Field(min_length=1, repr=False)
    _folder: Path = Path()

    def model_post_init(self, context: Any) -> None:
        self._folder = Path((context or {}).get("folder", ".")).absolute()

    def reader(self, board: str) -> Callable[[], float]:
        own = secrets.variable("PASSWORD", owner(board))
        return partial(self._read, secrets.without_secrets() | {own: os.environ.get(own, "")})

    def _read(self, environment: dict[str, str]) -> float:
        try:
            # A file, since a pipe would wait for whatever the command leaves running.
            with tempfile.TemporaryFile() as output:
                if status := self._run(environment, output):
                    raise NoReading(_failure(status))
                output.seek(max(0, output.seek(0, os.SEEK_END) - 4096))
                return watts_in(output.read().decode(errors="replace"))
        except (OSError, ValueError):
            raise NoReading(
                "The meter's command cannot be started. Run it yourself in a terminal to see why."
            ) from None

    def _run(self, environment: dict[str, str], output: IO[bytes]) -> int:
        process = subprocess.Popen(
            self.command,
            shell=True,
            cwd=self._folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            return process.wait(TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            raise NoReading(
                f"The meter's command took over {TIMEOUT_SECONDS:g} s. It must print one reading and exit."
            ) from None
        finally:
            if process.poll() is None:
                _end_with_children(process)


class BoardCommand(BoardMeter):
    command: str = Field(min_length=1, repr=False)

    def script(self, run: Run) -> str:
        return self.command

    def parse(self, text: str) -> float:
        return watts_in(text)

    def failure(self, status: int) -> str:
        return _failure(status)


def _end_with_children(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError):
        if sys.platform == "win32":
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True)
        else:
            os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.wait()
