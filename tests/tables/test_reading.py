import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sbcvirt.support.errors import SbcvirtError
from sbcvirt.tables import workbook
from sbcvirt.tables.reading import read_sheets, read_table
from sbcvirt.tables.writing import write_csv

CLEAN = "board,platform,threads,value\n007,native,1,1234.5\n007,lxc,16,0.25\n"


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", **options):
        path = tmp_path / "runs.csv"
        path.write_bytes(text.encode(encoding))
        return read_table(path, **options)

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").strip(),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
        CLEAN.replace("1234.5", '"1,234.5"'),
        CLEAN.replace("1234.5", "1\u00a0234.5"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", "\n\n,,,\n  \n"),
        CLEAN.upper(),
        'My "runs, May\nvalue,,,\n\n' + CLEAN,
        CLEAN.replace("\n007,lxc", "\nboard,platform,threads,value\n007,lxc"),
        ",board,platform,threads,value\n0,007,native,1,1234.5\n1,007,lxc,16,0.25\n",
    ],
)
def test_ways_to_save_one_table(read, text, encoding):
    assert read(text, encoding).to_dict("list") == {
        "board": ["007", "007"],
        "platform": ["native", "lxc"],
        "threads": [1, 16],
        "value": [1234.5, 0.25],
        "origin": ["imported", "imported"],
    }


@pytest.mark.parametrize(
    "labels", [["007", "8"], ["n/a", "None"], ["5.10", "5.4"], ["1e3", "2"], ["0,1", "2"]]
)
def test_names_stay_text(read, labels):
    assert read(f'kind,value\n"{labels[0]}",1\n{labels[1]},2\n')["kind"].tolist() == labels


def test_another_column_of_values(read):
    table = read("Load;Run Time\n0,5;1,250\n", value="run_time")
    assert table[["Load", "run_time"]].to_numpy().tolist() == [[0.5, 1.25]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("board,seconds\na,1\n", r"line 1: no column is named 'value' \(found: board, seconds\)"),
        ("value,Value\n1,2\n", "line 1: two columns"),
        (CLEAN + "\n007,lxc,1,n/a\n", "line 5: 'n/a' in column 'value' is not a number"),
        (CLEAN + "007,lxc,1,nan\n", "line 4: 'nan'"),
        (CLEAN + "007,lxc,1,1e999\n", "line 4: .* too large"),
        (CLEAN + '"two\nlines",lxc,1,2\n007,lxc,1,3 s\n', "line 6: '3 s'"),
        (CLEAN + "007,lxc,1,\n", "line 4: an empty cell is not allowed as the value"),
        (CLEAN + "007,lxc,1,2,5\n", "line 4: this row has 5 cells, but the header has 4"),
        (CLEAN + "007,lxc,2\n", "line 4: this row has 3 cells"),
        (CLEAN + "Total,,,9\n", "line 4: an empty cell is not allowed as the platform"),
        (CLEAN + '"007,lxc,1,2\n', "line 4: .* quotation mark"),
        (CLEAN + '007,lxc,1,"1,234"\n', "line 4: '1,234' .* ambiguous"),
        (CLEAN + '007,lxc,1,"1,5"\n', "line 4: '1,5' .* a different decimal mark"),
        ("board;value\na;1.234\n", "line 2: '1.234' .* ambiguous"),
        ("007,lxc,1,2\n" + CLEAN, "line 1: this row of data is above"),
        ("board,,value\na,x,1\n", "line 2: 'x' is in column 2"),
        ("board;value\na;987\na;1,234\n", "line 3: '1,234' .* ambiguous"),
        ("board\tvalue\na\t987\na\t1.012\n", r"line 3: '1\.012' .* ambiguous"),
        ("job,native,lxc\na,2,3\nb,2,3\nGeomean,2,3\n", "line 4: 'Geomean' summarizes"),
        ("run,native,lxc\n1,2,3\n2,2,failed\n", "line 3: 'failed' among the values is not a number"),
        ("run,native,lxc\n1,2,3\n2,2,3\nMean,2,3\n", "line 4: 'Mean' in column 'repetition'"),
        ("job,native,lxc\na,2,3\na,2,3\nTotal,4,6\n", "line 4: 'Total' summarizes"),
        ("run,native,lxc\n1,2,3\n2,,\n", "line 3: this row has no value"),
        (
            "Sysbox,native,lxc\n150.5,2,3\n",
            "line 1: the column 'Sysbox' may hold a system's results or a factor",
        ),
        ("origin,value\nguessed,1\n", "line 2: 'guessed' is not valid in the column origin"),
    ],
)
def test_refusals_name_file_line_and_cause(read, text, message):
    with pytest.raises(SbcvirtError, match=rf"runs\.csv.*{message}"):
        read(text)


