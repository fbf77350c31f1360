"""A table as LaTeX that fits an A4 page. Cells are escaped, so they never become markup."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

from sbcvirt.report.readable import NUMBER, is_numeric

_ESCAPES = str.maketrans(
    {sign: "\\" + sign for sign in "{}$&#_%"}
    # A row that began with [ or * would be read as part of the \\ before it.
    | {sign: f"{{{sign}}}" for sign in "[]*"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", '"': r"\texttt{\char34}", "`": r"\textasciigrave{}"}
    | {"'": r"\textquotesingle{}", "\u03bc": r"\textmu{}", "\u2212": "$-$"}
    | {"\u2264": r"$\le$", "\u2265": r"$\ge$", "\u2248": r"$\approx$"}
)
_LINE = 345  # points: the text width of the class article on A4, which is narrower than most
# Each size's em, in points, with some to spare. Small type is wide for its size.
_SIZES = {"": 10, r"\footnotesize": 8.5, r"\scriptsize": 8}
_LETTERS = {"il.,:;!'[] ": 0.31, "fjrstI()-": 0.4, "0123456789acegoz/*": 0.51, "mMW%@\u2026\u2014": 1.0}
_WIDTHS = {letter: width for letters, width in _LETTERS.items() for letter in letters}
_PAGE_LINES = 36
_LONGEST_WORD = 14  # letters. A longer one may be broken.
_PROSE, _LONG_PROSE = 6.5, 11  # the least width of text that wraps, in ems


@dataclass(frozen=True)
class _Column:
    heading: str
    cells: Sequence[str]

    @cached_property
    def numeric(self) -> bool:
        return is_numeric(self.cells)

    @cached_property
    def full(self) -> float:
        """Its width in ems, with no line broken."""
        return max(map(_width, (self.heading, *self.cells)))

    @cached_property
    def least(self) -> float:
        words = {word for text in {self.heading, *self.cells} for word in text.split()}
        pieces = max((_width(piece) for word in words for piece in _pieces(word)), default=0)
        longest = max(map(_width, self.cells), default=0)
        return max(pieces, _LONG_PROSE if longest > 3 * _LONG_PROSE else min(longest, _PROSE))


def latex(header: Sequence[str], rows: Sequence[Sequence[str]], caption: str, note: str) -> str:
    """The texts must have no line breaks. Columns that do not fit the page continue in another table."""
    columns = [_Column(name, [row[place] for row in rows]) for place, name in enumerate(header)]
    size = next((size for size in _SIZES if _fits(columns, size)), r"\scriptsize")
    parts = [columns] if _fits(columns, size) else _split(columns, size)
    text = "\\par\\medskip\n".join(_tabular(part, size) for part in parts)
    if size:
        text = f"\\begingroup{size}\\setlength{{\\tabcolsep}}{{{_padding(size)}pt}}\n{text}\\endgroup\n"
    if note:
        text += f"\\par\\smallskip\\noindent{{\\footnotesize\\raggedright {_broken(note)}\\par}}\n"
    if "\\begin{longtable}" in text:
        text = f"% Needs \\usepackage{{longtable}}\n{text}"
    return f"% {caption}\n{text}" if caption else text


def _padding(size: str) -> int:
    return 2 if size else 6


def _room(columns: Sequence[_Column], size: str) -> float:
    """In ems, for the columns' text."""
    return (_LINE - 2 * _padding(size) * len(columns)) / _SIZES[size]


def _fits(columns: Sequence[_Column], size: str) -> bool:
    return sum(column.least for column in columns) <= _room(columns, size)


def _split(columns: Sequence[_Column], size: str) -> list[list[_Column]]:
    """Each part begins with the first column if that identifies the rows, or else with row numbers."""
    key, *rest = columns
    if len(set(key.cells)) < len(key.cells) or key.full > _LONG_PROSE:
        key, rest = _Column("Row", [str(number + 1) for number in range(len(key.cells))]), list(columns)
    parts = [[key]]
    for column in rest:
        if not _fits([*parts[-1], column], size):
            parts.append([key])
        parts[-1].append(column)
    return [parts[0], *map(_without_empty_rows, parts[1:])]


def _without_empty_rows(part: list[_Column]) -> list[_Column]:
    filled = [any(row) for row in zip(*(column.cells for column in part[1:]), strict=True)]
    return [_Column(column.heading, list(compress(column.cells, filled))) for column in part]


def _tabular(columns: Sequence[_Column], size: str) -> str:
    least, full = sum(column.least for column in columns), sum(column.full for column in columns)
    granted = min(1, (_room(columns, size) - least) / (full - least)) if full > least else 1
    kinds, texts, heights = [], [], []
    for column in columns:
        width, cells = column.least + granted * (column.full - column.least), (column.heading, *column.cells)
        if width < column.full - 1e-9:
            kinds.append(rf"p{{{width * _SIZES[size] / _LINE:.3f}\linewidth}}")
            side = r"\raggedleft" if column.numeric else r"\raggedright"
            texts.append([f"{side} {_broken(cell)}" if cell else "" for cell in cells])
        else:
            kinds.append("r" if column.numeric else "l")
            texts.append([_escaped(cell) for cell in cells])
        heights.append(
            [math.ceil(1.25 * _width(cell) / width) if _width(cell) > width else 1 for cell in cells]
        )
    end = r"\tabularnewline" if granted < 1 else "\\\\"  # \raggedright redefines \\
    head, *body = [f"{' & '.join(row)} {end}" for row in zip(*texts, strict=True)] or [""]
    long = sum(map(max, zip(*heights, strict=True))) > _PAGE_LINES
    name = "longtable" if long else "tabular"
    begin = ("" if long else r"\noindent") + rf"\begin{{{name}}}{{{''.join(kinds)}}}"
    rule = r"\hline\endhead" if long else r"\hline"
    return "\n".join([begin, r"\hline", head, rule, *body, r"\hline", rf"\end{{{name}}}", ""])


def _width(text: str) -> float:
    """In ems of Computer Modern, and never much too small."""
    signs = 0.38 * text.count("-") if NUMBER.fullmatch(text) else 0  # a minus is wider than a hyphen
    return signs + sum(
        _WIDTHS.get(letter, 0.56 if letter.islower() and letter != "w" else 0.79) for letter in text
    )


def _pieces(word: str) -> list[str]:
    if len(word) <= _LONGEST_WORD:
        return [word]
    return re.findall(rf".{{2,{_LONGEST_WORD - 1}}}[_/=,.:-]|.{{1,{_LONGEST_WORD}}}", word)


def _broken(text: str) -> str:
    return " ".join(r"\allowbreak{}".join(map(_escaped, _pieces(word))) for word in text.split())


def _escaped(text: str) -> str:
    if NUMBER.fullmatch(text):
        return text.replace("-", "$-$")
    return re.sub(r"([-,])(?=\1)", r"\1{}", text.translate(_ESCAPES))  # -- would be a dash
