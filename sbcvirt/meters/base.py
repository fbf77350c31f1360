"""The base class of all meters: their keys in the inventory, recording, and a check for `doctor`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

from pydantic import Field

from sbcvirt.board import secrets
from sbcvirt.board.fields import Number
from sbcvirt.support.errors import SbcvirtError
from sbcvirt.support.validation import ConfigModel

if TYPE_CHECKING:
    from sbcvirt.board.board import Board
    from sbcvirt.board.session import Session
    from sbcvirt.meters.clock import Clock

Measures = Literal["wall", "dc", "rails", "cpu"]
Counters = list[list[int]]  # for each energy counter: its microjoules, and the value at which it wraps
Window = tuple[float, float]
FEWEST_INTERVALS = 3  # a window of this many intervals always contains two readings


class NoReading(SbcvirtError):
    """The meter gave no usable reading. The message is stored, so it never quotes a URL or a command."""


class Reading(NamedTuple):
    time: float  # by the clock of the user's computer
    value: float | Counters | str  # watts, counters, or why there is neither


class Watcher(Protocol):
    """Shows messages to the user, and asks questions."""

    def say(self, message: str) -> None: ...

    def ask(self, question: str) -> str | None: ...


@dataclass(frozen=True)
class Bench:
    """What a recorder may use."""

    session: "Session"
    clock: "Clock"  # the board's clock
    progress: Watcher
    seconds: float  # the longest that it may have to record


class Recorder:
    """Takes readings from its creation until it is stopped. This one takes none."""

    def idled(self, window: Window) -> None:
        """The board has just been idle, and the run is about to start."""

    def stop(self, run: Window | None) -> list[Reading]:
        """`run` is None if it is too short to have a steady state, or failed."""
        return []

    def abandon(self) -> None:
        """Stop at once, without using the connection to the board."""


class Meter(ConfigModel, ABC):
    kind: str
    measures: Measures
    interval: Number = Field(default=1, ge=0.05, le=600)
    settle_seconds: Number = Field(default=3, ge=0, le=3600)
    idle_seconds: Number = Field(default=5, ge=0, le=3600)

    @classmethod
    def check_keys(cls, keys: dict[str, Any], context: dict[str, Any]) -> None:
        for key in keys:
            if "pass" in key.lower():
                variable = secrets.variable("PASSWORD", owner(context.get("name", "NAME")))
                raise ValueError(
                    f"remove {key}. A meter's password is never read from a file. Set the environment "
                    f"variable {variable}, or type the password when you are asked"
                )
        super().check_keys(keys, context)
        if "measures" not in keys and cls.model_fields["measures"].is_required():
            raise ValueError('say what it measures: add measures = "wall", "dc", "rails" or "cpu"')

    @property
    def idle_wait(self) -> float:
        """The seconds that measuring idle power adds to a start of guests."""
        steady = max(self.idle_seconds, FEWEST_INTERVALS * self.interval)
        return self.settle_seconds + steady if self.idle_seconds else 0

    @property
    def identity(self) -> str:
        """A text that is equal for boards that share this meter. It is empty if sharing is impossible."""
        return self.model_dump_json(include={"kind", "address", "channel", "file", "column", "command"})

    @abstractmethod
    def record(self, bench: Bench) -> Recorder: ...

    @abstractmethod
    def check(self, board: "Board") -> str:
        """Describe the current reading, or raise NoReading. This changes nothing."""

    def log_in(self, board: str) -> None:
        """Ask for the meter's password, if it needs one and a user can answer."""

    def describe(self, board: "Board") -> str:
        try:
            state = self.check(board)
        except NoReading as problem:
            state = f"no reading. {problem}"
        return f"{self.kind} ({self.measures}): {state}"


def drawn(watts: object) -> float:
    """Return the meter's number as watts, if a running board could draw that much."""
    if isinstance(watts, bool) or not isinstance(watts, int | float) or not abs(watts) < 1e6:
        raise NoReading(
            "The meter's answer contains no watts. Check the meter's `kind` and `channel` in boards.toml."
        )
    if watts <= 0:
        raise NoReading(
            "The meter reads 0 W or less. Check that the board is powered through this channel, and that "
            "the meter can measure such a small load."
        )
    return float(watts)


def owner(board: str) -> str:
    """The name under which the password of a board's meter is kept."""
    return f"meter {board}"