def test_a_header_alone_is_an_empty_table(read):
    table = read("board,repetition,threads,origin,value")
    assert table.shape == (0, 5)


def test_a_loaded_campaign_reads_back(read):
    rows = pd.DataFrame(
        {
            "board": "4",
            "platform": ["native", "lxc", "lxc"],
            "metric": ["time", "time", None],
            "repetition": pd.array([1, 1, None], "Int64"),
            "value": [0.1 + 0.2, 1.234e-7, np.nan],
            "run_id": ["0012", "1e10", None],
            "origin": "measured",
            "sizes": 'n=1,000; "small"',
            "gap": [None, None, "no LXC,\ninstall it"],
            "tool_version": "3.10",
            "host_cpu": [12.0, 50.0, np.nan],
            "N": pd.array([None, 2, 4], "Int64"),
            "share": [0.5, 1.0, np.nan],
            "pinned": pd.array([True, False, None], "boolean"),
        }
    )
    pd.testing.assert_frame_equal(read(rows.to_csv(index=False)), rows, check_exact=True)


def test_formulas_are_written_as_text_and_numbers_as_they_are():
    frame = pd.DataFrame({"=name": ["=1+1", " @x", "-2+3", "-2.5", "a\r=1", None], "value": [-1.5] * 6})
    before, file = frame.copy(), io.StringIO()
    write_csv(frame, file)
    expected = ["'=1+1", "' @x", "'-2+3", "-2.5", '"a\n=1"', ""]
    assert file.getvalue() == "'=name,value\n" + "".join(f"{cell},-1.5\n" for cell in expected)
    pd.testing.assert_frame_equal(frame, before)


def cells(table, *names):
    return table[list(names)].astype(object).where(table.notna(), None).to_numpy().tolist()


@pytest.mark.parametrize(
    "text",
    [
        "run,native (MB/s),docker (MB/s)\n1,1234.5,3\n2,2,\n",
        "Docker against native;;\n\nRUN;BARE METAL [MB/s];DOCKER [MB/s]\r\nRun 1;1.234,5;3\r\nRun 2;2;\r\n",
        "#\tUnit\tHost\tDocker\tOverhead %\tNotes\n1\tMB/s\t1234.5\t3\t9\twarm\n2\tMB/s\t2\t\t\t\n",
        "platform,unit,run 1,run 2,mean\nnative,MB/s,1234.5,2,618\ndocker,MB/s,3,,3\n",
        "Platform,Trial,Value (MB/s)\nnative,1,1234.5\nnative,2,2\ndocker,1,3\n",
    ],
)
def test_wide_and_long_tables_read_alike(read, text):
    table = read(text)
    assert set(table) == {"platform", "repetition", "unit", "value", "origin"}
    assert sorted(cells(table, "platform", "repetition", "value", "unit")) == [
        ["docker", 1, 3, "MB/s"],
        ["native", 1, 1234.5, "MB/s"],
        ["native", 2, 2, "MB/s"],
    ]


def test_what_a_wide_tables_headings_say(read, capsys):
    table = read(
        "host,load,native,LXC macvlan,docker 20.10,Sysbox,threads,KVM/native ratio\npi,5,1,2,3,4,8,9\n"
    )
    assert cells(table, "platform", "network", "label", "value") == [
        ["native", None, None, 1],
        ["lxc", "macvlan", None, 2],
        ["docker", None, "20.10", 3],
        ["sysbox", None, None, 4],
    ]
    assert cells(table, "host", "load", "threads")[0] == ["pi", 5, 8]
    said = capsys.readouterr().err
    assert (
        "line 1: read the column 'Sysbox' as a system" in said and "left out the column 'KVM/native" in said
    )


def test_one_label_typed_in_several_ways_is_one(read):
    table = read("board,mode,value\nCaf\u00e9,Read,1\ncafe\u0301,read,2\n\uff43af\u00e9,READ,\uff13\n")
    assert cells(table, "board", "mode", "value") == [["Caf\u00e9", "Read", number] for number in (1, 2, 3)]


def test_the_first_row_without_a_direction_is_noted(read):
    assert read("unit,value\nMS,1\n\nwidgets,2\n").attrs["undirected"].endswith("runs.csv, line 4")
    assert not read("unit,better,value\nwidgets,higher,2\n").attrs


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.decimals(0, 10**7, places=2), min_size=1, max_size=4),
    st.sampled_from(",;\t"),
    st.sampled_from([(".", ""), (".", ","), (",", ""), (",", "."), (",", "\u00a0"), (".", "'")]),
)
def test_numbers_in_any_locale_are_read_right(numbers, separator, marks):
    written = [f"{number:,}".translate({ord("."): marks[0], ord(","): marks[1]}) for number in numbers]
    text = f"board{separator}value\n" + "".join(f'pi{separator}"{number}"\n' for number in written)
    (sheet,) = read_sheets("runs.csv", text=text)
    assert list(sheet.rows.value) == [float(number) for number in numbers]


