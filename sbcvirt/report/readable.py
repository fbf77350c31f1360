"""A table's headings and cells as people read them. CSV keeps the names that programs use."""

import re
from collections.abc import Sequence

from sbcvirt.figures.style import PLATFORMS, platform_name

NUMBER = re.compile(r"[+-]?\d*\.?\d+(e[+-]?\d+)?")
_HEADINGS = {
    "n": "n",
    "id": "No.",
    "no.": "No.",
    "ours": "This data",
    "overhead %": "Overhead (%)",
    "stand_in": "Stand-in",
    "word_bits": "Word (bits)",
    "ci_low": "95% CI from",
    "ci_high": "95% CI to",
    "low": "95% CI from",
    "high": "95% CI to",
    "overhead_low": "95% CI from",
    "overhead_high": "95% CI to",
    "change_percent_to": "Change up to (%)",
    "mbit_s": "Mbit/s",
    "gap": "Why it is missing",
}
_ENDS = {"low": "from", "high": "to"}  # of an interval
_UNITS = {"percent": "%", "mbit_s": "Mbit/s", "mbit": "Mbit/s", "mb_s": "MB/s", "watts": "W", "ms": "ms"}
_UNITS |= {name.lower(): name for name in ("KiB", "MiB", "MB", "GB", "MHz", "USD")}
_WORDS = {name.lower(): name for name in ("CPU", "CPUs", "CV", "FPS", "HDMI", "MTU", "OK", "OS", "SD", "USB")}
_WORDS |= {name: look.name for name, look in PLATFORMS.items() if name not in ("native", "xen")}
_WORDS |= {"wifi": "Wi-Fi", "vms": "VMs", "aes": "AES"}


def heading(name: str) -> str:
    """`memory_mib` becomes `Memory (MiB)`. What does not look like a column's name, such as `pi4`, stays."""
    if name in _HEADINGS or not re.fullmatch(r"[a-z][a-z ]+|[a-z][a-z0-9]*(_[a-z0-9]+)+", name):
        return _HEADINGS.get(name, name)
    stem, _, end = name.rpartition("_")
    if stem and end in _ENDS:
        return f"{heading(stem)} {_ENDS[end]}"
    unit = next((unit for unit in _UNITS if name.endswith(f"_{unit}")), "")
    words = " ".join(_WORDS.get(word, word) for word in name.removesuffix(f"_{unit}").split("_"))
    return words[0].upper() + words[1:] + (f" ({_UNITS[unit]})" if unit else "")


def column(name: str, cells: Sequence[str]) -> list[str]:
    if name in ("platform", "platforms"):
        return [", ".join(map(platform_name, cell.split(", "))) for cell in cells]
    if name == "model":
        return ["" if cell == "unknown" else cell for cell in cells]
    if not is_numeric(cells):
        return list(cells)
    if name.endswith("_percent") or name in ("overhead_low", "overhead_high"):
        return _percentages(cells)
    return [_four_digits(cell) for cell in cells]


def is_numeric(cells: Sequence[str]) -> bool:
    return any(cells) and all(NUMBER.fullmatch(cell) for cell in cells if cell)


def _percentages(cells: Sequence[str]) -> list[str]:
    """Round percentages. A column with at most two decimals may be from a paper, so it is not changed."""
    if all(_decimals(cell) <= 2 for cell in cells):
        return list(cells)
    places = 1 if any(abs(float(cell)) >= 1 for cell in cells if cell) else 2
    return [f"{float(cell):z.{places}f}" if cell else "" for cell in cells]


def _four_digits(cell: str) -> str:
    if _decimals(cell) <= 2:
        return cell
    return f"{float(cell):.0f}" if 1e3 <= abs(float(cell)) < 1e12 else f"{float(cell):.4g}"


def _decimals(cell: str) -> int:
    return len(cell.partition(".")[2])
