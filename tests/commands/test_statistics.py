"""`sbcvirt compare` as a check for regressions, and what it and `summarize` say beside their tables."""

import io

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from sbcvirt.analysis.comparison import CLI_COLUMNS
from sbcvirt.cli import sbcvirt
from sbcvirt.study.several import load_several
from sbcvirt.support.errors import SbcvirtError

RUNS = np.array([100, 101, 99, 100.5, 99.5])
NOISY = np.array([90, 112, 100, 108, 91])


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, columns=None, **platforms):
    labels = {"board": "pi", "benchmark": "x", "metric": "time", "unit": "s"} | (columns or {})
    parts = [
        pd.DataFrame(
            {"platform": platform, "repetition": range(1, len(values) + 1), "value": values} | labels
        )
        for platform, values in platforms.items()
    ]
    pd.concat(parts).to_csv(name, index=False)


def run(line):
    return CliRunner().invoke(sbcvirt, line.split(), catch_exceptions=False)


@pytest.mark.parametrize(
    ("after", "statuses", "said"),
    [
        ({"lxc": RUNS * 1.02}, [0, 0], ""),
        ({"lxc": RUNS * 0.5}, [0, 0], ""),
        (
            {"lxc": RUNS * 1.2},
            [3, 3],
            "Failed: pi, lxc, x, time, after: slower by 20.0% (95% confidence interval 18.6 to 21.4%).",
        ),
        ({"lxc": NOISY}, [0, 3], "runs of each system would probably decide 1 inconclusive row."),
        ({"lxc": [100]}, [0, 3], "1 of 2 rows cannot be judged, because a single run gives no"),
        ({}, [0, 3], "pi, lxc, x, time, before: nothing was compared with this baseline."),
    ],
)
def test_exit_status(after, statuses, said):
    save("before.csv", native=RUNS, lxc=RUNS)
    save("after.csv", native=RUNS, **after)
    plain = run("compare before.csv after.csv")
    assert plain.exit_code == 0
    assert plain.stdout.partition("\n")[0].endswith(",source," + ",".join(CLI_COLUMNS))
    for choice, status in zip(("slower", "inconclusive"), statuses, strict=True):
        done = run(f"compare before.csv after.csv --fail-on {choice}")
        assert (done.exit_code, done.stdout) == (status, plain.stdout)
        assert said in done.stderr if said else done.stderr == ""


def test_one_source_is_checked_against_native_with_the_margin():
    save("a.csv", {"unit": "MB/s"}, native=RUNS, lxc=RUNS * 0.9)
    assert [run(f"compare a.csv --fail-on slower --margin {margin}").exit_code for margin in (5, 15)] == [
        3,
        0,
    ]


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"benchmark": "y"}, "the baseline has no matching result"),
        ({"governor": "powersave"}, "the runs used different CPU governors"),
    ],
)
def test_a_check_that_can_judge_nothing_does_not_pass(columns, cause):
    save("before.csv", {"governor": "performance"}, native=RUNS)
    save("after.csv", columns, native=RUNS * 2)
    with pytest.raises(SbcvirtError, match=f"No row could be judged, because {cause}"):
        run("compare before.csv after.csv --fail-on slower")


@pytest.mark.parametrize("sources", ["b.csv", "a.csv b.csv"])
def test_an_unknown_unit_is_traced_to_its_line(sources):
    save("a.csv", native=RUNS)
    save("b.csv", {"unit": "bogo"}, native=RUNS, lxc=RUNS)
    assert "b.csv, line 2: the unit does not show whether higher" in run(f"compare {sources}").stderr


def test_sources_are_never_pooled_against_native():
    save("a.csv", native=RUNS, lxc=RUNS * 2)
    save("b.csv", native=RUNS * 10, lxc=RUNS * 30)
    table = pd.read_csv(io.StringIO(run("compare old=a.csv new=b.csv --baseline native").stdout))
    assert dict(zip(table["source"], table["ratio"], strict=True)) == {"old": 2, "new": 3}


@pytest.mark.parametrize("command", ["summarize", "compare"])
def test_warnings_go_to_stderr(command):
    save("a.csv", native=RUNS, lxc=[100, 110, 120, 131, 140])
    done = run(f"{command} a.csv")
    assert done.stderr.startswith("Warning: pi, lxc, x, time: drift. Values rise by 33.6%")
    assert (done.exit_code, "drift" in done.stdout) == (0, False)


def test_the_two_sides_are_not_taken_for_two_modes():
    save("a.csv", {"campaign": ["before"] * 5 + ["after"] * 5}, native=[*RUNS, *RUNS * 2])
    assert run("compare a.csv --baseline campaign=before").stderr == ""


@pytest.mark.parametrize(
    ("sources", "names"),
    [
        ("b.csv, a.csv,", ["b", "a"]),
        (["a.csv", "more/a.csv"], ["a.csv", "more/a.csv"]),
        ("6.6 = a.csv,k=v.csv", ["6.6", "k=v"]),
        ({"6.12": "b.csv", 6: "a.csv"}, ["6.12", "6"]),
        ("x,y.csv", ["x,y"]),
        ("a.csv,sample:overhead", ["a", "overhead"]),
    ],
)
def test_how_sources_are_named(tmp_path, sources, names):
    (tmp_path / "more").mkdir()
    for name in ("a", "b", "more/a", "k=v", "x,y"):
        save(f"{name}.csv", native=RUNS)
    assert load_several(sources)["source"].unique().tolist() == names


def test_factors_survive_the_joining():
    save("a.csv", {"threads": 4, "source": "camera"}, native=RUNS)
    save("b.csv", native=RUNS)
    rows = load_several("a.csv,b.csv")
    assert rows.loc[0, ["threads", "source_", "source"]].astype(str).tolist() == ["4", "camera", "a"]


@pytest.mark.parametrize(
    ("sources", "message"),
    [
        (" ,", "Name the campaigns"),
        ("a.csv,./a.csv", "named twice"),
        ("x=a.csv,x=b.csv", "Two sources are called 'x'"),
        ("a.csv,after=", "Write NAME=PATH"),
        ("a.csv,c.csv", "c.csv does not exist"),
        ("sample:overheads", "Did you mean 'overhead'"),
    ],
)
def test_wrong_sources(sources, message):
    save("a.csv", native=RUNS)
    save("b.csv", native=RUNS)
    with pytest.raises(SbcvirtError, match=message):
        load_several(sources)
