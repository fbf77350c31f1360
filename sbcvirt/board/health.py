"""Decide whether a run is tainted, from the snapshots that health.sh takes before and after it."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from sbcvirt.support.codes import CAUSES
from sbcvirt.support.shell import pairs

OK, UNKNOWN, TAINTED = "ok", "unknown", "tainted"

TICKS_PER_SECOND = 100  # Linux's USER_HZ, whatever the kernel's own tick
OTHER_LOAD_SHARE = 0.05
SLOW_CLOCK_SHARE = 0.02
FLOOR_TICKS = 10  # counters move in whole ticks, which is coarse for a short run
FLOOR_PAGES = 4096  # daemons grow by less
HOT_CELSIUS = 80.0  # for a zone where no trip point throttles; a Pi's firmware starts to throttle here
COOL_CELSIUS = 70.0
COOL_MARGIN = 10.0
IDLE_CELSIUS = 65.0  # an Allwinner H616 with no fan stays near 60

# A Raspberry Pi's live flags. Each has a second flag, 16 bits higher, that stays set until the next boot.
UNDER_VOLTAGE, CAPPED, THROTTLED, SOFT_LIMIT = 1, 2, 4, 8
STICKY_SHIFT = 16


@dataclass(frozen=True)
class Health:
    checks: dict[str, str]  # by the code of their cause
    otherwise: str  # if nothing taints the run: ok, or unknown if readings are missing
    celsius: float | None  # the hottest reading
    host_cpu: float | None  # percent of the board's CPU time that was busy

    @property
    def causes(self) -> list[str]:
        return [code for code, state in self.checks.items() if state == TAINTED]


class _Zone(NamedTuple):
    celsius: float
    trip: float | None  # the lowest passive trip point that is bound to a device which it slows
    may_throttle: bool  # the governor may already lower the clock, below that trip point


class _Snapshot:
    """One snapshot's readings. One that is missing or garbled is None."""

    def __init__(self, text: str) -> None:
        self.text = pairs(text)
        flags = self.text.get("throttled", "").strip()
        self.flags = int(flags, 16) if re.fullmatch(r"0x[0-9a-fA-F]+", flags) else None
        self.cooling = list(self.numbers(r"(cooling_device\d+)\.state").values())

    def number(self, key: str) -> float | None:
        text = self.text.get(key, "").strip()
        return float(text) if re.fullmatch(r"-?\d+(\.\d+)?", text) else None

    def numbers(self, pattern: str) -> dict[str, float]:
        """The readings whose keys match, by the pattern's group."""
        found = ((re.fullmatch(pattern, key), key) for key in self.text)
        return {match[1]: value for match, key in found if match and (value := self.number(key)) is not None}

    def zones(self) -> list[_Zone]:
        zones = []
        for zone, reading in self.numbers(r"(thermal_zone\d+)\.temp").items():
            # Drivers put 0 or an impossible value in sensors and trip points that are not in use.
            passive = {n: trip for n, trip in self.numbers(rf"{zone}\.passive\.(\d+)").items() if trip > 0}
            trips = [trip / 1000 for n, trip in passive.items() if f"{zone}.slows.{n}" in self.text]
            # This governor starts to limit power at a lower trip point, which is not bound to any device.
            limits_power = bool(trips) and self.text.get(f"{zone}.policy") == "power_allocator"
            if reading and -60_000 < reading < 150_000:
                may_throttle = limits_power and reading >= min(passive.values())
                zones.append(_Zone(reading / 1000, min(trips, default=None), may_throttle))
        return zones


def conclude(causes: list[str], elsewhere: list[tuple[str, str]], otherwise: str) -> tuple[str, str]:
    """A run's health in words, and its code.

    `elsewhere` has the causes on other nodes, with the nodes' names.
    """
    words = [CAUSES[cause] for cause in causes] + [f"{CAUSES[cause]} on {node}" for cause, node in elsewhere]
    codes = dict.fromkeys([*causes, *(cause for cause, _ in elsewhere)])
    return (f"{TAINTED}: {', '.join(words)}", " ".join(codes)) if codes else (otherwise, otherwise)


