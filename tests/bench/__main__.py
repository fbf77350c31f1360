"""`make bench`: each target beside what it is set against, in one run. Use a quiet machine."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from tests.bench import budget, controller, disturbance, runs
from tests.lab import needs

WITH_BOARDS = {
    "cost": runs.cost,
    "rounds": runs.rounds,
    "budget": budget.known_answers,
    "footprint": disturbance.footprint,
    "sysbench": disturbance.sysbench,
    "skew": runs.skew,
    "fleet": runs.fleet,
    "campaign": runs.large_campaign,
}
PARTS = WITH_BOARDS | {
    "auto": controller.auto,
    "summarize": controller.summarize,
    "report": controller.report,
    "help": controller.help_text,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)} [default: all]")
    chosen = parser.parse_args().parts or list(PARTS)
    if unknown := set(chosen) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}. Choose from: {', '.join(PARTS)}")
    if WITH_BOARDS.keys() & chosen and (reason := needs.why_no_namespace_boards()):
        sys.exit(f"Cannot start the lab: {reason}")
    print(f"{len(os.sched_getaffinity(0))} cores, load {os.getloadavg()[0]:.1f}\n")
    print("| part | what | measured | target |\n|---|---|---|---|")
    for part in chosen:
        # Not /tmp, which may be in memory, where flushing to the disk would cost nothing.
        with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
            for what, measured, met in PARTS[part](Path(folder)):
                verdict = "" if met is None else "met" if met else "MISSED"
                print(f"| {part} | {what} | {measured} | {verdict} |", flush=True)


main()
