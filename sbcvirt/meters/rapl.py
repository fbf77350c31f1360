"""The energy counters of Intel and AMD processors."""

from sbcvirt.meters.base import Counters, Measures, NoReading
from sbcvirt.meters.onboard import BoardMeter, Run, list_sensors, whole_numbers
from sbcvirt.support import shell

_FILES = ("energy_uj", "max_energy_range_uj")


class Rapl(BoardMeter):
    measures: Measures = "cpu"
    sensor: str = "package"

    def script(self, run: Run) -> str:
        # Zones nest, and intel-rapl-mmio repeats the package, so only zones of one name are added up.
        zones = list_sensors(run, "/sys/class/powercap/intel-rapl:*", "name")
        if not zones:
            raise NoReading("The board has no RAPL. It needs an x86 processor and the intel_rapl_msr module.")
        if not (folders := [path for path, _, name in zones if f"{name}-".startswith(f"{self.sensor}-")]):
            names = ", ".join(sorted({name for _, _, name in zones}))
            raise NoReading(
                f"No RAPL zone is named {self.sensor}. Set the meter's `sensor` in boards.toml to one of: "
                f"{names}."
            )
        return shell.call("cat", *(f"{folder}/{file}" for folder in folders for file in _FILES))

    def parse(self, text: str) -> Counters:
        numbers = whole_numbers(text)
        if len(numbers) % 2 or min(numbers[1::2]) <= 0:
            raise NoReading("RAPL does not say where its counter wraps. Use another meter.")
        return [numbers[place : place + 2] for place in range(0, len(numbers), 2)]

    def failure(self, status: int) -> str:
        return "RAPL's counter cannot be read. Log in as root, or as a user with sudo."