def book(path, merged=None, **sheets):
    new = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = new.create_sheet(name)
        for row in rows:
            sheet.append(row)
    if merged:
        sheet.merge_cells(merged)
    new.save(path := path / "runs.xlsx")
    return path


def test_a_workbook_with_notes_a_title_and_merged_labels(tmp_path, capsys):
    rows = [["Results"], [], [None, "Job", "Native", "KVM"], [None, "a", 1.234, "2.5"], [None, None, 1e-7, 4]]
    table = read_table(book(tmp_path, "B4:B5", About=[["Measured in May"]], Data=rows))
    assert cells(table, "Job", "platform", "value") == [
        *(["a", "native", 1.234], ["a", "kvm", 2.5]),
        *(["a", "native", 1e-7], ["a", "kvm", 4]),
    ]
    assert "left out the sheet 'About'" in capsys.readouterr().err


def test_a_point_beside_hundreds_marks_decimals_where_something_shows_it(tmp_path):
    (tabs := tmp_path / "runs.tsv").write_text("n\tvalue\n1\t987\n2\t1.012\n3\t1.5\n", encoding="utf-8")
    (commas := tmp_path / "runs.csv").write_text("n,value\n1,987\n2,1.012\n", encoding="utf-8")
    for path in (tabs, commas, book(tmp_path, Data=[["value"], [987], [1.012]])):
        assert list(read_table(path).value)[:2] == [987, 1.012]


def test_sheets_are_never_pooled(tmp_path):
    one, two = ([["value"], [number]] for number in (1, 2))
    assert cells(read_table(book(tmp_path, Host=one, LXC=two)), "platform") == [["native"], ["lxc"]]
    assert cells(read_table(book(tmp_path, May=one, June=two)), "sheet") == [["May"], ["June"]]
    times = book(tmp_path, Build=[["value (s)"], [100]], Ping=[["value (ms)"], [5]])
    assert cells(read_table(times), "sheet") == [["Build"], ["Ping"]]


@pytest.mark.parametrize("cell", ["=AVERAGE(A2:A3)", "=B9*2", "#DIV/0!", "1,234"])
def test_a_workbooks_cell_that_is_no_measurement_is_refused(tmp_path, cell):
    path = book(tmp_path, Data=[["native", "lxc"], [1.5, 2], [1.5, 2], [cell, 2]])
    with pytest.raises(SbcvirtError, match=r"runs\.xlsx, sheet 'Data', row 4: '"):
        read_table(path)


def test_a_workbook_that_is_none_or_too_large_is_refused(tmp_path, monkeypatch):
    (tmp_path / "text.xlsx").write_text(CLEAN, encoding="utf-8")
    with pytest.raises(SbcvirtError, match="cannot be read as an Excel workbook"):
        read_table(tmp_path / "text.xlsx")
    monkeypatch.setattr(workbook, "UNPACKED_LIMIT", 1000)
    with pytest.raises(SbcvirtError, match="unpacks to more than the limit"):
        read_table(book(tmp_path, Data=[["value"], [1]]))


def test_a_smaller_table_above_the_header_is_not_left_out_in_silence(read, capsys):
    lower = "run,native,docker,kvm\n1,5,6,7\n"
    assert len(read("Native,Docker\n1,2\n\n" + lower)) == 3
    assert "If the table from line 1 also has results" in capsys.readouterr().err
    read("Host,pi4\nRuns,10\n\n" + lower)
    assert not capsys.readouterr().err


def test_an_unnumbered_row_of_means_is_no_run(read):
    with pytest.raises(SbcvirtError, match="line 4: an empty cell is not a run's number"):
        read("run,native,docker\n1,5,6\n2,5.2,6.2\n,5.1,6.1\n")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("Baseline (s),Docker (s)\n10,12\n10,13\n", "read the column 'Baseline (s)' as a system"),
        ("Sleep (s),Docker (s)\n1,12\n2,13\n", "read the column 'Sleep (s)' as a factor"),
        ("Profile,value\npowersave,5\nperformance,2\n", "differ only in 'profile' are counted together"),
        ("boot,value\nsd,5\nssd,2\n", "differ only in 'boot' are counted together"),
    ],
)
def test_a_column_that_may_be_meant_otherwise_is_named(read, capsys, text, said):
    read(text)
    assert said in capsys.readouterr().err
