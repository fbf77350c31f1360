"""The Raspberry Pi 5's power chip. Its rails leave out USB devices, HATs, NVMe and its own losses."""

import re

from sbcvirt.meters.base import Measures, NoReading, drawn
from sbcvirt.meters.onboard import BoardMeter, Run

_LINE = re.compile(r"(\w+)_([AV]) (?:current|volt)\(\d+\)=(-?\d+(?:\.\d+)?)[AV]")
_ADVICE = "It needs a Raspberry Pi 5 with vcgencmd, and root or the video group."


class Pmic(BoardMeter):
    measures: Measures = "rails"

    def script(self, run: Run) -> str:
        return "vcgencmd pmic_read_adc"

    def parse(self, text: str) -> float:
        found = _LINE.findall(text)
        amps, volts = ({rail: float(n) for rail, unit, n in found if unit == wanted} for wanted in "AV")
        # The 5 V input and the battery have a voltage only.
        if not amps or amps.keys() - volts.keys():
            raise NoReading(f"vcgencmd did not give each rail's current and voltage. {_ADVICE}")
        return drawn(round(sum(amps[rail] * volts[rail] for rail in amps), 6))

    def failure(self, status: int) -> str:
        return f"`vcgencmd pmic_read_adc` ended with status {status}. {_ADVICE}"
