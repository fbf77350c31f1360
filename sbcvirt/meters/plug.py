"""Smart plugs and relays that answer with JSON over HTTP.

sbcvirt only reads from them. It integrates their watts, because their energy counters are too coarse for one
run.
"""

import json
import re
from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, ClassVar

import requests
from pydantic import AfterValidator, Field

from sbcvirt.board import secrets
from sbcvirt.board.fields import Whole
from sbcvirt.meters.base import Measures, NoReading, drawn, owner
from sbcvirt.meters.polled import PolledMeter

TIMEOUT_SECONDS = 2.0
_MOST_BYTES = 1 << 18


class Refused(NoReading):
    """The meter needs a password, or the password is wrong."""


def _address(text: str) -> str:
    found = re.fullmatch(r"(https?://)?(([\w.-]+|\[[0-9a-fA-F:]+\])(?::(\d{1,5}))?)/?", text.strip())
    if not found or int(found[4] or 0) > 65535:
        raise ValueError('give "host" or "host:port", with no path, user or password')
    return (found[1] or "http://") + found[2]


class Plug(PolledMeter):
    measures: Measures = "wall"
    address: Annotated[str, AfterValidator(_address)]
    channel: Whole = Field(default=0, ge=0)
    needs: ClassVar[str] = ""  # advice on what the user must turn on before the meter answers

    @abstractmethod
    def request(self, password: str | None) -> tuple[str, dict[str, Any]]:
        """The path to get, and further arguments for requests."""

    @abstractmethod
    def watts(self, answer: Any) -> object:
        """A LookupError or TypeError means that the answer has no such channel."""

    def reader(self, board: str) -> Callable[[], float]:
        # Build the request once, so that digest authentication reuses its challenge for many readings.
        path, options = self.request(secrets.known("PASSWORD", owner(board), shared=False))

        def read() -> float:
            try:
                return drawn(self.watts(self._get(path, options)))
            except Refused:
                variable = secrets.variable("PASSWORD", owner(board))
                raise Refused(
                    f"The meter refuses the login. Put its password in the environment variable {variable}."
                ) from None
            except (LookupError, TypeError, AttributeError):
                raise NoReading(
                    f"The meter reports no power on channel {self.channel}. Check its `kind` and `channel` "
                    "in boards.toml."
                ) from None

        return read

    def log_in(self, board: str) -> None:
        question = f"Password of the meter of {board} (press Enter to continue without it): "
        answers = secrets.answers("PASSWORD", owner(board), question)
        while self._refuses(board) and next(answers, None):
            pass

    def _refuses(self, board: str) -> bool:
        try:
            self.reader(board)()
        except NoReading as problem:
            return isinstance(problem, Refused)
        return False

    def _get(self, path: str, options: dict[str, Any]) -> Any:
        try:
            status, body = self._exchange(path, options)
        except Exception as error:  # never show the error's text, since its URL may contain the password
            late = isinstance(error, requests.Timeout) or "timed out" in str(error)
            fault = (
                f"did not answer in {TIMEOUT_SECONDS:g} s"
                if late
                else "cannot be reached, or closed the connection"
            )
            advice = f"Check its `address` in boards.toml, and its network. {self.needs}".strip()
            raise NoReading(f"The meter {fault}. {advice}") from None
        if status in (401, 403):
            raise Refused
        if status == 429:
            raise NoReading("The meter says that it is asked too often. Raise its `interval` in boards.toml.")
        if status != 200:
            raise NoReading(
                f"The meter answered with HTTP status {status}. Check its `kind` and `address` in "
                "boards.toml."
            )
        with suppress(ValueError, RecursionError):
            return json.loads(body.decode(errors="replace"), strict=False)
        advice = f"Check its `kind` and `address` in boards.toml. {self.needs}".strip()
        raise NoReading(f"The meter's answer is not JSON. {advice}")

    def _exchange(self, path: str, options: dict[str, Any]) -> tuple[int, bytes]:
        with requests.Session() as http:
            # Neither a proxy nor a redirect may carry the password to another host.
            http.trust_env = False
            with http.get(
                self.address + path, timeout=TIMEOUT_SECONDS, allow_redirects=False, stream=True, **options
            ) as response:
                return response.status_code, response.raw.read(_MOST_BYTES, decode_content=True)
