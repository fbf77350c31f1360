"""Plugs with the Tasmota firmware."""

import logging
from typing import Any, ClassVar
from urllib.parse import quote, urlencode

from sbcvirt.meters.plug import Plug, Refused


def _has_no_password(record: logging.LogRecord) -> bool:
    return "&password=" not in record.getMessage()


# The password travels in the URL, which urllib3 logs.
for _name in ("urllib3.connectionpool", "urllib3.connection"):
    logging.getLogger(_name).addFilter(_has_no_password)


class Tasmota(Plug):
    # With the API off, Tasmota answers only requests whose Referer is its own page. sbcvirt does not fake
    # that.
    needs: ClassVar[str] = (
        "Tasmota's HTTP API must be on, with or without a password. Enter `SetOption128 1` and `WebServer "
        "2` in its console."
    )

    def request(self, password: str | None) -> tuple[str, dict[str, Any]]:
        login = {"user": "admin", "password": password} if password else {}
        return "/cm?" + urlencode(login | {"cmnd": "Status 10"}, quote_via=quote), {}

    def watts(self, answer: Any) -> object:
        # Old firmware refuses a login with status 200. The rest of its warning depends on the language.
        if "password=" in str(answer.get("WARNING")):
            raise Refused
        power = answer["StatusSNS"]["ENERGY"]["Power"]
        return (power if isinstance(power, list) else [power])[self.channel]
