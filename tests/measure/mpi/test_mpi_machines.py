"""Real MPI jobs between real VMs, on one emulated board and on two."""

import pytest

from sbcvirt import Benchmark, Metric, System
from tests.helpers import inventory_with, leftovers, log, measure, study_on

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]

PING = Benchmark(
    "ping",
    "mpirun NPopenmpi -l 1024 -u 1024 -n 5 -p 0 -o result >&2 && cat result",
    {"bytes": Metric("count", r"^ *(\d+) +[\d.]+ +[\d.]+$")},
    needs=["NPopenmpi"],
    mpi=True,
)


def places(out):
    return [[rank["guest"] for rank in raw["ranks"]] for raw in log(out, "raw")]


def test_ranks_meet_between_kvm_guests_on_one_board_and_on_two(arm_board, tmp_path):
    lab = arm_board.lab
    with lab.extra("lab-arm2") as second:
        inventory = inventory_with(lab, tmp_path, {"lab-arm": {"cluster": [second.name]}})
        study = study_on(lab, "lab-arm", tmp_path / "out", inventory, profile="paper")
        systems = [System("kvm", layout="2c1p2i"), System("kvm", layout="1c1p1i", nodes=2)]
        rows = measure(study, PING, systems, settings={"split_mib": 512})
        assert rows.value.tolist() == [1024, 1024], rows.gap.tolist()
        assert leftovers(arm_board) == leftovers(second) == []
    assert places(tmp_path / "out") == [
        ["guest 1 on lab-arm", "guest 2 on lab-arm"],
        ["guest 1 on lab-arm", "guest 1 on lab-arm2"],
    ]
