"""Layouts and the verdict on an MPI job's ranks, without a board."""

from types import SimpleNamespace

import pytest

from sbcvirt import Benchmark, Metric, SbcvirtError, Study, System
from sbcvirt.board.session import Outcome
from sbcvirt.measure.mpi import ranks
from tests.helpers import probe

PLAIN, PARALLEL = probe("true"), probe("true", mpi=True)
LAYOUTS = ["1c4p4i", "2c2p4i", "4c1p4i", "1c2p2i", "1c1p1i"]


def sizes(cores, **settings):
    board = SimpleNamespace(kinds_of_core={"big": range(cores), "little": [98, 99]}, memory_mib=1000)
    experiment = Study("test").experiment(
        "e", PLAIN, systems=["lxc"], vary={"layout": LAYOUTS}, settings=settings
    )
    found = [configuration.values(board) for configuration in experiment.configurations()]
    return [tuple(values[name] for name in ("guests", "cpus", "memory_mib", "instances")) for values in found]


@pytest.mark.parametrize("cores", [4, 6, 16])
def test_a_guest_alone_is_as_large_as_one_of_the_split(cores):
    assert sizes(cores) == [(1, 4, 704, 4), (2, 2, 352, 4), (4, 1, 176, 4), (1, 2, 352, 2), (1, 1, 176, 1)]


@pytest.mark.parametrize(("cores", "each"), [(1, [1] * 5), (2, [2, 1, 1, 1, 1]), (3, [3, 1, 1, 1, 1])])
def test_a_smaller_board_splits_what_it_has(cores, each):
    assert [cpus for _, cpus, _, _ in sizes(cores)] == each


def test_the_memory_can_be_chosen():
    assert [size[2] for size in sizes(4, split_mib=lambda board: board.memory_mib)] == [
        1000,
        500,
        250,
        500,
        250,
    ]
    assert {size[2] for size in sizes(4, memory_mib=100)} == {100}


@pytest.mark.parametrize(
    ("benchmark", "settings", "message"),
    [
        *((PLAIN, {"layout": name}, "is not a layout") for name in ("2c2p", "0c1p1i", "1c1p1i\n", 4, "")),
        (PLAIN, {"layout": "3c1p4i"}, "uneven"),
        (PLAIN, {"layout": "1c1p1i", "cpus": 2}, "`layout` already decides `cpus`"),
        (PLAIN, {"nodes": 2}, "not an MPI benchmark"),
        (PLAIN, {"cooperative": True}, "not an MPI benchmark"),
        (PARALLEL, {"cooperative": "no"}, "True or False"),
        (PARALLEL, {"nodes": 0}, "from 1 up"),
        (PARALLEL, {"nodes": lambda board: 2}, "cannot depend on the board"),
        (PARALLEL, {"nodes": 2, "cooperative": False}, "stay on one board"),
    ],
)
def test_a_wrong_layout_is_refused_when_it_is_declared(benchmark, settings, message):
    with pytest.raises(SbcvirtError, match=message):
        Study("test").experiment("e", benchmark, systems=[System("lxc")], settings=settings)


@pytest.mark.parametrize(
    "options",
    [{"shared_folder": True}, {"mpi": True, "server": "true"}, {"mpi": True, "settings": {"ranks": 1}}],
)
def test_a_wrong_mpi_benchmark_is_refused(options):
    with pytest.raises(SbcvirtError, match=r"Change one of them|Rename"):
        Benchmark("b", "true", {"n": Metric("count", "(1)")}, **options)


def reports(*logs):
    files = {f"server.{n}.out": f"here box{n} 0\n{text}".encode() for n, text in enumerate(logs, 1)}
    return [ranks.Report(f"guest {n}", f"guest{n}", Outcome(files), f"server.{n}") for n in (1, 2)]


def test_a_rank_in_another_guest_than_planned_is_noticed():
    places = {(1, 0): "guest 1", (1, 1): "guest 2"}
    assert ranks.misplacement(reports("began 1 0 box1 0", "began 1 1 box2 0"), places) == ""
    both_in_one = reports("began 1 0 box1 0\nbegan 1 1 box1 0", "")
    assert ranks.misplacement(both_in_one, places).startswith("Rank 1 ran in guest 1, not in guest 2")


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        ("ended 1 0 1", "ended 1 1 139", "Rank 1, in guest 2, was ended by signal 11."),
        ("ended 1 0 143", "ended 1 1 2", "Rank 1, in guest 2, ended with status 2."),
        ("ended 1 0 143\nlost guest2 Timeout", "", "The guest 2 cannot be reached"),
    ],
)
def test_the_first_failure_is_told_from_those_that_follow(first, second, cause):
    assert ranks.rank_failure(reports(first, second)).reason.startswith(cause)
