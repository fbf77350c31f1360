"""Runs that an outside cause tainted are measured again, within limits."""

from itertools import chain, repeat

import pytest

from sbcvirt import load
from sbcvirt.board import health
from tests.helpers import log, measure, probe, study_on

VERDICTS = {
    letter: health.conclude(causes, [], "ok")
    for letter, causes in {".": [], "t": ["throttling"], "s": ["swapping"]}.items()
}


@pytest.fixture
def run(local, tmp_path, monkeypatch):
    """Measure on a board whose runs have the health that `letters` give, the last one for ever."""

    def run(letters, repetitions, **parameters):
        verdicts = chain(letters, repeat(letters[-1]))
        monkeypatch.setattr(health, "conclude", lambda *_: VERDICTS[next(verdicts)])
        study = study_on(local, "local", tmp_path, repetitions=repetitions, **parameters)
        return measure(study, probe("echo value 1")).dropna(subset="value").repetition.tolist()

    return run


@pytest.mark.parametrize(
    ("letters", "asked", "measured", "counting"),
    [
        (".tt.t.", 4, 7, [1, 4, 6, 7]),
        ("t.", 1, 2, [2]),
        ("t", 4, 5, [1, 2, 3, 4, 5]),
        ("..t", 3, 6, [1, 2]),
        ("s", 3, 3, [1, 2, 3]),
        ("t.t.", "auto", 10, [2, *range(4, 11)]),
        ("t", "auto", 8, [*range(1, 9)]),
        ("..t", "auto", 10, [1, 2]),
    ],
)
def test_how_many_runs_are_added(run, tmp_path, letters, asked, measured, counting):
    assert run(letters, asked) == counting
    assert run(".", asked) == counting, "a resume adds none"
    assert len(log(tmp_path)) == len(load(tmp_path, tainted="keep")) == measured


def test_a_resume_replaces_what_was_kept_and_says_so(run, tmp_path, capsys):
    assert run(".t.", 3, tainted="keep") == [1, 2, 3]
    capsys.readouterr()
    assert run("t.", 3) == [1, 3, 5]
    said = capsys.readouterr().err
    assert "tainted by an outside cause: throttling (2). Measuring extra runs" in said and "2/2 runs" in said
    assert "Left out 2 of 5 runs because of the board's health: throttling (2)" in said
    assert run(".", 3, tainted="redo") == [1, 3, 5]
    assert run(".", 4) == [1, 3, 5, 6]


def test_redo_measures_a_throttled_board_again_once_it_has_a_fan(run):
    assert run("t", 2) == [1, 2, 3]
    assert run(".", 2, tainted="redo") == [1, 2]
