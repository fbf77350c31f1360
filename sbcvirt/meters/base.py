"""What every meter is: its keys in the inventory, a way to record it, and a check for `doctor`."""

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
Counters = list[list[int]]  # of energy: each one's microjoules, and where it wraps
Window = tuple[float, float]
FEWEST_INTERVALS = 3  # in a window, so that it surely holds two readings


class NoReading(SbcvirtError):
    """The meter gave nothing to use. The message is stored, so it never quotes a URL or a command."""


class Reading(NamedTuple):
    time: float  # by the controller's clock
    value: float | Counters | str  # watts, counters, or why there is neither


class Watcher(Protocol):
    """Whoever follows the run."""

    def say(self, message: str) -> None: ...

    def ask(self, question: str) -> str | None: ...


@dataclass(frozen=True)
class Bench:
    """What a recorder may use."""

    session: "Session"
    clock: "Clock"  # the board's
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
        """Let go at once, without using the board's link."""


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
                    f"remove {key}. Its password comes from {variable} or a prompt, never a file"
                )
        super().check_keys(keys, context)
        if "measures" not in keys and cls.model_fields["measures"].is_required():
            raise ValueError('say what it measures, as measures = "wall", "dc", "rails" or "cpu"')

    @property
    def idle_wait(self) -> float:
        """The seconds that measuring idle power adds to a start of guests."""
        steady = max(self.idle_seconds, FEWEST_INTERVALS * self.interval)
        return self.settle_seconds + steady if self.idle_seconds else 0

    @property
    def identity(self) -> str:
        """Alike in the entries of boards that share it. Empty if it cannot be shared."""
        return self.model_dump_json(include={"kind", "address", "channel", "file", "column", "command"})

    @abstractmethod
    def record(self, bench: Bench) -> Recorder: ...

    @abstractmethod
    def check(self, board: "Board") -> str:
        """What it reads now, in words. Changes nothing, and raises NoReading."""

    def log_in(self, board: str) -> None:
        """Ask for its password, if it wants one and someone can answer."""

    def describe(self, board: "Board") -> str:
        try:
            state = self.check(board)
        except NoReading as problem:
            state = f"no reading. {problem}"
        return f"{self.kind} ({self.measures}): {state}"


def drawn(watts: object) -> float:
    """A meter's number, if a running board can draw that."""
    if isinstance(watts, bool) or not isinstance(watts, int | float) or not abs(watts) < 1e6:
        raise NoReading("The meter's answer holds no watts. Check its kind and channel.")
    if watts <= 0:
        raise NoReading(
            "The meter reads 0 W or less. Check that the board draws through this channel, and enough "
            "for it to register."
        )
    return float(watts)


def owner(board: str) -> str:
    """The name under which the password of a board's meter is kept."""
    return f"meter {board}"
