"""Read an executed notebook into text, figures and tables. None of its own HTML gets through."""

import base64
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from html.parser import HTMLParser
from pathlib import Path
from typing import Any, NamedTuple

import mistune
import pandas as pd
from markupsafe import Markup

from sbcvirt.report.findings import MEDIA_TYPE, Findings
from sbcvirt.report.tables import Table, file_name
from sbcvirt.support.text import strip_terminal_codes

_IMAGES = ("image/png", "image/jpeg", "image/svg+xml")


class Image(NamedTuple):
    address: str
    label: str


class Block(NamedTuple):
    heading: str  # the nearest one above
    kind: str  # text, printed, image or table
    content: Markup | str | Image | Table
    featured: bool  # it belongs among the figures


@dataclass
class Executed:
    name: str
    source: str  # the path that was run
    parameters: dict[str, Any]
    title: str = ""
    lead: Markup = field(default_factory=Markup)
    departures: Markup = field(default_factory=Markup)
    blocks: list[Block] = field(default_factory=list)
    findings: list[Findings] = field(default_factory=list)
    error: str = ""


def read(path: Path) -> Executed | None:
    """None for a file that papermill did not write, or that a kill or a full disk cut short."""
    try:
        content = json.loads(path.read_bytes())
        run, cells = content["metadata"]["papermill"], content["cells"]
    except (ValueError, KeyError, TypeError, RecursionError):
        return None
    reader = _Reader(Executed(path.stem, run.get("input_path") or path.name, run.get("parameters", {})))
    for cell in cells:
        tags = cell["metadata"].get("tags", [])
        if cell["cell_type"] == "markdown" and "papermill-error-cell-tag" not in tags:
            reader.add_markdown("".join(cell["source"]), tags)
        for output in cell.get("outputs", []):
            reader.add_output(output, tags)
    return reader.notebook


class _Reader:
    def __init__(self, notebook: Executed) -> None:
        self.notebook, self.heading = notebook, ""

    def add_markdown(self, source: str, tags: list[str]) -> None:
        # A heading's words, or a stretch between headings. Typed HTML is escaped, so the tags are ours.
        for place, part in enumerate(re.split(r"<h[1-6]>(.*?)</h[1-6]>", str(_markdown(source)), flags=re.S)):
            html = Markup(part.strip())
            if place % 2 and not self.notebook.title and source.startswith("# "):
                self.notebook.title = html.striptags()
            elif place % 2:
                self.heading = html.striptags()
            elif "departures" in tags:
                self.notebook.departures += html
            elif html:
                if not self.notebook.blocks and html.startswith("<p>"):
                    self.notebook.lead = Markup("".join(part.partition("</p>")[:2]))
                self._add("text", html, tags)

    def add_output(self, output: dict[str, Any], tags: list[str]) -> None:
        data = output.get("data", {})
        if output["output_type"] == "error":
            self.notebook.error = output["evalue"] or output["ename"]
        elif MEDIA_TYPE in data:
            self.notebook.findings.append(Findings.from_json(data[MEDIA_TYPE]))
        elif kind := next((kind for kind in _IMAGES if kind in data), None):
            text = "".join(data[kind])
            encoded = base64.b64encode(text.encode()).decode() if "svg" in kind else text.strip()
            label = output.get("metadata", {}).get(kind, {}).get("alt", "")
            self._add("image", Image(f"data:{kind};base64,{encoded}", label), ["report"])
        elif "text/markdown" in data:
            self.add_markdown("".join(data["text/markdown"]), tags)
        elif grid := _Grid.of("".join(data.get("text/html", ""))):
            number = 1 + sum(block.kind == "table" for block in self.notebook.blocks)
            name = f"{self.notebook.name}/{number:02d}-{file_name(self.heading) or 'table'}"
            self._add("table", Table(name, grid.frame(), grid.caption.strip()), tags)
            for remark in grid.remarks():
                self._add("text", Markup("<p>{}</p>").format(remark), tags)
        elif text := "".join(output.get("text") or data.get("text/plain", "")).strip("\n"):
            self._add("printed", strip_terminal_codes(text), tags)

    def _add(self, kind: str, content: Markup | str | Image | Table, tags: list[str]) -> None:
        self.notebook.blocks.append(Block(self.heading, kind, content, "report" in tags))


class _Grid(HTMLParser):
    """The cells of an HTML table, and the words around it."""

    def __init__(self) -> None:
        super().__init__()
        self.rows: list[list[str]] = []
        self.caption, self._around, self._within, self._plain = "", "", "", True

    @classmethod
    def of(cls, html: str) -> "_Grid | None":
        """None unless it is one table with no merged cells."""
        grid = cls()
        grid.feed(html)
        widths = {len(row) for row in grid.rows}
        return grid if grid._plain and len(widths) == 1 and 0 not in widths else None

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.rows[1:], columns=self.rows[0], dtype=object)

    def remarks(self) -> Iterator[str]:
        return filter(None, map(str.strip, self._around.splitlines()))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if (tag == "table" and self.rows) or {"colspan", "rowspan"} & dict(attrs).keys():
            self._plain = False
        if tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th") and self.rows:
            self.rows[-1].append("")
            self._within = tag
        elif tag in ("caption", "style", "script"):
            self._within = tag
        elif tag in ("p", "li", "br"):
            self.handle_data("\n")

    def handle_endtag(self, tag: str) -> None:
        if tag == self._within:
            self._within = ""

    def handle_data(self, data: str) -> None:
        if self._within in ("td", "th") and self.rows[-1]:
            self.rows[-1][-1] += data
        elif self._within == "caption":
            self.caption += data
        elif not self._within:
            self._around += data


class _Renderer(mistune.HTMLRenderer):
    """The page travels alone, so a link to a file becomes its words, and so does a picture."""

    def link(self, text: str, url: str, title: str | None = None) -> str:
        return super().link(text, url, title) if url.startswith(("https://", "http://")) else text

    def image(self, text: str, url: str, title: str | None = None) -> str:
        return self.link(text, url, title)


_markdown = mistune.create_markdown(renderer=_Renderer(escape=True), plugins=["table"])
