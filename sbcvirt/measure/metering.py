"""Record a board's power during each run. A failure of the meter never affects the run's own result."""

import secrets
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from sbcvirt.board.session import Session
from sbcvirt.campaign.lines import Json
from sbcvirt.campaign.records import Value
from sbcvirt.campaign.store import Campaign
from sbcvirt.measure.guests import Guests
from sbcvirt.measure.progress import Progress
from sbcvirt.measure.trial import Trial
from sbcvirt.meters import energy
from sbcvirt.meters.base import Bench, Meter, NoReading, Reading, Recorder, Window
from sbcvirt.meters.clock import Clock
from sbcvirt.meters.logged import NOT_LOGGED, Logged
from sbcvirt.meters.onboard import BoardMeter
from sbcvirt.support import threads

_SPARE_SECONDS = 600  # for what a run does before and after its timed part
# `read_log` compares stored entries with these two texts, so their wording must not change.
_JUMPED = (
    "A clock was set during the run, so the meter's readings cannot be matched to the run. Wait until the "
    "clock is synchronised, and measure again."
)
_PARTIAL = "The first node's meter does not measure the job's other nodes. Power them all through one meter."


class Metering:
    def __init__(self, campaign: Campaign, session: Session, meter: Meter | None, progress: Progress) -> None:
        self._campaign, self._session, self._progress = campaign, session, progress
        self._board, self._meter = session.board.name, meter
        self._idled: Guests | None = None
        if self._meter:
            self._meter.log_in(self._board)

    @contextmanager
    def around(self, trial: Trial) -> Iterator[None]:
        """Record power during the run, store the readings, and put their id in the run's result."""
        if not (meter := self._meter):
            yield
            return
        guests, result = trial.guests, trial.result
        board_clock = Clock(self._session)
        run_clock = board_clock if trial.client is self._session else Clock(trial.client)
        longest = meter.idle_wait + trial.seconds + _SPARE_SECONDS
        try:
            check_covers(meter, [node.meter for node in guests.layout.members])
            recorder, problem = meter.record(Bench(self._session, board_clock, self._progress, longest)), ""
        except NoReading as error:
            recorder, problem = Recorder(), str(error)
        try:
            idle = None if guests is self._idled or problem else self._idle(meter, recorder)
            yield
            for clock in {board_clock, run_clock}:
                clock.compare_again()
                problem = problem or (_JUMPED if clock.jumped else "")
            timed = result.status == "ok" and result.began is not None and result.span < float("inf")
            began, seconds = (run_clock.ours(result.began or 0), result.span) if timed else (0, 0)
            steady = seconds >= energy.shortest_run(meter.settle_seconds, meter.interval)
            readings = recorder.stop((began, began + seconds) if steady else None)
        finally:
            recorder.abandon()
        if not timed:
            return
        if not result.disturbed:  # a disturbed run is repeated, and then needs its own idle reading
            self._idled = guests
        entry: Json = {
            "id": secrets.token_hex(6),
            **{key: getattr(meter, key) for key in ("kind", "measures", "interval", "settle_seconds")},
            "began": round(began, 3),
            "seconds": round(seconds, 6),
            "idle": [round(edge - began, 3) for edge in idle] if idle else None,
            "frames": _frames(result.values, guests.layout.benchmark.name),
            "problem": problem,
        }
        if isinstance(meter, Logged):
            self._campaign.add_power(_evaluated(entry | {"problem": problem or NOT_LOGGED}, []))
        else:
            self._keep(_evaluated(entry, readings))
        result.power = entry["id"]

    def read_log(self) -> None:
        """Update this board's runs from the meter's log file.

        A value that a run already has is never removed.
        """
        if not isinstance(meter := self._meter, Logged):
            return
        stored = self._campaign.power()
        entries = [stored.get(run.power or "") for run in self._campaign.runs if run.board == self._board]
        entries = [
            e for e in entries if e and e["kind"] == meter.kind and e["problem"] not in (_JUMPED, _PARTIAL)
        ]
        try:
            log, problem = meter.log(), ""
        except NoReading as error:
            log, problem = None, str(error)
        for old in filter(None, entries):
            window = (old["began"] + min(old["idle"] or [0]), old["began"] + old["seconds"])
            readings = log.during(window) if log else []
            facts: Json = {"problem": problem or ("" if readings else NOT_LOGGED)}
            facts |= {"interval": log.interval} if log and log.interval else {}
            new = _evaluated(old | facts, readings)
            if new["values"].keys() >= old["values"].keys():
                self._keep(new, old)

    def _idle(self, meter: Meter, recorder: Recorder) -> Window | None:
        if not meter.idle_wait:
            return None
        began = time.time()
        threads.sleep(meter.idle_wait)
        window = (began + meter.settle_seconds, time.time())
        recorder.idled(window)
        return window

    def _keep(self, entry: Json, earlier: Json | None = None) -> None:
        if entry != earlier:
            self._campaign.add_power(entry)
        for reason in entry["gaps"].values():
            self._progress.say(
                f"Some runs on {self._board} have their results but no power readings. {reason}"
            )


def check_covers(meter: Meter, of_other_nodes: list[Meter | None]) -> None:
    """The power of one node must not be reported as the power of a whole cluster."""
    if any(isinstance(meter, BoardMeter) or other not in (None, meter) for other in of_other_nodes):
        raise NoReading(_PARTIAL)


def _evaluated(entry: Json, readings: list[Reading]) -> Json:
    entry = entry | {"readings": [[round(time - entry["began"], 3), value] for time, value in readings]}
    values, gaps = energy.evaluate(entry)
    return entry | {"values": values, "gaps": gaps}


def _frames(values: list[Value], benchmark: str) -> int:
    """The number of frames of all instances. A frame with several metrics is counted once."""
    metrics = Counter(v.metric for v in values if v.benchmark == benchmark and v.sample is not None)
    return max(metrics.values(), default=0)
