"""The network meters, over real HTTP."""

import logging
import traceback

import pytest

from sbcvirt.board import secrets
from sbcvirt.meters import plug as plug_module
from sbcvirt.meters.base import NoReading
from tests.meters.plugs import Plug

KINDS = ("shelly-gen1", "shelly-gen2", "tasmota")
PASSWORD = "hunter2 &=+%ü€"
VARIABLE = "SBCVIRT_PASSWORD_METER_PI_4"


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr(plug_module, "TIMEOUT_SECONDS", 30)


@pytest.fixture(params=KINDS)
def plug(request):
    with Plug(request.param) as server:
        yield server


@pytest.fixture
def read(meter, plug):
    return lambda: meter(plug.kind, address=plug.address).reader("pi-4")()


def test_watts_are_read_and_doctor_says_so(plug, read, meter, board):
    assert read() == 6.25
    assert meter(plug.kind, address=f"http://{plug.address}/").describe(board) == (
        f"{plug.kind} (wall): answers, 6.25 W"
    )


def test_the_password_is_sent_as_the_maker_asks_and_never_logged(plug, read, monkeypatch, caplog):
    plug.password = PASSWORD
    monkeypatch.setenv(VARIABLE, PASSWORD)
    with caplog.at_level(logging.DEBUG):
        assert read() == 6.25
    assert "hunter2" not in caplog.text


@pytest.mark.parametrize("variable", [VARIABLE, "SBCVIRT_PASSWORD"])
def test_a_wrong_or_missing_password_names_its_variable(plug, read, monkeypatch, variable):
    # The boards' own password would be right here, and must not be tried.
    plug.password = "the login's"
    monkeypatch.setenv(variable, "the login's" if variable == "SBCVIRT_PASSWORD" else "wrong")
    with pytest.raises(
        NoReading, match=f"refuses the login. Put its password in the environment variable {VARIABLE}"
    ):
        read()


def test_the_password_is_asked_for_until_it_is_right(plug, read, meter, monkeypatch):
    plug.password, typed = PASSWORD, ["wrong", PASSWORD, "never asked"]
    monkeypatch.setattr(secrets, "_prompt", lambda *_: typed.pop(0))
    for _ in range(2):
        meter(plug.kind, address=plug.address).log_in("pi-4")
    assert (read(), typed, secrets.for_kernel()[VARIABLE]) == (6.25, ["never asked"], PASSWORD)
    assert VARIABLE not in secrets.without_secrets()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (500, "HTTP status 500"),
        (302, "HTTP status 302"),
        (429, "asked too often"),
        (b"<html>router</html>", "not JSON"),
        (b'{"meters": [{"pow', "not JSON"),
        (b"[]", "no power on channel 0"),
        (b"null", "no power on channel 0"),
        ("hang up", "cannot be reached, or closed the connection"),
        ("silent", "did not answer in 0.2 s"),
    ],
)
def test_a_fault_is_named_without_the_password(plug, read, monkeypatch, fault, message):
    plug.fault = fault
    monkeypatch.setenv(VARIABLE, PASSWORD)
    if fault == "silent":
        monkeypatch.setattr(plug_module, "TIMEOUT_SECONDS", 0.2)
    with pytest.raises(NoReading, match=message) as caught:
        read()
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))
    assert "/elsewhere" not in plug.seen


@pytest.mark.parametrize("kind", KINDS)
def test_doctor_says_when_nothing_listens(kind, meter, board, unused_port):
    assert "no reading. The meter cannot be reached" in meter(
        kind, address=f"127.0.0.1:{unused_port}"
    ).describe(board)


def test_a_proxy_is_never_used(read, monkeypatch, unused_port):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{unused_port}")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    assert read() == 6.25


@pytest.mark.parametrize("watts", [0, -3.5, None, "6", True, float("nan")])
def test_what_a_board_cannot_draw_is_no_reading(plug, read, watts):
    plug.watts = watts
    with pytest.raises(NoReading, match=r"0 W or less|contains no watts"):
        read()


@pytest.mark.parametrize(
    ("kind", "channel", "answer", "expected"),
    [
        ("shelly-gen1", 1, {"meters": [{"power": 1}, {"power": 2}]}, 2),
        ("shelly-gen1", 0, {"emeters": [{"power": 7.5, "is_valid": True}]}, 7.5),
        ("shelly-gen1", 0, {"meters": [{"power": 5, "is_valid": False}]}, "own measurement failed"),
        ("shelly-gen1", 1, None, "no power on channel 1"),
        ("shelly-gen2", 1, {"switch:0": {"apower": 1}, "switch:1": {"apower": 2}}, 2),
        ("shelly-gen2", 0, {"pm1:0": {"apower": 4.5}}, 4.5),
        ("shelly-gen2", 0, {"switch:0": {"output": True}, "em1:0": {"act_power": 8, "aprt_power": 19}}, 8),
        ("shelly-gen2", 0, {"pm1:0": {"apower": 4, "errors": ["power_meter_failure"]}}, "own measurement"),
        ("shelly-gen2", 0, {"switch:0": {"output": True}}, "no power on channel 0"),
        ("tasmota", 1, {"StatusSNS": {"ENERGY": {"Power": [3, 9]}}}, 9),
        ("tasmota", 1, None, "no power on channel 1"),
        ("tasmota", 0, {"StatusSNS": {"Time": "2024-01-01T00:00:00"}}, "no power on channel 0"),
        ("tasmota", 0, {"WARNING": "Need user=<username>&password=<password>"}, "refuses the login"),
    ],
)
def test_other_models(meter, kind, channel, answer, expected):
    with Plug(kind) as plug:
        plug.answer = answer
        read = meter(kind, address=plug.address, channel=channel).reader("pi-4")
        if isinstance(expected, str):
            with pytest.raises(NoReading, match=expected):
                read()
        else:
            assert read() == expected


def test_a_digest_is_reused_until_its_nonce_expires(meter, monkeypatch):
    monkeypatch.setenv(VARIABLE, PASSWORD)
    with Plug("shelly-gen2", PASSWORD) as plug:
        read = meter(plug.kind, address=plug.address).reader("pi-4")
        assert ([read(), read(), read()], len(plug.seen)) == ([6.25] * 3, 4)
        plug.nonce = "60dc5a00"
        assert (read(), len(plug.seen)) == (6.25, 6)


@pytest.mark.parametrize("password", [None, PASSWORD])
@pytest.mark.parametrize("off", [{"option128": 0}, {"web_server": 1}, {"fault": "silent"}])
def test_tasmota_with_its_api_off_gets_advice_that_works(meter, monkeypatch, password, off):
    monkeypatch.setenv(VARIABLE, password or "")
    with Plug("tasmota", password) as plug:
        vars(plug).update(off)
        read = meter(plug.kind, address=plug.address).reader("pi-4")
        with monkeypatch.context() as hurried:
            hurried.setattr(plug_module, "TIMEOUT_SECONDS", 0.2)
            with pytest.raises(
                NoReading, match=r"without a password\. Enter `SetOption128 1` and `WebServer 2`"
            ):
                read()
        plug.option128, plug.web_server, plug.fault = 1, 2, None
        assert read() == 6.25
