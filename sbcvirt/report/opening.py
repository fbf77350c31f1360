"""The answer as the terminal and a notebook show it."""

import base64
import textwrap
from collections.abc import Sequence
from typing import Any

from markupsafe import Markup

from sbcvirt.report import chart, words
from sbcvirt.report.answer import listed
from sbcvirt.report.boards import Board

# Marks this output in a notebook, so that the report does not show the answer twice.
IN_NOTEBOOK = "sbcvirt_answer"
_MOST_IMPORTED = 8  # boards to show; a folder of logs may have hundreds
_PERCENTAGES = "A percentage is the overhead: the extra time for the same work. +100% means half the speed."
_STAND_IN = (
    "A stand-in is a container or VM that is used as a board. Its results say nothing about real hardware."
)


def as_text(boards: Sequence[Board]) -> str:
    blocks = []
    for board in first_few(boards):
        blocks.append(f"The answer for {_title(board, boards)}")
        blocks += [filled(f"{name} {text}".strip()) for name, text in _paragraphs(board)]
    return "\n\n".join(blocks + [filled(text) for text in _closing(boards)])


def filled(paragraph: str) -> str:
    """Wrap a paragraph for the terminal. If it has several statements, each one begins at the left edge."""
    if is_command(paragraph):
        return paragraph
    statements = paragraph.split("\n")
    indent = "  " if len(statements) > 1 else ""
    return "\n".join(
        textwrap.fill(each, 100, subsequent_indent=indent, break_on_hyphens=False) for each in statements
    )


def is_command(paragraph: str) -> bool:
    return paragraph.startswith("sbcvirt run ")


def for_notebook(boards: Sequence[Board]) -> dict[str, Any]:
    html = Markup()
    for board in first_few(boards):
        html += Markup("<h2>The answer for {}</h2>").format(_title(board, boards))
        for name, text in _paragraphs(board):
            html += Markup('<p style="white-space: pre-line"><b>{}</b> {}</p>').format(name, text)
        if board.lines:
            figure = chart.draw(board)
            picture = base64.b64encode(figure._repr_png_()).decode()
            html += Markup('<img src="data:image/png;base64,{}" alt="{}">').format(
                picture, figure.get_label()
            )
    html += Markup().join(Markup("<p>{}</p>").format(text) for text in _closing(boards))
    # The classes stop MathJax from reading a user's dollar signs as formulas.
    return {
        "text/plain": as_text(boards),
        "text/html": f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>',
    }


def leading(boards: Sequence[Board], live: bool) -> list[Board]:
    """The boards to show first: the user's own. If the user named none, the first kind in the report."""
    yours = [board for board in boards if board.is_yours]
    if yours or live:
        return [board for board in yours if board.kind != "emulated"] or yours
    return [board for board in boards if board.kind == boards[0].kind and not board.is_detail]


def first_few(boards: Sequence[Board]) -> list[Board]:
    later = [board for board in boards if board.kind == "imported"][_MOST_IMPORTED:]
    return [board for board in boards if board not in later]


def _closing(boards: Sequence[Board]) -> list[str]:
    """What a new user needs to read the answer, and how many boards were not shown."""
    shown = first_few(boards)
    averages = [line for board in shown for line in board.lines if not line.is_single]
    count = len(boards) - len(shown)
    texts = [
        _PERCENTAGES if any(line.is_speed and line.verdict != "equivalent" for line in averages) else "",
        _STAND_IN if any(board.stand_in for board in shown) else "",
        f"The report has the answer for {count} more board{'s' if count > 1 else ''}." if count else "",
    ]
    return [text for text in texts if text]


def _paragraphs(board: Board) -> list[tuple[str, str]]:
    absent = [("", f"There are no results for {listed(board.absent)}.")] if board.absent else []
    return words.paragraphs(board) + absent


def _title(board: Board, boards: Sequence[Board]) -> str:
    if board.kind == "published":
        return f"{board.title} (from a paper)"
    if board.from_sample:
        return f"{board.title} (recorded{' on a stand-in' if board.stand_in else ''}, not on your board)"
    is_twice = sum(other.name == board.name for other in boards) > 1
    return f"{board.title} ({board.label.origin_in_words})" if board.stand_in or is_twice else board.title