def assess(before: str, after: str, cores: int, own_steal: bool = False) -> Health:
    """Judge the run between two snapshots, on a board with `cores` CPUs.

    With `own_steal`, time that a hypervisor took from the board's system went to sbcvirt's own guests.
    """
    first, last = _Snapshot(before), _Snapshot(after)
    throttling = _throttling(first, last)
    checks = {
        "throttling": throttling,
        "under_voltage": _under_voltage(first, last),
        "temperature": _temperature(first, last, throttling),
        "clock": _clock(first, last),
        "swapping": _swapping(first, last),
        "out_of_memory": _unmoved(_rise(first, last, "oom_kill")),
        "other_load": _other_load(first, last, cores, own_steal),
        "date": _date(first, last),
    }
    # `ok` needs these to be known. The out-of-memory counter is optional: kernels before 4.13 have none.
    needed = [checks["swapping"], checks["other_load"]]
    if first.flags is not None or last.flags is not None:
        # A Pi's kernel does not see its firmware throttle, so no other check can replace the flags.
        needed += [throttling, checks["under_voltage"]]
    elif OK not in (throttling, checks["temperature"], checks["clock"]):  # elsewhere, one is enough
        needed.append(UNKNOWN)
    hottest = max((zone.celsius for zone in first.zones() + last.zones()), default=None)
    spent = _cpu_ticks(first, last)
    busy = round(100 * (1 - (spent["idle"] + spent["iowait"]) / sum(spent.values())), 1) if spent else None
    return Health(checks, UNKNOWN if UNKNOWN in needed else OK, hottest, busy)


def temperature(snapshot: str) -> float | None:
    """The hottest zone, in degrees Celsius."""
    return max((zone.celsius for zone in _Snapshot(snapshot).zones()), default=None)


def too_hot(snapshot: str, limit: float | None = None) -> bool:
    """Whether to let the board cool before a run starts."""
    now = _Snapshot(snapshot)
    flags = now.flags or 0
    # A weak supply throttles a Pi too, and waiting does not fix that.
    if flags & SOFT_LIMIT or (flags & (CAPPED | THROTTLED) and not flags & UNDER_VOLTAGE) or any(now.cooling):
        return True
    if limit is not None:
        return any(zone.celsius > limit for zone in now.zones())
    return any(zone.celsius > _cool_below(zone.trip) for zone in now.zones())


def _cool_below(trip: float | None) -> float:
    """10 degrees below the trip point. If that is under 65 C, the margin shrinks, but not below 5."""
    # A board with a low trip point may idle within the margin, and would wait before every run.
    return max(trip - COOL_MARGIN, min(trip - COOL_MARGIN / 2, IDLE_CELSIUS)) if trip else COOL_CELSIUS


def _worst(states: list[str]) -> str:
    return max(states, key=(OK, UNKNOWN, TAINTED).index, default=UNKNOWN)


def _rise(first: _Snapshot, last: _Snapshot, key: str) -> float | None:
    start, end = first.number(key), last.number(key)
    return None if start is None or end is None or end < start else end - start


def _unmoved(rise: float | None) -> str:
    return UNKNOWN if rise is None else TAINTED if rise else OK


def _firmware(first: _Snapshot, last: _Snapshot, bits: int) -> str:
    start, end, sticky = first.flags or 0, last.flags or 0, bits << STICKY_SHIFT
    if (start | end) & bits:
        return TAINTED
    if first.flags is None or last.flags is None:
        return UNKNOWN
    if end & ~start & sticky:
        return TAINTED
    return UNKNOWN if start & sticky else OK


def _throttling(first: _Snapshot, last: _Snapshot) -> str:
    states = []
    if first.flags is not None or last.flags is not None:
        states.append(_firmware(first, last, CAPPED | THROTTLED | SOFT_LIMIT))
    if "throttle_count" in first.text:
        states.append(_unmoved(_rise(first, last, "throttle_count")))
    if any(first.cooling + last.cooling):
        states.append(TAINTED)
    return _worst(states)


def _under_voltage(first: _Snapshot, last: _Snapshot) -> str:
    # The alarm covers only the last moments, so an alarm that is off proves nothing.
    if first.number("volt_alarm") or last.number("volt_alarm"):
        return TAINTED
    return _firmware(first, last, UNDER_VOLTAGE)


def _temperature(first: _Snapshot, last: _Snapshot, throttling: str) -> str:
    zones = first.zones() + last.zones()
    for celsius, trip, _ in zones:
        # Without a trip point the limit is a guess, which is ignored if the hardware reports no throttling.
        if celsius >= (trip or HOT_CELSIUS) and (trip or throttling != OK):
            return TAINTED
    return OK if first.zones() and last.zones() and not any(zone.may_throttle for zone in zones) else UNKNOWN


