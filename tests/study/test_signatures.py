"""JupyterLab's help and completion show every keyword, and a wrong one gets a message."""

import inspect

import pandas as pd
import pytest

import sbcvirt
from sbcvirt import SbcvirtError, SideBySide, Study
from sbcvirt.analysis.claims import judge
from sbcvirt.figures.drawing import draw
from sbcvirt.study import parameters


def public_callables():
    for name in sbcvirt.__all__:
        value = getattr(sbcvirt, name)
        if inspect.isclass(value) and issubclass(value, Exception):
            continue
        yield name, value
        methods = inspect.getmembers(value, inspect.isroutine) if inspect.isclass(value) else []
        for method, function in methods:
            if not method.startswith("_") and not inspect.ismethoddescriptor(function):
                yield f"{name}.{method}", function


def keywords(function):
    return inspect.signature(function).parameters


def test_no_public_callable_hides_its_keywords():
    hiding = [
        name
        for name, function in public_callables()
        if any(each.kind is each.VAR_KEYWORD for each in keywords(function).values())
    ]
    # Their keywords are those of System or Benchmark, or the user's names of files and columns.
    assert hiding == ["Neighbour", "SideBySide.save", "adapt", "select"]


@pytest.mark.parametrize(("method", "inner", "own"), [(Study.figure, draw, 1), (Study.claim, judge, 3)])
def test_every_keyword_is_offered_and_explained(method, inner, own):
    for name, wanted in list(keywords(inner).items())[own:]:
        if name == "stand_ins":  # the study knows them
            continue
        assert name in method.__doc__
        assert keywords(method)[name].default == (None if name == "trim" else wanted.default)


def test_the_list_of_parameters_is_that_of_study():
    assert keywords(Study).keys() - {"name", "default_minutes"} == parameters._OF_EVERY_STUDY


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda s, rows: s.figure(1, rows, x="a", titel="", label=""),
            "Study.figure 'titel'. Did you mean 'title'",
        ),
        (lambda s, rows: s.figure(1, rows, x="a", label=""), "Study.figure: missing .* 'title'"),
        (lambda s, rows: s.claim(1, "", rows, accept=(0, 1)), "Did you mean 'accepted'"),
        (lambda s, rows: s.experiment("a", "dd", system=["native"]), "Did you mean 'systems'"),
        (lambda s, rows: Study("test", board="local"), "of Study 'board'. Did you mean 'boards'"),
        (lambda s, rows: SideBySide("a,b", margins=1), "Did you mean 'margin'"),
    ],
)
def test_a_wrong_keyword_gets_the_nearest_name(call, message):
    with pytest.raises(SbcvirtError, match=message):
        call(Study("test"), pd.DataFrame())
