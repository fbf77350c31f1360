"""Declaring experiments, ordering their runs, and reading parameters, with no board."""

from types import SimpleNamespace

import numpy as np
import pytest

from sbcvirt import Benchmark, Measurement, Metric, SbcvirtError, Study, System
from sbcvirt.measure.plan import Batch, in_rounds
from sbcvirt.measure.progress import Progress
from sbcvirt.study import parameters
from sbcvirt.support.progress_display import ProgressDisplay


def declare(**options):
    return Study("test").experiment("trial", "sysbench", **{"systems": ["native", "lxc"], **options})


def with_variant(variant):
    return Benchmark("b", "true", {"t": Metric("s")}, parser=lambda _: [Measurement("t", 1, variant)])


def test_a_factor_that_a_platform_lacks_does_not_multiply_its_runs():
    found = declare(vary={"network": ["bridge", "macvlan"], "instances": np.array([2])}).configurations()
    assert list(map(str, found)) == [
        "native instances=2",
        "lxc network=bridge instances=2",
        "lxc network=macvlan instances=2",
    ]


def test_a_setting_can_depend_on_the_board():
    (configuration,) = declare(
        systems=["lxc"], settings={"threads": lambda board: board.cores}
    ).configurations()
    assert configuration.values(SimpleNamespace(cores=6))["threads"] == 6


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: declare(settings={"event": 1}), "Did you mean 'events'"),
        (lambda: declare(vary={"instances": 4}), "must be a list"),
        (lambda: declare(vary={"instances": [0]}), "from 1 up"),
        (lambda: declare(vary={"events": [[1]]}), "text or a number"),
        (lambda: declare(vary={"events": [1]}, settings={"events": 2}), "both fixed and varied"),
        (lambda: declare(combine="median"), "mean, sum"),
        (lambda: declare(timeout="soon"), "positive number"),
        (lambda: System("lxc", network="brigde"), "Did you mean 'bridge'"),
        (lambda: System("lxc", memory=64), "Did you mean 'memory_mib'"),
        (lambda: System("native", network="bridge"), "Unknown native option"),
        (lambda: Metric("miles"), "Unknown unit"),
        (lambda: Metric("s", "no group"), "exactly one"),
        (lambda: Benchmark("b", "true", {"t": Metric("s")}), "a parser"),
        (lambda: Benchmark("b", "true", {"t": Metric("s", "(1)")}, settings={"a;b": 1}), "shell variable"),
        (lambda: with_variant("value=1").parse("x"), "Write name=value"),
        (lambda: with_variant("fast").parse("x"), "Write name=value"),
        (lambda: Study("../up"), "Rename the study"),
        (lambda: Study("test", boards=False), "put quotes"),
        (lambda: Study("test", boards="local", data="table.csv"), "not both"),
        (lambda: Study("test", trim="some"), "minmax"),
    ],
)
def test_a_bad_declaration_is_refused_at_once(attempt, message):
    with pytest.raises(SbcvirtError, match=message):
        attempt()


@pytest.mark.parametrize(
    ("given", "names"), [("a, b,a", ["a", "b"]), (["a", 7], ["a", "7"]), ("", []), (None, []), (7, ["7"])]
)
def test_lists_arrive_in_many_forms(given, names):
    assert parameters.names("boards", given) == names


def test_rounds_are_shuffled_by_the_seed_and_a_resume_keeps_their_order():
    layouts = [
        SimpleNamespace(configuration=c) for c in declare(vary={"events": range(1, 6)}).configurations()
    ]

    def order(seed, repetitions):
        batches = in_rounds([Batch(layout, repetitions, 1) for layout in layouts], seed)
        return [(*batch.repetitions, str(batch.layout.configuration)) for batch in batches]

    whole = order("0", [1, 2])
    assert [number for number, _ in whole] == [1] * 10 + [2] * 10
    assert [name for _, name in whole[:10]] != [name for _, name in whole[10:]]
    assert order("0", [2]) == whole[10:]
    assert order("1", [1, 2]) != whole


def test_time_left_covers_the_whole_study_at_the_pace_so_far(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr("sbcvirt.measure.progress.time", clock)
    progress = Progress("pi", ProgressDisplay())
    progress.expect("later", 2, 40)
    progress.expect("now", 2, 20)
    assert progress.line() == (0, 4, "0/4 runs, 60 s left: pi")
    clock.monotonic = lambda: 5
    progress.advance(10)
    # Twice as fast as planned, but the plan counts for as much as these 10 s: 50 s at a pace of 15/20.
    assert progress.line() == (1, 4, "1/4 runs, 38 s left: pi")
