"""The MPI benchmarks: HPL's sizes, the supplied tools through scripts, and the rest live on the lab."""

import os
import shutil
import subprocess
from dataclasses import replace

import pytest

from sbcvirt import System
from sbcvirt.benchmarks import find, parse
from sbcvirt.support.shell import assign
from tests.helpers import inventory_with, leftovers, measure, printed, study_on

pytestmark = pytest.mark.skipif(not shutil.which("sh"), reason="the commands are POSIX shell")

# Made-up rates, in the form that the tools' sources give.
FS_TEST = """
echo "Input Parameters:"
echo "Number of objects (-nobj): $6"
echo "Number of bytes in each object (-size): $8"
ranks="Bandwidth (min [rank] avg max [rank]):"
for operation in Write Read; do
    echo "===  Effective $ranks 1.00e+00 [   1] 2.00e+00 3.00e+00 [   0] Mbytes/s."
    echo "===  $operation $ranks 7.00e+00 [   1] 8.00e+00 9.00e+00 [   0] Mbytes/s."
    echo "===         Effective Elapsed Bandwidth:     5.00e-01     Mbytes/s."
    echo "===             $operation Elapsed Bandwidth:     6.00e+00     Mbytes/s."
    echo "=== Completed IO $operation."
done
"""
IOR = """
echo "IOR-3.3.0: MPI Coordinated Test of Parallel I/O"
echo "blocksize : $4 bytes"
printf '%s 0.50 1 0.1 1.00 1.00 0.1 0.1 0.1 0.3 0\\n' write read
echo "Finished : now"
"""


def shell(folder, script, tool, **variables):
    return subprocess.run(
        ["sh", "-uc", 'mpirun() { "$@"; }\n' + assign({**find(tool).settings, **variables}) + script],
        cwd=folder,
        env=os.environ | {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"},
        capture_output=True,
        encoding="utf-8",
    )


@pytest.mark.parametrize(
    ("variables", "sizes"),
    [
        ({"ranks": 1, "rank_mib": 256}, "N=4608 NB=128 P=1 Q=1"),
        ({"ranks": 4, "rank_mib": 256}, "N=9216 NB=128 P=2 Q=2"),
        ({"ranks": 8, "rank_mib": 2048}, "N=40960 NB=128 P=2 Q=4"),
        ({"ranks": 7, "rank_mib": 64, "matrix_mib": 1}, "N=928 NB=32 P=1 Q=7"),
        ({"ranks": 12, "rank_mib": 16, "order": 1000, "block": 192}, "N=1000 NB=192 P=3 Q=4"),
    ],
)
def test_hpls_sizes_follow_from_memory_and_ranks(tmp_path, variables, sizes):
    done = shell(tmp_path, find("hpl").prepare + "cat sizes HPL.dat", "hpl", **variables)
    first, *lines = done.stdout.splitlines()
    assert first == f"HPL to run: {sizes}"
    assert "N={5} NB={7} P={10} Q={11}".format(*lines) == sizes


@pytest.mark.parametrize(
    ("tool", "variables", "advice"),
    [
        ("hpl", {"rank_mib": 48}, "too little for a rank"),
        ("hpl", {"order": "1e3"}, "whole numbers from 0 up, not '1e3'"),
        ("netpipe", {"ranks": 4}, "takes 2 ranks"),
        ("netpipe", {"transport": "udp"}, "mpi or tcp"),
        ("mpi_io", {"files_kib": "1 0"}, "from 1 up, not '0'"),
        ("mpi_io", {"files_kib": ""}, "from 1 up"),
        ("mpi_io", {"sync": "yes"}, "True or False"),
    ],
)
def test_a_bad_setting_is_refused(tmp_path, tool, variables, advice):
    script = find(tool).prepare or find(tool).command
    done = shell(tmp_path, script, tool, **{"ranks": 2, "rank_mib": 256} | variables)
    assert (done.returncode, advice in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("tool", "program", "script", "rates"),
    [("fs_test", "fs_test.x", FS_TEST, [0.5, 1, 3]), ("ior", "ior", IOR, [0.5])],
    ids=["fs_test", "ior"],
)
def test_a_supplied_tool_runs_each_size(tmp_path, tool, program, script, rates):
    (tmp_path / program).write_text(f"#!/bin/sh{script}", encoding="utf-8")
    (tmp_path / program).chmod(0o755)
    table = parse(tool, shell(tmp_path, find(tool).command, tool, files_kib="1 3000").stdout)
    assert list(table.metric) == list(find(tool).metrics) * 2
    assert list(table.variant.unique()) == ["file_kib=1", "file_kib=3000"]
    assert list(table.value) == pytest.approx([rate * 1.048576 for rate in rates] * 4)


@pytest.fixture
def study(lab, tmp_path):
    # Ranks that wait must not spin on a busy machine.
    inventory = inventory_with(lab, tmp_path, {"lab-debian": {"overcommit": True}})
    yield study_on(lab, "lab-debian", tmp_path / "out", inventory)
    assert leftovers(lab["lab-debian"]) == []


def test_hpl_alone_and_the_whole_suite(study, tmp_path):
    copies = System("lxc", layout="2c1p2i", cooperative=False)
    rows = measure(study, "hpl", [copies], name="alone", settings={"matrix_mib": 1})
    assert (list(rows.instance), rows.value.gt(0).all(), rows.host_cpu.gt(0).all()) == ([1, 2], True, True)
    assert all(text.startswith("HPL to run: N=320 NB=64 P=1 Q=1") for text in printed(tmp_path / "out"))

    rows = measure(study, "hpcc", [System("native", layout="1c2p2i")], settings={"order": 200})
    assert set(rows.dropna(subset="value").metric) == set(find("hpcc").metrics)
    assert set(rows[rows.metric == "fft"]["mode"]) == {"single", "star", "mpi"}


def test_netpipe_between_two_guests_over_both_transports(study):
    settings, vary = {"largest_bytes": 4, "repeats": 3}, {"transport": ["mpi", "tcp"]}
    rows = measure(study, "netpipe", [System("lxc", layout="2c1p2i")], settings=settings, vary=vary)
    sizes = rows[rows.metric == "latency"].groupby("transport").message_bytes.agg(list)
    assert sizes.to_dict() == {"mpi": [1, 2, 3, 4], "tcp": [1, 2, 3, 4]}


def test_mpi_io_notices_wrong_data_and_a_folder_that_is_not_shared(study):
    guests, settings = [System("lxc", layout="2c1p2i")], {"files_kib": "1 1025", "sync": True}
    rates = measure(study, "mpi_io", guests, settings=settings).set_index(["metric", "file_kib"]).value
    assert list(rates["read"].index) == [1, 1025]
    assert ((rates["write"] <= rates["write_min"]) & (rates["write_min"] <= rates["write_max"])).all()

    apart = replace(find("mpi_io"), shared_folder=False)
    assert measure(study, apart, guests, name="apart", settings=settings).gap.str.contains("not shared").all()

    forgetful = replace(find("mpi_io"), prepare="ln -s /dev/zero file")
    gaps = measure(study, forgetful, name="forgetful", settings={"files_kib": 1}).gap
    assert gaps.str.contains("read other data than was written").all()
