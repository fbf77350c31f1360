"""A logger's CSV file, as loggers and spreadsheets write it."""

import time
from datetime import UTC, datetime

import pytest

from sbcvirt.meters.base import NoReading
from sbcvirt.meters.log_table import read_log

UNIX = int(datetime(2025, 1, 2, 9, 5, 7, tzinfo=UTC).timestamp())
LOCAL = datetime(2025, 1, 2, 9, 5, 7).timestamp()


@pytest.mark.parametrize(
    ("text", "keys", "when"),
    [
        (f"time,watts\n{UNIX},5.25\n", {}, UNIX),
        (f"W\ttimestamp\n5.25\t{UNIX}500\n", {}, UNIX + 0.5),
        ("Time,Power (mW),Power factor,Energy (Wh)\n2025-01-02T10:05:07+01:00,5250,0.5,9\n", {}, UNIX),
        ("Power log, time in UTC\n\ntime,power_kw\n2025-01-02 09:05:07 UTC,0.00525\n", {}, UNIX),
        ("Date;Time;Volt;Leistung [W]\n02.01.2025;9:05:07;230,1;5,25\n;;;\n", {}, LOCAL),
        ('"Date/Time","Watts"\n"2025/1/2 09:05:07","5.25 W"\n', {}, LOCAL),
        ("time,watts\n01/02/2025 9:05:07 AM,5.25\n", {"time_format": "%m/%d/%Y %I:%M:%S %p"}, LOCAL),
        (f"time,power 1,power 2\n{UNIX},1,5.25\n", {"column": "Power 2"}, UNIX),
        (f"time,watts\n# started\n{UNIX},5.25\ntime,watts\n{UNIX + 1},1", {}, UNIX),
    ],
)
def test_forms(text, keys, when):
    assert read_log(text, **keys) == [(when, pytest.approx(5.25))]


@pytest.mark.parametrize(
    ("heading", "cell"),
    [
        *[(name, 5250) for name in ("mWatts", "PowermW", "milliwatts", "Watts (mW)")],
        *[(name, 5250000) for name in ("Power (\u00b5W)", "P [\u03bcW]", "P_uW", "microwatts")],
        *[(name, 5.25) for name in ("PowerW", "SumWatts", "Power (%),W", "Power (dBm),W", "Energy (Ws),W")],
    ],
)
def test_the_unit_in_the_header(heading, cell):
    cells = "1," * heading.count(",") + str(cell)
    assert read_log(f"time,{heading}\n{UNIX},{cells}\n") == [(UNIX, pytest.approx(5.25))]


@pytest.fixture
def in_berlin():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("heading", "stamp", "time_format"),
    [
        ("Time", "2025-01-02 10:05:07", None),
        ("Time (UTC)", "2025-01-02 09:05:07", None),
        ("time_utc", "2025-01-02 11:05:07+02:00", None),
        ("Time GMT-03:30", "2025-01-02 05:35:07", None),
        ("Time", "02/01/2025 09:05:07 UTC", "%d/%m/%Y %H:%M:%S %Z"),
        ("Time", "20250102T090507Z", "%Y%m%dT%H%M%SZ"),
    ],
)
def test_a_zone_counts_wherever_it_is_named(in_berlin, heading, stamp, time_format):
    assert read_log(f"{heading},W\n{stamp},5\n", time_format=time_format) == [(UNIX, 5)]


@pytest.mark.parametrize("step", [600, -600])
def test_the_hour_that_comes_twice_is_two_hours(in_berlin, step):
    change = int(datetime(2025, 10, 26, 1, tzinfo=UTC).timestamp())
    times = list(range(change - 12 * step, change + 12 * step, step))
    readings = read_log("time,W\n" + "".join(f"{datetime.fromtimestamp(t)},5\n" for t in times))
    assert [reading.time for reading in readings] == times


def test_a_cell_with_no_watts_is_a_failed_reading():
    cells = ["", "OL", "---", "nan", "0", "4"]
    readings = read_log("time,watts\n" + "".join(f"{UNIX + n},{cell}\n" for n, cell in enumerate(cells)))
    assert [isinstance(value, str) for _, value in readings] == [True] * 5 + [False]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header names"),
        (f"{UNIX},5\n", "Start the file with the line `time,watts`"),
        ("time,watts\n", "no readings follow"),
        (f"time,power 1,power 2\n{UNIX},1,2\n", r"line 1: several columns .*\(power 1, power 2\)"),
        ("time,watts\n01/02/2025 09:05:07,5\n", "line 2: '01/02/2025 09:05:07' .* time_format"),
        ("time,watts\n12.5,5\n", "line 2: '12.5' is not a date and time"),
        ("time,watts\n09:05:07,5\n", "line 2: '09:05:07' is not a date and time"),
        (f"time,watts\n{UNIX},5,25\n", "line 2: it has 3 cells"),
        (f"time,watts\n{UNIX},5\n{UNIX},5 V\n", "line 3: '5 V' .* is not a number"),
    ],
)
def test_what_is_unclear_is_refused_with_its_line(text, message):
    with pytest.raises(NoReading, match=message):
        read_log(text)


def test_doctor_shows_how_far_the_loggers_clock_is_off(meter, board, tmp_path):
    def said(**keys):
        return meter("csv", file="log.csv", measures="wall", **keys).describe(board)

    assert "no reading. There is no file log.csv." in said()
    ahead = int(time.time()) + 3600
    (tmp_path / "log.csv").write_bytes(f"time,watts\r\n{ahead},6\r\n{ahead - 2},5\r\n".encode("utf-16"))
    assert (
        "2 readings, 2 s apart; the last is 6.00 W" in said() and "Set the meter's `clock_offset`" in said()
    )
    assert said(clock_offset=3600).endswith(" s ago")
