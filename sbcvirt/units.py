"""The units that people write, and how to convert them. sbcvirt stores each quantity in one unit."""

import re

from sbcvirt.support.errors import SbcvirtError

_PREFIXES: dict[str, float] = {"": 1, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
_BYTES = _PREFIXES | {"Ki": 2**10, "Mi": 2**20, "Gi": 2**30}
_PER_SECOND = ("/s", "/sec")
_COUNTED = ("1", "", "ops", "events", "trans", "transactions", "req", "requests", "frames")

_SIZES: dict[str, dict[str, float]] = {
    "s": {
        **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
        **dict.fromkeys(("ms", "msec", "milliseconds"), 1e-3),
        # Unicode has two signs for micro.
        **dict.fromkeys(("us", "\u00b5s", "\u03bcs", "usec", "microseconds"), 1e-6),
        **dict.fromkeys(("ns", "nsec", "nanoseconds"), 1e-9),
        **dict.fromkeys(("min", "minutes"), 60),
        **dict.fromkeys(("h", "hours"), 3600),
    },
    "MB/s": {
        prefix + unit: size / 1e6
        for prefix, size in _BYTES.items()
        for unit in ("B/s", "B/sec", "Bps", "Bytes/s", "Bytes/sec")
    },
    "Mbit/s": {
        prefix + unit: size / 1e6
        for prefix, size in _PREFIXES.items()
        for unit in ("bit/s", "bits/s", "bits/sec", "b/s", "bps")
    },
    "1/s": {what + per: 1 for what in _COUNTED for per in _PER_SECOND} | {"fps": 1, "IOPS": 1, "lps": 1},
    "MFLOPS": {
        prefix + unit: size / 1e6 for prefix, size in _PREFIXES.items() for unit in ("FLOPS", "FLOP/s")
    },
    "MIPS": {"MIPS": 1, "GIPS": 1e3},
    "GUPS": {"GUPS": 1, "GUP/s": 1, "MUPS": 1e-3},
    "W": {"W": 1, "watts": 1, "mW": 1e-3},
    "J": {"J": 1, "joules": 1, "mJ": 1e-3, "kJ": 1e3, "mWh": 3.6, "Wh": 3600, "kWh": 3.6e6},
    "B": {f"{prefix}B": size for prefix, size in _BYTES.items()} | {"bytes": 1},
    "%": {"%": 1, "percent": 1},
    "count": {"count": 1},
    "score": {"score": 1, "points": 1},
}
_SPELLINGS = {written: (unit, size) for unit, sizes in _SIZES.items() for written, size in sizes.items()}
# The spellings that a message offers.
_USUAL = (
    *("s", "ms", "\u00b5s", "us", "ns", "min", "h", "B", "kB", "MB", "GB", "KiB", "MiB", "GiB"),
    *("kB/s", "MB/s", "GB/s", "KiB/s", "MiB/s", "GiB/s", "kbit/s", "Mbit/s", "Gbit/s"),
    *("MFLOPS", "GFLOPS", "MIPS", "GIPS", "GUPS", "MUPS", "W", "mW", "J", "mJ", "kJ", "Wh"),
)
# As in events_per_second, ops_sec and rate_mb_s, none of which is a time.
_RATE = re.compile(
    r"(?i)(.*?)(?<![^\W_])([^\W_]+(?=[ _]per[ _])|[kmg]i?b(?:it)?|bytes|bits|ops|events|req|requests)"
    r"[ _](?:per[ _])?(s|sec|second|ms|us|min|h)"
)
# Often written in lower case for either quantity.
_BITS_OR_BYTES = re.compile(r"[mg]b(/s|/sec|ps)|[KMG]B(/S|/SEC|PS)")


def readings(written: str) -> set[tuple[str, float]]:
    """Each possible meaning of a unit, as sbcvirt's unit and the factor that converts to it.

    Letter case matters only where it changes the meaning, as in Mb/s and MB/s.
    """
    if written in _SPELLINGS and not _BITS_OR_BYTES.fullmatch(written):
        return {_SPELLINGS[written]}
    return {meaning for known, meaning in _SPELLINGS.items() if known.lower() == written.lower()}


def conversion(source: str, target: str) -> float:
    """The factor that turns values in one unit into another. Letter case matters."""
    (quantity, size), (wanted, wanted_size) = _measure(source), _measure(target)
    if quantity != wanted:
        choices = [unit for unit in _USUAL if _measure(unit)[0] == quantity] or [source]
        raise SbcvirtError(
            f"Values in {source!r} cannot be shown in {target!r}. Choose from: {', '.join(choices)}."
        )
    return size / wanted_size


def _measure(written: str) -> tuple[str, float]:
    unit, size = _SPELLINGS.get(written, (written, 1))
    return ("MB/s", size / 8) if unit == "Mbit/s" else (unit, size)


def split_unit(heading: str) -> tuple[str, str | None]:
    """`Time (s)`, `time [s]` and `time_s` as a name and a unit. Other text in brackets stays in the name."""
    heading = heading.strip()
    if rate := _RATE.fullmatch(heading):
        name, what, per = rate[1].strip(" ,_"), rate[2], _SPELLINGS[rate[3].lower()][1]
        if per != 1:
            return heading, None
        if readings(what) or readings(f"{what}/s") - {("1/s", 1)}:
            return name or heading, f"{what}/s"
        return f"{rate[1]}{what}", "1/s"
    for form in (r"(.*)[(\[] *([^()\[\]]+?) *[)\]]", r"(.+?)(?: in |[ _,])([^ _,]+)"):
        found = re.fullmatch(form, heading)
        if found and (readings(found[2]) or found[2].endswith("/s")):
            # bw_kib is a rate although it does not say "per second", so KiB is not its unit.
            if re.search(r"(?i)bw|bandwidth|throughput|speed", found[1]) and "B" in dict(readings(found[2])):
                break
            return found[1].strip(" ,_"), found[2]
    return heading, None