def _clock(first: _Snapshot, last: _Snapshot) -> str:
    state = _worst([_policy(first, last, policy) for policy in first.numbers(r"(policy\d+)\.max_freq")])
    # A Pi's kernel reports the clock that it asked for, not the one that the firmware gave.
    on_a_pi = first.flags is not None or "volt_alarm" in first.text
    return UNKNOWN if state == OK and on_a_pi and _throttling(first, last) != OK else state


def _policy(first: _Snapshot, last: _Snapshot, policy: str) -> str:
    governor, ceiling = f"{policy}.governor", f"{policy}.max_freq"
    if any(key not in snapshot.text for key in (governor, ceiling) for snapshot in (first, last)):
        return UNKNOWN
    if any(first.text[key] != last.text[key] for key in (governor, ceiling)):
        return TAINTED
    if first.text[governor] != "performance":
        return UNKNOWN  # the others slow down by design
    steps = first.numbers(rf"{policy}\.time_at\.(\d+)")
    spent = {int(khz): _rise(first, last, f"{policy}.time_at.{khz}") or 0 for khz in steps}
    if not any(spent.values()):
        return UNKNOWN
    full = max((khz for khz in spent if khz <= float(first.text[ceiling])), default=0)
    slow = sum(ticks for khz, ticks in spent.items() if khz < full)
    return TAINTED if slow > max(SLOW_CLOCK_SHARE * sum(spent.values()), FLOOR_TICKS) else OK


def _swapping(first: _Snapshot, last: _Snapshot) -> str:
    state = _worst([_unmoved(_rise(first, last, key)) for key in ("pswpin", "pswpout")])
    # Small kernels keep no such counters, and usually have no swap either.
    no_swap = first.number("swap_total") == last.number("swap_total") == 0
    return OK if state == UNKNOWN and no_swap else state


def _date(first: _Snapshot, last: _Snapshot) -> str:
    """Many tools time themselves by the date. The time of the boot moves with it when it is set."""
    start, end = first.number("boot_time"), last.number("boot_time")
    return UNKNOWN if start is None or end is None else OK if start == end else TAINTED


def _other_load(first: _Snapshot, last: _Snapshot, cores: int, own_steal: bool) -> str:
    if _others_took_memory(first, last):
        return TAINTED
    seconds = _rise(first, last, "uptime")
    start, end = first.number("foreign_ticks"), last.number("foreign_ticks")
    if seconds is None or start is None or end is None:
        return UNKNOWN
    allowed = max(OTHER_LOAD_SHARE * seconds * TICKS_PER_SECOND * cores, FLOOR_TICKS)
    foreign = end - start + (0 if own_steal else _cpu_ticks(first, last).get("steal", 0))
    if foreign > allowed:
        # When an orphaned process of sbcvirt ends, all its CPU time passes to init and looks like other load.
        ended = set(first.text.get("ours", "").split()) - set(last.text.get("ours", "").split())
        return (
            UNKNOWN if ended and foreign - (_rise(first, last, "orphan_ticks") or 0) <= allowed else TAINTED
        )
    # If a process ends and its parent does not wait for it, its time leaves the sum and may hide other load.
    return UNKNOWN if start - end > allowed else OK


def _others_took_memory(first: _Snapshot, last: _Snapshot) -> bool:
    """Whether other programs grew enough to explain why the board swapped or ran out of memory."""
    swapped, grown = (_rise(first, last, key) or 0 for key in ("pswpout", "foreign_pages"))
    return bool(swapped or _rise(first, last, "oom_kill")) and grown > max(swapped / 2, FLOOR_PAGES)


def _cpu_ticks(first: _Snapshot, last: _Snapshot) -> dict[str, int]:
    """How the CPUs spent the run; empty if that is not known. Guests' time is already part of `user`."""
    names = ("user", "nice", "system", "idle", "iowait", "irq", "softirq", "steal")
    start, end = (map(int, re.findall(r"\d+", snapshot.text.get("cpu", ""))) for snapshot in (first, last))
    spent = {name: max(b - a, 0) for name, a, b in zip(names, start, end, strict=False)}
    return spent if "iowait" in spent and any(spent.values()) else {}
