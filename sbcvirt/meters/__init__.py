"""Power meters, one file per kind. docs/reference/power.md explains each."""

from importlib import import_module

from sbcvirt.meters.base import Meter
from sbcvirt.support.errors import unknown_name

# Loaded on first use, so that reading an inventory does not wait for requests or pandas.
KINDS = {
    "shelly-gen1": "shelly.Gen1",
    "shelly-gen2": "shelly.Gen2",
    "tasmota": "tasmota.Tasmota",
    "hwmon": "hwmon.Hwmon",
    "pi5-pmic": "pmic.Pmic",
    "rapl": "rapl.Rapl",
    "command": "command.Command",
    "board-command": "command.BoardCommand",
    "csv": "logged.Logged",
    "typed": "typed.Typed",
}


def find(kind: object) -> type[Meter]:
    if not isinstance(kind, str) or kind not in KINDS:
        raise unknown_name("kind of meter", kind, KINDS)
    module, _, name = KINDS[kind].partition(".")
    found: type[Meter] = getattr(import_module(f"sbcvirt.meters.{module}"), name)
    return found
