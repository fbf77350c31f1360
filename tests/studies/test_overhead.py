"""The notebook from the sample, from made-up tables, and live on the lab."""

import itertools

import numpy as np
import pandas as pd
import pytest

import sbcvirt
from sbcvirt.figures.style import platform_name
from sbcvirt.report.boards import boards_of
from sbcvirt.support import resources
from tests.figures.marks import stamp
from tests.helpers import cli, leftovers, log
from tests.studies.in_process import interval, run_cells, values_and_gaps

SAMPLE = resources.SAMPLE / "overhead"
RECORDED = {"lab-debian": {"native", "lxc", "docker", "podman"}, "lab-arm": {"native", "lxc", "kvm"}}
# The only gaps that the sample's figures may have, as (board, quantity, platform's name).
GAPS = set()

QUANTITIES = [
    ("sysbench", "events", "1/s", 1500),
    ("sysbench_memory", "read", "MB/s", 4000),
    ("sysbench_memory", "write", "MB/s", 3000),
    ("dd_syscalls", "calls", "1/s", 1e6),
    ("hyperfine", "processes", "1/s", 700),
    ("sysbench_threads", "switches", "1/s", 3e5),
    ("dd", "throughput", "MB/s", 40),
    ("sysbench_sync", "writes", "1/s", 200),
    ("fs_mark", "files", "1/s", 5000),
    ("iperf3_cpu", "cpu_per_gbit", "s", 0.5),
    ("qperf", "round_trip", "s", 2e-4),
    ("iperf3", "throughput", "Mbit/s", 900),
    ("startup", "start_time", "s", 2),
    ("startup", "idle_memory", "B", 30 * 2**20),
    ("startup", "image_size", "B", 200 * 2**20),
    ("daemons", "daemon_memory", "B", 100 * 2**20),
]
EXPERIMENTS = sbcvirt.load(SAMPLE).groupby("benchmark").experiment.first()


def made_up(speeds, board="made-up"):
    """A board with each platform at its share of a speed, or None if it lacks it. There is a little noise."""
    noise = np.random.default_rng(0)
    return pd.DataFrame(
        {"board": board, "platform": platform, "benchmark": benchmark, "metric": metric, "unit": unit}
        | {"repetition": repetition, "value": speed and value * speed * noise.normal(1, 1e-5)}
        | {"gap": None if speed else f"No {platform} here."}
        for (platform, speed), (benchmark, metric, unit, value), repetition in itertools.product(
            speeds.items(), QUANTITIES, range(1, 4)
        )
        if benchmark not in ("startup", "daemons") or platform not in ("native", "dom0")
    )


def run_on(folder, rows, draw=False, **parameters):
    """As the notebook's own runs, since it shows imported ones apart."""
    origins = rows.reindex(columns=["origin"]).origin.astype(object).fillna("measured")
    rows = rows.assign(origin=origins, experiment=rows.benchmark.map(EXPERIMENTS))
    rows.to_csv(folder / "table.csv", index=False)
    return run_cells("overhead", draw, data=str(folder / "table.csv"), **parameters)


def answer(variables):
    study = variables["study"]
    return boards_of([study._conclusions.findings(study.trim, pd.DataFrame())])


def overheads(variables):
    lines = {(b.name, line.resource, line.kind): line.overhead for b in answer(variables) for line in b.lines}
    return pd.Series(lines).round(1)


def check_figures(run, rows):
    """Compare each board's figure with `summarize`, and return the gaps."""
    variables, figures = run
    gaps, named = set(), variables["work"] | variables["costs"]
    quantities = {(r.benchmark, r.metric): name for name, found in named.items() for r in found.itertuples()}
    for board, summary in sbcvirt.summarize(rows).groupby("board"):
        (values, missing), (more, lacking) = (
            values_and_gaps(figures.get((name, board), figures[name, ""])) for name in ("all", "guests")
        )
        values, missing = values | more, missing | lacking
        assert values == {
            (quantity, *[platform_name(r.platform)] * 2): interval(r, {"B": 2**-20, "s": 1000}.get(r.unit, 1))
            for r in summary.itertuples()
            if (quantity := quantities.get((r.benchmark, r.metric)))
        }
        assert (
            len({place[0] for place in values})
            == summary.query("metric != 'time'").groupby(["benchmark", "metric"]).ngroups
        )
        gaps |= {(board, *place[:2]) for place in missing}
    return gaps


