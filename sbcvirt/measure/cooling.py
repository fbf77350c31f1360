"""Wait, within a limit, until a board is cool enough for its next run."""

import math

from sbcvirt.board import health
from sbcvirt.board.session import Session
from sbcvirt.measure.progress import Progress
from sbcvirt.support import shell, threads

_STEP_SECONDS = 5


def let_cool(session: Session, progress: Progress, longest: float = math.inf) -> None:
    name, entry = session.board.name, session.board.entry
    look, waited = shell.library("board/health") + "health_snapshot", 0
    snapshot, session.snapshot = session.snapshot, ""
    doing = progress.doing
    while health.too_hot(snapshot or session.run(look), entry.cool_celsius):
        if waited >= min(entry.cool_seconds, longest):
            progress.say(
                f"{name} is still hot after {waited} s of waiting, so the run starts anyway. Add a fan or a "
                "heat sink, or raise `cool_seconds` in boards.toml."
            )
            break
        progress.show("is cooling down" if name == progress.board else f"is waiting for {name} to cool down")
        threads.sleep(_STEP_SECONDS)
        snapshot, waited = "", waited + _STEP_SECONDS
    if waited:
        progress.show(doing)
