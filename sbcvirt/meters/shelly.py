"""Shelly plugs, relays and energy meters. Later generations have the same API as the second."""

from typing import Any

from requests.auth import HTTPDigestAuth

from sbcvirt.meters.base import NoReading
from sbcvirt.meters.plug import Plug

# The components that measure a single phase, and where each has its watts.
_COMPONENTS = {"switch": "apower", "pm1": "apower", "em1": "act_power"}
_FAILED = "The meter says that its own measurement failed. Restart it."


class Gen1(Plug):
    user: str = "admin"

    def request(self, password: str | None) -> tuple[str, dict[str, Any]]:
        # Pass bytes, because requests would encode text as Latin-1.
        return "/status", {"auth": (self.user.encode(), password.encode())} if password else {}

    def watts(self, answer: Any) -> object:
        meter = (answer.get("meters") or answer["emeters"])[self.channel]
        if meter.get("is_valid") is False:
            raise NoReading(_FAILED)
        return meter["power"]


class Gen2(Plug):
    def request(self, password: str | None) -> tuple[str, dict[str, Any]]:
        return "/rpc/Shelly.GetStatus", {"auth": HTTPDigestAuth("admin", password)} if password else {}

    def watts(self, answer: Any) -> object:
        for component, key in _COMPONENTS.items():
            if key in (status := answer.get(f"{component}:{self.channel}", {})):
                if "power_meter_failure" in status.get("errors", ()):
                    raise NoReading(_FAILED)
                return status[key]
        raise KeyError(self.channel)
