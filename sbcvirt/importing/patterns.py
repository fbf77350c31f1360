"""`--pattern`: the user describes which part of each path is which column."""

import os
import re
from pathlib import Path

from sbcvirt.columns import RESERVED, plain_name
from sbcvirt.importing.labels import (
    EACH_ROWS_OWN,
    FromPath,
    from_path,
    label,
    meaningful_words,
    without_suffix,
)
from sbcvirt.support.errors import SbcvirtError
from sbcvirt.tables.reading import REPETITION

_FIELD = re.compile(r"(\{[^{}/]*\}|\*)")
_SKIPPED, _OPEN = "", "*"  # the names of {} and *
_EXAMPLE = "Write it as in '{board}/{platform}_{repetition}.txt', where {} skips a part."


class Pattern:
    def __init__(self, text: str) -> None:
        pieces = _FIELD.split(text.strip().replace("\\", "/").removeprefix("./"))
        self._between, names = pieces[::2], [field.strip("{ }") for field in pieces[1::2]]
        names = ["repetition" if REPETITION.fullmatch(name) else name for name in names]
        self.names = [plain_name(name) if plain_name(name) in RESERVED else name for name in names]
        problems = {
            "has a brace that is not paired": re.search("[{}]", "".join(self._between)),
            "has no field in braces": not self.names,
            "has two fields with nothing between them": "" in self._between[1:-1],
            "ends in a folder, and not in a file's name": self._between[-1].endswith("/"),
        }
        for name in set(self.names) - {_SKIPPED, _OPEN}:
            problems[f"has {{{name}}}, which is not a valid column name"] = not re.fullmatch(
                r"[^\W\d][\w -]*", name
            )
            problems[f"has {{{name}}}, which cannot be set from a path"] = (
                name != "repetition" and name in EACH_ROWS_OWN
            )
        for problem in filter(problems.get, problems):
            raise SbcvirtError(f"The pattern {text!r} {problem}. {_EXAMPLE}")
        # A number is tried first, so that {platform}_{repetition} gives sys_box and 1.
        self._forms = [self._compiled(form) for form in ("[0-9]+", r"[^\W\d_]+[0-9]+", "[^/]+?")]

    def _compiled(self, repetition: str) -> re.Pattern[str]:
        form = "" if self._between[0] else "(?<![^/])"
        for place, (before, name) in enumerate(zip(self._between, self.names, strict=False)):
            if name in (_SKIPPED, _OPEN):
                own = "[^/]*?"
            elif (first := self.names.index(name)) < place:
                own = f"(?P=f{first})"
            else:
                own = repetition if name == "repetition" else "[^/]+?"
            form += f"{re.escape(before)}(?P<f{place}>{own})"
        return re.compile(rf"{form}{re.escape(self._between[-1])}\Z", re.IGNORECASE)

    def read(self, file: Path, parts: list[str]) -> FromPath | None:
        """What the path says, if it matches. Words in `parts`, the end of the path, may add labels."""
        whole = Path(os.path.normpath(file.absolute()))  # a link's own name is used, not its target's
        paths = (whole.with_name(without_suffix(whole.name)).as_posix(), whole.as_posix())
        found = next(filter(None, (form.search(path) for form in self._forms for path in paths)), None)
        if not found:
            return None
        fields = list(zip(self.names, found.groups(), strict=True))
        given = {name: text.strip() for name, text in fields if name not in (_SKIPPED, _OPEN)}

        def rest(*kept: str) -> list[str]:
            """The parts that matched, with only the `kept` fields."""
            text = found.string[: found.start()].rpartition("/")[2] + self._between[0]
            for (name, own), after in zip(fields, self._between[1:], strict=True):
                # "native" marks where the platform was, because the board's name may be next to it.
                text += (own if name in kept else " native " if name == "platform" else " ") + after
            *folders, last = text.split("/")
            return [*folders, last if found.string == paths[0] else without_suffix(last)]

        own = rest(_OPEN)
        said = from_path([*parts[: -len(own)], *own])
        counts = re.findall("[0-9]{1,6}", given.pop("repetition", ""))
        skipped = {
            word
            for name, text in fields
            if name in (_SKIPPED, "repetition")
            for word in meaningful_words(text)
        }
        return said._replace(
            given={key: level for name, text in given.items() for key, level in label(name, text).items()},
            repetition=int(counts[0]) if len(counts) == 1 else None,
            name=rest(_OPEN, _SKIPPED)[-1],
            words=said.words | ({"host"} & {given.get("platform", "").lower()}),
            pooled=said.pooled | skipped,
        )
