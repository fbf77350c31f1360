"""`sbcvirt import` on tables."""

import pandas as pd
import pytest

from sbcvirt import load, summarize
from sbcvirt.support import resources
from tests.command import run

WIDE = "Run;Host (ms);Docker (ms)\n1;1.000,5;1.100,5\n2;1.002,5;1.101,5\n3;1.004,5;1.102,5\n"


def imported(path, *flags):
    return run("import", path, "--out", "out", "--board", "pi", *flags)


def columns(*names):
    return load("out")[list(names)].to_numpy().tolist()


def test_a_wide_table_arrives_in_our_units(write):
    assert imported(write("compile.csv", WIDE, "utf-16")).table.added.tolist() == [3, 3]
    assert columns("platform", "benchmark", "metric", "unit", "better", "repetition", "value")[::5] == [
        ["docker", "compile", "time", "s", "lower", 1, pytest.approx(1.1005)],
        ["native", "compile", "time", "s", "lower", 3, pytest.approx(1.0045)],
    ]


def test_named_columns_are_metrics_or_systems(write):
    imported(
        write("a.csv", "System,Time (min),Rate (Gbit/s)\nBare-metal,2,1\n"),
        *("--value", "time", "--value", "Rate (Gbit/s)"),
    )
    imported(
        write("b.csv", "Before,After\n3,4\n"), "--value", "before", "--value", "after", "--set", "unit=MiB/s"
    )
    assert sorted(columns("platform", "metric", "unit", "value")) == [
        ["after", "result", "MB/s", 4.194304],
        ["before", "result", "MB/s", 3.145728],
        ["native", "rate", "Mbit/s", 1000],
        ["native", "time", "s", 120],
    ]


def test_the_same_table_in_any_form_adds_nothing_and_a_grown_one_its_new_rows(write):
    flags = ("--benchmark", "job")
    imported(write("a.csv", WIDE), *flags)
    frame = pd.read_csv("a.csv", sep=";", decimal=",", thousands=".")
    frame[::-1].to_excel("b.xlsx", index=False)
    assert imported("b.xlsx", *flags).table.added.sum() == 0
    assert imported(write("c.csv", WIDE + "4;1.000,5;\n"), *flags).table.added.sum() == 1
    second_day = "run,native (s),docker (s)\n1,1.0005,1.2\n2,1.3,1.4\n"
    assert imported(write("d.csv", second_day), *flags).table.added.sum() == 4
    assert load("out").groupby("platform").repetition.agg(list).tolist() == [
        [1, 2, 3, 4, 5],
        [1, 2, 3, 4, 5, 6],
    ]


def test_one_file_for_each_platform(write):
    write("pi4/native-compile.csv", "value (s)\n10\n10.1\n")
    write("pi4/compile_lxc_2.csv", "value (s)\n20\n20.2\n")
    run("import", "pi4", "--out", "out")
    assert run("compare", "out").table[["board", "benchmark", "ratio"]].to_numpy().tolist() == [
        ["pi4", "compile", 2]
    ]


def test_a_corrected_table_does_not_join_its_old_self(write):
    imported(write("a.csv", WIDE))
    done = imported(write("a.csv", WIDE.replace("1.101,5", "1.111,5")))
    assert done.status == 1 and "a.csv, line 3: this differs from" in done.stderr
    assert len(load("out")) == 6
    assert imported("a.csv", "--set", "campaign=second").table.added.sum() == 6


def test_no_row_is_lost_to_its_repetition_number(write):
    rows = [(0, 1), (0, 2), (1, 3), (1.5, 4), (-1, 5)]
    imported(
        write("a.csv", "platform,unit,repetition,value\n" + "".join(f"lxc,s,{n},{v}\n" for n, v in rows))
    )
    assert columns("repetition", "value") == [[1, 5], [2, 1], [3, 2], [4, 3], [5, 4]]
    assert summarize(load("out")).n.tolist() == [5]


def test_a_campaigns_rows_keep_their_meaning_through_a_table():
    rows = load(resources.SAMPLE / "gamess2023", gaps=True)
    rows = rows[rows.experiment.isin(["low_memory", "cpu"])]
    assert rows.gap.notna().any() and (rows.instance > 1).any()
    rows.to_csv("rows.csv", index=False)
    assert run("import", "rows.csv", "--out", "out").status == 0
    back = load("out", gaps=True)
    assert back.gap.value_counts().to_dict() == rows.gap.value_counts().to_dict()
    assert set(back.origin.dropna()) >= set(rows.origin.dropna())
    pd.testing.assert_frame_equal(summarize(back), summarize(rows), check_like=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "\nplatform,value\nlxc,1\n",
            "a.csv, line 3: there is no unit to show whether higher or lower is better",
        ),
        ("platform,unit,value\nlxc,s,1\nlxc,widgets,1\n", "a.csv, line 3: the unit 'widgets' does not show"),
        ("platform,unit,value\nlxc,mb/s,1\n", "a.csv, line 2: the unit 'mb/s' may mean bits or bytes"),
        ("board,platform,unit,value\na,lxc,s,1\nb,lxc,s,1\n", "has more than one board (a, b)"),
        ("unit,value\ns,1\n", "a.csv does not name its platform"),
        ("platform,unit,value\n", "a.csv has a header and no rows"),
        ("platform,seconds\nlxc,1\n", "name it with --value"),
    ],
)
def test_a_refusal_gives_file_line_and_cause(write, text, message):
    done = imported(write("a.csv", text))
    assert done.status == 1 and message in done.stderr


def test_an_everyday_word_in_a_files_name_is_no_tool(write):
    write("tables/compile_time.csv", "native (s)\n100\n")
    write("tables/boot_time.csv", "native (s)\n9\n")
    imported("tables")
    assert sorted(columns("benchmark", "value")) == [["boot_time", 9], ["compile_time", 100]]
