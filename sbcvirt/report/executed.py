"""Read an executed notebook into text, figures and tables. Its own HTML is never copied."""

import base64
import json
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import mistune
import pandas as pd
from bs4 import BeautifulSoup
from markupsafe import Markup

from sbcvirt.report.earlier import read_findings
from sbcvirt.report.findings import MEDIA_TYPE, Findings
from sbcvirt.report.opening import IN_NOTEBOOK
from sbcvirt.report.tables import Table, file_name
from sbcvirt.support.text import strip_terminal_codes

_IMAGES = ("image/png", "image/jpeg", "image/svg+xml")


class Image(NamedTuple):
    address: str
    label: str
    name: str | None  # of its files, if the study saved it. None if the notebook drew it by itself.


class Block(NamedTuple):
    heading: str  # the nearest one above
    kind: str  # text, printed, image or table
    content: Any  # Markup, str, Image or Table, in that order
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
    """None for a file that papermill did not write, or that is incomplete, as after a full disk."""
    try:
        content = json.loads(path.read_bytes())
        run, cells = content["metadata"]["papermill"], content["cells"]
    except (ValueError, KeyError, TypeError, RecursionError):
        return None
    whole = _read_cells(path, run, cells)
    if not whole.findings or not all(findings.only_imported for findings in whole.findings):
        return whole
    # Imported runs did not follow the notebook's method.
    others = [cell for cell in cells if "measuring" not in cell["metadata"].get("tags", [])]
    shown = _read_cells(path, run, others)
    return replace(whole, blocks=shown.blocks, lead=whole.lead if others[:1] == cells[:1] else Markup())


def _read_cells(path: Path, run: dict[str, Any], cells: list[dict[str, Any]]) -> Executed:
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
        # Each part is a heading or the text between two. The user's HTML is escaped, so the split is safe.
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
        if IN_NOTEBOOK in output.get("metadata", {}):
            return
        if output["output_type"] == "error":
            self.notebook.error = output["evalue"] or output["ename"]
        elif MEDIA_TYPE in data:
            self.notebook.findings.append(read_findings(data[MEDIA_TYPE]))
        elif kind := next((kind for kind in _IMAGES if kind in data), None):
            text = "".join(data[kind])
            encoded = base64.b64encode(text.encode()).decode() if "svg" in kind else text.strip()
            said = output.get("metadata", {}).get(kind, {})
            image = Image(f"data:{kind};base64,{encoded}", said.get("alt", ""), said.get("name"))
            self._add("image", image, ["report"])
        elif "text/markdown" in data:
            self.add_markdown("".join(data["text/markdown"]), tags)
        elif grid := _read_table("".join(data.get("text/html", ""))):
            number = 1 + sum(block.kind == "table" for block in self.notebook.blocks)
            name = f"{self.notebook.name}/{number:02d}-{file_name(self.heading) or 'table'}"
            self._add("table", Table(name, grid.cells, grid.caption), tags)
            for remark in grid.remarks:
                self._add("text", Markup("<p>{}</p>").format(remark), tags)
        elif text := "".join(output.get("text") or data.get("text/plain", "")).strip("\n"):
            self._add("printed", strip_terminal_codes(text), tags)

    def _add(self, kind: str, content: Markup | str | Image | Table, tags: list[str]) -> None:
        self.notebook.blocks.append(Block(self.heading, kind, content, "report" in tags))


class _Grid(NamedTuple):
    cells: pd.DataFrame
    caption: str
    remarks: list[str]  # the lines of text around the table


def _read_table(html: str) -> _Grid | None:
    """None unless it is one table with no merged cells."""
    if "<table" not in html.lower():
        return None
    page = BeautifulSoup(html, "html.parser")
    tables = page("table")
    if len(tables) != 1 or page.find(colspan=True) or page.find(rowspan=True):
        return None
    table = tables[0].extract()
    rows = [[cell.get_text() for cell in row(["th", "td"])] for row in table("tr")]
    if len({len(row) for row in rows}) != 1 or not rows[0]:
        return None
    for block in page(["p", "li", "br"]):
        block.insert_before("\n")
    return _Grid(
        pd.DataFrame(rows[1:], columns=rows[0], dtype=object),
        table.caption.get_text().strip() if table.caption else "",
        [line.strip() for line in page.get_text().splitlines() if line.strip()],
    )


class _Renderer(mistune.HTMLRenderer):
    """The page must work without other files, so a link to a file or a picture is replaced by its text."""

    def link(self, text: str, url: str, title: str | None = None) -> str:
        return super().link(text, url, title) if url.startswith(("https://", "http://")) else text

    def image(self, text: str, url: str, title: str | None = None) -> str:
        return self.link(text, url, title)


_markdown = mistune.create_markdown(renderer=_Renderer(escape=True), plugins=["table"])
