"""Write report.html from the executed notebooks in a folder, and its tables and answers in exports/."""

import base64
import re
from itertools import groupby
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from sbcvirt.analysis.notes import explained
from sbcvirt.analysis.stopping_rule import MARGIN
from sbcvirt.figures.page import rendered
from sbcvirt.output.folder import OutputFolder
from sbcvirt.report import answer, chart, executed, opening, words
from sbcvirt.report.boards import KINDS, Board
from sbcvirt.report.contents import Contents
from sbcvirt.report.links import Links
from sbcvirt.report.tables import file_name

_TABLES = ("answer", "tests", "hardware", "versions", "health", "warnings", "gaps")
_ENDINGS = ("csv", "md", "tex")


def read_contents(out: Path) -> Contents:
    return Contents([found for path in sorted(out.glob("*.ipynb")) if (found := executed.read(path))])


def chart_name(number: int, board: Board) -> str:
    return f"answer-{number}-{file_name(board.name) or 'board'}"


def write_report(out: Path, contents: Contents | None = None) -> Path:
    contents = contents or read_contents(out)
    files = {
        f"{table.name}.{ending}": _encoded(text)
        for table in contents.tables()
        for ending, text in table.exports.items()
    }
    charts: dict[Board, str] = {}
    for board in opening.first_few(contents.boards):
        if board.lines:
            stem = chart_name(len(charts) + 1, board)
            figure = chart.draw(board)
            files |= {f"{stem}.{ending}": data for ending, data in rendered(figure).items()}
            charts[board] = _address("image/png", files[f"{stem}.png"])
    page = _environment().get_template("page.html")
    text = page.render(
        contents=contents,
        charts=charts,
        links=Links(contents.chapters, contents.boards),
        kinds={kind: own for kind in KINDS if (own := [b for b in contents.boards if b.kind == kind])},
        unfinished=sorted(path.stem for path in out.glob("unfinished/*.ipynb")),
    )
    folder, exports = OutputFolder(out), {f"exports/{name}": content for name, content in files.items()}
    folder.write("exports", exports)
    folder.remove("exports", but=exports)
    folder.write("", {"report.html": _encoded(text)})
    folder.raise_clashes()
    return out / "report.html"


def check_report(out: OutputFolder, notebook: str) -> None:
    """Look for user's files that a report with this notebook would replace."""
    tables = [f"exports/{name}.{ending}" for name in (*_TABLES, f"{notebook}/claims") for ending in _ENDINGS]
    shown = rf"exports/{re.escape(notebook)}/\d\d+-[^.]*\.({'|'.join(_ENDINGS)})"
    out.check(["report.html", *tables], ["exports"], rf"{shown}|exports/answer-\d+-[^.]*\.(png|pdf)")


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["margin"] = MARGIN
    environment.tests["command"] = opening.is_command
    environment.filters |= {
        "download": lambda text: _address("text/plain;charset=utf-8", _encoded(text)),
        "by_heading": lambda blocks: groupby(blocks, key=lambda block: block.heading),
        "in_words": words.paragraphs,
        "explained": explained,
        "by_platform": answer.by_platform,
        "signed": answer.signed,
        "interval": lambda test: answer.interval(test["overhead_low"], test["overhead_high"]),
        "listed": answer.listed,
        "missing": answer.missing,
    }
    return environment


def _address(media_type: str, data: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")  # a board's output may not have been UTF-8
