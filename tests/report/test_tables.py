"""Whatever a cell holds comes out of each format as the same text."""

import csv
import io
import shutil
import subprocess

import mistune
import pandas as pd
import pytest

from sbcvirt.report.tables import Table
from tests.report.made_up import HOSTILE, Parsed

TABLE = Table("t", pd.DataFrame({HOSTILE[0]: HOSTILE, "n": -1.5}), caption="one\n\\end{document} <b>")


def test_csv_has_no_formula_and_keeps_numbers():
    header, *rows = csv.reader(io.StringIO(TABLE.exports["csv"]))
    assert header == [f"'{HOSTILE[0]}", "n"]
    assert rows == [["'" * (text[0] in "=@") + text, "-1.5"] for text in HOSTILE]


def test_markdown_renders_as_the_cells_text():
    page = Parsed(
        mistune.create_markdown(False, plugins=["table", "strikethrough", "math"])(TABLE.exports["md"])
    )
    assert {tag for tag, _ in page.tags} == {"p", "table", "thead", "tbody", "tr", "th", "td"}
    cells = [piece for piece in page.pieces if piece.strip()]
    assert cells[3:] == [cell for text in HOSTILE for cell in (text, "-1.5")]


def test_numbers_keep_their_digits_and_columns_may_share_a_name():
    exports = Table("t", pd.DataFrame([["007", "1.50", "1e3"]], columns=["a", "a", ""])).exports
    assert exports["md"].splitlines()[2].replace(" ", "") == "|007|1.50|1e3|"
    assert "a & a &  \\\\\n\\hline\n007 & 1.50 & 1e3" in exports["tex"]


def test_a_table_with_no_rows_has_its_header():
    assert all("board" in text for text in Table("t", pd.DataFrame(columns=["board"])).exports.values())


def test_latex_has_every_row_whatever_pandas_would_show():
    with pd.option_context("styler.render.max_elements", 4):
        assert "\n19 " in Table("t", pd.DataFrame({"n": range(20)})).exports["tex"]


def test_latex_has_no_command_of_the_users():
    table = Table("t", pd.DataFrame({"a_b": ["\\x{%}\n&", "[1]--", None], "n": [-1.5, 2, None]}), "c\n\\d")
    assert table.exports["tex"].splitlines() == [
        r"% c \d",
        r"\begin{tabular}{lr}",
        r"\hline",
        r"a\_b & n \\",
        r"\hline",
        r"\textbackslash{}x\{\%\} \& & $-$1.5 \\",
        r"{[}1{]}-{}- & 2.0 \\",
        r" &  \\",
        r"\hline",
        r"\end{tabular}",
    ]


def test_in_latex_prose_wraps_and_a_long_table_breaks_across_pages():
    text = Table("t", pd.DataFrame({"n": range(50), "why": "word " * 40})).exports["tex"]
    assert text.startswith("% Needs \\usepackage{longtable}\n\\begin{longtable}{rp{0.9")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(tmp_path):
    body = TABLE.exports["tex"] + Table("t", pd.concat([TABLE.cells] * 9)).exports["tex"]
    source = rf"\documentclass{{article}}\usepackage{{longtable}}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "t.tex").write_text(source, encoding="utf-8")
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "t.tex"], cwd=tmp_path, capture_output=True, input=b""
    )
    assert done.returncode == 0, done.stdout
