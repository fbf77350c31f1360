"""For benchmarks that test several sizes in one run, given in a setting such as "1 2 4"."""

import re

from sbcvirt.benchmarks.base import Settings


def numbers(setting: object) -> list[int]:
    """The sizes in a setting. Other words are ignored here, because the command reports them."""
    return [int(word) for word in str(setting).split() if word.isdecimal()]


def largest_file(settings: Settings) -> int:
    """The size of the largest file, in bytes."""
    return 1024 * max(numbers(settings["files_kib"]), default=0)


def planned(text: str, what: str) -> list[int]:
    """The sizes that sbcvirt's command announced. They show if the output ends between two sizes."""
    return numbers(" ".join(re.findall(rf"{what} to run:(.*)", text)))
