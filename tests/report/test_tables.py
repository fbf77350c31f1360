"""Whatever a cell holds comes out of each format as the same text."""

import csv
import io
import shutil
import subprocess

import mistune
import pandas as pd
import pytest

import sbcvirt
from sbcvirt.report.tables import Table
from sbcvirt.support import resources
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


def test_people_get_headings_and_rounded_numbers_and_programs_the_names():
    cells = {"platform": "lxc", "memory_mib": 512, "cv_percent": ["12.3456", "0.04"], "pi4": 1234.5678}
    table = Table(
        "t", pd.DataFrame(cells | {"change_percent": ["0.25", "-4"], "mean": ["0.0123456", "1.50"]})
    )
    assert table.header == ["Platform", "Memory (MiB)", "CV (%)", "pi4", "Change (%)", "Mean"]
    assert table.rows == [
        ["LXC", "512", "12.3", "1235", "0.25", "0.01235"],
        ["LXC", "512", "0.0", "1235", "-4", "1.50"],
    ]
    assert table.exports["csv"].startswith(
        "platform,memory_mib,cv_percent,pi4,change_percent,mean\nlxc,512,12.3456"
    )


def test_the_ends_of_an_interval_are_named_after_their_quantity():
    table = Table("t", pd.DataFrame(columns=["cv_percent_low", "ratio_high", "ci_low"]))
    assert table.header == ["CV (%) from", "Ratio to", "95% CI from"]


def test_a_table_with_no_rows_has_its_header():
    assert all(
        "board" in text.lower() for text in Table("t", pd.DataFrame(columns=["board"])).exports.values()
    )


def test_latex_has_every_row_whatever_pandas_would_show():
    with pd.option_context("styler.render.max_elements", 4):
        assert "\n19 " in Table("t", pd.DataFrame({"n": range(20)})).exports["tex"]


def test_latex_has_no_command_of_the_users():
    table = Table("t", pd.DataFrame({"A_b": ["\\x{%}\n&", "[1]--", None], "n": [-1.5, 2, None]}), "c\n\\d")
    assert table.exports["tex"].splitlines() == [
        r"% c \d",
        r"\noindent\begin{tabular}{lr}",
        r"\hline",
        r"A\_b & n \\",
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


def wide(columns, rows, cell):
    return pd.DataFrame({f"column_{n}_percent": [cell] * rows for n in range(columns)})


def test_columns_that_do_not_fit_go_on_in_a_further_table():
    text = Table("t", wide(30, 2, "-123.5")).exports["tex"]
    assert text.count("\\begin{tabular}") == text.count("Row &") > 1 and text.count("123.5") == 60


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_and_fits_an_a4_page(tmp_path):
    tables = [TABLE.cells, pd.concat([TABLE.cells] * 9), wide(30, 3, "-123.5"), wide(7, 80, "WM" * 20)]
    tables += [wide(columns, 30, "Some ordinary words, " * 4) for columns in (1, 3, 9)]
    tables += [sbcvirt.show(sbcvirt.compare(sbcvirt.load(resources.SAMPLE / "before"))).cells]
    body = "\n\n".join([TABLE.exports["tex"], *(Table("t", cells).exports["tex"] for cells in tables)])
    start = r"\documentclass[a4paper]{article}\usepackage{longtable}\hfuzz=1pt\begin{document}"
    (tmp_path / "t.tex").write_text(f"{start}\n{body}\\end{{document}}", encoding="utf-8")
    for _ in range(2):  # a long table's columns settle in the second pass
        done = subprocess.run(
            ["pdflatex", "-halt-on-error", "t.tex"], cwd=tmp_path, capture_output=True, input=b""
        )
        assert done.returncode == 0, done.stdout
    assert [line for line in done.stdout.splitlines() if b"Overfull" in line] == []
