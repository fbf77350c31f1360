"""A time budget on two pairs of commands whose answer is known, beside hyperfine on the same pairs."""

import re
import shlex
import time
from dataclasses import replace

import sbcvirt
from sbcvirt.benchmarks import find
from tests.bench import Finding
from tests.helpers import measure, study_on
from tests.lab import Lab

BOARD, MINUTES, EVENTS = "lab-debian", 2, 4000
SYSBENCH = find("sysbench")
# Its setting `side` tells the two commands apart, even where they do the same work.
PLANTED = replace(
    SYSBENCH,
    name="planted",
    command="events=$((events + side * events * percent / 100))\n" + SYSBENCH.command,
    settings={**SYSBENCH.settings, "events": EVENTS, "side": 0, "percent": 0},
)


def known_answers(folder):
    with Lab.temporary([BOARD]) as lab:
        for percent, what in ((0, "native against native"), (10, "10% more work")):
            began = time.monotonic()
            study = study_on(lab, BOARD, folder / str(percent), minutes=MINUTES)
            rows = measure(study, PLANTED, settings={"percent": percent}, vary={"side": [0, 1]})
            minutes = (time.monotonic() - began) / 60
            (row,) = sbcvirt.compare(rows[rows.metric == "time"], "side=0").itertuples()
            right = row.verdict == "slower" if percent else row.verdict not in ("slower", "faster")
            yield Finding(
                what,
                f"{row.verdict}, {row.overhead_percent:+.1f}% ({row.overhead_low:+.1f} to "
                f"{row.overhead_high:+.1f}), {row.rounds} rounds in {minutes:.1f} min",
                right and row.overhead_low <= percent <= row.overhead_high,
            )
            yield Finding(f"{what}, by hyperfine", _hyperfine(lab[BOARD], percent))


def _hyperfine(board, percent):
    words = ["hyperfine", "--style=basic"]
    for name, events in (("first", EVENTS), ("second", EVENTS + EVENTS * percent // 100)):
        words += ["-n", name, f"sysbench cpu --threads=1 --events={events} --time=0 run"]
    began = time.monotonic()
    said = board.run(shlex.join(words), timeout=600)
    runs = " and ".join(re.findall(r"(\d+) runs", said))
    verdict = " ".join(said.partition("Summary")[2].split())
    return f"{verdict}, {runs} runs in {(time.monotonic() - began) / 60:.1f} min"
