"""A notebook's figures as the study last saved them, each once, where the notebook first showed it."""

import re
from dataclasses import dataclass
from textwrap import shorten
from typing import Any

from sbcvirt.report.executed import Block, Executed, Image

NEVER_SHOWN = "Further figures"
_SHORT_CAPTION = 200  # letters


@dataclass(frozen=True, eq=False)
class Picture:
    anchor: str
    label: str
    address: str = ""  # empty if it has no values
    name: str = ""  # of its files
    caption: str = ""
    experiments: frozenset[str] = frozenset()
    appendix: bool = False

    @property
    def short_label(self) -> str:
        number = re.match(r"Fig\. \d+", self.label)
        return number[0] if number else shorten(self.label, 45, placeholder="…")

    @property
    def caption_parts(self) -> tuple[str, str]:
        """Its first whole sentences, and the rest, which few readers need."""
        ends = [found.end() for found in re.finditer(r"(?<!Fig)(?<!Figs)\. ", f"{self.caption} ")]
        end = max((end for end in ends if end <= _SHORT_CAPTION), default=ends[0] if ends else None)
        return self.caption[:end].strip(), self.caption[end:] if end else ""


class Gallery:
    """`blocks` are the featured ones, with a Picture for each image. `prefix` begins the anchors."""

    def __init__(self, notebook: Executed, prefix: str) -> None:
        records = (row for findings in notebook.findings for row in findings.figures.to_dict("records"))
        saved = {row["name"]: _saved(row, prefix) for row in records}
        self.appendix = [picture for picture in saved.values() if picture.appendix]
        self.blocks: list[Block] = []
        waiting = {name: picture for name, picture in saved.items() if not picture.appendix}
        for place, block in enumerate(notebook.blocks):
            if not isinstance(image := block.content, Image):
                self.blocks += [block] if block.featured else []
            elif image.name in waiting:
                self.blocks.append(block._replace(content=waiting.pop(image.name)))
            elif image.name not in saved:
                # A study gives no name to a figure that it had no rows for.
                address = "" if image.name == "" and notebook.findings else image.address
                self.blocks.append(block._replace(content=Picture(f"{prefix}-{place}", image.label, address)))
        self.blocks += [Block(NEVER_SHOWN, "image", picture, True) for picture in waiting.values()]

    @property
    def pictures(self) -> list[Picture]:
        """The figures that have values, except those in the appendix."""
        return [b.content for b in self.blocks if isinstance(b.content, Picture) and b.content.address]


def _saved(record: dict[str, Any], prefix: str) -> Picture:
    name, label = record["name"], record["label"]
    return Picture(
        anchor=f"{prefix}-{name}",
        label=label.replace("_", " ").capitalize() if name.endswith(f"_{label}") else label,
        address=f"data:image/png;base64,{record['png']}" if record["has_values"] else "",
        name=name,
        caption=record["caption"],
        experiments=frozenset(filter(None, record["experiments"].split(","))),
        appendix=record["appendix"],
    )
