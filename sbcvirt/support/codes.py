"""Fixed codes for programs to read. Each is stored with a message for people, whose wording may change."""

import re
from enum import StrEnum


class Gap(StrEnum):
    """Why a result is missing. docs/reference/data.md explains each."""

    UNAVAILABLE = "unavailable"
    MISSING_TOOL = "missing_tool"
    DOES_NOT_FIT = "does_not_fit"
    FAILED = "failed"
    TIMED_OUT = "timed_out"
    KILLED = "killed"
    CRASHED = "crashed"
    UNREACHABLE = "unreachable"
    INTERRUPTED = "interrupted"
    OUT_OF_TIME = "out_of_time"
    OUTDATED = "outdated"
    EDITED = "edited"
    SET_ASIDE = "set_aside"
    SPOILED = "spoiled"
    NO_POWER = "no_power"


# Each cause that can taint a run, and its words.
CAUSES = {
    "throttling": "throttling",
    "under_voltage": "under-voltage",
    "temperature": "temperature",
    "clock": "clock",
    "swapping": "swapping",
    "out_of_memory": "out of memory",
    "other_load": "other load",
    "date": "date was set",
    "link_dropped": "link dropped",
    "started_apart": "instances started apart",
}

# The rest derives codes for records and tables that have only the message. So these wordings never change.
_WORDINGS = {
    Gap.SET_ASIDE: r"^Run \S+ was set aside",
    Gap.EDITED: "^Measured before an edit",
    Gap.SPOILED: "^Left out as ",
    Gap.DOES_NOT_FIT: "^Does not fit",
    Gap.CRASHED: "went down|crashed",
    Gap.KILLED: "lack of memory",
    Gap.TIMED_OUT: "^Timed out",
    Gap.INTERRUPTED: "^Interrupted before",
    Gap.MISSING_TOOL: "is not installed",
    Gap.UNREACHABLE: "cannot be reached|did not come back",
    Gap.OUTDATED: "Measure it again.$|its output is gone.$",
}
_BY_STATUS = {"skipped": Gap.UNAVAILABLE, "timed out": Gap.TIMED_OUT, "board lost": Gap.UNREACHABLE}


def gap_code_of(message: str, status: str = "failed") -> Gap:
    found = (code for code, wording in _WORDINGS.items() if re.search(wording, message))
    return next(found, _BY_STATUS.get(status, Gap.FAILED))


def health_code_of(message: str) -> str:
    """`ok`, `unknown`, or the codes of the causes with spaces between. An unknown cause is `other`."""
    if not message.startswith("tainted"):
        return "ok" if message == "ok" else "unknown"
    codes = {words: code for code, words in CAUSES.items()}
    causes = (cause.partition(" on ")[0] for cause in message.partition(": ")[2].split(", "))
    return " ".join(dict.fromkeys(codes.get(cause, "other") for cause in causes))
