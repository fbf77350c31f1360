"""`repetitions=auto`."""

import pytest

import sbcvirt
from sbcvirt import Benchmark, Metric, SbcvirtError
from sbcvirt.experiment.stopping import Auto
from tests import simulations
from tests.helpers import log, measure, probe, study_on

# Made up: 100 plus and minus `swing` in turn, beside a count that never settles.
SWINGING = Benchmark(
    "swinging",
    'echo >>"$tally.$swing"; n=$(wc -l <"$tally.$swing"); echo "took $((100 + swing * (n % 2 * 2 - 1))) $n"',
    {"time": Metric("s", r"took (\d+)"), "calls": Metric("count", r" (\d+)$")},
    settings={"swing": 0, "tally": ""},
)


def swing(local, out, repetitions, swings, **parameters):
    study = study_on(local, "local", out, repetitions=repetitions, **parameters)
    options = {"settings": {"tally": str(out / "tally")}, "vary": {"swing": swings}, "repetitions": 3}
    rows = study.measure(study.experiment("trial", SWINGING, systems=["native"], **options))
    return rows[rows.metric == "time"].groupby("swing").size().to_dict(), study


def test_each_configuration_stops_at_its_own_width_and_a_resume_goes_on_from_there(local, tmp_path, capsys):
    counts, study = swing(local, tmp_path, "auto:max=20", [0, 2, 9])
    # With a swing of 2, 18 runs give ±1.02% and 19 give ±0.99%.
    assert counts == {0: 8, 2: 19, 9: 20}
    said = capsys.readouterr().err
    assert "swing=9) stopped at its limit, with 20 runs kept and a confidence interval of ±4.3%" in said
    assert "swing=2) stopped" not in said and "47/47 runs" in said
    assert study.plan()[["runs", "done"]].to_numpy().tolist() == [[0, 47]]
    assert [run["repetition"] for run in log(tmp_path)] == sorted(run["repetition"] for run in log(tmp_path))
    assert swing(local, tmp_path, "auto:max=22", [0, 2, 9])[0] == {0: 8, 2: 19, 9: 22}


def test_a_time_budget_ends_a_configuration_early(local, tmp_path):
    assert swing(local, tmp_path, "auto:minutes=0.00001", [9])[0] == {9: 2}


@pytest.mark.parametrize("trim, runs", [("minmax", 10), ("warmup:10", 18)])
def test_trimmed_runs_do_not_count_towards_the_eight(local, tmp_path, trim, runs):
    assert swing(local, tmp_path, "auto", [0], trim=trim)[0] == {0: runs}


def test_a_failed_run_counts_towards_the_limit_and_is_tried_again(local, tmp_path, capsys):
    once = probe(f"echo >>{tmp_path}/tally; [ $(wc -l <{tmp_path}/tally) != 3 ] && echo value 1")
    assert measure(study_on(local, "local", tmp_path, repetitions="auto:max=8"), once).value.count() == 7
    assert "stopped at its limit, with 7 runs kept" in capsys.readouterr().err
    rows = measure(study_on(local, "local", tmp_path, repetitions="auto:max=8"), once)
    assert rows.value.tolist() == [1] * 8


def test_the_paper_profile_keeps_its_counts(local, tmp_path, capsys):
    assert swing(local, tmp_path, "auto", [0], profile="paper")[0] == {0: 3}
    assert "has fixed numbers of runs" in capsys.readouterr().err


def test_it_takes_few_runs_and_its_intervals_still_cover():
    found = simulations.stopping(trials=8000, cvs=(1, 2, 4), rules=["none"])
    assert 8 <= found.runs["none", 1] <= 10
    assert found.coverage.min() >= 92


def test_its_options_are_read():
    assert Auto.read(" Auto: within = 0.5% ,max=30,minutes=10") == Auto(within=0.5, max=30, minutes=10)


@pytest.mark.parametrize(
    "text, advice",
    [
        ("automatic", "or auto"),
        ("auto:2", "Give names and numbers"),
        ("auto:within=0,5", "above 0"),
        ("auto:maximum=9", "Did you mean 'max'"),
        ("auto:max=7", "from 8 up"),
        ("auto:max=9,max=10", "once"),
        ("auto:minutes=-1", "Give names and numbers"),
    ],
)
def test_a_wrong_option_is_refused(text, advice):
    with pytest.raises(SbcvirtError, match=advice):
        sbcvirt.Study("test", repetitions=text)
