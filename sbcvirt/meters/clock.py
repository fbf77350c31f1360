"""Convert a host's times to the clock of the user's computer. A board's clock can be wrong by years."""

import time
from typing import NamedTuple

from sbcvirt.board.session import Session
from sbcvirt.support import shell

_EXCHANGES = 3
_MOST_STEP = 0.5  # seconds
_MOST_DRIFT = 1e-3  # NTP slews each clock by up to half of this


class _Comparison(NamedTuple):
    uncertainty: float  # half the round trip
    ours: float
    theirs: float


class Clock:
    """A host's clock. It is compared with that of the user's computer before and after the run."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._first = self._last = self._compare()

    def compare_again(self) -> None:
        self._last = self._compare()

    @property
    def jumped(self) -> bool:
        first, last = self._first, self._last
        ours, theirs = last.ours - first.ours, last.theirs - first.theirs
        return abs(ours - theirs) > _MOST_STEP + first.uncertainty + last.uncertainty + _MOST_DRIFT * abs(
            ours
        )

    def ours(self, theirs: float) -> float:
        first, last = self._first, self._last
        # Interpolate between the two offsets, which removes a steady drift.
        share = min(max((theirs - first.theirs) / ((last.theirs - first.theirs) or 1), 0), 1)
        return theirs + (1 - share) * (first.ours - first.theirs) + share * (last.ours - last.theirs)

    def _compare(self) -> _Comparison:
        return min(self._exchange() for _ in range(_EXCHANGES))

    def _exchange(self) -> _Comparison:
        sent = time.time()
        theirs = float(self._session.run(shell.library("board/basics") + "now"))
        half = (time.time() - sent) / 2
        return _Comparison(abs(half), sent + half, theirs)