def test_the_samples_figures_show_what_summarize_gives():
    run, rows = run_cells("overhead"), sbcvirt.load(SAMPLE)
    assert rows.groupby("board").platform.agg(set).to_dict() == RECORDED
    assert check_figures(run, rows) == GAPS
    assert (stamp(run[1]["all", ""]), stamp(run[1]["all", "lab-arm"])) == ("", "EMULATED")


def test_the_samples_answer_is_decided_and_agrees_with_compare():
    variables, _ = run_cells("overhead", draw=False)
    board, _ = answer(variables)
    rows = pd.concat(found.assign(quantity=name) for name, found in variables["work"].items())
    table = sbcvirt.compare(rows[rows.board == board.name]).set_index(["quantity", "platform"]).verdict
    assert {(line.resource, line.kind): line.verdict for line in board.lines} == table.to_dict()
    assert len(table) == 36 and (table != "inconclusive").mean() >= 0.9
    assert all(line.minutes > 0 for line in board.lines if line.is_open)


def test_a_platform_that_the_board_lacks_is_listed_once_and_a_single_gap_is_drawn(tmp_path):
    rows = made_up({"native": 1, "docker": 0.8, "kvm": 0.5, "virtualbox": None})
    failed = (rows.platform == "kvm") & (rows.benchmark == "iperf3")
    rows = rows.assign(value=rows.value.mask(failed), gap=rows.gap.mask(failed, "No address."))
    run = run_on(tmp_path, rows, draw=True)
    assert check_figures(run, rows) == {("made-up", "network throughput", "KVM")}
    table = overheads(run[0])["made-up"]
    assert table["CPU"].to_dict() == {"docker": 25, "kvm": 100}
    assert table["network throughput"].to_dict() == {"docker": 25}
    assert run[0]["study"].caption("all").count("No data for VirtualBox: No virtualbox here.") == 1


def test_each_board_has_its_own_baseline_and_an_emulated_one_no_overhead(tmp_path):
    boards = [
        made_up({"native": 1, "dom0": 0.8, "xen": 0.4, "ssh:mine": 0.5}, "both-boots"),
        made_up({"native": None, "dom0": 0.8, "xen": 0.4}, "under-xen"),
        made_up({"native": 1, "xen": 0.4}, "a-model").assign(origin="emulated"),
    ]
    variables, figures = run_on(tmp_path, pd.concat(boards))
    table = overheads(variables).reorder_levels([2, 1, 0]).sort_index()
    assert table["xen", "disk writes"].round(1).to_dict() == {"both-boots": 150, "under-xen": 100}
    assert len(table["ssh:mine"]) == 12
    assert [suffix for name, suffix in figures if name == "all"] == ["", "under-xen", "a-model"]


def test_nothing_but_gaps_fails_with_the_reasons(tmp_path):
    with pytest.raises(sbcvirt.SbcvirtError, match="No lxc here"):
        run_on(tmp_path, made_up({"native": None, "lxc": None}))


def test_smoke_in_docker_with_a_platform_that_the_board_lacks(lab, tmp_path):
    done = cli(
        *("run", "overhead", "--inventory", lab.inventory, "--board", "lab-debian", "--profile", "smoke"),
        *("--platform", "native,docker,xen", "--repetitions", 1, "--out", tmp_path),
    )
    assert done.returncode == 0, done.stderr
    statuses = {(run["platform"], run["status"]) for run in log(tmp_path)}
    assert statuses == {("native", "ok"), ("docker", "ok"), ("xen", "skipped")}
    assert sorted(file.name for file in (tmp_path / "figures").iterdir()) == [
        "overhead_all.pdf",
        "overhead_all.png",
        "overhead_guests.pdf",
        "overhead_guests.png",
    ]
    rows = sbcvirt.load(tmp_path)
    assert (rows.query("metric in ('start_time', 'image_size')").value > 0).sum() == 2
    # The lab holds the link to its speed, so this number can be checked from outside.
    assert rows.query("benchmark == 'iperf3'").eval("value / link_mbit").between(0.1, 1.05).sum() == 2
    assert "is not running Xen" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert leftovers(lab["lab-debian"]) == leftovers(lab["lab-peer"]) == []
