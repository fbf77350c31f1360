"""What `sbcvirt import` was asked to do, and the command that asks for it."""

import shlex
from dataclasses import dataclass, replace
from functools import cached_property

from sbcvirt.columns import plain_name
from sbcvirt.importing.labels import EACH_ROWS_OWN, label
from sbcvirt.importing.patterns import Pattern
from sbcvirt.importing.runs import Labels
from sbcvirt.support.errors import SbcvirtError
from sbcvirt.tables.roles import Columns

Flag = tuple[str, str]  # such as ("--board", "pi4")


@dataclass(frozen=True)
class Request:
    sources: tuple[str, ...]
    flags: tuple[Flag, ...] = ()

    def given(self, flag: str) -> tuple[str, ...]:
        return tuple(text for name, text in self.flags if name == flag)

    def plus(self, *flags: Flag) -> "Request":
        return replace(self, flags=tuple(dict.fromkeys((*self.flags, *flags))))

    def command(self, out: str) -> str:
        flags = (word for flag in self.flags for word in flag)
        sources = (f"./{name}" if name.startswith("-") else name for name in self.sources)
        return shlex.join(["sbcvirt", "import", *sources, *flags, "--out", out])

    @cached_property
    def labels(self) -> Labels:
        labels: Labels = {}
        named = (
            f"{name}={text}"
            for name in ("board", "platform", "benchmark")
            for text in self.given(f"--{name}")
        )
        for pair in [*self.given("--set"), *named]:
            name, _, text = (part.strip() for part in pair.partition("="))
            if not (name and text):
                raise SbcvirtError(f"{pair!r} needs both a name and a value, as in --set threads=4.")
            if plain_name(name) in EACH_ROWS_OWN:
                raise SbcvirtError(
                    f"--set cannot set {name}, which differs from row to row. Make it a column of the table."
                )
            labels |= label(name, text)
        return labels

    @cached_property
    def patterns(self) -> list[Pattern]:
        return [Pattern(text) for text in self.given("--pattern")]

    def check(self) -> None:
        for name in self.labels.keys() & {name for pattern in self.patterns for name in pattern.names}:
            raise SbcvirtError(f"Both --pattern and another option set the {name}. Remove one of them.")

    @property
    def columns(self) -> Columns:
        return Columns(self.given("--value"), self.given("--factor"), self.given("--ignore"))
