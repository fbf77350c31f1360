"""A current monitor with a Linux hwmon driver, such as an INA219, INA226 or INA3221."""

import math

from pydantic import Field

from sbcvirt.board.fields import Whole
from sbcvirt.meters.base import Measures, NoReading, drawn
from sbcvirt.meters.onboard import BoardMeter, Run, list_sensors, whole_numbers
from sbcvirt.support import shell


class Hwmon(BoardMeter):
    measures: Measures = "dc"
    sensor: str | None = None
    channel: Whole = Field(default=1, ge=1)

    def script(self, run: Run) -> str:
        folder, name = self._find(run)
        if name == "ina3221" and self.channel > 3:
            # Its in4 to in7 are shunt voltages, and curr4 adds up currents that flow at different voltages.
            raise NoReading(
                f"An INA3221 measures power on channels 1 to 3, not on {self.channel}. Set the meter's "
                "`channel` in boards.toml to the one that supplies the board. The sensor's inN_label files "
                "name the channels."
            )
        # An INA3221 does not report power. Its millivolts times its milliamps give microwatts.
        quantities = ("in", "curr") if name == "ina3221" else ("power",)
        return shell.call("cat", *(f"{folder}/{quantity}{self.channel}_input" for quantity in quantities))

    def parse(self, text: str) -> float:
        return drawn(math.prod(whole_numbers(text)) / 1e6)

    def failure(self, status: int) -> str:
        return (
            f"The meter's sensor gives no power on channel {self.channel}. Check its wiring, and the "
            "meter's `channel` in boards.toml."
        )

    def _find(self, run: Run) -> tuple[str, str]:
        """Find the sensor by its device, name or label, because hwmon's numbers change between boots."""
        every = list_sensors(run, "/sys/class/hwmon/hwmon*", "name", "label")
        found = [s for s in every if (self.sensor in s[1:] if self.sensor else s[2].startswith("ina"))]
        if len(found) == 1:
            return found[0][0], found[0][2]
        listed = ", ".join(" ".join(filter(None, sensor[1:])) for sensor in found or every) or "none"
        problem = (
            "Several hwmon sensors match" if found else f"No hwmon sensor matches {self.sensor or 'ina*'}"
        )
        raise NoReading(
            f"{problem}. Set the meter's `sensor` in boards.toml to one of these devices, names or labels: "
            f"{listed}."
        )
