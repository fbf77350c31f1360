"""The pilot: short runs on the bare board that choose a test's size, so that runs have a useful length."""

import time
from contextlib import suppress
from dataclasses import replace

from sbcvirt.board.facts import MIB
from sbcvirt.board.session import StepFailed
from sbcvirt.experiment.experiment import Experiment
from sbcvirt.measure.budget import Clock
from sbcvirt.measure.layout import Layout
from sbcvirt.measure.placement import lay_out
from sbcvirt.measure.progress import Progress
from sbcvirt.measure.runner import guests_of, trial_of
from sbcvirt.measure.sessions import Sessions
from sbcvirt.measure.trial import Result
from sbcvirt.support.errors import Unavailable

_SHORTEST, _LONGEST = 1, 5  # seconds
_TIMES_THE_LAUNCH = 10  # a run lasts this much longer than it takes to launch it and to collect it
_FIRST_SHARE, _MOST_GROWTH, _MOST_RUNS = 1 / 16, 10, 6
_MOST_WRITTEN = 2**30  # about the most bytes that one run may write, to limit the wear of a fast disk
_MUCH_MIB = 256
_NEAR_ENOUGH = 0.4  # of the target length; from there on, a program's start-up does not distort the scaling


def piloted(sessions: Sessions, experiment: Experiment, clock: Clock, progress: Progress) -> Experiment:
    """Return the experiment with its size chosen.

    The pilot's runs are not stored. If the pilot fails, the first real run shows why.
    """
    declared = experiment.fixed(sessions.site.board.facts)[str(experiment.size)]
    size, good = _rounded(declared * _FIRST_SHARE), None
    with suppress(Unavailable, StepFailed):
        for _ in range(_MOST_RUNS):
            # A command's time may grow much faster than its size.
            longest = min(clock.longest_run, _MOST_GROWTH * _LONGEST) if good else clock.longest_run
            result = _run(sessions, _layout(sessions, experiment.sized(size)), longest)
            if result.status != "ok":
                break
            good, span = size, result.span
            # A slow `prepare` is no reason for very long runs.
            aim = min(max(_SHORTEST, _TIMES_THE_LAUNCH * (result.seconds - span)), _LONGEST)
            size = _rounded(size * min(aim / max(span, 1e-3), _MOST_GROWTH))
            written = _layout(sessions, experiment.sized(good)).writes * size / good
            size = _rounded(size * min(_MOST_WRITTEN / max(written, 1), 1))
            if span >= _NEAR_ENOUGH * aim or written > _MOST_WRITTEN:
                # raises if it cannot fit
                if (mib := _layout(sessions, experiment.sized(size)).writes / MIB) > _MUCH_MIB:
                    progress.say(
                        f"On {sessions.site.board.name}, the experiment {experiment.name} writes "
                        f"{mib:.0f} MiB to the disk in each run."
                    )
                return experiment.sized(size)
    return experiment.sized(good) if good else experiment


def _layout(sessions: Sessions, experiment: Experiment) -> Layout:
    host = experiment.systems[0].on("dom0" if sessions.site.board.facts.xen else "native")
    return lay_out(sessions.site, replace(experiment, systems=[host]).configurations()[0])


def _run(sessions: Sessions, layout: Layout, longest: float) -> Result:
    sessions.provide(layout)
    guests = guests_of(sessions, layout)
    try:
        guests.start()
    except (Unavailable, StepFailed):
        guests.remove()
        raise
    trial, began = trial_of(guests, sessions, longest), time.monotonic()
    trial.run()
    trial.result.seconds = time.monotonic() - began
    guests.remove()
    return trial.result


def _rounded(size: float) -> int:
    """Round to one significant digit, so that two campaigns on one board often get the same size."""
    return max(1, round(float(f"{size:.1g}")))
